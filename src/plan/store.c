/* SPDX-License-Identifier: BSD-3-Clause */
/* Where parts of a chunk's vector are, and the copies and messages between those places. */
#include "config.h"

#include "plan/builder.h"

struct tutti_place tutti_store_at(const struct builder *builder, const struct store *store,
                                  uint64_t position)
{
    if (!store->blocked)
        return tutti_place_after(store->place,
                                 (position - store->origin) * (uint64_t)store->widening);
    const uint64_t piece = builder->tree.piece;
    const uint64_t block = (uint64_t)builder->route->map->blocks[position / piece];
    return tutti_place_after(store->place, block * builder->route->bytes + position % piece);
}

struct store tutti_store_allocate(struct builder *builder, enum tutti_space space,
                                  struct tutti_range range, int widening)
{
    const uint64_t bytes = tutti_range_bytes(range) * (uint64_t)widening;
    return (struct store){tutti_emit_allocate(builder->program, space, bytes), range.from, widening,
                          false};
}

/* A caller's buffer has the whole vector, or this rank's block of it. */
struct store tutti_store_of_caller(const struct builder *builder, enum tutti_space space)
{
    const struct tutti_route *route = builder->route;
    const bool all = space == TUTTI_IN_INPUT ? route->traits->scatters : route->traits->gathers;
    const bool contiguous = route->map->in_order && route->chunks == 1;
    return (struct store){{space, builder->at},
                          route->blocked && !all ? tutti_builder_block(builder).from : 0,
                          1,
                          all && !contiguous};
}

void tutti_store_copy(struct builder *builder, const struct store *from, const struct store *to,
                      struct tutti_range range)
{
    const uint64_t piece = builder->tree.piece;
    for (uint64_t at = range.from, end; at < range.to; at = end) {
        end = from->blocked || to->blocked ? tutti_min(tutti_round_up(at + 1, piece), range.to)
                                           : range.to;
        tutti_emit_copy(builder->program, tutti_store_at(builder, from, at),
                        tutti_store_at(builder, to, at), (end - at) * (uint64_t)from->widening);
    }
}

/* Copies the vector, but for a range. */
void tutti_store_copy_around(struct builder *builder, const struct store *from,
                             const struct store *to, struct tutti_range hole)
{
    tutti_store_copy(builder, from, to, (struct tutti_range){0, hole.from});
    tutti_store_copy(builder, from, to, (struct tutti_range){hole.to, builder->tree.vector});
}

/* Gives a range of the input to an image, and to the output if the rank is to have it. */
void tutti_store_give(struct builder *builder, const struct store *image, struct tutti_range range,
                      bool delivers)
{
    struct tutti_program *program = builder->program;
    const struct store output = tutti_store_of_caller(builder, TUTTI_IN_OUTPUT);
    const size_t before = program->count;
    tutti_store_copy(builder, &builder->input, image, range);
    if (!delivers)
        return;
    builder->delivered = range;
    if (builder->seat.doubles && program->count > before) {
        program->ops[before].doubles = true;
        program->ops[before].also = tutti_store_at(builder, &output, range.from);
    } else {
        tutti_store_copy(builder, &builder->input, &output, range);
    }
}

/* This rank's own part of an operand is folded where it lies, if it can be. */
static void hop_keep(const struct hop *hop, struct tutti_range range)
{
    struct builder *builder = hop->builder;
    struct tutti_op *fold = hop->fold;
    const struct tutti_place place = tutti_store_at(builder, hop->own, range.from);
    if (fold && fold->operand == TUTTI_NO_OPERAND && tutti_range_bytes(range) == fold->bytes &&
        tutti_builder_can_fold_at(builder, place)) {
        fold->operand = hop->operand;
        fold->own = place;
    } else {
        tutti_store_copy(builder, hop->own, &hop->store, range);
    }
}

void tutti_hop_meet(void *context, int peer, struct tutti_range range)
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
                       tutti_store_at(builder, &hop->store, range.from),
                       tutti_range_bytes(range) * (uint64_t)hop->store.widening);
    if (hop->fold && (hop->fold->flags & TUTTI_FOLD_SCALES) && !program->starved)
        program->ops[program->count - 1].operand = hop->operand;
}
