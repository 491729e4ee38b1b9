/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "plan/plan.h"

/* Beside flags, a lane's threads each carry one word of this many bytes in all. */
enum {
    FLAGGED_GRAIN = 1024
};

/* With no slot to fit, a direct round takes as much as this many staged ones. */
enum {
    DIRECT_ROUNDS = 16
};

/* See plan_full(). */
enum {
    FULL_GRAINS = 16
};

static bool plan_can_relay(const struct tutti_plan *plan)
{
    return !plan->scatters && !plan->gathers;
}

static uint64_t plan_relayed_piece(uint64_t bytes, int ranks)
{
    return tutti_round_up(tutti_divide_up(bytes, (uint64_t)ranks), TUTTI_CHUNK_UNIT);
}

/* spared is the rank that collects nothing, or TUTTI_EVERY_RANK if all collect. */
static void plan_relay(const struct tutti_shape *shape, int spared, struct tutti_plan *plan)
{
    plan->piece = plan_relayed_piece(plan->extent, shape->ranks - (spared != TUTTI_EVERY_RANK));
    plan->first = spared + 1 < shape->ranks ? spared + 1 : 0;
    plan->relays = plan->scatters = plan->gathers = true;
}

/* Cuts pieces into equal chunks of at most a slot, over about as many lanes as are wanted. */
static void plan_cut(const struct tutti_shape *shape, uint64_t wanted, uint64_t slot,
                     struct tutti_plan *plan)
{
    if (plan->piece <= TUTTI_CHUNK_UNIT) {
        plan->chunks = plan->lanes = 1;
        plan->chunk = (uint32_t)tutti_round_up(plan->piece, 16);
        return;
    }
    const uint64_t lanes = tutti_min(tutti_max(wanted, shape->min_lanes), shape->lanes);
    plan->chunks = tutti_divide_up(plan->piece, lanes * slot);
    plan->chunk = (uint32_t)tutti_round_up(tutti_divide_up(plan->piece, lanes * plan->chunks),
                                           TUTTI_CHUNK_UNIT);
    plan->lanes = (uint32_t)tutti_min(lanes, tutti_divide_up(plan->piece, plan->chunk));
}

static bool plan_try_flagged(const struct tutti_shape *shape, struct tutti_plan *plan)
{
    if (!shape->flagged || shape->forced >= TUTTI_PROTOCOL_STAGED ||
        plan->extent > (uint64_t)shape->flagged * shape->lanes * (uint64_t)shape->ranks)
        return false;

    /* Bytes over the busiest link, in one step and in two. */
    const uint64_t peers = (uint64_t)shape->ranks - 1;
    const uint64_t piece = plan_relayed_piece(plan->extent, shape->ranks);
    const uint64_t one = peers * plan->extent;
    const uint64_t two = 2 * peers * piece;
    const bool automatic = shape->forced == TUTTI_PROTOCOL_AUTO;
    /* A relay takes two trips for each row of words, so it pays for one row only. */
    const uint64_t row = (uint64_t)FLAGGED_GRAIN * shape->lanes;
    const bool saves = one > two + shape->flagged_hop || (plan->reduces && plan->extent > row);
    const bool relays =
        plan_can_relay(plan) &&
        (automatic ? saves && piece <= row : shape->forced == TUTTI_PROTOCOL_TWO_STEPS);
    const uint64_t slot = relays ? shape->flagged / 2 : shape->flagged;
    if ((relays ? piece : plan->extent) > slot * shape->lanes ||
        (automatic && (relays ? two : one) > shape->flagged_most))
        return false;

    if (relays)
        plan_relay(shape, TUTTI_EVERY_RANK, plan);
    plan->flagged = true;
    plan_cut(shape, tutti_divide_up(plan->piece, tutti_min(FLAGGED_GRAIN, slot)), slot, plan);
    return true;
}

static bool plan_stages_in_two(const struct tutti_shape *shape, const struct tutti_plan *plan)
{
    if (!plan_can_relay(plan))
        return false;
    if (!plan->reduces)
        return shape->links && shape->ranks > 2;
    if (shape->forced == TUTTI_PROTOCOL_TWO_STEPS)
        return true;
    return shape->forced != TUTTI_PROTOCOL_ONE_STEP &&
           plan->extent * (uint64_t)(shape->ranks - 1) > shape->staged_hop;
}

static int plan_spared(const struct tutti_shape *shape, const struct tutti_call *call)
{
    const struct tutti_traits *traits = &tutti_traits[call->kind];
    /* Between two ranks, the root's piece adds nothing to its link. */
    return shape->links && shape->ranks > 2 && (traits->root_sends || traits->root_receives)
               ? call->peer
               : TUTTI_EVERY_RANK;
}

