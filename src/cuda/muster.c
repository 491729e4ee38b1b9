/* SPDX-License-Identifier: BSD-3-Clause */
/* The host's side of kernel/muster.h. */
#include "config.h"

#include "cuda/kernel/muster.h"
#include "cuda/rank.h"
#include "net/roster.h"
#include "util/sync.h"

static_assert(TUTTI_BATCH_TRANSFERS <= UINT8_MAX, "a launch's messages are counted in bytes");

static struct tutti_muster_roll *muster_roll(const struct tutti_gpu *gpu, int rank)
{
    return (struct tutti_muster_roll *)gpu->muster.segment.base + rank;
}

/* Ranks of one context take no turns, and a stream that waits may hold up the others' streams. */
static bool muster_is_wanted(const struct gpu_card *cards, int ranks)
{
    bool wanted = false;
    for (const struct gpu_card *a = cards; a < cards + ranks; a++) {
        if (a->stream_waits == TUTTI_NEVER)
            return false;
        wanted |= a->stream_waits == TUTTI_ALWAYS;
        for (const struct gpu_card *b = cards; b < a; b++) {
            if (tutti_cards_share_process(a, b) && a->context == b->context)
                return false;
            wanted |= !a->has_mps && memcmp(&a->uuid, &b->uuid, sizeof(a->uuid)) == 0;
        }
    }
    return wanted;
}

int tutti_muster_create(struct tutti_gpu *gpu, const struct gpu_card *cards,
                        struct tutti_bootstrap *bootstrap)
{
    struct gpu_muster *muster = &gpu->muster;
    const size_t bytes =
        tutti_round_up((size_t)gpu->view.ranks * sizeof(struct tutti_muster_roll), 64 * TUTTI_KIB);
    if (gpu->view.ranks > TUTTI_MUSTER_RANKS || !muster_is_wanted(cards, gpu->view.ranks))
        return TUTTI_OK;
    int rc = tutti_segment_share(bootstrap, bytes, &muster->segment, NULL);
    if (rc)
        return rc;
    rc = TUTTI_CUDA(cuMemHostRegister, muster->segment.base, bytes, CU_MEMHOSTREGISTER_DEVICEMAP);
    muster->registered = !rc;
    if (!rc)
        rc = TUTTI_CUDA(cuMemHostGetDevicePointer, &muster->rolls, muster->segment.base, 0);
    /* Only this protocol can stop between its rounds. */
    gpu->shape.forced = TUTTI_PROTOCOL_STAGED;
    gpu->overlaps = false;
    if (gpu->view.rank == 0)
        tutti_log(TUTTI_LOG_INFO, "ranks take turns on a GPU, so they wait on their streams");
    return tutti_bootstrap_agree(bootstrap, rc);
}

void tutti_muster_destroy(struct gpu_muster *muster)
{
    if (muster->registered)
        cu.cuMemHostUnregister(muster->segment.base);
    tutti_segment_unmap(&muster->segment);
}

static int muster_launch(struct tutti_gpu *gpu, const struct gpu_turn *turn,
                         struct tutti_muster_call *call)
{
    const CUdeviceptr gate = gpu->muster.rolls + offsetof(struct tutti_muster_roll, open) +
                             (size_t)gpu->view.rank * sizeof(struct tutti_muster_roll);
    call->rolls = tutti_device_address(gpu->muster.rolls);
    const int rc = tutti_launch_lanes(gpu, turn, TUTTI_KERNEL_MUSTER, 1, &call->view);
    if (rc || !call->closes)
        return rc;
    return tutti_cuda_status(cu.stream_await(turn->stream, gate, 1, CU_STREAM_WAIT_VALUE_EQ),
                             "cuStreamWaitValue32");
}

int tutti_muster_round(struct tutti_gpu *gpu, const struct gpu_turn *turn,
                       struct tutti_signature signature)
{
    struct tutti_muster_call call = {.call = signature, .closes = true};
    memset(call.gives, 1, (size_t)gpu->view.ranks);
    memset(call.needs, 1, (size_t)gpu->view.ranks);
    return muster_launch(gpu, turn, &call);
}

int tutti_muster_messages(struct tutti_gpu *gpu, const struct gpu_turn *turn,
                          const struct tutti_call *calls, size_t count, bool waits)
{
    struct tutti_muster_call call = {0};
    for (const struct tutti_call *each = calls; each < calls + count; each++) {
        call.gives[TUTTI_MUSTER_MESSAGES + each->peer] += each->kind == TUTTI_SEND;
        call.needs[TUTTI_MUSTER_MESSAGES + each->peer] += each->kind == TUTTI_RECV;
        if (each->kind == TUTTI_RECV && waits) {
            call.call = tutti_call_signature(each);
            call.closes = true;
        }
    }
    return muster_launch(gpu, turn, &call);
}

void tutti_muster_interrupt(struct tutti_gpu *gpu)
{
    /* Pairs with the fence in muster_run(): it sees the verdict, or has closed the gate by now. */
    tutti_fence();
    if (gpu->muster.rolls)
        tutti_release(&muster_roll(gpu, gpu->view.rank)->open, 1);
}

static bool muster_disagree(const struct tutti_muster_roll *a, const struct tutti_muster_roll *b)
{
    return !tutti_kind_is_transfer(a->call.form & 0xff) &&
           memcmp(&a->call, &b->call, sizeof(a->call)) != 0;
}

bool tutti_muster_review(struct tutti_gpu *gpu)
{
    if (!gpu->muster.rolls)
        return false;
    struct tutti_muster_roll *mine = muster_roll(gpu, gpu->view.rank);
    const bool waits = !tutti_acquire(&mine->open);
    for (int count = 0; count < TUTTI_TEAM && waits; count++) {
        const int peer = count % TUTTI_MUSTER_RANKS;
        const int opposite = tutti_muster_opposite(count, gpu->view.rank);
        /* Pairs with the releases in muster_report(). */
        const uint64_t needed = tutti_acquire(&mine->needed[count]);
        const uint64_t given = needed ? tutti_acquire(&muster_roll(gpu, peer)->given[opposite]) : 0;
        /* A late rank must not hide a disagreement between others, which the kernel will name. */
        if (needed && given == needed && count < TUTTI_MUSTER_MESSAGES &&
            muster_disagree(mine, muster_roll(gpu, peer)))
            tutti_muster_interrupt(gpu);
        if (needed <= given)
            continue;
        tutti_gpu_status_of(gpu->status, peer)->call = mine->call;
        tutti_release(&tutti_gpu_status_of(gpu->status, peer)->waited,
                      count < TUTTI_MUSTER_MESSAGES ? mine->number : needed);
        if (tutti_roster_is_gone(gpu->member->roster, peer))
            tutti_muster_interrupt(gpu);
    }
    return waits;
}
