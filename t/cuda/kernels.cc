/* SPDX-License-Identifier: BSD-3-Clause */
/* The kernels of the library, the benchmark and the suite, compiled for the CPU with twin/. */
#include "config.h"

/* NOLINTBEGIN(bugprone-suspicious-include): that is the purpose */
#include "../suite/nap.cu"
#include "cmd/bench/kernels.cu"
#include "cuda/kernel/kernels.cu"
/* NOLINTEND(bugprone-suspicious-include) */
