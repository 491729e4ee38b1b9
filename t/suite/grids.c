/* SPDX-License-Identifier: BSD-3-Clause */
/* What settings and a config do to the grid of a launch, which a captured graph shows. */
#include "config.h"

#include "batch.h"
#include "gpu.h"

#include <stdio.h>

struct grid {
    long long blocks;
    long long cluster;
};

#define CLUSTER_CALLS(X) X(cuGraphKernelNodeGetAttribute)

/* The test driver has a counter in place of that call. */
static long long node_cluster(CUgraphNode node)
{
    struct {
        CLUSTER_CALLS(TUTTI_DRIVER_MEMBER)
    } driver;
    CUkernelNodeAttrValue value = {0};
    if (suite.backend->modelled)
        return gpu_counter("last_cluster");
    if (tutti_driver_bind(&driver, (const char *[]){CLUSTER_CALLS(TUTTI_DRIVER_SYMBOL) NULL}))
        give_up("the driver cannot inspect graphs");
    CUDA(driver.cuGraphKernelNodeGetAttribute(node, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, &value));
    return value.clusterDim.x ? value.clusterDim.x : 1;
}

/* Captures a batch's first call, which never runs, and returns its largest grid. */
static struct grid call_grid(const struct batch *batch, const struct member *m)
{
    CUgraph graph = NULL;
    CUgraphNode nodes[32];
    size_t count = LENGTH(nodes);
    struct grid grid = {0, 0};
    CUDA(gpu.cuStreamBeginCapture(m->streams[0], CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    MUST(batch_call(batch, 0, m));
    CUDA(gpu.cuStreamEndCapture(m->streams[0], &graph));
    CUDA(gpu.cuGraphGetNodes(graph, nodes, &count));
    for (size_t i = 0; i < count; i++) {
        CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
        CUDA_KERNEL_NODE_PARAMS kernel = {0};
        CUDA(gpu.cuGraphNodeGetType(nodes[i], &type));
        if (type == CU_GRAPH_NODE_TYPE_KERNEL)
            CUDA(gpu.cuGraphKernelNodeGetParams(nodes[i], &kernel));
        if (kernel.gridDimX > grid.blocks)
            grid = (struct grid){kernel.gridDimX, node_cluster(nodes[i])};
    }
    CUDA(gpu.cuGraphDestroy(graph));
    return grid;
}

/* With no limit, a large call takes more than one block. */
static void case_limit(int limit)
{
    struct batch *batch = batch_create();
    batch_add(batch, (struct op){.type = ncclFloat32, .count = 1000000});
    batch_load(batch);
    FOR_MEMBERS (m) {
        const long long blocks = call_grid(batch, m).blocks;
        if (limit ? blocks < 1 || blocks > limit : blocks < 2 || blocks > 32)
            fail("the launch has %lld blocks", blocks);
    }
    batch_destroy(batch);
}

/* Of an all-reduce, whose twin then runs and is checked. */
static void expect_grid(int seat, size_t count, struct grid wanted)
{
    struct batch *batch = batch_create();
    batch_add(batch, (struct op){.type = ncclFloat32, .count = count, .seat = seat});
    batch_load(batch);
    FOR_MEMBERS (m) {
        int major = 0;
        CUDA(cu.cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                                     m->device));
        const struct grid got = call_grid(batch, m);
        if (got.blocks != wanted.blocks || got.cluster != (major < 9 ? 1 : wanted.cluster))
            fail("%zu floats have %lld blocks in clusters of %lld, not %lld in clusters of %lld",
                 count, got.blocks, got.cluster, wanted.blocks, wanted.cluster);
    }
    graphs_exercise(batch);
}

static const struct trial {
    const char *name;
    int min_ctas, max_ctas, cluster_size;
    struct grid small, large;
    unsigned traits;
    const char *settings;
} trials[] = {
    {"bounds", 3, 5, 0, {3, 1}, {5, 1}, 0, ""},
    {"clusters", 3, 8, 4, {3, 3}, {8, 4}, 0, ""},
    {"clusters-uneven", 1, 6, 4, {1, 1}, {6, 3}, 0, ""},
    {"clusters-by-setting", 1, 4, 4, {1, 1}, {4, 2}, 0, "NCCL_CGA_CLUSTER_SIZE=2"},
    {"clusters-off", 1, 4, 4, {1, 1}, {4, 1}, 0, "NCCL_CGA_CLUSTER_SIZE=0"},
    /* Two groups of six hold only two clusters of four. */
    {"clusters-must-fit", 1, 12, 1000, {1, 1}, {12, 3}, NEEDS_MODEL, ""},
};

/* A child with no config has its parent's. */
static void case_grid(int index)
{
    const struct trial *trial = &trials[index];
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.minCTAs = trial->min_ctas;
    config.maxCTAs = trial->max_ctas;
    config.cgaClusterSize = trial->cluster_size;
    team_join(0, &config);
    FOR_MEMBERS (m) {
        m->seats[1] = m->seats[0];
        MUST(ncclCommSplit(m->seats[0].comm, 0, 0, &m->seats[1].comm, NULL));
    }
    expect_grid(0, trial->min_ctas > 1 ? 384 : 1, trial->small);
    expect_grid(1, 300000, trial->large);
    batch_exercise(0);
}

/* Four ranks on one GPU of 32 multiprocessors divide half of it, also when they are in two pairs.
 */
static void case_subgroups(int)
{
    FOR_MEMBERS (m) {
        const unsigned char first = (unsigned char)(m->rank / 2 * 2);
        m->seats[1] = (struct seat){NULL, m->rank % 2, 2, {first, first + 1}};
        MUST(ncclCommSplit(m->seats[0].comm, first, 0, &m->seats[1].comm, NULL));
    }
    expect_grid(1, 300000, (struct grid){4, 1});
}

void grids_register(void)
{
    const unsigned threaded = NEEDS_GPU | NEEDS_THREADS;
    case_add((struct test_case){case_limit, 0, 2, threaded | NEEDS_ONE_HOST, "", ""}, "graph/grid");
    case_add((struct test_case){case_limit, 1, 2, threaded, "NCCL_MAX_CTAS=1", ""},
             "graph/grid-max-ctas");
    case_add((struct test_case){case_limit, 3, 2, threaded, "NCCL_MAX_NCHANNELS=3", ""},
             "graph/grid-max-channels");
    const unsigned traits = NO_COMM | ISOLATED | NEEDS_GPU | NEEDS_PROCESSES | NEEDS_ONE_HOST;
    case_add(
        (struct test_case){case_subgroups, 0, 4, (traits & ~NO_COMM) | NEEDS_MODEL,
                           .settings = "FAKE_CUDA_GPUS=1 FAKE_CUDA_SMS=32 TUTTI_STREAM_WAITS=0"},
        "config/subgroups");
    for (int i = 0; i < LENGTH(trials); i++) {
        struct test_case test = {case_grid, i, 2, traits | trials[i].traits, "", ""};
        snprintf(test.settings, sizeof(test.settings), "FAKE_CUDA_SMS=12 TUTTI_STREAM_WAITS=0 %s",
                 trials[i].settings);
        case_add(test, "config/%s", trials[i].name);
    }
}
