/* SPDX-License-Identifier: BSD-3-Clause */
/* The arithmetic of docs/arithmetic.md on every lane of a vector. */
#ifndef TUTTI_HOST_FOLD_LANES_H
#define TUTTI_HOST_FOLD_LANES_H

#include "host/fold_vector.h"

FOLD_INLINE uint64_t lanes_sign(enum tutti_type type)
{
    return 1ULL << (8 * tutti_type_size(type) - 1);
}

/* `type` is one that accumulates: an integer, fp32 or fp64. */
FOLD_INLINE vec lanes_add(enum tutti_type type, vec a, vec b)
{
    if (type == TUTTI_F32)
        return (vec)((vec_f32)a + (vec_f32)b);
    if (type == TUTTI_F64)
        return (vec)((vec_f64)a + (vec_f64)b);
    return vec_add(tutti_type_size(type), a, b);
}

FOLD_INLINE vec lanes_multiply(enum tutti_type type, vec a, vec b)
{
    if (type == TUTTI_F32)
        return (vec)((vec_f32)a * (vec_f32)b);
    if (type == TUTTI_F64)
        return (vec)((vec_f64)a * (vec_f64)b);
    if (tutti_type_size(type) == 8)
        return (vec)((vec_u64)a * (vec_u64)b);
    if (tutti_type_size(type) == 4)
        return a * b;
    /* x86 cannot multiply bytes, and compilers' substitutes shuffle. */
    const vec_u16 x = (vec_u16)a;
    const vec_u16 y = (vec_u16)b;
    return (vec)(((x * y) & 0xff) | ((x >> 8) * (y & 0xff00)));
}

/* `type` is fp32 or fp64. */
FOLD_INLINE vec lanes_canonical_nan(enum tutti_type type, vec a)
{
    /* NOLINTBEGIN(misc-redundant-expression): only a NaN differs from itself */
    const vec nan =
        type == TUTTI_F32 ? (vec)((vec_f32)a != (vec_f32)a) : (vec)((vec_f64)a != (vec_f64)a);
    /* NOLINTEND(misc-redundant-expression) */
    return vec_select(nan, vec_splat(tutti_type_size(type), lanes_sign(type) - 1), a);
}

/*
 * fp8 travels through fp16. e5m2 is the upper byte of an fp16; e4m3 moved down one bit is an fp16
 * of 1/256 its value, subnormals included.
 */
FOLD_INLINE vec lanes_widen_fp8(enum tutti_type type, vec codes, int part)
{
    vec_u16 halves = part < 2 ? (vec_u16)codes << 8 : (vec_u16)codes & 0xff00;
    if (type == TUTTI_E5M2)
        return vec_widen_f16((vec)halves, part % 2);
    halves = (vec_u16)((vec_i16)halves >> 1) & 0xbfff;
    halves |= (halves + 0x80) & 0x4000; /* only the NaN carries this far */
    return (vec)((vec_f32)vec_widen_f16((vec)halves, part % 2) * 256.0F);
}

/* Widening a vector of minifloats gives two or four parts. */
FOLD_INLINE vec lanes_widen(enum tutti_type type, vec codes, int part)
{
    if (type == TUTTI_BF16)
        return part == 0 ? codes << 16 : codes & 0xffff0000;
    if (type == TUTTI_F16)
        return vec_widen_f16(codes, part);
    return lanes_widen_fp8(type, codes, part);
}

/*
 * Rounds to odd at five bits of mantissa. That keeps what rounding to fp8 depends on, and fp16
 * holds it exactly wherever the outcome is in doubt, so the second rounding does no harm.
 */
FOLD_INLINE vec lanes_prepare_fp8(enum tutti_type type, vec value)
{
    const uint32_t low = (1U << 18) - 1;
    if (type == TUTTI_E4M3)
        value = (vec)((vec_f32)value * (1.0F / 256));
    return (value | ((value & low) + low)) & ~low;
}

/* Leaves each code in the lower byte of a 16-bit lane. */
FOLD_INLINE vec lanes_narrow_fp8(enum tutti_type type, vec first, vec second)
{
    const struct tutti_minifloat format = tutti_minifloat_of(type);
    const int dropped = 10 - (int)format.mantissa;
    const vec halves =
        vec_narrow_f16(lanes_prepare_fp8(type, first), lanes_prepare_fp8(type, second));
    const vec magnitude = halves & 0x7fff7fff;
    const vec nan = vec_greater(2, magnitude, vec_splat(2, 0x7c00));
    vec_u16 code = (vec_u16)vec_min(2, magnitude, vec_splat(2, format.overflow << dropped));
    code += (vec_u16)vec_splat(2, (1U << (dropped - 1)) - 1) + ((code >> dropped) & 1);
    code = (code >> dropped) | (((vec_u16)halves >> 8) & 0x80);
    return vec_select(nan, vec_splat(2, 0x7f), (vec)code);
}

/* Leaves each code in the upper half of its lane. Hardware for this would flush subnormals. */
FOLD_INLINE vec lanes_narrow_bf16(vec value)
{
    /* NOLINTNEXTLINE(misc-redundant-expression): only a NaN differs from itself */
    const vec nan = (vec)((vec_f32)value != (vec_f32)value);
    return vec_select(nan, vec_splat(4, 0x7fffffff), value + 0x7fff + ((value >> 16) & 1));
}

