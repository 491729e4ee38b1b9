/* SPDX-License-Identifier: BSD-3-Clause */
/* Registered buffers on GPU ranks of one host, which peers in other processes map. */
#include "config.h"

#include "failure.h"
#include "gpu.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

enum {
    COUNT = 1 << 17, /* of float32, which is too many to travel beside flags */
    PATIENCE = 2000, /* tries, for what happens in the background */
};

struct handles {
    void *of[MAX_RANKS];
};

static struct batch *batch_of_one(enum memory memory)
{
    struct batch *batch = batch_create();
    FOR_MEMBERS (m)
        m->memory = memory;
    batch_add(batch, (struct op){.type = ncclFloat32, .count = COUNT});
    batch_load(batch);
    return batch;
}

/* From rank 0 to rank 1, and more than their slots hold. */
static struct op large_message(void)
{
    const size_t count = (suite.backend->modelled ? 1 : 16) * COUNT + 1;
    return (struct op){
        .kind = MESSAGE, .type = ncclFloat32, .count = count, .peer = 1, .send_shift = 1};
}

static struct batch *batch_of_message(void)
{
    struct batch *batch = batch_create();
    FOR_MEMBERS (m)
        m->memory = MEMORY_PLAIN;
    batch_add(batch, large_message());
    batch_load(batch);
    return batch;
}

static struct batch *batch_of_kind(enum kind kind)
{
    return kind == MESSAGE ? batch_of_message() : batch_of_one(MEMORY_PLAIN);
}

static void arena_register(const struct member *m, struct handles *handles)
{
    MUST(ncclCommRegister(m->seats[0].comm, m->arena.memory, m->arena.size, &handles->of[m->rank]));
    EXPECT(handles->of[m->rank] != NULL);
}

static void arena_deregister(const struct member *m, struct handles *handles)
{
    MUST(ncclCommDeregister(m->seats[0].comm, handles->of[m->rank]));
    handles->of[m->rank] = NULL;
}

static struct handles team_register(void)
{
    struct handles handles = {{NULL}};
    FOR_MEMBERS (m)
        arena_register(m, &handles);
    crew_barrier();
    return handles;
}

static void team_deregister(struct handles *handles)
{
    crew_barrier();
    FOR_MEMBERS (m)
        arena_deregister(m, handles);
    crew_barrier();
}

static long long counter(const char *name)
{
    return suite.backend->modelled ? gpu_counter(name) : 0;
}

/* Checks a run on new inputs, and says whether some rank's kernels have stored data that way. */
static bool stores_much(const char *name, struct batch *batch, const struct graphs *graphs)
{
    batch->round++;
    batch_load(batch);
    const long long before = counter(name);
    crew_barrier();
    if (graphs)
        graphs_launch(graphs, 0);
    else
        batch_issue(batch, 0, batch->count);
    batch_check(batch);
    crew_barrier();
    return crew_any(counter(name) - before > COUNT / 16);
}

/* Staging stores only flags to peers, and a direct call its results. Some buffers are only read. */
static bool goes_direct(struct batch *batch, const struct graphs *graphs)
{
    const struct op *op = &batch->ops[0];
    const bool reads = op->kind == MESSAGE || op->kind == REDUCE_SCATTER ||
                       (op->kind == ALL_GATHER && op->count % 2);
    return stores_much(reads ? "peer_plain" : "peer_stores", batch, graphs);
}

/* A real GPU has no counters, so it gets time instead. */
static void await_direct(struct batch *batch, const struct graphs *graphs)
{
    for (int tries = 0; !goes_direct(batch, graphs); tries++) {
        if (!suite.backend->modelled && tries == 3)
            return;
        if (tries == PATIENCE / 10)
            give_up("calls on registered buffers go on staging");
        sleep_ms(20);
    }
}

static void await_allocations(long long most)
{
    for (int tries = 0; counter("allocations") > most && tries < PATIENCE; tries++)
        sleep_ms(10);
    if (counter("allocations") > most)
        fail("%lld mappings of a peer's memory are left", counter("allocations") - most);
}

