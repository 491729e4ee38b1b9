/* SPDX-License-Identifier: BSD-3-Clause */
/* The results of a benchmark: scores, the table and JSON. */
#ifndef TUTTI_CMD_BENCH_REPORT_H
#define TUTTI_CMD_BENCH_REPORT_H

#include <stdio.h>

#include "cmd/bench/job.h"

/* Over the points of one collective, or of all, and of one mode, or of both. */
struct bench_score {
    const char *collective;
    const char *mode;
    size_t points;
    double mean; /* geometric */
    double worst;
    const struct bench_round *worst_round;
    size_t worst_point;
};

/* Against one side. */
struct bench_scores {
    struct bench_score parts[(BENCH_COLLECTIVES + 1) * (BENCH_MODES + 1)]; /* overall last */
    size_t count;
};

struct bench_report {
    struct bench_round *rounds;
    size_t round_count;
    bool complete; /* no job failed */
    uint64_t wrong;
    struct bench_scores scores[BENCH_MOST_SIDES];
};

/* That side's time over ours; 0 unless both libraries got the point right. */
double bench_round_ratio(const struct bench_round *round, enum bench_side side, size_t point);
/* In GB/s. */
double bench_result_bandwidth(const struct bench_result *result, const struct bench_point *point);
/* Counts the wrong values and works out the scores. */
void bench_report_total(struct bench_report *report);

void bench_table_print_machine(const struct bench_machine *machine);
void bench_table_print_round(const struct bench_round *round);
void bench_table_print_totals(const struct bench_report *report);

void bench_json_write(const struct bench_report *report, FILE *file);

#endif
