"""Encodes x86-64 instructions, with labels and a pool of constants."""

cimport cython
from cpython.mem cimport PyMem_Free
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from nnvm._core.loops.ir cimport log2_size, resize


@cython.final
cdef class Assembler:
    def __cinit__(self):
        self.labels, self.pool, self.pooled = [], bytearray(), {}

    def __dealloc__(self):
        PyMem_Free(self.code)
        PyMem_Free(self.jumps.items)
        PyMem_Free(self.constants.items)

    cdef inline int put(self, uint64_t value, int count) except -1:
        """Appends the low bytes of `value`, the lowest first."""
        if self.size + 8 > self.capacity:
            if self.capacity >= 1 << 29:
                raise MemoryError("the program needs more than 512 MB of machine code")
            self.capacity = max(2 * self.capacity, 4096)
            self.code = <unsigned char*>resize(self.code, self.capacity)
        memcpy(self.code + self.size, &value, 8)
        self.size += count
        return 0

    cdef int _operands(self, int register, Place place, bint is_evex, int trailing) except -1:
        """The ModRM byte and what follows it. EVEX scales short offsets, so it gets long ones."""
        cdef int fields = (register & 7) << 3, base = place.base & 7, offset_bytes = 4, index = RSP
        if place.is_direct:
            return self.put(0xC0 | fields | base, 1)
        if place.base == POOL:
            _refer(&self.constants, self.size + 1, self.size + 5 + trailing, place.offset)
            return self.put(fields | RBP, 5)
        if not is_short(place.offset):
            raise OverflowError(f"an offset of {place.offset} bytes cannot be encoded")
        if place.offset == 0 and base != RBP:
            offset_bytes = 0
        elif -128 <= place.offset < 128 and not is_evex:
            offset_bytes = 1
        fields |= min(offset_bytes, 2) << 6
        if place.index == NO_INDEX and base != RSP:
            self.put(fields | base, 1)
        else:
            index = RSP if place.index == NO_INDEX else place.index & 7
            self.put(fields | RSP | (log2_size(place.scale) << 6 | index << 3 | base) << 8, 2)
        return self.put(place.offset, offset_bytes)

    cdef int general(
        self, int encoding, int register, Place place, int64_t number=0, int length=0
    ) except -1:
        """An instruction on general registers, which ends with `length` bytes of `number`."""
        cdef int prefix = encoding >> 8 & 3
        cdef int rex = (encoding & WIDE != 0) << 3 | _extension_bits(register, place)
        if prefix:
            self.put(0x66 if prefix == 1 else 0xF5 - prefix, 1)
        if rex or encoding & BYTE:
            self.put(0x40 | rex, 1)
        if encoding & M0F:
            self.put(0x0F, 1)
        self.put(encoding, 1)
        self._operands(register, place, False, length)
        return self.put(number, length)

    cdef int vector(
        self, int encoding, int register, int other, Place place, int width, int number=-1
    ) except -1:
        """A VEX instruction, or an EVEX one where that is needed. Unused, `other` is 0."""
        register, other = register & 31, other & 31
        cdef int prefix = encoding >> 8 & 3, opcode_map = encoding >> 10 & 3
        cdef int extension = _extension_bits(register, place), last = (~other & 15) << 3 | prefix
        cdef bint is_high = place.is_direct and place.base >= 16
        cdef bint is_evex = encoding & EVEX_ONLY or width == 64 or is_high or register | other >= 16
        if is_evex:
            extension = (extension | is_high << 1) << 5 | register & 16
            self.put(0x62 | (~extension & 0xF0 | opcode_map) << 8, 2)
            self.put((encoding >> 13 & 1) << 7 | last | 4, 1)
            masking = (encoding & MASKED != 0) | (encoding & ZEROING != 0) << 7
            self.put(width >> 5 << 5 | (other < 16) << 3 | masking, 1)
        else:
            last |= (encoding >> 12 & 1) << 7 | (width == 32) << 2
            if opcode_map == 1 and not (extension & 3 or last >> 7):
                self.put(0xC5 | ((~extension & 4) << 5 | last) << 8, 2)
            else:
                self.put(0xC4 | ((~extension & 7) << 5 | opcode_map) << 8 | last << 16, 3)
        self.put(encoding, 1)
        self._operands(register, place, is_evex, number >= 0)
        return self.put(number, number >= 0)

    cdef int set_register(self, int register, int64_t number) except -1:
        """Leaves the flags as they are."""
        if is_short(number):
            return self.general(0xC7 | (WIDE if number < 0 else 0), 0, direct(register), number, 4)
        self.put(0x48 | register >> 3 | (0xB8 | register & 7) << 8, 2)
        return self.put(number, 8)

    cdef int stack(self, int opcode, int register) except -1:
        """Pushes with 0x50, and pops with 0x58."""
        self.put(0x41, register >> 3)
        return self.put(opcode | register & 7, 1)

    cdef int align(self, int boundary) except -1:
        cdef int gap = -self.size & boundary - 1
        while gap >= 8:
            self.put(0x00841F0F, 8)  # one instruction that does nothing
            gap -= 8
        if gap >= 4:
            self.put(0x00401F0F, 4)
            gap -= 4
        return self.put(0x906666 >> 8 * (3 - gap), gap)

    cdef int new_label(self) except -1:
        self.labels.append(None)
        return len(self.labels) - 1

    cdef int bind(self, int label) except -1:
        self.labels[label] = self.size
        return 0

    cdef int jump(self, int condition, int label) except -1:
        if condition == ALWAYS:
            self.put(0xE9, 5)
        else:
            self.put(0x800F | condition << 8, 6)
        return _refer(&self.jumps, self.size - 4, self.size, label)

    cdef int call(self, int label) except -1:
        self.put(0xE8, 5)
        return _refer(&self.jumps, self.size - 4, self.size, label)

    cdef Place constant(self, bytes data) except *:
        if data not in self.pooled:
            self.pool += bytes(-len(self.pool) % min(len(data), 64))
            self.pooled[data] = len(self.pool)
            self.pool += data
        return memory(POOL, self.pooled[data])

    cdef int truncate(self, int size) except -1:
        self.size = size
        while self.jumps.count and self.jumps.items[self.jumps.count - 1].position >= size:
            self.jumps.count -= 1
        while self.constants.count:
            if self.constants.items[self.constants.count - 1].position < size:
                break
            self.constants.count -= 1
        return 0

    cdef bytes link(self):
        """The code, and then the constants."""
        cdef Reference reference
        cdef int32_t distance
        self.align(64)
        for reference in self.jumps.items[:self.jumps.count]:
            distance = <int>self.labels[reference.target] - reference.end
            memcpy(self.code + reference.position, &distance, 4)
        for reference in self.constants.items[:self.constants.count]:
            distance = self.size + reference.target - reference.end
            memcpy(self.code + reference.position, &distance, 4)
        return self.code[:self.size] + bytes(self.pool)


cdef inline int _extension_bits(int register, Place place) noexcept:
    return (register & 8) >> 1 | (place.index >= 8) << 1 | (place.base >= 0 and place.base & 8 != 0)


cdef int _refer(References* references, int position, int end, int target) except -1:
    if references.count == references.capacity:
        references.capacity = max(2 * references.capacity, 64)
        references.items = <Reference*>resize(
            references.items, references.capacity * sizeof(Reference)
        )
    references.items[references.count] = Reference(position, end, target)
    references.count += 1
    return 0
