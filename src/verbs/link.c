/* SPDX-License-Identifier: BSD-3-Clause */
/* The link's operations, and its life. */
#include "config.h"

#include <stdlib.h>

#include "util/sync.h"
#include "verbs/parts.h"

static_assert(sizeof(struct verbs_landing) == sizeof(struct tutti_landing), "a landing is full");

#define WATCH_TIME (100 * TUTTI_MILLISECOND)

/* The clock is read on only one poll in so many. */
enum {
    WATCH_PERIOD = 8
};

static int link_post(struct tutti_link *base, const struct tutti_frame *frame, const void *payload,
                     atomic_int *pending)
{
    if (frame->bytes > VERBS_EAGER)
        return tutti_fail(TUTTI_ERR_INTERNAL, "a post of %u bytes is too large", frame->bytes);
    struct verbs_parcel *parcel =
        tutti_ib_parcel_create(frame, payload, pending, pending ? 0 : frame->bytes);
    return parcel ? tutti_ib_peer_send(verbs_of(base), parcel) : tutti_fail_memory();
}

static int link_expose(struct tutti_link *base, int, char *address, uint32_t bytes,
                       struct tutti_landing *landing)
{
    struct verbs_landing found = {0};
    const int rc = tutti_ib_enrol_find(verbs_of(base), address, bytes, NULL, &found);
    memcpy(landing, &found, sizeof(found));
    return rc;
}

static int link_put(struct tutti_link *base, const struct tutti_frame *frame, const char *data,
                    const struct tutti_landing *landing, atomic_int *pending)
{
    struct verbs_parcel *parcel = tutti_ib_parcel_create(frame, data, pending, 0);
    if (!parcel)
        return tutti_fail_memory();
    parcel->is_put = true;
    parcel->frame.bytes = 0;
    memcpy(&parcel->landing, landing, sizeof(*landing));
    const int rc = tutti_ib_enrol_find(verbs_of(base), data, frame->landed, parcel->keys, NULL);
    if (!rc)
        return tutti_ib_peer_send(verbs_of(base), parcel);
    free(parcel);
    return rc;
}

static int link_poll(struct tutti_link *base)
{
    struct verbs_link *link = verbs_of(base);
    const uint64_t now = link->polls++ % WATCH_PERIOD ? 0 : tutti_now();
    int rc = tutti_ib_traffic_drain(link);
    if (!rc && now > link->watched + WATCH_TIME)
        rc = tutti_ib_mend_watch(link, link->watched = now);
    if (!rc && !SLIST_EMPTY(&link->fallen))
        rc = tutti_ib_mend_bury(link);
    for (size_t i = 0; link->reaches_gpu && i < link->rail_count; i++)
        tutti_ib_flush_tend(&link->rails[i]);
    if (!rc)
        rc = tutti_ib_peers_tend(link);
    return rc || !link->detours.polls ? rc : tutti_ib_detour_tend(link);
}

static int link_hear(struct tutti_link *base, const struct tutti_letter *letter)
{
    struct verbs_link *link = verbs_of(base);
    struct verbs_peer *peer = NULL;
    if (!link->peers || letter->frame.number != link->setup.attempt)
        return TUTTI_OK;
    const int rc = tutti_ib_peer_get(link, letter->frame.source, &peer);
    if (rc)
        return rc;
    return letter->frame.kind == TUTTI_FRAME_DETOUR ? tutti_ib_detour_hear(peer, letter)
                                                    : tutti_ib_connect_hear(peer, letter);
}

static void link_stop_rail(struct verbs_rail *rail)
{
    tutti_ib_wire_destroy(rail->loop);
    rail->loop = NULL;
    for (struct tutti_letter *letter; (letter = rail->held); free(letter))
        rail->held = letter->next;
}

