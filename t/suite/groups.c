/* SPDX-License-Identifier: BSD-3-Clause */
/* Groups: what they may hold, how their messages match, and what an error inside one does. */
#include "config.h"

#include "failure.h"

static struct op message(int from, int to, size_t count, bool joined)
{
    return (struct op){.kind = MESSAGE,
                       .type = ncclInt32,
                       .count = count,
                       .root = from,
                       .peer = to,
                       .nulls = true,
                       .joined = joined};
}

static void add_ring(struct batch *batch, size_t count, bool receives_first)
{
    for (int r = 0; r < crew.team; r++) {
        struct op op = message(r, r + 1, count, r);
        op.receives_first = receives_first;
        batch_add(batch, op);
    }
}

static void case_empty(int)
{
    MUST(ncclGroupStart());
    MUST(ncclGroupStart());
    MUST(ncclGroupEnd());
    MUST(ncclGroupEnd());
    REFUSED(ncclGroupEnd(), ncclInvalidUsage, "ncclGroupEnd");
    batch_exercise(0);
}

/* If an inner end ran anything, each rank would wait in its receive for ever. */
static void case_nested(int)
{
    struct batch *batch = batch_create();
    batch->nested = true;
    add_ring(batch, 1000, true);
    batch_add(batch, (struct op){.type = ncclFloat32, .count = 77, .joined = true});
    batch_finish(batch);
}

static void case_ring(int)
{
    struct batch *batch = batch_create();
    for (size_t count = 1; count < 2000000; count *= 35) {
        add_ring(batch, count, false);
        add_ring(batch, count / 2 + 1, true);
        batch_run(batch);
    }
    batch_finish(batch);
}

enum {
    ONE_OF_EACH,
    MANY_COMMS,
    MANY_STREAMS
};

static void case_hundred(int spread)
{
    if (spread == MANY_COMMS)
        team_join(1, NULL);
    struct batch *batch = batch_create();
    for (int i = 0; i < 100; i++)
        batch_add(batch, (struct op){.kind = i % KINDS,
                                     .type = i % TYPES,
                                     .op = i / KINDS % OPERATORS,
                                     .count = i % 23 == 22 ? 40000 : (size_t)i * 7 % 300 + 1,
                                     .root = i / 3,
                                     .peer = i / 7,
                                     .in_place = i % 3 == 0,
                                     .joined = i,
                                     .seat = spread == MANY_COMMS ? i % SEATS : 0,
                                     .stream = spread == MANY_STREAMS ? i % STREAMS : 0});
    batch_finish(batch);
}

/* Small calls may run side by side. Each thread ends a group after another number of them. */
static void case_small_calls(int unlike)
{
    static const int lengths[] = {80, 20, 1, 40};
    struct batch *batch = batch_create();
    batch->jitter = 3;
    for (int i = 0; i < 160; i++) {
        const int length = lengths[unlike ? (crew.index + i / 80) % LENGTH(lengths) : 0];
        batch_add(batch, (struct op){.kind = i % MESSAGE,
                                     .type = i % TYPES,
                                     .op = i / MESSAGE % PREMULSUM,
                                     .count = (size_t)i * 37 % 500 + 1,
                                     .root = i / 3,
                                     .in_place = i % 3 == 0,
                                     .joined = i % length});
    }
    batch_finish(batch);
}

/* More calls than one launch holds, of three shapes. Each rank misaligns others of them. */
static void case_like_calls(int)
{
    struct batch *batch = batch_create();
    for (int i = 0; i < 140; i++)
        batch_add(batch, (struct op){.kind = i % 3,
                                     .type = ncclBfloat16,
                                     .count = i % 3 ? 64 : 600,
                                     .send_shift = i == 30,
                                     .recv_shift = i == 61,
                                     .rank_shift = i == 134,
                                     .joined = i > 0});
    batch_finish(batch);
}