/* A peer that goes on to register has this process map its memory, so all wait for the count. */
static long long allocations_settled(void)
{
    crew_barrier();
    const long long count = counter("allocations");
    crew_barrier();
    return count;
}

/* What the process holds with nothing registered. The first registration allocates records. */
static long long allocations_at_rest(struct batch *batch)
{
    const long long before = allocations_settled();
    struct handles handles = team_register();
    await_direct(batch, NULL);
    team_deregister(&handles);
    const long long here = (long long)suite.layout.threads * suite.layout.ranks;
    await_allocations(before + here);
    return allocations_settled();
}

static void case_kinds(int memory)
{
    struct batch *batch = batch_create();
    FOR_MEMBERS (m)
        m->memory = memory;
    for (int i = 0; i < 2 * MESSAGE; i++) {
        const enum kind kind = i % MESSAGE;
        const uint64_t dice = mix(crew.seed, (uint64_t)i);
        const bool wide = shapes[kind].wide_send || shapes[kind].wide_recv;
        if (i > 0 && dice % suite.thinning > 2)
            continue;
        batch_add(batch, (struct op){.kind = kind,
                                     .type = i < MESSAGE ? ncclFloat32 : ncclBfloat16,
                                     .op = i < MESSAGE ? ncclSum : ncclAvg,
                                     .count = count_aligned(COUNT / (wide ? 2 : 1) + dice % 999),
                                     .root = i,
                                     .in_place = i >= MESSAGE,
                                     .nulls = true,
                                     .joined = dice >> 20 & 1});
    }
    batch_load(batch);
    struct handles handles = team_register();
    await_direct(batch, NULL);
    team_deregister(&handles);
    batch_destroy(batch);
}

/* Buffers that begin and end inside a vector are used as they are, if all begin equally far in. */
static void case_ragged(int rank_shift)
{
    for (enum kind kind = 0; kind < MESSAGE; kind++) {
        const bool wide = shapes[kind].wide_send || shapes[kind].wide_recv;
        struct batch *batch = batch_create();
        FOR_MEMBERS (m)
            m->memory = MEMORY_PLAIN;
        batch_add(batch, (struct op){.kind = kind,
                                     .type = ncclBfloat16,
                                     .count = COUNT + (wide ? 8 : 3),
                                     .nulls = true,
                                     .send_shift = 1 + kind % 7,
                                     .recv_shift = 1 + kind % 7,
                                     .rank_shift = rank_shift});
        batch_load(batch);
        struct handles handles = team_register();
        if (kind == ALL_REDUCE && !rank_shift)
            await_direct(batch, NULL);
        sleep_ms(20);
        EXPECT(!goes_direct(batch, NULL) || !rank_shift);
        team_deregister(&handles);
        batch_destroy(batch);
    }
}

/* Each rank's slice begins elsewhere in a vector, and is longer than the slots of all lanes. */
static void case_odd_slices(int)
{
    for (int i = 0; i < 4; i++) {
        struct batch *batch = batch_create();
        FOR_MEMBERS (m)
            m->memory = MEMORY_PLAIN;
        batch_add(batch,
                  (struct op){.kind = i ? REDUCE_SCATTER : ALL_GATHER,
                              .type = ncclFloat32,
                              .count = (suite.backend->modelled ? 2 : 16) * COUNT + 1 + 2 * i,
                              .in_place = i == 2,
                              .send_shift = i == 3,
                              .recv_shift = i == 3 ? 2 : 0});
        batch_load(batch);
        struct handles handles = team_register();
        await_direct(batch, NULL);
        team_deregister(&handles);
        batch_destroy(batch);
    }
}

/* Two ranks have a message in the call's launch and the third has not, so their kernels differ. */
static void case_unlike_launches(int)
{
    for (size_t count = 1000; count < COUNT; count *= 3) {
        struct batch *batch = batch_create();
        batch_add(batch, (struct op){.type = ncclFloat32, .count = count});
        batch_add(batch,
                  (struct op){
                      .kind = MESSAGE, .type = ncclFloat32, .count = 1, .peer = 1, .joined = true});
        batch_load(batch);
        batch_issue(batch, 0, batch->count);
        batch_check(batch);
        batch_destroy(batch);
    }
}

