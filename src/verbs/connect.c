/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Opens connections. Both ranks list the same routes, and make wires for them a round at a time.
 * Each tells the other all that it has whenever that changes, so asides may cross or overtake one
 * another. A wire carries frames once the peer's NIC has acknowledged an empty message on it. If
 * none has after a while, a round is added, and the earlier wires may still succeed.
 */
#include "config.h"

#include <stdlib.h>

#include "util/sync.h"
#include "verbs/parts.h"

#define ROUND_PATIENCE TUTTI_SECOND
/* At the default timeout, a proof that was lost is sent again after 4.3 s. */
#define PROOF_PATIENCE (5 * TUTTI_SECOND)

/* No round starts beyond this, so that the largest still fits an aside. */
enum {
    WIRES_ENOUGH = 512
};

/* An aside's payload. The sender's GIDs follow, then its ends. */
struct connect_news {
    uint32_t lanes;
    uint32_t gids;
    uint64_t ends;
};

static size_t connect_news_size(const struct connect_news *news)
{
    return sizeof(*news) + news->gids * sizeof(struct tutti_gid) +
           news->ends * sizeof(struct verbs_end);
}

static int connect_tell(struct verbs_peer *peer)
{
    const struct verbs_link *link = peer->link;
    const struct connect_news head = {link->settings->ib_queue_pairs, link->gid_count,
                                      peer->wire_count};
    const struct tutti_frame frame = {.comm = link->setup.comm,
                                      .source = link->setup.member->rank,
                                      .target = peer->rank,
                                      .kind = TUTTI_FRAME_ASIDE,
                                      .bytes = connect_news_size(&head),
                                      .number = link->setup.attempt};
    char *payload = malloc(frame.bytes);
    if (!payload)
        return tutti_fail_memory();
    char *at = mempcpy(payload, &head, sizeof(head));
    at = mempcpy(at, link->gids, link->gid_count * sizeof(*link->gids));
    for (size_t i = 0; i < peer->wire_count; i++)
        at = mempcpy(at, &peer->wires[i]->mine, sizeof(struct verbs_end));
    peer->told = true;
    const int rc = link->setup.tcp->ops->post(link->setup.tcp, &frame, payload, NULL);
    free(payload);
    return rc;
}

static int connect_side(const struct verbs_peer *peer)
{
    return peer->link->setup.member->rank > peer->rank;
}

static int connect_learn(struct verbs_peer *peer, const struct connect_news *news, const char *gids)
{
    const struct verbs_link *link = peer->link;
    const int side = connect_side(peer);
    const struct tutti_gid *lists[2];
    size_t counts[2];
    if (!(peer->gids = calloc(news->gids, sizeof(*peer->gids))))
        return tutti_fail_memory();
    memcpy(peer->gids, gids, news->gids * sizeof(*peer->gids));
    peer->lanes = tutti_max(news->lanes, link->settings->ib_queue_pairs);
    lists[side] = link->gids;
    counts[side] = link->gid_count;
    lists[!side] = peer->gids;
    counts[!side] = news->gids;
    return tutti_ib_routes_list(lists, counts, &peer->routes);
}

static bool connect_can_extend(const struct verbs_peer *peer)
{
    return peer->routes.tried < peer->routes.count && peer->wire_count < WIRES_ENOUGH;
}

/* Neighbouring wires take different routes, so that the pieces of a small put do too. */
static int connect_extend(struct verbs_peer *peer)
{
    const struct tutti_ib_route *round = peer->routes.all + peer->routes.tried;
    const size_t routes = tutti_ib_routes_next(&peer->routes);
    const size_t added = routes * peer->lanes;
    const int side = connect_side(peer);
    struct verbs_wire **wires =
        realloc(peer->wires, (peer->wire_count + added) * sizeof(struct verbs_wire *));
    if (!wires)
        return tutti_fail_memory();
    peer->wires = wires;
    peer->round = peer->wire_count;
    peer->told = false;
    for (size_t i = 0; i < added; i++) {
        const struct tutti_ib_route *route = &round[i % routes];
        const int rc = tutti_ib_wire_create(peer->link, peer, route->ends[side], route->ends[!side],
                                            &wires[peer->wire_count]);
        if (rc)
            return rc;
        peer->wire_count++;
    }
    return TUTTI_OK;
}

/* A packet that came before the other end was joined would cost a whole timeout. */
void tutti_ib_connect_advance(struct verbs_wire *wire)
{
    if (wire->mine.state != VERBS_JOINED || wire->life.their_state == VERBS_NEW)
        return;
    wire->mine.state = VERBS_PROVING;
    wire->peer->since = tutti_now();
    tutti_ib_traffic_signal(wire, IBV_WR_RDMA_WRITE_WITH_IMM);
}

