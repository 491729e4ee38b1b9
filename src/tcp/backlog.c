/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Keeps what an outlet has written until it has arrived. A short payload is copied once it has been
 * written. A longer one stays with its sender for a moment, in which most of it is acknowledged,
 * and only the rest is copied. The acknowledgements are the kernel's own, so nothing is sent here.
 */
#include "config.h"

#include <linux/sockios.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include "tcp/hub.h"
#include "util/number.h"
#include "util/sync.h"

/* Copying this takes about as long as asking the kernel. */
#define SHORT_BYTES (16 * TUTTI_KIB)
/* The acknowledgement of a last segment may be delayed, and loopback has the longest ones. */
#define TAIL_BYTES (128 * TUTTI_KIB)
/* The copies stay few enough for the cache. */
#define UNASKED_BYTES (128 * TUTTI_KIB)
/* A lane that has other work asks only this often. */
#define ASKING_TIME (50 * TUTTI_MICROSECOND)
/* A sender waits no longer than this for a stream that stands still. */
#define STANDING_TIME (2 * TUTTI_MILLISECOND)

int tutti_parcel_copy(struct tcp_parcel *parcel, size_t skipped)
{
    const size_t bytes = parcel->header.frame.bytes - skipped;
    parcel->pending = NULL;
    parcel->inbox = NULL;
    if (bytes == 0)
        return TUTTI_OK;
    parcel->copy = malloc(bytes);
    if (!parcel->copy)
        return tutti_fail_memory();
    parcel->payload = memcpy(parcel->copy, parcel->payload + skipped, bytes);
    parcel->skipped = skipped;
    return TUTTI_OK;
}

static void backlog_release(struct tcp_outlet *outlet, struct tcp_parcel *parcel, size_t skipped)
{
    atomic_int *pending = parcel->pending;
    const struct tutti_inbox *inbox = parcel->inbox;
    if (!pending)
        return;
    if (tutti_parcel_copy(parcel, skipped))
        tutti_peer_break(outlet->peer, TUTTI_ERR_SYSTEM);
    atomic_fetch_sub(pending, 1);
    tutti_bell_ring(inbox->bell);
}

static void backlog_drop_first(struct tcp_outlet *outlet)
{
    struct tcp_backlog *backlog = &outlet->backlog;
    struct tcp_parcel *parcel = STAILQ_FIRST(&backlog->parcels);
    STAILQ_REMOVE_HEAD(&backlog->parcels, link);
    backlog->start += tutti_parcel_size(parcel);
    backlog_release(outlet, parcel, parcel->header.frame.bytes);
    free(parcel->copy);
    free(parcel);
}

static void backlog_acknowledge(struct tcp_outlet *outlet, uint64_t position)
{
    struct tcp_backlog *backlog = &outlet->backlog;
    backlog->acknowledged = position;
    while (!STAILQ_EMPTY(&backlog->parcels) &&
           backlog->start + tutti_parcel_size(STAILQ_FIRST(&backlog->parcels)) <= position)
        backlog_drop_first(outlet);
}

void tutti_backlog_update(struct tcp_outlet *outlet, uint64_t now)
{
    struct tcp_backlog *backlog = &outlet->backlog;
    int queued;
    backlog->asked = now;
    backlog->unasked = 0;
    if (backlog->acknowledged == backlog->written || outlet->socket.fd < 0 ||
        ioctl(outlet->socket.fd, SIOCOUTQ, &queued) != 0 ||
        (uint64_t)queued >= backlog->written - backlog->acknowledged)
        return;
    backlog->moved = now;
    backlog_acknowledge(outlet, backlog->written - (uint64_t)queued);
}

static void backlog_enlist(struct tcp_lane *lane, struct tcp_outlet *outlet)
{
    outlet->backlog.next = atomic_load(&lane->unsettled);
    while (!atomic_compare_exchange_weak(&lane->unsettled, &outlet->backlog.next, outlet))
        continue;
}

