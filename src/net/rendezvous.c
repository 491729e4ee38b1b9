/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "net/rendezvous.h"

#include <errno.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "net/descriptor.h"
#include "net/handshake.h"
#include "util/sync.h"

/* Connections beyond the ranks' own that may wait to prove themselves. The oldest makes room. */
enum {
    STRAYS = 16
};

struct hello {
    unsigned char proof[TUTTI_SECRET_BYTES];
    int32_t version;
    int32_t rank;
    int32_t ranks;
    int32_t index; /* in the circle */
};

struct welcome {
    unsigned char proof[TUTTI_SECRET_BYTES];
    struct tutti_error error;
};

struct meeting {
    struct tutti_patience patience;
    const struct tutti_circle *circle;
    int leader;               /* the circle's first rank */
    struct tutti_secret name; /* anyone can list socket names, so it is apart from the proofs */
    struct tutti_secret guest;
    struct tutti_secret host;
    struct tutti_stall stall;
    int *sockets;
    int joined;
    struct pollfd *waiting; /* the listener, then connections that have not spoken yet */
    size_t waiting_count;
    struct welcome welcome;
};

static bool meeting_trusts(int fd, const unsigned char *proof, const struct tutti_secret *secret)
{
    return crypto_verify_32(proof, secret->bytes) == 0 &&
           (!secret->guessable || tutti_socket_is_same_user(fd));
}

static int guest_connect(struct meeting *meeting)
{
    const struct tutti_member *member = meeting->patience.member;
    for (;;) {
        meeting->sockets[0] = tutti_socket_connect(meeting->name.bytes);
        if (meeting->sockets[0] >= 0)
            return TUTTI_OK;
        if (errno != ECONNREFUSED && errno != EAGAIN && errno != EINTR)
            return tutti_fail_errno("connecting to a rank of this host");
        const int rc = tutti_patience_check(&meeting->patience);
        if (rc)
            return rc;
        const uint64_t seconds = tutti_stall_due(&meeting->stall, member);
        if (seconds)
            tutti_warn(TUTTI_MESSAGE_INIT_WAIT,
                       "rank %d has waited %" PRIu64 " s in init for rank %d on this host; if "
                       "that runs elsewhere, the process that made commId has ended too early",
                       member->rank, seconds, meeting->leader);
        tutti_back_off(meeting->stall.since);
    }
}

/* Sets welcome->error.status to TUTTI_IN_PROGRESS if it has been shown out among strays. */
static int guest_call(struct meeting *meeting, struct welcome *welcome)
{
    const struct tutti_patience *patience = &meeting->patience;
    struct hello hello = {{0},
                          TUTTI_WIRE_VERSION,
                          patience->member->rank,
                          patience->member->ranks,
                          meeting->circle->index};
    memcpy(hello.proof, meeting->guest.bytes, sizeof(hello.proof));
    tutti_descriptor_close(&meeting->sockets[0]);
    int rc = guest_connect(meeting);
    if (rc)
        return rc;
    const int fd = meeting->sockets[0];
    rc = tutti_socket_send(patience, fd, meeting->leader, &hello, sizeof(hello), -1);
    /* A leader that has hung up may have said why. */
    if (rc && rc != TUTTI_ERR_REMOTE)
        return rc;
    return tutti_socket_receive(patience, fd, meeting->leader, welcome, sizeof(*welcome), NULL);
}

static int guest_join(struct meeting *meeting)
{
    struct welcome welcome;
    int rc;
    do
        rc = guest_call(meeting, &welcome);
    while (!rc && welcome.error.status == TUTTI_IN_PROGRESS);
    if (rc)
        return rc;
    if (!meeting_trusts(meeting->sockets[0], welcome.proof, &meeting->host))
        return tutti_fail(TUTTI_ERR_REMOTE,
                          "the process that answered as rank %d is not of this job",
                          meeting->leader);
    return tutti_error_restore(&welcome.error);
}

static int host_judge(const struct meeting *meeting, const struct hello *hello)
{
    const int ranks = meeting->patience.member->ranks;
    if (hello->version != TUTTI_WIRE_VERSION)
        return tutti_fail(TUTTI_ERR_USAGE,
                          "rank %d runs a Tutti with wire version %d, and rank %d "
                          "one with %d; use one release",
                          hello->rank, hello->version, meeting->leader, TUTTI_WIRE_VERSION);
    if (hello->ranks != ranks)
        return tutti_fail(TUTTI_ERR_USAGE, "nranks is %d on rank %d, but %d on rank %d",
                          hello->ranks, hello->rank, ranks, meeting->leader);
    if (hello->index < 1 || hello->index >= meeting->circle->count ||
        meeting->sockets[hello->index] >= 0)
        return tutti_fail(TUTTI_ERR_USAGE, "two callers passed rank %d with the same commId",
                          hello->rank);
    return TUTTI_OK;
}

/* A guest that is gone shows in the next exchange. */
static void host_answer(const struct meeting *meeting, int fd)
{
    send(fd, &meeting->welcome, sizeof(meeting->welcome), MSG_NOSIGNAL);
}

