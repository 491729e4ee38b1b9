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

/* Where the buffers come from, and how the library hears of them. */
enum bench_registration {
    BENCH_UNREGISTERED,
    BENCH_REGISTERED_PLAIN,
    BENCH_REGISTERED_LOCAL, /* this and the next have memory from ncclMemAlloc */
    BENCH_REGISTERED_WINDOW,
};

extern const char *const bench_registration_names[];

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
    int hosts;       /* to deal the ranks to; 0 leaves NCCL_HOSTID alone */
    size_t smallest; /* bytes */
    size_t largest;
    double factor;
    size_t offset; /* elements */
    int root;
    unsigned iterations; /* 0: adapted to each point */
    unsigned batches;    /* 0: the usual number for the launch */
    unsigned timeout;    /* seconds; 0: none */
    bool copy;           /* time a plain copy beside each point */
    bool network;        /* that suite */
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
/* Fills in the defaults that depend on the machine. */
void bench_options_complete(struct bench_options *options, const struct bench_machine *machine);
/* Calls back with each NAME and VALUE of "NAME=VALUE ...", and refuses any other text. */
void bench_options_each_variable(const char *text, void (*call)(const char *, const char *));
/* The points for one number of ranks, for the caller to free. */
struct bench_point *bench_options_points(const struct bench_options *options, int ranks,
                                         size_t *count);

#endif
