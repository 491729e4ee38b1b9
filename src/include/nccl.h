/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * NCCL's host interface at level 2.27, as Tutti provides it. tutti.h has Tutti's own additions.
 *
 * A rank is either a GPU rank, whose calls are queued on a CUDA stream, or a host rank, whose
 * calls take a NULL stream and return when the data has arrived.
 */
#ifndef NCCL_H_
#define NCCL_H_

#include <limits.h>
#include <stddef.h>
#include <stdint.h>

/* Programs count on getting CUDA's headers from here. Host-only programs need none of them. */
#if !defined(TUTTI_NO_CUDA_HEADERS) && __has_include(<cuda_runtime.h>)
#include <cuda_runtime.h>

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#if defined(__cplusplus) && CUDART_VERSION >= 11080
#include <cuda_fp8.h>
#endif
#else
typedef struct CUstream_st *cudaStream_t;
typedef struct CUevent_st *cudaEvent_t;
#endif

/* The interface level. Build systems read these lines as text, so they stay plain numbers. */
#define NCCL_MAJOR 2
#define NCCL_MINOR 27
#define NCCL_PATCH 7
#define NCCL_SUFFIX ""
#define NCCL_VERSION_CODE 22707

/* The code of a release. Those up to 2.8 had one digit for the minor number. */
#define NCCL_VERSION(major, minor, patch) \
    ((major) * ((major) > 2 || (minor) > 8 ? 10000 : 1000) + 100 * (minor) + (patch))

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Types ---- */

/* One rank's handle on a set of ranks. One thread may use it at a time, except where noted. */
typedef struct ncclComm *ncclComm_t;
#define NCCL_COMM_NULL NULL

typedef struct ncclWindow *ncclWindow_t;

/* Names a communicator that is yet to be made. Copy it to every rank as plain bytes. */
#define NCCL_UNIQUE_ID_BYTES 128
typedef struct {
    char internal[NCCL_UNIQUE_ID_BYTES];
} ncclUniqueId;

typedef enum {
    ncclSuccess = 0,
    ncclUnhandledCudaError = 1, /* the CUDA driver failed */
    ncclSystemError = 2,        /* the operating system failed, or ran out of something */
    ncclInternalError = 3,      /* a fault in the library */
    ncclInvalidArgument = 4,    /* one argument or setting is bad */
    ncclInvalidUsage = 5,       /* calls or ranks disagree, or the call is not supported */
    ncclRemoteError = 6,        /* a rank that this one needs is gone */
    ncclInProgress = 7,         /* not an error: poll ncclCommGetAsyncError() */
    ncclTimeout = 8,            /* a deadline passed */
    ncclNumResults = 9
} ncclResult_t;

typedef enum {
    ncclInt8 = 0,
    ncclUint8 = 1,
    ncclInt32 = 2,
    ncclUint32 = 3,
    ncclInt64 = 4,
    ncclUint64 = 5,
    ncclFloat16 = 6,
    ncclFloat32 = 7,
    ncclFloat64 = 8,
    ncclBfloat16 = 9,
    ncclFloat8e4m3 = 10,
    ncclFloat8e5m2 = 11,
    ncclNumTypes = 12,
    ncclChar = ncclInt8,
    ncclInt = ncclInt32,
    ncclHalf = ncclFloat16,
    ncclFloat = ncclFloat32,
    ncclDouble = ncclFloat64
} ncclDataType_t;

/* Values from ncclNumOps to ncclMaxRedOp come from ncclRedOpCreatePreMulSum(). */
typedef enum {
    ncclSum = 0,
    ncclProd = 1,
    ncclMax = 2,
    ncclMin = 3,
    ncclAvg = 4,
    ncclNumOps = 5,
    ncclMaxRedOp = 0x7fffffff
} ncclRedOp_t;

/* Unused, but generated bindings name it. */
typedef enum {
    ncclNumOps_dummy = ncclNumOps
} ncclRedOp_dummy_t;

typedef enum {
    ncclScalarDevice = 0,       /* read each time that a reduction runs */
    ncclScalarHostImmediate = 1 /* read once, when the operator is made */
} ncclScalarResidence_t;

/* These two leave a field of ncclConfig_t at its default. */
#define NCCL_CONFIG_UNDEF_INT INT_MIN
#define NCCL_CONFIG_UNDEF_PTR NULL

#define NCCL_CTA_POLICY_DEFAULT 0x00
#define NCCL_CTA_POLICY_EFFICIENCY 0x01

