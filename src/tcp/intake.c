/* SPDX-License-Identifier: BSD-3-Clause */
/* The receiving end of a stream. Every frame has a place to go, so none holds up others for long.
 */
#include "config.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "net/roster.h"
#include "tcp/hub.h"
#include "util/number.h"
#include "util/sync.h"

/* Longer than a rank takes from one small call to the next. */
#define PARKING_TIME (200 * TUTTI_MICROSECOND)

enum {
    /* After a long frame another is likely, whose payload should not be copied twice. */
    SHORT_LOOK = 256,
    /* Linux acknowledges a shorter segment only when a read has emptied the socket. */
    TINY_BYTES = 536,
    /* Short frames between two requests for fewer acknowledgements. */
    CALMING_PERIOD = 64,
};

void tutti_intake_admit(void *, int fd)
{
    struct tcp_intake *intake = calloc(1, sizeof(*intake));
    if (!intake) {
        close(fd);
        return;
    }
    intake->socket.fd = tutti_descriptor_guard(fd);
    /* Lane 0's thread watches its sockets until this one is introduced. */
    atomic_fetch_add(&tutti_hub.dozers, 1);
    intake->next_arrival = atomic_load(&tutti_hub.arrivals);
    while (!atomic_compare_exchange_weak(&tutti_hub.arrivals, &intake->next_arrival, intake))
        continue;
    tutti_lane_kick(0);
}

/* The sender may be done, and so never notice. It is for this process's ranks to fail. */
static bool intake_lose(const struct tcp_intake *intake, const char *why)
{
    for (struct tcp_link *link = LIST_FIRST(&tutti_hub.links); link; link = LIST_NEXT(link, link))
        tutti_link_lose(link, &intake->card, why);
    return false;
}

/* A socket that cannot be watched ends, which tells its sender. */
static void intake_plug(struct tcp_intake *intake, int fd)
{
    intake->socket.fd = fd;
    intake->reset = false;
    tutti_hub.lanes[intake->lane].intake_count++;
    if (!tutti_lane_watch(intake->lane, EPOLL_CTL_ADD, &intake->socket, EPOLLIN))
        return;
    shutdown(intake->socket.fd, SHUT_RDWR);
    intake_lose(intake, "epoll cannot watch its socket");
}

/* Returns the socket, which may be -1. */
static int intake_unplug(struct tcp_intake *intake)
{
    const int fd = intake->socket.fd;
    if (fd >= 0) {
        tutti_hub.lanes[intake->lane].intake_count--;
        tutti_lane_watch(intake->lane, EPOLL_CTL_DEL, &intake->socket, 0);
    }
    intake->socket.fd = -1;
    return fd;
}

static void intake_hang_up(struct tcp_intake *intake)
{
    tutti_descriptor_close(&(int){intake_unplug(intake)});
}

void tutti_intake_adopt(void)
{
    if (!atomic_load_explicit(&tutti_hub.arrivals, memory_order_relaxed))
        return;
    for (struct tcp_intake *in = atomic_exchange(&tutti_hub.arrivals, NULL); in;
         in = in->next_arrival) {
        LIST_INSERT_HEAD(&tutti_hub.lanes[0].intakes, in, link);
        intake_plug(in, in->socket.fd);
    }
}

void tutti_intake_disown(struct tcp_intake *intake)
{
    free(intake->letter);
    intake->letter = NULL;
    intake->owner = NULL;
    intake->to = NULL;
}

void tutti_intake_close(struct tcp_intake *intake)
{
    if (!intake->introduced)
        atomic_fetch_sub(&tutti_hub.dozers, 1);
    intake_hang_up(intake);
    LIST_REMOVE(intake, link);
    free(intake->letter);
    free(intake);
}

/* Tells a rank that waits for one that has failed or ended. */
static void intake_answer(const struct tcp_intake *intake, const struct tcp_link *link)
{
    const struct tutti_frame *probe = &intake->header.frame;
    struct tcp_peer *peer = tutti_peer_find(&intake->card, false, probe->source);
    struct tcp_parcel parcel = {.header.frame = {.comm = probe->comm,
                                                 .source = probe->target,
                                                 .target = probe->source,
                                                 .kind = TUTTI_FRAME_FAREWELL,
                                                 .bytes = link ? (uint32_t)strlen(link->cause) : 0,
                                                 .value = link ? link->presence : TUTTI_DESTROYED},
                                .payload = link ? link->cause : NULL};
    if (peer)
        tutti_outlet_send(&peer->outlets[0], &parcel);
}

