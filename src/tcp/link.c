/* SPDX-License-Identifier: BSD-3-Clause */
/* One rank's use of the hub. */
#include "config.h"

#include <stdio.h>
#include <stdlib.h>

#include "tcp/hub.h"
#include "util/number.h"
#include "util/sync.h"

/* A put is cut into pieces no shorter than this. */
#define PIECE_BYTES (32 * TUTTI_KIB)
/* The sooner the oldest message is through, the sooner its memory is of use again. */
#define LONG_PIECE_BYTES (256 * TUTTI_KIB)
/* Copying less takes no longer than a receipt does. */
#define SPLICED_BYTES (128 * TUTTI_KIB)
/* The same for a whole message that needs a seal as well. */
#define SEALED_BYTES (384 * TUTTI_KIB)
/* Bytes that the kernel copies in a microsecond. */
#define COPY_RATE (4 * TUTTI_KIB)
/* Bursts that come closer together than this would keep a lane awake. */
#define BURST_TIME (200 * TUTTI_MICROSECOND)
/* How long a broken peer's other sockets may go on delivering. */
#define LINGER_TIME (5 * TUTTI_SECOND)
/* Longer than a path that has died takes to be doubted. */
#define DELIVERY_TIME (3 * TUTTI_SECOND)

enum {
    USUAL_LANES = 4,
    ENOUGH_LANES = 3,
};

static struct tcp_link *link_of(struct tutti_link *link)
{
    return (struct tcp_link *)link;
}

