/* SPDX-License-Identifier: BSD-3-Clause */
/* The library's own threads. */
#ifndef TUTTI_UTIL_THREAD_H
#define TUTTI_UTIL_THREAD_H

#include <pthread.h>

/* Starts a thread that takes none of the program's signals. It is detached if thread is NULL. */
int tutti_thread_start(void *(*run)(void *), void *argument, pthread_t *thread);

#endif
