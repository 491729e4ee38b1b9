/* SPDX-License-Identifier: BSD-3-Clause */
/* Windows: buffers that all ranks register together, and then put into. */
#include "config.h"

#include "api/group.h"
#include "comm/annex.h"
#include "comm/register.h"

enum {
    /* NCCL_WIN_COLL_SYMMETRIC and the three hints of later releases. */
    WINDOW_FLAGS = 0xf
};

static void window_cancel(struct tutti_job *job)
{
    enum tutti_annex_state opening = TUTTI_ANNEX_OPENING;
    if (job->opens)
        atomic_compare_exchange_strong(&job->comm->annex_state, &opening, TUTTI_ANNEX_CLOSED);
    tutti_comm_leave(job->comm);
}

static int window_run(struct tutti_job *job)
{
    struct tutti_registration *registration = NULL;
    const int rc = tutti_registration_create_window(job->comm, &job->round, job->opens, job->base,
                                                    job->bytes, &registration);
    *job->window = (ncclWindow_t)registration;
    window_cancel(job);
    return rc;
}

static int window_check(struct tutti_comm *comm, const struct tutti_job *job, int flags)
{
    int rc = tutti_api_require(job->window, "win");
    if (rc)
        return rc;
    *job->window = NULL;
    rc = tutti_api_require(job->base, "buff");
    if (!rc && (job->bytes == 0 || job->bytes > UINTPTR_MAX - (uintptr_t)job->base))
        rc = tutti_fail(TUTTI_ERR_ARGUMENT, "size is %zu", job->bytes);
    if (!rc && flags & ~WINDOW_FLAGS)
        rc = tutti_fail(TUTTI_ERR_ARGUMENT, "winFlags is %#x, which has an unknown flag", flags);
    return rc ? rc : tutti_comm_check_despite(comm, TUTTI_BAR_SUSPENDED);
}

/* Frameworks take no ncclInProgress from it, so it blocks on any communicator. */
ncclResult_t pncclCommWindowRegister(ncclComm_t comm, void *buff, size_t size, ncclWindow_t *win,
                                     int winFlags)
{
    struct tutti_job job = {window_run,
                            window_cancel,
                            "ncclCommWindowRegister",
                            .comm = tutti_api_comm(comm),
                            .window = win,
                            .base = buff,
                            .bytes = size};
    enum tutti_annex_state closed = TUTTI_ANNEX_CLOSED;
    int rc = tutti_comm_enter(job.comm);
    if (rc)
        return tutti_group_result(job.name, rc);
    rc = window_check(job.comm, &job, winFlags);
    if (rc) {
        tutti_comm_leave(job.comm);
        return tutti_group_result(job.name, rc);
    }
    job.round = tutti_round_of_all(job.comm);
    job.opens =
        atomic_compare_exchange_strong(&job.comm->annex_state, &closed, TUTTI_ANNEX_OPENING);
    return tutti_job_submit(&job, TUTTI_OK);
}
TUTTI_EXPORT(ncclCommWindowRegister);

ncclResult_t pncclWinGetUserPtr(ncclComm_t comm, ncclWindow_t win, void **outUserPtr)
{
    struct tutti_comm *self = tutti_api_comm(comm);
    int rc = tutti_comm_enter(self);
    if (rc)
        return tutti_api_result("ncclWinGetUserPtr", rc);
    rc = tutti_api_require(outUserPtr, "outUserPtr");
    if (!rc)
        rc = tutti_registration_check_window(self, win, "win");
    if (!rc)
        *outUserPtr = ((struct tutti_registration *)win)->base;
    tutti_comm_leave(self);
    return tutti_api_result("ncclWinGetUserPtr", rc);
}
TUTTI_EXPORT(ncclWinGetUserPtr);
