/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Sends and receives. Each ordered pair of ranks has channels of two slots, in the sender's
 * segment. One thread of a team follows each chain that the team serves. In every pass the team
 * moves what is ready, so no transfer ever waits behind another chain's.
 *
 * A sender may post an offer in place of a slot. The receiver then reads the channel's whole share
 * from the sender's buffer, and the send ends with its credit. Or it may post a note (note.cuh).
 */
#ifndef TUTTI_CUDA_KERNEL_TRANSFER_CUH
#define TUTTI_CUDA_KERNEL_TRANSFER_CUH

#include "cuda/kernel/lane.cuh"
#include "cuda/kernel/move.cuh"
#include "cuda/kernel/note.cuh"

/* One channel of one chain. */
struct chain {
    lane &self;
    const tutti_gpu_view &view;
    const tutti_gpu_channels &channels;
    const tutti_gpu_transfer *transfer = nullptr; /* the current one, if any is left */
    unsigned channel = 0;
    uint64_t done = 0;  /* bytes of this channel's share */
    uint64_t slots = 0; /* sent or received, ever */
    uint64_t credit = 0;
    uint64_t messages = 0;
    uint64_t offer = 0; /* that is out, or being read */
    patience waiting;

    /* It needs nothing that earlier launches have left. */
    DEV_INLINE chain(lane &in, const tutti_gpu_channels &of, const tutti_gpu_transfer *transfers)
        : self(in), view(in.view), channels(of)
    {
        const unsigned position = self.index + self.thread * lane::teams();
        if (position >= channels.positions)
            return;
        for (transfer = transfers; position >= transfer->first + transfer->width;)
            transfer++;
        channel = position - transfer->first;
        skip_narrower();
    }

    DEV_INLINE void resume()
    {
        if (!transfer || transfer->kind == TUTTI_SELF)
            return;
        slots = dev_peek(count());
        messages = dev_peek(&counts()->messages);
        if (transfer->kind == TUTTI_SEND)
            read_credit();
    }

    DEV_INLINE void read_credit()
    {
        /* Pairs with the fence in note_clear(). Otherwise a credit covers only loads. */
        credit = dev_acquire(&line(view.rank, transfer->peer)->credit);
    }

    /* A rank has no channels to itself. */
    DEV_INLINE unsigned position(int owner, int other) const
    {
        return (unsigned)(other - (other > owner)) * channels.count + channel;
    }

    DEV_INLINE tutti_gpu_channel_counts *counts() const
    {
        char *first = reinterpret_cast<char *>(view.state) + channels.counts_offset;
        return reinterpret_cast<tutti_gpu_channel_counts *>(first) +
               position(view.rank, transfer->peer);
    }

    DEV_INLINE uint64_t *count() const
    {
        return transfer->kind == TUTTI_SEND ? &counts()->sent : &counts()->received;
    }

    DEV_INLINE char *segment(int rank) const
    {
        return view.window + (uint64_t)(unsigned)rank * view.segment;
    }

    DEV_INLINE tutti_gpu_channel_line *line(int owner, int writer) const
    {
        char *lines = segment(owner) + channels.lines_offset;
        return reinterpret_cast<tutti_gpu_channel_line *>(lines) + position(owner, writer);
    }

    DEV_INLINE char *slot(int sender, int receiver) const
    {
        const uint64_t index = 2ULL * position(sender, receiver) + (slots & 1);
        return segment(sender) + channels.slots_offset + index * channels.slot;
    }

    DEV_INLINE char *inbox(int receiver, int sender) const
    {
        const unsigned pair = (unsigned)(sender - (sender > receiver)) * channels.noted + channel;
        return segment(receiver) +
               (channels.notes_offset + (2 * pair + (unsigned)slots % 2) * TUTTI_NOTE_INBOX);
    }

    DEV_INLINE void skip_narrower()
    {
        while (transfer && channel >= transfer->channels)
            transfer = transfer->last ? nullptr : transfer + 1;
    }

    DEV_INLINE uint64_t left() const
    {
        return tutti_min(transfer->share, transfer->bytes - channel * transfer->share) - done;
    }

    DEV_INLINE uint64_t stamp() const
    {
        return tutti_stamp(transfer->bytes, transfer->guise);
    }

    DEV_INLINE errand errand_of() const
    {
        const uint64_t number = transfer->kind == TUTTI_RECV ? messages : slots;
        return {view.state, number + 1, {stamp(), transfer->kind}};
    }

