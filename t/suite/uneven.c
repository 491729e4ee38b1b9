/* SPDX-License-Identifier: BSD-3-Clause */
/* The collectives of tutti.h. Random cases and samples have them too, and so graphs do. */
#include "config.h"

#include "failure.h"

/* One rank's arrays. */
struct table {
    size_t counts[MAX_RANKS];
    size_t offsets[MAX_RANKS];
};

/* A quarter of the blocks are empty, and a quarter full. */
static size_t block_count(const struct op *op, int sender, int receiver)
{
    const int pair = sender * MAX_RANKS + (op->kind == ALL_TO_ALL ? receiver : 0);
    const uint64_t dice = mix(op->seed, (uint64_t)pair);
    return dice % 4 < 2 ? dice % 4 * op->count : (dice >> 8) % (op->count + 1);
}

/* In place, a block must start where the batch has put the input. */
static struct table table_of(const struct op *op, int ranks, int rank, bool sends)
{
    struct table table = {{0}, {0}};
    for (size_t peer = 0, end = 0; peer < (size_t)ranks; end += table.counts[peer++]) {
        const size_t count = block_count(op, sends ? rank : (int)peer, sends ? (int)peer : rank);
        const size_t slot = (peer + 1 + (size_t)rank + sends) % (size_t)ranks;
        table.counts[peer] = count;
        table.offsets[peer] = op->blocks == PACKED ? end
                              : op->in_place       ? peer * op->count
                                                   : slot * op->count + (op->count - count) / 2;
    }
    return table;
}

void uneven_write_outputs(const struct op *op, uint64_t round, const struct seat *seat,
                          unsigned char *recv)
{
    const struct table in = table_of(op, seat->size, seat->rank, false);
    for (int peer = 0; peer < seat->size; peer++) {
        const size_t start =
            op->kind == ALL_TO_ALL ? table_of(op, seat->size, peer, true).offsets[seat->rank] : 0;
        op_pattern(op, round, peer, seat, start, in.counts[peer],
                   recv + in.offsets[peer] * types[op->type].size);
    }
}

ncclResult_t uneven_call(const struct op *op, const void *send, void *recv, const struct seat *seat,
                         cudaStream_t stream)
{
    const struct table out = table_of(op, seat->size, seat->rank, true);
    const struct table in = table_of(op, seat->size, seat->rank, false);
    const bool packed = op->blocks == PACKED;
    if (op->kind == ALL_GATHER)
        return tuttiAllGatherV(op->nulls && !in.counts[seat->rank] ? NULL : send, recv, in.counts,
                               packed ? NULL : in.offsets, op->type, seat->comm, stream);
    return tuttiAlltoAllV(send, out.counts, packed ? NULL : out.offsets, recv, in.counts,
                          packed ? NULL : in.offsets, op->type, seat->comm, stream);
}

static void case_blocks(int)
{
    static const size_t counts[] = {1000, 0, 1, 7, 40000, 300001};
    struct batch *batch = batch_create();
    for (int i = 0; i < 8 * LENGTH(counts); i++)
        batch_offer(batch, (struct op){.kind = i & 1 ? ALL_GATHER : ALL_TO_ALL,
                                       .blocks = i & 2 ? PACKED : SCATTERED,
                                       .in_place = i % 8 == 5,
                                       .nulls = i & 4,
                                       .type = i % TYPES,
                                       .count = counts[i / 8],
                                       .rank_shift = i % 3});
    batch_finish(batch);
}

/* Receives are issued before the collectives and sends after them, with as many bytes as a block.
 */
static void case_group(int)
{
    struct batch *batch = batch_create();
    for (int i = 0; i < 4 * crew.team; i++)
        batch_add(batch, (struct op){.kind = i % 4 == 1   ? ALL_GATHER
                                             : i % 4 == 3 ? ALL_TO_ALL
                                                          : MESSAGE,
                                     .blocks = PACKED,
                                     .barrier = i % 4 == 1,
                                     .count = 500,
                                     .root = i / 4,
                                     .peer = i / 4 + i % 4 / 2,
                                     .receives_first = true,
                                     .joined = i});
    batch_finish(batch);
}

