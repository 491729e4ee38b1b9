/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Stands in for NVIDIA's library, on host memory. Like that one it reduces in a ring's order and
 * rounds at every hop; like its older releases it has no ncclAlltoAll, ncclGather or ncclScatter.
 *
 * MOCK_FAULT makes the last rank misbehave, in calls of at least MOCK_FAULT_BYTES (default 2048).
 */
#include "config.h"

#include <fcntl.h>
#include <nccl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "plan/element.h"

#define MOST_RANKS 12
#define SLOT_BYTES ((size_t)16 << 20)

struct board {
    pthread_barrier_t barrier;
    _Atomic int ready;
    char slots[MOST_RANKS][MOST_RANKS][SLOT_BYTES]; /* by sender and receiver */
    uint64_t scalars[MOST_RANKS];
};

struct ncclComm {
    struct board *board;
    int rank;
    int ranks;
    unsigned faulty_calls;
};

struct receipt {
    void *output;
    size_t bytes;
    int peer;
};

static thread_local struct {
    ncclComm_t comm;
    int count;
    struct receipt receipts[MOST_RANKS];
} group;

static bool fault_is(const char *name)
{
    const char *fault = getenv("MOCK_FAULT");
    return fault && !strcmp(fault, name);
}

static bool misbehaves(ncclComm_t comm, const char *name, size_t bytes)
{
    const char *least = getenv("MOCK_FAULT_BYTES");
    return fault_is(name) && comm->rank == comm->ranks - 1 &&
           bytes >= (least ? strtoul(least, NULL, 10) : 2048);
}

ncclResult_t ncclGetVersion(int *version)
{
    *version = 22105;
    return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t result)
{
    return result == ncclSuccess ? "no error" : "a mock error";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id)
{
    if (fault_is("settings")) {
        for (char **setting = environ; *setting; setting++)
            if (!strncmp(*setting, "NCCL_", 5) || !strncmp(*setting, "CUDA_", 5))
                fprintf(stderr, "%s\n", *setting);
        return ncclInvalidUsage;
    }
    const int file = memfd_create("board", 0);
    snprintf(id->internal, sizeof(id->internal), "/proc/%d/fd/%d", getpid(), file);
    return ftruncate(file, sizeof(struct board)) ? ncclSystemError : ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int ranks, ncclUniqueId id, int rank)
{
    if (ranks > MOST_RANKS || (fault_is("init") && rank == ranks - 1))
        return ncclInvalidUsage;
    for (char **setting = environ; fault_is("ranks") && *setting; setting++)
        if (!strncmp(*setting, "NCCL_", 5))
            fprintf(stderr, "mock rank %d of %d: %s\n", rank, ranks, *setting);
    const int file = open(id.internal, O_RDWR);
    struct board *board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (board == MAP_FAILED || close(file))
        return ncclSystemError;
    if (rank == 0) {
        pthread_barrierattr_t shared;
        pthread_barrierattr_init(&shared);
        pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
        pthread_barrier_init(&board->barrier, &shared, (unsigned)ranks);
        board->ready = 1;
        puts("mock NCCL INFO: a line on standard output");
    }
    while (!board->ready)
        usleep(100);
    *comm = malloc(sizeof(**comm));
    if (*comm)
        **comm = (struct ncclComm){.board = board, .rank = rank, .ranks = ranks};
    return *comm ? ncclSuccess : ncclSystemError;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    munmap(comm->board, sizeof(*comm->board));
    free(comm);
    return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError)
{
    *asyncError = fault_is("async") && comm->faulty_calls ? ncclRemoteError : ncclSuccess;
    return ncclSuccess;
}

static size_t bytes_of(size_t count, ncclDataType_t type)
{
    return count * tutti_type_size((enum tutti_type)type);
}

/* Collectives publish in slot 0, which leaves this one free. */
static char *scratch(ncclComm_t comm)
{
    return comm->board->slots[comm->rank][1];
}

