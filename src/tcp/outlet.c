/* SPDX-License-Identifier: BSD-3-Clause */
/* The sending end of a stream. It never makes its user wait. */
#include "config.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "tcp/hub.h"
#include "util/number.h"

/* Short parcels that wait together go in one call. */
enum {
    GATHERED = 16,
    GATHERED_BYTES = 64 * 1024,
};

static size_t parcel_left(const struct tcp_parcel *parcel)
{
    return tutti_parcel_size(parcel) - parcel->sent;
}

static void parcel_describe(struct tcp_parcel *parcel, struct iovec parts[2])
{
    const size_t head = tutti_min(parcel->sent, sizeof(parcel->header));
    const size_t body = parcel->sent - head;
    parts[0] = (struct iovec){(char *)&parcel->header + head, sizeof(parcel->header) - head};
    parts[1] =
        (struct iovec){parcel->payload ? (char *)parcel->payload + (body - parcel->skipped) : NULL,
                       parcel->header.frame.bytes - body};
}

/* A copy is freed without waiting for a receipt. */
static bool parcel_splices(const struct tcp_parcel *parcel)
{
    return tutti_header_wants_receipt(&parcel->header) && parcel->pending;
}

static ssize_t outlet_gather(const struct tcp_outlet *outlet, struct tcp_parcel *first)
{
    struct iovec parts[2 * GATHERED];
    struct msghdr message = {.msg_iov = parts};
    size_t bytes = 0;
    for (struct tcp_parcel *parcel = first;
         parcel && !parcel_splices(parcel) && bytes < GATHERED_BYTES &&
         message.msg_iovlen < 2UL * GATHERED;
         parcel = STAILQ_NEXT(parcel, link), message.msg_iovlen += 2) {
        parcel_describe(parcel, parts + message.msg_iovlen);
        bytes += parcel_left(parcel);
    }
    return sendmsg(outlet->socket.fd, &message, MSG_NOSIGNAL);
}

static ssize_t outlet_splice(const struct tcp_outlet *outlet, struct tcp_parcel *parcel)
{
    struct iovec parts[2];
    parcel_describe(parcel, parts);
    return tutti_splice_send(&tutti_hub.lanes[outlet->lane].pipe, outlet->socket.fd, parts);
}

/*
 * A splice that meets the socket's error midway uses it up, and returns only its count. The socket
 * would then seem to have been closed by a peer that has gone.
 */
static bool outlet_hides_reset(const struct tcp_outlet *outlet, const struct tcp_parcel *spliced)
{
    return spliced->sent > sizeof(spliced->header) && parcel_left(spliced) &&
           poll(&(struct pollfd){outlet->socket.fd, 0, 0}, 1, 0) > 0;
}

/* Writes some of a parcel, and perhaps those behind it. Says whether the socket may have room. */
static bool outlet_write(struct tcp_outlet *outlet, struct tcp_parcel *first)
{
    const bool splices = parcel_splices(first);
    const ssize_t sent = splices ? outlet_splice(outlet, first) : outlet_gather(outlet, first);
    if (sent < 0 && errno != EAGAIN && errno != EINTR)
        tutti_path_fail(outlet, errno);
    size_t bytes = sent < 0 ? 0 : (size_t)sent;
    outlet->backlog.written += bytes;
    for (struct tcp_parcel *parcel = first; parcel && bytes > 0;
         parcel = STAILQ_NEXT(parcel, link)) {
        const size_t taken = tutti_min(bytes, parcel_left(parcel));
        parcel->sent += taken;
        bytes -= taken;
    }
    if (splices && sent > 0 && outlet_hides_reset(outlet, first))
        tutti_path_fail(outlet, ECONNRESET);
    return splices ? sent > 0 : parcel_left(first) == 0;
}

