/* SPDX-License-Identifier: BSD-3-Clause */
/* Gives an idle rank's working memory back to its GPU, and takes new memory in its place. */
#include "config.h"

#include <stdlib.h>

#include "cuda/desk.h"

static int suspend_fetch(struct tutti_gpu *gpu, void *to, CUdeviceptr from, size_t bytes)
{
    struct tutti_scope scope;
    CUstream stream = NULL;
    int rc = tutti_scope_enter(&scope, gpu->place.context);
    tutti_scope_relax(&scope);
    if (!rc)
        rc = TUTTI_CUDA(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    if (!rc)
        rc = TUTTI_CUDA(cuMemcpyAsync, tutti_device_pointer(to), from, bytes, stream);
    if (!rc)
        rc = tutti_stream_await(gpu, stream, NULL);
    if (stream)
        cu.cuStreamDestroy(stream);
    tutti_scope_leave(&scope);
    return rc;
}

int tutti_gpu_count_slots(struct tutti_gpu *gpu, int64_t *balance)
{
    *balance = 0;
    if (gpu->desk || !tutti_gpu_has_peer_access(gpu))
        return TUTTI_OK;
    const size_t offset = gpu->channels.counts_offset;
    const size_t bytes = gpu->state_bytes - offset;
    struct tutti_gpu_channel_counts *counts = calloc(1, bytes);
    if (!counts)
        return tutti_fail_memory();
    const int rc =
        suspend_fetch(gpu, counts, tutti_device_pointer(gpu->view.state) + offset, bytes);
    for (size_t i = 0; i < bytes / sizeof(*counts); i++)
        *balance += (int64_t)(counts[i].sent - counts[i].received);
    free(counts);
    return rc;
}

void tutti_gpu_suspend(struct tutti_gpu *gpu)
{
    struct tutti_scope scope;
    tutti_scope_enter(&scope, gpu->place.context);
    tutti_scope_relax(&scope);
    if (gpu->desk)
        tutti_desk_suspend(gpu->desk);
    tutti_window_empty(gpu);
    tutti_scope_leave(&scope);
}

/*
 * An island's counts describe the flags in its window, so they start again with those. The count of
 * finished launches goes on, as does all of a desk's state: its window holds only data.
 */
static int suspend_reset_counts(const struct tutti_gpu *gpu, CUstream stream)
{
    const size_t kept = sizeof(struct tutti_gpu_state);
    return gpu->desk ? TUTTI_OK
                     : TUTTI_CUDA(cuMemsetD8Async, tutti_device_pointer(gpu->view.state) + kept, 0,
                                  gpu->state_bytes - kept, stream);
}

static int suspend_refill(struct tutti_gpu *gpu, struct tutti_bootstrap *near, int status)
{
    CUstream stream = NULL;
    int rc = status ? status : TUTTI_CUDA(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    if (!rc)
        rc = suspend_reset_counts(gpu, stream);
    rc = tutti_window_fill(gpu, near, stream, rc);
    if (stream)
        cu.cuStreamDestroy(stream);
    return rc;
}

int tutti_gpu_resume(struct tutti_gpu *gpu, struct tutti_bootstrap *near)
{
    struct tutti_scope scope;
    int rc = tutti_scope_enter(&scope, gpu->place.context);
    tutti_scope_relax(&scope);
    if (tutti_gpu_has_peer_access(gpu))
        rc = suspend_refill(gpu, near, rc);
    if (!rc && gpu->desk)
        rc = tutti_desk_resume(gpu->desk);
    tutti_scope_leave(&scope);
    return rc;
}

struct tutti_gpu_footprint tutti_gpu_footprint(const struct tutti_gpu *gpu)
{
    struct tutti_gpu_footprint footprint = {tutti_gpu_has_peer_access(gpu) ? gpu->view.segment : 0,
                                            gpu->view.state ? tutti_tally_extend(gpu->state_bytes)
                                                            : 0};
    if (gpu->desk && gpu->desk->lent)
        *(tutti_memory_is_virtual(gpu->place.device) ? &footprint.released : &footprint.kept) +=
            gpu->desk->lent_bytes;
    return footprint;
}
