/* SPDX-License-Identifier: BSD-3-Clause */
/* What passes between two ranks: slots with as many frames as are waiting, and the pieces of puts.
 */
#include "config.h"

#include <stdlib.h>

#include "plugin/parts.h"

/*
 * The least that a put is cut to. Plugins are tuned for NCCL's requests of this size, and libfabric
 * copies those of up to 128 KiB. Shorter puts still take the lanes in turn.
 */
#define STRIPE (512 * TUTTI_KIB)

/* Moves the parcels that fit into a slot. It starts with its length, which not all plugins report.
 */
static void traffic_load(struct plugin_peer *peer, struct plugin_piece *slot)
{
    struct plugin_buffer *buffer = &slot->buffer;
    struct plugin_parcel *parcel;
    buffer->bytes = sizeof(uint64_t);
    STAILQ_INIT(&slot->parcels);
    while ((parcel = STAILQ_FIRST(&peer->parcels)) &&
           buffer->bytes + sizeof(parcel->frame) + parcel->frame.bytes <= peer->link->slot_bytes) {
        memcpy(buffer->data + buffer->bytes, &parcel->frame, sizeof(parcel->frame));
        buffer->bytes += sizeof(parcel->frame);
        if (parcel->frame.bytes)
            memcpy(buffer->data + buffer->bytes, parcel->payload, parcel->frame.bytes);
        buffer->bytes += parcel->frame.bytes;
        STAILQ_REMOVE_HEAD(&peer->parcels, link);
        STAILQ_INSERT_TAIL(&slot->parcels, parcel, link);
    }
    memcpy(buffer->data, &(uint64_t){buffer->bytes}, sizeof(uint64_t));
}

/* While the plugin does not take a slot, parcels gather for the next. */
static void traffic_send_frames(struct plugin_peer *peer)
{
    struct plugin_piece *slot;
    tutti_peer_blame(peer, tutti_channel_push(peer->out));
    while (!STAILQ_EMPTY(&peer->parcels) && STAILQ_EMPTY(&peer->out->waiting) &&
           (slot = STAILQ_FIRST(&peer->spare))) {
        STAILQ_REMOVE_HEAD(&peer->spare, link);
        traffic_load(peer, slot);
        STAILQ_INSERT_TAIL(&peer->out->waiting, slot, link);
        tutti_peer_blame(peer, tutti_channel_push(peer->out));
    }
}

static int traffic_enqueue(struct plugin_peer *peer, const struct tutti_frame *frame,
                           const void *payload, bool copies, atomic_int *pending)
{
    const size_t copied = copies ? frame->bytes : 0;
    struct plugin_parcel *parcel = malloc(sizeof(*parcel) + copied);
    if (!parcel)
        return tutti_fail_memory();
    *parcel = (struct plugin_parcel){.frame = *frame, .payload = payload, .pending = pending};
    parcel->frame.spare = 0;
    if (copied)
        parcel->payload = memcpy(parcel->copy, payload, copied);
    tutti_pending_raise(pending);
    STAILQ_INSERT_TAIL(&peer->parcels, parcel, link);
    peer->stirred = peer->link->polls;
    if (peer->open)
        traffic_send_frames(peer);
    return TUTTI_OK;
}

int tutti_traffic_post(struct plugin_peer *peer, const struct tutti_frame *frame,
                       const void *payload, atomic_int *pending)
{
    if (frame->bytes > peer->link->ops.eager)
        return tutti_fail(TUTTI_ERR_INTERNAL, "a post of %u bytes is too large", frame->bytes);
    return traffic_enqueue(peer, frame, payload, !pending, pending);
}

/* Both ends cut a put alike. The model has the whole of it. */
static int traffic_cut(struct plugin_peer *peer, bool sends, const struct plugin_piece *model)
{
    const struct tutti_plugin_setup *setup = &peer->link->setup;
    const uint64_t lanes = (uint64_t)setup->lane_count;
    const uint64_t bytes = model->frame.landed;
    const uint64_t stripes = tutti_max(tutti_min(bytes / STRIPE, lanes), 1);
    const uint64_t share = tutti_round_up(tutti_divide_up(bytes, stripes), 4 * TUTTI_KIB);
    const uint64_t size = tutti_min(share, setup->largest);
    for (uint64_t at = 0; at < bytes; at += size) {
        const uint64_t turn = sends ? peer->sent_pieces++ : peer->taken_pieces++;
        struct plugin_channel *lane = &(sends ? peer->out : peer->in)[1 + turn % lanes];
        struct plugin_piece *piece = malloc(sizeof(*piece));
        if (!piece)
            return tutti_fail_memory();
        *piece = *model;
        piece->buffer.data += at;
        piece->frame.landed = piece->buffer.bytes = (uint32_t)tutti_min(size, bytes - at);
        const int rc = tutti_keys_take(peer->link, lane, piece);
        if (rc) {
            free(piece);
            return rc;
        }
        tutti_pending_raise(piece->pending);
        STAILQ_INSERT_TAIL(&lane->waiting, piece, link);
        tutti_peer_blame(peer, tutti_channel_push(lane));
    }
    return TUTTI_OK;
}

