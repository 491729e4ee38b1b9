/* SPDX-License-Identifier: BSD-3-Clause */
/* Reductions on host memory, in the order and with the rounding of docs/arithmetic.md. */
#ifndef TUTTI_HOST_FOLD_H
#define TUTTI_HOST_FOLD_H

#include <stddef.h>

#include "plan/element.h"

struct tutti_fold {
    enum tutti_type type;
    enum tutti_operator op;
    int operands;               /* 1 or more, in rank order */
    const void *const *sources; /* aligned to an element */
    const uint64_t *scales;     /* one an operand; read only if tutti_operator_scales() */
    void *result;               /* may be exactly one of the sources */
    void *copy;                 /* a second place for the result, or NULL */
    size_t count;               /* elements */
    int divisor;  /* of an integer Avg, if that is not the number of operands; else 0 */
    bool streams; /* the result, but not its copy, should bypass the cache */
};

typedef void (*tutti_fold_fn)(const struct tutti_fold *fold);

/*
 * The code for one instruction set ("portable", "avx2", "avx512" or "neon"), or for the best one
 * that this processor has ("auto"). NULL if the processor or the build lacks it.
 */
tutti_fold_fn tutti_fold_select(const char *isa);

/* Between an 8- or 16-bit float type and fp32. */
void tutti_fold_widen(enum tutti_type type, const void *from, float *to, size_t count);
void tutti_fold_narrow(enum tutti_type type, const float *from, void *to, size_t count);

#endif