/* Queue pairs go before keys, so that a late write meets silence and not an access error. */
static void link_stop(struct tutti_link *base)
{
    struct verbs_link *link = verbs_of(base);
    for (int rank = 0; link->peers && rank < link->setup.member->ranks; rank++)
        tutti_ib_peer_destroy(link->peers[rank]);
    free(link->peers);
    link->peers = NULL;
    SLIST_INIT(&link->busy);
    SLIST_INIT(&link->fallen);
    link->detours.polls = 0;
    for (size_t i = 0; i < link->rail_count; i++)
        link_stop_rail(&link->rails[i]);
    for (struct verbs_queue *queue; (queue = SLIST_FIRST(&link->queues)); free(queue)) {
        SLIST_REMOVE_HEAD(&link->queues, link);
        ibv.destroy_cq(queue->cq);
    }
    tutti_ib_enrol_revoke(link);
}

static void link_destroy(struct tutti_link *base)
{
    struct verbs_link *link = verbs_of(base);
    link_stop(base);
    tutti_ib_detour_clear(link);
    tutti_ib_enrol_forget(link);
    for (size_t i = 0; i < link->rail_count; i++)
        tutti_ib_device_close(link->rails[i].device);
    pthread_mutex_destroy(&link->lock);
    free(link->gids);
    free(link);
}

static const struct tutti_link_ops link_ops = {
    .name = "verbs",
    .eager = VERBS_EAGER,
    .post = link_post,
    .expose = link_expose,
    .put = link_put,
    .poll = link_poll,
    .stop = link_stop,
    .destroy = link_destroy,
    .hear = link_hear,
    .vouches = tutti_ib_peer_vouch,
    .enrol = tutti_ib_enrol_add,
    .dismiss = tutti_ib_enrol_dismiss,
    .reaches = tutti_ib_enrol_reaches,
};

static int link_open_rails(struct verbs_link *link, const struct tutti_survey *survey,
                           size_t wanted)
{
    struct tutti_error first = {0};
    for (size_t i = 0; i < survey->count && (i < wanted || !link->rail_count); i++) {
        const struct tutti_ib_port *port = &survey->ports[i];
        const int rc = tutti_ib_rail_open(link, port);
        if (rc && !first.status)
            tutti_error_save(rc, &first);
        if (rc)
            tutti_log(TUTTI_LOG_NET, "%s", tutti_error_text());
        else
            tutti_log(TUTTI_LOG_NET, "rank %d opened %s:%d (%s, %d Gb/s)", link->setup.member->rank,
                      port->device, port->number,
                      link->rails[link->rail_count - 1].best->kind == TUTTI_GID_INFINIBAND
                          ? "InfiniBand"
                          : "RoCE",
                      port->rate);
    }
    const int rc = tutti_error_restore(&first);
    return rc && link->rail_count ? tutti_ib_rail_forgo(link, rc) : rc;
}

int tutti_verbs_create(const struct tutti_verbs_setup *setup, const struct tutti_survey *survey,
                       size_t wanted, struct tutti_link **linkp)
{
    void *handle;
    struct verbs_link *link = calloc(1, sizeof(*link));
    if (!link)
        return tutti_fail_memory();
    link->base.ops = &link_ops;
    link->setup = *setup;
    link->settings = &setup->member->settings;
    STAILQ_INIT(&link->detours.outgoing);
    STAILQ_INIT(&link->detours.incoming);
    pthread_mutex_init(&link->lock, NULL);
    link->gids = calloc(wanted * VERBS_RAIL_GIDS, sizeof(*link->gids));
    link->peers = calloc((size_t)setup->member->ranks, sizeof(struct verbs_peer *));
    int rc =
        link->gids && link->peers ? link_open_rails(link, survey, wanted) : tutti_fail_memory();
    if (!rc)
        rc = tutti_ib_enrol_add(&link->base, &setup->host, &handle);
    if (rc)
        link_destroy(&link->base);
    else
        *linkp = &link->base;
    return rc;
}

const struct tutti_ib_port *tutti_verbs_farthest(struct tutti_link *link)
{
    const struct verbs_link *verbs = verbs_of(link);
    const struct tutti_ib_port *farthest = &verbs->rails[0].port;
    for (size_t i = 1; i < verbs->rail_count; i++) {
        if (verbs->rails[i].port.distance > farthest->distance)
            farthest = &verbs->rails[i].port;
    }
    return farthest;
}
