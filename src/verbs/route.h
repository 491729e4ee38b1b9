/* SPDX-License-Identifier: BSD-3-Clause */
/* Which addresses of two ranks to join, and in what order to try them. No I/O. */
#ifndef TUTTI_VERBS_ROUTE_H
#define TUTTI_VERBS_ROUTE_H

#include <stddef.h>
#include <stdint.h>

/* Best first. The three in the middle are RoCE v2. */
enum tutti_gid_kind {
    TUTTI_GID_INFINIBAND,
    TUTTI_GID_IPV4,
    TUTTI_GID_IPV6,
    TUTTI_GID_LINK_LOCAL,
    TUTTI_GID_ROCE_V1,
    TUTTI_GID_KINDS,
};

/* One address of a rail. It travels. */
struct tutti_gid {
    uint8_t bytes[16];
    uint16_t lid;
    uint16_t ordinal; /* of the port */
    uint8_t index;    /* in the port's table */
    uint8_t rail;
    uint8_t kind;
    uint8_t prefix; /* the bits that name the subnet; all if they are not known */
    uint8_t mtu;    /* enum ibv_mtu */
    uint8_t global; /* the port wants a routing header on every packet */
    uint8_t unused[6];
};

struct tutti_ib_route {
    const struct tutti_gid *ends[2];
    int cost;
};

/* The routes between two ranks. Each computes the same, with the lower rank as side 0. */
struct tutti_ib_routes {
    struct tutti_ib_route *all; /* for free() */
    size_t count;
    size_t tried;
};

bool tutti_gids_share_subnet(const struct tutti_gid *a, const struct tutti_gid *b);

int tutti_ib_routes_list(const struct tutti_gid *const gids[2], const size_t counts[2],
                         struct tutti_ib_routes *routes);

/*
 * Advances tried over the next round: the cheapest routes that are left, and as few of them as use
 * every rail that they can. Returns their number.
 */
size_t tutti_ib_routes_next(struct tutti_ib_routes *routes);

#endif
