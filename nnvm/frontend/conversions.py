"""Turns a traced array into Python's own values."""

from typing import Any

from nnvm._core.graph.node import Entry
from nnvm.errors import ArgumentError, ShapeError
from nnvm.frontend.stages import whole_part
from nnvm.frontend.traced import Traced
from nnvm.numpy_api.array_interface import ArrayInterface


class ConvertibleArray(Traced, ArrayInterface):
    """Each conversion asks for no more of the value than it needs, so that plans stay few."""

    __slots__ = ()

    def _only_element(self) -> Entry:
        if self.size != 1:
            raise ShapeError(
                f"an array of shape {self.shape} is not one number or truth value; use np.where, "
                ".any() or .all(), and NumPy's functions instead of those in math"
            )
        return self.to_entry()

    def __bool__(self) -> bool:
        return bool(self._trace.decide(self._only_element(), bool))

    def __int__(self) -> int:
        self._note_conversion()
        return int(self._trace.decide(self._only_element(), whole_part).item())

    def __index__(self) -> int:
        if self.shape != () or self.dtype.kind not in "iu":
            raise ArgumentError(f"{self.to_entry().type} cannot be used as an integer")
        return int(self)

    def __float__(self) -> float:
        self._note_conversion()
        return float(self._trace.pin(self._only_element()).item())

    def item(self, *index: Any) -> Any:
        if self._is_known:
            return self._concrete().item(*index)
        element = (self.ravel() if len(index) == 1 else self)[index] if index else self
        return self._trace.python_number(element._only_element())

    def tolist(self) -> Any:
        if self._is_known:
            return self._concrete().tolist()
        return [row.tolist() for row in self] if self.shape else self.item()