/* Takes the parts that lanes_widen() gave: the 16-bit types ignore the last two. */
FOLD_INLINE vec lanes_narrow(enum tutti_type type, vec a, vec b, vec c, vec d)
{
    if (type == TUTTI_BF16)
        return (lanes_narrow_bf16(a) >> 16) | (lanes_narrow_bf16(b) & 0xffff0000);
    if (type == TUTTI_F16)
        return vec_narrow_f16(lanes_canonical_nan(TUTTI_F32, a), lanes_canonical_nan(TUTTI_F32, b));
    return lanes_narrow_fp8(type, a, b) | lanes_narrow_fp8(type, c, d) << 8;
}

/*
 * Max and Min need no widening: both take the signed maximum of keys. XOR with this reverses the
 * order for Min, and makes an unsigned order a signed one.
 */
FOLD_INLINE uint64_t lanes_key_flip(enum tutti_type type, enum tutti_operator op)
{
    if (tutti_type_is_float(type))
        return op == TUTTI_MIN ? lanes_sign(type) : 0;
    return (op == TUTTI_MIN ? UINT64_MAX : 0) ^ (tutti_type_is_signed(type) ? 0 : lanes_sign(type));
}

/* How many NaNs there are of each sign. */
FOLD_INLINE uint64_t lanes_nan_codes(enum tutti_type type)
{
    if (type == TUTTI_F32 || type == TUTTI_F64)
        return (1ULL << (type == TUTTI_F32 ? 23 : 52)) - 1;
    return lanes_sign(type) - 1 - tutti_minifloat_of(type).largest;
}

/* Between sign-and-magnitude and an order of signed integers, in either direction. */
FOLD_INLINE vec lanes_reflect(enum tutti_type type, vec a)
{
    const unsigned size = tutti_type_size(type);
    return a ^ (vec_negative(size, a) & vec_splat(size, lanes_sign(type) - 1));
}

/* The addition wraps the positive NaNs around to join the negative ones below every number. */
FOLD_INLINE vec lanes_to_key(enum tutti_type type, vec value, vec flip)
{
    const unsigned size = tutti_type_size(type);
    if (!tutti_type_is_float(type))
        return value ^ flip;
    return vec_add(size, lanes_reflect(type, value ^ flip), vec_splat(size, lanes_nan_codes(type)));
}

FOLD_INLINE vec lanes_from_key(enum tutti_type type, vec key, vec flip)
{
    if (!tutti_type_is_float(type))
        return key ^ flip;
    const unsigned size = tutti_type_size(type);
    const uint64_t nans = lanes_nan_codes(type);
    const vec nan = vec_greater(size, vec_splat(size, lanes_sign(type) + 2 * nans), key);
    vec value = lanes_reflect(type, vec_add(size, key, vec_splat(size, -nans))) ^ flip;
    if (type == TUTTI_E5M2) /* an infinity steps down to the largest finite value */
        value = vec_add(1, value, vec_greater(1, value & 0x7f7f7f7f, vec_splat(1, 0x7b)));
    return vec_select(nan, vec_splat(size, lanes_sign(type) - 1), value);
}

/* The upper halves of unsigned products. */
FOLD_INLINE vec lanes_multiply_high(unsigned size, vec value, uint64_t factor)
{
    if (size == 1) {
        const vec_u16 x = (vec_u16)value;
        const vec_u16 y = (vec_u16)vec_splat(2, factor);
        return (vec)((((x & 0xff) * y) >> 8) | (((x >> 8) * y) & 0xff00));
    }
    const vec_u64 x = (vec_u64)value;
    const vec_u64 y = (vec_u64)vec_splat(8, factor);
    const vec_u64 low = vec_multiply_low(x, y) >> 32;
    if (size == 4)
        return (vec)(low | (vec_multiply_low(x >> 32, y) & 0xffffffff00000000));
    const vec_u64 middle = vec_multiply_low(x >> 32, y) + low;
    const vec_u64 carry = vec_multiply_low(x, y >> 32) + (middle & 0xffffffff);
    return (vec)(vec_multiply_low(x >> 32, y >> 32) + (middle >> 32) + (carry >> 32));
}

FOLD_INLINE vec lanes_shift_right(unsigned size, vec value, int bits)
{
    if (size == 8)
        return (vec)((vec_u64)value >> bits);
    return size == 4 ? value >> bits : (value >> bits) & vec_splat(1, 0xffU >> bits);
}

/* Divides the magnitude, which truncates toward zero. */
FOLD_INLINE vec lanes_divide(enum tutti_type type, vec value, struct fold_divisor divisor)
{
    const unsigned size = tutti_type_size(type);
    const vec negative = tutti_type_is_signed(type) ? vec_negative(size, value) : (vec){0};
    const vec magnitude = vec_add(size, value, negative) ^ negative;
    const vec high = lanes_multiply_high(size, magnitude, divisor.multiplier);
    /* No lane borrows or carries in these two steps, so the widest lanes serve every size. */
    const vec rest = (vec)((vec_u64)magnitude - (vec_u64)high);
    const vec sum = vec_add(8, high, lanes_shift_right(size, rest, divisor.first_shift));
    return vec_add(size, lanes_shift_right(size, sum, divisor.last_shift), negative) ^ negative;
}

#endif
