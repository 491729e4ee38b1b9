/* SPDX-License-Identifier: BSD-3-Clause */
/* A GPU rank that spans islands: the host's side of the board in kernel/desk.h. */
#ifndef TUTTI_CUDA_DESK_H
#define TUTTI_CUDA_DESK_H

#include "cuda/kernel/desk.h"
#include "cuda/rank.h"
#include "span/span.h"

struct gpu_engine;

enum {
    /* About as many launches as CUDA lets a program get ahead by. */
    DESK_FORECASTS = 1024
};

/* A launch of one collective, as the engine hears of it before its kernel runs. */
struct desk_forecast {
    uint64_t launch; /* counts from 1, and is released after the rest */
    bool bounced;
    struct tutti_call call;
};

struct gpu_desk {
    struct tutti_mover mover;
    struct tutti_gpu *gpu;
    struct tutti_span *span;
    struct tutti_span_memory memory;
    char *memory_on_gpu; /* the same, as kernels address it; NULL until it is pinned */
    struct tutti_desk_board *board;
    void *lent; /* a lone rank's working memory on the GPU, for a NIC */
    size_t lent_bytes;
    bool suspended; /* lent is only a range of addresses */

    struct gpu_engine *engine;
    LIST_ENTRY(gpu_desk) link;

    uint64_t launches;

    /* The engine's. */
    uint64_t announced; /* launches */
    uint64_t number;    /* the latest of the board's sequence */
    uint64_t cleared;   /* what that was when the flagged words were last cleared */
    struct tutti_desk_notice notice;
    struct tutti_batch batch;
    size_t capacity;
    struct tutti_call foreseen;
    bool serving;
    bool early; /* it serves a forecast, whose kernel is yet to come */
    bool ended; /* the kernel that it serves has been told to, once it has done its commands */
    bool failed;

    struct desk_forecast forecasts[DESK_FORECASTS];
};

/* desk.c: does all that needs no waiting. now is 0 unless the engine has been waiting. */
void tutti_desk_advance(struct gpu_desk *desk, uint64_t now, bool *moved);

/* engine.c: one thread serves the desks of each GPU. It makes no CUDA call. */
int tutti_engine_add(struct gpu_desk *desk);
void tutti_engine_remove(struct gpu_desk *desk);
void tutti_engine_wake(struct gpu_engine *engine);
/* For a graph's host node, since a kernel cannot wake a thread. */
void tutti_engine_wake_all(void *unused);

/* announce.c: enqueues a batch. */
int tutti_desk_launch(struct gpu_desk *desk, const struct gpu_turn *turn,
                      const struct tutti_batch *batch);

/* spanning.c. Creation is collective, and takes over the span. The rest accept NULL. */
int tutti_desk_create(struct tutti_gpu *gpu, const struct tutti_meeting *meeting,
                      struct tutti_span *span, int status);
void tutti_desk_close(struct gpu_desk *desk, enum tutti_presence how);
void tutti_desk_destroy(struct gpu_desk *desk);

/* These two cover the NICs' hold on the working memory, and a lone rank's memory itself. */
void tutti_desk_suspend(struct gpu_desk *desk);
int tutti_desk_resume(struct gpu_desk *desk);

/* Where kernels find an address, which may be in the host's working memory. */
TUTTI_INLINE char *tutti_desk_translate(const struct gpu_desk *desk, const void *address)
{
    const uintptr_t offset = (uintptr_t)address - (uintptr_t)desk->memory.all.base;
    return offset < desk->memory.all.bytes ? desk->memory_on_gpu + offset : (char *)address;
}

#endif
