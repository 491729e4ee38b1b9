/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An executor of an island's plans, by the rules of plan/steps.h. Each lane of each rank is an
 * actor that runs one stage at a time. A rank's buffers exist only while it is in their call.
 */
#include "config.h"

#include <stdlib.h>

#include "agenda.h"
#include "job.h"
#include "plan/steps.h"
#include "run.h"

struct task {
    struct job job;
    struct tutti_plan plan;
    bool direct; /* every rank offers its buffers */
};

struct lane {
    uint64_t signals; /* ever */
    uint64_t first;   /* the signal that ends the call's first round */
    uint64_t round;
    unsigned stages; /* that are done in this round, as bits */
    bool waits;
    bool offered;
    struct memory slots[2][2]; /* to post and to relay, by parity */
};

struct rank {
    size_t task;
    bool inside;
    uint32_t busy; /* lanes */
    struct tutti_steps steps;
    struct lane *lanes;
};

struct island {
    const struct tutti_shape *shape;
    enum island_flaw flaw;
    struct task *tasks;
    size_t count;
    struct rank *ranks;
    struct agenda agenda;
};

/* One lane of one rank, in its current call. */
struct actor {
    struct island *island;
    struct task *task;
    struct rank *self;
    struct lane *lane;
    int rank;
    size_t index;
};

/* What the member at an index of a side reads or writes. */
static struct spot actor_spot(const struct actor *actor, const struct tutti_side *side, int index,
                              uint64_t at, bool writes)
{
    const struct island *island = actor->island;
    const int member = tutti_steps_member(side->first, index, island->shape->ranks);
    const int owner = side->remote ? member : actor->rank;
    const struct rank *theirs = &island->ranks[owner];
    const uint64_t offset = side->offset + (uint64_t)member * side->stride;
    if (side->area == TUTTI_INPUT || side->area == TUTTI_OUTPUT) {
        if (owner != actor->rank &&
            (!actor->task->direct || !theirs->inside || theirs->task != actor->self->task))
            check_fail("touches a buffer that rank %d does not offer", owner);
        const enum tutti_space space = side->area == TUTTI_INPUT ? TUTTI_IN_INPUT : TUTTI_IN_OUTPUT;
        return (struct spot){.rank = owner, .place = {space, offset + at}};
    }
    if (writes && owner != actor->rank)
        check_fail("writes to a peer's slot");
    const bool relay = side->area == TUTTI_RELAY_SLOT;
    const uint64_t parity = island->flaw == ISLAND_ONE_SLOT
                                ? 0
                                : (actor->lane->first + actor->lane->round + !writes) & 1;
    return (struct spot){.rank = owner,
                         .place = {TUTTI_IN_HOST, offset},
                         .memory = &theirs->lanes[actor->index].slots[relay][parity],
                         .limit = relay ? tutti_shape_part(island->shape) : island->shape->slot,
                         .reusable = true};
}

static struct spot actor_source(const struct actor *actor, enum tutti_stage stage, int index,
                                uint64_t at)
{
    const struct tutti_steps *steps = &actor->self->steps;
    const struct tutti_side *from = &steps->of[stage].from;
    const struct tutti_side own = {.area = TUTTI_INPUT, .offset = steps->own_offset};
    const bool is_own =
        stage == TUTTI_COLLECT && steps->reads_own &&
        tutti_steps_member(from->first, index, actor->island->shape->ranks) == actor->rank;
    return actor_spot(actor, is_own ? &own : from, index, at, false);
}

