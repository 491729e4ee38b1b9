/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The arithmetic of docs/arithmetic.md, sharing nothing with the library. Floats are held as
 * doubles: a double has over twice fp32's digits, so rounding its sum or product to fp32 gives
 * exactly the fp32 operation.
 */
#include "config.h"

#include "reference.h"

#include <math.h>

const struct type types[TYPES] = {
    [ncclInt8] = {"int8", 1, true, 0},       [ncclUint8] = {"uint8", 1, false, 0},
    [ncclInt32] = {"int32", 4, true, 0},     [ncclUint32] = {"uint32", 4, false, 0},
    [ncclInt64] = {"int64", 8, true, 0},     [ncclUint64] = {"uint64", 8, false, 0},
    [ncclFloat16] = {"fp16", 2, true, 5},    [ncclFloat32] = {"fp32", 4, true, 8},
    [ncclFloat64] = {"fp64", 8, true, 11},   [ncclBfloat16] = {"bf16", 2, true, 8},
    [ncclFloat8e4m3] = {"e4m3", 1, true, 4}, [ncclFloat8e5m2] = {"e5m2", 1, true, 5},
};

const char *const operator_names[OPERATORS] = {"sum", "prod", "max", "min", "avg", "premulsum"};

struct format {
    int fraction_bits;
    int bias;
    uint64_t sign;
    uint64_t all;     /* every bit of the element */
    uint64_t largest; /* finite magnitude */
};

static struct format format_of(ncclDataType_t type)
{
    const int bits = (int)types[type].size * 8;
    const int exponent_bits = types[type].exponent_bits;
    struct format f = {.fraction_bits = bits - 1 - exponent_bits,
                       .bias = (1 << exponent_bits) / 2 - 1,
                       .sign = (uint64_t)1 << (bits - 1)};
    f.all = f.sign | (f.sign - 1);
    /* e4m3 has no infinity, and one NaN of each sign. */
    f.largest = type == ncclFloat8e4m3 ? 0x7e : f.sign - ((uint64_t)1 << f.fraction_bits) - 1;
    return f;
}

static double float_decode(ncclDataType_t type, uint64_t bits)
{
    const struct format f = format_of(type);
    const uint64_t magnitude = bits & (f.sign - 1);
    const uint64_t unit = (uint64_t)1 << f.fraction_bits;
    const int exponent = (int)(magnitude >> f.fraction_bits);
    double value = NAN;
    if (exponent == 0)
        value = ldexp((double)magnitude, 1 - f.bias - f.fraction_bits);
    else if (magnitude <= f.largest)
        value =
            ldexp((double)(unit | (magnitude & (unit - 1))), exponent - f.bias - f.fraction_bits);
    else if (magnitude == f.largest + 1 && type != ncclFloat8e4m3)
        value = INFINITY;
    return bits & f.sign ? -value : value;
}

static uint64_t float_encode(ncclDataType_t type, double value)
{
    const struct format f = format_of(type);
    if (isnan(value))
        return f.sign - 1;
    const uint64_t limit = types[type].size == 1 ? f.largest : f.largest + 1;
    uint64_t magnitude = limit;
    if (isfinite(value)) {
        int exponent = value == 0 ? 1 - f.bias : ilogb(value);
        if (exponent < 1 - f.bias)
            exponent = 1 - f.bias;
        /* The leading digit, or a carry out of the fraction, adds itself to the exponent. */
        magnitude = ((uint64_t)(exponent + f.bias - 1) << f.fraction_bits) +
                    (uint64_t)rint(ldexp(fabs(value), f.fraction_bits - exponent));
    }
    return (signbit(value) ? f.sign : 0) | (magnitude < limit ? magnitude : limit);
}

static double float_accumulated(ncclDataType_t type, double value)
{
    /* Stored, so that a compiler cannot fuse this operation with the next. */
    const volatile double rounded = type == ncclFloat64 ? value : (double)(float)value;
    return rounded;
}

static double float_combine(int op, double a, double b)
{
    if (op == ncclProd)
        return a * b;
    if (op != ncclMin && op != ncclMax)
        return a + b;
    if (isnan(a) || isnan(b))
        return isnan(a) ? b : a;
    const bool a_is_less = a < b || (a == b && signbit(a));
    return a_is_less == (op == ncclMin) ? a : b;
}

static double float_tree(ncclDataType_t type, int op, double *level, int count)
{
    for (int left = count; left > 1; left = (left + 1) / 2)
        for (int i = 0; i < left; i += 2)
            level[i / 2] = i + 1 == left
                               ? level[i]
                               : float_accumulated(type, float_combine(op, level[i], level[i + 1]));
    return level[0];
}

