/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An executor of programs that takes every liberty that plan/program.h gives.
 *
 * A byte of a chunk's working memory may take only one value, so no order of steps can overwrite
 * it while it is wanted. That leaves the schedule to find reads that come too early, inputs that
 * are overwritten in place, and deadlocks.
 */
#include "config.h"

#include <inttypes.h>
#include <stdlib.h>

#include "agenda.h"
#include "plan/emit.h"
#include "run.h"
#include "seat.h"

enum {
    EVENT_START,
    EVENT_LOCAL,
    EVENT_SEND,
    EVENT_DELIVER,
};

/* The classes of steps, as bits. A step waits for some classes of those before it. */
enum {
    STEP_RECEIVES = 1,
    STEP_LOCAL = 2,
    STEP_FILLS = 4, /* a local step that writes working memory */
};

/* What a step waits for, besides receives. */
enum order {
    ORDER_FREE,
    ORDER_AFTER_FILLS,
    ORDER_AFTER_LOCALS,
    ORDERS,
};

struct step {
    uint8_t is;
    uint8_t order; /* ORDERS for a receive */
    bool started;
    bool eager;
    bool done;
};

/* One rank's chunk. It outlives its last step while an eager send is undelivered. */
struct flight {
    struct task *task;
    int rank;
    uint64_t chunk;
    struct tutti_program program;
    struct step *steps;
    uint32_t *messages; /* a hash table of their indices, plus one */
    size_t mask;
    size_t released[ORDERS];
    size_t unfinished;
    size_t undelivered;
    struct memory spaces[2];
};

struct task {
    struct job job;
    struct tutti_route route;
    struct tutti_seat *seats;
    struct flight **flights; /* by chunk and rank */
};

struct runner {
    size_t task;
    uint64_t started; /* chunks */
    uint64_t retired;
    uint64_t depth;
    bool due; /* its next start is on the agenda */
};

struct run {
    const struct tutti_map *map;
    uint64_t scratch;
    mutate_fn mutate;
    struct task *tasks;
    size_t count;
    struct runner *runners;
    struct agenda agenda;
};

static struct flight **flight_slot(const struct task *task, int rank, uint64_t chunk)
{
    return &task->flights[chunk * (uint64_t)task->job.map->ranks + (uint64_t)rank];
}

static void flight_free(struct flight *flight)
{
    *flight_slot(flight->task, flight->rank, flight->chunk) = NULL;
    memory_free(&flight->spaces[0]);
    memory_free(&flight->spaces[1]);
    free(flight->program.ops);
    free(flight->steps);
    free(flight->messages);
    free(flight);
}

static uint32_t *flight_message(const struct flight *flight, enum tutti_op_kind kind, int peer,
                                unsigned tag)
{
    for (size_t at = (size_t)peer * 74 + (size_t)tag * 22 + kind;; at++) {
        uint32_t *entry = &flight->messages[at & flight->mask];
        const struct tutti_op *op = *entry ? &flight->program.ops[*entry - 1] : NULL;
        if (!op || (op->kind == kind && op->peer == peer && op->tag == tag))
            return entry;
    }
}

/* The other end of a message, if its chunk has started. */
static struct flight *flight_match(const struct flight *flight, size_t index, size_t *theirs)
{
    const struct tutti_op *op = &flight->program.ops[index];
    struct flight *other = *flight_slot(flight->task, op->peer, flight->chunk);
    if (!other)
        return NULL;
    const uint32_t entry = *flight_message(
        other, op->kind == TUTTI_OP_SEND ? TUTTI_OP_RECEIVE : TUTTI_OP_SEND, flight->rank, op->tag);
    *theirs = entry - 1;
    if (!entry)
        check_fail("has a message that rank %d lacks", op->peer);
    else if (other->program.ops[*theirs].bytes != op->bytes)
        check_fail("differs from rank %d on a message's size", op->peer);
    return entry ? other : NULL;
}

static struct spot flight_spot(const struct run *run, struct flight *flight,
                               struct tutti_place place)
{
    struct spot spot = {.rank = flight->rank, .place = place};
    if (tutti_place_is_scratch(place)) {
        spot.memory = &flight->spaces[place.space - TUTTI_IN_HOST];
        spot.limit = tutti_min(run->scratch, flight->program.used[place.space]);
    }
    return spot;
}

