/* SPDX-License-Identifier: BSD-3-Clause */
/* Marks a function that both the C library and the kernels compile. */
#ifndef TUTTI_UTIL_INLINE_H
#define TUTTI_UTIL_INLINE_H

#ifdef __CUDACC__
#define TUTTI_INLINE static __host__ __device__ __forceinline__
#else
#define TUTTI_INLINE static inline __attribute__((always_inline, unused))
#endif

#endif
