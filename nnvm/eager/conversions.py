"""What becomes of a recorded array that foreign code wants as a plain value.

That is an error, with one exception. NumPy converts the items of a list without telling them which
function it is running. But it reduces an array of objects with their own operators, and those are
recorded. So a list can be given to `np.sum`, `np.prod` and `np.mean`.
"""

import inspect
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from nnvm._core.calls.storage import Storage
from nnvm._core.eager.recording import RECORDING
from nnvm.errors import GradientError

_REDUCTIONS = {inspect.unwrap(each).__code__: each for each in (np.sum, np.prod, np.mean)}
_OPTIONS = ("dtype", "out", "keepdims", "initial", "where")
_DEFAULTS = (None, inspect.signature(np.sum).parameters["keepdims"].default)


def would_drop_gradient(array: Storage) -> bool:
    return bool(RECORDING.get()) and array._varies


def check_conversion(array: Storage) -> None:
    if would_drop_gradient(array):
        _refuse()


def _refuse() -> NoReturn:
    raise GradientError(
        "this turns a recorded array into a plain value, which would drop its gradient. To keep "
        "the gradient, write NumPy's functions on the array itself, np.stack for a list and A @ x "
        "for A.dot(x). To drop it, write x.detach(), x.item() or x.asnumpy()"
    )


class _Reduction(NamedTuple):
    function: Any
    items: list[object] | tuple[object, ...]
    axis: object


class _Term:
    """It has no dtype, to which `np.mean` would convert its result."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __add__(self, other: "_Term") -> "_Term":
        return _Term(self.value + other.value)

    def __truediv__(self, count: int) -> Any:
        return self.value / int(count)


def as_list_item(array: Storage, caller: FrameType) -> NDArray[np.object_]:
    """What a recorded array gives to the code in `caller`, which calls its `__array__`."""
    call = _reduction_in(caller)
    if call is None:
        _refuse()
    first = next(filter(_varies, _leaves(call.items)), None)
    if first is None or (array is first and not _can_record(call, first)):  # once for the list
        _refuse()
    if call.function is not np.mean and (call.axis == 0 or array.shape == ()):
        return np.empty((), object)  # for which NumPy stores the item itself
    term = np.empty(1, object)
    term[0] = _Term(np.mean(array)) if call.function is np.mean else call.function(array)
    return term


def _reduction_in(caller: FrameType) -> _Reduction | None:
    """Each of the functions leaves the conversion to one helper of NumPy's."""
    frame = caller.f_back
    is_helper = str(caller.f_globals.get("__name__")).startswith("numpy.")
    if not is_helper or frame is None or frame.f_code not in _REDUCTIONS:
        return None
    given = frame.f_locals
    has_options = any(all(given.get(name) is not x for x in _DEFAULTS) for name in _OPTIONS)
    if has_options or type(given["a"]) not in (list, tuple):
        return None
    return _Reduction(_REDUCTIONS[frame.f_code], given["a"], given["axis"])


def _can_record(call: _Reduction, first: Storage) -> bool:
    """Whether the items' operators give what NumPy gives for their numbers."""
    leaves = list(_leaves(call.items))
    is_flat = not any(isinstance(item, list | tuple) for item in call.items)
    if call.axis is not None and not (call.axis == 0 and is_flat and call.function is not np.mean):
        return False
    if first.shape == () and call.function is not np.mean:
        return all(map(_is_inexact_number, leaves))
    return all(_varies(leaf) and np.shape(leaf) == first.shape for leaf in leaves)


def _leaves(items: list[object] | tuple[object, ...]) -> Iterator[Any]:
    for item in items:
        yield from _leaves(item) if isinstance(item, list | tuple) else (item,)


def _varies(item: object) -> bool:
    return isinstance(item, Storage) and item._varies


def _is_inexact_number(item: object) -> bool:
    """Or Python's own int. NumPy's booleans and small integers would not add up."""
    if isinstance(item, Storage):
        return item.shape == () and item.dtype.kind in "fc"
    return isinstance(item, int | float | complex | np.inexact)