static struct step step_of(const struct tutti_op *op)
{
    if (op->kind == TUTTI_OP_RECEIVE)
        return (struct step){.is = STEP_RECEIVES, .order = ORDERS};
    if (op->kind == TUTTI_OP_SEND)
        return (struct step){.order = ORDER_AFTER_LOCALS};
    const bool owns = op->kind == TUTTI_OP_FOLD && op->operand != TUTTI_NO_OPERAND;
    const bool reads_scratch = (op->rows > owns && tutti_place_is_scratch(op->from)) ||
                               (owns && tutti_place_is_scratch(op->own));
    return (struct step){.is = STEP_LOCAL | (tutti_place_is_scratch(op->to) ? STEP_FILLS : 0),
                         .order = reads_scratch ? ORDER_AFTER_FILLS : ORDER_FREE};
}

/* Puts on the agenda the steps that no longer wait for any. */
static void flight_release(struct run *run, struct flight *flight)
{
    static const unsigned awaited[] = {STEP_RECEIVES, STEP_RECEIVES | STEP_FILLS,
                                       STEP_RECEIVES | STEP_LOCAL};
    for (int order = 0; order < ORDERS; order++) {
        for (size_t *at = &flight->released[order]; *at < flight->program.count; ++*at) {
            const struct step *step = &flight->steps[*at];
            if (*at && !step[-1].done && (step[-1].is & awaited[order]))
                break;
            if (step->order == order)
                agenda_add(&run->agenda, (struct event){step->is ? EVENT_LOCAL : EVENT_SEND,
                                                        flight->rank, *at, flight});
        }
    }
}

/* A chunk takes the working memory of the one that is depth before it. */
static void runner_advance(struct run *run, int rank)
{
    struct runner *runner = &run->runners[rank];
    const struct task *task = &run->tasks[runner->task];
    for (; runner->retired < runner->started; runner->retired++) {
        const struct flight *flight = *flight_slot(task, rank, runner->retired);
        if (flight && flight->unfinished)
            break;
    }
    if (runner->retired == task->route.chunks) {
        job_finish(&task->job, rank);
        runner->started = runner->retired = 0;
        if (++runner->task == run->count)
            return;
    }
    if (runner->due || runner->started == run->tasks[runner->task].route.chunks ||
        runner->started == runner->retired + runner->depth)
        return;
    runner->due = true;
    agenda_add(&run->agenda, (struct event){EVENT_START, rank, 0, NULL});
}

static void flight_finish(struct run *run, struct flight *flight, size_t index)
{
    flight->steps[index].done = true;
    flight_release(run, flight);
    if (--flight->unfinished == 0)
        runner_advance(run, flight->rank);
}

static void flight_drop(struct flight *flight)
{
    if (!flight->unfinished && !flight->undelivered)
        flight_free(flight);
}

static void flight_build(const struct run *run, struct flight *flight)
{
    const struct task *task = flight->task;
    const struct tutti_call call = job_call(&task->job, flight->rank);
    const struct tutti_seat *seat = &task->seats[flight->rank];
    const uint64_t at = flight->chunk * task->route.chunk;
    struct tutti_program *program = &flight->program;
    if (!tutti_kind_is_transfer(call.kind))
        tutti_program_collective(program, &task->route, seat, flight->chunk);
    else if (call.bytes)
        tutti_program_transfer(program, run->map, seat, &call, at,
                               tutti_min(task->route.chunk, call.bytes - at));
    if (run->mutate)
        run->mutate(program, flight->rank);
    const uint64_t used = tutti_max(program->used[TUTTI_IN_HOST], program->used[TUTTI_IN_GPU]);
    if (used > run->scratch || program->starved)
        check_fail("takes %" PRIu64 " bytes of working memory", used);
}

static void flight_index(const struct run *run, struct flight *flight)
{
    const struct task *task = flight->task;
    const size_t count = flight->program.count;
    bool hears = false;
    flight->mask = UINT64_MAX >> __builtin_clzll(2 * count + 1);
    flight->messages = check_allocate(flight->mask + 1, sizeof(*flight->messages));
    flight->steps = check_allocate(count, sizeof(*flight->steps));
    flight->unfinished = count;
    for (size_t i = 0; i < count; i++) {
        const struct tutti_op *op = &flight->program.ops[i];
        seat_check(run->map, &task->seats[flight->rank], op);
        flight->steps[i] = step_of(op);
        if (flight->steps[i].is & STEP_LOCAL)
            continue;
        uint32_t *entry = flight_message(flight, op->kind, op->peer, op->tag);
        if (*entry)
            check_fail("has two messages with one tag");
        *entry = (uint32_t)i + 1;
        hears |= op->kind == TUTTI_OP_RECEIVE;
        flight->undelivered += op->kind == TUTTI_OP_SEND;
    }
    if (!hears && task->route.small && task->job.call.kind != TUTTI_SEND && run->map->ranks > 1)
        check_fail("hears from nobody, so it checks no signature");
}

