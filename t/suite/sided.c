/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Puts, signals and waits. Each rank has a window with a stripe for each sender, and a source
 * behind it. A run of puts is the same list on every rank, from which each predicts its window.
 */
#include "config.h"

#include "batch.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#ifdef HAVE_CUDA
#include "gpu.h"
#endif

enum {
    MOST_PUTS = 64,
    FILLER = 0x5a
};

struct put {
    int from, to;
    size_t source, offset, bytes; /* the offset is in the sender's stripe */
    bool joined;                  /* in one group with its rank's put before */
};

struct scene {
    enum memory kind;
    size_t stripe;
    uint64_t round;
    struct put puts[MOST_PUTS];
    int count;
    unsigned char *memory[MAX_RANKS], *stage[MAX_RANKS];
    ncclWindow_t windows[MAX_RANKS];
};

static size_t scene_window(const struct scene *scene)
{
    return (size_t)crew.team * scene->stripe;
}

static void scene_pattern(const struct scene *scene, int rank, size_t start, size_t bytes,
                          unsigned char *to)
{
    const uint64_t seed = mix(crew.seed + scene->round, (uint64_t)rank) | 1;
    for (size_t i = start; i < start + bytes; i++)
        *to++ = (unsigned char)(((i + 1) * seed ^ i << 43) >> 53);
}

/* The driver would copy host memory synchronously, which ranks that share a context must avoid. */
static void scene_copy(const struct scene *scene, const struct member *m, void *to,
                       const void *from)
{
    const size_t bytes = scene_window(scene) + scene->stripe;
    suite.backend->wait(m);
    if (scene->kind >= MEMORY_PINNED)
        backend_host.copy(m, to, from, bytes);
    else
        suite.backend->copy(m, to, from, bytes);
    suite.backend->wait(m);
}

static ncclResult_t member_wait(const struct member *m, int peer, int count)
{
    doing("waiting for %d signals of rank %d", count, peer);
    return ncclWaitSignal(1, &(ncclWaitSignalDesc_t){count, peer, 0, 0}, m->seats[0].comm,
                          m->streams[0]);
}

/* Empties the windows, and gives the sources new data. */
static void scene_load(struct scene *scene)
{
    scene->round++;
    FOR_MEMBERS (m) {
        unsigned char *stage = scene->stage[m->rank];
        memset(stage, FILLER, scene_window(scene));
        scene_pattern(scene, m->rank, 0, scene->stripe, stage + scene_window(scene));
        scene_copy(scene, m, scene->memory[m->rank], stage);
        /* ThreadSanitizer sees no order that passes through a peer, but it sees this one. */
        if (!suite.backend->gpu) {
            MUST(ncclSignal(m->rank, 0, 0, 0, m->seats[0].comm, NULL));
            MUST(member_wait(m, m->rank, 1));
        }
    }
    crew_barrier();
}

static struct scene *scene_open(enum memory kind, size_t stripe)
{
    struct scene *scene = allocate(sizeof(*scene));
    *scene = (struct scene){.kind = kind, .stripe = stripe};
    const size_t bytes = scene_window(scene) + stripe;
    crew_barrier();
    FOR_MEMBERS (m) {
        scene->memory[m->rank] = suite.backend->allocate(m, kind, bytes);
        scene->stage[m->rank] = suite.backend->allocate(m, MEMORY_PINNED, bytes);
    }
    doing("registering a window");
    crew_group_start();
    FOR_MEMBERS (m)
        MUST(ncclCommWindowRegister(m->seats[0].comm, scene->memory[m->rank], scene_window(scene),
                                    &scene->windows[m->rank], NCCL_WIN_COLL_SYMMETRIC));
    crew_group_end();
    scene_load(scene);
    return scene;
}

static void scene_close(struct scene *scene)
{
    crew_barrier();
    FOR_MEMBERS (m) {
        if (m->seats[0].comm)
            MUST(ncclCommWindowDeregister(m->seats[0].comm, scene->windows[m->rank]));
        suite.backend->release(m, scene->kind, scene->memory[m->rank]);
        suite.backend->release(m, MEMORY_PINNED, scene->stage[m->rank]);
    }
    crew_barrier();
    free(scene);
}

