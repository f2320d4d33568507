"""One named value."""

import copy
import weakref
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from nnvm._core.calls.state_lock import StateLock
from nnvm._core.graph.values import format_shape
from nnvm._support.context import ACTIVE_TRACE
from nnvm.errors import ArgumentError, DTypeError, InvalidValueError, ShapeError, TraceError
from nnvm.ir.shapes import PartialShape
from nnvm.variables.array_list import ArrayList
from nnvm.variables.directory import Directory, keys_of
from nnvm.variables.values import (
    Array,
    as_array,
    declared_shape,
    integer,
    private_copy,
    read_only_view,
    value_dtype,
)

PREFIXES = ("arg", "aux")
_READ_BY_MODELS = frozenset(
    ["storage", "is_state", "placeholder", "read_only", "removable", "_external", "_shape"]
)


class Kind(IntEnum):
    """What a variable stands for. The numbers are those of libnd4j."""

    NDARRAY = 0
    ARRAY_LIST = 1
    FLOW = 2
    CONSTANT = 3
    PLACEHOLDER = 4


class Variable:
    """An array, a list of arrays or nothing yet, known by a name or by an id and an index.

    placeholder: it must be fed, with a shape that fits the declared one.
    read_only: a graph that writes to it is refused.
    external: the array is the caller's memory, shared instead of copied.
    removable: as an intermediate, it may be released after its last use.
    prefix: "arg" or "aux", which goes before its name in an MXNet checkpoint.

    `storage` is the array itself, or None. It is for the executor, which may write into it after
    `expect_writes`, while it holds `lock`. It is another object after each assignment to `array`
    and each change of `external`.
    """

    __slots__ = (
        "_directories",
        "_dtype",
        "_external",
        "_id",
        "_index",
        "_kind",
        "_list",
        "_name",
        "_prefix",
        "_shape",
        "is_state",
        "lock",
        "placeholder",
        "read_only",
        "removable",
        "storage",
    )

    def __init__(
        self,
        array: Any = None,
        name: str | None = None,
        id: int | None = None,
        index: int = 0,
        *,
        shape: Any = None,
        dtype: DTypeLike | None = None,
        kind: Kind | None = None,
        placeholder: bool = False,
        read_only: bool = False,
        external: bool = False,
        removable: bool = True,
        prefix: str | None = None,
    ) -> None:
        self._directories: weakref.WeakSet[Directory[Variable]] = weakref.WeakSet()
        self._identify(name, id, index)
        self.is_state, self.lock = False, StateLock()
        self.storage: Array | None = None
        self._list: ArrayList | None = None
        self._dtype = None if dtype is None else value_dtype(dtype)
        self._kind = Kind.PLACEHOLDER if placeholder else Kind.NDARRAY
        self._external = bool(external)
        self.placeholder, self.read_only, self.removable = placeholder, read_only, removable
        self.prefix = prefix
        self.shape = shape
        if isinstance(array, ArrayList):
            self.list = array
        elif array is not None:
            self._store(array, self._dtype)
        if kind is not None:
            self.kind = kind

    @classmethod
    def owning(cls, array: Array, name: str) -> "Variable":
        """For a reader of files: it takes over a dense native array that nobody else changes."""
        variable = cls(None, name, dtype=array.dtype)
        variable.storage = array
        return variable

    def __setattr__(self, attribute: str, value: Any) -> None:
        object.__setattr__(self, attribute, value)
        if attribute in _READ_BY_MODELS:
            for directory in self._directories:
                directory.changes += 1

    def expect_writes(self) -> None:
        """Marks it as state, which a graph changes in place, so that no plan takes it as fixed."""
        if not self.is_state:
            self.is_state = True
            if self.storage is not None and not self._external:
                self.storage = private_copy(self.storage)  # The old one may be a plan's constant.

    @property
    def name(self) -> str | None:
        return self._name

    @name.setter
    def name(self, name: str | None) -> None:
        self._identify(name, self._id, self._index)

    @property
    def id(self) -> int | None:
        """The number of the node that produces it."""
        return self._id

    @id.setter
    def id(self, id: int | None) -> None:
        self._identify(self._name, id, self._index)

    @property
    def index(self) -> int:
        """Which output of that node it is."""
        return self._index

    @index.setter
    def index(self, index: int) -> None:
        self._identify(self._name, self._id, index)

    def _identify(self, name: str | None, id: int | None, index: int) -> None:
        """Changes the keys in every space that holds the variable, or in none."""
        if name is not None and not (isinstance(name, str) and name):
            raise ArgumentError(f"a name is a string that is not empty, not {name!r}")
        id = None if id is None else integer(id, "an id", low=-(2**31))
        index = integer(index, "an index")
        keys = keys_of(name, id, index)
        for directory in self._directories:
            directory.check_free(keys, self)
        for directory in self._directories:
            directory.enter(self, keys)
        self._name, self._id, self._index = name, id, index

    @property
    def kind(self) -> Kind:
        return self._kind

    @kind.setter
    def kind(self, kind: Kind) -> None:
        if kind not in tuple(Kind):
            raise InvalidValueError(f"a kind is a member of variables.Kind, not {kind!r}")
        self._kind = Kind(kind)

    @property
    def prefix(self) -> str | None:
        return self._prefix

    @prefix.setter
    def prefix(self, prefix: str | None) -> None:
        if prefix is not None and prefix not in PREFIXES:
            raise InvalidValueError(f"a prefix is 'arg', 'aux' or None, not {prefix!r}")
        self._prefix = prefix

    @property
    def shape(self) -> PartialShape:
        """The declared shape, which each array must fit; None lets any pass."""
        return self._shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        dims = None if shape is None else declared_shape(shape)
        if self.storage is not None:
            self._check_fit(dims, self.storage)
        self._shape = dims

    @property
    def dtype(self) -> np.dtype[Any] | None:
        """That of the array or list. Without one, the dtype that was last given, if any."""
        return self._dtype if self._list is None else self._list.dtype

    @property
    def external(self) -> bool:
        return self._external

    @external.setter
    def external(self, external: bool) -> None:
        if self.storage is not None and bool(external) != self._external:
            self.storage = private_copy(self.storage)
        self._external = bool(external)

    @property
    def array(self) -> Array:
        """A read-only view of an owned array, or the caller's own if the variable is external."""
        if self.storage is None:
            raise InvalidValueError(f"{self._label()} has no array")
        if (trace := ACTIVE_TRACE.get()) is not None:
            trace.hold_state([self.lock] if self.is_state else [])
            traced: Array = trace.capture.read(getattr, self, "storage")
            if not self._external and trace.is_traced(traced):
                traced._writable = False  # type: ignore[attr-defined]
            return traced
        return self.storage if self._external else read_only_view(self.storage)

    @array.setter
    def array(self, array: Any) -> None:
        self._refuse_in_trace()
        if array is None:
            self.storage = None
        else:
            self._store(array, None)

    def _refuse_in_trace(self) -> None:
        if ACTIVE_TRACE.get() is not None:
            raise TraceError(
                f"a compiled function cannot assign to {self._label()}, as later calls would not; "
                "return the new value, or use sym.assign in a model"
            )

    def _store(self, value: Any, dtype: np.dtype[Any] | None) -> None:
        array = self._shared(value, dtype) if self._external else private_copy(value, dtype)
        self._check_fit(self._shape, array)
        self.storage, self._list, self._dtype = array, None, value_dtype(array.dtype)
        if self._kind != Kind.CONSTANT:
            self._kind = Kind.NDARRAY

    def _shared(self, value: Any, dtype: np.dtype[Any] | None) -> Array:
        if not isinstance(value, np.ndarray):
            raise ArgumentError(
                f"{self._label()} is external, so it needs a NumPy array to share, "
                f"not a {type(value).__name__}"
            )
        if dtype is not None and dtype != value_dtype(value.dtype):
            raise DTypeError(f"{self._label()} is external, so it cannot be converted to {dtype}")
        return as_array(value)

    def _check_fit(self, dims: PartialShape, array: Array) -> None:
        if dims is not None and not _fits(dims, array.shape):
            raise ShapeError(
                f"{self._label()} is declared as {format_shape(dims)}, which an array of shape "
                f"{format_shape(array.shape)} does not fit"
            )

    @property
    def list(self) -> ArrayList | None:
        if (trace := ACTIVE_TRACE.get()) is not None:
            guarded: ArrayList | None = trace.capture.read(getattr, self, "_list")
            return guarded
        return self._list

    @list.setter
    def list(self, arrays: ArrayList | None) -> None:
        self._refuse_in_trace()
        if arrays is not None:
            if not isinstance(arrays, ArrayList):
                raise ArgumentError(f"expected an ArrayList, not a {type(arrays).__name__}")
            self.storage, self._kind = None, Kind.ARRAY_LIST
        self._list = arrays

    @property
    def has_array(self) -> bool:
        if (trace := ACTIVE_TRACE.get()) is not None:
            return not trace.capture.guard(_lacks_array, self)
        return self.storage is not None

    @property
    def has_list(self) -> bool:
        return self._list is not None

    @property
    def is_empty(self) -> bool:
        """Whether it is of the array or the list kind, and lacks that value."""
        if self._kind == Kind.ARRAY_LIST:
            return not self.has_list
        return self._kind == Kind.NDARRAY and not self.has_array

    def clone(self) -> "Variable":
        """A copy that shares no memory, even if it is external, and is in no space."""
        twin = copy.copy(self)
        if self._list is not None:
            twin._list = self._list.clone()
        if twin.storage is not None:
            twin.storage = private_copy(twin.storage)
        return twin

    def astype(self, dtype: DTypeLike) -> "Variable":
        """A clone whose array is converted as by NumPy's `astype`."""
        if self._list is not None:
            raise DTypeError(f"{self._label()} holds a list, which cannot be converted")
        twin = copy.copy(self)
        twin._dtype = value_dtype(dtype)
        if twin.storage is not None:
            twin.storage = private_copy(twin.storage, dtype)
        return twin

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.array, dtype=dtype, copy=copy)

    def __getstate__(self) -> dict[str, Any]:
        state = {slot: getattr(self, slot) for slot in Variable.__slots__}
        del state["_directories"], state["lock"]
        if self.is_state and self.storage is not None:
            with self.lock.hold():
                state["storage"] = private_copy(self.storage)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._directories, self.lock = weakref.WeakSet(), StateLock()
        for slot, value in state.items():
            setattr(self, slot, value)
        if self.storage is not None and not self._external and not self.storage.flags.writeable:
            self.storage = private_copy(self.storage)  # From a read-only out-of-band buffer.

    def _label(self) -> str:
        keys = keys_of(self._name, self._id, self._index)
        return f"variable {keys[0]!r}" if keys else "the variable"

    def __repr__(self) -> str:
        keys = "".join(f" {key!r}" for key in keys_of(self._name, self._id, self._index))
        if self._list is not None:
            return f"<Variable{keys}: {self._list!r}>"
        dtype = "?" if self._dtype is None else self._dtype
        if self.storage is None:
            return f"<Variable{keys}: {dtype}{format_shape(self._shape)}, no array>"
        return f"<Variable{keys}: {dtype}{format_shape(self.storage.shape)}>"


def _lacks_array(variable: Variable) -> bool:
    return variable.storage is None


def _fits(dims: tuple[int | str | None, ...], shape: tuple[int, ...]) -> bool:
    if len(dims) != len(shape):
        return False
    named_sizes: dict[str, int] = {}
    for dim, size in zip(dims, shape, strict=True):
        expected = named_sizes.setdefault(dim, size) if isinstance(dim, str) else dim
        if expected not in (None, size):
            return False
    return True
