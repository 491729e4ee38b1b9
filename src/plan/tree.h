/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The tree that a chunk's vector travels: ranks, pods, hosts, then ever larger runs of hosts. It is
 * the tree of the arithmetic with levels left out. A node's owners each hold a range of its vector,
 * and a hop is a message wherever the range of a child's owner overlaps that of its parent's.
 *
 * The last node of a level may cover few hosts. It then borrows those before it as owners, which
 * bounds the messages and the bytes of every rank. So a rank has at most two roles on a level.
 */
#ifndef TUTTI_PLAN_TREE_H
#define TUTTI_PLAN_TREE_H

#include "plan/route.h"

/* Above the top is one more level for blocked routes, on which each rank owns its block. */
enum tutti_level {
    TUTTI_LEVEL_RANK,
    TUTTI_LEVEL_POD,
    TUTTI_LEVEL_HOST,
};

enum {
    TUTTI_ROLES = 2
};

struct tutti_tree {
    const struct tutti_route *route;
    int rank;
    uint64_t piece;  /* this chunk's bytes of the count argument */
    uint64_t vector; /* bytes */
    int pod;         /* the map's, or 1 to go past the pods; it may differ between up and down */
};

struct tutti_node {
    int level;
    int host;  /* the first */
    int index; /* of its first rank in that host */
};

struct tutti_range {
    uint64_t from;
    uint64_t to;
};

struct tutti_role {
    struct tutti_node node;
    int owner;
    struct tutti_range range;
};

TUTTI_INLINE int tutti_tree_top(const struct tutti_tree *tree)
{
    return TUTTI_LEVEL_HOST + tree->route->hops;
}

TUTTI_INLINE uint64_t tutti_range_bytes(struct tutti_range range)
{
    return range.to - range.from;
}

TUTTI_INLINE bool tutti_node_equals(struct tutti_node a, struct tutti_node b)
{
    return a.host == b.host && a.index == b.index;
}

/* The node of a level that covers a rank. */
struct tutti_node tutti_tree_node(const struct tutti_tree *tree, int level, int rank);

struct tutti_node tutti_tree_parent(const struct tutti_tree *tree, struct tutti_node child);
int tutti_tree_children(const struct tutti_tree *tree, struct tutti_node parent);
struct tutti_node tutti_tree_child(const struct tutti_tree *tree, struct tutti_node parent,
                                   int index);

/* Whether a node of hosts is the last of its level. */
bool tutti_tree_is_last(const struct tutti_tree *tree, struct tutti_node node);

/* This rank's roles on a level, without those whose range is empty. Returns their number. */
int tutti_tree_roles(const struct tutti_tree *tree, int level,
                     struct tutti_role roles[TUTTI_ROLES]);

/* Calls back for each owner of a role's parent or child with which it has a range in common. */
typedef void (*tutti_meet_fn)(void *context, int peer, struct tutti_range range);
void tutti_tree_meet(const struct tutti_tree *tree, const struct tutti_role *role,
                     struct tutti_node other, tutti_meet_fn meet, void *context);

#endif