    DEV_INLINE bool fail(tutti_gpu_fault fault, tutti_signature theirs)
    {
        errand_fail(errand_of(), fault, transfer->peer, theirs);
        return self.alive = false;
    }

    /* Follows a poll, and returns what it found. */
    DEV_INLINE bool polled(bool found)
    {
        if (!found)
            self.alive = waiting.pause(errand_of(), transfer->peer, channel == 0);
        return found;
    }

    DEV_INLINE void post(uint64_t offered)
    {
        auto *cells =
            reinterpret_cast<dev_vector *>(line(transfer->peer, view.rank)->posts[slots & 1]);
        const dev_vector stamped = cell_pack(stamp(), (uint32_t)++slots);
        /* Pairs with the acquire in can_receive(). A note vouches for itself. */
        if (transfer->noted)
            dev_poke(&cells->low, stamped.low);
        else
            dev_release(&cells->low, stamped.low);
        dev_poke(&cells->high, stamped.high);
        dev_poke_pair_if(true, cells + 1, cell_pack(offered, (uint32_t)slots));
        dev_poke(count(), slots);
    }

    /* Says whether a slot can be filled, or an offer has been read. */
    DEV_INLINE bool can_send()
    {
        const unsigned most = offer ? 1 : 2;
        if (slots - credit >= most)
            read_credit();
        if (!polled(slots - credit < most))
            return false;
        if (offer || done > 0)
            return true;
        offer = transfer->offer;
        if (offer)
            post(offer + channel * transfer->share);
        return !offer;
    }

    /* Looked at before each piece of an offer, and after the last. */
    DEV_INLINE bool is_still_offered()
    {
        if (!dev_peek(&line(view.rank, transfer->peer)->withdrawn))
            return true;
        give_up();
        return fail(TUTTI_FAULT_LOST, errand_of().signature);
    }

    DEV_INLINE bool can_receive()
    {
        if (offer)
            return true;
        const auto *cells =
            reinterpret_cast<const dev_vector *>(line(view.rank, transfer->peer)->posts[slots & 1]);
        const dev_vector stamped = dev_peek_pair_if(true, cells);
        const dev_vector offered = dev_peek_pair_if(true, cells + 1);
        /* Pairs with the release in post(). It reads what the load above did, or something later.
         */
        dev_acquire(&cells->low);
        const auto flag = (uint32_t)slots + 1;
        if (!polled(cell_has(stamped, flag) && cell_has(offered, flag)))
            return false;
        if (cell_payload(stamped) != stamp())
            return fail(TUTTI_FAULT_MISMATCH, {cell_payload(stamped), TUTTI_SEND});
        offer = cell_payload(offered);
        if (!offer)
            return true;
        dev_poke(&line(transfer->peer, view.rank)->reading, 1);
        /* Pairs with the fence in give_up(): the sender sees this, or we its withdrawal. */
        dev_fence();
        return is_still_offered();
    }

    DEV_INLINE tutti_gpu_move begin_note(uint64_t at)
    {
        const uint32_t note = (uint32_t)left() << NOTE_BYTES_SHIFT | cell_flag(view, slots + 1);
        if (transfer->kind == TUTTI_RECV)
            return {inbox(view.rank, transfer->peer), transfer->output + at, 0,
                    note | NOTE_ARRIVES};
        const tutti_gpu_move move = {transfer->input + at, inbox(transfer->peer, view.rank), 0,
                                     note};
        post(0);
        return move;
    }

    /* Says whether there is a move, which may be empty: an empty message is still a message. */
    DEV_INLINE bool propose(tutti_gpu_move &move)
    {
        move = {};
        if (!transfer || (transfer->kind == TUTTI_SEND && !can_send()) ||
            (transfer->kind == TUTTI_RECV && !can_receive()))
            return false;
        const uint64_t at = channel * transfer->share + done;
        const bool staged = transfer->kind != TUTTI_SELF && !offer;
        const auto bytes = (uint32_t)tutti_min(left(), staged ? channels.slot : TUTTI_MIB);
        if (transfer->noted)
            move = begin_note(at);
        else if (transfer->kind == TUTTI_SELF)
            move = {transfer->input + at, transfer->output + at, bytes, 0};
        else if (transfer->kind == TUTTI_RECV)
            move = {staged ? slot(transfer->peer, view.rank)
                           : reinterpret_cast<char *>(offer + done),
                    transfer->output + at, bytes, 0};
        else if (staged)
            move = {transfer->input + at, slot(view.rank, transfer->peer), bytes, 0};
        return true;
    }

