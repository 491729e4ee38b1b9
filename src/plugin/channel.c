/* SPDX-License-Identifier: BSD-3-Clause */
/* Takes pieces through a connection's requests. */
#include "config.h"

#include <stdlib.h>

#include "plugin/parts.h"

void tutti_channel_init(struct plugin_channel *channel, struct plugin_edge *edge,
                        const struct tutti_plugin_device *device, bool sends)
{
    *channel = (struct plugin_channel){.edge = edge, .device = device, .sends = sends};
    STAILQ_INIT(&channel->waiting);
    STAILQ_INIT(&channel->flying);
}

void tutti_channel_take_off(struct plugin_channel *channel)
{
    struct plugin_piece *piece = STAILQ_FIRST(&channel->waiting);
    STAILQ_REMOVE_HEAD(&channel->waiting, link);
    STAILQ_INSERT_TAIL(&channel->flying, piece, link);
    channel->flights++;
}

int tutti_channel_push(struct plugin_channel *channel)
{
    struct plugin_piece *piece;
    while (!channel->refuses && channel->flights < PLUGIN_REQUESTS &&
           (piece = STAILQ_FIRST(&channel->waiting))) {
        const int rc = (channel->sends ? tutti_edge_send : tutti_edge_receive)(
            channel->edge, channel->connection, piece->buffer, &piece->request);
        channel->refuses = rc != TUTTI_OK;
        if (rc || !piece->request)
            return rc;
        tutti_channel_take_off(channel);
    }
    return TUTTI_OK;
}

/* A flush takes the place of its receive among the requests. */
static int channel_test(const struct plugin_channel *channel, struct plugin_piece *piece,
                        bool *done)
{
    if (piece->flush)
        return tutti_edge_test(channel->edge, piece->flush, done);
    int rc = tutti_edge_test(channel->edge, piece->request, done);
    if (*done && !channel->sends && piece->key && piece->key->flushes)
        rc = tutti_edge_flush(channel->edge, channel->connection, piece->buffer, &piece->flush);
    *done &= !piece->flush;
    return rc;
}

int tutti_channel_reap(struct plugin_channel *channel, struct plugin_piece **piece)
{
    struct plugin_piece *oldest = channel->dead ? NULL : STAILQ_FIRST(&channel->flying);
    bool done = false;
    int rc = oldest ? channel_test(channel, oldest, &done) : TUTTI_OK;
    if (!rc && done && !channel->sends)
        rc = tutti_edge_consume(channel->edge, channel->connection, oldest->request);
    if (rc)
        channel->dead = channel->refuses = true;
    *piece = done && !rc ? oldest : NULL;
    if (*piece) {
        STAILQ_REMOVE_HEAD(&channel->flying, link);
        channel->flights--;
    }
    return rc;
}

void tutti_channel_close(struct plugin_channel *channel)
{
    tutti_edge_close(channel->edge, channel->sends, &channel->connection);
    tutti_edge_close_listener(channel->edge, &channel->listener);
}

void tutti_channel_free_pieces(struct plugin_channel *channel)
{
    STAILQ_CONCAT(&channel->flying, &channel->waiting);
    for (struct plugin_piece *piece = STAILQ_FIRST(&channel->flying), *next; piece; piece = next) {
        next = STAILQ_NEXT(piece, link);
        free(piece);
    }
    STAILQ_INIT(&channel->flying);
}
