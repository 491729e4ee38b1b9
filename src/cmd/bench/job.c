/* SPDX-License-Identifier: BSD-3-Clause */
/* Starts the processes and threads of a job, and ends them all if one fails or stalls. */
#include "config.h"

#include "cmd/bench/job.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "cmd/command.h"
#include "cmd/crew.h"

/* The user's own value wins. */
static void add_setting(struct bench_round *round, const char *name, const char *value)
{
    const char *given = getenv(name);
    round->settings[round->setting_count++] =
        (struct bench_setting){name, command_format("%s", given && *given ? given : value)};
}

/* Ranks that share a GPU need all their kernels resident at once, and NVIDIA's leave to try. */
static void choose_gpu_settings(struct bench_round *round, int sharers, bool foreign)
{
    if (round->options->suite || foreign) {
        char blocks[16];
        snprintf(blocks, sizeof(blocks), "%d", MAX(1, MIN(32, 128 / sharers)));
        add_setting(round, "NCCL_MAX_CTAS", blocks);
    }
    if (foreign)
        add_setting(round, "NCCL_MULTI_RANK_GPU_ENABLE", "1");
    if (round->mode == BENCH_THREADS && foreign)
        add_setting(round, "NCCL_RUNTIME_CONNECT", "0");
    if (round->mode == BENCH_THREADS)
        add_setting(round, "CUDA_DEVICE_MAX_CONNECTIONS", "32");
}

static void choose_settings(struct bench_round *round)
{
    const struct bench_options *options = round->options;
    const bool foreign = options->libraries[BENCH_OURS] || options->libraries[BENCH_THEIRS];
    const int sharers = bench_machine_sharers(round->machine, round->ranks, 0);
    if (sharers > 1)
        choose_gpu_settings(round, sharers, foreign);
    if (round->host_memory)
        add_setting(round, "NCCL_P2P_DISABLE", "1");
    if (round->machine->hosts > 1)
        return;
    if (round->hosts > 1 || (sharers > 1 && foreign))
        add_setting(round, "NCCL_SOCKET_IFNAME", "lo");
    if (round->hosts > 1)
        add_setting(round, "NCCL_NET", "Socket");
}

void bench_round_open(struct bench_round *round, const struct bench_options *options,
                      const struct bench_machine *machine, const struct bench_layout *layout)
{
    const struct bench_points points = bench_sweep_points(options, layout);
    *round = (struct bench_round){
        .options = options,
        .machine = machine,
        .ranks = layout->ranks,
        .hosts =
            options->hosts == BENCH_HOST_EACH ? layout->ranks : MAX(options->hosts, machine->hosts),
        .mode = layout->mode,
        .host_memory = layout->corners & BENCH_BIT(BENCH_CORNER_HOST_MEMORY),
        .points = points.points,
        .point_count = points.count,
    };
    choose_settings(round);
}

static size_t record_bytes(const struct bench_round *round)
{
    return sizeof(struct bench_record) + round->point_count * sizeof(struct bench_result);
}

void bench_round_close(struct bench_round *round)
{
    for (int side = 0; side < BENCH_MOST_SIDES; side++)
        if (round->records[side])
            munmap(round->records[side], record_bytes(round));
    for (size_t i = 0; i < round->setting_count; i++)
        free(round->settings[i].value);
    free(round->points);
}

const struct bench_result *bench_round_result(const struct bench_round *round, enum bench_side side,
                                              size_t point)
{
    const struct bench_record *record = round->records[side];
    return record && point < record->finished ? &record->results[point] : NULL;
}

struct rank_thread {
    pthread_t thread;
    const struct bench_job *job;
    int rank;
};

static void *run_thread(void *argument)
{
    const struct rank_thread *self = argument;
    bench_rank_run(self->job, self->rank);
    return NULL;
}

static void run_threads(const struct bench_job *job)
{
    const int ranks = job->round->ranks;
    struct rank_thread *threads = command_resize(NULL, (size_t)ranks, sizeof(*threads));
    for (int rank = 0; rank < ranks; rank++) {
        threads[rank] = (struct rank_thread){.job = job, .rank = rank};
        const int error = pthread_create(&threads[rank].thread, NULL, run_thread, &threads[rank]);
        if (error)
            command_die("cannot start the thread of rank %d: %s", rank, strerror(error));
    }
    for (int rank = 0; rank < ranks; rank++)
        pthread_join(threads[rank].thread, NULL);
    free(threads);
}

/* Ranks are dealt to the hosts in blocks, whose sizes differ by one at most. */
static void set_host(const struct bench_round *round, int rank)
{
    char *name = command_format("bench-%d", (int)((int64_t)rank * round->hosts / round->ranks));
    command_set_variable("NCCL_HOSTID", name);
    free(name);
}

