/* Operations that exist for both lane widths. simd.h includes this once for each, and
 * simd.pxi.in says what each one does. */

#define V JOIN(f, BITS, v)
#define UNSIGNED JOIN(u, BITS, v)
#define WORD JOIN(uint, BITS, _t)
#define LANES (VECTOR_BYTES * 8 / BITS)
#define OP(name) JOIN(name, _f, BITS)
#define X86(name) JOIN(INTRINSIC_PREFIX, name, INTRINSIC_SUFFIX)
#define EACH_LANE(expression)           \
    V result = {0};                     \
    for (int i = 0; i < LANES; i++)     \
        result[i] = expression;         \
    return result

/* Subtracting zero keeps a negative zero, and compiles to a plain broadcast. */
SIMD V OP(like)(V model, double value) { return (REAL)value - (V){0}; }

SIMD V OP(load)(V model, const char *from, ptrdiff_t count)
{
    V x;
    if (!__builtin_constant_p(count) || count != LANES)
        return (V)load_words(from, count * (BITS / 32));
    memcpy(&x, from, sizeof x);
    return x;
}

SIMD V OP(load_repeated)(V model, const char *from)
{
    WORD bits;
    memcpy(&bits, from, sizeof bits);
    return (V)(bits + (UNSIGNED){0});
}

SIMD void OP(store)(char *to, V x, ptrdiff_t count)
{
    if (__builtin_constant_p(count) && count == LANES)
        memcpy(to, &x, sizeof x);
    else if (__builtin_constant_p(count) && count == 1)
        *(REAL *)to = x[0];
    else
        store_words(to, (u32v)x, count * (BITS / 32));
}

#if IS_X86
SIMD V OP(larger)(V a, V b) { return X86(max)(a, b); }
SIMD V OP(smaller)(V a, V b) { return X86(min)(a, b); }
#else
SIMD V OP(larger)(V a, V b) { EACH_LANE(a[i] > b[i] ? a[i] : b[i]); }
SIMD V OP(smaller)(V a, V b) { EACH_LANE(a[i] < b[i] ? a[i] : b[i]); }
#endif

SIMD V OP(mul_add)(V a, V b, V c)
{
#if !HAS_FMA
    return a * b + c;
#elif IS_X86
    return X86(fmadd)(a, b, c);
#else
    EACH_LANE(BITS == 64 ? __builtin_fma(a[i], b[i], c[i]) : __builtin_fmaf(a[i], b[i], c[i]));
#endif
}

#undef V
#undef UNSIGNED
#undef WORD
#undef LANES
#undef OP
#undef X86
#undef EACH_LANE
#undef BITS
#undef REAL
#undef INTRINSIC_SUFFIX
