"""The node by which a graph remembers that some values are derivatives, until it is called."""

import operator
from collections.abc import Sequence
from typing import NamedTuple

from nnvm._core.graph.node import Entry, Fusion, Node
from nnvm._core.graph.values import TensorType
from nnvm.errors import ShapeError
from nnvm.ir.derivatives import Cotangents, Joint, Tangents
from nnvm.ir.operator import Attribute, Operator, Traits


class Note(NamedTuple):
    """`results` are derivatives of `ys` by `xs`. With `seeds` they are the gradients for those."""

    results: Sequence[Entry]
    ys: Sequence[Entry]
    xs: Sequence[Entry]
    seeds: Sequence[Entry] = ()

    @classmethod
    def of(cls, node: Node) -> "Note":
        ys = node.attrs["results"]
        xs = ys + node.attrs["ys"]
        seeds, inputs = xs + node.attrs["xs"], node.inputs
        return cls(inputs[:ys], inputs[ys:xs], inputs[xs:seeds], inputs[seeds:])

    def attached(self) -> list[Entry]:
        counts = {"results": len(self.results), "ys": len(self.ys), "xs": len(self.xs)}
        return list(derivative_note(*(x for part in self for x in part), **counts).outputs)


def _infer(*types: TensorType, results: int, ys: int, xs: int, context: object) -> list[TensorType]:
    if min(results, ys, xs) < 1 or len(types) - (results + ys + xs) not in (0, ys):
        raise ShapeError("the inputs do not match the counts")
    return [TensorType(x.shape, x.dtype) for x in types[:results]]


def _pull(node: Node, given: Cotangents, wanted: Sequence[bool]) -> Cotangents:
    return [*given, *[None] * (len(wanted) - len(given))]


def _push(node: Node, tangents: Tangents) -> tuple[Sequence[Entry], Tangents]:
    return node.outputs, tangents[: node.num_outputs]


class _NoteOperator(Operator):
    def depends(self, node: Node, position: int, port: int) -> bool:
        return position == port


derivative_note: Operator = _NoteOperator(
    "_derivative",
    inputs=("*results_ys_xs_and_seeds",),
    attrs=dict.fromkeys(("results", "ys", "xs"), Attribute(operator.index)),
    num_outputs=lambda results, ys, xs: max(results, 1),
    infer=_infer,
    reference=lambda *arrays, results, ys, xs: arrays[:results],
    expand=lambda node, decomposer: decomposer.guard_derivative(node),
    lower=lambda node: Note.of(node).results,
    derivative=Joint(_pull, _push),
    fusion=Fusion.OPAQUE,
    traits=Traits(reads_context=True),
    doc="Passes derivatives on. A call checks them for ties and NaN, and mends them.",
)
