/* SPDX-License-Identifier: BSD-3-Clause */
/* Versions and error texts. None of these needs a GPU or a communicator. */
#include "config.h"

#include <pthread.h>

#include "api/api.h"

static int reported = NCCL_VERSION_CODE;

static void version_take(void *, const struct tutti_setting *setting)
{
    reported = (int)setting->number;
}

/* Programs do not expect this query to fail, so a bad nccl.conf is left for init to report. */
static void version_read(void)
{
    tutti_settings_show("TUTTI_NCCL_VERSION", version_take, NULL);
}

ncclResult_t pncclGetVersion(int *version)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, version_read);
    const int rc = tutti_api_require(version, "version");
    if (!rc)
        *version = reported;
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

const char *pncclGetLastError(ncclComm_t)
{
    return tutti_error_last();
}
TUTTI_EXPORT(ncclGetLastError);