int tutti_traffic_put(struct plugin_peer *peer, const struct tutti_frame *frame, const char *data,
                      char *landing, atomic_int *pending)
{
    struct plugin_piece model = {.buffer.data = (char *)data, .pending = pending, .frame = *frame};
    model.frame.bytes = sizeof(landing);
    const int rc = traffic_enqueue(peer, &model.frame, (const void *)&landing, true, pending);
    return rc ? rc : traffic_cut(peer, true, &model);
}

static int traffic_expect(struct plugin_peer *peer, const struct tutti_frame *frame,
                          const char *payload)
{
    struct plugin_piece model = {.frame = *frame};
    memcpy((void *)&model.buffer.data, payload, sizeof(model.buffer.data));
    model.frame.bytes = 0;
    if (frame->landed == 0)
        return tutti_inbox_copy(peer->link->setup.inbox, &model.frame, NULL);
    if (!model.buffer.data) {
        model.buffer.data = peer->link->setup.host.base;
        model.frame.kind = TUTTI_FRAME_ASIDE;
    }
    return traffic_cut(peer, false, &model);
}

static int traffic_fail_garbled(const struct plugin_peer *peer)
{
    return tutti_fail(TUTTI_ERR_SYSTEM, "the plugin %s gave bytes that rank %d did not send",
                      tutti_plugin_name(peer->link->plugin), peer->rank);
}

static int traffic_unload(struct plugin_peer *peer, const struct plugin_buffer *slot)
{
    struct tutti_frame frame;
    uint64_t length;
    int rc = TUTTI_OK;
    memcpy(&length, slot->data, sizeof(length));
    if (length <= sizeof(length) || length > slot->bytes)
        return traffic_fail_garbled(peer);
    for (size_t at = sizeof(length); at < length && !rc; at += frame.bytes) {
        if (length - at < sizeof(frame))
            return traffic_fail_garbled(peer);
        memcpy(&frame, slot->data + at, sizeof(frame));
        at += sizeof(frame);
        const bool puts = frame.kind == TUTTI_FRAME_LANDED;
        if (frame.bytes > length - at || frame.comm != peer->link->setup.comm ||
            frame.source != peer->rank || (puts && frame.bytes != sizeof(char *)))
            return traffic_fail_garbled(peer);
        rc = puts ? traffic_expect(peer, &frame, slot->data + at)
                  : tutti_inbox_copy(peer->link->setup.inbox, &frame, slot->data + at);
    }
    return rc;
}

static struct plugin_piece *traffic_reap(struct plugin_peer *peer, struct plugin_channel *channel)
{
    struct plugin_piece *piece = NULL;
    if (channel->flights)
        tutti_peer_blame(peer, tutti_channel_reap(channel, &piece));
    if (piece)
        peer->stirred = peer->link->polls;
    return piece;
}

static int traffic_tend_frames(struct plugin_peer *peer)
{
    struct plugin_piece *slot;
    int rc = TUTTI_OK;
    while (!rc && (slot = traffic_reap(peer, peer->in))) {
        rc = traffic_unload(peer, &slot->buffer);
        STAILQ_INSERT_TAIL(&peer->in->waiting, slot, link);
    }
    tutti_peer_blame(peer, tutti_channel_push(peer->in));
    while ((slot = traffic_reap(peer, peer->out))) {
        for (struct plugin_parcel *parcel; (parcel = STAILQ_FIRST(&slot->parcels)); free(parcel)) {
            STAILQ_REMOVE_HEAD(&slot->parcels, link);
            tutti_pending_lower(parcel->pending);
        }
        STAILQ_INSERT_HEAD(&peer->spare, slot, link);
    }
    traffic_send_frames(peer);
    return rc;
}

static int traffic_land(struct plugin_peer *peer, const struct plugin_piece *piece)
{
    if (piece->frame.kind != TUTTI_FRAME_ASIDE)
        return tutti_inbox_copy(peer->link->setup.inbox, &piece->frame, NULL);
    peer->proofs_taken++;
    return TUTTI_OK;
}

static int traffic_tend_lane(struct plugin_peer *peer, struct plugin_channel *lane)
{
    int rc = TUTTI_OK;
    for (struct plugin_piece *piece; !rc && (piece = traffic_reap(peer, lane)); free(piece)) {
        tutti_keys_let_go(piece);
        tutti_pending_lower(piece->pending);
        rc = lane->sends ? TUTTI_OK : traffic_land(peer, piece);
    }
    tutti_peer_blame(peer, tutti_channel_push(lane));
    if (lane->flights || !STAILQ_EMPTY(&lane->waiting))
        peer->stirred = peer->link->polls;
    return rc;
}

int tutti_traffic_tend(struct plugin_peer *peer)
{
    int rc = traffic_tend_frames(peer);
    for (int i = 1; i <= peer->link->setup.lane_count && !rc; i++) {
        rc = traffic_tend_lane(peer, &peer->in[i]);
        if (!rc)
            rc = traffic_tend_lane(peer, &peer->out[i]);
    }
    return rc;
}