static void run_start(struct run *run, int rank)
{
    struct runner *runner = &run->runners[rank];
    struct flight *flight = check_allocate(1, sizeof(*flight));
    *flight =
        (struct flight){.task = &run->tasks[runner->task], .rank = rank, .chunk = runner->started};
    *flight_slot(flight->task, rank, runner->started++) = flight;
    flight_build(run, flight);
    flight_index(run, flight);
    for (size_t i = 0, theirs; i < flight->program.count && !*check_fault; i++) {
        const struct flight *other =
            flight->steps[i].is == STEP_RECEIVES ? flight_match(flight, i, &theirs) : NULL;
        if (other && other->steps[theirs].started)
            agenda_add(&run->agenda, (struct event){EVENT_DELIVER, rank, i, flight});
    }
    flight_release(run, flight);
    runner->due = false;
    runner_advance(run, rank);
    flight_drop(flight);
}

static void run_send(struct run *run, struct flight *flight, size_t index)
{
    const struct tutti_op *op = &flight->program.ops[index];
    const struct spot from = flight_spot(run, flight, op->from);
    size_t theirs;
    struct flight *other = flight_match(flight, index, &theirs);
    job_copy(&flight->task->job, &from, NULL, op->bytes);
    if (other)
        agenda_add(&run->agenda, (struct event){EVENT_DELIVER, op->peer, theirs, other});
    flight->steps[index].started = true;
    flight->steps[index].eager = flight->task->route.small && random_below(2);
    if (flight->steps[index].eager)
        flight_finish(run, flight, index);
}

static void run_deliver(struct run *run, struct flight *flight, size_t index)
{
    const struct tutti_op *op = &flight->program.ops[index];
    size_t theirs;
    struct flight *other = flight_match(flight, index, &theirs);
    if (!other)
        return;
    const struct spot to = flight_spot(run, flight, op->to);
    struct spot from = flight_spot(run, other, other->program.ops[theirs].from);
    from.copied = other->steps[theirs].eager;
    job_copy(&flight->task->job, &from, &to, op->bytes);
    flight_finish(run, flight, index);
    if (!from.copied)
        flight_finish(run, other, theirs);
    other->undelivered--;
    flight_drop(other);
}

/* A row has this rank's scale, unless a receive before the fold names it. */
static void run_fold(const struct run *run, struct flight *flight, const struct tutti_op *op)
{
    struct job *job = &flight->task->job;
    struct operand *operands = check_allocate((size_t)op->rows, sizeof(*operands));
    const struct spot results[] = {flight_spot(run, flight, op->to),
                                   flight_spot(run, flight, op->doubles ? op->also : op->to)};
    const uint64_t width = op->flags & TUTTI_FOLD_TO_WIDE ? (uint64_t)job->widening : 1;
    for (int i = 0; i < op->rows; i++) {
        const struct tutti_place row = tutti_place_after(op->from, (uint64_t)i * op->from_stride);
        operands[i] = (struct operand){flight_spot(run, flight, i == op->operand ? op->own : row),
                                       flight->rank};
    }
    for (const struct tutti_op *other = flight->program.ops; other < op; other++) {
        if (other->kind == TUTTI_OP_RECEIVE && other->operand >= 0 && other->operand < op->rows)
            operands[other->operand].scaler = other->peer;
    }
    job_fold(job, operands, op->rows, op->flags, results, 1 + op->doubles, op->bytes);
    if (!flight->task->seats[flight->rank].computes)
        job_spoil(job, results, op->bytes * width, tutti_round_up(op->bytes, 16) * width);
    free(operands);
}

