/* SPDX-License-Identifier: BSD-3-Clause */
/* The link's operations, and its life. */
#include "config.h"

#include <stdlib.h>

#include "plugin/parts.h"

/* A plugin's close may wait for the peer's, and the peer for the farewell that follows a stop. */
#define CLOSING_TIME (500 * TUTTI_MILLISECOND)
#define SLOT_OVERHEAD (sizeof(uint64_t) + sizeof(struct tutti_frame))

enum {
    /* Each peer pins sixteen slots, so a large communicator has short ones. */
    EAGER = 32 * TUTTI_KIB,
    SHORT_EAGER = 8 * TUTTI_KIB,
    MANY_RANKS = 128,
    /* Asking a plugin may cost a system call, so a poll asks for only so many quiet peers. */
    QUIET_PEERS = 8,
    QUIET_POLLS = 256,
    PROOF_BYTES = 256,
};

static int link_post(struct tutti_link *base, const struct tutti_frame *frame, const void *payload,
                     atomic_int *pending)
{
    struct plugin_peer *peer;
    const int rc = tutti_peer_get(plugin_of(base), frame->target, &peer);
    return rc ? rc : tutti_traffic_post(peer, frame, payload, pending);
}

/* The address comes back with the put, and is looked up then. */
static int link_expose(struct tutti_link *, int, char *address, uint32_t,
                       struct tutti_landing *landing)
{
    *landing = (struct tutti_landing){{(uintptr_t)address}};
    return TUTTI_OK;
}

/* The landing has come over the peer's connections, so those are open. */
static int link_put(struct tutti_link *base, const struct tutti_frame *frame, const char *data,
                    const struct tutti_landing *landing, atomic_int *pending)
{
    char *address;
    memcpy((void *)&address, landing, sizeof(address));
    return tutti_traffic_put(plugin_of(base)->peers[frame->target], frame, data, address, pending);
}

static int link_poll(struct tutti_link *base)
{
    struct plugin_link *link = plugin_of(base);
    if (!link->peers)
        return TUTTI_OK;
    const uint64_t period = tutti_divide_up(link->peer_count, QUIET_PEERS);
    uint64_t turn = ++link->polls;
    bool connects = false;
    int rc = link->collnet ? tutti_collnet_poll(link->collnet) : TUTTI_OK;
    for (struct plugin_peer *peer = link->newest; peer && !rc; peer = peer->older, turn++) {
        if (!peer->open && !tutti_peer_open(peer))
            connects |= !peer->failure.status;
        else if (link->polls - peer->stirred < QUIET_POLLS || turn % period == 0)
            rc = tutti_traffic_tend(peer);
    }
    return rc || !connects ? rc : link->setup.tcp->ops->poll(link->setup.tcp);
}

static int link_hear(struct tutti_link *base, const struct tutti_letter *letter)
{
    struct plugin_link *link = plugin_of(base);
    struct plugin_peer *peer;
    if (!link->peers)
        return TUTTI_OK;
    const int rc = tutti_peer_get(link, letter->frame.source, &peer);
    return rc ? rc : tutti_peer_hear(peer, letter);
}

static int link_check(struct tutti_link *base, int rank)
{
    const struct plugin_link *link = plugin_of(base);
    const struct plugin_peer *peer = link->peers ? link->peers[rank] : NULL;
    return peer && peer->failure.status && tutti_now() - peer->failed_at > PLUGIN_GRACE
               ? tutti_fail(TUTTI_ERR_SYSTEM, "%s", peer->failure.text)
               : TUTTI_OK;
}

static int link_revoke(struct plugin_link *link, void *)
{
    tutti_collnet_revoke(link);
    tutti_connect_revoke(link);
    return TUTTI_OK;
}

static int link_close_peers(struct plugin_link *link, void *)
{
    tutti_connect_close(link);
    tutti_collnet_leave(link);
    for (struct plugin_peer *peer; (peer = link->newest); tutti_peer_destroy(peer))
        link->newest = peer->older;
    return TUTTI_OK;
}

static void link_stop(struct tutti_link *base)
{
    struct plugin_link *link = plugin_of(base);
    if (link->peers && link->clerk.running) {
        tutti_clerk_ask(link, link_revoke, NULL);
        tutti_clerk_urge(link, link_close_peers, CLOSING_TIME);
    }
    free(link->peers);
    link->peers = NULL;
}

/*
 * A listener on each device, to which nobody connects. With the first a plugin may allocate GPU
 * memory, and with the last free it. Neither must happen while a kernel waits for the link.
 */
