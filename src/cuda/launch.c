/* SPDX-License-Identifier: BSD-3-Clause */
/* Enqueues a batch: in one launch, unless it has convoys, or more calls than parameters can hold.
 */
#include "config.h"

#include "cuda/desk.h"
#include "cuda/launcher.h"

/* Looking an offer up costs a kernel microseconds, so where it can the host does that. */
static void launch_add_staged(struct launcher *launcher, const struct tutti_call *call,
                              const struct tutti_plan *plan, struct tutti_gpu_staged *op)
{
    const struct tutti_gpu *gpu = launcher->gpu;
    const size_t words = 2 * (size_t)gpu->view.ranks;
    tutti_stages_encode(gpu, call, plan, op);
    if (!op->citation.found)
        return;
    if (launcher->turn.captured || launcher->used + words * sizeof(uint64_t) > TUTTI_BATCH_BYTES) {
        /* Each call has a row, by its place. */
        op->citation.found += (launcher->used / sizeof(*op) - 1) * words;
        launcher->pending.cites = true;
        return;
    }
    op->citation.found = NULL;
    if (!tutti_citations_look_up(gpu, op, (uint64_t *)(op + 1)))
        op->offers = 0;
    op->call.size += (uint32_t)(words * sizeof(uint64_t));
    launcher->used += words * sizeof(uint64_t);
    launcher->borrowed |= op->offers != 0;
}

static int launch_add_collective(struct launcher *launcher, const struct tutti_call *call)
{
    struct tutti_plan plan;
    void *op;
    tutti_plan_make(&launcher->gpu->shape, call, &plan);
    const int rc = tutti_launcher_reserve(
        launcher, plan.flagged ? sizeof(struct tutti_gpu_flagged) : sizeof(struct tutti_gpu_staged),
        &op);
    if (plan.flagged)
        tutti_encode_flagged(launcher->gpu, call, &plan, op);
    else
        launch_add_staged(launcher, call, &plan, op);
    launcher->pending.collective_bytes = (uint32_t)launcher->used;
    launcher->lanes = (unsigned)tutti_max(launcher->lanes, plan.lanes);
    return rc;
}

/* A convoy has a launch to itself, so that nothing else uses the first lane. */
static int launch_convoy(struct launcher *launcher, const struct gpu_convoy *convoy)
{
    struct tutti_gpu_batch *pending = &launcher->pending;
    const int rc = launcher->used ? tutti_launcher_flush(launcher) : TUTTI_OK;
    pending->is_convoy = true;
    launcher->used = tutti_convoy_write(convoy, pending->items);
    pending->collective_bytes = (uint32_t)launcher->used;
    launcher->lanes = convoy->lanes;
    return rc ? rc : tutti_launcher_flush(launcher);
}

static int launch_collectives(struct launcher *launcher, const struct tutti_call *calls,
                              size_t count)
{
    int rc = TUTTI_OK;
    for (size_t done = 0, taken; done < count && !rc; done += taken) {
        struct gpu_convoy convoy;
        if (tutti_convoy_form(launcher->gpu, calls + done, count - done, &convoy, &taken)) {
            rc = launch_convoy(launcher, &convoy);
            continue;
        }
        for (size_t i = 0; i < taken && !rc; i++)
            rc = launch_add_collective(launcher, &calls[done + i]);
    }
    return rc;
}

/* For ranks that take turns on a GPU: a launch and a muster for each round that peers await. */
static int launch_by_rounds(struct launcher *launcher, const struct tutti_call *call)
{
    struct tutti_gpu_staged *op = (struct tutti_gpu_staged *)launcher->pending.items;
    struct tutti_gpu_schedule *schedule = &op->schedules[0];
    int rc = launch_add_collective(launcher, call);
    const uint32_t rounds = schedule->rounds;
    for (; schedule->resumed < schedule->signals && !rc; schedule->resumed++) {
        schedule->rounds = schedule->resumed + 1;
        rc = tutti_launcher_fire(launcher);
        launcher->pending.digest.tally = NULL;
        if (!rc)
            rc = tutti_muster_round(launcher->gpu, &launcher->turn, op->call.signature);
    }
    schedule->rounds = rounds;
    return rc ? rc : tutti_launcher_flush(launcher);
}

