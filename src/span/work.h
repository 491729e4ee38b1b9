/* SPDX-License-Identifier: BSD-3-Clause */
/* A rank's copies and folds, and the GPU that may do them for it. */
#ifndef TUTTI_SPAN_WORK_H
#define TUTTI_SPAN_WORK_H

#include "host/fold.h"
#include "plan/program.h"

/* A tutti_op, with addresses. */
struct tutti_work {
    const struct tutti_call *call; /* NULL for a copy */
    enum tutti_operator op;        /* what is left of the call's for this fold */
    unsigned flags;
    int rows;
    int operand;
    uint64_t bytes;
    const char *from;
    char *to;
    char *also; /* or NULL; only in a mover's work */
    const char *own;
    uint64_t from_stride;
    uint64_t to_stride;
    const uint64_t *scales; /* by row, in the rank's working memory */
};

/* Works finish in the order of their tickets, which count from 1. */
struct tutti_mover {
    /* Returns a ticket, or 0 if there is no room yet. */
    uint64_t (*submit)(struct tutti_mover *mover, const struct tutti_work *work);
    uint64_t finished; /* the mover's owner keeps it up to date */
};

/* What the processor needs to do works itself. */
struct tutti_bench {
    tutti_fold_fn fold;
    int ranks;
    const void **operands;
    float *tiles;
};

int tutti_bench_create(struct tutti_bench *bench, const struct tutti_map *map, const char *simd);
void tutti_bench_destroy(struct tutti_bench *bench);
void tutti_bench_run(const struct tutti_bench *bench, const struct tutti_work *work);

#endif
