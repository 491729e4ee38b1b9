/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Carries frames and puts over TCP. The sender does not ask what has arrived, since a peer that has
 * all it needs may be in no call for a long time. So a frame from a dead wire says where it was on
 * that wire, and the receiver drops it, before it writes a byte, if it has read that far.
 */
#include "config.h"

#include <stdlib.h>

#include "verbs/parts.h"

enum {
    OUTGOING,
    INCOMING,
    EXPECTANT_POLLS = 4096,
};

/* It travels, and the frame's payload or the put's data follows. */
struct detour_head {
    struct tutti_frame frame;
    struct verbs_origin origin;
    uint64_t sink;
};

struct verbs_packet {
    SLIST_ENTRY(verbs_packet) next_posted;
    STAILQ_ENTRY(verbs_packet) next_incoming;
    atomic_int unsent;
    atomic_int *pending;
    struct detour_head head;
    char data[];
};

static_assert(offsetof(struct verbs_packet, data) ==
                  offsetof(struct verbs_packet, head) + sizeof(struct detour_head),
              "a packet is posted from its head on");

void tutti_ib_detour_expect(struct verbs_link *link)
{
    link->detours.polls = EXPECTANT_POLLS;
}

static char *detour_room(const struct verbs_link *link, int direction)
{
    return link->setup.ferry->room + (size_t)direction * TUTTI_FERRY_BYTES;
}

/* Is called with the same arguments until it says that the copy is done. */
static bool detour_ferry(struct verbs_link *link, int direction, char *to, const char *from,
                         size_t bytes)
{
    struct tutti_ferry *ferry = link->setup.ferry;
    uint64_t *ticket = &link->detours.tickets[direction];
    if (!*ticket)
        *ticket = ferry->start(ferry, to, from, bytes);
    if (!*ticket || !ferry->has_finished(ferry, *ticket))
        return false;
    *ticket = 0;
    return true;
}

static int detour_post(struct verbs_link *link, const struct verbs_parcel *parcel, const char *data,
                       uint32_t bytes)
{
    struct verbs_packet *packet = malloc(sizeof(*packet) + bytes);
    if (!packet)
        return tutti_fail_memory();
    *packet = (struct verbs_packet){
        .pending = parcel->pending,
        .head = {parcel->frame, parcel->origin, parcel->landing.address + parcel->sent}};
    if (parcel->is_put)
        packet->head.frame.landed = bytes;
    if (bytes)
        memcpy(packet->data, data, bytes);
    tutti_pending_raise(packet->pending);
    SLIST_INSERT_HEAD(&link->detours.posted, packet, next_posted);
    const struct tutti_frame frame = {.comm = link->setup.comm,
                                      .source = link->setup.member->rank,
                                      .target = parcel->frame.target,
                                      .kind = TUTTI_FRAME_DETOUR,
                                      .bytes = sizeof(packet->head) + bytes,
                                      .number = link->setup.attempt};
    return link->setup.tcp->ops->post(link->setup.tcp, &frame, &packet->head, &packet->unsent);
}

/* Posts the next piece of the first parcel. TUTTI_IN_PROGRESS while that is on the ferry. */
static int detour_send(struct verbs_link *link)
{
    struct verbs_parcel *parcel = STAILQ_FIRST(&link->detours.outgoing);
    const uint32_t total = parcel->is_put ? parcel->frame.landed : parcel->frame.bytes;
    const uint32_t bytes = tutti_min(total - parcel->sent, TUTTI_FERRY_BYTES);
    const char *data = bytes ? parcel->data + parcel->sent : NULL;
    bool on_gpu = false;
    int rc = parcel->is_put && bytes ? tutti_ib_enrol_locate(link, data, bytes, &on_gpu) : TUTTI_OK;
    if (on_gpu && !detour_ferry(link, OUTGOING, detour_room(link, OUTGOING), data, bytes))
        return TUTTI_IN_PROGRESS;
    if (!rc)
        rc = detour_post(link, parcel, on_gpu ? detour_room(link, OUTGOING) : data, bytes);
    if (rc || (parcel->sent += bytes) < total)
        return rc;
    tutti_pending_lower(parcel->pending);
    STAILQ_REMOVE_HEAD(&link->detours.outgoing, link);
    free(parcel);
    return TUTTI_OK;
}

