/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs staged plans on the CPU, without ever blocking. */
#include "config.h"

#include "host/island.h"

static struct host_slot *collective_slot(const struct tutti_host *host, int rank, uint64_t sequence)
{
    return (struct host_slot *)(host->slots +
                                (2 * (size_t)rank + (sequence & 1)) * host->slot_stride);
}

/* sequence is that of the round in which a slot is written. */
TUTTI_INLINE char *collective_address(const struct tutti_host *host, const struct tutti_side *side,
                                      int member, uint64_t at, uint64_t sequence)
{
    const struct tutti_call *call = &host->batch.calls[host->collective.index];
    const struct tutti_plan *plan = &host->collective.plan;
    const uint64_t offset = side->offset + (uint64_t)member * side->stride;
    if (side->area == TUTTI_INPUT)
        return (char *)call->input + offset + at;
    if (side->area == TUTTI_OUTPUT)
        return call->output + offset + at;
    struct host_slot *slot =
        collective_slot(host, side->remote ? member : host->member->rank, sequence);
    if (side->area == TUTTI_RELAY_SLOT)
        return slot->data + host->shape.slot;
    const uint64_t posted =
        (uint64_t)plan->chunk * (uint64_t)(plan->scatters ? host->shape.ranks : 1);
    return (posted <= sizeof(slot->near) ? slot->near : slot->data) + offset;
}

static void collective_fold(struct tutti_host *host, int operands, char *result, char *copy,
                            uint64_t bytes)
{
    const struct tutti_call *call = &host->batch.calls[host->collective.index];
    const struct tutti_fold fold = {
        .type = call->type,
        .op = call->op,
        .operands = operands,
        .sources = host->operands,
        .scales = host->scales,
        .result = result,
        .copy = copy,
        .count = bytes >> __builtin_ctz(tutti_type_size(call->type)),
    };
    host->fold(&fold);
}

/* Broadcasts are not relayed in shared memory, so every fold here is a reduction. */
static void collective_step(struct tutti_host *host, enum tutti_stage stage)
{
    static const struct tutti_side relay = {.area = TUTTI_RELAY_SLOT};
    const struct host_collective *state = &host->collective;
    const struct tutti_step *step = &state->steps.of[stage];
    const uint64_t at = (state->round - stage) * state->plan.chunk;
    const bool reads_own = stage == TUTTI_COLLECT && state->steps.reads_own;
    uint32_t bytes = 0;
    for (int i = 0; i < step->reads; i++) {
        const int member = tutti_steps_member(step->from.first, i, host->shape.ranks);
        const int target = tutti_steps_member(step->to.first, i, host->shape.ranks);
        bytes = tutti_steps_bytes(step->extent, step->clips ? state->plan.piece : 0, target, at,
                                  state->plan.chunk);
        if (bytes == 0)
            continue;
        const char *from =
            reads_own && member == host->member->rank
                ? host->batch.calls[state->index].input + state->steps.own_offset + at
                : collective_address(host, &step->from, member, at, host->rounds);
        char *to =
            step->folds ? NULL : collective_address(host, &step->to, target, at, host->rounds + 1);
        host->operands[i] = from;
        if (to && to != from)
            memcpy(to, from, bytes);
    }
    if (step->folds && bytes)
        collective_fold(
            host, step->reads, collective_address(host, &step->to, 0, at, host->rounds + 1),
            state->steps.relays_too ? collective_address(host, &relay, 0, at, host->rounds + 1)
                                    : NULL,
            bytes);
}

static uint64_t collective_scale(const struct tutti_call *call)
{
    return call->scale_address ? tutti_scale_read(call->type, call->scale_address) : call->scale;
}

static void collective_begin(struct tutti_host *host)
{
    struct host_collective *state = &host->collective;
    const struct tutti_call *call = &host->batch.calls[state->index];
    tutti_plan_make(&host->shape, call, &state->plan);
    tutti_steps_staged(&state->plan, host->member->rank, host->shape.ranks, false, &state->steps);
    state->signature = tutti_call_signature(call);
    host->scales[host->member->rank] = collective_scale(call);
    host->collectives++;
}

