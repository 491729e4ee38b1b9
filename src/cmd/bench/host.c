/* SPDX-License-Identifier: BSD-3-Clause */
/* The device of a host rank, whose calls have finished when they return. */
#include "config.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "cmd/bench/device.h"
#include "cmd/command.h"

double bench_host_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

void bench_host_bind(int rank, int ranks)
{
    cpu_set_t set;
    if (sched_getaffinity(0, sizeof(set), &set) < 0 || CPU_COUNT(&set) < ranks)
        return;
    for (int cpu = 0, place = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &set) && place++ != rank)
            CPU_CLR(cpu, &set);
    sched_setaffinity(0, sizeof(set), &set);
}

static char *allocate(const struct bench_device *device, size_t bytes)
{
    void *memory = NULL;
    if (posix_memalign(&memory, 4096, bytes))
        command_die("rank %d: no memory for a buffer of %zu bytes", device->rank, bytes);
    return memory;
}

static void host_open(struct bench_device *device, size_t bytes)
{
    device->buffers[0] = allocate(device, bytes);
    device->buffers[1] = allocate(device, bytes);
    device->window = allocate(device, BENCH_WINDOW_BYTES);
}

static void host_close(struct bench_device *device)
{
    free(device->buffers[0]);
    free(device->buffers[1]);
    free(device->window);
}

static void host_copy(struct bench_device *, void *to, const void *from, size_t bytes)
{
    memcpy(to, from, bytes);
}

static void host_set(struct bench_device *, void *to, unsigned char byte, size_t bytes)
{
    memset(to, byte, bytes);
}

static void host_mark(struct bench_device *device, int which)
{
    device->times[which] = bench_host_seconds();
}

static void host_wait(struct bench_device *)
{
}

static bool host_equal(struct bench_device *, const void *left, const void *right, size_t count,
                       size_t size)
{
    return !memcmp(left, right, count * size);
}

static double host_elapsed(struct bench_device *device)
{
    return device->times[1] - device->times[0];
}

const struct bench_device_ops bench_host_ops = {
    .most_iterations = 16384,
    .open = host_open,
    .close = host_close,
    .copy = host_copy,
    .set = host_set,
    .mark = host_mark,
    .wait = host_wait,
    .equal = host_equal,
    .elapsed = host_elapsed,
};
