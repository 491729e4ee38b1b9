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
    BENCH_FIRST_VARIANT, /* from here on, their library with more variables */
    BENCH_MOST_SIDES = 10
};

enum {
    BENCH_HOST_EACH = -1
};

/* One round of jobs. */
struct bench_layout {
    int ranks;
    enum bench_mode mode;
    unsigned corners; /* a set; empty outside that suite */
};

struct bench_options {
    /* Sets, with a BENCH_BIT for each member. */
    unsigned collectives;
    unsigned types;
    unsigned operators;
    unsigned modes;
    unsigned launches;
    unsigned places;
    unsigned corners;

    int *ranks;
    size_t rank_counts;
    int hosts;       /* to deal the ranks to; 0 leaves NCCL_HOSTID alone */
    size_t smallest; /* bytes */
    size_t largest;
    double factor;
    size_t *sizes; /* in place of those three */
    size_t size_count;
    size_t offset; /* elements */
    unsigned group;
    bool ragged;
    int root;
    unsigned iterations; /* 0: adapted to each point */
    unsigned batches;    /* 0: the usual number for the launch */
    unsigned timeout;    /* seconds; 0: none */
    bool copy;           /* time a plain copy beside each point */
    bool enqueue;        /* show the host's time, beside that of an empty launch */
    bool costs;          /* time a second communicator and a split */
    bool network;        /* that suite */
    bool launches_given;
    double batch_seconds;
    size_t scored; /* bytes in the largest point that counts in a score */
    struct bench_layout *layouts;
    size_t layout_count;
    enum bench_memory memory;
    enum bench_registration registration;
    const char *suite;
    const char *json;
    const char *libraries[BENCH_FIRST_VARIANT];
    const char *variables[BENCH_MOST_SIDES]; /* of each variant, as "A=1 B=2" */
    unsigned sides;
    bool variants_given;
    struct bench_launcher launcher;
};

/* Returns false if it printed the help instead. */
bool bench_options_parse(struct bench_options *options, int argc, char **argv);
void bench_options_free(struct bench_options *options);
/* Calls back with each NAME and VALUE of "NAME=VALUE ...", and refuses any other text. */
void bench_options_each_variable(const char *text, void (*call)(const char *, const char *));

/* suite.c: what applies where the command line is silent. */

extern const char *const bench_suite_names[];

void bench_suite_add_ranks(struct bench_options *options, int ranks);
void bench_suite_apply(struct bench_options *options);
/* Fills in the defaults that depend on the machine, and lists the layouts. */
void bench_suite_complete(struct bench_options *options, const struct bench_machine *machine);

/* sweep.c */

/* The caller frees the points. */
struct bench_points bench_sweep_points(const struct bench_options *options,
                                       const struct bench_layout *layout);

#endif
