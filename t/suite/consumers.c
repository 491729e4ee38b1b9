/* SPDX-License-Identifier: BSD-3-Clause */
/* The calls that vLLM, XGBoost and llama.cpp make, in their order and with their habits. */
#include "config.h"

#include "failure.h"
#if HAVE_CUDA
#include "gpu.h"
#endif

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

enum {
    HIDDEN = 4096 /* elements for each token */
};

/* Lookups by name, with ctypes. It takes the version apart as five digits. */
static void vllm_load(void)
{
    static const char *const names[] = {"ncclGetErrorString",
                                        "ncclGetVersion",
                                        "ncclGetUniqueId",
                                        "ncclCommInitRank",
                                        "ncclCommDestroy",
                                        "ncclAllReduce",
                                        "ncclReduce",
                                        "ncclAllGather",
                                        "ncclReduceScatter",
                                        "ncclBroadcast",
                                        "ncclSend",
                                        "ncclRecv",
                                        "ncclGroupStart",
                                        "ncclGroupEnd",
                                        "ncclCommWindowRegister",
                                        "ncclCommWindowDeregister"};
    int version = 0;
    void *library = dlopen("libnccl.so.2", RTLD_NOW);
    for (int i = 0; i < LENGTH(names); i++)
        EXPECT(library && dlsym(library, names[i]));
    MUST(ncclGetVersion(&version));
    EXPECT(version >= 22700 && version <= 99999);
}

/* A graph for each batch size, largest first. A host rank has to make the calls as they are. */
static void vllm_decode(size_t tokens)
{
    struct batch *batch = batch_create();
    for (int layer = 0; layer < 4; layer++)
        batch_add(batch, (struct op){.type = ncclBfloat16, .count = tokens * HIDDEN});
    batch_add(batch, (struct op){.kind = ALL_GATHER, .type = ncclBfloat16, .count = tokens * 500});
#if HAVE_CUDA
    if (!crew_any(!suite.backend->gpu)) {
        graphs_exercise(batch);
        return;
    }
#endif
    batch_finish(batch);
}

/* Ranks hold different numbers of tokens, some none, so each is the root of a call in a group. */
static void vllm_prefill(void)
{
    struct batch *batch = batch_create();
    for (int i = 0; i < 2 * crew.team; i++)
        batch_add(batch, (struct op){.kind = i < crew.team ? BROADCAST : REDUCE,
                                     .type = ncclBfloat16,
                                     .count = (size_t)(i % crew.team * 5 % 7) * HIDDEN,
                                     .root = i,
                                     .joined = i % crew.team});
    batch_add(batch, (struct op){.kind = REDUCE_SCATTER, .type = ncclBfloat16, .count = HIDDEN});
    for (int stage = 0; stage + 1 < crew.team; stage++)
        batch_add(batch, (struct op){.kind = MESSAGE,
                                     .type = ncclBfloat16,
                                     .count = (size_t)9 * HIDDEN,
                                     .root = stage,
                                     .peer = stage + 1,
                                     .seat = 1});
    batch_add(batch, (struct op){.kind = BROADCAST,
                                 .type = ncclInt64,
                                 .count = 9,
                                 .root = crew.team - 1,
                                 .in_place = true,
                                 .nulls = true,
                                 .seat = 1});
    batch_finish(batch);
}

/* One communicator for tensor parallelism and one for the pipeline, each warmed by a float. */
static void case_vllm(int)
{
    ncclWindow_t window = NULL;
    vllm_load();
    for (int seat = 0; seat < SEATS; seat++) {
        team_join(seat, NULL);
        struct batch *batch = batch_create();
        batch_add(batch, (struct op){.type = ncclFloat32, .count = 1, .seat = seat});
        batch_finish(batch);
    }
    crew_barrier();
    FOR_MEMBERS (m)
        m->memory = MEMORY_LIBRARY;
    vllm_decode(32);
    crew_barrier();
    FOR_MEMBERS (m)
        MUST(ncclCommWindowRegister(m->seats[0].comm, m->arena.memory, m->arena.size, &window,
                                    NCCL_WIN_COLL_SYMMETRIC));
    vllm_decode(8);
    vllm_prefill();
    vllm_decode(1);
    crew_barrier();
    FOR_MEMBERS (m)
        MUST(ncclCommWindowDeregister(m->seats[0].comm, window));
}

/* The suite is linked to the library, so only a copy could be unloaded. */
static void *library_load_copy(void)
{
    Dl_info library;
    char path[64];
    dladdr(dlsym(RTLD_DEFAULT, "tuttiGetVersion"), &library);
    const int from = open(library.dli_fname, O_RDONLY);
    const int to = memfd_create("copy", 0);
    while (sendfile(to, from, NULL, 16 * MIB) > 0)
        continue;
    snprintf(path, sizeof(path), "/proc/self/fd/%d", to);
    void *copy = dlopen(path, RTLD_LAZY);
    if (!copy)
        give_up("cannot load a copy of %s: %s", library.dli_fname, dlerror());
    close(from);
    close(to);
    return copy;
}