static ncclResult_t scene_put(const struct scene *scene, const struct member *m, struct put put)
{
    const bool wide = put.bytes % 4 == 0;
    return ncclPutSignal(scene->memory[m->rank] + scene_window(scene) + put.source,
                         put.bytes / (wide ? 4 : 1), wide ? ncclFloat32 : ncclUint8, put.to,
                         scene->windows[m->rank], (size_t)m->rank * scene->stripe + put.offset, 0,
                         0, 0, m->seats[0].comm, m->streams[0]);
}

static void scene_issue_puts(const struct scene *scene)
{
    doing("issuing %d puts", scene->count);
    FOR_MEMBERS (m) {
        MUST(ncclGroupStart());
        for (const struct put *put = scene->puts; put < scene->puts + scene->count; put++) {
            if (put->from == m->rank && !put->joined) {
                MUST(ncclGroupEnd());
                MUST(ncclGroupStart());
            }
            if (put->from == m->rank)
                MUST(scene_put(scene, m, *put));
        }
        MUST(ncclGroupEnd());
    }
}

static void scene_issue_waits(const struct scene *scene)
{
    doing("waiting for its part of %d puts", scene->count);
    FOR_MEMBERS (m) {
        ncclWaitSignalDesc_t waits[MAX_RANKS] = {{0}};
        int count = 0;
        for (int peer = 0; peer < crew.team; peer++) {
            waits[count].peer = peer;
            for (int i = 0; i < scene->count; i++)
                waits[count].opCnt += scene->puts[i].from == peer && scene->puts[i].to == m->rank;
            count += waits[count].opCnt > 0;
        }
        if (count)
            MUST(ncclWaitSignal(count, waits, m->seats[0].comm, m->streams[0]));
    }
}

static void scene_check_member(const struct scene *scene, const struct member *m)
{
    const size_t bytes = scene_window(scene) + scene->stripe;
    const unsigned char *got = scene->stage[m->rank];
    unsigned char *expected = allocate(bytes);
    memset(expected, FILLER, scene_window(scene));
    scene_pattern(scene, m->rank, 0, scene->stripe, expected + scene_window(scene));
    for (const struct put *put = scene->puts; put < scene->puts + scene->count; put++) {
        if (put->to == m->rank)
            scene_pattern(scene, put->from, put->source, put->bytes,
                          expected + (size_t)put->from * scene->stripe + put->offset);
    }
    scene_copy(scene, m, scene->stage[m->rank], scene->memory[m->rank]);
    if (memcmp(got, expected, bytes) != 0) {
        size_t at = 0;
        while (got[at] == expected[at])
            at++;
        fail("rank %d has %#x, not %#x, at byte %zu of stripe %zu", m->rank, got[at], expected[at],
             at % scene->stripe, at / scene->stripe);
    }
    free(expected);
}

static void scene_check(const struct scene *scene)
{
    FOR_MEMBERS (m)
        scene_check_member(scene, m);
    crew_barrier();
}