/* One rank's choice sends all back to staging, and its peers let go of its memory. */
static void case_comes_and_goes(int memory)
{
    struct batch *batch = batch_of_one(memory);
    EXPECT(!goes_direct(batch, NULL));
    const long long resting = allocations_at_rest(batch);
    struct handles handles = team_register();
    await_direct(batch, NULL);
    FOR_MEMBERS (m)
        if (m->rank == 1)
            arena_deregister(m, &handles);
    EXPECT(!goes_direct(batch, NULL));
    team_deregister(&handles);
    await_allocations(resting);
    batch_destroy(batch);
}

/* The graph outlives its registrations, and their records then serve others. */
static void case_graph(int kind)
{
    struct batch *batch = batch_of_kind(kind);
    struct handles handles = team_register();
    const struct graphs graphs = graphs_capture(batch, 0, 1, false);
    await_direct(batch, &graphs);
    team_deregister(&handles);
    EXPECT(!goes_direct(batch, &graphs));
    handles = team_register();
    await_direct(batch, NULL);
    goes_direct(batch, &graphs);
    team_deregister(&handles);
    graphs_destroy(&graphs);
    batch_destroy(batch);
}

/* Registrations begin and end at random while calls are under way. */
static void case_churn(int captured)
{
    struct batch *batch = batch_of_one(MEMORY_PLAIN);
    batch_add(batch, batch->ops[0]);
    batch_add(batch, large_message());
    batch_load(batch);
    struct handles handles = team_register();
    for (uint64_t round = 0; round < 2 + 12 / suite.thinning; round++) {
        batch->round++;
        batch_load(batch);
        const struct graphs graphs =
            captured ? graphs_capture(batch, 0, batch->count, false) : (struct graphs){{NULL}};
        for (int i = 0; i < batch->count; i++) {
            if (captured)
                graphs_launch(&graphs, 0);
            else
                batch_issue(batch, i, i + 1);
            FOR_MEMBERS (m) {
                const uint64_t dice = mix(crew.seed + round, (uint64_t)i * MAX_RANKS + m->rank);
                if (dice % (2 * (uint64_t)crew.team))
                    continue;
                sleep_ms(dice >> 32 & 3);
                arena_deregister(m, &handles);
                arena_register(m, &handles);
            }
        }
        batch_check(batch);
        if (captured)
            graphs_destroy(&graphs);
    }
    team_deregister(&handles);
    batch_destroy(batch);
}

/* The next arena probably has the address of the one that is freed while it is registered. */
static void case_freed(int memory)
{
    struct batch *batch = batch_of_one(memory);
    const long long resting = allocations_at_rest(batch);
    struct handles handles = team_register();
    await_direct(batch, NULL);
    FOR_MEMBERS (m)
        arena_release(m);
    EXPECT(!goes_direct(batch, NULL));
    /* Of a plain free, the library learns at the latest when something else is registered. */
    struct handles fresh = memory == MEMORY_PLAIN ? team_register() : (struct handles){{NULL}};
    team_deregister(&fresh);
    await_allocations(resting);
    team_deregister(&handles);
    batch_destroy(batch);
}

/* As PyTorch's watchdog does it. The peer comes later, and finds an offer that was withdrawn. */
static void case_abort(int kind)
{
    struct batch *batch = batch_of_kind(kind);
    const long long resting = allocations_at_rest(batch);
    struct handles handles = team_register();
    await_direct(batch, NULL);
    batch_load(batch);
    FOR_MEMBERS (m) {
        const size_t bytes = batch->places[0][0].end;
        memcpy(m->arena.expected, m->arena.stage, bytes);
        crew_await(m->rank);
        MUST(batch_call(batch, 0, m));
        sleep_ms(100);
        while (m->rank == 1 && comm_poll(m->seats[0].comm) == ncclSuccess)
            sleep_ms(1);
        arena_deregister(m, &handles);
        EXPECT(suite.backend->busy(m));
        MUST(ncclCommAbort(m->seats[0].comm));
        m->seats[0].comm = NULL;
        crew_signal();
        crew_await(2);
        suite.backend->copy(m, m->arena.stage, m->arena.memory, bytes);
        suite.backend->wait(m);
        EXPECT(memcmp(m->arena.expected, m->arena.stage, bytes) == 0);
        await_allocations(resting);
    }
    batch_destroy(batch);
}

