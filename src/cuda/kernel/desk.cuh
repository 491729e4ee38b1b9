/* SPDX-License-Identifier: BSD-3-Clause */
/* A team's side of the board in desk.h. Every team takes its part of every copy and fold. */
#ifndef TUTTI_CUDA_KERNEL_DESK_CUH
#define TUTTI_CUDA_KERNEL_DESK_CUH

#include "cuda/kernel/desk.h"
#include "cuda/kernel/header.cuh"
#include "cuda/kernel/move.cuh"

enum {
    DESK_WORDS = sizeof(tutti_desk_command) / 8,
    DESK_FETCH = TUTTI_TEAM / DESK_WORDS, /* commands that cross the bus together */
    DESK_THREAD_WORDS = TUTTI_DESK_WORDS / unsigned{TUTTI_TEAM},
};

/* Part of a team's shared memory. The scales follow it. */
struct desk_shared {
    tutti_desk_command commands[DESK_FETCH];
    uint64_t posted;
};

template <tutti_type type> DEV_INLINE dev_vector desk_load_narrow(const char *from)
{
    constexpr bool bytes = type == TUTTI_E4M3 || type == TUTTI_E5M2;
    const uint64_t word = bytes ? dev_load<uint32_t>(from) : dev_load<uint64_t>(from);
    float v[4];
    dev_widen_pair<type>(bytes ? (uint16_t)word : (uint32_t)word, v[0], v[1]);
    dev_widen_pair<type>((uint32_t)(word >> (bytes ? 16 : 32)), v[2], v[3]);
    return {tutti_float_bits(v[0]) | (uint64_t)tutti_float_bits(v[1]) << 32,
            tutti_float_bits(v[2]) | (uint64_t)tutti_float_bits(v[3]) << 32};
}

template <tutti_type type> DEV_INLINE void desk_store_narrow(char *to, dev_vector value)
{
    const uint32_t low =
        dev_narrow_pair<type>(fold_f32::open(value.low), fold_f32::open(value.low >> 32));
    const uint32_t high =
        dev_narrow_pair<type>(fold_f32::open(value.high), fold_f32::open(value.high >> 32));
    if (type == TUTTI_E4M3 || type == TUTTI_E5M2)
        dev_store<uint32_t>(to, low | high << 16);
    else
        dev_store<uint64_t>(to, low | (uint64_t)high << 32);
}

static DEV_OUTLINE dev_vector desk_widen(unsigned type, const char *from)
{
    return type == TUTTI_BF16   ? desk_load_narrow<TUTTI_BF16>(from)
           : type == TUTTI_F16  ? desk_load_narrow<TUTTI_F16>(from)
           : type == TUTTI_E4M3 ? desk_load_narrow<TUTTI_E4M3>(from)
                                : desk_load_narrow<TUTTI_E5M2>(from);
}

static DEV_OUTLINE void desk_narrow(unsigned type, char *to, dev_vector value)
{
    if (type == TUTTI_BF16)
        desk_store_narrow<TUTTI_BF16>(to, value);
    else if (type == TUTTI_F16)
        desk_store_narrow<TUTTI_F16>(to, value);
    else if (type == TUTTI_E4M3)
        desk_store_narrow<TUTTI_E4M3>(to, value);
    else
        desk_store_narrow<TUTTI_E5M2>(to, value);
}

struct desk {
    lane &self;
    tutti_desk_board *const board;
    const tutti_desk_notice &notice;
    desk_shared &shared;

    DEV_INLINE desk(lane &in, const tutti_desk_head &head)
        : self(in), board(head.board), notice(head.notice),
          shared(*reinterpret_cast<desk_shared *>(in.scales()))
    {
    }

    /* Tiles are dealt to the teams, from a different one for each turn. */
    DEV_INLINE void copy(tutti_gpu_move first, char *also, unsigned rows, uint64_t from_stride,
                         uint64_t to_stride, unsigned turn) const
    {
        const unsigned even = first.bytes / notice.teams * rows;
        const unsigned tile = (unsigned)tutti_min(even / MOVE_ROW + 1, 8) * MOVE_ROW;
        const unsigned tiles = (first.bytes + tile - 1) / tile;
        DEV_LOOP
        for (unsigned i = (self.index + turn) % notice.teams; i < tiles * rows; i += notice.teams) {
            const unsigned at = i % tiles * tile;
            const tutti_gpu_move move = {first.from + (int64_t)(i / tiles * from_stride) + at,
                                         first.to + (int64_t)(i / tiles * to_stride) + at,
                                         (uint32_t)tutti_min(tile, first.bytes - at), 0};
            const tutti_gpu_move moves[2] = {move,
                                             {move.from, also ? also + at : also, move.bytes, 0}};
            mover{moves, dev_policy(false), dev_policy(false)}.copy<2>(also ? 2 : 1);
        }
    }

