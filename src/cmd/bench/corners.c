/* SPDX-License-Identifier: BSD-3-Clause */
/* Lists the corners, and says which ordinary call is the neighbour of each. */
#include "config.h"

#include "cmd/bench/corners.h"

#include <sys/param.h>

#include "cmd/command.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define SMALL (2 * KIB)
#define MEDIUM (256 * KIB)
#define LARGE (16 * MIB)
#define HUGE_SIZE (4096 * MIB)
#define SWEEP_FIRST (16 * KIB)
#define SWEEP_LAST (8 * MIB)

#define RANKS BENCH_BIT(BENCH_CORNER_RANKS)
#define SIZES BENCH_BIT(BENCH_CORNER_SIZES)
#define HOST_MEMORY BENCH_BIT(BENCH_CORNER_HOST_MEMORY)
#define USUAL_TYPE TUTTI_BF16

enum {
    ALIGNMENT = 16,
    GROUPED = 100,
    MOST_RANKS_WITH_A_NEIGHBOUR = 8,
    HUGE_OVER_NEIGHBOUR = 16,
};

/*
 * A job costs seconds, so most corners have one number of ranks. Threads go first, as a job that
 * dies under MPS can take the server with it.
 */
const struct bench_layout bench_corner_layouts[] = {
    {4, BENCH_THREADS, ~HOST_MEMORY},  {3, BENCH_THREADS, RANKS},
    {8, BENCH_THREADS, RANKS | SIZES}, {5, BENCH_THREADS, RANKS},
    {7, BENCH_THREADS, RANKS},         {4, BENCH_PROCESSES, ~HOST_MEMORY},
    {8, BENCH_PROCESSES, RANKS},       {6, BENCH_PROCESSES, RANKS},
    {4, BENCH_PROCESSES, HOST_MEMORY}, {16, BENCH_PROCESSES, RANKS},
};
const size_t bench_corner_layout_count = COMMAND_LENGTH(bench_corner_layouts);

static const enum bench_collective usual_collectives[] = {
    BENCH_ALL_REDUCE, BENCH_ALL_GATHER, BENCH_REDUCE_SCATTER,
    BENCH_BROADCAST,  BENCH_ALLTOALL,   BENCH_SENDRECV,
};

/* Blocks are whole vectors, unless the corner is that they are not. */
static struct bench_point fitted(struct bench_point point)
{
    const size_t block = point.nominal / bench_point_blocks(&point, BENCH_SPLITS | BENCH_JOINS);
    point.count = MAX(block / ALIGNMENT, 1) * ALIGNMENT / tutti_type_size(point.type) +
                  (point.corner == BENCH_CORNER_ODD);
    return point;
}

/* The sweep has four even steps from each power of two to the next. */
static size_t sweep_step(size_t size)
{
    size_t power = SWEEP_FIRST / 2;
    while (2 * power <= size)
        power *= 2;
    return power / 4;
}

static size_t sweep_neighbours(struct bench_point plain, struct bench_point *neighbours)
{
    const size_t size = plain.nominal;
    size_t count = 0;
    plain.nominal = size - sweep_step(size - 1);
    if (size > SWEEP_FIRST)
        neighbours[count++] = fitted(plain);
    plain.nominal = size + sweep_step(size);
    if (size < SWEEP_LAST)
        neighbours[count++] = fitted(plain);
    return count;
}

/* The collective that gives every rank what this one gives to a root, or takes from it. */
static enum bench_collective without_root(enum bench_collective collective)
{
    if (collective == BENCH_REDUCE)
        return BENCH_ALL_REDUCE;
    return collective == BENCH_GATHER ? BENCH_ALL_GATHER : BENCH_REDUCE_SCATTER;
}

size_t bench_corners_neighbours(const struct bench_point *point,
                                struct bench_point neighbours[BENCH_MOST_NEIGHBOURS])
{
    struct bench_point plain = {.collective = point->collective,
                                .type = USUAL_TYPE,
                                .launch = point->launch,
                                .ranks = point->ranks,
                                .root = point->root,
                                .nominal = point->nominal};
    switch (point->corner) {
    case BENCH_CORNER_NONE:
    case BENCH_CORNER_HOST_MEMORY:
    case BENCH_CORNER_ENQUEUE:
        return 0;
    case BENCH_CORNER_SIZES:
        return sweep_neighbours(plain, neighbours);
    case BENCH_CORNER_RANKS:
        if (powerof2(point->ranks) || point->ranks > MOST_RANKS_WITH_A_NEIGHBOUR)
            return 0;
        while (!powerof2(plain.ranks))
            plain.ranks++;
        break;
    case BENCH_CORNER_ROOTED:
        plain.collective = without_root(point->collective);
        break;
    case BENCH_CORNER_HUGE:
        plain.nominal /= HUGE_OVER_NEIGHBOUR;
        break;
    default:
        break;
    }
    neighbours[0] = fitted(plain);
    return 1;
}

struct builder {
    struct bench_points *list;
    const struct bench_options *options;
    struct bench_point usual; /* with the corner and the launch */
};

/* A point that is there as a neighbour can still become a corner. */
static void add_once(const struct builder *builder, const struct bench_point *point)
{
    struct bench_points *list = builder->list;
    if (point->nominal < builder->options->smallest || point->nominal > builder->options->largest)
        return;
    for (size_t i = 0; i < list->count; i++) {
        if (bench_point_same(&list->points[i], point)) {
            if (!list->points[i].corner)
                list->points[i].corner = point->corner;
            return;
        }
    }
    bench_points_append(list, point);
}

