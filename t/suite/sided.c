/* SPDX-License-Identifier: BSD-3-Clause */
/* Puts, signals and waits. */
#include "config.h"

#include "scene.h"

#include <string.h>

#ifdef HAVE_CUDA
#include "gpu.h"
#endif

static void case_random(int memory)
{
    struct scene *scene = scene_open(memory, 600 * KIB);
    for (unsigned round = 0; round < 1 + 6 / suite.thinning; round++) {
        scene_draw(scene, round % 2 ? MOST_PUTS : MOST_PUTS / 2);
        scene_issue_puts(scene);
        scene_issue_waits(scene);
        scene_check(scene);
        scene_load(scene);
    }
    scene_close(scene);
}

/* Every put ends before any rank waits, and is more than a rank's working memory holds. */
static void case_crossing(int memory)
{
    struct scene *scene = scene_open(memory, 5 * MIB + 48);
    for (int rank = 0; rank < 2; rank++) {
        scene->puts[scene->count++] = (struct put){rank, 1 - rank, .bytes = scene->stripe};
        scene->puts[scene->count++] = (struct put){rank, 1 - rank, 3, MIB, .bytes = 300 * KIB};
    }
    scene_issue_puts(scene);
    FOR_MEMBERS (m)
        suite.backend->wait(m);
    crew_barrier();
    scene_issue_waits(scene);
    scene_check(scene);
    scene_close(scene);
}

/* Rank 0's data goes round the ranks. In each one's group, the put follows the wait. */
static void case_relay(int)
{
    struct scene *scene = scene_open(MEMORY_LIBRARY, 300 * KIB);
    MUST(ncclGroupStart());
    FOR_MEMBERS (m) {
        const int next = (m->rank + 1) % crew.team;
        const size_t from = m->rank ? 0 : scene_window(scene);
        if (m->rank > 0)
            MUST(member_wait(m, m->rank - 1, 1));
        MUST(ncclPutSignal(scene->memory[m->rank] + from, scene->stripe, ncclInt8, next,
                           scene->windows[m->rank], 0, 0, 0, 0, m->seats[0].comm, m->streams[0]));
        if (m->rank == 0)
            MUST(member_wait(m, crew.team - 1, 1));
    }
    MUST(ncclGroupEnd());
    for (; scene->count < crew.team; scene->count++)
        scene->puts[scene->count] = (struct put){.to = scene->count, .bytes = scene->stripe};
    scene_check(scene);
    scene_close(scene);
}

/* Rank 1 joins the collectives only once it has the put, which its peers' groups name last. */
static void case_with_collectives(int)
{
    struct scene *scene = scene_open(MEMORY_PLAIN, 300 * KIB);
    struct batch *batch = batch_create();
    batch_add(batch, (struct op){.kind = ALL_GATHER, .blocks = PACKED, .count = 70});
    batch_add(batch, (struct op){.type = ncclFloat32, .count = 70000});
    batch_load(batch);
    scene->puts[scene->count++] = (struct put){.to = 1, .bytes = scene->stripe};
    if (crew.index == 1)
        scene_issue_waits(scene);
    MUST(ncclGroupStart());
    batch_issue(batch, 0, batch->count);
    scene_issue_puts(scene);
    MUST(ncclGroupEnd());
    batch_check(batch);
    scene_check(scene);
    batch_destroy(batch);
    scene_close(scene);
}

/* Two windows that are registered in one group, of sizes that differ from rank to rank. */
static void case_windows(int)
{
    struct scene *scene = scene_open(MEMORY_PLAIN, 64 * KIB);
    ncclWindow_t windows[MAX_RANKS][2] = {{NULL}};
    MUST(ncclGroupStart());
    FOR_MEMBERS (m)
        for (int i = 0; i < 2; i++)
            MUST(ncclCommWindowRegister(m->seats[0].comm, scene->memory[m->rank] + i * KIB,
                                        (size_t)(100 + m->rank), &windows[m->rank][i], 0));
    MUST(ncclGroupEnd());
    for (int i = 0; i < 2; i++)
        scene->puts[scene->count++] = (struct put){.to = 1, .offset = i * KIB + 1, .bytes = 100};
    FOR_MEMBERS (m) {
        ncclComm_t comm = m->seats[0].comm;
        const unsigned char *source = scene->memory[m->rank] + scene_window(scene);
        void *base = NULL;
        MUST(ncclWinGetUserPtr(comm, windows[m->rank][1], &base));
        EXPECT(base == scene->memory[m->rank] + KIB);
        for (int i = 0; i < 2 && m->rank == 0; i++)
            MUST(ncclPutSignal(source, 100, ncclInt8, 1, windows[0][i], 1, 0, 0, 0, comm,
                               m->streams[0]));
        if (m->rank == 1)
            REFUSED(ncclPutSignal(source, 100, ncclInt8, 0, windows[m->rank][0], 1, 0, 0, 0, comm,
                                  m->streams[0]),
                    ncclInvalidArgument, "peerWinOffset 100");
    }
    scene_issue_waits(scene);
    scene_check(scene);
    FOR_MEMBERS (m)
        for (int i = 0; i < 2; i++)
            MUST(ncclCommWindowDeregister(m->seats[0].comm, windows[m->rank][i]));
    scene_close(scene);
}

