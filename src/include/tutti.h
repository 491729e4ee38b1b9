/* SPDX-License-Identifier: BSD-3-Clause */
/* What Tutti adds to NCCL's interface. */
#ifndef TUTTI_H
#define TUTTI_H

#include "nccl.h"

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Tutti's own version, such as "0.1.0+cuda13.0". NVIDIA's library lacks this symbol, so dlsym() on
 * a loaded libnccl.so.2 tells which of the two it is.
 */
const char *tuttiGetVersion(void);

/*
 * Sets *path to a fixed text that says how comm's ranks reach one another:
 *   "local"          there is only one rank
 *   "shared memory"  host ranks, perhaps beside GPU ranks
 *   "peer access"    GPU ranks that load and store each other's memory
 *   "peer access, in pods"
 *                    the same, where some of them are linked better than the rest
 *   "host memory"    GPU ranks, through pinned host memory
 *   "tcp", "verbs", "plugin", "plugin+CollNet"
 *                    ranks on several hosts
 *   "verbs, GPUDirect" and so on
 *                    the same, and this rank's NICs reach its GPU's memory
 */
ncclResult_t tuttiCommGetPath(ncclComm_t comm, const char **path);

/*
 * The calls below are collectives like NCCL's: every rank makes them in the same order, and they
 * may be grouped and captured.
 */

/*
 * What follows this on any rank's stream waits for what comes before it on every rank's. A host
 * rank returns once all ranks have got so far.
 */
ncclResult_t tuttiBarrier(ncclComm_t comm, cudaStream_t stream);

/*
 * Gives every rank the counts[r] elements of each rank r, at recvbuff + offsets[r].
 *
 * Counts and offsets are in elements. Their arrays are in host memory, have an entry for each rank,
 * and are read before the call returns. NULL offsets put the blocks end to end, in rank order.
 * The call is in place if sendbuff is this rank's block of recvbuff.
 */
ncclResult_t tuttiAllGatherV(const void *sendbuff, void *recvbuff, const size_t *counts,
                             const size_t *offsets, ncclDataType_t datatype, ncclComm_t comm,
                             cudaStream_t stream);

/*
 * Sends each rank r the sendcounts[r] elements at sendbuff + sendoffsets[r], and receives
 * recvcounts[r] from it at recvbuff + recvoffsets[r]. The arrays are as for tuttiAllGatherV(). A
 * block that is received must overlap no other block.
 */
ncclResult_t tuttiAlltoAllV(const void *sendbuff, const size_t *sendcounts,
                            const size_t *sendoffsets, void *recvbuff, const size_t *recvcounts,
                            const size_t *recvoffsets, ncclDataType_t datatype, ncclComm_t comm,
                            cudaStream_t stream);

#ifdef __cplusplus
}
#endif

#endif
