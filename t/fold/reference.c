/* SPDX-License-Identifier: BSD-3-Clause */
/* docs/arithmetic.md one element at a time, sharing no code with the library. */
#include "config.h"

#include "reference.h"

#include <math.h>

const struct reference_format reference_formats[TUTTI_TYPES] = {
    [TUTTI_I8] = {"int8", 1, 0, 0, true},    [TUTTI_U8] = {"uint8", 1, 0, 0, false},
    [TUTTI_I32] = {"int32", 4, 0, 0, true},  [TUTTI_U32] = {"uint32", 4, 0, 0, false},
    [TUTTI_I64] = {"int64", 8, 0, 0, true},  [TUTTI_U64] = {"uint64", 8, 0, 0, false},
    [TUTTI_F16] = {"fp16", 2, 5, 10, true},  [TUTTI_F32] = {"fp32", 4, 8, 23, true},
    [TUTTI_F64] = {"fp64", 8, 11, 52, true}, [TUTTI_BF16] = {"bf16", 2, 8, 7, true},
    [TUTTI_E4M3] = {"e4m3", 1, 4, 3, true},  [TUTTI_E5M2] = {"e5m2", 1, 5, 2, true},
};

const enum tutti_type reference_minifloats[4] = {TUTTI_F16, TUTTI_BF16, TUTTI_E4M3, TUTTI_E5M2};

union single {
    float value;
    uint32_t bits;
};

union twice {
    double value;
    uint64_t bits;
};

uint32_t reference_bits(float value)
{
    return (union single){.value = value}.bits;
}

float reference_float(uint32_t bits)
{
    return (union single){.bits = bits}.value;
}

static uint64_t sign_of(enum tutti_type type)
{
    return 1ULL << (8 * reference_formats[type].bytes - 1);
}

/* The first code past the finite values: an infinity, or e4m3's NaN. */
static uint32_t end_of(enum tutti_type type)
{
    const struct reference_format *format = &reference_formats[type];
    return type == TUTTI_E4M3 ? 0x7f : ((1U << format->exponent_bits) - 1) << format->mantissa_bits;
}

/* What a code would be worth if none were set aside for infinities and NaNs. */
static double magnitude_of(enum tutti_type type, uint32_t code)
{
    static double known[TUTTI_TYPES][0x8000];
    if (known[type][code] == 0) {
        const struct reference_format *format = &reference_formats[type];
        const int one = 1 << format->mantissa_bits;
        const int exponent = (int)code / one;
        const int bias = (1 << (format->exponent_bits - 1)) - 1;
        known[type][code] = ldexp((int)code % one + (exponent ? one : 0),
                                  (exponent ? exponent : 1) - bias - format->mantissa_bits);
    }
    return known[type][code];
}

float reference_widen(enum tutti_type type, uint32_t code)
{
    const uint32_t rest = code % sign_of(type);
    float value = rest == end_of(type) && type != TUTTI_E4M3 ? INFINITY : NAN;
    if (rest < end_of(type))
        value = (float)magnitude_of(type, rest);
    return code == rest ? value : -value;
}

uint32_t reference_narrow(enum tutti_type type, float value)
{
    if (isnan(value))
        return sign_of(type) - 1;
    const double magnitude = fabsf(value);
    uint32_t below = 0;
    uint32_t above = end_of(type);
    while (above - below > 1) {
        const uint32_t middle = (below + above) / 2;
        if (magnitude_of(type, middle) <= magnitude)
            below = middle;
        else
            above = middle;
    }
    const double midpoint = (magnitude_of(type, below) + magnitude_of(type, above)) / 2;
    const bool up = magnitude > midpoint || (magnitude == midpoint && above % 2 == 0);
    const bool saturates = reference_formats[type].bytes == 1 && above == end_of(type);
    return (up && !saturates ? above : below) + (signbit(value) ? sign_of(type) : 0);
}

static unsigned check_around(enum tutti_type type, bool (*check)(enum tutti_type, float),
                             uint32_t bits)
{
    unsigned failures = 0;
    for (uint32_t near = bits - 1; near != bits + 2; near++)
        failures += !check(type, reference_float(near)) + !check(type, -reference_float(near));
    return failures;
}

