/* SPDX-License-Identifier: BSD-3-Clause */
/* Any libnccl, loaded by its path. A failure ends the process. */
#ifndef TUTTI_CMD_BENCH_LIBRARY_H
#define TUTTI_CMD_BENCH_LIBRARY_H

#include <limits.h>
#include <nccl.h>

#include "cmd/bench/options.h"

/* What the loaded library says of itself. */
struct bench_identity {
    char file[PATH_MAX]; /* that holds its ncclAllReduce */
    int nccl_version;
    char tutti_version[64]; /* empty for other libraries, as is the next */
    char path[64];
};

/* One rank's call of a point. */
struct bench_call {
    const struct bench_point *point;
    int rank;
    char *input;
    char *output;
    ncclRedOp_t op;
    ncclComm_t comm;
    cudaStream_t stream;
};

/* Once in a process, before its ranks start. */
void bench_library_load(const char *file);
void bench_library_identify(ncclComm_t comm, struct bench_identity *identity);

void bench_library_make_id(ncclUniqueId *id);
ncclComm_t bench_library_join(const ncclUniqueId *id, int ranks, int rank);
bool bench_library_can_split(void);
/* Into one child of all ranks. */
ncclComm_t bench_library_split(ncclComm_t parent, int rank);
void bench_library_leave(ncclComm_t comm, int rank);

/* The buffer is replaced if the kind calls for the library's memory. Undoing it frees that. */
void *bench_library_register(const struct bench_call *call, enum bench_registration kind,
                             char **buffer, size_t bytes);
void bench_library_deregister(const struct bench_call *call, enum bench_registration kind,
                              char *buffer, void *handle);

/* These two enclose the calls of a point, whose operator may have to be made. */
void bench_library_prepare(struct bench_call *call);
void bench_library_finish(struct bench_call *call);
/* One call, or the point's group of them. */
void bench_library_call(const struct bench_call *call);
void bench_library_check_health(ncclComm_t comm, int rank);

#endif
