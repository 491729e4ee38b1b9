/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A rank's launches share its counters, so they must run in the order of their calls, even on
 * different streams and when an earlier stream has been destroyed.
 *
 * While a program keeps to one stream that costs nothing. At a change of stream, a gate kernel
 * waits on a count that every launch raises. From then on an event follows each launch, until the
 * program has settled on a stream again. A graph waits for that event first and records it last, so
 * once there are graphs the event stays in use.
 */
#include "config.h"

#include <stdlib.h>

#include "cuda/desk.h"
#include "util/sync.h"

/* Launches in a row on one stream that end the use of the event. It also keeps gates few. */
enum {
    SETTLED = 64
};

int tutti_order_create(struct gpu_order *order)
{
    const int rc = TUTTI_CUDA(cuEventCreate, &order->event, CU_EVENT_DISABLE_TIMING);
    return rc ? rc : TUTTI_CUDA(cuEventCreate, &order->join, CU_EVENT_DISABLE_TIMING);
}

void tutti_order_destroy(struct gpu_order *order)
{
    if (order->event)
        cu.cuEventDestroy(order->event);
    if (order->join)
        cu.cuEventDestroy(order->join);
    while (!SLIST_EMPTY(&order->captures)) {
        struct gpu_capture *capture = SLIST_FIRST(&order->captures);
        SLIST_REMOVE_HEAD(&order->captures, link);
        free(capture);
    }
}

int tutti_order_inspect(CUstream stream, struct gpu_turn *turn)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    *turn = (struct gpu_turn){.stream = stream};
    const int rc =
        tutti_cuda_status(cu.capture_info(stream, &status, &turn->capture, NULL, NULL, NULL),
                          "cuStreamGetCaptureInfo on stream");
    turn->captured = status != CU_STREAM_CAPTURE_STATUS_NONE;
    if (!turn->captured)
        turn->capture = 0;
    return rc;
}

int tutti_order_join(struct tutti_gpu *gpu, CUstream waiting, CUstream awaited)
{
    const int rc = TUTTI_CUDA(cuEventRecord, gpu->order.join, awaited);
    return rc ? rc : TUTTI_CUDA(cuStreamWaitEvent, waiting, gpu->order.join, 0);
}

static int order_gate(struct tutti_gpu *gpu, CUstream stream)
{
    struct tutti_gpu_gate gate = {gpu->view.state, gpu->order.launched};
    return tutti_kernel_launch(gpu->kernels[TUTTI_KERNEL_GATE], 1, 1, stream, &gate);
}

static int order_begin_launch(struct tutti_gpu *gpu, CUstream stream)
{
    struct gpu_order *order = &gpu->order;
    unsigned long long id;
    const int rc = tutti_cuda_status(cu.stream_id(stream, &id), "cuStreamGetId on stream");
    if (rc)
        return rc;
    const bool changed = order->launched > 0 && id != order->stream;
    const bool recorded = order->recorded;
    order->stream = id;
    order->streak = changed ? 0 : order->streak + (order->streak < SETTLED);
    order->recorded = order->mixed || changed || (recorded && order->streak < SETTLED);
    if (order->mixed || (changed && recorded))
        return TUTTI_CUDA(cuStreamWaitEvent, stream, order->event, 0);
    return changed ? order_gate(gpu, stream) : TUTTI_OK;
}

