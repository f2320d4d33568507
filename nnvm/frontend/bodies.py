"""The body of a loop, a branch or a batch, while it is traced and when it becomes a subgraph."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from nnvm._core.graph.node import Entry, Fusion, Node
from nnvm._core.graph.values import TensorType
from nnvm.errors import TraceError
from nnvm.frontend.context import TraceContext
from nnvm.frontend.tracer import Tracer
from nnvm.ir.decomposition import cut_subgraph
from nnvm.ir.sources import constant, new_variable, variable
from nnvm.ir.subgraph import Subgraph
from nnvm.ops.hazards import is_mark
from nnvm.ops.views import as_weak

NodeTest = Callable[[Node], bool]


class Body:
    """Its nodes join the trace's graph, so it can use any value from outside.

    `functions` are the user's. They run once, so they may not change what they close over. In one
    that `takes_regions`, Python's loops compile, and `token` is that of the last.
    """

    def __init__(
        self, trace: TraceContext[Tracer], name: str, *functions: Any, takes_regions: bool = False
    ) -> None:
        self._trace, self.name, self.takes_regions = trace, name, takes_regions
        self.effects = self.token = trace.effects
        self.serial, self._first_node = trace.count, len(trace.to_primitives)
        self.placeholders: list[Node] = []
        self.guess: Callable[[Entry], bool] | None = None  # answers an `if`, to explore each path
        self.path: list[Entry] = []  # true where the guesses so far are right
        self._closures = trace.snapshot(functions)

    def __enter__(self) -> "Body":
        self._trace.bodies.append(self)
        return self

    def __exit__(self, error: type | None, *_: object) -> None:
        self._trace.bodies.pop()
        self.token, self._trace.effects = self._trace.effects, self.effects
        self._trace.forget_tracers_after(self.serial)
        if error is None and self._closures.has_changed():
            raise TraceError(
                f"the function given to {self.name} changes a variable or an object from "
                "outside it; return the new value instead, in the carry if there is one"
            )

    def placeholder(self, known: TensorType) -> Tracer:
        """A stand-in for a value that differs from step to step."""
        node = new_variable(f"{self.name}{len(self.placeholders)}", known.shape, known.dtype)
        self.placeholders.append(node)
        return self._trace.wrap(as_weak(node) if known.weak else node)

    def check_independent(self, entry: Entry) -> None:
        if entry.node in self._dependent([entry], always):
            raise TraceError(
                f"inside {self.name}, a traced value cannot decide an `if`, a size or a plain "
                "number; write & and | for `and` and `or`, x[i + np.arange(n)] for x[i : i + n], "
                "and for an `if` np.where(condition, a, b) or\n"
                "    nnvm.cond(condition, if_true, if_false, *operands)"
            )

    def close(
        self, groups: Sequence[Sequence[Entry]], may_hoist: NodeTest
    ) -> tuple[list[Entry], list[Subgraph]]:
        """The entries that come from outside, and a subgraph of them and the placeholders for each
        group of outputs. What is the same at every step is computed outside, if `may_hoist`."""
        outputs = [entry for group in groups for entry in group]
        dependent = self._dependent(outputs, may_hoist)

        def is_inside(node: Node) -> bool:
            return node in dependent or _is_free(node)

        used = [x for node in _in_order(outputs, is_inside) for x in node.inputs]
        outer = [x for x in dict.fromkeys([*used, *outputs]) if not is_inside(x.node)]
        return outer, [cut_subgraph([*outer, *self.placeholders], group) for group in groups]

    def _is_new(self, node: Node) -> bool:
        return not 0 <= self._trace.to_primitives.number(node) < self._first_node

    def _dependent(self, outputs: Sequence[Entry], may_hoist: NodeTest) -> set[Node]:
        """The nodes behind `outputs` that have to run at every step."""
        found = set(self.placeholders)
        for node in _in_order(outputs, self._is_new):
            stays = bool(node.inputs) and not _is_free(node) and not may_hoist(node)
            is_impure = not node.op.pure and node.op is not variable
            if stays or is_impure or any(x.node in found for x in node.inputs):
                found.add(node)
        return found


def always(node: Node) -> bool:
    return True


def never(node: Node) -> bool:
    return False


def cannot_fail(node: Node) -> bool:
    """Whether the node does no harm before a loop that may take no step."""
    return node.op.fusion != Fusion.OPAQUE and node.output(0).type.is_inexact


def _is_free(node: Node) -> bool:
    """Whether it costs nothing to repeat in a body. A derivative must pass through its mark."""
    return node.op is constant or (node.op.fusion == Fusion.VIEW and not is_mark(node))


def _in_order(outputs: Iterable[Entry], enters: NodeTest) -> list[Node]:
    """The nodes behind `outputs`, inputs first, as far as `enters` allows."""
    order, seen = [], set()
    pending = [(output.node, False) for output in outputs]
    while pending:
        node, is_ready = pending.pop()
        if is_ready:
            order.append(node)
        elif node not in seen and enters(node):
            seen.add(node)
            pending += [(node, True), *((x.node, False) for x in reversed(node.inputs))]
    return order
