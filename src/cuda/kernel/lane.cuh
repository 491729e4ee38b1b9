/* SPDX-License-Identifier: BSD-3-Clause */
/* A lane: the team of threads that runs it, its memory, its waits, and the header of each call. */
#ifndef TUTTI_CUDA_KERNEL_LANE_CUH
#define TUTTI_CUDA_KERNEL_LANE_CUH

#include "cuda/kernel/abi.h"
#include "cuda/kernel/device.cuh"

/* A cell is two atomic words, each with half of the payload below a flag. It needs no fence. */
DEV_INLINE dev_vector cell_pack(uint64_t payload, uint32_t low, uint32_t high)
{
    return {(uint64_t)low << 32 | (uint32_t)payload, (uint64_t)high << 32 | payload >> 32};
}

DEV_INLINE dev_vector cell_pack(uint64_t payload, uint32_t flag)
{
    return cell_pack(payload, flag, flag);
}

/* The flag of a use of an inbox. Never zero, which is what a cleared cell holds. */
DEV_INLINE uint32_t cell_flag(const tutti_gpu_view &view, uint64_t count)
{
    return ((uint32_t)count & view.flag_mask) + view.flag_mask + 1;
}

/* Another payload under the same flags. */
DEV_INLINE dev_vector cell_refill(dev_vector cell, uint64_t payload)
{
    return cell_pack(payload, (uint32_t)(cell.low >> 32), (uint32_t)(cell.high >> 32));
}

/* Zero if two cells have the same flags. */
DEV_INLINE uint32_t cell_compare(dev_vector a, dev_vector b)
{
    return ((uint32_t)(a.low >> 32) ^ (uint32_t)(b.low >> 32)) |
           ((uint32_t)(a.high >> 32) ^ (uint32_t)(b.high >> 32));
}

DEV_INLINE bool cell_has(dev_vector cell, uint32_t flag)
{
    return !cell_compare(cell, cell_pack(0, flag));
}

DEV_INLINE uint64_t cell_payload(dev_vector cell)
{
    return cell.high << 32 | (uint32_t)cell.low;
}

/* Each of a team's warps has a job between barriers, so that a fence holds up nothing else. */
enum lane_job {
    LANE_SPEAKS,
    LANE_LISTENS,
    LANE_PREPARES, /* and so does the next */
};

struct header {
    tutti_signature signature;
    uint64_t scale;
    bool arrived;
};

DEV_INLINE header header_read(const tutti_gpu_line *line, uint64_t call)
{
    const auto *cells = reinterpret_cast<const dev_vector *>(line->header[call & 1]);
    const dev_vector bytes = dev_peek_pair_if(true, cells);
    const dev_vector form = dev_peek_pair_if(true, cells + 1);
    const dev_vector scale = dev_peek_pair_if(true, cells + 2);
    const auto flag = (uint32_t)call;
    const dev_vector blank = cell_pack(0, flag);
    return {{cell_payload(bytes), cell_payload(form)},
            cell_payload(scale),
            !(cell_compare(bytes, blank) | cell_compare(form, blank) | cell_compare(scale, blank))};
}

DEV_INLINE void header_write(tutti_gpu_line *line, uint64_t call, tutti_signature signature,
                             uint64_t scale)
{
    auto *cells = reinterpret_cast<dev_vector *>(line->header[call & 1]);
    dev_poke_pair_if(true, cells, cell_pack(signature.bytes, (uint32_t)call));
    dev_poke_pair_if(true, cells + 1, cell_pack(signature.form, (uint32_t)call));
    dev_poke_pair_if(true, cells + 2, cell_pack(scale, (uint32_t)call));
}

DEV_INLINE bool signature_equals(tutti_signature a, tutti_signature b)
{
    return !((a.bytes ^ b.bytes) | (a.form ^ b.form));
}

/* A call, as the slow paths know it. */
struct errand {
    tutti_gpu_state *state;
    uint64_t number;
    tutti_signature signature;
};

DEV_INLINE void errand_poke_signature(tutti_signature *to, tutti_signature signature)
{
    dev_poke(&to->bytes, signature.bytes);
    dev_poke(&to->form, signature.form);
}

DEV_INLINE tutti_gpu_status *errand_status(const errand &call)
{
    return dev_load<tutti_gpu_status *>(&call.state->status);
}

/* Carries out the host's verdict, and says whether there was one. */
DEV_INLINE bool errand_is_called_off(const errand &call)
{
    const uint64_t verdict = dev_peek(&errand_status(call)->verdict);
    if (verdict == TUTTI_TRAP)
        dev_trap();
    if (verdict != TUTTI_GO_ON)
        dev_poke(&call.state->dead, 1);
    return verdict != TUTTI_GO_ON;
}

/*
 * Reports a fault, then holds the stream: going on would hand garbage to a program that never asks.
 * Only the first lane takes part in every collective, and so knows its number. It finds every
 * mismatch, and the others hold the stream with TUTTI_NO_FAULT.
 */
