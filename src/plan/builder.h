/* SPDX-License-Identifier: BSD-3-Clause */
/* What the parts that build a collective's program share. */
#ifndef TUTTI_PLAN_BUILDER_H
#define TUTTI_PLAN_BUILDER_H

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

TUTTI_INLINE struct tutti_range tutti_builder_whole(const struct builder *builder)
{
    return (struct tutti_range){0, builder->tree.vector};
}

TUTTI_INLINE struct tutti_range tutti_builder_block(const struct builder *builder)
{
    const uint64_t block = (uint64_t)builder->route->map->block_of[builder->seat.rank];
    return (struct tutti_range){block * builder->tree.piece, (block + 1) * builder->tree.piece};
}

TUTTI_INLINE bool tutti_builder_is_sink(const struct builder *builder)
{
    return !builder->route->traits->root_receives || builder->route->root == builder->seat.rank;
}

TUTTI_INLINE bool tutti_builder_can_fold_at(const struct builder *builder, struct tutti_place place)
{
    return builder->seat.computes || (tutti_place_is_scratch(place) && place.offset % 16 == 0);
}

/* Only the last node of a level shares its owners with another. */
TUTTI_INLINE unsigned tutti_builder_tag(const struct builder *builder, struct tutti_node child,
                                        bool down)
{
    return (unsigned)(child.level + 1) << 2 | (unsigned)down << 1 |
           tutti_tree_is_last(&builder->tree, child);
}

/* store.c */
struct tutti_place tutti_store_at(const struct builder *builder, const struct store *store,
                                  uint64_t position);
struct store tutti_store_allocate(struct builder *builder, enum tutti_space space,
                                  struct tutti_range range, int widening);
struct store tutti_store_of_caller(const struct builder *builder, enum tutti_space space);
void tutti_store_copy(struct builder *builder, const struct store *from, const struct store *to,
                      struct tutti_range range);
void tutti_store_copy_around(struct builder *builder, const struct store *from,
                             const struct store *to, struct tutti_range hole);
void tutti_store_give(struct builder *builder, const struct store *image, struct tutti_range range,
                      bool delivers);
void tutti_hop_meet(void *context, int peer, struct tutti_range range);

/* image.c */
void tutti_image_descend(struct builder *builder, int from);
void tutti_image_climb(struct builder *builder, int to);
void tutti_image_create(struct builder *builder);
void tutti_image_deliver(struct builder *builder);
void tutti_image_share(struct builder *builder);

/* partial.c */
void tutti_partial_hop(struct builder *builder, int level);
void tutti_partial_start(struct builder *builder, int level);

/* switch.c */
void tutti_switch_greet(const struct builder *builder, enum tutti_op_kind kind);
void tutti_switch_reduce(struct builder *builder);
void tutti_switch_gather(struct builder *builder);

#endif
