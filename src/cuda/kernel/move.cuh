/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A team moves the bytes of one step, from a table in shared memory. Bandwidth comes from loads in
 * flight, so each thread issues sixteen before it uses the first.
 */
#ifndef TUTTI_CUDA_KERNEL_MOVE_CUH
#define TUTTI_CUDA_KERNEL_MOVE_CUH

#include "cuda/kernel/fold.cuh"

enum {
    MOVE_ROW = 16 * TUTTI_TEAM, /* bytes, with one vector a thread */
    MOVE_WARP = 32,
    MOVE_TILE = 8 * 16 * MOVE_WARP, /* bytes that one warp realigns at a time */
};

/* Which side of a copy will not be touched again soon, and so should not displace the slots. */
enum move_hint {
    MOVE_PLAIN,
    MOVE_READ_ONCE,
    MOVE_WRITE_ONCE,
};

DEV_INLINE const tutti_gpu_move *move_table(unsigned offset)
{
    return reinterpret_cast<const tutti_gpu_move *>(dev_shared() + offset);
}

DEV_INLINE unsigned move_thread()
{
    return dev_thread() % TUTTI_TEAM;
}

/* Walks the rows of all moves side by side, so that short moves still fill the flight. */
struct move_cursor {
    int index;
    uint64_t at;

    DEV_INLINE void advance(int count)
    {
        const bool wraps = ++index == count;
        index = wraps ? 0 : index;
        at += wraps ? MOVE_ROW : 0;
    }
};

template <move_hint hint>
DEV_INLINE void move_copy_aligned(const tutti_gpu_move *table, int count, uint64_t longest)
{
    DEV_LOOP
    for (move_cursor writing = {0, 16ULL * move_thread()}; writing.at < longest;) {
        move_cursor reading = writing;
        dev_vector vectors[16];
        DEV_UNROLL
        for (dev_vector &vector : vectors) {
            const tutti_gpu_move &move = table[reading.index];
            vector = {0, 0};
            if (reading.at < move.bytes)
                vector = dev_load_vector<hint == MOVE_READ_ONCE>(move.from + reading.at);
            reading.advance(count);
        }
        DEV_UNROLL
        for (const dev_vector &vector : vectors) {
            const tutti_gpu_move &move = table[writing.index];
            if (writing.at < move.bytes)
                dev_store_vector<hint == MOVE_WRITE_ONCE>(move.to + writing.at, vector);
            writing.advance(count);
        }
    }
}

/* The sixteen bytes that start skew bytes into a pair of vectors. */
DEV_INLINE dev_vector move_realign(dev_vector first, dev_vector second, unsigned skew)
{
    const uint64_t a = skew < 8 ? first.low : first.high;
    const uint64_t b = skew < 8 ? first.high : second.low;
    const uint64_t c = skew < 8 ? second.low : second.high;
    const unsigned shift = 8 * (skew % 8);
    return {a >> shift | b << 1 << (63 - shift), b >> shift | c << 1 << (63 - shift)};
}

/* One warp copies one tile of a move's middle: whole vectors at both ends, and none outside. */
DEV_INLINE void move_copy_tile(const char *from, char *to, uint64_t bytes)
{
    const unsigned skew = (uint64_t)from % 16;
    const unsigned first = 16 * (dev_thread() % MOVE_WARP);
    dev_vector low[8] = {};
    dev_vector high[8] = {};
    DEV_UNROLL
    for (unsigned i = 0; i < 8; i++) {
        const unsigned at = first + i * 16 * MOVE_WARP;
        if (at < bytes)
            low[i] = dev_load_vector<false>(from - skew + at);
        if (at < bytes && skew)
            high[i] = dev_load_vector<false>(from - skew + at + 16);
    }
    DEV_UNROLL
    for (unsigned i = 0; i < 8; i++) {
        const unsigned at = first + i * 16 * MOVE_WARP;
        if (at < bytes)
            dev_store_vector<false>(to + at, move_realign(low[i], high[i], skew));
    }
}

