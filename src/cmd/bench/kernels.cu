/* SPDX-License-Identifier: BSD-3-Clause */
/* The benchmark's own kernels: one to compare on the GPU, and one to show what a launch costs. */
#include "cmd/bench/kernels.h"
#include "cuda/kernel/device.cuh"

template <typename T> DEV_INLINE void bench_compare_as(const bench_comparison &args)
{
    const uint64_t first = (uint64_t)dev_block() * dev_threads() + dev_thread();
    const uint64_t stride = (uint64_t)dev_blocks() * dev_threads();
    T difference = 0;
    for (uint64_t at = first * sizeof(T); at < args.bytes; at += stride * sizeof(T))
        difference |= (T)(dev_load<T>(args.left + at) ^ dev_load<T>(args.right + at));
    if (difference)
        dev_poke(args.differs, 1);
}

DEV_KERNEL(bench_compare, bench_comparison)
{
    if (args.size == 1)
        bench_compare_as<uint8_t>(args);
    else if (args.size == 2)
        bench_compare_as<uint16_t>(args);
    else
        bench_compare_as<uint32_t>(args);
}

DEV_KERNEL(bench_nothing, uint64_t)
{
    (void)args;
}
