/* Vector types of the level being compiled, and the operations on them that Cython cannot spell.
 * The types are GCC and Clang vectors, so + - * / work on them as they are. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif

#define IS_AVX512 (VECTOR_BYTES == 64)
#define IS_AVX2 (VECTOR_BYTES == 32)

#if defined(__x86_64__)
#include <immintrin.h>
#define IS_X86 1
#else
#define IS_X86 0
#endif

#if defined(__FMA__) || defined(__aarch64__) || defined(__FP_FAST_FMA)
#define HAS_FMA 1
#else
#define HAS_FMA 0
#endif

#define SIMD static inline __attribute__((always_inline))
#define VECTOR_OF(type, bytes) type __attribute__((vector_size(bytes)))
#define JOIN_NOW(a, b, c) a##b##c
#define JOIN(a, b, c) JOIN_NOW(a, b, c)

typedef VECTOR_OF(double, VECTOR_BYTES) f64v;
typedef VECTOR_OF(float, VECTOR_BYTES) f32v;
typedef VECTOR_OF(uint64_t, VECTOR_BYTES) u64v;
typedef VECTOR_OF(uint32_t, VECTOR_BYTES) u32v;
typedef VECTOR_OF(int32_t, VECTOR_BYTES) i32v;

#if IS_AVX512
#define INTRINSIC_PREFIX _mm512_
#elif IS_AVX2
#define INTRINSIC_PREFIX _mm256_
#else
#define INTRINSIC_PREFIX _mm_
#endif

/* The first `count` 4-byte words of a vector, touching no memory beyond them. */
#if IS_AVX512
SIMD u32v load_words(const char *from, ptrdiff_t count)
{
    return (u32v)_mm512_maskz_loadu_epi32(_bzhi_u32(-1, count), from);
}

SIMD void store_words(char *to, u32v words, ptrdiff_t count)
{
    _mm512_mask_storeu_epi32(to, _bzhi_u32(-1, count), (__m512i)words);
}
#elif IS_AVX2
SIMD __m256i first_words(int count) { return (__m256i)((i32v){0, 1, 2, 3, 4, 5, 6, 7} < count); }

SIMD u32v load_words(const char *from, ptrdiff_t count)
{
    if (__builtin_constant_p(count) && count == 4)
        return (u32v)_mm256_zextsi128_si256(_mm_loadu_si128((const __m128i *)from));
    return (u32v)_mm256_maskload_epi32((const int *)from, first_words(count));
}

SIMD void store_words(char *to, u32v words, ptrdiff_t count)
{
    if (__builtin_constant_p(count) && count == 4)
        memcpy(to, &words, 16);
    else
        _mm256_maskstore_epi32((int *)to, first_words(count), (__m256i)words);
}
#else
SIMD u32v load_words(const char *from, ptrdiff_t count)
{
    uint32_t words[4] = {0};
    for (int i = 0; i < 4; i++)
        if (i < count)
            memcpy(&words[i], from + 4 * i, 4);
    return (u32v){words[0], words[1], words[2], words[3]};
}

SIMD void store_words(char *to, u32v words, ptrdiff_t count)
{
    for (int i = 0; i < 4; i++) {
        uint32_t word = words[i];
        if (i < count)
            memcpy(to + 4 * i, &word, 4);
    }
}
#endif

#define BITS 64
#define REAL double
#define INTRINSIC_SUFFIX _pd
#include "simd_lanes.h"

#define BITS 32
#define REAL float
#define INTRINSIC_SUFFIX _ps
#include "simd_lanes.h"
