"""Arithmetic on Series and DataArrays with equal labels, as traced work on their numbers.

The library itself says what name, attributes and dtype a result has: it does the same operation on
the first item of each operand while the function is traced.
"""

import copy
import functools
import operator
import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nnvm.frontend.capture.origin import package_of
from nnvm.frontend.capture.purity import Manner
from nnvm.frontend.exports import Deferred, InSlot
from nnvm.frontend.steps.foreign import Family, Foreign, Stepper, is_foreign, stand_in_for
from nnvm.frontend.steps.requests import Request
from nnvm.frontend.tracer import Tracer

# pandas has rules of its own for the others, as for an int that is divided by zero.
_OPERATORS = frozenset(
    getattr(operator, name)
    for name in "add sub mul truediv pow neg pos abs lt le gt ge eq ne".split()  # noqa: SIM905
)
_OWN_RULES = (
    np.floor_divide,
    np.remainder,
    np.bitwise_and,
    np.bitwise_or,
    np.bitwise_xor,
    np.invert,
)
# Those of a Series, which leave NaN out.
_TOTALS: dict[str, Callable[..., object]] = {
    "sum": np.nansum,
    "mean": np.nanmean,
    "var": functools.partial(np.nanvar, ddof=1),
    "std": functools.partial(np.nanstd, ddof=1),
}
_TAKING_NUMBERS = (np.asarray, np.array)
_READ_ONLY = "the function writes to the numbers of a labelled array"


class _Parts(NamedTuple):
    """`labels` is the slot of an object that has them, and `head` is like its first item."""

    values: Tracer
    labels: int
    head: Any


class Labels:
    def __init__(self, steps: Stepper) -> None:
        self._steps, self._trace = steps, steps.trace
        self._fused: dict[int, tuple[Foreign, _Parts]] = {}

    def is_fused(self, value: object) -> bool:
        return id(value) in self._fused

    def forget(self, value: Foreign, slot: int) -> None:
        """It has been made, and a step may change it."""
        del self._fused[id(value)]
        object.__setattr__(value, "_source", InSlot(slot))
        object.__setattr__(value, "_example", self._trace.tape.value(slot))

    def answer(self, request: Request) -> Any:
        """The result of the request, or None if that needs a step."""
        if request.manner is not Manner.PURE or request.kwargs or self._trace.control.is_open:
            return None
        function, args = request.real, request.args
        if is_foreign(request.callee) and type(source := request.callee._source) is Deferred:
            return None if args else self._call_method(*source.parts)
        if function in _OPERATORS or _is_plain_ufunc(function, len(args)):
            return self._apply(function, args)
        if not (args and self.is_fused(args[0])):
            return None
        values = self._fused[id(args[0])][1].values
        if function is getattr:
            if args[1] in ("shape", "ndim", "size", "dtype"):
                return getattr(values, str(args[1]))
            return values if args[1] == "values" else None
        if args[1:]:
            return None
        if function is len:
            return len(values)
        if function in _TAKING_NUMBERS:
            return values.copy() if function is np.array else values
        is_total = function in (np.sum, np.mean)
        return self._call_method(args[0], function.__name__) if is_total else None

    def _call_method(self, owner: object, name: str) -> Any:
        if not self.is_fused(owner):
            return None
        values, _, head = self._fused[id(owner)][1]
        if name == "to_numpy":
            return values
        if not (_is_series(head) and values.dtype == np.float64 and name in _TOTALS):
            return None
        total = _TOTALS[name](values)
        # Where Bottleneck is installed, pandas gives some of them as Python's floats.
        is_python = type(_probe(getattr(type(head)([0.0, 1.0]), name), ())) is float
        return self._trace.substitutes.callee(float)(total) if is_python else total

    def _apply(self, function: Callable[..., Any], args: Sequence[Any]) -> Any:
        trace, tape = self._trace, self._trace.tape
        foreign = [x for x in args if is_foreign(x)]
        if not foreign or len({type(x._example) for x in foreign}) > 1:
            return None
        parts = {id(x): found for x in foreign if (found := self._parts_of(x)) is not None}
        if len(parts) < len(set(map(id, foreign))):
            return None
        first, *others = parts.values()
        plain = [x for x in args if not is_foreign(x)]
        if not all(
            _is_number(x) or (type(x) is Tracer and x.shape == first.values.shape) for x in plain
        ):
            return None
        for slot in {each.labels for each in others} - {first.labels}:
            if not trace.branch(tape.call(_have_same_labels, first.labels, slot), bool):
                return None
        head = _probe(function, [parts[id(x)].head if is_foreign(x) else _like(x) for x in args])
        if type(head) is not type(first.head):
            return None
        values = function(*[parts[id(x)].values if is_foreign(x) else x for x in args])
        if values.dtype != head.dtype:
            return None
        values._own_memory().write_refusal = _READ_ONLY
        build = functools.partial(_labelled, head.name, copy.deepcopy(head.attrs))
        result = stand_in_for(
            self._steps, head, Deferred(build, InSlot(first.labels), values), Family(True)
        )
        self._fused[id(result)] = result, _Parts(values, first.labels, head)
        return result

    def _parts_of(self, value: Foreign) -> _Parts | None:
        if self.is_fused(value):
            return self._fused[id(value)][1]
        trace, example = self._trace, value._example
        if type(value._source) is not InSlot or not _is_labelled(example):
            return None
        slot = value._source.slot
        if trace.branch(trace.tape.call(_description, slot), _itself) is None:
            return None
        values = self._steps.read(getattr, value, "values")
        head = example.iloc[:1] if _is_series(example) else example[(slice(1),) * example.ndim]
        return _Parts(values, slot, head.copy())


