/* SPDX-License-Identifier: BSD-3-Clause */
/* The device of a GPU rank: plain allocations and one non-blocking stream. */
#include "config.h"

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "cmd/bench/device.h"
#include "cmd/bench/kernels.h"
#include "cmd/command.h"
#include "cuda/driver.h"

/* clang-format off */
#define MORE_CALLS(X)              \
    X(cuCtxSetCurrent)             \
    X(cuDeviceGetName)             \
    X(cuEventElapsedTime)          \
    X(cuGraphDestroy)              \
    X(cuGraphExecDestroy)          \
    X(cuGraphInstantiateWithFlags) \
    X(cuGraphLaunch)               \
    X(cuGraphUpload)               \
    X(cuMemGetInfo)                \
    X(cuStreamBeginCapture)        \
    X(cuStreamEndCapture)
/* clang-format on */

static struct {
    MORE_CALLS(TUTTI_DRIVER_MEMBER)
} more;

#define CHECK(rank, table, call, ...) check(rank, #call, (table).call(__VA_ARGS__))

enum {
    NO_RANK = -1,
    UNTIMED_EVENT = 2,
    COMPARING_THREADS = 512,
    MOST_COMPARING_BLOCKS = 1024,
    COMPARED_BY_A_THREAD = 64, /* at least */
};

enum kernel {
    COMPARE,
    NOTHING
};

extern const char bench_fatbin[];
static void *kernel_library;

static void check(int rank, const char *call, CUresult result)
{
    if (result == CUDA_SUCCESS)
        return;
    const char *text = NULL;
    cu.cuGetErrorString(result, &text);
    text = text ? text : "no description";
    if (rank == NO_RANK)
        command_die("%s gave CUDA error %d (%s)", call, (int)result, text);
    command_die("rank %d: %s gave CUDA error %d (%s)", rank, call, (int)result, text);
}

static void load_driver(void)
{
    static const char *const symbols[] = {MORE_CALLS(TUTTI_DRIVER_SYMBOL) NULL};
    const char *why = NULL;
    if (tutti_driver_load(&why) != TUTTI_DRIVER_READY)
        command_die("%s", why);
    const char *missing = tutti_driver_bind(&more, symbols);
    if (missing)
        command_die("the NVIDIA driver lacks %s", missing);
}

void bench_gpu_probe(struct bench_machine *machine, bool required)
{
    const char *why = NULL;
    if (tutti_driver_load(&why) == TUTTI_DRIVER_ABSENT && !required)
        return;
    load_driver();
    CHECK(NO_RANK, cu, cuDriverGetVersion, &machine->driver);
    CHECK(NO_RANK, cu, cuDeviceGetCount, &machine->gpus);
    if (!machine->gpus && required)
        command_die("the NVIDIA driver shows no GPU");
    for (int i = 0; i < machine->gpus; i++) {
        CUdevice gpu = 0;
        char name[128] = "";
        int mps = 0;
        CHECK(NO_RANK, cu, cuDeviceGet, &gpu, i);
        CHECK(NO_RANK, more, cuDeviceGetName, name, sizeof(name), gpu);
        const size_t used = strlen(machine->gpu);
        if (!strstr(machine->gpu, name))
            snprintf(machine->gpu + used, sizeof(machine->gpu) - used, "%s%s", i ? ", " : "", name);
        if (cu.cuDeviceGetAttribute(&mps, TUTTI_ATTRIBUTE_MPS, gpu) == CUDA_SUCCESS && !mps)
            machine->lacks_mps = true;
        if (i == machine->local_rank % machine->gpus) {
            CUuuid uuid;
            CHECK(NO_RANK, cu, cuDeviceGetUuid_v2, &uuid, gpu);
            machine->gpu_hash = command_hash(&uuid, sizeof(uuid));
        }
    }
}

static CUdeviceptr address_of(const void *pointer)
{
    return (uintptr_t)pointer;
}

static void load_kernels(void)
{
    load_driver();
    CHECK(NO_RANK, cu, library_load, &kernel_library, bench_fatbin, NULL, NULL, 0, NULL, NULL, 0);
}

/* This loads it into the context too, which could not wait for a time when kernels spin. */
static CUfunction find_kernel(int rank, const char *name)
{
    void *kernel = NULL;
    CUfunction function = NULL;
    CHECK(rank, cu, library_kernel, &kernel, kernel_library, name);
    CHECK(rank, cu, kernel_function, &function, kernel);
    return function;
}

static void launch(struct bench_device *device, enum kernel kernel, unsigned blocks,
                   unsigned threads, void *parameter)
{
    const CUlaunchConfig config = {.gridDimX = blocks,
                                   .gridDimY = 1,
                                   .gridDimZ = 1,
                                   .blockDimX = threads,
                                   .blockDimY = 1,
                                   .blockDimZ = 1,
                                   .hStream = device->stream};
    CHECK(device->rank, cu, cuLaunchKernelEx, &config, device->kernels[kernel], &parameter, NULL);
}

