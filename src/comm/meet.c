/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How a rank gets from its ids to a bootstrap of all ranks. With several registrars each serves a
 * block of ranks, and introduces them to their parents in the tree.
 */
#include "config.h"

#include <errno.h>
#include <inttypes.h>
#include <sodium.h>

#include "comm/comm.h"
#include "net/descriptor.h"
#include "net/dial.h"
#include "net/door.h"
#include "util/number.h"
#include "util/sync.h"

/* For a call that init can do without. */
#define BRIEFLY (2 * TUTTI_SECOND)

struct meeting {
    struct tutti_comm *comm;
    struct tutti_member *member;
    struct tutti_patience patience;
    struct tutti_request request;
    struct tutti_reply reply;
    bool named;
    bool denied; /* its latest call */
    int blocks;
    int own_blocks[TUTTI_MOST_NEIGHBOURS + 1]; /* of this rank and its children */
    int own_count;
    uint64_t next_poll;
    struct tutti_error news; /* what a poll has found */
};

static int meeting_block_of(const struct meeting *meeting, int rank)
{
    return rank * meeting->blocks / meeting->member->ranks;
}

static int meeting_block_start(const struct meeting *meeting, int block)
{
    return (int)tutti_divide_up(block * meeting->member->ranks, meeting->blocks);
}

/* Registrars of one host would share one machine's work, and could not tell a local job. */
static void meeting_choose_blocks(struct meeting *meeting)
{
    const struct tutti_comm *comm = meeting->comm;
    const int rank = meeting->member->rank;
    meeting->blocks = 1;
    for (int i = 1; i < comm->id_count && !meeting->named; i++) {
        if (memcmp(comm->ids[i].venue.host, comm->ids->venue.host, TUTTI_KEY_BYTES) != 0)
            meeting->blocks = comm->id_count;
    }
    int neighbours[TUTTI_MOST_NEIGHBOURS];
    const int count = tutti_tree_neighbours(rank, meeting->member->ranks, neighbours);
    meeting->own_blocks[meeting->own_count++] = meeting_block_of(meeting, rank);
    for (int i = rank != 0; i < count; i++) {
        const int block = meeting_block_of(meeting, neighbours[i]);
        if (block != meeting->own_blocks[meeting->own_count - 1])
            meeting->own_blocks[meeting->own_count++] = block;
    }
}

/* How often a rank that lacks a neighbour asks for news: 2,000 calls a second at most, in all. */
static uint64_t meeting_poll_period(const struct meeting *meeting)
{
    return (500 + (uint64_t)meeting->member->ranks / meeting->blocks) * TUTTI_MILLISECOND / 2;
}

/* Reads replies until one is final. */
static int meeting_hear(struct meeting *meeting, const struct tutti_patience *patience, int fd)
{
    struct tutti_reply *reply = &meeting->reply;
    struct tutti_stall stall = {.since = tutti_now()};
    int rc = TUTTI_OK;
    for (size_t heard = 0; !rc;) {
        const ssize_t got = recv(fd, (char *)reply + heard, sizeof(*reply) - heard, 0);
        if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
            return tutti_fail(TUTTI_ERR_REMOTE, "it has hung up");
        heard = got > 0 ? (heard + (size_t)got) % sizeof(*reply) : heard;
        if (got > 0 && !heard && (reply->answer != TUTTI_ANSWER_WAIT || reply->error.status))
            break;
        const uint64_t seconds = tutti_stall_due(&stall, meeting->member);
        if (seconds)
            tutti_warn(TUTTI_MESSAGE_INIT_WAIT,
                       "rank %d has waited %" PRIu64 " s in init for the other ranks",
                       meeting->member->rank, seconds);
        rc = tutti_socket_poll(patience, &(struct pollfd){fd, POLLIN, 0}, 1);
    }
    return rc;
}

/*
 * Sends the request to a registrar, and waits for its reply. A limit replaces the rank's patience,
 * and makes a registrar that is slow look unreachable, not gone.
 */
