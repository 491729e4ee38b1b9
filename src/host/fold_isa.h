/* SPDX-License-Identifier: BSD-3-Clause */
/* What the reduction driver needs from the code for one instruction set. */
#ifndef TUTTI_HOST_FOLD_ISA_H
#define TUTTI_HOST_FOLD_ISA_H

#include <stddef.h>

#include "plan/element.h"

enum {
    /* Operands of one pass. A power of two, so that passes nest into the pairwise tree. */
    FOLD_RADIX = 8,
    /* The widest vector of an instruction set that has no narrower one. */
    FOLD_STAGE_BYTES = 32,
    FOLD_OPERATORS = TUTTI_PREMULSUM + 1,
};

/*
 * Divides N-bit numbers by multiplying, as Granlund and Montgomery do: with t the upper half of
 * x * multiplier, the quotient is (t + ((x - t) >> first_shift)) >> last_shift.
 */
struct fold_divisor {
    uint64_t multiplier;
    int first_shift;
    int last_shift;
};

/* One sweep over at most FOLD_RADIX operands. */
struct fold_pass {
    enum tutti_type type;
    enum tutti_operator op;
    int operands;
    bool widened; /* leave a minifloat result in fp32, in an order that only `narrow` knows */
    bool streams; /* to a result that is aligned to a vector */
    const void *const *sources;
    const uint64_t *scales;
    struct fold_divisor divisor; /* for integer Avg */
    size_t offset;               /* in bytes, into each source but not into the results */
    size_t bytes;                /* of each source: whole vectors, by the time a kernel sees it */
    void *result;
    void *copy;
};

/*
 * A remainder as one vector. With P the largest power of two in its size, its first P bytes start
 * the vector and its last P bytes start the second half. The two pieces may overlap.
 */
struct fold_stage {
    alignas(FOLD_STAGE_BYTES) unsigned char bytes[FOLD_STAGE_BYTES];
};

struct fold_stages {
    struct fold_stage vectors[FOLD_RADIX];
    const void *sources[FOLD_RADIX];
};

typedef void (*fold_kernel)(const struct fold_pass *pass);

struct fold_isa {
    size_t vector_bytes;
    const struct fold_isa *narrower; /* NULL, or takes the remainder and has no narrower one */
    fold_kernel kernels[TUTTI_TYPES][FOLD_OPERATORS];
    fold_kernel narrow[TUTTI_TYPES]; /* rounds one widened source; `bytes` counts the result */
    /* If there is no narrower one: turns a pass of less than a vector into one over stages. */
    void (*gather)(struct fold_pass *pass, struct fold_stages *stages);
};

/* How many times its size an element takes while it accumulates. */
TUTTI_INLINE int fold_parts(enum tutti_type type, enum tutti_operator op)
{
    const bool widens = tutti_type_is_float(type) && tutti_type_size(type) < 4;
    return widens && op != TUTTI_MAX && op != TUTTI_MIN ? 4 / (int)tutti_type_size(type) : 1;
}

extern const struct fold_isa tutti_fold_portable;
extern const struct fold_isa tutti_fold_avx2;
extern const struct fold_isa tutti_fold_avx512;
extern const struct fold_isa tutti_fold_neon;

#endif
