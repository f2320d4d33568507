/* Every call to the operating system. Where one is missing, its feature is simply off. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <time.h>

#ifdef _WIN32
#include <windows.h>
static inline void nnvm_yield(void) { SwitchToThread(); }
static inline int64_t nnvm_now(void) {
    LARGE_INTEGER ticks, rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    return (int64_t)(ticks.QuadPart * (1e9 / rate.QuadPart));
}
#else
#include <sched.h>
static inline void nnvm_yield(void) { sched_yield(); }
static inline int64_t nnvm_now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}
#endif

/* How this thread rounds, and whether it takes subnormal numbers for zeros. The default is 0. */
#if defined(__x86_64__)
#define NNVM_MODE_BITS 0xE040u
static inline uint32_t nnvm_float_mode(void) { return __builtin_ia32_stmxcsr() & NNVM_MODE_BITS; }
static inline void nnvm_set_float_mode(uint32_t mode) {
    __builtin_ia32_ldmxcsr((__builtin_ia32_stmxcsr() & ~NNVM_MODE_BITS) | mode);
}
#elif defined(__aarch64__)
static inline uint32_t nnvm_float_mode(void) {
    uint64_t control;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    return (uint32_t)control;
}
static inline void nnvm_set_float_mode(uint32_t mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"((uint64_t)mode));
}
#else
static inline uint32_t nnvm_float_mode(void) { return 0; }
static inline void nnvm_set_float_mode(uint32_t mode) {}
#endif

#ifdef __linux__
#include <sys/mman.h>

/* A copy of the code in pages that are first writable and then executable, or NULL. */
static inline void *nnvm_map_code(const char *code, size_t size) {
    char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return NULL;
    memcpy(pages, code, size);
    if (mprotect(pages, size, PROT_READ | PROT_EXEC) != 0) {
        munmap(pages, size);
        return NULL;
    }
    __builtin___clear_cache(pages, pages + size);
    return pages;
}

static inline void nnvm_unmap_code(void *pages, size_t size) { munmap(pages, size); }

static inline void nnvm_advise_huge_pages(void *start, size_t size) {
    size_t skipped = -(uintptr_t)start % 4096;
    madvise((char *)start + skipped, size - skipped, MADV_HUGEPAGE);
}
#else
static inline void *nnvm_map_code(const char *code, size_t size) { return NULL; }
static inline void nnvm_unmap_code(void *pages, size_t size) {}
static inline void nnvm_advise_huge_pages(void *start, size_t size) {}
#endif
