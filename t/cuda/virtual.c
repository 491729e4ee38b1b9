/* SPDX-License-Identifier: BSD-3-Clause */
/* cuMem: physical blocks, which are memfds, and their mappings into reserved addresses. */
#include "config.h"

#include "model.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define GRANULE ((size_t)2 << 20)

/* One more byte at the end of the file names the GPU, for those who import it. */
struct fake_block {
    int descriptor, gpu, references;
    size_t size;
    bool exportable, imported, for_rdma;
};

struct reservation {
    uintptr_t start;
    size_t size;
    void *pages; /* with room to align the start */
    size_t pages_size;
};

static struct fake_list handles, reservations;

static bool granular(size_t size)
{
    return size > 0 && size % GRANULE == 0;
}

static CUresult properties_check(const CUmemAllocationProp *properties)
{
    FAKE_TRY(fake_valid(properties->type == CU_MEM_ALLOCATION_TYPE_PINNED &&
                        properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE));
    if (properties->requestedHandleTypes > CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR)
        return CUDA_ERROR_NOT_SUPPORTED;
    return fake_device_check(properties->location.id);
}

FAKE_API(cuMemGetAllocationGranularity, size_t *granularity, const CUmemAllocationProp *properties,
         CUmemAllocationGranularity_flags)
{
    FAKE_CALL(FAKE_INIT);
    *granularity = GRANULE;
    return properties_check(properties);
}

void fake_block_release(struct fake_block *block)
{
    if (--block->references > 0)
        return;
    if (!block->imported)
        fake_gpu_refund(block->gpu, block->size);
    close(block->descriptor);
    free(block);
}

static CUmemGenericAllocationHandle handle_open(struct fake_block model)
{
    model.references = 1;
    struct fake_block *block = fake_clone(&model, sizeof(model));
    fake_list_append(&handles, block);
    fake_counters[FAKE_ALLOCATIONS]++;
    return (uintptr_t)block;
}

static CUresult handle_find(CUmemGenericAllocationHandle handle, struct fake_block **block)
{
    *block = fake_pointer(handle);
    return fake_valid(fake_list_has(&handles, *block));
}

