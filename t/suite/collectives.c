/* SPDX-License-Identifier: BSD-3-Clause */
/* Every kind of operation at every size, alignment, root and number of ranks. */
#include "config.h"

#include "batch.h"

#include <stdio.h>

static const ncclDataType_t one_of_each_size[] = {ncclUint8, ncclBfloat16, ncclFloat32, ncclInt64};

/* Varies what the sweep does not care about. */
static struct op op_vary(enum kind kind, uint64_t serial)
{
    const uint64_t dice = mix(serial, ~crew.seed);
    struct op op = {.kind = kind,
                    .type = one_of_each_size[dice % 4],
                    .root = (int)((dice >> 8) % 1000),
                    .in_place = dice >> 2 & 1,
                    .nulls = dice >> 3 & 1};
    op.peer = op.root + 1 + (crew.team > 2 ? (int)((dice >> 20) % (uint64_t)(crew.team - 1)) : 0);
    return op;
}

static size_t count_for(const struct op *op, size_t total_bytes)
{
    const bool wide = shapes[op->kind].wide_send || shapes[op->kind].wide_recv;
    return total_bytes / types[op->type].size / (size_t)(wide ? crew.team : 1);
}

static void case_first(int)
{
    struct batch *batch = batch_create();
    batch_add(batch, (struct op){.type = ncclInt32, .count = 4});
    batch_finish(batch);
}

static void case_small(int kind)
{
    struct batch *batch = batch_create();
    for (size_t count = 0; count <= 33; count++) {
        for (int variant = 0; variant < 8; variant++) {
            struct op op = op_vary(kind, batch->serial);
            op.count = count;
            op.type = one_of_each_size[variant / 2];
            op.in_place = variant % 2;
            batch_offer(batch, op);
        }
    }
    batch_finish(batch);
}

/* Protocols and their slots change at powers of two, or at three times one. */
static void sweep_sizes(enum kind kind, size_t largest)
{
    struct batch *batch = batch_create();
    for (size_t power = 64; power <= largest; power *= 2) {
        for (int step = 0; step < (power < largest ? 4 : 3); step++) {
            struct op op = op_vary(kind, batch->serial);
            op.count = count_for(&op, step == 3 ? power / 2 * 3 : power);
            if (step == 0 && op.count)
                op.count--;
            op.count += step == 2;
            batch_offer(batch, op);
        }
    }
    batch_finish(batch);
}

static void case_sizes(int kind)
{
    sweep_sizes(kind, 2 * MIB);
}

/* Where plans and links change their ways. A wide buffer meets each as a whole, and by its parts.
 */
static void case_thresholds(int kind)
{
    static const size_t thresholds[] = {8 * KIB, 64 * KIB, 256 * KIB, 512 * KIB};
    static const int steps[] = {-16, -1, 0, 1, 16};
    const bool wide = shapes[kind].wide_send || shapes[kind].wide_recv;
    struct batch *batch = batch_create();
    for (int t = 0; t < LENGTH(thresholds); t++) {
        for (int i = 0; i < LENGTH(steps) * (1 + wide); i++) {
            struct op op = op_vary(kind, batch->serial);
            op.count = i < LENGTH(steps) ? count_for(&op, thresholds[t])
                                         : thresholds[t] / types[op.type].size;
            op.count += (size_t)steps[i % LENGTH(steps)];
            batch_offer(batch, op);
        }
    }
    batch_finish(batch);
}

/* Larger than any ring, and then again from where the ring was left. */
static void case_large(int kind)
{
    struct batch *batch = batch_create();
    const size_t bytes = suite.thinning == 1 ? 19 * MIB : 5 * MIB;
    for (size_t again = 0; again < 3; again++) {
        struct op op = op_vary(kind, again);
        op.count = count_aligned(count_for(&op, again ? bytes / 4 : bytes) + 1) + (again == 1);
        op.in_place = again == 2 || (again == 1 && op.in_place);
        batch_offer(batch, op);
    }
    batch_finish(batch);
}

