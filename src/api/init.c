/* SPDX-License-Identifier: BSD-3-Clause */
/* The calls that make communicators. */
#include "config.h"

#include <stdlib.h>

#include "api/group.h"

static int init_make_id(ncclUniqueId *id, bool private)
{
    struct tutti_settings settings;
    const int rc = tutti_settings_read(&settings);
    return rc ? rc : tutti_id_create(&settings, private, id->internal);
}

ncclResult_t pncclGetUniqueId(ncclUniqueId *uniqueId)
{
    const int rc = tutti_api_require(uniqueId, "uniqueId");
    return tutti_api_result("ncclGetUniqueId", rc ? rc : init_make_id(uniqueId, false));
}
TUTTI_EXPORT(ncclGetUniqueId);

static void init_cancel(struct tutti_job *job)
{
    /* Whoever has aborted the handle is using the program's copy of it. */
    if (job->comm && !atomic_load(&job->comm->member.aborted))
        *job->handle = NULL;
    if (job->comm)
        tutti_comm_abort(job->comm);
    if (job->parent)
        tutti_comm_leave(job->parent);
}

/* A nonblocking communicator that has failed stays, to be asked why and then aborted. */
static int init_run(struct tutti_job *job)
{
    const int rc = tutti_comm_connect(job->comm);
    if (rc && !job->detached)
        init_cancel(job);
    else
        tutti_comm_leave(job->comm);
    return rc;
}

static int init_check_ranks(int nranks, int rank)
{
    if (nranks < 1 || nranks > TUTTI_MOST_RANKS)
        return tutti_fail(TUTTI_ERR_ARGUMENT, "nranks is %d, but must be from 1 to %d", nranks,
                          TUTTI_MOST_RANKS);
    if (rank < 0 || rank >= nranks)
        return tutti_fail(TUTTI_ERR_ARGUMENT, "rank is %d, but must be from 0 to %d", rank,
                          nranks - 1);
    return TUTTI_OK;
}

struct request {
    const char *name;
    ncclComm_t *handle;
    int nranks;
    int rank;
    const ncclUniqueId *ids;
    int id_count;
    const ncclConfig_t *config;
    int device;
};

/* *ids is for the caller to free, after a failure too. */
static int init_parse_ids(const struct request *request, struct tutti_id **ids)
{
    *ids = calloc((size_t)request->id_count, sizeof(**ids));
    int rc = *ids ? TUTTI_OK : tutti_fail_memory();
    for (int i = 0; i < request->id_count && !rc; i++)
        rc = tutti_id_parse(request->ids[i].internal, &(*ids)[i]);
    return rc;
}

static int init_request(const struct request *request)
{
    struct tutti_job job = {init_run, init_cancel, request->name, .handle = request->handle};
    struct tutti_options options = {.blocking = true};
    struct tutti_id *ids = NULL;
    int rc = tutti_api_require(request->handle, "comm");
    if (rc)
        return rc;
    *request->handle = NULL;
    rc = init_check_ranks(request->nranks, request->rank);
    if (!rc)
        rc = tutti_api_read_config(request->config, &options);
    if (!rc)
        rc = init_parse_ids(request, &ids);
    if (!rc)
        rc = tutti_comm_create(&job.comm);
    if (rc) {
        free(ids);
        return rc;
    }
    job.comm->ids = ids;
    job.comm->id_count = request->id_count;
    job.comm->secret = tutti_secret_derive(&ids->venue.secret, "comm", "", 0);
    tutti_comm_configure(job.comm, request->rank, request->nranks, request->device, options);
    job.detached = !job.comm->options.blocking && request->device == TUTTI_CURRENT_DEVICE;
    /* Written before init waits, so that another thread can abort it. */
    __atomic_store_n(request->handle, (ncclComm_t)job.comm, __ATOMIC_RELEASE);
    return tutti_group_add_job(&job);
}

static ncclResult_t init_rank(const char *name, ncclComm_t *comm, int nranks,
                              const ncclUniqueId *ids, int id_count, int rank,
                              const ncclConfig_t *config)
{
    const struct request request = {name, comm,     nranks, rank,
                                    ids,  id_count, config, TUTTI_CURRENT_DEVICE};
    return tutti_group_result(name, init_request(&request));
}

ncclResult_t pncclCommInitRank(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank)
{
    return init_rank("ncclCommInitRank", comm, nranks, &commId, 1, rank, NULL);
}
TUTTI_EXPORT(ncclCommInitRank);