static void member_signal(const struct member *m, int index, int context)
{
    MUST(ncclSignal(1, index, context, 0, m->seats[0].comm, m->streams[0]));
    suite.backend->wait(m);
}

/* With no window. A wait takes just its count, and only of its own index and context. */
static void case_counts(int)
{
    union {
        ncclConfig_t config;
        int words[30];
    } newer = {NCCL_CONFIG_INITIALIZER};
    for (size_t i = sizeof(ncclConfig_t) / sizeof(int); i < LENGTH(newer.words); i++)
        newer.words[i] = NCCL_CONFIG_UNDEF_INT;
    newer.config.size = sizeof(newer.words);
    newer.config.version = 23203;
    newer.words[84 / 4] = 2;  /* numRmaCtx */
    newer.words[100 / 4] = 3; /* numRmaSig */
    newer.words[104 / 4] = 1; /* rmaEagerInit */
    team_join(0, &newer.config);
    ncclWaitSignalDesc_t waits[] = {{2, 0, 2, 1}, {1, 0, 2, 1}, {1, 0, 2, 0}, {1, 0, 1, 1}};
    FOR_MEMBERS (m) {
        if (m->rank == 0) {
            member_signal(m, 2, 0);
            member_signal(m, 1, 1);
            member_signal(m, 2, 1);
            member_signal(m, 2, 1);
            crew_await(1);
            sleep_ms(150);
            member_signal(m, 2, 1);
            continue;
        }
        MUST(ncclWaitSignal(1, waits, m->seats[0].comm, m->streams[0]));
        suite.backend->wait(m);
        const long start = clock_ms();
        crew_signal();
        MUST(ncclWaitSignal(1, waits + 1, m->seats[0].comm, m->streams[0]));
        suite.backend->wait(m);
        EXPECT(clock_ms() - start >= 150);
        MUST(ncclWaitSignal(2, waits + 2, m->seats[0].comm, m->streams[0]));
        suite.backend->wait(m);
    }
    crew_barrier();
}

/* Signals and data that no wait has taken outlast the suspension. */
static void case_suspended(int)
{
    struct scene *scene = scene_open(MEMORY_LIBRARY, 300 * KIB);
    scene_draw(scene, 8);
    scene_issue_puts(scene);
    team_suspend(0);
    team_resume(0);
    scene_issue_waits(scene);
    scene_check(scene);
    scene_close(scene);
}

#ifdef HAVE_CUDA
static void case_graph(int)
{
    struct scene *scene = scene_open(MEMORY_LIBRARY, 300 * KIB);
    scene_draw(scene, 12);
    graphs_begin(false);
    scene_issue_puts(scene);
    scene_issue_waits(scene);
    const struct graphs graphs = graphs_end(false);
    for (int round = 0; round < 4; round++) {
        if (round == 2) {
            scene_issue_puts(scene);
            scene_issue_waits(scene);
        } else {
            graphs_launch(&graphs, round % STREAMS);
        }
        scene_check(scene);
        scene_load(scene);
    }
    graphs_destroy(&graphs);
    scene_close(scene);
}

/*
 * Rank 0 puts into memory that it cannot map, over and over and through two windows, and signals
 * far more often. Rank 1 makes no call meanwhile, and must not keep it all.
 */
