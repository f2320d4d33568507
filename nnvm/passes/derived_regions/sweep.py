"""The way back through one scope, statement by statement and value by value."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from nnvm._core.graph.node import Entry, Node, attribute_to
from nnvm.autodiff.reverse_mode import fit_cotangent, pull_node
from nnvm.ir.derivatives import Cotangent
from nnvm.ir.regions.statements import (
    Allocate,
    Block,
    Buffer,
    Compound,
    Flow,
    Load,
    Statement,
    Store,
    Target,
    View,
    While,
)
from nnvm.ops.region import through, whole
from nnvm.ops.views import view as view_op
from nnvm.passes.derived_regions.logs import Log
from nnvm.passes.derived_regions.primal import Primal
from nnvm.passes.derived_regions.recall import Recall
from nnvm.passes.derived_regions.scopes import BEFORE_ALL, Scope
from nnvm.passes.derived_regions.shadows import Shadows
from nnvm.passes.regions.tiny_arrays import MOST_ITEMS

# Appends the way back through a loop or branch, and gives what takes its place on the way forward.
Reverse = Callable[["Sweep", Compound], Block]


class Sweep:
    """`parts` has what has been added to the cotangent of each entry so far.

    At the end, only those of the scalars from outside are left.
    """

    def __init__(
        self, primal: Primal, scope: Scope, log: Log, parent: "Sweep | None", is_kept: bool = False
    ) -> None:
        self.primal, self.scope = primal, scope
        self.backward: Block = []
        self.shadows: Shadows = Shadows(
            primal, scope, parent.shadows if parent else None, self.backward, is_kept
        )
        self.recall: Recall = Recall(primal, scope, parent.recall if parent else None, log, is_kept)
        self.parts: defaultdict[Entry, list[Cotangent]] = defaultdict(list)
        self._slices: defaultdict[Entry, list[tuple[Node, Cotangent]]] = defaultdict(list)
        self._replaced: dict[int, Block] = {}

    # Cotangents.

    def add(self, flow: Flow, cotangent: Cotangent | None) -> None:
        primal = self.primal
        if flow is None or cotangent is None:
            return
        if isinstance(flow, View):
            self.shadows.add(flow, cotangent)
        elif flow not in primal.active:
            return
        elif flow.shape and primal.scopes.homes[flow.node] is not self.scope:
            self.shadows.add(whole(primal.holder_of(flow)), cotangent)
        else:
            self.parts[flow].append(cotangent)

    def take(self, target: Entry | Target) -> Cotangent | None:
        if isinstance(target, Buffer):
            return self.shadows.release(target)
        parts = self.parts.pop(target, [])
        if target in self.primal.holders:
            parts += filter(None, [self.shadows.release(self.primal.holders[target])])
        return self.primal.cotangents.total(parts) if parts else None

    def leftovers(self) -> dict[Entry, Cotangent]:
        self.shadows.flush()
        return {x: self.primal.cotangents.total(parts) for x, parts in self.parts.items()}

    # The way back.

    def run(self, reverse: Reverse) -> None:
        statements = self.scope.statements
        for position in reversed(range(BEFORE_ALL, len(statements))):
            for node in reversed(self.scope.nodes.get(position, ())):
                self._pull(node)
            if position == BEFORE_ALL:
                break
            if isinstance(statement := statements[position], Compound):
                self._replaced[position] = reverse(self, statement)
            else:
                self._reverse(statement)

    def _pull(self, node: Node) -> None:
        active = self.primal.active
        given = [self.take(x) if x in active else None for x in node.outputs]
        if not any(given):
            return
        if node.op is view_op and given[0] and self._takes_slice(node, given[0]):
            return
        pulled = pull_node(node, given, [x in active for x in node.inputs])
        for x, part in zip(node.inputs, pulled, strict=True):
            if part is not None and x in active:
                part = part if part.value.type == x.type else fit_cotangent(part, x)
                attribute_to(part.value, node.source)
                self.add(x, self._simplified(part))

    def _takes_slice(self, node: Node, cotangent: Cotangent) -> bool:
        """It is added to a part of a shadow, as if the slice had been loaded from memory."""
        (array,), primal = node.inputs, self.primal
        if array in primal.loads and primal.scopes.homes[array.node] is self.scope:
            self._slices[array].append((node, cotangent))
        elif node.type.size < array.type.size > MOST_ITEMS:
            holder = whole(primal.holder_of(array))
            self.add(through(holder, node.attrs["window"], node.shape), cotangent)
        else:
            return False
        return True

    def _simplified(self, part: Cotangent) -> Cotangent:
        rewrite = self.primal.simplified
        return Cotangent(rewrite(part.value), part.mask and rewrite(part.mask))

    def _reverse(self, statement: Statement) -> None:
        primal = self.primal
        is_accumulated = statement in primal.accumulations
        match statement:
            case Load(result, view) if result in primal.active:
                cotangent = self.take(result)
                self.add(view, None if is_accumulated else cotangent)
                for node, part in self._slices.pop(result, ()):
                    self.add(through(view, node.attrs["window"], node.shape), part)
            case Store(view, value) if view.buffer in primal.active:
                self.add(value, self.shadows.take(view, not is_accumulated))
            case Allocate(buffer, contents) if buffer in primal.active:
                if contents in primal.active:
                    self.add(contents, self.shadows.release(buffer))
                self.shadows.forget(buffer)

    # The way forward.

    def forward(self) -> Sequence[Block]:
        """Its blocks, with the logging. A test logs nothing, as no round may follow it."""
        loop, logging = self.scope.loop, self.recall.logging
        tested = len(loop.test) if isinstance(loop, While) else 0
        body = [x for position in range(BEFORE_ALL, tested) for x in logging[position]]
        for position, statement in enumerate(self.scope.statements[tested:], tested):
            body += [*self._replaced.get(position, [statement]), *logging[position]]
        body += logging[len(self.scope.statements)]
        return (loop.test, body) if isinstance(loop, While) else (body,)

    def start_over(self, log: Log) -> None:
        """The way back has come to hold the way forward, which is then to log nothing of it."""
        self._replaced, self.recall = {}, self.recall.anew(log)
