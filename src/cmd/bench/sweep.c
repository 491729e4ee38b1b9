/* SPDX-License-Identifier: BSD-3-Clause */
/* Lists the points that the options ask for. */
#include "config.h"

#include <math.h>
#include <sys/param.h>

#include "cmd/bench/corners.h"

#define FEW_SIZES_FACTOR 64

/* A size is rounded down to whole elements in every block, but never to none. */
static void add_size(struct bench_points *list, struct bench_point point, size_t size)
{
    point.count = 1;
    const size_t grain = bench_point_bytes(&point);
    point.count = MAX(size / grain, 1);
    if (!list->count || !bench_point_same(&list->points[list->count - 1], &point))
        bench_points_append(list, &point);
}

static void add_sizes(struct bench_points *list, const struct bench_options *options,
                      struct bench_point point)
{
    const bool few = options->network && point.launch == BENCH_IDLE;
    const double factor = few ? FEW_SIZES_FACTOR : options->factor;
    for (size_t i = 0; i < options->size_count; i++)
        add_size(list, point, options->sizes[i]);
    for (int step = 0; !options->sizes; step++) {
        const double size = floor((double)options->smallest * pow(factor, step));
        if (size > (double)options->largest)
            return;
        add_size(list, point, (size_t)size);
    }
}

static void add_forms(struct bench_points *list, const struct bench_options *options,
                      struct bench_point point)
{
    const unsigned places = bench_point_has(&point, BENCH_NEVER_IN_PLACE)
                                ? BENCH_BIT(BENCH_OUT_OF_PLACE)
                                : options->places;
    const unsigned operators =
        bench_point_has(&point, BENCH_REDUCES) ? options->operators : BENCH_BIT(TUTTI_SUM);
    point.ragged = options->ragged && point.collective == BENCH_ALLTOALL;
    for (point.op = 0; point.op <= TUTTI_PREMULSUM; point.op++)
        for (point.place = 0; point.place < BENCH_PLACES; point.place++)
            if (operators & BENCH_BIT(point.op) && places & BENCH_BIT(point.place))
                add_sizes(list, options, point);
}

static bool is_chosen(const struct bench_options *options, const struct bench_point *point)
{
    unsigned collectives = options->collectives;
    unsigned types = options->types;
    if (options->network && point->launch == BENCH_IDLE) {
        /* The first of each. */
        collectives &= -collectives;
        types &= -types;
    }
    return options->launches & BENCH_BIT(point->launch) &&
           collectives & BENCH_BIT(point->collective) && types & BENCH_BIT(point->type);
}

/* Graphs come last: once captured, a communicator may pay more for each ordinary launch. */
struct bench_points bench_sweep_points(const struct bench_options *options,
                                       const struct bench_layout *layout)
{
    struct bench_points list = {0};
    if (layout->corners) {
        bench_corners_add(&list, options, layout);
        return list;
    }
    struct bench_point point = {.ranks = layout->ranks,
                                .root = options->root,
                                .offset = options->offset,
                                .group = options->group,
                                .registration = options->registration};
    for (point.launch = 0; point.launch < BENCH_LAUNCHES; point.launch++)
        for (point.collective = 0; point.collective < BENCH_COLLECTIVES; point.collective++)
            for (point.type = 0; point.type < TUTTI_TYPES; point.type++)
                if (is_chosen(options, &point))
                    add_forms(&list, options, point);
    return list;
}