/* Delivers the first packet for the GPU. TUTTI_IN_PROGRESS while that is on the ferry. */
static int detour_unload(struct verbs_link *link)
{
    struct verbs_packet *packet = STAILQ_FIRST(&link->detours.incoming);
    const struct tutti_frame *frame = &packet->head.frame;
    char *room = detour_room(link, INCOMING);
    if (!link->detours.tickets[INCOMING])
        memcpy(room, packet->data, frame->landed);
    if (!detour_ferry(link, INCOMING, (char *)(uintptr_t)packet->head.sink, room, frame->landed))
        return TUTTI_IN_PROGRESS;
    const int rc = tutti_inbox_copy(link->setup.inbox, frame, NULL);
    STAILQ_REMOVE_HEAD(&link->detours.incoming, next_incoming);
    free(packet);
    return rc;
}

static int detour_land(struct verbs_link *link, const struct detour_head *head, const char *data)
{
    const uint32_t bytes = head->frame.landed;
    char *sink = (char *)(uintptr_t)head->sink;
    bool on_gpu = false;
    const int rc = bytes ? tutti_ib_enrol_locate(link, sink, bytes, &on_gpu) : TUTTI_OK;
    if (rc)
        return rc;
    if (!on_gpu) {
        if (bytes)
            memcpy(sink, data, bytes);
        return tutti_inbox_copy(link->setup.inbox, &head->frame, NULL);
    }
    struct verbs_packet *packet = malloc(sizeof(*packet) + bytes);
    if (!packet)
        return tutti_fail_memory();
    packet->head = *head;
    memcpy(packet->data, data, bytes);
    STAILQ_INSERT_TAIL(&link->detours.incoming, packet, next_incoming);
    return TUTTI_OK;
}

int tutti_ib_detour_hear(struct verbs_peer *peer, const struct tutti_letter *letter)
{
    struct detour_head head = {0};
    memcpy(&head, letter->payload, tutti_min(sizeof(head), letter->frame.bytes));
    const bool is_put = head.frame.kind == TUTTI_FRAME_LANDED;
    const uint64_t bytes = is_put ? head.frame.landed : head.frame.bytes;
    if (letter->frame.bytes != sizeof(head) + bytes || bytes > TUTTI_FERRY_BYTES ||
        (is_put && head.frame.bytes))
        return tutti_fail(TUTTI_ERR_INTERNAL, "rank %d sent a malformed detour", peer->rank);
    bool arrived = false;
    const int rc = head.origin.wire ? tutti_ib_mend_inquire(peer, head.origin, &arrived) : TUTTI_OK;
    tutti_ib_detour_expect(peer->link);
    if (rc || arrived)
        return rc;
    const char *data = letter->payload + sizeof(head);
    return is_put ? detour_land(peer->link, &head, data)
                  : tutti_inbox_copy(peer->link->setup.inbox, &head.frame, data);
}

static void detour_retire(struct verbs_detours *detours)
{
    for (struct verbs_packet **at = &SLIST_FIRST(&detours->posted), *packet; (packet = *at);) {
        if (atomic_load(&packet->unsent)) {
            at = &SLIST_NEXT(packet, next_posted);
            continue;
        }
        tutti_pending_lower(packet->pending);
        *at = SLIST_NEXT(packet, next_posted);
        free(packet);
    }
}

int tutti_ib_detour_tend(struct verbs_link *link)
{
    struct verbs_detours *detours = &link->detours;
    int rc = TUTTI_OK;
    while (!rc && !STAILQ_EMPTY(&detours->outgoing))
        rc = detour_send(link);
    rc = rc == TUTTI_IN_PROGRESS ? TUTTI_OK : rc;
    while (!rc && !STAILQ_EMPTY(&detours->incoming))
        rc = detour_unload(link);
    if (!rc || rc == TUTTI_IN_PROGRESS)
        rc = link->setup.tcp->ops->poll(link->setup.tcp);
    detour_retire(detours);
    detours->polls -= detours->polls > 0;
    if (!STAILQ_EMPTY(&detours->outgoing) || !STAILQ_EMPTY(&detours->incoming) ||
        !SLIST_EMPTY(&detours->posted))
        tutti_ib_detour_expect(link);
    return rc;
}

void tutti_ib_detour_clear(struct verbs_link *link)
{
    struct verbs_detours *detours = &link->detours;
    for (struct verbs_parcel *parcel; (parcel = STAILQ_FIRST(&detours->outgoing)); free(parcel))
        STAILQ_REMOVE_HEAD(&detours->outgoing, link);
    for (struct verbs_packet *packet; (packet = STAILQ_FIRST(&detours->incoming)); free(packet))
        STAILQ_REMOVE_HEAD(&detours->incoming, next_incoming);
    for (struct verbs_packet *packet; (packet = SLIST_FIRST(&detours->posted)); free(packet))
        SLIST_REMOVE_HEAD(&detours->posted, next_posted);
}