static void outlet_drop_all(struct tcp_outlet *outlet)
{
    tutti_backlog_clear(outlet);
    for (struct tcp_parcel *parcel; (parcel = STAILQ_FIRST(&outlet->parcels)); free(parcel)) {
        STAILQ_REMOVE_HEAD(&outlet->parcels, link);
        free(parcel->copy);
    }
}

static void outlet_watch_for(struct tcp_outlet *outlet, unsigned events)
{
    const int change = (events != 0) - (outlet->watched != 0);
    if (events == outlet->watched)
        return;
    const int operation = change > 0 ? EPOLL_CTL_ADD : change < 0 ? EPOLL_CTL_DEL : EPOLL_CTL_MOD;
    const int rc = tutti_lane_watch(outlet->lane, operation, &outlet->socket, events);
    if (rc)
        tutti_peer_break(outlet->peer, rc);
    outlet->watched = events;
    atomic_fetch_add(&tutti_hub.lanes[outlet->lane].watched, change);
}

static void outlet_watch(struct tcp_outlet *outlet, bool full)
{
    const bool listens = outlet->backlog.awaited && outlet->socket.fd >= 0;
    outlet_watch_for(outlet, (full ? EPOLLOUT : 0) | (listens ? EPOLLIN : 0));
}

static void outlet_make_due(struct tcp_outlet *outlet)
{
    struct tcp_lane *lane = &tutti_hub.lanes[outlet->lane];
    if (atomic_exchange(&outlet->due, true))
        return;
    outlet->next_due = atomic_load(&lane->due);
    /* Pairs with lane_block(): it sees the outlet, or is seen to sleep. */
    while (!atomic_compare_exchange_weak(&lane->due, &outlet->next_due, outlet))
        continue;
    if (atomic_load(&lane->asleep) && atomic_exchange(&lane->asleep, false))
        tutti_lane_kick(outlet->lane);
}

static void outlet_collect(struct tcp_outlet *outlet)
{
    struct tcp_parcels oldest_first = STAILQ_HEAD_INITIALIZER(oldest_first);
    for (struct tcp_parcel *parcel = atomic_exchange(&outlet->fresh, NULL), *next; parcel;
         parcel = next) {
        next = STAILQ_NEXT(parcel, link);
        STAILQ_INSERT_HEAD(&oldest_first, parcel, link);
    }
    STAILQ_CONCAT(&outlet->parcels, &oldest_first);
}

static void outlet_lock(struct tcp_outlet *outlet)
{
    pthread_mutex_lock(&outlet->lock);
    outlet_collect(outlet);
}

/* Writes once, besides a header that goes by itself, and says whether the socket is full. */
static bool outlet_step(struct tcp_outlet *outlet)
{
    struct tcp_parcel *parcel = STAILQ_FIRST(&outlet->parcels);
    bool full = false;
    if (parcel && outlet->socket.fd >= 0 && !atomic_load(&outlet->peer->breaking)) {
        do
            full = !outlet_write(outlet, parcel);
        while (!full && parcel->sent == sizeof(parcel->header) && parcel_left(parcel));
    }
    while ((parcel = STAILQ_FIRST(&outlet->parcels)) && parcel_left(parcel) == 0) {
        STAILQ_REMOVE_HEAD(&outlet->parcels, link);
        tutti_backlog_enter(outlet, parcel);
    }
    if (atomic_load(&outlet->peer->breaking))
        outlet_drop_all(outlet);
    return full && outlet->socket.fd >= 0 && !STAILQ_EMPTY(&outlet->parcels);
}

static bool outlet_drain(struct tcp_outlet *outlet)
{
    bool full;
    do
        full = outlet_step(outlet);
    while (!full && outlet->socket.fd >= 0 && !STAILQ_EMPTY(&outlet->parcels));
    return full;
}

/* The lane turns to its intakes between long pieces, as the peer may be waiting for that. */
static void outlet_proceed(struct tcp_outlet *outlet)
{
    const bool full = outlet_step(outlet);
    outlet_watch(outlet, full);
    if (!STAILQ_EMPTY(&outlet->parcels) && outlet->socket.fd >= 0 && !full)
        outlet_make_due(outlet);
}

