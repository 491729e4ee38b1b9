/* SPDX-License-Identifier: BSD-3-Clause */
/* The sending end of a socket. It is dialled on first use, and never makes its user wait. */
#include "config.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "net/dial.h"
#include "tcp/hub.h"
#include "util/number.h"
#include "util/thread.h"

/* Says whether the whole parcel has gone. */
static bool outlet_write(struct tcp_outlet *outlet, struct tcp_parcel *parcel)
{
    const size_t head = tutti_min(parcel->sent, sizeof(parcel->header));
    const size_t body = parcel->sent - head;
    struct iovec parts[] = {{(char *)&parcel->header + head, sizeof(parcel->header) - head},
                            {parcel->payload ? (char *)parcel->payload + body : NULL,
                             parcel->header.frame.bytes - body}};
    const struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
    const ssize_t sent = sendmsg(outlet->socket.fd, &message, MSG_NOSIGNAL);
    if (sent >= 0)
        parcel->sent += (size_t)sent;
    else if (errno == EPIPE || errno == ECONNRESET)
        tutti_peer_break(outlet->peer, tutti_fail(TUTTI_ERR_REMOTE, "its sockets have closed"));
    else if (errno != EAGAIN && errno != EINTR)
        tutti_peer_break(outlet->peer, tutti_fail_errno("sending"));
    return parcel->sent == sizeof(parcel->header) + parcel->header.frame.bytes;
}

static void outlet_drop_first(struct tcp_outlet *outlet)
{
    struct tcp_parcel *parcel = STAILQ_FIRST(&outlet->parcels);
    STAILQ_REMOVE_HEAD(&outlet->parcels, link);
    free(parcel->copy);
    free(parcel);
}

/* The lane watches an outlet exactly while it has parcels that could go. */
static void outlet_review(struct tcp_outlet *outlet)
{
    while (atomic_load(&outlet->peer->breaking) && !STAILQ_EMPTY(&outlet->parcels))
        outlet_drop_first(outlet);
    const bool wanted = outlet->socket.fd >= 0 && !STAILQ_EMPTY(&outlet->parcels);
    if (wanted == outlet->watched)
        return;
    const int rc = tutti_lane_watch(outlet->lane, wanted ? EPOLL_CTL_ADD : EPOLL_CTL_DEL,
                                    &outlet->socket, EPOLLOUT);
    if (rc)
        tutti_peer_break(outlet->peer, rc);
    outlet->watched = wanted;
    atomic_fetch_add(&tutti_hub.lanes[outlet->lane].watched, wanted ? 1 : -1);
}

static void outlet_drain(struct tcp_outlet *outlet)
{
    struct tcp_parcel *parcel;
    while (outlet->socket.fd >= 0 && (parcel = STAILQ_FIRST(&outlet->parcels)) &&
           outlet_write(outlet, parcel)) {
        if (parcel->pending) {
            atomic_fetch_sub(parcel->pending, 1);
            tutti_bell_ring(parcel->inbox->bell);
        }
        outlet_drop_first(outlet);
        /* A lane's thread turns to its intakes between pieces, as the peer may wait for that. */
        if (outlet->lane > 0)
            break;
    }
    outlet_review(outlet);
}

void tutti_outlet_flush(struct tcp_outlet *outlet)
{
    pthread_mutex_lock(&outlet->lock);
    outlet_drain(outlet);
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
    if (!rc) {
        tutti_socket_tune(fd);
        rc = outlet_introduce(outlet, fd);
    }
    if (rc)
        tutti_peer_break(peer, rc);
    pthread_mutex_lock(&outlet->lock);
    if (!rc && !atomic_load(&peer->cancelled))
        outlet->socket.fd = fd;
    else if (fd >= 0)
        close(fd);
    outlet_drain(outlet);
    pthread_mutex_unlock(&outlet->lock);
    return NULL;
}

static void outlet_start(struct tcp_outlet *outlet)
{
    if (outlet->dialled || atomic_load(&outlet->peer->breaking))
        return;
    const int rc = tutti_thread_start(outlet_dial, outlet, &outlet->dialler);
    if (rc)
        tutti_peer_break(outlet->peer, rc);
    outlet->dialled = !rc;
}

void tutti_outlet_open(struct tcp_outlet *outlet)
{
    pthread_mutex_lock(&outlet->lock);
    outlet_start(outlet);
    pthread_mutex_unlock(&outlet->lock);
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

static void outlet_queue(struct tcp_outlet *outlet, const struct tcp_parcel *given)
{
    struct tcp_parcel *parcel = malloc(sizeof(*parcel));
    if (given->pending)
        atomic_fetch_add(given->pending, 1);
    if (parcel) {
        *parcel = *given;
        STAILQ_INSERT_TAIL(&outlet->parcels, parcel, link);
    }
    /* Part of it may be out already, so the socket is of no use without the rest. */
    if (!parcel || (!parcel->pending && parcel_copy(parcel)))
        tutti_peer_break(outlet->peer, tutti_fail_memory());
    outlet_start(outlet);
    outlet_review(outlet);
}

void tutti_outlet_send(struct tcp_outlet *outlet, struct tcp_parcel *parcel)
{
    pthread_mutex_lock(&outlet->lock);
    const bool ready = outlet->lane == 0 && outlet->socket.fd >= 0 &&
                       STAILQ_EMPTY(&outlet->parcels) && !atomic_load(&outlet->peer->breaking);
    if (!ready || !outlet_write(outlet, parcel))
        outlet_queue(outlet, parcel);
    pthread_mutex_unlock(&outlet->lock);
}

void tutti_outlet_disown(struct tcp_outlet *outlet, const struct tutti_inbox *inbox)
{
    pthread_mutex_lock(&outlet->lock);
    for (struct tcp_parcel *parcel = STAILQ_FIRST(&outlet->parcels); parcel;
         parcel = STAILQ_NEXT(parcel, link)) {
        if (parcel->inbox == inbox && parcel_copy(parcel))
            tutti_peer_break(outlet->peer, TUTTI_ERR_SYSTEM);
    }
    outlet_review(outlet);
    pthread_mutex_unlock(&outlet->lock);
}

void tutti_outlet_close(struct tcp_outlet *outlet)
{
    pthread_mutex_lock(&outlet->lock);
    outlet_drain(outlet);
    while (!STAILQ_EMPTY(&outlet->parcels))
        outlet_drop_first(outlet);
    outlet_review(outlet);
    if (outlet->socket.fd >= 0)
        close(outlet->socket.fd);
    outlet->socket.fd = -1;
    pthread_mutex_unlock(&outlet->lock);
}
