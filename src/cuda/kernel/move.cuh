/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A team moves the bytes of one step, from a table in shared memory. Bandwidth comes from loads in
 * flight, so each thread issues a flight of them before it uses the first.
 */
#ifndef TUTTI_CUDA_KERNEL_MOVE_CUH
#define TUTTI_CUDA_KERNEL_MOVE_CUH

#include "cuda/kernel/fold.cuh"
#include "cuda/kernel/ragged.cuh"
#include "cuda/kernel/word.cuh"

enum {
    MOVE_ROW = 16 * TUTTI_TEAM /* bytes, with one vector a thread */
};

/* Vectors. More ranks bring more lanes into play, and then a shorter flight's code pays. */
template <int width> constexpr int move_flight = width == 2 ? 16 : 8;

DEV_INLINE unsigned move_thread()
{
    return dev_thread() % TUTTI_TEAM;
}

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
            fold_trees<math, 8>(v);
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

/* Folds one vector of each of any number of operands, which load() fetches. */
template <typename loader>
DEV_INLINE dev_vector move_fold_vector(const folding &how, int divisor, loader load)
{
    /* A vector opens into at most 64 bytes, and 512 operands need six heights. */
    uint64_t stack[6 * 8];
    move_fold_wide job;
    job.stack = stack;
    job.result = {0, 0};
    DEV_LOOP
    for (job.group = 0; 8 * job.group < how.operands; job.group++) {
        DEV_UNROLL
        for (int i = 0; i < 8; i++) {
            job.operands[i] = {how.fold.identity, how.fold.identity};
            if (8 * job.group + i < how.operands)
                job.operands[i] = load(8 * job.group + i);
        }
        fold_dispatch(how, job);
    }
    if (!how.fold.divides)
        return job.result;
    return {fold_divide(job.result.low, (tutti_type)how.fold.type, divisor),
            fold_divide(job.result.high, (tutti_type)how.fold.type, divisor)};
}

/* Up to sixteen bytes, of which only all sixteen need be aligned. */
DEV_INLINE dev_vector move_load_part(const char *from, int bytes)
{
    dev_vector part = dev_load_vector_if(bytes == 16, from, dev_policy(false));
    if (bytes == 16)
        return part;
    words<2> halves = words_load_ragged<2>(from, {3, 0, 8, 0, bytes, 8});
    return {halves.of[0], halves.of[1]};
}

DEV_INLINE void move_store_part(char *to, int bytes, dev_vector part)
{
    dev_store_vector_if(bytes == 16, to, part, dev_policy(false));
    if (bytes < 16)
        words_store_ragged<2>(to, {3, 0, 8, 0, bytes, 8}, {{part.low, part.high}});
}

/* One thread folds a vector, or a part of one, from any number of operands. */
static DEV_OUTLINE void move_fold_part(const tutti_gpu_move *table, int writes, folding how, int at,
                                       int bytes)
{
    const dev_vector folded = move_fold_vector(how, how.operands, [&](int operand) {
        return move_load_part(table[operand].from + at, bytes);
    });
    DEV_LOOP
    for (int result = 0; result < writes; result++)
        move_store_part(table[result].to + at, bytes, folded);
}

/* Copies take any alignment and length. The others take whole aligned vectors, rounding up. */
struct mover {
    const tutti_gpu_move *table;
    uint64_t reading; /* cache policies */
    uint64_t writing;
    int begin = 0; /* of what the others take */
    int end = 0;

    /* This thread's place in the first row, which is turned so that warps store whole lines. */
    DEV_INLINE int first() const
    {
        const unsigned lead = ((unsigned)(uint64_t)table[0].to + begin) % TUTTI_L2_LINE;
        return begin + (int)((16 * move_thread() - lead) % MOVE_ROW);
    }

    /* So many moves side by side, so that short ones still fill the flight. */
    template <int count, int flight>
    DEV_INLINE void copy_group(const tutti_gpu_move *moves, uint64_t kept) const
    {
        constexpr int rows = flight / count;
        const char *sources[count];
        int bytes[count];
        int longest = 0;
        unsigned ragged = 0;
        DEV_UNROLL
        for (int i = 0; i < count; i++) {
            sources[i] = moves[i].from;
            bytes[i] = (int)moves[i].bytes;
            longest = bytes[i] > longest ? bytes[i] : longest;
            ragged |= (unsigned)(uint64_t)sources[i] | (unsigned)(uint64_t)moves[i].to | bytes[i];
        }
        if (__builtin_expect(ragged % 16 != 0, 0))
            return ragged_copy(moves, count);
        DEV_LOOP
        for (int at = 16 * (int)move_thread(); at < longest; at += rows * MOVE_ROW) {
            dev_vector vectors[flight];
            DEV_UNROLL
            for (int i = 0; i < flight; i++) {
                const int row = i % rows * MOVE_ROW;
                const char *from = sources[i / rows] + (unsigned)at;
                vectors[i] = dev_load_vector_if(at + row < bytes[i / rows], from + row, reading);
            }
            dev_keep_apart();
            DEV_UNROLL
            for (int i = 0; i < flight; i++) {
                const int row = i % rows * MOVE_ROW;
                char *to = moves[i / rows].to + (unsigned)at;
                dev_store_vector_if(at + row < bytes[i / rows], to + row, vectors[i], writing);
            }
            if (!kept)
                continue;
            DEV_UNROLL
            for (int i = 0; i < flight; i++) {
                const int row = i % rows * MOVE_ROW;
                char *to = const_cast<char *>(sources[i / rows]) + (kept + (unsigned)at);
                dev_store_vector_if(at + row < bytes[i / rows], to + row, vectors[i], reading);
            }
        }
    }

