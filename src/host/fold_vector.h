/* SPDX-License-Identifier: BSD-3-Clause */
/* Vectors of FOLD_VECTOR_BYTES, compiled with the attributes in FOLD_TARGET. */
#ifndef TUTTI_HOST_FOLD_VECTOR_H
#define TUTTI_HOST_FOLD_VECTOR_H

#include "host/fold_isa.h"

#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__
#error "Reductions promise exact bits: build without -ffast-math, -Ofast and -ffinite-math-only."
#endif

/* Types and sizes reach these functions as constants, so their branches cost nothing. */
#ifdef __OPTIMIZE__
#define FOLD_INLINE static inline __attribute__((always_inline, unused)) FOLD_TARGET
#else
#define FOLD_INLINE static inline __attribute__((unused)) FOLD_TARGET
#endif

typedef uint8_t vec_u8 __attribute__((vector_size(FOLD_VECTOR_BYTES)));
typedef int8_t vec_i8 __attribute__((vector_size(FOLD_VECTOR_BYTES)));
typedef uint16_t vec_u16 __attribute__((vector_size(FOLD_VECTOR_BYTES)));
typedef int16_t vec_i16 __attribute__((vector_size(FOLD_VECTOR_BYTES)));
typedef uint32_t vec_u32 __attribute__((vector_size(FOLD_VECTOR_BYTES)));
typedef int32_t vec_i32 __attribute__((vector_size(FOLD_VECTOR_BYTES)));
typedef uint64_t vec_u64 __attribute__((vector_size(FOLD_VECTOR_BYTES)));
typedef int64_t vec_i64 __attribute__((vector_size(FOLD_VECTOR_BYTES)));
typedef float vec_f32 __attribute__((vector_size(FOLD_VECTOR_BYTES)));
typedef double vec_f64 __attribute__((vector_size(FOLD_VECTOR_BYTES)));

/* Bits whose lanes have the `size` that goes with them. */
typedef vec_u32 vec;
typedef vec vec_unaligned __attribute__((aligned(1), may_alias));

/*
 * Each instruction set defines these five. The two fp16 conversions may order the lanes as they
 * like, as long as one undoes the other. Narrowing turns the NaN 0x7fffffff into 0x7fff.
 */
FOLD_INLINE vec vec_widen_f16(vec halves, int part);
FOLD_INLINE vec vec_narrow_f16(vec first, vec second);
/* The full products of the lanes' lower 32 bits. */
FOLD_INLINE vec_u64 vec_multiply_low(vec_u64 a, vec_u64 b);
/* Of signed lanes. gcc does not find the instruction behind a comparison and a selection. */
FOLD_INLINE vec vec_max(unsigned size, vec a, vec b);

/* A store to an aligned vector that bypasses the cache, if the instruction set has one. */
FOLD_INLINE void vec_stream(void *to, vec value);

FOLD_INLINE vec vec_load(const void *base, size_t offset)
{
    return *(const vec_unaligned *)((const char *)base + offset);
}

FOLD_INLINE void vec_store(void *base, size_t offset, vec value)
{
    *(vec_unaligned *)((char *)base + offset) = value;
}

FOLD_INLINE vec vec_splat(unsigned size, uint64_t value)
{
    if (size == 1)
        return (vec)((vec_u8){0} + (uint8_t)value);
    if (size == 2)
        return (vec)((vec_u16){0} + (uint16_t)value);
    if (size == 4)
        return (vec){0} + (uint32_t)value;
    return (vec)((vec_u64){0} + value);
}

FOLD_INLINE vec vec_add(unsigned size, vec a, vec b)
{
    if (size == 1)
        return (vec)((vec_u8)a + (vec_u8)b);
    if (size == 2)
        return (vec)((vec_u16)a + (vec_u16)b);
    if (size == 4)
        return a + b;
    return (vec)((vec_u64)a + (vec_u64)b);
}

/* All ones in the lanes whose top bit is set. */
FOLD_INLINE vec vec_negative(unsigned size, vec a)
{
    if (size == 1)
        return (vec)((vec_i8)a < 0);
    if (size == 2)
        return (vec)((vec_i16)a >> 15);
    if (size == 4)
        return (vec)((vec_i32)a >> 31);
    return (vec)((vec_i64)a >> 63);
}

/* All ones in the lanes where a > b as signed numbers. */
FOLD_INLINE vec vec_greater(unsigned size, vec a, vec b)
{
    if (size == 1)
        return (vec)((vec_i8)a > (vec_i8)b);
    if (size == 2)
        return (vec)((vec_i16)a > (vec_i16)b);
    if (size == 4)
        return (vec)((vec_i32)a > (vec_i32)b);
#if FOLD_VECTOR_BYTES == 16 && defined(__SSE2__)
    /* SSE2 cannot compare these, and gcc would branch: take the sign of b - a, less overflow. */
    const vec difference = (vec)((vec_u64)b - (vec_u64)a);
    return vec_negative(8, difference ^ ((a ^ b) & (difference ^ b)));
#else
    return (vec)((vec_i64)a > (vec_i64)b);
#endif
}

FOLD_INLINE vec vec_select(vec mask, vec chosen, vec otherwise)
{
    return (mask & chosen) | (~mask & otherwise);
}

/* vec_max() where no instruction does it. */
FOLD_INLINE vec vec_select_greater(unsigned size, vec a, vec b)
{
    return vec_select(vec_greater(size, a, b), a, b);
}

FOLD_INLINE vec vec_min(unsigned size, vec a, vec b)
{
    return ~vec_max(size, ~a, ~b);
}

#endif