static void case_flood(int)
{
    enum {
        SIGNALS = 8000
    };
    struct scene *scene = scene_open(MEMORY_POOL, 200 * KIB);
    const struct member *m = crew.members;
    if (crew.count)
        MUST(ncclCommWindowRegister(m->seats[0].comm, scene->memory[m->rank], scene_window(scene),
                                    &scene->aliases[m->rank], 0));
    scene_draw(scene, MOST_PUTS);
    for (struct put *put = scene->puts; put < scene->puts + scene->count; put++)
        *put = (struct put){
            0, 1, put->source, put->offset, put->bytes, true, (put - scene->puts) % 3 == 0};
    const long heap = process_heap();
    crew_barrier();
    for (int i = 0; i < SIGNALS / MOST_PUTS && crew.index == 0; i++) {
        if (i < 2)
            scene_issue_puts(scene);
        MUST(ncclGroupStart());
        for (int signal = 0; signal < MOST_PUTS; signal++)
            MUST(ncclSignal(1, 0, 0, 0, m->seats[0].comm, m->streams[0]));
        MUST(ncclGroupEnd());
        suite.backend->wait(m);
    }
    crew_barrier();
    if (crew.index == 1) {
        const long grown = process_heap() - heap;
        if (grown > 1500 * (long)KIB)
            fail("the target's heap has grown by %ld bytes", grown);
        MUST(member_wait(m, 0, SIGNALS + MOST_PUTS));
    }
    scene_issue_waits(scene);
    scene_check(scene);
    if (crew.count)
        MUST(ncclCommWindowDeregister(m->seats[0].comm, scene->aliases[m->rank]));
    scene_close(scene);
}

/* No kernel stages the data. With peer access, it is there before its target has made any call. */
static void case_direct(int memory)
{
    struct scene *scene = scene_open(memory, 300 * KIB);
    const char *path = "";
    ncclWindow_t sources[MAX_RANKS];
    crew_group_start();
    FOR_MEMBERS (m) {
        MUST(tuttiCommGetPath(m->seats[0].comm, &path));
        MUST(ncclCommWindowRegister(m->seats[0].comm, scene->memory[m->rank] + scene_window(scene),
                                    scene->stripe, &sources[m->rank], 0));
    }
    crew_group_end();
    const bool far = crew_any(strcmp(path, "verbs, GPUDirect") == 0);
    if (far || crew_any(strcmp(path, "peer access") == 0)) {
        const long long before = suite.backend->modelled ? gpu_counter("other_stores") : 0;
        scene->puts[scene->count++] = (struct put){.to = 1, .bytes = 256 * KIB};
        scene_issue_puts(scene);
        if (far)
            scene_issue_waits(scene);
        FOR_MEMBERS (m)
            suite.backend->wait(m);
        crew_barrier();
        EXPECT(!suite.backend->modelled || gpu_counter("other_stores") - before < 2000);
        scene_check(scene);
    } else {
        skip("the ranks have neither peer access nor GPUDirect");
    }
    FOR_MEMBERS (m)
        MUST(ncclCommWindowDeregister(m->seats[0].comm, sources[m->rank]));
    scene_close(scene);
}
#endif

void sided_register(void)
{
    static const char *const names[MEMORIES] = {"plain",   "ncclMemAlloc", "pool",
                                                "managed", "pinned",       "pageable"};
    for (int memory = 0; memory < MEMORIES; memory++) {
        /* Staging a pageable source synchronises, which ranks of one process may not survive. */
        const unsigned traits = (memory > MEMORY_LIBRARY ? NEEDS_GPU : 0) |
                                (memory == MEMORY_PAGEABLE ? NEEDS_PROCESSES : 0);
        case_add((struct test_case){.run = case_random, .parameter = memory, .traits = traits},
                 "sided/random-%s", names[memory]);
    }
    case_add((struct test_case){.run = case_random, .ranks = 1}, "sided/one-rank");
    case_add((struct test_case){.run = case_crossing, .ranks = 2}, "sided/crossing");
    case_add((struct test_case){.run = case_relay, .ranks = 3}, "sided/relay");
    case_add((struct test_case){.run = case_with_collectives, .traits = NEEDS_THREADS},
             "sided/with-collectives");
    case_add((struct test_case){.run = case_windows, .ranks = 2}, "sided/windows");
    case_add((struct test_case){.run = case_counts, .ranks = 2, .traits = NO_COMM | NEEDS_THREADS},
             "sided/counts");
    case_add((struct test_case){.run = case_suspended, .ranks = 2}, "sided/suspended");
#ifdef HAVE_CUDA
    case_add((struct test_case){.run = case_graph, .ranks = 3, .traits = NEEDS_GPU}, "sided/graph");
    for (int memory = MEMORY_PLAIN; memory <= MEMORY_LIBRARY; memory++)
        case_add((struct test_case){case_direct, memory, 2, NEEDS_GPU, "", ""}, "sided/direct-%s",
                 names[memory]);
    case_add((struct test_case){case_crossing, MEMORY_POOL, 2, NEEDS_GPU, "", ""},
             "sided/crossing-unmapped");
    case_add((struct test_case){case_flood, 0, 2, NEEDS_GPU | NEEDS_PROCESSES, "", ""},
             "sided/flood");
#endif
}