/* A sender dies, and its registered memory with it. The receiver comes only after that. */
static void case_sender_killed(int)
{
    struct batch *batch = batch_of_message();
    struct member *m = crew.members;
    team_register();
    await_direct(batch, NULL);
    batch->round++;
    batch_load(batch);
    if (m->rank == 0) {
        MUST(batch_call(batch, 0, m));
        sleep_ms(100);
        crew_expect_death();
        crew_signal();
        raise(SIGKILL);
    }
    crew_await(1);
    sleep_ms(200);
    expect_blame(outcome(batch, m), ncclRemoteError, 0, "killed");
    EXPECT(counter("faults") == 0);
    member_abort(m);
    batch_destroy(batch);
}

/* The sender holds its offer back until the receiver has begun, which expects a few bytes. */
static void case_message_mismatch(int)
{
    struct batch *batch = batch_of_message();
    team_register();
    await_direct(batch, NULL);
    FOR_MEMBERS (m) {
        if (m->rank == 1)
            batch->ops[0].count = 1;
        expect_blame(outcome(batch, m), ncclInvalidUsage, !m->rank, "ncclSend ncclRecv");
        crew_signal();
        crew_await(2);
        member_abort(m);
    }
    batch_destroy(batch);
}

/*
 * Of rank 1's four teams, the first is about to read rank 0's offer when it finds rank 2's count
 * wrong. It stands still until its abort, by when rank 0 has given up waiting for it, and has left.
 */
static void case_stalled_reader(int)
{
    if (suite.layout.processes > 1) {
        skip("an offer lies in wait for its receiver only within a process");
        return;
    }
    const size_t bytes = 2 * COUNT;
    struct batch *batch = batch_of_one(MEMORY_PLAIN);
    team_register();
    await_direct(batch, NULL);
    FOR_MEMBERS (m) {
        unsigned char *data = m->arena.memory;
        ncclComm_t comm = m->seats[0].comm;
        if (m->rank != 1) {
            MUST(ncclSend(data, m->rank ? 2 : bytes, ncclInt8, 1, comm, m->streams[0]));
            sleep_ms(100);
            crew_signal();
            crew_await(3);
            member_abort(m);
            crew_signal();
            continue;
        }
        crew_await(2);
        MUST(ncclGroupStart());
        MUST(ncclRecv(data, bytes, ncclInt8, 0, comm, m->streams[0]));
        MUST(ncclSend(data + bytes, bytes, ncclInt8, 1, comm, m->streams[0]));
        MUST(ncclRecv(data + 2 * bytes, bytes, ncclInt8, 1, comm, m->streams[0]));
        MUST(ncclRecv(data + 3 * bytes, 1, ncclInt8, 2, comm, m->streams[0]));
        expect_blame(outcome_await(m, ncclGroupEnd()), ncclInvalidUsage, 2, "ncclRecv");
        crew_signal();
        crew_await(5);
        sleep_ms(200);
        member_abort(m);
        EXPECT(counter("faults") == 0);
    }
    batch_destroy(batch);
}

/* Rank 0 goes on with its communicator, but must not keep the memory of one that has left. */
static void case_owner_leaves(int)
{
    struct batch *batch = batch_of_one(MEMORY_LIBRARY);
    const long long resting = allocations_at_rest(batch);
    team_register();
    await_direct(batch, NULL);
    if (crew.index == 1)
        team_leave();
    if (crew.index == 0)
        await_allocations(resting);
    crew_barrier();
    batch_destroy(batch);
}

/*
 * Rank 0 has a receive under way that ends only after its next launch. Closing a plain allocation
 * then would keep it from launching, so its peer's memory has to wait.
 */
