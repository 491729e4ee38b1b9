/* SPDX-License-Identifier: BSD-3-Clause */
/* A team copies between any two addresses, in aligned vectors. No byte outside them is touched. */
#ifndef TUTTI_CUDA_KERNEL_RAGGED_CUH
#define TUTTI_CUDA_KERNEL_RAGGED_CUH

#include "cuda/kernel/abi.h"
#include "cuda/kernel/device.cuh"

enum {
    RAGGED_TILE = 8 * 16 * TUTTI_WARP /* bytes that one warp realigns at a time */
};

/* The four bytes that start so many words and bits into a pair of vectors. */
DEV_INLINE uint64_t ragged_pick(const dev_vector (&pair)[2], int word, unsigned bits)
{
    uint32_t words[8];
    memcpy(words, pair, sizeof(words));
    return (uint32_t)(((uint64_t)words[word + 1] << 32 | words[word]) >> bits % 32);
}

/* One warp's share of a move's middle: whole vectors at both ends, and none outside. */
struct ragged_tile {
    const char *from;
    char *to;
    unsigned bytes;
    /* The rows start at the destination's lines. What that leaves out of the first comes last. */
    int first = 16 * (int)(dev_thread() % TUTTI_WARP) - (int)((uint64_t)to % TUTTI_L2_LINE);
    dev_vector pairs[8][2] = {};

    /* Of this thread's vector in a row, from first. */
    DEV_INLINE ptrdiff_t offset(int row) const
    {
        return row ? row * 16 * TUTTI_WARP : first < 0 ? RAGGED_TILE : 0;
    }

    DEV_INLINE bool has(int row) const
    {
        return (int)offset(row) < (int)bytes - first;
    }

    template <int word> DEV_INLINE void store(unsigned skew) const
    {
        const unsigned bits = dev_pin_half(8 * skew);
        char *target = dev_pin(to + first);
        DEV_UNROLL
        for (int row = 0; row < 8; row++) {
            const auto pick = [&](int i) { return ragged_pick(pairs[row], word + i, bits); };
            dev_store_vector_if(has(row), target + offset(row),
                                {pick(0) | pick(1) << 32, pick(2) | pick(3) << 32},
                                dev_policy(false));
        }
    }

    DEV_INLINE void copy()
    {
        const unsigned skew = (uint64_t)from % 16;
        const char *source = dev_pin(from - skew + first);
        DEV_UNROLL
        for (int row = 0; row < 8; row++) {
            pairs[row][0] = dev_load_vector_if(has(row), source + offset(row), dev_policy(false));
            pairs[row][1] =
                dev_load_vector_if(has(row) && skew, source + offset(row) + 16, dev_policy(false));
        }
        /* Choosing each word as it is stored would take as long as the copy. */
        if (skew < 8)
            return skew < 4 ? store<0>(skew) : store<1>(skew);
        return skew < 12 ? store<2>(skew) : store<3>(skew);
    }
};

/* A move's middle starts where its destination is aligned, and stays clear of the source's ends. */
struct ragged_parts {
    unsigned head;
    unsigned middle;

    DEV_INLINE explicit ragged_parts(const tutti_gpu_move &move)
    {
        const unsigned margin = (uint64_t)(move.from - move.to) % 16 ? 16 : 0;
        head = tutti_min(move.bytes, (0 - (uint64_t)move.to) % 16 + margin);
        middle = tutti_round_down(tutti_excess(move.bytes - head, margin), 16);
    }
};

static DEV_OUTLINE void ragged_copy(const tutti_gpu_move *table, int count)
{
    const unsigned warps = TUTTI_TEAM / TUTTI_WARP;
    const unsigned thread = dev_thread() % TUTTI_WARP;
    unsigned turn = dev_thread() % TUTTI_TEAM / TUTTI_WARP;
    DEV_LOOP
    for (int i = 0; i < count; i++, turn += warps - 1) {
        const tutti_gpu_move move = table[i];
        const ragged_parts parts(move);
        /* Head and tail are each under 32 bytes. Their loads are in flight beside the tiles'. */
        const unsigned tail = parts.head + parts.middle + thread;
        const bool heads = turn % warps == 0 && thread < parts.head;
        const bool tails = turn % warps == 0 && tail < move.bytes;
        const uint8_t head_byte = heads ? dev_load<uint8_t>(move.from + thread) : 0;
        const uint8_t tail_byte = tails ? dev_load<uint8_t>(move.from + tail) : 0;
        DEV_LOOP
        for (unsigned at = turn % warps * RAGGED_TILE; at < parts.middle; at += warps * RAGGED_TILE)
            ragged_tile{move.from + parts.head + at, move.to + parts.head + at, parts.middle - at}
                .copy();
        if (heads)
            dev_store<uint8_t>(move.to + thread, head_byte);
        if (tails)
            dev_store<uint8_t>(move.to + tail, tail_byte);
    }
}

#endif
