/* SPDX-License-Identifier: BSD-3-Clause */
/* The results of a benchmark: scores, the table and JSON. */
#ifndef TUTTI_CMD_BENCH_REPORT_H
#define TUTTI_CMD_BENCH_REPORT_H

#include <stdio.h>

#include "cmd/bench/job.h"

/* A point of some round. */
struct bench_spot {
    const struct bench_round *round; /* NULL for none */
    size_t point;
    double value;
};

/* Over the points of one collective or corner, or of all, and of one mode, or of both. */
struct bench_score {
    const char *part;
    const char *mode;
    size_t points;
    double mean; /* geometric */
    struct bench_spot worst;
    struct bench_spot worst_off_floor; /* of the points that are not near their floors */
};

struct bench_scores {
    struct bench_score parts[(BENCH_CORNERS + 1) * (BENCH_MODES + 1)]; /* overall last */
    size_t count;
};

struct bench_report {
    struct bench_round *rounds;
    size_t round_count;
    bool complete; /* no job failed */
    uint64_t wrong;
    struct bench_scores scores[BENCH_MOST_SIDES]; /* against each side */
    struct bench_scores shares;                   /* of a copy's speed, in large calls */
    struct bench_scores neighbours;
    struct bench_spot slowest_enqueue; /* seconds over an empty launch and an event */
};

#define BENCH_LEAST_SHARED ((size_t)16 << 20)
#define BENCH_NEAR_FLOOR 1.15

/* That side's time over ours; 0 unless both libraries got the point right. */
double bench_round_ratio(const struct bench_round *round, enum bench_side side, size_t point);
/* Seconds for an empty launch, or to copy the least traffic if that is more; 0 if not known. */
double bench_round_floor(const struct bench_round *round, size_t point);
/* Our time over the best neighbour's, which is scaled up if it has fewer bytes; 0 for none. */
double bench_report_slowdown(const struct bench_report *report, const struct bench_round *round,
                             size_t point);
/* In GB/s. */
double bench_result_bandwidth(const struct bench_result *result, const struct bench_point *point);
/* Counts the wrong values and works out the scores. */
void bench_report_total(struct bench_report *report);

void bench_table_print_machine(const struct bench_machine *machine);
void bench_table_print_round(const struct bench_report *report, const struct bench_round *round);
void bench_table_print_totals(const struct bench_report *report);

void bench_json_write(const struct bench_report *report, FILE *file);

#endif