[[noreturn]] static void run_process(const struct bench_job *job, const char *library, int rank)
{
    const struct bench_round *round = job->round;
    /* NCCL_DEBUG writes to standard output, which is the report's. */
    dup2(STDERR_FILENO, STDOUT_FILENO);
    for (size_t i = 0; i < round->setting_count; i++)
        command_set_variable(round->settings[i].name, round->settings[i].value);
    command_set_variable("TUTTI_DEVICE", round->machine->gpus ? "gpu" : "host");
    if (round->options->hosts)
        set_host(round, rank);
    if (job->side >= BENCH_FIRST_VARIANT)
        bench_options_each_variable(round->options->variables[job->side], command_set_variable);
    bench_library_load(library);
    if (round->mode == BENCH_THREADS)
        run_threads(job);
    else
        bench_rank_run(job, rank);
    exit(EXIT_SUCCESS);
}

/* Under a launcher, a process is one rank. */
static int rank_of(const struct bench_round *round, int member)
{
    return round->options->launcher.rank + member;
}

/* Returns NULL once all have ended well, or what went wrong, here or as another rank tells. */
static char *watch(const struct bench_job *job, struct crew *crew, bool *hearsay)
{
    const struct bench_round *round = job->round;
    const unsigned pause =
        round->options->launches & BENCH_BIT(BENCH_IDLE) ? BENCH_IDLE_SECONDS : 0;
    struct bench_courier *courier = round->machine->courier;
    unsigned pulse = 0;
    unsigned quiet = 0;
    while (crew->running) {
        const struct crew_event event = crew_wait(crew, 1);
        char *distant = courier ? bench_courier_fault(courier) : NULL;
        *hearsay = distant;
        if (distant)
            return distant;
        if (event.kind == CREW_ENDED &&
            (event.status || job->record->finished < round->point_count)) {
            char *end = crew_describe_end(&event);
            char *fault = round->mode == BENCH_THREADS
                              ? command_format("the ranks' process %s", end)
                              : command_format("rank %d %s", rank_of(round, event.member), end);
            free(end);
            return fault;
        }
        const unsigned latest = atomic_load(&job->record->pulse);
        quiet = latest == pulse ? quiet + (event.kind == CREW_QUIET) : 0;
        pulse = latest;
        if (round->options->timeout && quiet >= round->options->timeout + pause)
            return command_format("the ranks made no progress for %u s (--timeout)", quiet);
    }
    return courier && !bench_courier_meet(courier, 0, NULL) ? bench_courier_fault(courier) : NULL;
}

static void report_fault(const struct bench_job *job, const char *library, const char *fault)
{
    const struct bench_round *round = job->round;
    const struct bench_record *record = job->record;
    struct bench_courier *courier = round->machine->courier;
    if (courier)
        bench_courier_fail(courier);
    char *stage = record->started && record->finished < round->point_count
                      ? bench_point_describe(&round->points[record->finished])
                      : command_format("%s", record->started ? "teardown" : "start-up");
    const char *variables = round->options->variables[job->side];
    command_warn("%s during %s, with %d %s on %s%s%s", fault, stage, round->ranks,
                 bench_mode_names[round->mode], library, variables ? " with " : "",
                 variables ? variables : "");
    free(stage);
}

bool bench_round_run(struct bench_round *round, enum bench_side side)
{
    const char *named = round->options->libraries[MIN(side, BENCH_THEIRS)];
    char *library = named ? command_format("%s", named) : command_find_library();
    const size_t vote_bytes = (size_t)round->ranks * sizeof(double);
    round->records[side] = bench_share(record_bytes(round));
    const struct bench_job job = {round, side, round->records[side], bench_share(vote_bytes)};
    pthread_barrierattr_t shared;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&job.record->barrier, &shared, (unsigned)round->ranks);
    pthread_barrierattr_destroy(&shared);

    struct crew crew;
    crew_open(&crew, round->mode == BENCH_THREADS || round->machine->courier ? 1 : round->ranks,
              (const int[]){0});
    for (int member = 0; member < crew.size; member++)
        if (crew_fork(&crew, member))
            run_process(&job, library, rank_of(round, member));
    bool hearsay = false;
    char *fault = watch(&job, &crew, &hearsay);
    crew_close(&crew);
    const bool succeeded = !fault;
    if (fault && (!hearsay || round->options->launcher.rank == 0))
        report_fault(&job, library, fault);
    free(fault);
    munmap(job.votes, vote_bytes);
    free(library);
    return succeeded;
}
