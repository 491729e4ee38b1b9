/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "comm/comm.h"

#include <pthread.h>
#include <stdlib.h>

#include "net/roster.h"
#include "util/sync.h"

#define COMM_MAGIC 0x747574746920636fULL

/* Ended handles are never freed, and are reused only once this many others have ended. */
enum {
    QUARANTINE = 32
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static STAILQ_HEAD(, tutti_comm) ended = STAILQ_HEAD_INITIALIZER(ended);
static size_t ended_count;
static uint64_t serials;

int tutti_comm_create(struct tutti_comm **commp)
{
    struct tutti_comm *comm = NULL;
    pthread_mutex_lock(&lock);
    if (ended_count > QUARANTINE) {
        comm = STAILQ_FIRST(&ended);
        STAILQ_REMOVE_HEAD(&ended, link);
        ended_count--;
    }
    const uint64_t serial = ++serials;
    pthread_mutex_unlock(&lock);
    if (!comm) {
        comm = calloc(1, sizeof(*comm));
        if (!comm)
            return tutti_fail_memory();
        comm->magic = COMM_MAGIC;
    }
    memset(&comm->serial, 0, sizeof(*comm) - offsetof(struct tutti_comm, serial));
    comm->serial = serial;
    atomic_fetch_add(&comm->users, 1);
    atomic_store(&comm->state, TUTTI_COMM_STARTING);
    *commp = comm;
    return TUTTI_OK;
}

int tutti_comm_enter(struct tutti_comm *comm)
{
    if (!comm)
        return tutti_fail(TUTTI_ERR_ARGUMENT, "comm is NULL");
    if (comm->magic != COMM_MAGIC)
        return tutti_fail(TUTTI_ERR_ARGUMENT, "comm is not a communicator of this library");
    /* Pairs with comm_end(): either it sees this user, or the end is seen here. */
    atomic_fetch_add(&comm->users, 1);
    if (atomic_load(&comm->state) != TUTTI_COMM_ENDED)
        return TUTTI_OK;
    tutti_comm_leave(comm);
    return tutti_fail(TUTTI_ERR_ARGUMENT, "comm has been destroyed or aborted");
}

void tutti_comm_leave(struct tutti_comm *comm)
{
    atomic_fetch_sub_explicit(&comm->users, 1, memory_order_release);
}

int tutti_comm_check(struct tutti_comm *comm)
{
    if (atomic_load(&comm->state) == TUTTI_COMM_STARTING)
        return tutti_fail(TUTTI_ERR_ARGUMENT,
                          "comm is still starting: end the group, or wait until "
                          "ncclCommGetAsyncError gives ncclSuccess");
    const int rc = tutti_member_check(&comm->member);
    if (rc)
        atomic_store(&comm->reported, true);
    return rc;
}

int tutti_comm_drain(struct tutti_comm *comm)
{
    const int rc = comm->gpu ? tutti_gpu_drain(comm->gpu) : TUTTI_OK;
    const int state = tutti_comm_check(comm);
    return rc ? rc : state;
}

static void comm_free(struct tutti_comm *comm, enum tutti_presence how)
{
    /* Only now has the last of this rank's data been sent, or its buffers withdrawn. */
    if (comm->gpu) {
        tutti_gpu_destroy(comm->gpu, how);
    } else {
        tutti_span_close(comm->span, how);
        tutti_span_destroy(comm->span);
    }
    tutti_host_destroy(comm->host);
    tutti_roster_depart(comm->member.roster, how, "");
    tutti_roster_destroy(comm->member.roster);
    tutti_tree_destroy(comm->tree);
    free(comm->ids);
    free(comm->user_ops);
    pthread_mutex_lock(&lock);
    STAILQ_INSERT_TAIL(&ended, comm, link);
    ended_count++;
    pthread_mutex_unlock(&lock);
}

/* Of several threads that end a communicator at once, the first frees it. */
static void comm_end(struct tutti_comm *comm, enum tutti_presence how)
{
    atomic_store(&comm->member.aborted, true);
    const enum tutti_comm_state before = atomic_exchange(&comm->state, TUTTI_COMM_ENDED);
    if (before == TUTTI_COMM_STARTED && comm->gpu)
        tutti_gpu_interrupt(comm->gpu);
    if (before == TUTTI_COMM_STARTED && comm->host)
        tutti_host_interrupt(comm->host);
    if (before == TUTTI_COMM_STARTED && comm->span)
        tutti_span_interrupt(comm->span);
    tutti_comm_leave(comm);
    if (before == TUTTI_COMM_ENDED)
        return;
    for (const uint64_t since = tutti_now(); atomic_load(&comm->users) > 0;)
        tutti_back_off(since);
    comm_free(comm, how);
}

int tutti_comm_destroy(struct tutti_comm *comm)
{
    /* Ending releases a held stream, so a failure that the program has not seen is returned. */
    const bool drains =
        atomic_load(&comm->state) == TUTTI_COMM_STARTED && !atomic_load(&comm->reported);
    const int rc = drains ? tutti_comm_drain(comm) : TUTTI_OK;
    comm_end(comm, TUTTI_DESTROYED);
    return rc;
}

void tutti_comm_abort(struct tutti_comm *comm)
{
    comm_end(comm, TUTTI_ABORTED);
}

const char *tutti_comm_path(const struct tutti_comm *comm)
{
    if (comm->member.ranks == 1)
        return "local";
    if (comm->span)
        return tutti_span_path(comm->span);
    if (!comm->gpu)
        return "shared memory";
    return tutti_gpu_has_peer_access(comm->gpu) ? "peer access" : "host memory";
}
