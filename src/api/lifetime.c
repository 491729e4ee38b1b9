/* SPDX-License-Identifier: BSD-3-Clause */
/* The calls that query and end communicators. */
#include "config.h"

#include "api/group.h"

static int lifetime_finalize(struct tutti_job *job)
{
    int rc = tutti_comm_check(job->comm);
    if (!rc && job->comm->finalized)
        rc = tutti_fail(TUTTI_ERR_ARGUMENT, "comm has been finalized already");
    if (!rc) {
        job->comm->finalized = true;
        rc = tutti_comm_drain(job->comm);
    }
    tutti_comm_leave(job->comm);
    return rc;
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

ncclResult_t pncclCommFinalize(ncclComm_t comm)
{
    return lifetime_end("ncclCommFinalize", comm, lifetime_finalize);
}
TUTTI_EXPORT(ncclCommFinalize);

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

static int lifetime_state(struct tutti_comm *comm)
{
    if (atomic_load(&comm->state) != TUTTI_COMM_STARTED)
        return TUTTI_IN_PROGRESS;
    if (comm->gpu)
        tutti_gpu_poll(comm->gpu);
    const int status = atomic_load(&comm->member.status);
    if (status) {
        atomic_store(&comm->reported, true);
        tutti_error_recall(&comm->member.cause);
    }
    return status;
}

/* Watchdogs call this while other threads capture graphs, so it makes no CUDA call. */
ncclResult_t pncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError)
{
    int rc = tutti_api_require(asyncError, "asyncError");
    if (!rc)
        rc = tutti_comm_enter(tutti_api_comm(comm));
    if (!rc) {
        *asyncError = (ncclResult_t)lifetime_state(tutti_api_comm(comm));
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
