/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One rank of a job: checks and times each point.
 *
 * Ranks may share a CUDA context, where a call that waits for the whole context deadlocks with
 * another rank's spinning kernel. So a settle() parts the library's launches from all other work.
 */
#include "config.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "cmd/bench/data.h"
#include "cmd/bench/device.h"
#include "cmd/bench/job.h"
#include "cmd/command.h"

#define BATCH_SECONDS 4e-3
#define GATHER_SECONDS 1e-3 /* for every rank to wake up from a barrier */

enum {
    BATCHES = 5,
    IDLE_BATCHES = 3,
    FEWEST_ITERATIONS = 4,
    MOST_CALLS_IN_A_GRAPH = 100,
    FIRST_CALL_COUNT = 256,
    LARGEST_ELEMENT = 8,
};

struct rank {
    const struct bench_job *job;
    const struct bench_options *options;
    const struct bench_device_ops *ops;
    struct bench_device device;
    struct bench_call call;
    int ranks;
    bool records;  /* writes the results */
    bool copying;  /* a plain copy stands in for the library's call */
    bool singly;   /* a batch is one call, with none to lead it */
    uint64_t seed; /* new for each point, so that stale data in a library's slots is wrong data */
    char *unregistered[2]; /* the device's own buffers */
    void *handles[2];
    void *expected;
    double *times;
};

/* What one launch does: one call, or a graph of several. */
struct launch {
    void *graph;
    unsigned calls;
};

/* Returns the ranks' votes, valid until they meet again. Also spreads the id that rank 0 made. */
static const double *meet(const struct rank *self)
{
    struct bench_record *record = self->job->record;
    struct bench_courier *courier = self->job->round->machine->courier;
    atomic_fetch_add(&record->pulse, 1);
    if (!courier) {
        pthread_barrier_wait(&record->barrier);
        return self->job->votes;
    }
    const double *votes =
        bench_courier_meet(courier, self->job->votes[self->call.rank], &record->id);
    /* The parent says why. */
    if (!votes)
        _Exit(EXIT_FAILURE);
    return votes;
}

/* Afterwards no rank has work in flight. */
static void settle(struct rank *self)
{
    self->ops->wait(&self->device);
    if (self->call.comm)
        bench_library_check_health(self->call.comm, self->call.rank);
    meet(self);
}

struct tally {
    double largest;
    double sum;
};

static struct tally vote(const struct rank *self, double value)
{
    self->job->votes[self->call.rank] = value;
    const double *votes = meet(self);
    struct tally tally = {votes[0], 0};
    for (int rank = 0; rank < self->ranks; rank++) {
        tally.largest = MAX(tally.largest, votes[rank]);
        tally.sum += votes[rank];
    }
    meet(self);
    return tally;
}

static void aim(struct rank *self, const struct bench_point *point)
{
    struct bench_call *call = &self->call;
    const size_t offset = self->options->offset * tutti_type_size(point->type);
    const size_t own_block = (size_t)call->rank * bench_point_block_bytes(point);
    call->point = point;
    call->input = self->device.buffers[0] + offset;
    call->output = self->device.buffers[1] + offset;
    if (point->place == BENCH_IN_PLACE) {
        call->input = call->output + (bench_point_has(point, BENCH_JOINS) ? own_block : 0);
        call->output += bench_point_has(point, BENCH_SPLITS) ? own_block : 0;
    }
    self->seed++;
}

/* Uploads one period, and doubles it on the device until the input is full. */
static void fill_input(struct rank *self)
{
    const struct bench_point *point = self->call.point;
    const struct bench_data data = {point, self->seed, self->call.rank, 0};
    const size_t size = tutti_type_size(point->type);
    const size_t count = point->count * bench_point_blocks(point, BENCH_SPLITS);
    char *input = self->call.input;
    size_t filled = MIN(count, BENCH_PERIOD);
    bench_data_generate(&data, self->device.window, filled);
    self->ops->copy(&self->device, input, self->device.window, filled * size);
    for (; filled < count; filled *= 2)
        self->ops->copy(&self->device, input + filled * size, input,
                        MIN(filled, count - filled) * size);
}

