/* SPDX-License-Identifier: BSD-3-Clause */
/* What the command line of tutti bench asks for. */
#ifndef TUTTI_CMD_BENCH_OPTIONS_H
#define TUTTI_CMD_BENCH_OPTIONS_H

#include "cmd/bench/machine.h"
#include "cmd/bench/point.h"

#define BENCH_BIT(value) (1U << (value))

enum bench_side {
    BENCH_OURS,
    BENCH_THEIRS,
    BENCH_SIDES
};

struct bench_options {
    /* Sets, with a BENCH_BIT for each member. */
    unsigned collectives;
    unsigned types;
    unsigned operators;
    unsigned modes;
    unsigned launches;
    unsigned places;

    int *ranks;
    size_t rank_counts;
    size_t smallest; /* bytes */
    size_t largest;
    double factor;
    size_t offset; /* elements */
    int root;
    unsigned iterations; /* 0: adapted to each point */
    unsigned batches;
    unsigned timeout; /* seconds; 0: none */
    bool copy;        /* time a plain copy beside each point */
    enum bench_memory memory;
    const char *suite;
    const char *json;
    const char *libraries[BENCH_SIDES];
};

/* Returns false if it printed the help instead. */
bool bench_options_parse(struct bench_options *options, int argc, char **argv);
/* Fills in the defaults that depend on the machine. */
void bench_options_complete(struct bench_options *options, const struct bench_machine *machine);
/* The points for one number of ranks, for the caller to free. */
struct bench_point *bench_options_points(const struct bench_options *options, int ranks,
                                         size_t *count);

#endif
