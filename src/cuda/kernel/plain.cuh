/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A plain call is a large one that is alone in its launch, among at most eight ranks, with whole
 * and aligned vectors and the usual arithmetic. It runs the rounds of staged.cuh, and its peers may
 * run that code. Here the host has worked out every address, so that few instructions stand between
 * a signal and the loads that follow it. Places and lengths count vectors.
 */
#ifndef TUTTI_CUDA_KERNEL_PLAIN_CUH
#define TUTTI_CUDA_KERNEL_PLAIN_CUH

#include "cuda/kernel/move.cuh"
#include "cuda/kernel/parley.cuh"
#include "cuda/kernel/plain.h"
#include "plan/steps.h"

/* The kernel of a narrower island takes fewer rows. */
template <int width> struct plain_call {
    tutti_gpu_plain head;
    tutti_gpu_plain_row rows[width];
};

/* One step of one round. */
template <int width, int index> struct plain_step {
    static constexpr bool is_direct = index == TUTTI_STAGES;
    /* Between users' buffers, stores that follow their loads closely gain more than a long flight.
     */
    static constexpr int flight = is_direct ? 8 : move_flight<width>;
    static constexpr int fan_flight = is_direct && width > 2 ? 16 : flight;

    const lane &self;
    const plain_call<width> &args;
    const unsigned at;      /* the chunk's place in the buffers */
    const unsigned read;    /* this lane's slots of the round before */
    const unsigned written; /* and of this one */

    DEV_INLINE const tutti_gpu_plain_step &step() const
    {
        return args.head.steps[index];
    }

    DEV_INLINE const tutti_gpu_leg &leg(int i) const
    {
        return args.rows[i].legs[index];
    }

    static DEV_INLINE dev_vector *vector(uint64_t address, unsigned place)
    {
        return dev_pin(reinterpret_cast<dev_vector *>(address) + place);
    }

    /* Whether a leg has a vector for this thread, so many rows past its first. */
    DEV_INLINE bool has(int i, unsigned first, int row) const
    {
        const int left = (int)(leg(i).vectors - at);
        const int chunk = (int)args.head.schedules[is_direct].chunk;
        return (left < chunk ? left : chunk) - (int)first > row * TUTTI_TEAM;
    }

    DEV_INLINE const dev_vector *source(int i, unsigned first, bool alone) const
    {
        if (is_direct)
            return vector(leg(i).from + self.offers()[2 * (alone ? step().source : i)], at + first);
        const bool is_buffer =
            index == TUTTI_POST || (index == TUTTI_COLLECT && i == 0 && step().owns);
        return vector(leg(i).from, (is_buffer ? at : read) + first);
    }

    /* Vector n is of leg n % legs. */
    template <int legs, int count>
    DEV_INLINE void load(dev_vector (&vectors)[count], unsigned first) const
    {
        const uint64_t policy = dev_policy(step().reads_once);
        DEV_UNROLL
        for (int i = 0; i < legs; i++) {
            const dev_vector *from = source(i, first, legs == 1);
            DEV_UNROLL
            for (int row = 0; row < count / legs; row++)
                vectors[row * legs + i] = dev_load_vector_if(
                    has(i, first, row), from + (ptrdiff_t)row * TUTTI_TEAM, policy);
        }
        dev_keep_apart();
    }

    /* Stores the vectors of one leg. */
    template <int legs, int count>
    DEV_INLINE void put(const dev_vector (&vectors)[count], int i, unsigned first, dev_vector *to,
                        bool once) const
    {
        const uint64_t policy = dev_policy(once);
        DEV_UNROLL
        for (int row = 0; row < count / legs; row++)
            dev_store_vector_if(has(i, first, row), to + (ptrdiff_t)row * TUTTI_TEAM,
                                vectors[row * legs + i], policy);
    }

    template <int legs, int count>
    DEV_INLINE void deliver(const dev_vector (&vectors)[count], unsigned first) const
    {
        if constexpr (is_direct) {
            /* A fold has few stores for each target, and a loop would take longer than they do. */
            DEV_UNROLL_BY(legs)
            for (int i = 0; i < width; i++) {
                if (step().targets >> i & 1)
                    put<legs>(vectors, 0, first,
                              vector(step().output + self.offers()[2 * i + 1], at + first),
                              args.head.streams);
            }
        } else {
            if (index != TUTTI_FINISH && step().slot)
                put<legs>(vectors, 0, first, vector(step().slot, written + first), false);
            if (step().output)
                put<legs>(vectors, 0, first, vector(step().output, at + first), args.head.streams);
        }
    }

    DEV_INLINE void fan_out(unsigned first) const
    {
        dev_vector vectors[fan_flight];
        load<1>(vectors, first);
        deliver<1>(vectors, first);
    }

    DEV_INLINE void copy(unsigned first) const
    {
        constexpr bool posts = index == TUTTI_POST;
        dev_vector vectors[flight];
        load<width>(vectors, first);
        DEV_UNROLL
        for (int i = 0; i < width; i++)
            put<width>(vectors, i, first, vector(leg(i).to, (posts ? written : at) + first),
                       !posts && args.head.streams);
        if (posts && step().output) {
            DEV_UNROLL
            for (int i = 0; i < width; i++)
                put<width>(vectors, i, first, vector(leg(i).from + step().output, at + first),
                           args.head.streams);
        }
    }

    template <int method> DEV_INLINE void add(fold_registers<width, 2> &operands) const
    {
        const folding how = {args.head.call.fold, self.scales(), self.view.ranks, self.view.rank};
        if (how.fold.format == TUTTI_FORMAT_BF16)
            operands.template run<arithmetic<fold_bf16, method>>(how);
        else if (how.fold.format == TUTTI_FORMAT_F32)
            operands.template run<arithmetic<fold_f32, method>>(how);
        else
            operands.template run<arithmetic<fold_f16, method>>(how);
    }

    DEV_INLINE void fold_eight(dev_vector (&vectors)[8]) const
    {
        const tutti_gpu_fold &how = args.head.call.fold;
        fold_registers<width, 2> operands;
        if (width > 2 && __builtin_expect(self.view.ranks < width, 0)) {
            DEV_UNROLL
            for (int n = 0; n < 8; n++)
                vectors[n] =
                    leg(n % width).vectors ? vectors[n] : dev_vector{how.identity, how.identity};
        }
        memcpy(operands.word, vectors, sizeof(vectors));
        if (how.method == TUTTI_METHOD_ADD)
            add<TUTTI_METHOD_ADD>(operands);
        else
            add<TUTTI_METHOD_SCALE>(operands);
        memcpy(vectors, operands.word, sizeof(vectors));
    }

    DEV_INLINE void fold(unsigned first) const
    {
        dev_vector vectors[flight];
        dev_vector eight[8];
        load<width>(vectors, first);
        memcpy(eight, vectors, sizeof(eight));
        /* A loop, so that the arithmetic is compiled once. */
        DEV_LOOP
        for (int done = 0; done < flight && has(0, first, 0);
             done += 8, first += 8 / width * TUTTI_TEAM) {
            fold_eight(eight);
            deliver<width>(eight, first);
            memcpy(eight, vectors + (flight - 8), sizeof(eight));
        }
    }

    template <int rows, typename work> DEV_INLINE void sweep(work pass) const
    {
        /* As mover::first(). */
        const unsigned thread =
            is_direct ? (unsigned)(self.thread - args.head.lead) % TUTTI_TEAM : self.thread;
        DEV_LOOP
        for (unsigned first = dev_pin_half(thread); first < args.head.schedules[is_direct].chunk;
             first += rows * TUTTI_TEAM)
            pass(first);
    }

    DEV_INLINE void run() const
    {
        if (step().form == TUTTI_PLAIN_FANS)
            sweep<fan_flight>([&](unsigned first) { fan_out(first); });
        else if (step().form == TUTTI_PLAIN_COPIES)
            sweep<flight / width>([&](unsigned first) { copy(first); });
        else if ((is_direct || index == TUTTI_COLLECT) && step().form == TUTTI_PLAIN_FOLDS)
            sweep<flight / width>([&](unsigned first) { fold(first); });
    }
};

