"""The derivative of one recorded plan, from the operators' rules, and the values that it reads."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from nnvm._core.calls.tape import Tape
from nnvm._core.eager.recording import Operation, Role, Step
from nnvm._core.graph.gradient import find_varying
from nnvm._core.graph.indexed_graph import IndexedGraph
from nnvm._core.graph.node import Entry, Fusion, Node, as_entry
from nnvm._core.graph.rewrite import Rewriter
from nnvm.autodiff.graph_ties import find_sites
from nnvm.autodiff.reverse_mode import cotangents
from nnvm.autodiff.ties import either, guarded_quotients
from nnvm.frontend.rule_guards import check_unchanged
from nnvm.frontend.syntax.checks import only_raises
from nnvm.frontend.trace import Trace
from nnvm.ir.decomposition import Decomposer
from nnvm.ir.derivatives import Cotangent, Cotangents
from nnvm.ir.sources import new_variable
from nnvm.ops.elementwise import cast
from nnvm.ops.reductions import any_
from nnvm.passes.limits.guarding import Decision
from nnvm.transforms.compiled import Args, Kwargs


class Derivation:
    """Decides what to keep of the graph from `xs` to `results`.

    Work that fuses is done again in the backward pass. What runs alone or is not pure is kept
    instead, in hidden `ports` after the results. `needed` has the ports and variables to save.
    The last ports are the `decisions` that hang on a tie, and the flag that one `has_met_tie`.
    """

    def __init__(
        self, results: Sequence[Entry], xs: Sequence[Entry], decisions: Sequence[Decision] = ()
    ) -> None:
        self.decisions = [
            x for x in decisions if find_sites([x.entry], xs) and not only_raises(x.source)
        ]
        decided = [x.entry for x in self.decisions]
        # Truth values leave the step, and may meet the kinks of others.
        sees_a_part = not all(x.type.is_inexact for x in results)
        sites = find_sites([*results, *decided], xs, sees_a_part=sees_a_part)
        hits = [site.hits for site in sites]
        flag = either(map(any_, [*hits, *_quotients_in(results, xs)]))
        self.has_met_tie = flag and Rewriter(Decomposer().rule)(flag)
        watched = [*decided, *filter(None, [self.has_met_tie])]
        self.ports, self.index = list(results), IndexedGraph([*results, *watched])
        computed = [node for node in self.index.nodes if node.op.fusion != Fusion.SOURCE]
        impure = [entry for node in computed if not node.op.pure for entry in node.outputs]
        costly = [e for node in computed if node.op.fusion == Fusion.OPAQUE for e in node.outputs]
        own = [entry for entry in results if entry.node.op.fusion != Fusion.SOURCE]
        try:
            needed = self._read_among([*own, *impure, *costly], xs)
        except Exception:  # A missing or failing rule is an error only if a cotangent gets to it.
            needed = [*self.index.variables, *impure]
        # Saved ports get cotangents of their own in a higher derivative, which may then read more.
        is_source = [entry.node.op.fusion == Fusion.SOURCE for entry in needed]
        kept = [entry for entry, source in zip(needed, is_source, strict=True) if not source]
        if len({*results, *kept}) > 1:
            needed += [*self.index.variables, *impure]
            kept += impure
        self.needed = list(dict.fromkeys([*needed, *watched[-1:]]))
        self.ports += [entry for entry in dict.fromkeys(kept) if entry not in results] + watched
        varying = find_varying(self.index, xs)
        self.varying = bytes(varying[self.index.entry_id(port)] for port in self.ports)

    def _read_among(self, cuts: Sequence[Entry], xs: Sequence[Entry]) -> list[Entry]:
        stand_ins = {x: _variable_like(x) for x in (*cuts, *self.index.variables)}
        pulled: list[Entry] = []
        for is_masked in (False, True):
            seeds = [
                Cotangent(_variable_like(y), _variable_like(y, bool) if is_masked else None)
                for y in self.ports
            ]
            pulled += filter(None, self.pull(xs, seeds, stand_ins))
        read = set(IndexedGraph(pulled).variables)
        return [entry for entry, stand_in in stand_ins.items() if stand_in in read]

    def pull(
        self, xs: Sequence[Entry], seeds: Cotangents, values: Mapping[Entry, Entry]
    ) -> list[Entry | None]:
        """The cotangent and the mask of each `x`, with `values` in the place of saved entries."""
        seeded = [(y, seed) for y, seed in zip(self.ports, seeds, strict=False) if seed]
        found = cotangents([y for y, _ in seeded], xs, [seed for _, seed in seeded])
        # A composite may read an entry for its shape alone, so it is taken apart first.
        decompose, substitute = Rewriter(Decomposer().rule), Rewriter()
        for entry in sorted(values, key=self.index.entry_id):
            substitute.override(entry, values[entry])
        return [entry and substitute(decompose(entry)) for entry in flatten_cotangents(found)]


def _quotients_in(results: Sequence[Entry], xs: Sequence[Entry]) -> list[Entry]:
    """Only one that is a result can meet the guard or the repair of another step."""
    index = IndexedGraph(results)
    varying = find_varying(index, xs)
    return guarded_quotients([x.node for x in results], lambda x: bool(varying[index.entry_id(x)]))


def _variable_like(entry: Entry, dtype: type | None = None) -> Node:
    return new_variable("saved", entry.shape, entry.dtype if dtype is None else np.dtype(dtype))


def flatten_cotangents(found: Iterable[Cotangent | None]) -> list[Entry | None]:
    return [entry for g in found for entry in ((g.value, g.mask) if g else (None, None))]


def pair_cotangents(flat: Sequence[Any]) -> Cotangents:
    """From tracers for values and masks in turn."""
    entries = [None if tracer is None else as_entry(tracer) for tracer in flat]
    pairs = zip(entries[::2], entries[1::2], strict=True)
    return [None if value is None else Cotangent(value, mask) for value, mask in pairs]


def as_results(trace: Trace, entries: Iterable[Entry | None]) -> tuple[Any, ...]:
    return tuple(entry and trace.wrap(entry) for entry in entries)


class RecordedStep(Step):
    """`leaves` gives the place of each variable that is an argument, and `others` are the rest.

    `is_fixed_by_values` says that the graph holds only for the arrays' present values.
    `rule_guards` pass for as long as users' rules would find what they found when it was planned.
    """

    def __init__(
        self,
        derivation: Derivation,
        roles: bytes,
        leaves: Mapping[Node, int],
        others: Sequence[Node],
        is_fixed_by_values: bool,
        plan: Callable[[Any], Operation],
    ) -> None:
        self._derivation, self._leaves = derivation, leaves
        self.is_fixed_by_values = is_fixed_by_values
        self.rule_guards: Sequence[Tape] = ()
        later = enumerate([*derivation.ports, *others], len(roles))
        places = {entry: place for place, entry in later} | dict(leaves.items())
        # A symbol made from the recording needs the constants too.
        constants = [node for node, place in leaves.items() if roles[place] == Role.CONSTANT]
        self._saved = list(dict.fromkeys([*derivation.needed, *constants, *others]))
        saved_places = tuple(places[entry] for entry in self._saved)
        self._given = {places[node] for node in (*constants, *others)}
        self.is_repeatable = all(x.op.is_repeatable for x in derivation.index.nodes if x.inputs)
        flag = derivation.has_met_tie
        tie_slot = -1 if flag is None else self._saved.index(flag)
        super().__init__(saved_places, derivation.varying, plan(self._pull), tie_slot)

    def is_given(self, place: int) -> bool:
        """Whether a replay needs the saved value there."""
        return place in self._given

    def decisions_among(self, ports: Sequence[Entry]) -> list[Decision]:
        decisions = self._derivation.decisions
        return [
            x._replace(entry=y)
            for x, y in zip(decisions, ports[-1 - len(decisions) :], strict=False)
        ]

    def _pull(self, trace: Trace, args: Args, kwargs: Kwargs) -> tuple[Any, ...]:
        for guards in self.rule_guards:
            trace.tape.call(check_unchanged, trace.tape.hold(guards))
        wanted, count = args[0], len(self._saved)
        xs = {place: node for node, place in self._leaves.items() if wanted[place]}
        values = {
            x: trace.to_primitives(value) for x, value in self._entries(args[1 : 1 + count]).items()
        }
        found = self._derivation.pull(list(xs.values()), pair_cotangents(args[1 + count :]), values)
        by_leaf: list[Entry | None] = [None] * (2 * len(wanted))
        for number, place in enumerate(xs):
            by_leaf[2 * place : 2 * place + 2] = found[2 * number : 2 * number + 2]
        return as_results(trace, by_leaf)

    def _entries(self, saved: Sequence[Any]) -> dict[Entry, Entry]:
        pairs = zip(self._saved, saved, strict=True)
        return {entry: cast(as_entry(value), entry.dtype) for entry, value in pairs}

    def replay(self, saved: Sequence[Any], operand: Callable[[int, Node], Any]) -> list[Entry]:
        """New nodes for the ports. `operand(place, like)` gives a leaf, or None for a constant."""
        values = dict(zip(self._saved, saved, strict=True))
        inputs = {}
        for node in self._derivation.index.variables:
            given = operand(self._leaves[node], node) if node in self._leaves else None
            value = given or values[node]
            inputs[node] = (
                cast(value, node.dtype)
                if isinstance(value, Entry)
                else as_entry(np.asarray(value, node.dtype))
            )
        return list(map(Rewriter(None, inputs), self._derivation.ports))
