/* SPDX-License-Identifier: BSD-3-Clause */
/* Times batches of launches. */
#include "config.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "cmd/bench/rank.h"

#define SLOW_SECONDS 4e-3   /* beside such a call, it matters little when a rank left a barrier */
#define GATHER_SECONDS 1e-3 /* for every rank to wake up from a barrier */

enum {
    BATCHES = 5,
    IDLE_BATCHES = 3,
    FEWEST_ITERATIONS = 4,
    MOST_CALLS_IN_A_GRAPH = 100,
};

static void issue(struct bench_rank *self)
{
    struct bench_device *device = &self->device;
    if (self->load == BENCH_CALL)
        bench_library_call(&self->call);
    else if (self->load == BENCH_COPY)
        self->ops->copy(device, device->buffers[1], device->buffers[0],
                        bench_point_bytes(self->call.point));
    else
        self->ops->launch_nothing(device, self->load == BENCH_NOTHING_AND_EVENT);
}

struct bench_launching bench_timing_open(struct bench_rank *self, unsigned calls)
{
    if (self->call.point->launch == BENCH_ORDINARY || !self->ops->replay)
        return (struct bench_launching){.calls = 1};
    self->ops->begin_capture(&self->device);
    for (unsigned i = 0; i < calls; i++)
        issue(self);
    void *captured = self->ops->end_capture(&self->device);
    bench_meet(self);
    const struct bench_launching launch = {self->ops->instantiate(&self->device, captured), calls};
    bench_settle(self);
    return launch;
}

void bench_timing_repeat(struct bench_rank *self, const struct bench_launching *launch,
                         unsigned repeats)
{
    for (unsigned i = 0; i < repeats; i++) {
        if (launch->graph)
            self->ops->replay(&self->device, launch->graph);
        else
            issue(self);
    }
}

void bench_timing_close(struct bench_rank *self, const struct bench_launching *launch)
{
    if (launch->graph)
        self->ops->discard(&self->device, launch->graph);
    bench_meet(self);
}

static struct bench_times time_launches(struct bench_rank *self,
                                        const struct bench_launching *launch, unsigned repeats)
{
    struct bench_times times = {.iterations = repeats * launch->calls};
    self->ops->mark(&self->device, 0);
    const double start = bench_host_seconds();
    bench_timing_repeat(self, launch, repeats);
    const double enqueueing = bench_host_seconds() - start;
    self->ops->mark(&self->device, 1);
    bench_settle(self);
    times.seconds = bench_vote(self, self->ops->elapsed(&self->device)).largest / times.iterations;
    if (self->ops->replay && !launch->graph)
        times.enqueue_seconds = bench_vote(self, enqueueing).largest / times.iterations;
    return times;
}

/*
 * Ranks leave a barrier at different times, so the clock starts, in stream order, only after a few
 * launches have brought them into step.
 */
static struct bench_times time_batch(struct bench_rank *self, const struct bench_launching *launch,
                                     unsigned repeats)
{
    bench_timing_repeat(self, launch, self->singly ? 0 : 1 + repeats / 8);
    return time_launches(self, launch, repeats);
}

/* Twice, as a fast call can be held up. Host ranks of one host may lack a processor each. */
static bool is_slow(struct bench_rank *self, const struct bench_launching *single)
{
    const struct bench_round *round = self->job->round;
    if ((round->hosts == 1 && !round->machine->gpus) || self->options->iterations)
        return false;
    for (int i = 0; i < 2; i++)
        if (time_launches(self, single, 1).seconds < SLOW_SECONDS)
            return false;
    return true;
}

unsigned bench_timing_choose(struct bench_rank *self, const struct bench_launching *single)
{
    self->singly = self->call.point->launch == BENCH_IDLE || is_slow(self, single);
    if (self->singly)
        return 1;
    if (self->options->iterations)
        return self->options->iterations;
    const unsigned most = self->ops->most_iterations;
    for (unsigned trial = 2;; trial *= 8) {
        const double fitting =
            self->options->batch_seconds / time_batch(self, single, trial).seconds;
        if (fitting <= 8 * trial || 16 * trial >= most)
            return (unsigned)fmin(fmax(fitting, FEWEST_ITERATIONS), most);
    }
}

static int compare_times(const void *left, const void *right)
{
    const double a = *(const double *)left;
    const double b = *(const double *)right;
    return (a > b) - (a < b);
}

static double median(double *times, unsigned count)
{
    qsort(times, count, sizeof(*times), compare_times);
    return (times[(count - 1) / 2] + times[count / 2]) / 2;
}

/* Lets the library fall asleep. A barrier wakes the ranks in turn, so they start by the clock. */
static void rest(struct bench_rank *self)
{
    sleep(BENCH_IDLE_SECONDS);
    const double start = bench_vote(self, bench_host_seconds()).largest + GATHER_SECONDS;
    /* A launcher's hosts have different clocks. */
    while (self->job->round->machine->hosts == 1 && bench_host_seconds() < start)
        continue;
}

unsigned bench_timing_most_batches(const struct bench_options *options)
{
    return MAX(options->batches, BATCHES);
}

struct bench_times bench_timing_run(struct bench_rank *self, enum bench_load load,
                                    unsigned iterations)
{
    const bool idle = self->call.point->launch == BENCH_IDLE;
    const unsigned usual = idle ? IDLE_BATCHES : BATCHES;
    const unsigned batches = self->options->batches ? self->options->batches : usual;
    const unsigned half = MAX(howmany(iterations, 2), 1);
    self->load = load;
    const struct bench_launching launch = bench_timing_open(self, MIN(half, MOST_CALLS_IN_A_GRAPH));
    const unsigned repeats = howmany(iterations, launch.calls);
    /* The trials that chose the iterations have warmed up the call. */
    if (idle || self->options->iterations || load != BENCH_CALL)
        time_batch(self, &launch, repeats);
    for (unsigned i = 0; i < batches; i++) {
        if (idle)
            rest(self);
        const struct bench_times batch = time_batch(self, &launch, repeats);
        self->times[i] = batch.seconds;
        self->times[batches + i] = batch.enqueue_seconds;
    }
    bench_timing_close(self, &launch);
    self->load = BENCH_CALL;
    const unsigned calls = load == BENCH_CALL ? bench_point_calls(self->call.point) : 1;
    return (struct bench_times){median(self->times, batches) / calls,
                                median(self->times + batches, batches) / calls,
                                repeats * launch.calls};
}