void tutti_backlog_enter(struct tcp_outlet *outlet, struct tcp_parcel *parcel)
{
    struct tcp_backlog *backlog = &outlet->backlog;
    struct tcp_lane *lane = &tutti_hub.lanes[outlet->lane];
    STAILQ_INSERT_TAIL(&backlog->parcels, parcel, link);
    backlog->unasked += sizeof(*parcel) + parcel->header.frame.bytes;
    if (parcel->header.frame.bytes <= SHORT_BYTES)
        backlog_release(outlet, parcel, 0);
    if (parcel->pending && !backlog->borrows) {
        backlog->borrows = true;
        backlog->asked = backlog->moved = tutti_now();
    }
    if (backlog->listed || (!backlog->borrows && backlog->unasked < UNASKED_BYTES))
        return;
    backlog->listed = true;
    backlog_enlist(lane, outlet);
    /* Pairs with lane_block(): it sees the count, or is seen to sleep or to serve a dozer. */
    if (atomic_fetch_add(&lane->unsettled_count, 1) == 0 &&
        (outlet->lane ? atomic_exchange(&lane->asleep, false) : atomic_load(&tutti_hub.dozers)))
        tutti_lane_kick(outlet->lane);
}

/* Lets go of the senders that should wait no longer. Only that of a put waits for the network. */
static void backlog_return(struct tcp_outlet *outlet, bool idle, uint64_t now)
{
    struct tcp_backlog *backlog = &outlet->backlog;
    const bool stands = now > backlog->moved + STANDING_TIME;
    uint64_t end = backlog->start;
    backlog->borrows = false;
    for (struct tcp_parcel *parcel = STAILQ_FIRST(&backlog->parcels); parcel;
         parcel = STAILQ_NEXT(parcel, link)) {
        const struct tutti_frame *frame = &parcel->header.frame;
        end += tutti_parcel_size(parcel);
        const uint64_t queued = end - backlog->acknowledged;
        if (stands || (idle && (frame->kind != TUTTI_FRAME_LANDED || queued <= TAIL_BYTES)))
            backlog_release(outlet, parcel, tutti_excess(frame->bytes, queued));
        backlog->borrows |= parcel->pending != NULL;
    }
}

bool tutti_backlogs_settle(struct tcp_lane *lane, bool idle)
{
    const uint64_t now = tutti_now();
    bool settled = false;
    for (struct tcp_outlet *outlet = atomic_exchange(&lane->unsettled, NULL), *next; outlet;
         outlet = next) {
        struct tcp_backlog *backlog = &outlet->backlog;
        pthread_mutex_lock(&outlet->lock);
        next = backlog->next;
        const bool asks = idle || now > backlog->asked + ASKING_TIME;
        if (asks) {
            tutti_backlog_update(outlet, now);
            backlog_return(outlet, idle, now);
        }
        backlog->listed = !asks || backlog->borrows;
        settled |= !backlog->listed;
        if (backlog->listed)
            backlog_enlist(lane, outlet);
        else
            atomic_fetch_sub(&lane->unsettled_count, 1);
        pthread_mutex_unlock(&outlet->lock);
    }
    return settled;
}

int tutti_backlog_rewind(struct tcp_outlet *outlet, uint64_t position)
{
    struct tcp_backlog *backlog = &outlet->backlog;
    if (position < backlog->acknowledged || position > backlog->written)
        return tutti_fail(TUTTI_ERR_SYSTEM,
                          "its connection broke, and something on the way had acknowledged bytes "
                          "that never arrived");
    backlog_acknowledge(outlet, position);
    backlog->written = position;
    STAILQ_CONCAT(&backlog->parcels, &outlet->parcels);
    STAILQ_CONCAT(&outlet->parcels, &backlog->parcels);
    for (struct tcp_parcel *parcel = STAILQ_FIRST(&outlet->parcels); parcel;
         parcel = STAILQ_NEXT(parcel, link))
        parcel->sent = parcel == STAILQ_FIRST(&outlet->parcels) ? position - backlog->start : 0;
    return TUTTI_OK;
}

/* A peer that has read all and then exits may never acknowledge it. */
void tutti_backlog_clear(struct tcp_outlet *outlet)
{
    while (!STAILQ_EMPTY(&outlet->backlog.parcels))
        backlog_drop_first(outlet);
    outlet->backlog.acknowledged = outlet->backlog.written;
}
