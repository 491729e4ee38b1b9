/* SPDX-License-Identifier: BSD-3-Clause */
/* The calls that move data. */
#include "config.h"

#include "api/collective.h"

#include <inttypes.h>

#include "util/trace.h"

static int collective_check_buffer(const void *buffer, const char *name, enum tutti_type type)
{
    if (!buffer)
        return tutti_fail(TUTTI_ERR_ARGUMENT, "%s is NULL", name);
    if ((uintptr_t)buffer & (tutti_type_size(type) - 1))
        return tutti_fail(TUTTI_ERR_ARGUMENT, "%s (%p) is not aligned for %s", name, buffer,
                          tutti_type_name(type));
    return TUTTI_OK;
}

/* Buffers that this rank does not use may be anything, and are left out. */
static int collective_read_buffers(const struct tutti_member *member,
                                   const struct tutti_arguments *given, struct tutti_call *call)
{
    const enum tutti_type unit = tutti_traits[call->kind].reduces ? call->type : TUTTI_U8;
    int rc = TUTTI_OK;
    if (tutti_call_input_bytes(call, member->rank, member->ranks)) {
        call->input = given->sendbuff;
        rc = collective_check_buffer(call->input, "sendbuff", unit);
    }
    if (!rc && tutti_call_output_bytes(call, member->rank, member->ranks)) {
        call->output = given->recvbuff;
        rc = collective_check_buffer(call->output, "recvbuff", unit);
    }
    return rc;
}

static int collective_read(const struct tutti_comm *comm, const struct tutti_arguments *given,
                           struct tutti_call *call)
{
    const int ranks = comm->member.ranks;
    int64_t total;
    int rc = tutti_api_check_type(given->datatype);
    if (rc)
        return rc;
    *call = (struct tutti_call){.kind = given->kind,
                                .type = (enum tutti_type)given->datatype,
                                .guise = given->guise,
                                .peer = given->peer,
                                .stream = given->stream};
    if (given->peer < 0 || given->peer >= ranks)
        return tutti_fail(TUTTI_ERR_ARGUMENT, "%s is %d, but the ranks are 0 to %d",
                          tutti_kind_is_transfer(given->kind) ? "peer" : "root", given->peer,
                          ranks - 1);
    if (__builtin_mul_overflow(given->count, tutti_type_size(call->type), &call->bytes) ||
        __builtin_mul_overflow(call->bytes, 2 * (int64_t)ranks, &total))
        return tutti_fail(TUTTI_ERR_ARGUMENT, "count %zu is more than memory can hold",
                          given->count);
    rc = tutti_api_check_call(comm, given->stream);
    if (!rc && tutti_traits[call->kind].reduces)
        rc = tutti_api_read_op(comm, given->op, call);
    return rc ? rc : collective_read_buffers(&comm->member, given, call);
}

/* The event goes ahead of the launch, as NCCL's does on older drivers. An empty call has one too.
 */
static int collective_configure(struct tutti_comm *comm, const struct tutti_arguments *given)
{
    void *event;
    const int rc = tutti_api_read_call_config(given->config, &event);
    if (rc || !event)
        return rc;
    if (!comm->gpu)
        return tutti_fail(TUTTI_ERR_ARGUMENT,
                          "config->launchCompletionEvent must be NULL, as rank %d is a host rank",
                          comm->member.rank);
    return tutti_gpu_record(comm->place, event, given->stream);
}

/* In the columns that tools for NCCL's logs read. */
static void collective_log(struct tutti_comm *comm, const struct tutti_arguments *given)
{
    tutti_log_set_device(comm->place.device);
    tutti_log(TUTTI_LOG_COLL,
              "%s: opCount %" PRIx64 " sendbuff %p recvbuff %p count %zu datatype %d op %d root %d "
              "comm %p [nranks=%d] stream %p",
              tutti_traits[given->kind].name + strlen("nccl"), comm->logged++, given->sendbuff,
              given->recvbuff, given->count, (int)given->datatype, (int)given->op, given->peer,
              (void *)comm, comm->member.ranks, (void *)given->stream);
}