/* A move's middle starts where its destination is aligned, and stays clear of the source's ends. */
struct move_parts {
    uint64_t head;
    uint64_t middle;

    DEV_INLINE explicit move_parts(const tutti_gpu_move &move)
    {
        const unsigned margin = (uint64_t)(move.from - move.to) % 16 ? 16 : 0;
        head = tutti_min(move.bytes, (0 - (uint64_t)move.to) % 16 + margin);
        middle = tutti_round_down(tutti_excess(move.bytes - head, margin), 16);
    }
};

DEV_INLINE void move_copy_ragged(const tutti_gpu_move *table, int count)
{
    const unsigned warps = TUTTI_TEAM / MOVE_WARP;
    const unsigned thread = dev_thread() % MOVE_WARP;
    unsigned turn = move_thread() / MOVE_WARP;
    DEV_LOOP
    for (int i = 0; i < count; i++, turn += warps - 1) {
        const tutti_gpu_move move = table[i];
        const move_parts parts(move);
        /* Head and tail are each under 32 bytes. Their loads are in flight beside the tiles'. */
        const uint64_t tail = parts.head + parts.middle + thread;
        const bool heads = turn % warps == 0 && thread < parts.head;
        const bool tails = turn % warps == 0 && tail < move.bytes;
        const uint8_t head_byte = heads ? dev_load<uint8_t>(move.from + thread) : 0;
        const uint8_t tail_byte = tails ? dev_load<uint8_t>(move.from + tail) : 0;
        DEV_LOOP
        for (uint64_t at = (uint64_t)(turn % warps) * MOVE_TILE; at < parts.middle;
             at += (uint64_t)warps * MOVE_TILE)
            move_copy_tile(move.from + parts.head + at, move.to + parts.head + at,
                           parts.middle - at);
        if (heads)
            dev_store<uint8_t>(move.to + thread, head_byte);
        if (tails)
            dev_store<uint8_t>(move.to + tail, tail_byte);
    }
}

/* Any alignment and length. */
static DEV_OUTLINE void move_copy(unsigned table_offset, int count, move_hint hint)
{
    const tutti_gpu_move *table = move_table(table_offset);
    uint64_t longest = 0;
    uint64_t ragged = 0;
    DEV_LOOP
    for (int i = 0; i < count; i++) {
        longest = tutti_max(longest, table[i].bytes);
        if (table[i].bytes)
            ragged |= (uint64_t)table[i].from | (uint64_t)table[i].to | table[i].bytes;
    }
    if (ragged % 16)
        move_copy_ragged(table, count);
    else if (hint == MOVE_READ_ONCE)
        move_copy_aligned<MOVE_READ_ONCE>(table, count, longest);
    else if (hint == MOVE_WRITE_ONCE)
        move_copy_aligned<MOVE_WRITE_ONCE>(table, count, longest);
    else
        move_copy_aligned<MOVE_PLAIN>(table, count, longest);
}

/* Folds up to eight operands. */
struct move_fold_narrow {
    const tutti_gpu_move *table;
    const folding &how;
    const int writes;
    const unsigned levels;
    const uint64_t bytes;

    DEV_INLINE void load(fold_registers<2> &vectors, uint64_t row) const
    {
        DEV_UNROLL
        for (int i = 0; i < 8; i++) {
            const int operand = i & ((1 << levels) - 1);
            const uint64_t at = row + (unsigned)((i >> levels) * MOVE_ROW);
            dev_vector vector = {how.fold.identity, how.fold.identity};
            if (operand < how.operands && at < bytes)
                vector = dev_load_vector<false>(table[operand].from + at);
            vectors.word[i][0] = vector.low;
            vectors.word[i][1] = vector.high;
        }
        vectors.levels = levels;
    }

    DEV_INLINE void store(const fold_registers<2> &vectors, uint64_t row) const
    {
        DEV_UNROLL
        for (int i = 0; i < 8; i++) {
            const uint64_t at = row + (unsigned)((i >> levels) * MOVE_ROW);
            if ((i & ((1 << levels) - 1)) != 0 || at >= bytes)
                continue;
            DEV_LOOP
            for (int result = 0; result < writes; result++)
                dev_store_vector<false>(table[result].to + at,
                                        {vectors.word[i][0], vectors.word[i][1]});
        }
    }

