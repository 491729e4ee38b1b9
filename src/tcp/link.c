/* SPDX-License-Identifier: BSD-3-Clause */
/* One rank's use of the hub. */
#include "config.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

#include "tcp/hub.h"
#include "util/number.h"
#include "util/sync.h"

/* A put is cut into pieces no shorter than this. */
#define PIECE_BYTES (32 * TUTTI_KIB)
/* Bursts that come closer together than this would keep a lane awake. */
#define BURST_TIME (200 * TUTTI_MICROSECOND)
/* How long a broken peer's other sockets may go on delivering. */
#define LINGER_TIME (5 * TUTTI_SECOND)

enum {
    USUAL_LANES = 4
};

static struct tcp_link *link_of(struct tutti_link *link)
{
    return (struct tcp_link *)link;
}

static int link_peer(struct tcp_link *link, int rank, struct tcp_peer **peer)
{
    if (!link->peers[rank]) {
        link->peers[rank] = tutti_peer_find(&link->cards[rank], true);
        if (!link->peers[rank])
            return tutti_fail_memory();
        tutti_outlet_open(&link->peers[rank]->outlets[0]);
    }
    *peer = link->peers[rank];
    return TUTTI_OK;
}

/* The first message of a burst is this thread's to write, and the next ones go round the lanes. */
static int link_choose_lane(struct tcp_link *link)
{
    const int index = (int)(link->burst++ % (unsigned)(link->lanes + 1));
    struct tcp_lane *lane = &tutti_hub.lanes[index];
    if (!atomic_load(&lane->asleep))
        return index;
    /* The message is sent sooner than the lane would wake, so that is only for those that follow.
     */
    const uint64_t now = tutti_now();
    if (now - link->missed[index] < BURST_TIME && atomic_exchange(&lane->asleep, false))
        tutti_lane_kick(index);
    link->missed[index] = now;
    return 0;
}

static int link_post(struct tutti_link *base, const struct tutti_frame *frame, const void *payload,
                     atomic_int *pending)
{
    struct tcp_link *link = link_of(base);
    struct tcp_parcel parcel = {
        .header.frame = *frame, .payload = payload, .pending = pending, .inbox = link->inbox};
    struct tcp_peer *peer;
    const int rc = link_peer(link, frame->target, &peer);
    if (rc)
        return rc;
    /* Only these two kinds are sure to be followed by a poll. A run for one peer goes in one write.
     */
    if (frame->kind == TUTTI_FRAME_EAGER)
        tutti_outlet_hand(&peer->outlets[link_choose_lane(link)], &parcel);
    else if (frame->kind == TUTTI_FRAME_CLEAR)
        tutti_outlet_hand(&peer->outlets[0], &parcel);
    else
        tutti_outlet_send(&peer->outlets[0], &parcel);
    return rc;
}

static int link_put(struct tutti_link *base, const struct tutti_frame *frame, const char *data,
                    const struct tutti_landing *landing, atomic_int *pending)
{
    struct tcp_link *link = link_of(base);
    struct tcp_peer *peer;
    const int rc = link_peer(link, frame->target, &peer);
    if (rc)
        return rc;
    /* Pieces are for lanes that other puts leave idle: a long write costs less a byte. */
    const unsigned lanes = (unsigned)link->lanes + 1;
    const uint64_t pieces = tutti_max(
        1, tutti_min(tutti_divide_up(lanes, frame->company + 1U), frame->landed / PIECE_BYTES));
    const uint32_t piece = (uint32_t)tutti_round_up(tutti_divide_up(frame->landed, pieces), 4096);
    for (uint32_t at = 0; at < frame->landed; at += piece) {
        struct tcp_parcel parcel = {.header = {*frame, (uint32_t)landing->words[0], at},
                                    .payload = data + at,
                                    .pending = pending,
                                    .inbox = link->inbox};
        parcel.header.frame.bytes = (uint32_t)tutti_min(piece, frame->landed - at);
        parcel.header.frame.landed = parcel.header.frame.bytes;
        tutti_outlet_hand(&peer->outlets[link->turn++ % lanes], &parcel);
    }
    return TUTTI_OK;
}

