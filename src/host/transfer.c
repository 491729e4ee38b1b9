/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Sends and receives on the CPU, without ever blocking. Each ordered pair of ranks has a channel:
 * the receiver's credit, then two slots that the sender fills in turn. Messages carry credit too,
 * so ranks that answer each other never fetch it.
 */
#include "config.h"

#include "host/island.h"

enum {
    NOBODY = TUTTI_EVERY_RANK - 1
};

static uint64_t *transfer_credit(const struct tutti_host *host, int sender, int receiver)
{
    const size_t index = (size_t)sender * (size_t)host->shape.ranks + (size_t)receiver;
    return (uint64_t *)(host->channels + index * host->channel_stride);
}

static struct host_slot *transfer_slot(const struct tutti_host *host, uint64_t *credit,
                                       uint64_t sequence)
{
    const size_t stride = HOST_LINE + (size_t)host->shape.channel_slot;
    return (struct host_slot *)((char *)credit + HOST_LINE + (sequence & 1) * stride);
}

/* Each of these moves one slot and returns TUTTI_OK, or returns TUTTI_IN_PROGRESS if it cannot. */

static int transfer_send(struct tutti_host *host, const struct host_chain *chain, uint64_t bytes)
{
    const struct tutti_call *call = chain->call;
    struct host_pair *pair = &host->pairs[call->peer];
    uint64_t *credit = transfer_credit(host, host->member->rank, call->peer);
    /* Pairs with the release in transfer_receive(): the slot has been read. */
    if (pair->sent - pair->credited == 2)
        pair->credited = tutti_acquire(credit);
    if (pair->sent - pair->credited == 2)
        return TUTTI_IN_PROGRESS;
    struct host_slot *slot = transfer_slot(host, credit, ++pair->sent);
    if (bytes)
        tutti_host_post(host, call->peer, tutti_host_slot_data(slot, bytes),
                        call->input + chain->done, bytes);
    slot->signature = tutti_call_signature(call);
    slot->credit = pair->received;
    /* Pairs with the acquire in transfer_receive(). */
    tutti_release(&slot->sequence, pair->sent);
    if (tutti_host_claims(bytes))
        tutti_host_claim(transfer_slot(host, credit, pair->sent + 1)->data, bytes);
    return TUTTI_OK;
}

static int transfer_receive(struct tutti_host *host, const struct host_chain *chain, uint64_t bytes)
{
    const struct tutti_call *call = chain->call;
    struct host_pair *pair = &host->pairs[call->peer];
    uint64_t *credit = transfer_credit(host, call->peer, host->member->rank);
    struct host_slot *slot = transfer_slot(host, credit, pair->received + 1);
    if (tutti_acquire(&slot->sequence) != pair->received + 1)
        return TUTTI_IN_PROGRESS;
    pair->messages += chain->done == 0;
    if (slot->signature.bytes != tutti_stamp(call->bytes, call->guise))
        return tutti_member_mismatch(host->member, call->peer, pair->messages,
                                     tutti_call_signature(call), slot->signature);
    pair->credited = tutti_max(pair->credited, slot->credit);
    if (bytes)
        tutti_host_copy(host, call->output + chain->done, tutti_host_slot_data(slot, bytes), bytes,
                        call->bytes > host->cache);
    tutti_release(credit, ++pair->received);
    return TUTTI_OK;
}

/* told grows to include the peer, if there is news for it. */
static int transfer_advance(struct tutti_host *host, struct host_chain *chain, int *told)
{
    const struct tutti_call *call = chain->call;
    uint64_t bytes = call->bytes;
    if (call->kind != TUTTI_SELF) {
        bytes = tutti_min(bytes - chain->done, host->shape.channel_slot);
        const int rc = call->kind == TUTTI_SEND ? transfer_send(host, chain, bytes)
                                                : transfer_receive(host, chain, bytes);
        if (rc)
            return rc == TUTTI_IN_PROGRESS ? TUTTI_OK : rc;
        *told = *told == NOBODY || *told == call->peer ? call->peer : TUTTI_EVERY_RANK;
    } else if (bytes) {
        memmove(call->output, call->input, bytes);
    }
    host->moved = true;
    chain->done += bytes;
    if (chain->done == call->bytes) {
        chain->call++;
        chain->done = 0;
    }
    return TUTTI_OK;
}

static int transfer_sweep(struct tutti_host *host, bool receives, int *told)
{
    for (size_t i = host->chain_count; i-- > 0;) {
        struct host_chain *chain = &host->chains[i];
        if ((chain->call->kind == TUTTI_RECV) != receives)
            continue;
        const int rc = transfer_advance(host, chain, told);
        if (rc)
            return rc;
        if (chain->call == chain->end)
            *chain = host->chains[--host->chain_count];
    }
    return TUTTI_OK;
}

/*
 * Sends go first, since an early look at a slot takes its line from the sender. A notice waits for
 * the stores before it, so there is one for all chains, whose misses then overlap.
 */
int tutti_host_advance_transfers(struct tutti_host *host)
{
    int told = NOBODY;
    int rc = transfer_sweep(host, false, &told);
    if (!rc)
        rc = transfer_sweep(host, true, &told);
    if (told != NOBODY)
        tutti_host_notify(host, told);
    return rc;
}
