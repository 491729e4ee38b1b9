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

/* Each word names the call. The first could be no buffer's address, as other offers are. */
DEV_INLINE dev_vector convoy_offer(uint64_t number, uint64_t hash)
{
    return {~number, number << CONVOY_HASH_BITS | hash >> (64 - CONVOY_HASH_BITS)};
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
            dev_peek_pair_if(true, reinterpret_cast<const dev_vector *>(line->offer));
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
    const int peer = self.first_peer(LANE_LISTENS);
    bool differs = !self.alive;
    if (peer < self.view.ranks && peer != self.view.rank && self.alive) {
        dev_poke_pair_if(
            true, reinterpret_cast<dev_vector *>(self.line(peer, self.view.rank)->offer), offer);
        differs = convoy_hear(self, first, peer, offer) != CONVOY_SIDE_BY_SIDE;
    }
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

/* The collectives of a batch that one lane takes part in. */
struct agenda {
    const tutti_gpu_batch &batch;
    const tutti_gpu_convoy *convoy = nullptr; /* if it runs side by side */
    unsigned at = 0;                          /* among the items; or among the convoy's calls */
    unsigned place;                           /* among the lanes of all the convoy's calls */
    unsigned part;                            /* which of the present call's lanes this one is */

    DEV_INLINE agenda(const lane &self, const tutti_gpu_batch &of)
        : batch(of), place(self.index - 1), part(self.index)
    {
    }

    DEV_INLINE const tutti_gpu_call *item(unsigned offset) const
    {
        return reinterpret_cast<const tutti_gpu_call *>(
            reinterpret_cast<const char *>(batch.items) + offset);
    }

    /* A barrier must follow. */
    DEV_INLINE void negotiate(lane &self)
    {
        const auto *offered =
            reinterpret_cast<const tutti_gpu_convoy *>(item(batch.collective_bytes));
        if (!(self.index ? convoy_obey(self) : convoy_decide(self, *item(0), offered->hash)))
            return;
        convoy = offered;
        if (self.index == 0)
            self.calls += convoy->calls;
        if (place >= convoy->lanes)
            at = convoy->calls;
    }

    DEV_INLINE const tutti_gpu_call *next_in_convoy()
    {
        while (at < convoy->calls && convoy->ends[at] <= place)
            at++;
        if (at == convoy->calls)
            return nullptr;
        part = place - (at ? convoy->ends[at - 1] : 0);
        place += convoy->lanes;
        return item(at * sizeof(tutti_gpu_flagged));
    }

    DEV_INLINE const tutti_gpu_call *next()
    {
        if (convoy)
            return next_in_convoy();
        while (at < batch.collective_bytes) {
            const tutti_gpu_call *call = item(at);
            at += call->size;
            if (part < call->lanes)
                return call;
        }
        return nullptr;
    }
};

#endif
