"""The pass that writes the regions which derivatives and batches have only described."""

from collections.abc import Sequence

from nnvm._core.graph.indexed_graph import IndexedGraph
from nnvm._core.graph.node import Entry, Node
from nnvm._core.graph.rewrite import Rewriter
from nnvm.ir.regions.accesses import buffers_in, written_in
from nnvm.ir.regions.derived import Batch, Derived, Pullback, Pushforward, Routine
from nnvm.ir.regions.statements import Alias, Allocate, Block, Buffer, Region, Reserve, targets_of
from nnvm.ops.region import region
from nnvm.ops.region_rules import derived_region
from nnvm.passes.derived_regions.adjoints import Adjoint, pull_back
from nnvm.passes.derived_regions.batches import for_each_member
from nnvm.passes.derived_regions.copying import like
from nnvm.passes.derived_regions.directions import push_batch
from nnvm.passes.derived_regions.procedures import Procedure, contents_of, procedure_of, run
from nnvm.passes.derived_regions.tangents import push_forward
from nnvm.passes.hopes import Hope


def write(routine: Routine, hopes: frozenset[Hope] = frozenset()) -> Procedure:
    if isinstance(routine, Region):
        return procedure_of(routine)
    if isinstance(routine, Batch) and isinstance(routine.base, Pushforward):
        return push_batch(_write_base(routine.base, hopes), routine.base, routine)
    base = _write_base(routine, hopes)
    if isinstance(routine, Pullback):
        return pull_back(base, routine, hopes, routine.seeded).whole()
    if isinstance(routine, Batch):
        return for_each_member(base, routine)
    return push_forward(base, routine)


def _write_base(routine: Derived, hopes: frozenset[Hope]) -> Procedure:
    """A second partial may be infinite where the first is not, and no check would tell."""
    return write(
        routine.base, hopes if isinstance(routine, Batch) else hopes - {Hope.FINITE_PARTIALS}
    )


def expand(index: IndexedGraph, hopes: frozenset[Hope]) -> list[Entry]:
    """The outputs. A derivative runs its original anyway, so it takes that one's place too."""
    heirs = _find_heirs(index)
    used = {*index.outputs, *(x for node in index.nodes for x in node.inputs)}
    rewrite, halves = Rewriter(), dict[Node, _Halves]()
    for node in index.nodes:
        if node.op is not derived_region and node not in heirs:
            continue
        if rewrite.number(node) >= 0:
            continue
        heir = heirs.get(node)
        if node in halves:
            rewrite.replace(node, halves[node].backward(list(map(rewrite, node.inputs)), node))
        elif heir is None:
            rewrite.replace(
                node, run(write(node.attrs["body"], hopes), list(map(rewrite, node.inputs)), node)
            )
        elif isinstance(derivative := heir.attrs["body"], Pullback):
            base, are_used = _write_base(derivative, hopes), [x in used for x in node.outputs]
            halves[heir] = _Halves(pull_back(base, derivative, hopes, are_used))
            rewrite.replace(node, halves[heir].forward(list(map(rewrite, node.inputs)), node))
        else:
            outputs = run(write(derivative, hopes), list(map(rewrite, heir.inputs)), node)
            rewrite.replace(heir, outputs)
            rewrite.replace(node, [*outputs[: node.num_outputs - 1], outputs[-1]])
    return list(map(rewrite, index.outputs))


def _find_heirs(index: IndexedGraph) -> dict[Node, Node]:
    """For each original, the first derivative that can give its outputs."""
    nodes = [x for x in index.nodes if x.op is region or x.op is derived_region]
    by_work = {(x.attrs["body"], x.inputs[:-1]): x for x in nodes}
    heirs: dict[Node, Node] = {}
    for node in nodes:
        derivative = node.attrs["body"]
        if not isinstance(derivative, Pullback | Pushforward) or node in heirs:
            continue
        flags = derivative.wanted if isinstance(derivative, Pullback) else derivative.given
        original = by_work.get((derivative.base, node.inputs[: len(flags)]))
        if original is None or original in heirs or original in heirs.values():
            continue
        if index.node_id(original) < index.node_id(node) and _are_ready(node, original, index):
            heirs[original] = node
    return heirs


def _are_ready(derivative: Node, original: Node, index: IndexedGraph) -> bool:
    """Tangents have to be at hand before the original runs."""
    if isinstance(derivative.attrs["body"], Pullback):
        return True
    behind = IndexedGraph(derivative.inputs).nodes
    waiting = [x for x in behind if x.op is region or x.op is derived_region]
    return all(index.node_id(x) < index.node_id(original) for x in waiting)


class _Halves:
    """The two ways as nodes of their own, so that the seeds can be computed between them."""

    def __init__(self, adjoint: Adjoint) -> None:
        self._forward, self._backward = adjoint
        used = buffers_in(self._backward.body)
        self._repeated: Block = []  # the definitions of buffers that own no memory
        for statement in reversed(self._forward.body):
            is_definition = isinstance(statement, Alias | Reserve)
            if is_definition and not used.keys().isdisjoint(targets_of(statement)):
                self._repeated.insert(0, statement)
                used.update(buffers_in([statement]))
        allocated = [x.buffer for x in self._forward.body if isinstance(x, Allocate)]
        self._handed = [x for x in allocated if x in used]
        self._logs = [x for x in used if x.grows]
        self._outputs: list[Entry] = []

    def forward(self, operands: Sequence[Entry], model: Node) -> list[Entry]:
        count = len(self._forward.outputs)
        procedure = self._forward._replace(outputs=[*self._forward.outputs, *self._handed])
        self._outputs = run(procedure, operands, model, self._logs)
        return [*self._outputs[:count], self._outputs[-1]]

    def backward(self, operands: Sequence[Entry], model: Node) -> list[Entry]:
        body, written = Block(), written_in(self._backward.body)
        handed: list[Buffer] = [like(x) if x in written else x for x in self._handed]
        for given, own in zip(handed, self._handed, strict=True):
            if given is not own:
                body.append(Allocate(own, contents_of(given, body)))
        inputs = [*self._forward.inputs, *self._backward.inputs, *handed]
        procedure = Procedure(
            inputs, body + self._repeated + self._backward.body, self._backward.outputs
        )
        return run(procedure, [*operands[:-1], *self._outputs[len(self._forward.outputs) :]], model)
