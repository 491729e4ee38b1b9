/* SPDX-License-Identifier: BSD-3-Clause */
/* Enqueues the kernels that announce a batch to the engine, and work for it. */
#include "config.h"

#include "cuda/desk.h"
#include "util/sync.h"

/* Bytes of a bounce that are worth another team. Each team costs a trip over the bus to end. */
#define BOUNCE_GRAIN (4 * TUTTI_KIB)

/* A rank's own block is worth a copy of its own from this size. */
#define OWN_BYTES (8 * TUTTI_KIB)

/* Copies a buffer, but for a hole. */
static void announce_around(const char *from, char *to, uint64_t bytes, uint64_t hole_at,
                            uint64_t hole, struct tutti_gpu_move parts[2])
{
    const uint64_t after = hole ? hole_at + hole : bytes;
    parts[0] = (struct tutti_gpu_move){from, to, (uint32_t)(after - hole), 0};
    parts[1] = (struct tutti_gpu_move){0};
    if (after < bytes)
        parts[1] = (struct tutti_gpu_move){from + after, to + after, (uint32_t)(bytes - after), 0};
}

/* Gives a call stand-ins in host memory, and counts their bytes. Says whether they fit. */
static bool announce_bounce(const struct gpu_desk *desk, const struct tutti_call *call,
                            struct tutti_desk_item *item, uint64_t used[2])
{
    const struct tutti_member *member = desk->gpu->member;
    const struct tutti_traits *traits = &tutti_traits[call->kind];
    const uint64_t read = tutti_call_input_bytes(call, member->rank, member->ranks);
    const uint64_t written = tutti_call_output_bytes(call, member->rank, member->ranks);
    /* A forecast call may receive while the kernel before it still reads its own stand-ins. */
    char *bounce = desk->memory.bounce + desk->launches % 2 * 2 * TUTTI_SMALL_BYTES;
    char *input = bounce + used[0];
    char *output = bounce + TUTTI_SMALL_BYTES + used[1];
    used[0] += tutti_round_up(read, TUTTI_CHUNK_UNIT);
    used[1] += tutti_round_up(written, TUTTI_CHUNK_UNIT);
    if (tutti_max(used[0], used[1]) > TUTTI_SMALL_BYTES)
        return false;

    const bool keeps = !traits->reduces && read && written && call->kind != TUTTI_SELF &&
                       (call->bytes >= OWN_BYTES || call->kind == TUTTI_BROADCAST);
    const uint64_t own = keeps ? call->bytes : 0;
    const uint64_t own_in = traits->scatters ? own * (uint64_t)member->rank : 0;
    const uint64_t own_out = traits->gathers ? own * (uint64_t)member->rank : 0;
    item->call = *call;
    /* Put in place, the own block needs no copy on the host either. */
    if (keeps && !traits->scatters)
        input = output + own_out;
    else if (keeps && !traits->gathers)
        output = input + own_in;
    item->call.input = input;
    item->call.output = output;
    item->call.skips_own = keeps;
    announce_around(call->input, tutti_desk_translate(desk, input), read, own_in,
                    traits->scatters ? own : 0, &item->bounces[TUTTI_BOUNCE_IN]);
    announce_around(tutti_desk_translate(desk, output), call->output, written, own_out, own,
                    &item->bounces[TUTTI_BOUNCE_OUT]);
    item->bounces[TUTTI_BOUNCE_OWN] = (struct tutti_gpu_move){0};
    if (keeps && call->input + own_in != call->output + own_out)
        item->bounces[TUTTI_BOUNCE_OWN] =
            (struct tutti_gpu_move){call->input + own_in, call->output + own_out, (uint32_t)own, 0};
    return true;
}

/*
 * A batch of small calls that fits moves to host memory as its kernel starts, which saves the
 * engine asking for that. Returns the bytes of the larger side, or says that it does not fit.
 */
static bool announce_try_bouncing(const struct gpu_desk *desk, const struct tutti_batch *batch,
                                  struct tutti_desk_item *items, uint64_t *bytes)
{
    uint64_t used[2] = {0, 0};
    for (size_t i = 0; i < batch->count; i++) {
        if (i == TUTTI_DESK_CALLS || !tutti_span_is_small(desk->span, &batch->calls[i]) ||
            !announce_bounce(desk, &batch->calls[i], &items[i], used))
            return false;
    }
    *bytes = tutti_max(used[0], used[1]);
    return true;
}

