/* SPDX-License-Identifier: BSD-3-Clause */
/* The loops of a pass, compiled once for each instruction set that includes this file. */
#ifndef TUTTI_HOST_FOLD_KERNELS_H
#define TUTTI_HOST_FOLD_KERNELS_H

#include "host/fold_lanes.h"

/*
 * Operators that differ only in their data share a kernel, so the constant `op` below is TUTTI_MAX
 * for Min too, TUTTI_PREMULSUM for float Avg too, and TUTTI_AVG for integers alone.
 */

/* One vector of a source as it accumulates: in one part, or in two or four of fp32. */
struct kernel_value {
    vec a, b, c, d;
};

struct kernel_inputs {
    int operands;
    const void *const *sources;
    const vec *scales;
    vec flip;
    size_t at;
};

FOLD_INLINE enum tutti_type kernel_accumulator(enum tutti_type type, enum tutti_operator op)
{
    return fold_parts(type, op) > 1 ? TUTTI_F32 : type;
}

FOLD_INLINE vec kernel_part(enum tutti_type type, enum tutti_operator op, struct kernel_inputs in,
                            int operand, int part)
{
    vec value = vec_load(in.sources[operand], in.at);
    if (op == TUTTI_MAX)
        return lanes_to_key(type, value, in.flip);
    if (fold_parts(type, op) > 1)
        value = lanes_widen(type, value, part);
    if (op == TUTTI_PREMULSUM)
        value = lanes_multiply(kernel_accumulator(type, op), value, in.scales[operand]);
    return value;
}

FOLD_INLINE struct kernel_value kernel_one(enum tutti_type type, enum tutti_operator op,
                                           struct kernel_inputs in, int operand)
{
    struct kernel_value value = {.a = kernel_part(type, op, in, operand, 0)};
    if (fold_parts(type, op) > 1)
        value.b = kernel_part(type, op, in, operand, 1);
    if (fold_parts(type, op) > 2) {
        value.c = kernel_part(type, op, in, operand, 2);
        value.d = kernel_part(type, op, in, operand, 3);
    }
    return value;
}

FOLD_INLINE vec kernel_apply(enum tutti_type type, enum tutti_operator op, vec x, vec y)
{
    if (op == TUTTI_MAX)
        return vec_max(tutti_type_size(type), x, y);
    if (op == TUTTI_PROD)
        return lanes_multiply(kernel_accumulator(type, op), x, y);
    return lanes_add(kernel_accumulator(type, op), x, y);
}

FOLD_INLINE struct kernel_value kernel_combine(enum tutti_type type, enum tutti_operator op,
                                               struct kernel_value x, struct kernel_value y)
{
    x.a = kernel_apply(type, op, x.a, y.a);
    if (fold_parts(type, op) > 1)
        x.b = kernel_apply(type, op, x.b, y.b);
    if (fold_parts(type, op) > 2) {
        x.c = kernel_apply(type, op, x.c, y.c);
        x.d = kernel_apply(type, op, x.d, y.d);
    }
    return x;
}

/* The pairwise tree, in registers. Its branches go the same way for every vector. */
FOLD_INLINE struct kernel_value kernel_two(enum tutti_type type, enum tutti_operator op,
                                           struct kernel_inputs in, int first)
{
    const struct kernel_value left = kernel_one(type, op, in, first);
    if (__builtin_expect(in.operands <= first + 1, 0))
        return left;
    return kernel_combine(type, op, left, kernel_one(type, op, in, first + 1));
}

FOLD_INLINE struct kernel_value kernel_four(enum tutti_type type, enum tutti_operator op,
                                            struct kernel_inputs in, int first)
{
    const struct kernel_value left = kernel_two(type, op, in, first);
    if (in.operands <= first + 2)
        return left;
    return kernel_combine(type, op, left, kernel_two(type, op, in, first + 2));
}

FOLD_INLINE struct kernel_value kernel_eight(enum tutti_type type, enum tutti_operator op,
                                             struct kernel_inputs in)
{
    const struct kernel_value left = kernel_four(type, op, in, 0);
    if (in.operands <= 4)
        return left;
    return kernel_combine(type, op, left, kernel_four(type, op, in, 4));
}

FOLD_INLINE vec kernel_finish(enum tutti_type type, enum tutti_operator op,
                              struct kernel_value value, vec flip, struct fold_divisor divisor)
{
    if (op == TUTTI_MAX)
        return lanes_from_key(type, value.a, flip);
    if (op == TUTTI_AVG)
        return lanes_divide(type, value.a, divisor);
    if (fold_parts(type, op) > 1)
        return lanes_narrow(type, value.a, value.b, value.c, value.d);
    return tutti_type_is_float(type) ? lanes_canonical_nan(type, value.a) : value.a;
}

