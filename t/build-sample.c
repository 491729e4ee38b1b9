/* SPDX-License-Identifier: BSD-3-Clause */
/* A user's program, valid as C and as C++, that build-install.t builds on the installed files. */
#include <nccl.h>
#include <tutti.h>

#include <assert.h>
#include <stdio.h>

static_assert(NCCL_VERSION_CODE == NCCL_VERSION(NCCL_MAJOR, NCCL_MINOR, NCCL_PATCH), "version");
static_assert(NCCL_VERSION(2, 8, 3) == 2803 && NCCL_VERSION(2, 9, 6) == 20906, "older versions");
static_assert(sizeof(ncclUniqueId) == 128 && sizeof(ncclSimInfo_t) == 24, "NCCL's sizes");
static_assert(sizeof(ncclConfig_t) == 72 && offsetof(ncclConfig_t, netName) == 32 &&
                  offsetof(ncclConfig_t, commName) == 48 && offsetof(ncclConfig_t, nvlsCTAs) == 68,
              "NCCL 2.27's layout");

#ifdef SAMPLE_USES_CUDA
static_assert(cudaSuccess == 0, "the runtime's header");
#ifdef __cplusplus
static_assert(sizeof(__half) + sizeof(__nv_bfloat16) + sizeof(__nv_fp8_e4m3) == 5, "small floats");
#endif
#endif

int main(void)
{
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    ncclComm_t comms[2];
    ncclUniqueId id;
    int values[2] = {1, 2};
    int version = 0;

    int failed = pncclGetVersion(&version) || version != NCCL_VERSION_CODE;
    failed = failed || ncclGetUniqueId(&id) || ncclGroupStart();
    for (int rank = 0; rank < 2; rank++)
        failed = failed || ncclCommInitRankConfig(&comms[rank], 2, id, rank, &config);
    failed = failed || ncclGroupEnd() || ncclGroupStart();
    for (int rank = 0; rank < 2; rank++)
        failed = failed || ncclAllReduce(&values[rank], &values[rank], 1, ncclInt, ncclSum,
                                         comms[rank], NULL);
    failed = failed || ncclGroupEnd() || ncclCommDestroy(comms[0]) || ncclCommDestroy(comms[1]);
    if (failed)
        printf("failed: %s\n", ncclGetLastError(NULL));
    else
        printf("%s %d %d\n", tuttiGetVersion(), values[0], values[1]);
    return failed;
}