static void case_busy_peer(int)
{
    team_join(1, NULL);
    struct batch *batch = batch_of_one(MEMORY_PLAIN);
    const long long resting = allocations_at_rest(batch);
    struct handles handles = team_register();
    await_direct(batch, NULL);
    FOR_MEMBERS (m) {
        unsigned char *word = m->arena.memory;
        if (m->rank == 0) {
            MUST(ncclRecv(word, 1, ncclInt8, 1, m->seats[0].comm, m->streams[0]));
            crew_signal();
            crew_await(2);
            EXPECT(!suite.backend->modelled || counter("allocations") > resting);
            MUST(ncclSend(word + 1, 1, ncclInt8, 0, m->seats[1].comm, m->streams[1]));
        } else {
            crew_await(1);
            arena_deregister(m, &handles);
            crew_signal();
            MUST(ncclRecv(word, 1, ncclInt8, 1, m->seats[1].comm, m->streams[0]));
            MUST(ncclSend(word, 1, ncclInt8, 0, m->seats[0].comm, m->streams[0]));
        }
        suite.backend->wait(m);
    }
    team_deregister(&handles);
    await_allocations(resting);
    batch_destroy(batch);
}

/* As under PyTorch's expandable segments, the arena lies in several mappings. */
static void case_pieces(int)
{
    const size_t piece = 2 * MIB;
    const size_t size = 3 * piece;
    struct batch *batch = batch_of_one(MEMORY_PLAIN);
    batch_add(batch, (struct op){.type = ncclFloat32, .count = 4 * COUNT});
    batch_load(batch);
    struct arena before = {0};
    CUdeviceptr base = 0;
    FOR_MEMBERS (m) {
        const CUmemAllocationProp properties = {
            CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
            .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = m->device}};
        const CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
        CUDA(cu.cuMemAddressReserve(&base, size, 0, 0, 0));
        for (size_t at = 0; at < size; at += piece) {
            CUmemGenericAllocationHandle handle;
            CUDA(cu.cuMemCreate(&handle, piece, &properties, 0));
            CUDA(cu.cuMemMap(base + at, piece, 0, handle, 0));
            CUDA(cu.cuMemRelease(handle));
        }
        CUDA(cu.cuMemSetAccess(base, size, &access, 1));
        before = m->arena;
        m->arena.memory = (unsigned char *)base;
        m->arena.size = size;
    }
    struct handles handles = team_register();
    await_direct(batch, NULL);
    team_deregister(&handles);
    FOR_MEMBERS (m) {
        m->arena = before;
        CUDA(cu.cuMemUnmap(base, size));
        CUDA(cu.cuMemAddressFree(base, size));
    }
    batch_destroy(batch);
}

/* A peer's driver refuses, or the memory is of a kind that no other process can map. */
static void case_declined(int memory)
{
    struct batch *batch = batch_of_one(memory);
    struct handles handles = team_register();
    sleep_ms(100);
    EXPECT(!goes_direct(batch, NULL));
    team_deregister(&handles);
    batch_destroy(batch);
}

/* With GPUDirect, a message between registered buffers takes no copy by a kernel. */
static void case_nic(int memory)
{
    struct batch *batch = batch_create();
    FOR_MEMBERS (m)
        m->memory = memory;
    batch_add(batch, (struct op){.kind = MESSAGE, .type = ncclFloat32, .count = COUNT, .peer = 1});
    batch_load(batch);
    const char *path = "";
    FOR_MEMBERS (m)
        MUST(tuttiCommGetPath(m->seats[0].comm, &path));
    if (crew_any(strcmp(path, "verbs, GPUDirect") == 0)) {
        EXPECT(stores_much("other_stores", batch, NULL));
        struct handles handles = team_register();
        EXPECT(!stores_much("other_stores", batch, NULL));
        team_deregister(&handles);
    } else {
        skip("the ranks do not talk through GPUDirect");
    }
    batch_destroy(batch);
}

static void case_switched_off(int)
{
    FOR_MEMBERS (m) {
        void *handle = m;
        MUST(ncclCommRegister(m->seats[0].comm, m, sizeof(*m), &handle));
        EXPECT(handle == NULL);
    }
}

