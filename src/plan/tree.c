/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "plan/tree.h"

/* Slices start on multiples of this, so that no element, vector or cache line is split. */
enum {
    SLICE_UNIT = 64
};

/* A run of hosts, or of a host's ranks, from which a shorter run is left out. */
struct run {
    int first;
    int count; /* of those that are left */
    int gap_at;
    int gap;
};

/* Owner i is on rail i / run.count, or else all owners are of one host. */
struct owners {
    struct tutti_node node;
    struct run run;
    int count;
};

static int least(int a, int b)
{
    return a < b ? a : b;
}

static int run_member(struct run run, int index)
{
    return run.first + index + (run.first + index >= run.gap_at ? run.gap : 0);
}

/* Or -1. */
static int run_index(struct run run, int member)
{
    const int index = member - run.first - (member >= run.gap_at ? run.gap : 0);
    return index >= 0 && index < run.count && run_member(run, index) == member ? index : -1;
}

static struct run run_without(struct run run, int at, int gap)
{
    const bool holds = at >= run.first && at < run.first + run.count && run.count > gap;
    return holds ? (struct run){run.first, run.count - gap, at, gap} : run;
}

/* The hosts that a whole node of a level covers. */
static int tree_hosts(const struct tutti_tree *tree, int level)
{
    int hosts = level > TUTTI_LEVEL_HOST ? tree->route->first_radix : 1;
    for (int hop = TUTTI_LEVEL_HOST + 1; hop < level; hop++)
        hosts *= TUTTI_RADIX;
    return hosts;
}

static struct tutti_node tree_above(const struct tutti_tree *tree, int level, int host, int index)
{
    const int ranks = level == TUTTI_LEVEL_RANK ? 1 : tree->pod;
    return (struct tutti_node){level, host & -tree_hosts(tree, level),
                               level < TUTTI_LEVEL_HOST ? index & -ranks : 0};
}

struct tutti_node tutti_tree_node(const struct tutti_tree *tree, int level, int rank)
{
    const struct tutti_map *map = tree->route->map;
    return tree_above(tree, level, map->host_of[rank], map->index_of[rank]);
}

struct tutti_node tutti_tree_parent(const struct tutti_tree *tree, struct tutti_node child)
{
    return tree_above(tree, child.level + 1, child.host, child.index);
}

static int tree_end(const struct tutti_tree *tree, struct tutti_node node)
{
    return least(node.host + tree_hosts(tree, node.level), tree->route->map->hosts);
}

bool tutti_tree_is_last(const struct tutti_tree *tree, struct tutti_node node)
{
    return tree_end(tree, node) == tree->route->map->hosts;
}

int tutti_tree_children(const struct tutti_tree *tree, struct tutti_node parent)
{
    const struct tutti_map *map = tree->route->map;
    if (parent.level == TUTTI_LEVEL_POD)
        return tree->pod;
    if (parent.level == TUTTI_LEVEL_HOST)
        return tutti_map_size(map, parent.host) / tree->pod;
    return (tree_end(tree, parent) - parent.host - 1) / tree_hosts(tree, parent.level - 1) + 1;
}

struct tutti_node tutti_tree_child(const struct tutti_tree *tree, struct tutti_node parent,
                                   int index)
{
    struct tutti_node child = {parent.level - 1, parent.host, parent.index};
    if (parent.level > TUTTI_LEVEL_HOST)
        child.host += index * tree_hosts(tree, child.level);
    else
        child.index += index * (parent.level == TUTTI_LEVEL_HOST ? tree->pod : 1);
    return child;
}

/*
 * The fewest hosts that own a node. If the few hosts of a high radix's last node own it alone, each
 * sends 1 / few of the wide vector. If they borrow, each lender takes in few / radix more.
 */
static int tree_fewest_hosts(const struct tutti_tree *tree, struct tutti_node node)
{
    const struct tutti_route *route = tree->route;
    const int few = tree_end(tree, node) - node.host;
    const int excess = route->widening - 1 + (route->spares && route->traits->reduces);
    const bool spreads = node.level == TUTTI_LEVEL_HOST + 1 && route->first_radix > TUTTI_RADIX &&
                         few * few < excess * route->first_radix;
    return tree_hosts(tree, node.level - (route->pattern == TUTTI_SLICED && !spreads));
}

