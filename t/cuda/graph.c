/* SPDX-License-Identifier: BSD-3-Clause */
/* Graphs: building, instantiating and launching them. */
#include "config.h"

#include "model.h"

struct CUgraphNode_st {
    CUgraph graph;
    struct fake_work work;
    struct fake_list after;
    enum {
        UNSEEN,
        OPEN,
        CLOSED
    } mark;
    CUgraphNode twin;       /* while instantiating */
    struct fake_task *task; /* while launching */
};

struct CUgraph_st {
    struct fake_list nodes;
};

struct CUgraphExec_st {
    CUgraph graph; /* a copy, each node behind those that it depends on */
    struct fake_task *last_launch;
};

CUgraph fake_graph_create(void)
{
    return fake_new(sizeof(struct CUgraph_st));
}

void fake_graph_destroy(CUgraph graph)
{
    for (size_t i = 0; i < graph->nodes.count; i++) {
        CUgraphNode node = graph->nodes.items[i];
        fake_work_clear(&node->work);
        fake_list_clear(&node->after);
        free(node);
    }
    fake_list_clear(&graph->nodes);
    free(graph);
}

CUgraphNode fake_graph_add(CUgraph graph, const struct fake_work *work,
                           const struct fake_list *after)
{
    CUgraphNode node = fake_new(sizeof(*node));
    node->graph = graph;
    node->work = fake_work_clone(work);
    fake_list_merge(&node->after, after);
    fake_list_append(&graph->nodes, node);
    return node;
}

/* Lists the nodes and all before them, dependencies first. False if there is a cycle. */
static bool nodes_visit(const struct fake_list *nodes, struct fake_list *order)
{
    for (size_t i = 0; i < nodes->count; i++) {
        CUgraphNode node = nodes->items[i];
        if (node->mark == CLOSED)
            continue;
        if (node->mark == OPEN)
            return false;
        node->mark = OPEN;
        if (!nodes_visit(&node->after, order))
            return false;
        node->mark = CLOSED;
        fake_list_append(order, node);
    }
    return true;
}

static bool graph_sort(CUgraph graph, const struct fake_list *ends, struct fake_list *order)
{
    for (size_t i = 0; i < graph->nodes.count; i++)
        ((CUgraphNode)graph->nodes.items[i])->mark = UNSEEN;
    return nodes_visit(ends, order);
}

bool fake_graph_covers(CUgraph graph, const struct fake_list *ends, const struct fake_list *nodes)
{
    struct fake_list order = {NULL, 0};
    bool covered = true;
    graph_sort(graph, ends, &order);
    for (size_t i = 0; i < nodes->count; i++)
        covered = covered && fake_list_has(&order, nodes->items[i]);
    fake_list_clear(&order);
    return covered;
}

static CUresult graph_owns(CUgraph graph, const CUgraphNode *nodes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        FAKE_TRY(fake_valid(nodes && nodes[i] && nodes[i]->graph == graph));
    return fake_valid(graph != NULL);
}

FAKE_API(cuGraphAddEventRecordNode, CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
         size_t count, CUevent event)
{
    FAKE_CALL(FAKE_INIT);
    FAKE_TRY(graph_owns(graph, after, count));
    FAKE_TRY(fake_valid(event != NULL));
    const struct fake_work work = {.kind = FAKE_RECORD, .event = event};
    *node = fake_graph_add(graph, &work, &(struct fake_list){(void **)after, count});
    return CUDA_SUCCESS;
}

FAKE_API(cuGraphAddHostNode, CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
         size_t count, const CUDA_HOST_NODE_PARAMS *call)
{
    FAKE_CALL(FAKE_CURRENT);
    FAKE_TRY(graph_owns(graph, after, count));
    FAKE_TRY(fake_valid(call && call->fn));
    const struct fake_work work = {.kind = FAKE_CALLBACK,
                                   .context = fake_context_current(),
                                   .callback = call->fn,
                                   .argument = call->userData};
    *node = fake_graph_add(graph, &work, &(struct fake_list){(void **)after, count});
    return CUDA_SUCCESS;
}

FAKE_EXACT(cuGraphAddDependencies, CUgraph graph, const CUgraphNode *from, const CUgraphNode *to,
           size_t count)
{
    FAKE_CALL(FAKE_INIT);
    FAKE_TRY(graph_owns(graph, from, count));
    FAKE_TRY(graph_owns(graph, to, count));
    for (size_t i = 0; i < count; i++) {
        FAKE_TRY(fake_valid(from[i] != to[i] && !fake_list_has(&to[i]->after, from[i])));
        fake_list_append(&to[i]->after, from[i]);
    }
    return CUDA_SUCCESS;
}

FAKE_EXACT(cuGraphRemoveDependencies, CUgraph graph, const CUgraphNode *from, const CUgraphNode *to,
           size_t count)
{
    FAKE_CALL(FAKE_INIT);
    FAKE_TRY(graph_owns(graph, to, count));
    for (size_t i = 0; i < count; i++)
        FAKE_TRY(fake_valid(fake_list_remove(&to[i]->after, from[i])));
    return CUDA_SUCCESS;
}

FAKE_API(cuGraphGetNodes, CUgraph graph, CUgraphNode *nodes, size_t *count)
{
    FAKE_CALL(FAKE_INIT);
    FAKE_TRY(fake_valid(graph && count));
    for (size_t i = 0; nodes && i < *count; i++)
        nodes[i] = i < graph->nodes.count ? graph->nodes.items[i] : NULL;
    if (!nodes || *count > graph->nodes.count)
        *count = graph->nodes.count;
    return CUDA_SUCCESS;
}

