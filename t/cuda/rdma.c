/* SPDX-License-Identifier: BSD-3-Clause */
/* GPUDirect RDMA: dmabuf descriptors, and a NIC's way into GPU memory. */
#include "config.h"

#include "rdma.h"

#include <sys/mman.h>
#include <unistd.h>

#include "model.h"

static struct fake_region *region_for_rdma(uintptr_t address, size_t size)
{
    struct fake_region *region = fake_region_find(address, 1);
    return region && (region->kind == FAKE_PLAIN || region->for_rdma) &&
                   address + size <= region->start + region->size
               ? region
               : NULL;
}

FAKE_API(cuPointerSetAttribute, const void *value, CUpointer_attribute attribute,
         CUdeviceptr address)
{
    FAKE_CALL(FAKE_CURRENT);
    const struct fake_region *region = fake_region_find(address, 1);
    FAKE_TRY(fake_valid(value && attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS && region));
    return region->kind == FAKE_MAPPED ? CUDA_ERROR_NOT_SUPPORTED : CUDA_SUCCESS;
}

FAKE_API(cuMemGetHandleForAddressRange, void *handle, CUdeviceptr address, size_t size,
         CUmemRangeHandleType type, unsigned long long flags)
{
    FAKE_CALL(FAKE_CURRENT);
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    const struct fake_dmabuf range = {address, size};
    /* The last page need only begin inside the allocation. */
    FAKE_TRY(fake_valid(type == CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD && flags == 0 && size > 0 &&
                        (address | size) % page == 0 && region_for_rdma(address, size - page + 1)));
    const int descriptor = memfd_create("fake-dmabuf", MFD_CLOEXEC);
    if (descriptor < 0)
        return CUDA_ERROR_OPERATING_SYSTEM;
    *(int *)handle = descriptor;
    return fake_valid(write(descriptor, &range, sizeof(range)) == sizeof(range));
}

bool fakeCudaDma(enum fake_dma action, uintptr_t address, size_t size, char *host)
{
    FAKE_LOCKED;
    const struct fake_region *region = region_for_rdma(address, size);
    if (!region || action == FAKE_DMA_CHECK)
        return region != NULL;
    char *gpu = region->bytes + (address - region->start);
    fake_copy_masked(action == FAKE_DMA_READ ? host : gpu, action == FAKE_DMA_READ ? gpu : host,
                     size, fake_region_mask(region));
    return true;
}
