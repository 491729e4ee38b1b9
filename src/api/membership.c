/* SPDX-License-Identifier: BSD-3-Clause */
/* The calls that make a communicator out of another. */
#include "config.h"

#include <stdlib.h>

#include "api/group.h"

/* A parent serves only to let the ranks meet. */
#define HARMLESS (TUTTI_BAR_REVOKED | TUTTI_BAR_SUSPENDED | TUTTI_BAR_JOBS)

static_assert(TUTTI_NO_COLOR == NCCL_SPLIT_NOCOLOR, "colours are passed on as they are");

static int membership_begin(struct tutti_job *job, ncclComm_t comm, int bars)
{
    const int rc = tutti_api_require(job->handle, "newcomm");
    if (rc)
        return rc;
    __atomic_store_n(job->handle, NULL, __ATOMIC_RELAXED);
    job->cancel = tutti_job_cancel_birth;
    return tutti_job_hold(job, comm, bars);
}

/* Makes the child's handle, with its parent's rank and GPU. */
static int membership_conceive(struct tutti_job *job, int ranks, const ncclConfig_t *config)
{
    const struct tutti_comm *parent = job->parent;
    struct tutti_options options = config ? TUTTI_DEFAULT_OPTIONS : parent->options;
    int rc = tutti_api_read_config(config, &options);
    if (!rc)
        rc = tutti_comm_create(&job->comm);
    if (rc)
        return rc;
    tutti_comm_configure(job->comm, parent->member.rank, ranks, TUTTI_NO_DEVICE, options);
    job->comm->place = parent->place;
    job->detached = !parent->options.blocking;
    return TUTTI_OK;
}

/* The program gets the child once it is ready, and before the parent stops being busy. */
static int membership_split(struct tutti_job *job)
{
    struct tutti_comm *child = job->comm;
    struct tutti_error error;
    const bool wanted = job->color != TUTTI_NO_COLOR;
    tutti_comm_adopt(job->parent, child);
    int rc = tutti_comm_split(job->parent, &job->round, job->color, job->key, child);
    if (!rc && wanted)
        rc = tutti_comm_connect(child, TUTTI_OK);
    tutti_comm_disown(child);
    tutti_error_save(rc ? rc : wanted ? tutti_member_check(&child->member) : TUTTI_OK, &error);
    if (error.status || !wanted) {
        tutti_comm_abort(child);
    } else {
        tutti_comm_leave(child);
        __atomic_store_n(job->handle, (ncclComm_t)child, __ATOMIC_RELEASE);
    }
    return tutti_job_release(job, tutti_error_restore(&error));
}

ncclResult_t pncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t *newcomm,
                            ncclConfig_t *config)
{
    struct tutti_job job = {membership_split, .name = "ncclCommSplit", .handle = newcomm,
                            .color = color, .key = key};
    int rc = membership_begin(&job, comm, HARMLESS);
    if (!rc)
        rc = membership_conceive(&job, job.parent->member.ranks, config);
    if (!rc)
        job.round = tutti_round_of_all(job.parent);
    return tutti_job_submit(&job, rc);
}
TUTTI_EXPORT(ncclCommSplit);

static int membership_settle_and_split(struct tutti_job *job)
{
    tutti_comm_settle(job->parent);
    return membership_split(job);
}

static int membership_revoke_and_split(struct tutti_job *job)
{
    tutti_comm_revoke(job->parent);
    return membership_split(job);
}

static int membership_check_shrink(const struct tutti_member *member, const int *list, int count,
                                   int flags)
{
    if (flags != NCCL_SHRINK_DEFAULT && flags != NCCL_SHRINK_ABORT)
        return tutti_fail(TUTTI_ERR_ARGUMENT,
                          "shrinkFlags is %d, but must be NCCL_SHRINK_DEFAULT or NCCL_SHRINK_ABORT",
                          flags);
    if (count < 1)
        return tutti_fail(TUTTI_ERR_ARGUMENT, "excludeRanksCount is %d, but must be at least 1",
                          count);
    for (int i = 0; list && i < count; i++) {
        if (list[i] < 0 || list[i] >= member->ranks)
            return tutti_fail(TUTTI_ERR_ARGUMENT,
                              "excludeRanksList[%d] is %d, but the ranks are 0 to %d", i, list[i],
                              member->ranks - 1);
        if (list[i] == member->rank)
            return tutti_fail(TUTTI_ERR_ARGUMENT,
                              "excludeRanksList has the caller, rank %d; only those that stay call",
                              member->rank);
    }
    return tutti_api_require(list, "excludeRanksList");
}