FAKE_API(cuGraphNodeGetType, CUgraphNode node, CUgraphNodeType *type)
{
    static const CUgraphNodeType types[] = {
        [FAKE_NOTHING] = CU_GRAPH_NODE_TYPE_EMPTY,
        [FAKE_KERNEL] = CU_GRAPH_NODE_TYPE_KERNEL,
        [FAKE_COPY] = CU_GRAPH_NODE_TYPE_MEMCPY,
        [FAKE_FILL] = CU_GRAPH_NODE_TYPE_MEMSET,
        [FAKE_FREE] = CU_GRAPH_NODE_TYPE_MEM_FREE,
        [FAKE_CALLBACK] = CU_GRAPH_NODE_TYPE_HOST,
        [FAKE_RECORD] = CU_GRAPH_NODE_TYPE_EVENT_RECORD,
        [FAKE_WAIT] = CU_GRAPH_NODE_TYPE_WAIT_EVENT,
    };
    FAKE_CALL(FAKE_INIT);
    FAKE_TRY(fake_valid(node != NULL));
    *type = types[node->work.kind];
    return CUDA_SUCCESS;
}

FAKE_API(cuGraphKernelNodeGetParams, CUgraphNode node, CUDA_KERNEL_NODE_PARAMS *launch)
{
    FAKE_CALL(FAKE_INIT);
    FAKE_TRY(fake_valid(node && node->work.kind == FAKE_KERNEL));
    *launch = (CUDA_KERNEL_NODE_PARAMS){.func = node->work.function,
                                        .gridDimX = node->work.blocks,
                                        .gridDimY = 1,
                                        .gridDimZ = 1,
                                        .blockDimX = node->work.threads,
                                        .blockDimY = 1,
                                        .blockDimZ = 1,
                                        .sharedMemBytes = node->work.shared,
                                        .kernelParams = &node->work.data};
    return CUDA_SUCCESS;
}

FAKE_API(cuGraphDestroy, CUgraph graph)
{
    FAKE_CALL(FAKE_INIT);
    FAKE_TRY(fake_valid(graph != NULL));
    fake_graph_destroy(graph);
    return CUDA_SUCCESS;
}

static CUgraph graph_copy(const struct fake_list *order)
{
    CUgraph copy = fake_graph_create();
    for (size_t i = 0; i < order->count; i++) {
        CUgraphNode node = order->items[i];
        node->twin = fake_graph_add(copy, &node->work, &node->after);
        for (size_t j = 0; j < node->after.count; j++)
            node->twin->after.items[j] = ((CUgraphNode)node->after.items[j])->twin;
    }
    return copy;
}

FAKE_API(cuGraphInstantiateWithFlags, CUgraphExec *exec, CUgraph graph, unsigned long long)
{
    FAKE_CALL(FAKE_CURRENT);
    FAKE_TRY(fake_valid(graph != NULL));
    struct fake_list order = {NULL, 0};
    const bool sorted = graph_sort(graph, &graph->nodes, &order);
    if (sorted) {
        *exec = fake_new(sizeof(**exec));
        (*exec)->graph = graph_copy(&order);
    }
    fake_list_clear(&order);
    return fake_valid(sorted);
}

FAKE_API(cuGraphExecDestroy, CUgraphExec exec)
{
    FAKE_CALL(FAKE_INIT);
    FAKE_TRY(fake_valid(exec != NULL));
    fake_graph_destroy(exec->graph);
    fake_task_assign(&exec->last_launch, NULL);
    free(exec);
    return CUDA_SUCCESS;
}

FAKE_API(cuGraphUpload, CUgraphExec exec, CUstream stream)
{
    FAKE_CALL(FAKE_INIT);
    FAKE_TRY(fake_valid(exec != NULL));
    return fake_stream_use(&stream);
}

/* An event node acts when the graph is submitted, as cuEventRecord or cuStreamWaitEvent would. */
static void node_submit(CUgraphNode node, struct fake_task *start, struct fake_task *end)
{
    CUevent event = node->work.event;
    node->task = event ? fake_task_create_empty(event->context) : fake_task_create(&node->work);
    if (event && node->work.kind == FAKE_WAIT)
        fake_task_after(node->task, event->task);
    else if (event)
        fake_event_set(event, node->task);
    for (size_t i = 0; i < node->after.count; i++)
        fake_task_after(node->task, ((CUgraphNode)node->after.items[i])->task);
    fake_task_after(node->task, start);
    fake_task_after(end, node->task);
    fake_task_submit(node->task);
}

FAKE_API(cuGraphLaunch, CUgraphExec exec, CUstream stream)
{
    FAKE_CALL(FAKE_INIT);
    FAKE_TRY(fake_valid(exec != NULL));
    FAKE_TRY(fake_stream_use(&stream));
    if (stream->capture)
        return fake_capture_spoil(stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    struct fake_task *start = fake_task_create_empty(stream->context);
    struct fake_task *end = fake_task_create_empty(stream->context);
    fake_task_after(start, exec->last_launch);
    fake_task_assign(&exec->last_launch, end);
    for (size_t i = 0; i < exec->graph->nodes.count; i++)
        node_submit(exec->graph->nodes.items[i], start, end);
    fake_stream_append(stream, start);
    fake_stream_append(stream, end);
    return CUDA_SUCCESS;
}
