/* SPDX-License-Identifier: BSD-3-Clause */
/* What the entry points share. */
#ifndef TUTTI_API_API_H
#define TUTTI_API_API_H

#pragma GCC visibility push(default)
#include <nccl.h>
#include <tutti.h>
#pragma GCC visibility pop

#include "comm/comm.h"

/* Each pncclX holds the code and ncclX is a weak name for it, so that a profiler can wrap it. */
#define TUTTI_EXPORT(name) \
    extern typeof(p##name)(name) __attribute__((weak, alias("p" #name), visibility("default")))

TUTTI_INLINE struct tutti_comm *tutti_api_comm(ncclComm_t comm)
{
    return (struct tutti_comm *)comm;
}

/* Publishes a failure under the name of the call. */
TUTTI_INLINE ncclResult_t tutti_api_result(const char *name, int status)
{
    if (status != TUTTI_OK && status != TUTTI_IN_PROGRESS)
        tutti_error_publish_result(name, status);
    return (ncclResult_t)status;
}

TUTTI_INLINE int tutti_api_require(const void *pointer, const char *name)
{
    return pointer ? TUTTI_OK : tutti_fail(TUTTI_ERR_ARGUMENT, "%s is NULL", name);
}

TUTTI_INLINE int tutti_api_check_type(ncclDataType_t datatype)
{
    if ((unsigned)datatype < TUTTI_TYPES)
        return TUTTI_OK;
    return tutti_fail(TUTTI_ERR_ARGUMENT, "datatype %d is not an ncclDataType_t", (int)datatype);
}

/* Enters a communicator that can take work. */
TUTTI_INLINE int tutti_api_enter(struct tutti_comm *comm)
{
    int rc = tutti_comm_enter(comm);
    if (rc)
        return rc;
    rc = tutti_comm_check(comm);
    if (rc)
        tutti_comm_leave(comm);
    return rc;
}

TUTTI_INLINE int tutti_api_check_call(const struct tutti_comm *comm, const void *stream)
{
    if (comm->finalized)
        return tutti_fail(TUTTI_ERR_ARGUMENT, "comm has been finalized");
    if (!comm->gpu && stream)
        return tutti_fail(TUTTI_ERR_ARGUMENT,
                          "stream must be NULL, as rank %d is a host rank: it "
                          "sees no GPU, or has TUTTI_DEVICE=host",
                          comm->member.rank);
    return TUTTI_OK;
}

/* config.c: reads a config of any age over the options that are there. */
int tutti_api_read_config(const ncclConfig_t *config, struct tutti_options *options);

/* config.c: gives the event that a call is to record, or NULL. */
int tutti_api_read_call_config(const ncclCollConfig_t *config, void **event);

/* operator.c: sets a call's operator and scale. */
int tutti_api_read_op(const struct tutti_comm *comm, ncclRedOp_t op, struct tutti_call *call);

#endif