static int meeting_call(struct meeting *meeting, int block, enum tutti_errand errand,
                        uint64_t limit)
{
    const struct tutti_venue *venue = &meeting->comm->ids[block].venue;
    struct tutti_request *request = &meeting->request;
    struct tutti_patience patience = {meeting->member, .deadline = meeting->patience.deadline};
    request->errand = errand;
    request->first = meeting_block_start(meeting, block % meeting->blocks);
    request->end = meeting_block_start(meeting, block % meeting->blocks + 1);
    request->resident = tutti_door_exists(&venue->secret);
    const struct tutti_dial dial = {
        &venue->address,
        &venue->secret,
        .cancelled = errand == TUTTI_ERRAND_FAIL ? NULL : &meeting->member->aborted,
        .patience = limit ? NULL : &patience,
        .limit = limit,
        .local = venue->local,
        .note = request,
        .note_size = sizeof(*request),
        .denied = &meeting->denied};
    int fd = -1;
    meeting->denied = false;
    meeting->reply = (struct tutti_reply){0};
    int rc = tutti_dial(&dial, &fd);
    tutti_descriptor_guard(fd);
    if (!rc && limit) {
        patience.deadline = tutti_now() + limit;
        rc = meeting_hear(meeting, &patience, fd) ? TUTTI_ERR_SYSTEM : TUTTI_OK;
    } else if (!rc) {
        rc = meeting_hear(meeting, &patience, fd);
    }
    tutti_descriptor_close(&fd);
    return rc;
}

/* Words what meeting_call() has returned, or else gives the registrar's verdict. */
static int meeting_judge(const struct meeting *meeting, int status)
{
    const char *keeper = meeting->named ? "rank 0 at NCCL_COMM_ID" : "the process that made commId";
    if (!status)
        return tutti_error_restore(&meeting->reply.error);
    if (tutti_member_check(meeting->member))
        return tutti_member_check(meeting->member);
    if (status == TUTTI_ERR_REMOTE)
        return tutti_fail(status, "%s has exited, or its init is over: %s", keeper,
                          tutti_error_text());
    return tutti_fail(status, "rank %d cannot reach %s: %s", meeting->member->rank, keeper,
                      tutti_error_text());
}

static int meeting_nap(const struct meeting *meeting, uint64_t nanoseconds)
{
    int rc = TUTTI_OK;
    for (const uint64_t end = tutti_now() + nanoseconds; !rc && tutti_now() < end;) {
        const struct timespec nap =
            tutti_timespec(tutti_min(tutti_excess(end, tutti_now()), 50 * TUTTI_MILLISECOND));
        nanosleep(&nap, NULL);
        rc = tutti_patience_check(&meeting->patience);
    }
    return rc;
}

/* Rank 0 opens a named registrar only once it is in init. Its salt makes the secret a fresh one. */
static int meeting_ask_named(struct meeting *meeting, enum tutti_errand errand)
{
    struct tutti_stall stall = {.since = tutti_now()};
    struct tutti_secret *secret = &meeting->comm->secret;
    int rc = meeting_call(meeting, 0, errand, 0);
    for (uint64_t welcome = stall.since; rc == TUTTI_ERR_REMOTE && !meeting->reply.answer;) {
        /* The registrar of the init before denies a call too, in the moment that it retires. */
        welcome = meeting->denied ? welcome : tutti_now();
        if (tutti_now() - welcome > BRIEFLY)
            return tutti_fail(TUTTI_ERR_USAGE,
                              "the process at NCCL_COMM_ID does not admit rank %d: it has another "
                              "TUTTI_COMM_SECRET, or is of another job",
                              meeting->member->rank);
        const uint64_t seconds = tutti_stall_due(&stall, meeting->member);
        if (seconds)
            tutti_warn(TUTTI_MESSAGE_INIT_WAIT,
                       "rank %d has waited %" PRIu64 " s in init for rank 0 at NCCL_COMM_ID: %s",
                       meeting->member->rank, seconds, tutti_error_text());
        const uint64_t pause = (tutti_now() - stall.since) / 8 + 100 * TUTTI_MICROSECOND;
        rc = meeting_nap(meeting, tutti_min(pause, meeting_poll_period(meeting)));
        if (rc)
            return rc;
        rc = meeting_call(meeting, 0, errand, 0);
    }
    memcpy(meeting->request.salt, meeting->reply.salt, sizeof(meeting->reply.salt));
    *secret = tutti_secret_derive(secret, "salt", meeting->reply.salt, sizeof(meeting->reply.salt));
    return meeting_judge(meeting, rc);
}

