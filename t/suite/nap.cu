/* SPDX-License-Identifier: BSD-3-Clause */
/* A kernel that makes its stream late. */
#include "cuda/kernel/device.cuh"

/* The parameter is in nanoseconds. */
DEV_KERNEL(suite_nap, uint64_t)
{
    const uint64_t start = dev_nanoseconds();
    while (dev_nanoseconds() - start < args)
        dev_nap(200);
}
