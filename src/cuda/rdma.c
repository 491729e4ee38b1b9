/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "cuda/rdma.h"

#include <unistd.h>

#include "cuda/context.h"
#include "util/number.h"

/*
 * A GPU that is coherent with the processor learns of an arrival by another path than the data
 * took, so its own ordering of the NIC's writes does not cover that.
 */
static bool rdma_needs_flush(int device)
{
    return tutti_device_attribute(device, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING) <
               CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER ||
           tutti_device_attribute(device,
                                  CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES);
}

static void rdma_export(struct tutti_region *region)
{
    const uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
    const CUdeviceptr base = tutti_device_pointer(region->base);
    const CUdeviceptr start = tutti_round_down(base, page);
    region->dmabuf_offset = base - start;
    if (cu.cuMemGetHandleForAddressRange(&region->dmabuf, start,
                                         tutti_round_up(base + region->bytes, page) - start,
                                         CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0) != CUDA_SUCCESS)
        region->dmabuf = -1;
}

int tutti_rdma_describe(int device, char *base, size_t bytes, struct tutti_region *region)
{
    const unsigned on = 1;
    *region = (struct tutti_region){.base = base,
                                    .bytes = bytes,
                                    .on_gpu = true,
                                    .flushes = rdma_needs_flush(device),
                                    .dmabuf = -1};
    if (tutti_device_attribute(device, CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED))
        rdma_export(region);
    else if (!tutti_device_attribute(device, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED))
        return tutti_fail(TUTTI_ERR_CUDA, "the GPU does not support GPUDirect RDMA");
    /* Keeps a cuMemcpy() from returning early. cuMemMap()'s memory refuses this, and works. */
    cu.cuPointerSetAttribute(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, tutti_device_pointer(base));
    return TUTTI_OK;
}

void *tutti_rdma_context(void)
{
    CUcontext context = NULL;
    cu.cuCtxGetCurrent(&context);
    return context;
}

void tutti_rdma_enter(void *context)
{
    cu.cuCtxPushCurrent(context);
}

static bool rdma_classify(int device, struct tutti_region *region)
{
    CUpointer_attribute wanted[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                    CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                    CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    unsigned type = 0;
    unsigned managed = 0;
    int owner = -1;
    void *answers[] = {&type, &managed, &owner};
    const CUdeviceptr base = tutti_device_pointer(region->base);
    if (cu.cuPointerGetAttributes(3, wanted, answers, base) != CUDA_SUCCESS || managed)
        return false;
    return type != CU_MEMORYTYPE_DEVICE ||
           (owner == device && !tutti_rdma_describe(device, region->base, region->bytes, region));
}

bool tutti_rdma_inspect(struct tutti_gpu_place place, struct tutti_region *region)
{
    struct tutti_scope scope;
    const int rc = tutti_scope_enter(&scope, place.context);
    tutti_scope_relax(&scope);
    const bool usable = !rc && rdma_classify(place.device, region);
    tutti_scope_leave(&scope);
    return usable;
}
