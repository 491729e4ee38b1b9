/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Sends and receives go in pieces, each through a slot of one pool. If every chain can have slots
 * of its own, it takes them at once. Otherwise a piece gets one only when its peer is known to be
 * ready, so that no slot waits for a rank that waits for a slot.
 */
#include "config.h"

#include <stdlib.h>

#include "span/rank.h"

enum {
    HALF = SPAN_SLOTS / 2,
    MOST_FLIGHTS = 8, /* of one chain */
    FEW_FLIGHTS = 2,
};

static bool chain_sends(const struct span_chain *chain)
{
    return chain->end[-1].kind != TUTTI_RECV;
}

int tutti_chains_create(struct tutti_span *span)
{
    const struct tutti_batch *batch = &span->batch;
    const size_t most = batch->count - batch->collectives;
    if (most > span->chain_capacity) {
        free(span->chains);
        span->chains = calloc(most, sizeof(*span->chains));
        span->chain_capacity = span->chains ? most : 0;
        if (!span->chains)
            return tutti_fail_memory();
    }
    span->chains_of[0] = span->chains_of[1] = 0;
    for (size_t i = batch->collectives; i < batch->count; i++) {
        const struct tutti_call *call = &batch->calls[i];
        if (i == batch->collectives || !tutti_batch_same_chain(call - 1, call)) {
            span->chains[span->chain_count++] = (struct span_chain){.call = call};
            span->chains_of[call->kind != TUTTI_RECV]++;
        }
        span->chains[span->chain_count - 1].end = call + 1;
    }
    return TUTTI_OK;
}

static void chain_describe_piece(struct span_chain *chain)
{
    chain->next.frame.tag = chain->at / SPAN_PIECE << TUTTI_TAG_BITS;
    chain->next.frame.landed = (uint32_t)tutti_min(SPAN_PIECE, chain->call->bytes - chain->at);
}

static int chain_open(struct tutti_span *span, struct span_chain *chain)
{
    const struct tutti_call *call = chain->call;
    struct tutti_contact *contact;
    chain->next = (struct tutti_request){
        .frame = {.target = call->peer, .signature = tutti_call_signature(call)},
        .sends = chain_sends(chain),
        .small = call->bytes <= TUTTI_SMALL_BYTES};
    chain->opened = true;
    chain_describe_piece(chain);
    if (call->kind == TUTTI_SELF)
        return TUTTI_OK;
    const int rc = tutti_mail_contact(&span->mail, call->peer, &contact);
    if (rc)
        return rc;
    chain->next.frame.comm = span->mail.comm;
    chain->next.frame.source = span->member->rank;
    chain->next.frame.number = 1 + (chain->next.sends ? contact->sends : contact->receives);
    return chain->next.sends ? tutti_mail_announce(&span->mail, &chain->next) : TUTTI_OK;
}

static int chain_launch(struct tutti_span *span, struct span_chain *chain, int slot)
{
    const struct tutti_call *call = chain->call;
    struct span_flight *flight = &span->flights[slot];
    const struct tutti_seat seat = tutti_span_seat(span, call, chain->next.small);
    tutti_program_transfer(&flight->program, span->map, &seat, call, chain->at,
                           chain->next.frame.landed);
    span->programmed = false;
    flight->model = chain->next;
    flight->model.frame.company = (uint8_t)__builtin_popcountll(span->flying >> HALF);
    flight->chain = chain;
    chain->flights++;
    struct tutti_contact *contact = span->mail.contacts[call->peer];
    if (call->kind != TUTTI_SELF)
        *(chain->next.sends ? &contact->sends : &contact->receives) = chain->next.frame.number;
    chain->at += chain->next.frame.landed;
    if (chain->at < call->bytes)
        chain_describe_piece(chain);
    else
        *chain = (struct span_chain){call + 1, chain->end, .flights = chain->flights};
    const int rc = tutti_flight_start(span, flight, call, (uint64_t)slot * SPAN_PIECE, SPAN_PIECE);
    return rc ? rc : tutti_flight_advance(span, flight);
}

static int chain_advance(struct tutti_span *span, struct span_chain *chain)
{
    const bool sends = chain_sends(chain);
    const int share = (int)tutti_min(HALF / span->chains_of[sends], MOST_FLIGHTS);
    const uint64_t pool = ((1ULL << HALF) - 1) << (sends ? HALF : 0);
    int rc = TUTTI_OK;
    while (!rc && chain->call < chain->end && chain->flights < (share ? share : FEW_FLIGHTS)) {
        /* A sender that has announced a message follows it through. */
        bool ready = share || chain->call->kind == TUTTI_SELF || (!sends && chain->at > 0);
        if (!chain->opened)
            rc = chain_open(span, chain);
        if (!rc && !ready)
            rc = tutti_mail_peek(&span->mail, &chain->next, &ready);
        if (rc || !ready || !(pool & ~span->flying))
            break;
        rc = chain_launch(span, chain, __builtin_ctzll(pool & ~span->flying));
    }
    return rc;
}

int tutti_chains_advance(struct tutti_span *span)
{
    bool left = false;
    int rc = TUTTI_OK;
    for (size_t i = 0; i < span->chain_count && !rc; i++) {
        rc = chain_advance(span, &span->chains[i]);
        left |= span->chains[i].call < span->chains[i].end;
    }
    if (!left)
        span->chain_count = 0;
    return rc;
}
