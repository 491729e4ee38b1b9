/* SPDX-License-Identifier: BSD-3-Clause */
/* The order of work in streams and graphs, and the rules of capture. */
#include "config.h"

#include "check.h"

#include <unistd.h>

/* The forms that every toolkit's driver has. */
CUresult capture_info(CUstream, CUstreamCaptureStatus *, cuuint64_t *, CUgraph *,
                      const CUgraphNode **, size_t *) __asm__("cuStreamGetCaptureInfo_v2");
CUresult graph_link(CUgraph, const CUgraphNode *, const CUgraphNode *,
                    size_t) __asm__("cuGraphAddDependencies");
CUresult graph_unlink(CUgraph, const CUgraphNode *, const CUgraphNode *,
                      size_t) __asm__("cuGraphRemoveDependencies");

static uint64_t *gate, *digits;
static CUstream first, second;
static CUevent event;

static void set_up(unsigned flags)
{
    use(0);
    gate = pinned(1);
    digits = pinned(1);
    first = stream_new(flags);
    second = stream_new(flags);
    event = event_new();
}

static void hold(CUstream stream)
{
    OK(launch(stream, "await", (struct probe){NULL, gate, 1}));
}

static void digit(CUstream stream, uint64_t value)
{
    OK(launch(stream, "digit", (struct probe){digits, NULL, value}));
}

static void open_gate(void *)
{
    /* Time for any work that wrongly does not wait. */
    usleep(20000);
    __atomic_store_n(gate, 1, __ATOMIC_RELEASE);
}

static void expect_digits(uint64_t expected)
{
    open_gate(NULL);
    OK(cuCtxSynchronize());
    EQUAL(*digits, expected);
    *gate = *digits = 0;
}

static void events_order(void)
{
    float milliseconds;
    set_up(CU_STREAM_NON_BLOCKING);
    CUevent start = event_new();
    OK(cuEventRecord(start, first));
    hold(first);
    digit(first, 2);
    OK(cuEventRecord(event, first));
    digit(NULL, 1);
    OK(cuStreamSynchronize(NULL));
    OK(cuStreamWaitEvent(second, event, 0));
    digit(second, 3);
    FAILS(cuStreamQuery(second), NOT_READY);
    FAILS(cuEventQuery(event), NOT_READY);
    FAILS(cuEventElapsedTime(&milliseconds, start, event), NOT_READY);
    expect_digits(123);
    OK(cuEventElapsedTime(&milliseconds, start, event));
    EQUAL(milliseconds > 0, true);
    use(1);
    FAILS(cuEventRecord(event, NULL), INVALID_HANDLE);
}

static void legacy_orders(void)
{
    set_up(CU_STREAM_DEFAULT);
    hold(first);
    digit(first, 1);
    digit(NULL, 2);
    digit(CU_STREAM_PER_THREAD, 3);
    digit(CU_STREAM_LEGACY, 4);
    digit(second, 5);
    expect_digits(12345);
}

static void destroyed_with_work(void)
{
    unsigned long long ids[2];
    set_up(CU_STREAM_NON_BLOCKING);
    hold(first);
    digit(first, 2);
    OK(cuStreamGetId(first, &ids[0]));
    OK(cuStreamDestroy(first));
    FAILS(cuStreamQuery(first), INVALID_HANDLE);
    EQUAL(stream_new(CU_STREAM_NON_BLOCKING), first);
    OK(cuStreamGetId(first, &ids[1]));
    EQUAL(ids[0] != ids[1], true);
    digit(first, 1);
    OK(cuStreamSynchronize(first));
    expect_digits(12);
}

static void free_waits(void)
{
    set_up(CU_STREAM_NON_BLOCKING);
    hold(first);
    digit(first, 1);
    OK(cuLaunchHostFunc(second, open_gate, NULL));
    OK(cuMemFree((uintptr_t)plain(1)));
    EQUAL(*digits, 1);
}

static CUgraphExec instantiate(CUstream stream)
{
    CUgraph graph;
    CUgraphExec exec;
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiateWithFlags(&exec, graph, 0));
    OK(cuGraphDestroy(graph));
    OK(cuGraphUpload(exec, stream));
    return exec;
}

static void pass(CUstream from, CUstream to)
{
    OK(cuEventRecord(event, from));
    OK(cuStreamWaitEvent(to, event, 0));
}

static void fork_and_join(void)
{
    set_up(CU_STREAM_NON_BLOCKING);
    OK(cuStreamBeginCapture(first, CU_STREAM_CAPTURE_MODE_GLOBAL));
    digit(first, 1);
    pass(first, second);
    hold(second);
    digit(second, 2);
    pass(second, first);
    digit(first, 3);
    CUgraphExec exec = instantiate(first);
    expect_digits(0);
    OK(cuGraphLaunch(exec, first));
    OK(cuGraphLaunch(exec, second));
    OK(cuGraphExecDestroy(exec));
    expect_digits(123123);
}

static void unjoined(void)
{
    CUgraph graph;
    set_up(CU_STREAM_NON_BLOCKING);
    OK(cuStreamBeginCapture(first, CU_STREAM_CAPTURE_MODE_GLOBAL));
    pass(first, second);
    digit(second, 1);
    FAILS(cuStreamEndCapture(first, &graph), STREAM_CAPTURE_UNJOINED);
    OK(cuStreamQuery(second));
}

