/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Keeps what an outlet has written until it has arrived. A short payload is copied once it has been
 * written. A longer one stays with its sender for a moment, in which most of it is acknowledged,
 * and only the rest is copied. The acknowledgements are the kernel's own, so nothing is sent here.
 * A spliced payload stays with its sender until its receipt has come.
 */
#include "config.h"

#include <errno.h>
#include <linux/sockios.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "tcp/hub.h"
#include "util/number.h"
#include "util/sync.h"

/* Copying this takes about as long as finding the lane idle and asking the kernel. */
#define SHORT_BYTES (32 * TUTTI_KIB)
/* The acknowledgement of a last segment may be delayed, and loopback has the longest ones. */
#define TAIL_BYTES (128 * TUTTI_KIB)
/* The copies stay few enough for the cache. */
#define UNASKED_BYTES (128 * TUTTI_KIB)
/* A lane that has other work asks only this often. */
#define ASKING_TIME (50 * TUTTI_MICROSECOND)
/* A sender waits no longer than this for a stream that stands still. */
#define STANDING_TIME (2 * TUTTI_MILLISECOND)
/* After this a receipt is overdue. */
#define RECEIPT_TIME (200 * TUTTI_MILLISECOND)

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

/* The seal overtakes what has not been begun, and its sender now waits for that to be written. */
static void backlog_seal(struct tcp_outlet *outlet, struct tcp_parcel *parcel)
{
    struct tcp_parcel *first = STAILQ_FIRST(&outlet->parcels);
    *parcel = (struct tcp_parcel){.header = parcel->header,
                                  .pending = parcel->pending,
                                  .inbox = parcel->inbox,
                                  .departed = parcel->departed};
    parcel->header.frame.kind = TCP_SEAL;
    parcel->header.frame.bytes = 0;
    if (first && first->sent)
        STAILQ_INSERT_AFTER(&outlet->parcels, first, parcel, link);
    else
        STAILQ_INSERT_HEAD(&outlet->parcels, parcel, link);
}

static void backlog_drop_first(struct tcp_outlet *outlet, bool read)
{
    struct tcp_backlog *backlog = &outlet->backlog;
    struct tcp_parcel *parcel = STAILQ_FIRST(&backlog->parcels);
    const bool awaits = tutti_header_wants_receipt(&parcel->header);
    STAILQ_REMOVE_HEAD(&backlog->parcels, link);
    backlog->start += tutti_parcel_size(parcel);
    backlog->awaited -= awaits;
    if (awaits && read && parcel->pending && parcel->header.frame.spare >= TCP_FIRST_SEAL) {
        backlog_seal(outlet, parcel);
        return;
    }
    backlog_release(outlet, parcel, parcel->header.frame.bytes);
    free(parcel->copy);
    free(parcel);
}

/* Forgets what lies before a position, unless it may not have been read and must be. */
static void backlog_acknowledge(struct tcp_outlet *outlet, uint64_t position, bool read)
{
    struct tcp_backlog *backlog = &outlet->backlog;
    backlog->acknowledged = position;
    for (const struct tcp_parcel *first; (first = STAILQ_FIRST(&backlog->parcels)) &&
                                         backlog->start + tutti_parcel_size(first) <= position &&
                                         (read || !tutti_header_wants_receipt(&first->header));)
        backlog_drop_first(outlet, read);
}

void tutti_backlog_collect(struct tcp_outlet *outlet)
{
    struct tcp_backlog *backlog = &outlet->backlog;
    char receipts[64];
    if (!backlog->awaited || outlet->socket.fd < 0)
        return;
    const ssize_t got =
        recv(outlet->socket.fd, receipts, tutti_min(sizeof(receipts), backlog->awaited), 0);
    if (got <= 0) {
        if (got == 0 || (errno != EAGAIN && errno != EINTR))
            tutti_path_fail(outlet, got ? errno : EPIPE);
        return;
    }
    for (const size_t left = backlog->awaited - (size_t)got; backlog->awaited > left;)
        backlog_drop_first(outlet, true);
    backlog->moved = tutti_now();
    backlog_acknowledge(outlet, tutti_max(backlog->acknowledged, backlog->start), false);
}

void tutti_backlog_watch(struct tcp_outlet *outlet, uint64_t now)
{
    struct tcp_backlog *backlog = &outlet->backlog;
    if (!backlog->awaited || now < backlog->moved + RECEIPT_TIME)
        return;
    for (struct tcp_parcel *parcel = STAILQ_FIRST(&backlog->parcels); parcel;
         parcel = STAILQ_NEXT(parcel, link)) {
        if (parcel->pending && atomic_load(parcel->departed))
            backlog_release(outlet, parcel, 0);
    }
    /* Only a path that has something to acknowledge can be seen to have died. */
    if (backlog->acknowledged == backlog->written && STAILQ_EMPTY(&outlet->parcels))
        tutti_outlet_hand(outlet, &(struct tcp_parcel){.header.frame.kind = TCP_BLANK});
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
    backlog_acknowledge(outlet, backlog->written - (uint64_t)queued, false);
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
    if (tutti_header_wants_receipt(&parcel->header)) {
        backlog->awaited++;
        backlog->moved = tutti_now();
        return;
    }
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
        if (tutti_header_wants_receipt(&parcel->header))
            continue;
        const uint64_t queued = tutti_excess(end, backlog->acknowledged);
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
    backlog_acknowledge(outlet, position, true);
    backlog->written = position;
    backlog->awaited = 0;
    STAILQ_CONCAT(&backlog->parcels, &outlet->parcels);
    STAILQ_CONCAT(&outlet->parcels, &backlog->parcels);
    for (struct tcp_parcel *parcel = STAILQ_FIRST(&outlet->parcels); parcel;
         parcel = STAILQ_NEXT(parcel, link))
        parcel->sent = parcel == STAILQ_FIRST(&outlet->parcels) ? position - backlog->start : 0;
    return TUTTI_OK;
}

/*
 * A peer that has read all and then exits may never acknowledge it. One that is still there may yet
 * read what was spliced, so that stays pending.
 */
void tutti_backlog_clear(struct tcp_outlet *outlet)
{
    const struct tcp_peer *peer = outlet->peer;
    tutti_backlog_collect(outlet);
    const bool gone = atomic_load(&peer->broken) && peer->cause.status == TUTTI_ERR_REMOTE;
    for (struct tcp_parcel *first; (first = STAILQ_FIRST(&outlet->backlog.parcels));) {
        if (tutti_header_wants_receipt(&first->header) && !gone)
            first->pending = NULL;
        backlog_drop_first(outlet, false);
    }
    outlet->backlog.acknowledged = outlet->backlog.written;
}