    DEV_INLINE void bounce(const tutti_desk_item *items, unsigned first, unsigned end) const
    {
        DEV_LOOP
        for (unsigned i = 0; i < notice.count && notice.bounced; i++) {
            DEV_LOOP
            for (unsigned part = first; part < end; part++) {
                if (items[i].bounces[part].bytes)
                    copy(items[i].bounces[part], nullptr, 1, 0, 0, i + part);
            }
        }
    }

    DEV_INLINE void store(const tutti_desk_command &command, char *to, uint64_t index,
                          unsigned step, dev_vector result) const
    {
        if (command.narrows)
            desk_narrow(command.type, to + index * step, result);
        else
            dev_store_vector_if(true, to + 16 * index, result, dev_policy(false));
    }

    DEV_INLINE void fold(const tutti_desk_command &command) const
    {
        auto *scales = reinterpret_cast<uint64_t *>(&shared + 1);
        DEV_LOOP
        for (int row = self.thread; row < command.rows; row += TUTTI_TEAM)
            scales[row] = command.scales ? dev_peek(command.scales + row) : command.scale;
        self.sync();
        const unsigned size = tutti_type_size((tutti_type)command.type);
        /* A thread takes sixteen bytes as they are folded, which are these many of the type. */
        const unsigned step = command.fold.type == command.type ? 16 : 4 * size;
        const unsigned threads = notice.teams * TUTTI_TEAM;
        DEV_LOOP
        for (unsigned i = self.index * TUTTI_TEAM + self.thread; (uint64_t)i * step < command.bytes;
             i += threads) {
            const uint64_t at = (uint64_t)i * (command.widens ? step : 16);
            const dev_vector result = move_fold_vector(
                {command.fold, scales, command.rows}, command.divisor, [&](int row) {
                    const char *from =
                        (row == command.operand ? command.own
                                                : command.from + row * command.from_stride) +
                        at;
                    return command.widens ? desk_widen(command.type, from)
                                          : dev_load_vector_if(true, from, dev_policy(false));
                });
            store(command, command.to, i, step, result);
            if (command.also)
                store(command, command.also, i, step, result);
        }
    }

    /* Counts one number, once the whole team's loads and stores for it are over. */
    DEV_INLINE void report()
    {
        self.calls++;
        /* Pairs with the acquires in desk_has_reached(). */
        if (self.sync() && self.thread == 0)
            dev_release(board->done[self.index], self.calls);
    }

    /* The scale that a call has on the GPU is read now. */
    DEV_INLINE uint64_t word_of(const tutti_call &call, unsigned index) const
    {
        if (index == offsetof(tutti_call, scale) / 8 && call.scale_address)
            return scale_load(call.scale_address, call.type);
        return reinterpret_cast<const uint64_t *>(&call)[index];
    }

    DEV_INLINE void announce(const tutti_desk_item *items)
    {
        constexpr unsigned words = sizeof(tutti_call) / 8;
        if (self.index == 0 && self.thread == 0)
            dev_store(&board->notice, notice);
        DEV_LOOP
        for (unsigned i = self.thread; self.index == 0 && i < notice.count * words; i += TUTTI_TEAM)
            dev_store(reinterpret_cast<uint64_t *>(board->calls) + i,
                      word_of(items[i / words].call, i % words));
        bounce(items, TUTTI_BOUNCE_IN, TUTTI_BOUNCE_OWN);
        report();
        bounce(items, TUTTI_BOUNCE_OWN, TUTTI_BOUNCE_OUT);
    }

    DEV_INLINE tutti_desk_orders *copy_of_orders() const
    {
        return &reinterpret_cast<tutti_desk_state *>(self.view.state)->orders;
    }

    DEV_INLINE tutti_desk_orders *orders() const
    {
        return self.index == 0 ? &board->orders : copy_of_orders();
    }

    /* Follows a barrier, so it covers the commands that the team has copied. */
    DEV_INLINE void pass_on(uint64_t posted) const
    {
        /* Pairs with the other teams' acquire in await(). */
        if (self.index == 0 && self.thread == 0 && notice.teams > 1)
            dev_release(copy_of_orders()->posted, posted);
    }

    /* Follows a poll that found nothing, and says whether to go on. */
    DEV_INLINE bool persists(patience &waiting)
    {
        self.alive = !waiting.is_due() || !errand_is_called_off({self.view.state, self.calls, {}});
        return self.alive;
    }

    DEV_INLINE void await_end()
    {
        /* Pairs with the release in desk_end(). */
        for (patience waiting; self.thread == 0 &&
                               dev_acquire(board->ends[self.index]) <= self.calls &&
                               persists(waiting);)
            continue;
        self.sync();
    }

    /* Returns how many commands there are to do; none at the end, or if the call is given up. */
    DEV_INLINE unsigned await()
    {
        /* Pairs with the release in desk_post(), or in pass_on(). */
        for (patience waiting; self.thread == 0 && self.alive && shared.posted / 2 <= self.calls &&
                               (shared.posted = dev_acquire(orders()->posted)) / 2 <= self.calls &&
                               persists(waiting);)
            continue;
        if (!self.sync())
            return 0;
        const auto count = (unsigned)(shared.posted / 2 - shared.posted % 2 - self.calls);
        if (!count)
            pass_on(shared.posted);
        return count;
    }

