"""Attributes that the graph computes, as in `reshape(x, shape=(n, -1))` with a symbol for `n`.

Such a call builds the operator's dynamic twin. Its first inputs are the computed values, and its
attributes hold a `Hole` for each. Once the values are known, it expands to the operator itself.
"""

import contextlib
import functools
import itertools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nnvm._core.graph.node import Entry, Handle, Node, Op, as_entry
from nnvm._core.graph.values import MAX_RANK, TensorType, format_shape
from nnvm.errors import ArgumentError, DTypeError, NNVMError, ShapeError
from nnvm.ir.deferred import Deferred, Request
from nnvm.ir.dims import canonical, is_never_negative
from nnvm.ir.environment import RuleContext
from nnvm.ir.operator import Attribute, Dynamic, Operator, Traits
from nnvm.ir.registry import LAZY_OPERATORS, OPERATORS, REGISTERING
from nnvm.ir.shapes import relax_shapes

_PREFIX = "_dynamic_"
_MOST_AXIS_CHOICES = 64

# They stand for one size that is not known, and for a vector of unknown length.
_UNKNOWN, _ANY_NUMBER = "?", "..."


class Slice(NamedTuple):
    """A slice that can be hashed."""

    start: int | None = None
    stop: int | None = None
    step: int | None = None


@dataclass(frozen=True)
class Hole:
    """Stands for the value of an input."""

    position: int


class DynamicOperator(Operator):
    """An operator whose attributes that are marked `dynamic` take symbols and named sizes."""

    def build(self, inputs: Sequence[object], attrs: Mapping[str, object]) -> Node:
        try:
            return Node(self, inputs, self.parse_attrs(attrs))
        except ArgumentError:
            if node := _build_twin(self, inputs, attrs):
                return node
            raise


def _map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, slice | Slice):
        return Slice(*map(function, (value.start, value.stop, value.step)))
    if isinstance(value, tuple | list):
        return tuple(_map_leaves(function, item) for item in value)
    return function(value)


def _leaves(value: Any) -> list[Any]:
    leaves: list[Any] = []
    _map_leaves(leaves.append, value)
    return leaves


def _holes(value: Any) -> list[Hole]:
    return [leaf for leaf in _leaves(value) if isinstance(leaf, Hole)]


def _build_twin(op: Operator, inputs: Sequence[Any], attrs: Mapping[str, Any]) -> Node | None:
    """The node for a call whose attributes hold symbols or named sizes, or None if none do."""
    computed: list[Entry] = []

    def take(leaf: Any) -> Any:
        if isinstance(leaf, str) and inputs:
            leaf = _named_size(as_entry(inputs[0]), leaf)
        is_symbol = isinstance(leaf, Handle) and not hasattr(type(leaf), "__index__")
        if not (is_symbol or isinstance(leaf, Entry)):
            return leaf
        computed.append(as_entry(leaf))
        return Hole(len(computed) - 1)

    attrs = {
        name: _map_leaves(take, value) if name in op.attrs and op.attrs[name].dynamic else value
        for name, value in attrs.items()
    }
    if not computed:
        return None
    twin = _twin(op)
    return Node(twin, [*computed, *inputs], twin.parse_attrs(attrs))


def _named_size(x: Entry, name: str) -> Entry:
    dim = canonical(name)
    if dim not in (x.shape or ()):
        raise ArgumentError(
            f"'{name}' is not a size of {format_shape(x.shape)}; compute it from sym.shape(...)"
        )
    return OPERATORS["getitem"](OPERATORS["shape"](x), index=x.shape.index(dim))


def _convert_static(convert: Callable[[Any], Any], value: Any) -> Any:
    def check(leaf: Any) -> Any:
        return leaf if leaf in (None, ...) or type(leaf) is Hole else operator.index(leaf)

    if not _holes(value):
        return convert(value)
    _check_known_items(convert, value, Hole)
    return _map_leaves(check, value)


def _check_known_items(convert: Callable[[Any], Any], value: Any, unknown: type) -> None:
    """Lets the converter see the value, with a harmless size for each item of class `unknown`."""
    convert(_map_leaves(lambda leaf: 1 if isinstance(leaf, unknown) else leaf, value))


def _twin(op: Operator) -> Operator:
    with REGISTERING:
        return OPERATORS.get(_PREFIX + op.name) or _new_twin(op)


def _new_twin(op: Operator) -> Operator:
    return Deferred(
        _PREFIX + op.name,
        functools.partial(_build_static, op),
        inputs=("*values_and_inputs",),
        attrs={
            name: Attribute(functools.partial(_convert_static, each.convert), each.default)
            for name, each in op.attrs.items()
        },
        num_outputs=op.num_outputs,
        traits=Traits(reads_context=True),
        infer=functools.partial(_infer, op),
        reference=functools.partial(_reference, op),
    )


def static_name(op: Op) -> str:
    """The name of the operator, or of the one whose dynamic twin it is."""
    return op.name.removeprefix(_PREFIX)


def _register_twin(name: str) -> None:
    op = OPERATORS.get(name.removeprefix(_PREFIX))
    if isinstance(op, DynamicOperator):
        _twin(op)


LAZY_OPERATORS.append(_register_twin)


