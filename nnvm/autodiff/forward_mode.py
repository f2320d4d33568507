"""Forward-mode differentiation, from the same rules as reverse mode.

An elementwise partial scales a tangent as it does a cotangent. Any other rule is linear in its
cotangent, so differentiating it once more transposes it back.
"""

import functools
import itertools
import operator
from collections.abc import Sequence

import numpy as np

from nnvm._core.graph.gradient import find_varying
from nnvm._core.graph.indexed_graph import IndexedGraph
from nnvm._core.graph.node import Entry, Node, attribute_to
from nnvm.autodiff.reverse_mode import no_derivative, pull_subgraph
from nnvm.autodiff.strong_zeros import pull_partial, strong_zeros
from nnvm.ir.decomposition import build_subgraph
from nnvm.ir.derivatives import Cotangent, Joint, Partials, Tangents
from nnvm.ir.sources import constant
from nnvm.ir.subgraph import Subgraph
from nnvm.ops.control import ControlFlow
from nnvm.ops.elementwise import cast, full_like
from nnvm.ops.views import broadcast_to, view


class ForwardSweep:
    """Pushes tangents of `xs` to `ys`, in a graph of primitives. None stands for zeros."""

    def __init__(self, ys: Sequence[Entry], xs: Sequence[Entry]) -> None:
        self._index, self._xs = IndexedGraph(ys), xs
        varying, index = find_varying(self._index, xs), self._index
        starts = index.node_row_ptr.tolist()
        marked = {x.node for x in xs}
        self.nodes = [
            node
            for node, start, end in zip(index.nodes, starts, starts[1:], strict=False)
            if any(varying[start:end]) and node not in marked
        ]
        self._transposed: dict[object, Subgraph] = {}

    def __call__(self, tangents: Tangents) -> tuple[list[Entry], list[Entry | None]]:
        """The `ys`, from nodes that the tangents share, and their tangents."""
        found = {x: t for x, t in zip(self._xs, tangents, strict=True) if t is not None}
        values: dict[Entry, Entry] = {}
        for old in self.nodes:
            given = [found.get(x) for x in old.inputs]
            inputs = tuple(values.get(x, x) for x in old.inputs) if values else old.inputs
            node = old if inputs == old.inputs else old.with_inputs(inputs)
            outputs, pushed = self._push(node, given) if any(given) else (node.outputs, ())
            if outputs[0] is not old:
                values.update(zip(old.outputs, outputs, strict=True))
            for output, tangent in zip(old.outputs, pushed, strict=False):
                if tangent is not None and output.type.is_inexact:
                    attribute_to(tangent, old.source)
                    found[output] = tangent
        ys = self._index.outputs
        return [values.get(y, y) for y in ys], [found.get(y) for y in ys]

    def _push(self, node: Node, given: Tangents) -> tuple[Sequence[Entry], Tangents]:
        if isinstance(node.op, ControlFlow):
            return node.op.rules.push(push_subgraph, node, given)
        rule = node.op.derivative
        if rule is None:
            raise no_derivative(node)
        if isinstance(rule, Joint) and rule.push_all:
            return rule.push_all(node, given)
        if node.op is view:
            return node.outputs, [_push_view(node, given[0])]
        is_real = not any(x.type.is_complex for x in (*node.inputs, *node.outputs))
        if isinstance(rule, Partials) and is_real:
            ports = range(node.num_outputs)
            return node.outputs, [_push_partials(node, port, given) for port in ports]
        return node.outputs, self._push_by_transposing(node, given)

    def _push_by_transposing(self, node: Node, given: Tangents) -> Tangents:
        wanted = tuple(tangent is not None for tangent in given)
        inexact = [output.type.is_inexact for output in node.outputs]
        # Some rules treat a constant operand specially, so constants stay in the template.
        fixed = {n: x for n, x in enumerate(node.inputs) if x.node.op is constant and not wanted[n]}
        key = (
            node.op,
            node.attrs,
            wanted,
            *(fixed.get(n, x.type) for n, x in enumerate(node.inputs)),
        )
        if key not in self._transposed:

            def apply(*inputs: Entry) -> Sequence[Entry]:
                return node.with_inputs(
                    tuple(fixed.get(n, x) for n, x in enumerate(inputs))
                ).outputs

            with strong_zeros(False):  # This one is differentiated where its seeds are zero.
                pulled = pull_subgraph(build_subgraph(node.inputs, apply), wanted, inexact)
            seeds = [False] * len(node.inputs) + [True] * sum(inexact)
            self._transposed[key] = pull_subgraph(pulled, seeds, [True] * sum(wanted))
        zeros = [full_like(output, 0) for output in itertools.compress(node.outputs, inexact)]
        pushed = iter(self._transposed[key](*node.inputs, *zeros, *filter(None, given)))
        return [next(pushed) if is_inexact else None for is_inexact in inexact]


def _push_view(node: Node, tangent: Entry | None) -> Entry | None:
    """Of a constant tangent, such as a column of the identity, most views hold only zeros."""
    assert tangent is not None
    if tangent.node.op is not constant or node.type.size > tangent.type.size:
        return node.with_inputs((tangent,))
    values = view.reference(tangent.node.attrs["value"].value, **node.attrs)
    return constant(value=values) if np.any(values) else None


def _push_partials(node: Node, port: int, given: Tangents) -> Entry | None:
    parts = [
        pull_partial(node, position, port, Cotangent(tangent))
        for position, tangent in enumerate(given)
        if tangent is not None
    ]
    terms = [part.settled() for part in parts if part is not None]
    if not terms:
        return None
    output = node.output(port)
    total = cast(functools.reduce(operator.add, terms), output.dtype)
    return total if total.shape == output.shape else broadcast_to(total, shape=output.shape)


def push_subgraph(body: Subgraph, given: Sequence[bool], wanted: Sequence[bool]) -> Subgraph:
    """From the inputs and the `given` tangents to the outputs and the `wanted` tangents."""
    count = len(body.inputs)

    def build(*entries: Entry) -> list[Entry]:
        xs = list(itertools.compress(entries[:count], given))
        ys, tangents = ForwardSweep(body(*entries[:count]), xs)(entries[count:])
        pairs = itertools.compress(zip(ys, tangents, strict=True), wanted)
        return [*ys, *(tangent or full_like(y, 0) for y, tangent in pairs)]

    return build_subgraph([*body.inputs, *itertools.compress(body.inputs, given)], build)