/* Options of a new communicator. Start from NCCL_CONFIG_INITIALIZER. The environment wins. */
typedef struct ncclConfig_v22700 {
    size_t size; /* size, magic and version tell the library which fields the program has */
    unsigned int magic;
    unsigned int version;
    int blocking; /* 1, or 0 to let calls return ncclInProgress */
    int cgaClusterSize;
    int minCTAs; /* bounds on the thread blocks of a launch */
    int maxCTAs;
    const char *netName; /* "IB" or "Socket" */
    int splitShare;
    int trafficClass;     /* of RDMA packets */
    const char *commName; /* for log lines and errors */
    int collnetEnable;
    int CTAPolicy;
    int shrinkShare;
    int nvlsCTAs;
} ncclConfig_t;

#define NCCL_CONFIG_INITIALIZER                    \
    {sizeof(ncclConfig_t),  0xcafebeef,            \
     NCCL_VERSION_CODE,     NCCL_CONFIG_UNDEF_INT, \
     NCCL_CONFIG_UNDEF_INT, NCCL_CONFIG_UNDEF_INT, \
     NCCL_CONFIG_UNDEF_INT, NCCL_CONFIG_UNDEF_PTR, \
     NCCL_CONFIG_UNDEF_INT, NCCL_CONFIG_UNDEF_INT, \
     NCCL_CONFIG_UNDEF_PTR, NCCL_CONFIG_UNDEF_INT, \
     NCCL_CONFIG_UNDEF_INT, NCCL_CONFIG_UNDEF_INT, \
     NCCL_CONFIG_UNDEF_INT}

#define NCCL_UNDEF_FLOAT (-1.0f)

/* The answer of ncclGroupSimulateEnd(). Start from NCCL_SIM_INFO_INITIALIZER. */
typedef struct ncclSimInfo_v22200 {
    size_t size;
    unsigned int magic;
    unsigned int version;
    float estimatedTime;
} ncclSimInfo_t;

#define NCCL_SIM_INFO_INITIALIZER \
    {sizeof(ncclSimInfo_t), 0x74685283, NCCL_VERSION_CODE, NCCL_UNDEF_FLOAT}

/* ---- Version and errors ---- */

/* Gives the library's NCCL_VERSION_CODE, unless TUTTI_NCCL_VERSION is set. Needs no GPU. */
ncclResult_t ncclGetVersion(int *version);

/* A fixed text for a result code. */
const char *ncclGetErrorString(ncclResult_t result);

/* The cause of the latest failure in this process, or "". comm may be NULL. */
const char *ncclGetLastError(ncclComm_t comm);

/* ---- Communicators ---- */

/* One process makes the id, and the program carries it to the others. */
ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId);

/*
 * Joins as one of nranks ranks, on the thread's current GPU if there is one, and waits for the
 * rest. A thread that makes several ranks puts the calls in a group.
 */
ncclResult_t ncclCommInitRank(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank);

/* The same, with options. config may be NULL. */
ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t *config);

/* The same, with from 1 to nranks ids. Every rank passes the same list. */
ncclResult_t ncclCommInitRankScalable(ncclComm_t *newcomm, int nranks, int myrank, int nId,
                                      ncclUniqueId *commIds, ncclConfig_t *config);

/*
 * Makes all ndev ranks in this process. comm[i] is rank i, on GPU devlist[i], or on GPU i if
 * devlist is NULL. A GPU may be listed more than once.
 */
ncclResult_t ncclCommInitAll(ncclComm_t *comm, int ndev, const int *devlist);

/*
 * Called by all ranks of comm. Those of one color get a communicator, ordered by key and then by
 * their old rank. NCCL_SPLIT_NOCOLOR gets NULL. A NULL config inherits comm's.
 */
#define NCCL_SPLIT_NOCOLOR (-1)
ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t *newcomm,
                           ncclConfig_t *config);

/*
 * Called by the ranks of comm that are not in the list, which get a communicator of their own, in
 * their old order. NCCL_SHRINK_ABORT first drops comm's unfinished work. A NULL config inherits.
 */
#define NCCL_SHRINK_DEFAULT 0x00
#define NCCL_SHRINK_ABORT 0x01
ncclResult_t ncclCommShrink(ncclComm_t comm, int *excludeRanksList, int excludeRanksCount,
                            ncclComm_t *newcomm, ncclConfig_t *config, int shrinkFlags);

