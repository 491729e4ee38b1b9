/* SPDX-License-Identifier: BSD-3-Clause */
/* Enqueues a batch: in one launch, unless it has more calls than a kernel's parameters can hold. */
#include "config.h"

#include <stdlib.h>

#include "cuda/desk.h"

struct launcher {
    struct tutti_gpu *gpu;
    struct gpu_turn turn;
    unsigned lanes; /* that the pending launch needs */
    size_t used;    /* bytes of its items */
    bool borrowed;  /* some launch of the batch offers what the host has looked up */
    struct tutti_gpu_batch pending;
};

int tutti_launch_lanes(struct tutti_gpu *gpu, const struct gpu_turn *turn, enum tutti_kernel kernel,
                       unsigned lanes, struct tutti_gpu_view *parameter)
{
    const unsigned blocks = (unsigned)tutti_min(lanes, gpu->blocks);
    const unsigned teams = (unsigned)tutti_divide_up(lanes, blocks);
    CUlaunchAttribute attributes[2];
    unsigned count = gpu->cluster > 1 ? tutti_cluster_describe(gpu, blocks, attributes) : 0;
    if (gpu->overlaps)
        attributes[count++] =
            (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                .value.programmaticStreamSerializationAllowed = 1};
    const CUlaunchConfig config = {blocks,
                                   1,
                                   1,
                                   teams * TUTTI_TEAM,
                                   1,
                                   1,
                                   teams * gpu->view.table_length * TUTTI_SHARED_PER_ENTRY,
                                   turn->stream,
                                   attributes,
                                   count};
    *parameter = gpu->view;
    parameter->counted = !turn->captured;
    int rc = tutti_order_begin(gpu, turn);
    if (!rc)
        rc = TUTTI_CUDA(cuLaunchKernelEx, &config, gpu->kernels[kernel], (void *[]){parameter},
                        NULL);
    /* In an island's single call, a team that has no lane leaves at once. */
    const bool exact = kernel >= TUTTI_KERNEL_SINGLE && !gpu->desk;
    return rc ? rc : tutti_order_end(gpu, turn, exact ? lanes : blocks * teams);
}

static void launch_reset(struct launcher *launcher)
{
    launcher->lanes = 0;
    launcher->used = 0;
    launcher->pending.collective_bytes = 0;
    launcher->pending.digest.tally = NULL;
    launcher->pending.docket_offset = 0;
    launcher->pending.is_convoy = false;
    launcher->pending.channels = launcher->gpu->channels;
}

static int launch_single(struct launcher *launcher)
{
    struct tutti_gpu_single single;
    memcpy(&single.op, launcher->pending.items, sizeof(single.op));
    single.digest = launcher->pending.digest;
    return tutti_launch_lanes(launcher->gpu, &launcher->turn, tutti_encode_kernel(&single.op),
                              launcher->lanes, &single.view);
}

static int launch_plain(struct launcher *launcher, struct gpu_plain *plain)
{
    plain->head.digest = launcher->pending.digest;
    return tutti_launch_lanes(launcher->gpu, &launcher->turn, TUTTI_KERNEL_PLAIN, launcher->lanes,
                              &plain->head.view);
}

static int launch_messages(struct launcher *launcher)
{
    struct tutti_gpu_messages messages;
    memcpy(messages.transfers, launcher->pending.items, launcher->used);
    messages.channels = launcher->pending.channels;
    messages.digest = launcher->pending.digest;
    return tutti_launch_lanes(launcher->gpu, &launcher->turn, TUTTI_KERNEL_MESSAGES,
                              launcher->lanes, &messages.view);
}

/* The usual batches have kernels with less to do, and with shorter parameters. */
static int launch_pending(struct launcher *launcher)
{
    struct tutti_gpu_batch *pending = &launcher->pending;
    const size_t used = launcher->used;
    struct gpu_plain plain;
    uint32_t first = 0;
    if (pending->collective_bytes)
        memcpy(&first, (char *)pending->items + offsetof(struct tutti_gpu_call, size),
               sizeof(first));
    if (first == used && used == sizeof(struct tutti_gpu_flagged))
        return launch_single(launcher);
    if (first == used &&
        tutti_plain_make(launcher->gpu, (struct tutti_gpu_staged *)pending->items, &plain))
        return launch_plain(launcher, &plain);
    if (!first && used <= sizeof((struct tutti_gpu_messages){}.transfers))
        return launch_messages(launcher);
    return tutti_launch_lanes(launcher->gpu, &launcher->turn, TUTTI_KERNEL_BATCH, launcher->lanes,
                              &pending->view);
}

static int launch_flush(struct launcher *launcher)
{
    const int rc = launcher->used ? launch_pending(launcher) : TUTTI_OK;
    launch_reset(launcher);
    return rc;
}

/* Room for more items, after launching those that are in the way. */
static int launch_reserve(struct launcher *launcher, size_t bytes, void **items)
{
    const int rc = launcher->used + bytes > TUTTI_BATCH_BYTES ? launch_flush(launcher) : TUTTI_OK;
    *items = (char *)launcher->pending.items + launcher->used;
    launcher->used += bytes;
    return rc;
}

