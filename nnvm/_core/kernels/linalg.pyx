"""The linear algebra that NumPy has no loop for."""

cimport cython
from libc.math cimport NAN
from numpy cimport npy_intp

from nnvm._core.kernels.kernel cimport Kernel, new_kernel


cdef extern from "<fenv.h>" nogil:
    int FE_INVALID
    int feclearexcept(int flags)
    int feraiseexcept(int flags)

ctypedef fused number:
    double
    double complex

cdef enum:
    BAND = 16  # rows that are solved by plain loops, after one matrix product for all before them


@cython.final
cdef class _Substitution:
    cdef Kernel matmul
    cdef bint is_complex, lower, unit


# Steps are in bytes, for rows and then columns. The result is in C order.
cdef struct System:
    char* a
    char* b
    const npy_intp* a_steps
    const npy_intp* b_steps
    npy_intp size, vectors


cdef inline char* _at(char* data, const npy_intp* steps, npy_intp i, npy_intp j) noexcept nogil:
    return data + i * steps[0] + j * steps[1]


cdef void _sum_known_terms(
    const System* s, number* x, npy_intp first, npy_intp rows, void* how
) noexcept nogil:
    """Puts in these rows of `x` what the rows that are already solved add to their equations."""
    cdef npy_intp known = 0 if (<_Substitution>how).lower else first + rows
    cdef npy_intp count = first if (<_Substitution>how).lower else s.size - known
    cdef npy_intp item = sizeof(number), row = s.vectors * item
    cdef npy_intp[4] sizes = [1, rows, count, s.vectors]
    cdef npy_intp[9] steps = [0, 0, 0, s.a_steps[0], s.a_steps[1], row, item, row, item]
    cdef char* operands[3]
    operands[0] = _at(s.a, s.a_steps, first, known)
    operands[1], operands[2] = <char*>(x + known * s.vectors), <char*>(x + first * s.vectors)
    (<_Substitution>how).matmul.function(operands, sizes, steps, (<_Substitution>how).matmul.data)


@cython.cdivision(True)
cdef void _solve_band(
    const System* s, number* x, npy_intp first, npy_intp rows, void* how
) noexcept nogil:
    cdef npy_intp turn, earlier, i, j, k, vectors = s.vectors
    cdef npy_intp direction = 1 if (<_Substitution>how).lower else -1
    cdef npy_intp start = first if (<_Substitution>how).lower else first + rows - 1
    cdef number factor
    cdef number* row
    for turn in range(rows):
        i = start + direction * turn
        row = x + i * vectors
        for k in range(vectors):
            row[k] = (<number*>_at(s.b, s.b_steps, i, k))[0] - row[k]
        for earlier in range(turn):
            j = start + direction * earlier
            factor = (<number*>_at(s.a, s.a_steps, i, j))[0]
            for k in range(vectors):
                row[k] -= factor * x[j * vectors + k]
        if not (<_Substitution>how).unit:
            factor = (<number*>_at(s.a, s.a_steps, i, i))[0]
            for k in range(vectors):
                row[k] /= factor


cdef bint _substitute(const System* s, number* x, void* how) noexcept nogil:
    """Returns whether the matrix is regular."""
    cdef npy_intp i, k, rows, first, done = 0
    for i in range(0 if (<_Substitution>how).unit else s.size):
        if (<number*>_at(s.a, s.a_steps, i, i))[0] == 0:
            for k in range(s.size * s.vectors):
                x[k] = NAN
            return False
    while done < s.size:
        rows = min(<npy_intp>BAND, s.size - done)
        first = done if (<_Substitution>how).lower else s.size - done - rows
        if done:
            _sum_known_terms(s, x, first, rows, how)
        else:
            for k in range(rows * s.vectors):
                x[first * s.vectors + k] = 0
        _solve_band(s, x, first, rows, how)
        done += rows
    return True


cdef void _solve_triangular(
    char** args, const npy_intp* sizes, const npy_intp* steps, void* how
) noexcept nogil:
    cdef System system = System(NULL, NULL, steps + 3, steps + 5, sizes[1], sizes[2])
    cdef bint are_regular = True
    cdef npy_intp turn
    for turn in range(sizes[0]):
        system.a, system.b = args[0] + turn * steps[0], args[1] + turn * steps[1]
        if (<_Substitution>how).is_complex:
            are_regular &= _substitute(&system, <double complex*>(args[2] + turn * steps[2]), how)
        else:
            are_regular &= _substitute(&system, <double*>(args[2] + turn * steps[2]), how)
    if are_regular:
        feclearexcept(FE_INVALID)
    else:
        feraiseexcept(FE_INVALID)


def substitution_kernel(Kernel matmul not None, bint is_complex, bint lower, bint unit):
    """Solves `(m, m), (m, n)` in double precision, reading one triangle of the matrix.

    It fails as NumPy's loops do: the result is NaN, and the flag "invalid" is set.
    """
    cdef _Substitution how = _Substitution()
    how.matmul, how.is_complex, how.lower, how.unit = matmul, is_complex, lower, unit
    cdef Kernel kernel = new_kernel(_solve_triangular, <void*>how, how)
    kernel.may_raise = matmul.may_raise
    return kernel
