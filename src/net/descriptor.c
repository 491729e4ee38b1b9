/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "net/descriptor.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool *guarded; /* by descriptor */
static size_t capacity;

static void descriptors_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void descriptors_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

static void descriptors_disown(void)
{
    for (size_t fd = 0; fd < capacity; fd++) {
        if (guarded[fd])
            close((int)fd);
        guarded[fd] = false;
    }
    descriptors_unlock();
}

static void descriptors_register(void)
{
    pthread_atfork(descriptors_lock, descriptors_unlock, descriptors_disown);
}

void tutti_descriptors_watch_forks(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, descriptors_register);
}

/* Without memory a descriptor goes unguarded, which is no reason to fail. */
static void descriptor_mark(int fd, bool guard)
{
    const size_t wanted = 2 * (size_t)fd + 64;
    bool *grown = guard && (size_t)fd >= capacity ? realloc(guarded, wanted) : NULL;
    if (grown) {
        memset(grown + capacity, 0, wanted - capacity);
        guarded = grown;
        capacity = wanted;
    }
    if ((size_t)fd < capacity)
        guarded[fd] = guard;
}

static int descriptor_change(int fd, bool guard, bool closes)
{
    const int cause = errno;
    if (fd < 0)
        return fd;
    tutti_descriptors_watch_forks();
    descriptors_lock();
    descriptor_mark(fd, guard);
    if (closes)
        close(fd);
    descriptors_unlock();
    errno = cause;
    return closes ? -1 : fd;
}

int tutti_descriptor_guard(int fd)
{
    return descriptor_change(fd, true, false);
}

int tutti_descriptor_release(int fd)
{
    return descriptor_change(fd, false, false);
}

void tutti_descriptor_close(int *fd)
{
    *fd = descriptor_change(*fd, false, true);
}
