/* SPDX-License-Identifier: BSD-3-Clause */
/* The CPU twin of src/cuda/kernel/device.cuh, which says what each of these means. */
#ifndef TUTTI_CUDA_KERNEL_DEVICE_CUH
#define TUTTI_CUDA_KERNEL_DEVICE_CUH

#include "machine.h"
#include "plan/element.h"

#define DEV_INLINE inline
#define DEV_OUTLINE __attribute__((noinline))
#define DEV_UNROLL
#define DEV_LOOP
#define DEV_UNROLL_BY(factor)
#define DEV_KERNEL(name, type)                                                                  \
    static_assert(sizeof(type) <= FAKE_PARAMETER_BYTES, "the parameter is too large");          \
    static void name(const type &args);                                                         \
    static void name##_run(const void *parameter)                                               \
    {                                                                                           \
        name(*static_cast<const type *>(parameter));                                            \
    }                                                                                           \
    static fake_kernel name##_entry = {#name, name##_run, sizeof(type), nullptr};               \
    [[maybe_unused]] static const bool name##_registered = fake_kernel_register(&name##_entry); \
    static void name(const type &args)

struct alignas(16) dev_vector {
    uint64_t low, high;
};

template <typename T> DEV_INLINE T dev_pin(T value)
{
    return value;
}

DEV_INLINE uint32_t dev_pin_half(uint32_t value)
{
    return value;
}

DEV_INLINE void dev_keep_apart()
{
}

DEV_INLINE unsigned dev_thread()
{
    return fake_here->thread;
}

DEV_INLINE unsigned dev_threads()
{
    return fake_here->threads;
}

DEV_INLINE unsigned dev_block()
{
    return fake_here->block;
}

DEV_INLINE unsigned dev_blocks()
{
    return fake_here->blocks;
}

DEV_INLINE char *dev_shared()
{
    return fake_here->shared;
}

template <unsigned size> DEV_INLINE bool dev_team_sync(bool vote)
{
    static_assert(size > 0 && size % 32 == 0, "a barrier counts whole warps");
    return fake_barrier(size, vote);
}

/* NOLINTNEXTLINE(bugprone-sizeof-expression): kernels do load pointers */
template <typename T> constexpr size_t dev_size = sizeof(T);

/* A GPU moves a larger type in pieces as wide as its alignment, and so does this. */
template <typename T> constexpr unsigned dev_piece = alignof(T) < 8 ? alignof(T) : 8;

template <typename T> DEV_INLINE T dev_load(const void *from)
{
    T value;
    char *bytes = reinterpret_cast<char *>(&value);
    for (size_t at = 0; at < dev_size<T>; at += alignof(T) < 16 ? dev_piece<T> : 16) {
        if constexpr (alignof(T) < 16) {
            const uint64_t piece = fake_load(static_cast<const char *>(from) + at, dev_piece<T>);
            memcpy(bytes + at, &piece, dev_piece<T>);
        } else {
            const fake_pair piece = fake_load_pair(static_cast<const char *>(from) + at);
            memcpy(bytes + at, &piece, sizeof(piece));
        }
    }
    return value;
}

template <typename T> DEV_INLINE void dev_store(void *to, T value)
{
    const char *bytes = reinterpret_cast<const char *>(&value);
    for (size_t at = 0; at < dev_size<T>; at += alignof(T) < 16 ? dev_piece<T> : 16) {
        fake_pair piece = {0, 0};
        if constexpr (alignof(T) < 16) {
            memcpy(&piece.low, bytes + at, dev_piece<T>);
            fake_store(static_cast<char *>(to) + at, dev_piece<T>, piece.low);
        } else {
            memcpy(&piece, bytes + at, sizeof(piece));
            fake_store_pair(static_cast<char *>(to) + at, piece);
        }
    }
}

DEV_INLINE uint64_t dev_load_word_if(unsigned wanted, const void *from)
{
    return wanted ? fake_load(from, sizeof(uint64_t)) : 0;
}

DEV_INLINE void dev_store_word_if(unsigned wanted, void *to, uint64_t value)
{
    if (wanted)
        fake_store(to, sizeof(value), value);
}

template <int size> DEV_INLINE uint32_t dev_load_part_if(bool wanted, const void *from)
{
    return wanted ? (uint32_t)fake_load(from, size) : 0;
}

