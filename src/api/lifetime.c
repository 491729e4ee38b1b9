/* SPDX-License-Identifier: BSD-3-Clause */
/* The calls that query and end communicators. */
#include "config.h"

#include "api/group.h"

static int lifetime_finalize(struct tutti_job *job)
{
    return tutti_job_release(job, tutti_comm_drain(job->parent));
}

static int lifetime_destroy(struct tutti_job *job)
{
    return tutti_comm_destroy(job->comm);
}

static int lifetime_abort(struct tutti_job *job)
{
    tutti_comm_abort(job->comm);
    return TUTTI_OK;
}

static ncclResult_t lifetime_end(const char *name, ncclComm_t comm, int (*run)(struct tutti_job *))
{
    const struct tutti_job job = {.run = run, .name = name, .comm = tutti_api_comm(comm)};
    if (!comm)
        return ncclSuccess;
    const int rc = tutti_comm_enter(job.comm);
    return tutti_group_result(name, rc ? rc : tutti_group_add_job(&job));
}

/* Finalizing and revoking exclude each other, and each happens once. */
static int lifetime_check_open(struct tutti_comm *comm)
{
    if (!comm->finalized && !atomic_load(&comm->revoked))
        return TUTTI_OK;
    return tutti_fail(TUTTI_ERR_ARGUMENT, "comm has been %s already",
                      comm->finalized ? "finalized" : "revoked");
}

static int lifetime_prepare_finalize(struct tutti_job *job)
{
    struct tutti_comm *comm = job->parent;
    const int rc = lifetime_check_open(comm);
    if (rc)
        return rc;
    comm->finalized = true;
    job->run = lifetime_finalize;
    /* A host rank's calls are over when they return. */
    job->detached = !comm->options.blocking && comm->gpu;
    return TUTTI_OK;
}

ncclResult_t pncclCommFinalize(ncclComm_t comm)
{
    struct tutti_job job = {.name = "ncclCommFinalize"};
    if (!comm)
        return ncclSuccess;
    const int rc = tutti_job_hold(&job, comm, TUTTI_BAR_REVOKED | TUTTI_BAR_SUSPENDED);
    return tutti_job_submit(&job, rc ? rc : lifetime_prepare_finalize(&job));
}
TUTTI_EXPORT(ncclCommFinalize);

static int lifetime_revoke(struct tutti_job *job)
{
    tutti_comm_revoke(job->parent);
    return tutti_job_release(job, TUTTI_OK);
}

/* It is local and bounded, so a nonblocking communicator has no need of the background. */
ncclResult_t pncclCommRevoke(ncclComm_t comm, int revokeFlags)
{
    struct tutti_job job = {.run = lifetime_revoke, .name = "ncclCommRevoke"};
    if (!comm)
        return ncclSuccess;
    int rc = tutti_job_hold(&job, comm, ~TUTTI_BAR_STARTING);
    if (!rc && revokeFlags != NCCL_REVOKE_DEFAULT)
        rc = tutti_fail(TUTTI_ERR_ARGUMENT, "revokeFlags is %d, but must be NCCL_REVOKE_DEFAULT",
                        revokeFlags);
    if (!rc)
        rc = lifetime_check_open(job.parent);
    if (!rc)
        atomic_store(&job.parent->revoked, true);
    return tutti_job_submit(&job, rc);
}
TUTTI_EXPORT(ncclCommRevoke);

ncclResult_t pncclCommDestroy(ncclComm_t comm)
{
    return lifetime_end("ncclCommDestroy", comm, lifetime_destroy);
}
TUTTI_EXPORT(ncclCommDestroy);

ncclResult_t pncclCommAbort(ncclComm_t comm)
{
    return lifetime_end("ncclCommAbort", comm, lifetime_abort);
}
TUTTI_EXPORT(ncclCommAbort);

/* Watchdogs call this while other threads capture graphs, so it makes no CUDA call. */
ncclResult_t pncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError)
{
    int rc = tutti_api_require(asyncError, "asyncError");
    if (!rc)
        rc = tutti_comm_enter(tutti_api_comm(comm));
    if (!rc) {
        *asyncError = (ncclResult_t)tutti_comm_poll(tutti_api_comm(comm));
        tutti_comm_leave(tutti_api_comm(comm));
    }
    return tutti_api_result("ncclCommGetAsyncError", rc);
}
TUTTI_EXPORT(ncclCommGetAsyncError);

/* Copies the int at an offset. A communicator that has failed still answers. */
static ncclResult_t lifetime_query(const char *name, ncclComm_t handle, size_t offset, int *answer,
                                   const char *argument)
{
    struct tutti_comm *comm = tutti_api_comm(handle);
    int rc = tutti_comm_enter(comm);
    if (rc)
        return tutti_api_result(name, rc);
    rc = atomic_load(&comm->state) == TUTTI_COMM_STARTING ? tutti_comm_check(comm) : TUTTI_OK;
    if (!rc)
        rc = tutti_api_require(answer, argument);
    if (!rc)
        memcpy(answer, (const char *)comm + offset, sizeof(*answer));
    tutti_comm_leave(comm);
    return tutti_api_result(name, rc);
}

ncclResult_t pncclCommCount(ncclComm_t comm, int *count)
{
    return lifetime_query("ncclCommCount", comm, offsetof(struct tutti_comm, member.ranks), count,
                          "count");
}
TUTTI_EXPORT(ncclCommCount);

ncclResult_t pncclCommUserRank(ncclComm_t comm, int *rank)
{
    return lifetime_query("ncclCommUserRank", comm, offsetof(struct tutti_comm, member.rank), rank,
                          "rank");
}
TUTTI_EXPORT(ncclCommUserRank);

ncclResult_t pncclCommCuDevice(ncclComm_t comm, int *device)
{
    return lifetime_query("ncclCommCuDevice", comm, offsetof(struct tutti_comm, place.device),
                          device, "device");
}
TUTTI_EXPORT(ncclCommCuDevice);

ncclResult_t tuttiCommGetPath(ncclComm_t comm, const char **path)
{
    int rc = tutti_api_require(path, "path");
    if (!rc)
        rc = tutti_api_enter(tutti_api_comm(comm));
    if (!rc) {
        *path = tutti_comm_path(tutti_api_comm(comm));
        tutti_comm_leave(tutti_api_comm(comm));
    }
    return tutti_api_result("tuttiCommGetPath", rc);
}
