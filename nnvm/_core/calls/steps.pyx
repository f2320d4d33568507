"""A call that a plan leaves to Python, and the outline of its result, which picks what follows."""

cimport cython
cimport numpy as cnp
from cpython.ref cimport PyObject
from libc.string cimport memcmp

from nnvm._core.calls.journal cimport Journal

from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType

import numpy as np

cnp.import_array()


cdef extern from "Python.h":
    Py_ssize_t Py_REFCNT(PyObject* value)
    PyObject* PyTuple_GET_ITEM(object items, Py_ssize_t position)
    PyObject* PyList_GET_ITEM(object items, Py_ssize_t position)
    bint PyDict_Next(object items, Py_ssize_t* position, PyObject** key, PyObject** value)


cdef enum:
    MOST_ITEMS = 64  # of a container whose items a plan tells apart
    MOST_DEPTH = 4
    LONGEST_LABEL = 64  # of the strings that select a plan

Outline = Outcome = tuple

cdef tuple _NOTHING = (), _NO_OUTLINE = ("constant", None)
cdef tuple _DISCARDED = ((_NO_OUTLINE, _NOTHING, _NOTHING), None, _NOTHING, _NOTHING)


@cython.final
cdef class Step:
    """Is called with a journal, the callee, its arguments, and `watch_count` more arrays.

    It gives `((outline, changed, kept), result, changes, those kept)`. `changed` and `kept` are
    positions in `mutables_in` the operands: of those that the callee has written to, and of those
    that it still refers to. A write is taken back, and `changes` pairs each with what it left.

    caller: calls `(callee, args, kwargs)` from a frame that looks like the user's.
    names: of the last arguments, which go by keyword.
    route: for a step that may run only once, the names of the functions that lead to it.
    draws: whether the callee is a method of a random generator.
    is_read: whether it takes an attribute or an item, so that a short string is likely a label.
    """

    cdef object caller
    cdef tuple names
    cdef readonly frozenset route
    cdef Py_ssize_t watch_count
    cdef bint draws, is_read, is_discarded, may_write, may_keep

    def __cinit__(
        self, caller, tuple names not None, *, frozenset route=None, bint draws=False,
        bint is_read=False, bint is_discarded=False, bint may_write=False, bint may_keep=False,
        Py_ssize_t watch_count=0,
    ):
        self.caller, self.names, self.route, self.draws = caller, names, route, draws
        self.is_read, self.is_discarded = is_read, is_discarded
        self.may_write, self.may_keep, self.watch_count = may_write, may_keep, watch_count

    def __call__(self, Journal journal, callee, *operands):
        if journal is None:
            return self._run(callee, operands)
        if self.draws:
            journal.save_generator(callee.__self__)
        if self.route is None:
            return self._run(callee, operands)
        if journal.is_replaying():
            return journal.replay(callee)
        cdef tuple outcome = self._run(callee, operands)
        journal.record(self, callee, outcome, self.may_write)
        return outcome

    cdef tuple _run(self, callee, tuple operands):
        cdef Py_ssize_t end = len(operands) - self.watch_count, cut = end - len(self.names)
        cdef tuple args = operands[:cut]
        cdef dict kwargs = dict(zip(self.names, operands[cut:end])) if self.names else {}
        cdef list mutables = mutables_in(operands) if self.may_keep or self.may_write else []
        cdef list holders = _holders_of(mutables, args, kwargs) if mutables else mutables
        cdef list before = [_copy(each) for each in mutables] if self.may_write else None
        cdef list counts = _reference_counts(holders)
        cdef tuple outline
        try:
            result = self.caller(callee, args, kwargs)
        except Exception as error:
            result, outline, counts = error, ("raised", type(error), str(error)), None
        else:
            if self.is_discarded:
                result, outline = None, _NO_OUTLINE
            elif self.is_read and type(result) is str and len(result) <= LONGEST_LABEL:
                outline = "constant", result
            else:
                outline = _outline(result, Py_REFCNT(<PyObject*>result) == 1, mutables, counts, 0)
        if mutables:
            return _with_writes(outline, result, mutables, before, _kept(mutables, holders, counts))
        if outline is _NO_OUTLINE:
            return _DISCARDED
        return (outline, _NOTHING, _NOTHING), result, _NOTHING, _NOTHING


cdef list _holders_of(list mutables, tuple args, dict kwargs):
    """The mutables, and then all else through which a callee could keep one of them."""
    cdef list holders = [*mutables, args]
    for operand in args:
        _collect(operand, holders, 0, True)
    if kwargs:
        holders.append(kwargs)
        _collect(kwargs, holders, -1, True)
    return holders


cdef list _kept(list mutables, list holders, list counts):
    """The positions of the mutables that have gained a reference, or lie in what has."""
    cdef list found = []
    cdef Py_ssize_t position
    for position in range(len(holders) if counts is not None else 0):
        if _reference_count(PyList_GET_ITEM(holders, position)) > <Py_ssize_t>counts[position]:
            _collect(holders[position], found, -1, False)
    if not found:
        return found
    addresses = set(map(id, found))
    return [position for position in range(len(mutables)) if id(mutables[position]) in addresses]


cdef tuple _with_writes(tuple outline, result, list mutables, list before, list kept):
    cdef list changed = [], changes = []
    cdef Py_ssize_t position
    for position in range(len(mutables)):
        if before is not None and not _has_contents(mutables[position], before[position]):
            changed.append(position)
            changes.append((mutables[position], _copy(mutables[position])))
    if not (changed or kept):
        return (outline, _NOTHING, _NOTHING), result, _NOTHING, _NOTHING
    for position in changed:
        refill(mutables[position], before[position])
    those_kept = tuple([mutables[position] for position in kept])
    return (outline, tuple(changed), tuple(kept)), result, tuple(changes), those_kept


