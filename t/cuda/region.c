/* SPDX-License-Identifier: BSD-3-Clause */
/* The address space: which memory exists, and who may touch it. */
#include "config.h"

#include "model.h"

#include <sys/mman.h>
#include <unistd.h>

struct CUmemPoolHandle_st fake_pools[FAKE_GPUS];
atomic_uint fake_region_version;

static struct fake_list regions; /* by address */
static size_t used[FAKE_GPUS];
static unsigned long long ids;

void *fake_pages(size_t size, int protection)
{
    void *pages = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

size_t fake_gpu_free(int gpu)
{
    return fake_settings.memory - used[gpu];
}

CUresult fake_gpu_charge(int gpu, size_t size)
{
    if (size > fake_gpu_free(gpu))
        return CUDA_ERROR_OUT_OF_MEMORY;
    used[gpu] += size;
    fake_counters[FAKE_DEVICE_BYTES] += (long long)size;
    return CUDA_SUCCESS;
}

void fake_gpu_refund(int gpu, size_t size)
{
    used[gpu] -= size;
    fake_counters[FAKE_DEVICE_BYTES] -= (long long)size;
}

/* The index of the first region that ends after the address. */
static size_t region_index(uintptr_t address)
{
    size_t low = 0;
    size_t high = regions.count;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        const struct fake_region *region = regions.items[middle];
        if (region->start + region->size > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

struct fake_region *fake_region_find(uintptr_t start, size_t size)
{
    const size_t index = region_index(start);
    struct fake_region *region = index < regions.count ? regions.items[index] : NULL;
    return region && region->start < start + size ? region : NULL;
}

void fake_region_add(const struct fake_region *region)
{
    struct fake_region *added = fake_clone(region, sizeof(*region));
    added->references = 1;
    added->id = ++ids;
    fake_list_insert(&regions, region_index(region->start), added);
    fake_counters[FAKE_ALLOCATIONS]++;
}

/* A kernel that is still running may have the region cached, so the bytes go with the last user. */
void fake_region_release(struct fake_region *region)
{
    if (--region->references > 0)
        return;
    if (region->kind != FAKE_REGISTERED)
        munmap(region->bytes, region->size + (region->kind != FAKE_MAPPED));
    free(region);
}

void fake_region_remove(struct fake_region *region)
{
    fake_list_remove(&regions, region);
    fake_region_version++;
    fake_counters[FAKE_ALLOCATIONS]--;
    if (region->kind == FAKE_MAPPED) {
        fake_block_release(region->block);
    } else if (fake_region_on_gpu(region)) {
        munmap(fake_pointer(region->start), region->size + 1);
        fake_gpu_refund(region->gpu, region->opens ? 0 : region->size);
    }
    if (region->descriptor)
        close(region->descriptor);
    fake_region_release(region);
}

void fake_region_remove_all(CUcontext context)
{
    for (size_t i = regions.count; i-- > 0;) {
        if (((struct fake_region *)regions.items[i])->context == context) {
            fake_region_remove(regions.items[i]);
            /* Nobody freed it, and the counter is there to show that. */
            fake_counters[FAKE_ALLOCATIONS]++;
        }
    }
}

CUmemAccess_flags fake_region_access(const struct fake_region *region, CUcontext context)
{
    bool granted = true;
    if (region->kind == FAKE_MAPPED)
        return (CUmemAccess_flags)region->access[context->device];
    if (region->kind == FAKE_POOL && region->device != context->device)
        return (CUmemAccess_flags)fake_pools[region->device].access[context->device];
    if (region->kind == FAKE_PLAIN)
        granted = region->context == context || context->peers[region->context->device];
    if (region->kind == FAKE_REGISTERED)
        granted = region->context == context || region->portable;
    return granted ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE : CU_MEM_ACCESS_FLAGS_PROT_NONE;
}

CUresult fake_access_grant(unsigned char *access, int gpu, const CUmemAccessDesc *grants,
                           size_t count)
{
    FAKE_TRY(fake_valid(grants && count));
    for (size_t i = 0; i < count; i++) {
        FAKE_TRY(fake_valid(grants[i].location.type == CU_MEM_LOCATION_TYPE_DEVICE));
        FAKE_TRY(fake_device_check(grants[i].location.id));
        if (grants[i].flags && fake_device_link(grants[i].location.id, gpu) == FAKE_DENIED)
            return CUDA_ERROR_INVALID_DEVICE;
    }
    for (size_t i = 0; i < count; i++)
        access[grants[i].location.id] = (unsigned char)grants[i].flags;
    fake_region_version++;
    return CUDA_SUCCESS;
}
