/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Walks a chunk's tree. Partial results climb it in rows that each owner folds. Final values, which
 * never change, travel between the ranks' images of the vector.
 */
#include "config.h"

#include "plan/emit.h"
#include "plan/tree.h"

/* Where part of the vector is. */
struct store {
    struct tutti_place place; /* of the byte at origin */
    uint64_t origin;
    int widening;
    bool blocked; /* a caller's buffer: only a range within one block is contiguous */
};

struct holding {
    struct tutti_role role;
    struct store store;
    const struct store *own; /* has the range that the rank keeps, if that is not in the store */
};

struct builder {
    struct tutti_program *program;
    const struct tutti_route *route;
    struct tutti_seat seat;
    struct tutti_tree tree;
    uint64_t at;            /* in the count argument */
    bool alone;             /* on its host */
    bool reachable;         /* each message is contiguous in the caller's buffer of all blocks */
    struct store images[2]; /* for hops within the host, and for those above */
    struct holding held[TUTTI_ROLES];
    int holdings;
    struct store input;
    struct tutti_range delivered; /* to the output, ahead of the image */
};

/* One role's side of the messages with one node. */
struct hop {
    struct builder *builder;
    enum tutti_op_kind kind;
    unsigned tag;
    struct store store;
    const struct store *own; /* what this rank holds of that node */
    struct tutti_op *fold;
    int operand;
};

static struct tutti_place store_at(const struct builder *builder, const struct store *store,
                                   uint64_t position)
{
    if (!store->blocked)
        return tutti_place_after(store->place,
                                 (position - store->origin) * (uint64_t)store->widening);
    const uint64_t piece = builder->tree.piece;
    const uint64_t block = (uint64_t)builder->route->map->blocks[position / piece];
    return tutti_place_after(store->place, block * builder->route->bytes + position % piece);
}

static struct store store_allocate(struct builder *builder, enum tutti_space space,
                                   struct tutti_range range, int widening)
{
    const uint64_t bytes = tutti_range_bytes(range) * (uint64_t)widening;
    return (struct store){tutti_emit_allocate(builder->program, space, bytes), range.from, widening,
                          false};
}

static struct tutti_range builder_whole(const struct builder *builder)
{
    return (struct tutti_range){0, builder->tree.vector};
}

static struct tutti_range builder_block(const struct builder *builder)
{
    const uint64_t block = (uint64_t)builder->route->map->block_of[builder->seat.rank];
    return (struct tutti_range){block * builder->tree.piece, (block + 1) * builder->tree.piece};
}

/* A caller's buffer has the whole vector, or this rank's block of it. */
static struct store store_of_caller(const struct builder *builder, enum tutti_space space)
{
    const struct tutti_route *route = builder->route;
    const bool all = space == TUTTI_IN_INPUT ? route->traits->scatters : route->traits->gathers;
    const bool contiguous = route->map->in_order && route->chunks == 1;
    return (struct store){{space, builder->at},
                          route->blocked && !all ? builder_block(builder).from : 0,
                          1,
                          all && !contiguous};
}

static void store_copy(struct builder *builder, const struct store *from, const struct store *to,
                       struct tutti_range range)
{
    const uint64_t piece = builder->tree.piece;
    for (uint64_t at = range.from, end; at < range.to; at = end) {
        end = from->blocked || to->blocked ? tutti_min(tutti_round_up(at + 1, piece), range.to)
                                           : range.to;
        tutti_emit_copy(builder->program, store_at(builder, from, at), store_at(builder, to, at),
                        (end - at) * (uint64_t)from->widening);
    }
}

/* Copies the vector, but for a range. */
static void store_copy_around(struct builder *builder, const struct store *from,
                              const struct store *to, struct tutti_range hole)
{
    store_copy(builder, from, to, (struct tutti_range){0, hole.from});
    store_copy(builder, from, to, (struct tutti_range){hole.to, builder->tree.vector});
}

/* Gives a range of the input to an image, and to the output if the rank is to have it. */
static void store_give(struct builder *builder, const struct store *image, struct tutti_range range,
                       bool delivers)
{
    struct tutti_program *program = builder->program;
    const struct store output = store_of_caller(builder, TUTTI_IN_OUTPUT);
    const size_t before = program->count;
    store_copy(builder, &builder->input, image, range);
    if (!delivers)
        return;
    builder->delivered = range;
    if (builder->seat.doubles && program->count > before) {
        program->ops[before].doubles = true;
        program->ops[before].also = store_at(builder, &output, range.from);
    } else {
        store_copy(builder, &builder->input, &output, range);
    }
}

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

/* Only the last node of a level shares its owners with another. */
static unsigned builder_tag(const struct builder *builder, struct tutti_node child, bool down)
{
    return (unsigned)(child.level + 1) << 2 | (unsigned)down << 1 |
           tutti_tree_is_last(&builder->tree, child);
}

