/* SPDX-License-Identifier: BSD-3-Clause */
/* Sets up and tears down what a GPU rank needs to span islands. */
#include "config.h"

#include <stdlib.h>

#include "cuda/desk.h"
#include "cuda/rdma.h"

/* The ranks of this host, if all have a GPU. Otherwise this rank stands alone. */
static struct tutti_bootstrap *spanning_seat(struct tutti_gpu *gpu,
                                             const struct tutti_meeting *meeting)
{
    const struct tutti_member *member = meeting->member;
    int ranks = 0;
    bool all = meeting->near != NULL;
    for (int rank = 0; rank < member->ranks; rank++) {
        const bool near = meeting->host_of[rank] == meeting->host_of[member->rank];
        ranks += near;
        all &= !near || meeting->on_gpu[rank];
    }
    gpu->view.table_length = tutti_gpu_table_length(ranks);
    gpu->view.rank = all ? tutti_bootstrap_rank(meeting->near) : 0;
    gpu->view.ranks = gpu->shape.ranks = all ? ranks : 1;
    return all ? meeting->near : NULL;
}

/* Any rank of the host may be the one whose memory a put goes to, so all of it is pinned. */
static int spanning_pin(struct gpu_desk *desk, struct tutti_bootstrap *near, int status)
{
    const struct tutti_region *all = &desk->memory.all;
    CUdeviceptr base = 0;
    /* The first touch puts a share on its owner's NUMA node. */
    memset(desk->memory.share.base, 0, desk->memory.share.bytes);
    int rc = near ? tutti_bootstrap_agree(near, status) : status;
    if (!rc)
        rc = TUTTI_CUDA(cuMemHostAlloc, (void **)&desk->board, sizeof(*desk->board),
                        CU_MEMHOSTALLOC_DEVICEMAP);
    if (!rc) {
        memset(desk->board, 0, sizeof(*desk->board));
        rc = TUTTI_CUDA(cuMemHostRegister, all->base, all->bytes, CU_MEMHOSTREGISTER_DEVICEMAP);
    }
    if (rc)
        return rc;
    rc = TUTTI_CUDA(cuMemHostGetDevicePointer, &base, all->base, 0);
    desk->memory_on_gpu = rc ? all->base : tutti_device_address(base);
    return rc;
}

static int spanning_lend(void *context, struct tutti_region *region)
{
    struct gpu_desk *desk = context;
    const struct tutti_gpu *gpu = desk->gpu;
    if (gpu->view.window)
        return tutti_rdma_describe(gpu->place.device,
                                   gpu->view.window + (size_t)gpu->view.rank * gpu->view.segment,
                                   gpu->view.segment, region);
    int rc = TUTTI_OK;
    if (!desk->lent) {
        desk->lent_bytes = desk->memory.gpu_bytes;
        rc = tutti_gpu_allocate(gpu->place, &desk->lent_bytes, &desk->lent);
    }
    return rc ? rc : tutti_rdma_describe(gpu->place.device, desk->lent, desk->lent_bytes, region);
}

static int spanning_prepare(struct gpu_desk *desk, const struct tutti_meeting *meeting, int status,
                            struct gpu_card *card)
{
    struct tutti_gpu *gpu = desk->gpu;
    struct tutti_bootstrap *near = spanning_seat(gpu, meeting);
    struct gpu_cards cards = {0};
    int rc = tutti_cards_exchange(gpu, near, status, &cards);
    if (!rc) {
        *card = cards.all[gpu->view.rank];
        rc = tutti_gpu_allocate_state(
            gpu, tutti_layout_desk(gpu, cards.all, desk->memory.gpu_bytes), cards.stream);
    }
    rc = spanning_pin(desk, near, rc);
    if (near)
        rc = tutti_bootstrap_agree(near, rc);
    if (!rc && near && !meeting->one_sided)
        rc = tutti_window_try(gpu, cards.all, near, cards.stream);
    tutti_cards_release(&cards);
    return rc;
}

int tutti_desk_create(struct tutti_gpu *gpu, const struct tutti_meeting *meeting,
                      struct tutti_span *span, int status)
{
    struct gpu_desk *desk = gpu->desk;
    struct gpu_card card = {0};
    desk->gpu = gpu;
    desk->span = span;
    desk->memory = tutti_span_memory(span);
    int rc = spanning_prepare(desk, meeting, status, &card);
    const struct tutti_span_gpu lending = {
        card.bus, {gpu->view.window, gpu->view.segment}, spanning_lend, desk};
    rc = tutti_span_connect(span, meeting, &lending, rc);
    if (!rc)
        rc = tutti_watch_add(gpu);
    return rc ? rc : tutti_engine_add(desk);
}

void tutti_desk_suspend(struct gpu_desk *desk)
{
    /* A NIC's registration would keep the memory alive. */
    tutti_span_withdraw_gpu(desk->span);
    if (desk->lent && !desk->suspended && tutti_memory_is_virtual(desk->gpu->place.device))
        desk->suspended =
            cu.cuMemUnmap(tutti_device_pointer(desk->lent), desk->lent_bytes) == CUDA_SUCCESS;
}

int tutti_desk_resume(struct gpu_desk *desk)
{
    const struct tutti_span_gpu lending = {.device = spanning_lend, .context = desk};
    const int rc = desk->suspended
                       ? tutti_memory_map(desk->gpu->place.device, tutti_device_pointer(desk->lent),
                                          desk->lent_bytes)
                       : TUTTI_OK;
    if (rc)
        return rc;
    desk->suspended = false;
    return tutti_span_offer_gpu(desk->span, &lending);
}

void tutti_desk_close(struct gpu_desk *desk, enum tutti_presence how)
{
    if (!desk)
        return;
    tutti_engine_remove(desk);
    tutti_span_close(desk->span, how);
}

void tutti_desk_destroy(struct gpu_desk *desk)
{
    if (!desk)
        return;
    if (desk->suspended)
        cu.cuMemAddressFree(tutti_device_pointer(desk->lent), desk->lent_bytes);
    else if (desk->lent)
        tutti_gpu_free(desk->gpu->place, desk->lent_bytes, desk->lent);
    if (desk->memory_on_gpu)
        cu.cuMemHostUnregister(desk->memory.all.base);
    if (desk->board)
        cu.cuMemFreeHost(desk->board);
    tutti_span_destroy(desk->span);
    free(desk->batch.calls);
    free(desk);
}
