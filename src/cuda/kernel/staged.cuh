/* SPDX-License-Identifier: BSD-3-Clause */
/* The protocols for large messages: the steps of plan/steps.h, between signals. */
#ifndef TUTTI_CUDA_KERNEL_STAGED_CUH
#define TUTTI_CUDA_KERNEL_STAGED_CUH

#include "cuda/kernel/lane.cuh"
#include "cuda/kernel/move.cuh"
#include "plan/steps.h"

/* A peer that has every signal waits for nobody, so this is far more than its step can take. */
#define STAGED_WITHDRAWAL_NANOSECONDS 2000000000ULL

struct staged {
    lane &self;
    const tutti_gpu_collective &op;
    const tutti_plan &plan;
    const int me;
    const int ranks;
    tutti_seat seat;

    DEV_INLINE staged(lane &in, const tutti_gpu_collective &of)
        : self(in), op(of), plan(of.plan), me(in.view.rank), ranks(in.view.ranks)
    {
        const uint64_t ends =
            (uint64_t)op.input | (uint64_t)op.output | plan.piece | tutti_plan_piece(&plan, me);
        seat = {me, ranks, self.index, tutti_steps_fold(&plan) && ends % 16 != 0};
    }

    /* Follows a barrier, so it covers the whole team's loads and stores. */
    DEV_INLINE void signal()
    {
        self.rounds++;
        DEV_LOOP
        for (int peer = self.thread; peer < ranks; peer += TUTTI_TEAM) {
            /* Pairs with the acquire in await(). */
            if (peer != me)
                dev_release(&self.line(peer, me)->signal, self.rounds);
        }
    }

    /* The next barrier extends it to the whole team. */
    DEV_INLINE void await()
    {
        DEV_LOOP
        for (int peer = self.thread; peer < ranks; peer += TUTTI_TEAM) {
            const uint64_t *word = &self.line(me, peer)->signal;
            for (patience waiting; self.alive && peer != me && dev_acquire(word) < self.rounds;)
                self.alive = waiting.pause(self.errand_of(op), peer, self.index == 0);
        }
    }

    DEV_INLINE void execute(tutti_step step, int table, move_hint hint) const
    {
        if (step.folds)
            move_fold(self.table_offset(table), step.reads, step.writes, op.fold,
                      self.scales_offset());
        else if (step.reads)
            move_copy(self.table_offset(table), step.reads, hint);
    }

    DEV_INLINE char *staged_address(tutti_place place, uint64_t written_in) const
    {
        const tutti_gpu_view &view = self.view;
        if (place.area == TUTTI_INPUT)
            return const_cast<char *>(op.input) + place.offset;
        if (place.area == TUTTI_OUTPUT)
            return op.output + place.offset;
        const unsigned relay = place.area == TUTTI_RELAY_SLOT ? view.relay_offset : 0;
        const unsigned slot = view.slots_offset + (unsigned)(written_in & 1) * view.slot_stride;
        return self.memory(place.rank) + slot + relay + place.offset;
    }

    /* A warp for each stage, so that the three tables fill side by side. */
    DEV_INLINE void prepare(uint64_t first, uint64_t round) const
    {
        if (self.thread / MOVE_WARP == 0)
            return;
        const auto stage = (tutti_stage)(self.thread / MOVE_WARP - 1);
        const tutti_step step = tutti_steps_staged(&plan, seat, stage, round);
        DEV_LOOP
        for (int i = self.thread % MOVE_WARP; i < step.reads || i < step.writes; i += MOVE_WARP) {
            const tutti_move move = tutti_steps_staged_move(&plan, seat, stage, round, i);
            const char *from = staged_address(move.from, first + round - 1);
            char *to = staged_address(move.to, first + round);
            self.table(stage)[i] = {from, to, from == to && !step.folds ? 0 : move.bytes};
        }
    }

    DEV_INLINE void run_staged()
    {
        const uint64_t first = self.rounds + 1;
        const uint64_t signals = tutti_steps_signals(&plan);
        const bool streams = plan.chunks > 2 && !(self.view.tune & 2);
        DEV_LOOP
        for (uint64_t round = 0; round < tutti_steps_rounds(&plan, seat); round++) {
            prepare(first, round);
            if (round == 1 && !plan.direct)
                header_await(self, op);
            if (round > 0 && round <= signals)
                await();
            if (!self.sync())
                return;
            DEV_LOOP
            for (int stage = TUTTI_POST; stage < TUTTI_STAGES; stage++) {
                const move_hint hint = stage == TUTTI_POST ? MOVE_READ_ONCE : MOVE_WRITE_ONCE;
                execute(tutti_steps_staged(&plan, seat, (tutti_stage)stage, round), stage,
                        streams ? hint : MOVE_PLAIN);
            }
            self.sync();
            if (round < signals)
                signal();
        }
    }

