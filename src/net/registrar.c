/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "net/registrar.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "net/descriptor.h"
#include "net/door.h"
#include "net/handshake.h"
#include "util/sync.h"

static_assert(sizeof(struct tutti_request) <= TUTTI_NOTE_BYTES, "a request fits a knock");

#define TEND_EVERY (200 * TUTTI_MILLISECOND)
#define LINGER (30 * TUTTI_SECOND) /* after a failure, so that late ranks learn the cause */

struct entry {
    uint64_t token; /* 0 until the rank has come */
    int order;      /* of joining, from 1 */
    bool told;      /* of the failure */
    bool waits;
    int rank; /* these two are valid while it waits */
    int fd;
    SLIST_ENTRY(entry) link;
    struct tutti_address address;
};

struct registrar {
    unsigned char host[TUTTI_KEY_BYTES];
    long stall_report;
    struct tutti_reply reply; /* but for the neighbours */
    struct entry *entries;    /* by rank, once one has come */
    SLIST_HEAD(, entry) waiting;
    int ranks;
    int opener; /* the rank that has given that number */
    int first;  /* the block that it serves */
    int end;
    int came;
    int joined;
    int told;
    bool done;
    struct tutti_stall stall;
    uint64_t next_round;
    uint64_t failed_at;
};

static void registrar_fail(struct registrar *registrar, int status)
{
    if (!status || registrar->reply.error.status)
        return;
    tutti_error_save(status, &registrar->reply.error);
    registrar->failed_at = tutti_now();
}

static bool registrar_is_decided(const struct registrar *registrar)
{
    return registrar->reply.error.status || registrar->reply.answer > TUTTI_ANSWER_WAIT;
}

/* A reply always fits the socket's buffer. A rank that is gone shows in the next step of init. */
static void registrar_reply(struct registrar *registrar, int rank, int fd)
{
    struct tutti_reply reply = registrar->reply;
    struct entry *entry = rank < registrar->ranks ? &registrar->entries[rank] : NULL;
    int neighbours[TUTTI_MOST_NEIGHBOURS];
    const int count =
        entry && entry->order ? tutti_tree_neighbours(rank, registrar->ranks, neighbours) : 0;
    for (int i = 0; i < count; i++) {
        const struct entry *other = &registrar->entries[neighbours[i]];
        reply.neighbours[i].joined = other->order != 0;
        reply.neighbours[i].earlier = other->order < entry->order;
        reply.neighbours[i].address = other->address;
    }
    send(fd, &reply, sizeof(reply), MSG_NOSIGNAL);
    /* Ranks that disagree on who they are cannot be counted. */
    if (entry && reply.error.status == TUTTI_ERR_REMOTE) {
        registrar->told += !entry->told && rank >= registrar->first && rank < registrar->end;
        entry->told = true;
    }
}

static void registrar_reply_to_all(struct registrar *registrar)
{
    for (struct entry *each = SLIST_FIRST(&registrar->waiting); each; each = SLIST_NEXT(each, link))
        registrar_reply(registrar, each->rank, each->fd);
}

static void registrar_dismiss_all(struct registrar *registrar)
{
    for (struct entry *each = SLIST_FIRST(&registrar->waiting); each; each = SLIST_NEXT(each, link))
        tutti_descriptor_close(&each->fd);
    SLIST_INIT(&registrar->waiting);
}

static int registrar_begin(struct registrar *registrar, const struct tutti_request *request)
{
    registrar->entries = calloc((size_t)request->ranks, sizeof(*registrar->entries));
    if (!registrar->entries)
        return tutti_fail(TUTTI_ERR_REMOTE, "the process that made commId is out of memory");
    registrar->ranks = request->ranks;
    registrar->opener = request->rank;
    registrar->first = request->first;
    registrar->end = request->end;
    registrar->stall.since = tutti_now();
    return TUTTI_OK;
}

static int registrar_enrol(struct registrar *registrar, const struct tutti_request *request)
{
    const int rc = registrar->entries ? TUTTI_OK : registrar_begin(registrar, request);
    if (rc)
        return rc;
    if (request->ranks != registrar->ranks)
        return tutti_fail(TUTTI_ERR_USAGE, "nranks is %d on rank %d, but %d on rank %d",
                          request->ranks, request->rank, registrar->ranks, registrar->opener);
    struct entry *entry = &registrar->entries[request->rank];
    if (entry->token && entry->token != request->token)
        return tutti_fail(TUTTI_ERR_USAGE, "two callers passed rank %d with the same commId",
                          request->rank);
    if (request->errand == TUTTI_ERRAND_FAIL)
        return tutti_error_restore(&request->error);
    registrar->came += !entry->token;
    entry->token = request->token;
    if (request->errand == TUTTI_ERRAND_JOIN && !entry->order) {
        entry->order = ++registrar->joined;
        entry->address = request->address;
    }
    return TUTTI_OK;
}

static enum tutti_answer registrar_answer(const struct registrar *registrar,
                                          const struct tutti_request *request)
{
    if (registrar_is_decided(registrar))
        return registrar->reply.answer;
    if (registrar->joined || memcmp(request->host, registrar->host, TUTTI_KEY_BYTES) != 0)
        return registrar->ranks > 1 ? TUTTI_ANSWER_NETWORK : TUTTI_ANSWER_LOCAL;
    if (registrar->came == registrar->ranks)
        return TUTTI_ANSWER_LOCAL;
    return request->resident ? TUTTI_ANSWER_WAIT : registrar->reply.answer;
}

