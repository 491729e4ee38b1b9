/* SPDX-License-Identifier: BSD-3-Clause */
/* A peer's life, as the link's caller sees it. Handles and failures travel as asides. */
#include "config.h"

#include <stdlib.h>

#include "plugin/parts.h"

/* The number of an aside. Those of other links, which may come late, have low ones. */
enum {
    ASIDE_HANDLES = 1 << 16,
    ASIDE_FAILURE,
};

static uint32_t peer_handle_bytes(const struct plugin_peer *peer)
{
    return (uint32_t)(1 + peer->link->setup.lane_count) * ABI_HANDLE_BYTES;
}

int tutti_peer_get(struct plugin_link *link, int rank, struct plugin_peer **peerp)
{
    *peerp = link->peers[rank];
    if (*peerp)
        return TUTTI_OK;
    struct plugin_peer *peer = calloc(1, sizeof(*peer));
    if (!peer)
        return tutti_fail_memory();
    peer->link = link;
    peer->rank = rank;
    STAILQ_INIT(&peer->spare);
    STAILQ_INIT(&peer->parcels);
    for (int i = 0; i <= link->setup.lane_count; i++) {
        const struct tutti_plugin_device *device = link->setup.lanes[i ? i - 1 : 0];
        tutti_channel_init(&peer->in[i], &link->plugin->edge, device, false);
        tutti_channel_init(&peer->out[i], &link->plugin->edge, device, true);
    }
    peer->older = link->newest;
    link->newest = link->peers[rank] = *peerp = peer;
    link->peer_count++;
    tutti_clerk_wake(link);
    return TUTTI_OK;
}

static int peer_tell(const struct plugin_peer *peer, uint64_t what, const void *payload,
                     uint32_t bytes)
{
    const struct tutti_plugin_setup *setup = &peer->link->setup;
    const struct tutti_frame frame = {.comm = setup->comm,
                                      .source = setup->member->rank,
                                      .target = peer->rank,
                                      .kind = TUTTI_FRAME_ASIDE,
                                      .bytes = bytes,
                                      .number = what};
    return setup->tcp->ops->post(setup->tcp, &frame, payload, NULL);
}

/* Says whether this was the first. */
static bool peer_keep_failure(struct plugin_peer *peer, int status)
{
    if (peer->failure.status)
        return false;
    tutti_error_save(status, &peer->failure);
    peer->failed_at = tutti_now();
    return true;
}

void tutti_peer_blame(struct plugin_peer *peer, int status)
{
    if (status && peer_keep_failure(peer, status))
        peer_tell(peer, ASIDE_FAILURE, peer->failure.text, (uint32_t)strlen(peer->failure.text));
}

int tutti_peer_hear(struct plugin_peer *peer, const struct tutti_letter *letter)
{
    const struct tutti_frame *frame = &letter->frame;
    if (frame->number == ASIDE_FAILURE)
        peer_keep_failure(peer, tutti_fail(TUTTI_ERR_REMOTE, "on rank %d, %.*s", peer->rank,
                                           (int)frame->bytes, letter->payload));
    if (frame->number != ASIDE_HANDLES)
        return TUTTI_OK;
    if (peer->heard || frame->bytes != peer_handle_bytes(peer))
        return tutti_fail(TUTTI_ERR_INTERNAL, "rank %d has sent unfit handles", peer->rank);
    memcpy(&peer->theirs, letter->payload, frame->bytes);
    peer->heard = true;
    tutti_clerk_wake(peer->link);
    return TUTTI_OK;
}

bool tutti_peer_open(struct plugin_peer *peer)
{
    const enum plugin_stage stage = peer->stage;
    if (stage == PLUGIN_REFUSED && !peer->failure.status)
        tutti_peer_blame(peer, tutti_error_restore(&peer->refusal));
    if (stage == PLUGIN_REFUSED || stage == PLUGIN_NEW)
        return false;
    if (!peer->told)
        tutti_peer_blame(peer,
                         peer_tell(peer, ASIDE_HANDLES, &peer->mine, peer_handle_bytes(peer)));
    peer->told = true;
    peer->open = stage == PLUGIN_CONNECTED;
    for (size_t i = 0; peer->open && i < PLUGIN_REQUESTS; i++) {
        STAILQ_INSERT_TAIL(&peer->in->waiting, &peer->inbound[i], link);
        STAILQ_INSERT_TAIL(&peer->spare, &peer->outbound[i], link);
    }
    return peer->open;
}

static void peer_free_parcels(const struct plugin_parcels *parcels)
{
    for (struct plugin_parcel *parcel = STAILQ_FIRST(parcels), *next; parcel; parcel = next) {
        next = STAILQ_NEXT(parcel, link);
        free(parcel);
    }
}

void tutti_peer_destroy(struct plugin_peer *peer)
{
    peer_free_parcels(&peer->parcels);
    for (size_t i = 0; i < PLUGIN_REQUESTS; i++)
        peer_free_parcels(&peer->outbound[i].parcels);
    for (int i = 1; i <= peer->link->setup.lane_count; i++) {
        tutti_channel_free_pieces(&peer->in[i]);
        tutti_channel_free_pieces(&peer->out[i]);
    }
    free(peer->slots);
    free(peer);
}
