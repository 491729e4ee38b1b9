/* SPDX-License-Identifier: BSD-3-Clause */
/* What the lanes of a large call say to one another: signals and offers. */
#ifndef TUTTI_CUDA_KERNEL_PARLEY_CUH
#define TUTTI_CUDA_KERNEL_PARLEY_CUH

#include "cuda/kernel/header.cuh"

/* As header_linger(). */
static DEV_OUTLINE bool word_linger(const tutti_gpu_view *view, const tutti_gpu_call *op,
                                    uint64_t calls, int peer, const uint64_t *word, uint64_t least)
{
    const lane self(*view, calls);
    for (patience waiting = {DEV_POLLS - 1}; dev_peek(word) < least;) {
        if (!waiting.pause(self.errand_of(*op), peer, self.index == 0))
            return false;
    }
    return true;
}

/* Acquires a word that a peer raises. */
DEV_INLINE void word_await(lane &self, const tutti_gpu_call &op, int peer, const uint64_t *word,
                           uint64_t least)
{
    for (patience waiting; self.alive && dev_acquire(word) < least;) {
        if (waiting.is_due())
            self.alive = word_linger(&self.view, &op, self.calls, peer, word, least);
    }
}

/* Among few ranks, the lane keeps the offer of rank ^ i in place i. */
template <bool few> struct parley {
    lane &self;
    const tutti_gpu_call &call;
    const unsigned offers; /* as in tutti_gpu_staged */
    uint64_t &signals;     /* of this lane, ever */

    /*
     * Follows a barrier, so it covers the whole team's loads and stores. Loads alone need no fence:
     * the team has stored what they gave, so nothing that a peer then writes can reach them.
     */
    DEV_INLINE void signal(bool releases)
    {
        signals++;
        self.for_ranks<few>(LANE_SPEAKS, [&](int peer) {
            /* Pairs with the acquire in await(). */
            if (releases)
                dev_release(&self.line(peer, self.view.rank)->signal, signals);
            else
                dev_poke(&self.line(peer, self.view.rank)->signal, signals);
        });
    }

    /* The next barrier extends it to the whole team. */
    DEV_INLINE void await()
    {
        self.for_ranks<few>(LANE_LISTENS, [&](int peer) {
            if (peer != self.view.rank)
                word_await(self, call, peer, &self.line(self.view.rank, peer)->signal, signals);
        });
    }

    /* A rank that makes no offer knows that all will stage, so it says so and waits for nobody. */
    DEV_INLINE void decline(bool began) const
    {
        self.for_ranks<few>(LANE_SPEAKS, [&](int peer) {
            /* A rank that is dead must leave its last word as it is, for a peer that is slow. */
            if (began)
                dev_poke(&self.line(peer, self.view.rank)->offered, TUTTI_OFFER_KINDS * self.calls);
        });
    }

    /*
     * Follows every rank's header and a barrier. So no buffer is on offer while some rank may be
     * late, and a rank that gives up or is killed while it waits leaves nothing to take back.
     *
     * What earlier kernels wrote is where peers read it. Earlier calls of this launch need a fence.
     */
    template <typename finder> DEV_INLINE void offer(finder buffers_for, bool follows_others) const
    {
        self.for_ranks<few>(LANE_SPEAKS, [&](int peer) {
            tutti_gpu_line *line = self.line(peer, self.view.rank);
            const dev_vector buffers = buffers_for(peer);
            auto *cells = reinterpret_cast<dev_vector *>(line->offer);
            /* Pairs with the acquire in accept(). */
            if (follows_others)
                dev_fence();
            dev_poke_pair_if(true, cells, cell_pack(buffers.low, (uint32_t)self.calls));
            dev_poke_pair_if(true, cells + 1, cell_pack(buffers.high, (uint32_t)self.calls));
            dev_poke(&line->offered, TUTTI_OFFER_KINDS * self.calls + offers);
        });
    }

    /*
     * Returns whether this thread saw a rank that stages, or has another skew. One that is in its
     * next call did.
     */
    DEV_INLINE bool accept()
    {
        const uint64_t least = TUTTI_OFFER_KINDS * self.calls;
        const dev_vector blank = cell_pack(0, (uint32_t)self.calls);
        bool declined = false;
        self.for_ranks<few>(LANE_LISTENS, [&](int peer) {
            const tutti_gpu_line *line = self.line(self.view.rank, peer);
            const auto *cells = reinterpret_cast<const dev_vector *>(line->offer);
            uint64_t *kept = self.offers() + 2 * (few ? peer ^ self.view.rank : peer);
            for (patience waiting; self.alive;) {
                const dev_vector input = dev_peek_pair_if(true, cells);
                const dev_vector output = dev_peek_pair_if(true, cells + 1);
                const uint64_t offered = dev_acquire(&line->offered);
                const bool differs = offered >= least && offered != least + offers;
                kept[0] = cell_payload(input);
                kept[1] = cell_payload(output);
                declined |= differs;
                if (differs || (offered >= least &&
                                !(cell_compare(input, blank) | cell_compare(output, blank))))
                    break;
                if (waiting.is_due())
                    self.alive =
                        word_linger(&self.view, &call, self.calls, peer, &line->offered, least);
            }
        });
        return declined;
    }

    /* Says whether all ranks offer their buffers. After it, the threads agree on whether the lane
     * is alive. */
    template <typename finder> DEV_INLINE bool negotiate(finder buffers_for, bool follows_others)
    {
        const bool began = self.alive;
        header_await<few>(self, call);
        if (!self.sync()) {
            decline(began);
            return false;
        }
        offer(buffers_for, follows_others);
        const bool declined = accept();
        if (!dev_team_sync<TUTTI_TEAM>(declined || !self.alive))
            return true;
        self.sync();
        return !dev_team_sync<TUTTI_TEAM>(declined);
    }
};

/*
 * After an abort no peer may touch our buffers. Every peer had begun the call when they were
 * offered, so each is waited for: until it signals that it is done, or somebody declines.
 */
static DEV_OUTLINE void parley_outlast(const tutti_gpu_view *view, uint64_t calls, unsigned offers,
                                       uint64_t done)
{
    const lane self(*view, calls);
    const uint64_t least = TUTTI_OFFER_KINDS * calls;
    const uint64_t deadline = dev_nanoseconds() + WITHDRAWAL_NANOSECONDS;
    for (bool busy = true; busy && dev_nanoseconds() < deadline; dev_nap(10000)) {
        busy = false;
        DEV_LOOP
        for (int peer = 0; peer < view->ranks; peer++) {
            const tutti_gpu_line *line = self.line(view->rank, peer);
            const uint64_t offered = dev_peek(&line->offered);
            if (offered == least || (offered > least && offered < least + TUTTI_OFFER_KINDS &&
                                     offered != least + offers))
                return;
            busy |= peer != view->rank && dev_acquire(&line->signal) < done;
        }
    }
}

#endif