static CUgraphNode last_node(CUgraph *graph)
{
    CUstreamCaptureStatus status;
    const CUgraphNode *nodes;
    size_t count;
    OK(capture_info(first, &status, NULL, graph, &nodes, &count));
    EQUAL(status, CU_STREAM_CAPTURE_STATUS_ACTIVE);
    EQUAL(count, 1);
    return nodes[0];
}

static void event_nodes(void)
{
    CUgraph graph;
    CUgraphNode record;
    set_up(CU_STREAM_NON_BLOCKING);
    OK(cuStreamBeginCapture(first, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(cuStreamWaitEvent(first, event, CU_EVENT_WAIT_EXTERNAL));
    digit(first, 2);
    CUgraphNode node = last_node(&graph);
    OK(cuGraphAddEventRecordNode(&record, graph, &node, 1, event));
    hold(first);
    digit(first, 3);
    OK(graph_unlink(graph, &node, &record, 1));
    FAILS(graph_unlink(graph, &node, &record, 1), INVALID_VALUE);
    node = last_node(&graph);
    OK(graph_link(graph, &node, &record, 1));
    FAILS(graph_link(graph, &node, &record, 1), INVALID_VALUE);
    CUgraphExec exec = instantiate(first);
    /* The wait node follows an earlier record, and a later wait follows the record node. */
    hold(second);
    digit(second, 1);
    OK(cuEventRecord(event, second));
    OK(cuGraphLaunch(exec, first));
    expect_digits(123);
    OK(cuGraphLaunch(exec, first));
    OK(cuStreamWaitEvent(second, event, 0));
    digit(second, 4);
    expect_digits(234);
}

static void *allocate(void *result)
{
    CUdeviceptr address;
    use(0);
    *(CUresult *)result = cuMemAlloc(&address, 1);
    return NULL;
}

/* Whether a capture survives an allocation. */
static bool survives(CUstreamCaptureMode mode, bool other_thread)
{
    CUresult result;
    CUgraph graph;
    pthread_t thread;
    OK(cuStreamBeginCapture(first, mode));
    if (other_thread)
        OK(pthread_create(&thread, NULL, allocate, &result) || pthread_join(thread, NULL));
    else
        allocate(&result);
    const bool survived = result == CUDA_SUCCESS;
    EQUAL(result, survived ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    EQUAL(cuStreamEndCapture(first, &graph),
          survived ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    return survived;
}

static void capture_modes(void)
{
    set_up(CU_STREAM_NON_BLOCKING);
    EQUAL(survives(CU_STREAM_CAPTURE_MODE_GLOBAL, false), false);
    EQUAL(survives(CU_STREAM_CAPTURE_MODE_GLOBAL, true), false);
    EQUAL(survives(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, false), false);
    EQUAL(survives(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, true), true);
    EQUAL(survives(CU_STREAM_CAPTURE_MODE_RELAXED, false), true);
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    OK(cuThreadExchangeStreamCaptureMode(&mode));
    EQUAL(mode, CU_STREAM_CAPTURE_MODE_GLOBAL);
    EQUAL(survives(CU_STREAM_CAPTURE_MODE_GLOBAL, false), true);
}

static void restart_spoiled(void)
{
    CUgraph graph;
    FAILS(launch(first, "put", (struct probe){.to = digits}), STREAM_CAPTURE_INVALIDATED);
    FAILS(cuStreamEndCapture(first, &graph), STREAM_CAPTURE_INVALIDATED);
    OK(cuStreamBeginCapture(first, CU_STREAM_CAPTURE_MODE_RELAXED));
}

static void never_in_capture(void)
{
    unsigned long long id;
    set_up(CU_STREAM_DEFAULT);
    FAILS(cuStreamWaitEvent(first, event, CU_EVENT_WAIT_EXTERNAL), ILLEGAL_STATE);
    OK(cuEventRecord(event, second));
    OK(cuStreamBeginCapture(first, CU_STREAM_CAPTURE_MODE_RELAXED));
    FAILS(cuStreamWaitEvent(first, event, 0), STREAM_CAPTURE_ISOLATION);
    restart_spoiled();
    FAILS(cuStreamSynchronize(first), STREAM_CAPTURE_UNSUPPORTED);
    restart_spoiled();
    FAILS(cuStreamGetId(first, &id), STREAM_CAPTURE_UNSUPPORTED);
    restart_spoiled();
    FAILS(cuCtxSynchronize(), STREAM_CAPTURE_UNSUPPORTED);
    restart_spoiled();
    FAILS(cuEventRecord(event, NULL), STREAM_CAPTURE_IMPLICIT);
    restart_spoiled();
    OK(cuEventRecord(event, first));
    FAILS(cuEventQuery(event), CAPTURED_EVENT);
    restart_spoiled();
}

const struct check stream_checks[] = {
    {"streams run apart, and events order them", events_order, NULL, NULL},
    {"the legacy stream orders blocking streams", legacy_orders, NULL, NULL},
    {"a destroyed stream finishes, and its handle comes back", destroyed_with_work, NULL,
     "not a live stream"},
    {"a free waits for the context", free_waits, NULL, NULL},
    {"a graph replays a fork and a join, one launch at a time", fork_and_join, NULL, NULL},
    {"a fork must be joined", unjoined, NULL, NULL},
    {"event nodes act in the order of submission", event_nodes, NULL, NULL},
    {"capture modes decide whom an unsafe call hurts", capture_modes, NULL, "is unsafe"},
    {"some calls spoil even a relaxed capture", never_in_capture, NULL, "is invalidated"},
    {NULL, NULL, NULL, NULL},
};
