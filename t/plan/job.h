/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One call on symbols: every rank's buffers, what must end up in them, and the copies and folds
 * that plans are made of. Nothing may be written to an output but its final value.
 */
#ifndef TUTTI_T_PLAN_JOB_H
#define TUTTI_T_PLAN_JOB_H

#include "memory.h"
#include "plan/program.h"

struct buffers {
    bool in_place;
    uint64_t bytes[2];     /* of the input and the output */
    struct memory written; /* the output, by label */
};

struct job {
    const struct tutti_map *map;
    struct tutti_call call;
    int sender;     /* of a transfer, to call.peer */
    uint64_t chunk; /* only a hint, which keeps values long: see job_label() */
    int widening;
    uint64_t salt;      /* so that no other call's data will do */
    uint64_t total;     /* a reduction's term */
    struct buffers *of; /* by rank */
};

/* A place in a rank's buffers, or in memory. */
struct spot {
    int rank;
    struct tutti_place place;
    struct memory *memory;
    uint64_t limit; /* of the memory */
    bool reusable;  /* else a byte of the memory takes only one value */
    bool copied;    /* it was read earlier, so it may be overwritten by now */
};

struct operand {
    struct spot spot;
    int scaler; /* the rank whose scale applies */
};

void job_start(struct job *job, const struct tutti_map *map, const struct tutti_call *call,
               uint64_t chunk);
void job_free(struct job *job);

/* A transfer is a send to one rank and a receive to another. The rest have no bytes. */
struct tutti_call job_call(const struct job *job, int rank);

/* Without a target, only checks that the source can be read. */
void job_copy(struct job *job, const struct spot *from, const struct spot *to, uint64_t bytes);

/* flags are those of enum tutti_fold_flag. */
void job_fold(struct job *job, const struct operand *operands, int count, unsigned flags,
              const struct spot *results, int copies, uint64_t bytes);

/* Leaves rubbish from one offset to another. */
void job_spoil(struct job *job, const struct spot *spot, uint64_t from, uint64_t to);

/* Checks that a rank's output is whole. */
void job_finish(const struct job *job, int rank);

/* Adds the call to a fault. */
void job_locate(const struct job *job);

#endif
