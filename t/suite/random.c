/* SPDX-License-Identifier: BSD-3-Clause */
/* A property test: any run of operations, groups and streams is right, whichever rank is late. */
#include "config.h"

#include "batch.h"

enum {
    ROUNDS = 12,
    OPS_IN_ROUND = 80
};
enum {
    ONE_COMM,
    TWO_COMMS
};

unsigned random_roll(uint64_t *state, unsigned sides)
{
    *state = mix(*state, 1);
    return (unsigned)(*state >> 32) % sides;
}

static size_t random_bytes(uint64_t *state, struct random_sizes sizes)
{
    const unsigned bits = random_roll(state, sizes.odds) ? random_roll(state, 15)
                                                         : 15 + random_roll(state, sizes.bits - 15);
    return random_roll(state, 1U << bits);
}

static struct op random_op(uint64_t *state, int seat, struct random_sizes sizes)
{
    struct op op = {.seat = seat};
    op.kind = random_roll(state, 3) ? random_roll(state, KINDS)
                                    : (random_roll(state, 2) ? ALL_REDUCE : MESSAGE);
    op.type = random_roll(state, TYPES);
    op.op = (int)random_roll(state, OPERATORS);
    op.count = random_bytes(state, sizes) / types[op.type].size;
    if (shapes[op.kind].wide_send || shapes[op.kind].wide_recv)
        op.count = (op.count + 1) / 2;
    op.root = (int)random_roll(state, MAX_RANKS);
    op.peer = (int)random_roll(state, MAX_RANKS);
    op.blocks = random_roll(state, 2) ? EVEN : random_roll(state, BLOCK_FORMS);
    op.barrier = random_roll(state, 16) == 0;
    op.in_place = random_roll(state, 2);
    op.nulls = random_roll(state, 2);
    op.device_scalar = random_roll(state, 2);
    op.receives_first = random_roll(state, 2);
    op.repeats = random_roll(state, 3) ? 0 : (int)random_roll(state, 3);
    op.stream = (int)random_roll(state, STREAMS);
    if (random_roll(state, 3) == 0) {
        op.send_shift = random_roll(state, 16);
        op.recv_shift = random_roll(state, 16);
        op.rank_shift = random_roll(state, 3);
    } else if (random_roll(state, 4)) {
        op.count = count_aligned(op.count);
    }
    return op;
}

/* A call that can run beside others of its group. */
static struct op random_follower(struct op op)
{
    op.kind %= MESSAGE;
    op.op %= PREMULSUM;
    op.count %= 700;
    op.blocks = EVEN;
    op.barrier = false;
    return op;
}

void random_step(struct batch *batch, uint64_t *state, int seats, struct random_sizes sizes)
{
    const int seat = (int)random_roll(state, (unsigned)seats);
    const unsigned form = random_roll(state, 8);
    const unsigned length = form > 2 ? 1 : 2 + random_roll(state, 9);
    struct op op = random_op(state, seat, sizes);
    for (unsigned i = 0; i < length; i++) {
        if (form == 0) {
            op.count %= 3000;
        } else if (i) {
            op = random_op(state, seat, sizes);
            op.joined = true;
        }
        batch_add(batch, form == 1 ? random_follower(op) : op);
    }
}

static void case_random(int comms)
{
    if (comms == TWO_COMMS)
        team_join(1, NULL);
    struct batch *batch = batch_create();
    batch->jitter = 12;
    /* Mostly small, as that is where a fast rank can lap a slow one. */
    const struct random_sizes sizes = {.odds = 8, .bits = 22};
    uint64_t state = crew.seed;
    for (unsigned round = 0; round < ROUNDS; round += suite.thinning) {
        while (batch->count < OPS_IN_ROUND)
            random_step(batch, &state, comms == TWO_COMMS ? SEATS : 1, sizes);
        batch_run(batch);
    }
    batch_finish(batch);
}

/* Sizes rise and fall, so that a slot's old flags lie under a later call with the same number. */
static void case_stale_flags(int kind)
{
    struct batch *batch = batch_create();
    batch->jitter = 30;
    for (unsigned gap = 0; gap < 18; gap += suite.thinning) {
        for (unsigned i = 0; i <= gap; i++)
            batch_add(batch, (struct op){.kind = kind,
                                         .type = ncclInt32,
                                         .count = i ? 1 : (gap % 2 ? 30000 : 2000),
                                         .peer = 1});
    }
    batch_add(batch, (struct op){.kind = kind, .type = ncclInt32, .count = 30000, .peer = 1});
    batch_finish(batch);
}

void random_register(void)
{
    case_add((struct test_case){.run = case_random}, "random/mixed");
    case_add((struct test_case){.run = case_random, .ranks = 3, .settings = "TUTTI_FLAG_BITS=3"},
             "random/short-flags");
    case_add((struct test_case){.run = case_random,
                                .traits = NEEDS_GPU | NEEDS_ONE_HOST,
                                .settings = "TUTTI_PROTOCOL=direct"},
             "random/direct");
    case_add((struct test_case){.run = case_random,
                                .traits = NEEDS_GPU,
                                .settings = "NCCL_P2P_DISABLE=1"},
             "random/host-memory");
    /* Kernels of both communicators and of every rank must fit on one GPU at once. */
    case_add((struct test_case){.run = case_random,
                                .parameter = TWO_COMMS,
                                .settings = "NCCL_MAX_CTAS=8"},
             "random/two-communicators");
    case_add((struct test_case){.run = case_stale_flags,
                                .traits = NEEDS_GPU,
                                .settings = "TUTTI_FLAG_BITS=3"},
             "random/stale-flags");
    case_add((struct test_case){.run = case_stale_flags,
                                .parameter = MESSAGE,
                                .ranks = 2,
                                .traits = NEEDS_GPU,
                                .settings = "TUTTI_FLAG_BITS=3"},
             "random/stale-notes");
}