/* Only the first thread groups the calls, and each is behind another on its peers' stream. */
static void case_grouped_by_one(int)
{
    const bool joined = crew.index == 0;
    const struct op uneven = {.kind = ALL_GATHER, .blocks = PACKED, .barrier = true, .count = 500};
    struct batch *batch = batch_create();
    team_join(1, NULL);
    batch_add(batch, uneven);
    batch_add(batch, (struct op){.count = 500, .seat = 1, .joined = joined});
    batch_add(batch, (struct op){.kind = MESSAGE, .count = 500, .root = crew.team - 1, .seat = 1});
    batch_add(batch, uneven);
    batch->ops[batch->count - 1].joined = joined;
    batch_finish(batch);
}

/* Each thread cuts one run of collectives on two communicators into groups of its own. */
static void case_regrouped(int)
{
    struct batch *batch = batch_create();
    team_join(1, NULL);
    for (uint64_t i = 0; i < 24 + 96 / suite.thinning; i++) {
        const uint64_t dice = mix(crew.seed, i);
        const int seat = (int)(dice % SEATS);
        batch_add(batch, (struct op){.kind = (dice >> 8) % 3 ? ALL_TO_ALL : ALL_REDUCE,
                                     .blocks = (dice >> 16) % BLOCK_FORMS,
                                     .count = 1 + (dice >> 24) % 2000,
                                     .seat = seat,
                                     .stream = seat,
                                     .joined = i && mix(dice, (uint64_t)crew.index) % 4});
    }
    batch_finish(batch);
}

/* Each rank in turn comes late, and finds that no other has got through. */
static void case_barrier(int)
{
    for (int late = 0; late < crew.team; late++) {
        FOR_MEMBERS (m) {
            if (m->rank == late) {
                sleep_ms(20);
                EXPECT(!crew_has(late * crew.team + 1));
            }
            doing("waiting at a barrier for rank %d", late);
            MUST(tuttiBarrier(m->seats[0].comm, m->streams[0]));
            suite.backend->wait(m);
            crew_signal();
        }
        crew_barrier();
    }
}

static void case_arguments(int)
{
    const ncclResult_t bad = ncclInvalidArgument;
    const size_t ones[] = {1, 1};
    const size_t twos[] = {2, 2};
    const size_t vast[] = {0, SIZE_MAX / 4};
    int data[4];
    FOR_MEMBERS (m) {
        ncclComm_t comm = m->seats[0].comm;
#define GATHER(...) tuttiAllGatherV(__VA_ARGS__, comm, m->streams[0])
#define SWAP(...) tuttiAlltoAllV(__VA_ARGS__, ncclInt, comm, m->streams[0])
        REFUSED(tuttiBarrier(NULL, NULL), bad, "tuttiBarrier comm");
        REFUSED(tuttiAllGatherV(data, data, ones, NULL, ncclInt, NULL, NULL), bad, "comm");
        REFUSED(GATHER(data, data, NULL, NULL, ncclInt), bad, "tuttiAllGatherV counts");
        REFUSED(GATHER(data, data, ones, NULL, ncclNumTypes), bad, "datatype");
        REFUSED(GATHER(NULL, data, ones, NULL, ncclInt), bad, "sendbuff");
        REFUSED(GATHER(data, NULL, ones, ones, ncclInt), bad, "recvbuff");
        REFUSED(GATHER(data, data, ones, vast, ncclInt), bad, "counts offset");
        REFUSED(SWAP(data, NULL, NULL, data + 2, ones, NULL), bad, "tuttiAlltoAllV sendcounts");
        REFUSED(SWAP(data, ones, NULL, data + 2, NULL, NULL), bad, "recvcounts");
        REFUSED(SWAP(data, ones, NULL, data, twos, NULL), bad, "sendcounts recvcounts caller");
        MUST(ncclGroupStart());
        RETURNS(SWAP(data, ones, vast, data + 2, ones, NULL), bad);
        REFUSED(ncclGroupEnd(), bad, "sendcounts");
    }
    /* No part of a refused call has been sent. */
    batch_exercise(0);
}

