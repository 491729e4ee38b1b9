/* SPDX-License-Identifier: BSD-3-Clause */
/* Bad arguments get NCCL's codes and a message that names them, and leave the communicator whole.
 */
#include "config.h"

#include "batch.h"

#define BAD(call, words) REFUSED(call, ncclInvalidArgument, words)

static void collective_refuse(const struct op *op, const void *send, void *recv, int reduction,
                              const struct seat *seat, const char *words)
{
    result_expect(op_call(op, send, recv, (ncclRedOp_t)reduction, seat, crew.members->streams[0]),
                  ncclInvalidArgument, words, shapes[op->kind].name);
}

/* Rank 0 is the root, so it uses both buffers. */
static void check_kind(enum kind kind, const struct seat *seat, unsigned char *send)
{
    unsigned char *recv = send + 256;
    const struct op good = {.kind = kind, .type = ncclInt32, .count = 4, .peer = 1};
    collective_refuse(&good, send, recv, ncclSum, &(struct seat){.size = 2}, "comm");
    if (kind != BCAST)
        collective_refuse(&good, NULL, recv, ncclSum, seat, "sendbuff");
    if (kind != MESSAGE)
        collective_refuse(&good, send, NULL, ncclSum, seat, kind == BCAST ? "" : "recvbuff");
    if (kind < REDUCTIONS) {
        collective_refuse(&good, send, recv, 77, seat, "op");
        collective_refuse(&good, send, recv, -1, seat, "op");
    }

    struct op op = good;
    op.type = ncclNumTypes;
    collective_refuse(&op, send, recv, ncclSum, seat, "datatype 12");
    op.count = 0;
    op.type = (ncclDataType_t)-1;
    collective_refuse(&op, send, recv, ncclSum, seat, "datatype");

    /* In bytes, this count wraps to a small number. */
    op = good;
    op.count = SIZE_MAX / 4 + 2;
    collective_refuse(&op, send, recv, ncclSum, seat,
                      kind == ALL_GATHER || kind == REDUCE_SCATTER ? "" : "count");

    const struct seat roomy = {.comm = seat->comm, .size = 100};
    for (int bad = -1; bad <= 2 && (shapes[kind].root_sends || shapes[kind].root_receives);
         bad += 3) {
        op = good;
        op.root = op.peer = bad;
        collective_refuse(&op, send, recv, ncclSum, &roomy, kind == MESSAGE ? "peer" : "root");
    }
}

static void check_calls(const struct member *m, unsigned char *buffer)
{
    ncclComm_t comm = m->seats[0].comm;
    for (int kind = 0; kind < KINDS; kind++)
        check_kind(kind, &m->seats[0], buffer);
    BAD(ncclRecv(NULL, 1, ncclInt8, 1, comm, m->streams[0]), "recvbuff");
    BAD(ncclRecv(buffer, 1, ncclInt8, 2, comm, m->streams[0]), "peer 2");
    BAD(ncclRecv(buffer, 1, ncclNumTypes, 1, comm, m->streams[0]), "datatype");
    BAD(ncclAllGather(buffer, buffer, SIZE_MAX / 2 + 2, ncclInt8, comm, m->streams[0]), "");
    RETURNS(ncclSend(buffer, 1, ncclInt8, 0, comm, m->streams[0]), ncclInvalidUsage);
}

static void check_operators(const struct member *m, unsigned char *buffer)
{
    ncclComm_t comm = m->seats[0].comm;
    const ncclScalarResidence_t host = ncclScalarHostImmediate;
    ncclRedOp_t op = ncclSum;
    float scalar = 2;
    BAD(ncclRedOpCreatePreMulSum(NULL, &scalar, ncclFloat32, host, comm), "op");
    BAD(ncclRedOpCreatePreMulSum(&op, NULL, ncclFloat32, host, comm), "scalar");
    BAD(ncclRedOpCreatePreMulSum(&op, &scalar, ncclNumTypes, host, comm), "datatype");
    BAD(ncclRedOpCreatePreMulSum(&op, &scalar, ncclFloat32, 2, comm), "residence");
    BAD(ncclRedOpCreatePreMulSum(&op, &scalar, ncclFloat32, host, NULL), "comm");
    BAD(ncclRedOpDestroy(ncclAvg, comm), "op");
    MUST(ncclRedOpCreatePreMulSum(&op, &scalar, ncclFloat32, host, comm));
    EXPECT(op >= ncclNumOps);
    BAD(ncclAllReduce(buffer, buffer, 1, ncclInt32, op, comm, m->streams[0]), "op");
    MUST(ncclRedOpDestroy(op, comm));
    BAD(ncclAllReduce(buffer, buffer, 1, ncclFloat32, op, comm, m->streams[0]), "op");
    BAD(ncclRedOpDestroy(op, comm), "op");
}

