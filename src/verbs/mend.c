/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A wire dies of an error, of standing still, or at its other end's word. Its burial ends its queue
 * pair, after which what it has read is final. Once both ends know each other dead, either may
 * start the next generation, and the other follows.
 */
#include "config.h"

#include "net/ledger.h"
#include "util/sync.h"
#include "verbs/parts.h"

/*
 * A NIC may retry for minutes, and Soft-RoCE for ever. This is long enough for one lost packet at
 * the default timeout.
 */
#define STANDING_TIME (5 * TUTTI_SECOND)
/* After this the port is asked, which knows of a cable at once. */
#define DOUBT_TIME (200 * TUTTI_MILLISECOND)
/* A device that has failed may never flush. */
#define FLUSH_TIME (500 * TUTTI_MILLISECOND)
/* Between generations. A wire that does not last this long is taken to be flapping. */
#define SHORTEST_PAUSE (500 * TUTTI_MILLISECOND)
#define LONGEST_PAUSE (8 * TUTTI_SECOND)
#define STEADY_TIME (60 * TUTTI_SECOND)
/* One fault breaks the wires to many peers, and is worth one warning. */
#define WARNING_TIME (10 * TUTTI_SECOND)

static bool mend_has_working_wire(const struct verbs_peer *peer)
{
    bool found = false;
    for (size_t i = 0; i < peer->wire_count; i++)
        found |= peer->wires[i]->mine.state == VERBS_PROVED;
    return found;
}

void tutti_ib_mend_warn(const struct verbs_peer *peer)
{
    struct verbs_link *link = peer->link;
    const uint64_t now = tutti_now();
    if (link->warned && now - link->warned < WARNING_TIME)
        return;
    link->warned = now;
    tutti_warn_about((struct tutti_tags){link->setup.member->id, link->setup.member->rank,
                                         peer->rank, .message = TUTTI_MESSAGE_LINK_BROKE},
                     "%s; going on over %s until it works", tutti_error_text(),
                     mend_has_working_wire(peer) ? "other queue pairs" : "TCP");
}

/* Receives complete in order, so the first that is flushed follows all frames that have come. */
static int mend_flush(struct verbs_wire *wire)
{
    struct ibv_qp_attr error = {.qp_state = IBV_QPS_ERR};
    const bool may_have_frames = wire->peer && wire->life.joined && !wire->life.refusal;
    int rc = TUTTI_OK;
    ibv.modify_qp(wire->qp, &error, IBV_QP_STATE);
    for (const uint64_t since = tutti_now(); may_have_frames; tutti_back_off(since)) {
        const bool late = tutti_now() - since > FLUSH_TIME;
        rc = tutti_ib_traffic_drain(wire->rail->link);
        if (rc || late || wire->life.flushed)
            break;
    }
    return rc;
}

/* Without its loop, a rail cannot say when a write has reached the GPU. */
static void mend_kill_rail(const struct verbs_rail *rail)
{
    const struct verbs_link *link = rail->link;
    for (int rank = 0; rank < link->setup.member->ranks; rank++) {
        const struct verbs_peer *peer = link->peers[rank];
        for (size_t i = 0; peer && i < peer->wire_count; i++) {
            if (peer->wires[i]->rail == rail)
                tutti_ib_wire_kill(peer->wires[i], rail->loop->life.fate);
        }
    }
}

/* A loop is idle between reads, so it would learn of its port's fate only at a new wire's cost. */
static void mend_check_loop(const struct verbs_rail *rail)
{
    struct tutti_gid gid = rail->loop->mine.gid;
    if (tutti_ib_rail_refresh(rail, &gid))
        tutti_ib_wire_kill(rail->loop, tutti_error_text());
    else if (memcmp(&gid, &rail->loop->mine.gid, sizeof(gid)) != 0)
        tutti_ib_wire_kill(rail->loop, "the port's address has changed");
}

static void mend_set_pause(struct verbs_wire *wire)
{
    const bool steady = wire->life.proved && wire->life.died - wire->life.proved > STEADY_TIME;
    wire->pause = steady ? 0 : tutti_min(2 * wire->pause, LONGEST_PAUSE);
    wire->pause = tutti_max(wire->pause, SHORTEST_PAUSE);
}

static int mend_bury_wire(struct verbs_wire *wire)
{
    struct verbs_link *link = wire->rail->link;
    tutti_ib_wire_finish_join(wire, true);
    int rc = wire->qp ? mend_flush(wire) : TUTTI_OK;
    if (wire->qp)
        ibv.destroy_qp(wire->qp);
    wire->qp = NULL;
    wire->life.buried = true;
    /* Its last completions must not pass for those of the next generation. */
    if (!rc)
        rc = tutti_ib_traffic_drain(link);
    mend_set_pause(wire);
    if (wire->peer) {
        wire->peer->told = false;
        tutti_ib_peer_wake(wire->peer);
        if (wire->rail->loop)
            mend_check_loop(wire->rail);
    } else if (link->in_service) {
        mend_kill_rail(wire->rail);
    }
    if (wire->life.proved)
        tutti_ib_detour_expect(link);
    return rc ? rc : tutti_ib_traffic_salvage(wire);
}