int tutti_collective_add(struct tutti_comm *comm, const struct tutti_arguments *given)
{
    struct tutti_call call;
    if (tutti_log_wants(TUTTI_LOG_COLL))
        collective_log(comm, given);
    int rc = collective_read(comm, given, &call);
    if (!rc && given->config)
        rc = collective_configure(comm, given);
    if (rc)
        tutti_member_label(&comm->member, rc);
    /* An empty message is matched like any other, but an empty collective is dropped. */
    if (rc || (call.bytes == 0 && !tutti_kind_is_transfer(call.kind)))
        return rc;
    const bool traced = tutti_trace_begin(
        call.guise ? tutti_guise_names[call.guise] : tutti_traits[call.kind].name, call.bytes);
    rc = tutti_group_add_call(comm, &call);
    tutti_trace_end(traced);
    return rc;
}

static ncclResult_t collective_call(ncclComm_t handle, const struct tutti_arguments *given)
{
    struct tutti_comm *comm = tutti_api_comm(handle);
    int rc = tutti_api_enter(comm);
    if (!rc) {
        rc = tutti_collective_add(comm, given);
        tutti_comm_leave(comm);
    }
    return rc ? tutti_group_result(tutti_traits[given->kind].name, rc) : ncclSuccess;
}

#define CALL_WITH(config, kind, sendbuff, recvbuff, count, op, peer)                               \
    collective_call(comm, &(struct tutti_arguments){kind, sendbuff, recvbuff, count, datatype, op, \
                                                    peer, stream, config, TUTTI_PLAIN})
#define CALL(...) CALL_WITH(NULL, __VA_ARGS__)

ncclResult_t pncclAllReduce(const void *sendbuff, void *recvbuff, size_t count,
                            ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                            cudaStream_t stream)
{
    return CALL(TUTTI_ALL_REDUCE, sendbuff, recvbuff, count, op, 0);
}
TUTTI_EXPORT(ncclAllReduce);

ncclResult_t pncclReduce(const void *sendbuff, void *recvbuff, size_t count,
                         ncclDataType_t datatype, ncclRedOp_t op, int root, ncclComm_t comm,
                         cudaStream_t stream)
{
    return CALL(TUTTI_REDUCE, sendbuff, recvbuff, count, op, root);
}
TUTTI_EXPORT(ncclReduce);

ncclResult_t pncclReduceScatter(const void *sendbuff, void *recvbuff, size_t recvcount,
                                ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                                cudaStream_t stream)
{
    return CALL(TUTTI_REDUCE_SCATTER, sendbuff, recvbuff, recvcount, op, 0);
}
TUTTI_EXPORT(ncclReduceScatter);

ncclResult_t pncclBroadcast(const void *sendbuff, void *recvbuff, size_t count,
                            ncclDataType_t datatype, int root, ncclComm_t comm, cudaStream_t stream)
{
    return CALL(TUTTI_BROADCAST, sendbuff, recvbuff, count, ncclSum, root);
}
TUTTI_EXPORT(ncclBroadcast);

ncclResult_t pncclBcast(void *buff, size_t count, ncclDataType_t datatype, int root,
                        ncclComm_t comm, cudaStream_t stream)
{
    return CALL(TUTTI_BROADCAST, buff, buff, count, ncclSum, root);
}
TUTTI_EXPORT(ncclBcast);

ncclResult_t pncclAllGather(const void *sendbuff, void *recvbuff, size_t sendcount,
                            ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream)
{
    return CALL(TUTTI_ALL_GATHER, sendbuff, recvbuff, sendcount, ncclSum, 0);
}
TUTTI_EXPORT(ncclAllGather);

ncclResult_t pncclAlltoAll(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream)
{
    return CALL(TUTTI_ALL_TO_ALL, sendbuff, recvbuff, count, ncclSum, 0);
}
TUTTI_EXPORT(ncclAlltoAll);

ncclResult_t pncclGather(const void *sendbuff, void *recvbuff, size_t count,
                         ncclDataType_t datatype, int root, ncclComm_t comm, cudaStream_t stream)
{
    return CALL(TUTTI_GATHER, sendbuff, recvbuff, count, ncclSum, root);
}
TUTTI_EXPORT(ncclGather);

