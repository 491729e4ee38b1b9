/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The flagged protocols, for small messages among at most eight ranks. Data is pushed into the
 * peers' inboxes in cells that carry their own flag, so a step costs one trip and no fence. A
 * relayed plan takes two steps, through the two halves of an inbox.
 */
#ifndef TUTTI_CUDA_KERNEL_FLAGGED_CUH
#define TUTTI_CUDA_KERNEL_FLAGGED_CUH

#include "cuda/kernel/fold.cuh"
#include "cuda/kernel/lane.cuh"
#include "plan/steps.h"

/* Up to eight bytes at any address. No byte outside them is touched. */

DEV_INLINE uint64_t word_load_bytes(const char *from, int bytes)
{
    uint64_t word = 0;
    DEV_UNROLL
    for (int i = 0; i < 8; i++)
        word |= i < bytes ? (uint64_t)dev_load<uint8_t>(from + i) << 8 * i : 0;
    return word;
}

DEV_INLINE void word_store_bytes(char *to, int bytes, uint64_t word)
{
    DEV_UNROLL
    for (int i = 0; i < 8; i++) {
        if (i < bytes)
            dev_store<uint8_t>(to + i, (uint8_t)(word >> 8 * i));
    }
}

/* The eight words that a thread has in flight: one row for eight peers, or more rows for fewer. */
struct flight : fold_registers<1> {
    int peer[8];
    int at[8];    /* in the lane's chunk */
    int bytes[8]; /* not positive if the word is unused */
};

struct flagged {
    lane &self;
    const tutti_gpu_collective &op;
    const tutti_plan &plan;
    const int me;
    const int piece;
    const int start; /* of this lane's chunk, in every piece */
    const bool tidy; /* every word is whole and aligned */
    uint32_t flag;

    DEV_INLINE flagged(lane &in, const tutti_gpu_collective &of)
        : self(in), op(of), plan(of.plan), me(in.view.rank), piece((int)of.plan.piece),
          start((int)(in.index * of.plan.chunk)),
          tidy((((uint64_t)of.input | (uint64_t)of.output | of.plan.extent) & 7) == 0)
    {
        /* Never zero, which is what a cleared cell holds. */
        flag = ((uint32_t)++self.flagged & self.view.flag_mask) + self.view.flag_mask + 1;
    }

    DEV_INLINE dev_vector *cell(int owner, int writer, int step, int at) const
    {
        const tutti_gpu_view &view = self.view;
        const unsigned inbox = (unsigned)(self.flagged & 1) * view.ranks + writer;
        auto *cells = reinterpret_cast<dev_vector *>(self.line(owner, view.ranks + 1));
        return cells + (inbox * view.cells + step * (view.cells / 2) + (unsigned)at / 8);
    }

    DEV_INLINE int chunk_bytes(int collector) const
    {
        const int left = plan.relays ? (int)plan.extent - collector * piece : piece;
        const int bytes = (left < piece ? left : piece) - start;
        return bytes < (int)plan.chunk ? bytes : (int)plan.chunk;
    }

    /* Deals words from a row on to the members of a set, and returns the next row. */
    DEV_INLINE int deal(flight &words, int32_t set, int row, bool collects) const
    {
        const int members = set == TUTTI_EVERY_RANK ? self.view.ranks : 1;
        words.levels = fold_levels(members);
        DEV_UNROLL
        for (int i = 0; i < 8; i++) {
            const int member = i & ((1 << words.levels) - 1);
            words.peer[i] = set == TUTTI_EVERY_RANK ? member : set;
            words.at[i] = row + (i >> words.levels) * 8 * TUTTI_TEAM;
            const bool used = member < members && (collects || words.peer[i] != me);
            words.bytes[i] = used ? chunk_bytes(collects ? me : words.peer[i]) - words.at[i] : 0;
            words.word[i][0] = op.fold.identity;
        }
        return row + (8 >> words.levels) * 8 * TUTTI_TEAM;
    }

    /* Loads the peers' words if own is false, else this rank's. */
    DEV_INLINE void load(flight &words, bool own) const
    {
        const int stride = plan.scatters ? piece : 0;
        if (tidy) {
            DEV_UNROLL
            for (int i = 0; i < 8; i++) {
                if (words.bytes[i] > 0 && (words.peer[i] == me) == own)
                    words.word[i][0] = dev_load<uint64_t>(
                        op.input + (words.peer[i] * stride + start + words.at[i]));
            }
            return;
        }
        DEV_UNROLL
        for (int i = 0; i < 8; i++) {
            if (words.bytes[i] > 0 && (words.peer[i] == me) == own)
                words.word[i][0] = word_load_bytes(
                    op.input + (words.peer[i] * stride + start + words.at[i]), words.bytes[i]);
        }
    }

