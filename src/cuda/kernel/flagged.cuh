/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The flagged protocols, for small messages among at most eight ranks. Data is pushed into the
 * peers' inboxes in cells that carry their own flag, so a step costs one trip and no fence. A
 * relayed plan takes two steps, through the two halves of an inbox.
 *
 * If every rank hears from every other, the call is marked: the upper halves of a cell's two flags
 * spell out its signature. Data of another call then never arrives, and headers are needed only to
 * say why.
 *
 * Each instruction here runs once, from a cold cache, so the time goes with their number. The host
 * works out all that it can, and the code is compiled for each width: 2, 4 or 8 ranks at most.
 */
#ifndef TUTTI_CUDA_KERNEL_FLAGGED_CUH
#define TUTTI_CUDA_KERNEL_FLAGGED_CUH

#include "cuda/kernel/fold.cuh"
#include "cuda/kernel/lane.cuh"

/* Up to eight bytes at any address. No byte outside them is touched. */

DEV_INLINE uint64_t word_load_bytes(const char *from, int bytes)
{
    uint64_t word = 0;
    DEV_UNROLL
    for (int i = 0; i < 8; i++)
        word |= i < bytes ? (uint64_t)dev_load<uint8_t>(from + i) << 8 * i : 0;
    return word;
}

static DEV_OUTLINE void word_store_bytes(char *to, int bytes, uint64_t word)
{
    DEV_UNROLL
    for (int i = 0; i < 8; i++) {
        if (i < bytes)
            dev_store<uint8_t>(to + i, (uint8_t)(word >> 8 * i));
    }
}

/* Where a lane's lines are, for the slow path. */
struct lines {
    char *memory;
    unsigned segment;
    int rank;
    int ranks;

    DEV_INLINE tutti_gpu_line *of(int owner, int writer) const
    {
        return reinterpret_cast<tutti_gpu_line *>(memory + (uint64_t)owner * segment) + writer;
    }
};

/*
 * A peer whose call differs may never send data, so the first lane compares headers here. It looks
 * at every rank that is missing, as one that is late must not hide another that is gone.
 */
static DEV_OUTLINE int flagged_review(errand call, lines all, unsigned missing, int suspect,
                                      bool speaks, bool marked)
{
    DEV_LOOP
    for (int peer = 0; speaks && marked && peer < all.ranks; peer++)
        header_write(all.of(peer, all.rank), call.number, call.signature, 0);
    DEV_LOOP
    for (int peer = 0; speaks && peer < all.ranks; peer++) {
        const header theirs = header_read(all.of(all.rank, peer), call.number);
        if (theirs.arrived && !signature_equals(theirs.signature, call.signature)) {
            errand_fail(call, TUTTI_FAULT_MISMATCH, peer, theirs.signature);
            return WAIT_OVER;
        }
        missing |= (unsigned)(!marked && !theirs.arrived && peer != all.rank) << peer;
    }
    int verdict = WAIT_NO_SUSPECT;
    DEV_LOOP
    for (int peer = 0; peer < all.ranks && verdict == WAIT_NO_SUSPECT; peer++) {
        if (missing >> peer & 1)
            verdict = wait_review(call, peer, suspect, speaks);
    }
    return verdict;
}

