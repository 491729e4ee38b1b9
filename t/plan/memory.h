/* SPDX-License-Identifier: BSD-3-Clause */
/* Memory that holds symbols. A term is the hash of an expression whose value is an array. */
#ifndef TUTTI_T_PLAN_MEMORY_H
#define TUTTI_T_PLAN_MEMORY_H

#include "check.h"

/* Consecutive bytes of a term's array. The term is 0 for bytes that nobody wrote. */
struct value {
    uint64_t term;
    uint64_t at;
    uint64_t bytes;
};

/* Starts as zeros. */
struct memory {
    struct cell *cells; /* in the order of their addresses */
    size_t count;
    size_t capacity;
};

/* The value at an address, which may be shorter than was asked for. */
struct value memory_read(const struct memory *memory, uint64_t address, uint64_t bytes);

/* Returns whether this replaced anything different. */
bool memory_write(struct memory *memory, uint64_t address, struct value value);

void memory_free(struct memory *memory);

#endif
