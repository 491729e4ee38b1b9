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

#include "cuda/kernel/docket.cuh"
#include "cuda/kernel/lane.cuh"
#include "cuda/kernel/move.cuh"
#include "cuda/kernel/note.cuh"

/* A message, as the slow paths know it. number counts those before it, or a sender's slots. */
DEV_INLINE errand transfer_errand(const tutti_gpu_view &view, const tutti_gpu_transfer &transfer,
                                  uint64_t number)
{
    return {view.state, number + 1, {tutti_stamp(transfer.bytes, transfer.guise), transfer.kind}};
}

static DEV_OUTLINE int transfer_review(const tutti_gpu_view *view,
                                       const tutti_gpu_transfer *transfer, uint64_t number,
                                       int suspect, bool speaks)
{
    return wait_review(transfer_errand(*view, *transfer, number), transfer->peer, suspect, speaks);
}

/* theirs is the stamp of a sender's message. */
static DEV_OUTLINE void transfer_fail(const tutti_gpu_view *view,
                                      const tutti_gpu_transfer *transfer, uint64_t number,
                                      tutti_gpu_fault fault, uint64_t theirs)
{
    errand_fail(transfer_errand(*view, *transfer, number), fault, transfer->peer,
                {theirs, TUTTI_SEND});
}

/* After an abort no peer may read our buffer. One that is at it is waited for. */
static DEV_OUTLINE void transfer_withdraw(tutti_gpu_channel_line *ours,
                                          const tutti_gpu_channel_line *theirs)
{
    dev_poke(&ours->withdrawn, 1);
    /* Pairs with the fence in chain::can_receive(). */
    dev_fence();
    const uint64_t deadline = dev_nanoseconds() + WITHDRAWAL_NANOSECONDS;
    while (dev_acquire(&theirs->reading) && dev_nanoseconds() < deadline)
        dev_nap(10000);
}

/*
 * One channel of one chain. It keeps an index: a pointer that may be null would hide from the
 * compiler that it is to parameters, and each use would cost a trip.
 */
struct chain {
    lane &self;
    const tutti_gpu_view &view;
    const tutti_gpu_channels &channels;
    const tutti_gpu_transfer *const transfers;
    bool busy = false;
    unsigned index = 0; /* of the present transfer */
    unsigned channel = 0;
    unsigned kind = TUTTI_SELF;
    unsigned peer = 0;
    uint64_t done = 0;  /* bytes of this channel's share */
    uint64_t slots = 0; /* sent or received, ever */
    uint64_t credit = 0;
    uint64_t messages = 0;
    uint64_t offer = 0; /* that is out, or being read */
    patience waiting;

    /* It needs nothing that earlier launches have left. */
    DEV_INLINE chain(lane &in, const tutti_gpu_channels &of, const tutti_gpu_transfer *all)
        : self(in), view(in.view), channels(of), transfers(all)
    {
        const unsigned place = self.index + self.thread * lane::teams();
        if (place >= channels.positions)
            return;
        while (place >= transfer().first + transfer().width)
            index++;
        busy = true;
        channel = place - transfer().first;
        kind = transfer().kind;
        peer = (unsigned)transfer().peer;
        skip_narrower();
    }

    DEV_INLINE void resume()
    {
        if (kind == TUTTI_SELF)
            return;
        slots = dev_peek(count());
        messages = dev_peek(&counts()->messages);
        read_credit();
    }

    DEV_INLINE const tutti_gpu_transfer &transfer() const
    {
        return transfers[index];
    }

    DEV_INLINE void skip_narrower()
    {
        for (; busy && channel >= transfer().channels; index += busy)
            busy = !transfer().last;
    }

    /* A rank has no channels to itself. */
    DEV_INLINE unsigned position(unsigned owner, unsigned other, unsigned each) const
    {
        return (other - (other > owner)) * each + channel;
    }

    DEV_INLINE tutti_gpu_channel_counts *counts() const
    {
        char *first = reinterpret_cast<char *>(view.state) + channels.counts_offset;
        return reinterpret_cast<tutti_gpu_channel_counts *>(first) +
               position(view.rank, peer, channels.count);
    }

    DEV_INLINE uint64_t *count() const
    {
        return kind == TUTTI_SEND ? &counts()->sent : &counts()->received;
    }

    DEV_INLINE char *in_segment(unsigned rank, unsigned offset) const
    {
        return view.window + (uint64_t)rank * view.segment + offset;
    }

    DEV_INLINE tutti_gpu_channel_line *line(unsigned owner, unsigned writer) const
    {
        const unsigned offset =
            position(owner, writer, channels.count) * (unsigned)sizeof(tutti_gpu_channel_line);
        return reinterpret_cast<tutti_gpu_channel_line *>(
            in_segment(owner, channels.lines_offset + offset));
    }