static struct run tree_run_of_hosts(const struct tutti_tree *tree, struct tutti_node node)
{
    const struct tutti_route *route = tree->route;
    const int end = tree_end(tree, node);
    const int root = route->root >= 0 ? route->map->host_of[route->root] : -1;
    if (route->pattern == TUTTI_SINGLE)
        return (struct run){root >= node.host && root < end ? root : node.host, 1, 0, 0};
    const int wanted = tree_fewest_hosts(tree, node);
    const int first = least(node.host, end > wanted ? end - wanted : 0);
    const struct run run = {first, end - first, 0, 0};
    return route->spares && node.level == TUTTI_LEVEL_HOST + 1 ? run_without(run, root, 1) : run;
}

/*
 * Within one of several hosts the root is not spared, as the network is the slower link. Nor is one
 * of two pods, if that would send all of its wide results to the other.
 */
static struct run tree_run_of_ranks(const struct tutti_tree *tree, struct tutti_node node)
{
    const struct tutti_route *route = tree->route;
    const struct tutti_map *map = route->map;
    const int sizes[] = {1, tree->pod, tutti_map_size(map, node.host)};
    const struct run run = {node.index, sizes[node.level], 0, 0};
    const int gap = node.level == TUTTI_LEVEL_HOST ? map->pod : 1;
    if (!route->spares || map->hosts > 1 || (run.count == 2 * gap && route->widening > 1))
        return run;
    return run_without(run, route->root & -gap, gap);
}

static struct owners tree_owners(const struct tutti_tree *tree, struct tutti_node node)
{
    const struct tutti_route *route = tree->route;
    if (node.level > tutti_tree_top(tree))
        return (struct owners){node, {.count = 1}, route->map->ranks};
    if (node.level <= TUTTI_LEVEL_HOST) {
        const struct run run = tree_run_of_ranks(tree, node);
        return (struct owners){node, run, least(run.count, route->rails)};
    }
    const struct run run = tree_run_of_hosts(tree, node);
    return (struct owners){node, run, run.count * route->rails};
}

static bool owners_are_rails(const struct owners *owners)
{
    return owners->node.level == TUTTI_LEVEL_HOST && !owners->run.gap;
}

static int owners_rank(const struct tutti_tree *tree, const struct owners *owners, int owner)
{
    const struct tutti_map *map = tree->route->map;
    const struct run run = owners->run;
    if (owners->node.level > tutti_tree_top(tree))
        return map->blocks[owner];
    if (owners->node.level > TUTTI_LEVEL_HOST)
        return tutti_map_on_rail(map, run_member(run, owner % run.count), owner / run.count);
    if (owners_are_rails(owners))
        return tutti_map_on_rail(map, owners->node.host, owner);
    return map->members[map->first[owners->node.host] + run_member(run, owner)];
}

/* The inverse, for this rank; or -1. */
static int owners_find(const struct tutti_tree *tree, const struct owners *owners)
{
    const struct tutti_map *map = tree->route->map;
    if (owners->node.level > tutti_tree_top(tree))
        return map->block_of[tree->rank];
    int owner = tutti_map_rail_of(map, tree->rank);
    if (owners->node.level > TUTTI_LEVEL_HOST) {
        const int index = run_index(owners->run, map->host_of[tree->rank]);
        owner = index < 0 ? -1 : owner * owners->run.count + index;
    } else if (!owners_are_rails(owners)) {
        owner = run_index(owners->run, map->index_of[tree->rank]);
    }
    return owner < owners->count ? owner : -1;
}

static struct tutti_range range_slice(struct tutti_range range, int index, int count)
{
    if (count == 1)
        return range;
    const uint64_t size =
        tutti_round_up(tutti_divide_up(tutti_range_bytes(range), (uint64_t)count), SLICE_UNIT);
    const uint64_t from = range.from + (uint64_t)index * size;
    return (struct tutti_range){tutti_min(from, range.to), tutti_min(from + size, range.to)};
}

static struct tutti_range tree_blocks(const struct tutti_tree *tree, int first, int end)
{
    return (struct tutti_range){(uint64_t)first * tree->piece, (uint64_t)end * tree->piece};
}

static struct tutti_range tree_rail(const struct tutti_tree *tree, int rail, int rails)
{
    const struct tutti_map *map = tree->route->map;
    const int *cuts = map->cuts + (ptrdiff_t)rail * map->hosts;
    if (tree->route->blocked)
        return tree_blocks(tree, cuts[0], cuts[map->hosts]);
    return range_slice((struct tutti_range){0, tree->vector}, rail, rails);
}