/* With NCCL_COMM_ID a call may be left over from the init before, or from a stranger. */
static bool registrar_accepts(const struct registrar *registrar,
                              const struct tutti_request *request)
{
    return request->token && request->first >= 0 && request->end <= request->ranks &&
           request->rank >= 0 && request->rank < request->ranks &&
           request->ranks <= TUTTI_MOST_RANKS &&
           (sodium_is_zero(request->salt, sizeof(request->salt)) ||
            memcmp(request->salt, registrar->reply.salt, sizeof(request->salt)) == 0);
}

/* Takes over the socket. */
static void registrar_serve(struct registrar *registrar, const struct tutti_request *request,
                            int fd)
{
    const int before = registrar->reply.answer;
    registrar_fail(registrar, registrar_enrol(registrar, request));
    registrar->reply.answer = registrar_answer(registrar, request);
    if (registrar->reply.answer == TUTTI_ANSWER_WAIT && before != TUTTI_ANSWER_WAIT)
        registrar_reply_to_all(registrar);
    if (registrar->reply.answer || registrar->reply.error.status)
        registrar_reply(registrar, request->rank, fd);
    if (registrar_is_decided(registrar)) {
        tutti_descriptor_close(&fd);
        return;
    }
    struct entry *entry = &registrar->entries[request->rank];
    if (entry->waits)
        tutti_descriptor_close(&entry->fd);
    else
        SLIST_INSERT_HEAD(&registrar->waiting, entry, link);
    entry->waits = true;
    entry->rank = request->rank;
    entry->fd = fd;
}

static void registrar_admit(void *context, int fd, const void *note)
{
    struct registrar *registrar = context;
    struct tutti_request request;
    memcpy(&request, note, sizeof(request));
    const bool accepted = registrar_accepts(registrar, &request);
    registrar->done |= accepted && request.errand == TUTTI_ERRAND_DONE;
    if (accepted && !registrar->done)
        registrar_serve(registrar, &request, fd);
    else
        tutti_descriptor_close(&fd);
}

static void registrar_report_missing(struct registrar *registrar)
{
    const struct tutti_member rules = {.settings.stall_report = registrar->stall_report};
    const uint64_t seconds = tutti_stall_due(&registrar->stall, &rules);
    char list[256] = "";
    size_t used = 0;
    int missing = 0;
    for (int rank = registrar->first; seconds && rank < registrar->end; rank++) {
        missing += !registrar->entries[rank].token;
        if (!registrar->entries[rank].token && used < sizeof(list) - sizeof(", rank 99999"))
            used += (size_t)snprintf(list + used, sizeof(list) - used, ", rank %d", rank);
    }
    if (missing)
        tutti_warn(TUTTI_MESSAGE_INIT_WAIT, "init has waited %" PRIu64 " s for %d of %d ranks: %s",
                   seconds, missing, registrar->end - registrar->first, list + 2);
}

static void registrar_make_round(struct registrar *registrar)
{
    registrar->next_round = tutti_now() + TEND_EVERY;
    for (struct entry *each = SLIST_FIRST(&registrar->waiting); each;
         each = SLIST_NEXT(each, link)) {
        if (poll(&(struct pollfd){each->fd, POLLRDHUP, 0}, 1, 0) > 0)
            registrar_fail(registrar,
                           tutti_fail(TUTTI_ERR_REMOTE, "rank %d exited during init", each->rank));
    }
    if (!registrar->reply.error.status)
        registrar_report_missing(registrar);
}

static uint64_t registrar_tend(void *context)
{
    struct registrar *registrar = context;
    if (registrar->entries && tutti_now() >= registrar->next_round)
        registrar_make_round(registrar);
    if (registrar_is_decided(registrar)) {
        registrar_reply_to_all(registrar);
        registrar_dismiss_all(registrar);
    }
    if (registrar->done || registrar->reply.answer == TUTTI_ANSWER_LOCAL)
        return TUTTI_DOOR_DONE;
    if (!registrar->reply.error.status)
        return registrar->next_round;
    const uint64_t end = registrar->failed_at + LINGER;
    return registrar->told == registrar->end - registrar->first || tutti_now() >= end
               ? TUTTI_DOOR_DONE
               : end;
}

static void registrar_release(void *context)
{
    struct registrar *registrar = context;
    registrar_dismiss_all(registrar);
    free(registrar->entries);
    free(registrar);
}

int tutti_registrar_open(const struct tutti_settings *settings, struct tutti_venue *venue,
                         bool named, bool *opened)
{
    static const struct tutti_keeper keeper = {registrar_admit, registrar_tend, registrar_release};
    struct registrar *registrar = calloc(1, sizeof(*registrar));
    if (!registrar)
        return tutti_fail_memory();
    tutti_host_key(settings, venue->host);
    memcpy(registrar->host, venue->host, sizeof(registrar->host));
    registrar->stall_report = settings->stall_report;
    randombytes_buf(registrar->reply.salt, sizeof(registrar->reply.salt));
    const struct tutti_door_plan plan = {&venue->secret, &keeper, registrar,   &venue->address,
                                         venue->local,   named,   venue->exact};
    struct tutti_door *door = NULL;
    const int rc = tutti_door_open_plan(settings, &plan, &door);
    *opened = door != NULL;
    if (!*opened)
        free(registrar);
    return rc;
}