/* A call that takes the result of one before it must wait for that, among calls that need not. */
static void case_repeated(int)
{
    enum {
        CALLS = 6,
        REPEATS = 3
    };
    struct batch *batch = batch_create();
    for (int i = 0; i < CALLS; i++)
        batch_add(
            batch,
            (struct op){.type = ncclInt32, .count = 300, .in_place = true, .repeats = REPEATS});
    batch_load(batch);
    MUST(ncclGroupStart());
    FOR_MEMBERS (m)
        for (int i = 0; i < CALLS * (1 + REPEATS); i++)
            MUST(batch_call(batch, i % CALLS, m));
    MUST(ncclGroupEnd());
    batch_check(batch);
    batch_destroy(batch);
}

/* Small calls of a group share a signal, but each must see the results of those before it. */
static void case_dependent(int)
{
    const ncclComm_t comm = crew.members->seats[0].comm;
    const int32_t ranks = crew.team;
    int32_t one = 1, sum = 0, square = 0, scale = 0, scaled = 0, apart = 0;
    ncclRedOp_t times_scale;
    MUST(ncclRedOpCreatePreMulSum(&times_scale, &scale, ncclInt32, ncclScalarDevice, comm));
    MUST(ncclGroupStart());
    MUST(ncclAllReduce(&one, &sum, 1, ncclInt32, ncclSum, comm, NULL));
    MUST(ncclAllReduce(&one, &apart, 1, ncclInt32, ncclMax, comm, NULL));
    MUST(ncclAllReduce(&sum, &square, 1, ncclInt32, ncclSum, comm, NULL));
    MUST(ncclAllReduce(&one, &scale, 1, ncclInt32, ncclSum, comm, NULL));
    MUST(ncclAllReduce(&one, &scaled, 1, ncclInt32, times_scale, comm, NULL));
    MUST(ncclGroupEnd());
    MUST(ncclRedOpDestroy(times_scale, comm));
    EXPECT(apart == 1);
    EXPECT(square == ranks * ranks);
    EXPECT(scaled == ranks * ranks);
}

static void case_mismatch(int)
{
    struct batch *batch = batch_create();
    for (int i = 0; i < 5; i++)
        batch_add(batch, (struct op){.count = i == 3 && crew.index == 1 ? 24 : 40});
    batch_load(batch);
    MUST(ncclGroupStart());
    for (int i = 0; i < batch->count; i++)
        MUST(batch_call(batch, i, crew.members));
    expect_blame(outcome_await(crew.members, ncclGroupEnd()), ncclInvalidUsage, 1,
                 "collective 4 24 40");
    crew_signal();
    crew_await(crew.team);
    member_abort(crew.members);
    batch_destroy(batch);
}

static void case_mixed(int)
{
    struct batch *batch = batch_create();
    for (size_t count = 5; count < 1000000; count *= 300) {
        add_ring(batch, count, count > 5);
        batch_add(batch, (struct op){.type = ncclFloat32, .count = count, .joined = true});
        batch_add(batch, message(1, 0, count + 3, true));
        batch_add(batch, (struct op){.kind = ALL_GATHER, .count = count, .joined = true});
    }
    batch_finish(batch);
}

static void case_ragged(int)
{
    static const size_t limits[] = {1, 40, 3000, 200000};
    struct batch *batch = batch_create();
    for (int round = 0; round < (crew.team > USUAL_RANKS ? 1 : 3); round++) {
        for (int pair = 0; pair < crew.team * crew.team; pair++) {
            const uint64_t dice = mix(batch->serial, crew.seed);
            const size_t limit = limits[dice % (crew.team > USUAL_RANKS ? 3 : 4)];
            struct op op = message(pair / crew.team, pair % crew.team, (dice >> 8) % limit, pair);
            op.receives_first = round % 2;
            op.send_shift = dice >> 40 & 3;
            batch_add(batch, op);
        }
        batch_run(batch);
    }
    batch_finish(batch);
}

/* Messages have no tags, so only their order tells them apart. */
static void case_many_messages(int grouped)
{
    struct batch *batch = batch_create();
    for (int i = 0; i < 200; i++)
        batch_add(batch, message(0, 1, i % 50 == 49 ? 70000 : (size_t)i / 2 % 9, grouped && i));
    batch_finish(batch);
}