/* Ranges never go down as the owners go up. */
static struct tutti_range owners_range(const struct tutti_tree *tree, const struct owners *owners,
                                       int owner)
{
    const struct tutti_route *route = tree->route;
    const int level = owners->node.level;
    if (level < TUTTI_LEVEL_HOST)
        return range_slice((struct tutti_range){0, tree->vector}, owner, owners->count);
    if (level == TUTTI_LEVEL_HOST)
        return tree_rail(tree, owner, owners->count);
    if (level > tutti_tree_top(tree))
        return tree_blocks(tree, owner, owner + 1);
    if (level == tutti_tree_top(tree) && route->blocked)
        return tree_blocks(tree, route->map->cuts[owner], route->map->cuts[owner + 1]);
    const int hosts = owners->run.count;
    const struct tutti_range rail = tree_rail(tree, owner / hosts, route->rails);
    return route->pattern == TUTTI_REPLICATED ? rail : range_slice(rail, owner % hosts, hosts);
}

static bool tree_take_role(const struct tutti_tree *tree, struct tutti_node node,
                           struct tutti_role *role)
{
    const struct owners owners = tree_owners(tree, node);
    const int owner = owners_find(tree, &owners);
    if (owner < 0)
        return false;
    *role = (struct tutti_role){node, owner, owners_range(tree, &owners, owner)};
    return tutti_range_bytes(role->range) > 0;
}

int tutti_tree_roles(const struct tutti_tree *tree, int level, struct tutti_role roles[TUTTI_ROLES])
{
    const struct tutti_node own = tutti_tree_node(tree, level, tree->rank);
    int count = tree_take_role(tree, own, roles);
    if (level > TUTTI_LEVEL_HOST && !tutti_tree_is_last(tree, own))
        count += tree_take_role(tree, tree_above(tree, level, tree->route->map->hosts - 1, 0),
                                roles + count);
    return count;
}

/* The first owner whose range ends after a place. */
static int owners_search(const struct tutti_tree *tree, const struct owners *owners, uint64_t place)
{
    int low = 0;
    for (int high = owners->count - 1; low < high;) {
        const int middle = (low + high) / 2;
        if (owners_range(tree, owners, middle).to > place)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* A parent's owner takes the child's vector from one of its owners: itself, if it is one. */
static void tree_meet_replicas(const struct tutti_tree *tree, const struct tutti_role *role,
                               const struct owners *others, tutti_meet_fn meet, void *context)
{
    const struct owners mine = tree_owners(tree, role->node);
    const struct run run =
        mine.node.level > TUTTI_LEVEL_HOST ? mine.run : (struct run){mine.node.host, 1, 0, 0};
    const int rail = role->owner / run.count;
    const int index = role->owner % run.count;
    if (others->node.level < role->node.level) {
        const int hosts = others->count / tree->route->rails;
        const bool own = others->node.level > TUTTI_LEVEL_HOST && owners_find(tree, others) >= 0;
        meet(context, own ? tree->rank : owners_rank(tree, others, rail * hosts + index % hosts),
             role->range);
        return;
    }
    /* Owners start after themselves, so that they do not all turn to the same one. */
    const int count = (others->run.count - index + run.count - 1) / run.count;
    const int start = (run.first - others->run.first) / run.count + count + 1;
    for (int turn = 0; turn < count; turn++) {
        const int i = index + (start + turn) % count * run.count;
        if (run_index(run, run_member(others->run, i)) < 0)
            meet(context, owners_rank(tree, others, rail * others->run.count + i), role->range);
    }
}

void tutti_tree_meet(const struct tutti_tree *tree, const struct tutti_role *role,
                     struct tutti_node other, tutti_meet_fn meet, void *context)
{
    const struct tutti_map *map = tree->route->map;
    const struct owners others = tree_owners(tree, other);
    if (tree->route->pattern == TUTTI_REPLICATED &&
        (other.level > TUTTI_LEVEL_HOST || role->node.level > TUTTI_LEVEL_HOST)) {
        tree_meet_replicas(tree, role, &others, meet, context);
        return;
    }
    const int first = owners_search(tree, &others, role->range.from);
    const int count = owners_search(tree, &others, role->range.to - 1) + 1 - first;
    /* Ranks start at different owners, so that they do not all turn to the same one. */
    const int start = map->host_of[tree->rank] + map->index_of[tree->rank] + 1;
    for (int i = 0; i < count; i++) {
        const int owner = first + (start + i) % count;
        const struct tutti_range theirs = owners_range(tree, &others, owner);
        const struct tutti_range common = {tutti_max(theirs.from, role->range.from),
                                           tutti_min(theirs.to, role->range.to)};
        if (common.from < common.to)
            meet(context, owners_rank(tree, &others, owner), common);
    }
}