static bool builder_can_fold_at(const struct builder *builder, struct tutti_place place)
{
    return builder->seat.computes || (tutti_place_is_scratch(place) && place.offset % 16 == 0);
}

/* This rank's own part of an operand is folded where it lies, if it can be. */
static void hop_keep(const struct hop *hop, struct tutti_range range)
{
    struct builder *builder = hop->builder;
    struct tutti_op *fold = hop->fold;
    const struct tutti_place place = store_at(builder, hop->own, range.from);
    if (fold && fold->operand == TUTTI_NO_OPERAND && tutti_range_bytes(range) == fold->bytes &&
        builder_can_fold_at(builder, place)) {
        fold->operand = hop->operand;
        fold->own = place;
    } else {
        store_copy(builder, hop->own, &hop->store, range);
    }
}

static void hop_meet(void *context, int peer, struct tutti_range range)
{
    const struct hop *hop = context;
    struct builder *builder = hop->builder;
    struct tutti_program *program = builder->program;
    const int receiver = hop->kind == TUTTI_OP_SEND ? peer : builder->seat.rank;
    if (peer == builder->seat.rank && hop->own)
        hop_keep(hop, range);
    if (peer == builder->seat.rank ||
        (builder->route->traits->root_sends && receiver == builder->route->root))
        return;
    tutti_emit_message(program, hop->kind, peer, hop->tag,
                       store_at(builder, &hop->store, range.from),
                       tutti_range_bytes(range) * (uint64_t)hop->store.widening);
    if (hop->fold && (hop->fold->flags & TUTTI_FOLD_SCALES) && !program->starved)
        program->ops[program->count - 1].operand = hop->operand;
}

/* One rank's side of a hop of final values between a level and the one below. */
static void image_side(struct builder *builder, int level, bool down, enum tutti_op_kind kind)
{
    const struct tutti_tree *tree = &builder->tree;
    const bool as_parent = down == (kind == TUTTI_OP_SEND);
    struct hop hop = {builder, kind, .store = builder->images[level > TUTTI_LEVEL_HOST]};
    struct tutti_role roles[TUTTI_ROLES];
    const int count = tutti_tree_roles(tree, level - !as_parent, roles);
    for (const struct tutti_role *role = roles; role < roles + count; role++) {
        const int others = as_parent ? tutti_tree_children(tree, role->node) : 1;
        for (int i = 0; i < others; i++) {
            /* Owners start at different children, so that they do not all turn to the same one. */
            const struct tutti_node child =
                as_parent ? tutti_tree_child(tree, role->node, (role->owner + 1 + i) % others)
                          : role->node;
            hop.tag = builder_tag(builder, child, down);
            if (builder_uses(builder, child, down))
                tutti_tree_meet(tree, role, as_parent ? child : tutti_tree_parent(tree, child),
                                hop_meet, &hop);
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
    image_side(builder, level, down, TUTTI_OP_SEND);
    image_side(builder, level, down, TUTTI_OP_RECEIVE);
}

/* A rail's range changes images as it enters or leaves its host. */
static void image_cross(struct builder *builder, bool down)
{
    struct tutti_role roles[TUTTI_ROLES];
    if (builder->seat.inner != builder->seat.outer &&
        tutti_tree_roles(&builder->tree, TUTTI_LEVEL_HOST, roles) &&
        builder_uses(builder, roles->node, down))
        store_copy(builder, &builder->images[down], &builder->images[!down], roles->range);
}

static void image_descend(struct builder *builder, int from)
{
    for (int level = from; level > TUTTI_LEVEL_RANK; level--) {
        if (level == TUTTI_LEVEL_HOST)
            image_cross(builder, true);
        image_hop(builder, level, true);
    }
}

static void image_climb(struct builder *builder, int to)
{
    for (int level = TUTTI_LEVEL_POD; level <= to; level++) {
        image_hop(builder, level, false);
        if (level == TUTTI_LEVEL_HOST)
            image_cross(builder, false);
    }
}

static bool builder_is_sink(const struct builder *builder)
{
    return !builder->route->traits->root_receives || builder->route->root == builder->seat.rank;
}

/* The image is a caller's buffer wherever links can use that. */
static void image_create(struct builder *builder)
{
    const struct tutti_route *route = builder->route;
    const struct tutti_seat *seat = &builder->seat;
    const bool gives = route->traits->root_sends && route->root == seat->rank;
    const struct store caller = store_of_caller(builder, gives ? TUTTI_IN_INPUT : TUTTI_IN_OUTPUT);
    /* An output of one block cannot hold what passes through on its way to other ranks. */
    const bool fits =
        gives || !route->traits->scatters || (route->hops == 1 && route->map->widest == 1);
    const bool usable = gives ? seat->far_reads : seat->far_writes && builder_is_sink(builder);
    if (builder->alone && usable && fits && (!caller.blocked || builder->reachable)) {
        builder->images[0] = builder->images[1] = caller;
        return;
    }
    builder->images[0] = builder->images[1] =
        store_allocate(builder, seat->inner, builder_whole(builder), 1);
    struct tutti_role roles[TUTTI_ROLES];
    if (seat->inner != seat->outer && tutti_tree_roles(&builder->tree, TUTTI_LEVEL_HOST, roles))
        builder->images[1] = store_allocate(builder, seat->outer, roles->range, 1);
    if (gives)
        store_give(builder, &builder->images[0], builder_whole(builder),
                   seat->doubles && !route->blocked);
}

/* What the rank gave itself comes from its input, which on a GPU is nearer than the image. */
static void image_deliver(struct builder *builder)
{
    const struct tutti_traits *traits = builder->route->traits;
    const struct store output = store_of_caller(builder, TUTTI_IN_OUTPUT);
    const bool gives = traits->root_sends && builder->route->root == builder->seat.rank;
    const struct store *from = gives ? &builder->input : &builder->images[traits->scatters];
    if (!builder_is_sink(builder) || builder->images[0].place.space == TUTTI_IN_OUTPUT)
        return;
    if (traits->scatters)
        store_copy(builder, from, &output, builder_block(builder));
    else
        store_copy_around(builder, from, &output, builder->delivered);
}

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
            descends ? builder->images[1] : store_of_caller(builder, TUTTI_IN_OUTPUT);
        if ((descends || tutti_range_bytes(role->range) == builder->tree.piece) &&
            builder_can_fold_at(builder, store_at(builder, &next, role->range.from)))
            return next;
    }
    return store_allocate(builder,
                          level < TUTTI_LEVEL_HOST ? builder->seat.inner : builder->seat.outer,
                          role->range, partial_widening(builder, level));
}

