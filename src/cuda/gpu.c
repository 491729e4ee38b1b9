/* SPDX-License-Identifier: BSD-3-Clause */
/* Sets up and tears down a GPU rank. */
#include "config.h"

#include <stdlib.h>

#include "cuda/desk.h"
#include "util/sync.h"
#include "util/thread.h"

int tutti_gpu_allocate_state(struct tutti_gpu *gpu, size_t bytes, CUstream stream)
{
    const size_t ranks = (size_t)gpu->view.ranks;
    const size_t pinned = sizeof(*gpu->status) + ranks * sizeof(struct tutti_gpu_peer_status);
    CUdeviceptr state = 0;
    gpu->waits = calloc(ranks, sizeof(*gpu->waits));
    if (!gpu->waits)
        return tutti_fail_memory();
    /* With unified addressing, the GPU reaches this memory at the same address. */
    int rc = TUTTI_CUDA(cuMemHostAlloc, (void **)&gpu->status, pinned + sizeof(*gpu->scratch),
                        CU_MEMHOSTALLOC_DEVICEMAP);
    if (!rc)
        rc = TUTTI_CUDA(cuMemAlloc, &state, tutti_tally_extend(bytes));
    if (rc)
        return rc;
    memset(gpu->status, 0, pinned);
    gpu->scratch = (uint64_t *)((char *)gpu->status + pinned);
    *gpu->scratch = (uintptr_t)gpu->status;
    gpu->view.state = tutti_device_address(state);
    gpu->state_bytes = bytes;
    rc = TUTTI_CUDA(cuMemsetD8Async, state, 0, tutti_tally_extend(bytes), stream);
    if (!rc)
        rc = TUTTI_CUDA(cuMemcpyAsync, state + offsetof(struct tutti_gpu_state, status),
                        tutti_device_pointer(gpu->scratch), sizeof(*gpu->scratch), stream);
    return rc ? rc : tutti_stream_await(gpu, stream, gpu->member);
}

static bool gpu_is_in_one_process(const struct tutti_gpu *gpu, const struct gpu_card *cards)
{
    for (int rank = 1; rank < gpu->view.ranks; rank++) {
        if (!tutti_cards_share_process(&cards[rank], cards))
            return false;
    }
    return true;
}

void *tutti_gpu_token(const struct tutti_gpu *gpu)
{
    return &((struct tutti_gpu_counts *)(gpu->view.state + 1))->token;
}

/* Lets this rank reach the plain allocations of peers that are all in its process. */
static bool gpu_reach_peers(struct tutti_gpu *gpu, const struct gpu_card *cards)
{
    gpu->peer_devices = calloc((unsigned)gpu->view.ranks, sizeof(*gpu->peer_devices));
    bool reaches = gpu->peer_devices != NULL;
    for (int rank = 0; rank < gpu->view.ranks && reaches; rank++) {
        int known = 0;
        while (known < gpu->peer_device_count && gpu->peer_devices[known] != cards[rank].device)
            known++;
        gpu->peer_devices[known] = cards[rank].device;
        gpu->peer_device_count += known == gpu->peer_device_count;
        reaches = tutti_buffers_reach(gpu, cards[rank].context) == TUTTI_OK;
    }
    return reaches;
}

/* Collective. Without zero copy, everything still works. */
static bool gpu_allow_zero_copy(struct tutti_gpu *gpu, const struct gpu_card *cards,
                                struct tutti_bootstrap *bootstrap)
{
    if (!tutti_gpu_has_peer_access(gpu))
        return false;
    if (!gpu_is_in_one_process(gpu, cards))
        return tutti_loans_create(gpu, cards, bootstrap) == TUTTI_OK;
    const int rc = gpu_reach_peers(gpu, cards) ? TUTTI_OK : TUTTI_ERR_CUDA;
    return tutti_bootstrap_agree(bootstrap, rc) == TUTTI_OK;
}

/* Collective. */
static int gpu_tune(struct tutti_gpu *gpu, const struct gpu_card *cards,
                    struct tutti_bootstrap *bootstrap)
{
    const bool mine = tutti_distance_is_nvlink(cards, gpu->view.ranks, gpu->view.rank);
    enum gpu_link link = GPU_LINK_NVLINK;
    bool *linked = NULL;
    const int rc = tutti_bootstrap_gather(bootstrap, &mine, sizeof(mine), (void **)&linked);
    for (int rank = 0; !rc && rank < gpu->view.ranks; rank++)
        link = linked[rank] ? link : GPU_LINK_PCIE;
    free(linked);
    tutti_layout_tune(&gpu->shape, tutti_gpu_has_peer_access(gpu) ? link : GPU_LINK_HOST_MEMORY);
    return rc;
}