    DEV_INLINE void fetch(unsigned count)
    {
        const unsigned mine = self.thread / DESK_WORDS;
        const unsigned at =
            (self.calls + 1 + mine) % TUTTI_DESK_COMMANDS * DESK_WORDS + self.thread % DESK_WORDS;
        if (mine < count) {
            const uint64_t word =
                dev_peek(reinterpret_cast<const uint64_t *>(orders()->commands) + at);
            reinterpret_cast<uint64_t *>(shared.commands)[self.thread] = word;
            if (self.index == 0)
                dev_poke(reinterpret_cast<uint64_t *>(copy_of_orders()->commands) + at, word);
        }
        self.sync();
        pass_on(2 * (self.calls + count));
    }

    DEV_INLINE void serve()
    {
        for (unsigned count; (count = (unsigned)tutti_min(await(), DESK_FETCH));) {
            fetch(count);
            DEV_LOOP
            for (unsigned i = 0; i < count; i++) {
                const tutti_desk_command &command = shared.commands[i];
                if (command.folds)
                    fold(command);
                else
                    copy({command.from, command.to, (uint32_t)command.bytes, 0}, command.also,
                         (unsigned)command.rows, command.from_stride, command.to_stride,
                         (unsigned)self.calls);
                report();
            }
        }
    }

    DEV_INLINE void give_words(const tutti_desk_item &item)
    {
        const tutti_gpu_move &input = item.bounces[TUTTI_BOUNCE_IN];
        const uint64_t flag = tutti_desk_flag(++self.calls);
        uint32_t words[DESK_THREAD_WORDS];
        DEV_UNROLL
        for (unsigned i = 0, at = self.thread; i < DESK_THREAD_WORDS; i++, at += TUTTI_TEAM)
            words[i] = 4 * at < input.bytes ? dev_load<uint32_t>(input.from + 4ULL * at) : 0;
        if (self.thread < TUTTI_DESK_CALL_WORDS)
            dev_poke(&board->inward[TUTTI_DESK_WORDS + self.thread],
                     flag |
                         (uint32_t)(word_of(item.call, self.thread / 2) >> self.thread % 2 * 32));
        DEV_UNROLL
        for (unsigned i = 0, at = self.thread; i < DESK_THREAD_WORDS; i++, at += TUTTI_TEAM) {
            if (4 * at < input.bytes)
                dev_poke(&board->inward[at], flag | words[i]);
        }
    }

    /* A call without an output ends with one word all the same. */
    DEV_INLINE void take_words(const tutti_gpu_move &output)
    {
        const uint64_t flag = tutti_desk_flag(self.calls + 1);
        const unsigned bytes = output.bytes ? output.bytes : 4;
        uint64_t words[DESK_THREAD_WORDS];
        uint64_t differs;
        patience waiting;
        do {
            differs = 0;
            DEV_UNROLL
            for (unsigned i = 0, at = self.thread; i < DESK_THREAD_WORDS; i++, at += TUTTI_TEAM)
                words[i] = 4 * at < bytes ? dev_peek(&board->outward[at]) : flag;
            DEV_UNROLL
            for (const uint64_t word : words)
                differs |= word ^ flag;
        } while (differs >> 32 && persists(waiting));
        DEV_UNROLL
        for (unsigned i = 0, at = self.thread; i < DESK_THREAD_WORDS; i++, at += TUTTI_TEAM) {
            if (4 * at < output.bytes && self.alive)
                dev_store(output.to + 4ULL * at, (uint32_t)words[i]);
        }
    }

    /* There is only one team. */
    DEV_INLINE void run_flagged(const tutti_desk_item &item)
    {
        if (self.sync()) {
            give_words(item);
            if (item.bounces[TUTTI_BOUNCE_OWN].bytes)
                bounce(&item, TUTTI_BOUNCE_OWN, TUTTI_BOUNCE_OUT);
            take_words(item.bounces[TUTTI_BOUNCE_OUT]);
        }
        self.calls++;
        self.sync();
        dev_admit_next();
        self.leave();
    }

    /* All teams share the first lane's count, as their number differs from launch to launch. */
    template <bool serves> DEV_INLINE void run(const tutti_desk_item *items)
    {
        if (!serves && notice.flagged)
            return run_flagged(*items);
        if (self.thread == 0)
            shared.posted = 0;
        if (self.index > 0)
            self.calls =
                dev_peek(&reinterpret_cast<tutti_gpu_counts *>(self.view.state + 1)->calls);
        if (self.sync()) {
            announce(items);
            if (serves)
                serve();
            else
                await_end();
        }
        /* Only now may the next kernel take up room, as a peer on this GPU may have needed that. */
        dev_admit_next();
        if (self.alive)
            bounce(items, TUTTI_BOUNCE_OUT, TUTTI_BOUNCES);
        self.calls++;
        self.sync();
        self.leave();
    }
};

#endif