/* Finds out whether all ranks are on one host, where that may be so. */
static int meeting_ask(struct meeting *meeting, bool *local)
{
    const struct tutti_comm *comm = meeting->comm;
    const enum tutti_errand errand = comm->unfit.status ? TUTTI_ERRAND_FAIL : TUTTI_ERRAND_ASK;
    int rc = TUTTI_OK;
    if (meeting->named) {
        rc = meeting_ask_named(meeting, errand);
    } else if (meeting->blocks == 1 &&
               memcmp(comm->host_key, comm->ids->venue.host, TUTTI_KEY_BYTES) == 0) {
        rc = meeting_call(meeting, 0, errand, 0);
        /* An id that outlives its maker, or is used again, still serves one host. */
        if (rc == TUTTI_ERR_REMOTE && !meeting->reply.answer)
            meeting->reply.answer = TUTTI_ANSWER_LOCAL;
        rc = meeting->reply.answer == TUTTI_ANSWER_LOCAL ? TUTTI_OK : meeting_judge(meeting, rc);
    }
    *local = meeting->reply.answer == TUTTI_ANSWER_LOCAL;
    return rc;
}

/* Gives this rank's address to its registrars, and learns those of the neighbours that have come.
 */
static int meeting_join(struct meeting *meeting, uint64_t limit)
{
    const int rank = meeting->member->rank;
    int neighbours[TUTTI_MOST_NEIGHBOURS];
    const int count = tutti_tree_neighbours(rank, meeting->member->ranks, neighbours);
    int rc = TUTTI_OK;
    for (int i = 0; i < meeting->own_count && !rc; i++) {
        rc = meeting_call(meeting, meeting->own_blocks[i], TUTTI_ERRAND_JOIN, limit);
        for (int j = 0; j < count && !rc; j++) {
            const int child = neighbours[j] > rank ? neighbours[j] : rank;
            if (meeting->reply.neighbours[j].joined &&
                meeting_block_of(meeting, child) == meeting->own_blocks[i])
                tutti_tree_learn(meeting->comm->tree, neighbours[j],
                                 &meeting->reply.neighbours[j].address,
                                 meeting->reply.neighbours[j].earlier);
        }
        rc = limit && rc == TUTTI_ERR_SYSTEM ? TUTTI_OK : meeting_judge(meeting, rc);
    }
    meeting->next_poll = tutti_now() + meeting_poll_period(meeting);
    return rc;
}

/* Until the tree is whole, only the registrars can carry a failure from one part to another. */
static int meeting_poll(void *context)
{
    struct meeting *meeting = context;
    if (!meeting->news.status && tutti_now() >= meeting->next_poll)
        tutti_error_save(meeting_join(meeting, BRIEFLY), &meeting->news);
    return tutti_error_restore(&meeting->news);
}

static int meeting_grow_tree(struct meeting *meeting, struct tutti_bootstrap **world)
{
    struct tutti_comm *comm = meeting->comm;
    const struct tutti_patience polling = {meeting->member, 0, meeting_poll, meeting};
    int rc = tutti_error_restore(&comm->unfit);
    if (!rc) {
        rc = tutti_tree_create(meeting->member, &comm->secret, &comm->tree,
                               &meeting->request.address);
        tutti_error_save(rc, &comm->unfit);
    }
    if (!rc)
        rc = meeting_join(meeting, 0);
    if (!rc)
        rc = tutti_tree_connect(comm->tree, &polling, world);
    return rc ? rc : tutti_bootstrap_agree(*world, TUTTI_OK);
}

/* A rank's own unfitness is no misuse on the part of the others. */
static void meeting_report(struct meeting *meeting, int status)
{
    const struct tutti_error *unfit = &meeting->comm->unfit;
    if (unfit->status)
        status =
            tutti_fail(TUTTI_ERR_REMOTE, "rank %d failed: %s", meeting->member->rank, unfit->text);
    tutti_bootstrap_report(meeting->member, status, &meeting->request.error);
}

