/* SPDX-License-Identifier: BSD-3-Clause */
/* The host never sees a graph being replayed, so captured launches count themselves. */
#ifndef TUTTI_CUDA_KERNEL_TALLY_H
#define TUTTI_CUDA_KERNEL_TALLY_H

#include "plan/call.h"

/* In the status block. */
struct tutti_gpu_news {
    uint64_t calls;
    uint64_t bytes;
    uint64_t number; /* of the next collective, when this call began: */
    struct tutti_signature latest;
};

/* On the GPU, after the rank's state. */
struct tutti_gpu_tally {
    uint64_t calls;
    uint64_t bytes;
    uint64_t told; /* when the host last was */
    uint64_t unused;
};

/* A batch, among the parameters of its first launch. */
struct tutti_gpu_digest {
    struct tutti_gpu_tally *tally; /* NULL outside graphs */
    uint64_t calls;
    uint64_t bytes;
    struct tutti_signature first;
};

#endif
