/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A note is a channel's share of a small message. It takes the turn of a slot, but is pushed to an
 * inbox of the receiver's in flagged cells, and so needs no fence.
 */
#ifndef TUTTI_CUDA_KERNEL_NOTE_CUH
#define TUTTI_CUDA_KERNEL_NOTE_CUH

#include "cuda/kernel/lane.cuh"
#include "cuda/kernel/word.cuh"

/* A move that is a note has no bytes for the movers. Its note has these bits, above the flag. */
enum {
    NOTE_FLAG_BITS = 16,
    NOTE_ARRIVES = 1 << NOTE_FLAG_BITS,
    NOTE_BYTES_SHIFT = NOTE_FLAG_BITS + 1,
};

DEV_INLINE uint32_t note_describe(uint32_t bytes, bool arrives, uint32_t flag)
{
    return bytes << NOTE_BYTES_SHIFT | (arrives ? NOTE_ARRIVES : 0) | flag;
}

/* One thread's part of a note. */
struct note {
    static constexpr int count = TUTTI_NOTE_BYTES / 8 / TUTTI_TEAM;
    static constexpr int polls = 16;

    const tutti_gpu_move move;
    const uint32_t flag;
    const word_places places;

    DEV_INLINE note(const tutti_gpu_move &of, const char *buffer, int thread)
        : move(of), flag(of.note % NOTE_ARRIVES),
          places{(1U << count) - 1,
                 0,
                 8 * TUTTI_TEAM,
                 8 * thread,
                 (int)(of.note >> NOTE_BYTES_SHIFT),
                 8,
                 word_unit((uint64_t)buffer | of.note >> NOTE_BYTES_SHIFT)}
    {
    }

    DEV_INLINE dev_vector *cell(const char *inbox, int i) const
    {
        return reinterpret_cast<dev_vector *>(const_cast<char *>(inbox) + 2U * places.place(i));
    }

    DEV_INLINE void push() const
    {
        words<count> held[1];
        words_load(move.from, held, places.unit == 8, true, [&](int /* row */) { return places; });
        DEV_UNROLL
        for (int i = 0; i < count; i++)
            dev_poke_pair_if(places.place(i) < places.size, cell(move.to, i),
                             cell_pack(held[0].of[i], flag));
    }

    /* Gives up after a few polls, as only the chain's own thread can tell whom it waits for. */
    DEV_INLINE bool pull() const
    {
        words<count> held[1];
        DEV_LOOP
        for (int poll = 0;; poll++) {
            dev_vector cells[count];
            uint32_t differences = 0;
            DEV_UNROLL
            for (int i = 0; i < count; i++) {
                cells[i] = cell_pack(0, flag);
                dev_peek_pair_into(places.place(i) < places.size, cell(move.from, i), cells[i]);
            }
            DEV_UNROLL
            for (int i = 0; i < count; i++) {
                differences |= cell_compare(cells[i], cell_pack(0, flag));
                held[0].of[i] = cell_payload(cells[i]);
            }
            if (!differences)
                break;
            if (poll == polls)
                return false;
            dev_relax();
        }
        words_store(move.to, held, places.unit == 8, true, [&](int /* row */) { return places; });
        return true;
    }
};

/* A note that has not all arrived is given bytes, and is to be tried again. */
DEV_INLINE void notes_carry(tutti_gpu_move *table, int count, int thread)
{
    DEV_LOOP
    for (int i = 0; i < count; i++) {
        if (table[i].note && !(table[i].note & NOTE_ARRIVES))
            note(table[i], table[i].from, thread).push();
    }
    DEV_LOOP
    for (int i = 0; i < count; i++) {
        if (table[i].note & NOTE_ARRIVES && !note(table[i], table[i].to, thread).pull())
            table[i].bytes = 1;
    }
}

/* Each inbox is cleared once before the flags come round again. */
static DEV_OUTLINE void note_clear(char *inbox)
{
    DEV_LOOP
    for (unsigned at = 0; at < TUTTI_NOTE_INBOX; at += sizeof(dev_vector))
        dev_poke_pair_if(true, reinterpret_cast<dev_vector *>(inbox + at), {0, 0});
    /* Orders the clearing before the credit, which chain::can_send() acquires. */
    dev_fence();
}

#endif
