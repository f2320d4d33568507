"""Which buffers of a region may be the same memory."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from nnvm.ir.regions.statements import (
    Alias,
    Allocate,
    Block,
    Buffer,
    Compound,
    Flow,
    Reserve,
    Target,
    View,
)

_MOST_STEPS = 400  # of one proof that two pointers differ


class Aliases:
    """A buffer is a root, which owns memory, or a pointer with the sources that it may have."""

    def __init__(self, inputs: Sequence[Target], body: Block, shared: Iterable[int] = ()) -> None:
        self.sources: dict[Buffer, tuple[Flow, ...]] = {}
        # Pointers that are defined at one place share their age.
        self._ages: defaultdict[Buffer, int] = defaultdict(int)
        self._shared = {inputs[position] for position in shared}
        self._roots: dict[Buffer, frozenset[Buffer]] = {}
        self._known: dict[tuple[Buffer, Buffer], bool] = {}
        self._clock = self._steps = 0
        self._survey(body)

    def _survey(self, block: Block) -> None:
        for statement in block:
            self._clock += 1
            if isinstance(statement, Allocate):
                self._ages[statement.buffer] = self._clock
            elif isinstance(statement, Reserve) and not statement.buffer.grows:
                self._ages[statement.buffer] = 0
                self._shared.add(statement.buffer)
            elif isinstance(statement, Alias):
                self._define(statement.buffer, statement.view)
            elif isinstance(statement, Compound):
                for join in statement.joins:
                    self._define(join.current, join.first, join.second)
                for inner in statement.blocks:
                    self._survey(inner)
                self._clock += 1
                for join in statement.joins:
                    self._define(join.result, join.first, join.second)

    def _define(self, pointer: Target | None, *sources: Flow) -> None:
        if isinstance(pointer, Buffer):
            self._ages[pointer], self.sources[pointer] = self._clock, sources

    def add(self, buffer: Buffer) -> None:
        """One that a pass has made, and to which no pointer leads."""
        self._ages[buffer] = self._clock + 1

    def is_shared(self, root: Buffer) -> bool:
        return root in self._shared

    def roots(self, buffer: Buffer) -> frozenset[Buffer]:
        if buffer not in self._roots:
            seen, pending = {buffer}, [buffer]
            while pending:
                for source in self.sources.get(pending.pop(), ()):
                    if isinstance(source, View) and source.buffer not in seen:
                        seen.add(source.buffer)
                        pending.append(source.buffer)
            self._roots[buffer] = frozenset(x for x in seen if x not in self.sources)
        return self._roots[buffer]

    def may_meet(self, a: Buffer, b: Buffer) -> bool:
        """Whether they may ever be the same memory."""
        first, second = self.roots(a), self.roots(b)
        return not first.isdisjoint(second) or bool(first & self._shared and second & self._shared)

    def may_overlap(self, a: Buffer, b: Buffer) -> bool:
        """For two that exist at the same place."""
        if a is b or not self.may_meet(a, b):
            return a is b
        if (a, b) not in self._known:
            self._steps = _MOST_STEPS
            self._known[a, b] = not self._are_apart(a, b, frozenset())
        return self._known[a, b]

    def _are_apart(self, a: Buffer, b: Buffer, assumed: frozenset[tuple[Buffer, Buffer]]) -> bool:
        """By induction over the rounds of loops: `assumed` held in the round before."""
        if a is b:
            return False
        if (a, b) in assumed or not self.may_meet(a, b):
            return True
        self._steps -= 1
        if self._ages[a] < self._ages[b]:
            a, b = b, a
        if a not in self.sources or self._steps < 0:
            return self._steps >= 0 and self._ages[a] > 0  # It is new, and the other is older.
        others: Sequence[Flow | Buffer] = [b] * len(self.sources[a])
        if self._ages[a] == self._ages[b]:
            others = self.sources[b]
        assumed |= {(a, b), (b, a)}
        return all(
            self._are_apart(
                first.buffer, second.buffer if isinstance(second, View) else second, assumed
            )
            for first, second in zip(self.sources[a], others, strict=True)
            if isinstance(first, View) and isinstance(second, View | Buffer)
        )