static int link_peer(struct tcp_link *link, int rank, struct tcp_peer **peer)
{
    if (!link->peers[rank]) {
        link->peers[rank] = tutti_peer_find(&link->cards[rank], true, rank);
        if (!link->peers[rank])
            return tutti_fail_memory();
        tutti_path_open(&link->peers[rank]->outlets[0]);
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
    /* The message is sent sooner than the lane would wake, which is for those that follow. */
    const uint64_t now = tutti_now();
    if (now - link->missed[index] < BURST_TIME && atomic_exchange(&lane->asleep, false))
        tutti_lane_kick(index);
    link->missed[index] = now;
    return 0;
}

/* The rank's own thread has more urgent work than puts, if enough others can take them. */
static unsigned link_first_lane(const struct tcp_link *link, const struct tutti_frame *frame)
{
    return frame->kind == TUTTI_FRAME_LANDED && link->lanes >= ENOUGH_LANES;
}

/* Pieces are for lanes that other messages leave idle: a long write costs less a byte. */
static uint32_t link_piece(const struct tutti_frame *frame, unsigned lanes)
{
    const uint64_t wanted = tutti_max(tutti_divide_up(lanes, frame->company + 1U),
                                      lanes > 1 ? frame->landed / LONG_PIECE_BYTES : 1);
    const uint64_t pieces = tutti_max(1, tutti_min(wanted, frame->landed / PIECE_BYTES));
    return (uint32_t)tutti_round_up(tutti_divide_up(frame->landed, pieces), 4096);
}

/* An eager transfer does not wait for its receiver, and so cannot for a receipt. */
static bool link_splices(const struct tcp_peer *peer, const struct tcp_parcel *parcel)
{
    const struct tutti_frame *frame = &parcel->header.frame;
    return frame->bytes >= SPLICED_BYTES && parcel->pending &&
           frame->bytes / COPY_RATE >= atomic_load(&peer->round_trip) &&
           (frame->kind == TUTTI_FRAME_LANDED || !tutti_frame_is_transfer(frame));
}

static uint32_t link_choose_spare(struct tcp_link *link, const struct tcp_peer *peer,
                                  const struct tcp_parcel *parcel, uint32_t whole)
{
    if (!link_splices(peer, parcel))
        return TCP_COPIED;
    if (tutti_region_holds(&link->working, parcel->payload, parcel->header.frame.bytes))
        return TCP_SPLICED;
    return whole < SEALED_BYTES ? TCP_COPIED : TCP_FIRST_SEAL + link->seals++ % (1U << 31);
}

static void link_deal(struct tcp_link *link, struct tcp_peer *peer, struct tcp_parcel parcel)
{
    struct tutti_frame *frame = &parcel.header.frame;
    const uint32_t bytes = frame->landed;
    const unsigned first = link_first_lane(link, frame);
    const unsigned lanes = (unsigned)link->lanes + 1 - first;
    const uint32_t piece = link_piece(frame, lanes);
    for (;; parcel.header.offset += piece, parcel.payload += piece) {
        const int lane = frame->kind == TUTTI_FRAME_EAGER ? link_choose_lane(link)
                                                          : (int)(first + link->turn++ % lanes);
        frame->bytes = frame->landed = (uint32_t)tutti_min(piece, bytes - parcel.header.offset);
        frame->spare = link_choose_spare(link, peer, &parcel, bytes);
        tutti_outlet_hand(&peer->outlets[lane], &parcel);
        if (parcel.header.offset + piece >= bytes)
            return;
    }
}

static int link_send(struct tcp_link *link, struct tcp_header header, const void *payload,
                     atomic_int *pending)
{
    struct tcp_parcel parcel = {.header = header,
                                .payload = payload,
                                .pending = pending,
                                .inbox = link->inbox,
                                .departed = &link->departed[header.frame.target]};
    struct tcp_peer *peer;
    parcel.header.frame.spare = TCP_COPIED;
    const int rc = link_peer(link, header.frame.target, &peer);
    if (rc)
        return rc;
    if (header.frame.kind == TUTTI_FRAME_EAGER || header.frame.kind == TUTTI_FRAME_LANDED)
        link_deal(link, peer, parcel);
    else if (header.frame.kind == TUTTI_FRAME_CLEAR) /* a poll follows, and writes a run at once */
        tutti_outlet_hand(&peer->outlets[0], &parcel);
    else
        tutti_outlet_send(&peer->outlets[0], &parcel);
    return TUTTI_OK;
}

static int link_post(struct tutti_link *link, const struct tutti_frame *frame, const void *payload,
                     atomic_int *pending)
{
    return link_send(link_of(link), (struct tcp_header){.frame = *frame}, payload, pending);
}

static int link_put(struct tutti_link *link, const struct tutti_frame *frame, const char *data,
                    const struct tutti_landing *landing, atomic_int *pending)
{
    return link_send(link_of(link), (struct tcp_header){*frame, (uint32_t)landing->words[0], 0},
                     data, pending);
}

struct tcp_link *tutti_link_find(const struct tutti_frame *frame)
{
    struct tcp_link *link = LIST_FIRST(&tutti_hub.links);
    while (link && (link->comm != frame->comm || link->rank != frame->target))
        link = LIST_NEXT(link, link);
    return link;
}

void tutti_link_lose(struct tcp_link *link, const struct tutti_tcp_card *card, const char *why)
{
    pthread_mutex_lock(&link->lock);
    for (int rank = 0; link->cards && rank < link->ranks && !link->loss; rank++) {
        if (tutti_card_equals(&link->cards[rank], card)) {
            link->lost_rank = rank;
            /* Pairs with the acquire in link_poll(). */
            atomic_store(&link->loss, why);
        }
    }
    pthread_mutex_unlock(&link->lock);
}

static int link_poll(struct tutti_link *link)
{
    link_of(link)->burst = 0;
    tutti_lane_pump(0);
    const char *loss = atomic_load_explicit(&link_of(link)->loss, memory_order_acquire);
    return loss ? tutti_fail(TUTTI_ERR_SYSTEM, "cannot take what rank %d sends: %s",
                             link_of(link)->lost_rank, loss)
                : TUTTI_OK;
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
    tutti_letters_free(link->unsealed);
    free(link->landings);
    free(link->cards);
    free(link->peers);
    free(link->departed);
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
                                          .expose = tutti_landing_expose,
                                          .put = link_put,
                                          .poll = link_poll,
                                          .stop = link_stop,
                                          .destroy = link_destroy,
                                          .expect = tutti_landing_expect,
                                          .forget = tutti_landing_forget};

int tutti_tcp_create(const struct tutti_member *member, uint64_t comm, struct tutti_inbox *inbox,
                     int spare, struct tutti_region working, struct tutti_tcp_card *card,
                     struct tutti_link **linkp)
{
    const long asked = member->settings.socket_threads;
    struct tcp_link *link = malloc(sizeof(*link));
    if (!link)
        return tutti_fail_memory();
    *link = (struct tcp_link){
        .base = {&ops},
        .member = member,
        .comm = comm,
        .rank = member->rank,
        .ranks = member->ranks,
        .lanes = (int)(asked > 0 ? tutti_min((uint64_t)asked, TCP_LANES - 1)
                                 : tutti_min((uint64_t)spare, USUAL_LANES)),
        .working = working,
        .inbox = inbox,
        .peers = calloc((size_t)member->ranks, sizeof(struct tcp_peer *)),
        .departed = calloc((size_t)member->ranks, sizeof(atomic_bool)),
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    const int rc =
        link->peers && link->departed ? tutti_hub_join(&member->settings) : tutti_fail_memory();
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
    pthread_mutex_lock(&link_of(link)->lock);
    link_of(link)->cards = cards;
    pthread_mutex_unlock(&link_of(link)->lock);
}

/* Whether lane 0 is connected to a peer and has nothing queued. Notices if the peer has hung up. */
static bool link_is_clear(struct tcp_peer *peer)
{
    struct tcp_outlet *outlet = &peer->outlets[0];
    pthread_mutex_lock(&outlet->lock);
    tutti_path_examine(outlet);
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
            hears |= in->socket.fd >= 0 && tutti_card_equals(&in->card, &peer->card);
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
    if (!broken || (peer->cause.status == TUTTI_ERR_REMOTE && tutti_now() - broken < LINGER_TIME &&
                    link_still_hears(peer)))
        return TUTTI_OK;
    return tutti_error_restore(&peer->cause);
}

uint64_t tutti_tcp_silence(struct tutti_link *link, int rank)
{
    struct tcp_peer *peer = link_of(link)->peers[rank];
    const uint64_t silence = peer ? tutti_peer_silence(peer) : 0;
    if (!silence)
        return 0;
    pthread_mutex_lock(&peer->lock);
    tutti_error_describe("%s", peer->trouble);
    pthread_mutex_unlock(&peer->lock);
    return silence;
}

static bool link_has_data_among(const struct tcp_link *link, const struct tcp_parcels *parcels)
{
    for (const struct tcp_parcel *parcel = STAILQ_FIRST(parcels); parcel;
         parcel = STAILQ_NEXT(parcel, link)) {
        const struct tutti_frame *frame = &parcel->header.frame;
        if (frame->comm == link->comm && frame->source == link->rank &&
            (frame->kind == TUTTI_FRAME_EAGER || frame->kind == TUTTI_FRAME_LANDED ||
             frame->kind == TUTTI_FRAME_DETOUR || frame->kind == TCP_SEAL))
            return true;
    }
    return false;
}

/* What only a stopped peer holds up is left to the kernel in the end. */
static bool link_awaits(const struct tcp_link *link, struct tcp_outlet *outlet, uint64_t since)
{
    const uint64_t now = tutti_now();
    pthread_mutex_lock(&outlet->lock);
    tutti_backlog_update(outlet, now);
    const bool sound = outlet->socket.fd >= 0 && !outlet->path.unanswered;
    const bool awaits = link_has_data_among(link, &outlet->parcels) ||
                        ((!sound || now - since < DELIVERY_TIME) &&
                         link_has_data_among(link, &outlet->backlog.parcels));
    pthread_mutex_unlock(&outlet->lock);
    return awaits;
}

static void link_deliver(struct tcp_link *link, int rank, uint64_t patience)
{
    struct tcp_peer *peer = link->peers[rank];
    const uint64_t since = tutti_now();
    bool warned = false;
    for (unsigned left = atomic_load(&peer->opened); left;) {
        const uint64_t silence = tutti_tcp_silence(&link->base, rank);
        if (atomic_load(&link->departed[rank]) || atomic_load(&peer->breaking) ||
            silence >= patience)
            return;
        if (!link_awaits(link, &peer->outlets[__builtin_ctz(left)], since)) {
            left &= left - 1;
            continue;
        }
        if (silence && !warned)
            tutti_warn_about(tutti_member_tags(link->member, TUTTI_MESSAGE_UNREACHABLE, rank, NULL),
                             "ncclCommDestroy waits for rank %d, which is unreachable and lacks "
                             "a message of rank %d: %s",
                             rank, link->rank, tutti_error_text());
        warned |= silence > 0;
        /* The peer may be waiting for this process in the same way. */
        if (!tutti_lane_pump(0))
            tutti_back_off(since);
    }
}

void tutti_tcp_deliver(struct tutti_link *base, uint64_t patience)
{
    struct tcp_link *link = link_of(base);
    for (int rank = 0; rank < link->ranks; rank++) {
        if (link->peers[rank])
            link_deliver(link, rank, patience);
    }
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
