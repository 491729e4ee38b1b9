/* SPDX-License-Identifier: BSD-3-Clause */
/* The calls that give back a communicator's GPU memory, take it again, and count it. */
#include "config.h"

#include "api/group.h"
#include "comm/annex.h"

static void suspend_end(struct tutti_job *job)
{
    atomic_store(&job->comm->suspending, false);
    tutti_comm_leave(job->comm);
}

/* These jobs use the executor, so they stay callers, whom revoking interrupts and waits for. */
static int suspend_run(struct tutti_job *job)
{
    const bool suspended = atomic_load(&job->comm->bars) & TUTTI_BAR_SUSPENDED;
    const int rc = suspended ? tutti_comm_resume(job->comm, &job->round)
                             : tutti_comm_suspend(job->comm, &job->round);
    suspend_end(job);
    return rc;
}

static int suspend_check(struct tutti_comm *comm, bool resumes)
{
    const int rc = tutti_comm_check_despite(comm, TUTTI_BAR_SUSPENDED);
    const bool suspended = atomic_load(&comm->bars) & TUTTI_BAR_SUSPENDED;
    if (rc)
        return rc;
    if (suspended != resumes)
        return tutti_fail(TUTTI_ERR_USAGE, "comm is %s",
                          resumes ? "not suspended" : "suspended already");
    if (atomic_exchange(&comm->suspending, true))
        return tutti_fail(TUTTI_ERR_USAGE, "comm is being suspended or resumed already");
    return TUTTI_OK;
}

/* Frameworks take no ncclInProgress from these calls, so they block on any communicator. */
static ncclResult_t suspend_request(const char *name, ncclComm_t comm, bool resumes, int flags)
{
    struct tutti_job job = {suspend_run, suspend_end, name, .comm = tutti_api_comm(comm)};
    int rc = tutti_comm_enter(job.comm);
    if (rc)
        return tutti_group_result(name, rc);
    if (flags & ~NCCL_SUSPEND_MEM)
        rc = tutti_fail(TUTTI_ERR_ARGUMENT, "flags is %d, but only NCCL_SUSPEND_MEM is known",
                        flags);
    else if (flags)
        rc = suspend_check(job.comm, resumes);
    if (rc || !flags) {
        tutti_comm_leave(job.comm);
        return tutti_group_result(name, rc);
    }
    job.round = tutti_round_of_all(job.comm);
    return tutti_job_submit(&job, TUTTI_OK);
}

ncclResult_t pncclCommSuspend(ncclComm_t comm, int flags)
{
    return suspend_request("ncclCommSuspend", comm, false, flags);
}
TUTTI_EXPORT(ncclCommSuspend);

ncclResult_t pncclCommResume(ncclComm_t comm)
{
    return suspend_request("ncclCommResume", comm, true, NCCL_SUSPEND_MEM);
}
TUTTI_EXPORT(ncclCommResume);

static struct tutti_gpu_footprint suspend_footprint(const struct tutti_gpu *gpu)
{
    return gpu ? tutti_gpu_footprint(gpu) : (struct tutti_gpu_footprint){0};
}

static int suspend_measure(struct tutti_comm *comm, ncclCommMemStat_t stat, uint64_t *value)
{
    struct tutti_gpu_footprint footprint = suspend_footprint(comm->gpu);
    const struct tutti_gpu_footprint annex = suspend_footprint(tutti_annex_get(comm).gpu);
    footprint.kept += annex.released + annex.kept;
    const uint64_t values[] = {
        [ncclStatGpuMemSuspend] = footprint.released,
        [ncclStatGpuMemSuspended] = (atomic_load(&comm->bars) & TUTTI_BAR_SUSPENDED) != 0,
        [ncclStatGpuMemPersist] = footprint.kept,
        [ncclStatGpuMemTotal] = footprint.released + footprint.kept,
    };
    if ((unsigned)stat >= sizeof(values) / sizeof(*values))
        return tutti_fail(TUTTI_ERR_ARGUMENT, "stat %d is not an ncclCommMemStat_t", (int)stat);
    *value = values[stat];
    return TUTTI_OK;
}

ncclResult_t pncclCommMemStats(ncclComm_t comm, ncclCommMemStat_t stat, uint64_t *value)
{
    struct tutti_comm *self = tutti_api_comm(comm);
    int rc = tutti_comm_enter(self);
    if (rc)
        return tutti_api_result("ncclCommMemStats", rc);
    rc = tutti_api_require(value, "value");
    if (!rc)
        rc = tutti_comm_check_despite(self, ~TUTTI_BAR_STARTING);
    if (!rc)
        rc = suspend_measure(self, stat, value);
    tutti_comm_leave(self);
    return tutti_api_result("ncclCommMemStats", rc);
}
TUTTI_EXPORT(ncclCommMemStats);