static uint64_t float_reduce(ncclDataType_t type, int op, const uint64_t *inputs,
                             const uint64_t *scalars, const int *hosts, int ranks)
{
    double of_hosts[MAX_RANKS] = {0};
    double of_ranks[MAX_RANKS] = {0};
    bool taken[MAX_RANKS] = {false};
    int host_count = 0;
    for (int first = 0; first < ranks; first++) {
        if (taken[first])
            continue;
        int count = 0;
        for (int r = first; r < ranks; r++) {
            if (hosts[r] != hosts[first])
                continue;
            double factor = 1;
            if (op == ncclAvg)
                factor = float_accumulated(type, 1.0 / ranks);
            else if (op == PREMULSUM)
                factor = float_decode(type, scalars[r]);
            of_ranks[count++] = float_accumulated(type, float_decode(type, inputs[r]) * factor);
            taken[r] = true;
        }
        /* Rounding an untouched input would matter too: it saturates an infinity of e5m2. */
        const bool untouched = count == 1 && op != ncclAvg && op != PREMULSUM;
        const double value = float_tree(type, op, of_ranks, count);
        of_hosts[host_count++] = untouched ? value : float_decode(type, float_encode(type, value));
    }
    return float_encode(type, float_tree(type, op, of_hosts, host_count));
}

/* Neither the order nor the hosts matter to integers. */
static uint64_t integer_reduce(ncclDataType_t type, int op, const uint64_t *inputs,
                               const uint64_t *scalars, int ranks)
{
    const struct format f = format_of(type);
    const uint64_t sign = types[type].is_signed ? f.sign : 0;
    uint64_t total = 0;
    for (int r = 0; r < ranks; r++) {
        const uint64_t x = op == PREMULSUM ? inputs[r] * scalars[r] : inputs[r];
        if (r == 0)
            total = x;
        else if (op == ncclMin || op == ncclMax)
            total = ((x ^ sign) < (total ^ sign)) == (op == ncclMin) ? x : total;
        else
            total = op == ncclProd ? total * x : total + x;
    }
    total &= f.all;
    if (op == ncclAvg && (total & sign))
        return -((-total & f.all) / (uint64_t)ranks) & f.all;
    return op == ncclAvg ? total / (uint64_t)ranks : total;
}

uint64_t reference_reduce(ncclDataType_t type, int op, const uint64_t *inputs,
                          const uint64_t *scalars, const int *hosts, int ranks)
{
    if (ranks == 1 && op != PREMULSUM)
        return inputs[0];
    if (types[type].exponent_bits)
        return float_reduce(type, op, inputs, scalars, hosts, ranks);
    return integer_reduce(type, op, inputs, scalars, ranks);
}

/* Between 1/8 and 8, where the order of additions shows in the last digits. */
static uint64_t float_ordinary(struct format f, uint64_t noise)
{
    const uint64_t exponent = (uint64_t)f.bias - 3 + mix(noise, 0) % 6;
    const uint64_t fraction = ((uint64_t)1 << f.fraction_bits) - 1;
    return (noise & (f.sign | fraction)) | exponent << f.fraction_bits;
}

static uint64_t float_input(struct format f, unsigned flavour, uint64_t noise)
{
    const uint64_t unit = (uint64_t)1 << f.fraction_bits;
    const uint64_t one = (uint64_t)f.bias << f.fraction_bits;
    const uint64_t sign = noise & f.sign;
    const uint64_t pick = mix(noise, 1);
    const uint64_t nan = (f.largest + 1) | (noise & (unit - 1)) | 1;
    const uint64_t specials[] = {0, 1, unit - 1, unit, one, f.largest, f.largest + 1, nan};
    switch (flavour) {
    case 0:
        return noise & f.all;
    case 1:
        return sign | specials[pick % LENGTH(specials)];
    case 2: /* one special value among ordinary ones, more or less */
        return pick % 4 ? float_ordinary(f, noise) : sign | specials[pick / 4 % LENGTH(specials)];
    case 3: /* subnormals, and the smallest normals */
        return sign | (pick % (2 * unit));
    case 4:
        return sign;
    case 5: /* overflows and cancels */
        return sign | (f.largest - pick % (2 * unit));
    case 6:
        return sign | nan;
    default:
        return float_ordinary(f, noise);
    }
}

uint64_t reference_input(ncclDataType_t type, uint64_t seed, int rank, size_t index)
{
    const struct format f = format_of(type);
    const uint64_t place = mix(seed, index);
    const uint64_t noise = mix(place, (uint64_t)rank);
    const unsigned flavour = place % 16;
    if (types[type].exponent_bits)
        return float_input(f, flavour, noise);
    const uint64_t edges[] = {0, 1, f.all, f.sign, f.sign - 1};
    if (flavour == 0)
        return edges[noise % LENGTH(edges)];
    /* Odd factors keep a product of many ranks from ending as zero. */
    return (noise | (flavour > 7)) & f.all;
}

uint64_t reference_scalar(ncclDataType_t type, uint64_t seed, int rank)
{
    const struct format f = format_of(type);
    const uint64_t noise = mix(~seed, (uint64_t)rank);
    return types[type].exponent_bits ? float_ordinary(f, noise) : noise & f.all;
}
