/* SPDX-License-Identifier: BSD-3-Clause */
/* What each kind of operation reads and must write, and the library call that does it. */
#include "config.h"

#include "batch.h"

#include <stdio.h>
#include <string.h>

/*
 * Data repeats after this many elements, so that large buffers cost little to predict. As it is a
 * prime, data that is misplaced by a chunk, a slot or a slice still shows.
 */
enum {
    PERIOD = 1021
};

enum {
    GUARD = 64,
    ALIGNMENT = 32
};

const struct shape shapes[KINDS] = {
    [ALL_REDUCE] = {.name = "allreduce"},
    [REDUCE] = {.name = "reduce", .root_receives = true},
    [REDUCE_SCATTER] = {.name = "reducescatter", .wide_send = true},
    [ALL_GATHER] = {.name = "allgather", .wide_recv = true},
    [BROADCAST] = {.name = "broadcast", .root_sends = true},
    [BCAST] = {.name = "bcast", .root_sends = true},
    [ALL_TO_ALL] = {.name = "alltoall", .wide_send = true, .wide_recv = true},
    [GATHER] = {.name = "gather", .wide_recv = true, .root_receives = true},
    [SCATTER] = {.name = "scatter", .wide_send = true, .root_sends = true},
    [MESSAGE] = {.name = "sendrecv", .root_sends = true},
};

void element_store(void *to, uint64_t bits, size_t size)
{
    const union {
        uint8_t byte;
        uint16_t half;
        uint32_t word;
    } narrow[] = {{.byte = (uint8_t)bits}, {.half = (uint16_t)bits}, {.word = (uint32_t)bits}};
    memcpy(to, size == 8 ? (const void *)&bits : &narrow[size / 2], size);
}

bool op_sends(const struct op *op, const struct seat *seat)
{
    return !shapes[op->kind].root_sends || seat->rank == op->root % seat->size;
}

bool op_receives(const struct op *op, const struct seat *seat)
{
    if (op->kind == MESSAGE)
        return seat->rank == op->peer % seat->size;
    return !shapes[op->kind].root_receives || seat->rank == op->root % seat->size;
}

uint64_t op_scalar(const struct op *op, uint64_t round, int rank)
{
    return reference_scalar(op->type, op->seed + (op->device_scalar ? round : 0), rank);
}

static uint64_t op_reduced(const struct op *op, uint64_t seed, const uint64_t *scalars,
                           const int *hosts, int ranks, size_t index)
{
    uint64_t inputs[MAX_RANKS];
    uint64_t result = 0;
    for (int pass = 0; pass <= op->repeats; pass++) {
        for (int r = 0; r < ranks; r++)
            inputs[r] = pass ? result : reference_input(op->type, seed, r, index);
        result = reference_reduce(op->type, op->op, inputs, scalars, hosts, ranks);
    }
    return result;
}

void op_pattern(const struct op *op, uint64_t round, int source, const struct seat *seat,
                size_t start, size_t count, unsigned char *to)
{
    const size_t size = types[op->type].size;
    const uint64_t seed = op->seed + round;
    uint64_t scalars[MAX_RANKS];
    int hosts[MAX_RANKS];
    for (int r = 0; r < seat->size; r++) {
        scalars[r] = op_scalar(op, round, r);
        hosts[r] = layout_host(seat->ranks[r]);
    }
    for (size_t i = 0; i < count && i < PERIOD; i++) {
        const size_t index = (start + i) % PERIOD;
        element_store(to + i * size,
                      source == REDUCED ? op_reduced(op, seed, scalars, hosts, seat->size, index)
                                        : reference_input(op->type, seed, source, index),
                      size);
    }
    for (size_t done = PERIOD; done < count; done *= 2)
        memcpy(to + done * size, to, (done < count - done ? done : count - done) * size);
}

