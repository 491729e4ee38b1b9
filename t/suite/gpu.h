/* SPDX-License-Identifier: BSD-3-Clause */
/* The driver calls that the suite needs beyond the library's own. */
#ifndef TUTTI_T_GPU_H
#define TUTTI_T_GPU_H

#include "cuda/driver.h"
#include "suite.h"

/* clang-format off */
#define GPU_CALLS(X)                 \
    X(cuCtxSetCurrent)               \
    X(cuMemAllocManaged)             \
    X(cuStreamBeginCapture)          \
    X(cuStreamEndCapture)            \
    X(cuGraphInstantiateWithFlags)   \
    X(cuGraphLaunch)                 \
    X(cuGraphExecDestroy)            \
    X(cuGraphUpload)                 \
    X(cuGraphGetNodes)               \
    X(cuGraphNodeGetType)            \
    X(cuGraphKernelNodeGetParams)    \
    X(cuGraphDestroy)
/* clang-format on */

struct gpu_calls {
    GPU_CALLS(TUTTI_DRIVER_MEMBER)
};

extern struct gpu_calls gpu;
extern int gpu_count;

/* One of the test driver's counters, for this process. */
long long gpu_counter(const char *name);

void gpu_require(CUresult got, const char *call, const char *file, int line);

#define CUDA(call) gpu_require(call, #call, __FILE__, __LINE__)

/* Makes a stream wait for what another holds now. */
void gpu_stream_follow(const struct member *member, CUstream follower, CUstream leader);

/* Captures a batch, replays it on new inputs, and destroys it. */
struct batch;
void graphs_exercise(struct batch *batch);

struct graphs {
    CUgraphExec of[MAX_RANKS];
};

/* Captures what comes between. The other streams fork from the first, if they are used. */
void graphs_begin(bool forked);
struct graphs graphs_end(bool forked);

/* The same for part of a loaded batch. */
struct graphs graphs_capture(const struct batch *batch, int first, int end, bool forked);
void graphs_launch(const struct graphs *graphs, int stream);
void graphs_destroy(const struct graphs *graphs);

#endif
