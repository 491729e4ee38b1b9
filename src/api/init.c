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

void tutti_job_cancel_birth(struct tutti_job *job)
{
    /* Whoever has aborted the handle is using the program's copy of it. */
    if (atomic_load(&job->comm->state) != TUTTI_COMM_ENDED)
        __atomic_store_n(job->handle, NULL, __ATOMIC_RELAXED);
    tutti_comm_abort(job->comm);
    tutti_job_release(job, TUTTI_OK);
}

/* A nonblocking communicator that has failed stays, to be asked why and then aborted. */
int tutti_job_connect(struct tutti_job *job, int status)
{
    const int rc = tutti_comm_connect(job->comm, status);
    if (rc && !job->detached)
        tutti_job_cancel_birth(job);
    else
        tutti_comm_leave(job->comm);
    return rc;
}

static int init_run(struct tutti_job *job)
{
    return tutti_job_connect(job, TUTTI_OK);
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

int tutti_api_parse_ids(const ncclUniqueId *given, int count, struct tutti_id **ids)
{
    *ids = calloc((size_t)count, sizeof(**ids));
    int rc = *ids ? TUTTI_OK : tutti_fail_memory();
    for (int i = 0; i < count && !rc; i++)
        rc = tutti_id_parse(given[i].internal, &(*ids)[i]);
    return rc;
}

static int init_request(const struct request *request)
{
    struct tutti_job job = {init_run, tutti_job_cancel_birth, request->name,
                            .handle = request->handle};
    struct tutti_options options = TUTTI_DEFAULT_OPTIONS;
    struct tutti_id *ids = NULL;
    int rc = tutti_api_require(request->handle, "comm");
    if (rc)
        return rc;
    __atomic_store_n(request->handle, NULL, __ATOMIC_RELAXED);
    rc = init_check_ranks(request->nranks, request->rank);
    if (!rc)
        rc = tutti_api_read_config(request->config, &options);
    if (!rc)
        rc = tutti_api_parse_ids(request->ids, request->id_count, &ids);
    if (!rc)
        rc = tutti_comm_create(&job.comm);
    if (rc) {
        free(ids);
        return rc;
    }
    tutti_comm_take_ids(job.comm, ids, request->id_count);
    tutti_comm_configure(job.comm, request->rank, request->nranks, request->device, options);
    job.detached = !job.comm->options.blocking && request->device == TUTTI_CURRENT_DEVICE;
    /* Written before init waits, so that another thread can abort it. */
    __atomic_store_n(request->handle, (ncclComm_t)job.comm, __ATOMIC_RELEASE);
    return tutti_group_add_job(&job);
}

ncclResult_t tutti_api_init_rank(const char *name, ncclComm_t *comm, int nranks,
                                 const ncclUniqueId *ids, int id_count, int rank,
                                 const ncclConfig_t *config)
{
    const struct request request = {name, comm,     nranks, rank,
                                    ids,  id_count, config, TUTTI_CURRENT_DEVICE};
    return tutti_group_result(name, init_request(&request));
}

ncclResult_t pncclCommInitRank(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank)
{
    return tutti_api_init_rank("ncclCommInitRank", comm, nranks, &commId, 1, rank, NULL);
}
TUTTI_EXPORT(ncclCommInitRank);

ncclResult_t pncclCommInitRankConfig(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank,
                                     ncclConfig_t *config)
{
    return tutti_api_init_rank("ncclCommInitRankConfig", comm, nranks, &commId, 1, rank, config);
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
              : tutti_api_init_rank(name, newcomm, nranks, commIds, nId, myrank, config);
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
