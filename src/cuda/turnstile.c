/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Ranks that share a context take turns to launch. The driver gives a stream a hardware queue when
 * it gets work and has none, and threads that launch at the same moment can be given the same one.
 * One rank's kernel could then wait for a kernel that is queued behind it.
 */
#include "config.h"

#include <sched.h>

#include "cuda/rank.h"
#include "util/sync.h"

/*
 * A launch blocks when its queue is full, perhaps until a peer launches, so a turn can be taken
 * over. This is far longer than any launch that does not block.
 */
#define TURN_TIME (20 * TUTTI_MILLISECOND)

/* A stream loses its queue only once all others were used, and this is too short for that. */
#define KEEP_TIME (100 * TUTTI_MICROSECOND)

/* When the current turn began, or 0. */
static _Atomic uint64_t turn;

uint64_t tutti_turnstile_enter(struct tutti_gpu *gpu, const struct gpu_turn *launch)
{
    if (!gpu->shares_context || launch->captured)
        return 0;
    const bool keeps =
        launch->stream == gpu->last_stream && tutti_now() - gpu->last_launch < KEEP_TIME;
    gpu->last_stream = launch->stream;
    if (keeps)
        return 0;
    /* A stream with a backlog has its queue, and its rank would only hold the others up. */
    gpu->congested = gpu->congested && cu.cuStreamQuery(launch->stream) == CUDA_ERROR_NOT_READY;
    if (gpu->congested)
        return 0;
    for (unsigned spins = 1;; spins++) {
        uint64_t current = atomic_load(&turn);
        const uint64_t now = tutti_now();
        if ((!current || now > current + TURN_TIME) &&
            atomic_compare_exchange_weak(&turn, &current, now))
            return now;
        if (spins % 256 == 0)
            sched_yield();
        tutti_relax();
    }
}

void tutti_turnstile_leave(struct tutti_gpu *gpu, uint64_t ticket)
{
    if (gpu->shares_context)
        gpu->last_launch = tutti_now();
    if (ticket)
        gpu->congested = !atomic_compare_exchange_strong(&turn, &ticket, 0);
}
