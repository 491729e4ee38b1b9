/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * cuIpcCloseMemHandle() waits for every kernel of its context, and keeps all threads from launching
 * meanwhile. One of our kernels may be waiting for a peer that needs this process's next launch. So
 * that call is made in a lull: while no rank of the context has a kernel, or is launching one.
 */
#include "config.h"

#include "cuda/rank.h"
#include "util/sync.h"

/* Guards the list, and each rank's count of those who are looking at it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, tutti_gpu) ranks;

void tutti_lull_add(struct tutti_gpu *gpu)
{
    pthread_mutex_lock(&lock);
    LIST_INSERT_HEAD(&ranks, gpu, lull.link);
    gpu->lull.listed = true;
    pthread_mutex_unlock(&lock);
}

void tutti_lull_remove(struct tutti_gpu *gpu)
{
    for (const uint64_t since = tutti_now(); gpu->lull.listed;) {
        pthread_mutex_lock(&lock);
        gpu->lull.listed = gpu->lull.lookers > 0;
        if (!gpu->lull.listed)
            LIST_REMOVE(gpu, lull.link);
        pthread_mutex_unlock(&lock);
        if (gpu->lull.listed)
            tutti_back_off(since);
    }
}

void tutti_lull_enter(struct tutti_gpu *gpu)
{
    /* Pairs with lull_hold(): either it sees this launch, or the lull is seen here. */
    atomic_fetch_add(&gpu->lull.steps, 1);
    for (uint64_t since = 0; atomic_load(&gpu->lull.holds); tutti_back_off(since))
        since = since ? since : tutti_now();
}

void tutti_lull_leave(struct tutti_gpu *gpu)
{
    atomic_store_explicit(&gpu->lull.steps,
                          atomic_load_explicit(&gpu->lull.steps, memory_order_relaxed) + 1,
                          memory_order_release);
}

/* Needs the lock, and lets go of it meanwhile. A replay leaves no trace but the order's event. */
static bool lull_look(struct tutti_gpu *gpu, CUstream stream)
{
    const uint64_t steps = atomic_load(&gpu->lull.steps);
    bool idle = steps % 2 == 0;
    if (!idle || (steps == gpu->lull.idle_at && !gpu->order.mixed))
        return idle;
    gpu->lull.lookers++;
    pthread_mutex_unlock(&lock);
    /* A context that has failed has no kernels. */
    const int rc = tutti_order_query(gpu, stream, NULL, &idle);
    idle |= rc != TUTTI_OK;
    pthread_mutex_lock(&lock);
    gpu->lull.lookers--;
    if (idle)
        gpu->lull.idle_at = steps;
    return idle;
}

/* Needs the lock. Holds up the context's launches, or lets them go. Says if none has slipped in. */
static bool lull_hold(CUcontext context, bool holds)
{
    bool idle = true;
    for (struct tutti_gpu *gpu = LIST_FIRST(&ranks); gpu; gpu = LIST_NEXT(gpu, lull.link)) {
        if (gpu->place.context != context)
            continue;
        atomic_store(&gpu->lull.holds, holds);
        idle &= atomic_load(&gpu->lull.steps) == gpu->lull.idle_at;
    }
    return idle;
}

/* Needs the lock. */
static bool lull_is_held(CUcontext context)
{
    const struct tutti_gpu *gpu = LIST_FIRST(&ranks);
    while (gpu && !(gpu->place.context == context && atomic_load(&gpu->lull.holds)))
        gpu = LIST_NEXT(gpu, lull.link);
    return gpu != NULL;
}

bool tutti_lull_begin(CUcontext context)
{
    CUstream stream;
    bool idle = true;
    if (cu.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING) != CUDA_SUCCESS)
        return false;
    pthread_mutex_lock(&lock);
    for (struct tutti_gpu *gpu = LIST_FIRST(&ranks); gpu && idle; gpu = LIST_NEXT(gpu, lull.link))
        idle = gpu->place.context != context || lull_look(gpu, stream);
    const bool tries = idle && !lull_is_held(context);
    const bool begun = tries && lull_hold(context, true);
    if (tries && !begun)
        lull_hold(context, false);
    pthread_mutex_unlock(&lock);
    cu.cuStreamDestroy(stream);
    return begun;
}

void tutti_lull_end(CUcontext context)
{
    pthread_mutex_lock(&lock);
    lull_hold(context, false);
    pthread_mutex_unlock(&lock);
}
