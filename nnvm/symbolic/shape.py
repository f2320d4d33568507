"""Shapes as users see them."""

from typing import Any, NoReturn

from nnvm._core.graph.values import format_shape
from nnvm.errors import ShapeError
from nnvm.ir.dims import Dim
from nnvm.ir.shapes import PartialShape


class Shape(tuple[Dim, ...]):
    """A tuple of sizes, names and None that prints as `[batch,?,3]`.

    One of unknown rank prints as `?`, and has neither length nor items.
    """

    __slots__ = ()

    @staticmethod
    def of(dims: PartialShape) -> "Shape":
        return _UNKNOWN_RANK if dims is None else Shape(dims)

    @property
    def dims(self) -> PartialShape:
        """A plain tuple, or None if the rank is unknown."""
        return tuple(self)

    @property
    def rank(self) -> int | None:
        return None if self.dims is None else len(self)

    @property
    def is_known(self) -> bool:
        return self.dims is not None and all(isinstance(dim, int) for dim in self)

    def __str__(self) -> str:
        return format_shape(self.dims)

    def __repr__(self) -> str:
        return f"Shape({self})"


class _UnknownRank(Shape):
    __slots__ = ()

    @property
    def dims(self) -> None:
        return None

    def _refuse(self, *_: Any) -> NoReturn:
        raise ShapeError("the rank is unknown; declare the shapes of the variables")

    __len__ = __iter__ = __getitem__ = _refuse

    def __bool__(self) -> bool:
        return False

    def __eq__(self, other: object) -> bool:
        return other is self or other is None

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(None)

    def __reduce__(self) -> tuple[object, ...]:
        return Shape.of, (None,)


_UNKNOWN_RANK = _UnknownRank()