/* The next three are ahead of this header's level: NCCL has them from 2.28 and 2.29. */

/* One rank of comm makes the id for one ncclCommGrow(), and the program carries it to newcomers. */
ncclResult_t ncclCommGetUniqueId(ncclComm_t comm, ncclUniqueId *uniqueId);

/*
 * Makes a communicator of nRanks from comm's ranks, which keep their numbers, and newcomers. An old
 * rank passes rank -1, and the id if it made it. A newcomer passes no comm, the id and its number.
 */
ncclResult_t ncclCommGrow(ncclComm_t comm, int nRanks, const ncclUniqueId *uniqueId, int rank,
                          ncclComm_t *newcomm, ncclConfig_t *config);

/* Drops unfinished work, but keeps comm to be split, shrunk or destroyed. */
#define NCCL_REVOKE_DEFAULT 0x00
ncclResult_t ncclCommRevoke(ncclComm_t comm, int revokeFlags);

/* Completes the work that was issued on comm, which then accepts no more. */
ncclResult_t ncclCommFinalize(ncclComm_t comm);

/* Finalizes comm if that is still to do, and frees it. */
ncclResult_t ncclCommDestroy(ncclComm_t comm);

/* Drops unfinished work and frees comm. Needs no other rank, and may come from any thread. */
ncclResult_t ncclCommAbort(ncclComm_t comm);

/* Gives comm's state: ncclSuccess, ncclInProgress or its failure. May come from any thread. */
ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError);

/* The number of ranks, this rank's number, and its GPU (-1 for a host rank). */
ncclResult_t ncclCommCount(ncclComm_t comm, int *count);
ncclResult_t ncclCommUserRank(ncclComm_t comm, int *rank);
ncclResult_t ncclCommCuDevice(ncclComm_t comm, int *device);

/* ---- Memory ---- */

/* Memory for buffers: on the current GPU, or host memory where ranks are host ranks. */
ncclResult_t ncclMemAlloc(void **ptr, size_t size);
ncclResult_t ncclMemFree(void *ptr);

/*
 * Buffers need no registration, but peers and NICs use a registered one with no copy. Both calls
 * are local, and work on a communicator that has failed.
 */
ncclResult_t ncclCommRegister(ncclComm_t comm, void *buff, size_t size, void **handle);
ncclResult_t ncclCommDeregister(ncclComm_t comm, void *handle);

/* The same, but all ranks register a window together, and can then put into it. */
#define NCCL_WIN_DEFAULT 0x00
#define NCCL_WIN_COLL_SYMMETRIC 0x01
ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void *buff, size_t size, ncclWindow_t *win,
                                    int winFlags);
ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t win);

/* The next three are ahead of this header's level: NCCL has them from 2.29. */

/* All ranks give back comm's GPU memory while it is idle, and take it again before its next use. */
#define NCCL_SUSPEND_MEM 0x01
ncclResult_t ncclCommSuspend(ncclComm_t comm, int flags);
ncclResult_t ncclCommResume(ncclComm_t comm);

typedef enum {
    ncclStatGpuMemSuspend = 0,   /* bytes that ncclCommSuspend() gives back */
    ncclStatGpuMemSuspended = 1, /* 1 while suspended, else 0 */
    ncclStatGpuMemPersist = 2,   /* bytes that it keeps */
    ncclStatGpuMemTotal = 3      /* both together */
} ncclCommMemStat_t;

/* Gives one figure about comm's GPU memory on this rank. */
ncclResult_t ncclCommMemStats(ncclComm_t comm, ncclCommMemStat_t stat, uint64_t *value);

/* ---- Operators ---- */

/*
 * Makes an operator that multiplies this rank's input by *scalar and then sums over the ranks. It
 * serves only this comm and datatype, and may be destroyed once the calls that use it are issued.
 */
ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t *op, void *scalar, ncclDataType_t datatype,
                                      ncclScalarResidence_t residence, ncclComm_t comm);
ncclResult_t ncclRedOpDestroy(ncclRedOp_t op, ncclComm_t comm);

/*
 * ---- Collectives ----
 *
 * All ranks issue the same collectives in the same order, with equal counts, types, operators and
 * roots. Counts are in elements. A "slice" is one rank's count elements in a buffer that has a
 * slice for each rank, in rank order. The two buffers must not overlap, except "in place".
 */

/* Every rank gets the reduction of all inputs. In place: the buffers are the same. */
ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t stream);

