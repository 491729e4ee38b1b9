/* SPDX-License-Identifier: BSD-3-Clause */
/* Takes turns among a context's launches, and gives up the CPU when none gets anywhere. */
#include "config.h"

#include "engine.h"

#include <fenv.h>
#include <sched.h>
#include <sys/prctl.h>
#include <time.h>

#define YIELDING_ROUNDS 4
#define SPRINT_EVERY 32
#define SHORTEST_NAP 20000
#define LONGEST_NAP 1000000

__thread struct fake_engine *fake_engine;

uint64_t fake_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static void engine_finish(struct fake_engine *engine, struct fake_task *task)
{
    FAKE_LOCKED;
    fake_ranges_flush(engine);
    fake_task_finish(task);
    engine->progressed = true;
}

/* Sleeps only if there are no grids to run. */
static struct fake_list engine_take(struct fake_engine *engine, bool busy)
{
    CUcontext context = engine->context;
    FAKE_LOCKED;
    while (!busy && !context->has_ready)
        pthread_cond_wait(&context->wake, &fake_mutex);
    const struct fake_list tasks = context->ready;
    context->ready = (struct fake_list){NULL, 0};
    context->has_ready = false;
    fake_ranges_flush(engine);
    return tasks;
}

static void engine_admit(struct fake_engine *engine, struct fake_list *grids)
{
    struct fake_list tasks = engine_take(engine, grids->count > 0);
    for (size_t i = 0; i < tasks.count; i++) {
        struct fake_task *task = tasks.items[i];
        if (task->work.kind == FAKE_KERNEL) {
            const unsigned place = fake_random(engine, (unsigned)grids->count + 1);
            fake_list_insert(grids, place, fake_grid_create(task));
            continue;
        }
        if (!engine->context->error)
            fake_copy_run(&task->work);
        engine_finish(engine, task);
    }
    fake_list_clear(&tasks);
}

/* Naps grow with the wait, so that they add little to it and leave the CPU to those with work. */
static void engine_rest(unsigned idle_rounds)
{
    if (idle_rounds <= YIELDING_ROUNDS) {
        sched_yield();
        return;
    }
    const long nap = (long)(idle_rounds - YIELDING_ROUNDS) * SHORTEST_NAP;
    nanosleep(&(struct timespec){.tv_nsec = nap < LONGEST_NAP ? nap : LONGEST_NAP}, NULL);
}

[[noreturn]] static void *engine_run(void *context)
{
    struct fake_engine engine = {.context = context};
    struct fake_list grids = {NULL, 0};
    engine.random = (uint64_t)fake_settings.seed * FAKE_GPUS +
                    (uint64_t)fake_settings.gpu_of[engine.context->device];
    fake_engine = &engine;
    fake_fiber_adopt(&engine.home);
    /* A GPU knows nothing of the rounding mode that this thread inherited. */
    fesetenv(FE_DFL_ENV);
    prctl(PR_SET_NAME, "fake-gpu");
    for (unsigned idle_rounds = 0;;) {
        engine.progressed = false;
        if (grids.count == 0 || engine.context->has_ready || engine.version != fake_region_version)
            engine_admit(&engine, &grids);
        for (size_t i = grids.count; i-- > 0;) {
            struct fake_grid *grid = grids.items[i];
            if (fake_grid_advance(grid, idle_rounds % SPRINT_EVERY == SPRINT_EVERY - 1)) {
                fake_list_remove(&grids, grid);
                engine_finish(&engine, fake_grid_destroy(grid));
            }
        }
        idle_rounds = engine.progressed ? 0 : idle_rounds + 1;
        if (idle_rounds)
            engine_rest(idle_rounds);
    }
}

void fake_engine_push(struct fake_task *task)
{
    CUcontext context = task->work.context;
    if (!context->has_engine) {
        pthread_cond_init(&context->wake, NULL);
        fake_thread_start(engine_run, context);
        context->has_engine = true;
    }
    fake_list_append(&context->ready, task);
    context->has_ready = true;
    pthread_cond_signal(&context->wake);
}
