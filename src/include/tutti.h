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
 *   "tcp", "verbs"   ranks on several hosts
 *   "verbs, GPUDirect"
 *                    the same, and this rank's NICs reach its GPU's memory
 */
ncclResult_t tuttiCommGetPath(ncclComm_t comm, const char **path);

#ifdef __cplusplus
}
#endif

#endif
