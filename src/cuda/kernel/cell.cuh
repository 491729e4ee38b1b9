/* SPDX-License-Identifier: BSD-3-Clause */
/* Data that carries its own flag. */
#ifndef TUTTI_CUDA_KERNEL_CELL_CUH
#define TUTTI_CUDA_KERNEL_CELL_CUH

#include "cuda/kernel/device.cuh"
#include "cuda/kernel/layout.h"

/* A cell is two atomic words, each with half of the payload below a flag. It needs no fence. */
DEV_INLINE dev_vector cell_pack(uint64_t payload, uint32_t low, uint32_t high)
{
    return {(uint64_t)low << 32 | (uint32_t)payload, (uint64_t)high << 32 | payload >> 32};
}

DEV_INLINE dev_vector cell_pack(uint64_t payload, uint32_t flag)
{
    return cell_pack(payload, flag, flag);
}

/* The flag of a use of an inbox. Never zero, which is what a cleared cell holds. */
DEV_INLINE uint32_t cell_flag(const tutti_gpu_view &view, uint64_t count)
{
    return ((uint32_t)count & view.flag_mask) + view.flag_mask + 1;
}

/* Another payload under the same flags. */
DEV_INLINE dev_vector cell_refill(dev_vector cell, uint64_t payload)
{
    return cell_pack(payload, (uint32_t)(cell.low >> 32), (uint32_t)(cell.high >> 32));
}

/* Zero if two cells have the same flags. */
DEV_INLINE uint32_t cell_compare(dev_vector a, dev_vector b)
{
    return ((uint32_t)(a.low >> 32) ^ (uint32_t)(b.low >> 32)) |
           ((uint32_t)(a.high >> 32) ^ (uint32_t)(b.high >> 32));
}

DEV_INLINE bool cell_has(dev_vector cell, uint32_t flag)
{
    return !cell_compare(cell, cell_pack(0, flag));
}

DEV_INLINE uint64_t cell_payload(dev_vector cell)
{
    return cell.high << 32 | (uint32_t)cell.low;
}

#endif