ncclResult_t pncclCommShrink(ncclComm_t comm, int *excludeRanksList, int excludeRanksCount,
                             ncclComm_t *newcomm, ncclConfig_t *config, int shrinkFlags)
{
    struct tutti_job job = {shrinkFlags ? membership_revoke_and_split : membership_settle_and_split,
                            .name = "ncclCommShrink", .handle = newcomm};
    int rc = membership_begin(&job, comm, HARMLESS | TUTTI_BAR_FAILED);
    if (!rc)
        rc = membership_check_shrink(&job.parent->member, excludeRanksList, excludeRanksCount,
                                     shrinkFlags);
    if (!rc)
        rc = membership_conceive(&job, job.parent->member.ranks, config);
    if (rc)
        return tutti_job_submit(&job, rc);
    rc = tutti_round_without(job.parent, excludeRanksList, excludeRanksCount, &job.round);
    if (rc)
        tutti_comm_abort(job.comm);
    return tutti_job_submit(&job, rc);
}
TUTTI_EXPORT(ncclCommShrink);

static int membership_make_id(const struct tutti_settings *settings, ncclUniqueId *id)
{
    if (*settings->comm_id)
        return tutti_fail(TUTTI_ERR_USAGE, "NCCL_COMM_ID is set, so no id can be made to grow by");
    return tutti_id_create(settings, false, id->internal);
}

ncclResult_t pncclCommGetUniqueId(ncclComm_t comm, ncclUniqueId *uniqueId)
{
    struct tutti_comm *self = tutti_api_comm(comm);
    int rc = tutti_comm_enter(self);
    if (rc)
        return tutti_api_result("ncclCommGetUniqueId", rc);
    rc = tutti_api_require(uniqueId, "uniqueId");
    if (!rc)
        rc = tutti_comm_check_despite(self, HARMLESS);
    if (!rc)
        rc = membership_make_id(&self->member.settings, uniqueId);
    tutti_comm_leave(self);
    return tutti_api_result("ncclCommGetUniqueId", rc);
}
TUTTI_EXPORT(ncclCommGetUniqueId);

static int membership_grow(struct tutti_job *job)
{
    tutti_comm_adopt(job->parent, job->comm);
    const int rc = tutti_comm_spread_id(job->parent, &job->round, job->comm);
    tutti_comm_disown(job->comm);
    return tutti_job_connect(job, tutti_job_release(job, rc));
}

static int membership_check_grow(const struct tutti_member *member, int ranks, int rank)
{
    if (rank != -1)
        return tutti_fail(TUTTI_ERR_ARGUMENT,
                          "rank is %d, but must be -1 for a rank of comm, which keeps its number",
                          rank);
    if (ranks <= member->ranks || ranks > TUTTI_MOST_RANKS)
        return tutti_fail(TUTTI_ERR_ARGUMENT, "nRanks is %d, but must be from %d to %d", ranks,
                          member->ranks + 1, TUTTI_MOST_RANKS);
    return TUTTI_OK;
}

/* As with init, the program has the new handle at once, to poll or to abort. */
static int membership_prepare_grow(struct tutti_job *job, int ranks, const ncclUniqueId *given,
                                   const ncclConfig_t *config)
{
    struct tutti_id *id = NULL;
    int rc = given ? tutti_api_parse_ids(given, 1, &id) : TUTTI_OK;
    if (!rc)
        rc = membership_conceive(job, ranks, config);
    if (rc) {
        free(id);
        return rc;
    }
    if (id)
        tutti_comm_take_ids(job->comm, id, 1);
    job->detached = !job->comm->options.blocking;
    job->round = tutti_round_of_all(job->parent);
    __atomic_store_n(job->handle, (ncclComm_t)job->comm, __ATOMIC_RELEASE);
    return TUTTI_OK;
}

static ncclResult_t membership_join(const char *name, int ranks, const ncclUniqueId *id, int rank,
                                    ncclComm_t *handle, const ncclConfig_t *config)
{
    int rc = tutti_api_require(handle, "newcomm");
    if (!rc) {
        __atomic_store_n(handle, NULL, __ATOMIC_RELAXED);
        rc = tutti_api_require(id, "uniqueId");
    }
    if (!rc && rank < 1)
        rc = tutti_fail(TUTTI_ERR_ARGUMENT,
                        "rank is %d, but a newcomer's must follow those of the old ranks", rank);
    return rc ? tutti_group_result(name, rc)
              : tutti_api_init_rank(name, handle, ranks, id, 1, rank, config);
}

ncclResult_t pncclCommGrow(ncclComm_t comm, int nRanks, const ncclUniqueId *uniqueId, int rank,
                           ncclComm_t *newcomm, ncclConfig_t *config)
{
    struct tutti_job job = {membership_grow, .name = "ncclCommGrow", .handle = newcomm};
    if (!comm)
        return membership_join(job.name, nRanks, uniqueId, rank, newcomm, config);
    int rc = membership_begin(&job, comm, HARMLESS);
    if (!rc)
        rc = membership_check_grow(&job.parent->member, nRanks, rank);
    return tutti_job_submit(&job,
                            rc ? rc : membership_prepare_grow(&job, nRanks, uniqueId, config));
}
TUTTI_EXPORT(ncclCommGrow);
