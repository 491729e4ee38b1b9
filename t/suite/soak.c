/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Random operations for a given time, with ranks that are late on the host and on the GPU.
 *
 * An era has its own communicators and kind of memory, and a few batches. A batch is cut into
 * stretches, some of which become graphs, and is run a few times on new inputs. All of it follows
 * from the seed, so a shorter soak is the start of a longer one.
 */
#include "config.h"

#include <pthread.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "failure.h"
#include "gpu.h"

enum {
    BATCHES_IN_AN_ERA = 12,
    MOST_STRETCHES = 4,
    MOST_STEPS = 16, /* in a stretch */
    MOST_PASSES = 4,
    SHARED_BLOCKS = 96,      /* what all ranks and communicators may have together, on one GPU */
    LONGEST_DELAY_BITS = 21, /* of nanoseconds */
};

struct stretch {
    int first, end;
    bool captured;
    bool forked; /* a graph has branches on other streams */
    struct graphs graphs;
};

struct soak {
    uint64_t state; /* the same on every thread */
    uint64_t own;   /* for this thread's delays */
    bool on_gpus;
    int seats;
    unsigned lateness; /* one group or graph in this many is delayed; 0 for none */
    struct batch *batch;
    struct stretch stretches[MOST_STRETCHES];
    int stretch_count;
    CUfunction naps[MAX_RANKS];
    void *handles[MAX_RANKS];
    uint64_t operations, captured, registered, bytes, delays;
};

extern const char suite_fatbin[];

/*
 * Threads of one context that launch at the same moment can be given one hardware queue. The
 * library keeps its own launches apart, so only ours need this for themselves.
 */
static pthread_rwlock_t launching = PTHREAD_RWLOCK_INITIALIZER;
static void *nap_library;

static void nap_library_load(void)
{
    CUDA(cu.library_load(&nap_library, suite_fatbin, NULL, NULL, 0, NULL, NULL, 0));
}

static void naps_load(struct soak *soak)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, nap_library_load);
    FOR_MEMBERS (m) {
        void *kernel = NULL;
        suite.backend->select(m);
        CUDA(cu.library_kernel(&kernel, nap_library, "suite_nap"));
        CUDA(cu.kernel_function(&soak->naps[m->rank], kernel));
    }
}

static void nap_launch(const struct soak *soak, const struct member *m, int stream, uint64_t time)
{
    const CUlaunchConfig config = {1, 1, 1, 1, 1, 1, .hStream = m->streams[stream]};
    suite.backend->select(m);
    pthread_rwlock_wrlock(&launching);
    const CUresult launched =
        cu.cuLaunchKernelEx(&config, soak->naps[m->rank], (void *[]){&time}, NULL);
    pthread_rwlock_unlock(&launching);
    CUDA(launched);
}

/* Every power of two is as likely, so that a delay can fall inside any step of a protocol. */
static uint64_t soak_delay(struct soak *soak)
{
    if (!soak->lateness || random_roll(&soak->own, soak->lateness))
        return 0;
    soak->delays++;
    return 1 + random_roll(&soak->own, 2U << (8 + random_roll(&soak->own, LONGEST_DELAY_BITS - 8)));
}

static void soak_delay_gpus(struct soak *soak, int stream)
{
    FOR_MEMBERS (m) {
        const uint64_t time = soak->on_gpus ? soak_delay(soak) : 0;
        if (time)
            nap_launch(soak, m, stream, time);
    }
}

static void soak_delay_host(struct soak *soak)
{
    const uint64_t time = soak_delay(soak);
    if (time)
        nanosleep(&(struct timespec){.tv_nsec = (long)time}, NULL);
}

