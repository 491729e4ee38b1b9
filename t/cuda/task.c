/* SPDX-License-Identifier: BSD-3-Clause */
/* Tasks: pieces of work, and the order among them. */
#include "config.h"

#include "model.h"

#include <stdio.h>

static pthread_cond_t finished = PTHREAD_COND_INITIALIZER;

struct fake_work fake_work_clone(const struct fake_work *work)
{
    struct fake_work clone = *work;
    if (work->data)
        clone.data = fake_clone(work->data, work->size);
    if (work->event)
        work->event->references++;
    return clone;
}

void fake_work_clear(struct fake_work *work)
{
    free(work->data);
    if (work->event)
        fake_event_release(work->event);
}

struct fake_task *fake_task_create(const struct fake_work *work)
{
    struct fake_task *task = fake_new(sizeof(*task));
    task->work = fake_work_clone(work);
    task->references = task->blockers = 1;
    return task;
}

struct fake_task *fake_task_create_empty(CUcontext context)
{
    return fake_task_create(&(struct fake_work){.context = context});
}

void fake_task_assign(struct fake_task **slot, struct fake_task *task)
{
    struct fake_task *old = *slot;
    *slot = task;
    if (task)
        task->references++;
    if (old && --old->references == 0) {
        free(old->work.data);
        free(old);
    }
}

void fake_task_after(struct fake_task *task, struct fake_task *earlier)
{
    if (!earlier || earlier->done)
        return;
    task->blockers++;
    fake_list_append(&earlier->successors, task);
}

static void *callback_run(void *argument)
{
    struct fake_task *task = argument;
    task->work.callback(task->work.argument);
    FAKE_LOCKED;
    fake_task_finish(task);
    return NULL;
}

/* Removes one blocker, and starts the task if it was the last. True if that completes it. */
static bool task_unblock(struct fake_task *task)
{
    if (--task->blockers > 0)
        return false;
    if (task->work.kind == FAKE_FREE) {
        struct fake_region *region = fake_region_find(task->work.to, 1);
        if (region)
            fake_region_remove(region);
        return true;
    }
    if (task->work.kind == FAKE_NOTHING || task->work.context->error)
        return true;
    /* A callback may block for as long as it likes, so each has a thread. */
    if (task->work.kind == FAKE_CALLBACK)
        fake_thread_start(callback_run, task);
    else
        fake_engine_push(task);
    return false;
}

void fake_task_submit(struct fake_task *task)
{
    if (task_unblock(task))
        fake_task_finish(task);
}

void fake_task_finish(struct fake_task *task)
{
    struct fake_list complete = {NULL, 0};
    while (task) {
        task->done = true;
        task->finished_at = fake_nanoseconds();
        if (task->awaited)
            pthread_cond_broadcast(&finished);
        for (size_t i = 0; i < task->successors.count; i++)
            if (task_unblock(task->successors.items[i]))
                fake_list_append(&complete, task->successors.items[i]);
        fake_list_clear(&task->successors);
        fake_task_assign(&task, NULL);
        task = complete.count ? complete.items[--complete.count] : NULL;
    }
    fake_list_clear(&complete);
}

CUresult fake_task_await(struct fake_task *task, CUcontext context)
{
    struct fake_task *held = NULL;
    fake_task_assign(&held, task);
    while (held && !held->done) {
        held->awaited = true;
        pthread_cond_wait(&finished, &fake_mutex);
    }
    fake_task_assign(&held, NULL);
    return context->error;
}

void fake_context_fail(CUcontext context, CUresult error, const char *cause)
{
    FAKE_LOCKED;
    fprintf(stderr, "fake cuda: GPU %d: %s\n", fake_settings.gpu_of[context->device], cause);
    fake_counters[FAKE_FAULTS]++;
    context->error = error;
}