static void add(const struct builder *builder, struct bench_point point, size_t size)
{
    const struct bench_options *options = builder->options;
    if (!(options->collectives & BENCH_BIT(point.collective)) || size < options->smallest ||
        size > options->largest)
        return;
    point.nominal = size;
    point = fitted(point);
    struct bench_point neighbours[BENCH_MOST_NEIGHBOURS];
    const size_t count = bench_corners_neighbours(&point, neighbours);
    for (size_t i = 0; i < count; i++)
        if (neighbours[i].ranks == point.ranks)
            add_once(builder, &neighbours[i]);
    /* These numbers of ranks are only neighbours. */
    if (point.corner == BENCH_CORNER_RANKS && !count && point.ranks <= MOST_RANKS_WITH_A_NEIGHBOUR)
        point.corner = BENCH_CORNER_NONE;
    add_once(builder, &point);
}

static void add_sizes(const struct builder *builder, struct bench_point point)
{
    add(builder, point, SMALL);
    add(builder, point, MEDIUM);
    add(builder, point, LARGE);
}

static void add_sweep(const struct builder *builder, struct bench_point point)
{
    for (size_t size = SWEEP_FIRST; size <= SWEEP_LAST; size += sweep_step(size))
        add(builder, point, size);
}

static void add_small(const struct builder *builder, struct bench_point point)
{
    add(builder, point, SMALL);
}

static void add_collectives(const struct builder *builder, struct bench_point point,
                            void (*add_each)(const struct builder *, struct bench_point))
{
    for (size_t i = 0; i < COMMAND_LENGTH(usual_collectives); i++) {
        point.collective = usual_collectives[i];
        add_each(builder, point);
    }
}

/* Each type and each operator at every size, and every pair of them where arithmetic shows most. */
static void add_arithmetic(const struct builder *builder, struct bench_point point)
{
    const struct bench_options *options = builder->options;
    for (point.type = 0; point.type < TUTTI_TYPES; point.type++) {
        for (point.op = 0; point.op <= TUTTI_PREMULSUM; point.op++) {
            const int changes = (point.type != USUAL_TYPE) + (point.op != TUTTI_SUM);
            if (!(options->types & BENCH_BIT(point.type)) ||
                !(options->operators & BENCH_BIT(point.op)))
                continue;
            if (changes == 1)
                add_sizes(builder, point);
            else if (changes == 2)
                add(builder, point, LARGE);
        }
    }
}

static void add_rooted(const struct builder *builder, struct bench_point point)
{
    static const enum bench_collective rooted[] = {BENCH_REDUCE, BENCH_GATHER, BENCH_SCATTER};
    for (size_t i = 0; i < COMMAND_LENGTH(rooted); i++) {
        point.collective = rooted[i];
        add_sizes(builder, point);
    }
}

static void add_corner(const struct builder *builder)
{
    struct bench_point point = builder->usual;
    const enum bench_registration chosen = builder->options->registration;
    switch (point.corner) {
    case BENCH_CORNER_TYPES:
        add_arithmetic(builder, point);
        break;
    case BENCH_CORNER_ROOTED:
        add_rooted(builder, point);
        break;
    case BENCH_CORNER_RAGGED:
        point.collective = BENCH_ALLTOALL;
        point.ragged = true;
        add_sizes(builder, point);
        break;
    case BENCH_CORNER_GROUP:
    case BENCH_CORNER_ENQUEUE:
        point.group = point.corner == BENCH_CORNER_GROUP ? GROUPED : 0;
        add_collectives(builder, point, add_small);
        break;
    case BENCH_CORNER_SIZES:
        add_collectives(builder, point, add_sweep);
        break;
    case BENCH_CORNER_HUGE:
        add(builder, point, HUGE_SIZE);
        break;
    default:
        point.offset = point.corner == BENCH_CORNER_MISALIGNED;
        if (point.corner == BENCH_CORNER_REGISTERED)
            point.registration = chosen ? chosen : BENCH_REGISTERED_PLAIN;
        add_collectives(builder, point, add_sizes);
    }
}

/* A graph shows a kernel's own time. Ordinary launches are for the corners that cost the host. */
static bool is_launched(const struct bench_options *options, const struct bench_point *point)
{
    const enum bench_corner corner = point->corner;
    if (!(options->launches & BENCH_BIT(point->launch)))
        return false;
    if (corner == BENCH_CORNER_ENQUEUE)
        return point->launch == BENCH_ORDINARY;
    return options->launches_given || !(options->launches & BENCH_BIT(BENCH_GRAPH)) ||
           point->launch == BENCH_GRAPH || corner == BENCH_CORNER_GROUP ||
           corner == BENCH_CORNER_RAGGED;
}

void bench_corners_add(struct bench_points *list, const struct bench_options *options,
                       const struct bench_layout *layout)
{
    struct builder builder = {
        list, options, {.type = USUAL_TYPE, .ranks = layout->ranks, .root = options->root}};
    struct bench_point *usual = &builder.usual;
    for (usual->launch = 0; usual->launch < BENCH_LAUNCHES; usual->launch++)
        for (usual->corner = BENCH_CORNER_RANKS; usual->corner < BENCH_CORNERS; usual->corner++)
            if (layout->corners & BENCH_BIT(usual->corner) && is_launched(options, usual))
                add_corner(&builder);
}
