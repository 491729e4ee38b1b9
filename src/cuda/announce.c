/* SPDX-License-Identifier: BSD-3-Clause */
/* Enqueues the kernels that announce a batch to the engine, and work for it. */
#include "config.h"

#include "cuda/desk.h"

/* Bytes of a bounce that are worth another team. Each team costs a trip over the bus to end. */
#define BOUNCE_GRAIN (8 * TUTTI_KIB)

static struct tutti_gpu_move announce_bounce(const struct gpu_desk *desk, char **buffer,
                                             uint64_t bytes, bool is_output, uint64_t *used)
{
    char *stand_in = desk->memory.bounce + (is_output ? TUTTI_SMALL_BYTES : 0) + *used;
    char *mapped = tutti_desk_translate(desk, stand_in);
    const struct tutti_gpu_move move = {is_output ? mapped : *buffer, is_output ? *buffer : mapped,
                                        (uint32_t)bytes};
    *buffer = stand_in;
    *used += tutti_round_up(bytes, TUTTI_CHUNK_UNIT);
    return move;
}

/*
 * A batch of small calls that fits moves to host memory as its kernel starts, which saves the
 * engine asking for that. Returns the bytes of the larger side, or says that it does not fit.
 */
static bool announce_try_bouncing(const struct gpu_desk *desk, const struct tutti_batch *batch,
                                  struct tutti_desk_item *items, uint64_t *bytes)
{
    const struct tutti_member *member = desk->gpu->member;
    uint64_t used[2] = {0, 0};
    for (size_t i = 0; i < batch->count; i++) {
        const struct tutti_call *call = &batch->calls[i];
        if (i == TUTTI_DESK_CALLS || !tutti_span_is_small(desk->span, call))
            return false;
        items[i].call = *call;
        items[i].bounces[0] = announce_bounce(
            desk, (char **)&items[i].call.input,
            tutti_call_input_bytes(call, member->rank, member->ranks), false, &used[0]);
        items[i].bounces[1] = announce_bounce(
            desk, &items[i].call.output, tutti_call_output_bytes(call, member->rank, member->ranks),
            true, &used[1]);
        /* A root's own copy need not cross the bus twice. */
        if (call->kind == TUTTI_BROADCAST && call->peer == member->rank) {
            items[i].call.output = (char *)items[i].call.input;
            items[i].bounces[1].from = call->input;
            items[i].bounces[1].bytes *= call->input != call->output;
        }
        *bytes = tutti_max(used[0], used[1]);
        if (*bytes > TUTTI_SMALL_BYTES)
            return false;
    }
    return true;
}

static int announce_launch(struct gpu_desk *desk, const struct gpu_turn *turn,
                           struct tutti_desk_batch *launch, uint64_t wanted)
{
    struct tutti_gpu *gpu = desk->gpu;
    struct tutti_desk_notice *notice = &launch->head.notice;
    /* Every team that is launched must answer, so there are as many in each block. */
    const uint64_t teams = tutti_min(tutti_max(wanted, gpu->shape.min_lanes), gpu->shape.lanes);
    notice->teams = (uint32_t)(teams > gpu->blocks ? tutti_round_up(teams, gpu->blocks) : teams);
    launch->head.board = desk->board;
    return tutti_launch_lanes(
        gpu, turn, notice->bounced && notice->count == 1 ? TUTTI_KERNEL_SINGLE : TUTTI_KERNEL_BATCH,
        notice->teams, &launch->head.view);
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
        *notice = (struct tutti_desk_notice){0, (uint32_t)batch->count, true, true};
        return announce_launch(desk, turn, &launch, tutti_divide_up(bytes, BOUNCE_GRAIN));
    }
    int rc = TUTTI_OK;
    for (size_t done = 0; done < batch->count && !rc; done += notice->count) {
        const size_t count = tutti_min(batch->count - done, TUTTI_DESK_CALLS);
        *notice =
            (struct tutti_desk_notice){0, (uint32_t)count, done + count == batch->count, false};
        for (size_t i = 0; i < count; i++)
            launch.items[i].call = batch->calls[done + i];
        rc = announce_launch(desk, turn, &launch, notice->last ? TUTTI_DESK_TEAMS : 1);
    }
    return rc;
}