def _is_plain_ufunc(function: object, operand_count: int) -> bool:
    if not isinstance(function, np.ufunc) or function.signature or function in _OWN_RULES:
        return False
    return (function.nin, function.nout) == (operand_count, 1)


def _is_series(value: object) -> bool:
    return type(value).__name__ == "Series"


def _is_labelled(value: object) -> bool:
    kind = type(value)
    return (package_of(kind.__module__), kind.__name__) in (
        ("pandas", "Series"),
        ("xarray", "DataArray"),
    )


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | complex | np.number)


def _like(value: Any) -> object:
    if type(value) is Tracer:
        return np.ones((1,) * len(value.shape), value.dtype)
    return value.__class__(1)


def _probe(function: Callable[..., object], operands: Sequence[object]) -> Any:
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        try:
            return function(*operands)
        except (TypeError, ValueError):
            return None


def _itself(value: Hashable) -> Hashable:
    return value


def _description(array: Any) -> Hashable:
    """All that decides what its results are called. None unless it holds plain numbers."""
    dtype, attributes = array.dtype, array.attrs
    if not (isinstance(dtype, np.dtype) and dtype.kind in "ifc" and array.ndim and array.size):
        return None
    if not _is_series(array) and type(array.data) is not np.ndarray:
        return None
    if not all(isinstance(each, str | int | float) for each in attributes.values()):
        return None
    return repr(array.name), repr(attributes) if attributes else ""


def _have_same_labels(a: Any, b: Any) -> bool:
    if _is_series(a):
        return bool(a.index is b.index or a.index.is_(b.index) or a.index.identical(b.index))
    return bool(a.dims == b.dims and a.shape == b.shape and a.coords.identical(b.coords))


def _labelled(
    name: Hashable, attributes: dict[Hashable, object], model: Any, values: Any
) -> object:
    if _is_series(model):
        made = type(model)(values, model.index, name=name, copy=False)
    else:
        made = model.copy(deep=False, data=values)
        made.name, made.encoding = name, {}
    if attributes or model.attrs:
        made.attrs = dict(attributes)
    return made
