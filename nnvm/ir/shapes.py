"""Shapes whose rank or sizes may be unknown, and the axes that index them."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from nnvm._core.graph.values import TensorType, format_shape
from nnvm.errors import AxisError, DTypeError, ShapeError
from nnvm.ir.dims import Dim, canonical, is_name, solve, substitute

Dims = tuple[Dim, ...]
PartialShape = Dims | None
Converted = TypeVar("Converted")


def optional(convert: Callable[[Any], Converted]) -> Callable[[Any], Converted | None]:
    return lambda value: None if value is None else convert(value)


def integers(value: Any) -> tuple[int, ...]:
    """One integer or a sequence of them, as NumPy takes axes and shapes."""
    if isinstance(value, tuple | list | range) or getattr(value, "ndim", 0) > 0:
        return tuple(map(operator.index, value))
    return (operator.index(value),)


def partial_shape(value: Any) -> PartialShape:
    """A declared shape: sizes, names and None, or else None for an unknown rank."""
    value = getattr(value, "dims", value)
    if value is None:
        return None
    if isinstance(value, str) or not isinstance(value, Iterable):
        value = (value,)
    dims = tuple(map(_declared_size, value))
    if any(isinstance(dim, int) and dim < 0 for dim in dims):
        raise ShapeError(f"{format_shape(dims)} has a negative size; write None for an unknown one")
    return dims


def _declared_size(value: Any) -> Dim:
    if isinstance(value, str):
        # As a name, "?" would look unknown and yet tie sizes together.
        return None if value == "?" else canonical(str(value))
    return None if value is None else operator.index(value)


def sizes(value: Any) -> tuple[int, ...]:
    shape = integers(value)
    if any(size < 0 for size in shape):
        raise ShapeError(f"{format_shape(shape)} has a negative size")
    return shape


def normalize_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise AxisError(f"axis {axis} is out of bounds for an array of dimension {rank}")
    return axis % rank


def normalize_axes(axes: Sequence[int] | None, rank: int) -> tuple[int, ...]:
    """Distinct axes counted from the front, in the order given. None means all."""
    if axes is None:
        return tuple(range(rank))
    normalized = tuple(normalize_axis(axis, rank) for axis in axes)
    if len(set(normalized)) < len(normalized):
        raise ShapeError(f"an axis is repeated in {tuple(axes)}")
    return normalized


def lenient_axes(axes: tuple[int, ...] | None, rank: int) -> tuple[int, ...]:
    """As `normalize_axes`, for the functions that NumPy lets take axis 0 or -1 of a scalar."""
    return () if rank == 0 and axes in ((0,), (-1,)) else normalize_axes(axes, rank)


def conflicts(first: Dim, second: Dim) -> bool:
    return isinstance(first, int) and isinstance(second, int) and first != second


def merge_dims(first: Dim, second: Dim) -> Dim:
    """The more informative of two descriptions of one size."""
    return second if first is None or isinstance(second, int) else first


def merge_shapes(first: PartialShape, second: PartialShape) -> PartialShape:
    """All that is known of a shape that fits both descriptions."""
    if first is None or second is None:
        return second if first is None else first
    if len(first) != len(second) or any(map(conflicts, first, second)):
        raise ShapeError(f"shapes {format_shape(first)} and {format_shape(second)} must be equal")
    return tuple(map(merge_dims, first, second))


def broadcast_shapes(*shapes: PartialShape) -> PartialShape:
    known = [shape for shape in shapes if shape is not None]
    result: list[Dim] = []
    for position in range(-max(map(len, known), default=0), 0):
        dims = {shape[position] for shape in known if len(shape) >= -position} - {1}
        fixed: list[Dim] = [dim for dim in dims if isinstance(dim, int)]
        if len(fixed) > 1:
            listed = " and ".join(map(format_shape, shapes))
            raise ShapeError(
                f"shapes {listed} do not broadcast; counted from the right, sizes must be equal "
                "or 1, so reshape an operand or give it an axis with [:, None]"
            )
        # Of two different names either could stand for 1, so neither is the answer.
        candidates = fixed or list(dims) or [1]
        result.append(candidates[0] if len(candidates) == 1 else None)
    return tuple(result) if len(known) == len(shapes) else None


def check_broadcast(shape: PartialShape, target: Dims) -> None:
    given = shape or ()
    pairs = zip(reversed(given), reversed(target), strict=False)
    if len(given) > len(target) or any(old != 1 and conflicts(old, new) for old, new in pairs):
        raise ShapeError(
            f"cannot broadcast {format_shape(shape)} to {format_shape(target)}; counted from the "
            "right, each of its sizes must be equal or 1"
        )


def relax_shapes(first: PartialShape, second: PartialShape) -> PartialShape:
    """All that is known of a shape that fits either description."""
    if first is None or second is None or len(first) != len(second):
        return None
    return tuple(old if old == new else None for old, new in zip(first, second, strict=True))


def merge_types(first: TensorType, second: TensorType) -> TensorType:
    if not (first.dtype is None or second.dtype is None or first.dtype == second.dtype):
        raise DTypeError(f"dtypes {first.dtype} and {second.dtype} must be equal")
    dtype = second.dtype if first.dtype is None else first.dtype
    return TensorType(merge_shapes(first.shape, second.shape), dtype)


class _Claim(NamedTuple):
    """An input's size, and the name or formula that it is declared with."""

    dim: str
    size: Dim
    owner: str
    description: str