/* A GPU folds whole aligned vectors. */
static void actor_fold(const struct actor *actor, enum tutti_stage stage, uint64_t at,
                       uint64_t bytes)
{
    static const struct tutti_side relay = {.area = TUTTI_RELAY_SLOT};
    const struct tutti_shape *shape = actor->island->shape;
    const struct tutti_step *step = &actor->self->steps.of[stage];
    const struct tutti_call *call = &actor->task->job.call;
    const bool pads = shape->links && !actor->task->direct;
    struct operand *operands = check_allocate((size_t)step->reads, sizeof(*operands));
    struct spot *results = check_allocate((size_t)step->writes, sizeof(*results));
    for (int i = 0; i < step->reads; i++)
        operands[i] = (struct operand){actor_source(actor, stage, i, at), i};
    for (int i = 0; i < step->writes; i++) {
        const bool relays = i == 1 && actor->self->steps.relays_too;
        results[i] = actor_spot(actor, relays ? &relay : &step->to, i, at, true);
        if (!actor->task->plan.reduces)
            job_copy(&actor->task->job, &operands->spot, &results[i], bytes);
        if (pads)
            job_spoil(&actor->task->job, &results[i], bytes, tutti_round_up(bytes, 16));
    }
    if (actor->task->plan.reduces)
        job_fold(&actor->task->job, operands, step->reads,
                 tutti_operator_scales(call->op, call->type) ? TUTTI_FOLD_SCALES
                 : call->op == TUTTI_AVG                     ? TUTTI_FOLD_DIVIDES
                                                             : 0,
                 results, step->writes, bytes);
    free(operands);
    free(results);
}

static void actor_stage(const struct actor *actor, enum tutti_stage stage)
{
    const struct tutti_plan *plan = &actor->task->plan;
    const struct tutti_step *step = &actor->self->steps.of[stage];
    const uint64_t chunk = actor->lane->round - stage;
    const uint64_t at = (chunk * plan->lanes + actor->index) * plan->chunk;
    for (int i = 0; i < (step->folds ? step->reads > 0 : step->reads) && chunk < plan->chunks;
         i++) {
        const int member = tutti_steps_member(step->to.first, i, actor->island->shape->ranks);
        const uint32_t bytes =
            tutti_steps_bytes(step->extent, step->clips ? plan->piece : 0, member, at, plan->chunk);
        if (bytes && step->folds) {
            actor_fold(actor, stage, at, bytes);
        } else if (bytes) {
            const struct spot from = actor_source(actor, stage, i, at);
            const struct spot to = actor_spot(actor, &step->to, i, at, true);
            job_copy(&actor->task->job, &from, &to, bytes);
        }
    }
}

static void island_add(struct island *island, int rank, size_t lane)
{
    const int kind = (int)(island->ranks[rank].lanes[lane].round % AGENDA_KINDS);
    agenda_add(&island->agenda, (struct event){kind, rank, lane, NULL});
}

/* Signals, and waits for every peer's signal. Only the slowest lane can end a wait. */
static void actor_signal(const struct actor *actor)
{
    struct island *island = actor->island;
    uint64_t least = ++actor->lane->signals;
    actor->lane->waits = true;
    for (int peer = 0; peer < island->shape->ranks; peer++)
        least = tutti_min(least, island->ranks[peer].lanes[actor->index].signals);
    for (int peer = 0; peer < island->shape->ranks; peer++) {
        struct lane *lane = &island->ranks[peer].lanes[actor->index];
        if (lane->waits && lane->signals <= least) {
            lane->waits = false;
            island_add(island, peer, actor->index);
        }
    }
}

static void actor_begin(const struct actor *actor)
{
    const struct tutti_shape *shape = actor->island->shape;
    const struct tutti_plan *plan = &actor->task->plan;
    struct rank *self = actor->self;
    const uint64_t ends = plan->piece | tutti_plan_piece(plan, actor->rank, shape->ranks);
    const bool detours = shape->links && tutti_plan_folds(plan) && (ends % 16 || random_below(2));
    self->steps = (struct tutti_steps){.rounds = plan->chunks + 1};
    if (actor->task->direct)
        tutti_steps_direct(plan, actor->rank, shape->ranks, self->steps.of);
    else
        tutti_steps_staged(plan, actor->rank, shape->ranks, detours, &self->steps);
    self->inside = true;
    self->busy = plan->lanes;
    for (size_t i = 0; i < plan->lanes; i++) {
        struct lane *lane = &self->lanes[i];
        lane->first =
            actor->island->flaw == ISLAND_SAME_START ? 0 : lane->signals + actor->task->direct + 1;
        lane->round = 0;
        lane->offered = !actor->task->direct;
        island_add(actor->island, actor->rank, i);
    }
}

