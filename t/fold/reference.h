/* SPDX-License-Identifier: BSD-3-Clause */
/* docs/arithmetic.md one element at a time, sharing no code with the library. */
#ifndef TUTTI_T_FOLD_REFERENCE_H
#define TUTTI_T_FOLD_REFERENCE_H

#include "plan/element.h"

struct reference_format {
    const char *name;
    int bytes;
    int exponent_bits; /* 0 for an integer */
    int mantissa_bits;
    bool is_signed;
};

extern const struct reference_format reference_formats[TUTTI_TYPES];
extern const enum tutti_type reference_minifloats[4];

uint32_t reference_bits(float value);
float reference_float(uint32_t bits);

/* Minifloats, by their values rather than by their bits. */
float reference_widen(enum tutti_type type, uint32_t code);
uint32_t reference_narrow(enum tutti_type type, float value);

/*
 * Calls `check` with both signs of: every value of a minifloat, every midpoint between two, the
 * fp32 numbers next to those, and fp32's extremes. Returns how many calls gave false.
 */
unsigned reference_each_boundary(enum tutti_type type, bool (*check)(enum tutti_type, float));

/* Reduces the elements' bits in `values`, which it overwrites. */
uint64_t reference_fold(enum tutti_type type, enum tutti_operator op, int operands,
                        uint64_t *values, const uint64_t *scales);

#endif
