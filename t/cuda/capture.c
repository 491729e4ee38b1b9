/* SPDX-License-Identifier: BSD-3-Clause */
/* Stream capture, and the calls that it forbids. */
#include "config.h"

#include "model.h"

#include <stdio.h>

static struct fake_list captures;
static thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

struct fake_capture *fake_capture_find(cuuint64_t id)
{
    for (size_t i = 0; i < captures.count; i++)
        if (((struct fake_capture *)captures.items[i])->id == id)
            return captures.items[i];
    return NULL;
}

CUresult fake_capture_spoil(struct fake_capture *capture, CUresult error)
{
    const char *text;
    cuGetErrorString(error, &text);
    fprintf(stderr, "fake cuda: a capture is invalidated: %s\n", text);
    capture->invalid = true;
    return error;
}

static bool capture_forbids(const struct fake_capture *capture)
{
    if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
        return false;
    if (capture->thread == fake_thread_id())
        return capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    return capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL && thread_mode == capture->mode;
}

CUresult fake_capture_check_unsafe(const char *call)
{
    CUresult result = CUDA_SUCCESS;
    for (size_t i = 0; i < captures.count; i++)
        if (capture_forbids(captures.items[i]))
            result = fake_capture_spoil(captures.items[i], CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    if (result != CUDA_SUCCESS)
        fprintf(stderr, "fake cuda: %s is unsafe during a capture\n", call);
    return result;
}

static struct fake_capture *capture_in(CUcontext context, bool blocking_only)
{
    for (size_t i = 0; i < fake_streams.count; i++) {
        CUstream stream = fake_streams.items[i];
        if (stream->capture && stream->context == context && (stream->blocking || !blocking_only))
            return stream->capture;
    }
    return NULL;
}

CUresult fake_capture_check_context(CUcontext context)
{
    struct fake_capture *capture = capture_in(context, false);
    return capture ? fake_capture_spoil(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
                   : CUDA_SUCCESS;
}

struct fake_capture *fake_capture_implicit(CUstream stream)
{
    return stream->alias == CU_STREAM_LEGACY ? capture_in(stream->context, true) : NULL;
}

FAKE_API(cuThreadExchangeStreamCaptureMode, CUstreamCaptureMode *mode)
{
    FAKE_CALL(FAKE_INIT);
    FAKE_TRY(fake_valid(*mode <= CU_STREAM_CAPTURE_MODE_RELAXED));
    const CUstreamCaptureMode old = thread_mode;
    thread_mode = *mode;
    *mode = old;
    return CUDA_SUCCESS;
}

FAKE_API(cuStreamBeginCapture, CUstream stream, CUstreamCaptureMode mode)
{
    static cuuint64_t last_id;
    FAKE_CALL(FAKE_INIT);
    FAKE_TRY(fake_stream_resolve(&stream));
    FAKE_TRY(fake_valid(mode <= CU_STREAM_CAPTURE_MODE_RELAXED));
    if (stream->alias == CU_STREAM_LEGACY)
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (stream->capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    const struct fake_capture capture = {.id = ++last_id,
                                         .graph = fake_graph_create(),
                                         .origin = stream,
                                         .mode = mode,
                                         .thread = fake_thread_id()};
    stream->capture = fake_clone(&capture, sizeof(capture));
    fake_list_append(&captures, stream->capture);
    return CUDA_SUCCESS;
}

/* Takes every stream out of the capture, and returns whether the origin had joined them all. */
static bool capture_disband(const struct fake_capture *capture)
{
    struct fake_list ends = capture->origin->frontier;
    capture->origin->frontier = (struct fake_list){NULL, 0};
    bool joined = true;
    for (size_t i = 0; i < fake_streams.count; i++) {
        CUstream stream = fake_streams.items[i];
        if (stream->capture != capture)
            continue;
        joined = joined && fake_graph_covers(capture->graph, &ends, &stream->frontier);
        fake_list_clear(&stream->frontier);
        stream->capture = NULL;
    }
    fake_list_clear(&ends);
    return joined;
}

FAKE_API(cuStreamEndCapture, CUstream stream, CUgraph *graph)
{
    FAKE_CALL(FAKE_INIT);
    *graph = NULL;
    FAKE_TRY(fake_stream_resolve(&stream));
    struct fake_capture *capture = stream->capture;
    if (!capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    if (capture->origin != stream)
        return fake_capture_spoil(capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
    if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED && capture->thread != fake_thread_id())
        return fake_capture_spoil(capture, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
    CUresult result = capture_disband(capture) ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
    if (capture->invalid)
        result = CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    if (result == CUDA_SUCCESS)
        *graph = capture->graph;
    else
        fake_graph_destroy(capture->graph);
    fake_list_remove(&captures, capture);
    free(capture);
    return result;
}

static CUresult capture_status(CUstream *stream, CUstreamCaptureStatus *status)
{
    FAKE_TRY(fake_stream_resolve(stream));
    if (fake_capture_implicit(*stream))
        return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    const struct fake_capture *capture = (*stream)->capture;
    *status = CU_STREAM_CAPTURE_STATUS_NONE;
    if (capture)
        *status = capture->invalid ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                   : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    return CUDA_SUCCESS;
}

FAKE_EXACT(cuStreamGetCaptureInfo_v2, CUstream stream, CUstreamCaptureStatus *status,
           cuuint64_t *id, CUgraph *graph, const CUgraphNode **nodes, size_t *count)
{
    FAKE_CALL(FAKE_INIT);
    FAKE_TRY(capture_status(&stream, status));
    if (*status != CU_STREAM_CAPTURE_STATUS_ACTIVE)
        return CUDA_SUCCESS;
    if (id)
        *id = stream->capture->id;
    if (graph)
        *graph = stream->capture->graph;
    if (nodes)
        *nodes = (const CUgraphNode *)stream->frontier.items;
    if (count)
        *count = stream->frontier.count;
    return CUDA_SUCCESS;
}

FAKE_EXACT(cuStreamUpdateCaptureDependencies, CUstream stream, CUgraphNode *nodes, size_t count,
           unsigned flags)
{
    FAKE_CALL(FAKE_INIT);
    FAKE_TRY(fake_stream_use(&stream));
    if (!stream->capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    /* The nodes may be the very array that is being replaced. */
    struct fake_list frontier = {NULL, 0};
    if (flags == CU_STREAM_ADD_CAPTURE_DEPENDENCIES)
        fake_list_merge(&frontier, &stream->frontier);
    fake_list_merge(&frontier, &(struct fake_list){(void **)nodes, count});
    fake_list_clear(&stream->frontier);
    stream->frontier = frontier;
    return CUDA_SUCCESS;
}