/* A total that a GPU folds into the image need not come back from there. */
static void partial_deliver(struct builder *builder, const struct tutti_role *role,
                            struct tutti_op *fold)
{
    const struct store output = store_of_caller(builder, TUTTI_IN_OUTPUT);
    fold->doubles = builder->seat.doubles && builder->seat.computes && !builder->route->blocked &&
                    role->node.level == tutti_tree_top(&builder->tree) &&
                    builder->route->pattern != TUTTI_SWITCHED && builder_is_sink(builder) &&
                    tutti_place_is_scratch(fold->to);
    if (fold->doubles) {
        fold->also = store_at(builder, &output, role->range.from);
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
        hop.tag = builder_tag(builder, child, false);
        hop.own = !own ? NULL : own->own ? own->own : &own->store;
        hop.store =
            (struct store){tutti_place_after(fold.from, (uint64_t)hop.operand * fold.from_stride),
                           role->range.from, widening, false};
        tutti_tree_meet(tree, role, child, hop_meet, &hop);
    }
    if (!folds)
        return hop.store;
    const struct store result = partial_target(builder, role);
    fold.to = store_at(builder, &result, role->range.from);
    partial_deliver(builder, role, &fold);
    tutti_emit(builder->program, &fold);
    return result;
}

static void partial_hop(struct builder *builder, int level)
{
    const struct tutti_tree *tree = &builder->tree;
    struct tutti_role roles[TUTTI_ROLES];
    struct holding next[TUTTI_ROLES];
    for (const struct holding *held = builder->held; held < builder->held + builder->holdings;
         held++) {
        struct hop hop = {builder, TUTTI_OP_SEND, builder_tag(builder, held->role.node, false),
                          .store = held->store};
        tutti_tree_meet(tree, &held->role, tutti_tree_parent(tree, held->role.node), hop_meet,
                        &hop);
    }
    const int count = tutti_tree_roles(tree, level, roles);
    for (int i = 0; i < count; i++)
        next[i] = (struct holding){roles[i], partial_collect(builder, &roles[i]), NULL};
    memcpy(builder->held, next, (size_t)count * sizeof(*next));
    builder->holdings = count;
}