template <int size> DEV_INLINE void dev_store_part_if(bool wanted, void *to, uint32_t value)
{
    if (wanted)
        fake_store(to, size, value & ~0U >> (32 - 8 * size));
}

DEV_INLINE uint64_t dev_policy(bool once)
{
    return once;
}

DEV_INLINE dev_vector dev_load_vector_if(bool wanted, const void *from, uint64_t /* policy */)
{
    const fake_pair value = wanted ? fake_load_pair(from) : fake_pair{0, 0};
    return {value.low, value.high};
}

DEV_INLINE void dev_store_vector_if(bool wanted, void *to, dev_vector value, uint64_t /* policy */)
{
    if (wanted)
        fake_store_pair(to, {value.low, value.high});
}

DEV_INLINE uint64_t dev_peek(const uint64_t *from)
{
    return fake_load(from, sizeof(*from));
}

DEV_INLINE void dev_poke(uint64_t *to, uint64_t value)
{
    fake_store(to, sizeof(*to), value);
}

DEV_INLINE dev_vector dev_peek_pair_if(bool wanted, const dev_vector *from)
{
    return dev_load_vector_if(wanted, from, 0);
}

DEV_INLINE void dev_peek_pair_into(unsigned wanted, const dev_vector *from, dev_vector &value)
{
    if (wanted)
        value = dev_peek_pair_if(true, from);
}

DEV_INLINE void dev_poke_pair_if(unsigned wanted, dev_vector *to, dev_vector value)
{
    if (wanted)
        fake_store_pair_torn(to, {value.low, value.high});
}

DEV_INLINE uint64_t dev_acquire(const uint64_t *from)
{
    return dev_peek(from);
}

DEV_INLINE void dev_release(uint64_t *to, uint64_t value)
{
    dev_poke(to, value);
}

DEV_INLINE void dev_fence()
{
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

DEV_INLINE bool dev_claim(uint64_t *word)
{
    return fake_update(word, 0, 1) == 0;
}

DEV_INLINE void dev_count(uint64_t *counter)
{
    fake_update(counter, UINT64_MAX, 1);
}

DEV_INLINE uint64_t dev_nanoseconds()
{
    return fake_nanoseconds();
}

/* A poll gives up the processor, which on a busy machine can take milliseconds. */
enum {
    DEV_POLLS = 32
};

DEV_INLINE void dev_relax()
{
    fake_yield();
}

DEV_INLINE void dev_nap(unsigned /* nanoseconds */)
{
    fake_yield();
}

DEV_INLINE void dev_trap()
{
    fake_trap();
}

/* A launch starts only when the stream's earlier work is complete, so these have nothing to do. */

DEV_INLINE void dev_admit_next()
{
}

DEV_INLINE void dev_await_stream()
{
}

DEV_INLINE float dev_canonical(float value)
{
    return __builtin_isnan(value) ? tutti_float_from_bits(0x7fffffff) : value;
}

template <typename T> DEV_INLINE T dev_lesser(T a, T b)
{
    return __builtin_isnan(b) || a < b || (a == b && __builtin_signbit(a)) ? a : b;
}

DEV_INLINE float dev_add(float a, float b)
{
    return dev_canonical(a + b);
}

DEV_INLINE double dev_add(double a, double b)
{
    return a + b;
}

DEV_INLINE float dev_multiply(float a, float b)
{
    return dev_canonical(a * b);
}

DEV_INLINE double dev_multiply(double a, double b)
{
    return a * b;
}

DEV_INLINE float dev_min(float a, float b)
{
    return dev_canonical(dev_lesser(a, b));
}

DEV_INLINE double dev_min(double a, double b)
{
    return dev_lesser(a, b);
}

/* The conversions are long, and out of line they keep the build short. */

template <tutti_type type> DEV_OUTLINE void dev_widen_pair(uint32_t pair, float &a, float &b)
{
    const unsigned bits = 8 * tutti_type_size(type);
    const uint32_t mask = (1U << bits) - 1;
    a = tutti_minifloat_widen(type, pair & mask);
    b = tutti_minifloat_widen(type, pair >> bits & mask);
}

template <tutti_type type> DEV_OUTLINE uint32_t dev_narrow_pair(float a, float b)
{
    const unsigned bits = 8 * tutti_type_size(type);
    return tutti_minifloat_narrow(type, a) | tutti_minifloat_narrow(type, b) << bits;
}

#endif
