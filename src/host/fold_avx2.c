/* SPDX-License-Identifier: BSD-3-Clause */
/* Reductions in AVX2, with F16C's conversions. */
#include "config.h"

#include <immintrin.h>

#define FOLD_VECTOR_BYTES 32
#define FOLD_TARGET __attribute__((target("avx2,f16c")))
#include "host/fold_kernels.h"

FOLD_INLINE vec vec_widen_f16(vec halves, int part)
{
    const __m256i both = (__m256i)halves;
    return (vec)_mm256_cvtph_ps(part == 0 ? _mm256_castsi256_si128(both)
                                          : _mm256_extracti128_si256(both, 1));
}

FOLD_INLINE vec vec_narrow_f16(vec first, vec second)
{
    return (vec)_mm256_setr_m128i(_mm256_cvtps_ph((__m256)first, _MM_FROUND_TO_NEAREST_INT),
                                  _mm256_cvtps_ph((__m256)second, _MM_FROUND_TO_NEAREST_INT));
}

FOLD_INLINE vec_u64 vec_multiply_low(vec_u64 a, vec_u64 b)
{
    return (vec_u64)_mm256_mul_epu32((__m256i)a, (__m256i)b);
}

FOLD_INLINE vec vec_max(unsigned size, vec a, vec b)
{
    if (size == 1)
        return (vec)_mm256_max_epi8((__m256i)a, (__m256i)b);
    if (size == 2)
        return (vec)_mm256_max_epi16((__m256i)a, (__m256i)b);
    if (size == 4)
        return (vec)_mm256_max_epi32((__m256i)a, (__m256i)b);
    return vec_select_greater(size, a, b);
}

FOLD_INLINE void vec_stream(void *to, vec value)
{
    _mm256_stream_si256(to, (__m256i)value);
}

const struct fold_isa tutti_fold_avx2 = {KERNEL_TABLES, .gather = kernel_gather};