static void collective_signal(struct tutti_host *host)
{
    const int me = host->member->rank;
    struct host_slot *slot = collective_slot(host, me, ++host->rounds);
    slot->signature = host->collective.signature;
    slot->scale = host->scales[me];
    /* Pairs with the acquire in tutti_host_awaits(). */
    tutti_release(&slot->sequence, host->rounds);
    tutti_host_notify(host, TUTTI_EVERY_RANK);
    host->collective.awaited = 0;
}

bool tutti_host_awaits(const struct tutti_host *host, int peer)
{
    /* Pairs with the release in collective_signal(). */
    return tutti_acquire(&collective_slot(host, peer, host->rounds)->sequence) != host->rounds;
}

static bool collective_differs(const struct tutti_host *host, int peer)
{
    return memcmp(&collective_slot(host, peer, host->rounds)->signature,
                  &host->collective.signature, sizeof(struct tutti_signature)) != 0;
}

/* Goes on waiting while other ranks may yet show which of the two is the odd one. */
static int collective_dispute(struct tutti_host *host, int peer)
{
    struct tutti_member *member = host->member;
    tutti_member_mismatch(member, peer, host->collectives, host->collective.signature,
                          collective_slot(host, peer, host->rounds)->signature);
    for (int rank = 0; rank < member->ranks; rank++) {
        if (rank != member->rank && rank != peer && !tutti_host_awaits(host, rank))
            tutti_dispute_hear(member, collective_slot(host, rank, host->rounds)->signature);
    }
    return tutti_dispute_is_over(member, member->ranks) ? tutti_dispute_fail(member) : TUTTI_OK;
}

void tutti_host_seek_mismatch(struct tutti_host *host)
{
    struct host_collective *state = &host->collective;
    if (!tutti_host_in_collective(host) || state->awaited == TUTTI_EVERY_RANK)
        return;
    for (int peer = state->awaited; peer < host->shape.ranks; peer++) {
        if (!tutti_host_awaits(host, peer) && collective_differs(host, peer)) {
            state->awaited = peer;
            return;
        }
    }
}

/* Leaves awaited at the first peer that has not signalled, if there is one. */
static int collective_await(struct tutti_host *host)
{
    struct host_collective *state = &host->collective;
    for (; state->awaited < host->shape.ranks; state->awaited++) {
        const int peer = state->awaited;
        const struct host_slot *slot = collective_slot(host, peer, host->rounds);
        if (peer == host->member->rank)
            continue;
        if (tutti_host_awaits(host, peer))
            return TUTTI_OK;
        if (collective_differs(host, peer))
            return collective_dispute(host, peer);
        host->scales[peer] = slot->scale;
        host->moved = true;
    }
    state->awaited = TUTTI_EVERY_RANK;
    return TUTTI_OK;
}

static void collective_round(struct tutti_host *host)
{
    struct host_collective *state = &host->collective;
    if (state->round == 0)
        collective_begin(host);
    for (enum tutti_stage stage = TUTTI_POST; stage < TUTTI_STAGES; stage++) {
        if (state->round - stage < state->plan.chunks)
            collective_step(host, stage);
    }
    if (state->round++ < state->steps.signals) {
        collective_signal(host);
    } else {
        state->round = 0;
        state->index++;
    }
}

static void collective_alone(struct tutti_host *host)
{
    const struct tutti_call *call = &host->batch.calls[host->collective.index];
    host->operands[0] = call->input;
    host->scales[0] = collective_scale(call);
    if (call->op == TUTTI_PREMULSUM)
        collective_fold(host, 1, call->output, NULL, call->bytes);
    else if (call->input != call->output)
        memmove(call->output, call->input, call->bytes);
    host->collective.index++;
}

int tutti_host_advance_collectives(struct tutti_host *host)
{
    while (tutti_host_in_collective(host) && !atomic_load(&host->member->aborted)) {
        if (host->collective.awaited != TUTTI_EVERY_RANK) {
            const int rc = collective_await(host);
            if (rc || host->collective.awaited != TUTTI_EVERY_RANK)
                return rc;
        }
        if (host->shape.ranks == 1)
            collective_alone(host);
        else
            collective_round(host);
        host->moved = true;
    }
    return TUTTI_OK;
}