/* Only root gets it, and only root needs recvbuff. In place: the buffers are the same. */
ncclResult_t ncclReduce(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream);

/* Each rank gets its slice of the reduction. In place: recvbuff is that slice of sendbuff. */
ncclResult_t ncclReduceScatter(const void *sendbuff, void *recvbuff, size_t recvcount,
                               ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                               cudaStream_t stream);

/* Every rank gets root's input; only root needs sendbuff. In place: the buffers are the same. */
ncclResult_t ncclBroadcast(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, int root, ncclComm_t comm, cudaStream_t stream);

/* ncclBroadcast() in place. */
ncclResult_t ncclBcast(void *buff, size_t count, ncclDataType_t datatype, int root, ncclComm_t comm,
                       cudaStream_t stream);

/* Every rank gets all inputs, as slices. In place: sendbuff is this rank's slice of recvbuff. */
ncclResult_t ncclAllGather(const void *sendbuff, void *recvbuff, size_t sendcount,
                           ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream);

/* The next three are ahead of this header's level: NCCL has them from 2.28. */

/* Only root gets them, and only root needs recvbuff. In place: as ncclAllGather(), on root. */
ncclResult_t ncclGather(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                        int root, ncclComm_t comm, cudaStream_t stream);

/*
 * Each rank gets its slice of root's input; only root needs sendbuff. In place: root's recvbuff is
 * its slice of sendbuff.
 */
ncclResult_t ncclScatter(const void *sendbuff, void *recvbuff, size_t count,
                         ncclDataType_t datatype, int root, ncclComm_t comm, cudaStream_t stream);

/* Slice j of rank i's input becomes slice i of rank j's output. Never in place. */
ncclResult_t ncclAlltoAll(const void *sendbuff, void *recvbuff, size_t count,
                          ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream);

/*
 * ---- Collectives with options ----
 *
 * These are ahead of this header's level. Each is the call without "Config", and config may be
 * NULL. Of its options only the event has an effect.
 */

/* A list of options for other libraries. */
typedef struct ncclConfigExt {
    struct ncclConfigExt *next;
    struct {
        int vendorId;
        int optionId;
    } key;
    union {
        int i;
        const char *s;
        void *raw;
    } val;
} ncclConfigExt_t;

/* Start from NCCL_COLLCONFIG_INITIALIZER. */
typedef struct ncclCollConfig_v23200 {
    size_t size;
    unsigned int magic;
    unsigned int version;
    ncclConfigExt_t *ext;
    int minCTAs;
    int maxCTAs;
    int nvlsCTAs;
    int cgaClusterSize;
    const char *algSelection;
    int forceAlgSelection;
    int CTAPolicy;
    uint64_t userProfilerTag;
    cudaEvent_t launchCompletionEvent; /* recorded on the call's stream, ahead of its kernel */
} ncclCollConfig_t;

#define NCCL_COLLCONFIG_INITIALIZER                   \
    {sizeof(ncclCollConfig_t), 0xcafebeef,            \
     NCCL_VERSION_CODE,        NCCL_CONFIG_UNDEF_PTR, \
     NCCL_CONFIG_UNDEF_INT,    NCCL_CONFIG_UNDEF_INT, \
     NCCL_CONFIG_UNDEF_INT,    NCCL_CONFIG_UNDEF_INT, \
     NCCL_CONFIG_UNDEF_PTR,    1,                     \
     NCCL_CONFIG_UNDEF_INT,    0,                     \
     NCCL_CONFIG_UNDEF_PTR}

ncclResult_t ncclAllReduceConfig(const void *sendbuff, void *recvbuff, size_t count,
                                 ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                                 cudaStream_t stream, const ncclCollConfig_t *config);
ncclResult_t ncclReduceConfig(const void *sendbuff, void *recvbuff, size_t count,
                              ncclDataType_t datatype, ncclRedOp_t op, int root, ncclComm_t comm,
                              cudaStream_t stream, const ncclCollConfig_t *config);
ncclResult_t ncclReduceScatterConfig(const void *sendbuff, void *recvbuff, size_t recvcount,
                                     ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                                     cudaStream_t stream, const ncclCollConfig_t *config);
ncclResult_t ncclBroadcastConfig(const void *sendbuff, void *recvbuff, size_t count,
                                 ncclDataType_t datatype, int root, ncclComm_t comm,
                                 cudaStream_t stream, const ncclCollConfig_t *config);