static int link_find_room(struct tcp_link *link)
{
    for (uint32_t i = 0; i < link->landing_count; i++) {
        link->next_landing = (link->next_landing + 1) % link->landing_count;
        if (link->landings[link->next_landing].left == 0)
            return TUTTI_OK;
    }
    const uint32_t larger = 2 * link->landing_count + 16;
    struct tcp_landing *landings = reallocarray(link->landings, larger, sizeof(*landings));
    if (!landings)
        return tutti_fail_memory();
    memset(landings + link->landing_count, 0, (larger - link->landing_count) * sizeof(*landings));
    link->landings = landings;
    link->next_landing = link->landing_count;
    link->landing_count = larger;
    return TUTTI_OK;
}

/* The peer learns only an index, so it can write nowhere but where it was asked to. */
static int link_expose(struct tutti_link *base, int peer, char *address, uint32_t bytes,
                       struct tutti_landing *landing)
{
    struct tcp_link *link = link_of(base);
    pthread_mutex_lock(&link->lock);
    const int rc = link_find_room(link);
    if (!rc)
        link->landings[link->next_landing] = (struct tcp_landing){address, bytes, bytes, peer};
    *landing = (struct tutti_landing){{link->next_landing}};
    pthread_mutex_unlock(&link->lock);
    return rc;
}

char *tutti_link_land(struct tcp_link *link, const struct tcp_header *header)
{
    const struct tutti_frame *frame = &header->frame;
    char *address = NULL;
    pthread_mutex_lock(&link->lock);
    struct tcp_landing *landing =
        header->landing < link->landing_count ? &link->landings[header->landing] : NULL;
    if (landing && landing->peer == frame->source && frame->bytes &&
        frame->bytes <= landing->left && frame->bytes == frame->landed &&
        header->offset <= landing->bytes - frame->bytes) {
        landing->left -= frame->bytes;
        address = landing->address + header->offset;
    }
    pthread_mutex_unlock(&link->lock);
    return address;
}

struct tcp_link *tutti_link_find(const struct tutti_frame *frame)
{
    struct tcp_link *link = LIST_FIRST(&tutti_hub.links);
    while (link && (link->comm != frame->comm || link->rank != frame->target))
        link = LIST_NEXT(link, link);
    return link;
}

static int link_poll(struct tutti_link *link)
{
    link_of(link)->burst = 0;
    tutti_lane_pump(0);
    return TUTTI_OK;
}

static void link_stop(struct tutti_link *base)
{
    struct tcp_link *link = link_of(base);
    tutti_hub_freeze();
    link->stopped = true;
    for (int lane = 0; lane < TCP_LANES; lane++) {
        for (struct tcp_intake *in = LIST_FIRST(&tutti_hub.lanes[lane].intakes); in;
             in = LIST_NEXT(in, link)) {
            if (in->owner == link)
                tutti_intake_disown(in);
        }
        for (struct tcp_peer *peer = LIST_FIRST(&tutti_hub.peers); peer;
             peer = LIST_NEXT(peer, link))
            tutti_outlet_disown(&peer->outlets[lane], link->inbox);
    }
    tutti_hub_thaw();
}

static void link_free(struct tcp_link *link)
{
    free(link->landings);
    free(link->cards);
    free(link->peers);
    free(link);
}

static void link_destroy(struct tutti_link *base)
{
    struct tcp_link *link = link_of(base);
    link_stop(base);
    tutti_hub_freeze();
    LIST_REMOVE(link, link);
    tutti_hub_thaw();
    for (int rank = 0; rank < link->ranks; rank++) {
        if (link->peers[rank])
            tutti_peer_release(link->peers[rank]);
    }
    link_free(link);
    tutti_hub_leave();
}

