/* SPDX-License-Identifier: BSD-3-Clause */
/* Makes and compares the elements of a benchmark. It shares no reduction code with the library. */
#include "config.h"

#include "cmd/bench/data.h"

#include <math.h>
#include <sys/param.h>

/* From 0 to bound - 1, for a bound of up to 2^32. */
static int64_t pick(uint64_t random, int64_t bound)
{
    return (int64_t)((random >> 32) * (uint64_t)bound >> 32);
}

/* Of a float type's significand, the hidden bit included. */
static int precision(enum tutti_type type)
{
    if (tutti_type_size(type) >= 4)
        return type == TUTTI_F64 ? 53 : 24;
    return (int)tutti_minifloat_of(type).mantissa + 1;
}

/* Whole numbers up to this are exact in the type. */
static int64_t exact_limit(enum tutti_type type)
{
    if (tutti_type_is_float(type))
        return (int64_t)1 << MIN(precision(type), 30);
    return tutti_type_size(type) == 1 ? INT8_MAX : INT32_MAX;
}

/*
 * Floats and averages get whole numbers so small that no partial result rounds or overflows. With
 * more ranks than that allows, the ranks take turns and the others pass 0.
 */
static int64_t small_input(const struct bench_point *point, uint64_t key, int rank)
{
    const uint64_t random = bench_scramble(key, (uint64_t)rank);
    const int64_t limit = exact_limit(point->type);
    const int64_t sign = point->op != TUTTI_AVG && random & 1 ? -1 : 1;
    if (point->op == TUTTI_MAX || point->op == TUTTI_MIN)
        return sign * (1 + pick(random, limit));
    int64_t turn = rank + pick(key, point->ranks);
    turn -= turn >= point->ranks ? point->ranks : 0;
    if (point->op == TUTTI_PROD)
        return sign * (1 + pick(random, turn == 0 ? limit : turn < 4 ? 2 : 1));
    if (limit < point->ranks)
        return turn < limit ? sign : 0;
    return sign * (1 + pick(random, (int32_t)limit / point->ranks));
}

static uint64_t encode(enum tutti_type type, double value)
{
    if (!tutti_type_is_float(type))
        return (uint64_t)(int64_t)value;
    if (type == TUTTI_F32)
        return tutti_float_bits((float)value);
    if (type != TUTTI_F64)
        return tutti_minifloat_narrow(type, (float)value);
    uint64_t bits;
    memcpy(&bits, &value, sizeof(bits));
    return bits;
}

static double decode_float(enum tutti_type type, uint64_t bits)
{
    if (type == TUTTI_F32)
        return (double)tutti_float_from_bits((uint32_t)bits);
    if (type != TUTTI_F64)
        return (double)tutti_minifloat_widen(type, (uint32_t)bits);
    double value;
    memcpy(&value, &bits, sizeof(value));
    return value;
}

/* An input, widened to 64 bits as its type is. Products get odd factors, which never reach 0. */
static uint64_t integer_input(const struct bench_point *point, uint64_t key, int rank)
{
    const unsigned width = 8 * tutti_type_size(point->type);
    const uint64_t bits =
        bench_scramble(key, (uint64_t)rank) >> (64 - width) | (point->op == TUTTI_PROD);
    const uint64_t sign = (uint64_t)tutti_type_is_signed(point->type) << (width - 1);
    return (bits ^ sign) - sign;
}

static uint64_t combine(enum tutti_operator op, bool is_signed, uint64_t a, uint64_t b)
{
    const bool less = is_signed ? (int64_t)a < (int64_t)b : a < b;
    if (op == TUTTI_MAX || op == TUTTI_MIN)
        return less == (op == TUTTI_MIN) ? a : b;
    return op == TUTTI_PROD ? a * b : a + b;
}

/* Ranks differ, so that one's scalar cannot pass for all. Doubling rounds no float. */
static int64_t scalar(enum tutti_type type, int rank)
{
    const int64_t size = tutti_type_is_float(type) ? 2 : 3;
    return rank % 2 ? -size : size;
}

uint64_t bench_data_scalar(enum tutti_type type, int rank)
{
    return encode(type, (double)scalar(type, rank));
}

static uint64_t element(const struct bench_data *data, uint64_t key)
{
    const struct bench_point *point = data->point;
    const bool small = bench_point_has(point, BENCH_REDUCES) &&
                       (tutti_type_is_float(point->type) || point->op == TUTTI_AVG);
    const bool all = data->source == BENCH_REDUCTION;
    const int first = all ? 0 : data->source;
    const int last = all ? point->ranks - 1 : data->source;
    uint64_t result = 0;
    for (int rank = first; rank <= last; rank++) {
        uint64_t input =
            small ? (uint64_t)small_input(point, key, rank) : integer_input(point, key, rank);
        if (all && point->op == TUTTI_PREMULSUM)
            input *= (uint64_t)scalar(point->type, rank);
        const bool is_signed = small || tutti_type_is_signed(point->type);
        result = rank == first ? input : combine(point->op, is_signed, result, input);
    }
    if (!small)
        return result;
    return encode(point->type,
                  (double)(int64_t)result / (all && point->op == TUTTI_AVG ? point->ranks : 1));
}

/* Like the GPUs, every supported processor is little-endian. */
void bench_data_generate(const struct bench_data *data, void *elements, size_t count)
{
    const size_t size = tutti_type_size(data->point->type);
    const uint64_t seed = bench_scramble(0, data->seed);
    for (size_t i = 0; i < count; i++) {
        const uint64_t bits = element(data, bench_scramble(seed, (data->first + i) % BENCH_PERIOD));
        memcpy((char *)elements + i * size, &bits, size);
    }
}

/*
 * The relative error allowed. Only a float average has any, and only if 1/ranks is inexact: a
 * library may round that factor, each product and each sum to the element type.
 */
static double tolerance(const struct bench_point *point)
{
    if (!bench_point_has(point, BENCH_REDUCES) || point->op != TUTTI_AVG ||
        !tutti_type_is_float(point->type) || powerof2(point->ranks))
        return 0;
    return MIN(ldexp(point->ranks + 3, -precision(point->type)), 0.75);
}

size_t bench_data_count_wrong(const struct bench_point *point, const void *got,
                              const void *expected, size_t count)
{
    const size_t size = tutti_type_size(point->type);
    if (!memcmp(got, expected, count * size))
        return 0;
    const double allowed = tolerance(point);
    size_t wrong = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t is = 0;
        uint64_t should = 0;
        memcpy(&is, (const char *)got + i * size, size);
        memcpy(&should, (const char *)expected + i * size, size);
        if (is == should)
            continue;
        const double target = allowed > 0 ? decode_float(point->type, should) : 0;
        wrong += !(allowed > 0 && fabs(decode_float(point->type, is) - target) <= allowed * target);
    }
    return wrong;
}
