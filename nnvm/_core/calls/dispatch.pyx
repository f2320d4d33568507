"""The path of a call: from arguments to their plan, and through its stages to the result."""

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.contextvars cimport get_value, get_value_no_default
from libc.string cimport memcmp
from numpy cimport npy_intp

from nnvm._core.runtime.program cimport Program
from nnvm._core.runtime.system cimport float_mode
from nnvm._core.calls.journal cimport Journal
from nnvm._core.calls.tape cimport Tape
from nnvm._core.calls.trees cimport check_depth, split
from nnvm._core.calls.storage cimport Storage

from contextvars import ContextVar
from types import MethodType

import numpy as np

from nnvm._support.context import ACTIVE_TRACE
from nnvm._core.graph.values import is_foreign_array
from nnvm._support import float_errors
from nnvm._support.lazy_arrays import lazy_signature
from nnvm.errors import ArgumentError

cnp.import_array()

DEBUG_NANS = ContextVar("nnvm.debug_nans", default=False)
# An argument of one of these classes is used by steps alone, so any other of its class would do.
FOREIGN_CLASSES = set()

cdef set _foreign_classes = FOREIGN_CLASSES
cdef object _float_settings = float_errors.FLOAT_SETTINGS
cdef object _latest_settings = None, _latest_modes = None
cdef object _active_trace = ACTIVE_TRACE, _debug_nans = DEBUG_NANS
cdef frozenset _COMPARED_BY_VALUE = frozenset([bool, str, bytes, range])
cdef unsigned long long _clock = 0
cdef bytes _latest_words = b""

cdef enum:
    BUFFERED_WORDS = 256

cdef enum Tag:
    ARRAY = 1
    FLOAT
    INTEGER
    COMPLEX
    NUMPY_SCALAR
    CONTAINER
    STATIC
    LAZY_ARRAY
    FOREIGN
    FLOAT_MODE


def is_dynamic(leaf):
    """Whether a leaf is fed to a plan, rather than being part of what selects one."""
    kind = type(leaf)
    if kind in (np.ndarray, float, int, complex) or issubclass(kind, (np.number, np.bool)):
        return True
    return is_foreign_array(leaf)


def is_in_key(leaf):
    """Whether a plan's key tells all about a leaf. Any other is among the values of a call."""
    return leaf is None or type(leaf) in _COMPARED_BY_VALUE


@cython.final
@cython.freelist(8)
cdef class _Signature:
    """Collects the leaves of the arguments, and the key that selects their plan."""

    cdef list leaves, objects
    cdef npy_intp* words
    cdef Py_ssize_t count
    cdef bint has_eager

    cdef inline int add(self, npy_intp word) except -1:
        if self.count == BUFFERED_WORDS:
            self.add_object(self.take_words())
        self.words[self.count] = word
        self.count += 1
        return 0

    cdef add_object(self, value):
        if self.objects is None:
            self.objects = []
        self.objects.append(value)

    cdef bytes take_words(self):
        """Calls tend to repeat, and the same object need not be hashed again."""
        global _latest_words
        cdef Py_ssize_t size = self.count * sizeof(npy_intp)
        self.count = 0
        if len(_latest_words) != size or memcmp(<char*>_latest_words, self.words, size):
            _latest_words = PyBytes_FromStringAndSize(<char*>self.words, size)
        return _latest_words

    cdef object key(self):
        return self.take_words() if self.objects is None else (self.take_words(), *self.objects)

    cdef int add_array(self, cnp.ndarray array, leaf) except -1:
        cdef int dim, rank = cnp.PyArray_NDIM(array)
        cdef npy_intp traits = cnp.PyArray_ISALIGNED(array) + 2 * cnp.PyArray_ISNOTSWAPPED(array)
        self.add(ARRAY | traits << 4 | rank << 8 | <npy_intp>cnp.PyArray_TYPE(array) << 16)
        for dim in range(rank):
            self.add(cnp.PyArray_DIM(array, dim))
            self.add(cnp.PyArray_STRIDE(array, dim))
        self.leaves.append(leaf)
        return 0

    cdef int visit(self, value, int depth) except -1:
        if cnp.PyArray_CheckExact(value):
            return self.add_array(<cnp.ndarray>value, value)
        kind = type(value)
        if kind is float or kind is int or kind is complex:
            self.leaves.append(value)
            return self.add(FLOAT if kind is float else INTEGER if kind is int else COMPLEX)
        if isinstance(value, Storage):
            self.has_eager = True
            return self.add_array((<Storage>value).data, value)
        if value is None:
            return self.add(STATIC | 2 << 8)
        if isinstance(value, cnp.number) or kind is np.bool:
            self.leaves.append(value)
            self.add(NUMPY_SCALAR)
            return self.add(<npy_intp><void*>kind)
        if kind in _COMPARED_BY_VALUE:
            self.add_object(value)
            return self.add(STATIC)

        parts = split(value)
        if parts is not None:
            check_depth(depth)
            self.add_object(parts[0])
            self.add(CONTAINER | len(parts[1]) << 8)
            for child in <tuple>parts[1]:
                self.visit(child, depth + 1)
        elif kind is np.memmap:
            value = np.asarray(value)
            self.add_array(value, value)
        elif kind in _foreign_classes or is_foreign_array(value):
            lazy = None if kind in _foreign_classes else lazy_signature(value)
            self.leaves.append(value)
            self.add_object(kind if lazy is None else lazy)
            self.add(FOREIGN if lazy is None else LAZY_ARRAY)
        else:
            # The object may die and leave its address to another, so the plan checks it too.
            self.leaves.append(value)
            self.add(STATIC | 1 << 8)
            if kind is MethodType:  # which is made anew at each access
                function = value.__func__
                self.add(<npy_intp><void*>function)
                value = value.__self__
            self.add(<npy_intp><void*>value)
        return 0


