/* SPDX-License-Identifier: BSD-3-Clause */
/* The kernels' parameters. */
#ifndef TUTTI_CUDA_KERNEL_ABI_H
#define TUTTI_CUDA_KERNEL_ABI_H

#include "cuda/kernel/layout.h"

/* How elements are laid out and combined. Signedness and max become masks, to keep code small. */
enum tutti_gpu_format {
    TUTTI_FORMAT_8,
    TUTTI_FORMAT_32,
    TUTTI_FORMAT_64,
    TUTTI_FORMAT_F16, /* the floats follow in the order of enum tutti_type */
    TUTTI_FORMAT_F32,
    TUTTI_FORMAT_F64,
    TUTTI_FORMAT_BF16,
    TUTTI_FORMAT_E4M3,
    TUTTI_FORMAT_E5M2,
};

enum tutti_gpu_method {
    TUTTI_METHOD_ADD,
    TUTTI_METHOD_SCALE, /* then add */
    TUTTI_METHOD_MULTIPLY,
    TUTTI_METHOD_LEAST, /* of the operands xor flip */
};

struct tutti_gpu_fold {
    uint64_t identity; /* a word that stands in for a missing operand and changes no bit */
    uint64_t flip;
    uint8_t method;
    uint8_t format;
    uint8_t type;
    uint8_t divides; /* by the number of ranks, at the end */
};

/* What every collective starts with. */
struct tutti_gpu_call {
    uint32_t size; /* of the whole: a tutti_gpu_flagged or a tutti_gpu_staged */
    uint32_t lanes;
    uint32_t chunk;
    uint32_t scale_is_address;
    const char *input;
    char *output;
    struct tutti_signature signature;
    uint64_t scale; /* or an element's address */
    struct tutti_gpu_fold fold;
};

enum tutti_gpu_course {
    TUTTI_SPREAD,    /* a source has one piece for all */
    TUTTI_SCATTERED, /* or one for each rank */
    TUTTI_RELAYED,   /* and then each rank's result goes to all */
    TUTTI_COURSES,
};

/* What a brief kernel does with the pieces. There is one for each course, but none keeps and
 * relays. */
enum tutti_gpu_knack {
    TUTTI_ADDS_BF16,
    TUTTI_ADDS_F32,
    TUTTI_ADDS_F16,
    TUTTI_ADDS_64, /* as a broadcast does */
    TUTTI_KEEPS,
};

enum {
    TUTTI_BRIEF_KERNELS = (int)TUTTI_KEEPS * TUTTI_COURSES + TUTTI_RELAYED
};

/* A flagged plan, as one rank sees it. In a set of ranks, bit i stands for this rank ^ i. */
struct tutti_gpu_flagged {
    struct tutti_gpu_call call;
    int32_t piece;
    int32_t input_bytes;
    int32_t output_bytes;
    uint32_t mark;    /* the signature, if the data vouches for it; or 0 */
    uint8_t peers;    /* all of them */
    uint8_t loads;    /* the ranks whose pieces are in the input */
    uint8_t pushes;   /* the peers that get theirs */
    uint8_t collects; /* those that send one */
    uint8_t relays;   /* the peers that get the result */
    uint8_t finishes; /* those that send theirs */
    uint8_t stores;   /* the ranks whose pieces belong in the output */
    uint8_t folds;    /* the collected pieces make one */
    uint8_t unit;     /* the most bytes, up to 8, that divide the addresses and the extent */
    uint8_t course;
    uint16_t tidy_lanes; /* so many have only whole and aligned words */
};

/* What is added to a side's address. */
enum tutti_gpu_base {
    TUTTI_BASE_BUFFER, /* the chunk's place */
    TUTTI_BASE_OFFER,  /* that, and the buffer that the member offered */
    TUTTI_BASE_SLOT,   /* the lane's and the round's slot */
};

/* A tutti_side and a tutti_step, with addresses. */
struct tutti_gpu_side {
    uint64_t address;
    uint64_t stride;
    uint16_t first;
    uint8_t base;
    uint8_t once; /* nobody needs these lines again soon, so they should not displace the slots */
};

struct tutti_gpu_step {
    struct tutti_gpu_side from;
    struct tutti_gpu_side to;
    uint64_t extent;
    uint64_t kept;    /* what is copied also goes this far from its source, to the output; or 0 */
    uint16_t entries; /* the larger of the next two */
    uint16_t reads;
    uint16_t writes;
    uint8_t folds;
    uint8_t clips;
    uint8_t trims; /* it folds in the users' buffers, and they begin or end inside a vector */
};

/* Buffers that the slots could hold are better left in the cache, for whoever uses them next. */
enum {
    TUTTI_CACHED_CHUNKS = 2
};

/* A rank's memory holds far fewer than 2^32 chunks, of all lanes together. */
struct tutti_gpu_schedule {
    uint32_t chunks;
    uint32_t rounds;
    uint32_t quiet; /* rounds before the first that ends in a signal */
    uint32_t signals;
    uint32_t chunk;
    uint8_t first_step;
    uint8_t stages;
    uint8_t releases; /* a signal vouches for stores, and not only for loads */
    uint32_t resumed; /* rounds that earlier launches have run, each of which ended in a signal */
};