unsigned reference_each_boundary(enum tutti_type type, bool (*check)(enum tutti_type, float))
{
    unsigned failures = 0;
    for (uint32_t code = 0; code < end_of(type); code++) {
        const double value = magnitude_of(type, code);
        const double midpoint = (value + magnitude_of(type, code + 1)) / 2;
        failures += check_around(type, check, reference_bits((float)value));
        failures += check_around(type, check, reference_bits((float)midpoint));
    }
    /* Every fp32 exponent, with the start and the middle of its range. */
    for (uint32_t step = 0; step < 512; step++)
        failures += check_around(type, check, step << 22);
    return failures;
}

static uint64_t integer_apply(enum tutti_type type, enum tutti_operator op, uint64_t a, uint64_t b)
{
    if (op != TUTTI_MAX && op != TUTTI_MIN)
        return op == TUTTI_PROD ? a * b : a + b;
    const bool signs_differ = reference_formats[type].is_signed && ((a ^ b) & sign_of(type));
    const bool less = signs_differ ? a > b : a < b;
    return less == (op == TUTTI_MIN) ? a : b;
}

static uint64_t integer_fold(enum tutti_type type, enum tutti_operator op, int operands,
                             const uint64_t *values, const uint64_t *scales)
{
    const uint64_t mask = 2 * sign_of(type) - 1;
    uint64_t result = 0;
    for (int i = 0; i < operands; i++) {
        const uint64_t value = op == TUTTI_PREMULSUM ? values[i] * scales[i] : values[i];
        result = (i == 0 ? value : integer_apply(type, op, result, value)) & mask;
    }
    if (op != TUTTI_AVG)
        return result;
    if (reference_formats[type].is_signed && (result & sign_of(type)))
        return (uint64_t)((int64_t)(result | ~mask) / operands) & mask;
    return result / operands;
}

/* A double holds any accumulator exactly; the operation itself has the accumulating type. */
static double float_apply(enum tutti_type type, enum tutti_operator op, double a, double b)
{
    if (op == TUTTI_MAX || op == TUTTI_MIN) {
        if (isnan(a) || isnan(b))
            return isnan(a) ? b : a;
        const bool less = a == b ? signbit(a) != 0 : a < b;
        return less == (op == TUTTI_MIN) ? a : b;
    }
    if (type == TUTTI_F64)
        return op == TUTTI_PROD ? a * b : a + b;
    return op == TUTTI_PROD ? (float)a * (float)b : (float)a + (float)b;
}

static double as_double(uint64_t bits)
{
    return (union twice){.bits = bits}.value;
}

static uint64_t from_double(double value)
{
    return (union twice){.value = value}.bits;
}

static double float_decode(enum tutti_type type, uint64_t bits)
{
    if (type == TUTTI_F64)
        return as_double(bits);
    return type == TUTTI_F32 ? reference_float(bits) : reference_widen(type, bits);
}

static uint64_t float_encode(enum tutti_type type, double value)
{
    if (isnan(value))
        return sign_of(type) - 1;
    if (type == TUTTI_F64)
        return from_double(value);
    return type == TUTTI_F32 ? reference_bits((float)value) : reference_narrow(type, (float)value);
}

uint64_t reference_fold(enum tutti_type type, enum tutti_operator op, int operands,
                        uint64_t *values, const uint64_t *scales)
{
    if (reference_formats[type].exponent_bits == 0)
        return integer_fold(type, op, operands, values, scales);
    const enum tutti_type scale_type = type == TUTTI_F64 ? TUTTI_F64 : TUTTI_F32;
    for (int i = 0; i < operands; i++) {
        double value = float_decode(type, values[i]);
        if (op == TUTTI_AVG || op == TUTTI_PREMULSUM)
            value = float_apply(type, TUTTI_PROD, value, float_decode(scale_type, scales[i]));
        values[i] = from_double(value);
    }
    for (int gap = 1; gap < operands; gap *= 2) {
        for (int i = 0; i + gap < operands; i += 2 * gap)
            values[i] = from_double(
                float_apply(type, op, as_double(values[i]), as_double(values[i + gap])));
    }
    return float_encode(type, as_double(values[0]));
}
