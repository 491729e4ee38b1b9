/* SPDX-License-Identifier: BSD-3-Clause */
/* What a kernel can ask of the modelled GPU. */
#ifndef FAKE_MACHINE_H
#define FAKE_MACHINE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(hidden)

#define FAKE_PARAMETER_BYTES 4096

struct fake_kernel {
    const char *name;
    void (*run)(const void *parameter);
    size_t parameter_size;
    struct fake_kernel *next;
};

struct fake_place {
    unsigned thread, threads, block, blocks;
    char *shared;
};

struct fake_pair {
    uint64_t low, high;
};

/* Where the running fiber is. */
extern __thread const struct fake_place *fake_here __attribute__((tls_model("initial-exec")));

bool fake_kernel_register(struct fake_kernel *kernel);

/* Checked accesses of 1, 2, 4 or 8 bytes, or of two words. Loads acquire, and stores release. */
uint64_t fake_load(const void *from, unsigned size);
void fake_store(void *to, unsigned size, uint64_t value);
struct fake_pair fake_load_pair(const void *from);
void fake_store_pair(void *to, struct fake_pair value);
/* Now and then lets other threads run between the two words. */
void fake_store_pair_torn(void *to, struct fake_pair value);
/* Atomically replaces a word with (word & keep) + add, and returns what it held. */
uint64_t fake_update(uint64_t *word, uint64_t keep, uint64_t add);

bool fake_barrier(unsigned size, bool vote);
void fake_yield(void);
uint64_t fake_nanoseconds(void);
[[noreturn]] void fake_trap(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
