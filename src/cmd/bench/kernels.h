/* SPDX-License-Identifier: BSD-3-Clause */
/* The parameters of the benchmark's own kernels. */
#ifndef TUTTI_CMD_BENCH_KERNELS_H
#define TUTTI_CMD_BENCH_KERNELS_H

#include <stdint.h>

struct bench_comparison {
    const char *left;
    const char *right;
    uint64_t bytes;
    uint64_t *differs; /* in pinned memory; set to 1 if any byte does */
    unsigned size;     /* of an element, to which both sides are aligned */
};

#endif
