/* SPDX-License-Identifier: BSD-3-Clause */
/* A rank's way through a job: joins, checks and times each point, and leaves. */
#include "config.h"

#include "cmd/bench/rank.h"

#include <stdlib.h>
#include <sys/param.h>

#include "cmd/command.h"

/* A smaller copy would show a cache or a launch, and not the memory. */
#define LEAST_COPY ((size_t)64 << 20)
#define MOST_COPY ((size_t)256 << 20)

enum {
    FIRST_CALL_COUNT = 256,
    LARGEST_ELEMENT = 8,
    COPY_ITERATIONS = 4,
};

/* Of each buffer, for the points with this registration, or with any if it is none. */
static size_t buffer_bytes(const struct bench_round *round, enum bench_registration registration)
{
    size_t bytes = FIRST_CALL_COUNT * sizeof(float);
    for (size_t i = 0; i < round->point_count; i++)
        if (!registration || round->points[i].registration == registration)
            bytes = MAX(bytes, bench_point_extent(&round->points[i]));
    return bytes;
}

static void register_buffers(struct bench_rank *self, enum bench_registration registration)
{
    if (registration == self->registration)
        return;
    for (int i = 0; i < 2 && self->registration; i++) {
        bench_library_deregister(&self->call, self->registration, self->device.buffers[i],
                                 self->handles[i]);
        self->device.buffers[i] = self->unregistered[i];
        bench_meet(self);
    }
    for (int i = 0; i < 2 && registration; i++) {
        self->unregistered[i] = self->device.buffers[i];
        self->handles[i] =
            bench_library_register(&self->call, registration, &self->device.buffers[i],
                                   buffer_bytes(self->job->round, registration));
        bench_meet(self);
    }
    self->registration = registration;
}

/*
 * Checks one call on fresh data, then what the timed calls leave, unless those fed on their own
 * output. No right float has the bytes of either poison, and no right integer those of both.
 */
static struct bench_result check_and_time(struct bench_rank *self)
{
    const bool out_of_place = self->call.point->place == BENCH_OUT_OF_PLACE;
    bench_check_poison(self, 0xff);
    bench_check_fill(self);
    bench_settle(self);
    const struct bench_launching single = bench_timing_open(self, 1);
    bench_timing_repeat(self, &single, 1);
    bench_settle(self);
    const uint64_t at_first = bench_check_count_wrong(self);
    const unsigned iterations = bench_timing_choose(self, &single);
    bench_timing_close(self, &single);

    if (out_of_place)
        bench_check_poison(self, 0xfe);
    bench_settle(self);
    const struct bench_times times = bench_timing_run(self, BENCH_CALL, iterations);
    const uint64_t at_last = out_of_place ? bench_check_count_wrong(self) : 0;
    return (struct bench_result){.seconds = times.seconds,
                                 .enqueue_seconds = times.enqueue_seconds,
                                 .wrong = MAX(at_first, at_last),
                                 .iterations = times.iterations};
}

static struct bench_result run_point(struct bench_rank *self, const struct bench_point *point)
{
    register_buffers(self, point->registration);
    bench_check_aim(self, point);
    bench_library_prepare(&self->call);
    struct bench_result result = check_and_time(self);
    bench_library_finish(&self->call);
    if (self->job->side != BENCH_OURS)
        return result;
    if (self->options->copy)
        result.copy_seconds = bench_timing_run(self, BENCH_COPY, result.iterations).seconds;
    if (self->options->enqueue && result.enqueue_seconds > 0)
        result.empty_seconds =
            bench_timing_run(self, BENCH_NOTHING_AND_EVENT, result.iterations).enqueue_seconds;
    return result;
}

static double time_load(struct bench_rank *self, enum bench_load load, enum bench_launch launch,
                        size_t bytes)
{
    const struct bench_point point = {.ranks = self->ranks, .launch = launch, .count = bytes};
    const unsigned usual = load == BENCH_COPY ? COPY_ITERATIONS : self->ops->most_iterations;
    bench_check_aim(self, &point);
    const unsigned given = self->options->iterations;
    const double seconds = bench_timing_run(self, load, given ? given : usual).seconds;
    self->call.point = NULL;
    return seconds;
}

/* What no library could beat, with all ranks at work. */
static void measure_limits(struct bench_rank *self)
{
    struct bench_limits limits = {0};
    const size_t bytes = MIN(buffer_bytes(self->job->round, BENCH_UNREGISTERED), MOST_COPY);
    for (enum bench_launch launch = BENCH_ORDINARY; launch <= BENCH_GRAPH; launch++)
        limits.launch_seconds[launch] = time_load(self, BENCH_NOTHING, launch, 0);
    if (bytes >= LEAST_COPY)
        limits.bandwidth = 2 * (double)bytes / time_load(self, BENCH_COPY, BENCH_ORDINARY, bytes);
    if (self->records)
        self->job->record->limits = limits;
}

