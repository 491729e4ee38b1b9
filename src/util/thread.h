/* SPDX-License-Identifier: BSD-3-Clause */
/* The library's own threads. */
#ifndef TUTTI_UTIL_THREAD_H
#define TUTTI_UTIL_THREAD_H

#include <pthread.h>

/* Starts a thread that takes none of the program's signals. It is detached if thread is NULL. */
int tutti_thread_start(void *(*run)(void *), void *argument, pthread_t *thread);

/*
 * Defines a lock that no fork finds held, as a child would wait for it for ever. A fork takes it
 * after the library's other locks, so none of those may be taken under it.
 */
#define TUTTI_INNERMOST_LOCK(name)                                    \
    static pthread_mutex_t name;                                      \
    static void name##_take(void)                                     \
    {                                                                 \
        pthread_mutex_lock(&(name));                                  \
    }                                                                 \
    static void name##_give(void)                                     \
    {                                                                 \
        pthread_mutex_unlock(&(name));                                \
    }                                                                 \
    __attribute__((constructor)) static void name##_watch_forks(void) \
    {                                                                 \
        pthread_atfork(name##_take, name##_give, name##_give);        \
    }                                                                 \
    static pthread_mutex_t name = PTHREAD_MUTEX_INITIALIZER

#endif
