/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The steps of a plan that is not flagged. Both executors run exactly these.
 *
 * A staged plan runs in rounds. In round r a lane posts chunk r to its own slot, collects chunk
 * r - 1 from the sources' slots, and finishes chunk r - 2 from the relay slots. It then signals
 * every peer and waits for theirs. Slots alternate by round, so a signal is also the credit for the
 * slots that the next round writes. Ranks write only their own slots.
 */
#ifndef TUTTI_PLAN_STEPS_H
#define TUTTI_PLAN_STEPS_H

#include "plan/plan.h"

/* Also how many rounds the stage lags behind. */
enum tutti_stage {
    TUTTI_POST,
    TUTTI_COLLECT,
    TUTTI_FINISH,
    TUTTI_STAGES,
};

/* Places in the two buffers move on with the chunk. A slot is read the round after its writing. */
enum tutti_area {
    TUTTI_INPUT,
    TUTTI_OUTPUT,
    TUTTI_POST_SLOT,
    TUTTI_RELAY_SLOT,
};

/* The places that a step reads, or writes: one for each member, counting round from the first. */
struct tutti_side {
    enum tutti_area area;
    bool remote; /* the area is the member's, not this rank's */
    int first;
    uint64_t offset; /* of member 0 */
    uint64_t stride;
};

/*
 * Either copies, each from[i] to to[i], or one fold, which combines every from[i] in order and
 * writes the result to every to[i].
 */
struct tutti_step {
    int reads;
    int writes;
    bool folds;
    bool clips;      /* each member written to has its own part of the extent */
    uint64_t extent; /* else the size of every piece */
    struct tutti_side from;
    struct tutti_side to;
};

struct tutti_steps {
    struct tutti_step of[TUTTI_STAGES];
    uint64_t rounds;
    uint64_t signals; /* the rounds that end in one */
    /* Two exceptions to TUTTI_COLLECT. */
    bool reads_own; /* this rank's piece comes from its input, at own_offset */
    uint64_t own_offset;
    bool relays_too; /* the second result goes to this rank's relay slot */
};

/*
 * An executor that folds only aligned vectors asks for a detour: its own data then goes through its
 * slots as well. No other rank needs to know.
 */
void tutti_steps_staged(const struct tutti_plan *plan, int rank, int ranks, bool detours,
                        struct tutti_steps *steps);

/* The one step of a direct plan, which runs on every chunk between two signals. */
void tutti_steps_direct(const struct tutti_plan *plan, int rank, int ranks,
                        struct tutti_step *step);

TUTTI_INLINE int tutti_steps_member(int first, int index, int ranks)
{
    return first + index < ranks ? first + index : first + index - ranks;
}

/* The bytes of a member's piece. clip is 0 or the size of a whole one. */
TUTTI_INLINE uint64_t tutti_steps_piece(uint64_t extent, uint64_t clip, int member)
{
    return clip ? tutti_min(clip, tutti_excess(extent, (uint32_t)member * clip)) : extent;
}

/* The bytes of the chunk that starts at a place in a piece. */
TUTTI_INLINE uint32_t tutti_steps_chunk(uint64_t piece, uint64_t at, uint32_t chunk)
{
    return (uint32_t)tutti_min(chunk, tutti_excess(piece, at));
}

TUTTI_INLINE uint32_t tutti_steps_bytes(uint64_t extent, uint64_t clip, int member, uint64_t at,
                                        uint32_t chunk)
{
    return tutti_steps_chunk(tutti_steps_piece(extent, clip, member), at, chunk);
}

#endif