    /* The line that this rank writes. */
    DEV_INLINE tutti_gpu_channel_line *ours() const
    {
        return line(peer, view.rank);
    }

    DEV_INLINE const tutti_gpu_channel_line *theirs() const
    {
        return line(view.rank, peer);
    }

    /* A slot is the sender's, and an inbox the receiver's. */
    DEV_INLINE char *room(bool is_inbox) const
    {
        const bool own = is_inbox != (kind == TUTTI_SEND);
        const unsigned owner = own ? view.rank : peer;
        const unsigned pair =
            position(owner, own ? peer : view.rank, is_inbox ? channels.noted : channels.count);
        const unsigned turn = 2 * pair + (unsigned)slots % 2;
        return in_segment(owner, is_inbox ? channels.notes_offset + turn * TUTTI_NOTE_INBOX
                                          : channels.slots_offset + turn * channels.slot);
    }

    DEV_INLINE uint64_t left() const
    {
        return tutti_min(transfer().share, transfer().bytes - channel * transfer().share) - done;
    }

    DEV_INLINE uint64_t stamp() const
    {
        return tutti_stamp(transfer().bytes, transfer().guise);
    }

    DEV_INLINE bool fail(tutti_gpu_fault fault, uint64_t their_stamp)
    {
        transfer_fail(&view, &transfer(), messages, fault, their_stamp);
        return self.alive = false;
    }

    /* Follows a poll that found nothing. */
    DEV_INLINE void pause()
    {
        if (!waiting.is_due())
            return;
        waiting.suspect = transfer_review(&view, &transfer(), kind == TUTTI_RECV ? messages : slots,
                                          waiting.suspect, channel == 0);
        self.alive = waiting.suspect != WAIT_OVER;
    }

    DEV_INLINE void read_credit()
    {
        /* Pairs with the fence in note_clear(). Otherwise a credit covers only loads. */
        credit = dev_acquire(&theirs()->credit);
    }

    DEV_INLINE void post(uint64_t offered, bool releases)
    {
        auto *cells = reinterpret_cast<dev_vector *>(ours()->posts[slots & 1]);
        const dev_vector stamped = cell_pack(stamp(), (uint32_t)++slots);
        /* Pairs with the acquire in can_receive(). */
        if (releases)
            dev_release(&cells->low, stamped.low);
        else
            dev_poke(&cells->low, stamped.low);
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
        if (slots - credit >= most)
            return false;
        if (__builtin_expect(offer || done || transfer().route < TUTTI_ROUTE_OFFERED, 1))
            return true;
        /* A process may take its memory with it, so no offer lies in wait for a late receiver. */
        if (transfer().route != TUTTI_ROUTE_OFFERED && dev_peek(&theirs()->awaited) <= slots)
            return false;
        offer = transfer().route == TUTTI_ROUTE_CITED ? dev_peek(docket_of(view)->sends + index)
                                                      : transfer().offer;
        /* What earlier kernels wrote is where the receiver reads it. */
        if (offer)
            post(offer + channel * transfer().share, false);
        return !offer;
    }

    /* Looked at before each piece of an offer, and after the last. */
    DEV_INLINE bool is_still_offered()
    {
        if (!dev_peek(&theirs()->withdrawn))
            return true;
        give_up();
        return fail(TUTTI_FAULT_LOST, stamp());
    }

    DEV_INLINE bool can_receive()
    {
        if (offer)
            return true;
        const auto *cells = reinterpret_cast<const dev_vector *>(theirs()->posts[slots & 1]);
        const dev_vector stamped = dev_peek_pair_if(true, cells);
        const dev_vector offered = dev_peek_pair_if(true, cells + 1);
        const dev_vector blank = cell_pack(0, (uint32_t)slots + 1);
        if (cell_compare(stamped, blank) | cell_compare(offered, blank))
            return false;
        /* Pairs with the release in post(). It reads what the load above did, or something later.
         */
        dev_acquire(&cells->low);
        if (__builtin_expect(cell_payload(stamped) != stamp(), 0))
            return fail(TUTTI_FAULT_MISMATCH, cell_payload(stamped));
        offer = cell_payload(offered);
        if (__builtin_expect(!offer, 1))
            return true;
        dev_poke(&ours()->reading, 1);
        /* Pairs with the fence in transfer_withdraw(): the sender sees this, or we its withdrawal.
         */
        dev_fence();
        return is_still_offered();
    }

    /* Says whether there is a move, which may be empty: an empty message is still a message. */
    DEV_INLINE bool is_ready()
    {
        if (kind == TUTTI_SELF || (kind == TUTTI_SEND ? can_send() : can_receive()))
            return true;
        /* A sender that matches a note needs no word, so that one is in no hurry. */
        const unsigned patient = transfer().route == TUTTI_ROUTE_NOTED ? DEV_POLLS : 0;
        if (__builtin_expect(waiting.polls == patient, 0) && kind == TUTTI_RECV && self.alive &&
            !done)
            dev_poke(&ours()->awaited, slots + 1);
        if (self.alive)
            pause();
        return false;
    }