/* Takes room for a buffer, and the guard bytes on either side of it. */
static size_t place_take(struct place *place, size_t shift, size_t bytes)
{
    const size_t start = place->end + GUARD + shift % ALIGNMENT;
    place->end = (start + bytes + GUARD + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    return start;
}

struct place op_place(const struct op *op, const struct seat *seat, size_t start)
{
    struct place place = {.end = start};
    if (!seat->size)
        return place;
    const struct shape *shape = &shapes[op->kind];
    const size_t size = types[op->type].size;
    const size_t part = op->count * size;
    const size_t whole = part * (size_t)seat->size;
    const size_t mine = part * (size_t)seat->rank;
    const size_t skew = (size_t)seat->rank * op->rank_shift;
    const size_t send_shift = (op->send_shift + skew) * size;
    const size_t recv_shift = (op->recv_shift + skew) * size;
    if (op->in_place) {
        const size_t base =
            place_take(&place, send_shift, shape->wide_send || shape->wide_recv ? whole : part);
        place.send = base + (shape->wide_recv ? mine : 0);
        place.recv = base + (shape->wide_send ? mine : 0);
    } else {
        if (op->kind != MESSAGE || op_sends(op, seat))
            place.send = place_take(&place, send_shift, shape->wide_send ? whole : part);
        if (op->kind != MESSAGE || op_receives(op, seat))
            place.recv = place_take(&place, recv_shift, shape->wide_recv ? whole : part);
    }
    if (op->device_scalar)
        place.scalar = place_take(&place, 0, size);
    return place;
}

void op_write_inputs(const struct op *op, uint64_t round, const struct seat *seat,
                     const struct place *place, unsigned char *arena)
{
    const size_t count = op->count * (shapes[op->kind].wide_send ? (size_t)seat->size : 1);
    if (op_sends(op, seat)) {
        /* An input's guards are like no others, or a copy that overran both would not show. */
        unsigned char *send = arena + place->send;
        memset(send - GUARD, 1 + seat->rank, GUARD);
        memset(send + count * types[op->type].size, 1 + seat->rank, GUARD);
        op_pattern(op, round, seat->rank, seat, 0, count, send);
    }
    if (op->device_scalar)
        element_store(arena + place->scalar, op_scalar(op, round, seat->rank),
                      types[op->type].size);
}

void op_write_outputs(const struct op *op, uint64_t round, const struct seat *seat,
                      const struct place *place, unsigned char *arena)
{
    if (!op_receives(op, seat))
        return;
    if (op->blocks) {
        uneven_write_outputs(op, round, seat, arena + place->recv);
        return;
    }
    const struct shape *shape = &shapes[op->kind];
    const size_t start = shape->wide_send ? op->count * (size_t)seat->rank : 0;
    const int only = op->kind < REDUCTIONS ? REDUCED : op->root % seat->size;
    for (int part = 0; part < (shape->wide_recv ? seat->size : 1); part++)
        op_pattern(op, round, shape->wide_recv ? part : only, seat, start, op->count,
                   arena + place->recv + (size_t)part * op->count * types[op->type].size);
}

const char *op_describe(const struct op *op, int ranks)
{
    static thread_local char text[200];
    snprintf(text, sizeof(text),
             "%s of %s%zu %s, %s%s, %d ranks, root %d, peer %d%s%s%s, shifts %u/%u/%u, "
             "seat %d, stream %d, repeats %d",
             shapes[op->kind].name, op->blocks ? "up to " : "", op->count, types[op->type].name,
             op->kind < REDUCTIONS ? operator_names[op->op] : "moved",
             op->device_scalar ? " by a device scalar" : "", ranks, op->root % ranks,
             op->peer % ranks, op->in_place ? ", in place" : "", op->nulls ? ", nulls" : "",
             op->joined ? ", grouped" : "", op->send_shift, op->recv_shift, op->rank_shift,
             op->seat, op->stream, op->repeats);
    return text;
}

static ncclResult_t op_call_config(const struct op *op, const void *send, void *recv,
                                   ncclRedOp_t reduction, const struct seat *seat,
                                   cudaStream_t stream)
{
#define CALL(name, ...) \
    nccl##name##Config(send, recv, op->count, __VA_ARGS__, seat->comm, stream, op->config)
    const int root = op->root % seat->size;
    switch (op->kind) {
    case ALL_REDUCE:
        return CALL(AllReduce, op->type, reduction);
    case REDUCE:
        return CALL(Reduce, op->type, reduction, root);
    case REDUCE_SCATTER:
        return CALL(ReduceScatter, op->type, reduction);
    case ALL_GATHER:
        return CALL(AllGather, op->type);
    case BROADCAST:
        return CALL(Broadcast, op->type, root);
    case ALL_TO_ALL:
        return CALL(AlltoAll, op->type);
    case GATHER:
        return CALL(Gather, op->type, root);
    case SCATTER:
        return CALL(Scatter, op->type, root);
    default:
        give_up("%s takes no config", shapes[op->kind].name);
    }
#undef CALL
}

ncclResult_t op_call(const struct op *op, const void *send, void *recv, ncclRedOp_t reduction,
                     const struct seat *seat, cudaStream_t stream)
{
    if (op->blocks)
        return uneven_call(op, send, recv, seat, stream);
    if (op->config)
        return op_call_config(op, send, recv, reduction, seat, stream);
    const int root = op->root % seat->size;
    switch (op->kind) {
    case ALL_REDUCE:
        return ncclAllReduce(send, recv, op->count, op->type, reduction, seat->comm, stream);
    case REDUCE:
        return ncclReduce(send, recv, op->count, op->type, reduction, root, seat->comm, stream);
    case REDUCE_SCATTER:
        return ncclReduceScatter(send, recv, op->count, op->type, reduction, seat->comm, stream);
    case ALL_GATHER:
        return ncclAllGather(send, recv, op->count, op->type, seat->comm, stream);
    case BROADCAST:
        return ncclBroadcast(send, recv, op->count, op->type, root, seat->comm, stream);
    case BCAST:
        return ncclBcast(recv, op->count, op->type, root, seat->comm, stream);
    case ALL_TO_ALL:
        return ncclAlltoAll(send, recv, op->count, op->type, seat->comm, stream);
    case GATHER:
        return ncclGather(send, recv, op->count, op->type, root, seat->comm, stream);
    case SCATTER:
        return ncclScatter(send, recv, op->count, op->type, root, seat->comm, stream);
    default:
        return ncclSend(send, op->count, op->type, op->peer % seat->size, seat->comm, stream);
    }
}
