/* SPDX-License-Identifier: BSD-3-Clause */
/* Words of up to eight bytes at any address. No byte outside them is touched. */
#ifndef TUTTI_CUDA_KERNEL_WORD_CUH
#define TUTTI_CUDA_KERNEL_WORD_CUH

#include "cuda/kernel/device.cuh"

template <int count> struct words {
    uint64_t of[count];
};

/* Word i is at (i ^ twist) * stride + at in a buffer of size bytes, if bit i of mask is set. */
struct word_places {
    unsigned mask;
    int twist;
    int stride;
    int at;
    int size;
    int most; /* bytes of each word */

    DEV_INLINE int place(int i) const
    {
        return (i ^ twist) * stride + at;
    }

    /* Nonzero if word i, which is whole or absent, is there. */
    DEV_INLINE unsigned has(int i, bool clips) const
    {
        return !clips || place(i) < size ? mask & 1U << i : 0;
    }

    DEV_INLINE int bytes(int i) const
    {
        const int left = size - place(i);
        return mask >> i & 1 ? (left < most ? left : most) : 0;
    }
};

/* A loop, so that the code is short. All but the first byte of a word come from the L1 cache. */
template <int count>
static DEV_OUTLINE words<count> words_load_ragged(const char *from, word_places places)
{
    words<count> loaded = {};
    DEV_LOOP
    for (int byte = 0; byte < places.most; byte++) {
        DEV_UNROLL
        for (int i = 0; i < count; i++) {
            const uint8_t value =
                dev_load_byte_if(byte < places.bytes(i), from + places.place(i) + byte);
            loaded.of[i] |= (uint64_t)value << 8 * byte;
        }
    }
    return loaded;
}

template <int count>
static DEV_OUTLINE void words_store_ragged(char *to, word_places places, words<count> stored)
{
    DEV_LOOP
    for (int byte = 0; byte < places.most; byte++) {
        DEV_UNROLL
        for (int i = 0; i < count; i++) {
            if (byte < places.bytes(i))
                dev_store<uint8_t>(to + places.place(i) + byte,
                                   (uint8_t)(stored.of[i] >> 8 * byte));
        }
    }
}

/* Tidy words are aligned, and whole or, if the buffer clips them, absent. Absent ones load as 0. */
template <int count>
DEV_INLINE words<count> words_load(const char *from, word_places places, bool tidy, bool clips)
{
    word_places whole = places;
    words<count> loaded;
    whole.mask = tidy ? places.mask : 0;
    DEV_UNROLL
    for (int i = 0; i < count; i++)
        loaded.of[i] = dev_load_word_if(whole.has(i, clips), from + (unsigned)places.place(i));
    return __builtin_expect(tidy, 1) ? loaded : dev_pin(words_load_ragged<count>)(from, places);
}

template <int count>
DEV_INLINE void words_store(char *to, word_places places, bool tidy, bool clips,
                            const words<count> &stored)
{
    word_places whole = places;
    whole.mask = tidy ? places.mask : 0;
    DEV_UNROLL
    for (int i = 0; i < count; i++)
        dev_store_word_if(whole.has(i, clips), to + (unsigned)places.place(i), stored.of[i]);
    if (__builtin_expect(!tidy, 0))
        dev_pin(words_store_ragged<count>)(to, places, stored);
}

#endif