static DEV_OUTLINE void errand_fail(errand call, tutti_gpu_fault fault, int peer,
                                    tutti_signature theirs)
{
    tutti_gpu_status *status = errand_status(call);
    if (fault != TUTTI_NO_FAULT && dev_claim(&call.state->claimed)) {
        dev_poke(&status->peer, (uint64_t)peer);
        dev_poke(&status->number, call.number);
        errand_poke_signature(&status->mine, call.signature);
        errand_poke_signature(&status->theirs, theirs);
        /* Pairs with the acquire in tutti_gpu_poll(). */
        dev_release(&status->fault, fault);
    }
    while (!errand_is_called_off(call))
        dev_nap(100000);
}

/* A peer at work on what was offered waits for nobody, so this is far more than it can take. */
constexpr uint64_t WITHDRAWAL_NANOSECONDS = 2000000000;

enum {
    WAIT_NO_SUSPECT = -1,
    WAIT_OVER = -2,
};

/*
 * The slow part of every wait. A peer that is gone may have left what we wait for, so it is first
 * only a suspect.
 */
static DEV_OUTLINE int wait_review(errand call, int peer, int suspect, bool speaks)
{
    tutti_gpu_status *status = errand_status(call);
    if (errand_is_called_off(call))
        return WAIT_OVER;
    tutti_gpu_peer_status *awaited = tutti_gpu_status_of(status, peer);
    if (suspect == peer) {
        errand_fail(call, TUTTI_FAULT_LOST, peer, call.signature);
        return WAIT_OVER;
    }
    dev_poke(&status->waiting, 1);
    if (speaks) {
        errand_poke_signature(&awaited->call, call.signature);
        dev_poke(&awaited->waited, call.number);
    }
    /* Pairs with the release in watch_peers(). */
    return dev_acquire(&awaited->gone) ? peer : WAIT_NO_SUSPECT;
}

struct patience {
    unsigned polls = 0;
    int suspect = WAIT_NO_SUSPECT;

    /* Follows a poll that found nothing. */
    DEV_INLINE bool is_due()
    {
        dev_relax();
        return __builtin_expect(++polls % DEV_POLLS == 0, 0);
    }

    /* Returns false if the call is to be given up. */
    DEV_INLINE bool pause(const errand &call, int peer, bool speaks)
    {
        return !is_due() || (suspect = wait_review(call, peer, suspect, speaks)) != WAIT_OVER;
    }
};

/* Each thread has its own copy. Lanes are dealt to blocks first, to use as many SMs as there are.
 */
struct lane {
    const tutti_gpu_view &view;
    const int thread;
    const unsigned team;
    const unsigned index;
    char *const memory; /* this lane's, in rank 0's segment */
    uint64_t calls;
    uint64_t flagged;
    bool alive; /* may differ between threads until they vote */

    /* A copy for a slow path, which is cheaper to make anew than to pass. */
    DEV_INLINE lane(const tutti_gpu_view &of, uint64_t number)
        : view(of), thread((int)(dev_thread() % TUTTI_TEAM)), team(dev_thread() / TUTTI_TEAM),
          index(team * dev_blocks() + dev_block()), memory(of.window + offset()), calls(number),
          flagged(0), alive(true)
    {
    }

    DEV_INLINE explicit lane(const tutti_gpu_view &of) : lane(of, 0)
    {
        resume(fetch());
    }

    /* Of its memory, in a segment. */
    DEV_INLINE unsigned offset() const
    {
        return dev_block() * view.block_stride + team * view.lane_stride;
    }

    static DEV_INLINE unsigned teams()
    {
        return dev_blocks() * (dev_threads() / TUTTI_TEAM);
    }

    /* What earlier launches have left. Work between fetching and resuming hides the trip. */
    struct legacy {
        dev_vector counts;
        uint64_t dead;
    };

    DEV_INLINE legacy fetch() const
    {
        dev_await_stream();
        return {dev_peek_pair_if(true, reinterpret_cast<dev_vector *>(counts())),
                dev_peek(&view.state->dead)};
    }

    DEV_INLINE void resume(const legacy &left)
    {
        calls = dev_pin(left.counts.low);
        flagged = dev_pin(left.counts.high);
        alive = !dev_pin(left.dead);
    }

    /* Follows a barrier, so every thread has read the counts and finished its work. */
    DEV_INLINE void leave() const
    {
        if (thread != 0)
            return;
        dev_poke_pair_if(true, reinterpret_cast<dev_vector *>(counts()), {calls, flagged});
        /* Pairs with the acquire in the kernel tutti_gate. */
        if (view.counted)
            dev_count(&view.state->finished);
    }

    /* A barrier, after which the threads agree on whether the lane is alive. */
    DEV_INLINE bool sync()
    {
        alive = !dev_team_sync<TUTTI_TEAM>(!alive);
        return alive;
    }