    DEV_INLINE void store(const flight &words) const
    {
        const int stride = plan.gathers ? piece : 0;
        if (tidy) {
            DEV_UNROLL
            for (int i = 0; i < 8; i++) {
                if (words.bytes[i] > 0)
                    dev_store<uint64_t>(op.output + (words.peer[i] * stride + start + words.at[i]),
                                        words.word[i][0]);
            }
            return;
        }
        DEV_UNROLL
        for (int i = 0; i < 8; i++)
            word_store_bytes(op.output + (words.peer[i] * stride + start + words.at[i]),
                             words.bytes[i], words.word[i][0]);
    }

    DEV_INLINE bool receive(flight &words, int step)
    {
        unsigned pending = 0;
        DEV_UNROLL
        for (int i = 0; i < 8; i++)
            pending |= (unsigned)(words.bytes[i] > 0 && words.peer[i] != me) << i;
        for (patience waiting;;) {
            dev_vector cells[8];
            int late = 0;
            DEV_UNROLL
            for (int i = 0; i < 8; i++)
                cells[i] = pending >> i & 1
                               ? dev_peek_pair(cell(me, words.peer[i], step, words.at[i]))
                               : dev_vector{0, 0};
            DEV_UNROLL
            for (int i = 7; i >= 0; i--) {
                if (cell_has(cells[i], flag)) {
                    words.word[i][0] = cell_payload(cells[i]);
                    pending &= ~(1U << i);
                }
                late = pending >> i & 1 ? words.peer[i] : late;
            }
            if (!pending)
                return true;
            const tutti_gpu_line *line =
                self.thread < self.view.ranks ? self.line(me, self.thread) : nullptr;
            if (!waiting.pause(self.errand_of(op), late, self.index == 0, line, self.thread))
                return self.alive = false;
        }
    }

    DEV_INLINE void push()
    {
        DEV_LOOP
        for (int row = 8 * self.thread; row < (int)plan.chunk;) {
            flight words;
            row = deal(words, plan.relays ? TUTTI_EVERY_RANK : plan.sink, row, false);
            load(words, false);
            DEV_UNROLL
            for (int i = 0; i < 8; i++) {
                if (words.bytes[i] > 0 && self.alive)
                    dev_poke_pair(cell(words.peer[i], me, 0, words.at[i]),
                                  cell_pack(words.word[i][0], flag));
            }
        }
    }

    /* Leaves only the results in flight, as this rank's piece, and passes them on if need be. */
    DEV_INLINE void fold(flight &words) const
    {
        if (plan.reduces)
            words.fold({op.fold, self.scales(), self.view.ranks});
        DEV_UNROLL
        for (int i = 0; i < 8; i++) {
            words.peer[i] = me;
            if (i & ((1 << words.levels) - 1))
                words.bytes[i] = 0;
        }
        DEV_LOOP
        for (int sink = 0; plan.relays && sink < self.view.ranks; sink++) {
            dev_vector *cells = cell(sink, me, 1, 0);
            if (sink == me || !tutti_plan_includes(plan.sink, sink))
                continue;
            DEV_UNROLL
            for (int i = 0; i < 8; i++) {
                if (words.bytes[i] > 0)
                    dev_poke_pair(cells + (unsigned)words.at[i] / 8,
                                  cell_pack(words.word[i][0], flag));
            }
        }
    }

    /* Step 0 collects this rank's piece, and step 1 the pieces that others relay. */
    DEV_INLINE void collect(int step)
    {
        DEV_LOOP
        for (int row = 8 * self.thread; row < (int)plan.chunk && self.alive;) {
            flight words;
            row = deal(words, step == 0 ? plan.source : TUTTI_EVERY_RANK, row, step == 0);
            if (step == 0)
                load(words, true);
            if (!receive(words, step))
                return;
            if (step == 0 && tutti_steps_fold(&plan))
                fold(words);
            if (tutti_plan_includes(plan.sink, me))
                store(words);
        }
    }

    /* No peer writes this inbox again before it has this lane's next header. */
    DEV_INLINE void clear()
    {
        dev_vector *cells = cell(me, 0, 0, 0);
        DEV_LOOP
        for (unsigned i = self.thread; i < self.view.ranks * self.view.cells; i += TUTTI_TEAM)
            dev_poke_pair(cells + i, {0, 0});
        /* Orders the clearing before that header, which header_await() reads. */
        dev_fence();
        self.sync();
    }

    DEV_INLINE void run()
    {
        const bool sinks = tutti_plan_includes(plan.sink, me);
        const bool scales = op.fold.method == TUTTI_METHOD_SCALE;
        header_publish(self, op);
        if (tutti_plan_includes(plan.source, me))
            push();
        if (scales) {
            header_await(self, op);
            self.sync();
        }
        if (sinks || plan.relays)
            collect(0);
        if (sinks && plan.relays)
            collect(1);
        /* Checking last hides the trip behind the stores. A mismatch still holds the stream. */
        if (!scales)
            header_await(self, op);
        /* Each inbox is cleared once before the flags come round again. */
        if (self.sync() && (self.flagged & self.view.flag_mask) < 2)
            clear();
    }
};

#endif