/* Tells the registrars of a failure. They may know of an earlier one, which is then the cause. */
static int meeting_fail(struct meeting *meeting, int status)
{
    const atomic_bool *aborted = &meeting->member->aborted;
    struct tutti_error cause;
    tutti_error_save(status, &cause);
    meeting_report(meeting, status);
    for (int i = 0; i < meeting->own_count; i++) {
        const uint64_t limit = atomic_load(aborted) ? 50 * TUTTI_MILLISECOND : BRIEFLY;
        if (!meeting_call(meeting, meeting->own_blocks[i], TUTTI_ERRAND_FAIL, limit) &&
            meeting->reply.error.status && cause.status == TUTTI_ERR_REMOTE)
            cause = meeting->request.error = meeting->reply.error;
    }
    /* A program exits after a failure, and its registrar with it. Let the others ask first. */
    const struct tutti_secret *secret = &meeting->comm->ids[*meeting->own_blocks].venue.secret;
    for (const uint64_t since = tutti_now();
         tutti_now() < since + TUTTI_SECOND + meeting_poll_period(meeting) &&
         !atomic_load(aborted) && tutti_door_exists(secret);)
        tutti_back_off(since);
    return tutti_error_restore(&cause);
}

/* Retires the registrars that cannot tell by themselves that their work is done. */
static void meeting_finish(struct meeting *meeting, bool local)
{
    const int rank = meeting->member->rank;
    const int block = *meeting->own_blocks;
    if (!local && rank == meeting_block_start(meeting, block))
        meeting_call(meeting, block, TUTTI_ERRAND_DONE, BRIEFLY);
    if (!meeting->named && rank >= meeting->blocks && rank < meeting->comm->id_count)
        meeting_call(meeting, rank, TUTTI_ERRAND_DONE, BRIEFLY);
}

static int meeting_hold(struct meeting *meeting, bool *local, struct tutti_bootstrap **world)
{
    struct tutti_comm *comm = meeting->comm;
    bool keeps = false;
    int rc = TUTTI_OK;
    /* A second rank 0 finds the name taken and calls the first, so that all learn of the mistake.
     */
    if (meeting->named && meeting->member->rank == 0)
        rc = tutti_registrar_open(&meeting->member->settings, &comm->ids->venue, true, &keeps);
    if (rc)
        return rc;
    if (comm->unfit.status)
        meeting_report(meeting, comm->unfit.status);
    rc = meeting_ask(meeting, local);
    if (!rc && !*local)
        rc = meeting_grow_tree(meeting, world);
    if (rc)
        rc = meeting_fail(meeting, rc);
    else
        meeting_finish(meeting, *local);
    if (keeps)
        tutti_door_dismiss(&comm->ids->venue.secret);
    return rc;
}

int tutti_comm_meet(struct tutti_comm *comm, struct tutti_bootstrap **world)
{
    struct tutti_member *member = &comm->member;
    /* A rank that cannot take part waits only briefly for the chance to say so. */
    struct meeting meeting = {comm,
                              member,
                              {member, .deadline = comm->unfit.status ? tutti_now() + BRIEFLY : 0},
                              .request = {.rank = member->rank, .ranks = member->ranks},
                              .named = comm->ids && comm->ids->kind == TUTTI_ID_NAMED};
    if (comm->tree)
        return tutti_tree_connect(comm->tree, &meeting.patience, world);
    bool local = true;
    int rc = TUTTI_OK;
    if (comm->ids && comm->ids->kind != TUTTI_ID_PRIVATE) {
        randombytes_buf(&meeting.request.token, sizeof(meeting.request.token));
        meeting.request.token |= 1;
        memcpy(meeting.request.host, comm->host_key, TUTTI_KEY_BYTES);
        meeting_choose_blocks(&meeting);
        if (member->ranks > 1)
            rc = meeting_hold(&meeting, &local, world);
        else if (!meeting.named)
            meeting_call(&meeting, 0, TUTTI_ERRAND_ASK, BRIEFLY);
    }
    if (rc || !local || member->ranks == 1)
        return rc;
    const struct tutti_circle all = {NULL, member->ranks, member->rank};
    return tutti_bootstrap_create(&meeting.patience, &comm->secret, &all, world);
}
