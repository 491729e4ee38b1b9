/* SPDX-License-Identifier: BSD-3-Clause */
/* The programs that need no tree: all-to-all, sends and receives. */
#include "config.h"

#include "plan/emit.h"

/* One message, and where it waits if it cannot use the caller's buffer. */
struct leg {
    int peer;
    struct tutti_place buffer;
    struct tutti_place wire;
};

static struct leg pairs_leg(struct tutti_program *program, const struct tutti_map *map,
                            const struct tutti_seat *seat, int peer, struct tutti_place buffer,
                            uint64_t bytes)
{
    const bool near = map->host_of[peer] == map->host_of[seat->rank];
    const bool direct = buffer.space == TUTTI_IN_INPUT ? (near ? seat->near_reads : seat->far_reads)
                                                       : !near && seat->far_writes;
    if (peer == seat->rank || (direct && !seat->in_place))
        return (struct leg){peer, buffer, buffer};
    return (struct leg){peer, buffer,
                        tutti_emit_allocate(program, near ? seat->inner : seat->outer, bytes)};
}

/* Two ranks exchange their blocks in the same chunk, so a call in place comes out right. */
void tutti_emit_all_to_all(struct tutti_program *program, const struct tutti_route *route,
                           const struct tutti_seat *seat, uint64_t chunk)
{
    const int ranks = route->map->ranks;
    const uint64_t pieces = tutti_divide_up(route->bytes, route->chunk);
    const uint64_t at = chunk % pieces * route->chunk;
    const uint64_t bytes = tutti_min(route->chunk, route->bytes - at);
    const int first = (int)(chunk / pieces) * route->window;
    const int count = (int)tutti_min((uint64_t)route->window, (uint64_t)(ranks - first));
    struct leg legs[2][TUTTI_WINDOW];
    for (enum tutti_space side = TUTTI_IN_INPUT; side <= TUTTI_IN_OUTPUT; side++) {
        for (int i = 0; i < count; i++) {
            const int peer = (first + i + ranks - seat->rank) % ranks;
            const struct tutti_place buffer = {side, (uint64_t)peer * route->bytes + at};
            legs[side][i] = pairs_leg(program, route->map, seat, peer, buffer, bytes);
        }
    }
    const struct leg *sends = legs[TUTTI_IN_INPUT];
    const struct leg *receives = legs[TUTTI_IN_OUTPUT];
    for (int i = 0; i < count; i++)
        tutti_emit_copy(program, sends[i].buffer, sends[i].wire, bytes);
    for (int i = 0; i < count; i++) {
        if (sends[i].peer != seat->rank)
            tutti_emit_message(program, TUTTI_OP_SEND, sends[i].peer, 0, sends[i].wire, bytes);
    }
    for (int i = 0; i < count; i++) {
        if (sends[i].peer == seat->rank && !seat->skips_own)
            tutti_emit_copy(program, sends[i].buffer, receives[i].buffer, bytes);
    }
    for (int i = 0; i < count; i++) {
        if (receives[i].peer != seat->rank)
            tutti_emit_message(program, TUTTI_OP_RECEIVE, receives[i].peer, 0, receives[i].wire,
                               bytes);
    }
    for (int i = 0; i < count; i++)
        tutti_emit_copy(program, receives[i].wire, receives[i].buffer, bytes);
}

void tutti_program_transfer(struct tutti_program *program, const struct tutti_map *map,
                            const struct tutti_seat *seat, const struct tutti_call *call,
                            uint64_t at, uint64_t bytes)
{
    const struct tutti_place input = {TUTTI_IN_INPUT, at};
    const struct tutti_place output = {TUTTI_IN_OUTPUT, at};
    tutti_emit_start(program);
    if (call->kind == TUTTI_SELF) {
        tutti_emit_copy(program, input, output, bytes);
    } else if (call->kind == TUTTI_SEND) {
        const struct leg leg = pairs_leg(program, map, seat, call->peer, input, bytes);
        tutti_emit_copy(program, leg.buffer, leg.wire, bytes);
        tutti_emit_message(program, TUTTI_OP_SEND, leg.peer, 0, leg.wire, bytes);
    } else {
        const struct leg leg = pairs_leg(program, map, seat, call->peer, output, bytes);
        tutti_emit_message(program, TUTTI_OP_RECEIVE, leg.peer, 0, leg.wire, bytes);
        tutti_emit_copy(program, leg.wire, leg.buffer, bytes);
    }
}
