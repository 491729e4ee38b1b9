/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A batch is a list of operations that every rank builds alike. Their buffers lie in one arena
 * between guard bytes, and afterwards the whole arena must match a prediction, bit for bit.
 */
#ifndef TUTTI_T_BATCH_H
#define TUTTI_T_BATCH_H

#include "reference.h"

enum kind {
    ALL_REDUCE,
    REDUCE,
    REDUCE_SCATTER,
    ALL_GATHER,
    BROADCAST,
    BCAST,
    ALL_TO_ALL,
    GATHER,
    SCATTER,
    MESSAGE, /* a send on root, and its receive on peer */
    KINDS,
    REDUCTIONS = ALL_GATHER, /* the kinds before this one reduce */
};

struct shape {
    const char *name;
    bool wide_send, wide_recv;      /* the buffer has count elements for each rank */
    bool root_sends, root_receives; /* the other ranks do not use that buffer */
};

extern const struct shape shapes[KINDS];

/* Makes an all-gather or an all-to-all the call of tutti.h, with count as the most of any block. */
enum blocks {
    EVEN,
    PACKED,    /* with no offsets */
    SCATTERED, /* in another order, with gaps */
    BLOCK_FORMS
};

struct op {
    enum kind kind;
    ncclDataType_t type;
    int op; /* an NCCL operator, or PREMULSUM */
    size_t count;
    int root, peer; /* taken modulo the number of ranks */
    enum blocks blocks;
    bool barrier; /* follows the collective */
    bool in_place;
    bool nulls;          /* passes NULL for buffers that are unused or empty */
    bool device_scalar;  /* for PREMULSUM */
    bool joined;         /* in one group with the operation before */
    bool receives_first; /* on a group's first operation: its sends are issued last */
    /* Buffers start (shift + rank * rank_shift) elements past a 32-byte boundary. */
    unsigned send_shift, recv_shift, rank_shift;
    /* For an in-place all-reduce: it is issued this many times more, each on the next stream. */
    int repeats;
    int seat, stream;
    const ncclCollConfig_t *config; /* if there is one, the call is the one that takes it */
    uint64_t seed;                  /* set by batch_add */
};

/* Where an operation's buffers lie in one rank's arena. */
struct place {
    size_t send, recv, scalar, end;
};

enum {
    BATCH_CAPACITY = 1024
};

struct batch {
    struct op ops[BATCH_CAPACITY];
    int count;
    size_t weight;       /* roughly the bytes that it needs */
    uint64_t serial;     /* operations ever offered or added */
    uint64_t round;      /* changes the inputs and the device scalars, and moves nothing */
    bool ordered_upload; /* the inputs arrive on the first stream, with no wait before the calls */
    bool nested;         /* every call has a group of its own, inside any other */
    unsigned jitter;     /* a thread sleeps before one group in this many */
    struct place *places[MAX_RANKS]; /* by member of this crew */
};

/* Rounds a count up to whole vectors, which a call needs if peers are to use its buffers directly.
 */
static inline size_t count_aligned(size_t count)
{
    return (count + 15) / 16 * 16;
}

struct batch *batch_create(void);

void batch_destroy(struct batch *batch);

/* Runs what the batch holds, and destroys it. */
void batch_finish(struct batch *batch);

void batch_add(struct batch *batch, struct op op);

/* For sweeps: adds the operation unless thinning drops it, and runs the batch when it is full. */
void batch_offer(struct batch *batch, struct op op);

/* Loads, issues, checks and empties the batch. */
void batch_run(struct batch *batch);

/* The steps of batch_run. Loading ends in a barrier, and needs every stream idle. */
void batch_load(struct batch *batch);
void batch_issue(const struct batch *batch, int first, int end);
void batch_check(const struct batch *batch);

/* Overwrites all buffers of a loaded batch, and expects them to stay so. */
void batch_refill(const struct batch *batch);

/* Makes one rank's calls for one operation of a loaded batch. */
ncclResult_t batch_call(const struct batch *batch, int index, const struct member *member);

/* Adds, or runs, a few operations of each kind and size on a seat. Thinning drops some. */
void batch_add_sample(struct batch *batch, int seat);
void batch_exercise(int seat);

/* Where the group that starts with an operation ends. */
int batch_group_end(const struct batch *batch, int first, int end);

/* random.c */

/* A block is below 16 KiB or, once in so many times, below 2^(bits - 1) bytes. */
struct random_sizes {
    unsigned odds;
    unsigned bits;
};

unsigned random_roll(uint64_t *state, unsigned sides);
/* Adds one call; a group of calls; or a burst of one call, in which a root may run ahead. */
void random_step(struct batch *batch, uint64_t *state, int seats, struct random_sizes sizes);

void arena_release(struct member *member);

/* Writes elements of a rank's input, or of the reduction of all inputs, from an index on. */
enum {
    REDUCED = -1
};
void op_pattern(const struct op *op, uint64_t round, int source, const struct seat *seat,
                size_t start, size_t count, unsigned char *to);

uint64_t op_scalar(const struct op *op, uint64_t round, int rank);
bool op_sends(const struct op *op, const struct seat *seat);
bool op_receives(const struct op *op, const struct seat *seat);
void element_store(void *to, uint64_t bits, size_t size);

/* Lays out a member's buffers from an offset on, and writes its arena before and after the call. */
struct place op_place(const struct op *op, const struct seat *seat, size_t start);
void op_write_inputs(const struct op *op, uint64_t round, const struct seat *seat,
                     const struct place *place, unsigned char *arena);
void op_write_outputs(const struct op *op, uint64_t round, const struct seat *seat,
                      const struct place *place, unsigned char *arena);

/* uneven.c: op_write_outputs() and op_call(), for blocks that are not even. */
void uneven_write_outputs(const struct op *op, uint64_t round, const struct seat *seat,
                          unsigned char *recv);
ncclResult_t uneven_call(const struct op *op, const void *send, void *recv, const struct seat *seat,
                         cudaStream_t stream);

/* Returns a description that lasts until the thread's next call. */
const char *op_describe(const struct op *op, int ranks);

/* Calls the library for a collective, or for the sending half of a message. */
ncclResult_t op_call(const struct op *op, const void *send, void *recv, ncclRedOp_t reduction,
                     const struct seat *seat, cudaStream_t stream);

#endif
