/* SPDX-License-Identifier: BSD-3-Clause */
/* Random inputs whose reduction is exact in any order, and the outputs that they must give. */
#ifndef TUTTI_CMD_BENCH_DATA_H
#define TUTTI_CMD_BENCH_DATA_H

#include "cmd/bench/point.h"

enum {
    /* Data repeats after this many elements: a prime, so that no library's chunks line up. */
    BENCH_PERIOD = 32749,
    /* As a source, the reduction of every rank's input. */
    BENCH_REDUCTION = -1,
};

struct bench_data {
    const struct bench_point *point;
    uint64_t seed;
    int source; /* whose input */
    size_t first;
};

void bench_data_generate(const struct bench_data *data, void *elements, size_t count);
/* A rank's factor in a PreMulSum, with the element in the low bytes. */
uint64_t bench_data_scalar(enum tutti_type type, int rank);
size_t bench_data_count_wrong(const struct bench_point *point, const void *got,
                              const void *expected, size_t count);

#endif