/*
 * Buffers that peers have mapped have a record in pinned memory, with a cell for each rank: what to
 * add to an address, under the serial for as long as that holds. Either the kernel looks a call's
 * offers up, or the host has, and they follow the call as in a row of the docket.
 */
struct tutti_gpu_citation {
    uint64_t *found; /* a row of the docket, or NULL */
    const uint64_t *records[2];
    uint32_t serials[2];
};

/* Three that stage, a direct one, and a copy that may follow that. */
enum {
    TUTTI_STAGED_STEPS = 5
};

struct tutti_gpu_staged {
    struct tutti_gpu_call call;
    uint64_t piece;
    uint64_t own;   /* the address for tutti_steps.reads_own, or 0 */
    uint64_t relay; /* and for relays_too */
    uint16_t negotiates;
    uint16_t tidy;   /* every vector is whole and aligned */
    uint32_t offers; /* 0, or peers may use these buffers: one more than their skew */
    struct tutti_gpu_schedule schedules[2]; /* staged, and direct */
    struct tutti_gpu_step steps[TUTTI_STAGED_STEPS];
    struct tutti_gpu_citation citation;
};

/* How a message gets to its receiver. Only a send knows of the last three. */
enum tutti_gpu_route {
    TUTTI_ROUTE_STAGED,
    TUTTI_ROUTE_NOTED,
    TUTTI_ROUTE_OFFERED,
    TUTTI_ROUTE_LENT,  /* offered to another process, once that has begun to receive */
    TUTTI_ROUTE_CITED, /* the same, if the kernel then finds an offer in the docket */
};

/* Channel c of a chain runs on team (first + c) modulo the launch's teams. */
struct tutti_gpu_transfer {
    const char *input;
    union {
        char *output;
        uint64_t offer;         /* a send's input, as its receiver addresses it */
        const uint64_t *record; /* with the serial, as in a citation */
    };
    uint64_t bytes;
    uint64_t share;
    uint32_t serial;
    uint16_t first;
    uint16_t width;    /* channels of the chain's widest transfer */
    uint16_t channels; /* of this one */
    int16_t peer;
    uint8_t kind;
    uint8_t last; /* of its chain */
    uint8_t guise;
    uint8_t route;
};

/* Parameters, by kernel. */

struct tutti_gpu_single {
    struct tutti_gpu_view view;
    struct tutti_gpu_flagged op;
    struct tutti_gpu_digest digest;
};

struct tutti_gpu_messages {
    struct tutti_gpu_view view;
    struct tutti_gpu_channels channels;
    struct tutti_gpu_digest digest;
    struct tutti_gpu_transfer transfers[2 * TUTTI_FLAGGED_RANKS];
};

/* Kernels take at most 4 KiB of parameters. */
enum {
    TUTTI_BATCH_BYTES = 4096 - 16 - sizeof(struct tutti_gpu_view) -
                        sizeof(struct tutti_gpu_channels) - sizeof(struct tutti_gpu_digest),
    TUTTI_BATCH_TRANSFERS = TUTTI_BATCH_BYTES / sizeof(struct tutti_gpu_transfer),
    TUTTI_BATCH_STAGED = TUTTI_BATCH_BYTES / sizeof(struct tutti_gpu_staged),
    TUTTI_CONVOY_CALLS = 128,
};

static_assert(TUTTI_BATCH_TRANSFERS <= (int)TUTTI_TEAM, "a thread looks up each transfer");

struct tutti_gpu_buffers {
    const char *input;
    char *output;
};

/*
 * The items of a batch whose calls can run side by side (convoy.cuh). Followed by the buffers of
 * each call, and then by the patterns: a tutti_gpu_flagged for all the calls that have its mark.
 */
struct tutti_gpu_convoy {
    uint64_t hash; /* of their marks */
    uint16_t calls;
    uint16_t lanes;
    uint16_t ends[TUTTI_CONVOY_CALLS]; /* the lanes of each call and of those before it */
    uint8_t patterns[TUTTI_CONVOY_CALLS];
};

struct tutti_gpu_batch {
    struct tutti_gpu_view view;
    uint32_t collective_bytes;
    uint32_t cites; /* some call needs the docket */
    uint64_t is_convoy;
    struct tutti_gpu_channels channels;
    struct tutti_gpu_digest digest;
    uint64_t items[TUTTI_BATCH_BYTES / 8]; /* the collectives, then the transfers */
};

struct tutti_gpu_gate {
    struct tutti_gpu_state *state;
    uint64_t finished;
};

struct tutti_gpu_probe {
    struct tutti_gpu_view view;
    uint64_t *failed; /* gets one more than a peer with which the pattern did not pass */
    uint32_t checks;  /* else writes */
};

/* A team's shared memory: a scale and an offer for each rank, then three tables of these. */
struct tutti_gpu_move {
    const char *from;
    char *to;
    uint32_t bytes;
    uint32_t note; /* see note.cuh */
};

/* The three together also have room for every chain of a batch. Movers read whole eights. */
TUTTI_INLINE uint32_t tutti_gpu_table_length(int ranks)
{
    return (uint32_t)tutti_max((uint64_t)ranks, (TUTTI_BATCH_TRANSFERS + 2) / 3) + 8;
}

enum {
    TUTTI_SHARED_PER_ENTRY = 3 * (sizeof(uint64_t) + sizeof(struct tutti_gpu_move))
};

#endif