/* Takes over a connection that has something to say. A hello is one send, so it arrives whole. */
static void host_admit(struct meeting *meeting, int fd)
{
    struct hello hello;
    if (recv(fd, &hello, sizeof(hello), 0) != sizeof(hello) ||
        !meeting_trusts(fd, hello.proof, &meeting->guest)) {
        tutti_descriptor_close(&fd);
        return;
    }
    meeting->joined++;
    const int rc = host_judge(meeting, &hello);
    if (!rc) {
        meeting->sockets[hello.index] = fd;
        return;
    }
    /* Stay a little, so that ranks on their way learn the cause too. */
    if (!meeting->welcome.error.status) {
        tutti_error_save(rc, &meeting->welcome.error);
        meeting->patience.deadline = tutti_now() + TUTTI_SECOND;
    }
    host_answer(meeting, fd);
    tutti_descriptor_close(&fd);
}

static int host_take(struct meeting *meeting, size_t index)
{
    const int fd = meeting->waiting[index].fd;
    meeting->waiting_count--;
    memmove(&meeting->waiting[index], &meeting->waiting[index + 1],
            (meeting->waiting_count - index) * sizeof(*meeting->waiting));
    return fd;
}

/* It may be a rank that has had no turn on a processor yet, and that must call again. */
static void host_show_out(int fd)
{
    const struct welcome busy = {.error.status = TUTTI_IN_PROGRESS};
    send(fd, &busy, sizeof(busy), MSG_NOSIGNAL);
    tutti_descriptor_close(&fd);
}

static int host_serve(struct meeting *meeting)
{
    const int rc = tutti_socket_poll(&meeting->patience, meeting->waiting, meeting->waiting_count);
    if (rc)
        return rc;
    for (size_t i = meeting->waiting_count - 1; i > 0; i--) {
        if (meeting->waiting[i].revents)
            host_admit(meeting, host_take(meeting, i));
    }
    const int fd = tutti_socket_accept(meeting->waiting[0].fd);
    if (fd < 0)
        return errno == EAGAIN || errno == EINTR || errno == ECONNABORTED
                   ? TUTTI_OK
                   : tutti_fail_errno("accepting a rank");
    if (meeting->waiting_count == (size_t)meeting->circle->count + STRAYS)
        host_show_out(host_take(meeting, 1));
    meeting->waiting[meeting->waiting_count++] = (struct pollfd){fd, POLLIN, 0};
    return TUTTI_OK;
}

static void host_report_missing(struct meeting *meeting)
{
    const struct tutti_circle *circle = meeting->circle;
    const uint64_t seconds = tutti_stall_due(&meeting->stall, meeting->patience.member);
    char list[256] = "";
    size_t used = 0;
    for (int i = 1; seconds && i < circle->count && used < sizeof(list); i++) {
        if (meeting->sockets[i] < 0)
            used += (size_t)snprintf(list + used, sizeof(list) - used, ", rank %d",
                                     tutti_circle_rank(circle, i));
    }
    if (used)
        tutti_warn(TUTTI_MESSAGE_INIT_WAIT,
                   "rank %d has waited %" PRIu64 " s in init for %d of %d ranks: %s",
                   meeting->leader, seconds, circle->count - meeting->joined, circle->count,
                   list + 2);
}

/* Takes over the listener. */
static int host_gather(struct meeting *meeting, int listener)
{
    const int ranks = meeting->circle->count;
    meeting->waiting = calloc((size_t)ranks + STRAYS, sizeof(*meeting->waiting));
    if (!meeting->waiting) {
        tutti_descriptor_close(&listener);
        return tutti_fail_memory();
    }
    memcpy(meeting->welcome.proof, meeting->host.bytes, sizeof(meeting->welcome.proof));
    meeting->waiting[meeting->waiting_count++] = (struct pollfd){listener, POLLIN, 0};
    int rc = TUTTI_OK;
    while (!rc && meeting->joined < ranks) {
        rc = host_serve(meeting);
        host_report_missing(meeting);
    }
    /* The name is free again before anyone goes on, as a program may use its id again. */
    for (size_t i = 0; i < meeting->waiting_count; i++)
        tutti_descriptor_close(&meeting->waiting[i].fd);
    free(meeting->waiting);
    if (!meeting->welcome.error.status && rc)
        tutti_error_save(
            tutti_fail(TUTTI_ERR_REMOTE, "rank %d failed: %s", meeting->leader, tutti_error_text()),
            &meeting->welcome.error);
    else
        rc = tutti_error_restore(&meeting->welcome.error);
    for (int rank = 1; rank < ranks; rank++) {
        if (meeting->sockets[rank] >= 0)
            host_answer(meeting, meeting->sockets[rank]);
    }
    return rc;
}

int tutti_rendezvous(const struct tutti_patience *patience, const struct tutti_secret *secret,
                     const struct tutti_circle *circle, int *sockets)
{
    struct meeting meeting = {
        .patience = *patience,
        .circle = circle,
        .leader = tutti_circle_rank(circle, 0),
        .name = tutti_secret_derive(secret, "name", "", 0),
        .guest = tutti_secret_derive(secret, "guest", "", 0),
        .host = tutti_secret_derive(secret, "host", "", 0),
        .stall.since = tutti_now(),
        .sockets = sockets,
        .joined = 1,
    };
    int listener = -1;
    const int rc =
        circle->index == 0 ? tutti_socket_listen(meeting.name.bytes, &listener) : TUTTI_OK;
    if (rc)
        return rc;
    /* A second rank 0 joins the first as a guest, so that all learn of the mistake. */
    return listener >= 0 ? host_gather(&meeting, listener) : guest_join(&meeting);
}