FOLD_INLINE void kernel_store(void *result, void *copy, bool streams, size_t at, vec value)
{
    if (streams)
        vec_stream((char *)result + at, value);
    else
        vec_store(result, at, value);
    if (copy)
        vec_store(copy, at, value);
}

FOLD_INLINE void kernel_store_widened(int parts, void *result, size_t at, struct kernel_value value)
{
    vec_store(result, at * parts, value.a);
    vec_store(result, at * parts + sizeof(vec), value.b);
    if (parts > 2) {
        vec_store(result, at * parts + 2 * sizeof(vec), value.c);
        vec_store(result, at * parts + 3 * sizeof(vec), value.d);
    }
}

/* Reads the pass into locals first, because the compiler must assume that a store changes it. */
FOLD_INLINE void kernel_run(enum tutti_type type, enum tutti_operator op, int operands,
                            const void *const *sources, const struct fold_pass *pass)
{
    vec scales[FOLD_RADIX];
    for (int i = 0; op == TUTTI_PREMULSUM && i < operands; i++)
        scales[i] = vec_splat(tutti_type_size(kernel_accumulator(type, op)), pass->scales[i]);
    const vec flip = vec_splat(tutti_type_size(type), lanes_key_flip(pass->type, pass->op));
    const struct fold_divisor divisor = pass->divisor;
    const bool widened = fold_parts(type, op) > 1 && pass->widened;
    const bool streams = pass->streams;
    const size_t offset = pass->offset;
    const size_t bytes = pass->bytes;
    void *const result = pass->result;
    void *const copy = pass->copy;

    for (size_t at = 0; at < bytes; at += sizeof(vec)) {
        const struct kernel_inputs in = {operands, sources, scales, flip, offset + at};
        const struct kernel_value value = kernel_eight(type, op, in);
        if (__builtin_expect(widened, 0))
            kernel_store_widened(fold_parts(type, op), result, at, value);
        else
            kernel_store(result, copy, streams, at, kernel_finish(type, op, value, flip, divisor));
    }
}

FOLD_INLINE void kernel_narrow(enum tutti_type type, const struct fold_pass *pass)
{
    const int parts = fold_parts(type, TUTTI_SUM);
    for (size_t at = 0; at < pass->bytes; at += sizeof(vec)) {
        const vec *from = (const vec *)pass->sources[0] + at / sizeof(vec) * parts;
        const vec codes = lanes_narrow(type, from[0], from[1], from[parts - 2], from[parts - 1]);
        kernel_store(pass->result, pass->copy, pass->streams, at, codes);
    }
}

/* One load of up to 8 bytes, to the first bytes of a word in either byte order. */
FOLD_INLINE uint64_t kernel_word(const char *from, size_t bytes)
{
    /* A copy into part of a word would go through memory in older compilers, and stall. */
    typedef uint16_t any_u16 __attribute__((aligned(1), may_alias));
    typedef uint32_t any_u32 __attribute__((aligned(1), may_alias));
    typedef uint64_t any_u64 __attribute__((aligned(1), may_alias));
    if (bytes >= 8)
        return *(const any_u64 *)from;
    const uint64_t word = bytes == 4   ? *(const any_u32 *)from
                          : bytes == 2 ? *(const any_u16 *)from
                                       : (uint8_t)*from;
    return __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? word << (64 - 8 * bytes) : word;
}

/* Builds each vector in registers: a load cannot take its data from several pending stores. */
FOLD_INLINE void kernel_gather_pieces(struct fold_stages *stages, const struct fold_pass *pass,
                                      size_t piece)
{
    const size_t half = sizeof(vec) / 16;
    const int operands = pass->operands;
    const void *const *const sources = pass->sources;
    const size_t offset = pass->offset;
    const size_t distance = pass->bytes - piece;
    for (int i = 0; i < operands; i++) {
        const char *first = (const char *)sources[i] + offset;
        const char *last = first + distance;
        vec_u64 words = {kernel_word(first, piece)};
        words[half] = kernel_word(last, piece);
        if (piece > 8) {
            words[half - 1] = kernel_word(first + 8, 8);
            words[2 * half - 1] = kernel_word(last + 8, 8);
        }
        vec_store(&stages->vectors[i], 0, (vec)words);
        stages->sources[i] = &stages->vectors[i];
    }
}

__attribute__((unused)) static FOLD_TARGET void kernel_gather(struct fold_pass *pass,
                                                              struct fold_stages *stages)
{
    if (sizeof(vec) > 16 && pass->bytes >= 16)
        kernel_gather_pieces(stages, pass, 16);
    else if (pass->bytes >= 8)
        kernel_gather_pieces(stages, pass, 8);
    else if (pass->bytes >= 4)
        kernel_gather_pieces(stages, pass, 4);
    else if (pass->bytes >= 2)
        kernel_gather_pieces(stages, pass, 2);
    else
        kernel_gather_pieces(stages, pass, 1);
    pass->sources = stages->sources;
    pass->offset = 0;
    pass->bytes = sizeof(vec);
}

