/* SPDX-License-Identifier: BSD-3-Clause */
/* Builds batches, moves their buffers to and from the ranks, and compares what comes back. */
#include "config.h"

#include "batch.h"

#include <stdlib.h>
#include <string.h>

enum {
    FILLER = 0xa5
};

/* A sweep's batch runs once it has this many operations or bytes. */
enum {
    SWEEP_OPS = 96,
    SWEEP_WEIGHT = 4 << 20
};

struct batch *batch_create(void)
{
    struct batch *batch = allocate(sizeof(*batch));
    for (int i = 0; i < crew.count; i++)
        batch->places[i] = allocate(BATCH_CAPACITY * sizeof(struct place));
    return batch;
}

void batch_destroy(struct batch *batch)
{
    for (int i = 0; i < MAX_RANKS; i++)
        free(batch->places[i]);
    free(batch);
}

void batch_finish(struct batch *batch)
{
    batch_run(batch);
    batch_destroy(batch);
}

void batch_add(struct batch *batch, struct op op)
{
    if (batch->count == BATCH_CAPACITY)
        give_up("a batch has more than BATCH_CAPACITY operations");
    const struct shape *shape = &shapes[op.kind];
    op.seed = mix(crew.seed, batch->serial++);
    op.in_place = op.kind == BCAST || (op.in_place && op.kind != ALL_TO_ALL && op.kind != MESSAGE);
    if (op.kind >= REDUCTIONS)
        op.op = ncclSum;
    if (op.kind != ALL_GATHER && op.kind != ALL_TO_ALL)
        op.blocks = EVEN;
    if (op.blocks && op.in_place)
        op.blocks = SCATTERED;
    op.device_scalar &= op.op == PREMULSUM;
    if (op.kind != ALL_REDUCE || !op.in_place)
        op.repeats = 0;
    batch->weight += op.count * types[op.type].size *
                     (size_t)(shape->wide_send || shape->wide_recv ? crew.team : 1);
    batch->ops[batch->count++] = op;
}

void batch_offer(struct batch *batch, struct op op)
{
    /* The first is always kept, so that no sweep ends up empty. */
    if (batch->serial && mix(batch->serial, crew.seed) % suite.thinning) {
        batch->serial++;
        return;
    }
    batch_add(batch, op);
    if (batch->count >= SWEEP_OPS || batch->weight >= SWEEP_WEIGHT)
        batch_run(batch);
}

void batch_run(struct batch *batch)
{
    if (!batch->count)
        return;
    batch_load(batch);
    batch_issue(batch, 0, batch->count);
    batch_check(batch);
    batch->count = 0;
    batch->weight = 0;
}

void arena_release(struct member *member)
{
    struct arena *arena = &member->arena;
    if (!arena->size)
        return;
    suite.backend->release(member, arena->kind, arena->memory);
    suite.backend->release(member, MEMORY_PINNED, arena->stage);
    free(arena->expected);
    *arena = (struct arena){0};
}

static void arena_renew(struct member *member, size_t needed)
{
    size_t size = MIB;
    while (size < needed)
        size *= 2;
    arena_release(member);
    member->arena = (struct arena){
        .kind = member->memory,
        .size = size,
        .memory = suite.backend->allocate(member, member->memory, size),
        .stage = suite.backend->allocate(member, MEMORY_PINNED, size),
        .expected = allocate(size),
    };
}

/* The driver would copy host memory synchronously, which ranks that share a context must avoid. */
static void arena_copy(const struct member *member, void *to, const void *from, size_t size)
{
    if (member->arena.kind == MEMORY_PINNED || member->arena.kind == MEMORY_PAGEABLE)
        memcpy(to, from, size);
    else if (size)
        suite.backend->copy(member, to, from, size);
}

static struct place *batch_places(const struct batch *batch, const struct member *member)
{
    return batch->places[member - crew.members];
}

static size_t batch_extent(const struct batch *batch, const struct member *member)
{
    return batch_places(batch, member)[batch->count - 1].end;
}

static void batch_upload(const struct batch *batch, const struct member *member)
{
    arena_copy(member, member->arena.memory, member->arena.stage, batch_extent(batch, member));
}

static void batch_prepare(const struct batch *batch, const struct member *member)
{
    const struct arena *arena = &member->arena;
    const struct place *places = batch_places(batch, member);
    memset(arena->stage, FILLER, batch_extent(batch, member));
    for (int i = 0; i < batch->count; i++) {
        const struct seat *seat = &member->seats[batch->ops[i].seat];
        if (seat->size)
            op_write_inputs(&batch->ops[i], batch->round, seat, &places[i], arena->stage);
    }
    if (!batch->ordered_upload)
        batch_upload(batch, member);
    memcpy(arena->expected, arena->stage, batch_extent(batch, member));
    for (int i = 0; i < batch->count; i++) {
        const struct seat *seat = &member->seats[batch->ops[i].seat];
        if (seat->size)
            op_write_outputs(&batch->ops[i], batch->round, seat, &places[i], arena->expected);
    }
    suite.backend->wait(member);
}