static void case_alignment(int kind)
{
    static const size_t totals[] = {100, 3000, 70000, 1200000};
    struct batch *batch = batch_create();
    for (int t = 0; t < LENGTH(one_of_each_size); t++) {
        const unsigned steps = 16 / (unsigned)types[one_of_each_size[t]].size;
        for (unsigned i = 0; i < steps * steps; i++) {
            struct op op = op_vary(kind, batch->serial);
            const uint64_t dice = mix(batch->serial, 0);
            op.type = one_of_each_size[t];
            op.send_shift = i / steps;
            op.recv_shift = i % steps;
            op.rank_shift = (unsigned)(dice >> 8) % 4;
            op.in_place &= op.send_shift == op.recv_shift;
            const bool large = dice % (steps * steps) < 1 || i == 1;
            op.count = count_for(&op, totals[large ? 3 : (dice >> 16) % 3]) + (dice >> 24) % 16;
            batch_offer(batch, op);
        }
    }
    batch_finish(batch);
}

static void case_roots(int kind)
{
    struct batch *batch = batch_create();
    for (int root = 0; root < crew.team; root++)
        for (int variant = 0; variant < 8; variant++)
            batch_offer(batch, (struct op){.kind = kind,
                                           .type = ncclFloat32,
                                           .count = variant & 4 ? 50001 : 5,
                                           .root = root,
                                           .peer = root + variant,
                                           .in_place = variant & 1,
                                           .nulls = variant & 2});
    batch_finish(batch);
}

static void case_moved_types(int)
{
    struct batch *batch = batch_create();
    for (int kind = REDUCTIONS; kind < KINDS; kind++) {
        for (int type = 0; type < TYPES; type++) {
            struct op op = op_vary(kind, batch->serial);
            op.type = type;
            op.count = 1031;
            batch_offer(batch, op);
        }
    }
    batch_finish(batch);
}

static void case_everything(int)
{
    static const size_t totals[] = {0, 1, 700, 20000, 300000, 2500000};
    struct batch *batch = batch_create();
    for (int t = LENGTH(totals) - 1; t >= 0; t--) {
        for (int i = 0; i < 2 * KINDS; i++) {
            struct op op = op_vary(i / 2, batch->serial);
            const size_t count = count_for(&op, totals[t]);
            op.count = i % 2 ? count | (totals[t] > 0) : count_aligned(count);
            op.rank_shift = i % 4 == 1;
            batch_offer(batch, op);
        }
    }
    batch_finish(batch);
}

/* The tree's shape and the average's factor depend on the number of ranks. */
static void case_ranks(int unused)
{
    case_everything(unused);
    struct batch *batch = batch_create();
    for (int type = 0; type < TYPES; type++) {
        for (int reduction = 0; reduction < OPERATORS; reduction++) {
            struct op op = op_vary((type + reduction) % REDUCTIONS, batch->serial);
            op.type = type;
            op.op = reduction;
            op.count = op.kind == REDUCE_SCATTER ? 37 : 211;
            batch_offer(batch, op);
        }
    }
    batch_finish(batch);
}

void collectives_register(void)
{
    static const int ranks[] = {1, 2, 3, 4, 5, 7, 8, 9, 17, 33, 35, 40};
    static const char *const protocols[] = {"onestep", "twostep", "staged", "direct"};
    case_add((struct test_case){.run = case_first}, "first");
    for (int kind = 0; kind < KINDS; kind++) {
        const char *name = shapes[kind].name;
        case_add((struct test_case){.run = case_small, .parameter = kind}, "%s/small", name);
        if (shapes[kind].root_sends || shapes[kind].root_receives)
            case_add((struct test_case){.run = case_roots, .parameter = kind}, "%s/roots", name);
        case_add(
            (struct test_case){.run = case_thresholds, .parameter = kind, .traits = NEEDS_ISLANDS},
            "%s/thresholds", name);
        if (kind == BCAST)
            continue;
        case_add((struct test_case){.run = case_sizes, .parameter = kind}, "%s/sizes", name);
        case_add((struct test_case){.run = case_large, .parameter = kind}, "%s/large", name);
        case_add((struct test_case){.run = case_alignment, .parameter = kind}, "%s/alignment",
                 name);
    }
    case_add((struct test_case){.run = case_moved_types}, "types/moved");
    for (int i = 0; i < LENGTH(protocols); i++) {
        struct test_case test = {.run = case_everything, .traits = NEEDS_ONE_HOST};
        snprintf(test.settings, sizeof(test.settings), "TUTTI_PROTOCOL=%s", protocols[i]);
        case_add(test, "protocol/%s", protocols[i]);
    }
    for (int i = 0; i < LENGTH(ranks); i++)
        case_add((struct test_case){.run = case_ranks, .ranks = ranks[i]}, "ranks/%d", ranks[i]);
}
