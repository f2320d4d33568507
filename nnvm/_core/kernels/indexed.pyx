"""Kernels that read or write at computed positions. None can be made to leave its arrays."""

from libc.stdint cimport int64_t, uint64_t
from numpy cimport npy_intp

from nnvm._core.kernels.kernel cimport InnerLoop, Kernel, new_kernel

ctypedef fused ordered:
    double
    int64_t


cdef inline npy_intp _inside(int64_t position, npy_intp size) noexcept nogil:
    return position if <uint64_t>position < <uint64_t>size else 0


cdef enum:
    _KEYS_AT_ONCE = 8  # their searches overlap, as each step waits for a load


cdef inline bint _is_before(ordered item, ordered key, bint right) noexcept nogil:
    if ordered is double:  # NaN is sorted last
        return (item <= key) | (key != key) if right else (item == item) & (not item >= key)
    else:
        return item <= key if right else item < key


cdef inline void _search(
    ordered* model, char** args, const npy_intp* sizes, const npy_intp* steps, bint right
) noexcept nogil:
    cdef npy_intp group, first, i, length, half, last = 0, size = sizes[1], stride = steps[3]
    cdef npy_intp[_KEYS_AT_ONCE] lows
    cdef ordered[_KEYS_AT_ONCE] keys
    cdef ordered item
    cdef bint land_as_before
    for group in range((sizes[0] + _KEYS_AT_ONCE - 1) // _KEYS_AT_ONCE):
        first, land_as_before = group * _KEYS_AT_ONCE, True
        for i in range(_KEYS_AT_ONCE):
            keys[i] = (<ordered*>(args[1] + min(first + i, sizes[0] - 1) * steps[1]))[0]
            # Keys in order mostly land where the last one did.
            if last > 0:
                item = (<ordered*>(args[0] + (last - 1) * stride))[0]
                land_as_before &= _is_before(item, keys[i], right)
            if last < size:
                item = (<ordered*>(args[0] + last * stride))[0]
                land_as_before &= not _is_before(item, keys[i], right)
        for i in range(_KEYS_AT_ONCE):
            lows[i] = last if land_as_before else 0
        length = 1 if land_as_before else size + 1
        while length > 1:
            half = length // 2
            for i in range(_KEYS_AT_ONCE):
                item = (<ordered*>(args[0] + (lows[i] + half - 1) * stride))[0]
                lows[i] += half * _is_before(item, keys[i], right)
            length -= half
        for i in range(min(<npy_intp>_KEYS_AT_ONCE, sizes[0] - first)):
            last = (<int64_t*>args[2])[first + i] = lows[i]


cdef void _search_floats(
    char** args, const npy_intp* sizes, const npy_intp* steps, void* right
) noexcept nogil:
    _search(<double*>NULL, args, sizes, steps, right != NULL)


cdef void _search_integers(
    char** args, const npy_intp* sizes, const npy_intp* steps, void* right
) noexcept nogil:
    _search(<int64_t*>NULL, args, sizes, steps, right != NULL)


def search_kernel(bint floats, bint right, npy_intp size):
    """`(sorted table, keys)` to where each key would go, for float64 or int64."""
    cdef InnerLoop function = _search_floats if floats else _search_integers
    return new_kernel(function, <void*><size_t>right, None).with_core((1, 0, 0), (size,))


cdef void _combine_at(
    char** args, const npy_intp* sizes, const npy_intp* steps, void* combine
) noexcept nogil:
    """The operands are positions (k), values (k) and the target (n). The core sizes are n and k."""
    cdef char* operands[3]
    cdef npy_intp[3] no_steps = [0, 0, 0]
    cdef npy_intp i, position, one = 1
    for i in range(sizes[2]):
        position = _inside((<int64_t*>(args[0] + i * steps[3]))[0], sizes[1])
        operands[0] = operands[2] = args[2] + position * steps[5]
        operands[1] = args[1] + i * steps[4]
        (<Kernel>combine).function(operands, &one, no_steps, (<Kernel>combine).data)


def scatter_kernel(Kernel combine not None, npy_intp size, npy_intp count):
    """Applies each value in turn at its position, by a borrowed loop."""
    cdef Kernel kernel = new_kernel(_combine_at, <void*>combine, combine)
    return kernel.with_core((1, 1, 1), (size, count), count)
