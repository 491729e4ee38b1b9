/* SPDX-License-Identifier: BSD-3-Clause */
/* Element types, operators, and the conversions that define a reduction's bits. */
#ifndef TUTTI_PLAN_ELEMENT_H
#define TUTTI_PLAN_ELEMENT_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "util/inline.h"

/* Numbered as ncclDataType_t is. */
enum tutti_type {
    TUTTI_I8,
    TUTTI_U8,
    TUTTI_I32,
    TUTTI_U32,
    TUTTI_I64,
    TUTTI_U64,
    TUTTI_F16,
    TUTTI_F32,
    TUTTI_F64,
    TUTTI_BF16,
    TUTTI_E4M3,
    TUTTI_E5M2,
    TUTTI_TYPES,
};

/* Numbered as ncclRedOp_t is, with one value for all user operators. */
enum tutti_operator {
    TUTTI_SUM,
    TUTTI_PROD,
    TUTTI_MAX,
    TUTTI_MIN,
    TUTTI_AVG,
    TUTTI_PREMULSUM,
};

TUTTI_INLINE unsigned tutti_type_size(enum tutti_type type)
{
    /* One hexadecimal digit a type, the first type lowest. */
    return (0x112842884411ULL >> (4 * type)) & 15;
}

TUTTI_INLINE bool tutti_type_is_float(enum tutti_type type)
{
    return type >= TUTTI_F16;
}

TUTTI_INLINE bool tutti_type_is_signed(enum tutti_type type)
{
    return type == TUTTI_I8 || type == TUTTI_I32 || type == TUTTI_I64;
}

TUTTI_INLINE uint32_t tutti_float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof(bits));
    return bits;
}

TUTTI_INLINE float tutti_float_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof(value));
    return value;
}

/* The layout of an 8- or 16-bit float. */
struct tutti_minifloat {
    uint32_t sign;     /* the sign bit; the canonical NaN is every bit below it */
    uint32_t mantissa; /* bits */
    uint32_t rebias;   /* fp32's exponent bias minus this type's */
    uint32_t largest;  /* the largest magnitude that is not a NaN */
    uint32_t overflow; /* what rounding gives past the range: fp8 saturates */
};

TUTTI_INLINE struct tutti_minifloat tutti_minifloat_of(enum tutti_type type)
{
    const struct tutti_minifloat f16 = {0x8000, 10, 112, 0x7c00, 0x7c00};
    const struct tutti_minifloat bf16 = {0x8000, 7, 0, 0x7f80, 0x7f80};
    const struct tutti_minifloat e4m3 = {0x80, 3, 120, 0x7e, 0x7e};
    const struct tutti_minifloat e5m2 = {0x80, 2, 112, 0x7c, 0x7b};
    return type == TUTTI_F16 ? f16 : type == TUTTI_BF16 ? bf16 : type == TUTTI_E4M3 ? e4m3 : e5m2;
}

/* Exact, and independent of the floating-point environment. */
TUTTI_INLINE float tutti_minifloat_widen(enum tutti_type type, uint32_t code)
{
    if (type == TUTTI_BF16)
        return tutti_float_from_bits(code << 16);
    const struct tutti_minifloat format = tutti_minifloat_of(type);
    const uint32_t magnitude = code & (format.sign - 1);
    const float step = tutti_float_from_bits((format.rebias + 1 - format.mantissa) << 23);
    uint32_t bits = (magnitude << (23 - format.mantissa)) + (format.rebias << 23);
    if (magnitude >> format.mantissa == 0)
        bits = tutti_float_bits((float)(int32_t)magnitude * step);
    if (magnitude >= format.largest + (type == TUTTI_E4M3))
        bits = magnitude > format.largest ? 0x7fffffff : 0x7f800000;
    return tutti_float_from_bits(bits | (code & format.sign ? 0x80000000 : 0));
}

/* Rounds to nearest even. Needs the default floating-point environment. */
TUTTI_INLINE uint32_t tutti_minifloat_narrow(enum tutti_type type, float value)
{
    const struct tutti_minifloat format = tutti_minifloat_of(type);
    const uint32_t bits = tutti_float_bits(value);
    const uint32_t magnitude = bits & 0x7fffffff;
    const uint32_t dropped = 23 - format.mantissa;
    const uint32_t half = (1U << (dropped - 1)) - 1 + ((magnitude >> dropped) & 1);
    uint32_t code = (magnitude - (format.rebias << 23) + half) >> dropped;
    if (type != TUTTI_BF16 && magnitude < (format.rebias + 1) << 23) {
        /* Adding a number whose last place is one subnormal step lets the adder round. */
        const uint32_t anchor = (format.rebias + 1 + dropped) << 23;
        const float sum = tutti_float_from_bits(magnitude) + tutti_float_from_bits(anchor);
        code = tutti_float_bits(sum) - anchor;
    }
    code = code < format.overflow ? code : format.overflow;
    return magnitude > 0x7f800000 ? format.sign - 1 : code | (bits >> 31 ? format.sign : 0);
}

/*
 * A scale is the factor that Avg and PreMulSum apply to one rank's input, as the bits of the type
 * that accumulates: fp32 for floats of up to 32 bits, else the element type.
 */
TUTTI_INLINE uint64_t tutti_scale_from_element(enum tutti_type type, uint64_t element)
{
    if (tutti_type_is_float(type) && tutti_type_size(type) < 4)
        return tutti_float_bits(tutti_minifloat_widen(type, (uint32_t)element));
    return element;
}

/* From an element in host memory. Every supported host is little-endian, as GPUs are. */
TUTTI_INLINE uint64_t tutti_scale_read(enum tutti_type type, const void *address)
{
    uint64_t element = 0;
    memcpy(&element, address, tutti_type_size(type));
    return tutti_scale_from_element(type, element);
}

/* Integer Avg divides the sum instead. */
TUTTI_INLINE bool tutti_operator_scales(enum tutti_operator op, enum tutti_type type)
{
    return op == TUTTI_PREMULSUM || (op == TUTTI_AVG && tutti_type_is_float(type));
}

#endif