static_assert(4 * TUTTI_DESK_WORDS < OWN_BYTES, "a flagged call's buffers are in one part");

static bool announce_flags(const struct gpu_desk *desk, const struct tutti_desk_item *item)
{
    const struct tutti_gpu_move *in = &item->bounces[TUTTI_BOUNCE_IN];
    const struct tutti_gpu_move *out = &item->bounces[TUTTI_BOUNCE_OUT];
    return desk->gpu->shape.min_lanes <= 1 &&
           ((uintptr_t)in->from | in->bytes | (uintptr_t)out->to | out->bytes) % 4 == 0;
}

/* Once there is a graph, a replay may come between any two launches. */
static void announce_forecast(struct gpu_desk *desk, const struct tutti_desk_batch *launch)
{
    const struct tutti_call *call = &launch->items[0].call;
    struct desk_forecast *forecast = &desk->forecasts[desk->launches % DESK_FORECASTS];
    /* Pairs with the release in desk_listen(). */
    if (!SLIST_EMPTY(&desk->gpu->order.captures) || tutti_kind_is_transfer(call->kind) ||
        call->scale_address || desk->launches - tutti_acquire(&desk->announced) > DESK_FORECASTS)
        return;
    forecast->call = *call;
    forecast->bounced = launch->head.notice.bounced;
    /* Pairs with the acquire in desk_anticipate(). */
    tutti_release(&forecast->launch, desk->launches);
}

static int announce_launch(struct gpu_desk *desk, const struct gpu_turn *turn,
                           struct tutti_desk_batch *launch, uint64_t wanted, bool alone)
{
    struct tutti_gpu *gpu = desk->gpu;
    struct tutti_desk_notice *notice = &launch->head.notice;
    /* Every team that is launched must answer, so there are as many in each block. */
    const uint64_t teams = tutti_min(tutti_max(wanted, gpu->shape.min_lanes), gpu->shape.lanes);
    notice->teams = (uint32_t)tutti_round_up(teams, tutti_max(tutti_min(teams, gpu->blocks), 1));
    launch->head.board = desk->board;
    const int rc = tutti_launch_lanes(
        gpu, turn, notice->bounced && notice->count == 1 ? TUTTI_KERNEL_SINGLE : TUTTI_KERNEL_BATCH,
        notice->teams, &launch->head.view);
    desk->launches += !rc;
    if (!rc && alone)
        announce_forecast(desk, launch);
    return rc;
}

int tutti_desk_launch(struct gpu_desk *desk, const struct gpu_turn *turn,
                      const struct tutti_batch *batch)
{
    struct tutti_desk_batch launch;
    struct tutti_desk_notice *notice = &launch.head.notice;
    uint64_t bytes = 0;
    if (!turn->captured)
        tutti_engine_wake(desk->engine);
    if (announce_try_bouncing(desk, batch, launch.items, &bytes)) {
        const bool flagged = batch->count == 1 && bytes <= 4 * TUTTI_DESK_WORDS &&
                             announce_flags(desk, launch.items);
        *notice = (struct tutti_desk_notice){
            .count = (uint32_t)batch->count, .last = true, .bounced = true, .flagged = flagged};
        return announce_launch(desk, turn, &launch, tutti_divide_up(bytes, BOUNCE_GRAIN),
                               batch->count == 1);
    }
    int rc = TUTTI_OK;
    for (size_t done = 0; done < batch->count && !rc; done += notice->count) {
        const size_t count = tutti_min(batch->count - done, TUTTI_DESK_CALLS);
        *notice = (struct tutti_desk_notice){.count = (uint32_t)count,
                                             .last = done + count == batch->count};
        for (size_t i = 0; i < count; i++)
            launch.items[i].call = batch->calls[done + i];
        rc = announce_launch(desk, turn, &launch, notice->last ? TUTTI_DESK_TEAMS : 1,
                             batch->count == 1);
    }
    return rc;
}
