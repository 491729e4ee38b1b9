/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Finds an outlet its sockets: a first one, another when that is reset or goes unanswered, and a
 * better one when its address answers again. A socket that is only doubted stays in use until a new
 * one has reached the peer, so a peer that is stopped, or a short outage, changes nothing.
 */
#include "config.h"

#include <errno.h>
#include <linux/tcp.h>
#include <poll.h>
#include <stdio.h>

#include "net/dial.h"
#include "net/port.h"
#include "tcp/hub.h"
#include "util/number.h"
#include "util/sync.h"
#include "util/thread.h"

/* The kernel repeats itself several times in this, so it is more than a lost packet. */
#define DOUBT_TIME TUTTI_SECOND
/* Between tries of better addresses. Those that have never worked may well lead nowhere. */
#define SHORTEST_PAUSE TUTTI_SECOND
#define LONGEST_PAUSE (8 * TUTTI_SECOND)
#define IDLE_PAUSE (60 * TUTTI_SECOND)
#define LONGEST_ROUND (2 * TUTTI_SECOND * TUTTI_SIEGE_ROUND)
/* One fault breaks all of a peer's sockets, and is worth one warning. */
#define WARNING_TIME (10 * TUTTI_SECOND)

static int path_fail_gone(void)
{
    return tutti_fail(TUTTI_ERR_REMOTE, "its sockets have closed");
}

static int path_hear(const struct tcp_outlet *outlet, int fd, uint64_t *answer)
{
    for (size_t heard = 0; heard < sizeof(*answer);) {
        if (atomic_load(&outlet->peer->cancelled))
            return TUTTI_IN_PROGRESS;
        poll(&(struct pollfd){fd, POLLIN, 0}, 1, 20);
        const ssize_t got = recv(fd, (char *)answer + heard, sizeof(*answer) - heard, 0);
        if (got == 0)
            return tutti_fail(TUTTI_ERR_REMOTE, "it closed a new connection");
        if (got < 0 && errno != EAGAIN && errno != EINTR)
            return TUTTI_IN_PROGRESS;
        heard += got > 0 ? (size_t)got : 0;
    }
    return *answer == TCP_UNKNOWN_STREAM ? path_fail_gone() : TUTTI_OK;
}

/*
 * Once the answer is here, the peer knows of the socket, and so waits for its end if we exit.
 * TUTTI_IN_PROGRESS if this socket has failed too.
 */
static int path_introduce(struct tcp_outlet *outlet, int fd, uint64_t *answer)
{
    struct {
        struct tcp_header header;
        struct tutti_tcp_card card;
    } hello = {{.frame = {.kind = TCP_INTRODUCTION, .bytes = sizeof(hello.card)},
                .landing = (uint32_t)outlet->lane},
               tutti_hub.card};
    pthread_mutex_lock(&outlet->lock);
    tutti_outlet_unplug(outlet);
    hello.header.frame.number = outlet->path.stream;
    hello.header.frame.tag = ++outlet->path.sockets;
    hello.header.frame.value = outlet->backlog.written;
    pthread_mutex_unlock(&outlet->lock);
    return send(fd, &hello, sizeof(hello), MSG_NOSIGNAL) == sizeof(hello)
               ? path_hear(outlet, fd, answer)
               : TUTTI_IN_PROGRESS;
}

static void path_report(const struct tcp_outlet *outlet, const union tutti_endpoint *next)
{
    const struct tcp_path *path = &outlet->path;
    struct tcp_peer *peer = outlet->peer;
    char texts[2][TUTTI_ENDPOINT_TEXT];
    const char *from = tutti_endpoint_describe(&path->endpoint, texts[0]);
    const char *to = tutti_endpoint_describe(next, texts[1]);
    if (!path->cause && !path->doubted) {
        tutti_log(TUTTI_LOG_NET, "TCP to rank %d has returned from %s to %s", peer->rank, from, to);
        return;
    }
    const uint64_t now = tutti_now();
    pthread_mutex_lock(&peer->lock);
    const bool warns = !peer->warned || now > peer->warned + WARNING_TIME;
    peer->warned = warns ? now : peer->warned;
    pthread_mutex_unlock(&peer->lock);
    tutti_error_describe("TCP to rank %d at %s broke (%s), and has resumed at %s", peer->rank, from,
                         path->cause ? strerror(path->cause) : "no answer", to);
    if (warns)
        tutti_warn(TUTTI_MESSAGE_LINK_BROKE, "%s", tutti_error_text());
    else
        tutti_log(TUTTI_LOG_NET, "%s", tutti_error_text());
}

static void path_postpone(struct tcp_outlet *outlet, uint64_t pause)
{
    struct tcp_path *path = &outlet->path;
    path->returning = false;
    path->pause = pause;
    path->retry = tutti_now() + pause;
    path->retried = outlet->backlog.written;
}

