"""What code may ask about where a traced array lies in memory."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nnvm._core.schedule.schedule import compact_strides
from nnvm.errors import TraceError
from nnvm.frontend.paths import placement_along
from nnvm.frontend.write_back import addresses_of

_LETTERS = {
    "C": "c_contiguous",
    "F": "f_contiguous",
    "W": "writeable",
    "A": "aligned",
    "O": "owndata",
}
_SPELLINGS = {"contiguous": "c_contiguous", "fortran": "f_contiguous"}


def strides_of(array: Any) -> tuple[int, ...]:
    strides: tuple[int, ...] | None = array._strides() if array.ndim else ()
    if strides is None or len(strides) != array.ndim:
        raise TraceError("the function asks how an array is laid out, which only NumPy can know")
    return strides


class Flags:
    def __init__(self, array: Any) -> None:
        self._array = array

    def __getitem__(self, key: str) -> object:
        return getattr(self, _LETTERS.get(key) or _SPELLINGS.get(key.lower(), key.lower()))

    def _is_compact(self, step: int) -> bool:
        array = self._array
        shape, strides = array.shape[::step], strides_of(array)[::step]
        wanted = zip(shape, strides, compact_strides(shape, array.itemsize), strict=True)
        return not array.size or all(size == 1 or found == stride for size, found, stride in wanted)

    def _of_real(self, name: str) -> bool:
        """That of the array that it starts as, if there is one."""
        trace, slot = self._array._trace, self._array._own_memory().slot
        if slot is None:
            return True
        return bool(trace.branch(trace.tape.call(operator.attrgetter(f"flags.{name}"), slot), bool))

    c_contiguous = contiguous = property(lambda self: self._is_compact(1))
    f_contiguous = fortran = property(lambda self: self._is_compact(-1))
    forc = property(lambda self: self.c_contiguous or self.f_contiguous)
    fnc = property(lambda self: self.f_contiguous and not self.c_contiguous)
    aligned = property(lambda self: self._of_real("aligned"))
    owndata = property(lambda self: not self._array._steps() and self._of_real("owndata"))
    behaved = property(lambda self: self.aligned and self.writeable)
    carray = property(lambda self: self.behaved and self.c_contiguous)
    farray = property(lambda self: self.behaved and self.fnc)
    writebackifcopy = False

    @property
    def writeable(self) -> bool:
        return self._array._writable and self._of_real("writeable")

    @writeable.setter
    def writeable(self, is_writeable: bool) -> None:
        array = self._array
        if is_writeable != self.writeable:
            memory = array._own_memory()
            is_own = memory.slot is None and not memory.maybe_shared and 0 not in strides_of(array)
            if memory.whole() is array or (is_writeable and not is_own):
                raise TraceError("the function changes whether an array may be written to")
            array._writable = is_writeable


def as_strided(
    x: Any,
    shape: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
    subok: bool = False,
    writeable: bool = True,
) -> Any:
    """As a copy that can be read for as long as the array stays as it is."""
    shape = tuple(map(operator.index, x.shape if shape is None else shape))
    own, memory, itemsize = strides_of(x), x._own_memory(), x.itemsize
    steps = tuple(map(operator.index, own if strides is None else strides))
    dense = compact_strides(memory.type.shape, itemsize)
    placement = placement_along(x._steps(), memory.type.shape, dense)
    if placement is None or memory.strides != dense or any(step % itemsize for step in steps):
        raise TraceError("`as_strided` is supported on arrays in C order, by whole items")
    grids = np.ix_(
        *[np.arange(n) * (step // itemsize) for n, step in zip(shape, steps, strict=True)]
    )
    positions = np.asarray(sum(grids, placement.offset // itemsize))
    if positions.size and not 0 <= positions.min() <= positions.max() < memory.type.size:
        raise TraceError("`as_strided` reaches beyond its array")
    whole = type(x)(x._trace, None, memory.type)
    whole._memory = memory
    return whole.ravel()[positions]._as_view_of(x)


def share_memory(function: Callable[[Any, Any], bool], a: Any, b: Any, **_: object) -> bool:
    """`np.may_share_memory` or `np.shares_memory`."""
    first, second = a._own_memory(), b._own_memory()
    if first is second:
        origin = np.empty(1, bool)
        views = [addresses_of(first.type.shape, x._steps(), x.shape, origin) for x in (a, b)]
        if all(view is not None for view in views):
            return function(*views)
    elif first.slot is not None and second.slot is not None:
        trace = a._trace
        shares: bool = trace.branch(trace.tape.call(function, first.slot, second.slot), bool)
        if not shares or (first.whole() is a and second.whole() is b):
            return shares
    elif second not in (first.maybe_shared or ()) and not (first.loans or second.loans):
        return False
    raise TraceError("the function asks whether arrays share memory, which only NumPy can know")
