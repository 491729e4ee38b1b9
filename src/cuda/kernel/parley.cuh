/* SPDX-License-Identifier: BSD-3-Clause */
/* What the lanes of a large call say to one another: signals, offers and withdrawals. */
#ifndef TUTTI_CUDA_KERNEL_PARLEY_CUH
#define TUTTI_CUDA_KERNEL_PARLEY_CUH

#include "cuda/kernel/lane.cuh"

static DEV_OUTLINE bool parley_lose(const tutti_gpu_view *view, const tutti_gpu_call *op,
                                    uint64_t calls, int peer)
{
    errand_fail({view->state, calls, op->signature}, TUTTI_FAULT_LOST, peer, op->signature);
    return false;
}

template <bool few> struct parley {
    lane &self;
    const tutti_gpu_view &view;
    const tutti_gpu_staged &op;
    uint64_t &signals; /* of this lane, ever */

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
                dev_release(&self.line(peer, view.rank)->signal, signals);
            else
                dev_poke(&self.line(peer, view.rank)->signal, signals);
        });
    }

    /* The next barrier extends it to the whole team. */
    DEV_INLINE void await()
    {
        self.for_ranks<few>(LANE_LISTENS, [&](int peer) {
            if (peer != view.rank)
                word_await(self, op.call, peer, &self.line(view.rank, peer)->signal, signals);
        });
    }

    DEV_INLINE uint64_t *withdrawal(int owner) const
    {
        return &self.line(owner, view.ranks)->signal;
    }

    /* This rank's input and output, as a peer addresses them. */
    DEV_INLINE dev_vector buffers_for(int peer, const uint64_t *found) const
    {
        const auto *given = reinterpret_cast<const uint64_t *>(&op + 1) + 2 * peer;
        if (found)
            return dev_peek_pair_if(true, reinterpret_cast<const dev_vector *>(found) + peer);
        if (op.call.size > sizeof(op))
            return {given[0], given[1]};
        return {(uint64_t)op.call.input, (uint64_t)op.call.output};
    }

    /* A rank that makes no offer knows that all will stage, so it says so and waits for nobody. */
    DEV_INLINE void offer(bool offers, const uint64_t *found)
    {
        self.for_ranks<few>(LANE_SPEAKS, [&](int peer) {
            tutti_gpu_line *line = self.line(peer, view.rank);
            if (offers) {
                dev_poke_pair_if(true, reinterpret_cast<dev_vector *>(line->offer),
                                 buffers_for(peer, found));
                /* Pairs with the acquire in accept(), and with the fence in withdraw(). */
                dev_fence();
            }
            dev_poke(&line->offered, TUTTI_OFFER_KINDS * self.calls + (offers ? op.offers : 0));
        });
    }

    /*
     * Follows the headers. Returns whether this thread saw a rank that stages, or has another skew.
     * One that is in its next call did.
     */
    DEV_INLINE bool accept()
    {
        bool declined = false;
        self.for_ranks<few>(LANE_LISTENS, [&](int peer) {
            const tutti_gpu_line *line = self.line(view.rank, peer);
            const uint64_t offered =
                word_await(self, op.call, peer, &line->offered, TUTTI_OFFER_KINDS * self.calls);
            const dev_vector buffers =
                dev_peek_pair_if(true, reinterpret_cast<const dev_vector *>(line->offer));
            const uint64_t withdrawn = dev_peek(withdrawal(view.rank));
            if (__builtin_expect(withdrawn && self.alive, 0))
                self.alive = parley_lose(&view, &op.call, self.calls, (int)withdrawn - 1);
            self.offers()[2 * peer] = buffers.low;
            self.offers()[2 * peer + 1] = buffers.high;
            declined |= self.alive && offered != TUTTI_OFFER_KINDS * self.calls + op.offers;
        });
        return declined;
    }

    /*
     * After an abort no peer may touch our buffers. If some rank's header is not here after the
     * fence, that rank's own fence comes later, and whoever gets its offer sees the withdrawal.
     * Otherwise peers may be at work, and their signals are waited for.
     */
    DEV_INLINE void withdraw() const
    {
        bool started = true;
        DEV_LOOP
        for (int peer = 0; peer < view.ranks; peer++)
            dev_poke(withdrawal(peer), (uint64_t)view.rank + 1);
        /* Pairs with the fence in offer(). */
        dev_fence();
        DEV_LOOP
        for (int peer = 0; peer < view.ranks; peer++) {
            const header theirs = header_read(self.line(view.rank, peer), self.calls);
            started &= theirs.arrived && signature_equals(theirs.signature, op.call.signature);
        }
        const uint64_t deadline = dev_nanoseconds() + WITHDRAWAL_NANOSECONDS;
        DEV_LOOP
        for (int peer = 0; started && peer < view.ranks; peer++) {
            while (peer != view.rank &&
                   dev_acquire(&self.line(view.rank, peer)->signal) < signals &&
                   dev_nanoseconds() < deadline)
                dev_nap(10000);
        }
    }
};

static DEV_OUTLINE void parley_withdraw(const tutti_gpu_view *view, const tutti_gpu_staged *op,
                                        uint64_t calls, uint64_t done)
{
    lane self(*view, calls);
    parley<false>{self, *view, *op, done}.withdraw();
}

#endif