/* A branch with a kernel of ours would need a hardware queue of its own. */
static void stretch_issue(struct soak *soak, const struct stretch *stretch)
{
    const struct batch *batch = soak->batch;
    for (int first = stretch->first, next; first < stretch->end; first = next) {
        next = batch_group_end(batch, first, stretch->end);
        if (!stretch->captured)
            soak_delay_host(soak);
        if (!stretch->forked)
            soak_delay_gpus(soak, batch->ops[first].stream);
        pthread_rwlock_rdlock(&launching);
        batch_issue(batch, first, next);
        pthread_rwlock_unlock(&launching);
    }
}

static void stretch_run(struct soak *soak, const struct stretch *stretch)
{
    if (!stretch->captured) {
        stretch_issue(soak, stretch);
        return;
    }
    const int stream = (int)random_roll(&soak->own, STREAMS);
    soak_delay_host(soak);
    soak_delay_gpus(soak, stream);
    pthread_rwlock_wrlock(&launching);
    graphs_launch(&stretch->graphs, stream);
    pthread_rwlock_unlock(&launching);
    soak->captured += (uint64_t)(stretch->end - stretch->first);
}

/* Graphs of two communicators could run their branches in another order on each rank. */
static void stretch_plan(struct soak *soak, struct stretch *stretch, bool graphs)
{
    struct batch *batch = soak->batch;
    *stretch = (struct stretch){.first = batch->count};
    stretch->captured = graphs && random_roll(&soak->state, 2);
    stretch->forked = stretch->captured && random_roll(&soak->state, 3) == 0;
    const bool one_stream = random_roll(&soak->state, 2) || (stretch->captured && !stretch->forked);
    /* Large buffers cost time to predict and to copy, and far more on the test driver. */
    const bool modelled = suite.backend->modelled;
    const size_t heaviest = modelled ? MIB : 32 * MIB;
    struct random_sizes sizes = {.odds = 8, .bits = modelled ? 18 : 22};
    if (random_roll(&soak->state, 4) == 0)
        sizes = (struct random_sizes){.odds = 2, .bits = modelled ? 20 : 25};
    unsigned steps = 1 + random_roll(&soak->state, MOST_STEPS);
    do
        random_step(batch, &soak->state, soak->seats, sizes);
    while (--steps && batch->weight < heaviest);
    stretch->end = batch->count;
    for (int i = stretch->first; one_stream && i < stretch->end; i++)
        batch->ops[i].stream = batch->ops[i].repeats = 0;
}

/* Most often all ranks register, as only then do calls go direct. */
static bool soak_lend(struct soak *soak)
{
    const unsigned form = random_roll(&soak->state, 4);
    FOR_MEMBERS (m)
        if (form > 1 || (form == 1 && random_roll(&soak->own, 2)))
            MUST(ncclCommRegister(m->seats[0].comm, m->arena.memory, m->arena.size,
                                  &soak->handles[m->rank]));
    crew_barrier();
    return form > 1;
}

/* Each rank that has registered does it with a chance of one in so many. */
static void soak_recall(struct soak *soak, unsigned odds)
{
    FOR_MEMBERS (m) {
        if (random_roll(&soak->own, odds) || !soak->handles[m->rank])
            continue;
        MUST(ncclCommDeregister(m->seats[0].comm, soak->handles[m->rank]));
        soak->handles[m->rank] = NULL;
    }
}

static void soak_pass(struct soak *soak, bool registered)
{
    static const unsigned latenesses[] = {0, 4, 16, 64};
    struct batch *batch = soak->batch;
    soak->lateness = latenesses[random_roll(&soak->state, LENGTH(latenesses))];
    for (int i = 0; i < soak->stretch_count; i++) {
        stretch_run(soak, &soak->stretches[i]);
        soak_recall(soak, 16 * (unsigned)crew.team);
    }
    batch_check(batch);
    soak->operations += (uint64_t)batch->count;
    soak->registered += registered ? (uint64_t)batch->count : 0;
    soak->bytes += batch->weight;
}

