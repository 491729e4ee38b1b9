/* SPDX-License-Identifier: BSD-3-Clause */
/* The names and shapes of the collectives. */
#include "config.h"

#include "cmd/bench/point.h"

#include <stdio.h>
#include <sys/param.h>

#include "cmd/command.h"

enum {
    ALLOCATION_ALIGNMENT = 256
};

const char *const bench_collective_names[] = {
    "all_reduce", "reduce", "broadcast", "all_gather", "reduce_scatter",
    "alltoall",   "gather", "scatter",   "sendrecv",   NULL,
};
const char *const bench_type_names[] = {
    "int8",  "uint8",  "int32",    "uint32", "int64",  "uint64", "half",
    "float", "double", "bfloat16", "f8e4m3", "f8e5m2", NULL,
};
const char *const bench_operator_names[] = {"sum", "prod", "max", "min", "avg", "premulsum", NULL};
const char *const bench_mode_names[] = {"threads", "processes", NULL};
const char *const bench_launch_names[] = {"ordinary", "graph", "idle", NULL};
const char *const bench_place_names[] = {"out-of-place", "in-place", NULL};
const char *const bench_registration_names[] = {"none", "plain", "local", "window", NULL};
const char *const bench_corner_names[] = {
    "none",  "ranks",  "odd",         "misaligned", "types", "rooted",     "enqueue",
    "group", "ragged", "host-memory", "sizes",      "huge",  "registered", NULL,
};

static const unsigned traits_of[BENCH_COLLECTIVES] = {
    [BENCH_ALL_REDUCE] = BENCH_REDUCES,
    [BENCH_REDUCE] = BENCH_REDUCES | BENCH_TO_ROOT,
    [BENCH_BROADCAST] = BENCH_FROM_ROOT,
    [BENCH_ALL_GATHER] = BENCH_JOINS,
    [BENCH_REDUCE_SCATTER] = BENCH_REDUCES | BENCH_SPLITS,
    [BENCH_ALLTOALL] = BENCH_SPLITS | BENCH_JOINS | BENCH_NEVER_IN_PLACE,
    [BENCH_GATHER] = BENCH_JOINS | BENCH_TO_ROOT,
    [BENCH_SCATTER] = BENCH_SPLITS | BENCH_FROM_ROOT,
    [BENCH_SENDRECV] = BENCH_NEVER_IN_PLACE,
};

void bench_points_append(struct bench_points *list, const struct bench_point *point)
{
    list->points = command_resize(list->points, list->count + 1, sizeof(*point));
    list->points[list->count++] = *point;
}

bool bench_point_same(const struct bench_point *a, const struct bench_point *b)
{
    return a->collective == b->collective && a->type == b->type && a->op == b->op &&
           a->launch == b->launch && a->place == b->place && a->ranks == b->ranks &&
           a->root == b->root && a->count == b->count && a->offset == b->offset &&
           a->group == b->group && a->ragged == b->ragged && a->registration == b->registration;
}

bool bench_point_has(const struct bench_point *point, unsigned traits)
{
    return traits_of[point->collective] & traits;
}

size_t bench_point_blocks(const struct bench_point *point, unsigned traits)
{
    return bench_point_has(point, traits) ? (size_t)point->ranks : 1;
}

size_t bench_point_block_bytes(const struct bench_point *point)
{
    return point->count * tutti_type_size(point->type);
}

/*
 * A ragged piece depends on the distance round the ring, and two distances trade a random amount.
 * So every rank sends and receives as much as in an even all-to-all.
 */
size_t bench_point_piece(const struct bench_point *point, int from, int to)
{
    if (!point->ragged)
        return point->count;
    const int distance = (to - from - 1 + point->ranks) % point->ranks;
    if ((distance | 1) == point->ranks)
        return point->count;
    const uint64_t traded =
        bench_scramble(point->count, (uint64_t)distance / 2) % (point->count + 1);
    return distance & 1 ? point->count - traded : point->count + traded;
}

unsigned bench_point_calls(const struct bench_point *point)
{
    return MAX(point->group, 1);
}

size_t bench_point_stride(const struct bench_point *point)
{
    return roundup(bench_point_bytes(point), ALLOCATION_ALIGNMENT);
}

size_t bench_point_extent(const struct bench_point *point)
{
    return point->offset * tutti_type_size(point->type) +
           (bench_point_calls(point) - 1) * bench_point_stride(point) + bench_point_bytes(point);
}

/* In place, a block that is only moved is already where it belongs on one rank or on each. */
double bench_point_traffic(const struct bench_point *point)
{
    const double sources = bench_point_has(point, BENCH_FROM_ROOT) ? 1 : point->ranks;
    const double sinks = bench_point_has(point, BENCH_TO_ROOT) ? 1 : point->ranks;
    const bool stays = point->place == BENCH_IN_PLACE && !bench_point_has(point, BENCH_REDUCES);
    const double blocks = sources * (double)bench_point_blocks(point, BENCH_SPLITS) +
                          sinks * (double)bench_point_blocks(point, BENCH_JOINS) -
                          (stays ? 2 * MIN(sources, sinks) : 0);
    return blocks * (double)bench_point_block_bytes(point);
}

size_t bench_point_bytes(const struct bench_point *point)
{
    return bench_point_block_bytes(point) * bench_point_blocks(point, BENCH_SPLITS | BENCH_JOINS);
}

const char *bench_point_operator(const struct bench_point *point)
{
    return bench_point_has(point, BENCH_REDUCES) ? bench_operator_names[point->op] : "none";
}

int bench_point_root(const struct bench_point *point)
{
    return bench_point_has(point, BENCH_FROM_ROOT | BENCH_TO_ROOT) ? point->root : -1;
}

double bench_point_bus_factor(const struct bench_point *point)
{
    const double others = (point->ranks - 1.0) / point->ranks;
    if (point->collective == BENCH_ALL_REDUCE)
        return 2 * others;
    return bench_point_has(point, BENCH_SPLITS | BENCH_JOINS) ? others : 1;
}

char *bench_point_describe(const struct bench_point *point)
{
    const bool reduces = bench_point_has(point, BENCH_REDUCES);
    char group[32] = "";
    char offset[48] = "";
    if (point->group)
        snprintf(group, sizeof(group), ", %u in a group", point->group);
    if (point->offset)
        snprintf(offset, sizeof(offset), ", offset %zu", point->offset);
    return command_format("%s%s of %zu B, %s%s%s, %s, %s%s%s%s", point->ragged ? "ragged " : "",
                          bench_collective_names[point->collective], bench_point_bytes(point),
                          bench_type_names[point->type], reduces ? " " : "",
                          reduces ? bench_point_operator(point) : "",
                          bench_place_names[point->place], bench_launch_names[point->launch], group,
                          offset, point->registration ? ", registered" : "");
}
