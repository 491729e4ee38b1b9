/* SPDX-License-Identifier: BSD-3-Clause */
/* Loads a libnccl and makes the calls of a benchmark. */
#include "config.h"

#include "cmd/bench/library.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cmd/bench/data.h"
#include "cmd/command.h"

/* clang-format off */
#define REQUIRED_CALLS(X)    \
    X(ncclGetVersion)        \
    X(ncclGetErrorString)    \
    X(ncclGetUniqueId)       \
    X(ncclCommInitRank)      \
    X(ncclCommDestroy)       \
    X(ncclCommGetAsyncError) \
    X(ncclGroupStart)        \
    X(ncclGroupEnd)          \
    X(ncclAllReduce)         \
    X(ncclReduce)            \
    X(ncclBroadcast)         \
    X(ncclAllGather)         \
    X(ncclReduceScatter)     \
    X(ncclSend)              \
    X(ncclRecv)

#define REGISTERING_CALLS(X)  \
    X(ncclMemAlloc)           \
    X(ncclMemFree)            \
    X(ncclCommRegister)       \
    X(ncclCommDeregister)     \
    X(ncclCommWindowRegister) \
    X(ncclCommWindowDeregister)
/* clang-format on */

#define MEMBER(name) typeof(name) *(name);
#define BIND(name) command_look_up(handle, #name, (void *)&api.name);
#define REQUIRE(name)                                       \
    if (!command_look_up(handle, #name, (void *)&api.name)) \
        command_die("%s is no libnccl: it lacks %s", file, #name);
#define CHECK(rank, call, ...) check(rank, #call, api.call(__VA_ARGS__))

static struct {
    REQUIRED_CALLS(MEMBER)

    /* Each of these may be absent. */
    MEMBER(ncclGetLastError)
    REGISTERING_CALLS(MEMBER)
    MEMBER(ncclCommSplit)
    MEMBER(ncclRedOpCreatePreMulSum)
    MEMBER(ncclRedOpDestroy)
    typeof(ncclAllGather) *ncclAlltoAll;
    typeof(ncclBroadcast) *ncclGather;
    typeof(ncclBroadcast) *ncclScatter;
    const char *(*tuttiGetVersion)(void);
    ncclResult_t (*tuttiCommGetPath)(ncclComm_t, const char **);
} api;

static char served_by[PATH_MAX];

void bench_library_load(const char *file)
{
    void *handle = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        command_die("cannot load the library: %s", dlerror());
    REQUIRED_CALLS(REQUIRE)
    BIND(ncclGetLastError)
    REGISTERING_CALLS(BIND)
    BIND(ncclCommSplit)
    BIND(ncclRedOpCreatePreMulSum)
    BIND(ncclRedOpDestroy)
    BIND(ncclAlltoAll)
    BIND(ncclGather)
    BIND(ncclScatter)
    BIND(tuttiGetVersion)
    BIND(tuttiCommGetPath)
    Dl_info info;
    if (!dladdr(dlsym(handle, "ncclAllReduce"), &info) || !realpath(info.dli_fname, served_by))
        command_die("cannot tell which file serves %s", file);
}

static void check(int rank, const char *call, ncclResult_t result)
{
    if (result == ncclSuccess)
        return;
    const char *detail = api.ncclGetLastError ? api.ncclGetLastError(NULL) : NULL;
    const bool detailed = detail && *detail;
    command_die("rank %d: %s gave error %d, %s%s%s", rank, call, (int)result,
                api.ncclGetErrorString(result), detailed ? ": " : "", detailed ? detail : "");
}

void bench_library_identify(ncclComm_t comm, struct bench_identity *identity)
{
    const char *path = "";
    if (api.tuttiCommGetPath)
        CHECK(0, tuttiCommGetPath, comm, &path);
    CHECK(0, ncclGetVersion, &identity->nccl_version);
    snprintf(identity->file, sizeof(identity->file), "%s", served_by);
    snprintf(identity->path, sizeof(identity->path), "%s", path);
    snprintf(identity->tutti_version, sizeof(identity->tutti_version), "%s",
             api.tuttiGetVersion ? api.tuttiGetVersion() : "");
}

void bench_library_make_id(ncclUniqueId *id)
{
    CHECK(0, ncclGetUniqueId, id);
}

ncclComm_t bench_library_join(const ncclUniqueId *id, int ranks, int rank)
{
    ncclComm_t comm = NULL;
    CHECK(rank, ncclCommInitRank, &comm, ranks, *id, rank);
    return comm;
}

bool bench_library_can_split(void)
{
    return api.ncclCommSplit;
}

ncclComm_t bench_library_split(ncclComm_t parent, int rank)
{
    ncclComm_t child = NULL;
    CHECK(rank, ncclCommSplit, parent, 0, rank, &child, NULL);
    return child;
}

void bench_library_leave(ncclComm_t comm, int rank)
{
    CHECK(rank, ncclCommDestroy, comm);
}

void bench_library_check_health(ncclComm_t comm, int rank)
{
    ncclResult_t state = ncclSuccess;
    CHECK(rank, ncclCommGetAsyncError, comm, &state);
    check(rank, "the communicator", state);
}

void *bench_library_register(const struct bench_call *call, enum bench_registration kind,
                             char **buffer, size_t bytes)
{
    const bool window = kind == BENCH_REGISTERED_WINDOW;
    ncclWindow_t win = NULL;
    void *handle = NULL;
    if (window ? !api.ncclCommWindowRegister : !api.ncclCommRegister)
        command_die("%s is too old for --register %s", served_by, bench_registration_names[kind]);
    if (kind != BENCH_REGISTERED_PLAIN)
        CHECK(call->rank, ncclMemAlloc, (void **)buffer, bytes);
    if (window)
        CHECK(call->rank, ncclCommWindowRegister, call->comm, *buffer, bytes, &win,
              NCCL_WIN_COLL_SYMMETRIC);
    else
        CHECK(call->rank, ncclCommRegister, call->comm, *buffer, bytes, &handle);
    return window ? win : handle;
}

void bench_library_deregister(const struct bench_call *call, enum bench_registration kind,
                              char *buffer, void *handle)
{
    if (kind == BENCH_REGISTERED_WINDOW)
        CHECK(call->rank, ncclCommWindowDeregister, call->comm, handle);
    else
        CHECK(call->rank, ncclCommDeregister, call->comm, handle);
    if (kind != BENCH_REGISTERED_PLAIN)
        CHECK(call->rank, ncclMemFree, buffer);
}

void bench_library_prepare(struct bench_call *call)
{
    const struct bench_point *point = call->point;
    call->op = (ncclRedOp_t)point->op;
    if (point->op != TUTTI_PREMULSUM)
        return;
    if (!api.ncclRedOpCreatePreMulSum)
        command_die("%s is too old for --op premulsum", served_by);
    uint64_t scalar = bench_data_scalar(point->type, call->rank);
    CHECK(call->rank, ncclRedOpCreatePreMulSum, &call->op, &scalar, (ncclDataType_t)point->type,
          ncclScalarHostImmediate, call->comm);
}

void bench_library_finish(struct bench_call *call)
{
    if (call->point->op == TUTTI_PREMULSUM)
        CHECK(call->rank, ncclRedOpDestroy, call->op, call->comm);
}

/* These two move the call's buffer on, if it has a block for each rank. */
static void send_block(struct bench_call *call, int peer)
{
    const struct bench_point *point = call->point;
    const size_t count = bench_point_piece(point, call->rank, peer);
    CHECK(call->rank, ncclSend, call->input, count, (ncclDataType_t)point->type, peer, call->comm,
          call->stream);
    call->input += bench_point_has(point, BENCH_SPLITS) ? count * tutti_type_size(point->type) : 0;
}

static void receive_block(struct bench_call *call, int peer)
{
    const struct bench_point *point = call->point;
    const size_t count = bench_point_piece(point, peer, call->rank);
    CHECK(call->rank, ncclRecv, call->output, count, (ncclDataType_t)point->type, peer, call->comm,
          call->stream);
    call->output += bench_point_has(point, BENCH_JOINS) ? count * tutti_type_size(point->type) : 0;
}

/* Whether a block goes from one rank to another. */
static bool flows(const struct bench_point *point, int from, int to)
{
    return (!bench_point_has(point, BENCH_FROM_ROOT) || from == point->root) &&
           (!bench_point_has(point, BENCH_TO_ROOT) || to == point->root);
}

/* The ring, a ragged all-to-all, and the collectives that NCCL before 2.28 leaves to its users. */
static void call_in_pairs(const struct bench_call *whole)
{
    struct bench_call rest = *whole;
    struct bench_call *call = &rest;
    const struct bench_point *point = call->point;
    const int rank = call->rank;
    check(rank, "ncclGroupStart", api.ncclGroupStart());
    if (point->collective == BENCH_SENDRECV) {
        send_block(call, (rank + 1) % point->ranks);
        receive_block(call, (rank + point->ranks - 1) % point->ranks);
    } else {
        for (int peer = 0; peer < point->ranks; peer++) {
            if (flows(point, rank, peer))
                send_block(call, peer);
            if (flows(point, peer, rank))
                receive_block(call, peer);
        }
    }
    check(rank, "ncclGroupEnd", api.ncclGroupEnd());
}

#define CALL(name, ...)                                                                       \
    CHECK(call->rank, name, call->input, call->output, point->count, __VA_ARGS__, call->comm, \
          call->stream)

static void call_once(const struct bench_call *call)
{
    const struct bench_point *point = call->point;
    const enum bench_collective collective = point->collective;
    const ncclDataType_t type = (ncclDataType_t)point->type;
    const ncclRedOp_t op = call->op;
    if (collective == BENCH_ALL_REDUCE)
        CALL(ncclAllReduce, type, op);
    else if (collective == BENCH_REDUCE)
        CALL(ncclReduce, type, op, point->root);
    else if (collective == BENCH_BROADCAST)
        CALL(ncclBroadcast, type, point->root);
    else if (collective == BENCH_ALL_GATHER)
        CALL(ncclAllGather, type);
    else if (collective == BENCH_REDUCE_SCATTER)
        CALL(ncclReduceScatter, type, op);
    else if (collective == BENCH_ALLTOALL && api.ncclAlltoAll && !point->ragged)
        CALL(ncclAlltoAll, type);
    else if (collective == BENCH_GATHER && api.ncclGather)
        CALL(ncclGather, type, point->root);
    else if (collective == BENCH_SCATTER && api.ncclScatter)
        CALL(ncclScatter, type, point->root);
    else
        call_in_pairs(call);
}

void bench_library_call(const struct bench_call *call)
{
    const struct bench_point *point = call->point;
    if (!point->group) {
        call_once(call);
        return;
    }
    const size_t stride = bench_point_stride(point);
    struct bench_call member = *call;
    check(call->rank, "ncclGroupStart", api.ncclGroupStart());
    for (unsigned i = 0; i < point->group; i++, member.input += stride, member.output += stride)
        call_once(&member);
    check(call->rank, "ncclGroupEnd", api.ncclGroupEnd());
}
