/* SPDX-License-Identifier: BSD-3-Clause */
/* The arithmetic of docs/arithmetic.md, on 64-bit words of packed elements. */
#ifndef TUTTI_CUDA_KERNEL_FOLD_CUH
#define TUTTI_CUDA_KERNEL_FOLD_CUH

#include "cuda/kernel/abi.h"
#include "cuda/kernel/device.cuh"

/* A format opens the low bits of a word into a value that accumulates, and closes it again. */

template <typename element, typename wide> struct integer_format {
    using value = wide;
    static constexpr unsigned bits = 8 * sizeof(element);

    static DEV_INLINE value open(uint64_t word)
    {
        return (element)word;
    }
    static DEV_INLINE uint64_t close(value v)
    {
        return (element)v;
    }
    static DEV_INLINE value factor(uint64_t scale)
    {
        return (value)scale;
    }
    static DEV_INLINE value unflip(value v, uint64_t flip)
    {
        return v ^ (element)flip;
    }
    template <int method> static DEV_INLINE value combine(value a, value b)
    {
        return method == TUTTI_METHOD_MULTIPLY ? a * b
               : method == TUTTI_METHOD_LEAST  ? (a < b ? a : b)
                                               : a + b;
    }
};

template <typename real, typename raw> struct real_format {
    using value = real;
    static constexpr unsigned bits = 8 * sizeof(real);

    static DEV_INLINE value open(uint64_t word)
    {
        const raw low = (raw)word;
        value v;
        memcpy(&v, &low, sizeof(v));
        return v;
    }
    static DEV_INLINE uint64_t close(value v)
    {
        raw word;
        memcpy(&word, &v, sizeof(word));
        return v != v /* NOLINT(misc-redundant-expression): a NaN */ ? (raw) ~(raw)0 >> 1 : word;
    }
    static DEV_INLINE value factor(uint64_t scale)
    {
        return open(scale);
    }
    static DEV_INLINE value unflip(value v, uint64_t flip)
    {
        return flip ? -v : v;
    }
    template <int method> static DEV_INLINE value combine(value a, value b)
    {
        return method == TUTTI_METHOD_MULTIPLY ? dev_multiply(a, b)
               : method == TUTTI_METHOD_LEAST  ? dev_min(a, b)
                                               : dev_add(a, b);
    }
};

/* The hardware converts two elements at a time. */
template <tutti_type type, unsigned element_bits> struct minifloat_format {
    using single = real_format<float, uint32_t>;
    struct value {
        float a, b;
    };
    static constexpr unsigned bits = 2 * element_bits;

    static DEV_INLINE value open(uint64_t word)
    {
        value v;
        dev_widen_pair<type>((uint32_t)word & 0xffffffffU >> (32 - bits), v.a, v.b);
        return v;
    }
    static DEV_INLINE uint64_t close(value v)
    {
        return dev_narrow_pair<type>(v.a, v.b);
    }
    static DEV_INLINE value factor(uint64_t scale)
    {
        return {single::open(scale), single::open(scale)};
    }
    static DEV_INLINE value unflip(value v, uint64_t flip)
    {
        return {single::unflip(v.a, flip), single::unflip(v.b, flip)};
    }
    template <int method> static DEV_INLINE value combine(value x, value y)
    {
        return {single::combine<method>(x.a, y.a), single::combine<method>(x.b, y.b)};
    }
};

/* What a fold needs at run time. */
struct folding {
    tutti_gpu_fold fold;
    const uint64_t *scales; /* by rank, in shared memory */
    int operands;
    int twist = 0; /* operand i is that of rank i ^ twist */
};

template <typename format_type, int method> struct arithmetic {
    using format = format_type;
    using value = typename format::value;

    static DEV_INLINE value operand(const folding &how, uint64_t word, int i)
    {
        const int rank = i ^ how.twist;
        const value v = format::open(method == TUTTI_METHOD_LEAST ? word ^ how.fold.flip : word);
        if (method != TUTTI_METHOD_SCALE || rank >= how.operands)
            return v;
        return format::template combine<TUTTI_METHOD_MULTIPLY>(v, format::factor(how.scales[rank]));
    }
    static DEV_INLINE value combine(value a, value b)
    {
        return format::template combine<method>(a, b);
    }
    static DEV_INLINE uint64_t result(const folding &how, value v)
    {
        return format::close(method == TUTTI_METHOD_LEAST ? format::unflip(v, how.fold.flip) : v);
    }
};

using fold_64 = integer_format<uint64_t, uint64_t>;
using fold_f32 = real_format<float, uint32_t>;
using fold_f16 = minifloat_format<TUTTI_F16, 16>;
using fold_bf16 = minifloat_format<TUTTI_BF16, 16>;