def _count_holes(op: Operator, attrs: Mapping[str, Any], inputs: int) -> int:
    positions = sorted(hole.position for value in attrs.values() for hole in _holes(value))
    if positions != list(range(len(positions))):
        raise ArgumentError("the attributes do not name the computed inputs one by one")
    op.check_inputs(inputs - len(positions), attrs)
    return len(positions)


def _fill(attrs: Mapping[str, Any], values: Sequence[Any]) -> dict[str, Any]:
    def fill(leaf: Any) -> Any:
        value = values[leaf.position] if isinstance(leaf, Hole) else leaf
        return tuple(value) if isinstance(value, list) else value

    return {name: _map_leaves(fill, value) for name, value in attrs.items()}


def _reference(op: Operator, *values: Any, **attrs: Any) -> Any:
    count = _count_holes(op, attrs, len(values))
    given = op.parse_attrs(_fill(attrs, [np.asarray(value).tolist() for value in values[:count]]))
    return op.reference(*values[count:], **given)


def _build_static(op: Operator, request: Request) -> Sequence[Entry]:
    count = _count_holes(op, request.attrs, len(request.inputs))
    values = [np.asarray(request.value_of(x)).tolist() for x in request.inputs[:count]]
    attrs = op.parse_attrs(_fill(request.attrs, values))
    name = request.node.name if request.node else None
    return Node(op, request.inputs[count:], attrs, name).outputs


def _infer(op: Operator, *types: TensorType, context: RuleContext, **attrs: Any) -> TensorType:
    count = _count_holes(op, attrs, len(types))
    vectors = {
        value.position
        for name, value in attrs.items()
        if isinstance(value, Hole) and _takes_vector(op.attrs[name])
    }
    values = [_sizes_in(context, n, types[n], n in vectors) for n in range(count)]
    operands, filled = types[count:], _fill(attrs, values)

    choices: list[dict[str, Any]] = [{}]
    is_rank_open = False
    for name, attribute in op.attrs.items():
        if not _holes(attrs[name]):
            continue
        leaves = _leaves(filled[name])
        is_rank_open |= _ANY_NUMBER in leaves
        if not any(isinstance(leaf, str) for leaf in leaves):
            filled[name] = attribute.convert(filled[name])
        elif attribute.dynamic is not Dynamic.AXIS:
            filled[name] = _as_sizes(filled[name], attribute)
        else:
            axes = [] if is_rank_open else _possible_axes(operands[0], len(leaves))
            is_rank_open |= not axes
            choices = [{name: attribute.convert(each)} for each in axes or [()]]

    results = _infer_each(op, operands, [filled | choice for choice in choices])
    common = functools.reduce(relax_shapes, [result.shape for result in results])
    return TensorType(None if is_rank_open else common, results[0].dtype)


def _takes_vector(attribute: Attribute) -> bool:
    return isinstance(attribute.convert(1), tuple)


def _possible_axes(x: TensorType, count: int) -> list[tuple[int, ...]]:
    """Each way to choose `count` axes, or none if there are too many to try."""
    rank = len(x.shape or ())
    if math.comb(rank, count) > _MOST_AXIS_CHOICES:
        return []
    return list(itertools.combinations(range(rank), count))


def _infer_each(
    op: Operator, operands: Sequence[TensorType], choices: Sequence[Mapping[str, Any]]
) -> list[TensorType]:
    """The result for each choice of attributes that the rule accepts. One must be accepted."""
    results = []
    for attrs in choices:
        with contextlib.suppress(NNVMError):
            results.append(op.infer(*operands, **attrs))
    return results or [op.infer(*operands, **choices[0])]


def _sizes_in(context: RuleContext, position: int, known: TensorType, may_be_vector: bool) -> Any:
    """A size or a list of them. What is not an integer is a name, or one of the two marks."""
    if known.dtype is not None and known.dtype.kind not in "iu":
        raise DTypeError(f"sizes and axes are integers, not {known.dtype}")
    if known.shape is not None and len(known.shape) > (1 if may_be_vector else 0):
        wanted = "a vector" if may_be_vector else "one number"
        raise ShapeError(f"an array of shape {format_shape(known.shape)} is given for {wanted}")
    value = context.partial_value(position)
    if value is None and not 0 <= known.size <= MAX_RANK:
        return _ANY_NUMBER if may_be_vector else _UNKNOWN
    items = np.full(known.shape, None) if value is None else value
    marked = [_UNKNOWN if item is None else item for item in items.ravel().tolist()]
    return marked if items.ndim else marked[0]


def _as_sizes(value: Any, attribute: Attribute) -> Any:
    """An attribute that is known in part, as its shape rule takes it."""
    _check_known_items(attribute.convert, value, str)
    if not _takes_vector(attribute):
        return _as_size(value)
    items = value if type(value) is tuple else (value,)
    if (
        attribute.dynamic is Dynamic.INDEX
    ):  # any integer drops its axis, and a slice keeps its marks
        return tuple(0 if isinstance(item, str) else item for item in items)
    sizes = tuple(map(_as_size, items))
    if attribute.dynamic is Dynamic.NEW_SHAPE and -1 not in sizes:
        # A formula that comes to -1 would mean "the rest".
        return tuple(size if _stands_for_itself(size) else None for size in sizes)
    return sizes


def _as_size(item: Any) -> Any:
    return None if item in (_UNKNOWN, _ANY_NUMBER) else item


def _stands_for_itself(size: Any) -> bool:
    return isinstance(size, int) or is_never_negative(size)
