/* SPDX-License-Identifier: BSD-3-Clause */
/* Random elements, and what docs/arithmetic.md says that their reduction is. */
#ifndef TUTTI_T_REFERENCE_H
#define TUTTI_T_REFERENCE_H

#include "suite.h"

enum {
    TYPES = 12,
    PREMULSUM = 5,
    OPERATORS = 6
};

struct type {
    const char *name;
    size_t size;
    bool is_signed;
    int exponent_bits; /* 0 for an integer */
};

extern const struct type types[TYPES];
extern const char *const operator_names[OPERATORS];

/* An element is held as its bits. Ranks get the same flavour of value at the same index. */
uint64_t reference_input(ncclDataType_t type, uint64_t seed, int rank, size_t index);
uint64_t reference_scalar(ncclDataType_t type, uint64_t seed, int rank);

/* hosts has a label for each rank. scalars is read for PREMULSUM only. */
uint64_t reference_reduce(ncclDataType_t type, int op, const uint64_t *inputs,
                          const uint64_t *scalars, const int *hosts, int ranks);

#endif