/* The copy's listening thread must still be there to serve its id. */
static void case_dlclose(int)
{
    ncclUniqueId id = {0};
    if (crew.index == 0) {
        void *copy = library_load_copy();
        typeof(&ncclGetUniqueId) make_id = (typeof(make_id))dlsym(copy, "ncclGetUniqueId");
        EXPECT(make_id != ncclGetUniqueId);
        MUST(make_id(&id));
        EXPECT(dlclose(copy) == 0);
    }
    crew_share(&id, sizeof(id));
    FOR_MEMBERS (m) {
        m->seats[0] = seat_among(m->rank, crew.team, false);
        MUST(ncclCommInitRank(&m->seats[0].comm, crew.team, id, m->rank));
    }
    batch_exercise(0);
}

/* clang-format off */
#define XGBOOST_CALLS(X) \
    X(AllReduce) X(Broadcast) X(AllGather) X(Send) X(Recv) X(CommInitRank) X(CommInitRankConfig) \
    X(CommFinalize) X(CommDestroy) X(CommAbort) X(CommGetAsyncError) X(GetUniqueId) X(GetVersion) \
    X(GetErrorString) X(GroupStart) X(GroupEnd)
/* clang-format on */
#define XGBOOST_MEMBER(name) typeof(nccl##name) *(name);
#define XGBOOST_BIND(name)                                            \
    *(void **)&booster->name = dlsym(booster->library, "nccl" #name); \
    EXPECT(booster->name && booster->name != nccl##name);

struct booster {
    XGBOOST_CALLS(XGBOOST_MEMBER)
    void *library;
    ncclComm_t comm;
    const struct member *member;
    struct batch *batch;
    int first; /* the operations for the worker */
    int end;
    ncclResult_t result;
};

static ncclResult_t booster_await(const struct booster *booster)
{
    ncclResult_t state = ncclInProgress;
    for (ncclResult_t result; state == ncclInProgress; sleep_ms(state == ncclInProgress)) {
        if ((result = booster->CommGetAsyncError(booster->comm, &state)))
            return result;
    }
    return state;
}

static void booster_open(struct booster *booster)
{
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    ncclUniqueId id = {0};
    int version = 0;
    booster->library = library_load_copy();
    XGBOOST_CALLS(XGBOOST_BIND)
    MUST(booster->GetVersion(&version));
    EXPECT(version / 100 % 100 >= 23);
    if (crew.index == 0)
        MUST(booster->GetUniqueId(&id));
    crew_share(&id, sizeof(id));
    config.blocking = 0;
    FOR_MEMBERS (m) {
        booster->member = m;
        m->seats[0] = seat_among(m->rank, crew.team, false);
        suite.backend->select(m);
        RETURNS(booster->CommInitRankConfig(&booster->comm, crew.team, id, m->rank, &config),
                ncclInProgress);
        MUST(booster_await(booster));
    }
}

static ncclResult_t booster_call(const struct booster *booster, int index)
{
    const struct op *op = &booster->batch->ops[index];
    const struct member *m = booster->member;
    const unsigned char *send = m->arena.memory + booster->batch->places[0][index].send;
    unsigned char *recv = m->arena.memory + booster->batch->places[0][index].recv;
#define BOOSTER_CALL(name, ...) booster->name(__VA_ARGS__, booster->comm, m->streams[0])
    if (op->kind == ALL_REDUCE)
        return BOOSTER_CALL(AllReduce, send, recv, op->count, op->type, op->op);
    if (op->kind == ALL_GATHER)
        return BOOSTER_CALL(AllGather, send, recv, op->count, op->type);
    if (op->kind == BROADCAST)
        return BOOSTER_CALL(Broadcast, send, recv, op->count, op->type, op->root);
    if (m->rank == op->root)
        return BOOSTER_CALL(Send, send, op->count, op->type, op->peer);
    return m->rank == op->peer ? BOOSTER_CALL(Recv, recv, op->count, op->type, op->root)
                               : ncclSuccess;
}

/* A thread of its pool, which has selected no device, makes the calls and waits for them. */
static void *booster_work(void *argument)
{
    struct booster *booster = argument;
    const bool grouped = booster->end - booster->first > 1;
    ncclResult_t result = booster_await(booster);
    if (!result && grouped)
        result = booster->GroupStart();
    for (int i = booster->first; i < booster->end && !result; i++)
        result = booster_call(booster, i);
    if (!result && grouped)
        result = booster->GroupEnd();
    suite.backend->wait(booster->member);
    booster->result = result ? result : booster_await(booster);
    return NULL;
}

static pthread_t booster_submit(struct booster *booster, int first)
{
    booster->first = first;
    for (booster->end = first + 1;
         booster->end < booster->batch->count && booster->batch->ops[booster->end].joined;)
        booster->end++;
    doing("waiting for a worker with operation %d", first);
    return thread_start(booster_work, booster);
}

/* Sketches of different lengths travel as broadcasts or round a ring, and histograms as sums. */
static void booster_load(struct booster *booster)
{
    struct batch *batch = booster->batch = batch_create();
    batch_add(batch, (struct op){.type = ncclInt64, .count = 50001, .in_place = true});
    batch_add(batch, (struct op){.type = ncclFloat64, .op = ncclMax, .count = 2, .in_place = true});
    batch_add(batch, (struct op){.kind = BROADCAST, .count = 131, .in_place = true});
    batch_add(batch, (struct op){.kind = ALL_GATHER, .count = 72, .in_place = true});
    for (int i = 0; i < 2 * crew.team; i++)
        batch_add(batch, (struct op){.kind = i < crew.team ? BROADCAST : MESSAGE,
                                     .count = (size_t)i * 7001,
                                     .root = i % crew.team,
                                     .peer = (i + 1) % crew.team,
                                     .joined = i % crew.team});
    batch_load(batch);
}

static void booster_train(struct booster *booster)
{
    for (int first = 0; first < booster->batch->count; first = booster->end) {
        pthread_join(booster_submit(booster, first), NULL);
        MUST(booster->result);
    }
    batch_check(booster->batch);
    const ncclResult_t finalized = booster->CommFinalize(booster->comm);
    EXPECT(finalized == ncclSuccess || finalized == ncclInProgress);
    MUST(booster_await(booster));
    MUST(booster->CommDestroy(booster->comm));
}

/* Rank 0's worker waits for the others in vain, and goes on to poll a handle that is gone. */
static void booster_time_out(struct booster *booster)
{
    const bool alone = crew.index == 0;
    const pthread_t worker = alone ? booster_submit(booster, 0) : pthread_self();
    crew_await(!alone);
    sleep_ms(alone ? 50 : 0);
    MUST(booster->CommAbort(booster->comm));
    if (alone) {
        pthread_join(worker, NULL);
        EXPECT(booster->result != ncclSuccess);
        crew_signal();
    }
}

/* A training that times out, and then one that finishes. Each loads and unloads the library. */
static void case_xgboost(int)
{
    for (int finishes = 0; finishes < 2; finishes++) {
        struct booster booster = {0};
        booster_open(&booster);
        booster_load(&booster);
        if (crew.count)
            (finishes ? booster_train : booster_time_out)(&booster);
        batch_destroy(booster.batch);
        EXPECT(dlclose(booster.library) == 0);
        crew_barrier();
    }
}

/* One thread groups a sum for each device: floats for a token, and bfloat16 for a prompt. */
static void case_llama(int)
{
    ncclComm_t comms[MAX_RANKS];
    int devices[MAX_RANKS];
    FOR_MEMBERS (m)
        devices[m->rank] = suite.backend->gpu ? m->device : m->rank;
    MUST(ncclCommInitAll(comms, crew.team, devices));
    FOR_MEMBERS (m) {
        m->seats[0] = seat_among(m->rank, crew.team, false);
        m->seats[0].comm = comms[m->rank];
    }
    struct batch *batch = batch_create();
    for (int i = 0; i < 24; i++)
        batch_add(batch, (struct op){.type = i < 2 ? ncclBfloat16 : ncclFloat32,
                                     .count = (size_t)(i < 2 ? 64 : 1) * HIDDEN,
                                     .in_place = true});
    batch_load(batch);
    batch_issue(batch, 0, batch->count);
    /* The communicators go one after another, with the last sums perhaps still running. */
    team_leave();
    for (int rank = 0; rank < crew.team; rank++)
        crew.members[rank].seats[0] = seat_among(rank, crew.team, false);
    batch_check(batch);
    batch_destroy(batch);
}

void consumers_register(void)
{
    case_add((struct test_case){.run = case_vllm, .traits = NO_COMM | NEEDS_PROCESSES},
             "consumers/vllm");
    case_add((struct test_case){.run = case_xgboost,
                                .ranks = 3,
                                .traits = NO_COMM | ISOLATED | NEEDS_PROCESSES},
             "consumers/xgboost");
    case_add((struct test_case){.run = case_dlclose,
                                .ranks = 2,
                                .traits = NO_COMM | ISOLATED | NEEDS_HOST | NEEDS_THREADS},
             "members/dlclose");
    case_add((struct test_case){.run = case_llama, .traits = NO_COMM | NEEDS_SOLO},
             "consumers/llama.cpp");
}
