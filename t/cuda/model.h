/* SPDX-License-Identifier: BSD-3-Clause */
/* The driver's objects. One lock guards them all; kernels and copies run outside it. */
#ifndef FAKE_MODEL_H
#define FAKE_MODEL_H

#include <cuda.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "machine.h"
#include "settings.h"

__attribute__((visibility("default"))) long long fakeCudaCounter(const char *name);

#pragma GCC visibility push(hidden)

#define FAKE_BLOCK_THREADS 512
#define FAKE_SHARED_BYTES (48 << 10)
#define FAKE_JUNK 0xa5

/* call.c: what every call does first. */

enum fake_need {
    FAKE_INIT = 0,
    FAKE_CURRENT = 1, /* a current context that has not failed */
    FAKE_UNSAFE = 2,  /* no capture that forbids unsafe calls */
};

enum fake_counter {
    FAKE_LAUNCHES,
    FAKE_LAST_CLUSTER,
    FAKE_PEER_PLAIN,
    FAKE_PEER_POOL,
    FAKE_PEER_MAPPED,
    FAKE_HOST_ACCESSES,
    FAKE_LOST_STORES,
    FAKE_FAULTS,
    FAKE_INJECTED,
    FAKE_ALLOCATIONS,
    FAKE_DEVICE_BYTES,
    FAKE_STREAMS,
    FAKE_EVENTS,
    FAKE_CONTEXT_USES,
    FAKE_LOCAL_ACCESSES,
    FAKE_PEER_STORES,
    FAKE_OTHER_STORES,
    FAKE_COUNTERS,
};

struct fake_list {
    void **items;
    size_t count;
};

extern pthread_mutex_t fake_mutex;
extern atomic_llong fake_counters[FAKE_COUNTERS];

int fake_lock(void);
void fake_unlock(const int *scope);
CUresult fake_enter(const char *function, unsigned needs);
/* A number for the calling thread that no other will ever have. */
unsigned fake_thread_id(void);
void fake_thread_start(void *(*run)(void *), void *argument);
/* Zeroed memory. The process ends if there is none. */
void *fake_new(size_t size);
void *fake_clone(const void *bytes, size_t size);
void fake_list_insert(struct fake_list *list, size_t index, void *item);
void fake_list_append(struct fake_list *list, void *item);
bool fake_list_has(const struct fake_list *list, const void *item);
/* Adds the items that the list lacks. */
void fake_list_merge(struct fake_list *list, const struct fake_list *more);
bool fake_list_remove(struct fake_list *list, const void *item);
void fake_list_clear(struct fake_list *list);

/* Holds the lock until the end of the scope. */
#define FAKE_LOCKED const int scope __attribute__((cleanup(fake_unlock), unused)) = fake_lock()
#define FAKE_TRY(call)                 \
    do {                               \
        const CUresult tried = (call); \
        if (tried != CUDA_SUCCESS)     \
            return tried;              \
    } while (0)
#define FAKE_CALL(needs) \
    FAKE_LOCKED;         \
    FAKE_TRY(fake_enter(__func__, needs))
/* Defines a call under the symbol, and with the type, that the toolkit's header gives it. */
#define FAKE_API(name, ...)                                                                     \
    __attribute__((visibility("default"))) typeof(name) exact_##name __asm__(FAKE_QUOTE(name)); \
    CUresult exact_##name(__VA_ARGS__)
#define FAKE_QUOTE(name) #name
/* Defines exactly this symbol, whatever the toolkit's header makes of its name. */
#define FAKE_EXACT(symbol, ...)                                                                   \
    __attribute__((visibility("default"))) CUresult exact_##symbol(__VA_ARGS__) __asm__(#symbol); \
    CUresult exact_##symbol(__VA_ARGS__)

static inline void *fake_pointer(uintptr_t address)
{
    return (void *)address;
}

