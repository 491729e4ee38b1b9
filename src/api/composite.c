/* SPDX-License-Identifier: BSD-3-Clause */
/* The collectives of tutti.h, which are made of NCCL's calls under a guise. */
#include "config.h"

#include "api/collective.h"

/* No rank has the result of a reduction before all have given their input. */
ncclResult_t tuttiBarrier(ncclComm_t comm, cudaStream_t stream)
{
    struct tutti_comm *self = tutti_api_comm(comm);
    int rc = tutti_api_enter(self);
    if (!rc) {
        const bool alone = self->member.ranks == 1;
        void *token = self->gpu && !alone ? tutti_gpu_token(self->gpu) : &self->token;
        rc = tutti_collective_add(
            self, &(struct tutti_arguments){TUTTI_ALL_REDUCE, token, token, !alone, ncclUint64,
                                            ncclSum, .stream = stream, .guise = TUTTI_BARRIER});
        tutti_comm_leave(self);
    }
    return tutti_group_result(tutti_guise_names[TUTTI_BARRIER], rc);
}

/* A buffer with a block for each rank. */
struct blocks {
    const char *prefix; /* of the arrays' names */
    const char *buffer;
    const size_t *counts;
    const size_t *offsets;
    size_t end; /* of the last block taken, in elements */
};

struct block {
    const char *address;
    size_t count;
};

/* Blocks are taken in rank order. */
static int blocks_take(struct blocks *blocks, int rank, ncclDataType_t datatype,
                       struct block *block)
{
    const size_t size = tutti_type_size((enum tutti_type)datatype);
    const size_t offset = blocks->offsets ? blocks->offsets[rank] : blocks->end;
    const size_t count = blocks->counts[rank];
    *block = (struct block){NULL, count};
    if (count == 0)
        return TUTTI_OK;
    if (__builtin_add_overflow(offset, count, &blocks->end) || blocks->end > PTRDIFF_MAX / size)
        return tutti_fail(
            TUTTI_ERR_ARGUMENT,
            "%scounts[%d] is %zu at the offset %zu, which is more than memory can hold",
            blocks->prefix, rank, count, offset);
    if (blocks->buffer)
        block->address = blocks->buffer + offset * size;
    return TUTTI_OK;
}

/* What goes to one peer and what comes from it. Empty messages too, as they may be a mismatch. */
static int composite_add_pair(struct tutti_comm *comm, struct tutti_arguments call,
                              struct block sent, struct block received)
{
    if (call.peer == comm->member.rank && sent.count != received.count)
        return tutti_member_label(
            &comm->member,
            tutti_fail(TUTTI_ERR_ARGUMENT,
                       "sendcounts[%d] is %zu and recvcounts[%d] is %zu, but that is the caller",
                       call.peer, sent.count, call.peer, received.count));
    call.sendbuff = sent.address;
    call.recvbuff = (void *)received.address;
    call.kind = TUTTI_SEND;
    call.count = sent.count;
    if (call.peer == comm->member.rank && sent.address && sent.address == received.address)
        call.count = received.count = 0;
    const int rc = tutti_collective_add(comm, &call);
    call.kind = TUTTI_RECV;
    call.count = received.count;
    return rc ? rc : tutti_collective_add(comm, &call);
}

/* Without blocks to send, each peer gets all of sendbuff. */
static int composite_add(struct tutti_comm *comm, struct tutti_arguments call, struct blocks *out,
                         struct blocks *in)
{
    int rc = tutti_api_check_type(call.datatype);
    if (!rc && (!in->counts || (out && !out->counts)))
        rc = tutti_fail(TUTTI_ERR_ARGUMENT, "%scounts is NULL", (in->counts ? out : in)->prefix);
    for (call.peer = 0; call.peer < comm->member.ranks && !rc; call.peer++) {
        struct block sent = {call.sendbuff, in->counts[comm->member.rank]};
        struct block received;
        rc = blocks_take(in, call.peer, call.datatype, &received);
        if (!rc && out)
            rc = blocks_take(out, call.peer, call.datatype, &sent);
        if (!rc)
            rc = composite_add_pair(comm, call, sent, received);
    }
    return rc;
}

static ncclResult_t composite_call(ncclComm_t handle, struct tutti_arguments call,
                                   struct blocks *out, struct blocks *in)
{
    struct tutti_comm *comm = tutti_api_comm(handle);
    tutti_group_open();
    int rc = tutti_api_enter(comm);
    if (!rc) {
        rc = composite_add(comm, call, out, in);
        tutti_comm_leave(comm);
    }
    tutti_group_fail(rc);
    const int closed = tutti_group_close();
    return tutti_api_result(tutti_guise_names[call.guise], rc ? rc : closed);
}

ncclResult_t tuttiAllGatherV(const void *sendbuff, void *recvbuff, const size_t *counts,
                             const size_t *offsets, ncclDataType_t datatype, ncclComm_t comm,
                             cudaStream_t stream)
{
    const struct tutti_arguments call = {
        .sendbuff = sendbuff, .datatype = datatype, .stream = stream, .guise = TUTTI_ALL_GATHER_V};
    return composite_call(comm, call, NULL, &(struct blocks){"", recvbuff, counts, offsets, 0});
}

ncclResult_t tuttiAlltoAllV(const void *sendbuff, const size_t *sendcounts,
                            const size_t *sendoffsets, void *recvbuff, const size_t *recvcounts,
                            const size_t *recvoffsets, ncclDataType_t datatype, ncclComm_t comm,
                            cudaStream_t stream)
{
    const struct tutti_arguments call = {
        .datatype = datatype, .stream = stream, .guise = TUTTI_ALL_TO_ALL_V};
    return composite_call(comm, call,
                          &(struct blocks){"send", sendbuff, sendcounts, sendoffsets, 0},
                          &(struct blocks){"recv", recvbuff, recvcounts, recvoffsets, 0});
}
