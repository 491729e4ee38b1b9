/* SPDX-License-Identifier: BSD-3-Clause */
/* Collects the items of a launch, and chooses its kernel. */
#ifndef TUTTI_CUDA_LAUNCHER_H
#define TUTTI_CUDA_LAUNCHER_H

#include "cuda/rank.h"

struct launcher {
    struct tutti_gpu *gpu;
    struct gpu_turn turn;
    unsigned lanes; /* that the pending launch needs */
    size_t used;    /* bytes of its items */
    bool borrowed;  /* some launch of the batch offers what the host has looked up */
    struct tutti_gpu_batch pending;
};

void tutti_launcher_reset(struct launcher *launcher);

/* Room for more items, after launching those that are in the way. */
int tutti_launcher_reserve(struct launcher *launcher, size_t bytes, void **items);

/* Launches the items and keeps them. Flushing launches them if there are any, and resets. */
int tutti_launcher_fire(struct launcher *launcher);
int tutti_launcher_flush(struct launcher *launcher);

/* transfers.c: adds them, and flushes. It may reorder the calls. */
int tutti_launcher_transfers(struct launcher *launcher, struct tutti_call *calls, size_t count);

#endif
