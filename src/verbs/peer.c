/* SPDX-License-Identifier: BSD-3-Clause */
/* Holds what is to go to a peer, and deals it to the wires that work. */
#include "config.h"

#include <stdlib.h>

#include "util/sync.h"
#include "verbs/parts.h"

enum {
    /* A smaller piece of a put would cost more in its frame than it gains from another rail. */
    LEAST_PIECE = 32 * TUTTI_KIB,
    PIECE_ALIGNMENT = 4 * TUTTI_KIB,
};

struct verbs_parcel *tutti_ib_parcel_create(const struct tutti_frame *frame, const char *data,
                                            atomic_int *pending, size_t copied)
{
    struct verbs_parcel *parcel = malloc(sizeof(*parcel) + copied);
    if (!parcel)
        return NULL;
    *parcel = (struct verbs_parcel){.frame = *frame, .data = data, .pending = pending};
    parcel->frame.spare = 0;
    if (copied)
        parcel->data = memcpy(parcel->copy, data, copied);
    return parcel;
}

int tutti_ib_peer_get(struct verbs_link *link, int rank, struct verbs_peer **peerp)
{
    if (!link->peers)
        return tutti_fail(TUTTI_ERR_INTERNAL, "the RDMA link was used after it was stopped");
    struct verbs_peer *peer = link->peers[rank];
    if (!peer) {
        if (!(peer = link->peers[rank] = calloc(1, sizeof(*peer))))
            return tutti_fail_memory();
        peer->link = link;
        peer->rank = rank;
        STAILQ_INIT(&peer->parcels);
    }
    *peerp = peer;
    return TUTTI_OK;
}

static void peer_drop_first(struct verbs_peer *peer)
{
    struct verbs_parcel *parcel = STAILQ_FIRST(&peer->parcels);
    STAILQ_REMOVE_HEAD(&peer->parcels, link);
    free(parcel);
}

void tutti_ib_peer_destroy(struct verbs_peer *peer)
{
    if (!peer)
        return;
    while (!STAILQ_EMPTY(&peer->parcels))
        peer_drop_first(peer);
    for (size_t i = 0; i < peer->wire_count; i++)
        tutti_ib_wire_destroy(peer->wires[i]);
    free(peer->wires);
    free(peer->routes.all);
    free(peer->gids);
    free(peer);
}

void tutti_ib_peer_wake(struct verbs_peer *peer)
{
    if (!peer->busy)
        SLIST_INSERT_HEAD(&peer->link->busy, peer, next_busy);
    peer->busy = true;
}

static uint32_t peer_share(const struct verbs_peer *peer, const struct verbs_parcel *parcel)
{
    size_t working = 0;
    if (!parcel->is_put)
        return 0;
    for (size_t i = 0; i < peer->wire_count; i++)
        working += peer->wires[i]->mine.state == VERBS_PROVED;
    const uint64_t share = tutti_divide_up(parcel->frame.landed, tutti_max(working, 1));
    return tutti_min(tutti_round_up(tutti_max(share, LEAST_PIECE), PIECE_ALIGNMENT), UINT32_MAX);
}

/* A wire takes whole parcels, and leaves the rest of a put to the next wire. */
static void peer_fill(struct verbs_peer *peer, struct verbs_chain *chain)
{
    for (struct verbs_parcel *parcel; (parcel = STAILQ_FIRST(&peer->parcels));) {
        if (!tutti_ib_chain_load(chain, parcel, peer_share(peer, parcel)) ||
            (parcel->is_put && parcel->sent < parcel->frame.landed))
            return;
        tutti_pending_lower(parcel->pending);
        peer_drop_first(peer);
    }
}