/* All ranks read the GPU's free memory while none allocates. */
static double free_bytes_a_rank(struct bench_rank *self)
{
    const struct bench_machine *machine = self->job->round->machine;
    if (!machine->gpus)
        return 0;
    const double bytes = (double)self->ops->free_bytes(&self->device);
    bench_meet(self);
    return bytes / bench_machine_sharers(machine, self->ranks, self->call.rank);
}

static ncclComm_t initialise(struct bench_rank *self)
{
    struct bench_record *record = self->job->record;
    if (self->call.rank == 0)
        bench_library_make_id(&record->id);
    bench_meet(self);
    return bench_library_join(&record->id, self->ranks, self->call.rank);
}

/* Makes a new communicator the current one. */
static struct bench_cost join(struct bench_rank *self, enum bench_birth birth)
{
    const struct bench_point first_call = {
        .type = TUTTI_F32, .ranks = self->ranks, .count = FIRST_CALL_COUNT};
    bench_check_aim(self, &first_call);
    bench_check_fill(self);
    bench_settle(self);
    const double free_before = free_bytes_a_rank(self);
    const double start = bench_host_seconds();
    self->call.comm = birth == BENCH_SPLIT ? bench_library_split(self->call.comm, self->call.rank)
                                           : initialise(self);
    bench_meet(self);
    bench_library_call(&self->call);
    bench_settle(self);
    self->call.point = NULL;
    struct bench_cost cost = {.seconds = bench_vote(self, bench_host_seconds() - start).largest};
    cost.gpu_bytes = bench_vote(self, free_before - free_bytes_a_rank(self)).largest;
    return cost;
}

static void leave(struct bench_rank *self)
{
    bench_library_leave(self->call.comm, self->call.rank);
    self->call.comm = NULL;
    bench_meet(self);
}

static void start(struct bench_rank *self)
{
    struct bench_cost costs[BENCH_COSTS] = {join(self, BENCH_FIRST)};
    ncclComm_t first = self->call.comm;
    const enum bench_birth last = bench_library_can_split() ? BENCH_SPLIT : BENCH_SECOND;
    for (enum bench_birth birth = BENCH_SECOND; birth <= last && self->options->costs; birth++) {
        costs[birth] = join(self, birth);
        leave(self);
        self->call.comm = first;
    }
    if (self->records) {
        struct bench_record *record = self->job->record;
        bench_library_identify(first, &record->identity);
        memcpy(record->costs, costs, sizeof(costs));
        record->started = true;
    }
}

static void open_device(struct bench_rank *self)
{
    const struct bench_round *round = self->job->round;
#ifdef HAVE_CUDA
    const struct bench_machine *machine = round->machine;
    if (machine->gpus) {
        self->ops = &bench_gpu_ops;
        self->device.gpu =
            (machine->courier ? machine->local_rank : self->call.rank) % machine->gpus;
    }
#endif
    self->ops->open(&self->device, buffer_bytes(round, BENCH_UNREGISTERED));
    self->call.stream = self->device.stream;
}

void bench_rank_run(const struct bench_job *job, int rank)
{
    const struct bench_round *round = job->round;
    const struct bench_options *options = round->options;
    struct bench_rank self = {
        .job = job,
        .options = options,
        .ops = &bench_host_ops,
        .device.rank = rank,
        .call.rank = rank,
        .ranks = round->ranks,
        .records = rank == options->launcher.rank,
        .expected = command_resize(NULL, BENCH_PERIOD, LARGEST_ELEMENT),
        .times = command_resize(NULL, bench_timing_most_batches(options), 2 * sizeof(*self.times)),
    };
    open_device(&self);
    start(&self);
    if (options->suite && round->machine->gpus && round->hosts == 1 && job->side == BENCH_OURS)
        measure_limits(&self);
    /* Only now, so that the library has seen every processor that the job may use. */
    if (!round->machine->gpus && round->hosts == 1 && !round->machine->courier)
        bench_host_bind(rank, round->ranks);
    for (size_t i = 0; i < round->point_count; i++) {
        const struct bench_result result = run_point(&self, &round->points[i]);
        if (self.records) {
            job->record->results[i] = result;
            job->record->finished = i + 1;
        }
    }
    register_buffers(&self, BENCH_UNREGISTERED);
    leave(&self);
    self.ops->close(&self.device);
    free(self.times);
    free(self.expected);
}