enum {
    OTHER_COUNT,
    NO_COUNT,
    OTHER_CALL,
    MESSAGE_INSTEAD,
    NO_BARRIER,
};

static ncclResult_t call_usually(const struct member *m, int how, int *data)
{
    const size_t counts[] = {10, 10};
    if (how == NO_BARRIER)
        return tuttiBarrier(m->seats[0].comm, m->streams[0]);
    return tuttiAllGatherV(data, data + 10, counts, NULL, ncclInt, m->seats[0].comm, m->streams[0]);
}

static ncclResult_t call_oddly(const struct member *m, int how, int *data)
{
    const size_t counts[] = {10, how == OTHER_CALL ? 10 : how == NO_COUNT ? 0 : 9};
    ncclComm_t comm = m->seats[0].comm;
    if (how == NO_BARRIER)
        return ncclAllReduce(data, data, 1, ncclUint64, ncclSum, comm, m->streams[0]);
    if (how == MESSAGE_INSTEAD)
        return ncclSend(data, 10, ncclInt, 0, comm, m->streams[0]);
    if (how == OTHER_CALL)
        return tuttiAlltoAllV(data, counts, NULL, data + 20, counts, NULL, ncclInt, comm,
                              m->streams[0]);
    return tuttiAllGatherV(data, data + 10, counts, NULL, ncclInt, comm, m->streams[0]);
}

static const char *const mismatches[][2] = {
    [OTHER_COUNT] = {"count", "tuttiAllGatherV sending 36 receiving 40"},
    [NO_COUNT] = {"empty", "tuttiAllGatherV 0 40"},
    [OTHER_CALL] = {"call", "tuttiAllGatherV tuttiAlltoAllV"},
    [MESSAGE_INSTEAD] = {"message", "tuttiAllGatherV ncclSend"},
    [NO_BARRIER] = {"barrier", "tuttiBarrier ncclAllReduce"},
};

/* Rank 1 may finish, if what it receives is right, or fail with rank 0. */
static void case_mismatch(int how)
{
    struct batch *batch = batch_of((struct op)CALL(.count = 100));
    FOR_MEMBERS (m) {
        int *data = (int *)m->arena.memory;
        if (m->rank == 0) {
            expect_blame(outcome_await(m, call_usually(m, how, data)), ncclInvalidUsage, 1,
                         mismatches[how][1]);
            crew_signal();
        } else {
            (void)call_oddly(m, how, data);
            crew_await(1);
        }
        member_abort(m);
    }
    batch_destroy(batch);
}

void uneven_register(void)
{
    case_add((struct test_case){.run = case_blocks}, "tutti/blocks");
    case_add((struct test_case){.run = case_blocks, .ranks = 1}, "tutti/blocks-alone");
    case_add((struct test_case){.run = case_group}, "group/uneven");
    case_add((struct test_case){.run = case_grouped_by_one}, "group/uneven-by-one");
    case_add((struct test_case){.run = case_regrouped}, "group/regrouped");
    case_add((struct test_case){.run = case_barrier, .traits = NEEDS_THREADS}, "tutti/barrier");
    case_add((struct test_case){.run = case_arguments, .ranks = 2, .traits = NEEDS_PROCESSES},
             "tutti/arguments");
    for (int i = 0; i < LENGTH(mismatches); i++)
        case_add((struct test_case){case_mismatch, i, 2, .traits = NEEDS_PROCESSES},
                 "tutti/mismatch-%s", mismatches[i][0]);
}
