"""The node that holds Python's loops and branches, and the scalars that those are written with."""

import functools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nnvm._core.graph.node import Entry, Fusion, Node, as_entry
from nnvm._core.graph.values import Attrs, TensorType
from nnvm._core.loops.forms import Value
from nnvm._core.loops.ir import Opcode
from nnvm.ir import work
from nnvm.ir.derivatives import Partials
from nnvm.ir.dtypes import DType
from nnvm.ir.operator import Attribute, Traits
from nnvm.ir.regions.affine import Affine
from nnvm.ir.regions.statements import Buffer, Region, Shape, View
from nnvm.ir.shapes import broadcast_shapes
from nnvm.ir.sources import scalar_value, variable
from nnvm.ops import ufuncs
from nnvm.ops.elementwise import elementwise, imag, real
from nnvm.ops.forms.table import Forms, form_of
from nnvm.ops.gather import INDEX
from nnvm.ops.region_rules import ROUTINE_DERIVATIVE, RoutineOperator, batch_routine, infer_outputs
from nnvm.ops.views import Window

FLAG = np.dtype(bool)


def _as_region(value: object) -> Region:
    if not isinstance(value, Region):
        raise TypeError("it is not a region")
    return value


class _RegionOperator(RoutineOperator):
    def overwritten(self, node: Node) -> list[tuple[int, int]]:
        return [(position, n) for n, position in enumerate(node.attrs["body"].updated)]


region = _RegionOperator(
    "_region",
    inputs=("*values",),
    attrs={"body": Attribute(_as_region)},
    num_outputs=lambda body: len(body.outputs) + 1,
    infer=infer_outputs,
    fusion=Fusion.OPAQUE,
    traits=Traits(reads_context=True, overwrites=True),
    derivative=ROUTINE_DERIVATIVE,
    batch=batch_routine,
    kernel=lambda node: work.Statements(node.attrs["body"]),
    doc="Runs statements. Its last input and output are tokens, which keep regions in order.",
)


def _infer_complex(x: TensorType, y: TensorType) -> TensorType:
    dtype = None if x.dtype is None else np.result_type(x.dtype, np.complex64)
    return TensorType(broadcast_shapes(x.shape, y.shape), dtype)


def _join_parts(x: NDArray[np.floating], y: NDArray[np.floating]) -> NDArray[np.complexfloating]:
    parts = np.stack(np.broadcast_arrays(x, y), axis=-1)
    return parts.view(np.result_type(x, np.complex64))[..., 0]


from_parts = elementwise(
    "_from_parts",
    inputs=("x", "y"),
    infer=_infer_complex,
    reference=_join_parts,
    derivative=Partials(lambda g, x, y, z: real(g), lambda g, x, y, z: -imag(g)),
    scalar=lambda node: form_of(lambda *parts: parts, [x.dtype for x in node.inputs]),
    doc="The complex number with these parts.",
)


def _differs_from_minus_zero(x: Value) -> Value:
    """With the bits of 1 added, only -0.0 becomes -1."""
    return x.apply(Opcode.ADD_BITS, x.like(1)).differs(-1)


is_not_minus_zero = elementwise(
    "_is_not_minus_zero",
    infer=lambda x: TensorType(x.shape, FLAG),
    reference=lambda x: (x != 0) | ~np.signbit(x),
    scalar=lambda node: Forms(floats=_differs_from_minus_zero).find([node.inputs[0].dtype]),
    doc="For float32 and float64. The way back through a region marks unused items with -0.0.",
)


@functools.lru_cache(1024)
def _declaration(shape: Shape, dtype: DType) -> Attrs:
    return variable.parse_attrs({"shape": shape, "dtype": dtype})


def new_value(dtype: DType, shape: Shape = ()) -> Node:
    """A variable for a statement to define."""
    return Node(variable, (), _declaration(shape, dtype), "value")


@functools.lru_cache(1024)
def integer(number: int) -> Entry:
    return as_entry(np.int64(number))


TRUE, FALSE, ZERO = as_entry(np.True_), as_entry(np.False_), integer(0)


def entry_of(affine: Affine) -> Entry:
    total: Entry | None = None
    for atom, factor in affine.terms.items():
        term = atom if factor == 1 else ufuncs.multiply(atom, integer(wrapped(factor)))
        total = term if total is None else ufuncs.add(total, term)
    constant = integer(wrapped(affine.constant))
    if total is None:
        return constant
    return ufuncs.add(total, constant) if affine.constant else total


def wrapped(number: int) -> int:
    """As an int64 holds it."""
    return (number + 2**63) % 2**64 - 2**63


def shifted(index: Entry, distance: int) -> Entry:
    if not distance:
        return index
    number = scalar_value(index)
    return ufuncs.add(index, integer(distance)) if number is None else integer(number + distance)


def whole(buffer: Buffer) -> View:
    moves = tuple((dim, 1) if size != 1 else (-1, 0) for dim, size in enumerate(buffer.shape))
    return View(buffer, (ZERO,) * len(moves), moves, buffer.shape)


def item(buffer: Buffer, *indices: Entry) -> View:
    return View(buffer, indices, ((-1, 0),) * len(indices), ())


def item_at(view: View, indices: Sequence[Entry]) -> View:
    starts = [
        start if axis < 0 else _advanced(start, indices[axis], step)
        for start, (axis, step) in zip(view.starts, view.moves, strict=True)
    ]
    return item(view.buffer, *starts)


def _advanced(start: Entry, index: Entry, step: int) -> Entry:
    if (number := scalar_value(index)) is not None:
        return shifted(start, number * step)
    distance = index if step == 1 else ufuncs.multiply(index, integer(step))
    return distance if start is ZERO else ufuncs.add(start, distance)


def through(view: View, window: Window, shape: Shape) -> View:
    """What a window of this shape sees of the view."""
    starts, moves = [], []
    for start, (axis, step) in zip(view.starts, view.moves, strict=True):
        new_axis, first, stride = window[axis] if axis >= 0 else (-1, 0, 0)
        starts.append(shifted(start, step * first))
        moves.append((new_axis, step * stride))
    return View(view.buffer, tuple(starts), tuple(moves), shape)


def within(outer: View, view: View) -> View:
    """For a view of a buffer that `outer` stands for, the same items in `outer`'s buffer."""
    moves = tuple(
        (view.moves[axis][0], view.moves[axis][1] * step) if axis >= 0 else (-1, 0)
        for axis, step in outer.moves
    )
    return View(outer.buffer, item_at(outer, view.starts).starts, moves, view.shape)


def row_of(buffer: Buffer, index: Entry) -> View:
    moves = tuple((dim, 1) if size != 1 else (-1, 0) for dim, size in enumerate(buffer.shape[1:]))
    return View(buffer, (index, *(ZERO,) * len(moves)), ((-1, 0), *moves), buffer.shape[1:])


def window_of(view: View) -> Window | None:
    """None unless its starts are constants."""
    starts = list(map(scalar_value, view.starts))
    if None in starts:
        return None
    pairs = zip(starts, view.moves, strict=True)
    return tuple((axis, start, step) for start, (axis, step) in pairs)


def is_whole(view: View) -> bool:
    return view.shape == view.buffer.shape and window_of(view) == window_of(whole(view.buffer))


def new_index() -> Node:
    return new_value(INDEX)
