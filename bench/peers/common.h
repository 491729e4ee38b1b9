/* SPDX-License-Identifier: BSD-3-Clause */
/* What every adaptor has: results, and the sizes of the types. Include it once. */
#ifndef TUTTI_BENCH_PEERS_COMMON_H
#define TUTTI_BENCH_PEERS_COMMON_H

#include <nccl.h>
#include <stdio.h>

static char peer_cause[256];

static ncclResult_t peer_fail(ncclResult_t result, const char *cause)
{
    snprintf(peer_cause, sizeof(peer_cause), "%s", cause);
    return result;
}

static size_t peer_bytes(size_t count, ncclDataType_t type)
{
    /* In the order of ncclDataType_t. */
    static const unsigned char sizes[ncclNumTypes] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
    return count * sizes[type];
}

ncclResult_t ncclGetVersion(int *version)
{
    *version = NCCL_VERSION_CODE;
    return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t result)
{
    return result == ncclSuccess ? "no error" : "the peer failed";
}

const char *ncclGetLastError(ncclComm_t comm)
{
    (void)comm;
    return peer_cause;
}

/* Calls return when they are done, so no error comes later. */
ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *state)
{
    (void)comm;
    *state = ncclSuccess;
    return ncclSuccess;
}

#endif
