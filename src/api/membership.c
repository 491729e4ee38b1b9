/* SPDX-License-Identifier: BSD-3-Clause */
/* Calls that change who is in a communicator, or what it holds. */
#include "config.h"

#include "api/api.h"

static ncclResult_t refuse(const char *name)
{
    return tutti_api_result(
        name, tutti_fail(TUTTI_ERR_USAGE, "this version of Tutti does not implement it"));
}

ncclResult_t pncclCommShrink(ncclComm_t comm, int *excludeRanksList, int excludeRanksCount,
                             ncclComm_t *newcomm, ncclConfig_t *config, int shrinkFlags)
{
    (void)comm, (void)excludeRanksList, (void)excludeRanksCount, (void)newcomm, (void)config,
        (void)shrinkFlags;
    return refuse("ncclCommShrink");
}
TUTTI_EXPORT(ncclCommShrink);

ncclResult_t pncclCommGetUniqueId(ncclComm_t comm, ncclUniqueId *uniqueId)
{
    (void)comm, (void)uniqueId;
    return refuse("ncclCommGetUniqueId");
}
TUTTI_EXPORT(ncclCommGetUniqueId);

ncclResult_t pncclCommGrow(ncclComm_t comm, int nRanks, const ncclUniqueId *uniqueId, int rank,
                           ncclComm_t *newcomm, ncclConfig_t *config)
{
    (void)comm, (void)nRanks, (void)uniqueId, (void)rank, (void)newcomm, (void)config;
    return refuse("ncclCommGrow");
}
TUTTI_EXPORT(ncclCommGrow);

ncclResult_t pncclCommRevoke(ncclComm_t comm, int revokeFlags)
{
    (void)comm, (void)revokeFlags;
    return refuse("ncclCommRevoke");
}
TUTTI_EXPORT(ncclCommRevoke);

ncclResult_t pncclCommSuspend(ncclComm_t comm, int flags)
{
    (void)comm, (void)flags;
    return refuse("ncclCommSuspend");
}
TUTTI_EXPORT(ncclCommSuspend);

ncclResult_t pncclCommResume(ncclComm_t comm)
{
    (void)comm;
    return refuse("ncclCommResume");
}
TUTTI_EXPORT(ncclCommResume);

ncclResult_t pncclCommMemStats(ncclComm_t comm, ncclCommMemStat_t stat, uint64_t *value)
{
    (void)comm, (void)stat, (void)value;
    return refuse("ncclCommMemStats");
}
TUTTI_EXPORT(ncclCommMemStats);
