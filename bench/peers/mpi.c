/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The calls that tutti bench makes, each as the one MPI call that means the same. It runs under
 * that MPI's mpirun, whose default error handler ends the job if a call fails.
 */
#include <limits.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "common.h"

struct ncclComm {
    MPI_Comm mpi;
    int rank;
};

static int communicators;

static struct {
    MPI_Request *requests;
    int count;
    int capacity;
} group;

ncclResult_t ncclGetUniqueId(ncclUniqueId *id)
{
    memset(id, 0, sizeof(*id));
    return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t *commp, int ranks, ncclUniqueId id, int rank)
{
    (void)id;
    int world_ranks = 0;
    int world_rank = 0;
    if (communicators++ == 0)
        MPI_Init(NULL, NULL);
    MPI_Comm_size(MPI_COMM_WORLD, &world_ranks);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    if (world_ranks != ranks || world_rank != rank)
        return peer_fail(ncclInvalidUsage, "start tutti bench with this MPI's mpirun");
    group.capacity = 2 * ranks;
    if (!group.requests)
        group.requests = calloc((size_t)group.capacity, sizeof(MPI_Request));
    struct ncclComm *comm = group.requests ? malloc(sizeof(*comm)) : NULL;
    if (!comm)
        return peer_fail(ncclSystemError, "out of memory");
    comm->rank = rank;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm->mpi);
    *commp = comm;
    return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    MPI_Comm_free(&comm->mpi);
    free(comm);
    if (--communicators == 0)
        MPI_Finalize();
    return ncclSuccess;
}

/* A call's elements, as MPI is told of them. */
struct elements {
    int count;
    MPI_Datatype type;
    MPI_Op op;
};

static bool describe_move(size_t count, ncclDataType_t type, struct elements *elements)
{
    const size_t bytes = peer_bytes(count, type);
    *elements = (struct elements){(int)bytes, MPI_BYTE, MPI_OP_NULL};
    return bytes <= INT_MAX;
}

static bool describe_reduction(size_t count, ncclDataType_t type, ncclRedOp_t op,
                               struct elements *elements)
{
    /* In the order of NCCL's enums. */
    static const MPI_Datatype types[] = {
        MPI_INT8_T,   MPI_UINT8_T,       MPI_INT32_T, MPI_UINT32_T, MPI_INT64_T,
        MPI_UINT64_T, MPI_DATATYPE_NULL, MPI_FLOAT,   MPI_DOUBLE,
    };
    static const MPI_Op ops[] = {MPI_SUM, MPI_PROD, MPI_MAX, MPI_MIN};
    if (count > INT_MAX || type > ncclFloat64 || type == ncclFloat16 || op > ncclMin)
        return false;
    *elements = (struct elements){(int)count, types[type], ops[op]};
    return true;
}

static ncclResult_t refuse(void)
{
    return peer_fail(ncclInvalidArgument, "MPI lacks this type or operator, or so large a count");
}

static const void *source(const void *input, const void *in_place)
{
    return input == in_place ? MPI_IN_PLACE : input;
}

static const char *own_block(const void *buffer, size_t count, ncclDataType_t type, ncclComm_t comm)
{
    return (const char *)buffer + (size_t)comm->rank * peer_bytes(count, type);
}

ncclResult_t ncclAllReduce(const void *input, void *output, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream)
{
    struct elements e;
    if (!describe_reduction(count, type, op, &e))
        return refuse();
    MPI_Allreduce(source(input, output), output, e.count, e.type, e.op, comm->mpi);
    return ncclSuccess;
}

ncclResult_t ncclReduce(const void *input, void *output, size_t count, ncclDataType_t type,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream)
{
    struct elements e;
    if (!describe_reduction(count, type, op, &e))
        return refuse();
    MPI_Reduce(comm->rank == root ? source(input, output) : input, output, e.count, e.type, e.op,
               root, comm->mpi);
    return ncclSuccess;
}

/* In place, MPI leaves the result in the first block, and NCCL in the rank's own. */
ncclResult_t ncclReduceScatter(const void *input, void *output, size_t count, ncclDataType_t type,
                               ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream)
{
    struct elements e;
    if (!describe_reduction(count, type, op, &e))
        return refuse();
    if (output == own_block(input, count, type, comm))
        return peer_fail(ncclInvalidArgument, "MPI's reduce-scatter in place is another operation");
    MPI_Reduce_scatter_block(input, output, e.count, e.type, e.op, comm->mpi);
    return ncclSuccess;
}

/* MPI has one buffer, so only a broadcast in place is like with like. */
ncclResult_t ncclBroadcast(const void *input, void *output, size_t count, ncclDataType_t type,
                           int root, ncclComm_t comm, cudaStream_t stream)
{
    struct elements e;
    if (!describe_move(count, type, &e))
        return refuse();
    MPI_Bcast(comm->rank == root ? (void *)input : output, e.count, e.type, root, comm->mpi);
    if (comm->rank == root && input != output)
        memcpy(output, input, (size_t)e.count);
    return ncclSuccess;
}

ncclResult_t ncclAllGather(const void *input, void *output, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream)
{
    struct elements e;
    if (!describe_move(count, type, &e))
        return refuse();
    MPI_Allgather(source(input, own_block(output, count, type, comm)), e.count, e.type, output,
                  e.count, e.type, comm->mpi);
    return ncclSuccess;
}

ncclResult_t ncclAlltoAll(const void *input, void *output, size_t count, ncclDataType_t type,
                          ncclComm_t comm, cudaStream_t stream)
{
    struct elements e;
    if (!describe_move(count, type, &e))
        return refuse();
    MPI_Alltoall(input, e.count, e.type, output, e.count, e.type, comm->mpi);
    return ncclSuccess;
}

ncclResult_t ncclGather(const void *input, void *output, size_t count, ncclDataType_t type,
                        int root, ncclComm_t comm, cudaStream_t stream)
{
    struct elements e;
    if (!describe_move(count, type, &e))
        return refuse();
    MPI_Gather(comm->rank == root ? source(input, own_block(output, count, type, comm)) : input,
               e.count, e.type, output, e.count, e.type, root, comm->mpi);
    return ncclSuccess;
}

ncclResult_t ncclScatter(const void *input, void *output, size_t count, ncclDataType_t type,
                         int root, ncclComm_t comm, cudaStream_t stream)
{
    struct elements e;
    if (!describe_move(count, type, &e))
        return refuse();
    const bool in_place = comm->rank == root && output == own_block(input, count, type, comm);
    MPI_Scatter(input, e.count, e.type, in_place ? MPI_IN_PLACE : output, e.count, e.type, root,
                comm->mpi);
    return ncclSuccess;
}

ncclResult_t ncclGroupStart(void)
{
    return ncclSuccess;
}

/* The benchmark sends and receives only in groups, and does not nest them. */
ncclResult_t ncclGroupEnd(void)
{
    MPI_Waitall(group.count, group.requests, MPI_STATUSES_IGNORE);
    group.count = 0;
    return ncclSuccess;
}

ncclResult_t ncclSend(const void *input, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream)
{
    struct elements e;
    if (!describe_move(count, type, &e) || group.count == group.capacity)
        return refuse();
    MPI_Isend(input, e.count, e.type, peer, 0, comm->mpi, &group.requests[group.count++]);
    return ncclSuccess;
}

ncclResult_t ncclRecv(void *output, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream)
{
    struct elements e;
    if (!describe_move(count, type, &e) || group.count == group.capacity)
        return refuse();
    MPI_Irecv(output, e.count, e.type, peer, 0, comm->mpi, &group.requests[group.count++]);
    return ncclSuccess;
}