cpdef list mutables_in(tuple operands):
    """The numeric arrays, lists and dicts among them, and inside the containers."""
    cdef list found = []
    for operand in operands:
        _collect(operand, found, 0, False)
    return found


cdef int _collect(value, list found, int depth, bint wants_tuples) except -1:
    kind = type(value)
    if kind is tuple if wants_tuples else kind is list or kind is dict or _is_numeric_array(value):
        found.append(value)
    if depth < MOST_DEPTH and (kind is tuple or kind is list or kind is dict):
        for item in value.values() if kind is dict else value:
            _collect(item, found, depth + 1, wants_tuples)
    return 0


cpdef refill(target, contents):
    """Gives an array, a list or a dict the contents of another."""
    if type(target) is dict:
        target.clear()
        target.update(contents)
    else:
        target[slice(None) if type(target) is list else ...] = contents


cdef inline bint _is_numeric_array(value) noexcept:
    return cnp.PyArray_CheckExact(value) and cnp.PyArray_ISNUMBER(<cnp.ndarray>value)


cdef object _copy(value):
    if cnp.PyArray_CheckExact(value):
        return cnp.PyArray_NewCopy(<cnp.ndarray>value, cnp.NPY_ANYORDER)
    return value.copy()


cdef bint _has_contents(value, copy) except -1:
    if type(value) is list:
        return list(map(id, value)) == list(map(id, copy))
    if type(value) is dict:
        return list(value) == list(copy) and _has_contents([*value.values()], [*copy.values()])
    cdef cnp.ndarray array = value, other = copy
    if not cnp.PyArray_ISONESEGMENT(array) or not cnp.PyArray_SAMESHAPE(array, other):
        return value.tobytes() == copy.tobytes()
    return memcmp(cnp.PyArray_DATA(array), cnp.PyArray_DATA(other), cnp.PyArray_NBYTES(array)) == 0


cdef list _reference_counts(list values):
    cdef Py_ssize_t position
    return [_reference_count(PyList_GET_ITEM(values, position)) for position in range(len(values))]


cdef inline Py_ssize_t _reference_count(PyObject* value) noexcept:
    """A view of a view refers to the array that owns the memory."""
    cdef PyObject* base = NULL
    if cnp.PyArray_CheckExact(<object>value):
        base = cnp.PyArray_BASE(<cnp.ndarray>value)
    return Py_REFCNT(value) + (Py_REFCNT(base) if base != NULL else 0)


cdef tuple _outline(value, bint is_owned, list mutables, list counts, int depth):
    """A value `is_owned` if nothing else refers to it. `counts` grows for each operand in it."""
    kind = type(value)
    if kind is float or kind is int or kind is complex or isinstance(value, cnp.number):
        return ("object", kind, False) if kind is np.timedelta64 else ("number", kind)
    if value is None or kind is bool:
        return "constant", value
    for position in range(len(mutables)):
        if mutables[position] is value:
            for other in range(position, len(mutables)):
                counts[other] += mutables[other] is value
            return "operand", position
    if _is_numeric_array(value):
        is_new = is_owned and _owns_memory(value)
        is_aligned = cnp.PyArray_ISALIGNED(<cnp.ndarray>value)
        return "array", is_new, value.dtype, value.shape, value.strides, is_aligned
    if kind is np.bool:
        return "number", kind
    if isinstance(value, (type, np.dtype, ModuleType)):
        return "constant", value
    if kind is MethodType or kind is BuiltinFunctionType or kind is FunctionType:
        return "object", kind, False, getattr(value, "__qualname__", None)
    is_tuple = kind is tuple or (isinstance(value, tuple) and _is_plain_named_tuple(value))
    is_container = is_tuple or (is_owned and (kind is list or kind is dict))
    if is_container and depth < MOST_DEPTH and len(value) <= MOST_ITEMS:
        keys = tuple(value) if kind is dict else None
        if keys is None or set(map(type, keys)) <= {str}:
            return "tree", (kind, keys), _outline_items(value, is_owned, mutables, counts, depth)
    return "object", kind, is_owned


cdef tuple _outline_items(items, bint is_owned, list mutables, list counts, int depth):
    cdef list outlines = []
    cdef Py_ssize_t position, cursor = 0
    cdef PyObject* item = NULL
    cdef bint is_alone
    for position in range(len(items)):
        if type(items) is dict:
            PyDict_Next(items, &cursor, NULL, &item)
        elif type(items) is list:
            item = PyList_GET_ITEM(items, position)
        else:
            item = PyTuple_GET_ITEM(items, position)
        is_alone = is_owned and Py_REFCNT(item) == 1
        outlines.append(_outline(<object>item, is_alone, mutables, counts, depth + 1))
    return tuple(outlines)


cdef bint _is_plain_named_tuple(value) except -1:
    return hasattr(value, "_fields") and not getattr(value, "__dict__", None)


cdef bint _owns_memory(cnp.ndarray array) noexcept:
    cdef PyObject* base = cnp.PyArray_BASE(array)
    if base == NULL:
        return cnp.PyArray_CHKFLAGS(array, cnp.NPY_ARRAY_OWNDATA)
    if Py_REFCNT(base) != 1 or not cnp.PyArray_CheckExact(<object>base):
        return False
    return cnp.PyArray_ISWRITEABLE(array) and _owns_memory(<cnp.ndarray>base)
