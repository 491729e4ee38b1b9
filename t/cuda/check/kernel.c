/* SPDX-License-Identifier: BSD-3-Clause */
/* How kernels run, and how they fail. */
#include "config.h"

#include "check.h"

#include <fenv.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define TEAM 64

static CUresult run_as(CUlaunchConfig config, const char *name, struct probe probe)
{
    OK(launch_as(config, name, probe));
    return cuCtxSynchronize();
}

static void blocks_meet(void)
{
    use(0);
    uint64_t *words = plain(3 * sizeof(*words));
    for (int round = 0; round < 2; round++) {
        OK(cuMemsetD8((uintptr_t)words, 0, 3 * sizeof(*words)));
        OK(run_as(shape(4, 512, 0), "meet", (struct probe){.to = words}));
        EQUAL(read_word(words), 4 * 512);
        EQUAL(read_word(words + 2), 1);
    }
    EQUAL(fakeCudaCounter("launches"), 2);
}

/* One bit for each thread that read junk. */
static uint64_t neighbours_missed(bool barrier)
{
    use(0);
    uint64_t *seen = pinned(TEAM);
    uint64_t missed = 0;
    OK(run_as(shape(1, TEAM, TEAM * 8), "neighbour", (struct probe){seen, NULL, barrier}));
    for (unsigned i = 0; i < TEAM; i++) {
        missed |= (uint64_t)(seen[i] == JUNK) << i;
        EQUAL(seen[i] == JUNK || seen[i] == (i ^ 1), true);
    }
    return missed;
}

static void seeds(void)
{
    static const char *const values[] = {"1", "1", "2"};
    uint64_t *missed = mmap(NULL, 64, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < 3; i++) {
        if (fork() == 0) {
            setenv("FAKE_CUDA_SEED", values[i], 1);
            missed[i] = neighbours_missed(false);
            _exit(0);
        }
        wait(NULL);
        EQUAL(__builtin_popcountll(missed[i]), TEAM / 2);
    }
    EQUAL(missed[0], missed[1]);
    EQUAL(missed[0] != missed[2], true);
    EQUAL(neighbours_missed(true), 0);
}

static void votes(void)
{
    use(0);
    uint64_t *verdicts = pinned(3 * TEAM);
    OK(run_as(shape(1, 3 * TEAM, 0), "vote", (struct probe){verdicts, NULL, TEAM + 5}));
    for (int i = 0; i < 3 * TEAM; i++)
        EQUAL(verdicts[i], i / TEAM == 1);
}

static void deserter(void)
{
    use(0);
    FAILS(run_as(shape(1, TEAM, 0), "desert", (struct probe){.value = 3}), LAUNCH_FAILED);
}

static void mismatch(void)
{
    use(0);
    FAILS(run_as(shape(1, TEAM, 0), "mismatch", (struct probe){.value = 32}), LAUNCH_FAILED);
}

static void shared_overrun(void)
{
    use(0);
    OK(run_as(shape(1, 1, 100), "scribble", (struct probe){.value = 99}));
    FAILS(run_as(shape(1, 1, 100), "scribble", (struct probe){.value = 100}), ILLEGAL_ADDRESS);
}

static void trap(void)
{
    CUdeviceptr address;
    use(0);
    uint64_t *word = pinned(1);
    OK(launch(stream_new(CU_STREAM_NON_BLOCKING), "await", (struct probe){NULL, word, 1}));
    FAILS(run_as(shape(2, TEAM, 0), "trap", (struct probe){.value = 7}), LAUNCH_FAILED);
    FAILS(cuStreamQuery(NULL), LAUNCH_FAILED);
    FAILS(cuMemAlloc(&address, 1), LAUNCH_FAILED);
    EQUAL(fakeCudaCounter("faults"), 1);
    use(1);
    OK(run("put", (struct probe){word, NULL, 1}));
}

/* One poll for each of the engine's naps would outlast the test's alarm. */
static void counted_polls(void)
{
    use(0);
    OK(run_as(shape(1, 1, 0), "tire", (struct probe){.value = 150000}));
}

static void bad_launches(void)
{
    use(0);
    const struct probe probe = {.to = plain(8)};
    FAILS(launch_as(shape(0, 1, 0), "put", probe), INVALID_VALUE);
    FAILS(launch_as(shape(1, 513, 0), "put", probe), INVALID_VALUE);
    FAILS(launch_as(shape(1, 1, (48 << 10) + 1), "put", probe), INVALID_VALUE);
    FAILS(launch(NULL, "absent", probe), NOT_FOUND);
    CUlaunchAttribute attributes[] = {{.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION},
                                      {.id = CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN},
                                      {.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION}};
    CUlaunchConfig config = shape(1, 512, 48 << 10);
    config.attrs = attributes;
    config.numAttrs = 2;
    OK(run_as(config, "put", probe));
    config.numAttrs = 3;
    FAILS(launch_as(config, "put", probe), INVALID_CLUSTER_SIZE);
    CUstream stream = stream_new(0);
    use(1);
    FAILS(launch(stream, "put", probe), INVALID_HANDLE);
}

static void arithmetic(void)
{
    static const uint64_t expected[] = {0x80000000, 0x80000000, 0xc0000000, 0xc0000000, 0x7fffffff,
                                        0x7fffffff, 0x7fffffff, 0x3f800000, 0xc0003c00};
    const size_t count = sizeof(expected) / sizeof(expected[0]);
    use(0);
    fesetround(FE_UPWARD);
    uint64_t *results = pinned(count);
    OK(run("arithmetic", (struct probe){results, NULL, 0xff800123}));
    for (size_t i = 0; i < count; i++)
        EQUAL(results[i], expected[i]);
}

const struct check kernel_checks[] = {
    {"all blocks of a launch run together", blocks_meet, NULL, NULL},
    {"a missing barrier shows, in an order that the seed decides", seeds, NULL, NULL},
    {"each team has its own vote", votes, NULL, NULL},
    {"a barrier that a thread skips fails", deserter, NULL, "63 threads wait at barriers"},
    {"teams of two sizes cannot share a barrier", mismatch, NULL, "uses the barrier where"},
    {"a write past shared memory fails", shared_overrun, NULL, "past its 100 bytes"},
    {"a trap ends its own context's work, for good", trap, NULL, "thread 7: trap"},
    {"a wait that counts its polls comes to an end", counted_polls, NULL, NULL},
    {"launches are checked", bad_launches, NULL, NULL},
    {"zeros, NaNs and rounding are a GPU's", arithmetic, NULL, NULL},
    {NULL, NULL, NULL, NULL},
};
