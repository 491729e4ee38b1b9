/* SPDX-License-Identifier: BSD-3-Clause */
/* The other processes that this one sends to. */
#include "config.h"

#include <stdlib.h>

#include "tcp/hub.h"
#include "util/number.h"
#include "util/sync.h"

static struct tcp_peer *peer_create(const struct tutti_tcp_card *card, int rank)
{
    struct tcp_peer *peer = calloc(1, sizeof(*peer));
    if (!peer)
        return NULL;
    peer->card = *card;
    peer->rank = rank;
    pthread_mutex_init(&peer->lock, NULL);
    for (int lane = 0; lane < TCP_LANES; lane++) {
        struct tcp_outlet *outlet = &peer->outlets[lane];
        *outlet = (struct tcp_outlet){{-1, true}, peer, lane, .lock = PTHREAD_MUTEX_INITIALIZER};
        STAILQ_INIT(&outlet->parcels);
        STAILQ_INIT(&outlet->backlog.parcels);
    }
    LIST_INSERT_HEAD(&tutti_hub.peers, peer, link);
    return peer;
}

/* One that is broken stays so for its users, while newcomers and farewells try afresh. */
struct tcp_peer *tutti_peer_find(const struct tutti_tcp_card *card, bool uses, int rank)
{
    pthread_mutex_lock(&tutti_hub.peers_lock);
    struct tcp_peer *peer = LIST_FIRST(&tutti_hub.peers);
    while (peer && (!tutti_card_equals(&peer->card, card) || atomic_load(&peer->broken)))
        peer = LIST_NEXT(peer, link);
    if (!peer)
        peer = peer_create(card, rank);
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

uint64_t tutti_peer_silence(struct tcp_peer *peer)
{
    uint64_t longest = 0;
    for (unsigned left = atomic_load(&peer->opened); left; left &= left - 1)
        longest = tutti_max(longest, atomic_load(&peer->outlets[__builtin_ctz(left)].path.silence));
    return longest;
}

void tutti_peers_watch(uint64_t now)
{
    pthread_mutex_lock(&tutti_hub.peers_lock);
    for (struct tcp_peer *peer = LIST_FIRST(&tutti_hub.peers); peer; peer = LIST_NEXT(peer, link)) {
        for (unsigned left = atomic_load(&peer->opened); left; left &= left - 1) {
            struct tcp_outlet *outlet = &peer->outlets[__builtin_ctz(left)];
            if (pthread_mutex_trylock(&outlet->lock) != 0)
                continue;
            tutti_path_watch(outlet, now);
            pthread_mutex_unlock(&outlet->lock);
        }
    }
    pthread_mutex_unlock(&tutti_hub.peers_lock);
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
    for (int lane = 0; lane < TCP_LANES; lane++) {
        tutti_lane_flush(lane);
        tutti_backlogs_settle(&tutti_hub.lanes[lane], true);
    }
    tutti_hub_thaw();
    for (struct tcp_peer *peer = LIST_FIRST(&unused), *next; peer; peer = next) {
        next = LIST_NEXT(peer, link);
        for (const uint64_t since = tutti_now(); atomic_load(&peer->diallers) > 0;)
            tutti_back_off(since);
        free(peer);
    }
}
