"""What reverse mode knows of the procedure that it differentiates."""

from collections import Counter
from collections.abc import Container, Mapping, Sequence

from nnvm._core.graph.node import Entry, Node
from nnvm._core.graph.rewrite import Rewriter
from nnvm.ir.regions.accesses import accesses_of, are_apart, are_same, buffers_in, spans_of
from nnvm.ir.regions.affine import Affines
from nnvm.ir.regions.derived import Hazard
from nnvm.ir.regions.statements import (
    Alias,
    Block,
    Buffer,
    Compute,
    For,
    Load,
    Reserve,
    Statement,
    Store,
    Target,
    View,
    walk,
)
from nnvm.ir.sources import scalar_value
from nnvm.ops import ufuncs
from nnvm.passes.derived_regions.activity import Activity
from nnvm.passes.derived_regions.cotangents import Cotangents
from nnvm.passes.derived_regions.finality import Finality
from nnvm.passes.derived_regions.pointers import bases_in
from nnvm.passes.derived_regions.preparation import harmless_simplification
from nnvm.passes.derived_regions.procedures import Procedure
from nnvm.passes.derived_regions.scopes import Scope, Scopes
from nnvm.passes.hopes import Hope
from nnvm.passes.regions.transformer import Transformer
from nnvm.passes.regions.values import nodes_of, own_entries


class Primal:
    """`accumulations` are the loads and stores of `x[i] += ...`, which leave a cotangent as it is.

    If it `is_hopeful`, cotangents lose their masks, but for those of the inputs `at_risk`.
    `holders` stand for the arrays that inner scopes use, so that those have shadows to add to.
    """

    def __init__(
        self,
        procedure: Procedure,
        inputs: Mapping[Target, Hazard],
        outputs: Sequence[Buffer],
        is_masked: bool,
        hopes: Container[Hope],
    ) -> None:
        self.hopes = hopes
        activity = Activity(procedure.body, inputs, outputs, is_masked)
        self.active, self.at_risk, exposed = activity.active, activity.at_risk, activity.exposed
        self.inputs, self.aliases, self.affines = procedure.inputs, procedure.aliases(), Affines()
        self.is_hopeful = Hope.FINITE_PARTIALS in hopes and bool(exposed)
        if self.is_hopeful:
            pointed_at = {
                x for pointer in self.aliases.sources for x in self.aliases.roots(pointer)
            }
            exposed = {x for x in self.at_risk - pointed_at if isinstance(x, Buffer)}
        self.cotangents = Cotangents(exposed)
        self.growing_shadows = {
            x: x.twin().let_grow(self.cotangents.nothing(x))
            for x in buffers_in(procedure.body)
            if x.grows and x in self.active
        }
        body = procedure.body
        if self.growing_shadows:
            body = _ShadowReserver(self.growing_shadows).block(body)
        self.scopes = Scopes(procedure.inputs, body)
        for buffer in buffers_in(procedure.body):
            self.scopes.homes.setdefault(buffer, self.scopes.root)
        self.finality = Finality(self.scopes, self.aliases, self.affines)
        statements = list(walk(body))
        self.loads = {x.result: x for x in statements if isinstance(x, Load)}
        self.load_counts = Counter(x.view.buffer for x in self.loads.values())
        self.aliases_by_buffer = {x.buffer: x for x in statements if isinstance(x, Alias)}
        self._bases = bases_in(body)
        self.holders: dict[Entry, Buffer] = {}
        self.accumulations = self._find_accumulations(statements)
        self._regular = {x.counter for x in statements if isinstance(x, For) and _is_regular(x)}
        accesses = [x for x in statements if isinstance(x, Load | Store)]
        self._safe = {x.view for x in accesses if x.is_safe}
        # What a rule computes is then known to be at hand, if the way forward computes it too.
        self.simplified = Rewriter(harmless_simplification())
        for node in self.scopes.homes:
            if isinstance(node, Node) and self.simplified(node) is not node:
                self.simplified.replace(node, node.outputs)

    def home_of(self, buffer: Buffer) -> Scope:
        return self.scopes.homes.get(buffer, self.scopes.root)

    def base_of(self, buffer: Buffer) -> Buffer:
        return self._bases.get(buffer, buffer)

    def holder_of(self, array: Entry) -> Buffer:
        if array not in self.holders:
            holder = self.holders[array] = Buffer(array.dtype, array.shape)
            self.scopes.homes[holder] = self.scopes.homes[array.node]
            self.cotangents.expose(holder, array)
        return self.holders[array]

    def is_safe(self, view: View) -> bool:
        """On the way back, where an idle lane may have an index that the way forward never had."""
        atoms = {x for start in view.starts for x in self.affines[start].terms}
        if view.buffer.grows or view.buffer in self.aliases_by_buffer:
            return False
        return (view in self._safe or self._lies_inside(view)) and atoms <= self._regular

    def _lies_inside(self, view: View) -> bool:
        spans = zip(spans_of(view, self.affines), view.buffer.shape, strict=True)
        return all(not a.terms and a.constant >= 0 and b.constant < size for (a, b), size in spans)

    def _find_accumulations(self, statements: Block) -> set[Statement]:
        entries = [
            x for each in statements if not isinstance(each, Compute) for x in own_entries(each)
        ]
        uses = Counter([*entries, *(x for node in nodes_of(entries) for x in node.inputs)])
        found: set[Statement] = set()
        for store in statements:
            if isinstance(store, Store) and store.view.buffer in self.active:
                load = self._accumulated_load(store, uses)
                found.update([load, store] if load else [])
        return found

    def _accumulated_load(self, store: Store, uses: Counter[Entry]) -> Load | None:
        pending = [store.value]
        for entry in pending:
            node = entry.node
            if uses[entry] > 1 or entry.type != store.value.type:
                continue
            if node.op is ufuncs.add or node.op is ufuncs.subtract:
                pending += node.inputs[: 1 if node.op is ufuncs.subtract else 2]
            elif (load := self.loads.get(node)) and self._is_updated(load, store):
                return load
        return None

    def _is_updated(self, load: Load, store: Store) -> bool:
        """Whether the store replaces just what the load has read, with nothing in between."""
        (scope, first), (other, last) = self.scopes.places[load], self.scopes.places[store]
        if scope is not other or not are_same(load.view, store.view, self.affines):
            return False
        between = [
            x for each in walk(scope.statements[first + 1 : last]) for x in accesses_of(each)
        ]
        return not any(x.is_write and self._may_overlap(x.view, store.view) for x in between)

    def _may_overlap(self, a: View, b: View) -> bool:
        if a.buffer is b.buffer:
            return not are_apart(a, b, self.affines)
        return self.aliases.may_meet(a.buffer, b.buffer)


def _is_regular(loop: For) -> bool:
    return scalar_value(loop.start) is not None and scalar_value(loop.stop) is not None


class _ShadowReserver(Transformer):
    def __init__(self, shadows: Mapping[Buffer, Buffer]) -> None:
        super().__init__()
        self._shadows = shadows

    def simple(self, statement: Statement, written: Block) -> None:
        written.append(statement)
        if isinstance(statement, Reserve) and statement.buffer in self._shadows:
            written.append(Reserve(self._shadows[statement.buffer], None, statement.count))
