/* SPDX-License-Identifier: BSD-3-Clause */
/* Turns a loaded batch into calls and groups, for however many ranks this thread drives. */
#include "config.h"

#include "batch.h"

#include <time.h>

enum half {
    COLLECTIVES = 1,
    SENDS = 2,
    RECEIVES = 4
};

static ncclResult_t issue_premulsum(const struct batch *batch, const struct op *op,
                                    const struct seat *seat, void *device_scalar,
                                    ncclRedOp_t *reduction)
{
    if (op->device_scalar)
        return ncclRedOpCreatePreMulSum(reduction, device_scalar, op->type, ncclScalarDevice,
                                        seat->comm);
    /* It is gone before the operator is used, as a host scalar is read at once. */
    uint64_t scalar = 0;
    element_store(&scalar, op_scalar(op, batch->round, seat->rank), types[op->type].size);
    const ncclResult_t result =
        ncclRedOpCreatePreMulSum(reduction, &scalar, op->type, ncclScalarHostImmediate, seat->comm);
    *(volatile uint64_t *)&scalar = 0;
    return result;
}

static ncclResult_t issue_call(const struct batch *batch, int index, const struct member *member,
                               unsigned halves, int pass)
{
    const struct op *op = &batch->ops[index];
    const struct seat *seat = &member->seats[op->seat];
    if (!seat->size || !(halves & (op->kind == MESSAGE ? SENDS | RECEIVES : COLLECTIVES)))
        return ncclSuccess;
    const struct place *place = &batch->places[member - crew.members][index];
    unsigned char *arena = member->arena.memory;
    cudaStream_t stream = member->streams[(op->stream + pass) % STREAMS];
    void *send = op->nulls && !(op->count && op_sends(op, seat)) ? NULL : arena + place->send;
    void *recv = op->nulls && !(op->count && op_receives(op, seat)) ? NULL : arena + place->recv;
    ncclResult_t result = ncclSuccess;
    if (op->kind == MESSAGE) {
        if ((halves & SENDS) && op_sends(op, seat))
            result = op_call(op, send, NULL, ncclSum, seat, stream);
        if ((halves & RECEIVES) && op_receives(op, seat) && result == ncclSuccess)
            result = ncclRecv(recv, op->count, op->type, op->root % seat->size, seat->comm, stream);
        return result;
    }
    ncclRedOp_t reduction = (ncclRedOp_t)op->op;
    if (op->op == PREMULSUM)
        MUST(issue_premulsum(batch, op, seat, arena + place->scalar, &reduction));
    result = op_call(op, send, recv, reduction, seat, stream);
    if (op->op == PREMULSUM)
        MUST(ncclRedOpDestroy(reduction, seat->comm));
    return op->barrier && result == ncclSuccess ? tuttiBarrier(seat->comm, stream) : result;
}

ncclResult_t batch_call(const struct batch *batch, int index, const struct member *member)
{
    return issue_call(batch, index, member, COLLECTIVES | SENDS | RECEIVES, 0);
}

static void issue_halves(const struct batch *batch, int first, int end, const struct member *member,
                         unsigned halves, int pass)
{
    for (int i = first; i < end; i++) {
        if (batch->nested)
            MUST(ncclGroupStart());
        const ncclResult_t result = issue_call(batch, i, member, halves, pass);
        if (result != ncclSuccess)
            give_up("rank %d, %s: %s: %s", member->rank, op_describe(&batch->ops[i], crew.team),
                    ncclGetErrorString(result), ncclGetLastError(NULL));
        if (batch->nested)
            MUST(ncclGroupEnd());
    }
}

/* All sends come before all receives, or after: only a group that runs them together ends. */
static void issue_group(const struct batch *batch, int first, int end, int pass)
{
    const struct op *op = &batch->ops[first];
    const unsigned early = op->receives_first ? RECEIVES : SENDS;
    bool grouped = end - first > 1 || crew.count > 1;
    FOR_MEMBERS (m) {
        const struct seat *seat = &m->seats[op->seat];
        grouped |= op->kind == MESSAGE && seat->size && op_sends(op, seat) && op_receives(op, seat);
    }
    doing("issuing %d operations, the first being %s", end - first, op_describe(op, crew.team));
    if (grouped)
        MUST(ncclGroupStart());
    FOR_MEMBERS (m) {
        issue_halves(batch, first, end, m, COLLECTIVES | early, pass);
        issue_halves(batch, first, end, m, (SENDS | RECEIVES) & ~early, pass);
    }
    const ncclResult_t result = grouped ? ncclGroupEnd() : ncclSuccess;
    if (result != ncclSuccess)
        give_up("a group of %d operations, the first being %s: %s: %s", end - first,
                op_describe(op, crew.team), ncclGetErrorString(result), ncclGetLastError(NULL));
}

int batch_group_end(const struct batch *batch, int first, int end)
{
    int next = first + 1;
    while (next < end && batch->ops[next].joined)
        next++;
    return next;
}

void batch_issue(const struct batch *batch, int first, int end)
{
    while (first < end) {
        const struct op *op = &batch->ops[first];
        const int next = batch_group_end(batch, first, end);
        const uint64_t dice = mix(op->seed, (uint64_t)crew.index);
        if (batch->jitter && dice % batch->jitter == 0)
            nanosleep(&(struct timespec){.tv_nsec = (long)((dice >> 32) % 3000000)}, NULL);
        issue_group(batch, first, next, 0);
        for (int i = first; i < next; i++)
            for (int pass = 1; pass <= batch->ops[i].repeats; pass++)
                issue_group(batch, i, i + 1, pass);
        first = next;
    }
}