    DEV_INLINE void run() const
    {
        const unsigned stride = (8 >> levels) * MOVE_ROW;
        DEV_LOOP
        for (uint64_t row = 16ULL * move_thread(); row < bytes;) {
            fold_registers<2> current;
            fold_registers<2> next;
            load(current, row);
            load(next, row + stride);
            /* A loop, so that the arithmetic is compiled once for both halves. */
            DEV_LOOP
            for (int half = 0; half < 2 && row < bytes; half++, row += stride) {
                current.fold(how);
                store(current, row);
                current = next;
            }
        }
    }
};

/* Folds more than eight operands, eight at a time. Whole subtrees wait in a stack, by height. */
struct move_fold_wide {
    void *stack;
    int group;
    dev_vector operands[8];
    dev_vector result;

    template <typename math> DEV_INLINE void run(const folding &how)
    {
        const int parts = 128 / math::format::bits;
        const bool last = 8 * group + 8 >= how.operands;
        DEV_LOOP
        for (int part = 0; part < parts; part++) {
            const unsigned shift = part * math::format::bits;
            typename math::value v[8];
            DEV_UNROLL
            for (int i = 0; i < 8; i++)
                v[i] = math::operand(
                    how, (shift < 64 ? operands[i].low : operands[i].high) >> shift % 64,
                    8 * group + i);
            fold_trees<math>(v, 3);
            auto *subtree = static_cast<typename math::value *>(stack) + part;
            DEV_LOOP
            for (int earlier = group; (earlier & 1) || (last && earlier);
                 earlier /= 2, subtree += parts) {
                if (earlier & 1)
                    v[0] = math::combine(*subtree, v[0]);
            }
            if (!last)
                *subtree = v[0];
            else if (shift < 64)
                result.low |= math::result(how, v[0]) << shift;
            else
                result.high |= math::result(how, v[0]) << shift % 64;
        }
    }
};

static DEV_OUTLINE void move_fold_many(unsigned table_offset, int writes, folding how)
{
    const tutti_gpu_move *table = move_table(table_offset);
    /* A vector opens into at most 64 bytes, and 512 operands need six heights. */
    uint64_t stack[6 * 8];
    move_fold_wide job;
    job.stack = stack;
    DEV_LOOP
    for (uint64_t at = 16ULL * move_thread(); at < table[0].bytes; at += MOVE_ROW) {
        job.result = {0, 0};
        DEV_LOOP
        for (job.group = 0; 8 * job.group < how.operands; job.group++) {
            DEV_UNROLL
            for (int i = 0; i < 8; i++) {
                job.operands[i] = {how.fold.identity, how.fold.identity};
                if (8 * job.group + i < how.operands)
                    job.operands[i] = dev_load_vector<false>(table[8 * job.group + i].from + at);
            }
            fold_dispatch(how, job);
        }
        if (how.fold.divides)
            job.result = {fold_divide(job.result.low, (tutti_type)how.fold.type, how.operands),
                          fold_divide(job.result.high, (tutti_type)how.fold.type, how.operands)};
        DEV_LOOP
        for (int result = 0; result < writes; result++)
            dev_store_vector<false>(table[result].to + at, job.result);
    }
}

/* Every address is aligned, and the length is rounded up to whole vectors. */
static DEV_OUTLINE void move_fold(unsigned table_offset, int reads, int writes, tutti_gpu_fold fold,
                                  unsigned scales_offset)
{
    const tutti_gpu_move *table = move_table(table_offset);
    const folding how = {fold, reinterpret_cast<const uint64_t *>(dev_shared() + scales_offset),
                         reads};
    if (reads > 8)
        move_fold_many(table_offset, writes, how);
    else
        move_fold_narrow{table, how, writes, fold_levels(reads), table[0].bytes}.run();
}

#endif