/* Looking an offer up costs a kernel microseconds, so where it can the host does that. */
static void launch_add_staged(struct launcher *launcher, const struct tutti_call *call,
                              const struct tutti_plan *plan, struct tutti_gpu_staged *op)
{
    const struct tutti_gpu *gpu = launcher->gpu;
    const size_t words = 2 * (size_t)gpu->view.ranks;
    tutti_encode_staged(gpu, call, plan, op);
    if (!op->found)
        return;
    if (launcher->turn.captured || launcher->used + words * sizeof(uint64_t) > TUTTI_BATCH_BYTES) {
        /* Each call has a row, by its place. */
        op->found += (launcher->used / sizeof(*op) - 1) * words;
        launcher->pending.docket_offset = gpu->docket_offset;
        return;
    }
    op->found = NULL;
    if (!tutti_loans_look_up(gpu, op, (uint64_t *)(op + 1)))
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
    const int rc = launch_reserve(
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
    const int rc = launcher->used ? launch_flush(launcher) : TUTTI_OK;
    pending->is_convoy = true;
    pending->collective_bytes = convoy->head.calls * (uint32_t)sizeof(*convoy->calls);
    memcpy(pending->items, convoy->calls, pending->collective_bytes);
    memcpy((char *)pending->items + pending->collective_bytes, &convoy->head, sizeof(convoy->head));
    launcher->used = pending->collective_bytes + sizeof(convoy->head);
    launcher->lanes = convoy->lanes;
    return rc ? rc : launch_flush(launcher);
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
        rc = launch_pending(launcher);
        launcher->pending.digest.tally = NULL;
        if (!rc)
            rc = tutti_muster_round(launcher->gpu, &launcher->turn, op->call.signature);
    }
    schedule->rounds = rounds;
    return rc ? rc : launch_flush(launcher);
}

static int launch_with_transfers(struct launcher *launcher, const struct tutti_call *calls,
                                 size_t count)
{
    struct tutti_gpu_batch *pending = &launcher->pending;
    struct tutti_gpu_transfer *transfers;
    const int rc = launch_reserve(launcher, count * sizeof(*transfers), (void **)&transfers);
    pending->channels.positions = tutti_encode_transfers(launcher->gpu, calls, count, transfers);
    launcher->lanes = (unsigned)tutti_max(
        launcher->lanes, tutti_min(pending->channels.positions, launcher->gpu->shape.lanes));
    return rc ? rc : launch_flush(launcher);
}

/* Whether each message can be sent whole before its receiver has started. */
static bool launch_is_buffered(const struct tutti_shape *shape, const struct tutti_call *calls,
                               size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (calls[i].kind != TUTTI_SELF &&
            (tutti_plan_spread(shape, calls[i].bytes).waits ||
             (i > 0 && tutti_batch_same_chain(&calls[i - 1], &calls[i]))))
            return false;
    }
    return true;
}

/*
 * For ranks that take turns on a GPU. The stream waits only if no peer can need this rank to move
 * first: once the sends are out, for receives that are all buffered or for a single one.
 */
static int launch_around_muster(struct launcher *launcher, const struct tutti_call *calls,
                                size_t count)
{
    struct tutti_call sorted[TUTTI_BATCH_TRANSFERS];
    const bool buffered = launch_is_buffered(&launcher->gpu->shape, calls, count);
    size_t early = 0;
    size_t late = count;
    for (size_t i = 0; i < count && buffered; i++)
        sorted[calls[i].kind == TUTTI_RECV ? --late : early++] = calls[i];
    int rc = early ? launch_with_transfers(launcher, sorted, early) : TUTTI_OK;
    if (!rc)
        rc = tutti_muster_messages(launcher->gpu, &launcher->turn, calls, count,
                                   buffered || count == 1);
    if (rc || early == count)
        return rc;
    return launch_with_transfers(launcher, buffered ? sorted + early : calls, count - early);
}

/* A message's place in its chain, then how far round the ranks it goes: the same at both ends. */
static uint64_t launch_priority(const struct tutti_gpu_view *view, const struct tutti_call *call)
{
    const int ahead = call->kind == TUTTI_RECV ? view->rank - call->peer : call->peer - view->rank;
    return call->order * (uint64_t)view->ranks + (uint64_t)((ahead + view->ranks) % view->ranks);
}

static int launch_compare(const void *a, const void *b, void *view)
{
    return (launch_priority(view, a) > launch_priority(view, b)) -
           (launch_priority(view, a) < launch_priority(view, b));
}

/*
 * Transfers that need several launches go in one order on all ranks, and equals stay together. The
 * first unfinished message is then always in the running launch of both its ends.
 */
static int launch_transfers(struct launcher *launcher, struct tutti_call *calls, size_t count)
{
    struct tutti_gpu_view *view = &launcher->gpu->view;
    int rc = TUTTI_OK;
    if (count > TUTTI_BATCH_TRANSFERS)
        qsort_r(calls, count, sizeof(*calls), launch_compare, view);
    for (size_t done = 0, taken; done < count && !rc; done += taken) {
        taken = tutti_min(count - done, TUTTI_BATCH_TRANSFERS);
        if (done + taken < count &&
            launch_compare(&calls[done + taken - 1], &calls[done + taken], view) == 0)
            taken--;
        if (count > TUTTI_BATCH_TRANSFERS)
            tutti_batch_sort(calls + done, taken);
        rc = launcher->gpu->muster.rolls ? launch_around_muster(launcher, calls + done, taken)
                                         : launch_with_transfers(launcher, calls + done, taken);
    }
    return rc;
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
        return launch_flush(launcher);
    return launch_transfers(launcher, batch->calls + batch->collectives,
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
    launch_reset(&launcher);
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
