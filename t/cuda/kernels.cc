/* SPDX-License-Identifier: BSD-3-Clause */
/* The library's kernels, compiled for the CPU: twin/ comes first on the include path. */
#include "config.h"

#include "cuda/kernel/kernels.cu" /* NOLINT(bugprone-suspicious-include): that is the purpose */
