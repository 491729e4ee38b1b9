/* SPDX-License-Identifier: BSD-3-Clause */
/* Versions and error texts. None of these needs a GPU or a communicator. */
#include "config.h"

#include "api/api.h"

ncclResult_t pncclGetVersion(int *version)
{
    const int rc = tutti_api_require(version, "version");
    if (!rc)
        *version = NCCL_VERSION_CODE;
    return tutti_api_result("ncclGetVersion", rc);
}
TUTTI_EXPORT(ncclGetVersion);

const char *tuttiGetVersion(void)
{
    return TUTTI_BUILD_VERSION;
}

const char *pncclGetErrorString(ncclResult_t result)
{
    static const char *const texts[ncclNumResults] = {
        [ncclSuccess] = "no error",
        [ncclUnhandledCudaError] = "CUDA error (the cause is on stderr and in ncclGetLastError)",
        [ncclSystemError] = "system error (the cause is on stderr and in ncclGetLastError)",
        [ncclInternalError] = "internal error (the cause is on stderr and in ncclGetLastError)",
        [ncclInvalidArgument] = "invalid argument (the cause is on stderr and in ncclGetLastError)",
        [ncclInvalidUsage] = "invalid usage (the cause is on stderr and in ncclGetLastError)",
        [ncclRemoteError] = "another rank failed or left (see stderr or ncclGetLastError)",
        [ncclInProgress] = "still in progress",
        [ncclTimeout] = "a deadline passed",
    };
    return (unsigned)result < ncclNumResults ? texts[result] : "unknown result code";
}
TUTTI_EXPORT(ncclGetErrorString);

const char *pncclGetLastError(ncclComm_t comm)
{
    (void)comm;
    return tutti_error_last();
}
TUTTI_EXPORT(ncclGetLastError);