static int gpu_connect(struct tutti_gpu *gpu, const struct gpu_card *cards,
                       struct tutti_bootstrap *bootstrap, CUstream stream, int status)
{
    int rc = status ? status : tutti_gpu_allocate_state(gpu, tutti_layout_make(gpu, cards), stream);
    rc = tutti_bootstrap_agree(bootstrap, rc);
    if (!rc)
        rc = tutti_window_create(gpu, cards, bootstrap, stream);
    if (!rc)
        rc = tutti_muster_create(gpu, cards, bootstrap);
    if (!rc)
        rc = gpu_tune(gpu, cards, bootstrap);
    if (rc)
        return rc;
    gpu->shape.mapped = gpu_allow_zero_copy(gpu, cards, bootstrap);
    if (gpu->view.rank == 0)
        tutti_log(TUTTI_LOG_INFO, "%u blocks and %d MiB of working memory a rank; zero copy is %s",
                  gpu->blocks, (int)(gpu->view.segment / TUTTI_MIB),
                  !gpu->shape.mapped ? "off"
                  : gpu->loans       ? "on for registered buffers"
                                     : "on");
    return tutti_watch_add(gpu);
}

static int gpu_join(struct tutti_gpu *gpu, struct tutti_bootstrap *bootstrap, int status)
{
    struct gpu_cards cards = {0};
    gpu->view.table_length = tutti_gpu_table_length(gpu->view.ranks);
    int rc = tutti_cards_exchange(gpu, bootstrap, status, &cards);
    if (cards.all)
        rc = gpu_connect(gpu, cards.all, bootstrap, cards.stream, rc);
    tutti_cards_release(&cards);
    return rc;
}

static void gpu_fill(struct tutti_gpu *gpu, struct tutti_member *member,
                     struct tutti_gpu_place place)
{
    gpu->member = member;
    gpu->place = place;
    gpu->view.rank = member->rank;
    gpu->view.ranks = gpu->shape.ranks = member->ranks;
    gpu->shape.forced = (enum tutti_protocol)member->settings.protocol;
    int version = 0;
    cu.cuDriverGetVersion(&version);
    /* Older drivers cannot capture such launches in a graph. */
    gpu->overlaps =
        version >= 12030 &&
        tutti_device_attribute(place.device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) >= 9;
    gpu->reads_pageable = tutti_device_attribute(
        place.device, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES);
}

/* Sets up a rank of an island, given its bootstrap, or else of a span. */
static int gpu_create(struct tutti_member *member, struct tutti_gpu_place place,
                      struct tutti_bootstrap *bootstrap, const struct tutti_meeting *meeting,
                      struct tutti_span *span, struct tutti_gpu **gpup)
{
    struct tutti_gpu *gpu = calloc(1, sizeof(*gpu));
    if (!gpu || (span && !(gpu->desk = calloc(1, sizeof(*gpu->desk))))) {
        tutti_span_destroy(span);
        free(gpu);
        return tutti_fail_memory();
    }
    gpu_fill(gpu, member, place);
    struct tutti_scope scope;
    int rc = tutti_scope_enter(&scope, place.context);
    tutti_scope_relax(&scope);
    if (!rc)
        rc = tutti_kernels_load(member->ranks, span, gpu->kernels);
    if (!rc)
        rc = tutti_order_create(&gpu->order);
    if (span)
        rc = tutti_desk_create(gpu, meeting, span, rc);
    else if (bootstrap)
        rc = gpu_join(gpu, bootstrap, rc);
    tutti_scope_leave(&scope);
    if (rc) {
        tutti_gpu_destroy(gpu, TUTTI_ABORTED);
        return rc;
    }
    if (gpu->view.state)
        tutti_lull_add(gpu);
    *gpup = gpu;
    return TUTTI_OK;
}

int tutti_gpu_create(struct tutti_member *member, struct tutti_gpu_place place,
                     struct tutti_bootstrap *bootstrap, struct tutti_gpu **gpup)
{
    return gpu_create(member, place, bootstrap, NULL, NULL, gpup);
}

