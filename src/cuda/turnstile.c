/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Ranks that share a context take turns to launch. The driver gives a stream a hardware queue when
 * it gets work, and threads that launch at the same moment can be given the same one. One rank's
 * kernel could then wait for a kernel that is queued behind it.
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

/* When the current turn began, or 0. */
static _Atomic uint64_t turn;

uint64_t tutti_turnstile_enter(struct tutti_gpu *gpu, const struct gpu_turn *launch)
{
    if (!gpu->shares_context || launch->captured)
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
    if (ticket)
        gpu->congested = !atomic_compare_exchange_strong(&turn, &ticket, 0);
}