static void intake_deliver(const struct tcp_intake *intake, struct tcp_link *link,
                           struct tutti_letter *letter)
{
    letter->frame.spare = intake->header.offset;
    tutti_inbox_deliver(link->inbox, letter);
}

static bool intake_unseal(const struct tcp_intake *intake, struct tcp_link *link)
{
    struct tutti_letter *letter = tutti_landing_unseal(link, &intake->header.frame);
    if (letter)
        intake_deliver(intake, link, letter);
    return letter || intake_lose(intake, "it makes no sense");
}

/*
 * Linux acknowledges every read from a socket that only receives, but every other segment where it
 * expects replies to take that along. It stops expecting those after each pause.
 */
static void intake_calm(struct tcp_intake *intake)
{
    if (!intake->bulky && intake->short_frames++ % CALMING_PERIOD == 0)
        setsockopt(intake->socket.fd, IPPROTO_TCP, TCP_QUICKACK, &(int){0}, sizeof(int));
}

/* Finds the payload's place. Says whether the socket is still of use. */
static bool intake_begin(struct tcp_intake *intake)
{
    struct tutti_frame frame = intake->header.frame;
    struct tcp_link *link = tutti_link_find(&frame);
    intake->left = frame.bytes;
    intake->bulky = frame.bytes > sizeof(intake->buffer);
    intake_calm(intake);
    if (frame.kind == TUTTI_FRAME_PROBE && intake->lane == 0 && (!link || link->presence))
        intake_answer(intake, link);
    if (!link || link->stopped)
        return true;
    if (frame.kind == TCP_SEAL)
        return intake_unseal(intake, link);
    if (frame.kind == TUTTI_FRAME_FAREWELL && (unsigned)frame.source < (unsigned)link->ranks)
        atomic_store(&link->departed[frame.source], true);
    if (frame.kind == TUTTI_FRAME_LANDED ||
        (frame.kind == TUTTI_FRAME_EAGER && tutti_frame_is_expected(&frame)))
        intake->to = tutti_landing_claim(link, &intake->header);
    if (!intake->to && (frame.kind == TUTTI_FRAME_LANDED || frame.bytes > TCP_EAGER))
        return intake_lose(intake, "it makes no sense");
    frame.bytes = intake->to ? 0 : frame.bytes;
    intake->owner = link;
    intake->letter = tutti_letter_create(&frame);
    if (intake->letter && !intake->to)
        intake->to = intake->letter->payload;
    return intake->letter || intake_lose(intake, "out of host memory");
}

/* Says whether the stream is still of use. A new socket's answer stands in for lost receipts. */
static bool intake_confirm(struct tcp_intake *intake)
{
    if (intake->emptying || intake->reset || send(intake->socket.fd, "", 1, MSG_NOSIGNAL) == 1)
        return true;
    intake->reset = errno == EPIPE || tutti_path_is_cut_by(errno);
    return intake->reset || intake_lose(intake, strerror(errno));
}

/* The receipt goes first, since the rank may exit once it has its letter. */
static bool intake_advance(struct tcp_intake *intake, size_t bytes)
{
    intake->left -= bytes;
    if (intake->to)
        intake->to += bytes;
    if (intake->left > 0)
        return true;
    if (tutti_header_wants_receipt(&intake->header) && !intake_confirm(intake))
        return false;
    if (intake->letter && intake->header.frame.spare >= TCP_FIRST_SEAL)
        tutti_landing_hold(intake->owner, intake->letter);
    else if (intake->letter)
        intake_deliver(intake, intake->owner, intake->letter);
    intake->letter = NULL;
    tutti_intake_disown(intake);
    return true;
}

/*
 * A message that comes just before its receive is better left in the socket for a moment than
 * copied twice. Once one has waited in vain, none waits until the receiver has caught up.
 */
