/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One rank of a job.
 *
 * Ranks may share a CUDA context, where a call that waits for the whole context deadlocks with
 * another rank's spinning kernel. So bench_settle() parts the library's launches from other work.
 */
#ifndef TUTTI_CMD_BENCH_RANK_H
#define TUTTI_CMD_BENCH_RANK_H

#include "cmd/bench/data.h"
#include "cmd/bench/device.h"
#include "cmd/bench/job.h"

/* What a launch carries: the library's call, or something to measure that against. */
enum bench_load {
    BENCH_CALL,
    BENCH_COPY,
    BENCH_NOTHING,
    BENCH_NOTHING_AND_EVENT,
};

struct bench_rank {
    const struct bench_job *job;
    const struct bench_options *options;
    const struct bench_device_ops *ops;
    struct bench_device device;
    struct bench_call call;
    int ranks;
    bool records; /* writes the results */
    bool singly;  /* a batch is one call, with none to lead it */
    enum bench_load load;
    uint64_t seed; /* new for each point, so that stale data in a library's slots is wrong data */
    enum bench_registration registration;
    char *unregistered[2]; /* the device's own buffers */
    void *handles[2];
    void *expected;
    struct bench_data expectation; /* what that holds */
    double *times;                 /* of the batches: on the device, then on the host */
};

/* meet.c: what ranks do together outside the library. */

struct bench_tally {
    double largest;
    double sum;
};

/* A barrier. Also spreads the id that rank 0 made. */
void bench_meet(const struct bench_rank *self);
/* Afterwards no rank has work in flight. */
void bench_settle(struct bench_rank *self);
struct bench_tally bench_vote(const struct bench_rank *self, double value);

/* check.c: the data of the point that the rank is aimed at. */

void bench_check_aim(struct bench_rank *self, const struct bench_point *point);
void bench_check_fill(struct bench_rank *self);
void bench_check_poison(struct bench_rank *self, unsigned char byte);
/* Over every element of every rank's output. */
uint64_t bench_check_count_wrong(struct bench_rank *self);

/* timing.c */

/* What one launch does: one call, or a graph of several. */
struct bench_launching {
    void *graph;
    unsigned calls;
};

/* Of the slowest rank, for each call. */
struct bench_times {
    double seconds;
    double enqueue_seconds; /* on the host; 0 except for ordinary launches on a GPU */
    unsigned iterations;
};

struct bench_launching bench_timing_open(struct bench_rank *self, unsigned calls);
void bench_timing_repeat(struct bench_rank *self, const struct bench_launching *launch,
                         unsigned repeats);
void bench_timing_close(struct bench_rank *self, const struct bench_launching *launch);
/* The iterations that suit a batch. Every rank sees the same times, and so chooses the same. */
unsigned bench_timing_choose(struct bench_rank *self, const struct bench_launching *single);
/* The medians over the batches. */
struct bench_times bench_timing_run(struct bench_rank *self, enum bench_load load,
                                    unsigned iterations);
unsigned bench_timing_most_batches(const struct bench_options *options);

#endif
