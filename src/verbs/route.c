/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "verbs/route.h"

#include <stdlib.h>
#include <string.h>

#include "util/error.h"
#include "util/number.h"
#include "verbs/survey.h"

bool tutti_gids_share_subnet(const struct tutti_gid *a, const struct tutti_gid *b)
{
    const size_t bits = tutti_min(tutti_max(a->prefix, b->prefix), 8 * sizeof(a->bytes));
    const size_t whole = bits / 8;
    return memcmp(a->bytes, b->bytes, whole) == 0 &&
           (bits % 8 == 0 || (a->bytes[whole] ^ b->bytes[whole]) >> (8 - bits % 8) == 0);
}

/* A shared subnet needs no router. Link-local addresses all share one, which says nothing. */
static int route_cost(const struct tutti_gid *a, const struct tutti_gid *b)
{
    const bool near = a->kind < TUTTI_GID_LINK_LOCAL && tutti_gids_share_subnet(a, b);
    return a->kind + (near ? 0 : TUTTI_GID_KINDS);
}

int tutti_ib_routes_list(const struct tutti_gid *const gids[2], const size_t counts[2],
                         struct tutti_ib_routes *routes)
{
    *routes =
        (struct tutti_ib_routes){calloc(counts[0] * counts[1] + 1, sizeof(*routes->all)), 0, 0};
    if (!routes->all)
        return tutti_fail_memory();
    for (const struct tutti_gid *a = gids[0]; a < gids[0] + counts[0]; a++) {
        for (const struct tutti_gid *b = gids[1]; b < gids[1] + counts[1]; b++) {
            if (a->kind == b->kind)
                routes->all[routes->count++] = (struct tutti_ib_route){{a, b}, route_cost(a, b)};
        }
    }
    return TUTTI_OK;
}

/* Lower is better: by cost, then by how busy its rails are, then by how alike its ports are. */
static uint64_t route_rank(const struct tutti_ib_route *route, unsigned uses[2][TUTTI_RAILS])
{
    const struct tutti_gid *a = route->ends[0];
    const struct tutti_gid *b = route->ends[1];
    if (uses[0][a->rail] && uses[1][b->rail])
        return UINT64_MAX;
    return (uint64_t)route->cost << 32 | (uses[0][a->rail] + uses[1][b->rail]) << 16 |
           (uint16_t)(b->ordinal - a->ordinal);
}

size_t tutti_ib_routes_next(struct tutti_ib_routes *routes)
{
    unsigned uses[2][TUTTI_RAILS] = {0};
    const size_t first = routes->tried;
    for (struct tutti_ib_route *all = routes->all; routes->tried < routes->count;) {
        size_t best = routes->tried;
        for (size_t i = best + 1; i < routes->count; i++) {
            if (route_rank(&all[i], uses) < route_rank(&all[best], uses))
                best = i;
        }
        const struct tutti_ib_route route = all[best];
        if (route_rank(&route, uses) == UINT64_MAX ||
            (routes->tried > first && route.cost != all[first].cost))
            break;
        all[best] = all[routes->tried];
        all[routes->tried++] = route;
        uses[0][route.ends[0]->rail]++;
        uses[1][route.ends[1]->rail]++;
    }
    return routes->tried - first;
}