int tutti_ib_connect_hear(struct verbs_peer *peer, const struct tutti_letter *letter)
{
    struct connect_news news = {0};
    memcpy(&news, letter->payload, tutti_min(sizeof(news), letter->frame.bytes));
    if (!news.gids || letter->frame.bytes != connect_news_size(&news))
        return tutti_fail(TUTTI_ERR_INTERNAL, "rank %d sent a malformed aside", peer->rank);
    const char *gids = letter->payload + sizeof(news);
    const char *ends = gids + news.gids * sizeof(struct tutti_gid);
    int rc = peer->gids ? TUTTI_OK : connect_learn(peer, &news, gids);
    while (!rc && peer->wire_count < tutti_max(news.ends, 1) && connect_can_extend(peer))
        rc = connect_extend(peer);
    for (size_t i = 0; !rc && i < tutti_min(news.ends, peer->wire_count); i++) {
        struct verbs_end theirs;
        memcpy(&theirs, ends + i * sizeof(theirs), sizeof(theirs));
        rc = tutti_ib_mend_hear(peer->wires[i], &theirs);
    }
    return !rc && !peer->told ? connect_tell(peer) : rc;
}

/* The first wire, from an index on, whose state is in a range. */
static const struct verbs_wire *connect_find(const struct verbs_peer *peer, size_t first,
                                             enum verbs_state lowest, enum verbs_state highest)
{
    for (size_t i = first; i < peer->wire_count; i++) {
        if (peer->wires[i]->mine.state >= lowest && peer->wires[i]->mine.state <= highest)
            return peer->wires[i];
    }
    return NULL;
}

/* Time counts only against the peer's NIC: the peer itself may be as late as it likes. */
static bool connect_is_overdue(const struct verbs_peer *peer, uint64_t patience)
{
    return peer->gids && !connect_find(peer, peer->round, VERBS_NEW, VERBS_JOINED) &&
           (!connect_find(peer, peer->round, VERBS_PROVING, VERBS_PROVING) ||
            tutti_now() - peer->since > patience);
}

int tutti_ib_connect_seek(struct verbs_peer *peer)
{
    if (!peer->told)
        return connect_tell(peer);
    if (peer->proved || !connect_can_extend(peer) || !connect_is_overdue(peer, ROUND_PATIENCE))
        return TUTTI_OK;
    const int rc = connect_extend(peer);
    return rc ? rc : connect_tell(peer);
}

static int connect_fail(const struct verbs_peer *peer)
{
    if (!peer->wire_count)
        return tutti_fail(TUTTI_ERR_REMOTE,
                          "the RDMA ports of ranks %d and %d have no kind of address in common",
                          peer->link->setup.member->rank, peer->rank);
    const int rc = tutti_ib_wire_fail(peer->wires[0]);
    if (peer->routes.tried == 1)
        return rc;
    return tutti_fail(rc, "%s; so did %zu other pairs of addresses", tutti_error_text(),
                      peer->routes.tried - 1);
}

/* Fails if no wire works and none can be added. */
static int connect_check(const struct verbs_peer *peer)
{
    if (!peer->gids || connect_find(peer, 0, VERBS_NEW, VERBS_PROVED) ||
        (!peer->proved && connect_can_extend(peer)))
        return TUTTI_OK;
    return connect_fail(peer);
}

bool tutti_ib_connect_is_lost(struct verbs_peer *peer)
{
    if (connect_find(peer, 0, VERBS_PROVED, VERBS_PROVED))
        return false;
    if (!peer->proved && !peer->hopeless && connect_check(peer)) {
        peer->hopeless = true;
        tutti_ib_mend_warn(peer);
    }
    return peer->proved || peer->hopeless;
}

/* Rails that fail while others of their round work cost bandwidth. One side says so. */
static int connect_report_losses(const struct verbs_peer *peer)
{
    const struct verbs_wire *lost = connect_find(peer, peer->round, VERBS_DEAD, VERBS_DEAD);
    if (!lost)
        lost = connect_find(peer, peer->round, VERBS_PROVING, VERBS_PROVING);
    if (!lost || (connect_side(peer) && !peer->link->settings->strict) ||
        !connect_find(peer, peer->round, VERBS_PROVED, VERBS_PROVED))
        return TUTTI_OK;
    return tutti_ib_rail_forgo(peer->link, tutti_ib_wire_fail(lost));
}

int tutti_verbs_prove(struct tutti_link *link, int peer)
{
    struct verbs_peer *other = NULL;
    int rc = tutti_ib_peer_get(verbs_of(link), peer, &other);
    if (!rc)
        rc = tutti_ib_connect_seek(other);
    if (!rc)
        rc = connect_check(other);
    if (rc)
        return rc;
    if (!other->proved)
        return !connect_can_extend(other) && connect_find(other, 0, VERBS_PROVING, VERBS_PROVING) &&
                       tutti_now() - other->since > PROOF_PATIENCE
                   ? connect_fail(other)
                   : TUTTI_IN_PROGRESS;
    /* The peer's own proof shows that it has heard all that it needs. */
    if (!other->greeted || (connect_find(other, other->round, VERBS_PROVING, VERBS_PROVING) &&
                            tutti_now() - other->since <= PROOF_PATIENCE))
        return TUTTI_IN_PROGRESS;
    return connect_report_losses(other);
}
