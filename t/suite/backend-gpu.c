/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * GPU ranks, spread round robin over the visible devices. Ranks may share a context, where a call
 * that synchronises would wait for a peer's spinning kernel. So streams are non-blocking, copies
 * use pinned memory, and callers allocate and free only while no rank has work in flight.
 */
#include "config.h"

#include "gpu.h"

struct gpu_calls gpu;
int gpu_count;

static struct {
    long long (*counter)(const char *name);
} model;

long long gpu_counter(const char *name)
{
    const long long value = model.counter(name);
    if (value < 0)
        give_up("the test driver has no counter \"%s\"", name);
    return value;
}

void gpu_require(CUresult got, const char *call, const char *file, int line)
{
    const char *name = "an unknown error";
    if (got == CUDA_SUCCESS)
        return;
    cu.cuGetErrorName(got, &name);
    give_up("%s:%d: %s gave %s", file, line, call, name);
}

static const char *gpu_start(void)
{
    static const char *const symbols[] = {GPU_CALLS(TUTTI_DRIVER_SYMBOL) NULL};
    const char *why = NULL;
    const enum tutti_driver_state state = tutti_driver_load(&why);
    if (state == TUTTI_DRIVER_ABSENT)
        return why;
    if (state == TUTTI_DRIVER_BROKEN)
        give_up("%s", why);
    const char *missing = tutti_driver_bind(&gpu, symbols);
    if (missing)
        give_up("the driver lacks %s", missing);
    const bool modelled = !tutti_driver_bind(&model, (const char *[]){"fakeCudaCounter", NULL});
    if (modelled != suite.backend->modelled)
        give_up("libcuda.so.1 is %sthe test driver; see LD_LIBRARY_PATH", modelled ? "" : "not ");
    CUDA(cu.cuDeviceGetCount(&gpu_count));
    return NULL;
}

static void gpu_select(const struct member *member)
{
    CUDA(gpu.cuCtxSetCurrent(member->context));
}

/* A context has 32 hardware queues at most, so only the first ranks get streams to spare. */
static int gpu_stream_count(const struct member *member)
{
    return member->rank < suite.team ? STREAMS : 1;
}

static void gpu_open(struct member *member)
{
    CUcontext context = NULL;
    CUdevice device = 0;
    member->device = member->rank % gpu_count;
    CUDA(cu.cuDeviceGet(&device, member->device));
    CUDA(cu.cuDevicePrimaryCtxRetain(&context, device));
    member->context = context;
    gpu_select(member);
    for (int i = 0; i < STREAMS; i++) {
        member->streams[i] = member->streams[0];
        if (i < gpu_stream_count(member))
            CUDA(cu.cuStreamCreate(&member->streams[i], CU_STREAM_NON_BLOCKING));
    }
}

static void gpu_close(struct member *member)
{
    CUdevice device = 0;
    gpu_select(member);
    for (int i = 0; i < gpu_stream_count(member); i++)
        CUDA(cu.cuStreamDestroy(member->streams[i]));
    CUDA(cu.cuDeviceGet(&device, member->device));
    CUDA(cu.cuDevicePrimaryCtxRelease(device));
}

static void *gpu_allocate(const struct member *member, enum memory kind, size_t size)
{
    CUdeviceptr address = 0;
    void *memory = NULL;
    gpu_select(member);
    if (kind == MEMORY_PLAIN) {
        CUDA(cu.cuMemAlloc(&address, size));
    } else if (kind == MEMORY_POOL) {
        CUDA(cu.cuMemAllocAsync(&address, size, member->streams[0]));
        CUDA(cu.cuStreamSynchronize(member->streams[0]));
    } else if (kind == MEMORY_MANAGED) {
        CUDA(gpu.cuMemAllocManaged(&address, size, CU_MEM_ATTACH_GLOBAL));
    } else if (kind == MEMORY_PINNED) {
        CUDA(cu.cuMemHostAlloc(&memory, size, 0));
    } else {
        memory = backend_host.allocate(member, kind, size);
    }
    return memory ? memory : (void *)address;
}

static void gpu_release(const struct member *member, enum memory kind, void *memory)
{
    gpu_select(member);
    if (kind == MEMORY_PLAIN || kind == MEMORY_MANAGED) {
        CUDA(cu.cuMemFree((CUdeviceptr)memory));
    } else if (kind == MEMORY_POOL) {
        CUDA(cu.cuMemFreeAsync((CUdeviceptr)memory, member->streams[0]));
        CUDA(cu.cuStreamSynchronize(member->streams[0]));
    } else if (kind == MEMORY_PINNED) {
        CUDA(cu.cuMemFreeHost(memory));
    } else {
        backend_host.release(member, kind, memory);
    }
}

static void gpu_copy(const struct member *member, void *to, const void *from, size_t size)
{
    gpu_select(member);
    CUDA(cu.cuMemcpyAsync((CUdeviceptr)to, (CUdeviceptr)from, size, member->streams[0]));
}

static void gpu_wait(const struct member *member)
{
    gpu_select(member);
    for (int i = 0; i < gpu_stream_count(member); i++)
        CUDA(cu.cuStreamSynchronize(member->streams[i]));
}

static bool gpu_busy(const struct member *member)
{
    gpu_select(member);
    const CUresult state = cu.cuStreamQuery(member->streams[0]);
    if (state != CUDA_ERROR_NOT_READY)
        CUDA(state);
    return state == CUDA_ERROR_NOT_READY;
}

void gpu_stream_follow(const struct member *member, CUstream follower, CUstream leader)
{
    CUevent event = NULL;
    gpu_select(member);
    CUDA(cu.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    CUDA(cu.cuEventRecord(event, leader));
    CUDA(cu.cuStreamWaitEvent(follower, event, 0));
    CUDA(cu.cuEventDestroy(event));
}

#define GPU_HOOKS                                                                                \
    .gpu = true, .start = gpu_start, .open = gpu_open, .close = gpu_close, .select = gpu_select, \
    .allocate = gpu_allocate, .release = gpu_release, .copy = gpu_copy, .wait = gpu_wait,        \
    .busy = gpu_busy

const struct backend backend_gpu = {.name = "gpu", GPU_HOOKS};
const struct backend backend_model = {.name = "model", .modelled = true, GPU_HOOKS};