    /* Does a job for each rank, this one included. If they are few, a thread has one at most. */
    template <bool few, typename work> DEV_INLINE void for_ranks(lane_job job, work serve) const
    {
        const unsigned peer = thread - job * TUTTI_WARP;
        if constexpr (few) {
            if (peer < (unsigned)view.ranks)
                serve((int)peer);
        } else {
            DEV_LOOP
            for (int next = peer < TUTTI_WARP ? (int)peer : view.ranks; next < view.ranks;
                 next += TUTTI_WARP)
                serve(next);
        }
    }

    DEV_INLINE tutti_gpu_counts *counts() const
    {
        return reinterpret_cast<tutti_gpu_counts *>(view.state + 1) + index;
    }

    DEV_INLINE tutti_gpu_line *line(int owner, int writer) const
    {
        return reinterpret_cast<tutti_gpu_line *>(memory +
                                                  (uint64_t)(unsigned)owner * view.segment) +
               writer;
    }

    DEV_INLINE uint64_t *scales() const
    {
        const unsigned offset = team * view.table_length * TUTTI_SHARED_PER_ENTRY;
        return reinterpret_cast<uint64_t *>(dev_shared() + offset);
    }

    /* An input and an output for each rank. */
    DEV_INLINE uint64_t *offers() const
    {
        return scales() + view.table_length;
    }

    DEV_INLINE tutti_gpu_move *table(int table) const
    {
        const unsigned entries = (1 + table) * view.table_length;
        return reinterpret_cast<tutti_gpu_move *>(scales()) + entries;
    }

    DEV_INLINE errand errand_of(const tutti_gpu_call &op) const
    {
        return {view.state, calls, op.signature};
    }
};

static DEV_OUTLINE uint64_t scale_load(const void *from, tutti_type type)
{
    const unsigned size = tutti_type_size(type);
    return tutti_scale_from_element(type, size == 1   ? dev_load<uint8_t>(from)
                                          : size == 2 ? dev_load<uint16_t>(from)
                                          : size == 4 ? dev_load<uint32_t>(from)
                                                      : dev_load<uint64_t>(from));
}

DEV_INLINE uint64_t collective_scale(const tutti_gpu_call &op)
{
    if (__builtin_expect(op.scale_is_address, 0))
        return scale_load(reinterpret_cast<const void *>(op.scale), (tutti_type)op.fold.type);
    return op.scale;
}

/*
 * A call starts with a header to every peer, and does not end before theirs have come. So no rank
 * is ever more than one call ahead, and what alternates by call needs no other credit. In a marked
 * call (see flagged.cuh) the data does both jobs.
 */
template <bool few> DEV_INLINE void header_publish(lane &self, const tutti_gpu_call &op)
{
    self.calls++;
    self.for_ranks<few>(LANE_SPEAKS, [&](int peer) {
        if (self.alive)
            header_write(self.line(peer, self.view.rank), self.calls, op.signature,
                         collective_scale(op));
    });
}

/*
 * The waits below keep their slow parts out of line, as every instruction near a kernel's path has
 * to be fetched. Each of those returns false if the call is to be given up.
 */

static DEV_OUTLINE bool header_linger(const tutti_gpu_view *view, const tutti_gpu_call *op,
                                      uint64_t calls, int peer)
{
    const lane self(*view, calls);
    header theirs;
    for (patience waiting = {DEV_POLLS - 1};
         !(theirs = header_read(self.line(view->rank, peer), calls)).arrived;) {
        if (!waiting.pause(self.errand_of(*op), peer, self.index == 0))
            return false;
    }
    if (signature_equals(theirs.signature, op->signature))
        return true;
    errand_fail(self.errand_of(*op), self.index ? TUTTI_NO_FAULT : TUTTI_FAULT_MISMATCH, peer,
                theirs.signature);
    return false;
}

/* Checks every rank's header. After the next barrier, the scales can be read. */
template <bool few> DEV_INLINE void header_await(lane &self, const tutti_gpu_call &op)
{
    self.for_ranks<few>(LANE_LISTENS, [&](int peer) {
        const tutti_gpu_line *line = self.line(self.view.rank, peer);
        for (patience waiting; self.alive;) {
            const header theirs = header_read(line, self.calls);
            self.scales()[peer] = theirs.scale;
            if (theirs.arrived && signature_equals(theirs.signature, op.signature))
                break;
            if (waiting.is_due())
                self.alive = header_linger(&self.view, &op, self.calls, peer);
        }
    });
}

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

/* Acquires a word that a peer raises, and returns it. */
DEV_INLINE uint64_t word_await(lane &self, const tutti_gpu_call &op, int peer, const uint64_t *word,
                               uint64_t least)
{
    uint64_t value = 0;
    for (patience waiting; self.alive && (value = dev_acquire(word)) < least;) {
        if (waiting.is_due())
            self.alive = word_linger(&self.view, &op, self.calls, peer, word, least);
    }
    return value;
}

#endif
