"""Kernels for whole vectors: running totals, random numbers, and NumPy's own linear algebra."""

cimport cython
from cpython.exc cimport PyErr_Clear, PyErr_Occurred
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy
from numpy cimport npy_intp

from nnvm._core.kernels.kernel cimport InnerLoop, Kernel, new_kernel
from nnvm._core.runtime.task cimport Fault


cdef extern from "<fenv.h>" nogil:
    int FE_INVALID
    int feclearexcept(int flags)
    int fetestexcept(int flags)

cdef extern from *:
    ctypedef unsigned long long uint128 "unsigned __int128"

ctypedef fused summed:
    float
    double
    int64_t


# A running total has the operands x (n) and result (n). Its core sizes are n and the item size.

cdef inline void _running_sum(summed* out, const char* x, npy_intp step, npy_intp n) noexcept nogil:
    cdef summed total = out[0]
    cdef npy_intp i
    for i in range(1, n):
        total += (<summed*>(x + i * step))[0]
        out[i] = total


@cython.final
cdef class _Accumulation:
    cdef Kernel combine
    cdef char summed_as


cdef void _accumulate(
    char** args, const npy_intp* sizes, const npy_intp* steps, void* how
) noexcept nogil:
    cdef npy_intp vector, rest = sizes[1] - 1
    cdef npy_intp[3] strides = [steps[3], steps[2], steps[3]]
    cdef char* operands[3]
    cdef char* x
    cdef char* out
    for vector in range(sizes[0]):
        x, out = args[0] + vector * steps[0], args[1] + vector * steps[1]
        memcpy(out, x, sizes[2])
        if (<_Accumulation>how).summed_as == c"d":
            _running_sum(<double*>out, x, steps[2], sizes[1])
        elif (<_Accumulation>how).summed_as == c"f":
            _running_sum(<float*>out, x, steps[2], sizes[1])
        elif (<_Accumulation>how).summed_as:
            _running_sum(<int64_t*>out, x, steps[2], sizes[1])
        elif rest:
            # As in NumPy, whose loops notice that the result runs one item ahead of an operand.
            operands[0], operands[1], operands[2] = out, x + steps[2], out + steps[3]
            (<_Accumulation>how).combine.function(
                operands, &rest, strides, (<_Accumulation>how).combine.data
            )


def accumulate_kernel(Kernel combine not None, dtype, npy_intp length, bint is_sum):
    """`combine` is a loop of NumPy's."""
    cdef _Accumulation how = _Accumulation()
    how.combine = combine
    if is_sum and dtype in ("f8", "f4", "i8"):
        how.summed_as = ord(dtype.char)
    return new_kernel(_accumulate, <void*>how, how).with_core((1, 1), (length, dtype.itemsize))


cdef inline void _philox(uint64_t* words, uint64_t key0, uint64_t key1) noexcept nogil:
    """Philox4x64-10 (Salmon and others, 2011), which turns a counter into four random words."""
    cdef uint128 low, high
    for _ in range(10):
        low = <uint128>words[0] * 0xD2E7470EE14C6C93ULL
        high = <uint128>words[2] * 0xCA5A826395121157ULL
        words[0] = <uint64_t>(high >> 64) ^ words[1] ^ key0
        words[2] = <uint64_t>(low >> 64) ^ words[3] ^ key1
        words[1], words[3] = <uint64_t>high, <uint64_t>low
        key0 += 0x9E3779B97F4A7C15ULL
        key1 += 0xBB67AE8584CAA73BULL


cdef void _draw_uniform(
    char** args, const npy_intp* sizes, const npy_intp* steps, void* data
) noexcept nogil:
    cdef uint64_t words[4]
    cdef uint64_t first_block
    cdef npy_intp vector, block, i
    cdef double* out
    for vector in range(sizes[0]):
        first_block = (<uint64_t*>(args[2] + vector * steps[2]))[0]
        out = <double*>(args[3] + vector * steps[3])
        for block in range((sizes[1] + 3) // 4):
            words[:] = [first_block + block + 1, 0, 0, 0]
            _philox(
                words, (<uint64_t*>(args[0] + vector * steps[0]))[0],
                (<uint64_t*>(args[1] + vector * steps[1]))[0],
            )
            for i in range(min(4, sizes[1] - 4 * block)):
                out[4 * block + i] = <int64_t>(words[i] >> 11) * (1.0 / 9007199254740992.0)


def uniform_kernel(npy_intp count):
    """`(seed, stream, first block)` to `count` numbers in [0, 1). A block is four numbers."""
    return new_kernel(_draw_uniform, NULL, None).with_core((0, 0, 0, 1), (count,))


@cython.final
cdef class _Watched:
    cdef Kernel kernel
    cdef object describe


cdef Kernel _reporting(InnerLoop call, Kernel kernel, describe):
    cdef _Watched watched = _Watched()
    watched.kernel, watched.describe = kernel, describe
    cdef Kernel wrapper = new_kernel(call, <void*>watched, watched)
    wrapper.reports, wrapper.results = True, kernel.results
    return wrapper


cdef void _call_watched(
    char** args, const npy_intp* sizes, const npy_intp* steps, void* watched
) noexcept nogil:
    feclearexcept(FE_INVALID)
    (<_Watched>watched).kernel.function(args + 1, sizes, steps + 1, (<_Watched>watched).kernel.data)
    if fetestexcept(FE_INVALID):
        (<Fault*>args[0])[0] = Fault(<void*>(<_Watched>watched).describe, 0, 0)


def reporting_invalid(Kernel kernel not None, describe):
    """NumPy's linear algebra tells of a failure by the floating-point flag "invalid"."""
    cdef Kernel wrapper = _reporting(_call_watched, kernel, describe)
    wrapper.may_raise = kernel.may_raise
    return wrapper


cdef void _call_with_thread_state(
    char** args, const npy_intp* sizes, const npy_intp* steps, void* watched
) noexcept nogil:
    with gil:
        with nogil:
            (<_Watched>watched).kernel.function(
                args + 1, sizes, steps + 1, (<_Watched>watched).kernel.data
            )
        if PyErr_Occurred():
            PyErr_Clear()
            (<Fault*>args[0])[0] = Fault(<void*>(<_Watched>watched).describe, 0, 0)


def on_any_thread(Kernel kernel not None, describe):
    """For a kernel that may leave a Python error, which a worker thread would lose."""
    cdef Kernel wrapper = _reporting(_call_with_thread_state, kernel, describe)
    wrapper.name = kernel.name
    return wrapper
