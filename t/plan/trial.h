/* SPDX-License-Identifier: BSD-3-Clause */
/* What the checker's test programs share. */
#ifndef TUTTI_T_PLAN_TRIAL_H
#define TUTTI_T_PLAN_TRIAL_H

#include "../tap.h"
#include "check.h"
#include "plan/plan.h"

/* Seeds chance from TUTTI_TEST_SEED. Returns whether the level is quick. */
static inline bool trial_start(void)
{
    const char *seed = getenv("TUTTI_TEST_SEED");
    const char *level = getenv("TUTTI_TEST_LEVEL");
    const char *sanitizer = getenv("TUTTI_TEST_SANITIZER");
    random_seed(seed ? strtoull(seed, NULL, 10) : 1);
    return level && *level ? strcmp(level, "quick") == 0 : sanitizer && *sanitizer;
}

/* Passes if there was no fault since the last report. */
static inline void trial_report(const char *subject, const char *claim)
{
    if (!tap_ok(!*check_fault, "%s %s", subject, claim))
        tap_diag("%s", check_fault);
    *check_fault = 0;
}

/* Like a GPU's or a host's, with slots so small that short calls take many rounds. */
static inline struct tutti_shape trial_shape(int ranks, bool gpus)
{
    return (struct tutti_shape){.ranks = ranks,
                                .lanes = gpus ? 3 : 1,
                                .grain = 256,
                                .slot = 512 * (uint32_t)ranks,
                                .staged_hop = 4 * TUTTI_KIB,
                                .pulled_most = gpus ? 6 * TUTTI_KIB : 0,
                                .links = gpus};
}

#endif