ncclResult_t pncclScatter(const void *sendbuff, void *recvbuff, size_t count,
                          ncclDataType_t datatype, int root, ncclComm_t comm, cudaStream_t stream)
{
    return CALL(TUTTI_SCATTER, sendbuff, recvbuff, count, ncclSum, root);
}
TUTTI_EXPORT(ncclScatter);

ncclResult_t pncclSend(const void *sendbuff, size_t count, ncclDataType_t datatype, int peer,
                       ncclComm_t comm, cudaStream_t stream)
{
    return CALL(TUTTI_SEND, sendbuff, NULL, count, ncclSum, peer);
}
TUTTI_EXPORT(ncclSend);

ncclResult_t pncclRecv(void *recvbuff, size_t count, ncclDataType_t datatype, int peer,
                       ncclComm_t comm, cudaStream_t stream)
{
    return CALL(TUTTI_RECV, NULL, recvbuff, count, ncclSum, peer);
}
TUTTI_EXPORT(ncclRecv);

ncclResult_t pncclAllReduceConfig(const void *sendbuff, void *recvbuff, size_t count,
                                  ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                                  cudaStream_t stream, const ncclCollConfig_t *config)
{
    return CALL_WITH(config, TUTTI_ALL_REDUCE, sendbuff, recvbuff, count, op, 0);
}
TUTTI_EXPORT(ncclAllReduceConfig);

ncclResult_t pncclReduceConfig(const void *sendbuff, void *recvbuff, size_t count,
                               ncclDataType_t datatype, ncclRedOp_t op, int root, ncclComm_t comm,
                               cudaStream_t stream, const ncclCollConfig_t *config)
{
    return CALL_WITH(config, TUTTI_REDUCE, sendbuff, recvbuff, count, op, root);
}
TUTTI_EXPORT(ncclReduceConfig);

ncclResult_t pncclReduceScatterConfig(const void *sendbuff, void *recvbuff, size_t recvcount,
                                      ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                                      cudaStream_t stream, const ncclCollConfig_t *config)
{
    return CALL_WITH(config, TUTTI_REDUCE_SCATTER, sendbuff, recvbuff, recvcount, op, 0);
}
TUTTI_EXPORT(ncclReduceScatterConfig);

ncclResult_t pncclBroadcastConfig(const void *sendbuff, void *recvbuff, size_t count,
                                  ncclDataType_t datatype, int root, ncclComm_t comm,
                                  cudaStream_t stream, const ncclCollConfig_t *config)
{
    return CALL_WITH(config, TUTTI_BROADCAST, sendbuff, recvbuff, count, ncclSum, root);
}
TUTTI_EXPORT(ncclBroadcastConfig);

ncclResult_t pncclAllGatherConfig(const void *sendbuff, void *recvbuff, size_t sendcount,
                                  ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream,
                                  const ncclCollConfig_t *config)
{
    return CALL_WITH(config, TUTTI_ALL_GATHER, sendbuff, recvbuff, sendcount, ncclSum, 0);
}
TUTTI_EXPORT(ncclAllGatherConfig);

ncclResult_t pncclAlltoAllConfig(const void *sendbuff, void *recvbuff, size_t count,
                                 ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream,
                                 const ncclCollConfig_t *config)
{
    return CALL_WITH(config, TUTTI_ALL_TO_ALL, sendbuff, recvbuff, count, ncclSum, 0);
}
TUTTI_EXPORT(ncclAlltoAllConfig);

ncclResult_t pncclGatherConfig(const void *sendbuff, void *recvbuff, size_t count,
                               ncclDataType_t datatype, int root, ncclComm_t comm,
                               cudaStream_t stream, const ncclCollConfig_t *config)
{
    return CALL_WITH(config, TUTTI_GATHER, sendbuff, recvbuff, count, ncclSum, root);
}
TUTTI_EXPORT(ncclGatherConfig);

ncclResult_t pncclScatterConfig(const void *sendbuff, void *recvbuff, size_t count,
                                ncclDataType_t datatype, int root, ncclComm_t comm,
                                cudaStream_t stream, const ncclCollConfig_t *config)
{
    return CALL_WITH(config, TUTTI_SCATTER, sendbuff, recvbuff, count, ncclSum, root);
}
TUTTI_EXPORT(ncclScatterConfig);