    /*
     * More than two moves must be followed by empty ones, up to a multiple of the width. Aligned
     * moves may have a second copy, kept bytes from their source.
     */
    template <int width> DEV_INLINE void copy(int count, uint64_t kept = 0) const
    {
        constexpr int flight = move_flight<width>;
        if (count == 1)
            return copy_group<1, flight>(table, kept);
        if (width > 2 && count == 2)
            return copy_group<2, flight>(table, kept);
        DEV_LOOP
        for (int first = 0; first < count; first += width)
            copy_group<width, flight>(table + first, kept);
    }

    /* Leaves out the parts of vectors at both ends, which two threads fold. All places have one
     * skew. */
    DEV_INLINE void trim(const folding &how, int writes)
    {
        const int bytes = end;
        begin = (int)tutti_min(bytes, (0 - (uint64_t)table[0].from) % 16);
        end -= (bytes - begin) % 16;
        const bool heads = move_thread() == 0;
        if (heads ? begin > 0 : move_thread() == TUTTI_WARP && end < bytes)
            move_fold_part(table, writes, how, heads ? 0 : end, heads ? begin : bytes - end);
    }

    template <int rows> DEV_INLINE void fan_out_rows(int writes) const
    {
        DEV_LOOP
        for (int at = first(); at < end; at += rows * MOVE_ROW) {
            const char *from = table[0].from + (unsigned)at;
            dev_vector vectors[rows];
            DEV_UNROLL
            for (int i = 0; i < rows; i++)
                vectors[i] = dev_load_vector_if(end - at > i * MOVE_ROW,
                                                from + (ptrdiff_t)i * MOVE_ROW, reading);
            DEV_LOOP
            for (int result = 0; result < writes; result++) {
                char *to = table[result].to + (unsigned)at;
                DEV_UNROLL
                for (int i = 0; i < rows; i++)
                    dev_store_vector_if(end - at > i * MOVE_ROW, to + (ptrdiff_t)i * MOVE_ROW,
                                        vectors[i], policy_of(result));
            }
        }
    }

    /* One operand to several places. An access that is left out still takes its turn. */
    template <int width> DEV_INLINE void fan_out(int writes) const
    {
        if (width > 2 && end - begin <= 16 / width * MOVE_ROW)
            return fan_out_rows<16 / width>(writes);
        fan_out_rows<move_flight<width>>(writes);
    }

    /* A second result may be a relay slot, which peers are about to read. */
    DEV_INLINE uint64_t policy_of(int result) const
    {
        return result == 1 ? dev_policy(false) : writing;
    }

    template <int width, int count>
    DEV_INLINE void fold_load(fold_registers<width, 2> (&halves)[count], int operands, int at,
                              int left) const
    {
        DEV_UNROLL
        for (int operand = 0; operand < width; operand++) {
            const char *from = table[operand].from + (unsigned)at;
            const int wanted = operand < operands ? left : 0;
            DEV_UNROLL
            for (int i = operand; i < 8 * count; i += width) {
                const int row = i / width * MOVE_ROW;
                const dev_vector vector = dev_load_vector_if(wanted > row, from + row, reading);
                halves[i / 8].word[i % 8][0] = vector.low;
                halves[i / 8].word[i % 8][1] = vector.high;
            }
        }
    }

    template <int width>
    DEV_INLINE void fold_half(fold_registers<width, 2> &half, const folding &how, int writes,
                              int at, int left) const
    {
        if (width > 2 && __builtin_expect(how.operands < width, 0)) {
            DEV_UNROLL
            for (int i = 0; i < 8; i++) {
                if (i % width > width / 2 && i % width >= how.operands)
                    half.word[i][0] = half.word[i][1] = how.fold.identity;
            }
        }
        half.fold(how);
        DEV_LOOP
        for (int result = 0; result < writes; result++) {
            char *to = table[result].to + (unsigned)at;
            DEV_UNROLL
            for (int i = 0; i < 8; i += width) {
                const int row = i / width * MOVE_ROW;
                dev_store_vector_if(left > row, to + row, {half.word[i][0], half.word[i][1]},
                                    policy_of(result));
            }
        }
    }

    /* There are more than width / 2 operands, and at most width. */
    template <int width> DEV_INLINE void fold(const folding &how, int writes) const
    {
        constexpr int count = move_flight<width> / 8;
        DEV_LOOP
        for (int at = first(); at < end;) {
            fold_registers<width, 2> halves[count];
            fold_load(halves, how.operands, at, end - at);
            /* A loop, so that the arithmetic is compiled once for both halves. */
            DEV_LOOP
            for (int half = 0; half < count && at < end; half++, at += 8 / width * MOVE_ROW) {
                fold_half(halves[0], how, writes, at, end - at);
                halves[0] = halves[count - 1];
            }
        }
    }

    DEV_INLINE void fold_wide(const folding &how, int writes) const
    {
        DEV_LOOP
        for (int at = first(); at < end; at += MOVE_ROW)
            move_fold_part(table, writes, how, at, 16);
    }
};

#endif
