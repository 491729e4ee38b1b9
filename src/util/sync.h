/* SPDX-License-Identifier: BSD-3-Clause */
/* The host's fences, sleeps and clock. */
#ifndef TUTTI_UTIL_SYNC_H
#define TUTTI_UTIL_SYNC_H

#include <linux/futex.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "util/inline.h"

#define TUTTI_MICROSECOND 1000ULL
#define TUTTI_MILLISECOND 1000000ULL
#define TUTTI_SECOND 1000000000ULL

TUTTI_INLINE uint64_t tutti_acquire(const uint64_t *word)
{
    return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

TUTTI_INLINE void tutti_release(uint64_t *word, uint64_t value)
{
    __atomic_store_n(word, value, __ATOMIC_RELEASE);
}

/* Orders an earlier store before a later load. */
TUTTI_INLINE void tutti_fence(void)
{
#ifdef __SANITIZE_THREAD__
    /* ThreadSanitizer does not model fences, and a locked operation orders as much. */
    static thread_local atomic_int word;
    atomic_fetch_add(&word, 1);
#else
    atomic_thread_fence(memory_order_seq_cst);
#endif
}

/* Puts stores that bypassed the cache before any later release, as ordinary ones are. */
TUTTI_INLINE void tutti_fence_streams(void)
{
#ifdef __x86_64__
    __builtin_ia32_sfence();
#endif
}

/* Asks for a cache line that is about to be written. The builtin only reads, on a plain x86-64. */
TUTTI_INLINE void tutti_prefetch_to_write(const char *address)
{
#ifdef __x86_64__
    __asm__ volatile("prefetchw %0" : : "m"(*address));
#else
    __builtin_prefetch(address, 1);
#endif
}

/* Stands in a polling loop, to leave the core to its other hardware thread. */
TUTTI_INLINE void tutti_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

TUTTI_INLINE uint64_t tutti_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * TUTTI_SECOND + (uint64_t)now.tv_nsec;
}

TUTTI_INLINE struct timespec tutti_timespec(uint64_t nanoseconds)
{
    return (struct timespec){(time_t)(nanoseconds / TUTTI_SECOND),
                             (long)(nanoseconds % TUTTI_SECOND)};
}

/* Sleeps for an eighth of the time that has passed since a wait began, from 20 us to 20 ms. */
TUTTI_INLINE void tutti_back_off(uint64_t since)
{
    const uint64_t limit = 20 * TUTTI_MILLISECOND;
    const uint64_t span = (tutti_now() - since) / 8 + 20 * TUTTI_MICROSECOND;
    const struct timespec nap = tutti_timespec(span < limit ? span : limit);
    nanosleep(&nap, NULL);
}

/*
 * The longest nap of a thread that has waited so long for what cannot wake it. Beyond the usual
 * limit it stays a trifle beside the wait, and lets a long one cost next to no processor time.
 */
TUTTI_INLINE uint64_t tutti_longest_nap(uint64_t waited, uint64_t usual)
{
    const uint64_t limit = 50 * TUTTI_MILLISECOND;
    const uint64_t share = waited / 128 < limit ? waited / 128 : limit;
    return share > usual ? share : usual;
}

/* Sleeps while *word, which processes may share, holds a value. May return early. */
TUTTI_INLINE void tutti_futex_wait(atomic_uint *word, unsigned value, uint64_t nanoseconds)
{
    const struct timespec limit = tutti_timespec(nanoseconds);
    syscall(SYS_futex, word, FUTEX_WAIT, value, &limit, NULL, 0);
}

/* Changes *word, and wakes whoever sleeps on it. */
TUTTI_INLINE void tutti_futex_ring(atomic_uint *word)
{
    atomic_fetch_add(word, 1);
    syscall(SYS_futex, word, FUTEX_WAKE, INT32_MAX, NULL, NULL, 0);
}

#endif
