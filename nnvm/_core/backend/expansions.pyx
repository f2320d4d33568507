"""Spells the arithmetic that a machine lacks in that which it has, with the same bits.

A comparison here gives a mask: lanes of ones or zeros, with the type of its operands.
"""

cimport cython
from libc.stdint cimport INT64_MIN, int64_t, uint64_t

from nnvm._core.backend.backend cimport Backend
from nnvm._core.loops.builder cimport Builder
from nnvm._core.loops.ir cimport (
    BY_LANES,
    INVARIANT,
    NONE,
    Instruction,
    Opcode,
    Range,
    Rounding,
    Type,
    instruction,
    is_comparison,
    is_float,
    is_signed,
    range_of,
    signed_type,
    size_of,
    unsigned_type,
)
from nnvm._core.runtime.loop cimport EXCHANGE

from nnvm.errors import PassError

# Adding this float to a whole number below 2**51 leaves that number in the low bits.
cdef int64_t _ROUNDER = 0x4338000000000000
cdef int64_t _LOW_HALF = 0xFFFFFFFF


@cython.final
cdef class Expander:
    def __cinit__(self, Builder builder not None, Backend backend not None):
        self.builder, self.backend = builder, backend

    cdef int add(self, Instruction made) except -1:
        cdef int opcode = made.opcode, a = made.operands[0], b = made.operands[1]
        cdef bint by_constant = b != NONE and self.builder.code[b].opcode == Opcode.CONSTANT
        cdef uint64_t number = self.builder.code[b].immediate if by_constant else 0
        cdef int power
        if by_constant and opcode in (Opcode.SHIFT_LEFT, Opcode.SHIFT_RIGHT):
            return self.shift(opcode, a, min(number, <uint64_t>64))
        if opcode in (Opcode.MULTIPLY, Opcode.DIVIDE) and not is_float(made.type):
            if number and not number & number - 1:
                power = int(number).bit_length() - 1
                opcode = Opcode.SHIFT_LEFT if opcode == Opcode.MULTIPLY else Opcode.SHIFT_RIGHT
                return self.shift(opcode, a, power)
            if opcode == Opcode.DIVIDE:
                return self._divide(made)
            if made.lanes > 1 and size_of(made.type) == 8:
                return self._multiply(made)
        if a == NONE or self.backend.supports(&made, self._type(a)):
            return self.builder.add(made)

        if is_comparison(opcode):
            return self._compare(made)
        if opcode == Opcode.MINIMUM or opcode == Opcode.MAXIMUM:
            return self._extreme(made)
        if opcode == Opcode.SHIFT_LEFT or opcode == Opcode.SHIFT_RIGHT:
            return self._shift(made)
        if opcode == Opcode.MULTIPLY:
            return self._by_pairs(made)
        if opcode == Opcode.MULTIPLY_HIGH:
            return self._multiply_high(made)
        if opcode == Opcode.CONVERT:
            return self._to_float(a, made.type) if is_float(made.type) else self._to_integer(a)
        if opcode == Opcode.LOOK_UP:
            return self._look_up(made)
        raise PassError(f"the back end lacks {Opcode(opcode).name} of {Type(made.type).name}")

    cdef int apply(self, int opcode, int a, int b) except -1:
        return self.add(instruction(opcode, self._type(a), self.builder.code[a].lanes, a, b, NONE))

    cdef int number(self, int model, int64_t bits) except -1:
        return self.builder.constant(self._type(model), bits, self.builder.code[model].lanes)

    cdef int shift(self, int opcode, int a, int count) except -1:
        cdef Instruction made = instruction(
            opcode, self._type(a), self.builder.code[a].lanes, a, NONE, NONE
        )
        made.immediate = count
        return self.add(made) if count else a

    cdef int cast(self, int a, int type) except -1:
        """The same bytes, in lanes of another type."""
        cdef Instruction old = self.builder.code[a]
        cdef int size = size_of(old.type), lanes = old.lanes
        cdef uint64_t bits = old.immediate
        if size != size_of(type):
            lanes = max(lanes * size // size_of(type), 2)
        if old.opcode != Opcode.CONSTANT or size > size_of(type):
            return self.builder.add(instruction(Opcode.BITCAST, type, lanes, a, NONE, NONE))
        while size < size_of(type):
            bits &= (<uint64_t>1 << 8 * size) - 1
            bits, size = bits | bits << 8 * size, 2 * size
        return self.builder.constant(type, bits, lanes)

    cdef int convert(self, int a, int type) except -1:
        if self.builder.code[a].lanes > 1 and size_of(self._type(a)) == size_of(type):
            if not (is_float(type) or is_float(self._type(a))):
                return self.cast(a, type)
        return self.add(
            instruction(Opcode.CONVERT, type, self.builder.code[a].lanes, a, NONE, NONE)
        )

    cdef int blend(self, int mask, int a, int b) except -1:
        """`a` where the mask is set, and `b` elsewhere."""
        cdef const Instruction* code = self.builder.code
        if code[b].opcode == Opcode.CONSTANT and code[b].immediate == 0:
            return self.apply(Opcode.AND, self.cast(mask, self._type(a)), a)
        if code[a].opcode == Opcode.CONSTANT and code[a].immediate == 0:
            return self.apply(Opcode.AND_NOT, self.cast(mask, self._type(b)), b)
        return self.builder.select(mask, a, b)

    cdef int choose(self, int opcode, int a, int b, int if_true, int if_false) except -1:
        """By the comparison of `a` and `b`."""
        cdef int type = self._type(if_true)
        if self.builder.code[a].lanes > 1 or is_float(type):
            return self.blend(self.apply(opcode, a, b), if_true, if_false)
        cdef Instruction made = instruction(Opcode.SELECT_IF, type, 1, a, b, if_true)
        made.operands[3], made.step = if_false, opcode
        return self.builder.add(made)

    cdef inline int _type(self, int value) noexcept:
        return self.builder.code[value].type

    cdef int _real(self, int model, double value) except -1:
        return self.builder.constant(
            Type.F64, (<int64_t*>&value)[0], self.builder.code[model].lanes
        )

    cdef bint _fits(self, int value, int bits) noexcept:
        cdef Range known = range_of(self.builder.code, value)
        return known.low >= 0 and known.high >> bits == 0

    # Comparisons.

    cdef int _compare(self, Instruction made) except -1:
        cdef int a = made.operands[0], b = made.operands[1], type = self._type(a), mask, sign
        if made.type == Type.BOOL:  # of floats, which the flags cannot tell in one test
            mask = self.cast(self.apply(made.opcode, a, b), signed_type(size_of(type)))
            return self.builder.with_number(Opcode.NOT_EQUAL, mask, 0)
        if made.opcode == Opcode.NOT_EQUAL:
            return self.apply(Opcode.XOR, self.apply(Opcode.EQUAL, a, b), self.number(a, -1))
        if made.opcode == Opcode.LESS_EQUAL and size_of(type) < 8:
            return self.apply(Opcode.EQUAL, self.apply(Opcode.MINIMUM, a, b), a)
        if made.opcode == Opcode.LESS_EQUAL:
            return self.apply(Opcode.XOR, self.apply(Opcode.LESS, b, a), self.number(a, -1))
        sign = self.number(a, <uint64_t>1 << 8 * size_of(type) - 1)
        a = self.cast(self.apply(Opcode.XOR, a, sign), signed_type(size_of(type)))
        b = self.cast(self.apply(Opcode.XOR, b, sign), signed_type(size_of(type)))
        return self.cast(self.apply(Opcode.LESS, a, b), type)

    cdef int _extreme(self, Instruction made) except -1:
        cdef int a = made.operands[0], b = made.operands[1]
        cdef bint is_minimum = made.opcode == Opcode.MINIMUM
        if not is_float(made.type):
            return self.choose(Opcode.LESS, a, b, a if is_minimum else b, b if is_minimum else a)
        cdef int opcode = Opcode.SMALLER if is_minimum else Opcode.LARGER
        cdef int64_t bits = self.builder.code[b].immediate
        cdef double bound = (<double*>&bits)[0] if made.type == Type.F64 else (<float*>&bits)[0]
        if self.builder.code[b].opcode == Opcode.CONSTANT and (bound < 0 or bound > 0):
            return self.apply(opcode, b, a)
        return self.choose(Opcode.NOT_EQUAL, a, a, a, self.apply(opcode, a, b))

    # Products, shifts and quotients of integers.

    cdef int _multiply(self, Instruction made) except -1:
        """Of 64-bit lanes."""
        cdef int a = made.operands[0], b = made.operands[1], cross = self.number(a, 0), high
        cdef bint a_is_short = self._fits(a, 32), b_is_short = self._fits(b, 32)
        if not (a_is_short and b_is_short) and self.backend.supports(&made, made.type):
            return self.builder.add(made)
        if not a_is_short:
            high = self.shift(Opcode.SHIFT_RIGHT, self.cast(a, Type.U64), 32)
            cross = self.apply(Opcode.MULTIPLY_HALVES, self.cast(high, made.type), b)
        if not b_is_short:
            high = self.shift(Opcode.SHIFT_RIGHT, self.cast(b, Type.U64), 32)
            high = self.apply(Opcode.MULTIPLY_HALVES, a, self.cast(high, made.type))
            cross = self.apply(Opcode.ADD, cross, high)
        cross = self.shift(Opcode.SHIFT_LEFT, cross, 32)
        return self.apply(Opcode.ADD, self.apply(Opcode.MULTIPLY_HALVES, a, b), cross)

    cdef int _multiply_high(self, Instruction made) except -1:
        cdef int a = made.operands[0], b = made.operands[1], bits = 8 * size_of(made.type)
        if made.lanes == 1:
            a = self.apply(Opcode.MULTIPLY, self.convert(a, Type.U64), self.convert(b, Type.U64))
            return self.convert(self.shift(Opcode.SHIFT_RIGHT, a, bits), made.type)
        if bits < 64:
            return self._by_pairs(made)
        cdef int a_high = self.shift(Opcode.SHIFT_RIGHT, a, 32)
        cdef int b_high = self.shift(Opcode.SHIFT_RIGHT, b, 32)
        cdef int carry = self.shift(
            Opcode.SHIFT_RIGHT, self.apply(Opcode.MULTIPLY_HALVES, a, b), 32
        )
        cdef int first = self.apply(
            Opcode.ADD, self.apply(Opcode.MULTIPLY_HALVES, a_high, b), carry
        )
        carry = self.apply(Opcode.AND, first, self.number(a, _LOW_HALF))
        cdef int second = self.apply(
            Opcode.ADD, self.apply(Opcode.MULTIPLY_HALVES, a, b_high), carry
        )
        first = self.shift(Opcode.SHIFT_RIGHT, first, 32)
        carry = self.apply(Opcode.ADD, first, self.shift(Opcode.SHIFT_RIGHT, second, 32))
        return self.apply(Opcode.ADD, self.apply(Opcode.MULTIPLY_HALVES, a_high, b_high), carry)

    cdef int _shift(self, Instruction made) except -1:
        cdef int a = made.operands[0], b = made.operands[1], type = made.type, sign, limit
        cdef int unsigned_ = unsigned_type(size_of(type))
        cdef bint keeps_sign = is_signed(type) and made.opcode == Opcode.SHIFT_RIGHT
        if made.lanes == 1 and b == NONE:
            return self.shift(made.opcode, a, 63) if keeps_sign else self.number(a, 0)
        if made.lanes == 1:  # the machine takes counts modulo 64
            b = self.cast(b, unsigned_)
            limit = self.number(b, 63)
            if self._fits(b, 6):
                return self.builder.add(made)
            if keeps_sign:
                made.operands[1] = self.cast(self.apply(Opcode.MINIMUM, b, limit), type)
                return self.builder.add(made)
            return self.choose(Opcode.LESS, limit, b, self.number(a, 0), self.builder.add(made))

        if keeps_sign and b == NONE and made.immediate >= 8 * size_of(type) - 1:
            return self.apply(Opcode.LESS, a, self.number(a, 0))
        if is_signed(type):
            sign = self.number(a, 0)
            if keeps_sign and not self._fits(a, 63):
                sign = self.apply(Opcode.LESS, a, sign)
            made.type, made.operands[0] = unsigned_, self.cast(
                self.apply(Opcode.XOR, a, sign), unsigned_
            )
            made.operands[1] = NONE if b == NONE else self.cast(b, unsigned_)
            return self.apply(Opcode.XOR, self.cast(self.add(made), type), sign)
        if b != NONE:
            return self._by_pairs(made)
        # Bytes shift in pairs, and lose the bits that crossed.
        cdef int count = min(made.immediate, 8)
        cdef int kept = 0xFF << count if made.opcode == Opcode.SHIFT_LEFT else 0xFF >> count
        a = self.cast(self.shift(made.opcode, self.cast(a, Type.U16), count), type)
        a = self.builder.add(instruction(Opcode.BITCAST, type, made.lanes, a, NONE, NONE))
        return self.apply(Opcode.AND, a, self.number(a, kept))

    cdef int _divide(self, Instruction made) except -1:
        cdef int a = made.operands[0], b = made.operands[1], size = size_of(made.type)
        cdef Instruction divisor = self.builder.code[b]
        cdef int scalar = divisor.operands[0] if divisor.opcode == Opcode.BROADCAST else b
        if divisor.opcode == Opcode.CONSTANT and divisor.immediate:
            is_short = made.immediate or self._fits(a, 8 * size - 1)
            return self._divide_short(a, b) if is_short else self._divide_by_invariant(a, b)
        is_invariant = self.builder.links[scalar].depth < self.builder.depth
        if self.builder.code[scalar].lanes == 1 and (is_invariant or made.lanes > 1):
            return self._divide_by_invariant(a, scalar)
        if made.lanes == 1:
            return self.builder.add(made)
        cdef int exact_bits = 24 if size == 4 else 32, real = Type.F32 if size == 4 else Type.F64
        if size < 4 or not (self._fits(a, exact_bits) and self._fits(b, exact_bits)):
            return self._by_pairs(made) if size < 8 else self._by_lanes(made)
        a = self.convert(self.cast(a, signed_type(size)), real)
        a = self.apply(Opcode.DIVIDE, a, self.convert(self.cast(b, signed_type(size)), real))
        if size == 4:
            return self.cast(self.convert(a, Type.I32), made.type)
        cdef Instruction whole = instruction(Opcode.ROUND, real, made.lanes, a, NONE, NONE)
        whole.immediate = Rounding.DOWN
        a = self.apply(Opcode.ADD, self.add(whole), self._real(a, 2.0**52))
        return self.apply(Opcode.AND, self.cast(a, made.type), self.number(b, _LOW_HALF))

    cdef int _divide_short(self, int a, int divisor) except -1:
        """By a constant. With a bit to spare in `a`, one product and one shift are enough."""
        value = <object><uint64_t>self.builder.code[divisor].immediate
        digits = (value - 1).bit_length()
        factor = (1 << 8 * size_of(self._type(a)) - 1 + digits) // value + 1
        a = self.apply(Opcode.MULTIPLY_HIGH, a, self.number(a, <uint64_t>factor))
        return self.shift(Opcode.SHIFT_RIGHT, a, digits - 1)

    cdef int _divide_by_invariant(self, int a, int divisor) except -1:
        """By a product and two shifts (Granlund and Montgomery, 1994, figure 4.1)."""
        cdef Builder builder = self.builder
        cdef int bits = 8 * size_of(self._type(a)), factor, first, second, length, one, excess
        if builder.code[divisor].opcode == Opcode.CONSTANT:
            value = <object><uint64_t>builder.code[divisor].immediate
            digits = (value - 1).bit_length()
            factor = self.number(a, <uint64_t>((((1 << digits) - value) << bits) // value + 1))
            first, second = self.number(a, min(digits, 1)), self.number(a, max(digits - 1, 0))
        else:
            divisor = self.convert(divisor, Type.U64)
            one = self.number(divisor, 1)
            length = self.apply(
                Opcode.LEADING_ZEROS, self.apply(Opcode.SUBTRACT, divisor, one), NONE
            )
            length = self.apply(Opcode.SUBTRACT, self.number(one, 64), length)
            excess = self.apply(
                Opcode.SUBTRACT, self.apply(Opcode.SHIFT_LEFT, one, length), divisor
            )
            factor = self.apply(Opcode.DIVIDE_WIDE, excess, divisor)
            factor = self.apply(Opcode.ADD, self.shift(Opcode.SHIFT_RIGHT, factor, 64 - bits), one)
            first = self.apply(Opcode.MINIMUM, length, one)
            second = self.apply(
                Opcode.AND, self.apply(Opcode.SUBTRACT, length, first), self.number(one, 63)
            )
            first = self.apply(Opcode.AND, first, one)
            factor, first = self._spread(factor, a), self._spread(first, a)
            second = self._spread(second, a)
        cdef int high = self.apply(Opcode.MULTIPLY_HIGH, a, factor)
        a = self.apply(Opcode.SHIFT_RIGHT, self.apply(Opcode.SUBTRACT, a, high), first)
        return self.apply(Opcode.SHIFT_RIGHT, self.apply(Opcode.ADD, a, high), second)

    cdef int _spread(self, int scalar, int model) except -1:
        cdef int type = self._type(model), lanes = self.builder.code[model].lanes
        scalar = self.convert(scalar, type)
        if lanes == 1:
            return scalar
        return self.builder.add(instruction(Opcode.BROADCAST, type, lanes, scalar, NONE, NONE))

    cdef int _by_pairs(self, Instruction made) except -1:
        """The even lanes and the odd ones each take their turn in lanes of twice the width."""
        cdef int bits = 8 * size_of(made.type), wide = unsigned_type(bits // 4)
        cdef int a = self.cast(made.operands[0], wide), b = self.cast(made.operands[1], wide)
        cdef int low = self.number(a, (<uint64_t>1 << bits) - 1), even, odd
        cdef bint is_high = made.opcode == Opcode.MULTIPLY_HIGH
        cdef int opcode = Opcode.MULTIPLY if is_high else made.opcode
        even = self.apply(opcode, self.apply(Opcode.AND, a, low), self.apply(Opcode.AND, b, low))
        a, b = self.shift(Opcode.SHIFT_RIGHT, a, bits), self.shift(Opcode.SHIFT_RIGHT, b, bits)
        odd = self.apply(opcode, a, b)
        if is_high:
            even = self.shift(Opcode.SHIFT_RIGHT, even, bits)
            odd = self.apply(Opcode.AND_NOT, low, odd)
        else:
            even, odd = self.apply(Opcode.AND, even, low), self.shift(Opcode.SHIFT_LEFT, odd, bits)
        both = self.apply(Opcode.OR, even, odd)
        if self.builder.code[both].opcode == Opcode.CONSTANT:
            return self.builder.constant(made.type, self.builder.code[both].immediate, made.lanes)
        return self.builder.add(
            instruction(Opcode.BITCAST, made.type, made.lanes, both, NONE, NONE)
        )

    cdef int _by_lanes(self, Instruction made) except -1:
        """One scalar after another, through the frame. A divisor of 0 in an idle lane becomes 1."""
        cdef Builder builder = self.builder
        cdef int frame = builder.frame(), size = size_of(made.type), lane, a, b
        builder.store(frame, EXCHANGE + 64, made.operands[0])
        builder.store(frame, EXCHANGE + 128, made.operands[1])
        for lane in range(made.lanes):
            a = builder.load(made.type, frame, EXCHANGE + 64 + lane * size)
            b = builder.load(made.type, frame, EXCHANGE + 128 + lane * size)
            b = self.apply(Opcode.MAXIMUM, b, self.number(b, 1))
            builder.store(frame, EXCHANGE + 64 + lane * size, builder.apply(made.opcode, a, b))
        made = instruction(Opcode.LOAD, made.type, made.lanes, frame, NONE, NONE)
        made.immediate, made.step, made.flags = EXCHANGE + 64, size, BY_LANES
        return builder.add(made)

    # Floats.

    cdef int _to_float(self, int a, int type) except -1:
        """From I64."""
        cdef Range known = range_of(self.builder.code, a)
        cdef bint is_small = -(1LL << 51) <= known.low and known.high < 1LL << 51
        cdef int high, low
        if type == Type.F32:
            if not is_small:
                # Bits that a float64 drops are gathered in its last, so that rounding is done once.
                low = self.number(a, 0x7FF)
                high = self.apply(Opcode.ADD, self.apply(Opcode.AND, a, low), low)
                high = self.apply(Opcode.AND_NOT, low, self.apply(Opcode.OR, a, high))
                low = self.cast(self.apply(Opcode.ADD, a, self.number(a, 1LL << 53)), Type.U64)
                a = self.choose(Opcode.LESS, low, self.number(low, 1LL << 54), a, high)
            return self.convert(self.convert(a, Type.F64), Type.F32)
        if is_small:
            a = self.cast(self.apply(Opcode.ADD, a, self.number(a, _ROUNDER)), type)
            return self.apply(Opcode.SUBTRACT, a, self.number(a, _ROUNDER))
        # Each half becomes the fraction of a float, of 2**52 and of 2**84.
        a = self.cast(a, type)
        low = self.apply(Opcode.AND, a, self.number(a, _LOW_HALF))
        low = self.apply(Opcode.OR, low, self._real(a, 2.0**52))
        high = self.shift(Opcode.SHIFT_RIGHT, a, 32)
        high = self.apply(Opcode.XOR, high, self._real(a, 2.0**84 + 2.0**63))
        high = self.apply(Opcode.SUBTRACT, high, self._real(a, 2.0**84 + 2.0**63 + 2.0**52))
        return self.apply(Opcode.ADD, high, low)

    cdef int _to_integer(self, int a) except -1:
        """To I64, in two halves that are each exact."""
        if self._type(a) == Type.F32:
            a = self.convert(a, Type.F64)
        cdef int lanes = self.builder.code[a].lanes, rounder = self.number(a, _ROUNDER)
        cdef Instruction whole = instruction(Opcode.ROUND, Type.F64, lanes, a, NONE, NONE)
        whole.immediate = Rounding.TO_ZERO
        cdef int x = self.add(whole)
        cdef int high = self.add(
            instruction(Opcode.FMA, Type.F64, lanes, x, self._real(a, 2.0**-32), rounder)
        )
        cdef int low = self.apply(Opcode.SUBTRACT, high, rounder)
        low = self.add(instruction(Opcode.FMA, Type.F64, lanes, low, self._real(a, -2.0**32), x))
        low = self.apply(Opcode.SUBTRACT_BITS, self.apply(Opcode.ADD, low, rounder), rounder)
        x = self.apply(Opcode.ADD_BITS, self.shift(Opcode.SHIFT_LEFT, high, 32), low)
        cdef int lowest = self.number(a, INT64_MIN)
        cdef int size = self.apply(Opcode.AND_NOT, lowest, a)
        return self.cast(
            self.choose(Opcode.LESS, size, self._real(a, 2.0**63), x, lowest), Type.I64
        )

    cdef int _look_up(self, Instruction made) except -1:
        cdef int index = made.operands[0], lower, bit
        if made.type == Type.F32:  # each half of the table, and then the bit that tells them apart
            made.step //= 2
            lower = self.add(made)
            made.immediate += 4 * made.step
            bit = self.apply(Opcode.AND, index, self.number(index, made.step))
            if made.lanes == 1:
                bit = self.apply(Opcode.OR, bit, self.number(index, 0x3F800000))
                return self.choose(
                    Opcode.EQUAL, bit, self.number(index, 0x3F800000), lower, self.add(made)
                )
            bit = self.cast(bit, Type.I32)
            return self.choose(Opcode.EQUAL, bit, self.number(bit, 0), lower, self.add(made))
        index = self.cast(
            self.apply(Opcode.AND, index, self.number(index, made.step - 1)), Type.I64
        )
        cdef int table = self.builder.constant(Type.I64, made.immediate)
        cdef int opcode = Opcode.GATHER if made.lanes > 1 else Opcode.LOAD
        made = instruction(opcode, made.type, made.lanes, table, index, NONE)
        made.scale, made.flags = 8, INVARIANT
        return self.builder.add(made)
