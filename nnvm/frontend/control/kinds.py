"""The types that a number has in a region, where the path that is taken may decide between them.

After `total = 0.0`, a loop of `total += x[i]` leaves one of NumPy's floats, or Python's if it took
no round. So a number has one or more kinds, a value in a dtype that holds them all, and a tag that
tells its kind. A tag that nothing reads costs nothing.
"""

import functools
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from nnvm._core.graph.node import Entry, Op, as_entry
from nnvm._core.graph.source import Source
from nnvm._core.graph.values import TensorType
from nnvm.frontend.capture import modules
from nnvm.frontend.capture.origin import package_of
from nnvm.frontend.context import TraceContext
from nnvm.frontend.control.signals import NotCompilable
from nnvm.frontend.exports import Deferred
from nnvm.frontend.number import TracedNumber
from nnvm.frontend.scalar import ScalarTracer, TracedTruth
from nnvm.frontend.tracer import Tracer
from nnvm.ir.dtypes import DType, result_dtype
from nnvm.ir.sources import placeholder
from nnvm.ops.elementwise import cast, convert_number
from nnvm.ops.region import integer
from nnvm.ops.views import as_weak

PlainNumber: TypeAlias = bool | int | float | complex | np.number | np.bool


class Kind(NamedTuple):
    dtype: DType
    is_python: bool

    @property
    def tag(self) -> int:
        return ord(self.dtype.char) * 2 + self.is_python

    @property
    def type(self) -> TensorType:
        return TensorType((), self.dtype, weak=self.is_python and self.dtype.kind != "b")


Kinds: TypeAlias = tuple[Kind, ...]

BOOL, INT, FLOAT, COMPLEX = (Kind(np.dtype(each), True) for each in (bool, int, float, complex))
_OF_PYTHON: dict[type, Kinds] = {bool: (BOOL,), int: (INT,), float: (FLOAT,), complex: (COMPLEX,)}


class Overflow(NamedTuple):
    """Of a Python int that is too large where `flag` holds. Its low `bits` are right even then."""

    flag: Entry
    bits: int
    source: Source | None = None


class Number(NamedTuple):
    """`value` is an entry, or a constant. Only one of several kinds has a tag."""

    value: Entry | PlainNumber
    kinds: Kinds
    tag: Entry | None = None
    overflow: Overflow | None = None

    def to(self, dtype: DType) -> Entry:
        if isinstance(self.value, Entry):
            return cast(self.value, dtype)
        return _constant(repr(self.value), self.value, dtype)

    @property
    def dtype(self) -> DType:
        return self.value.dtype if isinstance(self.value, Entry) else self.kinds[0].dtype

    @property
    def entry(self) -> Entry:
        return self.to(self.dtype)

    @property
    def tag_entry(self) -> Entry:
        return self.tag or integer(self.kinds[0].tag)

    def as_kind(self, kind: Kind) -> "Number":
        """Where its tag is that of `kind`."""
        return self if self.kinds == (kind,) else Number(self.to(kind.dtype), (kind,))

    def fits(self, dtype: DType) -> bool:
        """Whether that dtype holds it exactly. Integers are taken to fit a double."""
        if isinstance(self.value, Entry):
            return bool(np.can_cast(self.value.dtype, dtype))
        try:
            held = convert_number(self.value, dtype).item()  # type: ignore[arg-type]
        except OverflowError:
            return False
        return bool(held == self.value or (held != held and self.value != self.value))


@functools.lru_cache(1024)
def _constant(spelling: str, value: PlainNumber, dtype: DType) -> Entry:
    """The spelling tells apart what is equal, such as 0.0 and -0.0."""
    if isinstance(value, np.generic | bool):
        with np.errstate(all="ignore"):
            return as_entry(np.asarray(value).astype(dtype)[()])
    return as_entry(convert_number(value, dtype))


def united(*groups: Kinds) -> Kinds:
    return tuple(sorted({kind for kinds in groups for kind in kinds}, key=lambda kind: kind.tag))


def _promoted(kinds: Kinds) -> DType:
    dtype = result_dtype(*(kind.type for kind in kinds))
    assert dtype is not None
    return dtype


def storage_for(numbers: Sequence[Number]) -> DType:
    """The narrowest dtype of their kinds that holds each."""
    kinds = united(*(number.kinds for number in numbers))
    narrow = _promoted(kinds)
    if len(kinds) == 1 or all(number.fits(narrow) for number in numbers):
        return narrow
    wide = np.result_type(*(number.dtype for number in numbers))
    if wide.kind == "f" and all(kind.dtype.kind in "biu" for kind in kinds):
        raise NotCompilable("no dtype holds both of a variable's integer types", True)
    return wide


