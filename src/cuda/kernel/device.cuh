/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Everything that the kernels ask of a GPU: every access to global memory, every fence and every
 * rounding. The test driver replaces this one header to run the same kernels on the CPU.
 */
#ifndef TUTTI_CUDA_KERNEL_DEVICE_CUH
#define TUTTI_CUDA_KERNEL_DEVICE_CUH

#include "plan/element.h"

#define DEV_INLINE __device__ __forceinline__
#define DEV_OUTLINE __device__ __noinline__
#define DEV_UNROLL _Pragma("unroll")
#define DEV_LOOP _Pragma("unroll 1")
#define DEV_PRAGMA(words) _Pragma(#words)
#define DEV_UNROLL_BY(factor) DEV_PRAGMA(unroll(factor))
#define DEV_KERNEL(name, type) \
    extern "C" __global__ void __launch_bounds__(512, 1) name(const __grid_constant__ type args)

struct alignas(16) dev_vector {
    uint64_t low, high;
};

/* Hides a value from the compiler, which must work it out before this point and use it after. */
template <typename T> DEV_INLINE T dev_pin(T value)
{
    static_assert(sizeof(T) == sizeof(uint64_t), "it takes a word");
    asm volatile("" : "+l"(value));
    return value;
}

DEV_INLINE uint32_t dev_pin_half(uint32_t value)
{
    asm volatile("" : "+r"(value));
    return value;
}

/*
 * Keeps the compiler from mixing the accesses before and after. A wait for one of those that follow
 * could otherwise land between two loads, and then waits for the first of them too.
 */
DEV_INLINE void dev_keep_apart()
{
    __syncwarp(__activemask());
}

/* Where a thread is. Grids and blocks have one dimension. */

DEV_INLINE unsigned dev_thread()
{
    return threadIdx.x;
}

DEV_INLINE unsigned dev_threads()
{
    return blockDim.x;
}

DEV_INLINE unsigned dev_block()
{
    return blockIdx.x;
}

DEV_INLINE unsigned dev_blocks()
{
    return gridDim.x;
}

/* The block's dynamic shared memory. */
DEV_INLINE char *dev_shared()
{
    extern __shared__ dev_vector shared[];
    return reinterpret_cast<char *>(shared);
}

/*
 * A barrier among the threads that share a value of dev_thread() / size, which all reach it at the
 * same place. ORs their votes. Unless it is aligned, a warp whose threads have waited apart may
 * stay apart, and then goes through every copy twice.
 */
template <unsigned size> DEV_INLINE bool dev_team_sync(bool vote)
{
    unsigned any;
    __syncwarp();
    asm volatile("{ .reg .pred p, q; setp.ne.u32 p, %3, 0;"
                 "barrier.red.or.aligned.pred q, %1, %2, p; selp.u32 %0, 1, 0, q; }"
                 : "=r"(any)
                 : "r"(threadIdx.x / size), "n"(size), "r"((unsigned)vote)
                 : "memory");
    return any;
}

/* Ordinary accesses, aligned to their size. */

template <typename T> DEV_INLINE T dev_load(const void *from)
{
    __builtin_assume(__isGlobal(from));
    return *static_cast<const T *>(from);
}

template <typename T> DEV_INLINE void dev_store(void *to, T value)
{
    __builtin_assume(__isGlobal(to));
    *static_cast<T *>(to) = value;
}

/*
 * The accesses that end in _if are predicated, which costs no branch. A load not made gives 0.
 * Some take any number for true, since making a bool of a mask's bit costs two instructions.
 */

DEV_INLINE uint64_t dev_load_word_if(unsigned wanted, const void *from)
{
    uint64_t value = 0;
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.u64 %0, [%1]; }"
                 : "+l"(value)
                 : "l"(from), "r"((unsigned)wanted)
                 : "memory");
    return value;
}

DEV_INLINE void dev_store_word_if(unsigned wanted, void *to, uint64_t value)
{
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p st.global.u64 [%0], %1; }"
                 :
                 : "l"(to), "l"(value), "r"((unsigned)wanted)
                 : "memory");
}

#define DEV_PART_IF(instruction) "{ .reg .pred p; setp.ne.u32 p, %2, 0; @p " instruction "; }"

/* One, two or four bytes. */
template <int size> DEV_INLINE uint32_t dev_load_part_if(bool wanted, const void *from)
{
    uint32_t value = 0;
    asm volatile(DEV_PART_IF("ld.global.u%3 %0, [%1]")
                 : "+r"(value)
                 : "l"(from), "r"((unsigned)wanted), "n"(8 * size)
                 : "memory");
    return value;
}

