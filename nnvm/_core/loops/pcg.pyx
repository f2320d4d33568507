"""PCG64, which `default_rng` gives, in the loop IR. It works on the generator's own state."""

from libc.stdint cimport int64_t

from nnvm._core.loops.builder cimport Builder
from nnvm._core.loops.ir cimport INVARIANT, Opcode, Type
from nnvm._core.loops.samplers cimport LAYERS, STATE_FIELD

MULTIPLIER = 0x2360ED051FC65DA4_4385DF649FCCF645

cdef int64_t _HIGH = MULTIPLIER >> 64, _LOW = MULTIPLIER & (2**64 - 1)


cdef Advance advance(Builder builder, int stream) except *:
    """The next state and its output. Nothing is stored."""
    cdef int state = builder.load(Type.I64, stream, STATE_FIELD, INVARIANT)
    low, high, step_low, step_high = [
        builder.load(Type.U64, state, 8 * n, INVARIANT if n > 1 else 0) for n in range(4)
    ]
    cdef int new_low = builder.apply(
        Opcode.ADD, builder.with_number(Opcode.MULTIPLY, low, _LOW), step_low
    )
    cdef int carry = builder.convert(
        Opcode.CONVERT, Type.U64, builder.apply(Opcode.LESS, new_low, step_low)
    )
    cdef int new_high = step_high
    for term in (  # in the order in which they are ready
        builder.with_number(Opcode.MULTIPLY, low, _HIGH),
        builder.with_number(Opcode.MULTIPLY, high, _LOW),
        builder.with_number(Opcode.MULTIPLY_HIGH, low, _LOW),
        carry,
    ):
        new_high = builder.apply(Opcode.ADD, new_high, term)

    cdef int folded = builder.apply(Opcode.XOR, new_high, new_low)
    cdef int turn = builder.with_number(Opcode.SHIFT_RIGHT, new_high, 58)
    cdef int back = builder.apply(Opcode.SUBTRACT, builder.constant(Type.U64, 0), turn)
    cdef int word = builder.apply(
        Opcode.OR,
        builder.apply(Opcode.SHIFT_RIGHT, folded, turn),
        builder.apply(Opcode.SHIFT_LEFT, folded, builder.with_number(Opcode.AND, back, 63)),
    )
    return Advance(state, new_low, new_high, word)


cdef int commit(Builder builder, Advance following) except -1:
    builder.store(following.state, 0, following.low)
    return builder.store(following.state, 8, following.high)


cdef int _as_real(Builder builder, int small) except -1:
    small = builder.convert(Opcode.BITCAST, Type.I64, small)
    return builder.convert(Opcode.CONVERT, Type.F64, small)


cdef int uniform_of(Builder builder, int word) except -1:
    cdef int whole = _as_real(builder, builder.with_number(Opcode.SHIFT_RIGHT, word, 11))
    return builder.with_number(Opcode.MULTIPLY, whole, <int64_t>(1023 - 53) << 52)


cdef tuple normal_of(Builder builder, int word, int tables):
    """The draw of the ziggurat method, and whether it is accepted at once, as 99% are."""
    cdef int layer = builder.with_number(Opcode.AND, word, LAYERS - 1)
    cdef int offset = builder.convert(Opcode.BITCAST, Type.I64, layer)
    offset = builder.with_number(Opcode.MULTIPLY, offset, 8)
    cdef int row = builder.apply(Opcode.ADD, tables, offset)
    cdef int size = builder.with_number(
        Opcode.AND, builder.with_number(Opcode.SHIFT_RIGHT, word, 9), (<int64_t>1 << 52) - 1
    )
    cdef int draw = builder.apply(
        Opcode.MULTIPLY, _as_real(builder, size), builder.load(Type.F64, row, 0)
    )
    cdef int sign = builder.with_number(
        Opcode.SHIFT_LEFT, builder.with_number(Opcode.SHIFT_RIGHT, word, 8), 63
    )
    draw = builder.apply(Opcode.XOR, draw, builder.convert(Opcode.BITCAST, Type.F64, sign))
    return draw, builder.apply(Opcode.LESS, size, builder.load(Type.U64, row, 8 * LAYERS))