    /* The team has stored what it loaded, so nothing that the sender then writes can reach it. */
    DEV_INLINE void return_credit()
    {
        tutti_gpu_channel_line *ours = line(transfer->peer, view.rank);
        if (offer)
            dev_poke(&ours->reading, 0);
        if (__builtin_expect(((slots + 1) & view.flag_mask) < 2, 0) && channel < channels.noted)
            note_clear(inbox(view.rank, transfer->peer));
        dev_poke(&ours->credit, ++slots);
        dev_poke(count(), slots);
    }

    /* Whether nothing is left to wait for after a move. */
    DEV_INLINE bool ends_with(const tutti_gpu_move &move) const
    {
        return transfer->last && (transfer->noted || move.bytes == left());
    }

    /* Follows a barrier, so it covers the whole team's loads and stores. */
    DEV_INLINE void complete(uint64_t bytes)
    {
        if (transfer->noted && !polled(bytes == 0))
            return;
        waiting = patience();
        done += transfer->noted || (offer && transfer->kind == TUTTI_SEND) ? left() : bytes;
        if (transfer->kind == TUTTI_SEND && !offer && !transfer->noted)
            post(0);
        if (transfer->kind == TUTTI_RECV && (!offer || (is_still_offered() && left() == 0)))
            return_credit();
        if (left() > 0)
            return;
        if (transfer->kind == TUTTI_RECV)
            dev_poke(&counts()->messages, ++messages);
        done = offer = 0;
        transfer = transfer->last ? nullptr : transfer + 1;
        skip_narrower();
    }

    /* After an abort no peer may read our buffer. One that is at it is waited for. */
    DEV_INLINE void give_up()
    {
        tutti_gpu_channel_line *ours = line(transfer->peer, view.rank);
        offer = 0;
        if (transfer->kind == TUTTI_RECV)
            return dev_poke(&ours->reading, 0);
        dev_poke(&ours->withdrawn, 1);
        /* Pairs with the fence in can_receive(). */
        dev_fence();
        const uint64_t deadline = dev_nanoseconds() + WITHDRAWAL_NANOSECONDS;
        while (dev_acquire(&line(view.rank, transfer->peer)->reading) &&
               dev_nanoseconds() < deadline)
            dev_nap(10000);
    }
};

/* A full slot or more is part of a stream, which should leave the cache to the slots. */
DEV_INLINE mover transfers_mover(const lane &self, const tutti_gpu_channels &channels, int chains)
{
    const tutti_gpu_move *table = self.table(0);
    const bool streams = chains == 1 && table->bytes >= channels.slot;
    const bool posts =
        (uint64_t)(table->to - self.view.window) < (uint64_t)self.view.ranks * self.view.segment;
    return {table, dev_policy(streams), dev_policy(streams && !posts)};
}

/* Follows a barrier, and ends with one. */
template <int width> DEV_INLINE void transfers_run(lane &self, chain &mine)
{
    const int chains =
        (int)((mine.channels.positions + lane::teams() - 1 - self.index) / lane::teams());
    tutti_gpu_move *table = self.table(0);
    for (bool busy = self.alive && chains > 0; busy;
         busy = self.sync() && dev_team_sync<TUTTI_TEAM>(mine.transfer != nullptr)) {
        tutti_gpu_move move;
        const bool ready = mine.propose(move);
        if (self.thread < chains)
            table[self.thread] = move;
        /* This block now ends whatever its peers do, so the next kernel keeps none of them waiting.
         */
        if (ready && chains == 1 && dev_threads() == TUTTI_TEAM && mine.ends_with(move))
            dev_admit_next();
        const bool copies = dev_team_sync<TUTTI_TEAM>(ready && !move.note);
        const bool notes = dev_team_sync<TUTTI_TEAM>(ready && move.note);
        /* A failed chain has held the team until the abort, and another's offer may be gone. */
        if (!(copies || notes) || (chains > 1 && !self.sync()))
            continue;
        if (copies)
            transfers_mover(self, mine.channels, chains).copy<width>(chains);
        /* The movers have read the bytes that a note may be given. */
        if (notes && (!copies || self.sync()))
            notes_carry(table, chains, self.thread);
        if (self.sync() && ready)
            mine.complete(table[self.thread].bytes);
    }
    /* Receivers go first, or two ranks that both give up would wait for each other. */
    DEV_LOOP
    for (int kind = TUTTI_RECV; !self.alive && kind >= TUTTI_SEND; kind--) {
        if (mine.offer && mine.transfer->kind == kind)
            mine.give_up();
        self.sync();
    }
}

#endif