def bind_names(inputs: Iterable[tuple[str, PartialShape, PartialShape]]) -> dict[str, Dim]:
    """The value of each named size, from the name, declared shape and given shape of inputs."""
    claims = [claim for each in inputs for claim in _claims(*each)]
    # Known sizes and bare names go first. A formula may have to wait for the names in it.
    claims.sort(key=lambda claim: (not isinstance(claim.size, int), not is_name(claim.dim)))
    values, owners = _solve_claims(claims)
    for dim, size, owner, description in claims:
        expected = substitute(dim, values.get)
        if expected is None:  # a formula that was not solved must still agree with itself
            expected = values.setdefault(dim, size)
            owners.setdefault(dim, owner)
        if conflicts(expected, size):
            origin = f" in '{owners[dim]}'" if dim in owners else ""
            raise ShapeError(f"{description}, but {dim} is {expected}{origin}")
    for dim, value in values.items():
        if isinstance(value, int) and value < 0:
            raise ShapeError(f"the shape of '{owners[dim]}' would make {dim} negative")
    return values


def _claims(name: str, declared: PartialShape, given: PartialShape) -> Iterator[_Claim]:
    if declared is None or given is None:
        return
    description = (
        f"'{name}' is declared as {format_shape(declared)} and given {format_shape(given)}"
    )
    if len(declared) != len(given) or any(map(conflicts, declared, given)):
        raise ShapeError(description)
    for dim, size in zip(declared, given, strict=True):
        if isinstance(dim, str) and size is not None:
            yield _Claim(dim, size, name, description)


def _solve_claims(claims: Sequence[_Claim]) -> tuple[dict[str, Dim], dict[str, str]]:
    """The values of names, and the input that each comes from."""
    values: dict[str, Dim] = {}
    owners: dict[str, str] = {}

    def known_or_name(name: str) -> Dim:
        # The given shapes have names of their own, which must not mix with the declared ones.
        return values[name] if isinstance(values.get(name), int) else name

    while True:
        count = len(values)
        for claim in claims:
            rest = substitute(claim.dim, known_or_name)
            solution = solve(rest, claim.size) if isinstance(rest, str) else None
            if solution and solution[0] not in values:
                name, value = solution
                values[name], owners[name] = value, claim.owner
        if len(values) == count:
            return values, owners
