/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "api/group.h"

#include <pthread.h>
#include <stdlib.h>

#include "util/thread.h"
#include "util/trace.h"

/*
 * A group's calls on one communicator: its one-sided ones, or the others. The handle may end while
 * the group is open.
 */
struct share {
    struct tutti_comm *comm;
    uint64_t serial;
    bool one_sided;
    struct tutti_call *calls;
    size_t count;
    size_t capacity;
    struct tutti_batch batch;
    struct tutti_batch *later; /* stages */
    size_t later_capacity;
    struct tutti_batch *due; /* the first stage that its executor has not got */
};

/* Its arrays are kept from one group to the next, so that the usual group allocates nothing. */
struct group {
    int depth;
    struct tutti_error error;
    struct share *shares;
    size_t share_count;
    size_t share_capacity;
    struct tutti_host **hosts;
    size_t host_capacity;
    struct tutti_span **spans;
    size_t span_capacity;
    struct tutti_job *jobs;
    size_t job_count;
    size_t job_capacity;
};

static thread_local struct group current;
static pthread_key_t cleanup;

static void group_free(void *argument)
{
    struct group *group = argument;
    for (size_t i = 0; i < group->share_capacity; i++) {
        free(group->shares[i].calls);
        free(group->shares[i].later);
    }
    free(group->shares);
    free(group->hosts);
    free(group->spans);
    free(group->jobs);
    *group = (struct group){0};
}

static void group_create_key(void)
{
    pthread_key_create(&cleanup, group_free);
}

/* Makes room in an array for the element at index, which starts as zeros. */
static int group_reserve(void *arrayp, size_t *capacity, size_t index, size_t size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (index < *capacity)
        return TUTTI_OK;
    const size_t larger = 2 * index + 4;
    char *array;
    memcpy(&array, arrayp, sizeof(array));
    array = reallocarray(array, larger, size);
    if (!array)
        return tutti_fail_memory();
    memset(array + *capacity * size, 0, (larger - *capacity) * size);
    memcpy(arrayp, &array, sizeof(array));
    *capacity = larger;
    pthread_once(&once, group_create_key);
    pthread_setspecific(cleanup, &current);
    return TUTTI_OK;
}

static bool shares_are_peers(const struct share *a, const struct share *b)
{
    return memcmp(a->comm->secret.bytes, b->comm->secret.bytes, TUTTI_SECRET_BYTES) == 0;
}

/* A stream runs one kernel at a time, so the first of two ranks on it would wait for ever. */
static int group_check_streams(const struct share *shares, size_t count)
{
    for (const struct share *a = shares; a < shares + count; a++) {
        for (const struct share *b = shares; a->comm->gpu && b < a; b++) {
            if (a->comm->place.context == b->comm->place.context &&
                a->calls->stream == b->calls->stream && shares_are_peers(a, b) &&
                a->comm->member.rank != b->comm->member.rank)
                return tutti_fail(TUTTI_ERR_USAGE,
                                  "ranks %d and %d share a GPU and a stream; each "
                                  "needs a stream of its own",
                                  b->comm->member.rank, a->comm->member.rank);
        }
    }
    return TUTTI_OK;
}

/* The host ranks of a group, by their executors. */
struct callers {
    struct tutti_host **hosts;
    struct tutti_span **spans;
    size_t host_count;
    size_t span_count;
    struct tutti_error error; /* of the spans, when they have a thread of their own */
};

static void *group_finish_spans(void *argument)
{
    struct callers *callers = argument;
    tutti_error_save(tutti_span_finish(callers->spans, callers->span_count), &callers->error);
    return NULL;
}

/* Each executor has its own way to wait, so a group that needs both takes a second thread. */
static int group_finish(struct callers *callers)
{
    pthread_t thread;
    if (!callers->span_count)
        return callers->host_count ? tutti_host_finish(callers->hosts, callers->host_count)
                                   : TUTTI_OK;
    if (!callers->host_count)
        return tutti_span_finish(callers->spans, callers->span_count);
    int rc = tutti_thread_start(group_finish_spans, callers, &thread);
    if (rc)
        return rc;
    rc = tutti_host_finish(callers->hosts, callers->host_count);
    pthread_join(thread, NULL);
    return rc ? rc : tutti_error_restore(&callers->error);
}

static struct tutti_executor share_executor(const struct share *share)
{
    return share->one_sided ? share->comm->annex : tutti_comm_executor(share->comm);
}

