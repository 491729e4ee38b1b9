/* SPDX-License-Identifier: BSD-3-Clause */
/* Streams and events. */
#include "config.h"

#include "model.h"

#include <stdio.h>
#include <unistd.h>

/* Destroyed streams stay here, and the next new stream gets the same handle. */
struct fake_list fake_streams;

static CUstream stream_create(struct CUstream_st model)
{
    static unsigned long long last_id;
    CUstream stream = NULL;
    for (size_t i = 0; i < fake_streams.count && !stream && !model.alias; i++)
        if (!((CUstream)fake_streams.items[i])->context)
            stream = fake_streams.items[i];
    if (!stream) {
        stream = fake_new(sizeof(*stream));
        fake_list_append(&fake_streams, stream);
    }
    *stream = model;
    stream->id = ++last_id;
    return stream;
}

static CUstream stream_default(CUcontext context, CUstream alias)
{
    const unsigned thread = alias == CU_STREAM_PER_THREAD ? fake_thread_id() : 0;
    for (size_t i = 0; i < fake_streams.count; i++) {
        CUstream stream = fake_streams.items[i];
        if (stream->context == context && stream->alias == alias && stream->thread == thread)
            return stream;
    }
    return stream_create((struct CUstream_st){
        .context = context, .alias = alias, .thread = thread, .blocking = true});
}

CUresult fake_stream_resolve(CUstream *stream)
{
    if (!*stream || *stream == CU_STREAM_LEGACY || *stream == CU_STREAM_PER_THREAD) {
        FAKE_TRY(fake_context_check(fake_context_current()));
        *stream = stream_default(fake_context_current(), *stream ? *stream : CU_STREAM_LEGACY);
    } else if (!fake_list_has(&fake_streams, *stream) || !(*stream)->context) {
        /* A real driver may crash instead, so no caller can rely on the error. */
        fprintf(stderr, "fake cuda: %p is not a live stream\n", (void *)*stream);
        return CUDA_ERROR_INVALID_HANDLE;
    }
    return fake_context_check((*stream)->context);
}