static uint64_t plan_slot(const struct tutti_shape *shape, const struct tutti_plan *plan)
{
    return plan->scatters || plan->reduces ? tutti_shape_part(shape) : shape->slot;
}

/* What keeps a lane busy for a round, in all or in each rank's part. Its slot may hold more. */
static uint64_t plan_full(const struct tutti_shape *shape, bool in_parts)
{
    const uint64_t full = tutti_min(shape->slot, FULL_GRAINS * (uint64_t)shape->grain);
    return in_parts ? tutti_max(full / (uint64_t)shape->ranks, TUTTI_CHUNK_UNIT) : full;
}

/* Every lane pays for its own fences, so a processor gets another only if those it has are full. */
static uint64_t plan_lanes(const struct tutti_shape *shape, const struct tutti_plan *plan)
{
    const uint64_t lanes =
        tutti_divide_up(plan->piece, tutti_min(shape->grain, plan_slot(shape, plan)));
    if (!shape->processors || lanes <= shape->processors)
        return lanes;
    return tutti_round_up(tutti_divide_up(plan->piece, plan_full(shape, true)), shape->processors);
}

/*
 * Whether it costs no link a byte if each sink reads the sources, so that nobody needs a fence.
 * Large pieces are better pushed, unless they begin inside a vector, where a push cannot put them.
 */
static bool plan_can_pull(const struct tutti_shape *shape, const struct tutti_plan *plan)
{
    if (plan->reduces || plan->scatters || plan->sink != TUTTI_EVERY_RANK || !shape->pulled_most)
        return false;
    if (plan->gathers)
        return plan->extent % 16 || plan->extent <= shape->pulled_most / (uint64_t)shape->ranks;
    return shape->ranks == 2 && plan->extent <= shape->pulled_most;
}

void tutti_plan_make(const struct tutti_shape *shape, const struct tutti_call *call,
                     struct tutti_plan *plan)
{
    const struct tutti_traits *traits = &tutti_traits[call->kind];
    *plan = (struct tutti_plan){
        .piece = call->bytes,
        .extent = call->bytes,
        .source = traits->root_sends ? call->peer : TUTTI_EVERY_RANK,
        .sink = traits->root_receives ? call->peer : TUTTI_EVERY_RANK,
        .reduces = traits->reduces,
        .scatters = traits->scatters,
        .gathers = traits->gathers,
    };
    if (plan_try_flagged(shape, plan))
        return;
    plan->direct = shape->mapped && shape->forced != TUTTI_PROTOCOL_STAGED;
    plan->pulls = plan_can_pull(shape, plan);
    if (plan_stages_in_two(shape, plan))
        plan_relay(shape, plan_spared(shape, call), plan);
    plan_cut(shape, plan_lanes(shape, plan), plan_slot(shape, plan), plan);
}

void tutti_plan_cut_direct(uint64_t most, struct tutti_plan *plan)
{
    const uint64_t share = tutti_divide_up(plan->piece, plan->lanes);
    plan->chunks = tutti_divide_up(share, most);
    plan->chunk = (uint32_t)tutti_round_up(tutti_divide_up(share, plan->chunks), TUTTI_CHUNK_UNIT);
}

void tutti_plan_make_direct(const struct tutti_shape *shape, const struct tutti_call *call,
                            const struct tutti_plan *staged, struct tutti_plan *plan)
{
    *plan = *staged;
    /* In one step, ranks would overwrite what others have yet to read. */
    if (plan_can_relay(plan) && !plan->pulls)
        plan_relay(shape, plan_spared(shape, call), plan);
    tutti_plan_cut_direct(DIRECT_ROUNDS * plan_full(shape, plan->scatters || plan->reduces), plan);
}

struct tutti_spread tutti_plan_spread(const struct tutti_shape *shape, uint64_t bytes)
{
    const bool noted = shape->note_channels && shape->forced < TUTTI_PROTOCOL_STAGED &&
                       bytes <= (uint64_t)shape->note_channels * TUTTI_NOTE_BYTES;
    const uint64_t worthwhile = noted ? TUTTI_NOTE_BYTES : 4 * (uint64_t)shape->grain;
    if (bytes <= worthwhile)
        return (struct tutti_spread){bytes, 1, false, false, noted};
    const uint64_t channels = tutti_min(shape->channels, tutti_divide_up(bytes, worthwhile));
    const uint64_t share = tutti_round_up(tutti_divide_up(bytes, channels), TUTTI_CHUNK_UNIT);
    const bool waits = share > 2ULL * shape->channel_slot;
    const bool direct = waits && shape->mapped && shape->forced != TUTTI_PROTOCOL_STAGED;
    return (struct tutti_spread){share, (uint32_t)tutti_divide_up(bytes, share), waits, direct,
                                 noted};
}
