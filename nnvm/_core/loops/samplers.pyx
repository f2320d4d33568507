"""Draws from NumPy's generators without Python, through the functions that NumPy offers to C."""

cimport cython
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport log, sqrt
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset
from numpy.random cimport bitgen_t

from nnvm._core.runtime.loop cimport Frame

import numpy as np


cdef struct Gauss:  # the second of a pair of normal draws, as a `RandomState` keeps it
    int is_kept
    double value

cdef struct Source:
    bitgen_t* bits
    Gauss* gauss
    uint64_t* state  # if it is a PCG64

cdef union Word:
    double real
    int64_t whole

cdef struct Request:
    Source* source
    Word* out
    int64_t count
    Word first
    Word second

ctypedef double (*Real0)(bitgen_t*) noexcept nogil
ctypedef double (*Real1)(bitgen_t*, double) noexcept nogil
ctypedef double (*Real2)(bitgen_t*, double, double) noexcept nogil
ctypedef int64_t (*Whole1)(bitgen_t*, double) noexcept nogil
ctypedef int64_t (*Binomial)(bitgen_t*, double, int64_t, void*) noexcept nogil
ctypedef void (*Bounded)(bitgen_t*, uint64_t, uint64_t, Py_ssize_t, bint, Word*) noexcept nogil


@cython.final
cdef class Stream:
    """A generator, for the length of one call. Other threads wait for it, if its lock allows.

    `gauss_offset` is where a `RandomState` keeps its spare normal draw.
    """

    cdef Source source
    cdef object generator, bits, lock

    def __cinit__(self, generator, bits, Py_ssize_t gauss_offset):
        self.generator, self.bits = generator, bits
        self.source.bits = <bitgen_t*>PyCapsule_GetPointer(bits.capsule, "BitGenerator")
        if type(bits) is np.random.PCG64:
            self.source.state = (<uint64_t**>self.source.bits.state)[0]
        self.source.gauss = <Gauss*>(<char*><void*>generator + gauss_offset)
        if hasattr(bits.lock, "_is_owned"):  # The call may draw in Python too.
            bits.lock.acquire()
            self.lock = bits.lock

    def __dealloc__(self):
        if self.lock is not None:
            self.lock.release()

    @property
    def address(self):
        return <size_t>&self.source

    def words(self):
        """For a PCG64: its state and its increment, as they lie in memory."""
        if <size_t>self.source.state - <size_t><void*>self.bits >= type(self.bits).__basicsize__:
            return []
        return [self.source.state[n] for n in range(4)]


@cython.final
cdef class Sampler:
    """`function` is the address of NumPy's, whose `signature` is one of those in `_callout`.

    One that `is_inlined` draws from a PCG64: uniformly, or normally with the ziggurat's `tables`.
    """

    def __cinit__(
        self, str name not None, str signature not None, size_t function, bint is_inlined=False
    ):
        self.name, self.callout, self.function = name, _callout(signature), <void*>function
        self.tables = _find_ziggurat(<Real0>self.function) if is_inlined and function else None
        self.is_inlined = is_inlined and (self.tables is not None or not function)

    def __repr__(self):
        return self.name


cdef struct Script:  # a generator that gives one chosen word, and then one that is accepted
    uint64_t word
    int calls


cdef uint64_t _scripted_word(void* script) noexcept nogil:
    (<Script*>script).calls += 1
    return (<Script*>script).word if (<Script*>script).calls == 1 else 2


cdef double _scripted_real(void* script) noexcept nogil:
    (<Script*>script).calls += 1
    return 0.5


cdef bint _is_accepted(Real0 normal, uint64_t word, double* draw) noexcept:
    cdef Script script = Script(word, 0)
    cdef bitgen_t bits
    memset(&bits, 0, sizeof(bits))
    bits.state, bits.next_uint64, bits.next_double = &script, _scripted_word, _scripted_real
    draw[0] = normal(&bits)
    return script.calls == 1


cdef object _find_ziggurat(Real0 normal):
    """The width of each layer and then its limit, from what NumPy's function makes of words.

    None if it does not work as `pcg.normal_of` does.
    """
    tables = np.zeros(2 * LAYERS)
    cdef double[::1] widths = tables
    cdef uint64_t[::1] limits = tables[LAYERS:].view(np.uint64)
    cdef uint64_t layer, low, high, size
    cdef double draw
    for layer in range(LAYERS):
        low, high = 0, <uint64_t>1 << 52
        while low < high:
            size = (low + high) // 2
            low, high = (size + 1, high) if _is_accepted(normal, size << 9 | layer, &draw) else (
                low, size
            )
        if low > 1:
            _is_accepted(normal, 1 << 9 | layer, &widths[layer])
            limits[layer], size = low, low - 1
            if not _is_accepted(normal, <uint64_t>7 << 61 | size << 9 | 256 | layer, &draw):
                return None
            if draw != -(size * widths[layer]):
                return None
    return tables


