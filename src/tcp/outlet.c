/* SPDX-License-Identifier: BSD-3-Clause */
/* The sending end of a socket. It is dialled on first use, and never makes its user wait. */
#include "config.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "net/dial.h"
#include "tcp/hub.h"
#include "util/number.h"
#include "util/thread.h"

/* Short parcels that wait together go in one call. */
enum {
    GATHERED = 16,
    GATHERED_BYTES = 64 * 1024,
};

static size_t parcel_left(const struct tcp_parcel *parcel)
{
    return sizeof(parcel->header) + parcel->header.frame.bytes - parcel->sent;
}

static void parcel_describe(struct tcp_parcel *parcel, struct iovec parts[2])
{
    const size_t head = tutti_min(parcel->sent, sizeof(parcel->header));
    const size_t body = parcel->sent - head;
    parts[0] = (struct iovec){(char *)&parcel->header + head, sizeof(parcel->header) - head};
    parts[1] = (struct iovec){parcel->payload ? (char *)parcel->payload + body : NULL,
                              parcel->header.frame.bytes - body};
}

/* Writes a parcel and perhaps those behind it. Says whether the first has wholly gone. */
static bool outlet_write(struct tcp_outlet *outlet, struct tcp_parcel *first)
{
    struct iovec parts[2 * GATHERED];
    struct msghdr message = {.msg_iov = parts};
    size_t bytes = 0;
    for (struct tcp_parcel *parcel = first;
         parcel && bytes < GATHERED_BYTES && message.msg_iovlen < 2UL * GATHERED;
         parcel = STAILQ_NEXT(parcel, link), message.msg_iovlen += 2) {
        parcel_describe(parcel, parts + message.msg_iovlen);
        bytes += parcel_left(parcel);
    }
    const ssize_t sent = sendmsg(outlet->socket.fd, &message, MSG_NOSIGNAL);
    if (sent < 0 && (errno == EPIPE || errno == ECONNRESET))
        tutti_peer_break(outlet->peer, tutti_fail(TUTTI_ERR_REMOTE, "its sockets have closed"));
    else if (sent < 0 && errno != EAGAIN && errno != EINTR)
        tutti_peer_break(outlet->peer, tutti_fail_errno("sending"));
    bytes = sent < 0 ? 0 : (size_t)sent;
    for (struct tcp_parcel *parcel = first; parcel && bytes > 0;
         parcel = STAILQ_NEXT(parcel, link)) {
        const size_t taken = tutti_min(bytes, parcel_left(parcel));
        parcel->sent += taken;
        bytes -= taken;
    }
    return parcel_left(first) == 0;
}

static void outlet_drop_first(struct tcp_outlet *outlet)
{
    struct tcp_parcel *parcel = STAILQ_FIRST(&outlet->parcels);
    STAILQ_REMOVE_HEAD(&outlet->parcels, link);
    free(parcel->copy);
    free(parcel);
}