static void publish(ncclComm_t comm, const void *input, size_t bytes)
{
    if (!misbehaves(comm, "stale", bytes))
        memcpy(comm->board->slots[comm->rank][0], input, bytes);
    pthread_barrier_wait(&comm->board->barrier);
}

static void deliver(ncclComm_t comm, char *output, const char *from, size_t bytes)
{
    memcpy(output, from, bytes - misbehaves(comm, "short", bytes));
    if (misbehaves(comm, "flip", bytes) ||
        (misbehaves(comm, "later", bytes) && comm->faulty_calls++))
        output[bytes - 1] ^= 0x80;
}

static ncclResult_t finish(ncclComm_t comm, size_t bytes)
{
    if (misbehaves(comm, "crash", bytes))
        raise(SIGKILL);
    if (misbehaves(comm, "quit", bytes))
        _Exit(EXIT_SUCCESS);
    while (misbehaves(comm, "hang", bytes)) {
        fputs("mock rank hangs\n", stderr);
        pause();
    }
    if (misbehaves(comm, "error", bytes))
        return ncclInternalError;
    comm->faulty_calls += misbehaves(comm, "async", bytes);
    pthread_barrier_wait(&comm->board->barrier);
    if (misbehaves(comm, "slow", bytes))
        usleep(2000);
    return ncclSuccess;
}

static double to_real(enum tutti_type type, uint64_t bits)
{
    double wide;
    memcpy(&wide, &bits, sizeof(wide));
    if (type == TUTTI_F64)
        return wide;
    return type == TUTTI_F32 ? tutti_float_from_bits((uint32_t)bits)
                             : tutti_minifloat_widen(type, (uint32_t)bits);
}

static uint64_t from_real(enum tutti_type type, double value)
{
    uint64_t wide;
    memcpy(&wide, &value, sizeof(wide));
    if (type == TUTTI_F64)
        return wide;
    return type == TUTTI_F32 ? tutti_float_bits((float)value)
                             : tutti_minifloat_narrow(type, (float)value);
}

static __int128 to_whole(enum tutti_type type, uint64_t bits)
{
    const __int128 range = (__int128)1 << 8 * tutti_type_size(type);
    const __int128 value = bits % range;
    return tutti_type_is_signed(type) && value >= range / 2 ? value - range : value;
}

static uint64_t hop(enum tutti_type type, ncclRedOp_t op, uint64_t a, uint64_t b)
{
    const bool real = tutti_type_is_float(type);
    if (op == ncclMax || op == ncclMin) {
        const bool greater =
            real ? to_real(type, a) > to_real(type, b) : to_whole(type, a) > to_whole(type, b);
        return greater == (op == ncclMax) ? a : b;
    }
    if (op == ncclProd)
        return real ? from_real(type, to_real(type, a) * to_real(type, b)) : a * b;
    return real ? from_real(type, to_real(type, a) + to_real(type, b)) : a + b;
}

/* There is one such operator at a time. */
ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t *op, void *scalar, ncclDataType_t datatype,
                                      ncclScalarResidence_t residence, ncclComm_t comm)
{
    uint64_t bits = 0;
    memcpy(&bits, scalar, bytes_of(1, datatype));
    comm->board->scalars[comm->rank] = bits;
    *op = ncclNumOps;
    return residence == ncclScalarHostImmediate ? ncclSuccess : ncclInvalidArgument;
}

ncclResult_t ncclRedOpDestroy(ncclRedOp_t op, ncclComm_t)
{
    return op == ncclNumOps ? ncclSuccess : ncclInvalidArgument;
}

static uint64_t reduce_element(ncclComm_t comm, enum tutti_type type, ncclRedOp_t op, size_t index)
{
    const size_t size = tutti_type_size(type);
    const bool scaled = op == ncclAvg && tutti_type_is_float(type);
    uint64_t result = 0;
    for (int step = 0; step < comm->ranks; step++) {
        uint64_t input = 0;
        const size_t rank = (index + step) % comm->ranks;
        memcpy(&input, comm->board->slots[rank][0] + index * size, size);
        if (op == ncclNumOps)
            input = hop(type, ncclProd, input, comm->board->scalars[rank]);
        if (scaled)
            input = from_real(type, to_real(type, input) *
                                        to_real(type, from_real(type, 1.0 / comm->ranks)));
        result = step ? hop(type, op, result, input) : input;
    }
    return op == ncclAvg && !scaled ? (uint64_t)(to_whole(type, result) / comm->ranks) : result;
}