ncclResult_t ncclAllGatherConfig(const void *sendbuff, void *recvbuff, size_t sendcount,
                                 ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream,
                                 const ncclCollConfig_t *config);
ncclResult_t ncclAlltoAllConfig(const void *sendbuff, void *recvbuff, size_t count,
                                ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream,
                                const ncclCollConfig_t *config);
ncclResult_t ncclGatherConfig(const void *sendbuff, void *recvbuff, size_t count,
                              ncclDataType_t datatype, int root, ncclComm_t comm,
                              cudaStream_t stream, const ncclCollConfig_t *config);
ncclResult_t ncclScatterConfig(const void *sendbuff, void *recvbuff, size_t count,
                               ncclDataType_t datatype, int root, ncclComm_t comm,
                               cudaStream_t stream, const ncclCollConfig_t *config);

/*
 * ---- Send and receive ----
 *
 * Messages from one rank to another match in order, and both sides give the same size, which may
 * be 0. Either side may wait for the other, so put an exchange, or a send to self, in a group.
 */

ncclResult_t ncclSend(const void *sendbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream);
ncclResult_t ncclRecv(void *recvbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream);

/* ---- One-sided calls. They are ahead of this header's level: NCCL has them from 2.29. ---- */

/* The buffer that this rank gave to ncclCommWindowRegister(). */
ncclResult_t ncclWinGetUserPtr(ncclComm_t comm, ncclWindow_t win, void **outUserPtr);

/*
 * Writes to a peer's part of a window, and then signals it. The peer makes no matching call. Calls
 * to one peer take effect in order. sigIdx and ctx choose the signal, and flags must be 0.
 */
ncclResult_t ncclPutSignal(const void *localbuff, size_t count, ncclDataType_t datatype, int peer,
                           ncclWindow_t peerWin, size_t peerWinOffset, int sigIdx, int ctx,
                           unsigned int flags, ncclComm_t comm, cudaStream_t stream);
ncclResult_t ncclSignal(int peer, int sigIdx, int ctx, unsigned int flags, ncclComm_t comm,
                        cudaStream_t stream);

typedef struct {
    int opCnt; /* signals to wait for, and use up */
    int peer;
    int sigIdx;
    int ctx;
} ncclWaitSignalDesc_t;

/* Ends once the signals have come, and the data that was put before them is in its windows. */
ncclResult_t ncclWaitSignal(int nDesc, ncclWaitSignalDesc_t *signalDescs, ncclComm_t comm,
                            cudaStream_t stream);

/*
 * ---- Groups ----
 *
 * A thread's calls are held from ncclGroupStart() to the outermost ncclGroupEnd(), and then make
 * progress together. That is how one thread drives several ranks.
 */

ncclResult_t ncclGroupStart(void);
ncclResult_t ncclGroupEnd(void);

/*
 * ncclGroupEnd(), but the calls that move data are dropped, and simInfo gets the microseconds that
 * a model expects them to take. Needs no other rank.
 */
ncclResult_t ncclGroupSimulateEnd(ncclSimInfo_t *simInfo);

/*
 * ---- Settings ----
 *
 * These are ahead of this header's level. A key is the name of a variable, such as "NCCL_DEBUG". A
 * value is the one that a new communicator would get from the environment or from nccl.conf.
 */

/* Stands for a key, for the life of the process. */
typedef struct ncclParamHandle *ncclParamHandle_t;
ncclResult_t ncclParamBind(ncclParamHandle_t *out, const char *key);

/* The value must be a number that fits. One that is not set and has no default is -1. */
ncclResult_t ncclParamGetI8(ncclParamHandle_t h, int8_t *out);
ncclResult_t ncclParamGetI16(ncclParamHandle_t h, int16_t *out);
ncclResult_t ncclParamGetI32(ncclParamHandle_t h, int32_t *out);
ncclResult_t ncclParamGetI64(ncclParamHandle_t h, int64_t *out);
ncclResult_t ncclParamGetU8(ncclParamHandle_t h, uint8_t *out);
ncclResult_t ncclParamGetU16(ncclParamHandle_t h, uint16_t *out);
ncclResult_t ncclParamGetU32(ncclParamHandle_t h, uint32_t *out);
ncclResult_t ncclParamGetU64(ncclParamHandle_t h, uint64_t *out);

/* Any value, as text. Each function's answer lasts until the thread calls that function again. */
ncclResult_t ncclParamGetStr(ncclParamHandle_t h, const char **out);
ncclResult_t ncclParamGetParameter(const char *key, const char **value, int *valueLen);

