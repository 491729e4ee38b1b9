/* SPDX-License-Identifier: BSD-3-Clause */
/* Words of up to eight bytes at any address. No byte outside them is touched. */
#ifndef TUTTI_CUDA_KERNEL_WORD_CUH
#define TUTTI_CUDA_KERNEL_WORD_CUH

#include "cuda/kernel/device.cuh"

template <int count> struct words {
    uint64_t of[count];
};

/* The largest unit for addresses and sizes that have these bits. */
DEV_INLINE int word_unit(uint64_t bits)
{
    const unsigned low = (unsigned)bits | 8;
    return (int)(low & -low);
}

/* Word i is at (i ^ twist) * stride + at in a buffer of size bytes, if bit i of mask is set. */
struct word_places {
    unsigned mask;
    int twist;
    int stride;
    int at;
    int size;
    int most;     /* bytes of each word */
    int unit = 1; /* a power of two that divides every word's address and bytes */

    DEV_INLINE int place(int i) const
    {
        return (i ^ twist) * stride + at;
    }

    /* Nonzero if word i is tidy, and there. */
    DEV_INLINE unsigned has(int i, bool tidy, bool clips) const
    {
        return !clips || place(i) < size ? (tidy ? mask : 0) & 1U << i : 0;
    }

    DEV_INLINE int bytes(int i) const
    {
        const int left = size - place(i);
        return mask >> i & 1 ? (left < most ? left : most) : 0;
    }
};

/* A loop, so that the code is short. All but the first part of a word come from the L1 cache. */
template <int unit, int count>
DEV_INLINE words<count> words_load_parts(const char *from, const word_places &places)
{
    words<count> loaded = {};
    DEV_LOOP
    for (int byte = 0; byte < places.most; byte += unit) {
        DEV_UNROLL
        for (int i = 0; i < count; i++) {
            const uint32_t value = dev_load_part_if<unit>(
                byte < places.bytes(i), from + (unsigned)(places.place(i) + byte));
            loaded.of[i] |= (uint64_t)value << 8 * byte;
        }
    }
    return loaded;
}

template <int unit, int count>
DEV_INLINE void words_store_parts(char *to, const word_places &places, const words<count> &stored)
{
    DEV_LOOP
    for (int byte = 0; byte < places.most; byte += unit) {
        DEV_UNROLL
        for (int i = 0; i < count; i++)
            dev_store_part_if<unit>(byte < places.bytes(i), to + (unsigned)(places.place(i) + byte),
                                    (uint32_t)(stored.of[i] >> 8 * byte));
    }
}

template <int count>
static DEV_OUTLINE words<count> words_load_ragged(const char *from, word_places places)
{
    if (places.unit == 2)
        return words_load_parts<2, count>(from, places);
    return places.unit == 1 ? words_load_parts<1, count>(from, places)
                            : words_load_parts<4, count>(from, places);
}

template <int count>
static DEV_OUTLINE void words_store_ragged(char *to, word_places places, words<count> stored)
{
    if (places.unit == 2)
        words_store_parts<2>(to, places, stored);
    else if (places.unit == 1)
        words_store_parts<1>(to, places, stored);
    else
        words_store_parts<4>(to, places, stored);
}

/* Tidy words are aligned, and whole or, if the buffer clips them, absent. Absent ones load as 0. */
template <int count, int rows, typename finder>
DEV_INLINE void words_load(const char *from, words<count> (&loaded)[rows], bool tidy, bool clips,
                           finder places_of)
{
    DEV_UNROLL
    for (int n = 0; n < rows * count; n++) {
        const word_places places = places_of(n / count);
        loaded[n / count].of[n % count] = dev_load_word_if(
            places.has(n % count, tidy, clips), from + (unsigned)places.place(n % count));
    }
    if (__builtin_expect(tidy, 1))
        return;
    DEV_UNROLL
    for (int row = 0; row < rows; row++)
        loaded[row] = words_load_ragged<count>(from, places_of(row));
}

template <int count, int rows, typename finder>
DEV_INLINE void words_store(char *to, const words<count> (&stored)[rows], bool tidy, bool clips,
                            finder places_of)
{
    DEV_UNROLL
    for (int n = 0; n < rows * count; n++) {
        const word_places places = places_of(n / count);
        dev_store_word_if(places.has(n % count, tidy, clips),
                          to + (unsigned)places.place(n % count), stored[n / count].of[n % count]);
    }
    if (__builtin_expect(tidy, 1))
        return;
    DEV_UNROLL
    for (int row = 0; row < rows; row++)
        words_store_ragged<count>(to, places_of(row), stored[row]);
}

#endif
