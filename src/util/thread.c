/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "util/thread.h"

#include <errno.h>
#include <signal.h>

#include "util/error.h"

int tutti_thread_start(void *(*run)(void *), void *argument, pthread_t *thread)
{
    sigset_t all;
    sigset_t before;
    pthread_t started;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int cause = pthread_create(&started, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (cause) {
        errno = cause;
        return tutti_fail_errno("pthread_create");
    }
    /* So that top and debuggers show whose it is. It has not been detached, so it is still there.
     */
    pthread_setname_np(started, "tutti");
    if (thread)
        *thread = started;
    else
        pthread_detach(started);
    return TUTTI_OK;
}
