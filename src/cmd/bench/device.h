/* SPDX-License-Identifier: BSD-3-Clause */
/* One rank's buffers, stream and clock, on the host or on a GPU. A failure ends the process. */
#ifndef TUTTI_CMD_BENCH_DEVICE_H
#define TUTTI_CMD_BENCH_DEVICE_H

#include "cmd/bench/machine.h"

/* Small enough to stay in a cache between the copy and the comparison. */
#define BENCH_WINDOW_BYTES ((size_t)4 << 20)

struct bench_device {
    int rank;
    char *buffers[2];
    char *window; /* host memory that copies reach without synchronising the context */
    void *stream;
    void *events[3]; /* the marks, and one that keeps no time */
    void *kernels[2];
    double times[2];
    int gpu;
};

struct bench_device_ops {
    unsigned most_iterations;

    void (*open)(struct bench_device *device, size_t bytes);
    void (*close)(struct bench_device *device);

    /* These three are in stream order. */
    void (*copy)(struct bench_device *device, void *to, const void *from, size_t bytes);
    void (*set)(struct bench_device *device, void *to, unsigned char byte, size_t bytes);
    void (*mark)(struct bench_device *device, int which);

    void (*wait)(struct bench_device *device);
    /* Waits, and spoils the window. */
    bool (*equal)(struct bench_device *device, const void *left, const void *right, size_t count,
                  size_t size);
    /* Seconds from mark 0 to mark 1, after a wait. */
    double (*elapsed)(struct bench_device *device);

    /* The rest is for GPUs only. */
    void (*launch_nothing)(struct bench_device *device, bool record_event);
    size_t (*free_bytes)(struct bench_device *device);
    void (*begin_capture)(struct bench_device *device);
    void *(*end_capture)(struct bench_device *device);
    /* Consumes the captured graph, and returns what replay and discard take. */
    void *(*instantiate)(struct bench_device *device, void *captured);
    void (*replay)(struct bench_device *device, void *graph);
    void (*discard)(struct bench_device *device, void *graph);
};

extern const struct bench_device_ops bench_host_ops;
extern const struct bench_device_ops bench_gpu_ops;

double bench_host_seconds(void);
/* Keeps the calling thread on the rank's own processor, if there is one for each. */
void bench_host_bind(int rank, int ranks);

void bench_gpu_probe(struct bench_machine *machine, bool required);

#endif
