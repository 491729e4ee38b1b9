/* SPDX-License-Identifier: BSD-3-Clause */
/* Reductions in whatever the compiler makes of 16-byte vectors on the baseline processor. */
#include "config.h"

#define FOLD_VECTOR_BYTES 16
#define FOLD_TARGET
#include "host/fold_kernels.h"

/* No step reads or makes an fp32 subnormal, which some processors handle slowly. */
FOLD_INLINE vec vec_widen_f16(vec halves, int part)
{
    const vec upper = part == 0 ? halves << 16 : halves;
    const vec magnitude = (upper & 0x7fff0000) >> 3;
    const vec subnormal = vec_greater(4, vec_splat(4, 1 << 23), magnitude);
    const vec special = vec_greater(4, magnitude, vec_splat(4, (31 << 23) - 1));
    /* A subnormal is given a leading one, which the subtraction takes away again. */
    const vec bits = (magnitude + (112 << 23) + (subnormal & (1 << 23))) | (special & (255 << 23));
    return (vec)((vec_f32)bits - (vec_f32)(subnormal & (113 << 23))) | (upper & 0x80000000);
}

/* Leaves each code in the lower half of its lane. */
FOLD_INLINE vec portable_narrow_f16(vec value)
{
    const vec magnitude = value & 0x7fffffff;
    const vec nan = vec_greater(4, magnitude, vec_splat(4, 255 << 23));
    const vec clamped = vec_min(4, magnitude, vec_splat(4, 143 << 23));
    const vec exponent = vec_max(4, clamped & (255 << 23), vec_splat(4, 113 << 23));
    /* Adding a number whose last place is the result's lets the adder round. */
    const vec anchor = exponent + (13 << 23);
    const vec steps = (vec)((vec_f32)clamped + (vec_f32)anchor) - anchor;
    const vec code = steps + ((exponent - (113 << 23)) >> 13);
    return code | (nan & 0x3ff) | ((value >> 16) & 0x8000);
}

FOLD_INLINE vec vec_narrow_f16(vec first, vec second)
{
    return portable_narrow_f16(first) | portable_narrow_f16(second) << 16;
}

FOLD_INLINE vec_u64 vec_multiply_low(vec_u64 a, vec_u64 b)
{
    return (a & 0xffffffff) * (b & 0xffffffff);
}

FOLD_INLINE vec vec_max(unsigned size, vec a, vec b)
{
    return vec_select_greater(size, a, b);
}

FOLD_INLINE void vec_stream(void *to, vec value)
{
    vec_store(to, 0, value);
}

const struct fold_isa tutti_fold_portable = {KERNEL_TABLES, .gather = kernel_gather};
