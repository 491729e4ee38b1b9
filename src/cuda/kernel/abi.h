/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the library and its kernels share: the kernels' parameters, and the layout of a rank's
 * segment (which peers map), state (on its GPU, private) and status (pinned, for the host).
 */
#ifndef TUTTI_CUDA_KERNEL_ABI_H
#define TUTTI_CUDA_KERNEL_ABI_H

#include "plan/plan.h"

enum {
    TUTTI_TEAM = 128, /* threads that run a lane */
    TUTTI_TEAMS = 4,  /* in a block, at most */
    TUTTI_FLAGGED_RANKS = 8,
    TUTTI_GPU_RANKS = 512, /* one team's tables fill a block's shared memory */
};

/*
 * A segment has, for each lane: a line from each rank, a line for withdrawals, two inboxes of
 * flagged cells, and two slots. Then come the channels' lines and slots, for each peer. Peers write
 * lines and cells; only the owner writes slots.
 */
struct tutti_gpu_line {
    uint64_t header[2][6]; /* three flagged cells (signature and scale), alternating by call */
    uint64_t signal;       /* rounds finished */
    uint64_t unused;
    uint64_t offer[2]; /* input and output, or TUTTI_NO_OFFER */
};

enum {
    TUTTI_NO_OFFER = 1
};

struct tutti_gpu_channel_line {
    uint64_t posted;   /* slots that the peer has filled */
    uint64_t credit;   /* slots of ours that it has read */
    uint64_t bytes[2]; /* of the whole message that each of its slots belongs to */
};

enum tutti_gpu_verdict {
    TUTTI_GO_ON,
    TUTTI_GIVE_UP, /* return, and let the stream go on */
    TUTTI_TRAP,
};

enum tutti_gpu_fault {
    TUTTI_NO_FAULT,
    TUTTI_FAULT_MISMATCH,
    TUTTI_FAULT_LOST,
};

struct tutti_gpu_peer_status {
    uint64_t gone; /* from the host */
    uint64_t
        waited; /* the number of a call that has long waited for this peer; the host clears it */
    struct tutti_signature call;
};

/* Followed by a tutti_gpu_peer_status for each rank. */
struct tutti_gpu_status {
    uint64_t verdict; /* from the host */
    uint64_t waiting; /* some thread has long waited; the host clears it */
    uint64_t fault;   /* released after the fields below */
    uint64_t peer;
    uint64_t number;
    struct tutti_signature mine;
    struct tutti_signature theirs;
};

/* Counts live on the GPU, so that a captured launch replays correctly. */
struct tutti_gpu_counts {
    uint64_t calls;
    uint64_t flagged; /* calls */
    uint64_t rounds;
    uint64_t unused;
};

struct tutti_gpu_channel_counts {
    uint64_t sent; /* slots */
    uint64_t received;
    uint64_t messages; /* received */
    uint64_t unused;
};

/* Followed by a tutti_gpu_counts for each lane, then tutti_gpu_channel_counts for each channel. */
struct tutti_gpu_state {
    uint64_t dead;     /* later launches do nothing */
    uint64_t finished; /* teams of counted launches */
    uint64_t claimed;  /* a thread has reported a fault */
    struct tutti_gpu_status *status;
};

/* A rank's view of its communicator. Offsets and strides are in bytes. */
struct tutti_gpu_view {
    char *window; /* every rank's segment, in rank order */
    struct tutti_gpu_state *state;
    uint64_t segment;
    int32_t rank;
    int32_t ranks;
    uint32_t lanes;
    uint32_t lane_stride;
    uint32_t cells; /* in an inbox, from each rank */
    uint32_t flag_mask;
    uint32_t slots_offset;
    uint32_t slot_stride;
    uint32_t relay_offset;
    uint32_t channels;
    uint32_t channel_slot;
    uint32_t shared_stride; /* shared memory a team */
    uint64_t channel_lines_offset;
    uint64_t channel_slots_offset;
    uint32_t counted; /* each team of this launch adds one to finished */
    uint32_t tune;
};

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
    TUTTI_FORMATS,
};

enum tutti_gpu_method {
    TUTTI_METHOD_ADD,
    TUTTI_METHOD_SCALE, /* then add */
    TUTTI_METHOD_MULTIPLY,
    TUTTI_METHOD_LEAST, /* of the operands xor flip */
    TUTTI_METHOD_COPY,
};

struct tutti_gpu_fold {
    uint64_t identity; /* a word that stands in for a missing operand and changes no bit */
    uint64_t flip;
    uint8_t method;
    uint8_t format;
    uint8_t type;
    uint8_t divides; /* by the number of ranks, at the end */
};

struct tutti_gpu_collective {
    struct tutti_plan plan;
    struct tutti_signature signature;
    struct tutti_gpu_fold fold;
    const char *input;
    char *output;
    uint64_t scale; /* or an element's address */
    uint8_t scale_is_address;
    uint8_t offers; /* every peer may load and store these buffers */
};

/* Channel c of a chain runs on team (first + c) modulo the launch's teams. */
struct tutti_gpu_transfer {
    const char *input;
    char *output;
    uint64_t bytes;
    uint64_t share;
    uint32_t first;
    uint16_t width;    /* channels of the chain's widest transfer */
    uint16_t channels; /* of this one */
    int32_t peer;
    uint8_t kind;
    uint8_t last; /* of its chain */
};

/* Parameters, by kernel. */

struct tutti_gpu_single {
    struct tutti_gpu_view view;
    struct tutti_gpu_collective collective;
};

/* Kernels take at most 4 KiB of parameters. */
enum {
    TUTTI_BATCH_BYTES = 4096 - 8 - sizeof(struct tutti_gpu_view),
    TUTTI_BATCH_TRANSFERS = TUTTI_BATCH_BYTES / sizeof(struct tutti_gpu_transfer),
};

struct tutti_gpu_batch {
    struct tutti_gpu_view view;
    uint16_t collectives;
    uint16_t transfers;
    uint32_t channels;                     /* of all chains */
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
    uint64_t bytes;
};

/* Together the three tables also have room for every chain of a batch. */
TUTTI_INLINE uint32_t tutti_gpu_table_length(int ranks)
{
    return (uint32_t)tutti_max((uint64_t)ranks, (TUTTI_BATCH_TRANSFERS + 2) / 3);
}

TUTTI_INLINE uint32_t tutti_gpu_shared_stride(int ranks)
{
    return (uint32_t)(tutti_gpu_table_length(ranks) * 3 * (8 + sizeof(struct tutti_gpu_move)));
}

TUTTI_INLINE struct tutti_gpu_peer_status *tutti_gpu_status_of(struct tutti_gpu_status *status,
                                                               int peer)
{
    return (struct tutti_gpu_peer_status *)(status + 1) + peer;
}

#endif