static void poison_output(struct rank *self, unsigned char byte)
{
    const struct bench_point *point = self->call.point;
    self->ops->set(&self->device, self->call.output, byte,
                   bench_point_block_bytes(point) * bench_point_blocks(point, BENCH_JOINS));
}

static int source_of(const struct bench_point *point, int rank, size_t block)
{
    if (bench_point_has(point, BENCH_REDUCES))
        return BENCH_REDUCTION;
    if (bench_point_has(point, BENCH_JOINS))
        return (int)block;
    if (bench_point_has(point, BENCH_FROM_ROOT))
        return point->root;
    return (rank + point->ranks - 1) % point->ranks;
}

static size_t count_wrong_in_block(struct rank *self, size_t block)
{
    const struct bench_point *point = self->call.point;
    const int rank = self->call.rank;
    const size_t first = bench_point_has(point, BENCH_SPLITS) ? (size_t)rank * point->count : 0;
    const struct bench_data data = {point, self->seed, source_of(point, rank, block), first};
    bench_data_generate(&data, self->expected, MIN(point->count, BENCH_PERIOD));

    const size_t size = tutti_type_size(point->type);
    const size_t stride = BENCH_WINDOW_BYTES / size / BENCH_PERIOD * BENCH_PERIOD;
    const char *output = self->call.output + block * bench_point_block_bytes(point);
    size_t wrong = 0;
    for (size_t start = 0; start < point->count; start += stride) {
        const size_t count = MIN(stride, point->count - start);
        self->ops->copy(&self->device, self->device.window, output + start * size, count * size);
        self->ops->wait(&self->device);
        for (size_t i = 0; i < count; i += BENCH_PERIOD)
            wrong += bench_data_count_wrong(point, self->device.window + i * size, self->expected,
                                            MIN(BENCH_PERIOD, count - i));
    }
    return wrong;
}

/* Over every element of every rank's output. */
static uint64_t count_wrong(struct rank *self)
{
    const struct bench_point *point = self->call.point;
    size_t wrong = 0;
    if (!bench_point_has(point, BENCH_TO_ROOT) || self->call.rank == point->root)
        for (size_t block = 0; block < bench_point_blocks(point, BENCH_JOINS); block++)
            wrong += count_wrong_in_block(self, block);
    return (uint64_t)vote(self, (double)wrong).sum;
}

static void issue(struct rank *self)
{
    if (self->copying)
        self->ops->copy(&self->device, self->device.buffers[1], self->device.buffers[0],
                        bench_point_bytes(self->call.point));
    else
        bench_library_call(&self->call);
}

static struct launch launch_open(struct rank *self, unsigned calls)
{
    if (self->call.point->launch == BENCH_ORDINARY || !self->ops->replay)
        return (struct launch){.calls = 1};
    self->ops->begin_capture(&self->device);
    for (unsigned i = 0; i < calls; i++)
        issue(self);
    void *captured = self->ops->end_capture(&self->device);
    meet(self);
    const struct launch launch = {self->ops->instantiate(&self->device, captured), calls};
    settle(self);
    return launch;
}

static void launch_repeat(struct rank *self, const struct launch *launch, unsigned repeats)
{
    for (unsigned i = 0; i < repeats; i++) {
        if (launch->graph)
            self->ops->replay(&self->device, launch->graph);
        else
            issue(self);
    }
}

static void launch_close(struct rank *self, const struct launch *launch)
{
    if (launch->graph)
        self->ops->discard(&self->device, launch->graph);
    meet(self);
}

/* The slowest rank's seconds a call. */
static double time_launches(struct rank *self, const struct launch *launch, unsigned repeats)
{
    self->ops->mark(&self->device, 0);
    launch_repeat(self, launch, repeats);
    self->ops->mark(&self->device, 1);
    settle(self);
    return vote(self, self->ops->elapsed(&self->device)).largest / repeats / launch->calls;
}

/*
 * Ranks leave a barrier at different times, so the clock starts, in stream order, only after a few
 * launches have brought them into step.
 */
static double time_batch(struct rank *self, const struct launch *launch, unsigned repeats)
{
    launch_repeat(self, launch, self->singly ? 0 : 1 + repeats / 8);
    return time_launches(self, launch, repeats);
}

