/* SPDX-License-Identifier: BSD-3-Clause */
/* Reductions in NEON, which every AArch64 processor has. */
#include "config.h"

#include <arm_neon.h>

#define FOLD_VECTOR_BYTES 16
#define FOLD_TARGET
#include "host/fold_kernels.h"

FOLD_INLINE vec vec_widen_f16(vec halves, int part)
{
    const float16x8_t both = (float16x8_t)halves;
    return (vec)(part == 0 ? vcvt_f32_f16(vget_low_f16(both)) : vcvt_high_f32_f16(both));
}

FOLD_INLINE vec vec_narrow_f16(vec first, vec second)
{
    return (vec)vcvt_high_f16_f32(vcvt_f16_f32((float32x4_t)first), (float32x4_t)second);
}

FOLD_INLINE vec_u64 vec_multiply_low(vec_u64 a, vec_u64 b)
{
    return (vec_u64)vmull_u32(vmovn_u64((uint64x2_t)a), vmovn_u64((uint64x2_t)b));
}

FOLD_INLINE vec vec_max(unsigned size, vec a, vec b)
{
    if (size == 1)
        return (vec)vmaxq_s8((int8x16_t)a, (int8x16_t)b);
    if (size == 2)
        return (vec)vmaxq_s16((int16x8_t)a, (int16x8_t)b);
    if (size == 4)
        return (vec)vmaxq_s32((int32x4_t)a, (int32x4_t)b);
    return vec_select_greater(size, a, b);
}

FOLD_INLINE void vec_stream(void *to, vec value)
{
    vec_store(to, 0, value);
}

const struct fold_isa tutti_fold_neon = {KERNEL_TABLES, .gather = kernel_gather};