static void gpu_open(struct bench_device *device, size_t bytes)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_kernels);
    const int rank = device->rank;
    CUcontext context = NULL;
    CHECK(rank, cu, cuDeviceGet, &device->gpu, device->gpu);
    CHECK(rank, cu, cuDevicePrimaryCtxRetain, &context, device->gpu);
    CHECK(rank, more, cuCtxSetCurrent, context);
    CUstream stream = NULL;
    CHECK(rank, cu, cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    device->stream = stream;
    device->kernels[COMPARE] = find_kernel(rank, "bench_compare");
    device->kernels[NOTHING] = find_kernel(rank, "bench_nothing");
    for (int i = 0; i < 2; i++) {
        CUdeviceptr buffer = 0;
        CHECK(rank, cu, cuMemAlloc, &buffer, bytes);
        memcpy((void *)&device->buffers[i], &buffer, sizeof(buffer));
    }
    for (int i = 0; i <= UNTIMED_EVENT; i++) {
        CUevent event = NULL;
        CHECK(rank, cu, cuEventCreate, &event,
              i == UNTIMED_EVENT ? CU_EVENT_DISABLE_TIMING : CU_EVENT_DEFAULT);
        device->events[i] = event;
    }
    void *window = NULL;
    CHECK(rank, cu, cuMemHostAlloc, &window, BENCH_WINDOW_BYTES, 0);
    device->window = window;
}

static void gpu_close(struct bench_device *device)
{
    for (int i = 0; i <= UNTIMED_EVENT; i++)
        CHECK(device->rank, cu, cuEventDestroy, device->events[i]);
    for (int i = 0; i < 2; i++)
        CHECK(device->rank, cu, cuMemFree, address_of(device->buffers[i]));
    CHECK(device->rank, cu, cuMemFreeHost, device->window);
    CHECK(device->rank, cu, cuStreamDestroy, device->stream);
    /* The context stays, as it does under the CUDA runtime: a library's exit handlers may use it.
     */
}

static void gpu_copy(struct bench_device *device, void *to, const void *from, size_t bytes)
{
    CHECK(device->rank, cu, cuMemcpyAsync, address_of(to), address_of(from), bytes, device->stream);
}

static void gpu_set(struct bench_device *device, void *to, unsigned char byte, size_t bytes)
{
    CHECK(device->rank, cu, cuMemsetD8Async, address_of(to), byte, bytes, device->stream);
}

static void gpu_mark(struct bench_device *device, int which)
{
    CHECK(device->rank, cu, cuEventRecord, device->events[which], device->stream);
}

static void gpu_wait(struct bench_device *device)
{
    CHECK(device->rank, cu, cuStreamSynchronize, device->stream);
}

static bool gpu_equal(struct bench_device *device, const void *left, const void *right,
                      size_t count, size_t size)
{
    struct bench_comparison comparison = {left, right, count * size, (void *)device->window,
                                          (unsigned)size};
    const size_t blocks = howmany(count, (size_t)COMPARING_THREADS * COMPARED_BY_A_THREAD);
    gpu_wait(device);
    *comparison.differs = 0;
    launch(device, COMPARE, (unsigned)MIN(blocks, MOST_COMPARING_BLOCKS), COMPARING_THREADS,
           &comparison);
    gpu_wait(device);
    return !*comparison.differs;
}

static void gpu_launch_nothing(struct bench_device *device, bool record_event)
{
    launch(device, NOTHING, 1, 1, &(uint64_t){0});
    if (record_event)
        gpu_mark(device, UNTIMED_EVENT);
}

static double gpu_elapsed(struct bench_device *device)
{
    float milliseconds = 0;
    CHECK(device->rank, more, cuEventElapsedTime, &milliseconds, device->events[0],
          device->events[1]);
    return (double)milliseconds * 1e-3;
}

static size_t gpu_free_bytes(struct bench_device *device)
{
    size_t available = 0;
    size_t total = 0;
    CHECK(device->rank, more, cuMemGetInfo, &available, &total);
    return available;
}

static void gpu_begin_capture(struct bench_device *device)
{
    CHECK(device->rank, more, cuStreamBeginCapture, device->stream,
          CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
}

static void *gpu_end_capture(struct bench_device *device)
{
    CUgraph captured = NULL;
    CHECK(device->rank, more, cuStreamEndCapture, device->stream, &captured);
    return captured;
}

static void *gpu_instantiate(struct bench_device *device, void *captured)
{
    CUgraphExec graph = NULL;
    CHECK(device->rank, more, cuGraphInstantiateWithFlags, &graph, captured, 0);
    CHECK(device->rank, more, cuGraphDestroy, captured);
    /* Otherwise the first replay would allocate, perhaps while another rank's kernel spins. */
    CHECK(device->rank, more, cuGraphUpload, graph, device->stream);
    return graph;
}

static void gpu_replay(struct bench_device *device, void *graph)
{
    CHECK(device->rank, more, cuGraphLaunch, graph, device->stream);
}

static void gpu_discard(struct bench_device *device, void *graph)
{
    CHECK(device->rank, more, cuGraphExecDestroy, graph);
}

const struct bench_device_ops bench_gpu_ops = {
    /* Well below the depth at which a launch blocks, and could hold up a rank that it awaits. */
    .most_iterations = 200,
    .open = gpu_open,
    .close = gpu_close,
    .copy = gpu_copy,
    .set = gpu_set,
    .mark = gpu_mark,
    .wait = gpu_wait,
    .equal = gpu_equal,
    .elapsed = gpu_elapsed,
    .launch_nothing = gpu_launch_nothing,
    .free_bytes = gpu_free_bytes,
    .begin_capture = gpu_begin_capture,
    .end_capture = gpu_end_capture,
    .instantiate = gpu_instantiate,
    .replay = gpu_replay,
    .discard = gpu_discard,
};
