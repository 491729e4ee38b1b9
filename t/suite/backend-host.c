/* SPDX-License-Identifier: BSD-3-Clause */
/* Host ranks: ordinary memory, no streams, and calls that return when they are done. */
#include "config.h"

#include "suite.h"

#include <stdlib.h>
#include <string.h>

static const char *host_start(void)
{
    return NULL;
}

static void host_open(struct member *member)
{
    member->device = -1;
}

static void host_close(struct member *)
{
}

static void host_nothing(const struct member *)
{
}

static void *host_allocate(const struct member *, enum memory kind, size_t size)
{
    void *memory = NULL;
    if (kind == MEMORY_LIBRARY)
        MUST(ncclMemAlloc(&memory, size));
    else if (posix_memalign(&memory, 256, size))
        give_up("cannot allocate %zu bytes", size);
    return memory;
}

static void host_release(const struct member *, enum memory kind, void *memory)
{
    if (kind == MEMORY_LIBRARY)
        MUST(ncclMemFree(memory));
    else
        free(memory);
}

static void host_copy(const struct member *, void *to, const void *from, size_t size)
{
    memcpy(to, from, size);
}

static bool host_busy(const struct member *)
{
    return false;
}

const struct backend backend_host = {
    .name = "host",
    .start = host_start,
    .open = host_open,
    .close = host_close,
    .select = host_nothing,
    .allocate = host_allocate,
    .release = host_release,
    .copy = host_copy,
    .wait = host_nothing,
    .busy = host_busy,
};

#if !HAVE_CUDA
static const char *gpu_start(void)
{
    return "this build has no CUDA";
}

const struct backend backend_model = {.name = "model", .gpu = true, .start = gpu_start};
const struct backend backend_gpu = {.name = "gpu", .gpu = true, .start = gpu_start};
#endif
