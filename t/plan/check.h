/* SPDX-License-Identifier: BSD-3-Clause */
/* What every part of the plan checker uses: faults, chance, and layouts of ranks. */
#ifndef TUTTI_T_PLAN_CHECK_H
#define TUTTI_T_PLAN_CHECK_H

#include "plan/call.h"
#include "plan/map.h"

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

/* The first fault since it was last emptied. */
extern char check_fault[512];

__attribute__((format(printf, 1, 2))) void check_fail(const char *format, ...);

/* Adds to a fault where it happened. */
__attribute__((format(printf, 1, 2))) void check_locate(const char *format, ...);

/* These end the program if memory runs out. */
void *check_allocate(size_t count, size_t size);
void *check_grow(void *array, size_t *capacity, size_t size);

uint64_t check_hash(uint64_t a, uint64_t b);

void random_seed(uint64_t seed);
uint64_t random_below(uint64_t limit);

/* From 1 to most, with every magnitude as likely. */
uint64_t random_size(uint64_t most);

/* Any root, type and operator, with a vector of about this size. */
struct tutti_call random_call(enum tutti_kind kind, int ranks, uint64_t vector);

enum layout {
    LAYOUT_ONE_HOST,
    LAYOUT_SINGLES,
    LAYOUT_EVEN,
    LAYOUT_UNEVEN,
    LAYOUT_INTERLEAVED,
    LAYOUT_PODS,
    LAYOUTS,
};

/* NULL if so many ranks have no such layout. */
struct tutti_map *layout_random(enum layout layout, int ranks);

/* Hosts of equal size, in rank order. */
struct tutti_map *layout_even(int hosts, int size, int pod);

/* Hosts of 8 ranks, then of 7, and one with the rest. */
struct tutti_map *layout_ragged(int ranks);

#endif
