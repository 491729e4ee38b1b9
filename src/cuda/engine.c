/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A kernel cannot wake a thread, so an engine looks at its boards: without a pause while things
 * move or a launch is fresh, and then after naps that grow with the quiet. A nap is so small a part
 * of the quiet before it that it adds next to nothing to the program's time.
 */
#include "config.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "cuda/desk.h"
#include "cuda/rdma.h"
#include "util/sync.h"
#include "util/thread.h"
#include "util/yield.h"

#define SPIN_TIME (50 * TUTTI_MICROSECOND)
#define YIELD_TIME (3 * TUTTI_MILLISECOND)
/* A yield that takes this long has let another thread run, and spinning stops for so long. */
#define HANDOVER_TIME (10 * TUTTI_MICROSECOND)
#define COURTESY_TIME (10 * TUTTI_MILLISECOND)
#define LONGEST_NAP (100 * TUTTI_MILLISECOND)
/* While a call waits for a peer, whose word a GPU rank has no bell for. */
#define LONGEST_SERVING_NAP (20 * TUTTI_MILLISECOND)

enum {
    NAP_SHARE = 256
};

struct gpu_engine {
    int device;
    void *context;
    bool crowded;
    pthread_t thread;
    pthread_mutex_t lock; /* held while the desks are served */
    atomic_int knocking;  /* threads that want the lock */
    LIST_HEAD(, gpu_desk) desks;
    struct tutti_bell bell;
    atomic_bool woken;
    LIST_ENTRY(gpu_engine) link;
};

static pthread_mutex_t registry = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, gpu_engine) engines;

struct engine_round {
    bool moved;
    bool serving;
    bool deserted;
};

static struct engine_round engine_serve(struct gpu_engine *engine, uint64_t now)
{
    struct engine_round round = {0};
    /* A mutex is not fair. */
    while (atomic_load_explicit(&engine->knocking, memory_order_relaxed))
        sched_yield();
    pthread_mutex_lock(&engine->lock);
    for (struct gpu_desk *desk = LIST_FIRST(&engine->desks); desk; desk = LIST_NEXT(desk, link)) {
        tutti_desk_advance(desk, now, &round.moved);
        round.serving |= desk->serving && !desk->early;
    }
    round.deserted = LIST_EMPTY(&engine->desks);
    pthread_mutex_unlock(&engine->lock);
    return round;
}

static void engine_nap(struct gpu_engine *engine, uint64_t nanoseconds)
{
    const unsigned rings = atomic_load(&engine->bell.rings);
    atomic_fetch_add(&engine->bell.sleepers, 1);
    /* Pairs with the fence in tutti_bell_ring(). */
    tutti_fence();
    if (!atomic_load(&engine->woken))
        tutti_futex_wait(&engine->bell.rings, rings, nanoseconds);
    atomic_fetch_sub(&engine->bell.sleepers, 1);
}

/*
 * The scheduler may leave two ranks' engines on one processor for a long time, where each would
 * spin while the other has work. A thread that keeps a whole time slice is no such peer.
 */
static void engine_yield(uint64_t *shared_until)
{
    const uint64_t before = tutti_now();
    sched_yield();
    const uint64_t lapse = tutti_now() - before;
    if (lapse >= HANDOVER_TIME)
        *shared_until = lapse < TUTTI_YIELD_SLICE ? before + COURTESY_TIME : 0;
}

static void *engine_run(void *argument)
{
    struct gpu_engine *engine = argument;
    /* We make no CUDA call here, but a network plugin may. */
    tutti_rdma_enter(engine->context);
    /* The usual slack is longer than the shortest naps. */
    prctl(PR_SET_TIMERSLACK, TUTTI_MICROSECOND);
    for (uint64_t stirred = tutti_now(), shared_until = 0;;) {
        const uint64_t now = tutti_now();
        const bool woken = atomic_load(&engine->woken) && atomic_exchange(&engine->woken, false);
        const struct engine_round round = engine_serve(engine, now);
        if (round.deserted)
            return NULL;
        if (round.moved || woken)
            stirred = now;
        else if (now - stirred >= YIELD_TIME)
            engine_nap(engine, tutti_min((now - stirred) / NAP_SHARE,
                                         round.serving ? LONGEST_SERVING_NAP : LONGEST_NAP));
        else if (engine->crowded || now < shared_until || now - stirred >= SPIN_TIME)
            engine_yield(&shared_until);
    }
}

void tutti_engine_wake(struct gpu_engine *engine)
{
    atomic_store(&engine->woken, true);
    tutti_bell_ring(&engine->bell);
}

void tutti_engine_wake_all(void *)
{
    pthread_mutex_lock(&registry);
    for (struct gpu_engine *engine = LIST_FIRST(&engines); engine; engine = LIST_NEXT(engine, link))
        tutti_engine_wake(engine);
    pthread_mutex_unlock(&registry);
}

static void engine_lock(struct gpu_engine *engine)
{
    atomic_fetch_add(&engine->knocking, 1);
    pthread_mutex_lock(&engine->lock);
    atomic_fetch_sub(&engine->knocking, 1);
}

static int engine_create(struct gpu_desk *desk)
{
    struct gpu_engine *engine = malloc(sizeof(*engine));
    if (!engine)
        return tutti_fail_memory();
    *engine = (struct gpu_engine){.device = desk->gpu->place.device,
                                  .context = desk->gpu->place.context,
                                  .crowded = tutti_span_is_crowded(desk->span),
                                  .lock = PTHREAD_MUTEX_INITIALIZER};
    LIST_INSERT_HEAD(&engine->desks, desk, link);
    const int rc = tutti_thread_start(engine_run, engine, &engine->thread);
    if (rc) {
        free(engine);
        return rc;
    }
    LIST_INSERT_HEAD(&engines, engine, link);
    desk->engine = engine;
    return TUTTI_OK;
}

int tutti_engine_add(struct gpu_desk *desk)
{
    int rc = TUTTI_OK;
    pthread_mutex_lock(&registry);
    struct gpu_engine *engine = LIST_FIRST(&engines);
    while (engine && engine->device != desk->gpu->place.device)
        engine = LIST_NEXT(engine, link);
    if (engine) {
        engine_lock(engine);
        desk->engine = engine;
        LIST_INSERT_HEAD(&engine->desks, desk, link);
        pthread_mutex_unlock(&engine->lock);
    } else {
        rc = engine_create(desk);
    }
    pthread_mutex_unlock(&registry);
    return rc;
}

void tutti_engine_remove(struct gpu_desk *desk)
{
    struct gpu_engine *engine = desk->engine;
    if (!engine)
        return;
    pthread_mutex_lock(&registry);
    engine_lock(engine);
    LIST_REMOVE(desk, link);
    desk->engine = NULL;
    const bool last = LIST_EMPTY(&engine->desks);
    pthread_mutex_unlock(&engine->lock);
    if (last)
        LIST_REMOVE(engine, link);
    pthread_mutex_unlock(&registry);
    if (!last)
        return;
    tutti_engine_wake(engine);
    pthread_join(engine->thread, NULL);
    free(engine);
}