template <int width> struct flagged {
    /* A thread has eight words in flight. Word i is of rank i % width, in row i / width. */
    static constexpr int rows = 8 / width;
    static constexpr int row_bytes = 8 * TUTTI_TEAM;
    using flight = fold_registers<width, 1>;

    lane &self;
    const tutti_gpu_view &view;
    const tutti_gpu_flagged &op;
    const int start; /* of this lane's chunk, in every piece */
    const int end;   /* of the chunk's bytes */
    uint32_t flag;
    uint32_t low, high; /* with the mark */
    char *inbox;        /* of rank 0, from rank 0 */

    DEV_INLINE flagged(lane &in, const tutti_gpu_flagged &of)
        : self(in), view(in.view), op(of), start((int)(in.index * of.call.chunk)),
          end(of.piece - start < (int)of.call.chunk ? of.piece - start : (int)of.call.chunk)
    {
        /* Never zero, which is what a cleared cell holds. */
        flag = ((uint32_t)++self.flagged & view.flag_mask) + view.flag_mask + 1;
        low = flag | op.mark << 16;
        high = flag | (op.mark & 0xffff0000);
        inbox = self.memory + (view.inbox_offset + (flag & 1) * view.ranks * view.inbox_stride);
    }

    DEV_INLINE dev_vector *cell(int owner, int writer, int step, int at, int row) const
    {
        const unsigned offset = owner * view.segment + writer * view.inbox_stride +
                                step * (view.inbox_stride / 2) + 2 * at;
        return reinterpret_cast<dev_vector *>(inbox + offset) + (ptrdiff_t)row * TUTTI_TEAM;
    }

    /* Whether word i takes part, given the ranks that do. */
    DEV_INLINE bool uses(unsigned ranks, int at, int i) const
    {
        return (ranks >> i % width & 1) && at + i / width * row_bytes < end;
    }

    /* The bytes from a word's place to the end of its piece and its buffer. */
    DEV_INLINE int left(int place, int at, int row, int size) const
    {
        const int in_piece = end - at - row * row_bytes;
        return size - place < in_piece ? size - place : in_piece;
    }

    /* Loads count words of each row from the pieces of ranks first and on, if they are in ranks. */
    template <int count>
    DEV_INLINE void load(uint64_t (&words)[count * rows], unsigned ranks, int first, int at) const
    {
        const int base = first * op.input_stride + start + at;
        if (__builtin_expect(op.tidy, 1)) {
            DEV_UNROLL
            for (int i = 0; i < count * rows; i++) {
                const int place = base + i % count * op.input_stride;
                const int row = i / count * row_bytes;
                words[i] = dev_load_word_if(uses(ranks, at, i / count * width + i % count) &&
                                                place + row < op.input_bytes,
                                            op.call.input + (unsigned)place + row);
            }
            return;
        }
        DEV_UNROLL
        for (int i = 0; i < count * rows; i++) {
            const int place = base + i % count * op.input_stride + i / count * row_bytes;
            const int bytes =
                ranks >> i % count & 1 ? left(place, at, i / count, op.input_bytes) : 0;
            words[i] = word_load_bytes(op.call.input + place, bytes);
        }
    }

    /* The same for the output. */
    template <int count>
    DEV_INLINE void store(const flight &words, unsigned ranks, int first, int at) const
    {
        const int base = first * op.output_stride + start + at;
        if (__builtin_expect(op.tidy, 1)) {
            DEV_UNROLL
            for (int i = 0; i < 8; i += width / count) {
                const int place = base + i % width * op.output_stride;
                const int row = i / width * row_bytes;
                if (uses(ranks, at, i) && place + row < op.output_bytes)
                    dev_store<uint64_t>(op.call.output + (unsigned)place + row, words.word[i][0]);
            }
            return;
        }
        DEV_UNROLL
        for (int i = 0; i < 8; i += width / count) {
            const int place = base + i % width * op.output_stride + i / width * row_bytes;
            if (uses(ranks, at, i))
                word_store_bytes(op.call.output + place,
                                 left(place, at, i / width, op.output_bytes), words.word[i][0]);
        }
    }

    /* Sends count words of each row: one for each rank, or the same to all. */
    template <int count>
    DEV_INLINE void send(const uint64_t (&words)[count * rows], unsigned ranks, int step,
                         int at) const
    {
        DEV_UNROLL
        for (int i = 0; i < 8; i++) {
            const dev_vector packed = cell_pack(words[i / width * count + i % count], low, high);
            dev_poke_pair_if(uses(ranks, at, i), cell(i % width, view.rank, step, at, i / width),
                             packed);
        }
    }

    DEV_INLINE bool review(patience &waiting, const dev_vector (&cells)[8], unsigned ranks, int at)
    {
        unsigned missing = 0;
        DEV_UNROLL
        for (int i = 0; i < 8; i++)
            missing |= (unsigned)(uses(ranks, at, i) && !cell_has(cells[i], low, high))
                       << i % width;
        waiting.suspect = flagged_review(self.errand_of(op.call),
                                         {self.memory, view.segment, view.rank, view.ranks},
                                         missing, waiting.suspect, self.index == 0, op.mark != 0);
        return waiting.suspect != WAIT_OVER;
    }

    DEV_INLINE void receive(flight &words, unsigned ranks, int step, int at)
    {
        dev_vector cells[8];
        for (patience waiting;;) {
            bool arrived = true;
            DEV_UNROLL
            for (int i = 0; i < 8; i++)
                cells[i] = dev_peek_pair_if(uses(ranks, at, i),
                                            cell(view.rank, i % width, step, at, i / width));
            DEV_UNROLL
            for (int i = 0; i < 8; i++)
                arrived &= !uses(ranks, at, i) | cell_has(cells[i], low, high);
            if (arrived || (waiting.is_due() && !(self.alive = review(waiting, cells, ranks, at))))
                break;
        }
        DEV_UNROLL
        for (int i = 0; i < 8; i++)
            words.word[i][0] = cell_payload(cells[i]);
    }

    template <int count> DEV_INLINE void push()
    {
        DEV_LOOP
        for (int at = 8 * self.thread; at < end; at += rows * row_bytes) {
            uint64_t words[count * rows];
            load<count>(words, count == 1 ? 1 : op.pushes, 0, at);
            send<count>(words, self.alive ? op.pushes : 0, 0, at);
        }
    }

    /* Leaves each row's result in its first word, and passes it on if the plan relays. */
    DEV_INLINE void fold(flight &words, int at) const
    {
        uint64_t results[rows];
        words.fold({op.call.fold, self.scales(), view.ranks});
        DEV_UNROLL
        for (int row = 0; row < rows; row++)
            results[row] = words.word[row * width][0];
        if (op.relays)
            send<1>(results, op.relays, 1, at);
    }

    DEV_INLINE void collect()
    {
        DEV_LOOP
        for (int at = 8 * self.thread; at < end && self.alive; at += rows * row_bytes) {
            uint64_t own[rows];
            flight words;
            load<1>(own, op.owns != 0, view.rank, at);
            receive(words, op.collects, 0, at);
            if (!self.alive)
                return;
            DEV_UNROLL
            for (int i = 0; i < 8; i++) {
                if (!(op.collects >> i % width & 1))
                    words.word[i][0] =
                        op.owns >> i % width & 1 ? own[i / width] : op.call.fold.identity;
            }
            if (op.folds) {
                fold(words, at);
                store<1>(words, op.sinks, view.rank, at);
            } else {
                store<width>(words, op.collects | op.owns, 0, at);
            }
        }
    }

    DEV_INLINE void finish()
    {
        DEV_LOOP
        for (int at = 8 * self.thread; at < end && self.alive; at += rows * row_bytes) {
            flight words;
            receive(words, op.finishes, 1, at);
            store<width>(words, self.alive ? op.finishes : 0, 0, at);
        }
    }

    /* No peer writes this inbox again before it has this lane's next header or data. */
    DEV_INLINE void clear()
    {
        DEV_LOOP
        for (unsigned at = 8 * self.thread; 2 * at < view.ranks * view.inbox_stride;
             at += row_bytes)
            dev_poke_pair_if(true, cell(view.rank, 0, 0, (int)at, 0), {0, 0});
        /* Orders the clearing before those, which header_await() and receive() read. */
        dev_fence();
        self.sync();
    }

    DEV_INLINE void run()
    {
        const bool scales = op.call.fold.method == TUTTI_METHOD_SCALE;
        /* Each inbox is cleared once before the flags come round again. */
        const bool clears = (flag & view.flag_mask) < 2;
        /* Headers have flags too, so none may be left alone until its flag has come round. */
        const bool headed = !op.mark || clears;
        if (op.input_stride)
            push<width>();
        else
            push<1>();
        if (headed)
            header_publish(self, op.call);
        else
            self.calls++;
        if (scales) {
            header_await(self, op.call);
            self.sync();
        }
        if (op.collects | op.owns)
            collect();
        if (op.finishes)
            finish();
        /* Checking last hides the trip behind the stores. A mismatch still holds the stream. */
        if (headed && !scales)
            header_await(self, op.call);
        if (__builtin_expect(self.sync() && clears, 0))
            clear();
    }
};

#endif
