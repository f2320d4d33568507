"""What a compiled function does in Python on each call: read and check captured state, do
arithmetic on Python numbers, and pack up its results."""

cimport cython
cimport numpy as cnp
from cpython.ref cimport PyObject
from libc.string cimport memcmp

from nnvm._core.calls.journal cimport Journal
from nnvm._core.runtime.program cimport ArrayLayout

import weakref

import numpy as np

cnp.import_array()


cdef extern from "Python.h":
    object PyObject_Vectorcall(object function, PyObject** args, size_t count, PyObject* names)
    ctypedef struct PyWeakReference:
        PyObject* wr_object  # None once it has died. Reading it is quicker than a call.


cdef enum:
    INLINE_ARGUMENTS = 4

cdef enum Action:
    CALL
    STEP
    START_JOURNAL
    EXPECT_VALUE
    EXPECT_REFERENT
    EXPECT_ADDRESS
    EXPECT_LAYOUT


@cython.final
cdef class _Instruction:
    cdef Action action
    cdef object subject
    cdef tuple slots, held
    cdef size_t address
    cdef Py_ssize_t inline_slots[INLINE_ARGUMENTS]

    def __cinit__(self, Action action, subject, tuple slots, tuple held):
        self.action, self.subject, self.slots, self.held = action, subject, slots, held
        for position, slot in enumerate(slots[:INLINE_ARGUMENTS]):
            self.inline_slots[position] = slot

    cdef inline object argument(self, Py_ssize_t position, list values):
        cdef Py_ssize_t slot = (
            self.inline_slots[position] if position < INLINE_ARGUMENTS else self.slots[position]
        )
        return values[slot] if slot >= 0 else self.held[position]

    cdef object call(self, list values):
        cdef PyObject* arguments[INLINE_ARGUMENTS]
        cdef Py_ssize_t position, count = len(self.slots)
        if count > INLINE_ARGUMENTS:
            return self.subject(*[self.argument(position, values) for position in range(count)])
        for position in range(count):
            argument = self.argument(position, values)  # kept alive by its list or tuple
            arguments[position] = <PyObject*>argument
        return PyObject_Vectorcall(self.subject, arguments, count, NULL)


@cython.final
cdef class Tape:
    """Instructions over a list of values. Slots below zero stand for objects that never change."""

    def __cinit__(self):
        self._instructions = []

    def __len__(self):
        return len(self._instructions)

    def call(self, function, tuple slots not None, tuple arguments not None, bint is_step=False):
        """Appends `function(*arguments)` to the values, each argument taken from its slot.

        One that `is_step` may have effects, so `agrees` leaves it out.
        """
        held = tuple([value if slot < 0 else None for slot, value in zip(slots, arguments)])
        self._instructions.append(_Instruction(STEP if is_step else CALL, function, slots, held))

    def start_journal(self):
        """Appends a journal of the call to the values."""
        self._instructions.append(_Instruction(START_JOURNAL, None, (), ()))

    def expect_value(self, Py_ssize_t slot, value):
        if slot >= 0:
            self._instructions.append(_Instruction(EXPECT_VALUE, value, (slot,), ()))

    def expect_referent(self, Py_ssize_t slot, value):
        """That very object, which the tape does not keep alive. It must allow weak references."""
        self._instructions.append(_Instruction(EXPECT_REFERENT, weakref.ref(value), (slot,), ()))

    def expect_address(self, Py_ssize_t slot, value):
        """That very object or, once it has died, another of its class in its place."""
        cdef _Instruction instruction = _Instruction(EXPECT_ADDRESS, type(value), (slot,), ())
        instruction.address = <size_t><void*>value
        self._instructions.append(instruction)

    def expect_layout(self, Py_ssize_t slot, ArrayLayout layout not None):
        self._instructions.append(_Instruction(EXPECT_LAYOUT, layout, (slot,), ()))

    cpdef bint run(self, list values, tuple args=(), dict kwargs=None) except -1:
        """Whether all went as it did when recorded. If not, tracing again finds out why."""
        try:
            return len(self._instructions) == 0 or self._replay(values, args, kwargs, None)
        except Exception:
            return False

    def agrees(self, list recorded not None, Py_ssize_t first_slot):
        """Whether its guards hold for the values of another tape, and it would give as many."""
        cdef list values = recorded[:first_slot]
        try:
            return self._replay(values, None, None, recorded) and len(values) == len(recorded)
        except Exception:
            return False

    cdef bint _replay(self, list values, tuple args, dict kwargs, list recorded) except -1:
        cdef _Instruction instruction
        cdef PyObject* referent
        for item in self._instructions:
            instruction = <_Instruction>item
            if instruction.action <= START_JOURNAL:
                if recorded is not None and instruction.action != CALL:
                    values.append(recorded[len(values)])
                elif instruction.action == START_JOURNAL:
                    values.append(Journal(args, kwargs))
                else:
                    values.append(instruction.call(values))
                continue
            found = values[instruction.inline_slots[0]]
            if instruction.action == EXPECT_LAYOUT:
                if not (<ArrayLayout>instruction.subject).matches(found):
                    return False
            elif instruction.action == EXPECT_REFERENT:
                referent = (<PyWeakReference*><PyObject*>instruction.subject).wr_object
                if found is None or <PyObject*>found != referent:
                    return False
            elif instruction.action == EXPECT_ADDRESS:
                if <size_t><void*>found != instruction.address:
                    return False
                if type(found) is not instruction.subject:
                    return False
            elif found is not instruction.subject and not _is_same(found, instruction.subject):
                return False
        return True


cdef bint _is_same(found, expected) except -1:
    if found is expected:
        return True
    if type(found) is not type(expected):
        return False
    if type(found) is tuple:
        if len(found) != len(expected):
            return False
        for position in range(len(found)):
            if not _is_same(found[position], expected[position]):
                return False
        return True
    if type(found) in (int, str, bytes):
        return found == expected
    if type(found) in (float, complex) or isinstance(found, np.generic):
        return bits_of(found) == bits_of(expected)
    return False


def has_contents(cnp.ndarray array not None, tuple layout not None, bytes data not None):
    """Whether an array has this `(dtype, shape, strides)`, and this result of `tobytes("A")`."""
    cdef object boxed = array
    if (boxed.dtype, boxed.shape, boxed.strides) != layout or boxed.nbytes != len(data):
        return False
    if not cnp.PyArray_ISONESEGMENT(array):
        return boxed.tobytes("A") == data
    return memcmp(cnp.PyArray_DATA(array), <char*>data, len(data)) == 0


def bits_of(value):
    """A key that tells numbers or arrays of one type apart, NaN and signed zeros included."""
    return value if type(value) is int else np.asarray(value).tobytes()
