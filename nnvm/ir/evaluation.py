"""Computes the values of entries in NumPy, one node at a time, by the operators' references."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from nnvm._core.graph.node import Entry, Fusion, Node
from nnvm._core.graph.rules import evaluate
from nnvm._core.graph.values import TensorType
from nnvm.ir.subgraph import Subgraph

# An array, or the Python number that a weak type stands for.
Value = NDArray[Any] | Any


class Evaluator:
    """Evaluates on demand, and keeps what it has found. `given` has the values of variables.

    A subclass may leave out operands that it does not need, and compute a node in another way.
    """

    def __init__(self, given: Mapping[Node, Value] | None = None) -> None:
        self.values: dict[Node, Sequence[Value]] = {x: [v] for x, v in (given or {}).items()}

    def __call__(self, entry: Entry) -> Value:
        values = self.values
        pending = [] if entry.node in values else [(entry.node, self.operands(entry.node))]
        while pending:
            node, operands = pending[-1]
            for operand in operands:
                if operand.node not in values:
                    pending.append((operand.node, self.operands(operand.node)))
                    break
            else:
                values[node] = self.compute(node)
                pending.pop()
        return values[entry.node][entry.index]

    def operands(self, node: Node) -> Iterator[Entry]:
        """Those to evaluate before the node. Each has its value by the time the next is asked."""
        return iter(node.inputs)

    def type_of(self, entry: Entry) -> TensorType:
        return entry.type

    def compute(self, node: Node) -> Sequence[Value]:
        op, operands = node.op, list(map(self, node.inputs))
        if op.fusion == Fusion.SOURCE:
            return [node.attrs["value"].value]
        if op.reference is not None:
            return evaluate(node, operands, list(map(self.type_of, node.outputs)))
        if op.interpret is not None:
            results: Sequence[Value] = op.interpret(evaluate_subgraph, *operands, **node.attrs)
            return results
        simpler = (op.decompose and op.decompose(node)) or (op.lower and op.lower(node))
        if simpler is None:  # it only checks its operand, or changes its type
            return operands[:1]
        if isinstance(simpler, Entry):
            simpler = simpler.node.outputs if node.num_outputs > 1 else [simpler]
        return list(map(self, simpler))


def evaluate_subgraph(body: Subgraph, arguments: Sequence[Value]) -> list[Value]:
    return list(map(Evaluator(dict(zip(body.inputs, arguments, strict=True))), body.outputs))
