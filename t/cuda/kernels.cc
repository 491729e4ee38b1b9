/* SPDX-License-Identifier: BSD-3-Clause */
/* The library's kernels and the benchmark's, compiled for the CPU: twin/ comes first on the include
 * path. */
#include "config.h"

#include "cmd/bench/kernels.cu"   /* NOLINT(bugprone-suspicious-include): that is the purpose */
#include "cuda/kernel/kernels.cu" /* NOLINT(bugprone-suspicious-include): that is the purpose */
