/* SPDX-License-Identifier: BSD-3-Clause */
/* Partial results climb the tree in rows that each owner folds. */
#include "config.h"

#include "plan/builder.h"

/* How wide a level's partial results are. Each host's is rounded, and so is the total. */
static int partial_widening(const struct builder *builder, int level)
{
    const bool wide = level == TUTTI_LEVEL_POD
                          ? builder->tree.pod > 1
                          : level > TUTTI_LEVEL_HOST && level < tutti_tree_top(&builder->tree);
    return wide ? builder->route->widening : 1;
}

static unsigned partial_flags(const struct builder *builder, int level)
{
    const struct tutti_route *route = builder->route;
    const int first = route->pod > 1 ? TUTTI_LEVEL_POD : TUTTI_LEVEL_HOST;
    return (route->scales && level == first ? TUTTI_FOLD_SCALES : 0) |
           (route->divides && level == tutti_tree_top(&builder->tree) ? TUTTI_FOLD_DIVIDES : 0) |
           (partial_widening(builder, level - 1) > 1 ? TUTTI_FOLD_FROM_WIDE : 0) |
           (partial_widening(builder, level) > 1 ? TUTTI_FOLD_TO_WIDE : 0);
}

static const struct holding *partial_find(const struct builder *builder, struct tutti_node node)
{
    for (int i = 0; i < builder->holdings; i++) {
        if (tutti_node_equals(builder->held[i].role.node, node))
            return &builder->held[i];
    }
    return NULL;
}

/* A total goes straight to where it is wanted next, if a fold can write there. */
static struct store partial_target(struct builder *builder, const struct tutti_role *role)
{
    const int level = role->node.level;
    if (level == tutti_tree_top(&builder->tree)) {
        const bool descends = tutti_route_descends(builder->route);
        const struct store next =
            descends ? builder->images[1] : tutti_store_of_caller(builder, TUTTI_IN_OUTPUT);
        if ((descends || tutti_range_bytes(role->range) == builder->tree.piece) &&
            tutti_builder_can_fold_at(builder, tutti_store_at(builder, &next, role->range.from)))
            return next;
    }
    return tutti_store_allocate(
        builder, level < TUTTI_LEVEL_HOST ? builder->seat.inner : builder->seat.outer, role->range,
        partial_widening(builder, level));
}

/* A total that a GPU folds into the image need not come back from there. */
static void partial_deliver(struct builder *builder, const struct tutti_role *role,
                            struct tutti_op *fold)
{
    const struct store output = tutti_store_of_caller(builder, TUTTI_IN_OUTPUT);
    fold->doubles = builder->seat.doubles && builder->seat.computes && !builder->route->blocked &&
                    role->node.level == tutti_tree_top(&builder->tree) &&
                    builder->route->pattern != TUTTI_SWITCHED && tutti_builder_is_sink(builder) &&
                    tutti_place_is_scratch(fold->to);
    if (fold->doubles) {
        fold->also = tutti_store_at(builder, &output, role->range.from);
        builder->delivered = role->range;
    }
}

/* Receives a role's range from every child, and returns where their combination is. */
static struct store partial_collect(struct builder *builder, const struct tutti_role *role)
{
    const struct tutti_tree *tree = &builder->tree;
    const int level = role->node.level;
    const int widening = partial_widening(builder, level - 1);
    struct tutti_op fold = {.kind = TUTTI_OP_FOLD,
                            .flags = partial_flags(builder, level),
                            .rows = tutti_tree_children(tree, role->node),
                            .operand = TUTTI_NO_OPERAND,
                            .bytes = tutti_range_bytes(role->range)};
    const bool folds =
        fold.rows > 1 || (fold.flags && fold.flags != (TUTTI_FOLD_FROM_WIDE | TUTTI_FOLD_TO_WIDE));
    const struct holding *only = partial_find(builder, tutti_tree_child(tree, role->node, 0));
    if (!folds && only && only->role.range.from <= role->range.from &&
        only->role.range.to >= role->range.to)
        return only->store;

    fold.from_stride = tutti_round_up(fold.bytes * (uint64_t)widening, TUTTI_SCRATCH_ALIGNMENT);
    fold.from = tutti_emit_allocate(
        builder->program, level <= TUTTI_LEVEL_HOST ? builder->seat.inner : builder->seat.outer,
        fold.from_stride * (uint64_t)fold.rows);
    struct hop hop = {builder, TUTTI_OP_RECEIVE, .fold = folds ? &fold : NULL};
    for (int i = 0; i < fold.rows; i++) {
        hop.operand = (role->owner + i) % fold.rows;
        const struct tutti_node child = tutti_tree_child(tree, role->node, hop.operand);
        const struct holding *own = partial_find(builder, child);
        hop.tag = tutti_builder_tag(builder, child, false);
        hop.own = !own ? NULL : own->own ? own->own : &own->store;
        hop.store =
            (struct store){tutti_place_after(fold.from, (uint64_t)hop.operand * fold.from_stride),
                           role->range.from, widening, false};
        tutti_tree_meet(tree, role, child, tutti_hop_meet, &hop);
    }
    if (!folds)
        return hop.store;
    const struct store result = partial_target(builder, role);
    fold.to = tutti_store_at(builder, &result, role->range.from);
    partial_deliver(builder, role, &fold);
    tutti_emit(builder->program, &fold);
    return result;
}

void tutti_partial_hop(struct builder *builder, int level)
{
    const struct tutti_tree *tree = &builder->tree;
    struct tutti_role roles[TUTTI_ROLES];
    struct holding next[TUTTI_ROLES];
    for (const struct holding *held = builder->held; held < builder->held + builder->holdings;
         held++) {
        struct hop hop = {builder, TUTTI_OP_SEND,
                          tutti_builder_tag(builder, held->role.node, false), .store = held->store};
        tutti_tree_meet(tree, &held->role, tutti_tree_parent(tree, held->role.node), tutti_hop_meet,
                        &hop);
    }
    const int count = tutti_tree_roles(tree, level, roles);
    for (int i = 0; i < count; i++)
        next[i] = (struct holding){roles[i], partial_collect(builder, &roles[i]), NULL};
    memcpy(builder->held, next, (size_t)count * sizeof(*next));
    builder->holdings = count;
}

void tutti_partial_start(struct builder *builder, int level)
{
    const struct tutti_seat *seat = &builder->seat;
    const struct store input = builder->input;
    /* A replica's total could overwrite an input that is still being sent. */
    const bool clashes = seat->in_place && builder->route->pattern == TUTTI_REPLICATED;
    const bool readable = builder->alone ? seat->far_reads && !clashes : seat->near_reads;
    struct holding *held = builder->held;
    builder->holdings = 1;
    *held = (struct holding){
        {tutti_tree_node(&builder->tree, level, seat->rank), 0, tutti_builder_whole(builder)},
        input,
        NULL};
    /* Scaling is one fold of the whole vector. */
    if (readable && (!input.blocked || (builder->reachable && !builder->route->scales)))
        return;
    held->store = tutti_store_allocate(builder, seat->inner, held->role.range, 1);
    /* The slice that a lone rank folds itself need not cross the bus. */
    struct tutti_role roles[TUTTI_ROLES];
    struct tutti_range kept = {0, 0};
    if (level == TUTTI_LEVEL_HOST && seat->computes && builder->reachable &&
        builder->route->pattern == TUTTI_SLICED &&
        tutti_tree_roles(&builder->tree, level + 1, roles)) {
        kept = roles->range;
        held->own = &builder->input;
    }
    tutti_store_copy_around(builder, &input, &held->store, kept);
}