static const struct tutti_link_ops ops = {.name = "tcp",
                                          .eager = TCP_EAGER,
                                          .wakes = true,
                                          .post = link_post,
                                          .expose = link_expose,
                                          .put = link_put,
                                          .poll = link_poll,
                                          .stop = link_stop,
                                          .destroy = link_destroy};

int tutti_tcp_create(const struct tutti_member *member, uint64_t comm, struct tutti_inbox *inbox,
                     int spare, struct tutti_tcp_card *card, struct tutti_link **linkp)
{
    const long asked = member->settings.socket_threads;
    struct tcp_link *link = malloc(sizeof(*link));
    if (!link)
        return tutti_fail_memory();
    *link = (struct tcp_link){
        .base = {&ops},
        .comm = comm,
        .rank = member->rank,
        .ranks = member->ranks,
        .lanes = (int)(asked > 0 ? tutti_min((uint64_t)asked, TCP_LANES - 1)
                                 : tutti_min((uint64_t)spare, USUAL_LANES)),
        .inbox = inbox,
        .peers = calloc((size_t)member->ranks, sizeof(struct tcp_peer *)),
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    const int rc = link->peers ? tutti_hub_join(&member->settings) : tutti_fail_memory();
    if (rc) {
        link_free(link);
        return rc;
    }
    tutti_hub_freeze();
    LIST_INSERT_HEAD(&tutti_hub.links, link, link);
    tutti_hub_thaw();
    *card = tutti_hub.card;
    *linkp = &link->base;
    return TUTTI_OK;
}

void tutti_tcp_introduce(struct tutti_link *link, struct tutti_tcp_card *cards)
{
    link_of(link)->cards = cards;
}

/* Whether lane 0 is connected to a peer and has nothing queued. Notices if the peer has hung up. */
static bool link_is_clear(struct tcp_peer *peer)
{
    struct tcp_outlet *outlet = &peer->outlets[0];
    pthread_mutex_lock(&outlet->lock);
    struct pollfd state = {outlet->socket.fd, POLLRDHUP, 0};
    if (poll(&state, 1, 0) > 0)
        tutti_peer_break(peer, tutti_fail(TUTTI_ERR_REMOTE, "its sockets have closed"));
    const bool clear = outlet->socket.fd >= 0 && STAILQ_EMPTY(&outlet->parcels);
    pthread_mutex_unlock(&outlet->lock);
    return clear;
}

int tutti_tcp_probe(struct tutti_link *link, const struct tutti_frame *frame)
{
    struct tcp_peer *peer = link_of(link)->peers[frame->target];
    return !peer || link_is_clear(peer) ? link_post(link, frame, NULL, NULL) : TUTTI_OK;
}

static bool link_still_hears(const struct tcp_peer *peer)
{
    bool hears = false;
    tutti_hub_freeze();
    for (int lane = 0; lane < TCP_LANES; lane++) {
        for (struct tcp_intake *in = LIST_FIRST(&tutti_hub.lanes[lane].intakes); in;
             in = LIST_NEXT(in, link))
            hears |= tutti_card_equals(&in->card, &peer->card);
    }
    tutti_hub_thaw();
    return hears;
}

int tutti_tcp_check(struct tutti_link *link, int rank)
{
    struct tcp_peer *peer = link_of(link)->peers[rank];
    if (!peer)
        return TUTTI_OK;
    link_is_clear(peer);
    const uint64_t broken = atomic_load(&peer->broken);
    if (!broken || (tutti_now() - broken < LINGER_TIME && link_still_hears(peer)))
        return TUTTI_OK;
    return tutti_error_restore(&peer->cause);
}

void tutti_tcp_tell(struct tutti_link *link, const struct tutti_frame *frame, const char *cause)
{
    if (link_of(link)->peers[frame->target])
        link_post(link, frame, cause, NULL);
}

void tutti_tcp_depart(struct tutti_link *base, uint64_t presence, const char *cause)
{
    struct tcp_link *link = link_of(base);
    tutti_hub_freeze();
    link->presence = presence;
    snprintf(link->cause, sizeof(link->cause), "%s", cause);
    tutti_hub_thaw();
}