/* One rank has no memory of its own, and no counters to keep in order. */
static int launch_alone(struct launcher *launcher, const struct tutti_call *call)
{
    enum {
        THREADS = TUTTI_TEAMS * TUTTI_TEAM,
        MOST_BLOCKS = 1024
    };
    struct tutti_gpu_call op;
    if (call->op == TUTTI_PREMULSUM) {
        const uint64_t blocks =
            tutti_min(tutti_divide_up(call->bytes, 8ULL * THREADS), MOST_BLOCKS);
        tutti_encode_call(call, &op);
        return tutti_kernel_launch(launcher->gpu->kernels[TUTTI_KERNEL_SCALE], (unsigned)blocks,
                                   THREADS, launcher->turn.stream, &op);
    }
    if (call->input == call->output || call->bytes == 0)
        return TUTTI_OK;
    return TUTTI_CUDA(cuMemcpyAsync, tutti_device_pointer(call->output),
                      tutti_device_pointer(call->input), call->bytes, launcher->turn.stream);
}

static int launch_calls(struct launcher *launcher, struct tutti_batch *batch)
{
    const bool alone = launcher->gpu->view.ranks == 1;
    /* Under capture, memory that the graph itself allocates would look pageable. */
    int rc = launcher->turn.captured
                 ? TUTTI_OK
                 : tutti_buffers_admit(launcher->gpu, batch, launcher->turn.stream);
    if (!rc)
        tutti_tally_enqueue(launcher->gpu, batch, launcher->turn.captured,
                            &launcher->pending.digest);
    if (!rc && launcher->gpu->desk)
        return tutti_desk_launch(launcher->gpu->desk, &launcher->turn, batch);
    for (size_t i = 0; alone && i < batch->count && !rc; i++)
        rc = launch_alone(launcher, &batch->calls[i]);
    if (rc || alone)
        return rc;
    for (size_t i = 0; launcher->gpu->muster.rolls && i < batch->collectives && !rc; i++)
        rc = launch_by_rounds(launcher, &batch->calls[i]);
    if (!launcher->gpu->muster.rolls)
        rc = launch_collectives(launcher, batch->calls, batch->collectives);
    if (rc)
        return rc;
    if (batch->count == batch->collectives)
        return tutti_launcher_flush(launcher);
    return tutti_launcher_transfers(launcher, batch->calls + batch->collectives,
                                    batch->count - batch->collectives);
}

/* The work waits for all streams of the batch, and then all of them wait for it. */
static int launch_join(struct launcher *launcher, const struct tutti_batch *batch, bool before)
{
    CUstream main = launcher->turn.stream;
    int rc = TUTTI_OK;
    for (size_t i = 0; i < batch->count && !rc; i++) {
        CUstream stream = batch->calls[i].stream;
        struct gpu_turn other;
        if (stream == main || (i > 0 && stream == batch->calls[i - 1].stream))
            continue;
        rc = tutti_order_inspect(stream, &other);
        if (!rc &&
            (other.captured != launcher->turn.captured || other.capture != launcher->turn.capture))
            rc =
                tutti_fail(TUTTI_ERR_USAGE, "a group's streams for one communicator must all be in "
                                            "the same graph capture, or all in none");
        if (!rc)
            rc = before ? tutti_order_join(launcher->gpu, main, stream)
                        : tutti_order_join(launcher->gpu, stream, main);
    }
    return rc;
}

int tutti_gpu_start(struct tutti_gpu *gpu, struct tutti_batch *batch)
{
    struct launcher launcher;
    struct tutti_scope scope;
    launcher.gpu = gpu;
    launcher.borrowed = false;
    tutti_launcher_reset(&launcher);
    tutti_lull_enter(gpu);
    int rc = tutti_scope_enter(&scope, gpu->place.context);
    if (!rc)
        rc = tutti_order_inspect(batch->calls[0].stream, &launcher.turn);
    const uint64_t ticket = rc ? 0 : tutti_turnstile_enter(gpu, &launcher.turn);
    if (!rc)
        rc = launch_join(&launcher, batch, true);
    if (!rc)
        rc = launch_calls(&launcher, batch);
    if (!rc)
        rc = launch_join(&launcher, batch, false);
    tutti_turnstile_leave(gpu, ticket);
    if (launcher.borrowed)
        atomic_store(&gpu->offered_until, gpu->order.launched);
    tutti_lull_leave(gpu);
    tutti_scope_leave(&scope);
    /* Peers may have been sent part of the batch, and would wait for the rest. */
    if (rc == TUTTI_ERR_CUDA)
        tutti_member_fail(gpu->member, rc);
    return rc;
}
