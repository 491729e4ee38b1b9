/* SPDX-License-Identifier: BSD-3-Clause */
/* GPU memory that can be shared with other GPUs and processes. */
#include "config.h"

#include "cuda/rank.h"

CUmemAllocationProp tutti_memory_properties(int device, bool for_nics)
{
    const CUdevice_attribute capable = CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED;
    return (CUmemAllocationProp){
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device},
        .allocFlags.gpuDirectRDMACapable = for_nics && tutti_device_attribute(device, capable),
    };
}

CUmemAccessDesc tutti_memory_access(int device)
{
    return (CUmemAccessDesc){{.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device},
                             CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
}

bool tutti_memory_is_virtual(int device)
{
    return tutti_device_attribute(device,
                                  CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED);
}

int tutti_memory_import(int fd, CUmemGenericAllocationHandle *handle)
{
    return TUTTI_CUDA(cuMemImportFromShareableHandle, handle, tutti_device_address((CUdeviceptr)fd),
                      CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
}

static int memory_grant(int owner, CUdeviceptr base, size_t size)
{
    int count = 0;
    int rc = TUTTI_CUDA(cuDeviceGetCount, &count);
    for (int device = 0; device < count && !rc; device++) {
        const CUmemAccessDesc access = tutti_memory_access(device);
        int reaches = device == owner;
        if (!reaches)
            rc = TUTTI_CUDA(cuDeviceCanAccessPeer, &reaches, device, owner);
        if (!rc && reaches)
            rc = TUTTI_CUDA(cuMemSetAccess, base, size, &access, 1);
    }
    return rc;
}

int tutti_memory_map(int device, CUdeviceptr base, size_t size)
{
    const CUmemAllocationProp properties = tutti_memory_properties(device, true);
    CUmemGenericAllocationHandle handle;
    int rc = TUTTI_CUDA(cuMemCreate, &handle, size, &properties, 0);
    if (rc)
        return rc;
    rc = TUTTI_CUDA(cuMemMap, base, size, 0, handle, 0);
    cu.cuMemRelease(handle);
    if (rc)
        return rc;
    rc = memory_grant(device, base, size);
    if (rc)
        cu.cuMemUnmap(base, size);
    return rc;
}

static int memory_allocate(int device, size_t *size, CUdeviceptr *base)
{
    const CUmemAllocationProp properties = tutti_memory_properties(device, true);
    size_t unit;
    if (!tutti_memory_is_virtual(device))
        return TUTTI_CUDA(cuMemAlloc, base, *size);
    int rc = TUTTI_CUDA(cuMemGetAllocationGranularity, &unit, &properties,
                        CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
    if (rc)
        return rc;
    *size = tutti_round_up(*size, unit);
    rc = TUTTI_CUDA(cuMemAddressReserve, base, *size, unit, 0, 0);
    if (rc)
        return rc;
    rc = tutti_memory_map(device, *base, *size);
    if (rc)
        cu.cuMemAddressFree(*base, *size);
    return rc;
}

int tutti_gpu_allocate(struct tutti_gpu_place place, size_t *size, void **address)
{
    struct tutti_scope scope;
    CUdeviceptr base = 0;
    int rc = tutti_scope_enter(&scope, place.context);
    tutti_scope_relax(&scope);
    if (!rc)
        rc = memory_allocate(place.device, size, &base);
    tutti_scope_leave(&scope);
    *address = rc ? NULL : tutti_device_address(base);
    return rc;
}

int tutti_gpu_free(struct tutti_gpu_place place, size_t size, void *address)
{
    struct tutti_scope scope;
    const CUdeviceptr base = tutti_device_pointer(address);
    int rc = tutti_scope_enter(&scope, place.context);
    tutti_scope_relax(&scope);
    if (!rc && !tutti_memory_is_virtual(place.device)) {
        rc = TUTTI_CUDA(cuMemFree, base);
    } else if (!rc) {
        rc = TUTTI_CUDA(cuMemUnmap, base, size);
        if (!rc)
            rc = TUTTI_CUDA(cuMemAddressFree, base, size);
    }
    tutti_scope_leave(&scope);
    return rc;
}
