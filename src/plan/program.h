/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What one rank does for one chunk of a route: a list of sends, receives, copies and folds.
 *
 * Every receive may be posted at once, and its place in the list is where it is waited for. Any
 * other step starts after the receives before it. A send also follows the copies and folds before
 * it, and those follow the ones before them that wrote working memory, if they read any.
 */
#ifndef TUTTI_PLAN_PROGRAM_H
#define TUTTI_PLAN_PROGRAM_H

#include "plan/route.h"

enum tutti_space {
    TUTTI_IN_INPUT,
    TUTTI_IN_OUTPUT,
    TUTTI_IN_HOST, /* the chunk's working memory */
    TUTTI_IN_GPU,
    TUTTI_SPACES,
};

struct tutti_place {
    enum tutti_space space;
    uint64_t offset;
};

enum tutti_op_kind {
    TUTTI_OP_SEND,
    TUTTI_OP_RECEIVE,
    TUTTI_OP_COPY,
    TUTTI_OP_FOLD,
};

enum {
    TUTTI_NO_OPERAND = -1,
    TUTTI_TAG_BITS = 8,
    /* A send and a receive with this tag are a step in the switch. Their peer is only watched. */
    TUTTI_SWITCH_TAG = 1,
};

/* What a fold does besides combining. */
enum tutti_fold_flag {
    TUTTI_FOLD_SCALES = 1,    /* each operand, by the scale of the rank that it comes from */
    TUTTI_FOLD_DIVIDES = 2,   /* by the number of ranks */
    TUTTI_FOLD_FROM_WIDE = 4, /* the operands are fp32 */
    TUTTI_FOLD_TO_WIDE = 8,
};

struct tutti_op {
    enum tutti_op_kind kind;
    int peer;
    unsigned tag; /* with the two ranks, it tells a chunk's messages apart */
    unsigned flags;
    int rows;       /* of a copy; the operands of a fold */
    int operand;    /* of a fold, the row that is at own; of a receive, the row that it scales */
    uint64_t bytes; /* of a row; for a fold, as if it were not wide */
    struct tutti_place from;
    struct tutti_place to;
    struct tutti_place own;
    struct tutti_place also; /* gets the result too, of a fold or a one-row copy that doubles */
    bool doubles;
    uint64_t from_stride;
    uint64_t to_stride;
};

/* What a rank can do with a call's buffers. No other rank needs to know. */
struct tutti_seat {
    int rank;
    bool computes;   /* folds take any address; else only aligned working memory, to its padding */
    bool near_reads; /* a send within the host may come from the input */
    bool far_reads;  /* one to another host may */
    bool far_writes; /* messages to and from other hosts may use the output */
    bool doubles;    /* a second result costs next to nothing, and a step of its own much */
    bool in_place;   /* the two overlap */
    bool skips_own;  /* as in tutti_call */
    enum tutti_space inner; /* for messages within the host */
    enum tutti_space outer; /* and between hosts */
};

TUTTI_INLINE bool tutti_seat_equals(const struct tutti_seat *a, const struct tutti_seat *b)
{
    return a->rank == b->rank && a->computes == b->computes && a->near_reads == b->near_reads &&
           a->far_reads == b->far_reads && a->far_writes == b->far_writes &&
           a->doubles == b->doubles && a->in_place == b->in_place && a->skips_own == b->skips_own &&
           a->inner == b->inner && a->outer == b->outer;
}

/* Starts as zeros, and keeps its array from one chunk to the next. */
struct tutti_program {
    struct tutti_op *ops;
    size_t count;
    size_t capacity;
    uint64_t used[TUTTI_SPACES];
    bool starved; /* of memory, so the list is incomplete */
};

void tutti_program_collective(struct tutti_program *program, const struct tutti_route *route,
                              const struct tutti_seat *seat, uint64_t chunk);

/* One piece of a send or a receive, which takes at most its own size of working memory. */
void tutti_program_transfer(struct tutti_program *program, const struct tutti_map *map,
                            const struct tutti_seat *seat, const struct tutti_call *call,
                            uint64_t at, uint64_t bytes);

#endif
