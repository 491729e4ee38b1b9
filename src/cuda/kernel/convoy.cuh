/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A convoy is a run of small calls that do not depend on one another. They run side by side on
 * lanes of their own, where each would otherwise start at the first lane.
 *
 * Ranks may group their calls differently, so the first lane makes an offer and holds back its
 * data. If all ranks make the same offer, none has cause to send the first call's data in that
 * lane. Otherwise every rank that offers gets another offer, or that data, and runs the calls in
 * turn. The first lane passes its decision on in the other lanes' tokens, and carries no call of a
 * convoy.
 */
#ifndef TUTTI_CUDA_KERNEL_CONVOY_CUH
#define TUTTI_CUDA_KERNEL_CONVOY_CUH

#include "cuda/kernel/flagged.cuh"

enum convoy_decision {
    CONVOY_UNDECIDED,
    CONVOY_IN_TURN,
    CONVOY_SIDE_BY_SIDE,
};

enum {
    CONVOY_HASH_BITS = 40
};

/* Each word names the call, as the two may arrive apart. */
DEV_INLINE dev_vector convoy_offer(uint64_t number, uint64_t hash)
{
    return {number, number << CONVOY_HASH_BITS | hash >> (64 - CONVOY_HASH_BITS)};
}

DEV_INLINE convoy_decision convoy_hear(lane &self, const tutti_gpu_call &first, int peer,
                                       dev_vector mine)
{
    const tutti_gpu_view &view = self.view;
    const tutti_gpu_line *line = self.line(view.rank, peer);
    const errand call = {view.state, self.calls + 1, first.signature};
    const uint32_t flag = cell_flag(view, self.flagged + 1);
    const dev_vector *data = flagged_first_cell(self, peer, flag);
    for (patience waiting; self.alive; self.alive = waiting.pause(call, peer, true)) {
        const dev_vector theirs =
            dev_peek_pair_if(true, reinterpret_cast<const dev_vector *>(line->convoy));
        const dev_vector cell = dev_peek_pair_if(true, data);
        const bool begun = header_read(line, call.number).arrived;
        if (theirs.low == mine.low && (theirs.high ^ mine.high) >> CONVOY_HASH_BITS == 0)
            return theirs.high == mine.high ? CONVOY_SIDE_BY_SIDE : CONVOY_IN_TURN;
        if (begun || (uint16_t)(cell.low >> 32) == flag)
            break;
    }
    return CONVOY_IN_TURN;
}

DEV_INLINE bool convoy_decide(lane &self, const tutti_gpu_call &first, uint64_t hash)
{
    const dev_vector offer = convoy_offer(self.calls + 1, hash);
    bool differs = !self.alive;
    self.for_ranks<true>(LANE_LISTENS, [&](int peer) {
        if (peer == self.view.rank || !self.alive)
            return;
        dev_poke_pair_if(
            true, reinterpret_cast<dev_vector *>(self.line(peer, self.view.rank)->convoy), offer);
        differs = convoy_hear(self, first, peer, offer) != CONVOY_SIDE_BY_SIDE;
    });
    const bool agreed = !dev_team_sync<TUTTI_TEAM>(differs);
    DEV_LOOP
    for (unsigned other = 1 + self.thread; other < lane::teams(); other += TUTTI_TEAM)
        dev_poke(&self.counts()[other].token, agreed ? CONVOY_SIDE_BY_SIDE : CONVOY_IN_TURN);
    return agreed;
}

DEV_INLINE bool convoy_obey(const lane &self)
{
    uint64_t decision = CONVOY_UNDECIDED;
    if (self.thread == 0) {
        while ((decision = dev_peek(&self.counts()->token)) == CONVOY_UNDECIDED)
            dev_relax();
        dev_poke(&self.counts()->token, CONVOY_UNDECIDED);
    }
    return dev_team_sync<TUTTI_TEAM>(decision == CONVOY_SIDE_BY_SIDE);
}

/*
 * The collectives of a batch that one lane takes part in. It keeps offsets: a pointer that may be
 * null would hide from the compiler that it is to parameters, and each use would cost a trip.
 */
struct agenda {
    const tutti_gpu_batch &batch;
    bool side_by_side = false;
    unsigned at = 0;      /* the present call, among the items */
    unsigned buffers = 0; /* and its buffers */
    unsigned next = 0;    /* where to look on: among the items, or among a convoy's calls */
    unsigned place;       /* among the lanes of all a convoy's calls */
    unsigned part;        /* which of the present call's lanes this one is */

    DEV_INLINE agenda(const lane &self, const tutti_gpu_batch &of)
        : batch(of), place(self.index - 1), part(self.index)
    {
    }

    template <typename T> DEV_INLINE const T &item(unsigned offset) const
    {
        return *reinterpret_cast<const T *>(reinterpret_cast<const char *>(batch.items) + offset);
    }

    DEV_INLINE const tutti_gpu_convoy &offered() const
    {
        return item<tutti_gpu_convoy>(0);
    }

    DEV_INLINE void select(unsigned call)
    {
        buffers = sizeof(tutti_gpu_convoy) + call * sizeof(tutti_gpu_buffers);
        at = sizeof(tutti_gpu_convoy) + offered().calls * sizeof(tutti_gpu_buffers) +
             offered().patterns[call] * sizeof(tutti_gpu_flagged);
    }

    /* A barrier must follow. */
    DEV_INLINE void negotiate(lane &self)
    {
        select(0);
        side_by_side = self.index ? convoy_obey(self)
                                  : convoy_decide(self, item<tutti_gpu_call>(at), offered().hash);
        if (side_by_side && self.index == 0)
            self.calls += offered().calls;
        if (place >= offered().lanes)
            place = UINT16_MAX;
    }

    DEV_INLINE bool advance_side_by_side()
    {
        const tutti_gpu_convoy &convoy = offered();
        if (place >= convoy.ends[convoy.calls - 1])
            return false;
        unsigned call = 0;
        DEV_LOOP
        for (unsigned step = TUTTI_CONVOY_CALLS / 2; step; step /= 2)
            call += call + step < convoy.calls && convoy.ends[call + step - 1] <= place ? step : 0;
        select(call);
        part = place - (call ? convoy.ends[call - 1] : 0);
        place += convoy.lanes;
        return true;
    }

    /* Goes on to the next call in turn, whichever lanes it has. */
    DEV_INLINE bool step()
    {
        if (next >= (batch.is_convoy ? offered().calls : batch.collective_bytes))
            return false;
        if (batch.is_convoy) {
            select(next++);
            return true;
        }
        at = next;
        buffers = at + offsetof(tutti_gpu_call, input);
        next += item<tutti_gpu_call>(at).size;
        return true;
    }

    /* Whether a peer's block that has begun the present call can end all of the launch's. */
    DEV_INLINE bool admits() const
    {
        return side_by_side || (next == batch.collective_bytes && !batch.channels.positions);
    }

    /* Says whether there is another call. */
    DEV_INLINE bool advance()
    {
        if (side_by_side)
            return advance_side_by_side();
        while (step()) {
            if (part < item<tutti_gpu_call>(at).lanes)
                return true;
        }
        return false;
    }
};

static_assert(offsetof(tutti_gpu_call, output) - offsetof(tutti_gpu_call, input) ==
              offsetof(tutti_gpu_buffers, output));

#endif
