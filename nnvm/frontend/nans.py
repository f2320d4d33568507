"""Finds the operation that made a NaN in a compiled function's results."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nnvm._core.calls.dispatch import DEBUG_NANS
from nnvm._core.graph.indexed_graph import IndexedGraph
from nnvm._core.graph.node import Entry, Node
from nnvm.errors import NaNError
from nnvm.ir.evaluation import Evaluator, evaluate_subgraph
from nnvm.ir.subgraph import Subgraph
from nnvm.ops.elementwise import where


class debug_nans:
    """Makes compiled functions raise, naming the operation and its line, where they would give NaN.

    It holds from the call on, or until the end of a `with` block. Every call is then traced anew.
    """

    def __init__(self, enabled: bool = True) -> None:
        self._token = DEBUG_NANS.set(enabled)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        DEBUG_NANS.reset(self._token)


def has_nan(value: Any) -> bool:
    return bool(np.any(value != value))


def blame_nan(outputs: Sequence[Entry], given: Mapping[Node, Any]) -> None:
    """Evaluates one node at a time, and raises for the first NaN that reaches an output."""
    index = IndexedGraph(outputs)
    values = Evaluator(given)
    reaching = {output.node for output in outputs if has_nan(values(output))}
    culprits = []
    for node in reversed(index.nodes):
        if node in reaching:
            sources = _nan_operands(node, values)
            reaching.update(entry.node for entry in sources)
            if not sources:
                culprits.append(node)
    culprits.reverse()
    for node in sorted(culprits, key=lambda node: not node.inputs)[:1]:
        operands = [values(entry) for entry in node.inputs]
        if node.op.interpret:
            node.op.interpret(_evaluate_and_blame, *operands, **node.attrs)
        if not node.inputs:
            raise NaNError("a NaN came in with an argument, a captured array or a constant")
        raise node.blame(NaNError(f"it made a NaN{_describe_operands(node, values)}"))


def _evaluate_and_blame(body: Subgraph, arrays: Sequence[Any]) -> list[Any]:
    results = evaluate_subgraph(body, arrays)
    if any(map(has_nan, results)):
        blame_nan(body.outputs, dict(zip(body.inputs, arrays, strict=True)))
    return results


def _nan_operands(node: Node, values: Evaluator) -> list[Entry]:
    """The operands whose NaNs the node passes on. The side that `where` drops does not count."""
    if node.op is not where:
        return [entry for entry in node.inputs if has_nan(values(entry))]
    condition, (x, y) = values(node.inputs[0]), node.inputs[1:]
    taken = {x: np.where(condition, values(x), 0), y: np.where(condition, 0, values(y))}
    return [entry for entry, value in taken.items() if has_nan(value)]


def _describe_operands(node: Node, values: Evaluator) -> str:
    if node.op.fusion != where.fusion or node.op.reads_table or not has_nan(values(node)):
        return ""
    place = np.unravel_index(np.argmax(np.isnan(values(node))), node.shape)
    operands = ", ".join(str(np.broadcast_to(values(x), node.shape)[place]) for x in node.inputs)
    return f" from {operands}" + (f" at index {tuple(map(int, place))}" if place else "")