/* A sender's puts overlap, so their order shows. Some are to the sender itself, and some empty. */
static void scene_draw(struct scene *scene, int count)
{
    scene->count = count;
    for (int i = 0; i < count; i++) {
        const uint64_t dice = mix(crew.seed + scene->round, (uint64_t)i);
        const size_t unit = dice & 1 ? 16 : 1;
        const size_t most = dice >> 1 & 1 ? scene->stripe : scene->stripe >> (dice >> 2) % 21;
        const size_t bytes = mix(dice, 0) % (most + 1) / unit * unit;
        const size_t room = scene->stripe - bytes + 1;
        scene->puts[i] = (struct put){(int)(mix(dice, 1) % (uint64_t)crew.team),
                                      (int)(mix(dice, 2) % (uint64_t)crew.team),
                                      mix(dice, 3) % room / unit * unit,
                                      mix(dice, 4) % room / unit * unit,
                                      bytes,
                                      (dice >> 40) % 3 > 0};
    }
}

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
        scene->puts[scene->count++] = (struct put){rank, 1 - rank, 0, 0, scene->stripe, false};
        scene->puts[scene->count++] = (struct put){rank, 1 - rank, 3, MIB, 300 * KIB, false};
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
static void case_relay(int unused)
{
    (void)unused;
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
static void case_with_collectives(int unused)
{
    (void)unused;
    struct scene *scene = scene_open(MEMORY_PLAIN, 300 * KIB);
    struct batch *batch = batch_create();
    batch_add(batch, (struct op){.kind = ALL_GATHER, .blocks = PACKED, .count = 70});
    batch_add(batch, (struct op){.type = ncclFloat32, .count = 70000});
    batch_load(batch);
    scene->puts[scene->count++] = (struct put){0, 1, 0, 0, scene->stripe, false};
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
static void case_windows(int unused)
{
    (void)unused;
    struct scene *scene = scene_open(MEMORY_PLAIN, 64 * KIB);
    ncclWindow_t windows[MAX_RANKS][2] = {{NULL}};
    MUST(ncclGroupStart());
    FOR_MEMBERS (m)
        for (int i = 0; i < 2; i++)
            MUST(ncclCommWindowRegister(m->seats[0].comm, scene->memory[m->rank] + i * KIB,
                                        (size_t)(100 + m->rank), &windows[m->rank][i], 0));
    MUST(ncclGroupEnd());
    for (int i = 0; i < 2; i++)
        scene->puts[scene->count++] = (struct put){0, 1, 0, i * KIB + 1, 100, false};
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

static double clock_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static void member_signal(const struct member *m, int index, int context)
{
    MUST(ncclSignal(1, index, context, 0, m->seats[0].comm, m->streams[0]));
    suite.backend->wait(m);
}

/* With no window. A wait takes just its count, and only of its own index and context. */
static void case_counts(int unused)
{
    (void)unused;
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
        const double start = clock_seconds();
        crew_signal();
        MUST(ncclWaitSignal(1, waits + 1, m->seats[0].comm, m->streams[0]));
        suite.backend->wait(m);
        EXPECT(clock_seconds() - start >= 0.15);
        MUST(ncclWaitSignal(2, waits + 2, m->seats[0].comm, m->streams[0]));
        suite.backend->wait(m);
    }
    crew_barrier();
}

#define BAD(call, words) REFUSED(call, ncclInvalidArgument, words)

static void arguments_check(const struct member *m, void *buffer, ncclWindow_t window)
{
    ncclComm_t comm = m->seats[0].comm;
    cudaStream_t stream = m->streams[0];
    ncclWaitSignalDesc_t waits[] = {{1, 0, 0, 0}, {1, crew.team, 0, 0}, {0, 0, 0, 0}, {1, 0, 1, 0}};
    ncclWindow_t other = (ncclWindow_t)waits;
    BAD(ncclPutSignal(NULL, 1, ncclInt8, 0, window, 0, 0, 0, 0, comm, stream), "localbuff");
    BAD(ncclPutSignal(buffer, 1, ncclNumTypes, 0, window, 0, 0, 0, 0, comm, stream), "datatype");
    BAD(ncclPutSignal(buffer, 1, ncclInt8, -1, window, 0, 0, 0, 0, comm, stream), "peer");
    BAD(ncclPutSignal(buffer, 1, ncclInt8, 0, NULL, 0, 0, 0, 0, comm, stream), "peerWin");
    BAD(ncclPutSignal(buffer, 1, ncclInt8, 0, other, 0, 0, 0, 0, comm, stream), "peerWin");
    BAD(ncclPutSignal(buffer, 2, ncclInt8, 0, window, SIZE_MAX, 0, 0, 0, comm, stream), "window");
    BAD(ncclPutSignal(buffer, SIZE_MAX / 4 + 2, ncclInt32, 0, window, 0, 0, 0, 0, comm, stream),
        "count");
    BAD(ncclPutSignal(buffer, 1, ncclInt8, 0, window, 0, 0, 0, 0, NULL, stream), "comm");
    BAD(ncclSignal(0, 1, 0, 0, comm, stream), "sigIdx numRmaSig");
    BAD(ncclSignal(0, 0, 1, 0, comm, stream), "ctx numRmaCtx");
    BAD(ncclSignal(0, 0, 0, 1, comm, stream), "flags");
    BAD(ncclWaitSignal(0, waits, comm, stream), "nDesc");
    BAD(ncclWaitSignal(1, NULL, comm, stream), "signalDescs");
    BAD(ncclWaitSignal(2, waits, comm, stream), "peer");
    BAD(ncclWaitSignal(1, waits + 2, comm, stream), "opCnt");
    BAD(ncclWaitSignal(1, waits + 3, comm, stream), "sigIdx");
    BAD(ncclWinGetUserPtr(comm, other, &buffer), "win");
    BAD(ncclWinGetUserPtr(comm, window, NULL), "outUserPtr");
    BAD(ncclCommWindowRegister(comm, buffer, 64, &other, 16), "winFlags");
    RETURNS(ncclCommWindowDeregister(comm, (ncclWindow_t)waits), ncclInvalidUsage);
}

static void case_arguments(int unused)
{
    (void)unused;
    /* A process has one last error, so only one thread makes mistakes. */
    const struct member *m = crew.members;
    if (crew.index == 0)
        REFUSED(ncclSignal(0, 0, 0, 0, m->seats[0].comm, m->streams[0]), ncclInvalidUsage,
                "ncclCommWindowRegister");
    struct scene *scene = scene_open(MEMORY_PLAIN, KIB);
    if (crew.index == 0)
        arguments_check(m, scene->memory[m->rank], scene->windows[m->rank]);
    scene_draw(scene, 8);
    scene_issue_puts(scene);
    scene_issue_waits(scene);
    scene_check(scene);
    scene_close(scene);
}

/* The bytes of ncclCommProperties_t, as programs of two releases have it. */
static void case_properties(int unused)
{
    (void)unused;
    ncclResult_t (*query)(ncclComm_t, void *);
    *(void **)&query = dlsym(RTLD_DEFAULT, "ncclCommQueryProperties");
    FOR_MEMBERS (m) {
        for (size_t size = 40; size <= 152; size += 112) {
            const unsigned head[] = {0xcafebeef, size > 40 ? 23203 : 22902};
            int words[40];
            memset(words, 1, sizeof(words));
            REFUSED(query(m->seats[0].comm, words), ncclInvalidUsage, "props");
            memcpy(words, &size, sizeof(size));
            memcpy(words + 2, head, sizeof(head));
            MUST(query(m->seats[0].comm, words));
            EXPECT(words[4] == m->rank && words[5] == crew.team && words[6] == m->device);
            EXPECT(words[7] == m->device || !suite.backend->modelled);
            /* No device-side API, multimem or GIN; then hostRmaSupport; then no feature either. */
            EXPECT(words[8] == 0 && words[9] == 0 && words[size / 4] == 0x01010101);
            EXPECT(size == 40 || ((unsigned char *)words)[44] == 1);
            for (size_t i = 16; i < size / 4; i++)
                EXPECT(words[i] == 0);
        }
    }
}

/* How a call ends. A GPU rank learns of a failure by polling, while its stream is held. */
static ncclResult_t member_outcome(const struct member *m, ncclResult_t result)
{
    const bool polls = suite.backend->gpu && result == ncclSuccess;
    while (polls && (result = comm_poll(m->seats[0].comm)) == ncclSuccess)
        sleep_ms(1);
    EXPECT(!polls || suite.backend->busy(m));
    return result;
}

static void member_abort(struct member *m)
{
    doing("aborting");
    MUST(ncclCommAbort(m->seats[0].comm));
    m->seats[0].comm = NULL;
    suite.backend->wait(m);
}

/* What rank 0 has put before it left still counts. */
static void case_peer_leaves(int killed)
{
    struct scene *scene = scene_open(MEMORY_PLAIN, 300 * KIB);
    scene->puts[scene->count++] = (struct put){0, 1, 0, 0, scene->stripe, false};
    scene_issue_puts(scene);
    FOR_MEMBERS (m) {
        if (m->rank == 0) {
            suite.backend->wait(m);
            if (killed)
                crew_expect_death();
            else
                team_leave();
            crew_signal();
            if (killed)
                raise(SIGKILL);
            continue;
        }
        crew_await(1);
        scene_issue_waits(scene);
        scene_check_member(scene, m);
        REFUSED(member_outcome(m, member_wait(m, 0, 1)), ncclRemoteError, "ncclWaitSignal rank 0");
        MUST(ncclCommWindowDeregister(m->seats[0].comm, scene->windows[1]));
        member_abort(m);
    }
    if (killed)
        free(scene);
    else
        scene_close(scene);
}

enum {
    ABORTS,
    DEREGISTERS
};

/* Rank 1 takes its memory back, and only then does rank 0 put. */
static void case_withdrawn(int how)
{
    struct scene *scene = scene_open(MEMORY_PLAIN, 300 * KIB);
    FOR_MEMBERS (m) {
        ncclComm_t comm = m->seats[0].comm;
        if (m->rank == 0) {
            crew_await(1);
            const ncclResult_t result =
                scene_put(scene, m, (struct put){0, 1, 0, 0, scene->stripe, false});
            REFUSED(member_outcome(m, result), how == ABORTS ? ncclRemoteError : ncclInvalidUsage,
                    how == ABORTS ? "ncclPutSignal rank 1" : "ncclPutSignal deregistered");
            member_abort(m);
            crew_signal();
            continue;
        }
        if (how == ABORTS)
            member_abort(m);
        else
            MUST(ncclCommWindowDeregister(comm, scene->windows[1]));
        crew_signal();
        crew_await(2);
        scene_check_member(scene, m);
        if (how == DEREGISTERS) {
            REFUSED(comm_poll(comm), ncclInvalidUsage, "deregistered");
            member_abort(m);
        }
    }
    scene_close(scene);
}

static void *watchdog_run(void *comm)
{
    sleep_ms(50);
    MUST(ncclCommAbort(comm));
    return NULL;
}

static void case_abort_wait(int unused)
{
    (void)unused;
    struct scene *scene = scene_open(MEMORY_PLAIN, KIB);
    FOR_MEMBERS (m) {
        pthread_t watchdog;
        if (m->rank > 0)
            continue;
        if (suite.backend->gpu)
            MUST(member_wait(m, 1, 1));
        if (pthread_create(&watchdog, NULL, watchdog_run, m->seats[0].comm))
            give_up("cannot start a thread");
        if (!suite.backend->gpu)
            EXPECT(member_wait(m, 1, 1) != ncclSuccess);
        suite.backend->wait(m);
        pthread_join(watchdog, NULL);
        m->seats[0].comm = NULL;
    }
    scene_close(scene);
}

/* Signals and data that no wait has taken outlast the suspension. */
static void case_suspended(int unused)
{
    (void)unused;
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
static void case_graph(int unused)
{
    (void)unused;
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
        scene->puts[scene->count++] = (struct put){0, 1, 0, 0, 256 * KIB, false};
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
    case_add((struct test_case){.run = case_arguments, .ranks = 2}, "sided/arguments");
    case_add((struct test_case){.run = case_properties, .ranks = 2}, "sided/properties");
    case_add((struct test_case){.run = case_suspended, .ranks = 2}, "sided/suspended");
    case_add((struct test_case){case_peer_leaves, false, 2, NEEDS_THREADS, "", ""},
             "sided/peer-leaves");
    case_add((struct test_case){case_peer_leaves, true, 2, NEEDS_PROCESSES | FATAL, "", ""},
             "fatal/sided-peer-killed");
    case_add((struct test_case){case_withdrawn, ABORTS, 2, NEEDS_THREADS, "", ""},
             "sided/target-aborts");
    case_add((struct test_case){case_withdrawn, DEREGISTERS, 2, NEEDS_THREADS, "", ""},
             "sided/target-deregisters");
    case_add((struct test_case){case_abort_wait, 0, 2, NEEDS_THREADS, "", ""}, "sided/abort-wait");
#ifdef HAVE_CUDA
    case_add((struct test_case){.run = case_graph, .ranks = 3, .traits = NEEDS_GPU}, "sided/graph");
    for (int memory = MEMORY_PLAIN; memory <= MEMORY_LIBRARY; memory++)
        case_add((struct test_case){case_direct, memory, 2, NEEDS_GPU, "", ""}, "sided/direct-%s",
                 names[memory]);
    case_add((struct test_case){case_crossing, MEMORY_POOL, 2, NEEDS_GPU, "", ""},
             "sided/crossing-unmapped");
#endif
}
