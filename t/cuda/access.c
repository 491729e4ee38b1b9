/* SPDX-License-Identifier: BSD-3-Clause */
/* A kernel's accesses to global memory, each checked against a cache of the ranges that it uses. */
#include "config.h"

#include "engine.h"

#include <inttypes.h>

#define TEAR_ONE_IN 64

void fake_ranges_flush(struct fake_engine *engine)
{
    for (; engine->cached > 0; engine->cached--) {
        struct fake_range *range = &engine->ranges[engine->cached - 1];
        fake_counters[range->counter] += range->accesses;
        const bool peer =
            range->counter != FAKE_LOCAL_ACCESSES && range->counter != FAKE_HOST_ACCESSES;
        fake_counters[peer ? FAKE_PEER_STORES : FAKE_OTHER_STORES] += range->stores;
        fake_region_release(range->region);
        range->size = 0;
    }
    engine->version = fake_region_version;
}

static enum fake_counter counter_of(const struct fake_region *region, CUcontext context)
{
    static const enum fake_counter peers[] = {[FAKE_PLAIN] = FAKE_PEER_PLAIN,
                                              [FAKE_POOL] = FAKE_PEER_POOL,
                                              [FAKE_MAPPED] = FAKE_PEER_MAPPED};
    if (fake_region_on_gpu(region) && region->device != context->device)
        return peers[region->kind];
    return fake_region_on_host(region) ? FAKE_HOST_ACCESSES : FAKE_LOCAL_ACCESSES;
}

/* Adds the range that holds an address to the cache, or returns why it cannot. */
static const char *range_fetch(struct fake_engine *engine, uintptr_t address)
{
    static const char *const refusals[] = {
        [FAKE_PLAIN] = "is in another context's allocation, and peer access is not enabled",
        [FAKE_POOL] = "is in a pool that was not granted to this GPU",
        [FAKE_MAPPED] = "is in a mapping that was not granted to this GPU",
        [FAKE_REGISTERED] = "was registered in another context, and not as portable",
    };
    FAKE_LOCKED;
    struct fake_region *region = fake_region_find(address, 1);
    if (!region)
        return "is in no allocation: out of bounds, freed or pageable";
    const CUmemAccess_flags access = fake_region_access(region, engine->context);
    if (access == CU_MEM_ACCESS_FLAGS_PROT_NONE)
        return refusals[region->kind];
    if (engine->cached == FAKE_CACHED_RANGES)
        fake_ranges_flush(engine);
    region->references++;
    engine->ranges[engine->cached++] = (struct fake_range){
        .start = region->start,
        .size = region->size,
        .bytes = region->bytes,
        .mask = fake_region_mask(region),
        .writable = access == CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
        .lossy = fake_region_on_gpu(region) &&
                 fake_device_link(engine->context->device, region->gpu) == FAKE_BROKEN,
        .counter = counter_of(region, engine->context),
        .region = region,
    };
    return NULL;
}

[[noreturn]] static void refuse(CUresult error, uintptr_t address, unsigned size, bool store,
                                const char *why)
{
    fake_fault(error, "a %s of %u bytes at 0x%" PRIxPTR " %s", store ? "store" : "load", size,
               address, why);
}

static __attribute__((noinline)) unsigned char range_search(uintptr_t address, unsigned size,
                                                            bool store)
{
    struct fake_engine *engine = fake_engine;
    if (address % size)
        refuse(CUDA_ERROR_MISALIGNED_ADDRESS, address, size, store, "is misaligned");
    unsigned index = 0;
    while (index < engine->cached &&
           address - engine->ranges[index].start >= engine->ranges[index].size)
        index++;
    const char *why = NULL;
    if (index == engine->cached) {
        why = range_fetch(engine, address);
        index = engine->cached - 1;
    }
    if (!why && address + size > engine->ranges[index].start + engine->ranges[index].size)
        why = "runs past the end of its allocation";
    if (!why && store && !engine->ranges[index].writable)
        why = "is in memory that this GPU may only read";
    if (why)
        refuse(CUDA_ERROR_ILLEGAL_ADDRESS, address, size, store, why);
    return (unsigned char)index;
}

