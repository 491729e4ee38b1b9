/* SPDX-License-Identifier: BSD-3-Clause */
/* Devices, contexts and peer access. */
#include "config.h"

#include "model.h"

#include <stdio.h>

#define DEPTH 16

/* The primary contexts, by device. There are no others. */
static struct CUctx_st fake_contexts[FAKE_GPUS];

static thread_local CUcontext stack[DEPTH];
static thread_local int depth;

CUcontext fake_context_current(void)
{
    return depth ? stack[depth - 1] : NULL;
}

static CUresult context_exists(CUcontext context)
{
    if (!context)
        return CUDA_ERROR_INVALID_CONTEXT;
    return context->uses ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

CUresult fake_context_check(CUcontext context)
{
    FAKE_TRY(context_exists(context));
    return context->error;
}

CUresult fake_device_check(CUdevice device)
{
    return device >= 0 && device < fake_settings.devices ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

enum fake_link fake_device_link(CUdevice device, int gpu)
{
    return (enum fake_link)fake_settings.link[fake_settings.gpu_of[device]][gpu];
}

FAKE_API(cuDeviceGetCount, int *count)
{
    FAKE_CALL(FAKE_INIT);
    *count = fake_settings.devices;
    return CUDA_SUCCESS;
}

FAKE_API(cuDeviceGet, CUdevice *device, int ordinal)
{
    FAKE_CALL(FAKE_INIT);
    FAKE_TRY(fake_device_check(ordinal));
    *device = ordinal;
    return CUDA_SUCCESS;
}

FAKE_API(cuDeviceGetName, char *name, int size, CUdevice device)
{
    FAKE_CALL(FAKE_INIT);
    FAKE_TRY(fake_device_check(device));
    snprintf(name, (size_t)size, "Tutti test GPU");
    return CUDA_SUCCESS;
}

FAKE_EXACT(cuDeviceGetUuid_v2, CUuuid *uuid, CUdevice device)
{
    FAKE_CALL(FAKE_INIT);
    FAKE_TRY(fake_device_check(device));
    memset(uuid->bytes, 0x7e, sizeof(uuid->bytes));
    uuid->bytes[sizeof(uuid->bytes) - 1] = (char)fake_settings.gpu_of[device];
    return CUDA_SUCCESS;
}

FAKE_API(cuDeviceGetPCIBusId, char *id, int size, CUdevice device)
{
    FAKE_CALL(FAKE_INIT);
    FAKE_TRY(fake_device_check(device));
    const unsigned bus =
        (unsigned)(FAKE_FIRST_BUS + fake_settings.gpu_of[device] / fake_settings.slices);
    return fake_valid(size > 0 && snprintf(id, (size_t)size, "0000:%02X:00.0", bus) < size);
}

FAKE_API(cuDeviceGetAttribute, int *value, CUdevice_attribute attribute, CUdevice device)
{
    FAKE_CALL(FAKE_INIT);
    FAKE_TRY(fake_device_check(device));
    /* The GPU lacks every feature that is not here. */
    const int values[CU_DEVICE_ATTRIBUTE_MAX] = {
        [CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT] = fake_settings.multiprocessors,
        [CU_DEVICE_ATTRIBUTE_PCI_BUS_ID] = FAKE_FIRST_BUS + fake_settings.gpu_of[device],
        [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] = 9,
        [CU_DEVICE_ATTRIBUTE_WARP_SIZE] = 32,
        [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = 1024,
        [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR] = 2048,
        [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK] = FAKE_SHARED_BYTES,
        [CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE] = 4 << 20,
        [CU_DEVICE_ATTRIBUTE_MEM_SYNC_DOMAIN_COUNT] = 4,
        [CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS] = 1,
        [CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING] = 1,
        [CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY] = 1,
        [CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED] = 1,
        [CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM] = 1,
        [CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY] = 1,
        [CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS] = 1,
        [CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED] = 1,
        [CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED] = 1,
        [CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED] = 1,
        [CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED] = 1,
        [CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED] = 1,
        [CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED] = 1,
    };
    /* Processes run side by side here, as under MPS. Older toolkits have no name for that. */
    *value = 1;
    if (attribute == (CUdevice_attribute)133)
        return CUDA_SUCCESS;
    FAKE_TRY(fake_valid(attribute > 0 && attribute < CU_DEVICE_ATTRIBUTE_MAX));
    *value = values[attribute];
    return CUDA_SUCCESS;
}

static CUcontext context_retain(CUcontext context, CUdevice device)
{
    if (context->uses++ == 0) {
        context->device = device;
        context->error = CUDA_SUCCESS;
    }
    fake_counters[FAKE_CONTEXT_USES]++;
    return context;
}

static CUresult context_release(CUcontext context)
{
    if (context->uses == 1)
        fake_context_drain(context);
    if (context->uses == 0)
        return CUDA_ERROR_INVALID_CONTEXT;
    fake_counters[FAKE_CONTEXT_USES]--;
    if (--context->uses > 0)
        return CUDA_SUCCESS;
    for (int i = 0; i < FAKE_GPUS; i++)
        context->peers[i] = fake_contexts[i].peers[context->device] = false;
    fake_region_remove_all(context);
    return CUDA_SUCCESS;
}

static CUresult context_push(CUcontext context)
{
    FAKE_TRY(fake_valid(context && depth < DEPTH));
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

FAKE_API(cuDevicePrimaryCtxRetain, CUcontext *context, CUdevice device)
{
    FAKE_CALL(FAKE_INIT);
    FAKE_TRY(fake_device_check(device));
    *context = context_retain(&fake_contexts[device], device);
    return CUDA_SUCCESS;
}

FAKE_API(cuDevicePrimaryCtxRelease, CUdevice device)
{
    FAKE_CALL(FAKE_INIT);
    FAKE_TRY(fake_device_check(device));
    return context_release(&fake_contexts[device]);
}

FAKE_API(cuCtxGetCurrent, CUcontext *context)
{
    FAKE_CALL(FAKE_INIT);
    *context = fake_context_current();
    return CUDA_SUCCESS;
}

FAKE_API(cuCtxSetCurrent, CUcontext context)
{
    FAKE_CALL(FAKE_INIT);
    depth -= depth > 0;
    return context ? context_push(context) : CUDA_SUCCESS;
}

FAKE_API(cuCtxPushCurrent, CUcontext context)
{
    FAKE_CALL(FAKE_INIT);
    return context_push(context);
}

FAKE_API(cuCtxPopCurrent, CUcontext *context)
{
    FAKE_CALL(FAKE_INIT);
    if (depth == 0)
        return CUDA_ERROR_INVALID_CONTEXT;
    depth--;
    if (context)
        *context = stack[depth];
    return CUDA_SUCCESS;
}

FAKE_API(cuCtxGetDevice, CUdevice *device)
{
    FAKE_CALL(FAKE_INIT);
    FAKE_TRY(context_exists(fake_context_current()));
    *device = fake_context_current()->device;
    return CUDA_SUCCESS;
}

FAKE_API(cuCtxSynchronize, void)
{
    FAKE_CALL(FAKE_CURRENT);
    FAKE_TRY(fake_capture_check_context(fake_context_current()));
    return fake_context_drain(fake_context_current());
}

static bool can_access(CUdevice device, CUdevice peer)
{
    return device != peer && fake_device_link(device, fake_settings.gpu_of[peer]) != FAKE_DENIED;
}

FAKE_API(cuDeviceCanAccessPeer, int *can, CUdevice device, CUdevice peer)
{
    FAKE_CALL(FAKE_INIT);
    FAKE_TRY(fake_device_check(device));
    FAKE_TRY(fake_device_check(peer));
    *can = can_access(device, peer);
    return CUDA_SUCCESS;
}

FAKE_API(cuCtxEnablePeerAccess, CUcontext peer, unsigned flags)
{
    FAKE_CALL(FAKE_CURRENT);
    CUcontext context = fake_context_current();
    FAKE_TRY(fake_valid(flags == 0));
    FAKE_TRY(context_exists(peer));
    if (!can_access(context->device, peer->device))
        return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
    if (context->peers[peer->device])
        return CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
    context->peers[peer->device] = true;
    fake_region_version++;
    return CUDA_SUCCESS;
}
