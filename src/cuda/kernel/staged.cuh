/* SPDX-License-Identifier: BSD-3-Clause */
/* The protocols for large messages: the steps of plan/steps.h, between signals. */
#ifndef TUTTI_CUDA_KERNEL_STAGED_CUH
#define TUTTI_CUDA_KERNEL_STAGED_CUH

#include "cuda/kernel/entry.h"
#include "cuda/kernel/move.cuh"
#include "cuda/kernel/parley.cuh"

template <int width> struct staged {
    /* Each stage's table is filled by so many threads. */
    static constexpr int fillers = TUTTI_WARP / 2;

    lane &self;
    const tutti_gpu_view &view;
    const tutti_gpu_staged &op;
    const bool admits; /* as for a flagged call */

    /* This rank's input and output, as a peer addresses them. */
    DEV_INLINE dev_vector buffers_for(int peer) const
    {
        const auto *given = reinterpret_cast<const uint64_t *>(&op + 1) + 2 * peer;
        if (op.citation.found)
            return dev_peek_pair_if(true,
                                    reinterpret_cast<const dev_vector *>(op.citation.found) + peer);
        if (op.call.size > sizeof(op))
            return {given[0], given[1]};
        return {(uint64_t)op.call.input, (uint64_t)op.call.output};
    }

    DEV_INLINE tutti_gpu_move move_of(int index, int i, uint64_t at, uint32_t chunk,
                                      unsigned parity) const
    {
        const tutti_gpu_step &step = op.steps[index];
        const tutti_gpu_entry entry = tutti_gpu_entry_of(&view, &op, index, i);
        const unsigned written = self.offset() + parity * view.slot_stride;
        const unsigned read = self.offset() + (parity ^ 1) * view.slot_stride;
        const uint64_t from =
            entry.from + (entry.from_slot ? read : at) +
            (step.from.base == TUTTI_BASE_OFFER ? self.offers()[2 * entry.source] : 0);
        const uint64_t to =
            entry.to + (entry.to_slot ? written : at) +
            (step.to.base == TUTTI_BASE_OFFER ? self.offers()[2 * entry.target + 1] : 0);
        return {reinterpret_cast<const char *>(from), reinterpret_cast<char *>(to),
                from == to && !step.folds ? 0 : tutti_steps_chunk(entry.bytes, at, chunk), 0};
    }

    /* Fills the tables. Movers read whole eights of entries. */
    DEV_INLINE void prepare(const tutti_gpu_schedule &schedule, unsigned round,
                            unsigned parity) const
    {
        const unsigned stage = self.thread / fillers - 2 * LANE_PREPARES;
        if (stage >= schedule.stages || round - stage >= schedule.chunks)
            return;
        const uint64_t at =
            (uint64_t)((round - stage) * op.call.lanes + self.index) * schedule.chunk;
        DEV_LOOP
        for (int i = self.thread % fillers; i < view.ranks + 7; i += fillers)
            self.table((int)stage)[i] =
                move_of((int)(schedule.first_step + stage), i, at, schedule.chunk, parity);
    }

    DEV_INLINE void execute(const tutti_gpu_step &step, const tutti_gpu_move *table) const
    {
        const folding how = {op.call.fold, self.scales(), step.reads};
        mover move = {table, dev_policy(step.from.once), dev_policy(step.to.once), 0,
                      (int)table->bytes};
        if (!step.folds)
            return move.copy<width>(step.entries, step.kept);
        if (__builtin_expect(step.trims, 0))
            move.trim(how, step.writes);
        if (step.reads == 1)
            move.fan_out<width>(step.writes);
        else if (width == 8 && __builtin_expect(step.reads > width, 0))
            move.fold_wide(how, step.writes);
        else
            move.fold<width>(how, step.writes);
    }

    /* The last stage goes first, so that what a signal must wait for is only stores to slots. */
    DEV_INLINE void execute(const tutti_gpu_schedule &schedule, unsigned round) const
    {
        DEV_LOOP
        for (int stage = schedule.stages - 1; stage >= 0; stage--) {
            const tutti_gpu_step &step = op.steps[schedule.first_step + stage];
            if (round - stage < schedule.chunks && step.entries)
                execute(step, self.table(stage));
        }
    }

    /* One loop serves both schedules, so that the movers are compiled once. */
    DEV_INLINE void follow(parley<false> &talk, const tutti_gpu_schedule &schedule, bool checked)
    {
        const unsigned parity = (unsigned)talk.signals - schedule.resumed + 1;
        bool signalled = schedule.resumed > 0;
        DEV_LOOP
        for (unsigned round = schedule.resumed; round < schedule.rounds; round++) {
            prepare(schedule, round, (parity + round) & 1);
            if (signalled && !checked)
                header_await<false>(self, op.call);
            if (signalled)
                talk.await();
            checked |= signalled;
            if (!self.sync() || round >= schedule.chunks + schedule.stages - 1)
                return;
            if (admits && checked && round + 1 >= schedule.chunks)
                dev_admit_next();
            execute(schedule, round);
            self.sync();
            signalled = round - schedule.quiet < schedule.signals;
            if (signalled)
                talk.signal(schedule.releases);
        }
    }

    /* Ends with a barrier. */
    DEV_INLINE void run(uint64_t &signals)
    {
        parley<false> talk = {self, op.call, op.offers, signals};
        bool direct = false;
        if (op.schedules[0].resumed == 0)
            header_publish<false>(self, op.call);
        const bool offers =
            op.offers && (!op.citation.found || dev_peek(op.citation.found) != TUTTI_NO_OFFER);
        if (offers)
            direct = talk.negotiate([&](int peer) { return buffers_for(peer); }, true);
        else if (op.negotiates)
            talk.decline(self.alive);
        const uint64_t done = signals + 1;
        follow(talk, op.schedules[direct], offers);
        if (__builtin_expect(!self.alive && direct && self.thread == 0, 0))
            parley_outlast(&view, self.calls, op.offers, done);
    }
};

#endif
