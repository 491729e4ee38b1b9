/* SPDX-License-Identifier: BSD-3-Clause */
/* "Same bits": every way to reduce gives exactly the reference's answer, and so each other's. */
#include "config.h"

#include "batch.h"

#include <fenv.h>
#include <stdio.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

static struct op reduction_vary(int type, int reduction, size_t bytes, uint64_t serial)
{
    const uint64_t dice = mix(serial, ~crew.seed);
    struct op op = {.kind = dice % REDUCTIONS,
                    .type = type,
                    .op = reduction,
                    .root = (int)(dice >> 8 & 63),
                    .in_place = dice >> 16 & 1,
                    .device_scalar = dice >> 17 & 1};
    op.count = bytes / types[type].size / (size_t)(op.kind == REDUCE_SCATTER ? crew.team : 1);
    op.count += dice >> 20 & 7;
    if (dice >> 18 & 1) {
        op.send_shift = dice >> 24 & 15;
        op.recv_shift = dice >> 28 & 15;
        op.rank_shift = dice >> 32 & 1;
    } else if (dice >> 33 & 3) {
        op.count = count_aligned(op.count);
    }
    return op;
}

static void case_type(int type)
{
    struct batch *batch = batch_create();
    for (int reduction = 0; reduction < OPERATORS; reduction++) {
        for (int variant = 0; variant < 2 * REDUCTIONS; variant++) {
            struct op op = reduction_vary(type, reduction, variant % 2 ? 8200 : 50, batch->serial);
            op.kind = variant / 2;
            batch_offer(batch, op);
        }
        batch_offer(batch, reduction_vary(type, reduction, 200 * KIB, batch->serial));
    }
    batch_offer(batch, reduction_vary(type, type % OPERATORS, 1500 * KIB, batch->serial));
    batch_finish(batch);
}

static void case_all_pairs(int)
{
    struct batch *batch = batch_create();
    for (int type = 0; type < TYPES; type++)
        for (int reduction = 0; reduction < OPERATORS; reduction++)
            for (int again = 0; again < 3; again++)
                batch_offer(batch, reduction_vary(type, reduction, 8200, batch->serial));
    batch_finish(batch);
}

/* Each rank has its own scalar, and issue.c destroys each operator before the group ends. */
static void case_premulsum(int device_scalar)
{
    struct batch *batch = batch_create();
    for (int i = 0; i < 2 * TYPES; i++) {
        struct op op = reduction_vary(i % TYPES, PREMULSUM, i % 5 ? 600 : 90000, batch->serial);
        op.device_scalar = device_scalar;
        op.joined = i % TYPES;
        batch_add(batch, op);
    }
    batch_finish(batch);
}

static void subnormals_flush(void)
{
#if defined(__x86_64__)
    _mm_setcsr(_mm_getcsr() | 0x8040);
#elif defined(__aarch64__)
    uint64_t control;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    __asm__ volatile("msr fpcr, %0" : : "r"(control | 1 << 24));
#endif
}

static bool subnormals_are_flushed(void)
{
    volatile float tiny = 0x1p-126F;
    tiny = tiny / 4;
    return tiny == 0;
}

static void case_caller_mode(int rounding)
{
    struct batch *batch = batch_create();
    for (int type = ncclFloat16; type < TYPES; type++)
        for (int reduction = 0; reduction < OPERATORS; reduction++)
            batch_add(batch, reduction_vary(type, reduction, 1500, batch->serial));
    batch_load(batch);

    fenv_t usual;
    fegetenv(&usual);
    fesetround(rounding);
    subnormals_flush();
    const bool flushing = subnormals_are_flushed();
    batch_issue(batch, 0, batch->count);
    EXPECT(fegetround() == rounding && subnormals_are_flushed() == flushing);
    fesetenv(&usual);

    batch_check(batch);
    batch_destroy(batch);
}

/* Sums worked out by hand, which hold the reference itself to the documentation. */
static void case_reference(int)
{
    static const struct {
        ncclDataType_t type;
        int op, ranks;
        uint64_t inputs[4], result;
    } known[] = {
        {ncclBfloat16, ncclSum, 3, {0x4380, 0x3f80, 0x3f80}, 0x4381},       /* 256 + 1 + 1 */
        {ncclFloat32, ncclSum, 3, {0x4cbebc20, 0x3f800000, 0xccbebc20}, 0}, /* 1e8 + 1 - 1e8 */
        {ncclFloat32, ncclSum, 4, {0x3f800000, 0, 0x4cbebc20, 0xccbebc20}, 0x3f800000},
        {ncclFloat16, ncclSum, 2, {0x6800, 0x3c00}, 0x6800}, /* 2048 + 1 ties to even */
        {ncclFloat16, ncclSum, 2, {0x7bff, 0x7bff}, 0x7c00},
        {ncclFloat16, ncclSum, 2, {0x7c00, 0xfc00}, 0x7fff},
        {ncclFloat16, ncclSum, 2, {0x0001, 0x03ff}, 0x0400},
        {ncclFloat64, ncclAvg, 2, {3, 3}, 4}, /* each half rounds up to even */
        {ncclFloat8e4m3, ncclSum, 2, {0x7e, 0x7e}, 0x7e},
        {ncclFloat8e5m2, ncclSum, 2, {0xfc, 0x3c}, 0xfb},
        {ncclFloat32, ncclMin, 3, {0, 0xffc00001, 0x80000000}, 0x80000000},
        {ncclFloat32, ncclMax, 2, {0x80000000, 0}, 0},
        {ncclInt8, ncclAvg, 3, {127, 1, 1}, 0xd6}, /* wraps to -127, then -42 */
        {ncclInt8, ncclMin, 2, {1, 0xff}, 0xff},
        {ncclUint8, ncclProd, 2, {16, 17}, 16},
    };
    static const int hosts[4] = {0};
    for (int i = 0; i < LENGTH(known); i++)
        if (reference_reduce(known[i].type, known[i].op, known[i].inputs, NULL, hosts,
                             known[i].ranks) != known[i].result)
            fail("the reference is wrong about example %d", i);
}

