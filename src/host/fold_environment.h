/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Swaps the caller's floating-point environment for the default one, and back with its status
 * flags. These registers are slow to reach, and <fenv.h> reaches more of them than is needed.
 */
#ifndef TUTTI_HOST_FOLD_ENVIRONMENT_H
#define TUTTI_HOST_FOLD_ENVIRONMENT_H

#include <stdint.h>

#if defined(__x86_64__)

#include <xmmintrin.h>

struct fold_environment {
    unsigned mxcsr;
};

static inline void fold_environment_enter(struct fold_environment *saved)
{
    saved->mxcsr = _mm_getcsr();
    if ((saved->mxcsr & ~_MM_EXCEPT_MASK) != _MM_MASK_MASK)
        _mm_setcsr((saved->mxcsr & _MM_EXCEPT_MASK) | _MM_MASK_MASK);
}

static inline void fold_environment_leave(const struct fold_environment *saved)
{
    /* Reading the flags to see whether they changed would cost more than this. */
    _mm_setcsr(saved->mxcsr);
}

#elif defined(__aarch64__)

struct fold_environment {
    uint64_t control;
    uint64_t status;
};

static inline void fold_environment_enter(struct fold_environment *saved)
{
    __asm__ volatile("mrs %0, fpcr" : "=r"(saved->control) : : "memory");
    __asm__ volatile("mrs %0, fpsr" : "=r"(saved->status) : : "memory");
    if (saved->control != 0)
        __asm__ volatile("msr fpcr, xzr" : : : "memory");
}

static inline void fold_environment_leave(const struct fold_environment *saved)
{
    uint64_t status;
    __asm__ volatile("mrs %0, fpsr" : "=r"(status) : : "memory");
    if (status != saved->status)
        __asm__ volatile("msr fpsr, %0" : : "r"(saved->status) : "memory");
    if (saved->control != 0)
        __asm__ volatile("msr fpcr, %0" : : "r"(saved->control) : "memory");
}

#else

#include <fenv.h>

struct fold_environment {
    fenv_t state;
};

static inline void fold_environment_enter(struct fold_environment *saved)
{
    fegetenv(&saved->state);
    fesetenv(FE_DFL_ENV);
}

static inline void fold_environment_leave(const struct fold_environment *saved)
{
    fesetenv(&saved->state);
}

#endif

#endif