static void registered_add(void (*run)(int), int parameter, int ranks, unsigned traits,
                           const char *name)
{
    const struct test_case test = {run,
                                   parameter,
                                   ranks,
                                   NEEDS_GPU | NEEDS_ONE_HOST | traits,
                                   "TUTTI_PROTOCOL=direct TUTTI_STREAM_WAITS=0",
                                   ""};
    case_add(test, "registered/%s%s", name, parameter == MEMORY_LIBRARY ? "-ncclMemAlloc" : "");
}

void registered_register(void)
{
    for (int memory = MEMORY_PLAIN; memory <= MEMORY_LIBRARY; memory++) {
        registered_add(case_kinds, memory, 0, 0, "kinds");
        registered_add(case_comes_and_goes, memory, 3, NEEDS_PROCESSES, "comes-and-goes");
        registered_add(case_freed, memory, 2, NEEDS_PROCESSES, "freed");
    }
    registered_add(case_graph, 0, 2, NEEDS_PROCESSES, "graph");
    registered_add(case_graph, MESSAGE, 2, NEEDS_PROCESSES, "graph-message");
    registered_add(case_message_mismatch, 0, 2, NEEDS_PROCESSES, "message-mismatch");
    registered_add(case_abort, MESSAGE, 2, NEEDS_THREADS, "abort-message");
    case_add((struct test_case){case_unlike_launches, 0, 3, NEEDS_GPU | NEEDS_ONE_HOST,
                                "TUTTI_PROTOCOL=twostep", ""},
             "protocol/unlike-launches");
    registered_add(case_odd_slices, 0, 3, 0, "odd-slices");
    registered_add(case_ragged, 0, 3, 0, "ragged");
    registered_add(case_ragged, 2, 3, 0, "ragged-unequally");
    case_add((struct test_case){case_sender_killed, 0, 2,
                                NEEDS_GPU | NEEDS_ONE_HOST | NEEDS_PROCESSES | FATAL,
                                "TUTTI_STREAM_WAITS=0", ""},
             "fatal/registered-sender-killed");
    registered_add(case_churn, 0, 3, NEEDS_PROCESSES, "churn");
    registered_add(case_churn, -1, 2, NEEDS_PROCESSES, "churn-in-graphs");
    registered_add(case_abort, 0, 2, NEEDS_PROCESSES, "abort");
    registered_add(case_owner_leaves, 0, 2, NEEDS_PROCESSES | NEEDS_MODEL, "owner-leaves");
    /* It needs an exact count, which memory that earlier cases are still freeing would spoil. */
    registered_add(case_busy_peer, 0, 2, NEEDS_PROCESSES | ISOLATED, "busy-peer");
    registered_add(case_pieces, 0, 2, NEEDS_PROCESSES, "pieces");
    registered_add(case_declined, MEMORY_POOL, 2, NEEDS_PROCESSES, "pool");
    case_add(
        (struct test_case){case_declined, MEMORY_PLAIN, 2,
                           NEEDS_GPU | NEEDS_MODEL | NEEDS_ONE_HOST | NEEDS_PROCESSES | ISOLATED,
                           "TUTTI_PROTOCOL=direct FAKE_CUDA_FAIL=cuIpcOpenMemHandle", ""},
        "registered/refused");
    case_add((struct test_case){case_stalled_reader, 0, 3,
                                NEEDS_GPU | NEEDS_MODEL | NEEDS_ONE_HOST | NEEDS_THREADS | FATAL,
                                "TUTTI_PROTOCOL=direct NCCL_MAX_CTAS=1", ""},
             "registered/stalled-reader");
    case_add((struct test_case){case_nic, MEMORY_LIBRARY, 2,
                                NEEDS_GPU | NEEDS_MODEL | NEEDS_ISLANDS, "", ""},
             "registered/gpudirect");
    case_add((struct test_case){case_switched_off, 0, 1, 0, "NCCL_LOCAL_REGISTER=0", ""},
             "registered/off");
}