static bool batch_fits(const struct batch *batch, const struct member *member)
{
    return member->arena.size && member->arena.kind == member->memory &&
           member->arena.size >= batch_extent(batch, member);
}

void batch_load(struct batch *batch)
{
    doing("loading a batch");
    bool cramped = false;
    FOR_MEMBERS (m) {
        struct place *places = batch_places(batch, m);
        for (int i = 0; i < batch->count; i++)
            places[i] =
                op_place(&batch->ops[i], &m->seats[batch->ops[i].seat], i ? places[i - 1].end : 0);
        /* Overwriting before the barrier shows a peer that still reads the last batch's inputs. */
        if (batch_fits(batch, m))
            batch_prepare(batch, m);
        else
            cramped = true;
    }
    if (crew_any(cramped)) {
        FOR_MEMBERS (m) {
            if (batch_fits(batch, m))
                continue;
            arena_renew(m, batch_extent(batch, m));
            batch_prepare(batch, m);
        }
        crew_barrier();
    }
    FOR_MEMBERS (m)
        if (batch->ordered_upload)
            batch_upload(batch, m);
}

void batch_refill(const struct batch *batch)
{
    FOR_MEMBERS (m) {
        suite.backend->wait(m);
        memset(m->arena.stage, ~FILLER, batch_extent(batch, m));
        batch_upload(batch, m);
        suite.backend->wait(m);
        memset(m->arena.expected, ~FILLER, batch_extent(batch, m));
    }
}

static unsigned long long element_load(const unsigned char *from, size_t size)
{
    uint64_t bits = 0;
    for (size_t i = 0; i < size; i++)
        bits |=
            (uint64_t)from[i] << 8 * (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? i : size - 1 - i);
    return bits;
}

static void batch_explain(const struct batch *batch, int index, const struct member *member,
                          size_t start)
{
    const struct op *op = &batch->ops[index];
    const struct place *place = &batch_places(batch, member)[index];
    const struct arena *arena = &member->arena;
    const size_t size = types[op->type].size;
    size_t first = 0;
    size_t last = 0;
    size_t wrong = 0;
    for (size_t at = start; at < place->end; at += size) {
        if (memcmp(arena->stage + at, arena->expected + at, size) == 0)
            continue;
        first = wrong++ ? first : at;
        last = at;
    }
    const bool output = op->in_place || (place->recv && first + 32 >= place->recv);
    const long base = (long)(output ? place->recv : place->send);
    fail("rank %d, operation %d of %d, %s: %zu elements differ, from %s[%ld] to [%ld]; the first "
         "is %#llx, not %#llx (unwritten bytes are %#x)",
         member->seats[op->seat].rank, index, batch->count,
         op_describe(op, member->seats[op->seat].size), wrong, output ? "recvbuff" : "sendbuff",
         ((long)first - base) / (long)size, ((long)last - base) / (long)size,
         element_load(arena->stage + first, size), element_load(arena->expected + first, size),
         FILLER);
}

void batch_check(const struct batch *batch)
{
    doing("waiting for %d operations, the first being %s", batch->count,
          op_describe(&batch->ops[0], crew.team));
    FOR_MEMBERS (m) {
        const struct arena *arena = &m->arena;
        const struct place *places = batch_places(batch, m);
        suite.backend->wait(m);
        arena_copy(m, arena->stage, arena->memory, batch_extent(batch, m));
        suite.backend->wait(m);
        for (int i = 0; i < batch->count; i++) {
            const size_t start = i ? places[i - 1].end : 0;
            if (memcmp(arena->stage + start, arena->expected + start, places[i].end - start) != 0)
                batch_explain(batch, i, m, start);
        }
    }
}

void batch_add_sample(struct batch *batch, int seat)
{
    batch_add(batch,
              (struct op){.type = ncclFloat32, .count = count_aligned(300000), .seat = seat});
    batch_add(batch, (struct op){.type = ncclFloat64, .count = 150001, .seat = seat});
    batch_add(batch, (struct op){.type = ncclFloat16, .count = 77, .seat = seat});
    for (int i = 0; i < 2 * KINDS; i++) {
        const struct op op = {.kind = i / 2,
                              .type = ncclFloat32,
                              .count = i % 2 ? 33333 : 3,
                              .root = i,
                              .peer = i + 1,
                              .seat = seat};
        if (op.kind == MESSAGE || mix((uint64_t)i, crew.seed) % suite.thinning == 0)
            batch_add(batch, op);
    }
    batch_add(batch, (struct op){.kind = crew.seed % 2 ? ALL_GATHER : ALL_TO_ALL,
                                 .count = 3333,
                                 .blocks = PACKED,
                                 .barrier = true,
                                 .seat = seat});
}

void batch_exercise(int seat)
{
    struct batch *batch = batch_create();
    batch_add_sample(batch, seat);
    batch_finish(batch);
}
