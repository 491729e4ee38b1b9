/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs a launch's threads as fibers, in an order that the seed decides. */
#include "config.h"

#include "engine.h"

#include <stdarg.h>
#include <stdio.h>

#define BARRIERS 16
#define SPRINT_POLLS 5000
#define SHARED_GUARD 256

struct thread {
    struct fake_place place; /* first, so that fake_here points at the thread */
    struct fake_fiber *fiber;
    bool verdict; /* of its last barrier */
};

struct barrier {
    unsigned size, arrived;
    bool vote;
};

struct block {
    struct barrier barriers[BARRIERS];
    unsigned live, parked;
    char *shared;
};

struct fake_grid {
    struct fake_task *task;
    struct block *blocks;
    struct thread *threads;
    unsigned live;
    /* One array. Threads to run in this round are at its start, and those that polled at its end.
     */
    struct thread **queue;
    unsigned capacity, runnable, polled;
    unsigned sprinters, sprint_polls; /* how many are left */
};

__thread const struct fake_place *fake_here;

static struct thread *thread_current(void)
{
    return (struct thread *)fake_here;
}

[[noreturn]] void fake_fault(CUresult error, const char *format, ...)
{
    struct fake_engine *engine = fake_engine;
    char cause[512];
    const int used =
        snprintf(cause, sizeof(cause),
                 "%.100s, block %u, thread %u: ", engine->grid->task->work.kernel->name,
                 fake_here->block, fake_here->thread);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause + used, sizeof(cause) - (size_t)used, format, arguments);
    va_end(arguments);
    fake_context_fail(engine->context, error, cause);
    fake_fiber_switch(engine->running, &engine->home);
    abort();
}

void fake_trap(void)
{
    fake_fault(CUDA_ERROR_LAUNCH_FAILED, "trap");
}

static void fiber_main(void);

/* Passes the CPU to a random runnable thread, or back to the engine if there is none. */
static void run_next(struct fake_engine *engine)
{
    struct fake_grid *grid = engine->grid;
    struct fake_fiber *from = engine->running;
    engine->running = &engine->home;
    if (grid->runnable > 0) {
        const unsigned index = fake_random(engine, grid->runnable);
        struct thread *thread = grid->queue[index];
        grid->queue[index] = grid->queue[--grid->runnable];
        if (!thread->fiber) {
            thread->fiber = engine->spare ? engine->spare : fake_fiber_create_batch(fiber_main);
            engine->spare = thread->fiber->next;
        }
        grid->sprint_polls = grid->sprinters > 0 ? SPRINT_POLLS : 0;
        grid->sprinters -= grid->sprinters > 0;
        fake_here = &thread->place;
        engine->running = thread->fiber;
    }
    if (engine->running != from)
        fake_fiber_switch(from, engine->running);
}

void fake_yield(void)
{
    struct fake_grid *grid = fake_engine->grid;
    if (grid->sprint_polls > 0) {
        grid->sprint_polls--;
        return;
    }
    grid->sprinters = 0;
    grid->queue[grid->capacity - ++grid->polled] = thread_current();
    run_next(fake_engine);
}

static void block_check_stuck(const struct block *block)
{
    if (block->live > 0 && block->parked == block->live)
        fake_fault(CUDA_ERROR_LAUNCH_FAILED, "%u threads wait at barriers that no other can reach",
                   block->live);
}

bool fake_barrier(unsigned size, bool vote)
{
    struct fake_grid *grid = fake_engine->grid;
    struct thread *self = thread_current();
    struct block *block = &grid->blocks[self->place.block];
    /* As on a GPU, teams of different sizes share the numbered barriers. */
    struct barrier *barrier = &block->barriers[self->place.thread / size];
    if (barrier->arrived > 0 && barrier->size != size)
        fake_fault(CUDA_ERROR_LAUNCH_FAILED, "a team of %u uses the barrier where one of %u waits",
                   size, barrier->size);
    barrier->size = size;
    barrier->vote |= vote;
    block->parked++;
    if (++barrier->arrived == size) {
        struct thread *team = self - self->place.thread % size;
        for (unsigned i = 0; i < size; i++) {
            team[i].verdict = barrier->vote;
            grid->queue[grid->runnable++] = &team[i];
        }
        block->parked -= size;
        *barrier = (struct barrier){0, 0, false};
    }
    block_check_stuck(block);
    run_next(fake_engine);
    return self->verdict;
}

static void block_check_guard(const struct block *block, size_t shared)
{
    for (size_t i = 0; i < SHARED_GUARD; i++)
        if (block->shared[shared + i] != (char)FAKE_JUNK)
            fake_fault(CUDA_ERROR_ILLEGAL_ADDRESS,
                       "the block wrote past its %zu bytes of shared memory", shared);
}

/* A fiber serves one thread after another, so that few stacks are ever touched. */
static void fiber_main(void)
{
    for (struct fake_engine *engine = fake_engine;; run_next(engine)) {
        struct fake_grid *grid = engine->grid;
        const struct fake_work *work = &grid->task->work;
        work->kernel->run(work->data);
        if (fake_fiber_overflowed(engine->running))
            fake_fault(CUDA_ERROR_ILLEGAL_ADDRESS, "stack overflow");
        struct block *block = &grid->blocks[fake_here->block];
        if (--block->live == 0)
            block_check_guard(block, work->shared);
        block_check_stuck(block);
        grid->live--;
        engine->progressed = true;
        engine->running->next = engine->spare;
        engine->spare = engine->running;
    }
}

struct fake_grid *fake_grid_create(struct fake_task *task)
{
    const struct fake_work *work = &task->work;
    struct fake_grid *grid = fake_new(sizeof(*grid));
    grid->task = task;
    grid->live = grid->capacity = grid->polled = work->blocks * work->threads;
    grid->blocks = fake_new(work->blocks * sizeof(struct block));
    grid->threads = fake_new(grid->capacity * sizeof(struct thread));
    grid->queue = fake_new(grid->capacity * sizeof(struct thread *));
    for (unsigned b = 0; b < work->blocks; b++) {
        struct block *block = &grid->blocks[b];
        block->live = work->threads;
        block->shared = fake_new(work->shared + SHARED_GUARD);
        memset(block->shared, FAKE_JUNK, work->shared + SHARED_GUARD);
        for (unsigned t = 0; t < work->threads; t++) {
            struct thread *thread = &grid->threads[b * work->threads + t];
            thread->place = (struct fake_place){t, work->threads, b, work->blocks, block->shared};
            grid->queue[b * work->threads + t] = thread;
        }
    }
    fake_counters[FAKE_LAUNCHES]++;
    return grid;
}

bool fake_grid_advance(struct fake_grid *grid, bool sprint)
{
    struct fake_engine *engine = fake_engine;
    if (engine->context->error)
        return true;
    memmove(grid->queue, grid->queue + grid->capacity - grid->polled,
            grid->polled * sizeof(struct thread *));
    grid->runnable = grid->polled;
    grid->sprinters = sprint ? grid->polled : 0;
    grid->polled = 0;
    engine->grid = grid;
    engine->running = &engine->home;
    run_next(engine);
    return grid->live == 0 || engine->context->error;
}

/* The fibers of a failed launch are left where they stopped, and never used again. */
struct fake_task *fake_grid_destroy(struct fake_grid *grid)
{
    struct fake_task *task = grid->task;
    for (unsigned b = 0; b < task->work.blocks; b++)
        free(grid->blocks[b].shared);
    free(grid->blocks);
    free(grid->threads);
    free(grid->queue);
    free(grid);
    return task;
}
