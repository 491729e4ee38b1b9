/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The flagged protocols, for small messages among at most eight ranks. Data is pushed into the
 * peers' inboxes in cells that carry their own flag, so a step costs one trip and no fence. A
 * relayed plan takes two steps, through the two halves of an inbox.
 *
 * A lane's first cell goes to every peer, with data or without, so every rank hears from every
 * other. Most calls are marked: the upper halves of a cell's two flags spell out the signature.
 * Data of another call then never arrives, and headers are needed only to say why.
 *
 * A thread has a word for each rank, and word i is that of rank ^ i. So its own is always the
 * first, and the pairwise tree over the words is the one over the ranks, with some operands
 * swapped.
 *
 * Each instruction here runs once, from a cold cache, so the time goes with their number, and a
 * branch that is taken costs dozens. The code is compiled for each width (2, 4 or 8 ranks at most)
 * and for each usual form of call.
 */
#ifndef TUTTI_CUDA_KERNEL_FLAGGED_CUH
#define TUTTI_CUDA_KERNEL_FLAGGED_CUH

#include <type_traits>

#include "cuda/kernel/fold.cuh"
#include "cuda/kernel/header.cuh"
#include "cuda/kernel/word.cuh"

/* An inbox has, for each warp's words, a run of cells from each peer. */
enum {
    FLAGGED_RUN = 32
};

/* The one that a peer sends in every flagged call. */
DEV_INLINE const dev_vector *flagged_first_cell(const lane &self, int peer, uint32_t flag)
{
    const tutti_gpu_view &view = self.view;
    const char *inbox = self.memory + (uint64_t)view.rank * view.segment +
                        (view.inbox_offset + (flag & 1) * view.inbox_bytes);
    return reinterpret_cast<const dev_vector *>(inbox) +
           (ptrdiff_t)((view.rank ^ peer) - 1) * FLAGGED_RUN;
}

/* A peer whose call differs may never send data, so the first lane compares headers. */
DEV_INLINE bool flagged_agrees(const lane &self, const tutti_gpu_flagged &op)
{
    const tutti_gpu_view &view = self.view;
    DEV_LOOP
    for (int peer = 0; op.mark && peer < view.ranks; peer++)
        header_write(self.line(peer, view.rank), self.calls, op.call.signature, 0);
    DEV_LOOP
    for (int peer = 0; peer < view.ranks; peer++) {
        const header theirs = header_read(self.line(view.rank, peer), self.calls);
        if (theirs.arrived && !signature_equals(theirs.signature, op.call.signature)) {
            errand_fail(self.errand_of(op.call), TUTTI_FAULT_MISMATCH, peer, theirs.signature);
            return false;
        }
    }
    return true;
}

/* It looks at every rank that is missing, as one that is late must not hide another that is gone.
 */
DEV_INLINE int flagged_review(const lane &self, const tutti_gpu_flagged &op, unsigned missing,
                              int suspect)
{
    const bool speaks = self.index == 0;
    int verdict = speaks && !flagged_agrees(self, op) ? WAIT_OVER : WAIT_NO_SUSPECT;
    DEV_LOOP
    for (int i = 1; missing >> i && verdict == WAIT_NO_SUSPECT; i++) {
        if (missing >> i & 1)
            verdict = wait_review(self.errand_of(op.call), self.view.rank ^ i, suspect, speaks);
    }
    return verdict;
}

/* The slow part of a wait. It lasts until the cells are there, or the call is given up. */
static DEV_OUTLINE bool flagged_linger(const tutti_gpu_view *view, const tutti_gpu_flagged *op,
                                       uint64_t calls, const dev_vector *cells, unsigned missing,
                                       dev_vector blank)
{
    const lane self(*view, calls);
    for (patience waiting = {DEV_POLLS - 1}; waiting.suspect != WAIT_OVER;) {
        DEV_UNROLL
        for (int i = 1; i < TUTTI_FLAGGED_RANKS; i++) {
            const dev_vector cell =
                dev_peek_pair_if(missing >> i & 1, cells + (ptrdiff_t)(i - 1) * FLAGGED_RUN);
            missing &= ~((unsigned)!cell_compare(cell, blank) << i);
        }
        if (!missing)
            return true;
        if (waiting.is_due())
            waiting.suspect = flagged_review(self, *op, missing, waiting.suspect);
    }
    return false;
}