int tutti_gpu_create_spanning(const struct tutti_meeting *meeting, struct tutti_gpu_place place,
                              struct tutti_span *span, struct tutti_gpu **gpup)
{
    return gpu_create(meeting->member, place, NULL, meeting, span, gpup);
}

int tutti_gpu_drain(struct tutti_gpu *gpu)
{
    struct tutti_scope scope;
    int rc = tutti_scope_enter(&scope, gpu->place.context);
    tutti_scope_relax(&scope);
    if (!rc)
        rc = tutti_order_drain(gpu, gpu->member);
    tutti_scope_leave(&scope);
    return rc;
}

void tutti_gpu_interrupt(struct tutti_gpu *gpu)
{
    /* Pairs with the poll in errand_is_called_off(). */
    if (gpu->status)
        tutti_release(&gpu->status->verdict, TUTTI_GIVE_UP);
    tutti_muster_interrupt(gpu);
}

/* Launches that are still queued behind the program's own work must find the rank dead. */
static void gpu_mark_dead(struct tutti_gpu *gpu)
{
    CUstream stream;
    if (cu.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING) != CUDA_SUCCESS)
        return;
    cu.cuMemsetD8Async(tutti_device_pointer(gpu->view.state) +
                           offsetof(struct tutti_gpu_state, dead),
                       1, 1, stream);
    cu.cuStreamSynchronize(stream);
    cu.cuStreamDestroy(stream);
}

/* Returns NULL unless the kernels have run to their end, which they do not in a failed context. */
static void *gpu_quiesce(void *argument)
{
    struct tutti_gpu *gpu = argument;
    struct tutti_scope scope;
    if (!gpu->view.state)
        return NULL;
    tutti_scope_enter(&scope, gpu->place.context);
    tutti_scope_relax(&scope);
    gpu_mark_dead(gpu);
    const int rc = tutti_order_drain(gpu, NULL);
    tutti_scope_leave(&scope);
    return rc ? NULL : gpu;
}

static void *gpu_reclaim(void *argument)
{
    struct tutti_gpu *gpu = argument;
    struct tutti_scope scope;
    if (gpu->halting)
        pthread_join(gpu->halter, NULL);
    const bool drained = gpu_quiesce(gpu) != NULL;
    tutti_scope_enter(&scope, gpu->place.context);
    tutti_scope_relax(&scope);
    tutti_lull_remove(gpu);
    tutti_loans_destroy(gpu->loans, drained);
    if (gpu->view.state)
        cu.cuMemFree(tutti_device_pointer(gpu->view.state));
    tutti_desk_destroy(gpu->desk);
    tutti_window_destroy(gpu);
    tutti_muster_destroy(&gpu->muster);
    if (gpu->status)
        cu.cuMemFreeHost(gpu->status);
    tutti_order_destroy(&gpu->order);
    tutti_scope_leave(&scope);
    free(gpu->peer_devices);
    free(gpu->waits);
    free(gpu);
    return NULL;
}

/*
 * A free waits for every kernel of the context, and a stream for all that is before ours. Either
 * may be another communicator's, and stuck. Returns false if that has left *thread still running.
 */
static bool gpu_attempt(void *(*run)(void *), struct tutti_gpu *gpu, pthread_t *thread)
{
    /* Longer than a kernel takes to withdraw its buffers. */
    enum {
        PATIENCE_SECONDS = 3
    };
    struct timespec deadline;
    if (tutti_thread_start(run, gpu, thread)) {
        run(gpu);
        return true;
    }
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += PATIENCE_SECONDS;
    return pthread_timedjoin_np(*thread, NULL, &deadline) == 0;
}

void tutti_gpu_halt(struct tutti_gpu *gpu)
{
    tutti_watch_remove(gpu);
    tutti_gpu_interrupt(gpu);
    if (gpu->desk) {
        tutti_engine_remove(gpu->desk);
        tutti_span_halt(gpu->desk->span);
    }
    gpu->halting = !gpu_attempt(gpu_quiesce, gpu, &gpu->halter);
}

void tutti_gpu_destroy(struct tutti_gpu *gpu, enum tutti_presence how)
{
    pthread_t thread;
    if (!gpu)
        return;
    tutti_watch_remove(gpu);
    tutti_gpu_interrupt(gpu);
    tutti_desk_close(gpu->desk, how);
    gpu->member = NULL;
    if (!gpu_attempt(gpu_reclaim, gpu, &thread))
        pthread_detach(thread);
}