static void path_time(const struct tcp_outlet *outlet, int fd)
{
    struct tcp_info info = {0};
    if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof(info)}) == 0)
        atomic_store(&outlet->peer->round_trip, info.tcpi_min_rtt);
}

/* Takes over the socket. */
static void path_adopt(struct tcp_outlet *outlet, int fd, int place)
{
    struct tcp_path *path = &outlet->path;
    const bool is_first = !path->endpoint.any.sa_family;
    union tutti_endpoint endpoint = path->endpoint;
    getpeername(fd, &endpoint.any, &(socklen_t){sizeof(endpoint)});
    if (!is_first)
        path_report(outlet, &endpoint);
    path_postpone(outlet, is_first ? IDLE_PAUSE : SHORTEST_PAUSE);
    path->endpoint = endpoint;
    path->place = place;
    path->cause = 0;
    path->unanswered = 0;
    path->doubted = false;
    tutti_port_settle(fd);
    path_time(outlet, fd);
    tutti_outlet_plug(outlet, fd);
}

/* Takes over the socket. */
static void path_resume(struct tcp_outlet *outlet, int fd, int place)
{
    struct tcp_peer *peer = outlet->peer;
    uint64_t answer = 0;
    /* Until it is adopted, its end must not pass for that of the stream. */
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    int rc = path_introduce(outlet, fd, &answer);
    pthread_mutex_lock(&outlet->lock);
    const bool wanted = !atomic_load(&peer->cancelled) && !atomic_load(&peer->breaking);
    if (rc != TUTTI_IN_PROGRESS || !wanted)
        setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){0}, sizeof(struct linger));
    if (!rc && wanted)
        rc = tutti_backlog_rewind(outlet, answer);
    if (!rc && wanted)
        path_adopt(outlet, fd, place);
    else
        tutti_descriptor_close(&fd);
    pthread_mutex_unlock(&outlet->lock);
    if (rc && rc != TUTTI_IN_PROGRESS)
        tutti_peer_break(peer, rc);
}

static void path_note_silence(struct tcp_outlet *outlet, struct tutti_siege *siege)
{
    struct tcp_peer *peer = outlet->peer;
    const uint64_t now = tutti_now();
    /* Time for which this process was stopped says nothing of the peer. */
    const uint64_t silence =
        tutti_min(now - siege->silent_since, atomic_load(&outlet->path.silence) + LONGEST_ROUND);
    siege->silent_since = now - silence;
    pthread_mutex_lock(&peer->lock);
    snprintf(peer->trouble, sizeof(peer->trouble), "%s", tutti_error_text());
    pthread_mutex_unlock(&peer->lock);
    atomic_store(&outlet->path.silence, silence);
}

/* Draws the conclusion from a round that found no socket. */
static void path_miss(struct tcp_outlet *outlet, struct tutti_siege *siege, int status)
{
    struct tcp_path *path = &outlet->path;
    if (atomic_load(&path->recalled)) {
        siege->silent_since = 0;
    } else if (siege->before) {
        path_postpone(outlet, tutti_min(2 * path->pause, tutti_max(path->pause, LONGEST_PAUSE)));
        siege->silent_since = 0;
    } else if (status == TUTTI_IN_PROGRESS) {
        path_note_silence(outlet, siege);
    } else {
        const bool had_socket = path->sockets && status == TUTTI_ERR_REMOTE;
        tutti_peer_break(outlet->peer, had_socket ? path_fail_gone() : status);
    }
}

/* Under the outlet's lock, which it gives up for the while. */
static void path_seek(struct tcp_outlet *outlet, struct tutti_siege *siege)
{
    struct tcp_path *path = &outlet->path;
    const struct tutti_tcp_card *card = &outlet->peer->card;
    struct tutti_secret secret = {.guessable = false};
    memcpy(secret.bytes, card->key, sizeof(secret.bytes));
    const struct tutti_dial dial = {.address = &card->address,
                                    .secret = &secret,
                                    .stream = (unsigned)outlet->lane,
                                    .cancelled = &path->recalled,
                                    .siege = siege};
    siege->before = outlet->socket.fd < 0 || path->doubted ? 0 : path->place;
    siege->wary = siege->silent_since || (path->sockets && path->cause != ECONNRESET);
    atomic_store(&path->recalled, false);
    pthread_mutex_unlock(&outlet->lock);
    int fd = -1;
    int rc = tutti_lane_start(outlet->lane);
    if (!rc)
        rc = tutti_dial(&dial, &fd);
    if (!rc) {
        siege->silent_since = 0;
        atomic_store(&path->silence, 0);
        path_resume(outlet, tutti_descriptor_guard(fd), siege->place);
    }
    pthread_mutex_lock(&outlet->lock);
    if (rc)
        path_miss(outlet, siege, rc);
}

