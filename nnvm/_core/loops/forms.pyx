"""Lets Python write a form: what an operator does to one element, as a function to inline."""

cimport cython
from libc.stdint cimport int64_t, uint64_t

from nnvm._core.loops.builder cimport Builder
from nnvm._core.loops.ir cimport (
    NONE,
    Function,
    Instruction,
    Opcode,
    Type,
    instruction,
    is_float,
    signed_type,
    unsigned_type,
)

cdef dict _part_types = {}


cpdef tuple part_types(dtype):
    """The values of one item: two for a complex number, and bare bits for what has no type."""
    if dtype not in _part_types:
        size = dtype.itemsize // (2 if dtype.kind == "c" else 1)
        if dtype.kind == "b":
            type = Type.BOOL
        elif dtype.kind in "fc" and size in (4, 8):
            type = Type.F32 if size == 4 else Type.F64
        else:
            type = <Type>(signed_type(size) if dtype.kind == "i" else unsigned_type(size))
        _part_types[dtype] = (<object>type,) * (dtype.itemsize // min(size, 8))
    return _part_types[dtype]


def build_form(function, types):
    """Calls `function` on a value of each type. It gives one value, or a sequence of them."""
    cdef Builder builder = Builder()
    cdef Instruction parameter
    values = []
    for type in types:
        parameter = instruction(Opcode.PARAMETER, type, 1, NONE, NONE, NONE)
        parameter.immediate = len(values)
        values.append(_wrap(builder, builder.add(parameter)))
    results = function(*values)
    if isinstance(results, Value):
        results = [results]
    return builder.finish([(<Value?>result).number for result in results])


cdef Value _wrap(Builder builder, int number):
    cdef Value value = Value.__new__(Value)
    value.builder, value.number = builder, number
    return value


@cython.final
cdef class Value:
    """A scalar of the form being written. A Python number beside it takes its type."""

    cdef Builder builder
    cdef int number

    def __init__(self):
        raise TypeError("values come from build_form")

    @property
    def type(self):
        return <Type>self.builder.code[self.number].type

    cdef int coerce(self, other) except -1:
        if isinstance(other, Value):
            return (<Value>other).number
        cdef int type = self.builder.code[self.number].type
        cdef double real
        cdef float single
        if not is_float(type):
            return self.builder.constant(type, <uint64_t>(other % 2**64))
        real = other
        single = <float>real
        return self.builder.constant(
            type, (<int64_t*>&real)[0] if type == Type.F64 else (<int*>&single)[0]
        )

    cdef Value binary(self, int opcode, a, b):
        return _wrap(self.builder, self.builder.apply(opcode, self.coerce(a), self.coerce(b)))

    cdef Value add(self, int opcode, int type, tuple operands, int64_t immediate, int64_t step):
        cdef Instruction made = instruction(opcode, type, 1, NONE, NONE, NONE)
        for slot, operand in enumerate(operands):
            made.operands[slot] = self.coerce(operand)
        made.immediate, made.step = immediate, step
        return _wrap(self.builder, self.builder.add(made))

    def like(self, number):
        return _wrap(self.builder, self.coerce(number))

    def with_bits(self, uint64_t bits):
        """A constant of this type."""
        return _wrap(self.builder, self.builder.constant(self.type, bits))

    def apply(self, int opcode, *others, int64_t immediate=0):
        """An instruction whose result has this value's type."""
        return self.add(opcode, self.type, (self, *others), immediate, 0)

    def to(self, int type, int opcode=Opcode.CONVERT):
        return _wrap(self.builder, self.builder.convert(opcode, type, self.number))

    def select(self, if_true, if_false):
        """By this truth value. One of the choices must be a value."""
        cdef Value model = if_true if isinstance(if_true, Value) else if_false
        return model.add(Opcode.SELECT, model.type, (self, if_true, if_false), 0, 0)

    def look_up(self, table):
        """`table` is a contiguous array of this type, whose length is a power of two."""
        self.builder.objects.append(table)
        address = table.__array_interface__["data"][0]
        return self.add(Opcode.LOOK_UP, self.type, (self,), address, len(table))

    def unless(self, Value is_covered not None, int function, Value x not None, Value y=None):
        """This value where it is covered, and elsewhere that of the C library's function."""
        operands = (is_covered, self, x, x if y is None else y)
        return self.add(Opcode.FALLBACK, self.type, operands, function, 0)

    def checked(self, limit, Value reported not None, describe):
        """Unless this I64 is from 0 up to `limit`, the program raises `describe(reported)`."""
        self.builder.objects.append(describe)
        return self.add(Opcode.CHECK, Type.I64, (self, limit, reported), <size_t><void*>describe, 0)

    def inline(self, Function form not None, *arguments):
        """The results of another form."""
        results = self.builder.inline_form(form, [self.coerce(value) for value in arguments])
        return [_wrap(self.builder, number) for number in results]

    def load(self, int type, int64_t offset=0):
        return _wrap(self.builder, self.builder.load(type, self.number, offset))

    def store(self, Value value not None, int64_t offset=0):
        self.builder.store(self.number, offset, value.number)

    def equals(self, other):
        return self.binary(Opcode.EQUAL, self, other)

    def differs(self, other):
        return self.binary(Opcode.NOT_EQUAL, self, other)

    def __bool__(self):
        raise TypeError("a value is not known until the loop runs; use select")

    def __lt__(self, other):
        return self.binary(Opcode.LESS, self, other)

    def __le__(self, other):
        return self.binary(Opcode.LESS_EQUAL, self, other)

    def __gt__(self, other):
        return self.binary(Opcode.LESS, other, self)

    def __ge__(self, other):
        return self.binary(Opcode.LESS_EQUAL, other, self)

    def __add__(self, other):
        return self.binary(Opcode.ADD, self, other)

    def __radd__(self, other):
        return self.binary(Opcode.ADD, other, self)

    def __sub__(self, other):
        return self.binary(Opcode.SUBTRACT, self, other)

    def __rsub__(self, other):
        return self.binary(Opcode.SUBTRACT, other, self)

    def __mul__(self, other):
        return self.binary(Opcode.MULTIPLY, self, other)

    def __rmul__(self, other):
        return self.binary(Opcode.MULTIPLY, other, self)

    def __truediv__(self, other):
        return self.binary(Opcode.DIVIDE, self, other)

    def __rtruediv__(self, other):
        return self.binary(Opcode.DIVIDE, other, self)

    def __and__(self, other):
        return self.binary(Opcode.AND, self, other)

    def __or__(self, other):
        return self.binary(Opcode.OR, self, other)

    def __xor__(self, other):
        return self.binary(Opcode.XOR, self, other)

    def __lshift__(self, count):
        if isinstance(count, Value):
            return self.binary(Opcode.SHIFT_LEFT, self, count)
        return self.apply(Opcode.SHIFT_LEFT, immediate=count)

    def __rshift__(self, count):
        if isinstance(count, Value):
            return self.binary(Opcode.SHIFT_RIGHT, self, count)
        return self.apply(Opcode.SHIFT_RIGHT, immediate=count)

    def __neg__(self):
        return self ^ -0.0 if is_float(self.type) else 0 - self

    def __invert__(self):
        return self ^ self.with_bits(2**64 - 1)

    def __abs__(self):
        if is_float(self.type):
            return self.binary(Opcode.AND_NOT, -0.0, self)
        return self.binary(Opcode.MAXIMUM, self, -self)
