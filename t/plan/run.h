/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs calls one after another on symbols, under a random adversary. Faults go to check_fault. */
#ifndef TUTTI_T_PLAN_RUN_H
#define TUTTI_T_PLAN_RUN_H

#include "check.h"
#include "plan/plan.h"
#include "plan/program.h"

/* Damages a program before it runs. */
typedef void (*mutate_fn)(struct tutti_program *program, int rank);

/* By the rules of plan/program.h. mutate may be NULL. */
void run_programs(const struct tutti_map *map, const struct tutti_wire *far,
                  const struct tutti_call *calls, size_t count, mutate_fn mutate);

enum island_flaw {
    ISLAND_SOUND,
    ISLAND_ONE_SLOT,    /* slots do not alternate */
    ISLAND_SAME_START,  /* each call starts with the first slot */
    ISLAND_NO_FAREWELL, /* a direct call ends without waiting */
};

/* By the rules of plan/steps.h. A shape with links is of GPUs. */
void run_island(const struct tutti_shape *shape, const struct tutti_call *calls, size_t count,
                enum island_flaw flaw);

#endif
