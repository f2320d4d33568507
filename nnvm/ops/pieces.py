"""The reverse of a view: pieces laid into windows of an array, as joins and assignments do."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvm._core.graph.node import Entry, Fusion, Node, as_entry
from nnvm._core.graph.values import TensorType
from nnvm.errors import DTypeError, ShapeError
from nnvm.ir import work
from nnvm.ir.derivatives import Cotangent, Cotangents, Joint
from nnvm.ir.operator import Attribute, Operator, Traits
from nnvm.ir.shapes import merge_shapes, sizes
from nnvm.ops import boxes
from nnvm.ops.views import (
    Window,
    as_window,
    broadcast_to,
    check_window,
    reshape,
    strided,
    view,
    window_index,
)

# Pieces are written in place when they are few, and a small part of a large array.
_IN_PLACE_FROM_ELEMENTS, _IN_PLACE_SHARE, _MOST_IN_PLACE_PIECES = 1024, 4, 64
_BORDER_FROM_ELEMENTS = 32768
_LONGEST_CHAIN_SEARCHED = 8


def _infer(
    background: TensorType, *pieces: TensorType, shape: tuple[int, ...], windows: tuple[Window, ...]
) -> TensorType:
    if background.shape:
        merge_shapes(background.shape, shape)
    if len(pieces) != len(windows):
        raise ShapeError(f"there are {len(windows)} windows for {len(pieces)} pieces")
    for piece, window in zip(pieces, windows, strict=True):
        if piece.is_static and background.is_static:
            check_window(window, shape, piece.shape)
            if piece.dtype != background.dtype:
                raise DTypeError(f"a {piece.dtype} piece is laid over {background.dtype}")
    return TensorType(shape, background.dtype)


def _reference(
    background: Any, *pieces: Any, shape: tuple[int, ...], windows: tuple[Window, ...]
) -> NDArray[Any]:
    result = np.full(shape, background)
    for piece, window in zip(pieces, windows, strict=True):
        # The ellipsis unpacks a 0-d piece that holds an object.
        index: Any = (*window_index(window, np.shape(piece)), ...)
        result[index] = piece
    return result


def _decompose(node: Node) -> Entry | None:
    background, *pieces = node.inputs
    kept = [position for position, piece in enumerate(pieces) if piece.type.size]
    if node.shape == ():
        return reshape(pieces[kept[0]], shape=()) if kept else background
    is_covered = sum(piece.type.size for piece in pieces) == node.type.size
    if background.shape and is_covered:
        background = as_entry(np.zeros((), node.dtype))
    elif background.shape and _is_uniform(background):
        background = strided(background.node.inputs[0], (), background.node.attrs["window"])
    if len(kept) == len(pieces) and background is node.inputs[0]:
        return None
    windows = [node.attrs["windows"][position] for position in kept]
    return assemble(background, *[pieces[n] for n in kept], shape=node.shape, windows=windows)


def _is_uniform(x: Entry) -> bool:
    return x.node.op is view and all(axis < 0 for axis, _, _ in x.node.attrs["window"])


def _pull(node: Node, given: Cotangents, wanted: Sequence[bool]) -> Cotangents:
    (cotangent,), (background, *pieces), windows = given, node.inputs, node.attrs["windows"]
    assert cotangent is not None
    value = cotangent.value
    mask = cotangent.mask and broadcast_to(cotangent.mask, shape=node.shape)
    pulled: list[Cotangent | None] = [
        Cotangent(strided(value, x.shape, window), mask and strided(mask, x.shape, window))
        if is_wanted
        else None
        for x, window, is_wanted in zip(pieces, windows, wanted[1:], strict=True)
    ]
    if not wanted[0]:
        return [None, *pulled]

    def cleared(x: Entry) -> Entry:
        zeros = {shape: broadcast_to(np.zeros((), x.dtype), shape=shape) for shape in shapes}
        return assemble(x, *[zeros[piece.shape] for piece in pieces], **node.attrs)

    shapes = {piece.shape for piece in pieces}
    # What was overwritten went unused, which matters where it may have been NaN.
    if mask is None and _is_computed(background):
        mask = broadcast_to(True, shape=node.shape)
    return [Cotangent(cleared(value) if mask is None else value, mask and cleared(mask)), *pulled]


def _is_computed(x: Entry) -> bool:
    for _ in range(_LONGEST_CHAIN_SEARCHED):
        if x.node.op.fusion == Fusion.ELEMENTWISE and x.node.op.name != "copy":
            return True
        x = x.node.inputs[0] if x.node.inputs else x
    return False


def _lower(node: Node) -> Entry | None:
    """Spares the copy of a background that the pieces mostly hide, or hardly touch."""
    background, *pieces = node.inputs
    written, size = sum(piece.type.size for piece in pieces), node.type.size
    if size < (_IN_PLACE_FROM_ELEMENTS if background.shape else _BORDER_FROM_ELEMENTS):
        return None
    if written * _IN_PLACE_SHARE <= size:
        is_in_place = background.shape and len(pieces) <= _MOST_IN_PLACE_PIECES
        return Node(overwrite, node.inputs, node.attrs) if is_in_place else None
    if written == size or len(pieces) > 1:
        return None
    if not (box := boxes.box_of(node.attrs["windows"][0], pieces[0].shape)):
        return None
    slabs = list(boxes.slabs_around(box, node.shape))
    border = [broadcast_to(boxes.part_of(background, b), shape=boxes.shape_of(b)) for b in slabs]
    windows = [*node.attrs["windows"], *map(boxes.window_of, slabs)]
    return assemble(np.zeros((), node.dtype), *pieces, *border, shape=node.shape, windows=windows)


_ATTRS = {
    "shape": Attribute(sizes),
    "windows": Attribute(lambda windows: tuple(map(as_window, windows))),
}

assemble: Operator = Operator(
    "_assemble",
    inputs=("background", "*pieces"),
    attrs=_ATTRS,
    infer=_infer,
    fusion=Fusion.ASSEMBLE,
    reference=_reference,
    decompose=_decompose,
    lower=_lower,
    derivative=Joint(_pull),
    doc="Lays pieces into windows that do not overlap, over a number or an array.",
)


overwrite = Operator(
    "_overwrite",
    inputs=("background", "*pieces"),
    attrs=_ATTRS,
    infer=_infer,
    fusion=Fusion.OPAQUE,
    reference=_reference,
    kernel=lambda node: work.WritePieces(node.attrs["windows"]),
    traits=Traits(overwrites=True),
    doc="As `_assemble`, in the memory of the background if nothing else needs it.",
)
