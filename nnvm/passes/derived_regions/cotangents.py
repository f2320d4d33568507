"""Cotangents on their way through joins and memory, where they must not lose their masks.

In memory, an item that went unused holds -0.0, which adds nothing to any number. One that was used
holds anything else, so masks take no memory of their own.
"""

import numpy as np

from nnvm._core.graph.node import Entry, as_entry
from nnvm.autodiff.reverse_mode import add_cotangents
from nnvm.ir.derivatives import Cotangent
from nnvm.ir.dtypes import DType
from nnvm.ir.regions.data_flow import Holder
from nnvm.ops import ufuncs
from nnvm.ops.elementwise import real, where
from nnvm.ops.region import FALSE, TRUE, is_not_minus_zero
from nnvm.ops.views import broadcast_to


class Cotangents:
    """Only those of the `exposed` keep their masks. `settled` have zeros wherever they are masked,
    and `marked` have -0.0 there."""

    def __init__(self, exposed: set[Holder]) -> None:
        self._exposed = exposed
        self._settled: set[tuple[Entry, Entry | None]] = set()
        self._marked: dict[tuple[Entry, Entry | None], Entry] = {}

    def expose(self, holder: Holder, model: Holder) -> None:
        if model in self._exposed:
            self._exposed.add(holder)

    def has_mask(self, holder: Holder) -> bool:
        return holder in self._exposed and holder.dtype.char in "fdFD"

    def settled(self, cotangent: Cotangent | None, dtype: DType) -> Entry:
        if cotangent is None:
            return as_entry(dtype.type(0))
        is_settled = (cotangent.value, cotangent.mask) in self._settled
        return cotangent.value if is_settled else cotangent.settled()

    def from_settled(self, value: Entry, mask: Entry | None) -> Cotangent:
        self._settled.add((value, mask))
        return Cotangent(value, mask)

    def total(self, parts: list[Cotangent]) -> Cotangent:
        """One that comes back through both sides of a choice is the same as before."""
        if len(parts) == 2 and parts[0].value is parts[1].value:
            first, second = (_split(part.mask) for part in parts)
            if first and second and first[:2] == second[:2] and first[2] != second[2]:
                return Cotangent(parts[0].value, first[0])
        if len({part.mask for part in parts}) == 1:
            return add_cotangents(parts)
        plain = [Cotangent(self.settled(part, part.value.dtype)) for part in parts]
        mask = None
        if all(part.mask for part in parts):
            for each in dict.fromkeys(part.mask for part in parts):
                mask = ufuncs.logical_or(mask, each) if mask else each
        return self.from_settled(add_cotangents(plain).value, mask)

    # In memory.

    def nothing(self, holder: Holder) -> np.generic:
        zero: np.number = holder.dtype.type(0)
        return -zero if self.has_mask(holder) else zero

    def encoded(self, cotangent: Cotangent, holder: Holder) -> Entry:
        value, mask = key = cotangent.value, cotangent.mask
        if not self.has_mask(holder):
            return self.settled(cotangent, holder.dtype)
        if key not in self._marked:
            used = value + holder.dtype.type(0)
            self._marked[key] = where(mask, used, self.nothing(holder)) if mask else used
        return self._marked[key]

    def decoded(self, value: Entry, holder: Holder) -> Cotangent:
        if not self.has_mask(holder):
            return Cotangent(value)
        mask = is_not_minus_zero(real(value) if value.type.is_complex else value)
        self._marked[value, mask] = value
        return self.from_settled(value, mask)


def flag_of(cotangent: Cotangent | None) -> Entry:
    """Whether a scalar was used."""
    return FALSE if cotangent is None else cotangent.mask or TRUE


def whole_mask(cotangent: Cotangent | None, shape: tuple[int, ...]) -> Entry:
    return broadcast_to(flag_of(cotangent), shape=shape)


def _split(mask: Entry | None) -> tuple[Entry | None, Entry, bool] | None:
    """As an earlier mask, a condition, and whether that is negated."""
    if mask is None:
        return None
    condition, earlier = mask.node.inputs if mask.node.op is ufuncs.logical_and else (mask, None)
    is_negated = condition.node.op is ufuncs.logical_not
    return earlier, condition.node.inputs[0] if is_negated else condition, is_negated
