/* SPDX-License-Identifier: BSD-3-Clause */
/* Every kind of memory, also differing by rank, by buffer and from call to call. */
#include "config.h"

#include "batch.h"

static const char *const memory_names[MEMORIES] = {"plain",   "ncclMemAlloc", "pool",
                                                   "managed", "pinned",       "pageable"};

static void case_kind(int kind)
{
    FOR_MEMBERS (m)
        m->memory = kind;
    batch_exercise(0);
}

/* Each turn frees every arena, so an address may come back as another kind of memory. */
static void case_by_rank(int)
{
    const int step = suite.thinning > 1 && crew.team > 2 ? 3 : 1;
    for (int turn = 0; turn < MEMORIES; turn += step) {
        FOR_MEMBERS (m)
            m->memory = (m->rank + turn) % MEMORIES;
        batch_exercise(0);
    }
}

/* One rank that cannot offer its buffers must stop all from reaching into each other's. */
static void case_odd_one_out(int)
{
    for (int turn = 0; turn < 3; turn++) {
        FOR_MEMBERS (m)
            m->memory = turn == 1 && m->rank == 1 ? MEMORY_POOL : MEMORY_PLAIN;
        batch_exercise(0);
    }
}

/* The output goes to a second buffer of the given kind, and the input stays in the arena. */
static void by_buffer_run(enum memory send_kind, enum memory recv_kind)
{
    struct batch *batch = batch_create();
    batch_add(batch, (struct op){.type = ncclFloat32, .count = 400000, .in_place = true});
    const struct op *op = &batch->ops[0];
    const size_t bytes = op->count * sizeof(float);
    void *output[MAX_RANKS] = {NULL};
    crew_barrier();
    FOR_MEMBERS (m) {
        m->memory = send_kind;
        output[m->rank] = suite.backend->allocate(m, recv_kind, bytes);
    }
    batch_load(batch);
    crew_group_start();
    FOR_MEMBERS (m)
        MUST(op_call(op, m->arena.memory + batch->places[m - crew.members]->send, output[m->rank],
                     ncclSum, &m->seats[0], m->streams[0]));
    crew_group_end();
    FOR_MEMBERS (m)
        suite.backend->wait(m);
    crew_barrier();
    FOR_MEMBERS (m) {
        suite.backend->copy(m, m->arena.memory + batch->places[m - crew.members]->recv,
                            output[m->rank], bytes);
        suite.backend->wait(m);
        suite.backend->release(m, recv_kind, output[m->rank]);
    }
    batch_check(batch);
    batch_destroy(batch);
}

static void case_by_buffer(int)
{
    by_buffer_run(MEMORY_PLAIN, MEMORY_PAGEABLE);
    by_buffer_run(MEMORY_PAGEABLE, MEMORY_PLAIN);
    by_buffer_run(MEMORY_PLAIN, MEMORY_POOL);
}

static void case_allocator(int)
{
    FOR_MEMBERS (m) {
        void *memory = NULL;
        suite.backend->select(m);
        MUST(ncclMemAlloc(&memory, 0));
        MUST(ncclMemFree(memory));
        MUST(ncclMemFree(NULL));
        MUST(ncclMemAlloc(&memory, 1));
        EXPECT(memory && (uintptr_t)memory % 16 == 0);
        MUST(ncclMemFree(memory));
        REFUSED(ncclMemAlloc(NULL, 1), ncclInvalidArgument, "ptr");
        EXPECT(ncclMemAlloc(&memory, SIZE_MAX - 7) != ncclSuccess);
    }
}

void memory_register(void)
{
    for (int kind = MEMORY_LIBRARY; kind < MEMORIES; kind++)
        case_add((struct test_case){.run = case_kind,
                                    .parameter = kind,
                                    .traits = kind == MEMORY_LIBRARY ? 0 : NEEDS_GPU},
                 "memory/%s", memory_names[kind]);
    case_add((struct test_case){.run = case_by_rank, .ranks = 1, .traits = NEEDS_GPU},
             "memory/one-rank");
    case_add((struct test_case){.run = case_by_rank, .traits = NEEDS_GPU}, "memory/by-rank");
    case_add((struct test_case){.run = case_odd_one_out, .traits = NEEDS_GPU},
             "memory/odd-one-out");
    case_add((struct test_case){.run = case_by_buffer, .traits = NEEDS_GPU}, "memory/by-buffer");
    case_add((struct test_case){.run = case_allocator, .ranks = 1, .traits = NO_COMM},
             "memory/allocator");
}
