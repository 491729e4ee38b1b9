/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "plugin/collnet.h"

#include <stdlib.h>

#include "plugin/library.h"
#include "plugin/parts.h"

struct collnet_step {
    struct plugin_piece result; /* first, as it stands for the step in the channel */
    struct plugin_piece input;  /* has no key until it is given */
    struct plugin_collective collective;
};

struct plugin_collnet {
    struct plugin_edge edge;
    struct plugin_channel channel;
    struct tutti_error failure;
    uint64_t failed_at;
};

static int collnet_ask_types(const struct plugin_edge *edge, struct tutti_switch *offer)
{
    int rc = TUTTI_OK;
    for (int op = 0; op < TUTTI_AVG; op++) {
        for (int type = 0; type < TUTTI_TYPES && !rc; type++) {
            bool supported = false;
            rc = tutti_edge_supports(edge, type, op, &supported);
            offer->types[op] |= (uint16_t)(supported << type);
        }
    }
    offer->gathers = edge->collnet->all_gather != NULL;
    offer->scatters = edge->collnet->reduce_scatter != NULL;
    return rc;
}

static int collnet_start(struct plugin_link *link, void *offer)
{
    const struct tutti_plugin *plugin = link->plugin;
    struct plugin_edge edge = {0};
    edge.collnet = tutti_library_find(plugin->library, "ncclCollNetPlugin", ABI_OLDEST, ABI_NEWEST,
                                      &edge.version);
    if (!edge.collnet)
        return tutti_fail(TUTTI_ERR_SYSTEM, "%s has no CollNet plugin of version %d to %d",
                          tutti_library_path(plugin->edge.net), ABI_OLDEST, ABI_NEWEST);
    struct plugin_collnet *collnet = calloc(1, sizeof(*collnet));
    if (!collnet)
        return tutti_fail_memory();
    collnet->edge = edge;
    const int rc = tutti_edge_start(&collnet->edge, plugin->comm);
    if (rc) {
        free(collnet);
        return rc;
    }
    tutti_channel_init(&collnet->channel, &collnet->edge, NULL, false);
    link->collnet = collnet;
    tutti_log(TUTTI_LOG_NET, "loaded the CollNet plugin %s (v%d)", tutti_edge_name(&edge),
              edge.version);
    return collnet_ask_types(&collnet->edge, offer);
}

int tutti_collnet_open(struct tutti_link *base, struct tutti_switch *offer,
                       const struct tutti_plugin_device **devices, size_t *count)
{
    struct plugin_link *link = plugin_of(base);
    const int rc = tutti_clerk_ask(link, collnet_start, offer);
    if (rc)
        return rc;
    *devices = link->collnet->edge.devices;
    *count = link->collnet->edge.device_count;
    return TUTTI_OK;
}

static int collnet_listen(struct plugin_link *link, void *handle)
{
    struct plugin_channel *channel = &link->collnet->channel;
    return tutti_edge_listen(channel->edge, channel->device->index, handle, &channel->listener);
}

int tutti_collnet_listen(struct tutti_link *link, const struct tutti_plugin_device *device,
                         void *handle)
{
    plugin_of(link)->collnet->channel.device = device;
    return tutti_clerk_ask(plugin_of(link), collnet_listen, handle);
}

static int collnet_join(struct plugin_link *link, void *argument)
{
    const struct tutti_collnet_group *group = argument;
    struct plugin_channel *channel = &link->collnet->channel;
    const int rc = tutti_edge_join(channel->edge, group->handles, group->members, group->index,
                                   channel->listener, &channel->connection);
    tutti_edge_close_listener(channel->edge, &channel->listener);
    channel->only[0] = link->setup.host.base;
    channel->only[1] = group->on_gpu ? link->gpu_base : NULL;
    return rc ? rc : tutti_keys_admit(link, channel);
}

int tutti_collnet_join(struct tutti_link *link, struct tutti_collnet_group *group)
{
    return tutti_clerk_ask(plugin_of(link), collnet_join, group);
}

