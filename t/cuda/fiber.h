/* SPDX-License-Identifier: BSD-3-Clause */
/* Fibers: stacks of one thread that hand the CPU to one another without a system call. */
#ifndef FAKE_FIBER_H
#define FAKE_FIBER_H

#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

/* Lies just above its own stack, and so just below the next fiber's. */
struct fake_fiber {
    void *saved;
    char *stack;
    size_t stack_size;
    struct fake_fiber *next;
    void (*entry)(void);
    uint64_t canary;
};

/* Describes the calling thread's own stack. */
void fake_fiber_adopt(struct fake_fiber *fiber);
/* Makes a list of fibers that will each call entry, which must not return. They last for good. */
struct fake_fiber *fake_fiber_create_batch(void (*entry)(void));
void fake_fiber_switch(struct fake_fiber *from, struct fake_fiber *to);
bool fake_fiber_overflowed(const struct fake_fiber *fiber);

#pragma GCC visibility pop

#endif
