/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Sends and receives. Each ordered pair of ranks has channels of two slots, in the sender's
 * segment. One thread of a team follows each chain that the team serves. In every pass the team
 * moves what is ready, so no transfer ever waits behind another chain's.
 */
#ifndef TUTTI_CUDA_KERNEL_TRANSFER_CUH
#define TUTTI_CUDA_KERNEL_TRANSFER_CUH

#include "cuda/kernel/lane.cuh"
#include "cuda/kernel/move.cuh"

/* One channel of one chain. */
struct chain {
    lane &self;
    const tutti_gpu_view &view;
    const tutti_gpu_channels &channels;
    const tutti_gpu_transfer *transfer = nullptr; /* the current one, if any is left */
    unsigned channel = 0;
    uint64_t done = 0;  /* bytes of this channel's share */
    uint64_t slots = 0; /* sent or received, ever */
    uint64_t messages = 0;
    patience waiting;

    DEV_INLINE chain(lane &in, const tutti_gpu_channels &all, const tutti_gpu_transfer *transfers,
                     unsigned position)
        : self(in), view(in.view), channels(all)
    {
        if (position >= channels.positions)
            return;
        for (transfer = transfers; position >= transfer->first + transfer->width;)
            transfer++;
        channel = position - transfer->first;
        if (transfer->kind != TUTTI_SELF) {
            slots = dev_peek(count());
            messages = dev_peek(&counts()->messages);
        }
        skip_narrower();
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

    DEV_INLINE bool is_ready()
    {
        const tutti_gpu_channel_line *theirs = line(view.rank, transfer->peer);
        /* These pair with the releases in complete(). */
        if (transfer->kind == TUTTI_SEND ? slots - dev_acquire(&theirs->credit) == 2
                                         : dev_acquire(&theirs->posted) == slots) {
            self.alive = waiting.pause(errand_of(), transfer->peer, channel == 0);
            return false;
        }
        waiting = patience();
        if (transfer->kind == TUTTI_SEND || done > 0)
            return true;
        const uint64_t bytes = dev_peek(&theirs->bytes[slots & 1]);
        if (bytes != stamp()) {
            errand_fail(errand_of(), TUTTI_FAULT_MISMATCH, transfer->peer, {bytes, TUTTI_SEND});
            self.alive = false;
        }
        return self.alive;
    }

    /* Says whether there is a move, which may be empty: an empty message is still a message. */
    DEV_INLINE bool propose(tutti_gpu_move &move)
    {
        move = {nullptr, nullptr, 0};
        if (!transfer || (transfer->kind != TUTTI_SELF && !is_ready()))
            return false;
        const uint64_t at = channel * transfer->share + done;
        const auto bytes =
            (uint32_t)tutti_min(left(), transfer->kind == TUTTI_SELF ? TUTTI_MIB : channels.slot);
        if (transfer->kind == TUTTI_SEND)
            move = {transfer->input + at, slot(view.rank, transfer->peer), bytes};
        else if (transfer->kind == TUTTI_RECV)
            move = {slot(transfer->peer, view.rank), transfer->output + at, bytes};
        else
            move = {transfer->input + at, transfer->output + at, bytes};
        return true;
    }

    /* Follows a barrier, so it covers the whole team's loads and stores. */
    DEV_INLINE void complete(uint64_t bytes)
    {
        if (transfer->kind != TUTTI_SELF) {
            tutti_gpu_channel_line *ours = line(transfer->peer, view.rank);
            if (transfer->kind == TUTTI_SEND)
                dev_poke(&ours->bytes[slots & 1], stamp());
            dev_release(transfer->kind == TUTTI_SEND ? &ours->posted : &ours->credit, ++slots);
            dev_poke(count(), slots);
        }
        done += bytes;
        if (left() > 0)
            return;
        if (transfer->kind == TUTTI_RECV)
            dev_poke(&counts()->messages, ++messages);
        done = 0;
        transfer = transfer->last ? nullptr : transfer + 1;
        skip_narrower();
    }
};

template <int width>
DEV_INLINE void transfers_run(lane &self, const tutti_gpu_channels &channels,
                              const tutti_gpu_transfer *transfers)
{
    const unsigned teams = dev_blocks() * (dev_threads() / TUTTI_TEAM);
    const int chains = (int)((channels.positions + teams - 1 - self.index) / teams);
    chain mine(self, channels, transfers, self.index + self.thread * teams);
    while (self.sync() && dev_team_sync<TUTTI_TEAM>(mine.transfer != nullptr)) {
        tutti_gpu_move move;
        const bool ready = mine.propose(move);
        if (self.thread < chains)
            self.table(0)[self.thread] = move;
        if (!dev_team_sync<TUTTI_TEAM>(ready))
            continue;
        mover{self.table(0), dev_policy(false), dev_policy(false)}.copy<width>(chains);
        if (self.sync() && ready)
            mine.complete(move.bytes);
    }
}

#endif
