/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How a collective crosses a map, and what that costs. A call goes in chunks. Each chunk is a
 * vector that climbs the tree of plan/tree.h, descends it, or both.
 */
#ifndef TUTTI_PLAN_ROUTE_H
#define TUTTI_PLAN_ROUTE_H

#include "plan/batch.h"
#include "plan/map.h"

enum {
    /* Both are powers of two, so that hops nest into the pairwise tree of the arithmetic. */
    TUTTI_RADIX = 4,
    TUTTI_HIGH_RADIX = 64, /* at most: only 8-bit floats need more than half of it */
    TUTTI_WINDOW = 32,     /* the most ranks that a chunk of an all-to-all goes to */
    /* A call whose buffers are no larger is small: it stays in host memory, and may go eagerly. */
    TUTTI_SMALL_BYTES = 256 * 1024,
};

/* How a node of the tree that covers several hosts holds its vector. */
enum tutti_pattern {
    TUTTI_SLICED,     /* a slice on each host: the fewest bytes */
    TUTTI_SINGLE,     /* on one host: the fewest messages */
    TUTTI_REPLICATED, /* on every host, so that nothing need descend: the fewest hops */
    TUTTI_SWITCHED,   /* in the network, which gives each host its result */
};

/* The model of one kind of link. Whole numbers, so that all processors choose alike. */
struct tutti_wire {
    uint64_t latency; /* nanoseconds for a hop */
    uint64_t gap;     /* nanoseconds that each further message adds */
    uint64_t rate;    /* bytes a microsecond, each way */
    uint64_t grain;   /* bytes below which a message is so slow that no call is cut for overlap */
};

extern const struct tutti_wire tutti_wire_tcp, tutti_wire_host_tcp, tutti_wire_verbs,
    tutti_wire_plugin, tutti_wire_near;

struct tutti_route {
    const struct tutti_map *map;
    const struct tutti_traits *traits;
    int root;       /* or -1 */
    uint64_t bytes; /* the count argument */
    bool blocked;   /* the vector has a piece of each rank's block */
    bool scales;
    bool divides;
    bool small;
    int widening; /* how many times its size an element takes between two roundings */

    enum tutti_pattern pattern;
    int rails;
    int pod;         /* the map's, or 1 if a pod's partial result is no smaller than its inputs */
    int first_radix; /* of the first hop between hosts */
    int hops;        /* between hosts, on the way up */
    bool spares;     /* the root holds no slice, as its link carries the whole vector already */

    uint64_t chunk; /* bytes of the count argument */
    uint64_t chunks;
    int window; /* an all-to-all's chunk goes to this many ranks */
};

/* The working memory that any one chunk fits into. */
uint64_t tutti_route_scratch(const struct tutti_map *map);

/* A pure function of the signature, the map and the wire, so ranks that agree make the same. */
void tutti_route_make(const struct tutti_map *map, const struct tutti_wire *far,
                      const struct tutti_call *call, struct tutti_route *route);

/* The nanoseconds that the model expects the whole call to take. */
uint64_t tutti_route_estimate(const struct tutti_route *route, const struct tutti_wire *far);

/* The same for one rank's batch. */
uint64_t tutti_route_estimate_batch(const struct tutti_map *map, const struct tutti_wire *far,
                                    int rank, const struct tutti_batch *batch);

TUTTI_INLINE bool tutti_route_is_all_to_all(const struct tutti_route *route)
{
    return route->traits->scatters && route->traits->gathers;
}

TUTTI_INLINE bool tutti_route_climbs(const struct tutti_route *route)
{
    return route->traits->reduces || route->traits->root_sends;
}

TUTTI_INLINE bool tutti_route_descends(const struct tutti_route *route)
{
    return !route->traits->scatters;
}

#endif