/* Copies a number as an int64_t, or a text with its NUL. *len is the size, also if it won't fit. */
ncclResult_t ncclParamGet(ncclParamHandle_t h, void *out, int maxLen, int *len);

/* Gives all keys, in memory of the library's. */
ncclResult_t ncclParamGetAllParameterKeys(const char ***table, int *tableLen);

/* Logs every setting with its value and source, whatever NCCL_DEBUG says. */
void ncclParamDumpAll(void);

/* Makes the log follow NCCL_DEBUG, NCCL_DEBUG_SUBSYS and NCCL_DEBUG_FILE as they are now. */
void ncclResetDebugInit(void);

/* ---- Profiling: a tool that wraps ncclX reaches the real function as pncclX ---- */

#define TUTTI_TWIN(name) extern __typeof__(nccl##name) pnccl##name;
/* clang-format off */
TUTTI_TWIN(GetVersion) TUTTI_TWIN(GetErrorString) TUTTI_TWIN(GetLastError) TUTTI_TWIN(GetUniqueId)
TUTTI_TWIN(CommInitRank) TUTTI_TWIN(CommInitRankConfig) TUTTI_TWIN(CommInitRankScalable)
TUTTI_TWIN(CommInitAll) TUTTI_TWIN(CommSplit) TUTTI_TWIN(CommShrink) TUTTI_TWIN(CommFinalize)
TUTTI_TWIN(CommDestroy) TUTTI_TWIN(CommAbort) TUTTI_TWIN(CommGetAsyncError) TUTTI_TWIN(CommCount)
TUTTI_TWIN(CommUserRank) TUTTI_TWIN(CommCuDevice) TUTTI_TWIN(MemAlloc) TUTTI_TWIN(MemFree)
TUTTI_TWIN(CommRegister) TUTTI_TWIN(CommDeregister) TUTTI_TWIN(CommWindowRegister)
TUTTI_TWIN(CommWindowDeregister) TUTTI_TWIN(RedOpCreatePreMulSum) TUTTI_TWIN(RedOpDestroy)
TUTTI_TWIN(AllReduce) TUTTI_TWIN(Reduce) TUTTI_TWIN(ReduceScatter) TUTTI_TWIN(Broadcast)
TUTTI_TWIN(Bcast) TUTTI_TWIN(AllGather) TUTTI_TWIN(Gather) TUTTI_TWIN(Scatter) TUTTI_TWIN(AlltoAll)
TUTTI_TWIN(Send) TUTTI_TWIN(Recv) TUTTI_TWIN(GroupStart) TUTTI_TWIN(GroupEnd)
TUTTI_TWIN(GroupSimulateEnd) TUTTI_TWIN(CommGetUniqueId) TUTTI_TWIN(CommGrow) TUTTI_TWIN(CommRevoke)
TUTTI_TWIN(CommSuspend) TUTTI_TWIN(CommResume) TUTTI_TWIN(CommMemStats)
TUTTI_TWIN(AllReduceConfig) TUTTI_TWIN(ReduceConfig) TUTTI_TWIN(ReduceScatterConfig)
TUTTI_TWIN(BroadcastConfig) TUTTI_TWIN(AllGatherConfig) TUTTI_TWIN(AlltoAllConfig)
TUTTI_TWIN(GatherConfig) TUTTI_TWIN(ScatterConfig) TUTTI_TWIN(ParamBind) TUTTI_TWIN(ParamGetI8)
TUTTI_TWIN(ParamGetI16) TUTTI_TWIN(ParamGetI32) TUTTI_TWIN(ParamGetI64) TUTTI_TWIN(ParamGetU8)
TUTTI_TWIN(ParamGetU16) TUTTI_TWIN(ParamGetU32) TUTTI_TWIN(ParamGetU64) TUTTI_TWIN(ParamGetStr)
TUTTI_TWIN(ParamGetParameter) TUTTI_TWIN(ParamGet) TUTTI_TWIN(ParamGetAllParameterKeys)
TUTTI_TWIN(ParamDumpAll) TUTTI_TWIN(ResetDebugInit) TUTTI_TWIN(WinGetUserPtr) TUTTI_TWIN(PutSignal)
TUTTI_TWIN(Signal) TUTTI_TWIN(WaitSignal)
#undef TUTTI_TWIN

#ifdef __cplusplus
}
#endif
/* clang-format on */

#endif
