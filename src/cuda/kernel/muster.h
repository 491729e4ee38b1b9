/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Ranks that take turns on a GPU. A kernel that waited for a peer would use up its turn, so their
 * calls are cut into launches that need not wait, with a muster after each: a kernel counts what
 * its rank has done and what it needs next, and the stream then waits for the rank's gate. Whoever
 * supplies the last of those needs opens it.
 *
 * A gate only saves time. If it opens early, the next kernel waits as it would have without one.
 */
#ifndef TUTTI_CUDA_KERNEL_MUSTER_H
#define TUTTI_CUDA_KERNEL_MUSTER_H

#include "cuda/kernel/abi.h"

enum {
    /* A thread keeps each count: a peer's rounds of collectives, and then a peer's messages. */
    TUTTI_MUSTER_RANKS = TUTTI_TEAM / 2,
    TUTTI_MUSTER_MESSAGES = TUTTI_MUSTER_RANKS,
};

/* One for each rank, in host memory that all of them map. */
struct tutti_muster_roll {
    uint64_t open;
    struct tutti_signature call; /* that waits */
    uint64_t number;             /* of the latest collective */
    uint64_t unused[12];
    uint64_t given[TUTTI_TEAM];
    uint64_t needed[TUTTI_TEAM];
};

struct tutti_muster_call {
    struct tutti_gpu_view view;
    struct tutti_muster_roll *rolls;
    struct tutti_signature call;
    uint32_t closes;
    uint8_t gives[TUTTI_TEAM];
    uint8_t needs[TUTTI_TEAM];
};

/* Where the peer of a rank's count keeps its side of it. */
TUTTI_INLINE int tutti_muster_opposite(int count, int rank)
{
    return count - count % TUTTI_MUSTER_RANKS + rank;
}

#endif
