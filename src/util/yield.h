/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Yielding, while it pays. A waiting peer soon hands the processor back, but a busy program keeps
 * it for a whole time slice, which a sleeper that is woken need not wait out. So each lost slice
 * earns a thread some time of sleeping in place of yielding, and only the first few are forgiven.
 */
#ifndef TUTTI_UTIL_YIELD_H
#define TUTTI_UTIL_YIELD_H

#include <sched.h>

#include "util/number.h"
#include "util/sync.h"

#define TUTTI_YIELD_SLICE TUTTI_MILLISECOND
#define TUTTI_YIELD_FORGIVEN 4

/* A peer's long copy looks like a busy program, so the penalty is short where sleeps are dear. */
#define TUTTI_YIELD_PENALTY_MEMORY (100 * TUTTI_MILLISECOND)
#define TUTTI_YIELD_PENALTY_NETWORK (20 * TUTTI_MILLISECOND)

/* Starts as zeros, and belongs to one thread at a time. */
struct tutti_yields {
    uint64_t resume_at;
};

TUTTI_INLINE bool tutti_yields_pay(const struct tutti_yields *yields, uint64_t now)
{
    return now >= yields->resume_at;
}

TUTTI_INLINE void tutti_yield(struct tutti_yields *yields, uint64_t now, uint64_t penalty)
{
    sched_yield();
    if (tutti_now() - now >= TUTTI_YIELD_SLICE)
        yields->resume_at =
            tutti_max(yields->resume_at, tutti_excess(now, TUTTI_YIELD_FORGIVEN * penalty)) +
            penalty;
}

#endif
