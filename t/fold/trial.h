/* SPDX-License-Identifier: BSD-3-Clause */
/* One reduction between guard pages, checked against the reference. */
#ifndef TUTTI_T_FOLD_TRIAL_H
#define TUTTI_T_FOLD_TRIAL_H

#include "host/fold.h"

enum {
    TRIAL_MAX_OPERANDS = 4200,
    TRIAL_MAX_BYTES = 65536, /* of a buffer */
    TRIAL_OPERATORS = TUTTI_PREMULSUM + 1,
};

struct trial {
    enum tutti_type type;
    enum tutti_operator op;
    int operands;
    size_t count;
    uint64_t (*value)(const struct trial *trial, int operand, size_t index); /* NULL: random */
};

/* Seeded with a constant, so that a failure repeats. */
uint64_t trial_random(void);

/*
 * Picks at random the buffers' offsets, the scales, and whether the result replaces a source or has
 * a copy. Explains a failure in a TAP comment.
 */
bool trial_run(tutti_fold_fn fold, const struct trial *trial);

#endif
