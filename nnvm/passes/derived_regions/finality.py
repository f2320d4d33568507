"""Finds for how long the items that a load has read stay as they are."""

from typing import NamedTuple

from nnvm._core.graph.node import Entry
from nnvm.ir.regions.accesses import spans_of
from nnvm.ir.regions.affine import Affine, Affines
from nnvm.ir.regions.aliases import Aliases
from nnvm.ir.regions.statements import For, Load, Store
from nnvm.ops.region import new_index
from nnvm.passes.derived_regions.scopes import Scope, Scopes, counter_of

_MOST_PROOFS = 2000


class Lifetime(NamedTuple):
    """In each scope from this `depth` on, they last to the end of the statement that holds the
    load. If they are `final`, they last as long as their buffer."""

    depth: int
    is_final: bool


class Finality:
    def __init__(self, scopes: Scopes, aliases: Aliases, affines: Affines) -> None:
        self._scopes, self._aliases, self._affines = scopes, aliases, affines
        self._stores = [x for x in scopes.places if isinstance(x, Store)]
        self._known: dict[Load, Lifetime] = {}
        self._later: dict[Entry, Entry] = {}
        self._proofs = 0

    def __getitem__(self, load: Load) -> Lifetime:
        if load not in self._known:
            self._known[load] = self._find(load)
        return self._known[load]

    def _find(self, load: Load) -> Lifetime:
        scopes, buffer = self._scopes, load.view.buffer
        own = scopes.places[load][0]
        floor = scopes.homes.get(buffer, scopes.root).depth
        depth, is_final = floor, True
        for store in self._stores:
            shared = own.shared_with(scopes.places[store][0])
            if shared.depth < floor or not self._aliases.may_overlap(buffer, store.view.buffer):
                continue
            is_after = scopes.position_in(shared, store) > scopes.position_in(shared, load)
            if is_after and self._may_hit(load, store, shared, is_later_round=False):
                depth, is_final = max(depth, shared.depth), False
            for scope in reversed(shared.path[depth + 1 :]):
                if scope.loop and self._may_hit(load, store, scope, is_later_round=True):
                    depth, is_final = scope.depth, False
                    break
        return Lifetime(depth, is_final)

    def _may_hit(self, load: Load, store: Store, scope: Scope, is_later_round: bool) -> bool:
        """With the store in the same run of the scope, or else in a later round of its loop."""
        self._proofs += 1
        if store.view.buffer is not load.view.buffer or self._proofs > _MOST_PROOFS:
            return True
        depth = scope.depth + (not is_later_round)
        spans = zip(
            spans_of(load.view, self._affines), spans_of(store.view, self._affines), strict=True
        )
        for (low, high), written in spans:
            first, last = (self._at_the_store(x, depth) for x in written)
            for gap in (first - high, low - last):
                gap = self._least_at_store(gap, store, depth, is_later_round)
                for outer in reversed(self._scopes.places[load][0].path):
                    gap = self._least(gap, outer, None)
                if not gap.terms and gap.constant > 0:
                    return False
        return True

    def _at_the_store(self, value: Affine, depth: int) -> Affine:
        """What belongs to scopes from this depth on has another value by then."""
        homes = self._scopes.homes
        terms = {
            self._twin(x) if homes[x.node].depth >= depth else x: factor
            for x, factor in value.terms.items()
        }
        return Affine(value.constant, terms)

    def _twin(self, atom: Entry) -> Entry:
        if atom not in self._later:
            self._later[atom] = new_index()
        return self._later[atom]

    def _least_at_store(
        self, gap: Affine, store: Store, depth: int, is_later_round: bool
    ) -> Affine:
        for scope in reversed(self._scopes.places[store][0].path[depth:]):
            if is_later_round and scope.depth == depth:
                assert scope.loop is not None
                counter = counter_of(scope.loop)
                if gap.terms.get(self._twin(counter), 0) > 0:
                    return gap.substituted(self._twin(counter), Affine(1, {counter: 1}))
            gap = self._least(gap, scope, depth)
        return gap

    def _least(self, gap: Affine, scope: Scope, store_depth: int | None) -> Affine:
        """Over the rounds of the scope's loop, as the load or else as the store sees them."""
        if (loop := scope.loop) is None:
            return gap
        counter = counter_of(loop) if store_depth is None else self._twin(counter_of(loop))
        factor = gap.terms.get(counter, 0)
        if not isinstance(loop, For):
            return gap.substituted(counter, Affine(0)) if factor > 0 else gap
        end = self._affines[loop.start] if factor > 0 else self._affines[loop.stop] - 1
        if store_depth is not None:
            end = self._at_the_store(end, store_depth)
        return gap.substituted(counter, end) if factor else gap
