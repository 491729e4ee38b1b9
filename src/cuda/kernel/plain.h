/* SPDX-License-Identifier: BSD-3-Clause */
/* The parameters of a plain call (plain.cuh). Places and lengths count vectors. */
#ifndef TUTTI_CUDA_KERNEL_PLAIN_H
#define TUTTI_CUDA_KERNEL_PLAIN_H

#include "cuda/kernel/abi.h"

enum tutti_gpu_plain_form {
    TUTTI_PLAIN_RESTS,
    TUTTI_PLAIN_FANS,   /* the first leg goes to every result */
    TUTTI_PLAIN_COPIES, /* each leg goes to a place of its own */
    TUTTI_PLAIN_FOLDS,  /* the legs make one, which goes to every result */
};

struct tutti_gpu_plain_step {
    uint64_t slot; /* a result, or 0 */
    /* Another, or 0. A direct one is in each target's offer. For copies, as tutti_gpu_step.kept. */
    uint64_t output;
    uint8_t form;
    uint8_t reads_once;
    uint8_t owns;    /* the first leg is from the input */
    uint8_t source;  /* direct: a lone leg is from this rank ^ source */
    uint8_t targets; /* direct: bit i stands for this rank ^ i */
};

struct tutti_gpu_plain_schedule {
    uint32_t chunks;
    uint32_t chunk;
};

/* Followed by a row for each rank of the kernel's width. */
struct tutti_gpu_plain {
    struct tutti_gpu_view view;
    struct tutti_gpu_call call;
    struct tutti_gpu_plain_schedule schedules[2];
    uint32_t signals;
    uint32_t offers;
    uint8_t negotiates;
    uint8_t releases;
    uint8_t streams;
    uint8_t lead; /* from the start of a line of the cache to the direct step's first result */
    struct tutti_gpu_plain_step steps[4];
    struct tutti_gpu_digest digest;
    struct tutti_gpu_citation citation;
};

struct tutti_gpu_leg {
    uint64_t from;
    uint64_t to;
    uint32_t vectors;
};

/* Where a step reads from several ranks, the leg in row i is that of this rank ^ i. */
struct tutti_gpu_plain_row {
    struct tutti_gpu_leg legs[4];
    uint64_t offer[2]; /* to rank i */
};

#endif
