/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "cuda/context.h"

#include <pthread.h>
#include <stdio.h>

/* From fatbin.S. */
extern const char tutti_fatbin[];

int tutti_cuda_fail(CUresult result, const char *call)
{
    const char *name = NULL;
    const char *text = NULL;
    cu.cuGetErrorName(result, &name);
    cu.cuGetErrorString(result, &text);
    const bool foreign =
        result == CUDA_ERROR_NO_BINARY_FOR_GPU || result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
    return tutti_fail(TUTTI_ERR_CUDA, "%s gave %s (%s)%s", call, name ? name : "an unknown error",
                      text ? text : "no description",
                      foreign ? "; build Tutti with this GPU in --with-gencode" : "");
}

int tutti_scope_enter(struct tutti_scope *scope, CUcontext context)
{
    CUcontext current = NULL;
    *scope = (struct tutti_scope){0};
    if (cu.cuCtxGetCurrent(&current) == CUDA_SUCCESS && current == context)
        return TUTTI_OK;
    const int rc = TUTTI_CUDA(cuCtxPushCurrent, context);
    scope->pushed = !rc;
    return rc;
}

void tutti_scope_relax(struct tutti_scope *scope)
{
    if (scope->relaxed)
        return;
    scope->mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    scope->relaxed = cu.cuThreadExchangeStreamCaptureMode(&scope->mode) == CUDA_SUCCESS;
}

void tutti_scope_leave(struct tutti_scope *scope)
{
    CUcontext popped;
    if (scope->relaxed)
        cu.cuThreadExchangeStreamCaptureMode(&scope->mode);
    if (scope->pushed)
        cu.cuCtxPopCurrent(&popped);
}

int tutti_gpu_record(struct tutti_gpu_place place, void *event, void *stream)
{
    struct tutti_scope scope;
    int rc = tutti_scope_enter(&scope, place.context);
    if (!rc)
        rc = TUTTI_CUDA(cuEventRecord, event, stream);
    tutti_scope_leave(&scope);
    return rc;
}

static void context_name_kernel(int kernel, const char *width, char *name, size_t size)
{
    static const char *const names[] = {"scale",  "gate", "probe", "muster",  "batch",
                                        "single", "long", "plain", "messages"};
    static const char *const courses[] = {"spread", "scattered", "relayed"};
    static const char *const knacks[] = {"bf16", "f32", "f16", "u64", "kept"};
    const int brief = kernel - TUTTI_KERNEL_BRIEF;
    if (kernel < TUTTI_KERNEL_BATCH)
        snprintf(name, size, "tutti_%s", names[kernel]);
    else if (brief < 0)
        snprintf(name, size, "tutti_%s_%s", names[kernel], width);
    else
        snprintf(name, size, "tutti_%s_%s_%s", courses[brief % TUTTI_COURSES],
                 knacks[brief / TUTTI_COURSES], width);
}

int tutti_kernels_load(int ranks, bool spans, CUfunction kernels[TUTTI_KERNELS])
{
    const char *width = spans ? "desk" : ranks > 4 ? "8" : ranks > 2 ? "4" : "2";
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static void *library;
    int rc = TUTTI_OK;
    pthread_mutex_lock(&lock);
    if (!library)
        rc =
            tutti_cuda_status(cu.library_load(&library, tutti_fatbin, NULL, NULL, 0, NULL, NULL, 0),
                              "cuLibraryLoadData");
    pthread_mutex_unlock(&lock);
    for (int i = 0; i < (spans ? TUTTI_KERNEL_LONG : TUTTI_KERNELS) && !rc; i++) {
        char name[32];
        void *kernel;
        context_name_kernel(i, width, name, sizeof(name));
        rc = tutti_cuda_status(cu.library_kernel(&kernel, library, name), "cuLibraryGetKernel");
        if (!rc)
            rc = tutti_cuda_status(cu.kernel_function(&kernels[i], kernel), "cuKernelGetFunction");
    }
    return rc;
}

int tutti_kernel_launch(CUfunction kernel, unsigned blocks, unsigned threads, CUstream stream,
                        void *parameter)
{
    const CUlaunchConfig config = {blocks, 1, 1, threads, 1, 1, 0, stream, NULL, 0};
    return TUTTI_CUDA(cuLaunchKernelEx, &config, kernel, &parameter, NULL);
}

int tutti_device_attribute(int device, CUdevice_attribute attribute)
{
    int value = 0;
    return cu.cuDeviceGetAttribute(&value, attribute, device) == CUDA_SUCCESS ? value : 0;
}

/* Like the CUDA runtime, this keeps a primary context for the life of the process. */
static int context_primary(int ordinal, struct tutti_gpu_place *place)
{
    int count = 0;
    int rc = TUTTI_CUDA(cuDeviceGetCount, &count);
    if (!rc && (ordinal < 0 || ordinal >= count))
        rc =
            tutti_fail(TUTTI_ERR_ARGUMENT,
                       "ndev and devlist ask for device %d, but there are %d GPUs", ordinal, count);
    if (!rc)
        rc = TUTTI_CUDA(cuDeviceGet, &place->device, ordinal);
    return rc ? rc
              : TUTTI_CUDA(cuDevicePrimaryCtxRetain, (CUcontext *)&place->context, place->device);
}

int tutti_gpu_locate(const struct tutti_settings *settings, int device,
                     struct tutti_gpu_place *place)
{
    const char *why;
    *place = (struct tutti_gpu_place){NULL, -1};
    if (settings->device == TUTTI_DEVICE_HOST)
        return TUTTI_OK;
    const enum tutti_driver_state state = tutti_driver_load(&why);
    if (state == TUTTI_DRIVER_ABSENT && settings->device == TUTTI_DEVICE_AUTO)
        return TUTTI_OK;
    if (state == TUTTI_DRIVER_ABSENT)
        return tutti_fail(TUTTI_ERR_CUDA, "TUTTI_DEVICE asks for a GPU, but %s", why);
    if (state == TUTTI_DRIVER_BROKEN)
        return tutti_fail(TUTTI_ERR_CUDA, "%s (TUTTI_DEVICE=host would use host memory)", why);
    if (device != TUTTI_CURRENT_DEVICE)
        return context_primary(device, place);
    const int rc = TUTTI_CUDA(cuCtxGetCurrent, (CUcontext *)&place->context);
    if (rc)
        return rc;
    return place->context ? TUTTI_CUDA(cuCtxGetDevice, &place->device) : context_primary(0, place);
}
