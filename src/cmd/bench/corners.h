/* SPDX-License-Identifier: BSD-3-Clause */
/* The suite of corners: calls that differ in one thing from those that libraries are tuned for. */
#ifndef TUTTI_CMD_BENCH_CORNERS_H
#define TUTTI_CMD_BENCH_CORNERS_H

#include "cmd/bench/options.h"

enum {
    BENCH_MOST_NEIGHBOURS = 2
};

/* The jobs of the whole suite, of which a narrower one takes those with a chosen corner. */
extern const struct bench_layout bench_corner_layouts[];
extern const size_t bench_corner_layout_count;

/* Adds the corners' points, and those of their neighbours that have as many ranks. */
void bench_corners_add(struct bench_points *list, const struct bench_options *options,
                       const struct bench_layout *layout);
/* The points that a corner should be about as fast as. Returns their number. */
size_t bench_corners_neighbours(const struct bench_point *point,
                                struct bench_point neighbours[BENCH_MOST_NEIGHBOURS]);

#endif
