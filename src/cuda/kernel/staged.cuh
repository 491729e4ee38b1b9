/* SPDX-License-Identifier: BSD-3-Clause */
/* The protocols for large messages: the steps of plan/steps.h, between signals. */
#ifndef TUTTI_CUDA_KERNEL_STAGED_CUH
#define TUTTI_CUDA_KERNEL_STAGED_CUH

#include "cuda/kernel/move.cuh"
#include "cuda/kernel/parley.cuh"
#include "plan/steps.h"

/* One move of a step: all that is the same in every round. */
struct staged_entry {
    uint64_t from;
    uint64_t to;
    uint64_t bytes; /* of the whole piece */
    unsigned source;
    unsigned target;
    bool from_slot;
    bool to_slot;

    DEV_INLINE staged_entry(const tutti_gpu_view &view, const tutti_gpu_staged &op, int index,
                            int i)
    {
        const tutti_gpu_step &step = op.steps[index];
        const bool present = i < step.entries;
        source = present ? tutti_steps_member(step.from.first, i, view.ranks) : 0;
        target = present ? tutti_steps_member(step.to.first, i, view.ranks) : 0;
        const bool owns = index == TUTTI_COLLECT && op.own && (int)source == view.rank;
        const bool relays = index == TUTTI_COLLECT && op.relay && i == 1;
        from = owns ? op.own : step.from.address + source * step.from.stride;
        to = relays ? op.relay : step.to.address + target * step.to.stride;
        from_slot = !owns && step.from.base == TUTTI_BASE_SLOT;
        to_slot = relays || step.to.base == TUTTI_BASE_SLOT;
        bytes =
            present ? tutti_steps_piece(step.extent, step.clips ? op.piece : 0, (int)target) : 0;
        if (index != TUTTI_STAGES)
            skip_if_in_place(step);
    }

    DEV_INLINE void skip_if_in_place(const tutti_gpu_step &step)
    {
        bytes = from == to && !step.folds && !from_slot ? 0 : bytes;
    }

    /* For an entry of the direct step, once the offers are there. */
    DEV_INLINE void adopt(const lane &self, const tutti_gpu_step &step)
    {
        from += step.from.base == TUTTI_BASE_OFFER ? self.offers()[2 * source] : 0;
        to += step.to.base == TUTTI_BASE_OFFER ? self.offers()[2 * target + 1] : 0;
        skip_if_in_place(step);
    }

    DEV_INLINE tutti_gpu_move in_round(uint64_t at, uint32_t chunk, unsigned read,
                                       unsigned written) const
    {
        return {reinterpret_cast<const char *>(from + (from_slot ? read : at)),
                reinterpret_cast<char *>(to + (to_slot ? written : at)),
                tutti_steps_chunk(bytes, at, chunk), 0};
    }
};

/*
 * A plain call is alone in its launch, has few ranks, and only whole and aligned vectors. Its
 * threads keep their entries in registers.
 */
template <int width, bool plain> struct staged {
    /* Each step's table is filled by so many threads. */
    static constexpr int fillers = TUTTI_WARP / 2;

    lane &self;
    const tutti_gpu_view &view;
    const tutti_gpu_staged &op;
    const int step_index; /* that this thread fills for, if there is such a step */
    staged_entry kept;

    /* It needs none of the lane's counts. */
    DEV_INLINE staged(lane &in, const tutti_gpu_staged &of)
        : self(in), view(in.view), op(of), step_index(in.thread / fillers - 2 * LANE_PREPARES),
          kept(in.view, of, step_index & TUTTI_STAGES, in.thread % fillers)
    {
    }

    /* Movers read whole eights of entries. */
    DEV_INLINE void prepare(const tutti_gpu_schedule &schedule, unsigned round,
                            unsigned parity) const
    {
        const unsigned stage = step_index - schedule.first_step;
        if (stage >= schedule.stages)
            return;
        const uint64_t at =
            (uint64_t)((round - stage) * op.call.lanes + self.index) * schedule.chunk;
        const unsigned written = self.offset() + parity * view.slot_stride;
        const unsigned read = self.offset() + (parity ^ 1) * view.slot_stride;
        if constexpr (plain) {
            self.table(stage)[self.thread % fillers] =
                kept.in_round(at, schedule.chunk, read, written);
        } else {
            DEV_LOOP
            for (int i = self.thread % fillers; i < view.ranks + 7; i += fillers) {
                staged_entry entry(view, op, step_index, i);
                if (step_index == TUTTI_STAGES)
                    entry.adopt(self, op.steps[TUTTI_STAGES]);
                self.table(stage)[i] = entry.in_round(at, schedule.chunk, read, written);
            }
        }
    }

    DEV_INLINE void execute(const tutti_gpu_step &step, const tutti_gpu_move *table) const
    {
        const folding how = {op.call.fold, self.scales(), step.reads};
        mover move = {table, dev_policy(step.from.once), dev_policy(step.to.once), 0,
                      (int)table->bytes};
        if (!step.folds)
            return move.copy<width, plain>(step.entries, step.kept);
        if (!plain && __builtin_expect(step.trims, 0))
            move.trim(how, step.writes);
        if (step.reads == 1)
            move.fan_out<width>(step.writes);
        else if (!plain && width == 8 && __builtin_expect(step.reads > width, 0))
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
    DEV_INLINE void follow(parley<plain> &talk, const tutti_gpu_schedule &schedule, bool checked)
    {
        const unsigned parity = (unsigned)talk.signals - schedule.resumed + 1;
        bool signalled = schedule.resumed > 0;
        DEV_LOOP
        for (unsigned round = schedule.resumed; round < schedule.rounds; round++) {
            prepare(schedule, round, (parity + round) & 1);
            if (signalled && !checked)
                header_await<plain>(self, op.call);
            if (signalled)
                talk.await();
            checked |= signalled;
            if (!self.sync() || round >= schedule.chunks + schedule.stages - 1)
                return;
            /* Every peer's block is on its GPU, so the next kernel cannot take its place. */
            if (plain && checked && round + 1 >= schedule.chunks)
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
        parley<plain> talk = {self, view, op, signals};
        bool direct = false;
        if (op.schedules[0].resumed == 0)
            header_publish<plain>(self, op.call);
        const bool offers =
            op.offers && (plain || !op.found || dev_peek(op.found) != TUTTI_NO_OFFER);
        if (offers)
            direct = talk.negotiate(plain ? nullptr : op.found, !plain);
        else if (op.negotiates)
            talk.decline(self.alive);
        if (plain && direct)
            kept.adopt(self, op.steps[TUTTI_STAGES]);
        const uint64_t done = signals + 1;
        follow(talk, op.schedules[direct], offers);
        if (__builtin_expect(!self.alive && direct && self.thread == 0, 0))
            parley_outlast(&view, &op, self.calls, done);
    }
};

#endif
