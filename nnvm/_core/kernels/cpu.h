/* How many of baseline, avx2 and avx512 can run here. */
#pragma once

#if defined(__x86_64__)
#include <cpuid.h>

static inline int has_all(unsigned found, unsigned wanted) { return (found & wanted) == wanted; }

static inline int usable_levels(void)
{
    const unsigned ymm_state = 0x06, zmm_state = 0xe6;
    unsigned eax, ebx, ecx, edx, saved_state;

    /* -march=x86-64-v3 lets the compiler use every one of these, not AVX2 alone. */
    if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx)
        || !has_all(ecx, bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT
                         | bit_CMPXCHG16B | bit_MOVBE | bit_F16C | bit_FMA | bit_AVX
                         | bit_XSAVE | bit_OSXSAVE))
        return 1;
    if (!__get_cpuid(0x80000001, &eax, &ebx, &ecx, &edx) || !has_all(ecx, bit_LAHF_LM | bit_LZCNT))
        return 1;
    if (!__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx)
        || !has_all(ebx, bit_AVX2 | bit_BMI | bit_BMI2))
        return 1;

    /* The operating system must also save the wide registers when it switches threads. */
    __asm__ volatile("xgetbv" : "=a"(saved_state), "=d"(edx) : "c"(0));
    if (!has_all(saved_state, ymm_state))
        return 1;
    if (!has_all(saved_state, zmm_state)
        || !has_all(ebx, bit_AVX512F | bit_AVX512CD | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL))
        return 2;
    return 3;
}
#else
static inline int usable_levels(void) { return 1; }
#endif
