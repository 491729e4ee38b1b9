/* SPDX-License-Identifier: BSD-3-Clause */
/* A rank's segment (which peers map), state (on its GPU, private) and status (pinned, for the
 * host). */
#ifndef TUTTI_CUDA_KERNEL_LAYOUT_H
#define TUTTI_CUDA_KERNEL_LAYOUT_H

#include "cuda/kernel/tally.h"
#include "plan/plan.h"

/* Not among the next, as C++ has no arithmetic between enumerations. */
static constexpr int TUTTI_WARP = 32;

enum {
    TUTTI_TEAM = 128,    /* threads that run a lane */
    TUTTI_TEAMS = 4,     /* in a block, at most */
    TUTTI_L2_LINE = 128, /* bytes; a warp does well to store whole ones */
    TUTTI_FLAGGED_RANKS = 8,
    TUTTI_NOTE_INBOX = 2 * TUTTI_NOTE_BYTES,
    TUTTI_GPU_RANKS = 500, /* one team's tables fill a block's shared memory */
};

/*
 * A segment has, for each lane: a line from each rank, two inboxes of flagged cells, and two slots.
 * Then come the channels' lines, inboxes and slots, for each peer. Peers write lines and inboxes;
 * only the owner writes slots.
 */
struct tutti_gpu_line {
    uint64_t header[2][6]; /* three flagged cells (signature and scale), alternating by call */
    uint64_t signal;       /* rounds finished */
    uint64_t offered;      /* a call's number in units of TUTTI_OFFER_KINDS, plus its offers */
    uint64_t offer[4]; /* two flagged cells: input and output, as the line's owner addresses them */
    uint64_t convoy[2];
};

enum {
    TUTTI_NO_OFFER = 1,
    TUTTI_OFFER_KINDS = 32,
};

struct tutti_gpu_channel_line {
    /* Flagged cells: the message's stamp, and where the channel's whole share is, or 0. */
    uint64_t posts[2][4]; /* alternating, as the slots do */
    uint64_t credit;      /* slots of ours that the peer has read */
    uint64_t withdrawn;   /* the peer has given up, and what it offered is not to be read */
    uint64_t reading;     /* it is at work on what we offered */
    uint64_t awaited;     /* one more than the slots before the last message that it waited for */
    uint64_t unused[4];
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
    /* The number of a call that has long waited for this peer. The host clears it. */
    uint64_t waited;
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
    struct tutti_gpu_news news;
    uint64_t fetched; /* where the host copies a word of the state to */
};

/* Counts live on the GPU, so that a captured launch replays correctly. */
struct tutti_gpu_counts {
    uint64_t calls;
    uint64_t flagged; /* calls */
    uint64_t signals;
    uint64_t token; /* the first lane's is what a barrier reduces; see convoy.cuh for the others' */
};

struct tutti_gpu_channel_counts {
    uint64_t sent; /* slots */
    uint64_t received;
    uint64_t messages; /* received */
    uint64_t unused;
};

/*
 * Where a launch keeps its offers of registered buffers (docket.cuh). Followed by an input and an
 * output for each rank, for each of TUTTI_BATCH_STAGED calls. TUTTI_NO_OFFER may open such a row.
 */
struct tutti_gpu_docket {
    uint64_t begun;   /* odd while a launch may use the records */
    uint64_t turn;    /* the same, once the answers are there */
    uint64_t through; /* teams */
    uint64_t unused;
    uint64_t sends[TUTTI_TEAM]; /* for each transfer that is cited: its offer, or 0 */
};

/*
 * Followed by a tutti_gpu_counts for each lane, the docket, and tutti_gpu_channel_counts for each
 * channel.
 */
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
    int32_t rank;
    int32_t ranks;
    uint32_t segment;
    uint32_t block_stride; /* a block's lanes lie together, and so in few pages */
    uint32_t lane_stride;
    uint32_t inbox_offset;
    uint32_t inbox_bytes;
    uint32_t flag_mask;
    uint32_t counted;      /* each team of this launch adds one to finished */
    uint32_t table_length; /* see tutti_gpu_table_length() */
    uint32_t slot_stride;
    uint32_t docket_offset; /* in the state */
};

struct tutti_gpu_channels {
    uint32_t counts_offset; /* in the state */
    uint32_t lines_offset;  /* in a segment */
    uint32_t notes_offset;
    uint32_t slots_offset;
    uint16_t count; /* to each peer */
    uint16_t noted; /* of those, the ones with inboxes */
    uint32_t slot;
    uint32_t positions; /* the channels of all of a launch's chains together */
    uint32_t cited;     /* 0, or its transfers if some need the docket */
};

TUTTI_INLINE struct tutti_gpu_peer_status *tutti_gpu_status_of(struct tutti_gpu_status *status,
                                                               int peer)
{
    return (struct tutti_gpu_peer_status *)(status + 1) + peer;
}

#endif
