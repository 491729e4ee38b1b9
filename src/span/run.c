/* SPDX-License-Identifier: BSD-3-Clause */
/* Takes a batch through its collectives, one by one, and then through its transfers. */
#include "config.h"

#include "net/ledger.h"
#include "span/pieces.h"
#include "util/sync.h"

/* How often a rank that waits looks for departed peers. Probes grow rarer than that. */
#define REVIEW_TIME (100 * TUTTI_MILLISECOND)
#define PROBE_TIME (700 * TUTTI_MILLISECOND)

static bool run_reaches(const struct tutti_span *span, const char *buffer, uint64_t bytes,
                        bool small)
{
    struct tutti_link *far = span->mail.far;
    /* The processor copies an eager message, and TCP any message. */
    if (span->near.mover && (small || !far->ops->reaches))
        return false;
    return !far->ops->reaches || far->ops->reaches(far, buffer, bytes);
}

struct tutti_seat tutti_span_seat(const struct tutti_span *span, const struct tutti_call *call,
                                  bool small)
{
    const int rank = span->member->rank;
    const uint64_t read = tutti_call_input_bytes(call, rank, span->map->ranks);
    const uint64_t written = tutti_call_output_bytes(call, rank, span->map->ranks);
    const uintptr_t input = (uintptr_t)call->input;
    const uintptr_t output = (uintptr_t)call->output;
    return (struct tutti_seat){
        .rank = rank,
        .computes = !span->near.mover || (input | output | call->bytes) % 16 == 0,
        .near_reads = !span->near.mover || (!small && span->mail.near),
        .far_reads = run_reaches(span, call->input, read, small),
        .far_writes = run_reaches(span, call->output, written, small),
        .doubles = span->near.mover != NULL,
        .in_place = read && written && input < output + written && output < input + read,
        .skips_own = call->skips_own,
        .inner = !small && span->near.gpu.base ? TUTTI_IN_GPU : TUTTI_IN_HOST,
        .outer = !small && span->reaches_gpu ? TUTTI_IN_GPU : TUTTI_IN_HOST,
    };
}

bool tutti_span_is_small(const struct tutti_span *span, const struct tutti_call *call)
{
    struct tutti_route route;
    if (tutti_kind_is_transfer(call->kind))
        return call->bytes <= TUTTI_SMALL_BYTES && !span->one_sided;
    tutti_route_make(span->map, span->wire, call, &route);
    return route.small;
}

void tutti_span_start(struct tutti_span *span, const struct tutti_batch *batch,
                      struct tutti_mover *mover)
{
    tutti_ledger_begin(span->member, batch);
    if (span->sided)
        tutti_sided_begin(span->sided, mover);
    else
        span->near.mover = mover;
    span->batch = *batch;
    span->begun = 0;
    span->stall.since = 0;
}

static bool run_has_more(const struct tutti_span *span)
{
    return span->chain_count || span->begun < span->batch.count ||
           span->chunks < span->route.chunks;
}

bool tutti_span_is_busy(const struct tutti_span *span)
{
    return span->flying || run_has_more(span);
}

bool tutti_span_is_handed_over(const struct tutti_span *span)
{
    bool handed = !run_has_more(span) && !(span->flying && span->mail.inquires);
    for (uint64_t left = span->flying; left && handed; left &= left - 1)
        handed = tutti_flight_is_handed_over(&span->flights[__builtin_ctzll(left)]);
    return handed;
}

/* Programs repeat their calls, and planning one takes a twentieth of a small call's time. */
static void run_plan(struct tutti_span *span, const struct tutti_call *call)
{
    const struct tutti_signature signature = tutti_call_signature(call);
    const bool repeats = span->route.map && signature.bytes == span->routed.bytes &&
                         signature.form == span->routed.form;
    if (!repeats)
        tutti_route_make(span->map, span->wire, call, &span->route);
    const struct tutti_seat seat = tutti_span_seat(span, call, span->route.small);
    span->programmed &= repeats && tutti_seat_equals(&seat, &span->seat);
    span->routed = signature;
    span->seat = seat;
}

