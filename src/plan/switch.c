/* SPDX-License-Identifier: BSD-3-Clause */
/* A switch stands in for the hops between hosts. */
#include "config.h"

#include "plan/builder.h"

/* The rank of the same rail, so many hosts further on. */
static int switch_neighbour(const struct builder *builder, int distance)
{
    const struct tutti_map *map = builder->route->map;
    const int rank = builder->seat.rank;
    return tutti_map_on_rail(map, (map->host_of[rank] + map->hosts + distance) % map->hosts,
                             tutti_map_rail_of(map, rank));
}

/*
 * A switch compares no calls, so each rank has compared its predecessor's before it enters. If any
 * differ, some rank stays out, and then nobody gets a result.
 */
void tutti_switch_greet(const struct builder *builder, enum tutti_op_kind kind)
{
    struct tutti_role roles[TUTTI_ROLES];
    if (builder->at == 0 && tutti_tree_roles(&builder->tree, TUTTI_LEVEL_HOST, roles))
        tutti_emit_message(builder->program, kind,
                           switch_neighbour(builder, kind == TUTTI_OP_SEND ? 1 : -1), 0,
                           (struct tutti_place){TUTTI_IN_HOST, 0}, 0);
}

static void switch_pass(struct builder *builder, const struct store *from, struct tutti_range given,
                        const struct store *to, struct tutti_range taken)
{
    const int peer = switch_neighbour(builder, -1);
    tutti_switch_greet(builder, TUTTI_OP_RECEIVE);
    tutti_emit_message(builder->program, TUTTI_OP_SEND, peer, TUTTI_SWITCH_TAG,
                       tutti_store_at(builder, from, given.from), tutti_range_bytes(given));
    tutti_emit_message(builder->program, TUTTI_OP_RECEIVE, peer, TUTTI_SWITCH_TAG,
                       tutti_store_at(builder, to, taken.from), tutti_range_bytes(taken));
}

/* Takes the host's partial result to where the total is wanted. */
void tutti_switch_reduce(struct builder *builder)
{
    struct holding *held = builder->held;
    const bool blocked = builder->route->blocked;
    const struct tutti_range taken = blocked ? tutti_builder_block(builder) : held->role.range;
    const struct store total =
        blocked ? tutti_store_allocate(builder, builder->seat.outer, taken, 1) : builder->images[1];
    switch_pass(builder, &held->store, held->role.range, &total, taken);
    held->store = total;
    held->role.range = taken;
}

void tutti_switch_gather(struct builder *builder)
{
    const struct tutti_range block = tutti_builder_block(builder);
    const struct store own = tutti_store_allocate(builder, builder->seat.outer, block, 1);
    struct tutti_role roles[TUTTI_ROLES];
    tutti_image_create(builder);
    tutti_store_give(builder, &own, block, true);
    if (tutti_tree_roles(&builder->tree, TUTTI_LEVEL_HOST, roles))
        switch_pass(builder, &own, block, &builder->images[1], roles->range);
    tutti_image_descend(builder, TUTTI_LEVEL_HOST);
    tutti_image_deliver(builder);
}