static void soak_batch(struct soak *soak, bool graphs)
{
    struct batch *batch = soak->batch;
    soak->stretch_count = 1 + (int)random_roll(&soak->state, MOST_STRETCHES);
    for (int i = 0; i < soak->stretch_count; i++)
        stretch_plan(soak, &soak->stretches[i], graphs);
    batch->nested = random_roll(&soak->state, 8) == 0;
    batch_load(batch);
    const bool registered = soak_lend(soak);
    for (struct stretch *s = soak->stretches; s < soak->stretches + soak->stretch_count; s++) {
        if (!s->captured)
            continue;
        graphs_begin(s->forked);
        stretch_issue(soak, s);
        s->graphs = graphs_end(s->forked);
    }
    for (unsigned passes = 1 + random_roll(&soak->state, MOST_PASSES); passes; passes--) {
        soak_pass(soak, registered);
        batch->round++;
        if (passes > 1)
            batch_load(batch);
    }
    for (int i = 0; i < soak->stretch_count; i++)
        if (soak->stretches[i].captured)
            graphs_destroy(&soak->stretches[i].graphs);
    crew_barrier();
    soak_recall(soak, 1);
    batch->count = 0;
    batch->weight = 0;
}

/* The number of blocks moves the sizes at which the protocol changes. */
static void soak_join(struct soak *soak)
{
    static const enum memory memories[] = {MEMORY_PLAIN,   MEMORY_PLAIN,   MEMORY_PLAIN,
                                           MEMORY_LIBRARY, MEMORY_LIBRARY, MEMORY_POOL};
    soak->seats = random_roll(&soak->state, 4) ? 1 : SEATS;
    const unsigned most = SHARED_BLOCKS / (unsigned)(soak->seats * crew.team);
    for (int seat = 0; seat < soak->seats; seat++) {
        ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
        if (soak->seats > 1 || random_roll(&soak->state, 2))
            config.maxCTAs = 1 + (int)random_roll(&soak->state, most ? most : 1);
        team_join(seat, &config);
    }
    const enum memory memory = memories[random_roll(&soak->state, LENGTH(memories))];
    FOR_MEMBERS (m)
        m->memory = soak->on_gpus ? memory : MEMORY_PLAIN;
}

/* Returns whether time is left. A communicator that was never captured launches in its own way. */
static bool soak_era(struct soak *soak, long end)
{
    soak_join(soak);
    const unsigned first_graph = random_roll(&soak->state, 3) ? 0 : BATCHES_IN_AN_ERA / 2;
    bool over = false;
    for (unsigned i = 0; i < BATCHES_IN_AN_ERA && !over; i++) {
        soak_batch(soak, soak->on_gpus && soak->seats == 1 && i >= first_graph);
        over = crew_any(clock_ms() >= end || case_has_failed());
    }
    team_leave();
    crew_barrier();
    return !over;
}

static void case_soak(int)
{
    const struct seat team = seat_among(0, crew.team, false);
    struct soak soak = {.state = crew.seed,
                        .own = mix(crew.seed, (uint64_t)crew.index),
                        .on_gpus = layout_on_gpu(0) && !seat_mixes_kinds(&team),
                        .batch = batch_create()};
    if (soak.on_gpus)
        naps_load(&soak);
    const long end = clock_ms() + (long)suite.soak_ms;
    unsigned eras = 1;
    while (soak_era(&soak, end))
        eras++;
    batch_destroy(soak.batch);
    if (crew.index == 0)
        dprintf(STDOUT_FILENO,
                "%ju operations on %ju MiB in %u eras: %ju in graphs, %ju in registered batches; "
                "%ju delays on the first thread\n",
                (uintmax_t)soak.operations, (uintmax_t)soak.bytes / MIB, eras,
                (uintmax_t)soak.captured, (uintmax_t)soak.registered, (uintmax_t)soak.delays);
}

void soak_register(void)
{
    case_add((struct test_case){.run = case_soak, .traits = ON_REQUEST | NO_COMM}, "soak");
}