def number_of(value: object) -> Number | None:
    """None for an array, or for anything else that is no number."""
    cls = type(value)
    if cls is ScalarTracer:
        entry: Entry = value._entry  # type: ignore[attr-defined]
        return _number_in(entry)
    if cls in _OF_PYTHON:
        return Number(value, _OF_PYTHON[cls])  # type: ignore[arg-type]
    if cls is RegionScalar:
        return value._number  # type: ignore[attr-defined, no-any-return]
    if cls is TracedTruth:
        return Number(as_entry(value), (BOOL,))
    if cls is TracedNumber:
        return _number_in(as_entry(value))
    if issubclass(cls, np.number | np.bool) and np.dtype(cls).kind != "m":
        return Number(value, (Kind(np.dtype(cls), False),))  # type: ignore[arg-type]
    return None


def _number_in(entry: Entry) -> Number:
    known, node = entry.type, entry.node
    if not known.weak:
        return Number(entry, (Kind(known.dtype, False),))
    value = node.inputs[0] if node.op is as_weak else cast(entry, known.dtype)
    return Number(value, (Kind(known.dtype, True),))


def stand_in(trace: TraceContext[Tracer], number: Number) -> object:
    if not isinstance(number.value, Entry) and number.overflow is None:
        return number.value
    if len(number.kinds) > 1 or number.overflow is not None:
        return RegionScalar(trace, number)
    (kind,) = number.kinds
    entry = number.to(kind.dtype)
    if kind == BOOL:
        return TracedTruth(trace, entry)
    return ScalarTracer(trace, as_weak(entry) if kind.is_python else entry)


class RegionScalar(ScalarTracer):
    """A number of several kinds, or a Python int that has yet to be checked for overflow.

    Where its dtype matters, the plan holds for one kind only.
    """

    __slots__ = ("_number",)

    def __init__(self, trace: TraceContext[Tracer], number: Number) -> None:
        dtype = _promoted(number.kinds)
        is_weak = dtype.kind != "b" and all(kind.is_python for kind in number.kinds)
        super().__init__(trace, None, TensorType((), dtype, is_weak))
        self._number = number

    def to_entry(self) -> Entry:
        self._trace.check_open()
        number = self._number
        if number.overflow is not None:
            self._trace.control.check_exact(self)
        elif has_mixed_dtypes(self) or number.dtype != self._type.dtype:
            return as_entry(self._resolved())
        return as_weak(number.entry) if self._type.weak else number.entry

    @property
    def _known_type(self) -> TensorType:
        return self.to_entry().type if has_mixed_dtypes(self) else self._type

    @property
    def dtype(self) -> DType:
        dtype = self._known_type.dtype
        assert dtype is not None
        return dtype

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Only the user's code is told the class that it has in this call."""
        asker = sys._getframe(2).f_globals.get("__name__", "")  # past `__getattribute__`
        is_users = package_of(asker) != "nnvm" or asker == modules.__name__  # which has `type`
        if self._number.tag is not None and is_users:
            return self._resolved().__class__
        kind = np.dtype(self._type.dtype).type
        return type(kind().item()) if self._type.weak else kind

    def _held_entries(self) -> Iterator[Entry]:
        return iter((self._number.entry, self._number.tag_entry))

    def _resolved(self) -> object:
        """With the kind that it has in this call. The plan that follows holds for that only."""
        if self._trace.control.is_open:
            raise NotCompilable("the dtype of a number in it changes with the path", True)
        tag = int(self._trace.decide(self._number.tag_entry, int))
        (kind,) = (kind for kind in self._number.kinds if kind.tag == tag)
        return stand_in(self._trace, self._number.as_kind(kind))

    def _concrete(self) -> object:
        if self._number.tag is None:
            return super()._concrete()
        resolved = self._resolved()
        assert isinstance(resolved, ScalarTracer)
        return resolved._concrete()

    def _apply_lazily(self, op: Op, operands: tuple[object, ...]) -> object:
        """Beside an array, its kinds have to give one dtype."""
        if self._number.tag is None:
            return None
        dtypes = {
            op(*(placeholder(kind.type) if x is self else x for x in operands)).dtype
            for kind in self._number.kinds
        }
        widest = max(self._number.kinds, key=lambda kind: kind.dtype == self._number.dtype)
        is_settled = len(dtypes) == 1 and widest.dtype == self._number.dtype
        is_exact = not has_mixed_dtypes(self) or dtypes.pop().kind in "fcb"
        if is_settled and is_exact:
            settled = stand_in(self._trace, self._number.as_kind(widest))
            assert isinstance(settled, ScalarTracer)
            return settled._apply(op, tuple(settled if x is self else x for x in operands))
        resolved = self._resolved()
        assert isinstance(resolved, ScalarTracer)
        return resolved._apply(op, tuple(resolved if x is self else x for x in operands))

    def _as_result(self) -> object:
        number = self._number
        parts = (ScalarTracer(self._trace, entry) for entry in (number.entry, number.tag_entry))
        return Deferred(with_kind, *parts)


def has_mixed_dtypes(value: object) -> bool:
    return type(value) is RegionScalar and len({kind.dtype for kind in value._number.kinds}) > 1


def with_kind(value: np.generic, tag: int) -> object:
    dtype = np.dtype(chr(tag >> 1))
    if value.dtype != dtype:
        value = (value if dtype.kind == "c" else value.real).astype(dtype)
    return value.item() if tag & 1 else value