static int link_drop_anchors(struct plugin_link *link, void *)
{
    int rc = TUTTI_OK;
    for (int i = 0; i < link->setup.lane_count && !rc; i++) {
        struct plugin_handles handles = {0};
        rc = tutti_edge_listen(&link->plugin->edge, link->setup.lanes[i]->index, &handles,
                               &link->anchors[i]);
    }
    return rc;
}

static int link_close_plugin(struct plugin_link *link, void *unused)
{
    tutti_collnet_finish(link, unused);
    for (int i = 0; i < link->setup.lane_count; i++)
        tutti_edge_close_listener(&link->plugin->edge, &link->anchors[i]);
    tutti_keys_forget(link);
    tutti_plugin_close(link->plugin);
    return TUTTI_OK;
}

static void link_destroy(struct tutti_link *base)
{
    struct plugin_link *link = plugin_of(base);
    link_stop(base);
    if (link->clerk.running) {
        tutti_clerk_ask(link, link_close_plugin, NULL);
        tutti_clerk_stop(link);
    } else {
        tutti_plugin_close(link->plugin);
    }
    free(link);
}

static const struct tutti_link_ops link_ops = {
    .name = "plugin",
    .post = link_post,
    .expose = link_expose,
    .put = link_put,
    .poll = link_poll,
    .stop = link_stop,
    .destroy = link_destroy,
    .hear = link_hear,
    .check = link_check,
    .enrol = tutti_keys_enrol,
    .dismiss = tutti_keys_dismiss,
    .reaches = tutti_keys_reach,
};

int tutti_plugin_link(struct tutti_plugin *plugin, const struct tutti_plugin_setup *setup,
                      struct tutti_link **linkp)
{
    const uint64_t eager = setup->member->ranks < MANY_RANKS ? EAGER : SHORT_EAGER;
    struct plugin_link *link = malloc(sizeof(*link));
    void *handle;
    if (!link) {
        tutti_plugin_close(plugin);
        return tutti_fail_memory();
    }
    *link = (struct plugin_link){
        .base.ops = &link->ops,
        .ops = link_ops,
        .plugin = plugin,
        .setup = *setup,
        .slot_bytes = (uint32_t)tutti_min(eager + SLOT_OVERHEAD, setup->largest),
        .clerk.turn = PTHREAD_MUTEX_INITIALIZER,
        .peers = calloc((size_t)setup->member->ranks, sizeof(struct plugin_peer *)),
        .lock = PTHREAD_MUTEX_INITIALIZER};
    link->ops.eager = link->slot_bytes - (uint32_t)SLOT_OVERHEAD;
    int rc = link->peers ? tutti_clerk_start(link) : tutti_fail_memory();
    if (!rc)
        rc = tutti_clerk_ask(link, link_drop_anchors, NULL);
    if (!rc)
        rc = tutti_keys_enrol(&link->base, &setup->host, &handle);
    if (rc)
        link_destroy(&link->base);
    else
        *linkp = &link->base;
    return rc;
}

int tutti_plugin_prove(struct tutti_link *base, int rank)
{
    struct plugin_link *link = plugin_of(base);
    const struct tutti_plugin_setup *setup = &link->setup;
    const struct tutti_frame frame = {.comm = setup->comm,
                                      .source = setup->member->rank,
                                      .target = rank,
                                      .kind = TUTTI_FRAME_LANDED,
                                      .landed = PROOF_BYTES};
    struct plugin_peer *peer;
    int rc = tutti_peer_get(link, rank, &peer);
    if (rc)
        return rc;
    if (peer->failure.status)
        return tutti_fail(TUTTI_ERR_SYSTEM, "rank %d cannot be reached: %s", rank,
                          peer->failure.text);
    for (; !rc && peer->open && peer->proofs_sent < setup->lane_count; peer->proofs_sent++) {
        rc = tutti_traffic_put(peer, &frame, setup->host.base + frame.landed, NULL,
                               &peer->proof_pending);
    }
    const bool proved =
        peer->proofs_sent && !peer->proof_pending && peer->proofs_taken == setup->lane_count;
    return rc || proved ? rc : TUTTI_IN_PROGRESS;
}

int tutti_plugin_reach_gpu(struct tutti_link *base, const struct tutti_region *region,
                           void **enrolment)
{
    struct plugin_link *link = plugin_of(base);
    link->reaches_gpu = true;
    link->gpu_base = region->base;
    const int rc = tutti_keys_enrol(base, region, enrolment);
    link->reaches_gpu = !rc;
    return rc;
}
