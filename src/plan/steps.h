/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The steps of a plan that is not flagged. Both executors run exactly these.
 *
 * A staged plan runs in rounds. In round r a lane posts chunk r to its own slot, collects chunk
 * r - 1 from the sources' slots, and finishes chunk r - 2 from the relay slots. It then signals
 * every peer and waits for theirs. Slots alternate by round, so a signal is also the credit for the
 * slots that the next round writes. Ranks write only their own slots.
 */
#ifndef TUTTI_PLAN_STEPS_H
#define TUTTI_PLAN_STEPS_H

#include "plan/plan.h"

/* The first three are also how many rounds the step lags behind. */
enum tutti_stage {
    TUTTI_POST,
    TUTTI_COLLECT,
    TUTTI_FINISH,
    TUTTI_STAGES,
};

enum tutti_area {
    TUTTI_INPUT,
    TUTTI_OUTPUT,
    TUTTI_POST_SLOT,
    TUTTI_RELAY_SLOT,
};

struct tutti_place {
    enum tutti_area area;
    int rank;
    uint64_t offset;
};

/*
 * Either copies, each from[i] to to[i], or one fold, which combines every from[i] in order and
 * writes the result to every to[i].
 */
struct tutti_step {
    int reads;
    int writes;
    bool folds;
};

struct tutti_move {
    struct tutti_place from;
    struct tutti_place to;
    uint64_t bytes;
};

/* One lane of one rank. */
struct tutti_seat {
    int rank;
    int ranks;
    uint32_t lane;
    /*
     * An executor that folds only aligned vectors has its own data go through its slots as well.
     * No other rank needs to know.
     */
    bool detours;
};

/* Rounds that end in a signal. */
TUTTI_INLINE uint64_t tutti_steps_signals(const struct tutti_plan *plan)
{
    return plan->chunks + plan->relays;
}

TUTTI_INLINE bool tutti_steps_fold(const struct tutti_plan *plan)
{
    return plan->reduces || plan->relays;
}

TUTTI_INLINE uint64_t tutti_steps_rounds(const struct tutti_plan *plan, struct tutti_seat seat)
{
    return plan->chunks + 1 + (plan->relays || seat.detours);
}

TUTTI_INLINE int tutti_steps_count(int32_t set, struct tutti_seat seat)
{
    return set == TUTTI_EVERY_RANK ? seat.ranks : 1;
}

/* A set's members, starting after this rank so that ranks do not all turn to the same peer. */
TUTTI_INLINE int tutti_steps_member(int32_t set, struct tutti_seat seat, int index)
{
    const int next = seat.rank + 1 + index;
    return set != TUTTI_EVERY_RANK ? set : next < seat.ranks ? next : next - seat.ranks;
}

TUTTI_INLINE struct tutti_place tutti_place_at(enum tutti_area area, int rank, uint64_t offset)
{
    const struct tutti_place place = {area, rank, offset};
    return place;
}

/* Where the piece for, or from, a rank starts. */
TUTTI_INLINE uint64_t tutti_steps_start(bool divided, int rank, uint64_t size)
{
    return divided ? (uint64_t)rank * size : 0;
}

/* The step of a stage in a round. */
TUTTI_INLINE struct tutti_step tutti_steps_staged(const struct tutti_plan *plan,
                                                  struct tutti_seat seat, enum tutti_stage stage,
                                                  uint64_t round)
{
    struct tutti_step step = {0, 0, false};
    const bool sinks = tutti_plan_includes(plan->sink, seat.rank);
    if (round < (uint64_t)stage || round - stage >= plan->chunks)
        return step;
    if (stage == TUTTI_POST && tutti_plan_includes(plan->source, seat.rank))
        step.reads = plan->scatters ? seat.ranks - !seat.detours : plan->sink != seat.rank;
    if (stage == TUTTI_COLLECT && (sinks || plan->relays))
        step.reads = tutti_steps_count(plan->source, seat);
    if (stage == TUTTI_FINISH && sinks)
        step.reads = (plan->relays ? seat.ranks - 1 : 0) + seat.detours;
    step.writes = step.reads;
    step.folds = stage == TUTTI_COLLECT && step.reads && tutti_steps_fold(plan);
    if (step.folds)
        step.writes = (sinks && !seat.detours) + (plan->relays || seat.detours);
    return step;
}

TUTTI_INLINE struct tutti_move tutti_steps_post(const struct tutti_plan *plan,
                                                struct tutti_seat seat, uint64_t at, int index)
{
    const int peer = tutti_steps_member(TUTTI_EVERY_RANK, seat, index);
    const struct tutti_move move = {
        tutti_place_at(TUTTI_INPUT, seat.rank,
                       tutti_steps_start(plan->scatters, peer, plan->piece) + at),
        tutti_place_at(TUTTI_POST_SLOT, seat.rank,
                       tutti_steps_start(plan->scatters, peer, plan->chunk)),
        tutti_excess(tutti_plan_piece(plan, peer), at)};
    return move;
}

