/* SPDX-License-Identifier: BSD-3-Clause */
/* Makes and closes a peer's connections. */
#include "config.h"

#include <stdlib.h>
#include <unistd.h>

#include "plugin/parts.h"

static int connect_listen(struct plugin_peer *peer)
{
    int rc = TUTTI_OK;
    for (int i = 0; i <= peer->link->setup.lane_count && !rc; i++) {
        struct plugin_channel *in = &peer->in[i];
        rc = tutti_edge_listen(in->edge, in->device->index, peer->mine.of[i], &in->listener);
    }
    return rc;
}

/* Either end may need the other's connect and accept to go on, so all take turns. */
static int connect_try(struct plugin_peer *peer, bool *done)
{
    int rc = TUTTI_OK;
    *done = true;
    for (int i = 0; i <= peer->link->setup.lane_count && !rc; i++) {
        struct plugin_channel *out = &peer->out[i];
        struct plugin_channel *in = &peer->in[i];
        if (!out->connection)
            rc = tutti_edge_connect(out->edge, out->device->index, peer->theirs.of[i],
                                    &out->connection);
        if (!rc && !in->connection)
            rc = tutti_edge_accept(in->edge, in->listener, &in->connection);
        if (in->connection)
            tutti_edge_close_listener(in->edge, &in->listener);
        *done &= out->connection && in->connection;
    }
    return rc;
}

static int connect_enrol_slots(struct plugin_channel *channel, struct plugin_piece *slots,
                               const struct tutti_region *region, uint32_t slot_bytes)
{
    const int rc = tutti_edge_enrol(channel->edge, channel->device, channel->connection, region,
                                    &channel->slots_key);
    channel->has_slots = !rc;
    for (size_t i = 0; i < PLUGIN_REQUESTS; i++)
        slots[i].buffer =
            (struct plugin_buffer){region->base + i * slot_bytes, slot_bytes, channel->slots_key};
    return rc;
}

static int connect_enrol(struct plugin_peer *peer)
{
    struct plugin_link *link = peer->link;
    /* Plugins register whole pages. */
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    const size_t half = tutti_round_up((uint64_t)PLUGIN_REQUESTS * link->slot_bytes, page);
    peer->slots = aligned_alloc(page, 2 * half);
    if (!peer->slots)
        return tutti_fail_memory();
    struct tutti_region region = {.base = peer->slots, .bytes = half, .dmabuf = -1};
    int rc = connect_enrol_slots(peer->in, peer->inbound, &region, link->slot_bytes);
    region.base += half;
    if (!rc)
        rc = connect_enrol_slots(peer->out, peer->outbound, &region, link->slot_bytes);
    for (int i = 1; i <= link->setup.lane_count && !rc; i++) {
        rc = tutti_keys_admit(link, &peer->in[i]);
        if (!rc)
            rc = tutti_keys_admit(link, &peer->out[i]);
    }
    return rc;
}

static bool connect_advance(struct plugin_peer *peer)
{
    bool done = false;
    int rc = TUTTI_OK;
    if (peer->stage == PLUGIN_NEW && !(rc = connect_listen(peer)))
        peer->stage = PLUGIN_LISTENING;
    const bool tries = peer->stage == PLUGIN_LISTENING && peer->heard;
    if (tries)
        rc = connect_try(peer, &done);
    if (!rc && done)
        rc = connect_enrol(peer);
    if (rc)
        tutti_error_save(rc, &peer->refusal);
    if (rc || done)
        peer->stage = rc ? PLUGIN_REFUSED : PLUGIN_CONNECTED;
    if (rc || done || (peer->stage == PLUGIN_LISTENING && !tries))
        tutti_bell_ring(peer->link->setup.inbox->bell);
    return tries && !rc && !done;
}

bool tutti_connect_tend(struct plugin_link *link)
{
    bool waits = false;
    for (struct plugin_peer *peer = link->newest; peer; peer = peer->older)
        waits |= connect_advance(peer);
    return waits;
}

void tutti_connect_revoke(struct plugin_link *link)
{
    for (struct plugin_peer *peer = link->newest; peer; peer = peer->older) {
        for (int i = 0; i <= link->setup.lane_count; i++) {
            tutti_keys_revoke(link, &peer->in[i]);
            tutti_keys_revoke(link, &peer->out[i]);
        }
        peer->stage = PLUGIN_REFUSED;
    }
}

void tutti_connect_close(struct plugin_link *link)
{
    for (struct plugin_peer *peer = link->newest; peer; peer = peer->older) {
        for (int i = 0; i <= link->setup.lane_count; i++) {
            tutti_channel_close(&peer->in[i]);
            tutti_channel_close(&peer->out[i]);
        }
    }
}
