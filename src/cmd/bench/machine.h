/* SPDX-License-Identifier: BSD-3-Clause */
/* The hardware that a benchmark runs on. */
#ifndef TUTTI_CMD_BENCH_MACHINE_H
#define TUTTI_CMD_BENCH_MACHINE_H

#include <stddef.h>
#include <stdint.h>

#include "cmd/bench/courier.h"

enum bench_memory {
    BENCH_GPU_MEMORY,
    BENCH_HOST_MEMORY,
    BENCH_ANY_MEMORY
};

extern const char *const bench_memory_names[];

struct bench_machine {
    char cpu[128];
    int cpus;       /* that we may run on */
    int gpus;       /* 0 for host ranks */
    char gpu[512];  /* the models */
    int driver;     /* the CUDA version that it supports, as 13000 */
    bool lacks_mps; /* false also if the driver is too old to say */

    /* The rest matters under a launcher. */
    struct bench_courier *courier; /* NULL without one */
    int hosts;
    int local_rank;
    uint64_t gpu_hash; /* of that rank's GPU */
    int most_sharers;
};

/* Leaves CUDA untouched in this process, whose children could not use it otherwise. */
void bench_machine_probe(struct bench_machine *machine, enum bench_memory memory,
                         const struct bench_launcher *launcher, struct bench_courier *courier);

/*
 * Ranks go round the GPUs. This is how many are on the GPU of one of them, or under a launcher on
 * the fullest; 0 for host ranks.
 */
int bench_machine_sharers(const struct bench_machine *machine, int ranks, int rank);

/* Zeroed memory that later children share. */
void *bench_share(size_t bytes);

#endif
