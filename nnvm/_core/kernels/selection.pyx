"""Kernels that move the rows under a mask, or find their positions.

`COMPRESS` and `EXPAND` go between `(before, n, after)` and `(before, k, after)`, with a mask of
length `n`. Their core sizes are `(before, n, after, k, itemsize)`.
"""

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset
from numpy cimport npy_intp

from nnvm._core.kernels.kernel cimport new_kernel

cdef enum:
    FEW_ITEMS = 4
    WORD = 8
    # Tests of shorter stretches would often be mispredicted.
    STRETCH = 4 * WORD


cdef struct Side:
    char* data
    const npy_intp* strides


cdef inline void _move(char* target, const char* source, npy_intp itemsize) noexcept nogil:
    # A constant size turns the call into one load and store.
    if itemsize == 8:
        memcpy(target, source, 8)
    elif itemsize == 4:
        memcpy(target, source, 4)
    elif itemsize == 1:
        target[0] = source[0]
    else:
        memcpy(target, source, itemsize)


cdef inline void _move_row(
    char* target, npy_intp target_step, const char* source, npy_intp step, npy_intp count,
    npy_intp itemsize,
) noexcept nogil:
    cdef npy_intp i
    if count > FEW_ITEMS and target_step == step == itemsize:
        memcpy(target, source, count * itemsize)
        return
    for i in range(count):
        _move(target + i * target_step, source + i * step, itemsize)


cdef inline npy_intp _skip_false(const char* mask, npy_intp row, npy_intp length) noexcept nogil:
    """Passes whole stretches of a dense mask."""
    cdef uint64_t words[4]
    while row + STRETCH <= length:
        memcpy(words, mask + row, STRETCH)
        if words[0] | words[1] | words[2] | words[3]:
            break
        row += STRETCH
    return row


cdef inline void _compress_items(
    Side packed, Side whole, Side mask, npy_intp length, npy_intp kept, npy_intp itemsize
) noexcept nogil:
    cdef npy_intp row = 0, taken = 0, end, mask_step = mask.strides[0]
    cdef npy_intp packed_step = packed.strides[1], whole_step = whole.strides[1]
    while taken < kept and row < length:
        if mask_step == 1:
            row = _skip_false(mask.data, row, length)
        end = min(row + STRETCH, length)
        # Every item is written and only a selected one is passed, with no branch on the mask.
        while taken < kept and row < end:
            _move(packed.data + taken * packed_step, whole.data + row * whole_step, itemsize)
            taken += mask.data[row * mask_step] != 0
            row += 1


cdef void _compress(
    char** args, const npy_intp* sizes, const npy_intp* steps, void* data
) noexcept nogil:
    cdef Side whole = Side(args[0], steps + 3), packed = Side(args[2], steps + 7)
    cdef Side mask = Side(args[1], steps + 6)
    cdef npy_intp length = sizes[2], after = sizes[3], kept = sizes[4], itemsize = sizes[5]
    cdef npy_intp row, taken, _
    for _ in range(sizes[1]):
        if after == 1 and itemsize == 8:
            _compress_items(packed, whole, mask, length, kept, 8)
        elif after == 1:
            _compress_items(packed, whole, mask, length, kept, itemsize)
        else:
            taken = 0
            for row in range(length):
                if mask.data[row * mask.strides[0]] and taken < kept:
                    _move_row(
                        packed.data + taken * packed.strides[1], packed.strides[2],
                        whole.data + row * whole.strides[1], whole.strides[2], after, itemsize,
                    )
                    taken += 1
        whole.data += whole.strides[0]
        packed.data += packed.strides[0]


cdef void _expand(
    char** args, const npy_intp* sizes, const npy_intp* steps, void* data
) noexcept nogil:
    cdef Side packed = Side(args[0], steps + 3), whole = Side(args[2], steps + 7)
    cdef npy_intp mask_step = steps[6], after = sizes[3], kept = sizes[4]
    cdef npy_intp outer, row, taken
    cdef char* source
    cdef char* target
    for outer in range(sizes[1]):
        # The result is always in C order.
        memset(whole.data + outer * whole.strides[0], 0, sizes[2] * after * sizes[5])
        taken = 0
        for row in range(sizes[2]):
            if args[1][row * mask_step] and taken < kept:
                source = packed.data + outer * packed.strides[0] + taken * packed.strides[1]
                target = whole.data + outer * whole.strides[0] + row * whole.strides[1]
                _move_row(target, whole.strides[2], source, packed.strides[2], after, sizes[5])
                taken += 1


# For each pattern of eight flags, the count of those that are set, and their places.
cdef int64_t _SET_COUNTS[256]
cdef int64_t _SET_PLACES[256][WORD]


cdef _tabulate_patterns():
    cdef char flags[WORD]
    for number in range(256):
        for place in range(WORD):
            flags[place] = number >> place & 1
        pattern = _pattern_of(flags)
        for place in range(WORD):
            _SET_PLACES[pattern][_SET_COUNTS[pattern]] = place
            _SET_COUNTS[pattern] += flags[place]


cdef inline uint64_t _pattern_of(const char* flags) noexcept nogil:
    """One bit for each of eight bytes."""
    cdef uint64_t word, low_bits = 0x7F7F7F7F7F7F7F7F
    memcpy(&word, flags, WORD)
    word = ((word & low_bits) + low_bits | word) & ~low_bits
    return word * <uint64_t>0x0002040810204081 >> 56


cdef void _find_positions(
    char** args, const npy_intp* sizes, const npy_intp* steps, void* data
) noexcept nogil:
    """From a mask (n) to the first k positions where it is set. The core sizes are n and k."""
    cdef const char* mask = args[0]
    cdef int64_t* positions = <int64_t*>args[1]
    cdef npy_intp length = sizes[1], kept = sizes[2], step = steps[2], row = 0, taken = 0, k, _
    cdef uint64_t pattern
    while step == 1 and taken + STRETCH <= kept:
        row = _skip_false(mask, row, length)
        if row + STRETCH > length:
            break
        # Eight positions are written and the selected ones are passed, with no branch on the mask.
        for _ in range(STRETCH // WORD):
            pattern = _pattern_of(mask + row)
            for k in range(WORD):
                positions[taken + k] = row + _SET_PLACES[pattern][k]
            taken += _SET_COUNTS[pattern]
            row += WORD
    while taken < kept and row < length:
        if step == 1 and row % STRETCH == 0:
            row = min(_skip_false(mask, row, length), length - 1)
        positions[taken] = row
        taken += mask[row * step] != 0
        row += 1
    memset(positions + taken, 0, (kept - taken) * sizeof(int64_t))


_tabulate_patterns()
POSITIONS = new_kernel(_find_positions, NULL, None)
COMPRESS = new_kernel(_compress, NULL, None)
EXPAND = new_kernel(_expand, NULL, None)