static bool intake_parks(struct tcp_intake *intake)
{
    const struct tutti_frame *frame = &intake->header.frame;
    if (frame->kind != TUTTI_FRAME_EAGER || !tutti_frame_is_expected(frame) || intake->emptying)
        return false;
    struct tcp_link *link = tutti_link_find(frame);
    if (!link || link->stopped || tutti_landing_claim(link, &intake->header)) {
        intake->early = 0;
        return false;
    }
    const uint64_t now = tutti_now();
    if (!intake->early)
        intake->early = now;
    return now - intake->early < PARKING_TIME;
}

static bool intake_parse(struct tcp_intake *intake)
{
    size_t at = 0;
    while (intake->buffered - at >= (intake->left ? 1 : sizeof(intake->header))) {
        if (!intake->left) {
            memcpy(&intake->header, intake->buffer + at, sizeof(intake->header));
            intake->parked = intake->buffered - at <= intake->peeked && intake_parks(intake);
            if (intake->parked) {
                intake->peeked -= intake->buffered - at;
                intake->buffered = 0;
                return true;
            }
            at += sizeof(intake->header);
            if (!intake_begin(intake))
                return false;
        }
        const size_t bytes = tutti_min(intake->left, intake->buffered - at);
        if (intake->to)
            memcpy(intake->to, intake->buffer + at, bytes);
        at += bytes;
        if (!intake_advance(intake, bytes))
            return false;
    }
    intake->buffered -= at;
    memmove(intake->buffer, intake->buffer + at, intake->buffered);
    return true;
}

/*
 * A read also sends the acknowledgement, which takes longer than a short frame's whole handling. So
 * the start of a frame is only peeked at, and is taken off the socket at the next look. But a lane
 * that has no time to spare would get there only after the next frame, which the kernel then holds
 * up to acknowledge both.
 */
static bool intake_peeks(const struct tcp_intake *intake)
{
    return intake->introduced && (tutti_hub.lanes[intake->lane].has_waited || intake->bulky ||
                                  sizeof(intake->header) + intake->header.frame.bytes < TINY_BYTES);
}

static ssize_t intake_receive(struct tcp_intake *intake, size_t direct)
{
    const int fd = intake->socket.fd;
    char *room = intake->buffer + intake->buffered;
    if (direct)
        return recv(fd, intake->to, direct, 0);
    const bool peeks = intake_peeks(intake);
    const size_t look = intake->bulky && !intake->left ? SHORT_LOOK : sizeof(intake->buffer);
    const ssize_t got = recv(fd, room, look - intake->buffered, peeks ? MSG_PEEK : 0);
    intake->peeked = peeks && got > 0 ? (size_t)got : 0;
    return got;
}

/* Says whether the stream is still of use. */
static bool intake_discard(struct tcp_intake *intake)
{
    const size_t bytes = intake->peeked;
    intake->peeked = 0;
    intake->received += bytes;
    return !bytes || recv(intake->socket.fd, intake->buffer, bytes, MSG_TRUNC) == (ssize_t)bytes ||
           intake_lose(intake, strerror(errno));
}

enum intake_outcome {
    INTAKE_IDLE,
    INTAKE_MOVED,
    INTAKE_CUT,   /* the socket has failed, and all that it had is read */
    INTAKE_ENDED, /* by the sender, or because it cannot be followed */
};

/* A payload goes straight to its place, but for a start that came along with its header. */
static enum intake_outcome intake_step(struct tcp_intake *intake)
{
    const size_t direct = intake->to ? intake->left : 0;
    if (!intake_discard(intake))
        return INTAKE_ENDED;
    if (intake->parked && intake_parks(intake))
        return INTAKE_IDLE;
    const ssize_t got = intake_receive(intake, direct);
    if (got < 0 && errno == EINTR)
        return INTAKE_MOVED;
    if (got < 0 && (errno == ENOMEM || errno == ENOBUFS) && intake->introduced)
        intake_lose(intake, strerror(errno));
    if (got == 0)
        return intake->reset ? INTAKE_CUT : INTAKE_ENDED;
    if (got < 0)
        return errno == EAGAIN ? INTAKE_IDLE : INTAKE_CUT;
    if (direct) {
        intake->received += (size_t)got;
        return intake_advance(intake, (size_t)got) ? INTAKE_MOVED : INTAKE_ENDED;
    }
    if (intake->introduced && !intake->peeked)
        intake->received += (size_t)got;
    intake->buffered += (size_t)got;
    return !intake->introduced || intake_parse(intake) ? INTAKE_MOVED : INTAKE_ENDED;
}

