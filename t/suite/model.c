/* SPDX-License-Identifier: BSD-3-Clause */
/* What only the test driver can show: other machines, bad drivers, and where kernels really go. */
#include "config.h"

#include "batch.h"
#include "gpu.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct machine {
    const char *name;
    const char *settings;
    const char *path;
    unsigned traits;
} machines[] = {
    {"peer-access", "FAKE_CUDA_PEER=granted", "peer access", 0},
    {"one-gpu", "FAKE_CUDA_GPUS=1", "peer access", 0},
    {"two-gpus", "FAKE_CUDA_GPUS=2", "peer access", 0},
    {"one-visible", "CUDA_VISIBLE_DEVICES=%p", "peer access", NEEDS_PROCESSES},
    {"one-visible-denied", "CUDA_VISIBLE_DEVICES=%p FAKE_CUDA_PEER=denied", "host memory",
     NEEDS_PROCESSES},
    {"lists-differ", "CUDA_VISIBLE_DEVICES=3,%p", "peer access", NEEDS_PROCESSES},
    {"reordered", "CUDA_VISIBLE_DEVICES=3,0,2 FAKE_CUDA_PEER=granted,0-1=denied", "peer access", 0},
    {"reordered-denied", "CUDA_VISIBLE_DEVICES=3,0,2 FAKE_CUDA_PEER=granted,0-3=denied",
     "host memory", 0},
    {"denied", "FAKE_CUDA_PEER=denied", "host memory", 0},
    {"broken", "FAKE_CUDA_PEER=broken", "host memory", 0},
    {"one-link-broken", "FAKE_CUDA_PEER=granted,1-2=broken", "host memory", 0},
    {"p2p-disable", "NCCL_P2P_DISABLE=1", "host memory", 0},
    {"shm-disable", "NCCL_SHM_DISABLE=1", "peer access", 0},
    {"both-disabled", "NCCL_P2P_DISABLE=1 NCCL_SHM_DISABLE=1", "tcp", 0},
    {"level-loc", "NCCL_P2P_LEVEL=LOC", "host memory", 0},
    {"level-nvl", "NCCL_P2P_LEVEL=NVL", "peer access", 0},
    {"level-nvl-on-pcie", "NCCL_P2P_LEVEL=NVL FAKE_CUDA_NVLINK=yes,0-2=no", "host memory", 0},
    {"pairs", "FAKE_CUDA_NVLINK=no,0-1=yes,2-3=yes", "peer access, in pods", 0},
    {"pairs-apart", "FAKE_CUDA_NVLINK=no,0-2=yes,1-3=yes", "peer access", 0},
    {"pairs-declined", "FAKE_CUDA_NVLINK=no,0-1=yes,2-3=yes TUTTI_PODS=0", "peer access", 0},
    {"pairs-denied", "FAKE_CUDA_NVLINK=no,0-1=yes,2-3=yes FAKE_CUDA_PEER=denied", "host memory", 0},
    {"level-sys-on-pcie", "NCCL_P2P_LEVEL=SYS FAKE_CUDA_NVLINK=no", "peer access", 0},
};

static long long peer_accesses(void)
{
    return gpu_counter("peer_plain") + gpu_counter("peer_pool") + gpu_counter("peer_mapped");
}

static void case_machine(int index)
{
    const struct machine *machine = &machines[index];
    team_expect_path(0, machine->path);
    char *output = case_output();
    const char *warning = strstr(output, "WARN");
    if (strstr(machine->settings, "broken") && (!warning || strstr(warning + 1, "WARN")))
        fail("a link is broken, and there is not just one warning");
    free(output);

    const long long before = peer_accesses();
    batch_exercise(0);
    if (strcmp(machine->path, "host memory") == 0)
        EXPECT(peer_accesses() == before);
}

/* Runs one all-reduce, and returns how much a counter of this process grew. */
static long long counter_growth(const char *name, enum memory memory, size_t count)
{
    struct batch *batch = batch_create();
    FOR_MEMBERS (m)
        m->memory = memory;
    batch_add(batch, (struct op){.type = ncclFloat32, .count = count});
    batch_load(batch);
    const long long before = gpu_counter(name);
    crew_barrier();
    batch_issue(batch, 0, 1);
    batch_check(batch);
    batch_destroy(batch);
    crew_barrier();
    const long long after = gpu_counter(name);
    crew_barrier();
    return after - before;
}

/* Only users' buffers are plain memory. Nobody has granted the pools, so a touch would fault. */
static void case_zero_copy(int allowed)
{
    const size_t count = 1000001;
    const bool direct = counter_growth("peer_plain", MEMORY_PLAIN, count) > 0;
    EXPECT(direct == (allowed && suite.layout.processes == 1));
    EXPECT(counter_growth("peer_pool", MEMORY_POOL, count) == 0);
}