template <int method, typename job_type>
DEV_INLINE void fold_by_format(const folding &how, job_type &job)
{
    /* Each branch taken may miss the instruction cache, so the usual formats come first. */
    const unsigned format = how.fold.format;
    if (format == TUTTI_FORMAT_BF16)
        job.template run<arithmetic<fold_bf16, method>>(how);
    else if (format == TUTTI_FORMAT_F32)
        job.template run<arithmetic<fold_f32, method>>(how);
    else if (format == TUTTI_FORMAT_F16)
        job.template run<arithmetic<fold_f16, method>>(how);
    else if (format == TUTTI_FORMAT_64)
        job.template run<arithmetic<fold_64, method>>(how);
    else if (format == TUTTI_FORMAT_32)
        job.template run<arithmetic<integer_format<uint32_t, uint32_t>, method>>(how);
    else if (format == TUTTI_FORMAT_8)
        job.template run<arithmetic<integer_format<uint8_t, uint32_t>, method>>(how);
    else if (format == TUTTI_FORMAT_F64)
        job.template run<arithmetic<real_format<double, uint64_t>, method>>(how);
    else if (format == TUTTI_FORMAT_E4M3)
        job.template run<arithmetic<minifloat_format<TUTTI_E4M3, 8>, method>>(how);
    else
        job.template run<arithmetic<minifloat_format<TUTTI_E5M2, 8>, method>>(how);
}

/* Only the arithmetic is compiled for each type and operator. The code that moves data is shared.
 */
template <typename job_type> DEV_INLINE void fold_dispatch(const folding &how, job_type &job)
{
    if (how.fold.method == TUTTI_METHOD_ADD)
        fold_by_format<TUTTI_METHOD_ADD>(how, job);
    else if (how.fold.method == TUTTI_METHOD_SCALE)
        fold_by_format<TUTTI_METHOD_SCALE>(how, job);
    else if (how.fold.method == TUTTI_METHOD_MULTIPLY)
        fold_by_format<TUTTI_METHOD_MULTIPLY>(how, job);
    else
        fold_by_format<TUTTI_METHOD_LEAST>(how, job);
}

/* The values hold trees of width operands each. A tree's result replaces its first operand. */
template <typename math, int width, int count>
DEV_INLINE void fold_trees(typename math::value (&v)[count])
{
    DEV_UNROLL
    for (int span = 1; span < width; span *= 2) {
        DEV_UNROLL
        for (int i = 0; i < count; i += 2 * span)
            v[i] = math::combine(v[i], v[i + span]);
    }
}

template <typename element, typename wide>
DEV_INLINE uint64_t fold_divide_as(uint64_t word, bool is_signed, unsigned divisor)
{
    constexpr unsigned bits = 8 * sizeof(element);
    uint64_t result = 0;
    DEV_UNROLL
    for (unsigned shift = 0; shift < 64; shift += bits) {
        const auto value = (element)(word >> shift);
        const bool negative = is_signed && value >> (bits - 1);
        const wide quotient = (wide)(element)(negative ? 0 - value : value) / divisor;
        result |= (uint64_t)(element)(negative ? 0 - quotient : quotient) << shift;
    }
    return result;
}

/* Integer Avg. */
static DEV_OUTLINE uint64_t fold_divide(uint64_t word, tutti_type type, unsigned divisor)
{
    const bool is_signed = tutti_type_is_signed(type);
    if (tutti_type_size(type) == 8)
        return fold_divide_as<uint64_t, uint64_t>(word, is_signed, divisor);
    return tutti_type_size(type) == 4 ? fold_divide_as<uint32_t, uint32_t>(word, is_signed, divisor)
                                      : fold_divide_as<uint8_t, uint32_t>(word, is_signed, divisor);
}

/* Operands of so many words each, in registers, laid out as for fold_trees(). */
template <int width, int words, int count = 8> struct fold_registers {
    uint64_t word[count][words];

    template <typename math> DEV_INLINE void run_word(const folding &how, int w)
    {
        uint64_t results[count / width] = {};
        /* Unrolled, the 8-bit types would be a large part of the kernels' code and build time. */
        DEV_UNROLL_BY(math::format::bits <= 16 ? 1 : 2)
        for (unsigned shift = 0; shift < 64; shift += math::format::bits) {
            typename math::value v[count];
            DEV_UNROLL
            for (int i = 0; i < count; i++)
                v[i] = math::operand(how, word[i][w] >> shift, i % width);
            fold_trees<math, width>(v);
            DEV_UNROLL
            for (int i = 0; i < count; i += width)
                results[i / width] |= math::result(how, v[i]) << shift;
        }
        DEV_UNROLL
        for (int i = 0; i < count; i += width)
            word[i][w] = results[i / width];
    }

    template <typename math> DEV_INLINE void run(const folding &how)
    {
        DEV_UNROLL
        for (int w = 0; w < words; w++)
            run_word<math>(how, w);
    }

    DEV_INLINE void fold(const folding &how)
    {
        fold_dispatch(how, *this);
        if (__builtin_expect(!how.fold.divides, 1))
            return;
        DEV_UNROLL
        for (int i = 0; i < count / width * words; i++) {
            uint64_t &sum = word[i / words * width][i % words];
            sum = fold_divide(sum, (tutti_type)how.fold.type, (unsigned)how.operands);
        }
    }
};

#endif