/* The sender has closed the socket, so it holds all that was ever acknowledged. */
static void intake_empty(struct tcp_intake *intake)
{
    enum intake_outcome outcome = intake->socket.fd < 0 ? INTAKE_CUT : INTAKE_MOVED;
    intake->emptying = true;
    while (outcome == INTAKE_MOVED)
        outcome = intake_step(intake);
    intake->emptying = intake->parked = false;
    intake_hang_up(intake);
    if (outcome == INTAKE_ENDED)
        intake->received = TCP_UNKNOWN_STREAM;
}

static struct tcp_intake *intake_find(const struct tcp_lane *lane, const struct tcp_intake *like)
{
    struct tcp_intake *in = LIST_FIRST(&lane->intakes);
    while (in && !(in->introduced && in->stream == like->stream &&
                   tutti_card_equals(&in->card, &like->card)))
        in = LIST_NEXT(in, link);
    return in;
}

/* Makes a newcomer the intake of a new stream. */
static void intake_install(struct tcp_intake *intake, int lane)
{
    const int fd = intake_unplug(intake);
    intake->buffered = 0;
    intake->introduced = true;
    intake->lane = lane;
    atomic_fetch_sub(&tutti_hub.dozers, 1);
    LIST_REMOVE(intake, link);
    LIST_INSERT_HEAD(&tutti_hub.lanes[lane].intakes, intake, link);
    intake_plug(intake, fd);
}

/* Gives a newcomer's socket to its stream, unless a later one has overtaken it. */
static void intake_join(struct tcp_intake *newcomer, int lane, bool is_new)
{
    struct tcp_intake *known = intake_find(&tutti_hub.lanes[lane], newcomer);
    const int fd = newcomer->socket.fd;
    uint64_t answer = !known && is_new ? 0 : TCP_UNKNOWN_STREAM;
    if (known && known->sockets < newcomer->sockets) {
        intake_empty(known);
        known->sockets = newcomer->sockets;
        answer = known->received;
    }
    /* A send that fails uses up the socket's error, after which it would seem to end in order. */
    const bool joins = send(fd, &answer, sizeof(answer), MSG_NOSIGNAL) == sizeof(answer) &&
                       answer != TCP_UNKNOWN_STREAM;
    if (known && joins)
        intake_plug(known, intake_unplug(newcomer));
    if (known || !joins)
        tutti_intake_close(newcomer);
    else
        intake_install(newcomer, lane);
}

/* The sender says nothing more until it is answered, so the socket can change lanes. */
static void intake_introduce(struct tcp_intake *intake)
{
    struct tcp_header header;
    memcpy(&header, intake->buffer, sizeof(header));
    memcpy(&intake->card, intake->buffer + sizeof(header), sizeof(intake->card));
    const int lane = (int)header.landing;
    if (header.frame.kind != TCP_INTRODUCTION || header.landing >= TCP_LANES ||
        (lane > 0 && tutti_lane_start(lane))) {
        tutti_intake_close(intake);
        return;
    }
    intake->stream = header.frame.number;
    intake->sockets = header.frame.tag;
    if (lane > 0)
        pthread_mutex_lock(&tutti_hub.lanes[lane].lock);
    intake_join(intake, lane, header.frame.value == 0);
    if (lane > 0)
        pthread_mutex_unlock(&tutti_hub.lanes[lane].lock);
}

bool tutti_intake_read(struct tcp_intake *intake)
{
    const enum intake_outcome outcome = intake->socket.fd < 0 ? INTAKE_IDLE : intake_step(intake);
    if (outcome == INTAKE_CUT && intake->introduced)
        intake_hang_up(intake);
    else if (outcome >= INTAKE_CUT)
        tutti_intake_close(intake);
    else if (!intake->introduced &&
             intake->buffered >= sizeof(struct tcp_header) + sizeof(struct tutti_tcp_card))
        intake_introduce(intake);
    return outcome != INTAKE_IDLE;
}
