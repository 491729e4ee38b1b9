/* SPDX-License-Identifier: BSD-3-Clause */
/* Plain, pool, managed and host memory, and questions about pointers. */
#include "config.h"

#include "model.h"

#include <sys/mman.h>
#include <unistd.h>

/* Smaller plain allocations, such as the library's own, are not worth a descriptor each. */
#define SHAREABLE_BYTES ((size_t)256 << 10)

static struct fake_region region_in(CUcontext context, enum fake_memory kind, size_t size)
{
    return (struct fake_region){.kind = kind,
                                .size = size,
                                .context = kind == FAKE_POOL ? NULL : context,
                                .device = context->device,
                                .gpu = fake_settings.gpu_of[context->device]};
}

static void *region_back(struct fake_region *region)
{
    void *bytes = MAP_FAILED;
    if (region->kind != FAKE_PLAIN || region->size < SHAREABLE_BYTES)
        return fake_pages(region->size + 1, PROT_READ | PROT_WRITE);
    const int descriptor = memfd_create("fake-cuda", MFD_CLOEXEC);
    if (descriptor < 0)
        return NULL;
    region->descriptor = descriptor;
    if (ftruncate(descriptor, (off_t)region->size + 1) == 0)
        bytes = mmap(NULL, region->size + 1, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    return bytes == MAP_FAILED ? NULL : bytes;
}

/* A spare byte keeps an overrun out of the next allocation. */
static CUresult allocate(CUdeviceptr *address, struct fake_region region)
{
    const bool on_gpu = fake_region_on_gpu(&region);
    FAKE_TRY(fake_valid(region.size > 0));
    if (region.size > fake_settings.memory)
        return CUDA_ERROR_OUT_OF_MEMORY;
    region.bytes = region_back(&region);
    void *start = on_gpu && region.bytes ? fake_pages(region.size + 1, PROT_NONE) : region.bytes;
    if (!start || (on_gpu && fake_gpu_charge(region.gpu, region.size) != CUDA_SUCCESS)) {
        if (region.bytes)
            munmap(region.bytes, region.size + 1);
        if (region.descriptor)
            close(region.descriptor);
        if (start)
            munmap(start, region.size + 1);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    if (!on_gpu)
        memset(region.bytes, FAKE_JUNK, region.size);
    *address = region.start = (uintptr_t)start;
    fake_region_add(&region);
    return CUDA_SUCCESS;
}

/* The region that starts here, if its kind is in a set of bits. */
static struct fake_region *region_at(uintptr_t start, unsigned kinds)
{
    struct fake_region *region = fake_region_find(start, 1);
    return region && region->start == start && kinds >> region->kind & 1 ? region : NULL;
}

static CUresult free_when_idle(uintptr_t start, unsigned kinds, CUresult unknown)
{
    struct fake_region *region = region_at(start, kinds);
    if (!region)
        return unknown;
    CUcontext owner = region->context;
    FAKE_TRY(fake_context_drain(fake_context_current()));
    if (owner)
        FAKE_TRY(fake_context_drain(owner));
    region = region_at(start, kinds);
    if (!region)
        return unknown;
    fake_region_remove(region);
    return CUDA_SUCCESS;
}

FAKE_API(cuMemAlloc, CUdeviceptr *address, size_t size)
{
    FAKE_CALL(FAKE_CURRENT | FAKE_UNSAFE);
    return allocate(address, region_in(fake_context_current(), FAKE_PLAIN, size));
}

FAKE_API(cuMemAllocManaged, CUdeviceptr *address, size_t size, unsigned flags)
{
    FAKE_CALL(FAKE_CURRENT | FAKE_UNSAFE);
    FAKE_TRY(fake_valid(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST));
    return allocate(address, region_in(fake_context_current(), FAKE_MANAGED, size));
}

FAKE_API(cuMemFree, CUdeviceptr address)
{
    FAKE_CALL(FAKE_CURRENT | FAKE_UNSAFE);
    return free_when_idle(address, 1 << FAKE_PLAIN | 1 << FAKE_POOL | 1 << FAKE_MANAGED,
                          fake_valid(address == 0));
}

FAKE_API(cuMemHostAlloc, void **pointer, size_t size, unsigned)
{
    FAKE_CALL(FAKE_CURRENT | FAKE_UNSAFE);
    CUdeviceptr address = 0;
    FAKE_TRY(allocate(&address, region_in(fake_context_current(), FAKE_PINNED, size)));
    *pointer = fake_pointer(address);
    return CUDA_SUCCESS;
}

FAKE_API(cuMemFreeHost, void *pointer)
{
    FAKE_CALL(FAKE_CURRENT | FAKE_UNSAFE);
    return free_when_idle((uintptr_t)pointer, 1 << FAKE_PINNED, fake_valid(!pointer));
}

FAKE_API(cuMemHostRegister, void *pointer, size_t size, unsigned flags)
{
    FAKE_CALL(FAKE_CURRENT | FAKE_UNSAFE);
    FAKE_TRY(fake_valid(pointer && size));
    const struct fake_region *other = fake_region_find((uintptr_t)pointer, size);
    if (other)
        return other->kind == FAKE_REGISTERED ? CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED
                                              : CUDA_ERROR_INVALID_VALUE;
    struct fake_region region = region_in(fake_context_current(), FAKE_REGISTERED, size);
    region.start = (uintptr_t)pointer;
    region.bytes = pointer;
    region.portable = flags & CU_MEMHOSTREGISTER_PORTABLE;
    fake_region_add(&region);
    return CUDA_SUCCESS;
}

FAKE_API(cuMemHostUnregister, void *pointer)
{
    FAKE_CALL(FAKE_CURRENT | FAKE_UNSAFE);
    return free_when_idle((uintptr_t)pointer, 1 << FAKE_REGISTERED,
                          CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
}

FAKE_API(cuMemHostGetDevicePointer, CUdeviceptr *address, void *pointer, unsigned flags)
{
    FAKE_CALL(FAKE_CURRENT);
    const struct fake_region *region = fake_region_find((uintptr_t)pointer, 1);
    FAKE_TRY(fake_valid(flags == 0 && region && fake_region_on_host(region) &&
                        fake_region_access(region, fake_context_current())));
    *address = (uintptr_t)pointer;
    return CUDA_SUCCESS;
}

FAKE_API(cuMemAllocAsync, CUdeviceptr *address, size_t size, CUstream stream)
{
    FAKE_CALL(FAKE_INIT);
    FAKE_TRY(fake_stream_use(&stream));
    if (stream->capture)
        return CUDA_ERROR_NOT_SUPPORTED;
    *address = 0;
    return size ? allocate(address, region_in(stream->context, FAKE_POOL, size)) : CUDA_SUCCESS;
}

FAKE_API(cuMemFreeAsync, CUdeviceptr address, CUstream stream)
{
    FAKE_CALL(FAKE_INIT);
    FAKE_TRY(fake_stream_use(&stream));
    if (stream->capture)
        return CUDA_ERROR_NOT_SUPPORTED;
    if (!region_at(address, 1 << FAKE_POOL | 1 << FAKE_PLAIN))
        return fake_valid(address == 0);
    fake_stream_enqueue(stream, (struct fake_work){.kind = FAKE_FREE, .to = address});
    return CUDA_SUCCESS;
}

FAKE_API(cuDeviceGetDefaultMemPool, CUmemoryPool *pool, CUdevice device)
{
    FAKE_CALL(FAKE_INIT);
    FAKE_TRY(fake_device_check(device));
    *pool = &fake_pools[device];
    return CUDA_SUCCESS;
}

FAKE_API(cuMemPoolSetAccess, CUmemoryPool pool, const CUmemAccessDesc *grants, size_t count)
{
    FAKE_CALL(FAKE_INIT);
    FAKE_TRY(fake_valid(pool != NULL));
    return fake_access_grant(pool->access, fake_settings.gpu_of[pool - fake_pools], grants, count);
}

FAKE_API(cuMemPoolGetAccess, CUmemAccess_flags *flags, CUmemoryPool pool, CUmemLocation *location)
{
    FAKE_CALL(FAKE_INIT);
    FAKE_TRY(fake_valid(pool && location->type == CU_MEM_LOCATION_TYPE_DEVICE));
    FAKE_TRY(fake_device_check(location->id));
    *flags = pool == &fake_pools[location->id] ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE
                                               : (CUmemAccess_flags)pool->access[location->id];
    return CUDA_SUCCESS;
}

FAKE_API(cuMemGetInfo, size_t *available, size_t *total)
{
    FAKE_CALL(FAKE_CURRENT);
    *available = fake_gpu_free(fake_settings.gpu_of[fake_context_current()->device]);
    *total = fake_settings.memory;
    return CUDA_SUCCESS;
}

FAKE_API(cuMemGetAddressRange, CUdeviceptr *start, size_t *size, CUdeviceptr address)
{
    FAKE_CALL(FAKE_CURRENT);
    const struct fake_region *region = fake_region_find(address, 1);
    if (!region)
        return CUDA_ERROR_NOT_FOUND;
    if (start)
        *start = region->start;
    if (size)
        *size = region->size;
    return CUDA_SUCCESS;
}

/* Gives an attribute's value and its width in bytes, which is 0 if it is not modelled. */
static size_t pointer_attribute(const struct fake_region *region, CUpointer_attribute attribute,
                                CUdeviceptr address, uint64_t *value)
{
    CUcontext context = fake_context_current();
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        *value = (uintptr_t)region->context;
        return sizeof(CUcontext);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *value = fake_region_on_host(region) ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
        return sizeof(unsigned);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        *value = !context || fake_region_access(region, context) ? address : 0;
        return sizeof(CUdeviceptr);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
        *value = fake_region_on_gpu(region) ? 0 : address;
        return sizeof(void *);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *value = (unsigned)region->device;
        return sizeof(int);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        *value = region->kind == FAKE_MANAGED;
        return sizeof(unsigned);
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
        *value = region->kind == FAKE_PLAIN;
        return sizeof(unsigned);
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
        *value = region->kind == FAKE_POOL ? (uintptr_t)&fake_pools[region->device] : 0;
        return sizeof(CUmemoryPool);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
        *value = region->id;
        return sizeof(unsigned long long);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        *value = region->range_start ? region->range_start : region->start;
        return sizeof(CUdeviceptr);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        *value = region->range_start ? region->range_size : region->size;
        return sizeof(size_t);
    default:
        return 0;
    }
}

FAKE_API(cuPointerGetAttributes, unsigned count, CUpointer_attribute *attributes, void **data,
         CUdeviceptr address)
{
    static const struct fake_region unknown = {.kind = FAKE_MANAGED};
    FAKE_CALL(FAKE_INIT);
    const struct fake_region *region = fake_region_find(address, 1);
    for (unsigned i = 0; i < count; i++) {
        uint64_t value = 0;
        const size_t width =
            pointer_attribute(region ? region : &unknown, attributes[i], address, &value);
        FAKE_TRY(fake_valid(width > 0));
        value = region ? value : 0;
        memcpy(data[i], &value, width);
    }
    return CUDA_SUCCESS;
}
