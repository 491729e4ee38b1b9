/* SPDX-License-Identifier: BSD-3-Clause */
/* Arithmetic on sizes. */
#ifndef TUTTI_UTIL_NUMBER_H
#define TUTTI_UTIL_NUMBER_H

#include <stdbool.h>
#include <stdint.h>

#include "util/inline.h"

#define TUTTI_KIB 1024ULL
#define TUTTI_MIB (1024 * TUTTI_KIB)

TUTTI_INLINE uint64_t tutti_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

TUTTI_INLINE uint64_t tutti_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* a - b, or 0 if that would be negative. */
TUTTI_INLINE uint64_t tutti_excess(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

TUTTI_INLINE uint64_t tutti_divide_up(uint64_t value, uint64_t divisor)
{
    return (value + divisor - 1) / divisor;
}

TUTTI_INLINE uint64_t tutti_round_up(uint64_t value, uint64_t unit)
{
    return tutti_divide_up(value, unit) * unit;
}

TUTTI_INLINE uint64_t tutti_round_down(uint64_t value, uint64_t unit)
{
    return value / unit * unit;
}

/* Whether the second range lies inside the first. */
TUTTI_INLINE bool tutti_range_holds(uint64_t start, uint64_t size, uint64_t at, uint64_t bytes)
{
    return at - start <= size && bytes <= size - (at - start);
}

TUTTI_INLINE bool tutti_ranges_overlap(uint64_t a, uint64_t a_size, uint64_t b, uint64_t b_size)
{
    return a < b + b_size && b < a + a_size;
}

#endif