static void case_self(int)
{
    struct batch *batch = batch_create();
    for (size_t count = 0; count < 1000000; count = count * 70 + 1) {
        for (int i = 0; i < 2 * crew.team; i++) {
            struct op op = message(i / 2, i / 2, count + (size_t)i % 2, i);
            op.receives_first = count % 2;
            batch_add(batch, op);
        }
    }
    batch_finish(batch);
}

/* An empty collective needs no partner, and must not count as a call. */
static void case_empty_collective(int)
{
    FOR_MEMBERS (m)
        for (int i = 0; i < m->rank; i++)
            MUST(ncclAllReduce(NULL, NULL, 0, ncclFloat32, ncclSum, m->seats[0].comm,
                               m->streams[0]));
    batch_exercise(0);
}

/* Only rank 0 makes the calls. Had its good one run, it would hang or meet the wrong partner. */
static void case_error(int)
{
    struct batch *batch = batch_create();
    batch_add(batch, (struct op){.type = ncclInt64, .count = 12345});
    batch_load(batch);
    if (crew.index == 0) {
        const struct member *m = crew.members;
        void *buffer = m->arena.memory;
        MUST(ncclGroupStart());
        MUST(ncclGroupStart());
        MUST(batch_call(batch, 0, m));
        REFUSED(ncclBcast(buffer, 1, ncclInt8, crew.team, m->seats[0].comm, m->streams[0]),
                ncclInvalidArgument, "root");
        (void)ncclGroupEnd();
        RETURNS(ncclGroupEnd(), ncclInvalidArgument);

        MUST(ncclGroupStart());
        MUST(ncclSend(buffer, 1, ncclInt8, 0, m->seats[0].comm, m->streams[0]));
        RETURNS(ncclGroupEnd(), ncclInvalidUsage);
    }
    batch_destroy(batch);
    batch_exercise(0);
}

void groups_register(void)
{
    const unsigned on_host = NEEDS_HOST | NEEDS_THREADS | NEEDS_ONE_HOST;
    case_add((struct test_case){.run = case_empty}, "group/empty");
    case_add((struct test_case){.run = case_nested}, "group/nested");
    case_add((struct test_case){.run = case_ring}, "group/ring");
    case_add((struct test_case){.run = case_hundred}, "group/hundred-calls");
    case_add((struct test_case){.run = case_hundred, .parameter = MANY_COMMS},
             "group/communicators");
    case_add(
        (struct test_case){.run = case_hundred, .parameter = MANY_STREAMS, .traits = NEEDS_GPU},
        "group/streams");
    case_add((struct test_case){.run = case_dependent, .traits = on_host}, "group/dependent");
    case_add((struct test_case){.run = case_repeated, .traits = NEEDS_ONE_HOST}, "group/repeated");
    case_add((struct test_case){.run = case_like_calls, .traits = NEEDS_GPU | NEEDS_ONE_HOST},
             "group/like-calls");
    case_add((struct test_case){.run = case_small_calls}, "group/small-calls");
    case_add(
        (struct test_case){.run = case_small_calls, .parameter = true, .traits = NEEDS_THREADS},
        "group/unlike");
    case_add((struct test_case){.run = case_mismatch, .traits = NEEDS_THREADS | NEEDS_ONE_HOST},
             "group/mismatch");
    case_add((struct test_case){.run = case_mixed}, "group/mixed");
    case_add((struct test_case){.run = case_ragged}, "group/ragged");
    case_add((struct test_case){.run = case_ragged, .ranks = 17}, "ranks/17-ragged");
    case_add((struct test_case){.run = case_many_messages, .parameter = true, .ranks = 2},
             "group/200-messages");
    case_add((struct test_case){.run = case_many_messages, .ranks = 2},
             "group/200-messages-ungrouped");
    case_add((struct test_case){.run = case_self}, "group/self");
    case_add((struct test_case){.run = case_empty_collective}, "group/empty-collective");
    case_add((struct test_case){.run = case_error}, "group/error");
}
