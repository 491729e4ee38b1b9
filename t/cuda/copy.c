/* SPDX-License-Identifier: BSD-3-Clause */
/* Copies and fills, which block the host exactly where CUDA says that they may. */
#include "config.h"

#include "model.h"

/* A pageable source of up to this size is read during the call. A larger one waits its turn. */
#define STAGED_BYTES (64 << 10)

/* One end of a copy, within one region or in pageable memory. */
struct end {
    struct fake_region *region;
    char *bytes;
};

/* Shortens *size to what the region holds. False if it is GPU memory that has since been freed. */
static bool end_open(struct end *end, uintptr_t address, bool pageable, size_t *size)
{
    FAKE_LOCKED;
    struct fake_region *region = pageable ? NULL : fake_region_find(address, 1);
    *end = (struct end){region, fake_pointer(address)};
    if (!region)
        return pageable;
    const size_t offset = address - region->start;
    region->references++;
    end->bytes = region->bytes + offset;
    *size = *size < region->size - offset ? *size : region->size - offset;
    return true;
}

static void end_close(const struct end *end)
{
    FAKE_LOCKED;
    if (end->region)
        fake_region_release(end->region);
}

void fake_copy_masked(char *to, const char *from, size_t size, uint64_t mask)
{
    size_t at = 0;
    for (uint64_t word; at + sizeof(word) <= size; at += sizeof(word)) {
        memcpy(&word, from + at, sizeof(word));
        word ^= mask;
        memcpy(to + at, &word, sizeof(word));
    }
    for (; at < size; at++)
        to[at] = (char)(from[at] ^ (char)mask);
}

void fake_copy_run(const struct fake_work *work)
{
    const uintptr_t source = work->data ? (uintptr_t)work->data : work->from;
    bool alive = true;
    for (size_t done = 0, size; done < work->size && alive; done += size) {
        struct end to;
        struct end from = {NULL, NULL};
        size = work->size - done;
        alive =
            end_open(&to, work->to + done, work->to_pageable, &size) &&
            (work->kind == FAKE_FILL || end_open(&from, source + done, work->from_pageable, &size));
        const uint64_t mask = fake_region_mask(to.region) ^ fake_region_mask(from.region);
        if (alive && work->kind == FAKE_FILL)
            memset(to.bytes, work->byte ^ (unsigned char)mask, size);
        else if (alive)
            fake_copy_masked(to.bytes, from.bytes, size, mask);
        end_close(&to);
        end_close(&from);
    }
    if (!alive)
        fake_context_fail(work->context, CUDA_ERROR_ILLEGAL_ADDRESS,
                          "memory was freed before a copy or fill that uses it had run");
}

/* A range is all pageable, or in one allocation, or in adjacent mappings that have been granted. */
static CUresult range_check(uintptr_t start, size_t size, bool *pageable)
{
    static const unsigned char nobody[FAKE_GPUS];
    const struct fake_region *region = fake_region_find(start, 1);
    *pageable = !region;
    while (region) {
        const bool mapped = region->kind == FAKE_MAPPED;
        FAKE_TRY(fake_valid(!mapped || memcmp(region->access, nobody, sizeof(nobody)) != 0));
        if (size <= region->start + region->size - start)
            return CUDA_SUCCESS;
        region = mapped ? fake_region_find(region->start + region->size, 1) : NULL;
    }
    return fake_valid(*pageable && start);
}

static bool on_gpu(uintptr_t address)
{
    const struct fake_region *region = fake_region_find(address, 1);
    return region && fake_region_on_gpu(region);
}

static CUresult copy(uintptr_t to, uintptr_t from, size_t size, CUstream stream, bool synchronous)
{
    struct fake_work work = {.kind = FAKE_COPY, .to = to, .from = from, .size = size};
    FAKE_TRY(fake_stream_use(&stream));
    if (size == 0)
        return CUDA_SUCCESS;
    FAKE_TRY(range_check(to, size, &work.to_pageable));
    FAKE_TRY(range_check(from, size, &work.from_pageable));
    bool blocks = synchronous ? !on_gpu(to) || !on_gpu(from)
                              : !stream->capture && (work.to_pageable || work.from_pageable);
    if (blocks && !synchronous && on_gpu(to) && size <= STAGED_BYTES) {
        work.data = fake_pointer(from);
        blocks = false;
    }
    fake_stream_enqueue(stream, work);
    return blocks ? fake_task_await(stream->tail, stream->context) : CUDA_SUCCESS;
}

static CUresult fill(uintptr_t to, unsigned char byte, size_t size, CUstream stream)
{
    FAKE_TRY(fake_stream_use(&stream));
    if (size == 0)
        return CUDA_SUCCESS;
    bool pageable;
    FAKE_TRY(range_check(to, size, &pageable));
    FAKE_TRY(fake_valid(!pageable));
    fake_stream_enqueue(
        stream, (struct fake_work){.kind = FAKE_FILL, .to = to, .byte = byte, .size = size});
    return CUDA_SUCCESS;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types */
#define COPY_CALLS(name, asynchronous_name, to_type, from_type)                           \
    FAKE_API(name, to_type to, from_type from, size_t size)                               \
    {                                                                                     \
        FAKE_CALL(FAKE_CURRENT);                                                          \
        return copy((uintptr_t)to, (uintptr_t)from, size, NULL, true);                    \
    }                                                                                     \
    FAKE_API(asynchronous_name, to_type to, from_type from, size_t size, CUstream stream) \
    {                                                                                     \
        FAKE_CALL(FAKE_CURRENT);                                                          \
        return copy((uintptr_t)to, (uintptr_t)from, size, stream, false);                 \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

COPY_CALLS(cuMemcpy, cuMemcpyAsync, CUdeviceptr, CUdeviceptr)
COPY_CALLS(cuMemcpyHtoD, cuMemcpyHtoDAsync, CUdeviceptr, const void *)
COPY_CALLS(cuMemcpyDtoH, cuMemcpyDtoHAsync, void *, CUdeviceptr)
COPY_CALLS(cuMemcpyDtoD, cuMemcpyDtoDAsync, CUdeviceptr, CUdeviceptr)

FAKE_API(cuMemsetD8, CUdeviceptr to, unsigned char byte, size_t size)
{
    FAKE_CALL(FAKE_CURRENT);
    FAKE_TRY(fill(to, byte, size, NULL));
    const struct fake_region *region = fake_region_find(to, 1);
    if (!region || !fake_region_on_host(region))
        return CUDA_SUCCESS;
    CUstream stream = NULL;
    FAKE_TRY(fake_stream_resolve(&stream));
    return fake_task_await(stream->tail, stream->context);
}

FAKE_API(cuMemsetD8Async, CUdeviceptr to, unsigned char byte, size_t size, CUstream stream)
{
    FAKE_CALL(FAKE_CURRENT);
    return fill(to, byte, size, stream);
}
