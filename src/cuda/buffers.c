/* SPDX-License-Identifier: BSD-3-Clause */
/* What kind of memory a user's buffer is, and what follows from that. */
#include "config.h"

#include <stdlib.h>

#include "cuda/rank.h"

/* An allocation that the driver knows. */
struct buffer_range {
    CUdeviceptr start;
    size_t size;
};

/* Asking takes a lock, and a group's buffers are often neighbours. known may be NULL. */
static bool buffer_is_pageable(const void *address, struct buffer_range *known)
{
    CUpointer_attribute wanted[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                    CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                    CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    struct buffer_range range = {0};
    unsigned type = 0;
    void *answers[] = {&type, &range.start, &range.size};
    if (known && tutti_range_holds(known->start, known->size, tutti_device_pointer(address), 1))
        return false;
    if (cu.cuPointerGetAttributes(known ? 3 : 1, wanted, answers, tutti_device_pointer(address)) !=
        CUDA_SUCCESS)
        return false;
    if (known && type)
        *known = range;
    return type == 0;
}

bool tutti_gpu_is_pageable(const void *address)
{
    return buffer_is_pageable(address, NULL);
}

/* The stand-in is filled from an input now, and emptied into an output by tutti_gpu_finish(). */
static int buffer_bounce(struct tutti_gpu *gpu, char **buffer, uint64_t bytes, bool is_output,
                         CUstream stream)
{
    struct gpu_bounce *bounce = calloc(1, sizeof(*bounce));
    if (!bounce)
        return tutti_fail_memory();
    *bounce =
        (struct gpu_bounce){.output = is_output ? *buffer : NULL, .bytes = bytes, .stream = stream};
    int rc = TUTTI_CUDA(cuMemAllocAsync, &bounce->device, bytes, stream);
    if (rc) {
        free(bounce);
        return rc;
    }
    SLIST_INSERT_HEAD(&gpu->bounces, bounce, link);
    if (!is_output)
        rc =
            TUTTI_CUDA(cuMemcpyAsync, bounce->device, tutti_device_pointer(*buffer), bytes, stream);
    *buffer = tutti_device_address(bounce->device);
    return rc;
}

int tutti_buffers_admit(struct tutti_gpu *gpu, struct tutti_batch *batch, CUstream stream)
{
    const int rank = gpu->member->rank;
    const int ranks = gpu->member->ranks;
    struct buffer_range inputs = {0};
    struct buffer_range outputs = {0};
    const bool several = batch->count > 1;
    int rc = TUTTI_OK;
    for (size_t i = 0; i < batch->count && !gpu->reads_pageable && !rc; i++) {
        struct tutti_call *call = &batch->calls[i];
        const uint64_t input = tutti_call_input_bytes(call, rank, ranks);
        const uint64_t output = tutti_call_output_bytes(call, rank, ranks);
        if (input && buffer_is_pageable(call->input, several ? &inputs : NULL))
            rc = buffer_bounce(gpu, (char **)&call->input, input, false, stream);
        if (!rc && output && buffer_is_pageable(call->output, several ? &outputs : NULL))
            rc = buffer_bounce(gpu, &call->output, output, true, stream);
    }
    return rc;
}

/* The stream is awaited first, since a copy to pageable memory would block past an abort. */
static int buffer_return(struct tutti_gpu *gpu, const struct gpu_bounce *bounce)
{
    int rc = tutti_member_check(gpu->member);
    if (!rc)
        rc = tutti_stream_await(gpu, bounce->stream, gpu->member);
    if (!rc)
        rc = tutti_member_check(gpu->member);
    if (!rc)
        rc = TUTTI_CUDA(cuMemcpyAsync, tutti_device_pointer(bounce->output), bounce->device,
                        bounce->bytes, bounce->stream);
    return rc;
}

int tutti_gpu_finish(struct tutti_gpu *gpu, int status)
{
    struct tutti_scope scope;
    if (SLIST_EMPTY(&gpu->bounces))
        return status;
    const int entered = tutti_scope_enter(&scope, gpu->place.context);
    int rc = status ? status : entered;
    tutti_scope_relax(&scope);
    while (!SLIST_EMPTY(&gpu->bounces)) {
        struct gpu_bounce *bounce = SLIST_FIRST(&gpu->bounces);
        SLIST_REMOVE_HEAD(&gpu->bounces, link);
        if (!rc && bounce->output)
            rc = buffer_return(gpu, bounce);
        cu.cuMemFreeAsync(bounce->device, bounce->stream);
        free(bounce);
    }
    tutti_scope_leave(&scope);
    return rc;
}

struct buffer_kind {
    unsigned type;
    unsigned managed;
    unsigned plain;
    CUcontext context;
    CUmemoryPool pool;
};

static bool buffer_inspect(CUdeviceptr address, struct buffer_kind *kind)
{
    CUpointer_attribute wanted[] = {
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
        CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, CU_POINTER_ATTRIBUTE_CONTEXT,
        CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE};
    void *answers[] = {&kind->type, &kind->managed, &kind->plain, &kind->context, &kind->pool};
    *kind = (struct buffer_kind){0};
    return cu.cuPointerGetAttributes(5, wanted, answers, address) == CUDA_SUCCESS &&
           kind->type == CU_MEMORYTYPE_DEVICE && !kind->managed;
}

/* A buffer may span several mappings, each with its own access. */
static bool buffer_is_granted(CUdeviceptr address, uint64_t bytes, const CUmemLocation *device)
{
    for (CUdeviceptr at = address; at < address + bytes;) {
        unsigned long long access = 0;
        CUdeviceptr base;
        size_t size;
        if (cu.cuMemGetAccess(&access, device, at) != CUDA_SUCCESS ||
            access != CU_MEM_ACCESS_FLAGS_PROT_READWRITE ||
            cu.cuMemGetAddressRange(&base, &size, at) != CUDA_SUCCESS)
            return false;
        at = base + size;
    }
    return true;
}

/* Enabling peer access covers plain allocations only: pools and mappings grant it one by one. */
static bool buffer_is_shared(const struct tutti_gpu *gpu, const char *buffer, uint64_t bytes)
{
    const CUdeviceptr address = tutti_device_pointer(buffer);
    struct buffer_kind kind;
    if (bytes == 0)
        return true;
    if (!buffer_inspect(address, &kind))
        return false;
    if (kind.plain && !kind.pool)
        return kind.context == gpu->place.context;
    /* Asking about access must not spoil a capture. */
    struct tutti_scope scope = {0};
    tutti_scope_relax(&scope);
    bool shared = true;
    for (int i = 0; i < gpu->peer_device_count && shared; i++) {
        CUmemLocation device = tutti_memory_access(gpu->peer_devices[i]).location;
        CUmemAccess_flags access = CU_MEM_ACCESS_FLAGS_PROT_NONE;
        shared = kind.pool ? cu.cuMemPoolGetAccess(&access, kind.pool, &device) == CUDA_SUCCESS &&
                                 access == CU_MEM_ACCESS_FLAGS_PROT_READWRITE
                           : buffer_is_granted(address, bytes, &device);
    }
    tutti_scope_leave(&scope);
    return shared;
}

bool tutti_buffers_offer(const struct tutti_gpu *gpu, const struct tutti_call *call,
                         struct tutti_gpu_staged *op)
{
    const int rank = gpu->view.rank;
    const int ranks = gpu->view.ranks;
    /* Only staging makes an all-to-all in place come out right. */
    if (call->kind == TUTTI_ALL_TO_ALL && call->input == call->output)
        return false;
    if (gpu->loans && !gpu->peer_devices)
        return tutti_citations_make(gpu, call, op);
    return buffer_is_shared(gpu, call->input, tutti_call_input_bytes(call, rank, ranks)) &&
           buffer_is_shared(gpu, call->output, tutti_call_output_bytes(call, rank, ranks));
}

void tutti_buffers_offer_send(const struct tutti_gpu *gpu, struct tutti_gpu_transfer *send)
{
    if (!gpu->peer_devices) {
        tutti_citations_make_send(gpu, send);
    } else if (buffer_is_shared(gpu, send->input, send->bytes)) {
        send->route = TUTTI_ROUTE_OFFERED;
        send->offer = (uintptr_t)send->input;
    }
}

bool tutti_buffer_can_be_lent(const struct tutti_gpu *gpu, CUdeviceptr address)
{
    struct buffer_kind kind;
    return buffer_inspect(address, &kind) && !kind.pool &&
           (!kind.plain || kind.context == gpu->place.context);
}

bool tutti_buffer_is_plain(CUdeviceptr address)
{
    struct buffer_kind kind;
    return buffer_inspect(address, &kind) && kind.plain && !kind.pool;
}

int tutti_buffers_reach(const struct tutti_gpu *gpu, CUcontext owner)
{
    const CUresult result =
        owner == gpu->place.context ? CUDA_SUCCESS : cu.cuCtxEnablePeerAccess(owner, 0);
    return result == CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED
               ? TUTTI_OK
               : tutti_cuda_status(result, "cuCtxEnablePeerAccess");
}