/* Makes the event follow launches that had none, since the first graph is about to rely on it. */
static int order_catch_up(struct tutti_gpu *gpu)
{
    struct tutti_scope scope = {0};
    CUstream stream;
    if (gpu->order.recorded || gpu->order.launched == 0)
        return TUTTI_OK;
    tutti_scope_relax(&scope);
    int rc = TUTTI_CUDA(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    if (!rc) {
        rc = order_gate(gpu, stream);
        if (!rc)
            rc = TUTTI_CUDA(cuEventRecord, gpu->order.event, stream);
        cu.cuStreamDestroy(stream);
    }
    tutti_scope_leave(&scope);
    gpu->order.recorded = !rc;
    return rc;
}

static struct gpu_capture *order_find(const struct gpu_order *order, cuuint64_t id)
{
    struct gpu_capture *capture = SLIST_FIRST(&order->captures);
    while (capture && capture->id != id)
        capture = SLIST_NEXT(capture, link);
    return capture;
}

/* The nodes that a captured stream's next work would follow. */
static int order_tail(CUstream stream, CUgraph *graph, const CUgraphNode **nodes, size_t *count)
{
    CUstreamCaptureStatus status;
    return tutti_cuda_status(cu.capture_info(stream, &status, NULL, graph, nodes, count),
                             "cuStreamGetCaptureInfo");
}

static int order_follow(CUstream stream, CUgraphNode node)
{
    const CUgraphNode *nodes;
    size_t count;
    CUgraph graph;
    const int rc = order_tail(stream, &graph, &nodes, &count);
    for (size_t i = 0; !rc && i < count; i++) {
        if (nodes[i] == node)
            return TUTTI_OK;
    }
    return rc ? rc
              : tutti_cuda_status(
                    cu.capture_depend(stream, &node, 1, CU_STREAM_ADD_CAPTURE_DEPENDENCIES),
                    "cuStreamUpdateCaptureDependencies");
}

/* Nothing in the graph waits for this node. */
static int order_add_waker(CUstream stream)
{
    const CUDA_HOST_NODE_PARAMS waker = {tutti_engine_wake_all, NULL};
    CUgraphNode node;
    CUgraph graph;
    const int rc = order_tail(stream, &graph, NULL, NULL);
    return rc ? rc : TUTTI_CUDA(cuGraphAddHostNode, &node, graph, NULL, 0, &waker);
}

static int order_begin_capture(struct tutti_gpu *gpu, const struct gpu_turn *turn)
{
    struct gpu_order *order = &gpu->order;
    struct gpu_capture *capture = order_find(order, turn->capture);
    if (capture)
        return capture->last ? order_follow(turn->stream, capture->last) : TUTTI_OK;
    capture = calloc(1, sizeof(*capture));
    if (!capture)
        return tutti_fail_memory();
    capture->id = turn->capture;
    SLIST_INSERT_HEAD(&order->captures, capture, link);
    int rc = gpu->desk ? order_add_waker(turn->stream) : TUTTI_OK;
    if (rc || !gpu->member->settings.graph_mixing)
        return rc;
    rc = order_catch_up(gpu);
    order->mixed |= !rc;
    return rc ? rc
              : TUTTI_CUDA(cuStreamWaitEvent, turn->stream, order->event, CU_EVENT_WAIT_EXTERNAL);
}

int tutti_order_begin(struct tutti_gpu *gpu, const struct gpu_turn *turn)
{
    return turn->captured ? order_begin_capture(gpu, turn) : order_begin_launch(gpu, turn->stream);
}

/* A graph has one record node, which is moved behind each new kernel: nodes cost time to replay. */
static int order_end_capture(struct tutti_gpu *gpu, const struct gpu_turn *turn)
{
    struct gpu_capture *capture = order_find(&gpu->order, turn->capture);
    const CUgraphNode *nodes;
    size_t count;
    CUgraph graph;
    int rc = order_tail(turn->stream, &graph, &nodes, &count);
    if (rc)
        return rc;
    CUgraphNode before = capture->last;
    capture->last = nodes[0];
    if (!gpu->member->settings.graph_mixing)
        return TUTTI_OK;
    if (!capture->record)
        return TUTTI_CUDA(cuGraphAddEventRecordNode, &capture->record, graph, &capture->last, 1,
                          gpu->order.event);
    rc = tutti_cuda_status(cu.graph_link(graph, &capture->last, &capture->record, 1),
                           "cuGraphAddDependencies");
    return rc ? rc
              : tutti_cuda_status(cu.graph_unlink(graph, &before, &capture->record, 1),
                                  "cuGraphRemoveDependencies");
}

int tutti_order_end(struct tutti_gpu *gpu, const struct gpu_turn *turn, unsigned teams)
{
    if (turn->captured)
        return order_end_capture(gpu, turn);
    gpu->order.launched += teams;
    return gpu->order.recorded ? TUTTI_CUDA(cuEventRecord, gpu->order.event, turn->stream)
                               : TUTTI_OK;
}

/* Follows a query that found work unfinished. */
static int order_pause(struct tutti_gpu *gpu, struct tutti_member *member, uint64_t since)
{
    tutti_back_off(since);
    if (!member)
        return TUTTI_OK;
    tutti_gpu_poll(gpu);
    return tutti_member_check(member);
}

int tutti_stream_await(struct tutti_gpu *gpu, CUstream stream, struct tutti_member *member)
{
    const uint64_t since = tutti_now();
    for (;;) {
        const CUresult result = cu.cuStreamQuery(stream);
        if (result != CUDA_ERROR_NOT_READY)
            return tutti_cuda_status(result, "cuStreamQuery");
        const int rc = order_pause(gpu, member, since);
        if (rc)
            return rc;
    }
}

/* Copies the count out, as a gate could block a hardware queue that a peer's stream shares. */
int tutti_order_query(struct tutti_gpu *gpu, CUstream stream, struct tutti_member *member,
                      bool *idle)
{
    const CUdeviceptr count =
        tutti_device_pointer(gpu->view.state) + offsetof(struct tutti_gpu_state, finished);
    const CUresult replayed = gpu->order.mixed ? cu.cuEventQuery(gpu->order.event) : CUDA_SUCCESS;
    int rc =
        replayed == CUDA_ERROR_NOT_READY ? TUTTI_OK : tutti_cuda_status(replayed, "cuEventQuery");
    if (!rc)
        rc = TUTTI_CUDA(cuMemcpyAsync, tutti_device_pointer(gpu->scratch), count,
                        sizeof(*gpu->scratch), stream);
    if (!rc)
        rc = tutti_stream_await(gpu, stream, member);
    *idle = !rc && replayed == CUDA_SUCCESS && *gpu->scratch >= gpu->order.launched;
    return rc;
}

int tutti_order_drain(struct tutti_gpu *gpu, struct tutti_member *member)
{
    const uint64_t since = tutti_now();
    CUstream stream;
    bool idle = false;
    if (gpu->order.launched == 0 && !gpu->order.mixed)
        return TUTTI_OK;
    int rc = TUTTI_CUDA(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    if (rc)
        return rc;
    while (!rc && !idle) {
        rc = tutti_order_query(gpu, stream, member, &idle);
        if (!rc && !idle)
            rc = order_pause(gpu, member, since);
    }
    cu.cuStreamDestroy(stream);
    return rc;
}