static ncclResult_t reduce(ncclComm_t comm, void *output, size_t first, size_t count,
                           ncclDataType_t type, ncclRedOp_t op)
{
    const size_t size = bytes_of(1, type);
    for (size_t i = 0; output && i < count; i++) {
        const uint64_t result = reduce_element(comm, (enum tutti_type)type, op, first + i);
        memcpy(scratch(comm) + i * size, &result, size);
    }
    if (output)
        deliver(comm, output, scratch(comm), count * size);
    return finish(comm, count * size);
}

ncclResult_t ncclReduce(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t)
{
    publish(comm, sendbuff, bytes_of(count, datatype));
    return reduce(comm, comm->rank == root ? recvbuff : NULL, 0, count, datatype, op);
}

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm, cudaStream_t)
{
    if (fault_is("tell") && comm->rank == 0)
        printf("mock call: offset %d, in place %d\n", (int)((uintptr_t)sendbuff % 256),
               sendbuff == recvbuff);
    publish(comm, sendbuff, bytes_of(count, datatype));
    return reduce(comm, recvbuff, 0, count, datatype, op);
}

ncclResult_t ncclReduceScatter(const void *sendbuff, void *recvbuff, size_t recvcount,
                               ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                               cudaStream_t)
{
    publish(comm, sendbuff, bytes_of(recvcount, datatype) * comm->ranks);
    return reduce(comm, recvbuff, recvcount * comm->rank, recvcount, datatype, op);
}

ncclResult_t ncclBroadcast(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, int root, ncclComm_t comm, cudaStream_t)
{
    const size_t bytes = bytes_of(count, datatype);
    publish(comm, sendbuff, bytes);
    deliver(comm, recvbuff, comm->board->slots[root][0], bytes);
    return finish(comm, bytes);
}

ncclResult_t ncclAllGather(const void *sendbuff, void *recvbuff, size_t sendcount,
                           ncclDataType_t datatype, ncclComm_t comm, cudaStream_t)
{
    const size_t bytes = bytes_of(sendcount, datatype);
    publish(comm, sendbuff, bytes);
    for (int rank = 0; rank < comm->ranks; rank++)
        deliver(comm, (char *)recvbuff + rank * bytes, comm->board->slots[rank][0], bytes);
    return finish(comm, bytes);
}

ncclResult_t ncclGroupStart(void)
{
    group.count = 0;
    group.comm = NULL;
    return ncclSuccess;
}

ncclResult_t ncclSend(const void *sendbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t)
{
    group.comm = comm;
    if (fault_is("tell"))
        printf("mock send: %d %d %zu\n", comm->rank, peer, count);
    memcpy(comm->board->slots[comm->rank][peer], sendbuff, bytes_of(count, datatype));
    return ncclSuccess;
}

ncclResult_t ncclRecv(void *recvbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t)
{
    group.comm = comm;
    group.receipts[group.count++] = (struct receipt){recvbuff, bytes_of(count, datatype), peer};
    return ncclSuccess;
}

/* Every rank takes part in every group of the benchmark. Its collectives are over already. */
ncclResult_t ncclGroupEnd(void)
{
    ncclComm_t comm = group.comm;
    if (!comm)
        return ncclSuccess;
    pthread_barrier_wait(&comm->board->barrier);
    for (int i = 0; i < group.count; i++) {
        const struct receipt *receipt = &group.receipts[i];
        deliver(comm, receipt->output, comm->board->slots[receipt->peer][comm->rank],
                receipt->bytes);
    }
    return finish(comm, 0);
}