ncclResult_t pncclCommInitRankConfig(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank,
                                     ncclConfig_t *config)
{
    return init_rank("ncclCommInitRankConfig", comm, nranks, &commId, 1, rank, config);
}
TUTTI_EXPORT(ncclCommInitRankConfig);

ncclResult_t pncclCommInitRankScalable(ncclComm_t *newcomm, int nranks, int myrank, int nId,
                                       ncclUniqueId *commIds, ncclConfig_t *config)
{
    const char *name = "ncclCommInitRankScalable";
    int rc = tutti_api_require(commIds, "commIds");
    if (!rc && nranks > 0 && (nId < 1 || nId > nranks))
        rc = tutti_fail(TUTTI_ERR_ARGUMENT, "nId is %d, but must be from 1 to nranks (%d)", nId,
                        nranks);
    return rc ? tutti_group_result(name, rc)
              : init_rank(name, newcomm, nranks, commIds, nId, myrank, config);
}
TUTTI_EXPORT(ncclCommInitRankScalable);

static int init_check_all(const ncclComm_t *comm, int ndev, const int *devlist)
{
    if (ndev < 1)
        return tutti_fail(TUTTI_ERR_ARGUMENT, "ndev is %d, but must be at least 1", ndev);
    for (int i = 0; devlist && i < ndev; i++) {
        if (devlist[i] < 0)
            return tutti_fail(TUTTI_ERR_ARGUMENT, "devlist[%d] is %d, which is no device", i,
                              devlist[i]);
    }
    return tutti_api_require(comm, "comm");
}

ncclResult_t pncclCommInitAll(ncclComm_t *comm, int ndev, const int *devlist)
{
    const char *name = "ncclCommInitAll";
    ncclUniqueId id;
    int rc = init_check_all(comm, ndev, devlist);
    if (!rc)
        rc = init_make_id(&id, true);
    if (rc)
        return tutti_group_result(name, rc);
    tutti_group_open();
    for (int i = 0; i < ndev && !rc; i++)
        rc = init_request(
            &(struct request){name, &comm[i], ndev, i, &id, 1, NULL, devlist ? devlist[i] : i});
    tutti_group_fail(rc);
    const int closed = tutti_group_close();
    return tutti_group_result(name, rc ? rc : closed);
}
TUTTI_EXPORT(ncclCommInitAll);

static int init_run_split(struct tutti_job *job)
{
    int rc = tutti_comm_split(job->parent, job->number, job->color, job->key, job->comm);
    if (!rc && job->comm)
        rc = tutti_comm_connect(job->comm);
    if (rc) {
        init_cancel(job);
        return rc;
    }
    *job->handle = (ncclComm_t)job->comm;
    if (job->comm)
        tutti_comm_leave(job->comm);
    tutti_comm_leave(job->parent);
    return TUTTI_OK;
}

static int init_prepare_split(struct tutti_job *job, const ncclConfig_t *config)
{
    struct tutti_comm *parent = job->parent;
    struct tutti_options options =
        config ? (struct tutti_options){.blocking = true} : parent->options;
    int rc = tutti_api_require(job->handle, "newcomm");
    if (rc)
        return rc;
    *job->handle = NULL;
    rc = tutti_api_read_config(config, &options);
    if (!rc && job->color != NCCL_SPLIT_NOCOLOR)
        rc = tutti_comm_create(&job->comm);
    if (rc)
        return rc;
    if (job->comm) {
        tutti_comm_configure(job->comm, 0, 1, TUTTI_NO_DEVICE, options);
        job->comm->place = parent->place;
    }
    job->number = parent->splits++;
    return TUTTI_OK;
}

ncclResult_t pncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t *newcomm,
                            ncclConfig_t *config)
{
    struct tutti_job job = {
        init_run_split,    init_cancel,    "ncclCommSplit", .parent = tutti_api_comm(comm),
        .handle = newcomm, .color = color, .key = key};
    int rc = tutti_api_enter(job.parent);
    if (rc)
        return tutti_group_result(job.name, rc);
    rc = init_prepare_split(&job, config);
    if (rc)
        tutti_comm_leave(job.parent);
    return tutti_group_result(job.name, rc ? rc : tutti_group_add_job(&job));
}
TUTTI_EXPORT(ncclCommSplit);