/*
 * Each inbox is cleared once before the flags come round again. No peer writes it again before it
 * has this lane's next header or data. Headers have flags too, so they are exchanged as well.
 */
static DEV_OUTLINE bool flagged_renew(const tutti_gpu_view *view, const tutti_gpu_flagged *op,
                                      uint64_t calls, unsigned parity)
{
    lane self(*view, calls - 1);
    header_publish<true>(self, op->call);
    header_await<true>(self, op->call);
    char *inbox = self.memory + (uint64_t)view->rank * view->segment + view->inbox_offset +
                  (uint64_t)parity * view->inbox_bytes;
    DEV_LOOP
    for (unsigned at = 16 * self.thread; at < view->inbox_bytes; at += 16 * TUTTI_TEAM)
        dev_poke_pair_if(true, reinterpret_cast<dev_vector *>(inbox + at), {0, 0});
    /* Orders the clearing before those, which header_await() and poll() read. */
    dev_fence();
    return self.sync();
}

/* A form that is known only at run time. */
struct flagged_any_form {
    static constexpr bool is_brief = false;

    static DEV_INLINE unsigned course(const tutti_gpu_flagged &op)
    {
        return op.course;
    }
    static DEV_INLINE bool folds(const tutti_gpu_flagged &op)
    {
        return op.folds;
    }
    template <typename job> static DEV_INLINE void fold(job &operands, const folding &how)
    {
        operands.fold(how);
    }
};

/*
 * A marked call with one word of each piece for a thread. It adds in one format or, if that is
 * void, keeps every piece.
 */
template <tutti_gpu_course fixed, typename format> struct flagged_brief_form {
    static constexpr bool is_brief = true;

    static DEV_INLINE unsigned course(const tutti_gpu_flagged & /* op */)
    {
        return fixed;
    }
    static DEV_INLINE bool folds(const tutti_gpu_flagged & /* op */)
    {
        return !std::is_void_v<format>;
    }
    template <typename job> static DEV_INLINE void fold(job &operands, const folding &how)
    {
        if constexpr (!std::is_void_v<format>)
            operands.template run<arithmetic<format, TUTTI_METHOD_ADD>>(how);
    }
};