    DEV_INLINE tutti_gpu_move begin()
    {
        const uint64_t at = channel * transfer().share + done;
        const bool noted = transfer().route == TUTTI_ROUTE_NOTED;
        const bool staged = kind != TUTTI_SELF && !offer;
        const auto bytes = (uint32_t)tutti_min(left(), staged ? channels.slot : TUTTI_MIB);
        char *between = offer ? reinterpret_cast<char *>(offer + done) : room(noted);
        if (offer && kind == TUTTI_SEND)
            return {};
        const tutti_gpu_move move = {
            kind == TUTTI_RECV ? between : transfer().input + at,
            kind == TUTTI_SEND ? between : transfer().output + at,
            noted ? 0 : bytes,
            noted ? note_describe(bytes, kind == TUTTI_RECV, cell_flag(view, slots + 1)) : 0,
        };
        /* A note vouches for itself. */
        if (noted && kind == TUTTI_SEND)
            post(0, false);
        return move;
    }

    /* Whether nothing is left to wait for after a move. */
    DEV_INLINE bool ends_with(const tutti_gpu_move &move) const
    {
        return transfer().last && (move.note || move.bytes == left());
    }

    /* The team has stored what it loaded, so nothing that the sender then writes can reach it. */
    DEV_INLINE void return_credit()
    {
        if (offer)
            dev_poke(&ours()->reading, 0);
        if (__builtin_expect(((slots + 1) & view.flag_mask) < 2, 0) && channel < channels.noted)
            note_clear(room(true));
        dev_poke(&ours()->credit, ++slots);
        dev_poke(count(), slots);
    }

    /* Follows a barrier, so it covers the whole team's loads and stores. */
    DEV_INLINE void complete(const tutti_gpu_move &move)
    {
        if (move.note && move.bytes)
            return pause();
        waiting = patience();
        done += move.bytes;
        const bool ends = move.note || (offer && kind == TUTTI_SEND) || left() == 0;
        if (kind == TUTTI_SEND && !offer && !move.note)
            post(0, true);
        if (kind == TUTTI_RECV && (!offer || (is_still_offered() && ends)))
            return_credit();
        if (!ends)
            return;
        if (kind == TUTTI_RECV)
            dev_poke(&counts()->messages, ++messages);
        done = offer = 0;
        busy = !transfer().last;
        index += busy;
        skip_narrower();
    }

    DEV_INLINE void give_up()
    {
        offer = 0;
        if (kind == TUTTI_RECV)
            dev_poke(&ours()->reading, 0);
        else
            transfer_withdraw(ours(), theirs());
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

/* Moves what is ready. */
template <int width> DEV_INLINE void transfers_pass(lane &self, chain &mine, int chains)
{
    tutti_gpu_move *table = self.table(0);
    const bool ready = mine.busy && mine.is_ready();
    const tutti_gpu_move move = ready ? mine.begin() : tutti_gpu_move{};
    if (self.thread < chains + 7)
        table[self.thread] = move;
    /* This block now ends whatever its peers do, so the next kernel keeps none of them waiting. */
    if (ready && chains == 1 && dev_threads() == TUTTI_TEAM && mine.ends_with(move))
        dev_admit_next();
    const bool copies = dev_team_sync<TUTTI_TEAM>(ready && !move.note);
    const bool notes = dev_team_sync<TUTTI_TEAM>(move.note);
    /* A failed chain has held the team until the abort, and another's offer may be gone. */
    if (!(copies || notes) || (chains > 1 && !self.sync()))
        return;
    if (copies)
        transfers_mover(self, mine.channels, chains).copy<width>(chains);
    /* The movers have read the bytes that a note may be given. */
    if (notes && (!copies || self.sync()))
        notes_carry(table, chains, self.thread);
    if (self.sync() && ready)
        mine.complete(table[self.thread]);
}

/* Follows a barrier, and ends with one. */
template <int width> DEV_INLINE void transfers_run(lane &self, chain &mine)
{
    int chains = 0;
    DEV_LOOP
    for (unsigned place = self.index; place < mine.channels.positions; place += lane::teams())
        chains++;
    for (bool busy = self.alive && chains > 0; busy;
         busy = self.sync() && dev_team_sync<TUTTI_TEAM>(mine.busy))
        transfers_pass<width>(self, mine, chains);
    /* Receivers go first, or two ranks that both give up would wait for each other. */
    DEV_LOOP
    for (unsigned kind = TUTTI_RECV; !self.alive && kind >= TUTTI_SEND; kind--) {
        if (mine.offer && mine.kind == kind)
            mine.give_up();
        self.sync();
    }
}

#endif