void tutti_collnet_revoke(struct plugin_link *link)
{
    if (link->collnet)
        tutti_keys_revoke(link, &link->collnet->channel);
}

void tutti_collnet_leave(struct plugin_link *link)
{
    if (!link->collnet)
        return;
    tutti_collnet_revoke(link);
    tutti_channel_close(&link->collnet->channel);
    tutti_channel_free_pieces(&link->collnet->channel);
}

int tutti_collnet_finish(struct plugin_link *link, void *)
{
    tutti_collnet_leave(link);
    if (link->collnet)
        tutti_edge_finish(&link->collnet->edge);
    free(link->collnet);
    link->collnet = NULL;
    return TUTTI_OK;
}

void tutti_collnet_close(struct tutti_link *link)
{
    tutti_clerk_ask(plugin_of(link), tutti_collnet_finish, NULL);
}

static int collnet_describe(struct plugin_link *link, struct plugin_piece *piece,
                            const struct tutti_frame *frame, char *data, atomic_int *pending)
{
    *piece = (struct plugin_piece){
        .buffer = {.data = data, .bytes = frame->landed}, .pending = pending, .frame = *frame};
    tutti_pending_raise(pending);
    return tutti_keys_take(link, &link->collnet->channel, piece);
}

int tutti_collnet_expect(struct tutti_link *base, const struct tutti_frame *frame, char *to,
                         atomic_int *pending)
{
    struct plugin_link *link = plugin_of(base);
    struct collnet_step *step = calloc(1, sizeof(*step));
    if (!step)
        return tutti_fail_memory();
    const int rc = collnet_describe(link, &step->result, frame, to, pending);
    STAILQ_INSERT_TAIL(&link->collnet->channel.waiting, &step->result, link);
    return rc;
}

int tutti_collnet_give(struct tutti_link *base, const struct tutti_frame *frame, char *from,
                       const struct tutti_call *call, atomic_int *pending)
{
    struct plugin_link *link = plugin_of(base);
    struct plugin_piece *piece = STAILQ_FIRST(&link->collnet->channel.waiting);
    while (piece->frame.tag != frame->tag)
        piece = STAILQ_NEXT(piece, link);
    struct collnet_step *step = (struct collnet_step *)piece;
    /* Each host has scaled its inputs already. */
    step->collective = (struct plugin_collective){call->kind, call->type,
                                                  call->op < TUTTI_AVG ? call->op : TUTTI_SUM};
    return collnet_describe(link, &step->input, frame, from, pending);
}

/* All members start their steps in the same order. */
static int collnet_push(struct plugin_channel *channel)
{
    struct collnet_step *step;
    while (channel->flights < PLUGIN_REQUESTS &&
           (step = (struct collnet_step *)STAILQ_FIRST(&channel->waiting)) && step->input.key) {
        const int rc =
            tutti_edge_combine(channel->edge, channel->connection, step->collective,
                               step->input.buffer, step->result.buffer, &step->result.request);
        if (rc || !step->result.request)
            return rc;
        tutti_channel_take_off(channel);
    }
    return TUTTI_OK;
}

static int collnet_advance(struct plugin_channel *channel)
{
    struct plugin_piece *piece;
    int rc = collnet_push(channel);
    while (!rc && !(rc = tutti_channel_reap(channel, &piece)) && piece) {
        struct collnet_step *step = (struct collnet_step *)piece;
        tutti_keys_let_go(&step->input);
        tutti_keys_let_go(&step->result);
        tutti_pending_lower(step->input.pending);
        tutti_pending_lower(step->result.pending);
        free(step);
    }
    return rc;
}

int tutti_collnet_poll(struct plugin_collnet *collnet)
{
    if (collnet->failure.status)
        return tutti_now() - collnet->failed_at > PLUGIN_GRACE
                   ? tutti_error_restore(&collnet->failure)
                   : TUTTI_OK;
    const int rc = collnet_advance(&collnet->channel);
    if (rc) {
        tutti_error_save(rc, &collnet->failure);
        collnet->failed_at = tutti_now();
    }
    return TUTTI_OK;
}
