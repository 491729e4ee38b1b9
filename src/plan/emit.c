/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "plan/emit.h"

#include <stdlib.h>

void tutti_emit_start(struct tutti_program *program)
{
    *program = (struct tutti_program){.ops = program->ops, .capacity = program->capacity};
}

void tutti_emit(struct tutti_program *program, const struct tutti_op *op)
{
    if (program->count == program->capacity) {
        const size_t larger = 2 * program->capacity + 8;
        struct tutti_op *ops = reallocarray(program->ops, larger, sizeof(*ops));
        program->starved |= !ops;
        if (!ops)
            return;
        program->ops = ops;
        program->capacity = larger;
    }
    program->ops[program->count++] = *op;
}

struct tutti_place tutti_emit_allocate(struct tutti_program *program, enum tutti_space space,
                                       uint64_t bytes)
{
    const struct tutti_place place = {space, program->used[space]};
    program->used[space] += tutti_round_up(bytes, TUTTI_SCRATCH_ALIGNMENT);
    return place;
}

/* Strides wrap, so they may go down. */
static bool emit_extend(struct tutti_op *last, struct tutti_place from, struct tutti_place to,
                        uint64_t bytes)
{
    /* A copy within working memory may read what the one before it writes. */
    if (last->kind != TUTTI_OP_COPY || last->doubles || last->bytes != bytes ||
        last->from.space != from.space || last->to.space != to.space || from.space == to.space)
        return false;
    if (last->rows == 1) {
        last->from_stride = from.offset - last->from.offset;
        last->to_stride = to.offset - last->to.offset;
    }
    const bool follows =
        from.offset == last->from.offset + last->from_stride * (uint64_t)last->rows &&
        to.offset == last->to.offset + last->to_stride * (uint64_t)last->rows;
    last->rows += follows;
    return follows;
}

void tutti_emit_copy(struct tutti_program *program, struct tutti_place from, struct tutti_place to,
                     uint64_t bytes)
{
    if (bytes == 0 || (from.space == to.space && from.offset == to.offset) ||
        (program->count && emit_extend(&program->ops[program->count - 1], from, to, bytes)))
        return;
    tutti_emit(program,
               &(struct tutti_op){
                   .kind = TUTTI_OP_COPY, .rows = 1, .bytes = bytes, .from = from, .to = to});
}

void tutti_emit_message(struct tutti_program *program, enum tutti_op_kind kind, int peer,
                        unsigned tag, struct tutti_place place, uint64_t bytes)
{
    tutti_emit(program, &(struct tutti_op){.kind = kind,
                                           .peer = peer,
                                           .tag = tag,
                                           .operand = TUTTI_NO_OPERAND,
                                           .bytes = bytes,
                                           .from = place,
                                           .to = place});
}
