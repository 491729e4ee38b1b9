/* SPDX-License-Identifier: BSD-3-Clause */
/* A point is one call to check and time. This says what each collective takes and gives. */
#ifndef TUTTI_CMD_BENCH_POINT_H
#define TUTTI_CMD_BENCH_POINT_H

#include <stdbool.h>
#include <stddef.h>

#include "plan/element.h"

enum bench_collective {
    BENCH_ALL_REDUCE,
    BENCH_REDUCE,
    BENCH_BROADCAST,
    BENCH_ALL_GATHER,
    BENCH_REDUCE_SCATTER,
    BENCH_ALLTOALL,
    BENCH_GATHER,
    BENCH_SCATTER,
    BENCH_SENDRECV,
    BENCH_COLLECTIVES,
};

enum bench_trait {
    BENCH_REDUCES = 1 << 0,
    BENCH_FROM_ROOT = 1 << 1,
    BENCH_TO_ROOT = 1 << 2,
    BENCH_SPLITS = 1 << 3, /* the input has a block for each rank */
    BENCH_JOINS = 1 << 4,  /* the output has a block from each rank */
    BENCH_NEVER_IN_PLACE = 1 << 5,
};

enum bench_mode {
    BENCH_THREADS,
    BENCH_PROCESSES,
    BENCH_MODES
};
enum bench_launch {
    BENCH_ORDINARY,
    BENCH_GRAPH,
    BENCH_IDLE, /* one call, on a GPU from a graph, after a pause */
    BENCH_LAUNCHES
};
enum bench_place {
    BENCH_OUT_OF_PLACE,
    BENCH_IN_PLACE,
    BENCH_PLACES
};

/* Each of these ends with NULL. */
extern const char *const bench_collective_names[];
extern const char *const bench_type_names[];
extern const char *const bench_operator_names[];
extern const char *const bench_mode_names[];
extern const char *const bench_launch_names[];
extern const char *const bench_place_names[];

struct bench_point {
    enum bench_collective collective;
    enum tutti_type type;
    enum tutti_operator op;
    enum bench_launch launch;
    enum bench_place place;
    int ranks;
    int root;
    size_t count; /* elements a block: the call's count argument */
};

/* Whether the collective has any of the traits. */
bool bench_point_has(const struct bench_point *point, unsigned traits);
/* The number of blocks in the input (BENCH_SPLITS), the output (BENCH_JOINS) or the larger. */
size_t bench_point_blocks(const struct bench_point *point, unsigned traits);
size_t bench_point_block_bytes(const struct bench_point *point);

/* These four are the size, redop, root and busbw/algbw of nccl-tests. */
size_t bench_point_bytes(const struct bench_point *point);
const char *bench_point_operator(const struct bench_point *point);
int bench_point_root(const struct bench_point *point);
double bench_point_bus_factor(const struct bench_point *point);

/* The caller frees it. */
char *bench_point_describe(const struct bench_point *point);

#endif