cdef size_t _callout(str signature) except 0:
    return {
        "uniform": <size_t>_uniform,
        "real()": <size_t>_real0,
        "real(real)": <size_t>_real1,
        "real(real, real)": <size_t>_real2,
        "whole(real)": <size_t>_whole1,
        "binomial": <size_t>_binomial,
        "bounded": <size_t>_bounded,
        "masked": <size_t>_masked,
        "legacy normal": <size_t>_legacy_normal,
        "legacy exponential": <size_t>_legacy_exponential,
    }[signature]


cdef inline double _next(bitgen_t* bits) noexcept nogil:
    return bits.next_double(bits.state)


cdef bint _uniform(void* sampler, Request* request, Frame* frame) noexcept nogil:
    cdef int64_t n
    for n in range(request.count):
        request.out[n].real = _next(request.source.bits)
    return False


cdef bint _real0(void* sampler, Request* request, Frame* frame) noexcept nogil:
    cdef int64_t n
    for n in range(request.count):
        request.out[n].real = (<Real0>(<Sampler>sampler).function)(request.source.bits)
    return False


cdef bint _real1(void* sampler, Request* request, Frame* frame) noexcept nogil:
    cdef Real1 draw = <Real1>(<Sampler>sampler).function
    cdef int64_t n
    for n in range(request.count):
        request.out[n].real = draw(request.source.bits, request.first.real)
    return False


cdef bint _real2(void* sampler, Request* request, Frame* frame) noexcept nogil:
    cdef Real2 draw = <Real2>(<Sampler>sampler).function
    cdef int64_t n
    for n in range(request.count):
        request.out[n].real = draw(request.source.bits, request.first.real, request.second.real)
    return False


cdef bint _whole1(void* sampler, Request* request, Frame* frame) noexcept nogil:
    cdef Whole1 draw = <Whole1>(<Sampler>sampler).function
    cdef int64_t n
    for n in range(request.count):
        request.out[n].whole = draw(request.source.bits, request.first.real)
    return False


cdef bint _binomial(void* sampler, Request* request, Frame* frame) noexcept nogil:
    cdef Binomial draw = <Binomial>(<Sampler>sampler).function
    cdef int64_t n
    cdef double cache[64]  # NumPy's `binomial_t`, which is a third of this
    memset(cache, 0, sizeof(cache))
    for n in range(request.count):
        request.out[n].whole = draw(
            request.source.bits, request.second.real, request.first.whole, cache
        )
    return False


cdef inline bint _draw_bounded(void* sampler, Request* request, bint is_masked) noexcept nogil:
    """From the first parameter up to the second, which is included."""
    cdef uint64_t low = request.first.whole, span = <uint64_t>request.second.whole - low
    (<Bounded>(<Sampler>sampler).function)(
        request.source.bits, low, span, request.count, is_masked, request.out
    )
    return False


cdef bint _bounded(void* sampler, Request* request, Frame* frame) noexcept nogil:
    return _draw_bounded(sampler, request, False)


cdef bint _masked(void* sampler, Request* request, Frame* frame) noexcept nogil:
    return _draw_bounded(sampler, request, True)


# NumPy does not export those of `RandomState`, but has frozen their streams.

@cython.cdivision(True)
cdef inline double _polar_normal(Source* source) noexcept nogil:
    """Marsaglia's method, which gives two at a time."""
    cdef double x = 0, y = 0, square = 0, factor
    if source.gauss.is_kept:
        x = source.gauss.value
        source.gauss[0] = Gauss(False, 0)
        return x
    while not 0 < square < 1:
        x = 2 * _next(source.bits) - 1
        y = 2 * _next(source.bits) - 1
        square = x * x + y * y
    factor = sqrt(-2 * log(square) / square)
    source.gauss[0] = Gauss(True, factor * x)
    return factor * y


cdef bint _legacy_normal(void* sampler, Request* request, Frame* frame) noexcept nogil:
    cdef int64_t n
    for n in range(request.count):
        request.out[n].real = _polar_normal(request.source)
    return False


cdef bint _legacy_exponential(void* sampler, Request* request, Frame* frame) noexcept nogil:
    cdef int64_t n
    for n in range(request.count):
        request.out[n].real = -log(1 - _next(request.source.bits))
    return False