void tutti_outlet_flush(struct tcp_outlet *outlet, bool was_due)
{
    if (was_due)
        atomic_store(&outlet->due, false);
    outlet_lock(outlet);
    outlet_proceed(outlet);
    pthread_mutex_unlock(&outlet->lock);
}

void tutti_outlet_serve(struct tcp_outlet *outlet, unsigned events)
{
    outlet_lock(outlet);
    if (events != EPOLLOUT)
        tutti_backlog_collect(outlet);
    outlet_proceed(outlet);
    pthread_mutex_unlock(&outlet->lock);
}

/* A reset tells the intake to wait for another socket. An orderly end would end the stream. */
void tutti_outlet_unplug(struct tcp_outlet *outlet)
{
    if (outlet->socket.fd < 0)
        return;
    outlet_watch_for(outlet, 0);
    setsockopt(outlet->socket.fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0},
               sizeof(struct linger));
    tutti_descriptor_close(&outlet->socket.fd);
}

void tutti_outlet_plug(struct tcp_outlet *outlet, int fd)
{
    outlet->socket.fd = fd;
    outlet_collect(outlet);
    outlet_watch(outlet, outlet_drain(outlet));
}

static struct tcp_parcel *parcel_keep(struct tcp_outlet *outlet, const struct tcp_parcel *given)
{
    struct tcp_parcel *parcel = malloc(sizeof(*parcel));
    if (given->pending)
        atomic_fetch_add(given->pending, 1);
    if (parcel)
        *parcel = *given;
    if (parcel && (parcel->pending || !tutti_parcel_copy(parcel, 0)))
        return parcel;
    /* Part of it may be out already, so the socket is of no use without the rest. */
    tutti_peer_break(outlet->peer, tutti_fail_memory());
    free(parcel);
    return NULL;
}

void tutti_outlet_hand(struct tcp_outlet *outlet, const struct tcp_parcel *given)
{
    struct tcp_parcel *parcel = parcel_keep(outlet, given);
    if (!parcel)
        return;
    STAILQ_NEXT(parcel, link) = atomic_load(&outlet->fresh);
    while (!atomic_compare_exchange_weak(&outlet->fresh, &STAILQ_NEXT(parcel, link), parcel))
        continue;
    tutti_path_open(outlet);
    outlet_make_due(outlet);
}

void tutti_outlet_send(struct tcp_outlet *outlet, const struct tcp_parcel *parcel)
{
    tutti_outlet_hand(outlet, parcel);
    tutti_outlet_flush(outlet, false);
}

static void outlet_disown(struct tcp_outlet *outlet, const struct tcp_parcels *parcels,
                          const struct tutti_inbox *inbox)
{
    for (struct tcp_parcel *parcel = STAILQ_FIRST(parcels); parcel;
         parcel = STAILQ_NEXT(parcel, link)) {
        if (parcel->inbox == inbox && tutti_parcel_copy(parcel, 0))
            tutti_peer_break(outlet->peer, TUTTI_ERR_SYSTEM);
    }
}

void tutti_outlet_disown(struct tcp_outlet *outlet, const struct tutti_inbox *inbox)
{
    outlet_lock(outlet);
    outlet_disown(outlet, &outlet->backlog.parcels, inbox);
    outlet_disown(outlet, &outlet->parcels, inbox);
    pthread_mutex_unlock(&outlet->lock);
}

void tutti_outlet_close(struct tcp_outlet *outlet)
{
    outlet_lock(outlet);
    atomic_store(&outlet->path.recalled, true);
    outlet_drain(outlet);
    outlet_drop_all(outlet);
    outlet_watch_for(outlet, 0);
    tutti_descriptor_close(&outlet->socket.fd);
    pthread_mutex_unlock(&outlet->lock);
}
