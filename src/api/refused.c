/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The names of NCCL 2.32.3 that this version does not implement. They are exported because one
 * missing symbol stops a framework from loading. None reads its arguments, so none declares them.
 */
#include "config.h"

#include "util/error.h"

static int refuse(const char *name)
{
    const int rc = tutti_fail(TUTTI_ERR_USAGE, "this version of Tutti does not implement it");
    tutti_error_publish_result(name, rc);
    return rc;
}

#define DEFINE(type, name, ...)                                \
    __attribute__((visibility("default"))) type p##name(void); \
    type p##name(void)                                         \
    {                                                          \
        __VA_ARGS__;                                           \
    }                                                          \
    extern type name(void) __attribute__((weak, alias("p" #name), visibility("default")))

#define REFUSE(name) DEFINE(int, name, return refuse(#name))

/* These have no result code, so they return what no valid answer is. */
struct team {
    int ranks, rank, stride;
};

#define REFUSE_TEAM(name) DEFINE(struct team, name, refuse(#name); return (struct team){0, -1, 0})
#define REFUSE_NUMBER(name) DEFINE(int, name, refuse(#name); return -1)

REFUSE(ncclSetEncryption);

/* The device-side API. */
REFUSE(ncclDevCommCreate);
REFUSE(ncclDevCommDestroy);
REFUSE(ncclGetLsaDevicePointer);
REFUSE(ncclGetPeerDevicePointer);
REFUSE(ncclGetMultimemDevicePointer);
REFUSE(ncclGetLsaMultimemDevicePointer);
REFUSE(ncclGetCftDeviceLeInfo);
REFUSE(ncclGetMultimemDeviceLeInfo);
REFUSE(ncclGetPeerDeviceLeInfo);
REFUSE(ncclLsaBarrierCreateRequirement);
REFUSE(ncclLLA2ACreateRequirement);
REFUSE(ncclGinBarrierCreateRequirement);
REFUSE(ncclGinInboxA2ACreateRequirement);
REFUSE(ncclGinOutboxCreateRequirement);

REFUSE_TEAM(ncclTeamWorld);
REFUSE_TEAM(ncclTeamLsa);
REFUSE_TEAM(ncclTeamRail);
REFUSE_TEAM(ncclTeamCft);
REFUSE_TEAM(ncclTeamCftMultimem);

REFUSE_NUMBER(ncclTeamRankToWorld);
REFUSE_NUMBER(ncclTeamRankToLsa);
REFUSE_NUMBER(ncclLLA2ACalcSlots);
