"""Kernels that read or write at computed positions. None can be made to leave its arrays."""

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memmove
from numpy cimport npy_intp

from nnvm._core.kernels.kernel cimport InnerLoop, Kernel, new_kernel
from nnvm._core.runtime.task cimport Fault

ctypedef fused summed:
    float
    double
    int64_t

ctypedef fused ordered:
    double
    int64_t


cdef inline npy_intp _inside(int64_t position, npy_intp size) noexcept nogil:
    return position if <uint64_t>position < <uint64_t>size else 0


cdef inline bint _are_inside(const int64_t* indices, npy_intp count, uint64_t size) noexcept nogil:
    """By sign bits alone, which any CPU level can do in vectors."""
    cdef uint64_t signs = 0
    cdef npy_intp i
    for i in range(count):
        signs |= <uint64_t>indices[i] | (size - 1 - <uint64_t>indices[i])
    return not signs >> 63


cdef void _check_indices(
    char** args, const npy_intp* sizes, const npy_intp* steps, void* describe
) noexcept nogil:
    cdef int64_t size = (<int64_t*>args[2])[0], index, counted
    cdef const char* indices = args[1]
    cdef int64_t* out = <int64_t*>args[3]
    cdef npy_intp i, step = steps[1]
    if step == sizeof(int64_t) and _are_inside(<const int64_t*>indices, sizes[0], size):
        memmove(out, indices, sizes[0] * step)
        return
    for i in range(sizes[0]):
        counted = index = (<int64_t*>(indices + i * step))[0]
        if <uint64_t>index >= <uint64_t>size:
            counted = <int64_t>(<uint64_t>index + <uint64_t>size)
            if index >= 0 or counted < 0:
                (<Fault*>args[0])[0] = Fault(describe, index)
                counted = 0
        out[i] = counted


def index_checker(describe):
    """`(index, size)` to the index counted from the front. `describe(index)` gives the error."""
    cdef Kernel kernel = new_kernel(_check_indices, <void*>describe, describe)
    kernel.reports = True
    return kernel


cdef inline void _take_items(
    char** args, const npy_intp* sizes, const npy_intp* steps, npy_intp itemsize
) noexcept nogil:
    cdef const char* table = args[0]
    cdef const char* positions = args[1]
    cdef char* out = args[2]
    cdef npy_intp i, position, count = sizes[0], size = sizes[1], stride = steps[3], step = steps[1]
    for i in range(count):
        position = _inside((<int64_t*>(positions + i * step))[0], size)
        memcpy(out + i * itemsize, table + position * stride, itemsize)


cdef void _take(
    char** args, const npy_intp* sizes, const npy_intp* steps, void* itemsize
) noexcept nogil:
    # A constant size turns the copy into one load and store.
    if <npy_intp>itemsize == 8:
        _take_items(args, sizes, steps, 8)
    elif <npy_intp>itemsize == 4:
        _take_items(args, sizes, steps, 4)
    elif <npy_intp>itemsize == 2:
        _take_items(args, sizes, steps, 2)
    elif <npy_intp>itemsize == 1:
        _take_items(args, sizes, steps, 1)
    else:
        _take_items(args, sizes, steps, <npy_intp>itemsize)


def take_kernel(npy_intp itemsize, npy_intp size):
    """`(table, positions)` to the items at those positions. The table has `size` items, not 0."""
    return new_kernel(_take, <void*>itemsize, None).with_core((1, 0, 0), (size,))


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


# A scatter has the operands base (n), positions (k), values (k) and result (n). Its core sizes are
# n, k and the item size.

cdef enum:
    LONGEST_REPEATED = 16384  # bytes, which stay in the first-level cache


cdef inline void _start_from_base(
    char** args, const npy_intp* sizes, const npy_intp* steps
) noexcept nogil:
    cdef npy_intp i, filled, itemsize = sizes[3], total = sizes[1] * itemsize
    if args[3] == args[0] or total == 0:
        return
    if steps[4] == itemsize:
        memcpy(args[3], args[0], total)
    elif steps[4] == 0:
        memcpy(args[3], args[0], itemsize)
        filled = itemsize
        while filled < total:
            i = min(filled, total - filled, LONGEST_REPEATED // itemsize * itemsize)
            memcpy(args[3] + filled, args[3], i)
            filled += i
    else:
        for i in range(sizes[1]):
            memcpy(args[3] + i * itemsize, args[0] + i * steps[4], itemsize)


cdef void _scatter(
    char** args, const npy_intp* sizes, const npy_intp* steps, void* combine
) noexcept nogil:
    cdef char* operands[3]
    cdef npy_intp[3] no_steps = [0, 0, 0]
    cdef npy_intp i, one = 1
    cdef char* target
    _start_from_base(args, sizes, steps)
    for i in range(sizes[2]):
        target = args[3] + _inside((<int64_t*>(args[1] + i * steps[5]))[0], sizes[1]) * sizes[3]
        if combine:
            operands[0], operands[1], operands[2] = target, args[2] + i * steps[6], target
            (<Kernel>combine).function(operands, &one, no_steps, (<Kernel>combine).data)
        elif sizes[3] == 8:
            memcpy(target, args[2] + i * steps[6], 8)
        else:
            memcpy(target, args[2] + i * steps[6], sizes[3])


cdef inline void _add_at(
    summed* result, char** args, const npy_intp* sizes, const npy_intp* steps
) noexcept nogil:
    cdef const char* positions = args[1]
    cdef const char* values = args[2]
    cdef npy_intp i, position, size = sizes[1], position_step = steps[5], value_step = steps[6]
    for i in range(sizes[2]):
        position = _inside((<int64_t*>(positions + i * position_step))[0], size)
        result[position] += (<summed*>(values + i * value_step))[0]


cdef void _scatter_add(
    char** args, const npy_intp* sizes, const npy_intp* steps, void* char_code
) noexcept nogil:
    _start_from_base(args, sizes, steps)
    if <size_t>char_code == c"d":
        _add_at(<double*>args[3], args, sizes, steps)
    elif <size_t>char_code == c"f":
        _add_at(<float*>args[3], args, sizes, steps)
    else:
        _add_at(<int64_t*>args[3], args, sizes, steps)


def scatter_kernel(Kernel combine, dtype, npy_intp size, npy_intp count):
    """Applies each value in turn at its position: by `combine`, or else by replacing the item."""
    cdef Kernel kernel = new_kernel(_scatter, NULL if combine is None else <void*>combine, combine)
    if combine is not None and combine.name == "add" and dtype in ("f8", "f4", "i8"):
        kernel = new_kernel(_scatter_add, <void*><size_t>ord(dtype.char), None)
    return kernel.with_core((1, 1, 1, 1), (size, count, dtype.itemsize), size + count)
