/* SPDX-License-Identifier: BSD-3-Clause */
/* How calls are ordered with each other and with the program's own work, on any stream. */
#include "config.h"

#include "batch.h"
#include "gpu.h"

#include <string.h>

static bool ranks_share_context(void)
{
    const int together = suite.layout.threads * suite.layout.ranks;
    return (together < crew.team ? together : crew.team) > gpu_count;
}

/* Runs an action with one stream in place of all the members' own. */
static void with_one_stream(bool keep_first, CUstream stream, void (*action)(struct batch *),
                            struct batch *batch)
{
    cudaStream_t own[MAX_RANKS][STREAMS];
    FOR_MEMBERS (m) {
        memcpy(own[m->rank], m->streams, sizeof(m->streams));
        for (int i = 0; i < STREAMS; i++)
            m->streams[i] = keep_first ? own[m->rank][0] : stream;
    }
    action(batch);
    FOR_MEMBERS (m)
        memcpy(m->streams, own[m->rank], sizeof(m->streams));
}

static void check(struct batch *batch)
{
    batch_check(batch);
}

/* Waits for the first stream alone, which the library must have put behind all the work. */
static void check_by_first_stream(struct batch *batch)
{
    with_one_stream(true, NULL, check, batch);
    FOR_MEMBERS (m)
        suite.backend->wait(m);
    batch_destroy(batch);
}

static void case_default(int per_thread)
{
    if (!per_thread && ranks_share_context()) {
        skip("ranks that share a context also share its NULL stream");
        return;
    }
    struct batch *batch = batch_create();
    batch->ordered_upload = true;
    batch_add_sample(batch, 0);
    with_one_stream(false, per_thread ? CU_STREAM_PER_THREAD : NULL, batch_finish, batch);
}

/* Each call reduces the last one's output, on another stream, and nothing else orders them. */
static void case_alternating(int)
{
    struct batch *batch = batch_create();
    batch->jitter = 2;
    for (size_t count = 3; count < 1000000; count *= 60)
        batch_add(batch,
                  (struct op){.type = ncclUint32, .count = count, .in_place = true, .repeats = 6});
    batch_finish(batch);
}

/* The same after a long run on one stream, when a library may have stopped expecting a change. */
static void case_settled(int)
{
    struct batch *batch = batch_create();
    for (int i = 1; i <= 200; i++)
        batch_add(batch, (struct op){.type = ncclUint32,
                                     .count = i % 100 ? 2 : 400000,
                                     .in_place = true,
                                     .repeats = i % 100 ? 0 : STREAMS});
    batch_finish(batch);
}

static void case_behind_copy(int grouped)
{
    struct batch *batch = batch_create();
    batch->ordered_upload = true;
    /* In a group, only the small call is on the stream that brings the inputs. */
    batch_add(batch, (struct op){.type = ncclInt32, .count = 1000000, .stream = grouped});
    batch_add(batch, (struct op){.type = ncclInt32, .count = 9, .joined = grouped});
    batch_add(
        batch,
        (struct op){.kind = ALL_GATHER, .count = 200000, .joined = grouped, .stream = 2 * grouped});
    batch_load(batch);
    batch_issue(batch, 0, batch->count);
    check_by_first_stream(batch);
}

/* Puts a new stream in a member's second place, and returns the one that was there. */
static CUstream stream_replace(struct member *member)
{
    CUstream before = member->streams[1];
    suite.backend->select(member);
    CUDA(cu.cuStreamCreate(&member->streams[1], CU_STREAM_NON_BLOCKING));
    return before;
}