/* One-sided calls stay in the program's order. */
static int share_arrange(struct share *share)
{
    const int rank = share->comm->member.rank;
    share->due = &share->batch;
    if (share->one_sided) {
        share->batch = (struct tutti_batch){.calls = share->calls, .count = share->count};
        return TUTTI_OK;
    }
    const size_t stages =
        share->count > 1 ? tutti_batch_count_stages(share->calls, share->count) : 1;
    if (stages == 1)
        return tutti_batch_arrange(share->calls, share->count, rank, &share->batch);
    const int rc =
        group_reserve(&share->later, &share->later_capacity, stages, sizeof(*share->later));
    return rc ? rc
              : tutti_batch_arrange_stages(share->calls, share->count, rank, &share->batch,
                                           share->later);
}

/* A host rank's executor goes from stage to stage by itself, whatever other shares wait for. */
static int share_start(struct share *share, struct callers *callers)
{
    const struct tutti_executor executor = share_executor(share);
    struct tutti_batch *batch = share->due;
    share->due = executor.gpu ? batch->next : NULL;
    if (executor.gpu)
        return tutti_gpu_start(executor.gpu, batch);
    if (executor.span) {
        tutti_span_start(executor.span, batch, NULL);
        callers->spans[callers->span_count++] = executor.span;
    } else {
        tutti_host_start(executor.host, batch);
        callers->hosts[callers->host_count++] = executor.host;
    }
    return TUTTI_OK;
}

/*
 * A communicator's stages are launched together, as its calls would be if they made one batch. Its
 * ranks take turns, because a launch blocks once a stream has many that wait for a peer.
 */
static int group_start_stages(struct share *first, const struct share *end, struct callers *callers)
{
    int rc = TUTTI_OK;
    while (!rc && first->due) {
        for (struct share *share = first; share < end && !rc; share++) {
            if (share->due && share->one_sided == first->one_sided &&
                shares_are_peers(first, share))
                rc = share_start(share, callers);
        }
    }
    return rc;
}

/* Everything is started before anything is waited for: one thread may drive every rank. */
static int group_execute(struct share *shares, size_t count, struct tutti_host **hosts,
                         struct tutti_span **spans)
{
    struct callers callers;
    callers.hosts = hosts;
    callers.spans = spans;
    callers.host_count = callers.span_count = 0;
    int rc = group_check_streams(shares, count);
    bool staged = false;
    for (struct share *share = shares; share < shares + count && !rc; share++) {
        rc = share_arrange(share);
        staged |= share->batch.next != NULL;
    }
    /* As in NCCL, one-sided calls go on a stream first. */
    for (int one_sided = 1; one_sided >= 0; one_sided--) {
        for (struct share *share = shares; share < shares + count && !rc; share++) {
            if (share->one_sided == one_sided)
                rc = staged ? group_start_stages(share, shares + count, &callers)
                            : share_start(share, &callers);
        }
    }
    if (!rc)
        rc = group_finish(&callers);
    for (struct share *share = shares; share < shares + count; share++) {
        if (share->comm->gpu)
            rc = tutti_gpu_finish(share_executor(share).gpu, rc);
    }
    for (struct share *share = shares; rc && share < shares + count; share++)
        atomic_store(&share->comm->reported, atomic_load(&share->comm->member.failing));
    return rc;
}

static int group_enter(const struct share *share)
{
    const int rc = tutti_api_enter(share->comm);
    if (rc || share->comm->serial == share->serial)
        return rc;
    tutti_comm_leave(share->comm);
    return tutti_fail(TUTTI_ERR_ARGUMENT, "comm was destroyed or aborted while the group was open");
}

static int group_run_calls(struct group *group)
{
    size_t entered = 0;
    int rc =
        group_reserve(&group->hosts, &group->host_capacity, group->share_count, sizeof(void *));
    if (!rc)
        rc =
            group_reserve(&group->spans, &group->span_capacity, group->share_count, sizeof(void *));
    while (!rc && entered < group->share_count) {
        rc = group_enter(&group->shares[entered]);
        entered += !rc;
    }
    if (!rc)
        rc = group_execute(group->shares, group->share_count, group->hosts, group->spans);
    while (entered > 0)
        tutti_comm_leave(group->shares[--entered].comm);
    return rc;
}

static int group_run(struct group *group)
{
    if (!group->error.status && group->share_count) {
        const int rc = group_run_calls(group);
        if (rc)
            tutti_error_save(rc, &group->error);
    }
    size_t kept = 0;
    for (struct tutti_job *job = group->jobs; job && job < group->jobs + group->job_count; job++) {
        if (group->error.status && job->cancel)
            job->cancel(job);
        else
            group->jobs[kept++] = *job;
    }
    int rc = kept ? tutti_jobs_run(group->jobs, kept) : TUTTI_OK;
    if (group->error.status)
        rc = tutti_error_restore(&group->error);
    group->error.status = TUTTI_OK;
    group->share_count = group->job_count = 0;
    return rc;
}

