/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What a communicator supports. NCCL declares this beside its device-side API, which programs ask
 * about here before they use it, so nccl.h leaves it out.
 */
#include "config.h"

#include "api/api.h"

/* As far as anything is true. Zeros in the rest say that there is no such feature. */
struct properties {
    size_t size;
    unsigned magic;
    unsigned version;
    int rank;
    int ranks;
    int cuda_device;
    int nvml_device;
    bool device_api;
    bool multimem;
    int gin_type;
    int teams; /* of ranks whose kernels can address one another's windows */
    bool one_sided;
    int railed_gin_type;
    uint64_t hash;
};

enum {
    /* Up to this release, the struct ends before the teams. */
    SHORT_PROPERTIES = 22903
};

__attribute__((visibility("default"))) ncclResult_t pncclCommQueryProperties(ncclComm_t comm,
                                                                             void *props);

static int properties_fill(struct tutti_comm *comm, void *props)
{
    const size_t head = offsetof(struct properties, rank);
    struct properties all;
    memset(&all, 0, sizeof(all));
    memcpy(&all, props, head);
    if (all.magic != 0xcafebeef || all.size < offsetof(struct properties, multimem))
        return tutti_fail(TUTTI_ERR_USAGE,
                          "props must start from NCCL_COMM_PROPERTIES_INITIALIZER");
    all.rank = comm->member.rank;
    all.ranks = all.teams = comm->member.ranks;
    all.cuda_device = comm->place.device;
    all.nvml_device = comm->gpu ? tutti_gpu_nvml_index(comm->place) : -1;
    all.one_sided = comm->options.contexts > 0 && comm->options.signals > 0 &&
                    atomic_load(&comm->annex_state) != TUTTI_ANNEX_FAILED;
    all.hash = comm->member.id;
    const size_t known =
        all.version > SHORT_PROPERTIES ? sizeof(all) : offsetof(struct properties, teams);
    memset(props, 0, all.size);
    memcpy(props, &all, tutti_min(all.size, known));
    return TUTTI_OK;
}

ncclResult_t pncclCommQueryProperties(ncclComm_t comm, void *props)
{
    struct tutti_comm *self = tutti_api_comm(comm);
    int rc = tutti_comm_enter(self);
    if (rc)
        return tutti_api_result("ncclCommQueryProperties", rc);
    rc = tutti_api_require(props, "props");
    if (!rc)
        rc = tutti_comm_check_despite(self, ~TUTTI_BAR_STARTING);
    if (!rc)
        rc = properties_fill(self, props);
    tutti_comm_leave(self);
    return tutti_api_result("ncclCommQueryProperties", rc);
}
TUTTI_EXPORT(ncclCommQueryProperties);
