/* SPDX-License-Identifier: BSD-3-Clause */
/* A call that moves data, as the program gave it. */
#ifndef TUTTI_API_COLLECTIVE_H
#define TUTTI_API_COLLECTIVE_H

#include "api/group.h"

struct tutti_arguments {
    enum tutti_kind kind;
    const void *sendbuff;
    void *recvbuff;
    size_t count;
    ncclDataType_t datatype;
    ncclRedOp_t op;
    int peer; /* or root */
    cudaStream_t stream;
    const ncclCollConfig_t *config; /* or NULL */
    enum tutti_guise guise;
};

/* Checks the call, and adds it to the group. The caller has entered comm. */
int tutti_collective_add(struct tutti_comm *comm, const struct tutti_arguments *given);

#endif