static void outlet_watch(struct tcp_outlet *outlet, bool wanted)
{
    if (wanted == outlet->watched)
        return;
    const int rc = tutti_lane_watch(outlet->lane, wanted ? EPOLL_CTL_ADD : EPOLL_CTL_DEL,
                                    &outlet->socket, EPOLLOUT);
    if (rc)
        tutti_peer_break(outlet->peer, rc);
    outlet->watched = wanted;
    atomic_fetch_add(&tutti_hub.lanes[outlet->lane].watched, wanted ? 1 : -1);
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
    STAILQ_HEAD(, tcp_parcel) oldest_first = STAILQ_HEAD_INITIALIZER(oldest_first);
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

/* Writes once, and says whether the socket is full. */
static bool outlet_step(struct tcp_outlet *outlet)
{
    struct tcp_parcel *parcel = STAILQ_FIRST(&outlet->parcels);
    const bool full = parcel && outlet->socket.fd >= 0 && !atomic_load(&outlet->peer->breaking) &&
                      !outlet_write(outlet, parcel);
    while ((parcel = STAILQ_FIRST(&outlet->parcels)) &&
           (parcel_left(parcel) == 0 || atomic_load(&outlet->peer->breaking))) {
        if (parcel_left(parcel) == 0 && parcel->pending) {
            atomic_fetch_sub(parcel->pending, 1);
            tutti_bell_ring(parcel->inbox->bell);
        }
        outlet_drop_first(outlet);
    }
    return full && parcel;
}

static bool outlet_drain(struct tcp_outlet *outlet)
{
    bool full;
    do
        full = outlet_step(outlet);
    while (!full && outlet->socket.fd >= 0 && !STAILQ_EMPTY(&outlet->parcels));
    return full;
}

void tutti_outlet_flush(struct tcp_outlet *outlet, bool was_due)
{
    if (was_due)
        atomic_store(&outlet->due, false);
    outlet_lock(outlet);
    /* The lane turns to its intakes between long pieces, as the peer may be waiting for that. */
    outlet_watch(outlet, outlet_step(outlet));
    if (!STAILQ_EMPTY(&outlet->parcels) && outlet->socket.fd >= 0 && !outlet->watched)
        outlet_make_due(outlet);
    pthread_mutex_unlock(&outlet->lock);
}

/* Once the answer is here, the peer knows of the socket, and so waits for its end if we exit. */
static int outlet_introduce(const struct tcp_outlet *outlet, int fd)
{
    const struct {
        struct tcp_header header;
        struct tutti_tcp_card card;
    } hello = {{.frame = {.kind = TCP_INTRODUCTION, .bytes = sizeof(hello.card)},
                .landing = (uint32_t)outlet->lane},
               tutti_hub.card};
    char answer;
    ssize_t result = send(fd, &hello, sizeof(hello), MSG_NOSIGNAL);
    while (result > 0 && !atomic_load(&outlet->peer->cancelled)) {
        if (poll(&(struct pollfd){fd, POLLIN, 0}, 1, 20) <= 0)
            continue;
        result = recv(fd, &answer, 1, 0);
        if (result == 1)
            return TUTTI_OK;
    }
    return tutti_fail(TUTTI_ERR_REMOTE, "it closed a new connection");
}

static void *outlet_dial(void *argument)
{
    struct tcp_outlet *outlet = argument;
    struct tcp_peer *peer = outlet->peer;
    struct tutti_secret secret = {.guessable = false};
    memcpy(secret.bytes, peer->card.key, sizeof(secret.bytes));
    const struct tutti_dial dial = {.address = &peer->card.address,
                                    .secret = &secret,
                                    .stream = (unsigned)outlet->lane,
                                    .cancelled = &peer->cancelled};
    int fd = -1;
    int rc = tutti_lane_start(outlet->lane);
    if (!rc)
        rc = tutti_dial(&dial, &fd);
    if (!rc)
        rc = outlet_introduce(outlet, tutti_descriptor_guard(fd));
    if (rc)
        tutti_peer_break(peer, rc);
    outlet_lock(outlet);
    if (!rc && !atomic_load(&peer->cancelled))
        outlet->socket.fd = fd;
    else
        tutti_descriptor_close(&fd);
    outlet_watch(outlet, outlet_drain(outlet));
    pthread_mutex_unlock(&outlet->lock);
    atomic_fetch_sub(&peer->diallers, 1);
    return NULL;
}

void tutti_outlet_open(struct tcp_outlet *outlet)
{
    if (atomic_load(&outlet->dialled) || atomic_exchange(&outlet->dialled, true))
        return;
    atomic_fetch_add(&outlet->peer->diallers, 1);
    const int rc = tutti_thread_start(outlet_dial, outlet, NULL);
    if (rc) {
        tutti_peer_break(outlet->peer, rc);
        atomic_fetch_sub(&outlet->peer->diallers, 1);
    }
}

static int parcel_copy(struct tcp_parcel *parcel)
{
    const size_t bytes = parcel->header.frame.bytes;
    parcel->pending = NULL;
    parcel->inbox = NULL;
    if (bytes == 0)
        return TUTTI_OK;
    parcel->copy = malloc(bytes);
    if (!parcel->copy)
        return tutti_fail_memory();
    parcel->payload = memcpy(parcel->copy, parcel->payload, bytes);
    return TUTTI_OK;
}

static struct tcp_parcel *parcel_keep(struct tcp_outlet *outlet, const struct tcp_parcel *given)
{
    struct tcp_parcel *parcel = malloc(sizeof(*parcel));
    if (given->pending)
        atomic_fetch_add(given->pending, 1);
    if (parcel)
        *parcel = *given;
    if (parcel && (parcel->pending || !parcel_copy(parcel)))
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
    tutti_outlet_open(outlet);
    outlet_make_due(outlet);
}

void tutti_outlet_send(struct tcp_outlet *outlet, const struct tcp_parcel *parcel)
{
    tutti_outlet_hand(outlet, parcel);
    tutti_outlet_flush(outlet, false);
}

void tutti_outlet_disown(struct tcp_outlet *outlet, const struct tutti_inbox *inbox)
{
    outlet_lock(outlet);
    for (struct tcp_parcel *parcel = STAILQ_FIRST(&outlet->parcels); parcel;
         parcel = STAILQ_NEXT(parcel, link)) {
        if (parcel->inbox == inbox && parcel_copy(parcel))
            tutti_peer_break(outlet->peer, TUTTI_ERR_SYSTEM);
    }
    pthread_mutex_unlock(&outlet->lock);
}

void tutti_outlet_close(struct tcp_outlet *outlet)
{
    outlet_lock(outlet);
    outlet_drain(outlet);
    while (!STAILQ_EMPTY(&outlet->parcels))
        outlet_drop_first(outlet);
    outlet_watch(outlet, false);
    tutti_descriptor_close(&outlet->socket.fd);
    pthread_mutex_unlock(&outlet->lock);
}
