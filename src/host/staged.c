/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Moves the data of a staged plan, a round at a time.
 *
 * Two ranks trade their slots (island.h), so each chunk keeps one place, where it is posted, folded
 * and fetched. A round then reads the peer's chunks before it writes over them.
 */
#include "config.h"

#include "host/island.h"

/* One stage of a round. */
struct stage {
    struct tutti_host *host;
    const struct tutti_call *call;
    uint64_t at;    /* in the pieces */
    uint64_t place; /* of the chunk in a traded slot */
};

TUTTI_INLINE bool staged_goes_one_way(const struct tutti_plan *plan)
{
    return plan->source != TUTTI_EVERY_RANK || (plan->sink != TUTTI_EVERY_RANK && !plan->relays);
}

/* sequence is that of the round in which a slot is written. */
TUTTI_INLINE char *staged_address(struct stage stage, const struct tutti_side *side, int member,
                                  uint64_t sequence)
{
    const struct tutti_host *host = stage.host;
    const uint64_t offset = side->offset + (uint64_t)member * side->stride;
    if (side->area == TUTTI_INPUT)
        return (char *)stage.call->input + offset + stage.at;
    if (side->area == TUTTI_OUTPUT)
        return stage.call->output + offset + stage.at;
    char *data = tutti_host_slot(host, side->remote ? member : host->member->rank, sequence)->data;
    if (tutti_host_trades(host) && staged_goes_one_way(&host->collective.plan))
        return data + sequence / 2 % HOST_PLACES * host->shape.slot;
    if (tutti_host_trades(host))
        return data + stage.place;
    return data + (side->area == TUTTI_RELAY_SLOT ? host->shape.slot : offset);
}

/* Broadcasts are not relayed in shared memory, so every fold here is a reduction. */
TUTTI_INLINE void staged_step(struct tutti_host *host, const struct tutti_call *call,
                              enum tutti_stage which)
{
    static const struct tutti_side relay = {.area = TUTTI_RELAY_SLOT};
    const struct host_collective *state = &host->collective;
    const struct tutti_step *step = &state->steps.of[which];
    const uint64_t chunk = state->round - which;
    if (chunk >= state->plan.chunks)
        return;
    const bool odd = state->plan.relays && (host->relayed + chunk) & 1;
    const struct stage stage = {host, call, chunk * state->plan.chunk, odd ? host->shape.slot : 0};
    const bool reads_own = which == TUTTI_COLLECT && state->steps.reads_own;
    const bool streams = state->streams && step->to.area == TUTTI_OUTPUT;
    uint32_t bytes = 0;
    for (int i = 0; i < step->reads; i++) {
        const int member = tutti_steps_member(step->from.first, i, host->shape.ranks);
        const int target = tutti_steps_member(step->to.first, i, host->shape.ranks);
        bytes = tutti_steps_bytes(step->extent, step->clips ? state->plan.piece : 0, target,
                                  stage.at, state->plan.chunk);
        if (bytes == 0 || (state->kept && reads_own && member == host->member->rank))
            continue;
        const char *from = reads_own && member == host->member->rank
                               ? call->input + state->steps.own_offset + stage.at
                               : staged_address(stage, &step->from, member, host->rounds);
        char *to = step->folds ? NULL : staged_address(stage, &step->to, target, host->rounds + 1);
        host->operands[i] = from;
        if (which == TUTTI_POST && state->kept)
            tutti_host_fan(host, state->kept + stage.at, to, from, bytes, state->streams);
        else if (which == TUTTI_POST)
            tutti_host_post_piece(host, staged_goes_one_way(&state->plan), to, from, bytes);
        else if (to && to != from)
            tutti_host_copy(host, to, from, bytes, streams);
    }
    if (!step->folds || !bytes)
        return;
    struct tutti_fold fold = tutti_host_describe_fold(
        host, call, staged_address(stage, &step->to, 0, host->rounds + 1), bytes);
    fold.streams = streams;
    if (state->steps.relays_too)
        fold.copy = staged_address(stage, &relay, 0, host->rounds + 1);
    host->fold(&fold);
}

/* A result that cannot stay in the cache should not pass through it, unless it is there already. */
static bool staged_streams(const struct tutti_host *host, const struct tutti_call *call)
{
    const uint64_t input = tutti_call_input_bytes(call, host->member->rank, host->shape.ranks);
    const uint64_t output = tutti_call_output_bytes(call, host->member->rank, host->shape.ranks);
    return input + output > host->cache &&
           !tutti_range_holds((uintptr_t)call->input, input, (uintptr_t)call->output, output);
}

/* Between two ranks, an all-gather's own block is a third of the copying: one pass serves twice. */
static char *staged_kept(const struct tutti_host *host, const struct tutti_call *call)
{
    if (call->kind != TUTTI_ALL_GATHER || !tutti_host_trades(host))
        return NULL;
    char *block = call->output + (uint64_t)host->member->rank * call->bytes;
    /* Loads that seem to follow their own stores stall that loop more than two plain ones. */
    return block == call->input || tutti_host_aliases(block, call->input, call->bytes) ? NULL
                                                                                       : block;
}

void tutti_host_staged_begin(struct tutti_host *host, const struct tutti_call *call)
{
    struct host_collective *state = &host->collective;
    if (memcmp(&state->planned, &state->signature, sizeof(state->planned)) != 0) {
        tutti_plan_make(&host->shape, call, &state->plan);
        tutti_steps_staged(&state->plan, host->member->rank, host->shape.ranks, false,
                           &state->steps);
        state->planned = state->signature;
    }
    state->streams = staged_streams(host, call);
    state->kept = staged_kept(host, call);
}

bool tutti_host_staged_round(struct tutti_host *host, const struct tutti_call *call)
{
    struct host_collective *state = &host->collective;
    staged_step(host, call, TUTTI_FINISH);
    staged_step(host, call, TUTTI_COLLECT);
    staged_step(host, call, TUTTI_POST);
    if (state->round < state->steps.signals)
        return true;
    /* The next call starts in the place that this rank has read last. */
    if (state->plan.relays)
        host->relayed += state->plan.chunks - 1;
    return false;
}