static void check_queries(const struct member *m, unsigned char *buffer)
{
    ncclComm_t comm = m->seats[0].comm;
    ncclResult_t state = ncclSuccess;
    ncclComm_t child = NULL;
    ncclWindow_t window = NULL;
    const char *path = NULL;
    int number = 0;
    static uint64_t zeros[4096];
    BAD(ncclCommCount(NULL, &number), "comm");
    BAD(ncclCommCount((ncclComm_t)zeros, &number), "comm");
    BAD(ncclCommCount(comm, NULL), "count");
    BAD(ncclCommUserRank(NULL, &number), "comm");
    BAD(ncclCommUserRank(comm, NULL), "rank");
    BAD(ncclCommCuDevice(NULL, &number), "comm");
    BAD(ncclCommCuDevice(comm, NULL), "device");
    BAD(ncclCommGetAsyncError(NULL, &state), "comm");
    BAD(ncclCommGetAsyncError(comm, NULL), "asyncError");
    BAD(tuttiCommGetPath(NULL, &path), "comm");
    BAD(tuttiCommGetPath(comm, NULL), "path");
    BAD(ncclCommSplit(NULL, 0, 0, &child, NULL), "comm");
    BAD(ncclCommSplit(comm, 0, 0, NULL, NULL), "newcomm");
    BAD(ncclCommRegister(comm, buffer, 64, NULL), "handle");
    BAD(ncclCommWindowRegister(comm, buffer, 64, NULL, 0), "win");
    BAD(ncclCommWindowRegister(NULL, buffer, 64, &window, 0), "comm");
    RETURNS(ncclCommDeregister(comm, zeros), ncclInvalidUsage);
    MUST(ncclCommGetAsyncError(comm, &state));
    EXPECT(state == ncclSuccess);
}

static void check_init(const struct member *m, unsigned char *)
{
    ncclComm_t comms[2] = {NULL};
    ncclUniqueId id;
    suite.backend->select(m);
    BAD(ncclGetVersion(NULL), "version");
    BAD(ncclGetUniqueId(NULL), "uniqueId");
    MUST(ncclGetUniqueId(&id));
    BAD(ncclCommInitRank(NULL, 1, id, 0), "comm");
    BAD(ncclCommInitRank(comms, 0, id, 0), "nranks");
    BAD(ncclCommInitRank(comms, -3, id, 0), "nranks -3");
    BAD(ncclCommInitRank(comms, 7, id, 7), "rank 7");
    BAD(ncclCommInitRank(comms, 7, id, -1), "rank -1");
    BAD(ncclCommInitRank(comms, 2, (ncclUniqueId){{0}}, 1), "commId");
    BAD(ncclCommInitRankScalable(comms, 1, 0, 0, &id, NULL), "nId");
    BAD(ncclCommInitRankScalable(comms, 1, 0, 2, &id, NULL), "nId");
    BAD(ncclCommInitRankScalable(comms, 1, 0, 1, NULL, NULL), "commIds");
    BAD(ncclCommInitAll(NULL, 1, NULL), "comm");
    BAD(ncclCommInitAll(comms, -1, NULL), "ndev");
    if (suite.backend->gpu) {
        BAD(ncclCommInitAll(comms, 2, (int[]){0, 999}), "devlist 999");
        BAD(ncclCommInitAll(comms, 1, (int[]){-1}), "devlist");
    }
    MUST(ncclCommDestroy(NULL));
    MUST(ncclCommAbort(NULL));
    MUST(ncclCommFinalize(NULL));

    /* The refusals have not used the id up. */
    MUST(ncclCommInitRank(comms, 1, id, 0));
    MUST(ncclCommDestroy(comms[0]));
}

static const struct {
    const char *name;
    void (*run)(const struct member *m, unsigned char *buffer);
} checks[] = {
    {"calls", check_calls},
    {"operators", check_operators},
    {"queries", check_queries},
    {"init", check_init},
};