int tutti_ib_mend_bury(struct verbs_link *link)
{
    int rc = TUTTI_OK;
    for (struct verbs_wire *wire; !rc && (wire = SLIST_FIRST(&link->fallen));) {
        SLIST_REMOVE_HEAD(&link->fallen, next_fallen);
        rc = mend_bury_wire(wire);
    }
    return rc;
}

/* A peer that has exited or aborted kills wires too, so only one that answers makes it news. */
static int mend_follow_death(struct verbs_wire *wire)
{
    if (wire->life.unreported) {
        tutti_ib_wire_fail(wire);
        tutti_ib_mend_warn(wire->peer);
    }
    tutti_ib_wire_kill(wire,
                       wire->life.proved ? "the peer's end broke" : "the peer found no path back");
    wire->life.unreported = false;
    wire->life.their_state = VERBS_DEAD;
    return tutti_ib_mend_bury(wire->rail->link);
}

int tutti_ib_mend_hear(struct verbs_wire *wire, const struct verbs_end *theirs)
{
    int rc = TUTTI_OK;
    if (theirs->generation > wire->mine.generation + 1 || theirs->gid.rail >= TUTTI_RAILS)
        return tutti_fail(TUTTI_ERR_INTERNAL, "rank %d sent a malformed aside", wire->peer->rank);
    if (theirs->generation > wire->mine.generation) {
        rc = mend_follow_death(wire);
        if (!rc)
            rc = tutti_ib_wire_renew(wire);
    }
    if (rc || theirs->generation < wire->mine.generation)
        return rc;
    if (theirs->state == VERBS_DEAD)
        return mend_follow_death(wire);
    wire->life.their_state = tutti_max(wire->life.their_state, theirs->state);
    tutti_ib_wire_join(wire, theirs);
    tutti_ib_connect_advance(wire);
    return TUTTI_OK;
}

int tutti_ib_mend_inquire(struct verbs_peer *peer, struct verbs_origin origin, bool *arrived)
{
    struct verbs_wire *wire = origin.wire <= peer->wire_count ? peer->wires[origin.wire - 1] : NULL;
    if (!wire || origin.generation > wire->mine.generation)
        return tutti_fail(TUTTI_ERR_INTERNAL, "rank %d sent a malformed detour", peer->rank);
    const bool is_current = origin.generation == wire->mine.generation;
    const int rc = is_current ? mend_follow_death(wire) : TUTTI_OK;
    *arrived = origin.position < (is_current ? wire->read : wire->tallies[origin.generation]);
    return rc;
}

static void mend_check_progress(struct verbs_wire *wire, uint64_t now)
{
    struct verbs_life *life = &wire->life;
    if (wire->completed == wire->posted)
        life->stirred = 0;
    else if (!life->stirred || life->progress != wire->completed)
        life->stirred = tutti_now();
    else if (now > life->stirred + DOUBT_TIME && tutti_ib_rail_check(wire->rail))
        tutti_ib_wire_kill(wire, tutti_error_text());
    else if (now > life->stirred + STANDING_TIME)
        tutti_ib_wire_kill(wire, "no answer");
    life->progress = wire->completed;
}

/* The routes of an earlier round were passed over for good reason. */
static bool mend_is_due(const struct verbs_wire *wire, uint64_t now)
{
    const struct verbs_peer *peer = wire->peer;
    return wire->life.buried && wire->life.their_state == VERBS_DEAD && peer->link->in_service &&
           (wire->has_worked || (peer->proved ? wire->index >= peer->round : peer->hopeless)) &&
           now > wire->life.died + wire->pause && !tutti_ib_rail_check(wire->rail);
}

static int mend_watch_peer(struct verbs_peer *peer, uint64_t now, uint64_t *detours)
{
    int rc = TUTTI_OK;
    for (size_t i = 0; i < peer->wire_count && !rc; i++) {
        struct verbs_wire *wire = peer->wires[i];
        if (tutti_ib_wire_finish_join(wire, false))
            tutti_ib_connect_advance(wire);
        mend_check_progress(wire, now);
        if (mend_is_due(wire, now))
            rc = tutti_ib_wire_renew(wire);
    }
    if ((peer->proved || peer->hopeless) && !mend_has_working_wire(peer)) {
        tutti_ib_detour_expect(peer->link);
        ++*detours;
    }
    if (!peer->told)
        tutti_ib_peer_wake(peer);
    return rc;
}

int tutti_ib_mend_watch(struct verbs_link *link, uint64_t now)
{
    uint64_t detours = 0;
    int rc = TUTTI_OK;
    for (int rank = 0; link->peers && rank < link->setup.member->ranks && !rc; rank++)
        rc = link->peers[rank] ? mend_watch_peer(link->peers[rank], now, &detours) : TUTTI_OK;
    tutti_ledger_set_detours(link->setup.member, detours);
    for (size_t i = 0; i < link->rail_count; i++) {
        if (link->rails[i].loop)
            mend_check_progress(link->rails[i].loop, now);
    }
    return rc;
}
