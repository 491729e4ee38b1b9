/* SPDX-License-Identifier: BSD-3-Clause */
/* The modelled machine, as the environment describes it. */
#ifndef FAKE_SETTINGS_H
#define FAKE_SETTINGS_H

#include <stddef.h>

#define FAKE_GPUS 32
#define FAKE_FIRST_BUS 0x1a

enum fake_link {
    FAKE_GRANTED,
    FAKE_DENIED,
    FAKE_BROKEN,
};

struct fake_settings {
    int gpus, multiprocessors, version;
    int slices; /* GPUs that share a bus id */
    size_t memory;
    unsigned seed;
    int devices;
    int gpu_of[FAKE_GPUS];                         /* by device ordinal */
    unsigned char link[FAKE_GPUS][FAKE_GPUS];      /* enum fake_link, by physical GPU */
    unsigned char no_nvlink[FAKE_GPUS][FAKE_GPUS]; /* by physical GPU */
};

#pragma GCC visibility push(hidden)

extern struct fake_settings fake_settings;

/* Fills fake_settings, once. */
void fake_settings_load(void);

/* Counts a use of a call, and returns the code that FAKE_CUDA_FAIL has for it, or 0. */
int fake_settings_failure(const char *call);

#pragma GCC visibility pop

#endif