/* Over a network, a call may outlast a whole batch. Twice, as a fast call can be held up. */
static bool is_slow(struct rank *self, const struct launch *single)
{
    if (self->job->round->hosts == 1 || self->options->iterations)
        return false;
    for (int i = 0; i < 2; i++)
        if (time_launches(self, single, 1) < BATCH_SECONDS)
            return false;
    return true;
}

/* Every rank sees the same times, and so chooses the same number. */
static unsigned choose_iterations(struct rank *self, const struct launch *single)
{
    if (self->singly)
        return 1;
    if (self->options->iterations)
        return self->options->iterations;
    const unsigned most = self->ops->most_iterations;
    for (unsigned trial = 2;; trial *= 8) {
        const double fitting = BATCH_SECONDS / time_batch(self, single, trial);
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

/* Lets the library fall asleep. A barrier wakes the ranks in turn, so they start by the clock. */
static void rest(struct rank *self)
{
    sleep(BENCH_IDLE_SECONDS);
    const double start = vote(self, bench_host_seconds()).largest + GATHER_SECONDS;
    /* A launcher's hosts have different clocks. */
    while (self->job->round->machine->hosts == 1 && bench_host_seconds() < start)
        continue;
}

static void time_point(struct rank *self, struct bench_result *result)
{
    const bool idle = self->call.point->launch == BENCH_IDLE;
    const unsigned usual = idle ? IDLE_BATCHES : BATCHES;
    const unsigned batches = self->options->batches ? self->options->batches : usual;
    const unsigned half = MAX(howmany(result->iterations, 2), 1);
    const struct launch launch = launch_open(self, MIN(half, MOST_CALLS_IN_A_GRAPH));
    const unsigned repeats = howmany(result->iterations, launch.calls);
    if (idle || !self->singly)
        time_batch(self, &launch, repeats);
    for (unsigned i = 0; i < batches; i++) {
        if (idle)
            rest(self);
        self->times[i] = time_batch(self, &launch, repeats);
    }
    launch_close(self, &launch);
    qsort(self->times, batches, sizeof(*self->times), compare_times);
    result->seconds = (self->times[(batches - 1) / 2] + self->times[batches / 2]) / 2;
    result->iterations = repeats * launch.calls;
}

/*
 * Checks one call on fresh data, then what the timed calls leave, unless those fed on their own
 * output. No right float has the bytes of either poison, and no right integer those of both.
 */
static struct bench_result run_point(struct rank *self, const struct bench_point *point)
{
    struct bench_result result = {0};
    aim(self, point);
    poison_output(self, 0xff);
    fill_input(self);
    settle(self);
    const struct launch single = launch_open(self, 1);
    launch_repeat(self, &single, 1);
    settle(self);
    result.wrong = count_wrong(self);
    self->singly = point->launch == BENCH_IDLE || is_slow(self, &single);
    result.iterations = choose_iterations(self, &single);
    launch_close(self, &single);

    if (point->place == BENCH_OUT_OF_PLACE)
        poison_output(self, 0xfe);
    settle(self);
    time_point(self, &result);
    const uint64_t wrong = point->place == BENCH_OUT_OF_PLACE ? count_wrong(self) : 0;
    result.wrong = MAX(result.wrong, wrong);
    return result;
}

static double time_copy(struct rank *self, unsigned iterations)
{
    struct bench_result result = {.iterations = iterations};
    self->copying = true;
    time_point(self, &result);
    self->copying = false;
    return result.seconds;
}

/* All ranks read the GPU's free memory while none allocates. */
static double free_bytes_a_rank(struct rank *self)
{
    const struct bench_machine *machine = self->job->round->machine;
    if (!machine->gpus)
        return 0;
    const double bytes = (double)self->ops->free_bytes(&self->device);
    meet(self);
    return bytes / bench_machine_sharers(machine, self->ranks, self->call.rank);
}

static ncclComm_t initialise(struct rank *self)
{
    struct bench_record *record = self->job->record;
    if (self->call.rank == 0)
        bench_library_make_id(&record->id);
    meet(self);
    return bench_library_join(&record->id, self->ranks, self->call.rank);
}

/* Makes a new communicator the current one. */
static struct bench_cost join(struct rank *self, enum bench_birth birth)
{
    const struct bench_point first_call = {
        .type = TUTTI_F32, .ranks = self->ranks, .count = FIRST_CALL_COUNT};
    aim(self, &first_call);
    fill_input(self);
    settle(self);
    const double free_before = free_bytes_a_rank(self);
    const double start = bench_host_seconds();
    self->call.comm = birth == BENCH_SPLIT ? bench_library_split(self->call.comm, self->call.rank)
                                           : initialise(self);
    meet(self);
    bench_library_call(&self->call);
    settle(self);
    self->call.point = NULL;
    struct bench_cost cost = {.seconds = vote(self, bench_host_seconds() - start).largest};
    cost.gpu_bytes = vote(self, free_before - free_bytes_a_rank(self)).largest;
    return cost;
}

static void leave(struct rank *self)
{
    bench_library_leave(self->call.comm, self->call.rank);
    self->call.comm = NULL;
    meet(self);
}

static void start(struct rank *self)
{
    struct bench_cost costs[BENCH_COSTS] = {join(self, BENCH_FIRST)};
    ncclComm_t first = self->call.comm;
    const enum bench_birth last = bench_library_can_split() ? BENCH_SPLIT : BENCH_SECOND;
    for (enum bench_birth birth = BENCH_SECOND; birth <= last; birth++) {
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

static size_t buffer_bytes(const struct bench_round *round)
{
    size_t bytes = FIRST_CALL_COUNT * sizeof(float);
    for (size_t i = 0; i < round->point_count; i++)
        bytes = MAX(bytes, bench_point_bytes(&round->points[i]));
    return bytes + round->options->offset * LARGEST_ELEMENT;
}

static void register_buffers(struct rank *self)
{
    for (int i = 0; i < 2 && self->options->registration; i++) {
        self->unregistered[i] = self->device.buffers[i];
        self->handles[i] =
            bench_library_register(&self->call, self->options->registration,
                                   &self->device.buffers[i], buffer_bytes(self->job->round));
        meet(self);
    }
}

static void deregister_buffers(struct rank *self)
{
    for (int i = 0; i < 2 && self->options->registration; i++) {
        bench_library_deregister(&self->call, self->options->registration, self->device.buffers[i],
                                 self->handles[i]);
        self->device.buffers[i] = self->unregistered[i];
        meet(self);
    }
}

void bench_rank_run(const struct bench_job *job, int rank)
{
    const struct bench_round *round = job->round;
    struct rank self = {
        .job = job,
        .options = round->options,
        .ops = &bench_host_ops,
        .device.rank = rank,
        .call.rank = rank,
        .ranks = round->ranks,
        .records = rank == round->options->launcher.rank,
        .expected = command_resize(NULL, BENCH_PERIOD, LARGEST_ELEMENT),
        .times = command_resize(NULL, MAX(round->options->batches, BATCHES), sizeof(*self.times)),
    };
#ifdef HAVE_CUDA
    if (round->machine->gpus) {
        self.ops = &bench_gpu_ops;
        self.device.gpu =
            (round->machine->courier ? round->machine->local_rank : rank) % round->machine->gpus;
    }
#endif
    self.ops->open(&self.device, buffer_bytes(round));
    self.call.stream = self.device.stream;
    start(&self);
    register_buffers(&self);
    /* Only now, so that the library has seen every processor that the job may use. */
    if (!round->machine->gpus && round->hosts == 1 && !round->machine->courier)
        bench_host_bind(rank, round->ranks);
    for (size_t i = 0; i < round->point_count; i++) {
        struct bench_result result = run_point(&self, &round->points[i]);
        if (round->options->copy && job->side == BENCH_OURS)
            result.copy_seconds = time_copy(&self, result.iterations);
        if (self.records) {
            job->record->results[i] = result;
            job->record->finished = i + 1;
        }
    }
    deregister_buffers(&self);
    leave(&self);
    self.ops->close(&self.device);
    free(self.times);
    free(self.expected);
}
