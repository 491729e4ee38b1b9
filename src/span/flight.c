/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs one program, without ever blocking. */
#include "config.h"

#include <stdlib.h>

#include "plan/emit.h"
#include "plugin/collnet.h"
#include "span/rank.h"

/* A fold that reads less is over before a GPU would have heard of it. */
#define GPU_FOLD_BYTES (128 * TUTTI_KIB)

static uint64_t flight_bit(const struct tutti_span *span, const struct span_flight *flight)
{
    return 1ULL << (flight - span->flights);
}

static char *flight_address(const struct span_flight *flight, struct tutti_place place)
{
    return place.offset ? flight->bases[place.space] + place.offset : flight->bases[place.space];
}

static int flight_reserve(struct span_flight *flight)
{
    const size_t wanted = flight->program.capacity;
    if (wanted > flight->capacity) {
        free(flight->requests);
        free(flight->tickets);
        flight->requests = calloc(wanted, sizeof(*flight->requests));
        flight->tickets = calloc(wanted, sizeof(*flight->tickets));
        flight->capacity = flight->requests && flight->tickets ? wanted : 0;
    }
    return flight->program.starved || wanted > flight->capacity ? tutti_fail_memory() : TUTTI_OK;
}

/* The model counts the other flights, each of which is taken to send as much as this hop. */
static uint8_t flight_company(const struct span_flight *flight, size_t index)
{
    enum {
        PLENTY = 16
    };
    const struct tutti_op *ops = flight->program.ops;
    size_t first = index;
    size_t end = index + 1;
    while (first > 0 && index - first < PLENTY && ops[first - 1].kind == TUTTI_OP_SEND)
        first--;
    while (end < flight->program.count && end - index < PLENTY && ops[end].kind == TUTTI_OP_SEND)
        end++;
    return (uint8_t)tutti_min((end - first) * (flight->model.frame.company + 1U) - 1, UINT8_MAX);
}

/* The request is in no contact's list, and only counts what is pending. */
static int flight_switch(struct tutti_span *span, const struct span_flight *flight,
                         struct tutti_request *request)
{
    struct tutti_link *link = span->mail.far;
    request->frame.comm = span->mail.comm;
    request->frame.source = span->member->rank;
    request->listed = false;
    atomic_init(&request->pending, 0);
    return request->sends
               ? tutti_collnet_give(link, &request->frame, request->address, flight->call,
                                    &request->pending)
               : tutti_collnet_expect(link, &request->frame, request->address, &request->pending);
}

static int flight_request(struct tutti_span *span, struct span_flight *flight, size_t index)
{
    const struct tutti_op *op = &flight->program.ops[index];
    struct tutti_request *request = &flight->requests[index];
    request->frame = flight->model.frame;
    request->frame.target = op->peer;
    request->frame.tag |= op->tag;
    request->frame.landed = (uint32_t)op->bytes;
    request->frame.company = flight_company(flight, index);
    request->small = flight->model.small || op->bytes == 0;
    request->sends = op->kind == TUTTI_OP_SEND;
    request->address = flight_address(flight, op->from);
    request->scale = op->operand == TUTTI_NO_OPERAND ? NULL : &flight->scales[op->operand];
    if (op->tag == TUTTI_SWITCH_TAG)
        return flight_switch(span, flight, request);
    return tutti_mail_start(&span->mail, request);
}

int tutti_flight_start(struct tutti_span *span, struct span_flight *flight,
                       const struct tutti_call *call, uint64_t offset, uint64_t room)
{
    const struct tutti_program *program = &flight->program;
    int rc = flight_reserve(flight);
    if (!rc && tutti_max(program->used[TUTTI_IN_HOST], program->used[TUTTI_IN_GPU]) > room)
        rc = tutti_fail(TUTTI_ERR_INTERNAL, "a plan needs more working memory than it has");
    if (rc)
        return rc;
    flight->call = call;
    flight->bases[TUTTI_IN_INPUT] = (char *)call->input;
    flight->bases[TUTTI_IN_OUTPUT] = call->output;
    flight->bases[TUTTI_IN_HOST] = span->share + offset;
    flight->bases[TUTTI_IN_GPU] = span->gpu_share ? span->gpu_share + offset : NULL;
    flight->worked = flight->sent = flight->settled = 0;
    flight->scratch_ticket = 0;
    span->flying |= flight_bit(span, flight);
    span->mail.moved = true;
    for (size_t i = 0; i < program->count && !rc; i++) {
        flight->tickets[i] = 0;
        if (program->ops[i].kind == TUTTI_OP_RECEIVE)
            rc = flight_request(span, flight, i);
    }
    return rc;
}

static struct tutti_work flight_work(const struct span_flight *flight, const struct tutti_op *op)
{
    struct tutti_work work = {.rows = op->rows,
                              .bytes = op->bytes,
                              .from = flight_address(flight, op->from),
                              .to = flight_address(flight, op->to),
                              .from_stride = op->from_stride,
                              .to_stride = op->to_stride};
    if (op->doubles)
        work.also = flight_address(flight, op->also);
    if (op->kind == TUTTI_OP_COPY) {
        work.also = work.also == work.from ? NULL : work.also;
        return work;
    }
    const bool finishes = op->flags & (TUTTI_FOLD_SCALES | TUTTI_FOLD_DIVIDES);
    work.call = flight->call;
    work.op = flight->call->op < TUTTI_AVG || finishes ? flight->call->op : TUTTI_SUM;
    work.flags = op->flags;
    work.operand = op->operand;
    work.own = op->operand == TUTTI_NO_OPERAND ? NULL : flight_address(flight, op->own);
    work.scales = flight->scales;
    return work;
}