static void case_reference_by_hosts(int)
{
    static const struct {
        ncclDataType_t type;
        int op, ranks, hosts[4];
        uint64_t inputs[4], result;
    } known[] = {
        /* 256 + 1 + 1, where 257 ties to 256 if a host rounds it */
        {ncclBfloat16, ncclSum, 3, {0, 0, 1}, {0x4380, 0x3f80, 0x3f80}, 0x4380},
        {ncclBfloat16, ncclSum, 3, {0, 1, 0}, {0x4380, 0x3f80, 0x3f80}, 0x4380},
        {ncclBfloat16, ncclSum, 3, {0, 1, 1}, {0x4380, 0x3f80, 0x3f80}, 0x4381},
        {ncclBfloat16, ncclSum, 3, {0, 1, 2}, {0x4380, 0x3f80, 0x3f80}, 0x4381},
        /* 1e8 - 1e8 + 1: hosts go by their ranks, not by their labels */
        {ncclFloat32, ncclSum, 3, {2, 1, 0}, {0x4cbebc20, 0xccbebc20, 0x3f800000}, 0x3f800000},
        /* 448 + 448 saturates before 448 is taken away */
        {ncclFloat8e4m3, ncclSum, 3, {0, 0, 1}, {0x7e, 0x7e, 0xfe}, 0},
        /* Infinities of both signs meet, unless a host has scaled and saturated them. */
        {ncclFloat8e5m2, ncclSum, 2, {0, 1}, {0x7c, 0xfc}, 0x7f},
        {ncclFloat8e5m2, ncclAvg, 2, {0, 1}, {0x7c, 0xfc}, 0},
        {ncclFloat16, ncclAvg, 2, {0, 1}, {3, 3}, 4}, /* each half rounds up to even */
        {ncclInt8, ncclAvg, 3, {0, 1, 1}, {127, 1, 1}, 0xd6},
    };
    for (int i = 0; i < LENGTH(known); i++)
        if (reference_reduce(known[i].type, known[i].op, known[i].inputs, NULL, known[i].hosts,
                             known[i].ranks) != known[i].result)
            fail("the reference is wrong about example %d", i);
}

static void simd_register(const char *name)
{
    struct test_case test = {.run = case_all_pairs, .traits = NEEDS_HOST};
    snprintf(test.settings, sizeof(test.settings), "TUTTI_SIMD=%s", name);
    case_add(test, "bits/simd-%s", name);
}

void arithmetic_register(void)
{
    static const char *const protocols[] = {"onestep", "twostep", "staged", "direct"};
    case_add((struct test_case){.run = case_reference, .traits = NO_COMM}, "bits/reference");
    case_add((struct test_case){.run = case_reference_by_hosts, .traits = NO_COMM},
             "bits/reference-by-hosts");
    for (int type = 0; type < TYPES; type++)
        case_add((struct test_case){.run = case_type, .parameter = type}, "bits/%s",
                 types[type].name);
    for (int i = 0; i < LENGTH(protocols); i++) {
        struct test_case test = {.run = case_all_pairs, .traits = NEEDS_ONE_HOST};
        snprintf(test.settings, sizeof(test.settings), "TUTTI_PROTOCOL=%s", protocols[i]);
        case_add(test, "bits/%s", protocols[i]);
    }
    simd_register("portable");
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2"))
        simd_register("avx2");
    if (__builtin_cpu_supports("avx512bw"))
        simd_register("avx512");
#elif defined(__aarch64__)
    simd_register("neon");
#endif
    /* With three ranks, the average's factor is inexact. */
    case_add((struct test_case){.run = case_caller_mode, .parameter = FE_TONEAREST, .ranks = 3},
             "bits/caller-flushes");
    case_add((struct test_case){.run = case_caller_mode, .parameter = FE_DOWNWARD, .ranks = 3},
             "bits/caller-rounds-down");
    case_add((struct test_case){.run = case_premulsum}, "premulsum/host-scalar");
    case_add((struct test_case){.run = case_premulsum, .parameter = 1}, "premulsum/device-scalar");
}