static bool path_is_wanting(const struct tcp_outlet *outlet)
{
    return !atomic_load(&outlet->peer->cancelled) && !atomic_load(&outlet->peer->breaking) &&
           (outlet->socket.fd < 0 || outlet->path.doubted || outlet->path.returning);
}

static void *path_run(void *argument)
{
    struct tcp_outlet *outlet = argument;
    struct tcp_peer *peer = outlet->peer;
    struct tutti_siege siege = {0};
    pthread_mutex_lock(&outlet->lock);
    while (path_is_wanting(outlet))
        path_seek(outlet, &siege);
    outlet->path.dialling = false;
    pthread_mutex_unlock(&outlet->lock);
    atomic_fetch_sub(&peer->diallers, 1);
    return NULL;
}

/* Has a thread act on what has changed. */
static void path_stir(struct tcp_outlet *outlet)
{
    atomic_store(&outlet->path.recalled, true);
    if (outlet->path.dialling || !path_is_wanting(outlet))
        return;
    atomic_fetch_add(&outlet->peer->diallers, 1);
    const int rc = tutti_thread_start(path_run, outlet, NULL);
    outlet->path.dialling = !rc;
    if (rc) {
        tutti_peer_break(outlet->peer, rc);
        atomic_fetch_sub(&outlet->peer->diallers, 1);
    }
}

void tutti_path_open(struct tcp_outlet *outlet)
{
    const unsigned bit = 1U << outlet->lane;
    if (atomic_load(&outlet->peer->opened) & bit ||
        atomic_fetch_or(&outlet->peer->opened, bit) & bit)
        return;
    pthread_mutex_lock(&outlet->lock);
    outlet->path.stream = atomic_fetch_add(&tutti_hub.streams, 1);
    path_stir(outlet);
    pthread_mutex_unlock(&outlet->lock);
}

bool tutti_path_is_cut_by(int cause)
{
    return cause == ECONNRESET || cause == ECONNABORTED || cause == ETIMEDOUT ||
           cause == EHOSTDOWN || cause == EHOSTUNREACH || cause == ENETDOWN || cause == ENETUNREACH;
}

/* A process that dies may reset its sockets too. The dial then finds that its door has gone. */
void tutti_path_fail(struct tcp_outlet *outlet, int cause)
{
    if (!tutti_path_is_cut_by(cause)) {
        errno = cause;
        tutti_peer_break(outlet->peer,
                         cause == EPIPE ? path_fail_gone() : tutti_fail_errno("sending"));
        return;
    }
    outlet->path.cause = cause;
    tutti_outlet_unplug(outlet);
    if (!outlet->path.doubted || !outlet->path.dialling)
        path_stir(outlet);
}

void tutti_path_examine(struct tcp_outlet *outlet)
{
    const int fd = outlet->socket.fd;
    int cause = 0;
    if (fd < 0 || poll(&(struct pollfd){fd, POLLRDHUP, 0}, 1, 0) <= 0)
        return;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof(cause)});
    tutti_path_fail(outlet, cause ? cause : EPIPE);
}

/* A peer that is stopped lets its window close, but its kernel still answers each probe of it. */
static bool path_is_unanswered(const struct tcp_outlet *outlet, uint64_t now)
{
    const uint64_t since = outlet->path.unanswered ? outlet->path.unanswered : now;
    struct tcp_info info = {0};
    return outlet->backlog.acknowledged < outlet->backlog.written &&
           getsockopt(outlet->socket.fd, IPPROTO_TCP, TCP_INFO, &info,
                      &(socklen_t){sizeof(info)}) == 0 &&
           (info.tcpi_retransmits || info.tcpi_probes) &&
           info.tcpi_last_ack_recv * TUTTI_MILLISECOND >= now - since;
}

void tutti_path_watch(struct tcp_outlet *outlet, uint64_t now)
{
    struct tcp_path *path = &outlet->path;
    if (outlet->backlog.acknowledged < outlet->backlog.written)
        path_time(outlet, outlet->socket.fd);
    tutti_backlog_update(outlet, now);
    tutti_backlog_watch(outlet, now);
    if (outlet->backlog.acknowledged < outlet->backlog.written)
        tutti_path_examine(outlet);
    if (outlet->socket.fd < 0)
        return;
    if (!path_is_unanswered(outlet, now))
        path->unanswered = 0;
    else if (!path->unanswered)
        path->unanswered = now;
    const bool doubted = path->unanswered && now - path->unanswered >= DOUBT_TIME;
    const bool returns = path->place && !path->dialling && now > path->retry &&
                         outlet->backlog.written != path->retried;
    if (doubted == path->doubted && !returns)
        return;
    path->doubted = doubted;
    path->returning = returns;
    atomic_store(&path->silence, 0);
    path_stir(outlet);
}