FAKE_API(cuMemCreate, CUmemGenericAllocationHandle *handle, size_t size,
         const CUmemAllocationProp *properties, unsigned long long flags)
{
    FAKE_CALL(FAKE_INIT);
    FAKE_TRY(properties_check(properties));
    FAKE_TRY(fake_valid(granular(size) && flags == 0));
    const unsigned char gpu = (unsigned char)fake_settings.gpu_of[properties->location.id];
    FAKE_TRY(fake_gpu_charge(gpu, size));
    const int descriptor = memfd_create("fake-cuda", MFD_CLOEXEC);
    if (descriptor < 0 || pwrite(descriptor, &gpu, 1, (off_t)size) != 1) {
        if (descriptor >= 0)
            close(descriptor);
        fake_gpu_refund(gpu, size);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *handle =
        handle_open((struct fake_block){.descriptor = descriptor,
                                        .gpu = gpu,
                                        .size = size,
                                        .exportable = properties->requestedHandleTypes,
                                        .for_rdma = properties->allocFlags.gpuDirectRDMACapable});
    return CUDA_SUCCESS;
}

FAKE_API(cuMemRetainAllocationHandle, CUmemGenericAllocationHandle *handle, void *address)
{
    FAKE_CALL(FAKE_INIT);
    const struct fake_region *region = fake_region_find((uintptr_t)address, 1);
    FAKE_TRY(fake_valid(region && region->kind == FAKE_MAPPED));
    region->block->references++;
    fake_list_append(&handles, region->block);
    fake_counters[FAKE_ALLOCATIONS]++;
    *handle = (uintptr_t)region->block;
    return CUDA_SUCCESS;
}

FAKE_API(cuMemRelease, CUmemGenericAllocationHandle handle)
{
    FAKE_CALL(FAKE_INIT);
    FAKE_TRY(fake_valid(fake_list_remove(&handles, fake_pointer(handle))));
    fake_counters[FAKE_ALLOCATIONS]--;
    fake_block_release(fake_pointer(handle));
    return CUDA_SUCCESS;
}

FAKE_API(cuMemExportToShareableHandle, void *shareable, CUmemGenericAllocationHandle handle,
         CUmemAllocationHandleType type, unsigned long long flags)
{
    FAKE_CALL(FAKE_INIT);
    struct fake_block *block;
    FAKE_TRY(handle_find(handle, &block));
    FAKE_TRY(fake_valid(block->exportable && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR &&
                        flags == 0));
    const int descriptor = fcntl(block->descriptor, F_DUPFD_CLOEXEC, 0);
    if (descriptor < 0)
        return CUDA_ERROR_OPERATING_SYSTEM;
    *(int *)shareable = descriptor;
    return CUDA_SUCCESS;
}

FAKE_API(cuMemImportFromShareableHandle, CUmemGenericAllocationHandle *handle, void *shareable,
         CUmemAllocationHandleType type)
{
    FAKE_CALL(FAKE_INIT);
    const int given = (int)(intptr_t)shareable;
    struct stat file;
    unsigned char gpu;
    if (type != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR || fstat(given, &file) != 0 ||
        !granular((size_t)file.st_size - 1) || pread(given, &gpu, 1, file.st_size - 1) != 1 ||
        gpu >= FAKE_GPUS)
        return CUDA_ERROR_INVALID_VALUE;
    const int descriptor = fcntl(given, F_DUPFD_CLOEXEC, 0);
    if (descriptor < 0)
        return CUDA_ERROR_OPERATING_SYSTEM;
    *handle = handle_open((struct fake_block){
        .descriptor = descriptor, .gpu = gpu, .size = (size_t)file.st_size - 1, .imported = true});
    return CUDA_SUCCESS;
}

FAKE_API(cuMemAddressReserve, CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr,
         unsigned long long flags)
{
    FAKE_CALL(FAKE_INIT);
    FAKE_TRY(fake_valid(granular(size) && (alignment & (alignment - 1)) == 0 && flags == 0));
    alignment = alignment > GRANULE ? alignment : GRANULE;
    struct reservation made = {.size = size, .pages_size = size + alignment};
    made.pages = made.pages_size > size ? fake_pages(made.pages_size, PROT_NONE) : NULL;
    if (!made.pages)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *address = made.start = ((uintptr_t)made.pages + alignment - 1) & ~(alignment - 1);
    fake_list_append(&reservations, fake_clone(&made, sizeof(made)));
    fake_counters[FAKE_ALLOCATIONS]++;
    return CUDA_SUCCESS;
}

/* The reservation that holds this range, if nothing is mapped in the range. */
static struct reservation *reservation_vacant(uintptr_t start, size_t size)
{
    for (size_t i = 0; i < reservations.count; i++) {
        struct reservation *reservation = reservations.items[i];
        if (start >= reservation->start && start + size <= reservation->start + reservation->size)
            return fake_region_find(start, size) ? NULL : reservation;
    }
    return NULL;
}

FAKE_API(cuMemAddressFree, CUdeviceptr address, size_t size)
{
    FAKE_CALL(FAKE_INIT);
    struct reservation *reservation = reservation_vacant(address, size);
    FAKE_TRY(fake_valid(reservation && reservation->size == size));
    munmap(reservation->pages, reservation->pages_size);
    fake_list_remove(&reservations, reservation);
    free(reservation);
    fake_counters[FAKE_ALLOCATIONS]--;
    return CUDA_SUCCESS;
}

CUdevice fake_device_of(int gpu)
{
    CUdevice device = fake_settings.devices - 1;
    while (device >= 0 && fake_settings.gpu_of[device] != gpu)
        device--;
    return device;
}

FAKE_API(cuMemMap, CUdeviceptr address, size_t size, size_t offset,
         CUmemGenericAllocationHandle handle, unsigned long long flags)
{
    FAKE_CALL(FAKE_INIT);
    struct fake_block *block;
    FAKE_TRY(handle_find(handle, &block));
    const struct reservation *reservation = reservation_vacant(address, size);
    FAKE_TRY(fake_valid(reservation && granular(address) && granular(size) && flags == 0));
    if (offset != 0 || size != block->size)
        return CUDA_ERROR_NOT_SUPPORTED;
    void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, block->descriptor, 0);
    if (bytes == MAP_FAILED)
        return CUDA_ERROR_OUT_OF_MEMORY;
    block->references++;
    fake_region_add(&(struct fake_region){.kind = FAKE_MAPPED,
                                          .start = address,
                                          .size = size,
                                          .bytes = bytes,
                                          .device = fake_device_of(block->gpu),
                                          .gpu = block->gpu,
                                          .for_rdma = block->for_rdma,
                                          .block = block,
                                          .range_start = reservation->start,
                                          .range_size = reservation->size});
    return CUDA_SUCCESS;
}

/* Checks that a range is made of whole mappings. */
static CUresult mappings_check(uintptr_t start, size_t size)
{
    uintptr_t at = start;
    while (at < start + size) {
        const struct fake_region *region = fake_region_find(at, 1);
        FAKE_TRY(fake_valid(region && region->kind == FAKE_MAPPED && region->start == at));
        at += region->size;
    }
    return fake_valid(size > 0 && at == start + size);
}

FAKE_API(cuMemUnmap, CUdeviceptr address, size_t size)
{
    FAKE_CALL(FAKE_INIT);
    FAKE_TRY(mappings_check(address, size));
    for (struct fake_region *region; (region = fake_region_find(address, size));)
        fake_region_remove(region);
    return CUDA_SUCCESS;
}

FAKE_API(cuMemSetAccess, CUdeviceptr address, size_t size, const CUmemAccessDesc *grants,
         size_t count)
{
    FAKE_CALL(FAKE_INIT);
    FAKE_TRY(mappings_check(address, size));
    for (uintptr_t at = address; at < address + size;) {
        struct fake_region *region = fake_region_find(at, 1);
        FAKE_TRY(fake_access_grant(region->access, region->gpu, grants, count));
        at += region->size;
    }
    return CUDA_SUCCESS;
}

FAKE_API(cuMemGetAccess, unsigned long long *flags, const CUmemLocation *location,
         CUdeviceptr address)
{
    FAKE_CALL(FAKE_INIT);
    const struct fake_region *region = fake_region_find(address, 1);
    FAKE_TRY(fake_valid(region && region->kind == FAKE_MAPPED &&
                        location->type == CU_MEM_LOCATION_TYPE_DEVICE));
    FAKE_TRY(fake_device_check(location->id));
    *flags = region->access[location->id];
    return CUDA_SUCCESS;
}
