/* SPDX-License-Identifier: BSD-3-Clause */
/* The context switch, for x86-64 and AArch64. */
#include "config.h"

#include "fiber.h"
#include "model.h"

#include <stdio.h>
#include <sys/mman.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#define LEAVE(save, to) __sanitizer_start_switch_fiber(save, (to)->stack, (to)->stack_size)
#define ARRIVE(saved) __sanitizer_finish_switch_fiber(saved, NULL, NULL)
#else
#define LEAVE(save, to) (void)(save)
#define ARRIVE(saved) (void)(saved)
#endif

/* The odd number of cache lines spreads the stacks' tops over all the sets of a cache. */
#define STRIDE ((size_t)(128 << 10) + (size_t)17 * 64)
#define BATCH 256
#define CANARY 0x6b63617473646e65ULL

/* Saves the registers that a call preserves, changes stacks, and passes `fiber` to a new one. */
__attribute__((visibility("hidden"))) void fake_fiber_jump(struct fake_fiber *fiber, void **save,
                                                           void *resume);

#if defined(__x86_64__)
/* Six registers, the address to go to, and the return address that an entry expects above it. */
#define FRAME_WORDS 8
#define RESUME_WORD 6
#define JUMP                                                             \
    "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n" \
    "mov %rsp, (%rsi); mov %rdx, %rsp\n"                                 \
    "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret\n"
#elif defined(__aarch64__)
#define FRAME_WORDS 20
#define RESUME_WORD 1
#define JUMP                                                                      \
    "stp x29, x30, [sp, -160]!; stp x19, x20, [sp, 16]; stp x21, x22, [sp, 32]\n" \
    "stp x23, x24, [sp, 48]; stp x25, x26, [sp, 64]; stp x27, x28, [sp, 80]\n"    \
    "stp d8, d9, [sp, 96]; stp d10, d11, [sp, 112]; stp d12, d13, [sp, 128]\n"    \
    "stp d14, d15, [sp, 144]; mov x3, sp; str x3, [x1]; mov sp, x2\n"             \
    "ldp x19, x20, [sp, 16]; ldp x21, x22, [sp, 32]; ldp x23, x24, [sp, 48]\n"    \
    "ldp x25, x26, [sp, 64]; ldp x27, x28, [sp, 80]; ldp d8, d9, [sp, 96]\n"      \
    "ldp d10, d11, [sp, 112]; ldp d12, d13, [sp, 128]; ldp d14, d15, [sp, 144]\n" \
    "ldp x29, x3, [sp], 160; mov x30, xzr; ret x3\n"
#else
#error "the test driver has no context switch for this architecture"
#endif

__asm__(".pushsection .text\n.balign 16\n.globl fake_fiber_jump\n.hidden fake_fiber_jump\n"
        ".type fake_fiber_jump, %function\nfake_fiber_jump:\n" JUMP
        ".size fake_fiber_jump, . - fake_fiber_jump\n.popsection");

void fake_fiber_adopt(struct fake_fiber *fiber)
{
    pthread_attr_t attributes;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, (void **)&fiber->stack, &fiber->stack_size);
    pthread_attr_destroy(&attributes);
}

static void fiber_begin(const struct fake_fiber *fiber)
{
    ARRIVE(NULL);
    fiber->entry();
}

struct fake_fiber *fake_fiber_create_batch(void (*entry)(void))
{
    /* Guard pages would need more mappings than a process may have, hence the canaries. */
    char *slab = fake_pages((BATCH + 1) * STRIDE, PROT_READ | PROT_WRITE);
    if (!slab) {
        perror("fake cuda: no room for stacks");
        abort();
    }
    madvise(slab, (BATCH + 1) * STRIDE, MADV_NOHUGEPAGE);
    struct fake_fiber *list = NULL;
    for (size_t i = 0; i <= BATCH; i++) {
        struct fake_fiber *fiber = (struct fake_fiber *)(slab + (i + 1) * STRIDE) - 1;
        uintptr_t *frame = (uintptr_t *)fiber - FRAME_WORDS;
        frame[RESUME_WORD] = (uintptr_t)fiber_begin;
        *fiber = (struct fake_fiber){.saved = frame,
                                     .stack = slab + i * STRIDE,
                                     .stack_size = STRIDE - sizeof(*fiber),
                                     .next = list,
                                     .entry = entry,
                                     .canary = CANARY};
        /* The lowest is there only to give the next its canary. */
        list = i > 0 ? fiber : NULL;
    }
    return list;
}

static_assert(sizeof(struct fake_fiber) % 16 == 0, "a stack's top must be aligned");

void fake_fiber_switch(struct fake_fiber *from, struct fake_fiber *to)
{
    void *shadow = NULL;
    LEAVE(&shadow, to);
    fake_fiber_jump(to, &from->saved, to->saved);
    ARRIVE(shadow);
}

bool fake_fiber_overflowed(const struct fake_fiber *fiber)
{
    return ((const struct fake_fiber *)fiber->stack)[-1].canary != CANARY;
}
