/* SPDX-License-Identifier: BSD-3-Clause */
/* What the cases ask of the operating system. Each call gives up if it fails. */
#include "config.h"

#include "suite.h"

#include <dirent.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>
#include <time.h>

void *allocate(size_t size)
{
    void *memory = calloc(1, size ? size : 1);
    if (!memory)
        give_up("cannot allocate %zu bytes", size);
    return memory;
}

long process_heap(void)
{
#if __GLIBC_PREREQ(2, 33)
    const struct mallinfo2 heap = mallinfo2();
#else
    const struct mallinfo heap = mallinfo();
#endif
    return (long)(heap.uordblks + heap.hblkhd);
}

void sleep_ms(unsigned milliseconds)
{
    nanosleep(&(struct timespec){milliseconds / 1000, milliseconds % 1000 * 1000000L}, NULL);
}

pthread_t thread_start(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, argument))
        give_up("cannot start a thread");
    return thread;
}

int folder_count(const char *path)
{
    struct dirent **entries = NULL;
    const int count = scandir(path, &entries, NULL, NULL);
    if (count < 0)
        give_up("cannot list %s", path);
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free(entries);
    return count;
}

static void signal_ignore(int)
{
}

void interruptions_start(void)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = signal_ignore}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
}

void interruptions_stop(void)
{
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}