static int run_begin(struct tutti_span *span)
{
    if (span->begun == span->batch.collectives) {
        span->begun = span->batch.count;
        return tutti_chains_create(span);
    }
    const struct tutti_call *call = &span->batch.calls[span->begun++];
    run_plan(span, call);
    span->chunks = 0;
    return tutti_mail_begin(&span->mail, span->routed);
}

static int run_chunk(struct tutti_span *span)
{
    const struct tutti_call *call = &span->batch.calls[span->begun - 1];
    const uint64_t slot = span->chunks % SPAN_CHUNKS;
    struct span_flight *flight = &span->flights[slot];
    if (!span->programmed)
        tutti_program_collective(&flight->program, &span->route, &span->seat, span->chunks);
    span->programmed = span->route.chunks == 1;
    flight->chain = NULL;
    flight->model.small = span->route.small;
    /* Of a few chunks, about half are at the GPU or at a fold. */
    flight->model.frame = (struct tutti_frame){
        .company = (uint8_t)tutti_excess(tutti_min(span->route.chunks / 2, SPAN_CHUNKS), 1),
        .number = span->mail.collectives,
        .tag = span->chunks++ << TUTTI_TAG_BITS,
        .signature = span->routed,
        .value =
            call->scale_address ? tutti_scale_read(call->type, call->scale_address) : call->scale};
    const int rc = tutti_flight_start(span, flight, call, slot * span->scratch, span->scratch);
    return rc ? rc : tutti_flight_advance(span, flight);
}

static int run_launch(struct tutti_span *span)
{
    int rc = TUTTI_OK;
    if (!span->flying && span->chunks == span->route.chunks && span->begun < span->batch.count)
        rc = run_begin(span);
    while (!rc && span->chunks < span->route.chunks &&
           !(span->flying >> span->chunks % SPAN_CHUNKS & 1))
        rc = run_chunk(span);
    return rc || !span->chain_count ? rc : tutti_chains_advance(span);
}

static int run_step(struct tutti_span *span)
{
    if (span->sided)
        return tutti_sided_step(span->sided);
    int rc = run_launch(span);
    if (!rc && tutti_span_is_busy(span))
        rc = tutti_mail_poll(&span->mail);
    /* The oldest chunk goes first. */
    const uint64_t later = span->flying & ((1ULL << span->chunks % SPAN_CHUNKS) - 1);
    const uint64_t turns[] = {span->flying & ~later, later};
    for (int turn = 0; turn < 2; turn++) {
        for (uint64_t left = turns[turn]; left && !rc; left &= left - 1)
            rc = tutti_flight_advance(span, &span->flights[__builtin_ctzll(left)]);
    }
    return rc;
}

static int run_review_request(struct tutti_span *span, const struct tutti_request *request,
                              bool probes, bool holds_up, uint64_t stalled)
{
    const int peer = request->frame.target;
    if (holds_up)
        tutti_ledger_wait(span->member, peer, request->frame.signature, request->frame.number);
    if (holds_up && stalled && span->mail.contacts[peer]->reviewed != span->mail.reviews)
        tutti_member_report_stall(span->member, peer, request->frame.signature, stalled);
    return tutti_mail_review(&span->mail, request, probes);
}

