/* SPDX-License-Identifier: BSD-3-Clause */
/* The other processes that this one sends to. */
#include "config.h"

#include <stdlib.h>

#include "tcp/hub.h"
#include "util/sync.h"

static struct tcp_peer *peer_create(const struct tutti_tcp_card *card)
{
    struct tcp_peer *peer = calloc(1, sizeof(*peer));
    if (!peer)
        return NULL;
    peer->card = *card;
    for (int lane = 0; lane < TCP_LANES; lane++) {
        struct tcp_outlet *outlet = &peer->outlets[lane];
        *outlet = (struct tcp_outlet){{-1, true}, peer, lane, .lock = PTHREAD_MUTEX_INITIALIZER};
        STAILQ_INIT(&outlet->parcels);
    }
    LIST_INSERT_HEAD(&tutti_hub.peers, peer, link);
    return peer;
}

/* One that is broken stays so for its users, and newcomers try afresh. */
struct tcp_peer *tutti_peer_find(const struct tutti_tcp_card *card, bool uses)
{
    pthread_mutex_lock(&tutti_hub.peers_lock);
    struct tcp_peer *peer = LIST_FIRST(&tutti_hub.peers);
    while (peer && (!tutti_card_equals(&peer->card, card) || (uses && atomic_load(&peer->broken))))
        peer = LIST_NEXT(peer, link);
    if (!peer)
        peer = peer_create(card);
    if (peer)
        peer->users += uses;
    pthread_mutex_unlock(&tutti_hub.peers_lock);
    return peer;
}

void tutti_peer_release(struct tcp_peer *peer)
{
    pthread_mutex_lock(&tutti_hub.peers_lock);
    peer->users--;
    pthread_mutex_unlock(&tutti_hub.peers_lock);
}

void tutti_peer_break(struct tcp_peer *peer, int status)
{
    if (atomic_exchange(&peer->breaking, true))
        return;
    tutti_error_save(status, &peer->cause);
    atomic_store(&peer->broken, tutti_now());
}

void tutti_peer_sweep(void)
{
    LIST_HEAD(, tcp_peer) unused = LIST_HEAD_INITIALIZER(unused);
    tutti_hub_freeze();
    for (struct tcp_peer *peer = LIST_FIRST(&tutti_hub.peers), *next; peer; peer = next) {
        next = LIST_NEXT(peer, link);
        if (peer->users)
            continue;
        LIST_REMOVE(peer, link);
        LIST_INSERT_HEAD(&unused, peer, link);
        atomic_store(&peer->cancelled, true);
        for (int lane = 0; lane < TCP_LANES; lane++)
            tutti_outlet_close(&peer->outlets[lane]);
    }
    /* This takes the closed outlets off the lanes' lists. */
    for (int lane = 0; lane < TCP_LANES; lane++)
        tutti_lane_flush(lane);
    tutti_hub_thaw();
    for (struct tcp_peer *peer = LIST_FIRST(&unused), *next; peer; peer = next) {
        next = LIST_NEXT(peer, link);
        for (const uint64_t since = tutti_now(); atomic_load(&peer->diallers) > 0;)
            tutti_back_off(since);
        free(peer);
    }
}
