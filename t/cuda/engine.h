/* SPDX-License-Identifier: BSD-3-Clause */
/* An engine is the thread that runs one context's kernels and copies. */
#ifndef FAKE_ENGINE_H
#define FAKE_ENGINE_H

#include "fiber.h"
#include "model.h"

#pragma GCC visibility push(hidden)

#define FAKE_CACHED_RANGES 64
#define FAKE_CACHE_HINTS 1024

/* A region as one context sees it. */
struct fake_range {
    uintptr_t start;
    size_t size;
    char *bytes;
    uint64_t mask;
    bool writable, lossy;
    enum fake_counter counter;
    long long accesses, stores;
    struct fake_region *region;
};

struct fake_engine {
    CUcontext context;
    uint64_t random;
    bool progressed; /* a thread ended or changed memory */
    struct fake_grid *grid;
    struct fake_fiber home, *running, *spare;
    unsigned version, cached;
    unsigned char hints[FAKE_CACHE_HINTS]; /* by page: the range that was last found there */
    struct fake_range ranges[FAKE_CACHED_RANGES];
};

extern __thread struct fake_engine *fake_engine __attribute__((tls_model("initial-exec")));

/* A number below the limit, from a linear congruential generator's high bits. */
static inline unsigned fake_random(struct fake_engine *engine, unsigned limit)
{
    engine->random = engine->random * 6364136223846793005ULL + 1442695040888963407ULL;
    return (unsigned)((engine->random >> 32) * limit >> 32);
}

/* grid.c */

struct fake_grid *fake_grid_create(struct fake_task *task);
/*
 * Runs every thread until it polls or ends, and returns whether the launch is over. Kernels count
 * polls to time their slow paths, so in a sprint one thread polls thousands of times on end. If
 * that ends its wait, the next does the same.
 */
bool fake_grid_advance(struct fake_grid *grid, bool sprint);
/* Returns the grid's task. */
struct fake_task *fake_grid_destroy(struct fake_grid *grid);
/* For a kernel's thread: fails the context, and never runs again. */
[[noreturn]] __attribute__((format(printf, 2, 3))) void fake_fault(CUresult error,
                                                                   const char *format, ...);

/* access.c */

/* Empties the cache of ranges, and publishes their counts. Needs the lock. */
void fake_ranges_flush(struct fake_engine *engine);

#pragma GCC visibility pop

#endif
