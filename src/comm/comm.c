/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "comm/comm.h"

#include <stdlib.h>

#include "comm/annex.h"
#include "comm/register.h"
#include "net/ledger.h"
#include "net/roster.h"
#include "util/sync.h"

#define COMM_MAGIC 0x747574746920636fULL
#define HOLDER (1ULL << 32)

/* Ended handles are never freed, and are reused only once this many others have ended. */
enum {
    QUARANTINE = 32
};

/* Also guards the unborn children and the outcome of each communicator. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static STAILQ_HEAD(, tutti_comm) ended = STAILQ_HEAD_INITIALIZER(ended);
static size_t ended_count;
static uint64_t serials;
static uint64_t inherited; /* the last serial before this process was forked */

/* A forked child has neither the threads nor the memory of its parent's communicators. */
static void comms_disown(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    STAILQ_INIT(&ended);
    ended_count = 0;
    inherited = serials;
}

__attribute__((constructor)) static void comms_watch_forks(void)
{
    pthread_atfork(NULL, NULL, comms_disown);
}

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
    pthread_mutex_init(&comm->draining, NULL);
    atomic_store(&comm->bars, TUTTI_BAR_STARTING);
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
    const bool lives = atomic_load(&comm->state) != TUTTI_COMM_ENDED;
    if (lives && comm->serial > inherited)
        return TUTTI_OK;
    tutti_comm_leave(comm);
    return tutti_fail(TUTTI_ERR_ARGUMENT,
                      lives ? "comm was made before a fork, and belongs to the parent"
                            : "comm has been destroyed or aborted");
}

void tutti_comm_leave(struct tutti_comm *comm)
{
    atomic_fetch_sub_explicit(&comm->users, 1, memory_order_release);
}

static int comm_refuse(int bars)
{
    if (bars & TUTTI_BAR_STARTING)
        return tutti_fail(TUTTI_ERR_ARGUMENT,
                          "comm is still starting: end the group, or wait until "
                          "ncclCommGetAsyncError gives ncclSuccess");
    if (bars & TUTTI_BAR_JOBS)
        return tutti_fail(TUTTI_ERR_ARGUMENT, "comm is busy with an earlier call: wait until "
                                              "ncclCommGetAsyncError gives ncclSuccess");
    if (bars & TUTTI_BAR_REVOKED)
        return tutti_fail(TUTTI_ERR_USAGE, "comm has been revoked, by ncclCommRevoke or "
                                           "NCCL_SHRINK_ABORT, and carries no more data");
    return tutti_fail(TUTTI_ERR_USAGE, "comm is suspended: call ncclCommResume first");
}

static int comm_check_member(struct tutti_comm *comm)
{
    const int rc = tutti_member_check(&comm->member);
    if (rc)
        atomic_store(&comm->reported, true);
    return rc;
}

int tutti_comm_check(struct tutti_comm *comm)
{
    const int bars = atomic_load(&comm->bars);
    return bars ? comm_refuse(bars) : comm_check_member(comm);
}

int tutti_comm_check_despite(struct tutti_comm *comm, int bars)
{
    const int set = atomic_load(&comm->bars);
    if (set & ~bars)
        return comm_refuse(set & ~bars);
    const bool excused = set & TUTTI_BAR_REVOKED || (bars & TUTTI_BAR_FAILED && comm->connected);
    return excused ? TUTTI_OK : comm_check_member(comm);
}

void tutti_comm_hold(struct tutti_comm *comm)
{
    atomic_fetch_add(&comm->users, HOLDER - 1);
    /* A new job is the program's answer to the failure of the last. */
    if (!(atomic_load(&comm->bars) & TUTTI_BAR_JOBS))
        atomic_store(&comm->has_outcome, false);
}

void tutti_comm_occupy(struct tutti_comm *comm)
{
    atomic_fetch_add(&comm->bars, TUTTI_BAR_JOB);
}

void tutti_comm_release(struct tutti_comm *comm, bool occupied, int status)
{
    if (occupied && status) {
        pthread_mutex_lock(&lock);
        if (!atomic_exchange(&comm->has_outcome, true))
            tutti_error_save(status, &comm->outcome);
        pthread_mutex_unlock(&lock);
    }
    if (occupied)
        atomic_fetch_sub(&comm->bars, TUTTI_BAR_JOB);
    atomic_fetch_sub(&comm->users, HOLDER);
}

void tutti_comm_adopt(struct tutti_comm *parent, struct tutti_comm *child)
{
    pthread_mutex_lock(&lock);
    LIST_INSERT_HEAD(&parent->unborn, child, sibling);
    if (atomic_load(&parent->state) == TUTTI_COMM_ENDED)
        atomic_store(&child->member.aborted, true);
    pthread_mutex_unlock(&lock);
}

void tutti_comm_disown(struct tutti_comm *child)
{
    pthread_mutex_lock(&lock);
    LIST_REMOVE(child, sibling);
    pthread_mutex_unlock(&lock);
}

static void comm_stop_unborn(struct tutti_comm *comm)
{
    pthread_mutex_lock(&lock);
    for (struct tutti_comm *child = LIST_FIRST(&comm->unborn); child;
         child = LIST_NEXT(child, sibling))
        atomic_store(&child->member.aborted, true);
    pthread_mutex_unlock(&lock);
}

static int comm_recall_outcome(struct tutti_comm *comm)
{
    pthread_mutex_lock(&lock);
    const struct tutti_error outcome = comm->outcome;
    pthread_mutex_unlock(&lock);
    tutti_error_recall(&outcome);
    return outcome.status;
}

