/* SPDX-License-Identifier: BSD-3-Clause */
/* The names and shapes of the collectives. */
#include "config.h"

#include "cmd/bench/point.h"

#include "cmd/command.h"

const char *const bench_collective_names[] = {
    "all_reduce", "reduce", "broadcast", "all_gather", "reduce_scatter",
    "alltoall",   "gather", "scatter",   "sendrecv",   NULL,
};
const char *const bench_type_names[] = {
    "int8",  "uint8",  "int32",    "uint32", "int64",  "uint64", "half",
    "float", "double", "bfloat16", "f8e4m3", "f8e5m2", NULL,
};
const char *const bench_operator_names[] = {"sum", "prod", "max", "min", "avg", NULL};
const char *const bench_mode_names[] = {"threads", "processes", NULL};
const char *const bench_launch_names[] = {"ordinary", "graph", "idle", NULL};
const char *const bench_place_names[] = {"out-of-place", "in-place", NULL};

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
    return command_format("%s of %zu B, %s%s%s, %s, %s", bench_collective_names[point->collective],
                          bench_point_bytes(point), bench_type_names[point->type],
                          reduces ? " " : "", reduces ? bench_point_operator(point) : "",
                          bench_place_names[point->place], bench_launch_names[point->launch]);
}