/* The shorter the loop, the more lines a core can wait for at once. */
FOLD_INLINE void kernel_copy_to(const struct fold_pass *pass, void *copy, bool streams)
{
    const char *const from = (const char *)pass->sources[0] + pass->offset;
    void *const result = pass->result;
    const size_t bytes = pass->bytes;
#pragma GCC unroll 4
    for (size_t at = 0; at < bytes; at += sizeof(vec))
        kernel_store(result, copy, streams, at, vec_load(from, at));
}

/* Gives each form of a plain copy a loop without branches. */
FOLD_INLINE void kernel_copy(const struct fold_pass *pass)
{
    if (pass->copy && pass->streams)
        kernel_copy_to(pass, pass->copy, true);
    else if (pass->copy)
        kernel_copy_to(pass, pass->copy, false);
    else if (pass->streams)
        kernel_copy_to(pass, NULL, true);
    else
        kernel_copy_to(pass, NULL, false);
}

/* Two operands are worth a loop of their own, which has no tree to find its way through. */
FOLD_INLINE void kernel_choose(enum tutti_type type, enum tutti_operator op,
                               const struct fold_pass *pass)
{
    if (pass->operands == 2)
        kernel_run(type, op, 2, (const void *[FOLD_RADIX]){pass->sources[0], pass->sources[1]},
                   pass);
    else if (type == TUTTI_U8 && op == TUTTI_SUM && pass->operands == 1)
        kernel_copy(pass);
    else
        kernel_run(type, op, pass->operands, pass->sources, pass);
}

#define KERNEL(type, op)                                                       \
    static FOLD_TARGET void kernel_##type##_##op(const struct fold_pass *pass) \
    {                                                                          \
        kernel_choose(TUTTI_##type, TUTTI_##op, pass);                         \
    }

#define KERNELS(type)  \
    KERNEL(type, SUM)  \
    KERNEL(type, PROD) \
    KERNEL(type, MAX)  \
    KERNEL(type, PREMULSUM)

/* Only division depends on the sign; Max and Min learn it from the pass. */
#define KERNELS_INTEGER(bits) \
    KERNELS(U##bits)          \
    KERNEL(U##bits, AVG)      \
    KERNEL(I##bits, AVG)

#define KERNELS_MINIFLOAT(type)                                                  \
    KERNELS(type)                                                                \
    static FOLD_TARGET void kernel_##type##_narrow(const struct fold_pass *pass) \
    {                                                                            \
        kernel_narrow(TUTTI_##type, pass);                                       \
    }

KERNELS_INTEGER(8)
KERNELS_INTEGER(32)
KERNELS_INTEGER(64)
KERNELS(F32)
KERNELS(F64)
KERNELS_MINIFLOAT(F16)
KERNELS_MINIFLOAT(BF16)
KERNELS_MINIFLOAT(E4M3)
KERNELS_MINIFLOAT(E5M2)

#define KERNEL_ROW(type, shared, average)                                               \
    [TUTTI_##type] = {                                                                  \
        [TUTTI_SUM] = kernel_##shared##_SUM,     [TUTTI_PROD] = kernel_##shared##_PROD, \
        [TUTTI_MAX] = kernel_##shared##_MAX,     [TUTTI_MIN] = kernel_##shared##_MAX,   \
        [TUTTI_AVG] = kernel_##type##_##average, [TUTTI_PREMULSUM] = kernel_##shared##_PREMULSUM}
#define KERNEL_ROWS_INTEGER(bits) \
    KERNEL_ROW(I##bits, U##bits, AVG), KERNEL_ROW(U##bits, U##bits, AVG)
#define KERNEL_ROW_FLOAT(type) KERNEL_ROW(type, type, PREMULSUM)

/* All of a struct fold_isa but what becomes of a remainder. */
#define KERNEL_TABLES                                                                     \
    .vector_bytes = sizeof(vec),                                                          \
    .kernels = {KERNEL_ROWS_INTEGER(8), KERNEL_ROWS_INTEGER(32), KERNEL_ROWS_INTEGER(64), \
                KERNEL_ROW_FLOAT(F32),  KERNEL_ROW_FLOAT(F64),   KERNEL_ROW_FLOAT(F16),   \
                KERNEL_ROW_FLOAT(BF16), KERNEL_ROW_FLOAT(E4M3),  KERNEL_ROW_FLOAT(E5M2)}, \
    .narrow = {[TUTTI_F16] = kernel_F16_narrow,                                           \
               [TUTTI_BF16] = kernel_BF16_narrow,                                         \
               [TUTTI_E4M3] = kernel_E4M3_narrow,                                         \
               [TUTTI_E5M2] = kernel_E5M2_narrow}

#endif