    DEV_INLINE uint64_t *withdrawal(int owner) const
    {
        return &self.line(owner, ranks)->signal;
    }

    DEV_INLINE void offer()
    {
        const dev_vector buffers = {op.offers ? (uint64_t)op.input : (uint64_t)TUTTI_NO_OFFER,
                                    (uint64_t)op.output};
        self.rounds++;
        DEV_LOOP
        for (int peer = self.thread; peer < ranks; peer += TUTTI_TEAM) {
            tutti_gpu_line *line = self.line(peer, me);
            dev_poke_pair(reinterpret_cast<dev_vector *>(line->offer), buffers);
            /* Pairs with the acquire in await(), and with the fence in withdraw(). */
            dev_fence();
            dev_poke(&line->signal, self.rounds);
        }
    }

    /* Returns whether this thread saw a rank that makes no offer. */
    DEV_INLINE bool accept()
    {
        bool declined = false;
        header_await(self, op);
        await();
        DEV_LOOP
        for (int peer = self.thread; peer < ranks && self.alive; peer += TUTTI_TEAM) {
            const auto *line = reinterpret_cast<const dev_vector *>(self.line(me, peer)->offer);
            const dev_vector buffers = dev_peek_pair(line);
            const uint64_t withdrawn = dev_peek(withdrawal(me));
            if (withdrawn) {
                errand_fail(self.errand_of(op), TUTTI_FAULT_LOST, (int)withdrawn - 1, op.signature);
                self.alive = false;
            }
            self.offers()[2 * peer] = buffers.low;
            self.offers()[2 * peer + 1] = buffers.high;
            declined |= buffers.low == TUTTI_NO_OFFER;
        }
        return declined;
    }

    /*
     * After an abort no peer may touch our buffers. If some rank's header is not here after the
     * fence, that rank's own fence comes later, and whoever gets its signal sees the withdrawal.
     * Otherwise peers may be at work, and are waited for.
     */
    DEV_INLINE void withdraw(uint64_t done) const
    {
        if (self.thread == 0) {
            for (int peer = 0; peer < ranks; peer++)
                dev_poke(withdrawal(peer), (uint64_t)me + 1);
            /* Pairs with the fence in offer(). */
            dev_fence();
            bool started = true;
            for (int peer = 0; peer < ranks; peer++) {
                const header theirs = header_read(self.line(me, peer), self.calls);
                started &= theirs.arrived && signature_equals(theirs.signature, op.signature);
            }
            const uint64_t deadline = dev_nanoseconds() + STAGED_WITHDRAWAL_NANOSECONDS;
            for (int peer = 0; started && peer < ranks; peer++) {
                while (peer != me && dev_acquire(&self.line(me, peer)->signal) < done &&
                       dev_nanoseconds() < deadline)
                    dev_nap(10000);
            }
        }
        dev_team_sync<TUTTI_TEAM>(false);
    }

    DEV_INLINE char *direct_address(tutti_place place) const
    {
        const uint64_t base = self.offers()[2 * place.rank + (place.area == TUTTI_OUTPUT)];
        return reinterpret_cast<char *>(base + place.offset);
    }

    DEV_INLINE void run_direct()
    {
        const tutti_step step = tutti_steps_direct(&plan, seat);
        DEV_LOOP
        for (int i = self.thread; i < step.reads || i < step.writes; i += TUTTI_TEAM) {
            const tutti_move move = tutti_steps_direct_move(&plan, seat, i);
            self.table(0)[i] = {direct_address(move.from), direct_address(move.to), move.bytes};
        }
        self.sync();
        execute(step, 0, MOVE_PLAIN);
        self.sync();
        signal();
        await();
        self.sync();
    }

    DEV_INLINE void run()
    {
        if (!self.sync())
            return;
        header_publish(self, op);
        if (plan.direct) {
            offer();
            const uint64_t done = self.rounds + 1;
            const bool declined = dev_team_sync<TUTTI_TEAM>(accept());
            if (self.sync() && !declined)
                run_direct();
            if (!self.alive && op.offers && !declined)
                withdraw(done);
            if (!self.alive || !declined)
                return;
        }
        run_staged();
    }
};

#endif
