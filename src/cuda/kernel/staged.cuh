/* SPDX-License-Identifier: BSD-3-Clause */
/* The protocols for large messages: the steps of plan/steps.h, between signals. */
#ifndef TUTTI_CUDA_KERNEL_STAGED_CUH
#define TUTTI_CUDA_KERNEL_STAGED_CUH

#include "cuda/kernel/lane.cuh"
#include "cuda/kernel/move.cuh"
#include "plan/steps.h"

template <int width> struct staged {
    lane &self;
    const tutti_gpu_view &view;
    const tutti_gpu_staged &op;
    uint64_t &signals;  /* of this lane, ever */
    const bool is_last; /* of its launch */

    /*
     * Follows a barrier, so it covers the whole team's loads and stores. Loads alone need no fence:
     * the team has stored what they gave, so nothing that a peer then writes can reach them.
     */
    DEV_INLINE void signal(bool releases)
    {
        signals++;
        DEV_LOOP
        for (int peer = self.first_peer(LANE_SPEAKS); peer < view.ranks; peer += TUTTI_WARP) {
            uint64_t *word = &self.line(peer, view.rank)->signal;
            if (peer == view.rank)
                continue;
            /* Pairs with the acquire in await(). */
            if (releases)
                dev_release(word, signals);
            else
                dev_poke(word, signals);
        }
    }

    /* The next barrier extends it to the whole team. */
    DEV_INLINE void await()
    {
        DEV_LOOP
        for (int peer = self.first_peer(LANE_LISTENS); peer < view.ranks; peer += TUTTI_WARP) {
            const uint64_t *word = &self.line(view.rank, peer)->signal;
            for (patience waiting; self.alive && peer != view.rank && dev_acquire(word) < signals;)
                self.alive = waiting.pause(self.errand_of(op.call), peer, self.index == 0);
        }
    }

    DEV_INLINE uint64_t *withdrawal(int owner) const
    {
        return &self.line(owner, view.ranks)->signal;
    }

    /* A rank that makes no offer knows that all will stage, so it says so and waits for nobody. */
    DEV_INLINE void offer(bool offers)
    {
        DEV_LOOP
        for (int peer = self.first_peer(LANE_SPEAKS); peer < view.ranks; peer += TUTTI_WARP) {
            tutti_gpu_line *line = self.line(peer, view.rank);
            if (offers) {
                dev_vector buffers = {(uint64_t)op.call.input, (uint64_t)op.call.output};
                if (op.found)
                    buffers =
                        dev_peek_pair_if(true, reinterpret_cast<dev_vector *>(op.found) + peer);
                else if (op.call.size > sizeof(op))
                    buffers = {reinterpret_cast<const uint64_t *>(&op + 1)[2 * peer],
                               reinterpret_cast<const uint64_t *>(&op + 1)[2 * peer + 1]};
                dev_poke_pair_if(true, reinterpret_cast<dev_vector *>(line->offer), buffers);
                /* Pairs with the acquire in accept(), and with the fence in withdraw(). */
                dev_fence();
            }
            dev_poke(&line->offered, TUTTI_OFFER_KINDS * self.calls + (offers ? op.offers : 0));
        }
    }

    /* Returns whether this thread saw a rank that stages, or has another skew. One that is in its
     * next call did. */
    DEV_INLINE bool accept()
    {
        bool declined = false;
        header_await(self, op.call);
        DEV_LOOP
        for (int peer = self.first_peer(LANE_LISTENS); peer < view.ranks && self.alive;
             peer += TUTTI_WARP) {
            const tutti_gpu_line *line = self.line(view.rank, peer);
            uint64_t offered;
            for (patience waiting;
                 (offered = dev_acquire(&line->offered)) < TUTTI_OFFER_KINDS * self.calls &&
                 self.alive;)
                self.alive = waiting.pause(self.errand_of(op.call), peer, self.index == 0);
            const dev_vector buffers =
                dev_peek_pair_if(true, reinterpret_cast<const dev_vector *>(line->offer));
            const uint64_t withdrawn = dev_peek(withdrawal(view.rank));
            if (withdrawn && self.alive) {
                errand_fail(self.errand_of(op.call), TUTTI_FAULT_LOST, (int)withdrawn - 1,
                            op.call.signature);
                self.alive = false;
            }
            self.offers()[2 * peer] = buffers.low;
            self.offers()[2 * peer + 1] = buffers.high;
            declined |= self.alive && offered != TUTTI_OFFER_KINDS * self.calls + op.offers;
        }
        return declined;
    }

    /*
     * After an abort no peer may touch our buffers. If some rank's header is not here after the
     * fence, that rank's own fence comes later, and whoever gets its offer sees the withdrawal.
     * Otherwise peers may be at work, and are waited for.
     */
    DEV_INLINE void withdraw(uint64_t done) const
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
            while (peer != view.rank && dev_acquire(&self.line(view.rank, peer)->signal) < done &&
                   dev_nanoseconds() < deadline)
                dev_nap(10000);
        }
    }

    /* slot is where this lane's slots start for the round in question. */
    DEV_INLINE uint64_t address(const tutti_gpu_side &side, int member, int is_output, uint64_t at,
                                unsigned slot) const
    {
        const uint64_t offered =
            side.base == TUTTI_BASE_OFFER ? self.offers()[2 * member + is_output] : 0;
        return side.address + (unsigned)member * side.stride +
               (side.base == TUTTI_BASE_SLOT ? slot : at + offered);
    }

    /* Fills the table of one stage. Each has half a warp. */
    DEV_INLINE void prepare(const tutti_gpu_schedule &schedule, uint64_t round,
                            unsigned parity) const
    {
        constexpr int half = TUTTI_WARP / 2;
        const int stage = self.thread / half - 2 * LANE_PREPARES;
        if ((unsigned)stage >= schedule.stages || round - stage >= schedule.chunks)
            return;
        const tutti_gpu_step &step = op.steps[schedule.first_step + stage];
        const uint64_t at = ((round - stage) * op.call.lanes + self.index) * schedule.chunk;
        const unsigned written = self.index * view.lane_stride + parity * view.slot_stride;
        const unsigned read = self.index * view.lane_stride + (parity ^ 1) * view.slot_stride;
        DEV_LOOP
        for (int i = self.thread % half; i < step.entries; i += half) {
            const int member = tutti_steps_member(step.from.first, i, view.ranks);
            const int target = tutti_steps_member(step.to.first, i, view.ranks);
            uint64_t from = address(step.from, member, 0, at, read);
            uint64_t to = address(step.to, target, 1, at, written);
            if (stage == TUTTI_COLLECT && op.own && member == view.rank)
                from = op.own + at;
            if (stage == TUTTI_COLLECT && op.relay && i == 1)
                to = op.relay + written;
            const uint32_t bytes = tutti_steps_bytes(step.extent, step.clips ? op.piece : 0, target,
                                                     at, schedule.chunk);
            self.table(stage)[i] = {reinterpret_cast<const char *>(from),
                                    reinterpret_cast<char *>(to),
                                    from == to && !step.folds ? 0 : bytes, 0};
        }
    }

    /* The last stage goes first, so that what a signal must wait for is only stores to slots. */
    DEV_INLINE void execute(const tutti_gpu_schedule &schedule, uint64_t round) const
    {
        DEV_LOOP
        for (int stage = schedule.stages - 1; stage >= 0; stage--) {
            const tutti_gpu_step &step = op.steps[schedule.first_step + stage];
            if (round - stage >= schedule.chunks || step.entries == 0)
                continue;
            const folding how = {op.call.fold, self.scales(), step.reads};
            mover move = {self.table(stage), dev_policy(step.from.once), dev_policy(step.to.once),
                          0, (int)self.table(stage)->bytes};
            if (__builtin_expect(step.trims, 0))
                move.trim(how, step.writes);
            if (!step.folds)
                move.copy<width>(step.entries, step.kept);
            else if (step.reads == 1)
                move.fan_out<width>(step.writes);
            else
                move.fold<width>(how, step.writes);
        }
    }

    /* One loop serves both schedules, so that the movers are compiled once. */
    DEV_INLINE void follow(const tutti_gpu_schedule &schedule, bool checked)
    {
        const unsigned first = (unsigned)(signals - schedule.resumed) + 1;
        bool signalled = schedule.resumed > 0;
        DEV_LOOP
        for (uint64_t round = schedule.resumed; round < schedule.rounds; round++) {
            prepare(schedule, round, (first + (unsigned)round) & 1);
            if (signalled && !checked)
                header_await(self, op.call);
            if (signalled)
                await();
            checked |= signalled;
            if (!self.sync() || round >= schedule.chunks + schedule.stages - 1)
                return;
            /* Every peer's block is on its GPU, so the next kernel cannot take its place. */
            if (is_last && checked && round + 1 >= schedule.chunks)
                dev_admit_next();
            execute(schedule, round);
            self.sync();
            signalled = round - schedule.quiet < schedule.signals;
            if (signalled)
                signal(schedule.releases);
        }
    }

    /* Follows a barrier, and ends with one. */
    DEV_INLINE void run()
    {
        bool direct = false;
        if (op.schedules[0].resumed == 0)
            header_publish(self, op.call);
        const bool offers = op.offers && !(op.found && dev_peek(op.found) == TUTTI_NO_OFFER);
        if (op.negotiates)
            offer(offers);
        if (offers)
            direct = !dev_team_sync<TUTTI_TEAM>(accept());
        const uint64_t done = signals + 1;
        follow(op.schedules[direct], offers);
        if (__builtin_expect(!self.alive && direct && self.thread == 0, 0))
            withdraw(done);
    }
};

#endif
