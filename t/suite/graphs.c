/* SPDX-License-Identifier: BSD-3-Clause */
/* Calls captured in CUDA graphs. In most cases a capture is the communicator's first use. */
#include "config.h"

#include <pthread.h>
#include <signal.h>

#include "failure.h"
#include "gpu.h"

void graphs_begin(bool forked)
{
    FOR_MEMBERS (m) {
        suite.backend->select(m);
        CUDA(gpu.cuStreamBeginCapture(m->streams[0], CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
        for (int i = 1; forked && i < STREAMS; i++)
            gpu_stream_follow(m, m->streams[i], m->streams[0]);
    }
}

struct graphs graphs_end(bool forked)
{
    struct graphs graphs = {{NULL}};
    CUgraph captured[MAX_RANKS] = {NULL};
    FOR_MEMBERS (m) {
        for (int i = 1; forked && i < STREAMS; i++)
            gpu_stream_follow(m, m->streams[0], m->streams[i]);
        suite.backend->select(m);
        CUDA(gpu.cuStreamEndCapture(m->streams[0], &captured[m->rank]));
    }
    crew_barrier();
    /* The first launch would upload the graph, and could wait for a peer's kernel to do so. */
    FOR_MEMBERS (m) {
        suite.backend->select(m);
        CUDA(gpu.cuGraphInstantiateWithFlags(&graphs.of[m->rank], captured[m->rank], 0));
        CUDA(gpu.cuGraphDestroy(captured[m->rank]));
        CUDA(gpu.cuGraphUpload(graphs.of[m->rank], m->streams[0]));
        suite.backend->wait(m);
    }
    crew_barrier();
    return graphs;
}

struct graphs graphs_capture(const struct batch *batch, int first, int end, bool forked)
{
    graphs_begin(forked);
    batch_issue(batch, first, end);
    return graphs_end(forked);
}

void graphs_launch(const struct graphs *graphs, int stream)
{
    /* Threads of one context that launch at the same moment can be given one hardware queue. */
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    doing("launching a graph");
    FOR_MEMBERS (m) {
        suite.backend->select(m);
        pthread_mutex_lock(&lock);
        const CUresult launched = gpu.cuGraphLaunch(graphs->of[m->rank], m->streams[stream]);
        pthread_mutex_unlock(&lock);
        CUDA(launched);
    }
}

void graphs_destroy(const struct graphs *graphs)
{
    crew_barrier();
    FOR_MEMBERS (m) {
        suite.backend->select(m);
        CUDA(gpu.cuGraphExecDestroy(graphs->of[m->rank]));
    }
    crew_barrier();
}

/* Captures the whole batch, and replays it on new inputs and new device scalars each round. */
static struct graphs graphs_rehearse(struct batch *batch, bool forked, int rounds, int launches)
{
    batch_load(batch);
    const struct graphs graphs = graphs_capture(batch, 0, batch->count, forked);
    for (int round = 0; round < rounds; round++) {
        batch->round++;
        batch_load(batch);
        for (int i = 0; i < launches; i++)
            graphs_launch(&graphs, round % STREAMS);
        batch_check(batch);
    }
    batch_destroy(batch);
    return graphs;
}

void graphs_exercise(struct batch *batch)
{
    const struct graphs graphs = graphs_rehearse(batch, false, 2, 1);
    graphs_destroy(&graphs);
}

enum {
    GRAPH_FIRST,
    COMM_FIRST
};

static void case_replay(int order)
{
    struct batch *batch = batch_create();
    batch_add_sample(batch, 0);
    const struct graphs graphs = graphs_rehearse(batch, false, 3, 1);
    if (order == COMM_FIRST) {
        crew_barrier();
        team_leave();
    }
    graphs_destroy(&graphs);
    if (order == GRAPH_FIRST)
        batch_exercise(0);
}

/* The graph holds the addresses of memory that has been given back since. */
static void case_suspended(int)
{
    struct batch *batch = batch_create();
    batch_add_sample(batch, 0);
    batch_add(batch, (struct op){.type = ncclFloat32, .count = 300001});
    batch_load(batch);
    const struct graphs graphs = graphs_capture(batch, 0, batch->count, false);
    for (int round = 0; round < 3; round++) {
        if (round) {
            team_suspend(0);
            team_resume(0);
        }
        batch->round++;
        batch_load(batch);
        graphs_launch(&graphs, 0);
        batch_check(batch);
    }
    batch_destroy(batch);
    graphs_destroy(&graphs);
}

static void case_scalars(int)
{
    struct batch *batch = batch_create();
    for (int i = 0; i < 2 * REDUCTIONS; i++)
        batch_add(batch, (struct op){.kind = i / 2,
                                     .type = i % 4 ? ncclFloat32 : ncclBfloat16,
                                     .op = PREMULSUM,
                                     .count = i < 2 ? 400000 : 1000,
                                     .device_scalar = i % 2});
    const struct graphs graphs = graphs_rehearse(batch, false, 3, 1);
    graphs_destroy(&graphs);
}

/* A group too large for a kernel's arguments needs storage that lives as long as the graph. */
static void case_group(int calls)
{
    struct batch *batch = batch_create();
    for (int i = 0; i < calls; i++)
        batch_add(batch, (struct op){.kind = i % 2 ? MESSAGE : i / 2 % KINDS,
                                     .type = ncclInt32,
                                     .count = 1 + (size_t)i * 13,
                                     .root = i / 2,
                                     .peer = i / 5,
                                     .joined = i});
    graphs_exercise(batch);
}

static void case_back_to_back(int)
{
    struct batch *batch = batch_create();
    batch_add(batch, (struct op){.type = ncclFloat16, .count = 100});
    batch_add(batch, (struct op){.kind = BROADCAST, .count = 1000});
    batch_add(batch, (struct op){.kind = MESSAGE, .count = 10, .peer = 1});
    const struct graphs graphs = graphs_rehearse(batch, false, 3, 11);
    graphs_destroy(&graphs);
}

/* Whatever serves the network has gone to sleep, and a replay makes no call that could wake it. */
static void case_after_idleness(int)
{
    static const unsigned pauses[] = {1200, 0, 3, 60};
    struct batch *batch = batch_create();
    batch_add_sample(batch, 0);
    batch_load(batch);
    const struct graphs graphs = graphs_capture(batch, 0, batch->count, false);
    for (int round = 0; round <= LENGTH(pauses); round++) {
        batch->round++;
        batch_load(batch);
        /* In the last round, the others wait in their graphs for one that is still idle. */
        sleep_ms(round < LENGTH(pauses) ? pauses[round] : (crew.index == 0) * 300U);
        graphs_launch(&graphs, 0);
        batch_check(batch);
    }
    batch_destroy(batch);
    graphs_destroy(&graphs);
}

/* The branches have no edges of their own, but each call needs the last one's output. */
static void case_forked(int)
{
    struct batch *batch = batch_create();
    batch_add(batch,
              (struct op){.type = ncclUint32, .count = 50000, .in_place = true, .repeats = 4});
    for (int i = 0; i < STREAMS; i++)
        batch_add(batch, (struct op){.kind = ALL_GATHER, .count = 99, .stream = i, .joined = i});
    const struct graphs graphs = graphs_rehearse(batch, true, 2, 1);
    graphs_destroy(&graphs);
}

/* Two graphs and ordinary calls, all on different streams, with nothing but the library between. */
static void case_mixed(int used_before)
{
    if (used_before)
        batch_exercise(0);
    struct batch *batch = batch_create();
    batch->jitter = 3;
    for (int i = 0; i < 10; i++)
        batch_add(batch, (struct op){.kind = i % 3 ? i : ALL_REDUCE,
                                     .type = ncclFloat32,
                                     .count = i % 3 ? 500 : 200000,
                                     .root = i,
                                     .stream = i < 4 ? 0 : 1});
    batch_load(batch);
    const struct graphs one = graphs_capture(batch, 0, 2, false);
    const struct graphs other = graphs_capture(batch, 2, 4, false);
    for (int round = 0; round < 3; round++) {
        batch->round++;
        batch_load(batch);
        batch_issue(batch, 4, 4 + round);
        graphs_launch(&one, 0);
        batch_issue(batch, 4 + round, 6);
        graphs_launch(&other, 2);
        batch_issue(batch, 6, batch->count);
        batch_check(batch);
    }
    batch_destroy(batch);
    graphs_destroy(&one);
    graphs_destroy(&other);
}

/* Only rank 0 tries it, and nothing may be left of the attempt. */
static void case_half_captured(int)
{
    struct batch *batch = batch_create();
    for (int i = 0; i < 2; i++)
        batch_add(batch, (struct op){.type = ncclInt32, .count = 9, .stream = i});
    batch_load(batch);
    if (crew.index == 0) {
        const struct member *m = crew.members;
        CUgraph graph = NULL;
        suite.backend->select(m);
        CUDA(gpu.cuStreamBeginCapture(m->streams[0], CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
        MUST(ncclGroupStart());
        for (int i = 0; i < 2; i++)
            (void)batch_call(batch, i, m);
        REFUSED(ncclGroupEnd(), ncclInvalidUsage, "capture");
        CUDA(gpu.cuStreamEndCapture(m->streams[0], &graph));
        CUDA(gpu.cuGraphDestroy(graph));
    }
    batch_finish(batch);
}

/* Each is captured before any has run, and none may cost memory on the GPU. */
static void case_hundred(int)
{
    static thread_local struct graphs all[100];
    const int count = suite.thinning > 1 ? LENGTH(all) / 5 : LENGTH(all);
    struct batch *batch = batch_create();
    for (int i = 0; i <= count; i++)
        batch_add(batch, (struct op){.kind = i % 2 ? ALL_GATHER : ALL_REDUCE, .count = 8 + i});
    batch_load(batch);
    const long long before = suite.backend->modelled ? gpu_counter("device_bytes") : 0;
    for (int i = 0; i < count; i++)
        all[i] = graphs_capture(batch, i, i + 1, false);
    if (suite.backend->modelled)
        EXPECT(gpu_counter("device_bytes") == before);
    for (int i = 0; i < count; i++) {
        graphs_launch(&all[i], 0);
        if (i == count / 2)
            batch_issue(batch, count, count + 1);
    }
    batch_check(batch);
    batch_destroy(batch);
    for (int i = 0; i < count; i++)
        graphs_destroy(&all[i]);
}

static ncclResult_t graphs_outcome(const struct graphs *graphs)
{
    graphs_launch(graphs, 0);
    doing("waiting for the outcome of a replay");
    return outcome_await(crew.members, ncclSuccess);
}

/* After some good rounds, rank 1 replays the wrong one of two graphs. */
static void case_wrong_graph(int)
{
    struct graphs two[2];
    struct batch *batch = batch_create();
    for (size_t i = 0; i < 2; i++)
        batch_add(batch, (struct op)CALL(.count = 3000 + i));
    batch_load(batch);
    for (int i = 0; i < 2; i++)
        two[i] = graphs_capture(batch, i, i + 1, false);
    FOR_MEMBERS (m) {
        for (int i = 0; i < 4; i++)
            MUST(graphs_outcome(&two[i % 2]));
        const long start = clock_ms();
        expect_blame(graphs_outcome(&two[m->rank == 1]), ncclInvalidUsage, 1,
                     "collective 5 3000 3001");
        expect_prompt(start);
        crew_signal();
        crew_await(crew.team);
        member_abort(m);
    }
    batch_destroy(batch);
    for (int i = 0; i < 2; i++)
        graphs_destroy(&two[i]);
}

static void case_killed(int)
{
    struct batch *batch = batch_of((struct op)CALL(.count = 200000));
    const struct graphs graphs = graphs_capture(batch, 0, 1, false);
    const long death = clock_ms() + 100;
    if (crew.index == 1) {
        crew_expect_death();
        signal_after(SIGKILL, 100000);
    }
    ncclResult_t result;
    while ((result = graphs_outcome(&graphs)) == ncclSuccess)
        batch_check(batch);
    expect_blame(result, ncclRemoteError, 1, "killed");
    expect_prompt(death);
    member_abort(crew.members);
    CUDA(gpu.cuGraphExecDestroy(graphs.of[crew.index]));
    batch_destroy(batch);
}

void graphs_register(void)
{
    case_add((struct test_case){.run = case_suspended, .traits = NEEDS_GPU},
             "members/suspend-graph");
    const unsigned traits = NEEDS_GPU;
    case_add((struct test_case){.run = case_replay, .traits = traits}, "graph/replay");
    case_add((struct test_case){.run = case_replay, .parameter = COMM_FIRST, .traits = traits},
             "graph/outlives-communicator");
    case_add((struct test_case){.run = case_scalars, .traits = traits}, "graph/scalars");
    case_add((struct test_case){.run = case_scalars, .ranks = 1, .traits = traits},
             "graph/one-rank");
    case_add((struct test_case){.run = case_group, .parameter = 8, .traits = traits},
             "graph/group");
    case_add((struct test_case){.run = case_group, .parameter = 150, .traits = traits},
             "graph/large-group");
    case_add((struct test_case){.run = case_back_to_back,
                                .traits = traits,
                                .settings = "TUTTI_FLAG_BITS=3"},
             "graph/back-to-back");
    case_add((struct test_case){.run = case_forked, .traits = traits}, "graph/forked");
    case_add((struct test_case){.run = case_mixed, .traits = traits}, "graph/mixed");
    case_add((struct test_case){.run = case_mixed, .parameter = true, .traits = traits},
             "graph/mixed-after-calls");
    case_add((struct test_case){.run = case_half_captured, .traits = traits},
             "graph/half-captured");
    case_add((struct test_case){.run = case_after_idleness, .traits = traits | NEEDS_ISLANDS},
             "graph/after-idleness");
    const unsigned threaded = NEEDS_GPU | NEEDS_THREADS;
    case_add((struct test_case){.run = case_hundred, .ranks = 2, .traits = traits},
             "graph/hundred");
    case_add((struct test_case){case_wrong_graph, 0, 3, threaded, "", ""},
             "failure/mismatch-replay");
    case_add((struct test_case){case_killed, 0, 3, NEEDS_GPU | NEEDS_PROCESSES | FATAL, "", ""},
             "fatal/killed-mid-replay");
}
