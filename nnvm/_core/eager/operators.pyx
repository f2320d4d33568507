"""The short path from Python's operators and NumPy's ufuncs to an operation."""

cimport cython
cimport numpy as cnp
from cpython.contextvars cimport get_value

from nnvm._core.calls.dispatch cimport describe
from nnvm._core.eager.recording cimport Operation
from nnvm._core.calls.storage cimport Storage, wrap
from nnvm._core.runtime.program cimport ArrayLayout, Program

from nnvm._core.calls.dispatch import DEBUG_NANS
from nnvm._support.context import ACTIVE_TRACE
from nnvm._core.eager.recording import RECORDING

cnp.import_array()

cdef dict _routes = {}
cdef object _active_trace = ACTIVE_TRACE, _debug_nans = DEBUG_NANS, _recording = RECORDING
cdef Py_ssize_t _RECENT_PROGRAMS = 8
cdef object _LARGEST_EXACT = 2**53


cdef class Operand(Storage):
    """A subclass gives `_operation_for(op)`, and `_as_operand(value)` for what is rare."""

    def _apply(self, op, tuple operands not None):
        return _apply(self, op, operands)

    def _operate(self, op, tuple operands not None):
        if len(operands) == 1:
            return _apply(self, op, operands)
        return _binary(self, op, operands[0], operands[1])


def binary_methods(op):
    """The forward and the reflected method for one of Python's operators."""

    def forward(Operand self not None, other):
        return _binary(self, op, self, other)

    def reflected(Operand self not None, other):
        return _binary(self, op, other, self)

    return forward, reflected


def unary_method(op):
    def method(Operand self not None):
        return _apply(self, op, (self,))

    return method


cdef inline bint _is_ready(value) noexcept:
    if isinstance(value, Storage) or cnp.PyArray_CheckExact(value):
        return True
    return type(value) is float or type(value) is int


cdef object _binary(Operand self, op, left, right):
    other = right if left is self else left
    if type(other) is int:
        # Beside floats it acts as a float, which a program takes with no check of its range.
        if cnp.PyArray_ISFLOAT(self.data) and abs(other) <= _LARGEST_EXACT:
            left, right = (left, float(other)) if left is self else (float(other), right)
    elif not _is_ready(other):
        if other is None or type(other) is str:
            return NotImplemented
        if getattr(type(other), "__array_ufunc__", True) is None:
            return NotImplemented
    return _apply(self, op, (left, right))


cdef object _apply(Operand self, op, tuple operands):
    cdef _Route route = _routes.get(op)
    if route is None:
        route = _routes[op] = _Route(self._operation_for(op))
    for operand in operands:
        if not _is_ready(operand):
            return route.operation.call(tuple(map(self._as_operand, operands)), None)
    return route.call(operands)


@cython.final
cdef class _Route:
    """An operator's operation, and those of its latest plans that are nothing but a program.

    Comparing layouts with these is quicker than making the key of a plan and following that.
    """

    cdef Operation operation
    cdef list programs

    def __cinit__(self, Operation operation not None):
        self.operation, self.programs = operation, []

    cdef object call(self, tuple operands):
        cdef list arguments = _plain_arguments(operands)
        if arguments is None:
            return self.operation.call(operands, None)
        for program in self.programs:
            if _takes(<Program>program, arguments):
                return wrap((<Program>program).run(arguments)[0])
        result = self.operation.call(operands, None)
        self.remember(operands)
        return result

    cdef remember(self, tuple operands):
        cdef bint has_eager
        stage = self.operation.plain._roots.get(describe(operands, {}, [], &has_eager))
        if stage is None or stage.epilogue is None or len(stage.tape) or len(stage.epilogue) != 1:
            return
        if stage.inputs == tuple(range(len(operands))):
            self.programs = [stage.program, *self.programs[:_RECENT_PROGRAMS - 1]]


cdef list _plain_arguments(tuple operands):
    """What a program takes for the operands, or None if the call needs more than a program."""
    if get_value(_active_trace) is not None or get_value(_debug_nans):
        return None
    cdef list arguments = list(operands)
    cdef Py_ssize_t position
    cdef Storage array
    for position in range(len(operands)):
        if type(operands[position]) is int:
            return None
        if isinstance(operands[position], Storage):
            array = <Storage>operands[position]
            if array.is_tracked() and get_value(_recording):
                return None
            arguments[position] = array.data
    return arguments


cdef inline bint _takes(Program program, list arguments) except -1:
    cdef Py_ssize_t position
    cdef ArrayLayout layout
    if len(program.inputs) != len(arguments):
        return False
    for position in range(len(arguments)):
        layout, argument = <ArrayLayout>program.inputs[position], arguments[position]
        if not (type(argument) is float if layout.is_scalar else layout.matches(argument)):
            return False
    return True