static void case_destroyed(int)
{
    CUstream own[MAX_RANKS] = {NULL};
    struct batch *batch = batch_create();
    for (int i = 0; i < 3; i++)
        batch_add(batch, (struct op){.type = ncclInt32, .count = i ? 5 : 900000, .stream = i < 2});
    FOR_MEMBERS (m)
        own[m->rank] = stream_replace(m);
    batch_load(batch);
    if (crew.index == 1)
        sleep_ms(50);
    for (int i = 0; i < 2; i++) {
        batch_issue(batch, i, i + 1);
        FOR_MEMBERS (m) {
            if (m->streams[1] != own[m->rank]) {
                suite.backend->select(m);
                CUDA(cu.cuStreamDestroy(m->streams[1]));
            }
            /* A new stream tends to get the old one's handle. Making it may synchronise. */
            if (i == 0 && !ranks_share_context())
                stream_replace(m);
            else
                m->streams[1] = own[m->rank];
        }
        /* The short-lived streams may share hardware queues with other ranks' streams. */
        if (ranks_share_context())
            crew_barrier();
    }
    batch_issue(batch, 2, 3);
    check_by_first_stream(batch);
}

/* Rank 0 makes all its calls, its first send among them, before any peer makes one. */
static void case_never_waits(int)
{
    struct batch *batch = batch_create();
    batch_add(batch, (struct op){.kind = MESSAGE, .count = 300000, .peer = 1});
    batch_add_sample(batch, 0);
    batch_load(batch);
    if (crew.index)
        crew_await(1);
    batch_issue(batch, 0, batch->count);
    if (crew.index == 0) {
        EXPECT(suite.backend->busy(crew.members));
        crew_signal();
    }
    batch_check(batch);
    batch_destroy(batch);
}

static void case_no_context(int)
{
    CUcontext current = NULL;
    struct batch *batch = batch_create();
    batch_add_sample(batch, 0);
    batch_load(batch);
    CUDA(gpu.cuCtxSetCurrent(NULL));
    batch_issue(batch, 0, batch->count);
    CUDA(cu.cuCtxGetCurrent(&current));
    EXPECT(current == NULL);
    batch_check(batch);
    batch_destroy(batch);
}

/* A program that never polls must not get its stream back as if the call had worked. */
static void case_hold_timeout(int)
{
    struct batch *batch = batch_create();
    batch_add(batch, (struct op){.type = ncclInt32, .count = 100});
    batch_load(batch);
    FOR_MEMBERS (m) {
        if (m->rank == 1) {
            crew_await(crew.team - 1);
            MUST(ncclCommAbort(m->seats[0].comm));
            crew_await(2 * (crew.team - 1));
            continue;
        }
        MUST(batch_call(batch, 0, m));
        crew_signal();
        doing("waiting for the held stream to fail");
        EXPECT(cu.cuStreamSynchronize(m->streams[0]) != CUDA_SUCCESS);
        MUST(ncclCommAbort(m->seats[0].comm));
        crew_signal();
    }
    batch_destroy(batch);
}

void streams_register(void)
{
    const unsigned threaded = NEEDS_GPU | NEEDS_THREADS;
    case_add((struct test_case){.run = case_default, .traits = NEEDS_GPU}, "stream/null");
    case_add((struct test_case){.run = case_default, .parameter = true, .traits = threaded},
             "stream/per-thread");
    case_add((struct test_case){.run = case_alternating, .traits = NEEDS_GPU},
             "stream/alternating");
    case_add((struct test_case){.run = case_behind_copy, .traits = NEEDS_GPU},
             "stream/behind-copy");
    case_add((struct test_case){.run = case_behind_copy, .parameter = true, .traits = NEEDS_GPU},
             "stream/group-joins");
    case_add((struct test_case){.run = case_settled, .traits = NEEDS_GPU}, "stream/settled");
    case_add((struct test_case){.run = case_destroyed, .traits = NEEDS_GPU}, "stream/destroyed");
    case_add((struct test_case){.run = case_never_waits, .ranks = 2, .traits = threaded},
             "stream/never-waits");
    case_add((struct test_case){.run = case_no_context, .traits = NEEDS_GPU}, "stream/no-context");
    for (int ranks = 2; ranks <= 3; ranks++)
        case_add((struct test_case){.run = case_hold_timeout,
                                    .ranks = ranks,
                                    .traits = NEEDS_GPU | NEEDS_PROCESSES | FATAL,
                                    .settings = "TUTTI_HOLD_TIMEOUT=1"},
                 "fatal/hold-timeout%s", ranks == 2 ? "" : "-of-two");
}