/* A thread has so many rows of words in flight. */
template <int width, int rows, typename form> struct flagged {
    static constexpr int row_bytes = 8 * TUTTI_TEAM;
    static constexpr ptrdiff_t row_cells = (ptrdiff_t)TUTTI_TEAM * (width - 1);

    lane &self;
    const tutti_gpu_view &view;
    const tutti_gpu_flagged &op;
    const tutti_gpu_buffers buffers;
    const bool tidy;
    const int start;      /* of this lane's chunk, in every piece */
    const int end;        /* of the chunk's bytes */
    int at;               /* of this thread's first word, in the chunk */
    char *inboxes[width]; /* this thread's first cell in each rank's first inbox */
    words<width> held[rows];
    uint32_t flag = 0;
    unsigned shift = 0;    /* from those cells to the present ones */
    dev_vector blank = {}; /* a cell of this call that changes no fold */

    /* It needs none of the lane's counts, and its loads travel with theirs. */
    DEV_INLINE flagged(lane &in, const tutti_gpu_flagged &of, tutti_gpu_buffers on, unsigned part)
        : self(in), view(in.view), op(of), buffers(on), tidy(part < of.tidy_lanes),
          start((int)(part * of.call.chunk)),
          end(of.piece - start < (int)of.call.chunk ? of.piece - start : (int)of.call.chunk),
          at(8 * in.thread)
    {
        const unsigned word = (unsigned)self.thread;
        char *first = self.memory + (view.inbox_offset +
                                     16 * (word + word / FLAGGED_RUN * FLAGGED_RUN * (width - 2)));
        DEV_UNROLL
        for (int i = 0; i < width; i++)
            inboxes[i] = dev_pin(first + (uint64_t)(unsigned)(view.rank ^ i) * view.segment);
        load();
    }

    DEV_INLINE bool relays() const
    {
        return form::course(op) == TUTTI_RELAYED;
    }

    DEV_INLINE bool is_marked() const
    {
        return form::is_brief || op.mark;
    }

    DEV_INLINE bool scales() const
    {
        return !form::is_brief && op.call.fold.method == TUTTI_METHOD_SCALE;
    }

    /* This thread's cell in the inbox of rank ^ to, from the peer whose rank differs by i. */
    DEV_INLINE dev_vector *cell(int to, int i, int step, int row) const
    {
        char *first = inboxes[to] + (shift + step * (view.inbox_bytes / 2));
        return reinterpret_cast<dev_vector *>(first) + row * row_cells +
               (ptrdiff_t)(i - 1) * FLAGGED_RUN;
    }

    /* A word past the end takes part with empty sets of ranks. */
    DEV_INLINE unsigned among(unsigned ranks, int row) const
    {
        return at + row * row_bytes < end ? ranks : 0;
    }

    /* The peers that a row's cells go to or come from. The lane's very first has them all. */
    DEV_INLINE unsigned partners(unsigned peers, int step, int row) const
    {
        return !self.alive ? 0 : step == 0 && row == 0 && at == 0 ? op.peers : among(peers, row);
    }

    DEV_INLINE word_places places(unsigned ranks, int row, int stride, int size) const
    {
        const int place = at + row * row_bytes;
        return {among(ranks, row),
                view.rank,
                stride,
                start + place,
                size,
                end - place < 8 ? end - place : 8,
                op.unit};
    }

    DEV_INLINE void spread(int row, uint64_t word)
    {
        DEV_UNROLL
        for (int i = 0; i < width; i++)
            held[row].of[i] = word;
    }

    DEV_INLINE void load()
    {
        if (form::course(op) != TUTTI_SPREAD) {
            words_load(buffers.input, held, tidy, relays(),
                       [&](int row) { return places(op.loads, row, op.piece, op.input_bytes); });
            return;
        }
        words<1> own[rows];
        words_load(buffers.input, own, tidy, false,
                   [&](int row) { return places(op.loads, row, 0, op.piece); });
        DEV_UNROLL
        for (int row = 0; row < rows; row++)
            spread(row, own[row].of[0]);
    }

    DEV_INLINE void store() const
    {
        const unsigned ranks = self.alive ? op.stores : 0;
        if (relays() || !form::folds(op)) {
            words_store(buffers.output, held, tidy, relays(),
                        [&](int row) { return places(ranks, row, op.piece, op.output_bytes); });
            return;
        }
        words<1> results[rows];
        DEV_UNROLL
        for (int row = 0; row < rows; row++)
            results[row].of[0] = held[row].of[0];
        words_store(buffers.output, results, tidy, false,
                    [&](int row) { return places(ranks, row, 0, op.piece); });
    }

    DEV_INLINE void send(unsigned peers, int step) const
    {
        DEV_UNROLL
        for (int n = 0; n < rows * (width - 1); n++) {
            const int row = n / (width - 1);
            const int i = n % (width - 1) + 1;
            dev_poke_pair_if(partners(peers, step, row) & 1U << i, cell(i, i, step, row),
                             cell_refill(blank, held[row].of[i]));
        }
    }

    /* Only what is missing is read again, as polls take bandwidth from the peers' stores. */
    DEV_INLINE bool poll(dev_vector (&cells)[rows * (width - 1)], int step) const
    {
        uint32_t differences = 0;
        DEV_UNROLL
        for (int n = 0; n < rows * (width - 1); n++)
            dev_peek_pair_into(cell_compare(cells[n], blank),
                               cell(0, n % (width - 1) + 1, step, n / (width - 1)), cells[n]);
        DEV_UNROLL
        for (int n = 0; n < rows * (width - 1); n++)
            differences |= cell_compare(cells[n], blank);
        return !differences;
    }

    /* Keeps each row's first word. Those of ranks that send none become the identity. */
    DEV_INLINE void receive(unsigned peers, int step)
    {
        dev_vector cells[rows * (width - 1)];
        DEV_UNROLL
        for (int n = 0; n < rows * (width - 1); n++) {
            const unsigned awaited = partners(peers, step, n / (width - 1)) & 2U << n % (width - 1);
            cells[n] = {blank.low ^ (uint64_t)awaited << 32, blank.high};
        }
        for (patience waiting; !poll(cells, step);) {
            if (!waiting.is_due())
                continue;
            int row = 0;
            DEV_UNROLL
            for (int n = width - 1; n < rows * (width - 1); n++)
                row = cell_compare(cells[n], blank) ? n / (width - 1) : row;
            self.alive = flagged_linger(&view, &op, self.calls, cell(0, 1, step, row),
                                        partners(peers, step, row), blank);
            if (!self.alive)
                break;
        }
        DEV_UNROLL
        for (int n = 0; n < rows * (width - 1); n++)
            held[n / (width - 1)].of[n % (width - 1) + 1] = cell_payload(cells[n]);
    }

    DEV_INLINE void fold()
    {
        fold_registers<width, 1, rows * width> registers;
        DEV_UNROLL
        for (int n = 0; n < rows * width; n++)
            registers.word[n][0] = held[n / width].of[n % width];
        form::fold(registers, {op.call.fold, self.scales(), view.ranks, view.rank});
        DEV_UNROLL
        for (int n = 0; n < rows * width; n += width)
            spread(n / width, registers.word[n][0]);
    }

    /* Every thread calls it, and it ends with a barrier. */
    DEV_INLINE void learn_scales()
    {
        if (!is_marked())
            header_await<true>(self, op.call);
        else if (self.thread < width)
            self.scales()[self.thread] = op.call.scale;
        self.sync();
    }

    /* Carries the words in flight from the input to the output. */
    DEV_INLINE void carry(bool admits)
    {
        send(op.pushes, 0);
        if (scales() && at < row_bytes)
            learn_scales();
        receive(op.collects, 0);
        /* Every peer's block is on its GPU by now, so the next kernel cannot take its place. */
        if (admits && partners(op.collects, 0, 0) == op.peers)
            dev_admit_next();
        if (form::folds(op))
            fold();
        if (relays()) {
            send(op.relays, 1);
            receive(op.finishes, 1);
        }
        store();
    }

    DEV_INLINE void begin()
    {
        flag = cell_flag(view, ++self.flagged);
        shift = (flag & 1) * view.inbox_bytes;
        blank =
            cell_pack(op.call.fold.identity, flag | op.mark << 16, flag | (op.mark & 0xffff0000));
        if (is_marked())
            self.calls++;
        else
            header_publish<true>(self, op.call);
    }

    /* Ends with a barrier. admits says that a peer whose block has begun it needs no other launch
     * to end this one. */
    DEV_INLINE void run(bool admits)
    {
        begin();
        DEV_LOOP
        for (;; load()) {
            carry(admits);
            at += rows * row_bytes;
            shift += rows * row_cells * sizeof(dev_vector);
            if (form::is_brief || at >= end)
                break;
        }
        /* Checking last hides the trip behind the stores. A mismatch still holds the stream. */
        if (!is_marked() && !scales())
            header_await<true>(self, op.call);
        if (__builtin_expect(self.sync() && (flag & view.flag_mask) < 2, 0))
            self.alive = flagged_renew(&view, &op, self.calls, flag & 1);
    }
};

#endif