template <int size> DEV_INLINE void dev_store_part_if(bool wanted, void *to, uint32_t value)
{
    asm volatile(DEV_PART_IF("st.global.u%3 [%1], %0")
                 :
                 : "r"(value), "l"(to), "r"((unsigned)wanted), "n"(8 * size)
                 : "memory");
}

/* How the L2 cache should treat a line: as usual, or as one that nobody will need again. */
DEV_INLINE uint64_t dev_policy(bool once)
{
    uint64_t usual = 0;
    uint64_t first = 0;
#if __CUDA_ARCH__ >= 800
    asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(usual));
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(first));
#endif
    return once ? first : usual;
}

#if __CUDA_ARCH__ >= 800
#define DEV_POLICY(operation, operands, policy) \
    operation ".global.L1::no_allocate.L2::cache_hint.v2.u64 " operands ", " policy
#else
#define DEV_POLICY(operation, operands, policy) operation ".global.cg.v2.u64 " operands
#endif

DEV_INLINE dev_vector dev_load_vector_if(bool wanted, const void *from, uint64_t policy)
{
    dev_vector value = {0, 0};
    asm volatile(
        "{ .reg .pred p; setp.ne.u32 p, %3, 0;" DEV_POLICY("@p ld", "{%0, %1}, [%2]", "%4") "; }"
        : "+l"(value.low), "+l"(value.high)
        : "l"(from), "r"((unsigned)wanted), "l"(policy)
        : "memory");
    return value;
}

DEV_INLINE void dev_store_vector_if(bool wanted, void *to, dev_vector value, uint64_t policy)
{
    asm volatile(
        "{ .reg .pred p; setp.ne.u32 p, %3, 0;" DEV_POLICY("@p st", "[%2], {%0, %1}", "%4") "; }"
        :
        : "l"(value.low), "l"(value.high), "l"(to), "r"((unsigned)wanted), "l"(policy)
        : "memory");
}

/* Relaxed accesses at system scope. A pair is two separate words: only each word is atomic. */