@cython.final
cdef class Stage:
    """A tape, then a program that reads the slots `inputs` and appends its results to the values.

    The last stage of a path builds the result with `epilogue`. Any other goes on to the branch for
    `outcome(values[slot])`, after dropping the values in `released`. `last_used` grows with each
    call that ends here.
    """

    cdef readonly Tape tape, epilogue
    cdef readonly Program program
    cdef readonly tuple inputs, released
    cdef readonly Py_ssize_t slot
    cdef readonly object outcome, notes
    cdef readonly dict branches
    cdef readonly unsigned long long last_used
    cdef bytes _input_slots

    def __cinit__(
        self, Tape tape not None, Program program, tuple inputs not None, Py_ssize_t slot, notes,
        *, Tape epilogue=None, outcome=None, tuple released not None=(),
    ):
        self.tape, self.program, self.inputs, self.slot = tape, program, inputs, slot
        self.notes, self.epilogue, self.outcome, self.released = notes, epilogue, outcome, released
        self.branches, self._input_slots = {}, np.array(inputs, np.intp).tobytes()
        if program is not None and len(inputs) != len(program.inputs):
            raise ArgumentError(f"the program takes {len(program.inputs)} arrays")
        self.touch()

    cdef inline void touch(self) noexcept:
        global _clock
        _clock += 1
        self.last_used = _clock

    cpdef compute(self, list values):
        cdef const Py_ssize_t* slots = <const Py_ssize_t*><char*>self._input_slots
        cdef Py_ssize_t count = len(values)
        try:
            if self.program is not None:
                self.program.append_results(values, values, slots, NULL)
        except BaseException:
            del values[count:]
            raise
        for slot in self.released:
            values[slot] = None


cdef class Dispatcher:
    """Runs the plan for a call's arguments. A subclass makes the plans that are missing.

    The `_plain` function runs in their place for the `_plain_keys`, or for all.
    """

    def __cinit__(self):
        self._roots, self._plain_keys = {}, set()

    def __call__(self, *args, **kwargs):
        trace = get_value(_active_trace)
        if trace is not None:
            return self._inline(trace, args, kwargs)
        if self._is_always_plain:
            return self._plain(*args, **kwargs)
        cdef list values = []
        cdef bint has_eager = False
        key = describe(args, kwargs, values, &has_eager)
        if has_eager:
            return _first_eager(values)._call_compiled(self, args, kwargs)
        if self._plain_keys and key in self._plain_keys:
            return self._plain(*args, **kwargs)
        return self.run(key, values, args, kwargs)

    cdef object run(self, key, list values, tuple args, dict kwargs):
        cdef Py_ssize_t leaf_count = len(values)
        cdef Stage stage = None if get_value(_debug_nans) else self._roots.get(key)
        failure = None
        try:
            while stage is not None and stage.tape.run(values, args, kwargs):
                stage.compute(values)
                if stage.epilogue is not None:
                    if not stage.epilogue.run(values, args, kwargs):
                        break
                    stage.touch()
                    return values[stage.slot]
                stage = stage.branches.get(stage.outcome(values[stage.slot]))
        except BaseException as error:
            failure = error
        journal = _journal_in(values) or Journal(args, kwargs)
        del values[leaf_count:]
        if failure is None:
            return self._trace(key, values, journal)
        try:
            return self._recover(key, values, journal, stage, failure)
        finally:
            failure = None  # Its traceback leads back here.


cdef object _journal_in(list values):
    for value in values:
        if type(value) is Journal:
            return value


cdef object _first_eager(list leaves):
    for leaf in leaves:
        if isinstance(leaf, Storage):
            return leaf


cdef int unwrap_eager(list leaves) except -1:
    cdef Py_ssize_t position
    for position in range(len(leaves)):
        if isinstance(leaves[position], Storage):
            leaves[position] = (<Storage>leaves[position]).data
    return 0


cdef object describe(tuple args, dict kwargs, list leaves, bint* has_eager):
    """The key of a call's plan. An eager array has that of its data, and is a leaf as it is."""
    cdef npy_intp words[BUFFERED_WORDS]
    cdef _Signature signature = _Signature.__new__(_Signature)
    signature.leaves, signature.words = leaves, words
    for value in args:
        signature.visit(value, 2)
    for name, value in kwargs.items():
        signature.add(CONTAINER | 1 << 4)
        signature.add_object(name)
        signature.visit(value, 2)
    if float_mode():  # constants are folded in the mode of the call that plans
        signature.add(FLOAT_MODE | <npy_intp>float_mode() << 8)
    settings = get_value_no_default(_float_settings)
    if settings is not None and (modes := _asked_modes(settings)):
        signature.add_object(modes)
    has_eager[0] = signature.has_eager
    return signature.key()


cdef object _asked_modes(settings):
    global _latest_settings, _latest_modes
    if settings is not _latest_settings:
        _latest_modes, _latest_settings = float_errors.asked_modes(), settings
    return _latest_modes


def describe_arguments(tuple args not None, dict kwargs not None):
    """The key of a call's plan, and the leaves that are its first values."""
    cdef list leaves = []
    cdef bint has_eager = False
    key = describe(args, kwargs, leaves, &has_eager)
    unwrap_eager(leaves)
    return key, leaves