TUTTI_INLINE struct tutti_move tutti_steps_collect(const struct tutti_plan *plan,
                                                   struct tutti_seat seat, uint64_t at, int index)
{
    const int me = seat.rank;
    const bool folds = tutti_steps_fold(plan);
    const int peer = plan->reduces ? index : tutti_steps_member(plan->source, seat, index);
    struct tutti_move move = {
        tutti_place_at(TUTTI_POST_SLOT, peer, tutti_steps_start(plan->scatters, me, plan->chunk)),
        tutti_place_at(TUTTI_OUTPUT, me,
                       tutti_steps_start(plan->gathers, folds ? me : peer, plan->piece) + at),
        tutti_excess(tutti_plan_piece(plan, me), at)};
    if (peer == me && !seat.detours)
        move.from = tutti_place_at(TUTTI_INPUT, me,
                                   tutti_steps_start(plan->scatters, me, plan->piece) + at);
    if (folds && (index > 0 || seat.detours || !tutti_plan_includes(plan->sink, me)))
        move.to = tutti_place_at(TUTTI_RELAY_SLOT, me, 0);
    return move;
}

TUTTI_INLINE struct tutti_move tutti_steps_finish(const struct tutti_plan *plan,
                                                  struct tutti_seat seat, uint64_t at, int index)
{
    const int peer = tutti_steps_member(plan->relays ? TUTTI_EVERY_RANK : seat.rank, seat, index);
    const uint64_t offset = tutti_steps_start(plan->relays, peer, plan->piece) + at;
    struct tutti_move move = {tutti_place_at(TUTTI_RELAY_SLOT, peer, 0),
                              tutti_place_at(TUTTI_OUTPUT, seat.rank, offset),
                              tutti_excess(tutti_plan_piece(plan, peer), at)};
    /* The root of a broadcast has it all already. */
    if (plan->source == seat.rank)
        move.from = tutti_place_at(TUTTI_INPUT, seat.rank, offset);
    return move;
}

/* One move of a staged step. A slot that it reads was written in the round before. */
TUTTI_INLINE struct tutti_move tutti_steps_staged_move(const struct tutti_plan *plan,
                                                       struct tutti_seat seat,
                                                       enum tutti_stage stage, uint64_t round,
                                                       int index)
{
    const uint64_t at = ((round - stage) * plan->lanes + seat.lane) * plan->chunk;
    struct tutti_move move = stage == TUTTI_POST      ? tutti_steps_post(plan, seat, at, index)
                             : stage == TUTTI_COLLECT ? tutti_steps_collect(plan, seat, at, index)
                                                      : tutti_steps_finish(plan, seat, at, index);
    move.bytes = tutti_min(move.bytes, plan->chunk);
    return move;
}

/*
 * The one step of a direct plan, between two signals. Each byte is read once: a piece that has one
 * destination is pulled by that rank, and one that has several is pushed to them all.
 */
TUTTI_INLINE struct tutti_step tutti_steps_direct(const struct tutti_plan *plan,
                                                  struct tutti_seat seat)
{
    const int sources = tutti_steps_count(plan->source, seat);
    const int sinks = tutti_steps_count(plan->sink, seat);
    struct tutti_step step = {sources, sources, tutti_steps_fold(plan)};
    if (step.folds)
        step.writes = plan->relays ? sinks : 1;
    if (!plan->scatters) {
        step.folds = tutti_plan_includes(plan->source, seat.rank);
        step.reads = step.folds;
        step.writes = step.folds ? sinks : 0;
    }
    return step;
}

TUTTI_INLINE struct tutti_move tutti_steps_direct_move(const struct tutti_plan *plan,
                                                       struct tutti_seat seat, int index)
{
    const int me = seat.rank;
    const uint64_t share = plan->chunks * plan->chunk;
    const uint64_t at = seat.lane * share;
    const bool pushes = plan->relays || !plan->scatters;
    const int source = !plan->scatters ? me
                       : plan->reduces ? index
                                       : tutti_steps_member(plan->source, seat, index);
    const int sink = pushes ? tutti_steps_member(plan->sink, seat, index) : me;
    const struct tutti_move move = {
        tutti_place_at(TUTTI_INPUT, source,
                       tutti_steps_start(plan->scatters, me, plan->piece) + at),
        tutti_place_at(TUTTI_OUTPUT, sink,
                       tutti_steps_start(plan->gathers, pushes ? me : source, plan->piece) + at),
        tutti_min(share, tutti_excess(tutti_plan_piece(plan, me), at))};
    return move;
}

#endif
