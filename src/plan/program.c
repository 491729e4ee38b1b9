/* SPDX-License-Identifier: BSD-3-Clause */
/* Puts a chunk's walk over its tree together, for each kind of collective. */
#include "config.h"

#include "plan/builder.h"

static void builder_reduce(struct builder *builder)
{
    const struct tutti_route *route = builder->route;
    const int top = tutti_tree_top(&builder->tree);
    const bool switched = route->pattern == TUTTI_SWITCHED;
    int level = route->pod > 1                     ? TUTTI_LEVEL_RANK
                : builder->alone && !route->scales ? TUTTI_LEVEL_HOST
                                                   : TUTTI_LEVEL_POD;
    if (!route->blocked)
        tutti_image_create(builder);
    tutti_partial_start(builder, level);
    while (level < (switched ? TUTTI_LEVEL_HOST : top + route->blocked))
        tutti_partial_hop(builder, ++level);
    if (switched && builder->holdings)
        tutti_switch_reduce(builder);
    const struct store next =
        route->blocked ? tutti_store_of_caller(builder, TUTTI_IN_OUTPUT) : builder->images[1];
    if (builder->holdings)
        tutti_store_copy(builder, &builder->held->store, &next, builder->held->role.range);
    if (route->blocked)
        return;
    /* On the way down, a pod saves bytes only if several of its ranks want them. */
    builder->tree.pod = route->root < 0 ? route->map->pod : 1;
    tutti_image_descend(builder,
                        switched || route->pattern == TUTTI_REPLICATED ? TUTTI_LEVEL_HOST : top);
    tutti_image_deliver(builder);
}

static void builder_move(struct builder *builder)
{
    const struct tutti_route *route = builder->route;
    const int top = tutti_tree_top(&builder->tree) + route->blocked;
    tutti_image_create(builder);
    if (route->traits->gathers)
        tutti_store_give(builder, &builder->images[1], tutti_builder_block(builder),
                         tutti_builder_is_sink(builder) &&
                             builder->images[1].place.space != TUTTI_IN_OUTPUT);
    if (tutti_route_climbs(route))
        tutti_image_climb(builder, top);
    if (tutti_route_descends(route))
        tutti_image_descend(builder, top);
    tutti_image_deliver(builder);
}

/* A rank that would only give hears from its successor, so that it too checks a peer's call. */
static void builder_greet(const struct builder *builder, enum tutti_op_kind kind)
{
    const struct tutti_route *route = builder->route;
    const int ranks = route->map->ranks;
    const int rank = builder->seat.rank;
    const int peer = (rank + (kind == TUTTI_OP_SEND ? ranks - 1 : 1)) % ranks;
    const int listener = kind == TUTTI_OP_SEND ? peer : rank;
    if (route->small && route->root >= 0 && ranks > 1 &&
        (listener == route->root) == route->traits->root_sends)
        tutti_emit_message(builder->program, kind, peer, 0, (struct tutti_place){TUTTI_IN_HOST, 0},
                           0);
}

void tutti_program_collective(struct tutti_program *program, const struct tutti_route *route,
                              const struct tutti_seat *seat, uint64_t chunk)
{
    const struct tutti_map *map = route->map;
    tutti_emit_start(program);
    if (tutti_route_is_all_to_all(route)) {
        tutti_emit_all_to_all(program, route, seat, chunk);
        return;
    }
    const uint64_t piece = tutti_min(route->chunk, route->bytes - chunk * route->chunk);
    struct builder builder = {
        .program = program,
        .route = route,
        .seat = *seat,
        .tree = {route, seat->rank, piece, piece * (uint64_t)(route->blocked ? map->ranks : 1),
                 route->pod},
        .at = chunk * route->chunk,
        .alone = tutti_map_size(map, map->host_of[seat->rank]) == 1,
        .reachable = map->widest == 1 && route->hops == 1,
    };
    if (route->pattern == TUTTI_SWITCHED) {
        builder.seat.far_reads = builder.seat.far_writes = false;
        builder.seat.outer = map->collnet.reaches_gpu ? seat->outer : TUTTI_IN_HOST;
        tutti_switch_greet(&builder, TUTTI_OP_SEND);
    }
    if (builder.alone)
        builder.seat.inner = builder.seat.outer;
    if (map->hosts == 1)
        builder.seat.outer = seat->inner;
    builder.input = tutti_store_of_caller(&builder, TUTTI_IN_INPUT);
    builder_greet(&builder, TUTTI_OP_SEND);
    if (route->traits->reduces)
        builder_reduce(&builder);
    else if (route->pattern == TUTTI_SWITCHED)
        tutti_switch_gather(&builder);
    else if (route->traits->gathers && builder.reachable && builder.seat.far_reads)
        tutti_image_share(&builder);
    else
        builder_move(&builder);
    builder_greet(&builder, TUTTI_OP_RECEIVE);
}
