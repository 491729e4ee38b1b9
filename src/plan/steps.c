/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "plan/steps.h"

struct seat {
    const struct tutti_plan *plan;
    int rank;
    int ranks;
    bool detours;
};

static int steps_count(const struct seat *seat, int32_t set)
{
    return set == TUTTI_EVERY_RANK ? seat->ranks : 1;
}

/* Starts after this rank, so that ranks do not all turn to the same peer, and ends with it. */
static int steps_first(const struct seat *seat, int32_t set)
{
    return set == TUTTI_EVERY_RANK ? tutti_steps_member(seat->rank, 1, seat->ranks) : set;
}

static int steps_part(const struct seat *seat, int rank)
{
    return tutti_plan_part(seat->plan, rank, seat->ranks);
}

/* The order of a reduction's operands is the order of the ranks. */
static int steps_first_source(const struct seat *seat)
{
    return seat->plan->reduces ? 0 : steps_first(seat, seat->plan->source);
}

static void steps_post(const struct seat *seat, struct tutti_step *step)
{
    const struct tutti_plan *plan = seat->plan;
    const int first = steps_part(seat, steps_first(seat, TUTTI_EVERY_RANK));
    int moves =
        plan->scatters ? seat->ranks - !seat->detours : plan->sink != seat->rank || seat->detours;
    if (!tutti_plan_includes(plan->source, seat->rank))
        moves = 0;
    *step =
        (struct tutti_step){moves,
                            moves,
                            false,
                            plan->relays,
                            plan->extent,
                            {TUTTI_INPUT, false, first, 0, plan->scatters ? plan->piece : 0},
                            {TUTTI_POST_SLOT, false, first, 0, plan->scatters ? plan->chunk : 0}};
}

static void steps_collect(const struct seat *seat, struct tutti_steps *steps)
{
    const struct tutti_plan *plan = seat->plan;
    const bool sinks = tutti_plan_includes(plan->sink, seat->rank);
    const int reads = sinks || plan->relays ? steps_count(seat, plan->source) : 0;
    const int first = steps_first_source(seat);
    const uint64_t part = plan->scatters ? (uint64_t)steps_part(seat, seat->rank) : 0;
    struct tutti_step *step = &steps->of[TUTTI_COLLECT];
    *step = (struct tutti_step){reads,
                                reads,
                                tutti_plan_folds(plan),
                                false,
                                tutti_plan_piece(plan, seat->rank, seat->ranks),
                                {TUTTI_POST_SLOT, true, first, part * plan->chunk, 0},
                                {TUTTI_OUTPUT, false, first, 0, plan->gathers ? plan->piece : 0}};
    steps->reads_own = !seat->detours;
    steps->own_offset = part * plan->piece;
    steps->relays_too = plan->relays && sinks && !seat->detours;
    if (!step->folds)
        return;
    step->writes = reads ? 1 + steps->relays_too : 0;
    if (sinks && !seat->detours)
        step->to = (struct tutti_side){.area = TUTTI_OUTPUT,
                                       .offset = plan->relays ? steps->own_offset : 0};
    else
        step->to = (struct tutti_side){.area = TUTTI_RELAY_SLOT};
}

static void steps_finish(const struct seat *seat, struct tutti_step *step)
{
    const struct tutti_plan *plan = seat->plan;
    const int first = steps_first(seat, plan->relays ? TUTTI_EVERY_RANK : seat->rank);
    const int part = steps_part(seat, first);
    const uint64_t stride = plan->relays ? plan->piece : 0;
    int moves = (plan->relays ? seat->ranks - 1 : 0) + seat->detours;
    if (!tutti_plan_includes(plan->sink, seat->rank))
        moves = 0;
    *step = (struct tutti_step){moves,
                                moves,
                                false,
                                plan->relays,
                                plan->extent,
                                {TUTTI_RELAY_SLOT, true, first, 0, 0},
                                {TUTTI_OUTPUT, false, part, 0, stride}};
    /* The root of a broadcast has it all already. */
    if (plan->source == seat->rank)
        step->from = (struct tutti_side){TUTTI_INPUT, false, part, 0, stride};
}

void tutti_steps_staged(const struct tutti_plan *plan, int rank, int ranks, bool detours,
                        struct tutti_steps *steps)
{
    const struct seat seat = {plan, rank, ranks, detours};
    steps_post(&seat, &steps->of[TUTTI_POST]);
    steps_collect(&seat, steps);
    steps_finish(&seat, &steps->of[TUTTI_FINISH]);
    steps->signals = plan->chunks + plan->relays;
    steps->rounds = plan->chunks + 1 + (plan->relays || detours);
}

/* A piece for one rank is pulled by that rank. One for several is pushed, so it is read once. */
void tutti_steps_direct(const struct tutti_plan *plan, int rank, int ranks, struct tutti_step *step)
{
    const struct seat seat = {plan, rank, ranks, false};
    const uint64_t mine = (uint64_t)steps_part(&seat, rank) * plan->piece;
    const int sources = steps_count(&seat, plan->source);
    const int first = steps_first_source(&seat);
    *step = (struct tutti_step){sources,
                                plan->reduces ? 1 : sources,
                                tutti_plan_folds(plan),
                                false,
                                tutti_plan_piece(plan, rank, ranks),
                                {TUTTI_INPUT, true, first, mine, 0},
                                {TUTTI_OUTPUT, false, first, 0, plan->gathers ? plan->piece : 0}};
    if (plan->pulls) {
        step->from.offset = 0;
        return;
    }
    if (!plan->scatters) {
        step->folds = true;
        step->reads = tutti_plan_includes(plan->source, rank);
        step->from = (struct tutti_side){.area = TUTTI_INPUT};
    }
    if (plan->relays || !plan->scatters) {
        step->writes = step->reads ? steps_count(&seat, plan->sink) : 0;
        step->to = (struct tutti_side){TUTTI_OUTPUT, true, steps_first(&seat, plan->sink),
                                       plan->gathers ? mine : 0, 0};
    }
}
