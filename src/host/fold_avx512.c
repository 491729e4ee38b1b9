/* SPDX-License-Identifier: BSD-3-Clause */
/* Reductions in AVX-512. AVX2 takes the remainder, so a short call wakes no 512-bit unit. */
#include "config.h"

#include <immintrin.h>

#define FOLD_VECTOR_BYTES 64
#define FOLD_TARGET __attribute__((target("avx512f,avx512bw,avx512dq")))
#include "host/fold_kernels.h"

FOLD_INLINE vec vec_widen_f16(vec halves, int part)
{
    const __m512i both = (__m512i)halves;
    return (vec)_mm512_cvtph_ps(part == 0 ? _mm512_castsi512_si256(both)
                                          : _mm512_extracti64x4_epi64(both, 1));
}

FOLD_INLINE vec vec_narrow_f16(vec first, vec second)
{
    const __m256i low = _mm512_cvtps_ph((__m512)first, _MM_FROUND_TO_NEAREST_INT);
    const __m256i high = _mm512_cvtps_ph((__m512)second, _MM_FROUND_TO_NEAREST_INT);
    return (vec)_mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1);
}

FOLD_INLINE vec_u64 vec_multiply_low(vec_u64 a, vec_u64 b)
{
    return (vec_u64)_mm512_mul_epu32((__m512i)a, (__m512i)b);
}

FOLD_INLINE vec vec_max(unsigned size, vec a, vec b)
{
    if (size == 1)
        return (vec)_mm512_max_epi8((__m512i)a, (__m512i)b);
    if (size == 2)
        return (vec)_mm512_max_epi16((__m512i)a, (__m512i)b);
    if (size == 4)
        return (vec)_mm512_max_epi32((__m512i)a, (__m512i)b);
    return (vec)_mm512_max_epi64((__m512i)a, (__m512i)b);
}

FOLD_INLINE void vec_stream(void *to, vec value)
{
    _mm512_stream_si512(to, (__m512i)value);
}

const struct fold_isa tutti_fold_avx512 = {KERNEL_TABLES, .narrower = &tutti_fold_avx2};
