/* SPDX-License-Identifier: BSD-3-Clause */
/* A point is one call to check and time. This says what each collective takes and gives. */
#ifndef TUTTI_CMD_BENCH_POINT_H
#define TUTTI_CMD_BENCH_POINT_H

#include <stddef.h>
#include <stdint.h>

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

/* Where the buffers come from, and how the library hears of them. */
enum bench_registration {
    BENCH_UNREGISTERED,
    BENCH_REGISTERED_PLAIN,
    BENCH_REGISTERED_LOCAL, /* this and the next have memory from ncclMemAlloc */
    BENCH_REGISTERED_WINDOW,
};

/* The one thing in which a point of the corners suite is unusual. */
enum bench_corner {
    BENCH_CORNER_NONE,
    BENCH_CORNER_RANKS,
    BENCH_CORNER_ODD,
    BENCH_CORNER_MISALIGNED,
    BENCH_CORNER_TYPES,
    BENCH_CORNER_ROOTED,
    BENCH_CORNER_ENQUEUE,
    BENCH_CORNER_GROUP,
    BENCH_CORNER_RAGGED,
    BENCH_CORNER_HOST_MEMORY,
    BENCH_CORNER_SIZES,
    BENCH_CORNER_HUGE,
    BENCH_CORNER_REGISTERED,
    BENCH_CORNERS
};

enum {
    BENCH_MOST_GROUPED = 10000
};

/* Each of these ends with NULL. */
extern const char *const bench_collective_names[];
extern const char *const bench_type_names[];
extern const char *const bench_operator_names[];
extern const char *const bench_mode_names[];
extern const char *const bench_launch_names[];
extern const char *const bench_place_names[];
extern const char *const bench_registration_names[];
extern const char *const bench_corner_names[];

struct bench_point {
    enum bench_collective collective;
    enum tutti_type type;
    enum tutti_operator op;
    enum bench_launch launch;
    enum bench_place place;
    int ranks;
    int root;
    size_t count;   /* elements a block: the call's count argument */
    size_t offset;  /* elements past an aligned address */
    unsigned group; /* calls in one group, each on a part of the buffers; 0 for no group */
    bool ragged;    /* an all-to-all whose blocks have that count only on average */
    enum bench_registration registration;
    enum bench_corner corner;
    size_t nominal; /* the size that a corner's count is fitted to */
};

struct bench_points {
    struct bench_point *points;
    size_t count;
};

/* Each bit of the result depends on every bit of both arguments. */
static inline uint64_t bench_scramble(uint64_t key, uint64_t value)
{
    uint64_t bits = key + (value + 1) * 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93;
    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93;
    return bits ^ bits >> 32;
}

void bench_points_append(struct bench_points *list, const struct bench_point *point);
/* Whether they make the same calls. */
bool bench_point_same(const struct bench_point *a, const struct bench_point *b);

/* Whether the collective has any of the traits. */
bool bench_point_has(const struct bench_point *point, unsigned traits);
/* The number of blocks in the input (BENCH_SPLITS), the output (BENCH_JOINS) or the larger. */
size_t bench_point_blocks(const struct bench_point *point, unsigned traits);
size_t bench_point_block_bytes(const struct bench_point *point);
/* The elements that go from one rank to another. */
size_t bench_point_piece(const struct bench_point *point, int from, int to);
unsigned bench_point_calls(const struct bench_point *point);
/* Bytes from the buffers of one call of a group to those of the next. */
size_t bench_point_stride(const struct bench_point *point);
/* The bytes of a buffer that the point needs. */
size_t bench_point_extent(const struct bench_point *point);
/* The fewest bytes that all ranks together must read and write for a call. */
double bench_point_traffic(const struct bench_point *point);

/* These four are the size, redop, root and busbw/algbw of nccl-tests. */
size_t bench_point_bytes(const struct bench_point *point);
const char *bench_point_operator(const struct bench_point *point);
int bench_point_root(const struct bench_point *point);
double bench_point_bus_factor(const struct bench_point *point);

/* The caller frees it. */
char *bench_point_describe(const struct bench_point *point);

#endif
