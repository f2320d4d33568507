"""The immutable values that nodes carry: types, literals and attribute maps."""

cimport cython
from cpython.pyport cimport PY_SSIZE_T_MAX

import numpy as np

from nnvm._support.advice import advice_for_dtype, refusal_of_array
from nnvm.errors import DTypeError, ShapeError

MAX_RANK = 64
NUMERIC_KINDS = "biufc"

cdef dict _WEAK_TYPES = {
    int: TensorType((), np.dtype(np.int64), True),
    float: TensorType((), np.dtype(np.float64), True),
    complex: TensorType((), np.dtype(np.complex128), True),
}


def format_shape(shape):
    """`[batch,?,3]`; `[]` for a scalar and `?` for an unknown rank."""
    if shape is None:
        return "?"
    return "[" + ",".join(["?" if size is None else str(size) for size in shape]) + "]"


def numeric_dtype(dtype):
    """`dtype` as a native NumPy dtype. Anything but booleans and numbers is refused."""
    try:
        dtype = np.dtype(dtype)
    except (TypeError, SyntaxError) as error:
        raise DTypeError(str(error)) from None
    if dtype.kind not in NUMERIC_KINDS:
        raise DTypeError(f"dtype {dtype} is not numeric; {advice_for_dtype(dtype)}")
    return np.dtype(dtype.char)


def plain_array(value):
    """`value` as an ndarray, unless that would strip it of a mask, labels or units."""
    kind = type(value)
    if kind is not np.ndarray:
        if hasattr(kind, "get_internals"):
            raise DTypeError(
                "a symbol has no values for a compiled function or a loop to run on; apply a plain "
                "function to it, or turn it into a model with nnvm.compile and call that on arrays"
            )
        if kind is not np.memmap and is_foreign_array(value):
            raise DTypeError(refusal_of_array(value))
        value = np.asarray(value)
    numeric_dtype(value.dtype)
    return value


def is_foreign_array(value):
    """Whether `value` converts itself to an array, and is neither an ndarray nor a NumPy scalar."""
    kind = type(value)
    if kind is np.ndarray or issubclass(kind, np.generic):
        return False
    return hasattr(kind, "__array__")


@cython.final
@cython.no_gc
cdef class TensorType:
    """What is known of an array before it exists.

    `shape` is None for an unknown rank, and holds integers, names and None. `dtype` may be None.
    A weak type is that of a Python number, which takes the precision of the array it meets.
    """

    def __init__(self, tuple shape=None, dtype=None, bint weak=False):
        self.shape = shape
        self.dtype = dtype
        self.weak = weak
        self.itemsize = 0 if dtype is None else dtype.itemsize
        self.size = _count_elements(shape, self.itemsize)
        self.is_static = self.size >= 0 and dtype is not None
        self.is_inexact = dtype is not None and dtype.kind in "fc"
        self.is_complex = dtype is not None and dtype.kind == "c"
        self._hash = hash((shape, dtype, weak))

    def __hash__(self):
        return self._hash

    def __eq__(self, other):
        if type(other) is not TensorType:
            return NotImplemented
        cdef TensorType that = other
        if self._hash != that._hash or self.weak != that.weak or self.shape != that.shape:
            return False
        # NumPy holds float64 equal to None.
        return self.itemsize == that.itemsize and self.dtype == that.dtype

    def __repr__(self):
        return f"{'?' if self.dtype is None else self.dtype}{format_shape(self.shape)}"

    def __reduce__(self):
        return TensorType, (self.shape, self.dtype, self.weak)


cdef Py_ssize_t _count_elements(tuple shape, Py_ssize_t itemsize) except -2:
    """The size of `shape`, or -1 where that is not known."""
    if shape is None:
        return -1
    if len(shape) > MAX_RANK:
        raise ShapeError(f"an array has at most {MAX_RANK} axes, not {len(shape)}")
    # NumPy needs the other axes of an empty array to be addressable too.
    count, is_empty = 1, False
    for size in shape:
        if type(size) is not int:
            return -1
        if size < 0:
            raise ShapeError(f"an array cannot have the shape {format_shape(shape)}")
        count, is_empty = count * (size or 1), is_empty or size == 0
    if count * max(itemsize, 1) > PY_SSIZE_T_MAX:
        raise ShapeError(f"an array of shape {format_shape(shape)} is too big to address")
    return 0 if is_empty else count


@cython.final
cdef class Literal:
    """A Python number or a private read-only array. Two are equal when their bits are."""

    def __init__(self, value):
        self.type = _WEAK_TYPES.get(type(value))
        if self.type is None:
            value = _frozen_copy(plain_array(value))
            self.type = TensorType(value.shape, value.dtype)
        self.value = value

    @staticmethod
    def sharing(array):
        """A literal on the memory of an array that nobody changes any more.

        It is not read for hashing, so it equals only literals that share the same array.
        """
        if not (array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative):
            return Literal(array)
        cdef Literal literal = Literal.__new__(Literal)
        literal.type = TensorType(array.shape, numeric_dtype(array.dtype))
        literal.value = array.view(literal.type.dtype)
        literal.value.setflags(write=False)
        return literal

    def _bits(self):
        if type(self.value) is int:
            return self.value
        if type(self.value) is np.ndarray and self.value.base is not None:
            return self.value.ctypes.data
        return np.asarray(self.value).tobytes()

    def __hash__(self):
        if self._hash == 0:
            self._hash = hash((self.type, self._bits()))
        return self._hash

    def __eq__(self, other):
        if type(other) is not Literal:
            return NotImplemented
        return self.type == other.type and self._bits() == other._bits()

    def __repr__(self):
        return str(self.value) if self.type.shape == () else repr(self.type)

    def __reduce__(self):
        return Literal, (self.value,)


cdef object _frozen_copy(array):
    copy = np.array(array, dtype=array.dtype.char, order="C")
    copy.setflags(write=False)
    return copy


cdef _refuse_change():
    raise TypeError("the attributes of a node cannot be changed")


@cython.final
cdef class Attrs(dict):
    """A node's attributes: a dict that is hashable and cannot be changed."""

    def __hash__(self):
        if self._hash == 0:
            self._hash = hash(frozenset(self.items()))
        return self._hash

    def __eq__(self, other):
        return dict.__eq__(self, other)

    def __ne__(self, other):
        return dict.__ne__(self, other)

    def __setitem__(self, key, value):
        _refuse_change()

    def __delitem__(self, key):
        _refuse_change()

    def __ior__(self, other):
        _refuse_change()

    def __reduce__(self):
        return Attrs, (dict(self),)

    def clear(self):
        _refuse_change()

    def pop(self, *args):
        _refuse_change()

    def popitem(self):
        _refuse_change()

    def setdefault(self, *args):
        _refuse_change()

    def update(self, *args, **kwargs):
        _refuse_change()
