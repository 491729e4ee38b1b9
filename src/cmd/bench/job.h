/* SPDX-License-Identifier: BSD-3-Clause */
/* A job runs every point on one library, with one number of ranks, as threads or as processes. */
#ifndef TUTTI_CMD_BENCH_JOB_H
#define TUTTI_CMD_BENCH_JOB_H

#include <pthread.h>
#include <stdatomic.h>

#include "cmd/bench/library.h"
#include "cmd/bench/options.h"

/* The communicators whose cost is measured. */
enum bench_birth {
    BENCH_FIRST, /* also pays for what the library loads once */
    BENCH_SECOND,
    BENCH_SPLIT,
    BENCH_COSTS,
};

enum {
    BENCH_MOST_SETTINGS = 8,
    BENCH_IDLE_SECONDS = 1,
};

struct bench_result {
    double seconds;         /* a call */
    double copy_seconds;    /* 0 if not timed */
    double enqueue_seconds; /* the host's part of a call; 0 except for ordinary launches on a GPU */
    double empty_seconds;   /* the same for an empty launch and an event; 0 if not timed */
    uint64_t wrong;         /* elements, over all ranks */
    unsigned iterations;
};

/* Of the GPU, with every rank at work. What was not measured is 0. */
struct bench_limits {
    double launch_seconds[BENCH_LAUNCHES];
    double bandwidth; /* bytes a second that a rank's copy reads and writes */
};

/* Of creating a communicator and making its first call. */
struct bench_cost {
    double seconds;
    double gpu_bytes; /* a rank */
};

/*
 * What the ranks write, in shared memory. The parent reads only the pulse while they run. Under a
 * launcher, each rank has a parent and a record of its own.
 */
struct bench_record {
    pthread_barrier_t barrier;
    atomic_uint pulse;
    ncclUniqueId id;
    bool started; /* the identity and the costs are valid */
    struct bench_identity identity;
    struct bench_cost costs[BENCH_COSTS]; /* zeros for what was not made */
    struct bench_limits limits;
    size_t finished; /* points */
    struct bench_result results[];
};

struct bench_setting {
    const char *name;
    char *value;
};

/* The jobs, one a side, whose points are compared. */
struct bench_round {
    const struct bench_options *options;
    const struct bench_machine *machine;
    int ranks;
    int hosts;
    enum bench_mode mode;
    bool host_memory; /* peer access is switched off */
    struct bench_point *points;
    size_t point_count;
    struct bench_setting settings[BENCH_MOST_SETTINGS];
    size_t setting_count;
    struct bench_record *records[BENCH_MOST_SIDES]; /* NULL for a job that did not run */
};

struct bench_job {
    const struct bench_round *round;
    enum bench_side side;
    struct bench_record *record;
    double *votes; /* shared; one a rank */
};

void bench_round_open(struct bench_round *round, const struct bench_options *options,
                      const struct bench_machine *machine, const struct bench_layout *layout);
/* Returns false, having said why, if a rank failed or stalled. */
bool bench_round_run(struct bench_round *round, enum bench_side side);
/* NULL if that job did not get so far. */
const struct bench_result *bench_round_result(const struct bench_round *round, enum bench_side side,
                                              size_t point);
void bench_round_close(struct bench_round *round);

/* All that one rank does. */
void bench_rank_run(const struct bench_job *job, int rank);

#endif