template <int width> struct plain {
    lane &self;
    const plain_call<width> &args;
    parley<true> talk;

    /* Runs a step on this lane's chunk of that number, if there is one. */
    template <int index> DEV_INLINE void take(unsigned chunk, unsigned parity) const
    {
        const tutti_gpu_plain_schedule &schedule = args.head.schedules[index == TUTTI_STAGES];
        const unsigned first = self.offset() / sizeof(dev_vector);
        const unsigned second = first + self.view.slot_stride / sizeof(dev_vector);
        if (chunk < schedule.chunks)
            plain_step<width, index>{self, args,
                                     (chunk * args.head.call.lanes + self.index) * schedule.chunk,
                                     parity ? first : second, parity ? second : first}
                .run();
    }

    DEV_INLINE void stage(bool checked)
    {
        DEV_LOOP
        for (unsigned round = 0; self.alive || round == 0; round++) {
            const unsigned parity = ((unsigned)talk.signals + 1) & 1;
            if (round > 0) {
                take<TUTTI_FINISH>(round - TUTTI_FINISH, parity);
                take<TUTTI_COLLECT>(round - TUTTI_COLLECT, parity);
            }
            if (self.alive)
                take<TUTTI_POST>(round, parity);
            if (!self.sync() || round == args.head.signals)
                return;
            talk.signal(true);
            if (round == 0 && !checked)
                header_await<true>(self, args.head.call);
            talk.await();
            /* Every peer's block is on its GPU, so the next kernel cannot take its place. */
            if (self.sync() && round + 1 == args.head.schedules[0].chunks)
                dev_admit_next();
        }
    }

    DEV_INLINE void go_direct()
    {
        const unsigned chunks = args.head.schedules[1].chunks;
        const uint64_t done = talk.signals + 1;
        if (self.alive) {
            DEV_LOOP
            for (unsigned chunk = 0; chunk < chunks; chunk++) {
                if (chunk + 1 == chunks)
                    dev_admit_next();
                take<TUTTI_STAGES>(chunk, 0);
            }
            self.sync();
            talk.signal(args.head.releases);
            talk.await();
        }
        if (__builtin_expect(!self.sync() && self.thread == 0, 0))
            parley_outlast(&self.view, self.calls, talk.offers, done);
    }

    /* Ends with a barrier. */
    DEV_INLINE void run()
    {
        const auto buffers_for = [&](int peer) {
            const auto *found = reinterpret_cast<const dev_vector *>(args.head.citation.found);
            return found ? dev_peek_pair_if(true, found + peer)
                         : dev_vector{args.rows[peer].offer[0], args.rows[peer].offer[1]};
        };
        header_publish<true>(self, args.head.call);
        if (talk.offers && talk.negotiate(buffers_for, false))
            return go_direct();
        if (!talk.offers && args.head.negotiates)
            talk.decline(self.alive);
        stage(talk.offers);
    }
};

#endif
