/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "seat.h"

#include "plan/emit.h"

static struct tutti_seat seat_random(bool small, bool peer_access, bool alone)
{
    struct tutti_seat seat = {.inner = TUTTI_IN_HOST, .outer = TUTTI_IN_HOST};
    seat.computes = (small || !peer_access) && random_below(2);
    if (small && !seat.computes)
        return seat;
    seat.near_reads = true;
    seat.doubles = random_below(2);
    seat.far_reads = random_below(2);
    seat.far_writes = random_below(2);
    if (!seat.computes && peer_access)
        seat.inner = TUTTI_IN_GPU;
    if (!seat.computes && (peer_access || alone) && random_below(2))
        seat.outer = TUTTI_IN_GPU;
    return seat;
}

void seat_choose(const struct job *job, bool small, struct tutti_seat *seats)
{
    for (int rank = 0; rank < job->map->ranks; rank++) {
        const int host = job->map->host_of[rank];
        seats[rank] = seat_random(small, check_hash(job->salt, (uint64_t)host) & 1,
                                  tutti_map_size(job->map, host) == 1);
        seats[rank].rank = rank;
        seats[rank].in_place = job->of[rank].in_place;
    }
}

static bool seat_has(const struct tutti_seat *seat, struct tutti_place place)
{
    return !tutti_place_is_scratch(place) || place.space == seat->inner ||
           place.space == seat->outer;
}

/* A host's ranks reach both of one another's working spaces. */
static bool seat_carries(const struct tutti_seat *seat, bool near, bool sends,
                         struct tutti_place place)
{
    if (place.space == TUTTI_IN_INPUT)
        return sends && (near ? seat->near_reads : seat->far_reads);
    if (place.space == TUTTI_IN_OUTPUT)
        return !near && seat->far_writes;
    return place.space == seat->outer || (near && place.space == seat->inner);
}

static bool seat_folds_at(const struct tutti_seat *seat, struct tutti_place place)
{
    return seat_has(seat, place) &&
           (seat->computes || (tutti_place_is_scratch(place) && place.offset % 16 == 0));
}

static void seat_check_message(const struct tutti_map *map, const struct tutti_seat *seat,
                               const struct tutti_op *op)
{
    const bool sends = op->kind == TUTTI_OP_SEND;
    if (op->peer < 0 || op->peer >= map->ranks || op->peer == seat->rank ||
        op->tag >> TUTTI_TAG_BITS)
        check_fail("has a message with an impossible peer or tag");
    else if (op->bytes && !seat_carries(seat, map->host_of[op->peer] == map->host_of[seat->rank],
                                        sends, sends ? op->from : op->to))
        check_fail("has a message where its link cannot reach");
}

void seat_check(const struct tutti_map *map, const struct tutti_seat *seat,
                const struct tutti_op *op)
{
    if (op->kind == TUTTI_OP_SEND || op->kind == TUTTI_OP_RECEIVE)
        seat_check_message(map, seat, op);
    else if (!op->bytes || op->rows < 1)
        check_fail("has an empty step");
    else if (op->kind == TUTTI_OP_FOLD && op->rows > TUTTI_HIGH_RADIX && op->rows > map->widest)
        check_fail("folds too many operands");
    else if (!seat_has(seat, op->from) || !seat_has(seat, op->to))
        check_fail("uses a space that it lacks");
    else if (op->kind == TUTTI_OP_FOLD &&
             (!seat_folds_at(seat, op->from) || !seat_folds_at(seat, op->to) ||
              !seat_folds_at(seat, tutti_place_after(op->from, op->from_stride)) ||
              (op->operand != TUTTI_NO_OPERAND && !seat_folds_at(seat, op->own))))
        check_fail("folds where it cannot");
}