static void partial_start(struct builder *builder, int level)
{
    const struct tutti_seat *seat = &builder->seat;
    const struct store input = builder->input;
    /* A replica's total could overwrite an input that is still being sent. */
    const bool clashes = seat->in_place && builder->route->pattern == TUTTI_REPLICATED;
    const bool readable = builder->alone ? seat->far_reads && !clashes : seat->near_reads;
    struct holding *held = builder->held;
    builder->holdings = 1;
    *held = (struct holding){
        {tutti_tree_node(&builder->tree, level, seat->rank), 0, builder_whole(builder)},
        input,
        NULL};
    /* Scaling is one fold of the whole vector. */
    if (readable && (!input.blocked || (builder->reachable && !builder->route->scales)))
        return;
    held->store = store_allocate(builder, seat->inner, held->role.range, 1);
    /* The slice that a lone rank folds itself need not cross the bus. */
    struct tutti_role roles[TUTTI_ROLES];
    struct tutti_range kept = {0, 0};
    if (level == TUTTI_LEVEL_HOST && seat->computes && builder->reachable &&
        builder->route->pattern == TUTTI_SLICED &&
        tutti_tree_roles(&builder->tree, level + 1, roles)) {
        kept = roles->range;
        held->own = &builder->input;
    }
    store_copy_around(builder, &input, &held->store, kept);
}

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
static void switch_greet(const struct builder *builder, enum tutti_op_kind kind)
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
    switch_greet(builder, TUTTI_OP_RECEIVE);
    tutti_emit_message(builder->program, TUTTI_OP_SEND, peer, TUTTI_SWITCH_TAG,
                       store_at(builder, from, given.from), tutti_range_bytes(given));
    tutti_emit_message(builder->program, TUTTI_OP_RECEIVE, peer, TUTTI_SWITCH_TAG,
                       store_at(builder, to, taken.from), tutti_range_bytes(taken));
}

/* Takes the host's partial result to where the total is wanted. */
static void switch_reduce(struct builder *builder)
{
    struct holding *held = builder->held;
    const bool blocked = builder->route->blocked;
    const struct tutti_range taken = blocked ? builder_block(builder) : held->role.range;
    const struct store total =
        blocked ? store_allocate(builder, builder->seat.outer, taken, 1) : builder->images[1];
    switch_pass(builder, &held->store, held->role.range, &total, taken);
    held->store = total;
    held->role.range = taken;
}

static void switch_gather(struct builder *builder)
{
    const struct tutti_range block = builder_block(builder);
    const struct store own = store_allocate(builder, builder->seat.outer, block, 1);
    struct tutti_role roles[TUTTI_ROLES];
    image_create(builder);
    store_give(builder, &own, block, true);
    if (tutti_tree_roles(&builder->tree, TUTTI_LEVEL_HOST, roles))
        switch_pass(builder, &own, block, &builder->images[1], roles->range);
    image_descend(builder, TUTTI_LEVEL_HOST);
    image_deliver(builder);
}

static void builder_reduce(struct builder *builder)
{
    const struct tutti_route *route = builder->route;
    const int top = tutti_tree_top(&builder->tree);
    const bool switched = route->pattern == TUTTI_SWITCHED;
    int level = route->pod > 1                     ? TUTTI_LEVEL_RANK
                : builder->alone && !route->scales ? TUTTI_LEVEL_HOST
                                                   : TUTTI_LEVEL_POD;
    if (!route->blocked)
        image_create(builder);
    partial_start(builder, level);
    while (level < (switched ? TUTTI_LEVEL_HOST : top + route->blocked))
        partial_hop(builder, ++level);
    if (switched && builder->holdings)
        switch_reduce(builder);
    const struct store next =
        route->blocked ? store_of_caller(builder, TUTTI_IN_OUTPUT) : builder->images[1];
    if (builder->holdings)
        store_copy(builder, &builder->held->store, &next, builder->held->role.range);
    if (route->blocked)
        return;
    /* On the way down, a pod saves bytes only if several of its ranks want them. */
    builder->tree.pod = route->root < 0 ? route->map->pod : 1;
    image_descend(builder, switched || route->pattern == TUTTI_REPLICATED ? TUTTI_LEVEL_HOST : top);
    image_deliver(builder);
}

static void builder_move(struct builder *builder)
{
    const struct tutti_route *route = builder->route;
    const int top = tutti_tree_top(&builder->tree) + route->blocked;
    image_create(builder);
    if (route->traits->gathers)
        store_give(builder, &builder->images[1], builder_block(builder),
                   builder_is_sink(builder) && builder->images[1].place.space != TUTTI_IN_OUTPUT);
    if (tutti_route_climbs(route))
        image_climb(builder, top);
    if (tutti_route_descends(route))
        image_descend(builder, top);
    image_deliver(builder);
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
        switch_greet(&builder, TUTTI_OP_SEND);
    }
    if (builder.alone)
        builder.seat.inner = builder.seat.outer;
    if (map->hosts == 1)
        builder.seat.outer = seat->inner;
    builder.input = store_of_caller(&builder, TUTTI_IN_INPUT);
    builder_greet(&builder, TUTTI_OP_SEND);
    if (route->traits->reduces)
        builder_reduce(&builder);
    else if (route->pattern == TUTTI_SWITCHED)
        switch_gather(&builder);
    else
        builder_move(&builder);
    builder_greet(&builder, TUTTI_OP_RECEIVE);
}