static int peer_push(struct verbs_peer *peer)
{
    struct verbs_chain chain;
    for (size_t full = 0; full < peer->wire_count && !STAILQ_EMPTY(&peer->parcels);) {
        chain.wire = peer->wires[peer->turn++ % peer->wire_count];
        chain.count = 0;
        peer_fill(peer, &chain);
        full = chain.count ? 0 : full + 1;
        tutti_ib_chain_post(&chain);
    }
    if (STAILQ_EMPTY(&peer->parcels) || !tutti_ib_connect_is_lost(peer))
        return TUTTI_OK;
    STAILQ_CONCAT(&peer->link->detours.outgoing, &peer->parcels);
    return tutti_ib_detour_tend(peer->link);
}

static bool peer_has_requests(const struct verbs_peer *peer)
{
    for (size_t i = 0; i < peer->wire_count; i++) {
        const struct verbs_wire *wire = peer->wires[i];
        if (wire->mine.state == VERBS_PROVED && wire->completed < wire->posted)
            return true;
    }
    return false;
}

int tutti_ib_peer_send(struct verbs_link *link, struct verbs_parcel *parcel)
{
    struct verbs_peer *peer = NULL;
    const int rc = tutti_ib_peer_get(link, parcel->frame.target, &peer);
    if (rc) {
        free(parcel);
        return rc;
    }
    tutti_pending_raise(parcel->pending);
    STAILQ_INSERT_TAIL(&peer->parcels, parcel, link);
    tutti_ib_peer_wake(peer);
    link->in_service = true;
    if (!peer->proved && !peer->hopeless)
        return tutti_ib_connect_seek(peer);
    /* A caller with a counter is going to poll, so its frames can gather behind one in flight. */
    return parcel->pending && !parcel->is_put && peer_has_requests(peer) ? TUTTI_OK
                                                                         : peer_push(peer);
}

/* A wire that has no room for a credit now is tended again when a request completes. */
static void peer_return_credits(struct verbs_peer *peer)
{
    for (size_t i = 0; i < peer->wire_count; i++) {
        struct verbs_wire *wire = peer->wires[i];
        if (wire->read - wire->reported >= VERBS_CREDIT && wire->mine.state != VERBS_DEAD &&
            wire->posted < wire->completed + VERBS_SENDS)
            tutti_ib_traffic_signal(wire, IBV_WR_RDMA_WRITE_WITH_IMM);
    }
}

/* While nothing is in flight, nothing else would show that the other ends have died. */
static void peer_knock(struct verbs_peer *peer)
{
    if (peer_has_requests(peer) || tutti_now() - peer->since < TUTTI_SECOND)
        return;
    peer->since = tutti_now();
    for (size_t i = 0; i < peer->wire_count; i++) {
        if (peer->wires[i]->mine.state == VERBS_PROVED)
            tutti_ib_traffic_signal(peer->wires[i], IBV_WR_RDMA_WRITE);
    }
}

/* What a dead wire had in flight gets through only over TCP, and so does word of a new one. */
bool tutti_ib_peer_vouch(struct tutti_link *base, int rank)
{
    struct verbs_peer *peer = verbs_of(base)->peers ? verbs_of(base)->peers[rank] : NULL;
    if (!peer || !peer->proved)
        return false;
    peer_knock(peer);
    for (size_t i = 0; i < peer->wire_count; i++) {
        if (peer->wires[i]->has_worked && peer->wires[i]->mine.state != VERBS_PROVED)
            return false;
    }
    return true;
}

static int peer_tend(struct verbs_peer *peer)
{
    const int rc = peer_push(peer);
    const bool waits = !STAILQ_EMPTY(&peer->parcels);
    peer_return_credits(peer);
    if (waits && peer->proved)
        peer_knock(peer);
    return !rc && (waits || !peer->told) ? tutti_ib_connect_seek(peer) : rc;
}

int tutti_ib_peers_tend(struct verbs_link *link)
{
    int rc = TUTTI_OK;
    for (struct verbs_peer **at = &SLIST_FIRST(&link->busy), *peer; !rc && (peer = *at);) {
        rc = peer_tend(peer);
        peer->busy = !STAILQ_EMPTY(&peer->parcels);
        if (peer->busy)
            at = &SLIST_NEXT(peer, next_busy);
        else
            *at = SLIST_NEXT(peer, next_busy);
    }
    return rc;
}