static int group_find_share(struct group *group, struct tutti_comm *comm, bool one_sided,
                            struct share **sharep)
{
    size_t i = 0;
    while (i < group->share_count &&
           (group->shares[i].comm != comm || group->shares[i].one_sided != one_sided))
        i++;
    const int rc = group_reserve(&group->shares, &group->share_capacity, i, sizeof(*group->shares));
    if (rc)
        return rc;
    *sharep = &group->shares[i];
    if (i == group->share_count) {
        group->shares[i].comm = comm;
        group->shares[i].serial = comm->serial;
        group->shares[i].one_sided = one_sided;
        group->shares[i].count = 0;
        group->share_count++;
    }
    return TUTTI_OK;
}

static int group_run_on_host(struct tutti_comm *comm, struct tutti_call *call)
{
    const int rc = tutti_host_run(comm->host, call);
    if (rc)
        atomic_store(&comm->reported, atomic_load(&comm->member.failing));
    return rc;
}

int tutti_group_add_call(struct tutti_comm *comm, struct tutti_call *call)
{
    struct group *group = &current;
    const bool one_sided = tutti_kind_is_one_sided(call->kind);
    if (group->depth == 0 && comm->host && !tutti_kind_is_transfer(call->kind))
        return group_run_on_host(comm, call);
    if (group->depth == 0) {
        struct tutti_host *host;
        struct tutti_span *span;
        return group_execute(
            &(struct share){.comm = comm, .one_sided = one_sided, .calls = call, .count = 1}, 1,
            &host, &span);
    }
    struct share *share = NULL;
    int rc = group_find_share(group, comm, one_sided, &share);
    if (!rc)
        rc = group_reserve(&share->calls, &share->capacity, share->count, sizeof(*call));
    if (!rc)
        share->calls[share->count++] = *call;
    return rc;
}

int tutti_group_add_job(const struct tutti_job *job)
{
    struct group *group = &current;
    struct tutti_job copy = *job;
    if (group->depth == 0)
        return tutti_jobs_run(&copy, 1);
    const int rc =
        group_reserve(&group->jobs, &group->job_capacity, group->job_count, sizeof(copy));
    if (!rc)
        group->jobs[group->job_count++] = copy;
    else if (copy.cancel)
        copy.cancel(&copy);
    else
        copy.run(&copy);
    return rc;
}

void tutti_group_fail(int status)
{
    if (status != TUTTI_OK && current.depth > 0 && !current.error.status)
        tutti_error_save(status, &current.error);
}

ncclResult_t tutti_group_result(const char *name, int status)
{
    tutti_group_fail(status);
    return tutti_api_result(name, status);
}

void tutti_group_open(void)
{
    current.depth++;
}

ncclResult_t pncclGroupStart(void)
{
    tutti_group_open();
    return ncclSuccess;
}
TUTTI_EXPORT(ncclGroupStart);

int tutti_group_close(void)
{
    struct group *group = &current;
    if (group->depth == 0)
        return tutti_fail(TUTTI_ERR_USAGE, "this thread has no ncclGroupStart to end");
    return --group->depth == 0 ? group_run(group) : TUTTI_OK;
}

ncclResult_t pncclGroupEnd(void)
{
    const bool traced = tutti_trace_begin("ncclGroupEnd", 0);
    const int rc = tutti_group_close();
    tutti_trace_end(traced);
    return tutti_api_result("ncclGroupEnd", rc);
}
TUTTI_EXPORT(ncclGroupEnd);

/* Drops the group's calls. Its communicators would run side by side, so the slowest counts. */
static int group_simulate(struct group *group, float *microseconds)
{
    uint64_t longest = 0;
    int rc = tutti_error_restore(&group->error);
    for (size_t i = 0; i < group->share_count && !rc; i++) {
        struct share *share = &group->shares[i];
        rc = group_enter(share);
        if (!rc) {
            rc = tutti_estimate_calls(share->comm, share->calls, share->count, &longest);
            tutti_comm_leave(share->comm);
        }
    }
    group->share_count = 0;
    if (!rc)
        *microseconds = (float)longest / 1000;
    return rc;
}

/* The program takes the group to be over, so it is closed after a failure too. */
ncclResult_t pncclGroupSimulateEnd(ncclSimInfo_t *simInfo)
{
    static const ncclSimInfo_t blank = NCCL_SIM_INFO_INITIALIZER;
    int rc = tutti_api_require(simInfo, "simInfo");
    if (!rc && (simInfo->magic != blank.magic || simInfo->size < blank.size))
        rc = tutti_fail(TUTTI_ERR_ARGUMENT, "simInfo must start from NCCL_SIM_INFO_INITIALIZER");
    if (!rc && current.depth == 1)
        rc = group_simulate(&current, &simInfo->estimatedTime);
    tutti_group_fail(rc);
    const int closed = tutti_group_close();
    return tutti_api_result("ncclGroupSimulateEnd", closed ? closed : rc);
}
TUTTI_EXPORT(ncclGroupSimulateEnd);