CUresult fake_stream_use(CUstream *stream)
{
    FAKE_TRY(fake_stream_resolve(stream));
    struct fake_capture *capture = fake_capture_implicit(*stream);
    if (capture)
        return fake_capture_spoil(capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    capture = (*stream)->capture;
    return capture && capture->invalid ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

void fake_stream_append(CUstream stream, struct fake_task *task)
{
    fake_task_after(task, stream->tail);
    for (size_t i = 0; i < fake_streams.count && stream->blocking; i++) {
        CUstream other = fake_streams.items[i];
        if (other->context == stream->context && other->blocking &&
            (other->alias == CU_STREAM_LEGACY) != (stream->alias == CU_STREAM_LEGACY))
            fake_task_after(task, other->tail);
    }
    fake_task_assign(&stream->tail, task);
    fake_task_submit(task);
}

void fake_stream_enqueue(CUstream stream, struct fake_work work)
{
    work.context = stream->context;
    if (!stream->capture) {
        fake_stream_append(stream, fake_task_create(&work));
        return;
    }
    CUgraphNode node = fake_graph_add(stream->capture->graph, &work, &stream->frontier);
    stream->frontier.count = 0;
    fake_list_append(&stream->frontier, node);
}

/* Makes the context's `orphans` cover a task as well. */
static void context_adopt(CUcontext context, struct fake_task *task)
{
    struct fake_task *both = fake_task_create_empty(context);
    fake_task_after(both, context->orphans);
    fake_task_after(both, task);
    fake_task_assign(&context->orphans, both);
    fake_task_submit(both);
}

CUresult fake_context_drain(CUcontext context)
{
    for (size_t i = 0; i < fake_streams.count; i++) {
        CUstream stream = fake_streams.items[i];
        if (stream->context == context)
            context_adopt(context, stream->tail);
    }
    return fake_task_await(context->orphans, context);
}

FAKE_API(cuStreamCreate, CUstream *stream, unsigned flags)
{
    FAKE_CALL(FAKE_CURRENT);
    FAKE_TRY(fake_valid(flags <= CU_STREAM_NON_BLOCKING));
    *stream = stream_create(
        (struct CUstream_st){.context = fake_context_current(), .blocking = flags == 0});
    fake_counters[FAKE_STREAMS]++;
    return CUDA_SUCCESS;
}

FAKE_API(cuStreamDestroy, CUstream stream)
{
    FAKE_CALL(FAKE_INIT);
    FAKE_TRY(fake_stream_resolve(&stream));
    if (stream->alias)
        return CUDA_ERROR_INVALID_HANDLE;
    if (stream->capture && stream->capture->origin == stream)
        return fake_capture_spoil(stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    context_adopt(stream->context, stream->tail);
    fake_task_assign(&stream->tail, NULL);
    fake_list_clear(&stream->frontier);
    *stream = (struct CUstream_st){.context = NULL};
    fake_counters[FAKE_STREAMS]--;
    return CUDA_SUCCESS;
}

FAKE_API(cuStreamGetId, CUstream stream, unsigned long long *id)
{
    FAKE_CALL(FAKE_INIT);
    FAKE_TRY(fake_stream_resolve(&stream));
    if (stream->capture)
        return fake_capture_spoil(stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    *id = stream->id;
    return CUDA_SUCCESS;
}

static CUresult task_query(const struct fake_task *task)
{
    return !task || task->done ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

/* Readies a stream's tail for a query or a wait. */
static CUresult stream_observe(CUstream *stream)
{
    FAKE_TRY(fake_stream_use(stream));
    if ((*stream)->capture)
        return fake_capture_spoil((*stream)->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    if ((*stream)->alias == CU_STREAM_LEGACY)
        fake_stream_append(*stream, fake_task_create_empty((*stream)->context));
    return CUDA_SUCCESS;
}

FAKE_API(cuStreamQuery, CUstream stream)
{
    FAKE_CALL(FAKE_UNSAFE);
    FAKE_TRY(stream_observe(&stream));
    return task_query(stream->tail);
}

FAKE_API(cuStreamSynchronize, CUstream stream)
{
    FAKE_CALL(FAKE_UNSAFE);
    FAKE_TRY(stream_observe(&stream));
    return fake_task_await(stream->tail, stream->context);
}

FAKE_API(cuLaunchHostFunc, CUstream stream, CUhostFn callback, void *argument)
{
    FAKE_CALL(FAKE_INIT);
    FAKE_TRY(fake_stream_use(&stream));
    fake_stream_enqueue(
        stream,
        (struct fake_work){.kind = FAKE_CALLBACK, .callback = callback, .argument = argument});
    return CUDA_SUCCESS;
}

static void await_one(void *word)
{
    while (atomic_load((_Atomic uint32_t *)word) != 1)
        usleep(200);
}

/* Knows only the wait for a 1 in pinned memory. */
FAKE_EXACT(cuStreamWaitValue32_v2, CUstream stream, CUdeviceptr word, cuuint32_t value,
           unsigned flags)
{
    FAKE_CALL(FAKE_CURRENT);
    FAKE_TRY(fake_stream_use(&stream));
    const struct fake_region *region = fake_region_find(word, sizeof(value));
    FAKE_TRY(fake_valid(region && word % sizeof(value) == 0));
    if (!fake_region_on_host(region) || value != 1 || flags != CU_STREAM_WAIT_VALUE_EQ)
        return CUDA_ERROR_NOT_SUPPORTED;
    fake_stream_enqueue(stream,
                        (struct fake_work){.kind = FAKE_CALLBACK,
                                           .callback = await_one,
                                           .argument = region->bytes + (word - region->start)});
    return CUDA_SUCCESS;
}

FAKE_API(cuEventCreate, CUevent *event, unsigned flags)
{
    FAKE_CALL(FAKE_CURRENT);
    const struct CUevent_st model = {
        .context = fake_context_current(), .flags = flags, .references = 1};
    *event = fake_clone(&model, sizeof(model));
    fake_counters[FAKE_EVENTS]++;
    return CUDA_SUCCESS;
}

void fake_event_set(CUevent event, struct fake_task *task)
{
    fake_task_assign(&event->task, task);
    fake_list_clear(&event->frontier);
    event->capture_id = 0;
}

void fake_event_release(CUevent event)
{
    if (--event->references > 0)
        return;
    fake_event_set(event, NULL);
    free(event);
}

FAKE_API(cuEventDestroy, CUevent event)
{
    FAKE_CALL(FAKE_INIT);
    if (!event)
        return CUDA_ERROR_INVALID_HANDLE;
    fake_event_release(event);
    fake_counters[FAKE_EVENTS]--;
    return CUDA_SUCCESS;
}

FAKE_API(cuEventRecord, CUevent event, CUstream stream)
{
    FAKE_CALL(FAKE_INIT);
    FAKE_TRY(fake_stream_use(&stream));
    if (!event || event->context != stream->context)
        return CUDA_ERROR_INVALID_HANDLE;
    if (stream->capture) {
        event->capture_id = stream->capture->id;
        event->frontier.count = 0;
        fake_list_merge(&event->frontier, &stream->frontier);
    } else {
        fake_stream_append(stream, fake_task_create_empty(stream->context));
        fake_event_set(event, stream->tail);
    }
    return CUDA_SUCCESS;
}

/* Forks a capture onto the stream, or joins another of its streams. */
static CUresult stream_wait_captured(CUstream stream, CUevent event)
{
    struct fake_capture *capture = fake_capture_find(event->capture_id);
    FAKE_TRY(fake_valid(capture != NULL));
    if (stream->alias == CU_STREAM_LEGACY)
        return fake_capture_spoil(capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    if (stream->capture && stream->capture != capture)
        return fake_capture_spoil(stream->capture, CUDA_ERROR_STREAM_CAPTURE_MERGE);
    stream->capture = capture;
    fake_list_merge(&stream->frontier, &event->frontier);
    return CUDA_SUCCESS;
}

FAKE_API(cuStreamWaitEvent, CUstream stream, CUevent event, unsigned flags)
{
    FAKE_CALL(FAKE_INIT);
    FAKE_TRY(fake_stream_use(&stream));
    if (!event)
        return CUDA_ERROR_INVALID_HANDLE;
    if (flags == CU_EVENT_WAIT_EXTERNAL) {
        if (!stream->capture)
            return CUDA_ERROR_ILLEGAL_STATE;
        fake_stream_enqueue(stream, (struct fake_work){.kind = FAKE_WAIT, .event = event});
        return CUDA_SUCCESS;
    }
    if (event->capture_id)
        return stream_wait_captured(stream, event);
    if (!event->task)
        return CUDA_SUCCESS;
    if (stream->capture)
        return fake_capture_spoil(stream->capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
    struct fake_task *task = fake_task_create_empty(stream->context);
    fake_task_after(task, event->task);
    fake_stream_append(stream, task);
    return CUDA_SUCCESS;
}

static CUresult event_observe(CUevent event)
{
    if (!event)
        return CUDA_ERROR_INVALID_HANDLE;
    struct fake_capture *capture = fake_capture_find(event->capture_id);
    if (capture)
        return fake_capture_spoil(capture, CUDA_ERROR_CAPTURED_EVENT);
    FAKE_TRY(fake_valid(event->capture_id == 0));
    return fake_context_check(event->context);
}

FAKE_API(cuEventQuery, CUevent event)
{
    FAKE_CALL(FAKE_UNSAFE);
    FAKE_TRY(event_observe(event));
    return task_query(event->task);
}

static CUresult event_timed(CUevent event)
{
    FAKE_TRY(event_observe(event));
    if (!event->task || event->flags & CU_EVENT_DISABLE_TIMING)
        return CUDA_ERROR_INVALID_HANDLE;
    return task_query(event->task);
}

FAKE_EXACT(cuEventElapsedTime, float *milliseconds, CUevent start, CUevent end)
{
    FAKE_CALL(FAKE_INIT);
    FAKE_TRY(event_timed(start));
    FAKE_TRY(event_timed(end));
    *milliseconds = (float)(int64_t)(end->task->finished_at - start->task->finished_at) / 1e6F;
    return CUDA_SUCCESS;
}

FAKE_EXACT(cuEventElapsedTime_v2, float *milliseconds, CUevent start, CUevent end)
{
    return exact_cuEventElapsedTime(milliseconds, start, end);
}