/* One thread makes the bad calls, as a process has one last error. */
static void case_arguments(int index)
{
    if (crew.index == 0) {
        unsigned char *buffer = suite.backend->allocate(crew.members, MEMORY_PLAIN, KIB);
        checks[index].run(crew.members, buffer);
        suite.backend->release(crew.members, MEMORY_PLAIN, buffer);
    }
    crew_barrier();
    batch_exercise(0);
}

static void member_shrink_wrongly(const struct member *m)
{
    ncclComm_t comm = m->seats[0].comm;
    ncclComm_t child = comm;
    int other = 1 - m->rank;
    const ncclResult_t bad = ncclInvalidArgument;
    DENIED(ncclCommShrink(NULL, &other, 1, &child, NULL, 0), bad, "comm");
    EXPECT(!child);
    DENIED(ncclCommShrink(comm, &other, 1, NULL, NULL, 0), bad, "newcomm");
    DENIED(ncclCommShrink(comm, NULL, 1, &child, NULL, 0), bad, "excludeRanksList");
    DENIED(ncclCommShrink(comm, &other, 0, &child, NULL, 0), bad, "excludeRanksCount");
    DENIED(ncclCommShrink(comm, &(int){2}, 1, &child, NULL, 1), bad, "excludeRanksList");
    DENIED(ncclCommShrink(comm, &(int){-1}, 1, &child, NULL, 1), bad, "excludeRanksList");
    DENIED(ncclCommShrink(comm, &(int){m->rank}, 1, &child, NULL, 1), bad, "caller");
    DENIED(ncclCommShrink(comm, &other, 1, &child, NULL, 2), bad, "shrinkFlags");
}

static void member_grow_wrongly(const struct member *m)
{
    ncclComm_t comm = m->seats[0].comm;
    ncclComm_t child = NULL;
    ncclUniqueId id = {0};
    const ncclResult_t bad = ncclInvalidArgument;
    DENIED(ncclCommGetUniqueId(NULL, &id), bad, "comm");
    DENIED(ncclCommGetUniqueId(comm, NULL), bad, "uniqueId");
    DENIED(ncclCommGrow(comm, 3, NULL, 0, &child, NULL), bad, "rank");
    DENIED(ncclCommGrow(comm, 2, NULL, -1, &child, NULL), bad, "nRanks");
    DENIED(ncclCommGrow(comm, 3, &id, -1, &child, NULL), bad, "commId");
    DENIED(ncclCommGrow(NULL, 3, NULL, 2, &child, NULL), bad, "uniqueId");
    DENIED(ncclCommGrow(NULL, 3, &id, -1, &child, NULL), bad, "rank");
    DENIED(ncclCommGrow(NULL, 3, &id, 3, &child, NULL), bad, "rank");
    DENIED(ncclCommGrow(comm, 3, NULL, -1, &child, NULL), bad, "uniqueId");
    EXPECT(!child);
}

/* No refusal harms the communicator. */
static void case_membership(int)
{
    FOR_MEMBERS (m) {
        ncclComm_t comm = m->seats[0].comm;
        uint64_t value;
        member_shrink_wrongly(m);
        member_grow_wrongly(m);
        MUST(ncclCommRevoke(NULL, 0));
        DENIED(ncclCommRevoke(comm, 1), ncclInvalidArgument, "revokeFlags");
        MUST(ncclCommSuspend(comm, 0));
        DENIED(ncclCommSuspend(comm, 2), ncclInvalidArgument, "flags");
        DENIED(ncclCommMemStats(comm, (ncclCommMemStat_t)4, &value), ncclInvalidArgument, "stat");
        DENIED(ncclCommMemStats(comm, ncclStatGpuMemTotal, NULL), ncclInvalidArgument, "value");
    }
    team_verify(0);
    FOR_MEMBERS (m) {
        MUST(ncclCommFinalize(m->seats[0].comm));
        DENIED(ncclCommRevoke(m->seats[0].comm, 0), ncclInvalidArgument, "finalized");
    }
}

void arguments_register(void)
{
    case_add((struct test_case){.run = case_membership, .ranks = 2, .traits = NEEDS_THREADS},
             "members/arguments");
    for (int i = 0; i < LENGTH(checks); i++)
        case_add((struct test_case){.run = case_arguments, .parameter = i, .ranks = 2},
                 "arguments/%s", checks[i].name);
}