static void run_local(struct run *run, struct flight *flight, size_t index)
{
    const struct tutti_op *op = &flight->program.ops[index];
    struct spot from = flight_spot(run, flight, op->from);
    struct spot to = flight_spot(run, flight, op->to);
    if (op->kind == TUTTI_OP_FOLD)
        run_fold(run, flight, op);
    if (op->kind == TUTTI_OP_COPY && op->doubles) {
        const struct spot also = flight_spot(run, flight, op->also);
        job_copy(&flight->task->job, &from, &also, op->bytes);
    }
    for (int row = 0; op->kind == TUTTI_OP_COPY && row < op->rows; row++) {
        job_copy(&flight->task->job, &from, &to, op->bytes);
        from.place.offset += op->from_stride;
        to.place.offset += op->to_stride;
    }
    flight_finish(run, flight, index);
}

static void run_locate(const struct task *task, int rank)
{
    const struct tutti_seat *seat = &task->seats[rank];
    check_locate(": rank %d (computes %d, reads %d/%d, writes %d, in place %d, spaces %d/%d), "
                 "pattern %d, radix %d, %" PRIu64 " chunks",
                 rank, seat->computes, seat->near_reads, seat->far_reads, seat->far_writes,
                 seat->in_place, seat->inner, seat->outer, task->route.pattern,
                 task->route.first_radix, task->route.chunks);
    job_locate(&task->job);
}

static void run_event(struct run *run, struct event event)
{
    struct flight *flight = event.subject;
    const struct task *task = flight ? flight->task : &run->tasks[run->runners[event.rank].task];
    if (!flight)
        run_start(run, event.rank);
    else if (event.kind == EVENT_SEND)
        run_send(run, flight, event.index);
    else if (event.kind == EVENT_LOCAL)
        run_local(run, flight, event.index);
    else
        run_deliver(run, flight, event.index);
    if (flight)
        flight_drop(flight);
    if (*check_fault)
        run_locate(task, event.rank);
}

static void task_start(struct task *task, const struct tutti_map *map, const struct tutti_wire *far,
                       const struct tutti_call *call)
{
    if (tutti_kind_is_transfer(call->kind))
        task->route = (struct tutti_route){.chunk = TUTTI_MIB,
                                           .chunks = tutti_divide_up(call->bytes, TUTTI_MIB),
                                           .small = call->bytes <= TUTTI_SMALL_BYTES};
    else
        tutti_route_make(map, far, call, &task->route);
    job_start(&task->job, map, call, task->route.chunk);
    task->seats = check_allocate((size_t)map->ranks, sizeof(*task->seats));
    task->flights = check_allocate(task->route.chunks * (size_t)map->ranks, sizeof(void *));
    seat_choose(&task->job, task->route.small, task->seats);
}

/* A chunk that is still here has a message that never met its other end. */
static void task_end(struct task *task)
{
    for (size_t i = 0; i < task->route.chunks * (size_t)task->job.map->ranks; i++) {
        if (task->flights[i] && !*check_fault) {
            check_fail("deadlocks");
            run_locate(task, task->flights[i]->rank);
        }
        if (task->flights[i])
            flight_free(task->flights[i]);
    }
    job_free(&task->job);
    free(task->flights);
    free(task->seats);
}

void run_programs(const struct tutti_map *map, const struct tutti_wire *far,
                  const struct tutti_call *calls, size_t count, mutate_fn mutate)
{
    struct run run = {.map = map,
                      .scratch = tutti_route_scratch(map),
                      .mutate = mutate,
                      .tasks = check_allocate(count, sizeof(struct task)),
                      .count = count,
                      .runners = check_allocate((size_t)map->ranks, sizeof(struct runner))};
    for (size_t i = 0; i < count; i++)
        task_start(&run.tasks[i], map, far, &calls[i]);
    agenda_start(&run.agenda, map->ranks);
    for (int rank = 0; rank < map->ranks; rank++) {
        /* Up to four chunks are in flight. */
        run.runners[rank].depth = map->ranks > AGENDA_CROWD ? 1 : tutti_min(1 + random_below(8), 4);
        runner_advance(&run, rank);
    }
    for (struct event event; agenda_next(&run.agenda, &event);)
        run_event(&run, event);
    for (size_t i = 0; i < count; i++)
        task_end(&run.tasks[i]);
    for (int rank = 0; rank < map->ranks; rank++) {
        if (run.runners[rank].task != count)
            check_fail("rank %d never finishes", rank);
    }
    free(run.runners);
    free(run.tasks);
}
