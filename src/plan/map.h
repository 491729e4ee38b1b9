/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Where a communicator's ranks are.
 *
 * A pod is a run of a host's ranks with faster links among themselves than to the rest. A rail is
 * one rank of each host: it carries one slice of a call between the hosts.
 */
#ifndef TUTTI_PLAN_MAP_H
#define TUTTI_PLAN_MAP_H

#include "plan/element.h"
#include "util/number.h"

/* What the network itself can do among the ranks of a rail. */
struct tutti_switch {
    int rails;                 /* the first so many have a group there; 0 if there is no switch */
    uint32_t largest;          /* bytes of a step */
    uint16_t types[TUTTI_AVG]; /* by operator, a bit for each */
    bool gathers;
    bool scatters;
    bool reaches_gpu; /* this rank's, which no other needs to know */
};

struct tutti_map {
    int ranks;
    int hosts;
    int rails;  /* the ranks of the smallest host */
    int widest; /* and of the largest */
    int pod;    /* ranks in each pod; 1 where links are uniform */
    int *host_of;
    int *index_of; /* a rank's place among its host's, in rank order */
    int *first;    /* by host, and one more: where its members start */
    int *members;

    /* A buffer with a block for each rank travels in this order: by rail, then by host. */
    int *blocks;
    int *block_of;
    int *cuts;    /* by rail and host, and one more: where their blocks start */
    int in_order; /* blocks[i] is i */

    struct tutti_switch collnet;
};

/*
 * Hosts are numbered as their first ranks come. pod is 1, or a power of two of which every host has
 * a whole number, and at least two. The map is one allocation, for free().
 */
struct tutti_map *tutti_map_create(int ranks, const int *host_of, int pod);

TUTTI_INLINE int tutti_map_size(const struct tutti_map *map, int host)
{
    return map->first[host + 1] - map->first[host];
}

/* Rails go round the pods, so that a rank's slice of its host lies in its slice of its pod. */
TUTTI_INLINE int tutti_map_on_rail(const struct tutti_map *map, int host, int rail)
{
    const int pods = tutti_map_size(map, host) / map->pod;
    return map->members[map->first[host] + rail % pods * map->pod + rail / pods];
}

TUTTI_INLINE int tutti_map_rail_of(const struct tutti_map *map, int rank)
{
    const int pods = tutti_map_size(map, map->host_of[rank]) / map->pod;
    return map->index_of[rank] % map->pod * pods + map->index_of[rank] / map->pod;
}

#endif
