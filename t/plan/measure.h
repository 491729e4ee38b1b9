/* SPDX-License-Identifier: BSD-3-Clause */
/* What plans cost, counted from their steps. */
#ifndef TUTTI_T_PLAN_MEASURE_H
#define TUTTI_T_PLAN_MEASURE_H

#include "check.h"
#include "plan/plan.h"
#include "plan/route.h"

/*
 * The bytes of the busiest link in one direction, divided by those of a ring's. Between hosts each
 * rank has a link, and a ring of the hosts runs on each rail. Within one host each rank and each
 * pod has a link, a pod of two has a bridge besides, and there is one ring of the ranks.
 */
double measure_links(const struct tutti_map *map, const struct tutti_wire *far,
                     const struct tutti_call *call);
double measure_island(const struct tutti_shape *shape, const struct tutti_call *call);

/* The most of any rank, in one chunk. */
struct reach {
    int hops;  /* times that it waits for messages */
    int peers; /* on other hosts */
};

struct reach measure_reach(const struct tutti_map *map, const struct tutti_wire *far,
                           const struct tutti_call *call);

#endif