static void case_one_launch(int)
{
    const int here = suite.layout.threads * suite.layout.ranks;
    for (size_t count = 10; count < 2000000; count *= 300) {
        const long long launches = counter_growth("launches", MEMORY_PLAIN, count);
        if (crew.index == 0)
            EXPECT(launches == (here < crew.team ? here : crew.team));
    }
    EXPECT(counter_growth("allocations", MEMORY_PLAIN, 1000) == 0);
}

static void case_footprint(int)
{
    const long long before = gpu_counter("device_bytes");
    team_join(0, NULL);
    const long long ranks = (long long)suite.layout.threads * suite.layout.ranks;
    EXPECT(gpu_counter("device_bytes") - before <=
           (crew.team > 1 ? 32 * (long long)MIB * ranks : 0));
}

/* The first cycle makes the arenas, and whatever the library keeps for the life of the process. */
static void case_leaks(int abort)
{
    static const char *const names[] = {"allocations", "device_bytes", "streams", "events",
                                        "contexts"};
    long long before[LENGTH(names)];
    team_cycle(false);
    for (int i = 0; i < LENGTH(names); i++)
        before[i] = gpu_counter(names[i]);
    for (int i = 0; i < 3; i++)
        team_cycle(abort);
    int patience = abort ? 500 : 0; /* an abort may leave its memory to be freed afterwards */
    for (int i = 0; i < LENGTH(names); i++) {
        for (; patience && gpu_counter(names[i]) > before[i]; patience--)
            sleep_ms(10);
        if (gpu_counter(names[i]) > before[i])
            fail("%s grew from %lld to %lld", names[i], before[i], gpu_counter(names[i]));
    }
}

/* The driver's own count agrees with ncclCommMemStats. */
static void case_suspend_memory(int)
{
    const long long bare = gpu_counter("device_bytes");
    team_join(0, NULL);
    const long long full = gpu_counter("device_bytes");
    team_suspend(0);
    FOR_MEMBERS (m) {
        ncclComm_t comm = m->seats[0].comm;
        EXPECT(full - bare == (long long)comm_stat(comm, ncclStatGpuMemTotal));
        EXPECT(gpu_counter("device_bytes") - bare ==
               (long long)comm_stat(comm, ncclStatGpuMemPersist));
        EXPECT(comm_stat(comm, ncclStatGpuMemPersist) < MIB);
    }
    team_resume(0);
    EXPECT(gpu_counter("device_bytes") == full);
    team_suspend(0);
    team_leave();
    EXPECT(gpu_counter("device_bytes") == bare);
}

/* Rank 1's program has taken the memory meanwhile, and gives it back for a second try. */
static void case_resume_without_room(int)
{
    CUdeviceptr taken[64];
    int count = 0;
    team_suspend(0);
    FOR_MEMBERS (m) {
        ncclComm_t comm = m->seats[0].comm;
        const uint64_t need = comm_stat(comm, ncclStatGpuMemSuspend);
        suite.backend->select(m);
        while (m->rank == 1 && count < LENGTH(taken) &&
               cu.cuMemAlloc(&taken[count], need) == CUDA_SUCCESS)
            count++;
        RETURNS(ncclCommResume(comm), m->rank == 1 ? ncclUnhandledCudaError : ncclRemoteError);
        EXPECT(comm_stat(comm, ncclStatGpuMemSuspended) == 1);
        while (count)
            CUDA(cu.cuMemFree(taken[--count]));
    }
    team_resume(0);
    team_verify(0);
}

static ncclResult_t init_alone(ncclComm_t *comm)
{
    ncclUniqueId id;
    const ncclResult_t result = ncclGetUniqueId(&id);
    return result == ncclSuccess ? ncclCommInitRank(comm, 1, id, 0) : result;
}

static const struct driver {
    const char *name;
    const char *settings;
    const char *words; /* of the refusal; NULL if init works */
    int device;
} drivers[] = {
    {"old-driver", "TUTTI_DEVICE=auto FAKE_CUDA_VERSION=11040", "driver 11.4", 0},
    {"failing-driver", "TUTTI_DEVICE=auto FAKE_CUDA_FAIL=cuInit:0:999", "cuInit", 0},
    {"no-gpu-insisting", "TUTTI_DEVICE=gpu FAKE_CUDA_GPUS=0", "GPU", 0},
    {"no-gpu", "TUTTI_DEVICE=auto FAKE_CUDA_GPUS=0", NULL, -1},
    {"host-despite-driver", "TUTTI_DEVICE=host FAKE_CUDA_FAIL=cuInit", NULL, -1},
    {"no-context", "TUTTI_DEVICE=auto", NULL, 0},
};

