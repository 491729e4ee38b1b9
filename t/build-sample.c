/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A user's program, valid as C and as C++, that build-install.t builds on the installed files. It
 * uses every public macro.
 */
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
/* NOLINTBEGIN(misc-redundant-expression): that the two sides are the same is the point */
static_assert(sizeof(NCCL_SUFFIX) == 1 && NCCL_UNIQUE_ID_BYTES == 128 && NCCL_SPLIT_NOCOLOR == -1 &&
                  NCCL_CONFIG_UNDEF_INT == INT_MIN,
              "NCCL's constants");
static_assert(NCCL_CTA_POLICY_DEFAULT == 0 && NCCL_CTA_POLICY_EFFICIENCY == 1 &&
                  NCCL_SHRINK_DEFAULT == 0 && NCCL_SHRINK_ABORT == 1 && NCCL_REVOKE_DEFAULT == 0 &&
                  NCCL_WIN_DEFAULT == 0 && NCCL_WIN_COLL_SYMMETRIC == 1 && NCCL_SUSPEND_MEM == 1,
              "NCCL's flags");
/* NOLINTEND(misc-redundant-expression) */

#ifdef SAMPLE_USES_CUDA
static_assert(cudaSuccess == 0, "the runtime's header");
#ifdef __cplusplus
static_assert(sizeof(__half) + sizeof(__nv_bfloat16) + sizeof(__nv_fp8_e4m3) == 5, "small floats");
#endif
#endif

/* Each initializer must be constant, and must name every field. */
static ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
static ncclCollConfig_t call_config = NCCL_COLLCONFIG_INITIALIZER;
static ncclSimInfo_t estimate = NCCL_SIM_INFO_INITIALIZER;

static ncclComm_t comms[2] = {NCCL_COMM_NULL, NCCL_COMM_NULL};
static int values[2] = {1, 2};

/* Opens a group, and leaves it open. */
static int add_up(void)
{
    int failed = ncclGroupStart();
    for (int rank = 0; rank < 2; rank++)
        failed = failed || ncclAllReduceConfig(&values[rank], &values[rank], 1, ncclInt, ncclSum,
                                               comms[rank], NULL, &call_config);
    return failed;
}

int main(void)
{
    ncclUniqueId id;
    int version = 0;

    int failed = pncclGetVersion(&version) || version != NCCL_VERSION_CODE ||
                 config.netName != NCCL_CONFIG_UNDEF_PTR ||
                 estimate.estimatedTime != NCCL_UNDEF_FLOAT;
    failed = failed || ncclGetUniqueId(&id) || ncclGroupStart();
    for (int rank = 0; rank < 2; rank++)
        failed = failed || ncclCommInitRankConfig(&comms[rank], 2, id, rank, &config);
    failed = failed || ncclGroupEnd() || add_up() || ncclGroupSimulateEnd(&estimate) ||
             estimate.estimatedTime <= 0 || add_up() || ncclGroupEnd();
    failed = failed || ncclCommDestroy(comms[0]) || ncclCommDestroy(comms[1]);
    if (failed)
        printf("failed: %s\n", ncclGetLastError(NULL));
    else
        printf("%s %d %d\n", tuttiGetVersion(), values[0], values[1]);
    return failed;
}