DEV_INLINE uint64_t dev_peek(const uint64_t *from)
{
    uint64_t value;
    asm volatile("ld.relaxed.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(from) : "memory");
    return value;
}

DEV_INLINE void dev_poke(uint64_t *to, uint64_t value)
{
    asm volatile("st.relaxed.sys.global.u64 [%0], %1;" : : "l"(to), "l"(value) : "memory");
}

/* A load not made leaves the value as it is. */
DEV_INLINE void dev_peek_pair_into(unsigned wanted, const dev_vector *from, dev_vector &value)
{
    asm volatile(
        "{ .reg .pred p; setp.ne.u32 p, %3, 0; @p ld.relaxed.sys.global.v2.u64 {%0, %1}, [%2]; }"
        : "+l"(value.low), "+l"(value.high)
        : "l"(from), "r"((unsigned)wanted)
        : "memory");
}

DEV_INLINE dev_vector dev_peek_pair_if(bool wanted, const dev_vector *from)
{
    dev_vector value = {0, 0};
    dev_peek_pair_into(wanted, from, value);
    return value;
}

DEV_INLINE void dev_poke_pair_if(unsigned wanted, dev_vector *to, dev_vector value)
{
    asm volatile(
        "{ .reg .pred p; setp.ne.u32 p, %3, 0; @p st.relaxed.sys.global.v2.u64 [%0], {%1, %2}; }"
        :
        : "l"(to), "l"(value.low), "l"(value.high), "r"((unsigned)wanted)
        : "memory");
}

/* Ordering, at system scope: GPU scope covers neither a peer GPU nor the host. */

DEV_INLINE uint64_t dev_acquire(const uint64_t *from)
{
    uint64_t value;
    asm volatile("ld.acquire.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(from) : "memory");
    return value;
}

DEV_INLINE void dev_release(uint64_t *to, uint64_t value)
{
    asm volatile("st.release.sys.global.u64 [%0], %1;" : : "l"(to), "l"(value) : "memory");
}

/* Sequentially consistent: also orders an earlier store before a later load. */
DEV_INLINE void dev_fence()
{
    asm volatile("fence.sc.sys;" : : : "memory");
}

/* Atomics, for this GPU's own memory only. */

/* Sets a word, and returns whether it was still zero. */
DEV_INLINE bool dev_claim(uint64_t *word)
{
    return atomicExch(reinterpret_cast<unsigned long long *>(word), 1) == 0;
}

/* Adds one, with release ordering among this GPU's threads. */
DEV_INLINE void dev_count(uint64_t *counter)
{
    asm volatile("red.release.gpu.global.add.u64 [%0], 1;" : : "l"(counter) : "memory");
}

/* Time and control. */

DEV_INLINE uint64_t dev_nanoseconds()
{
    uint64_t now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

/* Polls between looks at the host's memory: about a millisecond. */
enum {
    DEV_POLLS = 2048
};

/* Stands in every polling loop. The hardware needs no help to run other threads. */
DEV_INLINE void dev_relax()
{
}

DEV_INLINE void dev_nap(unsigned nanoseconds)
{
    __nanosleep(nanoseconds);
}

/* Fails the stream, and with it the context. */
DEV_INLINE void dev_trap()
{
    __trap();
}

/* With a programmatic launch, waits until the stream's earlier work is complete and visible. */
DEV_INLINE void dev_await_stream()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" : : : "memory");
#endif
}

/* Lets a programmatic launch that follows be placed now. It still waits for this kernel's end. */
DEV_INLINE void dev_admit_next()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/*
 * Arithmetic: round to nearest even, never contracted, subnormals kept. dev_min prefers a number
 * to a NaN, and -0 to +0. An fp32 result that is a NaN is 0x7fffffff.
 */

DEV_INLINE float dev_add(float a, float b)
{
    return __fadd_rn(a, b);
}

DEV_INLINE double dev_add(double a, double b)
{
    return __dadd_rn(a, b);
}

DEV_INLINE float dev_multiply(float a, float b)
{
    return __fmul_rn(a, b);
}

DEV_INLINE double dev_multiply(double a, double b)
{
    return __dmul_rn(a, b);
}

DEV_INLINE float dev_min(float a, float b)
{
    return fminf(a, b);
}

DEV_INLINE double dev_min(double a, double b)
{
    return fmin(a, b);
}

/* Two 8- or 16-bit floats at once, the first in the low bits. As tutti_minifloat_widen(). */
template <tutti_type type> DEV_INLINE void dev_widen_pair(uint32_t pair, float &a, float &b)
{
    if (type == TUTTI_BF16) {
        a = __uint_as_float(pair << 16);
        b = __uint_as_float(pair & 0xffff0000);
        return;
    }
    if (type == TUTTI_E4M3) {
#if __CUDA_ARCH__ >= 900
        asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"((uint16_t)pair));
#else
        a = tutti_minifloat_widen(type, pair & 0xff);
        b = tutti_minifloat_widen(type, pair >> 8 & 0xff);
        return;
#endif
    }
    if (type == TUTTI_E5M2)
        pair = __byte_perm(pair, 0, 0x1404);
    asm("{ .reg .b16 a, b; mov.b32 {a, b}, %2; cvt.f32.f16 %0, a; cvt.f32.f16 %1, b; }"
        : "=f"(a), "=f"(b)
        : "r"(pair));
}

/* Kept out of line, as it is long where the hardware has no such conversion. */
template <tutti_type type> DEV_OUTLINE uint32_t dev_narrow_pair_slowly(float a, float b)
{
    return tutti_minifloat_narrow(type, a) | tutti_minifloat_narrow(type, b)
                                                 << 8 * tutti_type_size(type);
}

/* As tutti_minifloat_narrow(). */
template <tutti_type type> DEV_INLINE uint32_t dev_narrow_pair(float a, float b)
{
    uint32_t pair;
    if (type == TUTTI_F16) {
        asm("{ .reg .b16 a, b; cvt.rn.f16.f32 a, %1; cvt.rn.f16.f32 b, %2; mov.b32 %0, {a, b}; }"
            : "=r"(pair)
            : "f"(a), "f"(b));
        return pair;
    }
#if __CUDA_ARCH__ >= 800
    if (type == TUTTI_BF16) {
        asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(a), "f"(b));
        return pair;
    }
#endif
#if __CUDA_ARCH__ >= 900
    uint16_t bytes;
    if (type == TUTTI_E4M3)
        asm("cvt.rn.satfinite.e4m3x2.f32 %0, %2, %1;" : "=h"(bytes) : "f"(a), "f"(b));
    else
        asm("cvt.rn.satfinite.e5m2x2.f32 %0, %2, %1;" : "=h"(bytes) : "f"(a), "f"(b));
    return bytes;
#else
    return dev_narrow_pair_slowly<type>(a, b);
#endif
}

#endif