static void case_driver(int index)
{
    const struct driver *driver = &drivers[index];
    ncclComm_t comm = NULL;
    int device = -2;
    const ncclResult_t result = init_alone(&comm);
    if (driver->words) {
        EXPECT(result != ncclSuccess);
        result_expect(result, result, driver->words, "init");
        return;
    }
    MUST(result);
    MUST(ncclCommCuDevice(comm, &device));
    EXPECT(device == driver->device);
    MUST(ncclCommDestroy(comm));
}

/* Rank 1 has no room. If it cannot take part, all must hear of it. */
static void case_full_gpu(int)
{
    if (crew.index == 1)
        setenv("FAKE_CUDA_MEMORY", "1", 1);
    ncclComm_t comm = NULL;
    const ncclResult_t result = ncclCommInitRank(&comm, crew.team, crew_unique_id(), crew.index);
    if (result == ncclSuccess)
        MUST(ncclCommDestroy(comm));
    else
        result_expect(result, result, "memory", "init");
    EXPECT(crew_any(result == ncclSuccess) == (result == ncclSuccess));
}

/* Only rank 1 is strict. A path that is merely absent is no fallback. */
static void case_strict(int is_broken)
{
    const ncclUniqueId id = crew_unique_id();
    ncclComm_t comm = NULL;
    if (crew.index >= crew.team)
        return;
    if (crew.index == 1)
        setenv("TUTTI_STRICT", "1", 1);
    const ncclResult_t result = ncclCommInitRank(&comm, crew.team, id, crew.index);
    if (is_broken) {
        result_expect(result, ncclUnhandledCudaError, "TUTTI_STRICT is set, and peer access",
                      "init");
        EXPECT(strstr(ncclGetLastError(NULL), "test pattern"));
        return;
    }
    MUST(result);
    MUST(ncclCommDestroy(comm));
}

static void model_add(struct test_case test, const char *settings, const char *name)
{
    test.traits |= NEEDS_MODEL | NEEDS_GPU;
    snprintf(test.settings, sizeof(test.settings), "%s", settings);
    case_add(test, "model/%s", name);
}

void model_register(void)
{
    const unsigned bare = NO_BACKEND | NEEDS_PROCESSES;
    const unsigned apart = NO_COMM | ISOLATED | NEEDS_PROCESSES | NEEDS_ONE_HOST;
    for (int i = 0; i < LENGTH(machines); i++)
        model_add((struct test_case){case_machine, i, strncmp(machines[i].name, "pairs", 5) ? 3 : 4,
                                     ISOLATED | NEEDS_ONE_HOST | machines[i].traits, "", ""},
                  machines[i].settings, machines[i].name);
    for (int i = 0; i < LENGTH(drivers); i++)
        model_add((struct test_case){case_driver, i, 1, bare | NEEDS_ONE_HOST, "", ""},
                  drivers[i].settings, drivers[i].name);
    model_add((struct test_case){case_full_gpu, 0, 3, bare, "", ""}, "", "full-gpu");
    model_add((struct test_case){case_strict, true, 3, apart, "", ""},
              "FAKE_CUDA_PEER=granted,0-2=broken", "strict-broken");
    model_add((struct test_case){case_strict, false, 3, apart, "", ""}, "FAKE_CUDA_PEER=denied",
              "strict-denied");
    model_add(
        (struct test_case){.run = case_zero_copy, .parameter = true, .traits = NEEDS_ONE_HOST}, "",
        "zero-copy");
    model_add((struct test_case){.run = case_zero_copy, .traits = NEEDS_ONE_HOST},
              "TUTTI_PROTOCOL=staged", "forced-staging");
    model_add((struct test_case){.run = case_one_launch}, "", "one-launch");
    model_add((struct test_case){.run = case_footprint, .traits = NO_COMM}, "", "footprint");
    model_add((struct test_case){.run = case_footprint, .ranks = 1, .traits = NO_COMM}, "",
              "footprint-of-one");
    model_add((struct test_case){.run = case_leaks, .traits = NO_COMM}, "",
              "destroy-leaks-nothing");
    model_add((struct test_case){.run = case_leaks, .parameter = true, .traits = NO_COMM}, "",
              "abort-leaks-nothing");
    case_add((struct test_case){case_leaks, false, 2, NEEDS_GPU | NEEDS_MODEL | NO_COMM,
                                "NCCL_RMA_EAGER_INIT=1", ""},
             "sided/returns-gpu-memory");
    const unsigned alone = NEEDS_GPU | NEEDS_MODEL | NEEDS_PROCESSES | ISOLATED;
    case_add((struct test_case){.run = case_suspend_memory, .traits = alone | NO_COMM},
             "members/suspend-frees-memory");
    case_add((struct test_case){.run = case_resume_without_room,
                                .ranks = 3,
                                .traits = alone | NEEDS_ONE_HOST,
                                .settings = "FAKE_CUDA_MEMORY=128"},
             "members/resume-without-room");
}
