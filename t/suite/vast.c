/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Counts and offsets past 2^32. Only windows at 0, 2^31 and 2^32 are filled and checked: a number
 * that was cut to 32 bits, signed or not, spoils one of them.
 */
#include "config.h"

#include "batch.h"
#if HAVE_CUDA
#include "gpu.h"
#endif

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define HALF ((size_t)1 << 31)
#define TOTAL (2 * HALF + 4128)
#define TILE (2 * MIB)
#define ROOM (2 * HALF + TILE)
#define WINDOW (16 * KIB)

static const size_t windows[] = {0, HALF - WINDOW / 2, 2 * HALF - WINDOW / 2};

/* Away from the windows, every tile of host memory is the same tile. */
static void *vast_map(void)
{
    const int access = PROT_READ | PROT_WRITE;
    const int tile = memfd_create("tile", 0);
    char *memory = mmap(NULL, ROOM, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (tile < 0 || ftruncate(tile, TILE) || memory == MAP_FAILED)
        give_up("cannot reserve 4 GiB: %s", strerror(errno));
    for (size_t at = 0; at < ROOM; at += TILE)
        if (at % HALF && (at + TILE) % HALF &&
            mmap(memory + at, TILE, access, MAP_SHARED | MAP_FIXED | MAP_POPULATE, tile, 0) ==
                MAP_FAILED)
            give_up("cannot map a tile: %s", strerror(errno));
    close(tile);
    return memory;
}

/* NULL if the GPU has no room. */
static void *vast_allocate(const struct member *member)
{
    suite.backend->select(member);
#if HAVE_CUDA
    if (suite.backend->gpu) {
        CUdeviceptr address = 0;
        const CUresult result = cu.cuMemAlloc(&address, ROOM);
        if (result != CUDA_ERROR_OUT_OF_MEMORY)
            CUDA(result);
        return (void *)address;
    }
#endif
    return vast_map();
}

static void vast_release(const struct member *member, void *memory)
{
    if (!suite.backend->gpu)
        munmap(memory, ROOM);
    else if (memory)
        suite.backend->release(member, MEMORY_PLAIN, memory);
}

/* Whose data a byte holds after an operation in place. */
static int vast_source(const struct op *op, int rank, size_t at)
{
    const int slice = (int)(at / op->count);
    if (at >= TOTAL)
        return rank;
    if (op->kind == REDUCE_SCATTER)
        return slice == rank ? REDUCED : rank;
    if (op->kind == ALL_GATHER)
        return slice;
    return op->kind == ALL_REDUCE ? REDUCED : op->root;
}

static void vast_check(const struct op *op, const struct member *m, const unsigned char *memory,
                       unsigned char *stage)
{
    for (int w = 0; w < LENGTH(windows); w++) {
        suite.backend->wait(m);
        suite.backend->copy(m, stage, memory + windows[w], WINDOW);
        suite.backend->wait(m);
        for (size_t at = windows[w]; at < windows[w] + WINDOW; at++) {
            unsigned char want = 0;
            op_pattern(op, 0, vast_source(op, m->rank, at), &m->seats[0], at, 1, &want);
            if (stage[at - windows[w]] != want) {
                fail("rank %d, %s: byte %#zx is wrong", m->rank, op_describe(op, 2), at);
                break;
            }
        }
    }
}

static void vast_run(enum kind kind, unsigned char **memory, unsigned char **stage)
{
    const struct shape *shape = &shapes[kind];
    const struct op op = {.kind = kind,
                          .type = ncclUint8,
                          .count = shape->wide_send || shape->wide_recv ? TOTAL / 2 : TOTAL,
                          .peer = 1,
                          .seed = mix(crew.seed, kind)};
    FOR_MEMBERS (m) {
        for (int w = 0; w < LENGTH(windows); w++) {
            op_pattern(&op, 0, m->rank, &m->seats[0], windows[w], WINDOW, stage[m->rank]);
            suite.backend->copy(m, memory[m->rank] + windows[w], stage[m->rank], WINDOW);
            suite.backend->wait(m);
        }
    }
    crew_barrier();
    doing("%s", op_describe(&op, 2));
    crew_group_start();
    FOR_MEMBERS (m) {
        unsigned char *all = memory[m->rank];
        unsigned char *mine = all + (size_t)m->rank * op.count;
        if (kind == MESSAGE && m->rank == op.peer)
            MUST(ncclRecv(all, op.count, op.type, op.root, m->seats[0].comm, m->streams[0]));
        else
            MUST(op_call(&op, shape->wide_recv ? mine : all, shape->wide_send ? mine : all, ncclSum,
                         &m->seats[0], m->streams[0]));
    }
    crew_group_end();
    FOR_MEMBERS (m)
        vast_check(&op, m, memory[m->rank], stage[m->rank]);
    crew_barrier();
}

static void case_vast(int)
{
    static const enum kind kinds[] = {ALL_REDUCE, ALL_GATHER, REDUCE_SCATTER, MESSAGE};
    unsigned char *memory[2] = {NULL};
    unsigned char *stage[2] = {NULL};
    bool cramped = false;
    FOR_MEMBERS (m) {
        memory[m->rank] = vast_allocate(m);
        stage[m->rank] = suite.backend->allocate(m, MEMORY_PINNED, WINDOW);
        cramped |= !memory[m->rank];
    }
    if (crew_any(cramped))
        skip("the GPU has no room for 4 GiB a rank");
    else
        for (int i = 0; i < LENGTH(kinds); i++)
            vast_run(kinds[i], memory, stage);
    FOR_MEMBERS (m) {
        vast_release(m, memory[m->rank]);
        suite.backend->release(m, MEMORY_PINNED, stage[m->rank]);
    }
}

void vast_register(void)
{
    case_add((struct test_case){.run = case_vast, .ranks = 2, .traits = NEEDS_HARDWARE}, "vast");
}