static int run_review(struct tutti_span *span, uint64_t waited)
{
    const uint64_t stalled = tutti_stall_due(&span->stall, span->member);
    const bool probes = waited - span->probed >= tutti_min(span->probed / 2, PROBE_TIME);
    int rc = TUTTI_OK;
    span->reviewed = waited;
    span->probed = probes ? waited : span->probed;
    tutti_ledger_review(span->member);
    span->mail.reviews++;
    for (uint64_t left = span->flying; left && !rc; left &= left - 1) {
        const struct span_flight *flight = &span->flights[__builtin_ctzll(left)];
        const struct tutti_request *request;
        /* Receives further down the program are not what holds it up. */
        for (size_t i = 0; !rc && (request = tutti_flight_waits(flight, &i));)
            rc = run_review_request(span, request, probes, tutti_flight_is_at(flight, i - 1),
                                    stalled);
    }
    for (size_t i = 0; i < span->chain_count && !rc; i++) {
        const struct span_chain *chain = &span->chains[i];
        if (chain->opened && chain->call->kind != TUTTI_SELF)
            rc = run_review_request(span, &chain->next, probes, true, stalled);
    }
    struct tutti_request awaited;
    for (size_t i = 0; span->sided && !rc && tutti_sided_waits(span->sided, &i, &awaited);)
        rc = run_review_request(span, &awaited, probes, true, stalled);
    return rc;
}

static void run_drop(struct tutti_span *span)
{
    span->flying = span->chain_count = 0;
    span->begun = span->batch.count;
    span->chunks = span->route.chunks;
}

/* Those whom the flights have yet to send to may be waiting, and must hear of a failure too. */
static void run_meet_waiters(struct tutti_span *span)
{
    for (uint64_t left = span->flying; left; left &= left - 1) {
        const struct tutti_program *program = &span->flights[__builtin_ctzll(left)].program;
        struct tutti_contact *contact;
        for (size_t i = 0; i < program->count; i++) {
            if (program->ops[i].kind == TUTTI_OP_SEND)
                tutti_mail_contact(&span->mail, program->ops[i].peer, &contact);
        }
    }
}

int tutti_span_fail(struct tutti_span *span, int status)
{
    struct tutti_member *member = span->member;
    struct tutti_error error;
    tutti_error_save(status, &error);
    const bool aborted = atomic_load(&member->aborted);
    if (!aborted && tutti_span_is_busy(span) && tutti_inquest_open(&span->mail))
        return TUTTI_OK;
    if (!aborted)
        tutti_member_fail(member, tutti_error_restore(&error));
    const int failure = atomic_load(&member->status);
    run_meet_waiters(span);
    tutti_mail_depart(&span->mail,
                      !failure                     ? TUTTI_ABORTED
                      : failure == TUTTI_ERR_USAGE ? TUTTI_DISAGREED
                                                   : TUTTI_FAILED,
                      failure ? member->first_cause : "");
    atomic_store(&span->silent, true);
    run_drop(span);
    return tutti_member_label(member, tutti_error_restore(&error));
}

int tutti_span_advance(struct tutti_span *span, bool *moved)
{
    span->mail.moved = false;
    int rc = tutti_member_check(span->member);
    if (!rc)
        rc = span->mail.inquires ? tutti_inquest_advance(&span->mail) : run_step(span);
    *moved |= rc || span->mail.moved;
    if (!tutti_span_is_busy(span))
        tutti_ledger_end(span->member);
    else if (span->mail.moved && span->stall.since)
        tutti_ledger_proceed(span->member);
    if (span->mail.moved)
        span->stall.since = 0;
    return rc ? tutti_span_fail(span, rc) : TUTTI_OK;
}

int tutti_span_review(struct tutti_span *span, uint64_t now)
{
    if (!span->stall.since) {
        span->stall = (struct tutti_stall){.since = now};
        span->reviewed = span->probed = 0;
        /* Whoever seemed gone before things moved gets the benefit of the doubt again. */
        span->mail.reviews++;
    }
    const uint64_t waited = now - span->stall.since;
    const bool due =
        waited - span->reviewed >= REVIEW_TIME || (span->mail.herald && !span->mail.heeded);
    span->mail.heeded = span->mail.herald != NULL;
    const int rc = due && !span->mail.inquires ? run_review(span, waited) : TUTTI_OK;
    return rc ? tutti_span_fail(span, rc) : TUTTI_OK;
}

void tutti_span_rest(struct tutti_span *span)
{
    if (span->sided)
        tutti_sided_end(span->sided);
    else if (span->mail.uses_tcp)
        span->mail.tcp->ops->poll(span->mail.tcp);
}