static inline CUresult fake_valid(bool condition)
{
    return condition ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

/* context.c */

struct CUctx_st {
    CUdevice device;
    int uses;
    _Atomic CUresult error;
    bool peers[FAKE_GPUS];     /* whose plain allocations it may touch */
    struct fake_task *orphans; /* the work of destroyed streams */
    bool has_engine;
    pthread_cond_t wake;
    struct fake_list ready; /* tasks for the engine */
    atomic_bool has_ready;
};

CUcontext fake_context_current(void);
CUresult fake_context_check(CUcontext context);
CUresult fake_device_check(CUdevice device);
enum fake_link fake_device_link(CUdevice device, int gpu);

/* task.c: all submitted work is one graph of tasks. */

enum fake_work_kind {
    FAKE_NOTHING,
    FAKE_KERNEL,
    FAKE_COPY,
    FAKE_FILL,
    FAKE_FREE,
    FAKE_CALLBACK,
    FAKE_RECORD, /* this and the next are for graph nodes only */
    FAKE_WAIT,
};

struct fake_work {
    enum fake_work_kind kind;
    CUcontext context;
    void *data; /* owned: a kernel's parameter, or a copy's staged source */
    size_t size;
    uintptr_t to, from;
    bool to_pageable, from_pageable;
    unsigned char byte;
    CUfunction function;
    const struct fake_kernel *kernel;
    unsigned blocks, threads, shared;
    CUhostFn callback;
    void *argument;
    CUevent event;
};

struct fake_task {
    struct fake_work work;
    int references, blockers;
    bool done, awaited;
    uint64_t finished_at;
    struct fake_list successors;
};

struct fake_work fake_work_clone(const struct fake_work *work);
void fake_work_clear(struct fake_work *work);
/* A task starts once it is submitted and all that it comes after is done. Until then it is held. */
struct fake_task *fake_task_create(const struct fake_work *work);
struct fake_task *fake_task_create_empty(CUcontext context);
void fake_task_after(struct fake_task *task, struct fake_task *earlier);
void fake_task_submit(struct fake_task *task);
void fake_task_finish(struct fake_task *task);
/* Makes *slot a reference to task, which may be NULL, in place of the one that it had. */
void fake_task_assign(struct fake_task **slot, struct fake_task *task);
/* Drops the lock while it waits. */
CUresult fake_task_await(struct fake_task *task, CUcontext context);
/* Takes the lock itself. */
void fake_context_fail(CUcontext context, CUresult error, const char *cause);

/* engine.c */

void fake_engine_push(struct fake_task *task);

/* stream.c */

struct CUstream_st {
    CUcontext context; /* NULL once destroyed */
    unsigned long long id;
    CUstream alias;  /* CU_STREAM_LEGACY, CU_STREAM_PER_THREAD or NULL */
    unsigned thread; /* of a per-thread stream */
    bool blocking;
    struct fake_task *tail;
    struct fake_capture *capture;
    struct fake_list frontier; /* the nodes that the next captured one depends on */
};

struct CUevent_st {
    CUcontext context;
    unsigned flags;
    int references;
    struct fake_task *task;
    cuuint64_t capture_id; /* if the last record was captured */
    struct fake_list frontier;
};

extern struct fake_list fake_streams;

/* Replaces a handle with the stream that it stands for. */
CUresult fake_stream_resolve(CUstream *stream);
/* The same, for a call that uses the stream: fails where a capture forbids that. */
CUresult fake_stream_use(CUstream *stream);
/* Submits a task behind the stream's work. */
void fake_stream_append(CUstream stream, struct fake_task *task);
/* Appends or captures a copy of the work. */
void fake_stream_enqueue(CUstream stream, struct fake_work work);
CUresult fake_context_drain(CUcontext context);
void fake_event_set(CUevent event, struct fake_task *task);
void fake_event_release(CUevent event);

/* capture.c and graph.c */

struct fake_capture {
    cuuint64_t id;
    CUgraph graph;
    CUstream origin;
    CUstreamCaptureMode mode;
    unsigned thread;
    bool invalid;
};

struct fake_capture *fake_capture_find(cuuint64_t id);
/* Invalidates a capture, says why, and returns the error. */
CUresult fake_capture_spoil(struct fake_capture *capture, CUresult error);
CUresult fake_capture_check_unsafe(const char *call);
CUresult fake_capture_check_context(CUcontext context);
/* The capture that a use of this stream would implicitly depend on, if any. */
struct fake_capture *fake_capture_implicit(CUstream stream);
CUgraph fake_graph_create(void);
void fake_graph_destroy(CUgraph graph);
CUgraphNode fake_graph_add(CUgraph graph, const struct fake_work *work,
                           const struct fake_list *after);
/* Whether each of the nodes is one of the ends, or comes before one. */
bool fake_graph_covers(CUgraph graph, const struct fake_list *ends, const struct fake_list *nodes);

/* region.c: the address space. */

enum fake_memory {
    FAKE_PLAIN,
    FAKE_POOL,
    FAKE_MAPPED,
    FAKE_MANAGED,
    FAKE_PINNED,
    FAKE_REGISTERED,
};

/*
 * The addresses of GPU memory are mapped to nothing, so host code that follows them crashes. The
 * bytes are elsewhere, each XORed with FAKE_JUNK, so that untouched pages read as junk for free.
 */
struct fake_region {
    enum fake_memory kind;
    uintptr_t start;
    size_t size;
    char *bytes;
    CUcontext context; /* NULL for pools and mappings */
    CUdevice device;   /* -1 if the owner is not visible */
    int gpu;
    bool portable;
    bool for_rdma;                   /* of a mapping */
    unsigned char access[FAKE_GPUS]; /* of a mapping: CUmemAccess_flags by device */
    struct fake_block *block;        /* of a mapping */
    uintptr_t range_start;           /* of a mapping: its reservation */
    size_t range_size;
    int descriptor;        /* of plain memory that other processes can open; else 0 */
    int opens;             /* of another process's plain memory */
    unsigned long file;    /* the inode of that */
    unsigned long long id; /* never reused */
    int references;
};

struct CUmemPoolHandle_st {
    unsigned char access[FAKE_GPUS];
};

extern struct CUmemPoolHandle_st fake_pools[FAKE_GPUS];
/* Grows whenever a right of access changes. */
extern atomic_uint fake_region_version;

void *fake_pages(size_t size, int protection);
CUresult fake_gpu_charge(int gpu, size_t size);
void fake_gpu_refund(int gpu, size_t size);
size_t fake_gpu_free(int gpu);
void fake_region_add(const struct fake_region *region);
/* The first region that has any of these bytes. */
struct fake_region *fake_region_find(uintptr_t start, size_t size);
void fake_region_remove(struct fake_region *region);
void fake_region_remove_all(CUcontext context);
void fake_region_release(struct fake_region *region);
CUmemAccess_flags fake_region_access(const struct fake_region *region, CUcontext context);
/* Checks grants of a GPU's memory, and applies them to a table of CUmemAccess_flags by device. */
CUresult fake_access_grant(unsigned char *access, int gpu, const CUmemAccessDesc *grants,
                           size_t count);

static inline bool fake_region_on_gpu(const struct fake_region *region)
{
    return region->kind <= FAKE_MAPPED;
}

static inline bool fake_region_on_host(const struct fake_region *region)
{
    return region->kind >= FAKE_PINNED;
}

static inline uint64_t fake_region_mask(const struct fake_region *region)
{
    return region && fake_region_on_gpu(region) ? FAKE_JUNK * 0x0101010101010101ULL : 0;
}

/* virtual.c and copy.c */

CUdevice fake_device_of(int gpu);
void fake_block_release(struct fake_block *block);
void fake_copy_masked(char *to, const char *from, size_t size, uint64_t mask);
/* Does a copy or a fill. Takes the lock itself. */
void fake_copy_run(const struct fake_work *work);

#pragma GCC visibility pop

#endif