static void actor_end_round(const struct actor *actor)
{
    struct island *island = actor->island;
    struct rank *self = actor->self;
    const uint64_t round = actor->lane->round++;
    const bool farewell =
        round + 1 == actor->task->plan.chunks && island->flaw != ISLAND_NO_FAREWELL;
    actor->lane->stages = 0;
    if (actor->task->direct ? farewell : round < self->steps.signals) {
        actor_signal(actor);
    } else if (round + 1 < self->steps.rounds) {
        island_add(island, actor->rank, actor->index);
    } else if (--self->busy == 0) {
        job_finish(&actor->task->job, actor->rank);
        self->inside = false;
        if (++self->task < island->count)
            island_add(island, actor->rank, 0);
    }
}

/* A round's stages may run in any order. */
static void actor_move(const struct actor *actor)
{
    struct lane *lane = actor->lane;
    if (!actor->self->inside) {
        actor_begin(actor);
    } else if (!lane->offered) {
        lane->offered = true;
        actor_signal(actor);
    } else {
        unsigned stage = (unsigned)random_below(TUTTI_STAGES);
        while (lane->stages >> stage & 1)
            stage = (stage + 1) % TUTTI_STAGES;
        actor_stage(actor, (enum tutti_stage)stage);
        lane->stages |= 1U << stage;
        if (lane->stages == (1U << TUTTI_STAGES) - 1)
            actor_end_round(actor);
        else
            island_add(actor->island, actor->rank, actor->index);
    }
}

static void island_follow(struct island *island)
{
    agenda_start(&island->agenda, island->shape->ranks);
    for (int rank = 0; rank < island->shape->ranks; rank++) {
        island->ranks[rank].lanes = check_allocate(island->shape->lanes, sizeof(struct lane));
        island_add(island, rank, 0);
    }
    for (struct event event; agenda_next(&island->agenda, &event);) {
        struct rank *self = &island->ranks[event.rank];
        struct task *task = &island->tasks[self->task];
        actor_move(&(struct actor){island, task, self, &self->lanes[event.index], event.rank,
                                   event.index});
        if (*check_fault) {
            check_locate(": rank %d, direct %d, relayed %d", event.rank, task->direct,
                         task->plan.relays);
            job_locate(&task->job);
        }
    }
    for (int rank = 0; rank < island->shape->ranks; rank++) {
        if (island->ranks[rank].task != island->count)
            check_fail("rank %d deadlocks", rank);
        for (size_t i = 0; i < 4 * (size_t)island->shape->lanes; i++)
            memory_free(&island->ranks[rank].lanes[i / 4].slots[i / 2 % 2][i % 2]);
        free(island->ranks[rank].lanes);
    }
}

/* Ranks offer only whole vectors, and not the one buffer of an all-to-all in place. */
static bool task_offers(const struct task *task)
{
    for (int rank = 0; rank < task->job.map->ranks; rank++) {
        if (task->job.call.kind == TUTTI_ALL_TO_ALL && task->job.of[rank].in_place)
            return false;
    }
    return task->job.call.bytes % 16 == 0;
}

void run_island(const struct tutti_shape *shape, const struct tutti_call *calls, size_t count,
                enum island_flaw flaw)
{
    struct tutti_map *map = layout_even(1, shape->ranks, 1);
    struct island island = {.shape = shape,
                            .flaw = flaw,
                            .tasks = check_allocate(count, sizeof(struct task)),
                            .count = count,
                            .ranks = check_allocate((size_t)shape->ranks, sizeof(struct rank))};
    for (size_t i = 0; i < count; i++) {
        struct task *task = &island.tasks[i];
        tutti_plan_make(shape, &calls[i], &task->plan);
        job_start(&task->job, map, &calls[i], calls[i].bytes);
        task->direct = task->plan.direct && task_offers(task) && random_below(4);
        if (task->direct)
            tutti_plan_make_direct(shape, &calls[i], &task->plan, &task->plan);
        if (task->plan.lanes > shape->lanes || task->plan.flagged)
            check_fail("a plan does not fit its shape");
    }
    island_follow(&island);
    for (size_t i = 0; i < count; i++)
        job_free(&island.tasks[i].job);
    free(island.tasks);
    free(island.ranks);
    free(map);
}