int tutti_comm_poll(struct tutti_comm *comm)
{
    const int bars = atomic_load(&comm->bars);
    if (atomic_load(&comm->state) != TUTTI_COMM_STARTED || bars & TUTTI_BAR_JOBS)
        return TUTTI_IN_PROGRESS;
    if (atomic_load(&comm->has_outcome))
        return comm_recall_outcome(comm);
    if (bars & TUTTI_BAR_REVOKED)
        return TUTTI_OK;
    if (comm->gpu)
        tutti_gpu_poll(comm->gpu);
    const int status = atomic_load(&comm->member.status);
    if (status) {
        atomic_store(&comm->reported, true);
        tutti_error_recall(&comm->member.cause);
    }
    return status;
}

int tutti_comm_drain(struct tutti_comm *comm)
{
    /* A CUDA call could wait behind another thread's free, which waits for the held kernel. */
    const bool waits = comm->gpu && !atomic_load(&comm->member.status);
    pthread_mutex_lock(&comm->draining);
    int rc = waits && !comm->halted ? tutti_gpu_drain(comm->gpu) : TUTTI_OK;
    if (!rc && waits && !comm->halted && tutti_annex_get(comm).gpu)
        rc = tutti_gpu_drain(comm->annex.gpu);
    pthread_mutex_unlock(&comm->draining);
    const int state = tutti_comm_check_despite(comm, ~TUTTI_BAR_FAILED);
    return rc ? rc : state;
}

static void executor_interrupt(struct tutti_executor executor)
{
    if (executor.gpu)
        tutti_gpu_interrupt(executor.gpu);
    if (executor.host)
        tutti_host_interrupt(executor.host);
    if (executor.span)
        tutti_span_interrupt(executor.span);
}

static void executor_halt(struct tutti_executor executor)
{
    if (executor.gpu)
        tutti_gpu_halt(executor.gpu);
    else if (executor.span)
        tutti_span_halt(executor.span);
}

void tutti_executor_destroy(struct tutti_executor *executor, enum tutti_presence how)
{
    if (executor->gpu) {
        tutti_gpu_destroy(executor->gpu, how);
    } else {
        tutti_span_close(executor->span, how);
        tutti_span_destroy(executor->span);
    }
    tutti_host_destroy(executor->host);
    *executor = (struct tutti_executor){0};
}

/* Follows the store to aborted, which those that it wakes will look at. */
static void comm_interrupt(struct tutti_comm *comm)
{
    executor_interrupt(tutti_comm_executor(comm));
    executor_interrupt(tutti_annex_get(comm));
}

static void comm_halt(struct tutti_comm *comm)
{
    atomic_store(&comm->member.aborted, true);
    comm_interrupt(comm);
    for (const uint64_t since = tutti_now(); atomic_load(&comm->users) % HOLDER > 0;)
        tutti_back_off(since);
    pthread_mutex_lock(&comm->draining);
    if (!comm->halted) {
        executor_halt(tutti_annex_get(comm));
        executor_halt(tutti_comm_executor(comm));
    }
    comm->halted = true;
    pthread_mutex_unlock(&comm->draining);
    tutti_roster_depart(comm->member.roster, TUTTI_ABORTED, "");
}

void tutti_comm_revoke(struct tutti_comm *comm)
{
    atomic_fetch_or(&comm->bars, TUTTI_BAR_REVOKED);
    tutti_ledger_give_up(&comm->member);
    tutti_ledger_set_phase(&comm->member, TUTTI_PHASE_REVOKED);
    comm_halt(comm);
}

void tutti_comm_settle(struct tutti_comm *comm)
{
    const int rc = tutti_comm_drain(comm);
    if (!rc)
        return;
    tutti_member_fail(&comm->member, rc);
    comm_halt(comm);
}

static void comm_free(struct tutti_comm *comm, enum tutti_presence how)
{
    struct tutti_executor executor = tutti_comm_executor(comm);
    tutti_registrations_forget(comm);
    /* Only now has the last of this rank's data been sent, or its buffers withdrawn. */
    tutti_executor_destroy(&comm->annex, how);
    tutti_executor_destroy(&executor, how);
    tutti_roster_depart(comm->member.roster, how, "");
    tutti_roster_destroy(comm->member.roster);
    tutti_tree_destroy(comm->tree);
    tutti_ledger_close(&comm->member);
    pthread_mutex_destroy(&comm->draining);
    free((int *)comm->near.ranks);
    free(comm->member.whereabouts);
    free(comm->shrinks);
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
    const enum tutti_comm_state before = atomic_exchange(&comm->state, TUTTI_COMM_ENDED);
    if (before == TUTTI_COMM_STARTED && how == TUTTI_ABORTED)
        tutti_ledger_give_up(&comm->member);
    atomic_store(&comm->member.aborted, true);
    comm_stop_unborn(comm);
    if (before == TUTTI_COMM_STARTED)
        comm_interrupt(comm);
    tutti_comm_leave(comm);
    if (before == TUTTI_COMM_ENDED)
        return;
    for (const uint64_t since = tutti_now(); atomic_load(&comm->users) > 0;)
        tutti_back_off(since);
    comm_free(comm, how);
}

int tutti_comm_destroy(struct tutti_comm *comm)
{
    /* Jobs are let finish. A revoking one waits for every caller, so this must not be one. */
    const bool first = !atomic_exchange(&comm->destroying, true);
    tutti_comm_hold(comm);
    for (const uint64_t since = tutti_now(); first && atomic_load(&comm->users) >= 2 * HOLDER;)
        tutti_back_off(since);
    atomic_fetch_sub(&comm->users, HOLDER - 1);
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