/* Where an access really goes, and the mask on the bytes there. */
struct target {
    void *bytes;
    uint64_t mask;
};

static inline __attribute__((always_inline)) struct target locate(const void *pointer,
                                                                  unsigned size, bool store)
{
    static __thread struct fake_pair nowhere __attribute__((tls_model("initial-exec")));
    struct fake_engine *engine = fake_engine;
    const uintptr_t address = (uintptr_t)pointer;
    unsigned char *hint = &engine->hints[(address >> 12 ^ address >> 21) % FAKE_CACHE_HINTS];
    struct fake_range *range = &engine->ranges[*hint];
    if (address & (size - 1) || address - range->start >= range->size ||
        address - range->start + size > range->size || (store && !range->writable)) {
        *hint = range_search(address, size, store);
        range = &engine->ranges[*hint];
    }
    range->accesses++;
    range->stores += store;
    if (store && range->lossy) {
        fake_counters[FAKE_LOST_STORES]++;
        return (struct target){&nowhere, 0};
    }
    engine->progressed |= store;
    return (struct target){range->bytes + (address - range->start), range->mask};
}

#define LOAD(type, target, index) \
    (type)(__atomic_load_n((type *)(target).bytes + (index), __ATOMIC_ACQUIRE) ^ (target).mask)
#define STORE(type, target, index, value)                                               \
    __atomic_store_n((type *)(target).bytes + (index), (type)((value) ^ (target).mask), \
                     __ATOMIC_RELEASE)

uint64_t fake_load(const void *from, unsigned size)
{
    const struct target target = locate(from, size, false);
    if (size == 8)
        return LOAD(uint64_t, target, 0);
    if (size == 4)
        return LOAD(uint32_t, target, 0);
    return size == 2 ? LOAD(uint16_t, target, 0) : LOAD(uint8_t, target, 0);
}

void fake_store(void *to, unsigned size, uint64_t value)
{
    const struct target target = locate(to, size, true);
    if (size == 8)
        STORE(uint64_t, target, 0, value);
    else if (size == 4)
        STORE(uint32_t, target, 0, value);
    else if (size == 2)
        STORE(uint16_t, target, 0, value);
    else
        STORE(uint8_t, target, 0, value);
}

struct fake_pair fake_load_pair(const void *from)
{
    const struct target target = locate(from, sizeof(struct fake_pair), false);
    return (struct fake_pair){LOAD(uint64_t, target, 0), LOAD(uint64_t, target, 1)};
}

void fake_store_pair(void *to, struct fake_pair value)
{
    const struct target target = locate(to, sizeof(value), true);
    STORE(uint64_t, target, 0, value.low);
    STORE(uint64_t, target, 1, value.high);
}

void fake_store_pair_torn(void *to, struct fake_pair value)
{
    const unsigned first = fake_random(fake_engine, 2 * TEAR_ONE_IN);
    if (first > 1) {
        fake_store_pair(to, value);
        return;
    }
    const uint64_t words[] = {value.low, value.high};
    const struct target target = locate(to, sizeof(value), true);
    STORE(uint64_t, target, first, words[first]);
    fake_yield();
    fake_store((uint64_t *)to + !first, sizeof(uint64_t), words[!first]);
}

uint64_t fake_update(uint64_t *word, uint64_t keep, uint64_t add)
{
    const struct target target = locate(word, sizeof(*word), true);
    if (fake_engine->ranges[range_search((uintptr_t)word, sizeof(*word), true)].counter !=
        FAKE_LOCAL_ACCESSES)
        refuse(CUDA_ERROR_ILLEGAL_ADDRESS, (uintptr_t)word, sizeof(*word), true,
               "is atomic, but not in this GPU's own memory");
    uint64_t *bytes = target.bytes;
    uint64_t old = __atomic_load_n(bytes, __ATOMIC_RELAXED);
    while (!__atomic_compare_exchange_n(bytes, &old,
                                        (((old ^ target.mask) & keep) + add) ^ target.mask, true,
                                        __ATOMIC_ACQ_REL, __ATOMIC_RELAXED))
        continue;
    return old ^ target.mask;
}
