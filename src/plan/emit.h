/* SPDX-License-Identifier: BSD-3-Clause */
/* Appends to a program. */
#ifndef TUTTI_PLAN_EMIT_H
#define TUTTI_PLAN_EMIT_H

#include "plan/program.h"

enum {
    TUTTI_SCRATCH_ALIGNMENT = 128
};

void tutti_emit_start(struct tutti_program *program);
void tutti_emit(struct tutti_program *program, const struct tutti_op *op);
struct tutti_place tutti_emit_allocate(struct tutti_program *program, enum tutti_space space,
                                       uint64_t bytes);

/* Joins the copy to the one before it, if the two make rows. */
void tutti_emit_copy(struct tutti_program *program, struct tutti_place from, struct tutti_place to,
                     uint64_t bytes);

void tutti_emit_message(struct tutti_program *program, enum tutti_op_kind kind, int peer,
                        unsigned tag, struct tutti_place place, uint64_t bytes);

/* pairs.c */
void tutti_emit_all_to_all(struct tutti_program *program, const struct tutti_route *route,
                           const struct tutti_seat *seat, uint64_t chunk);

TUTTI_INLINE struct tutti_place tutti_place_after(struct tutti_place place, uint64_t bytes)
{
    return (struct tutti_place){place.space, place.offset + bytes};
}

TUTTI_INLINE bool tutti_place_is_scratch(struct tutti_place place)
{
    return place.space >= TUTTI_IN_HOST;
}

#endif
