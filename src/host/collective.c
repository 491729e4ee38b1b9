/* SPDX-License-Identifier: BSD-3-Clause */
/* Takes collectives through their rounds, and compares the ranks' calls, without ever blocking. */
#include "config.h"

#include "host/brief.h"
#include "net/ledger.h"

TUTTI_INLINE void collective_begin(struct tutti_host *host, const struct tutti_call *call)
{
    host->collective.signature = tutti_call_signature(call);
    host->scales[host->member->rank] = brief_scale(call);
    host->collectives++;
}

TUTTI_INLINE void collective_signal(struct tutti_host *host, unsigned followers)
{
    const int me = host->member->rank;
    struct host_slot *slot = tutti_host_slot(host, me, ++host->rounds);
    slot->signature = host->collective.signature;
    slot->scale = host->scales[me];
    /* Pairs with the acquire in collective_has_signalled(). */
    tutti_release(&slot->sequence, host->rounds * HOST_ROUND_STEP + followers);
    tutti_host_notify(host, TUTTI_EVERY_RANK);
    host->collective.awaited = 0;
    host->collective.followers = followers;
    host->collective.round++;
}

/* Never of this rank itself, whose slot a peer may have taken over. */
TUTTI_INLINE bool collective_has_signalled(const struct tutti_host *host, int peer)
{
    /* Pairs with the release in collective_signal(). */
    return peer != host->member->rank &&
           tutti_acquire(&tutti_host_slot(host, peer, host->rounds)->sequence) -
                   host->rounds * HOST_ROUND_STEP <
               HOST_ROUND_STEP;
}

bool tutti_host_awaits(const struct tutti_host *host, int peer)
{
    return peer != host->member->rank && !collective_has_signalled(host, peer);
}

TUTTI_INLINE bool collective_differs(const struct tutti_host *host, int peer)
{
    return memcmp(&tutti_host_slot(host, peer, host->rounds)->signature,
                  &host->collective.signature, sizeof(struct tutti_signature)) != 0;
}

/* Goes on waiting while other ranks may yet show which of the two is the odd one. */
static int collective_dispute(struct tutti_host *host, int peer)
{
    struct tutti_member *member = host->member;
    tutti_member_mismatch(member, peer, host->collectives, host->collective.signature,
                          tutti_host_slot(host, peer, host->rounds)->signature);
    for (int rank = 0; rank < member->ranks; rank++) {
        if (rank != peer && collective_has_signalled(host, rank))
            tutti_dispute_hear(member, tutti_host_slot(host, rank, host->rounds)->signature);
    }
    return tutti_dispute_is_over(member, member->ranks) ? tutti_dispute_fail(member) : TUTTI_OK;
}

void tutti_host_seek_mismatch(struct tutti_host *host)
{
    struct host_collective *state = &host->collective;
    if (!tutti_host_in_collective(host) || state->awaited == TUTTI_EVERY_RANK)
        return;
    for (int peer = state->awaited; peer < host->shape.ranks; peer++) {
        if (collective_has_signalled(host, peer) && collective_differs(host, peer)) {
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
        const struct host_slot *slot = tutti_host_slot(host, peer, host->rounds);
        if (peer == host->member->rank)
            continue;
        if (!collective_has_signalled(host, peer))
            return TUTTI_OK;
        if (collective_differs(host, peer))
            return collective_dispute(host, peer);
        host->scales[peer] = slot->scale;
        host->moved = true;
    }
    state->awaited = TUTTI_EVERY_RANK;
    return TUTTI_OK;
}

TUTTI_INLINE void collective_start_brief(struct tutti_host *host, const struct tutti_call *call,
                                         bool leads)
{
    collective_begin(host, call);
    brief_post(host, call, brief_place(host, call, host->rounds + 1));
    collective_signal(host, leads ? tutti_host_convoy_offer(host, call) : 0);
    /* What needs no peer is done while the signals travel. */
    brief_look_ahead(host, call);
    brief_keep(host, call);
}

static void collective_end(struct tutti_host *host)
{
    host->collective.round = 0;
    host->collective.index++;
}

/* Whether every peer has signalled the same call within so many spins. If not, nothing is lost. */
TUTTI_INLINE bool collective_spin(struct tutti_host *host, const struct tutti_call *call, int spins)
{
    for (int peer = 0; peer < host->shape.ranks; peer++) {
        if (peer == host->member->rank)
            continue;
        while (!collective_has_signalled(host, peer)) {
            if (spins-- == 0)
                return false;
            tutti_relax();
        }
        brief_fetch(host, call, peer);
        if (collective_differs(host, peer))
            return false;
        host->scales[peer] = tutti_host_slot(host, peer, host->rounds)->scale;
    }
    host->collective.awaited = TUTTI_EVERY_RANK;
    return true;
}

static void collective_round_brief(struct tutti_host *host, const struct tutti_call *call,
                                   int spins)
{
    if (host->collective.round == 0) {
        collective_start_brief(host, call, true);
        if (!collective_spin(host, call, spins))
            return;
    }
    brief_collect(host, call, brief_place(host, call, host->rounds));
    if (host->collective.followers)
        tutti_host_convoy_collect(host, call);
    collective_end(host);
}

static void collective_round_staged(struct tutti_host *host, const struct tutti_call *call)
{
    if (host->collective.round == 0) {
        collective_begin(host, call);
        tutti_host_staged_begin(host, call);
    }
    if (tutti_host_staged_round(host, call))
        collective_signal(host, 0);
    else
        collective_end(host);
}

static void collective_alone(struct tutti_host *host, const struct tutti_call *call)
{
    const struct tutti_fold fold = tutti_host_describe_fold(host, call, call->output, call->bytes);
    host->operands[0] = call->input;
    host->scales[0] = brief_scale(call);
    if (call->op == TUTTI_PREMULSUM)
        host->fold(&fold);
    else if (call->input != call->output)
        memmove(call->output, call->input, call->bytes);
    collective_end(host);
}

int tutti_host_advance_collectives(struct tutti_host *host, bool alone)
{
    while (tutti_host_in_collective(host) && !atomic_load(&host->member->aborted)) {
        if (host->collective.awaited != TUTTI_EVERY_RANK) {
            const int rc = collective_await(host);
            if (rc || host->collective.awaited != TUTTI_EVERY_RANK)
                return rc;
        }
        const struct tutti_call *call = &host->batch.calls[host->collective.index];
        if (host->shape.ranks == 1)
            collective_alone(host, call);
        else if (brief_serves(host, call))
            collective_round_brief(host, call, alone && !host->chain_count ? host->spins : 0);
        else
            collective_round_staged(host, call);
        host->moved = true;
    }
    return TUTTI_OK;
}

/* Peers wait for the signal, so a brief call gives it first, and keeps its books after. */
int tutti_host_run(struct tutti_host *host, struct tutti_call *call)
{
    const struct tutti_batch batch = {.calls = call, .collectives = 1, .count = 1};
    if (!brief_serves(host, call)) {
        tutti_host_start(host, &batch);
        return tutti_host_finish(&host, 1);
    }
    collective_start_brief(host, call, false);
    tutti_host_start(host, &batch);
    if (!collective_spin(host, call, host->spins))
        return tutti_host_finish(&host, 1);
    brief_collect(host, call, brief_place(host, call, host->rounds));
    collective_end(host);
    tutti_ledger_end(host->member);
    return TUTTI_OK;
}