static bool flight_needs_gpu(const struct tutti_op *op)
{
    const bool folds = op->kind == TUTTI_OP_FOLD;
    return op->from.space != TUTTI_IN_HOST || op->to.space != TUTTI_IN_HOST || op->doubles ||
           (folds && op->operand != TUTTI_NO_OPERAND && op->own.space != TUTTI_IN_HOST) ||
           (folds && op->bytes * (uint64_t)op->rows >= GPU_FOLD_BYTES);
}

static bool flight_has_finished(const struct tutti_span *span, uint64_t ticket)
{
    return ticket == 0 || ticket <= span->near.mover->finished;
}

/* Says whether the copy or fold could be done or handed on. */
static bool flight_try_work(struct tutti_span *span, struct span_flight *flight, size_t index)
{
    const struct tutti_op *op = &flight->program.ops[index];
    struct tutti_mover *mover = span->near.mover;
    if (tutti_place_is_scratch(op->from) && !flight_has_finished(span, flight->scratch_ticket))
        return false;
    const struct tutti_work work = flight_work(flight, op);
    if (op->kind == TUTTI_OP_COPY && work.from == work.to && work.from_stride == work.to_stride)
        return true;
    if (op->flags & TUTTI_FOLD_SCALES) {
        const int index_in_host = span->map->index_of[span->member->rank];
        flight->scales[index_in_host % op->rows] = flight->model.frame.value;
    }
    if (!mover || !flight_needs_gpu(op)) {
        /* A link may write only when it is polled, and the work may take a while. */
        if (span->mail.posted)
            return false;
        tutti_bench_run(&span->bench, &work);
        return true;
    }
    flight->tickets[index] = mover->submit(mover, &work);
    if (flight->tickets[index] && tutti_place_is_scratch(op->to))
        flight->scratch_ticket = flight->tickets[index];
    return flight->tickets[index] != 0;
}

static int flight_send(struct tutti_span *span, struct span_flight *flight)
{
    int rc = TUTTI_OK;
    for (; flight->sent < flight->worked && !rc; flight->sent++) {
        if (!flight_has_finished(span, flight->tickets[flight->sent]))
            break;
        if (flight->program.ops[flight->sent].kind == TUTTI_OP_SEND)
            rc = flight_request(span, flight, flight->sent);
    }
    return rc;
}

static int flight_proceed(struct tutti_span *span, struct span_flight *flight)
{
    int rc = flight_send(span, flight);
    while (!rc && flight->worked < flight->program.count) {
        const enum tutti_op_kind kind = flight->program.ops[flight->worked].kind;
        if (span->unfed && kind != TUTTI_OP_RECEIVE && flight->program.ops[flight->worked].bytes)
            break;
        if (kind == TUTTI_OP_RECEIVE && !tutti_request_is_done(&flight->requests[flight->worked]))
            break;
        if (kind >= TUTTI_OP_COPY && !flight_try_work(span, flight, flight->worked))
            break;
        flight->worked++;
        rc = flight_send(span, flight);
    }
    return rc;
}

int tutti_flight_advance(struct tutti_span *span, struct span_flight *flight)
{
    const size_t before = flight->worked + flight->sent + flight->settled;
    const int rc = flight_proceed(span, flight);
    while (!rc && flight->settled < flight->sent &&
           (flight->program.ops[flight->settled].kind != TUTTI_OP_SEND ||
            tutti_request_is_done(&flight->requests[flight->settled])))
        flight->settled++;
    span->mail.moved |= flight->worked + flight->sent + flight->settled != before;
    if (flight->settled == flight->program.count) {
        span->flying &= ~flight_bit(span, flight);
        if (flight->chain)
            flight->chain->flights--;
    }
    return rc;
}

bool tutti_flight_is_handed_over(const struct span_flight *flight)
{
    if (flight->worked < flight->program.count)
        return false;
    for (size_t i = flight->settled; i < flight->program.count; i++) {
        if (flight->program.ops[i].kind == TUTTI_OP_SEND &&
            (i >= flight->sent || !tutti_request_is_done(&flight->requests[i])))
            return false;
    }
    return true;
}

const struct tutti_request *tutti_flight_waits(const struct span_flight *flight, size_t *index)
{
    while (*index < flight->program.count) {
        const size_t i = (*index)++;
        const enum tutti_op_kind kind = flight->program.ops[i].kind;
        if ((kind == TUTTI_OP_RECEIVE || (kind == TUTTI_OP_SEND && i < flight->sent)) &&
            !tutti_request_is_done(&flight->requests[i]))
            return &flight->requests[i];
    }
    return NULL;
}

bool tutti_flight_is_at(const struct span_flight *flight, size_t index)
{
    for (size_t i = flight->worked; i < index; i++) {
        const struct tutti_op *op = &flight->program.ops[i];
        if (op->kind == TUTTI_OP_SEND || op->kind == TUTTI_OP_FOLD)
            return false;
    }
    return true;
}
