/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How an island of ranks carries out a collective.
 *
 * Every collective is one exchange of pieces, from its sources to its sinks. A relayed plan instead
 * cuts the buffer into a piece for each rank, which that rank collects and then passes to the
 * sinks. A root whose link carries the whole buffer already gets the last piece, which is empty.
 * Pieces are cut again into chunks, dealt in turn to lanes. A lane talks only to the same lane of
 * the other ranks, so lanes need no order among themselves.
 */
#ifndef TUTTI_PLAN_PLAN_H
#define TUTTI_PLAN_PLAN_H

#include "plan/call.h"
#include "util/number.h"
#include "util/settings.h"

enum {
    TUTTI_EVERY_RANK = -1
};

/* What an island offers. The same on every rank. */
struct tutti_shape {
    int ranks;
    uint32_t lanes;
    uint32_t min_lanes;
    uint32_t processors;    /* that the lanes are dealt to, or 0 if each has its own */
    uint32_t grain;         /* bytes of a piece that are worth another processor */
    uint32_t slot;          /* bytes that a lane can post in a round */
    uint32_t flagged;       /* bytes that a lane can take from a peer beside flags; 0 for none */
    uint64_t flagged_most;  /* bytes received, past which flags cost more than fences */
    uint64_t flagged_hop;   /* bytes that move beside flags in the time of one more step */
    uint64_t staged_hop;    /* the same through slots */
    uint64_t pulled_most;   /* bytes received, past which reading twice costs more than a fence */
    uint32_t channels;      /* between two ranks, for sends */
    uint32_t channel_slot;  /* bytes in each of a channel's two slots */
    uint32_t note_channels; /* those that also have inboxes for notes */
    bool links;             /* each rank has a link of its own, which a root should not saturate */
    bool mapped;            /* ranks may be able to reach one another's buffers */
    enum tutti_protocol forced;
};

struct tutti_plan {
    uint64_t piece;  /* bytes that one rank takes from another */
    uint64_t extent; /* relayed: bytes in the buffer, which clips the last pieces */
    uint64_t chunks; /* a lane */
    uint32_t chunk;  /* bytes */
    uint32_t lanes;
    int32_t source; /* a rank, or TUTTI_EVERY_RANK */
    int32_t sink;
    int32_t first; /* the rank that collects the first piece; the rest follow round */
    bool flagged;  /* data travels beside flags; else through slots, or directly */
    bool direct;   /* it gives way to a direct plan if all ranks offer their buffers */
    bool pulls;    /* in which each sink reads for itself what others need too */
    bool reduces;
    bool relays;
    bool scatters; /* a source has a piece for each rank, not one for all */
    bool gathers;  /* a sink keeps a piece from each rank */
};

/* A pure function of the signature and the shape, so ranks that agree make the same plan. */
void tutti_plan_make(const struct tutti_shape *shape, const struct tutti_call *call,
                     struct tutti_plan *plan);

/* The plan for the users' buffers, on the lanes of a staged one. Its last round only waits. */
void tutti_plan_make_direct(const struct tutti_shape *shape, const struct tutti_call *call,
                            const struct tutti_plan *staged, struct tutti_plan *plan);
/* Cuts its piece anew, into chunks of at most so many bytes. */
void tutti_plan_cut_direct(uint64_t most, struct tutti_plan *plan);

/* How a send is dealt to channels: each carries share bytes, and the last one the rest. */
struct tutti_spread {
    uint64_t share;
    uint32_t channels;
    bool waits;  /* for its receiver, as the slots cannot hold it */
    bool direct; /* so it loses nothing by letting the receiver read its buffer */
    bool noted;  /* each share is a note, which travels beside flags */
};

enum {
    TUTTI_NOTE_BYTES = 2048 /* at most */
};

struct tutti_spread tutti_plan_spread(const struct tutti_shape *shape, uint64_t bytes);

/* Chunks start on multiples of this, so that no element, vector or cache line is split. */
enum {
    TUTTI_CHUNK_UNIT = 128
};

/* The largest chunk of a plan that scatters or reduces, and so the size of a relay slot. */
TUTTI_INLINE uint32_t tutti_shape_part(const struct tutti_shape *shape)
{
    return (uint32_t)tutti_round_down(shape->slot / (uint32_t)shape->ranks, TUTTI_CHUNK_UNIT);
}

/* Whether a rank makes one piece of those that it collects. */
TUTTI_INLINE bool tutti_plan_folds(const struct tutti_plan *plan)
{
    return plan->reduces || plan->relays;
}

TUTTI_INLINE bool tutti_plan_includes(int32_t set, int rank)
{
    return set == TUTTI_EVERY_RANK || set == rank;
}

/* Which piece a rank collects. */
TUTTI_INLINE int tutti_plan_part(const struct tutti_plan *plan, int rank, int ranks)
{
    return rank - plan->first + (rank < plan->first ? ranks : 0);
}

/* And its bytes. */
TUTTI_INLINE uint64_t tutti_plan_piece(const struct tutti_plan *plan, int rank, int ranks)
{
    if (!plan->relays)
        return plan->piece;
    const uint64_t part = (uint64_t)tutti_plan_part(plan, rank, ranks);
    return tutti_min(plan->piece, tutti_excess(plan->extent, part * plan->piece));
}

#endif
