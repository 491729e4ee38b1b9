/* SPDX-License-Identifier: BSD-3-Clause */
/* Final values, which never change, travel between the ranks' images of the vector. */
#include "config.h"

#include "plan/builder.h"

static bool builder_covers_root(const struct builder *builder, struct tutti_node node)
{
    return tutti_node_equals(node,
                             tutti_tree_node(&builder->tree, node.level, builder->route->root));
}

/* Whether anything travels between a node and its parent. */
static bool builder_uses(const struct builder *builder, struct tutti_node child, bool down)
{
    const struct tutti_traits *traits = builder->route->traits;
    if (traits->root_sends)
        return builder_covers_root(builder, child) != down;
    return !(down && traits->root_receives) || builder_covers_root(builder, child);
}

/* One rank's side of a hop of final values between a level and the one below. */
static void image_side(struct builder *builder, int level, bool down, enum tutti_op_kind kind,
                       const struct store *store)
{
    const struct tutti_tree *tree = &builder->tree;
    const bool as_parent = down == (kind == TUTTI_OP_SEND);
    struct hop hop = {builder, kind, .store = *store};
    struct tutti_role roles[TUTTI_ROLES];
    const int count = tutti_tree_roles(tree, level - !as_parent, roles);
    for (const struct tutti_role *role = roles; role < roles + count; role++) {
        const int others = as_parent ? tutti_tree_children(tree, role->node) : 1;
        for (int i = 0; i < others; i++) {
            /* Owners start at different children, so that they do not all turn to the same one. */
            const struct tutti_node child =
                as_parent ? tutti_tree_child(tree, role->node, (role->owner + 1 + i) % others)
                          : role->node;
            hop.tag = tutti_builder_tag(builder, child, down);
            if (builder_uses(builder, child, down))
                tutti_tree_meet(tree, role, as_parent ? child : tutti_tree_parent(tree, child),
                                tutti_hop_meet, &hop);
        }
    }
}

static bool builder_skips(const struct builder *builder, int level)
{
    return (level == TUTTI_LEVEL_POD && builder->tree.pod == 1) ||
           (level <= TUTTI_LEVEL_HOST && builder->alone);
}

static void image_hop(struct builder *builder, int level, bool down)
{
    if (builder_skips(builder, level))
        return;
    const struct store *image = &builder->images[level > TUTTI_LEVEL_HOST];
    image_side(builder, level, down, TUTTI_OP_SEND, image);
    image_side(builder, level, down, TUTTI_OP_RECEIVE, image);
}

/* A rail's range changes images as it enters or leaves its host. */
static void image_cross(struct builder *builder, bool down)
{
    struct tutti_role roles[TUTTI_ROLES];
    if (builder->seat.inner != builder->seat.outer &&
        tutti_tree_roles(&builder->tree, TUTTI_LEVEL_HOST, roles) &&
        builder_uses(builder, roles->node, down))
        tutti_store_copy(builder, &builder->images[down], &builder->images[!down], roles->range);
}

void tutti_image_descend(struct builder *builder, int from)
{
    for (int level = from; level > TUTTI_LEVEL_RANK; level--) {
        if (level == TUTTI_LEVEL_HOST)
            image_cross(builder, true);
        image_hop(builder, level, true);
    }
}

void tutti_image_climb(struct builder *builder, int to)
{
    for (int level = TUTTI_LEVEL_POD; level <= to; level++) {
        image_hop(builder, level, false);
        if (level == TUTTI_LEVEL_HOST)
            image_cross(builder, false);
    }
}

/* The image is a caller's buffer wherever links can use that. */
void tutti_image_create(struct builder *builder)
{
    const struct tutti_route *route = builder->route;
    const struct tutti_seat *seat = &builder->seat;
    const bool gives = route->traits->root_sends && route->root == seat->rank;
    const struct store caller =
        tutti_store_of_caller(builder, gives ? TUTTI_IN_INPUT : TUTTI_IN_OUTPUT);
    /* An output of one block cannot hold what passes through on its way to other ranks. */
    const bool fits =
        gives || !route->traits->scatters || (route->hops == 1 && route->map->widest == 1);
    const bool usable =
        gives ? seat->far_reads : seat->far_writes && tutti_builder_is_sink(builder);
    if (builder->alone && usable && fits && (!caller.blocked || builder->reachable)) {
        builder->images[0] = builder->images[1] = caller;
        return;
    }
    builder->images[0] = builder->images[1] =
        tutti_store_allocate(builder, seat->inner, tutti_builder_whole(builder), 1);
    struct tutti_role roles[TUTTI_ROLES];
    if (seat->inner != seat->outer && tutti_tree_roles(&builder->tree, TUTTI_LEVEL_HOST, roles))
        builder->images[1] = tutti_store_allocate(builder, seat->outer, roles->range, 1);
    if (gives)
        tutti_store_give(builder, &builder->images[0], tutti_builder_whole(builder),
                         seat->doubles && !route->blocked);
}

/* What the rank gave itself comes from its input, which on a GPU is nearer than the image. */
void tutti_image_deliver(struct builder *builder)
{
    const struct tutti_traits *traits = builder->route->traits;
    const struct store output = tutti_store_of_caller(builder, TUTTI_IN_OUTPUT);
    const bool gives = traits->root_sends && builder->route->root == builder->seat.rank;
    const struct store *from = gives ? &builder->input : &builder->images[traits->scatters];
    if (!tutti_builder_is_sink(builder) || builder->images[0].place.space == TUTTI_IN_OUTPUT)
        return;
    if (traits->scatters)
        tutti_store_copy(builder, from, &output, tutti_builder_block(builder));
    else
        tutti_store_copy_around(builder, from, &output, builder->delivered);
}

/* Where nothing is passed on, a block leaves straight from the input, ahead of the rank's own copy.
 */
void tutti_image_share(struct builder *builder)
{
    const int top = tutti_tree_top(&builder->tree);
    const struct store output = tutti_store_of_caller(builder, TUTTI_IN_OUTPUT);
    tutti_image_create(builder);
    image_side(builder, top, true, TUTTI_OP_SEND, &builder->input);
    builder->delivered = tutti_builder_block(builder);
    if (tutti_builder_is_sink(builder))
        tutti_store_copy(builder, &builder->input, &output, builder->delivered);
    image_side(builder, top, true, TUTTI_OP_RECEIVE, &builder->images[1]);
    tutti_image_deliver(builder);
}
