"""What is known about the integers of a region, by which checks are found to be needless."""

from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np

from nnvm._core.graph.node import Entry
from nnvm.ir.regions.affine import Affine, combine
from nnvm.ir.sources import scalar_value
from nnvm.ops import ufuncs
from nnvm.ops.elementwise import astype, where
from nnvm.ops.gather import INDEX
from nnvm.ops.ufunc_family import UFUNC_OPERATORS

Interval = tuple[int, int]
LOWEST, HIGHEST = -(2**63), 2**63 - 1
ANY: Interval = LOWEST, HIGHEST

_MOST_STEPS = 80  # of one proof
_DEEPEST = 40  # how far back an entry is followed at once
_AND, _OR, _XOR, _RIGHT_SHIFT = (
    UFUNC_OPERATORS[each]
    for each in (np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.right_shift)
)
_SUMMING = (ufuncs.multiply, ufuncs.add, ufuncs.subtract)
# For `a op b`, the sign and the gap of `sign * (b - a) - gap >= 0`.
_ORDERS = {
    ufuncs.less: (1, 1),
    ufuncs.less_equal: (1, 0),
    ufuncs.greater: (-1, 1),
    ufuncs.greater_equal: (-1, 0),
}


class Symbols(Protocol):
    """The ints that Python computes from the arguments before the program runs."""

    def interval(self, entry: Entry) -> Interval | None:
        """None if the entry is no symbol."""

    def ask(self, claim: Affine) -> bool:
        """Whether it is at least 0. The plan that follows holds for that answer only."""

    def pin(self, symbol: Entry) -> int:
        """The plan that follows holds for this value only."""


class Facts:
    """A fact is a sum that is at least 0, and is filed under its latest atom.

    Some hold wherever their atoms exist. The others hold in the block that is being traced.
    """

    def __init__(self, symbols: Symbols) -> None:
        self.pinned: dict[Entry, int] = {}
        self._symbols = symbols
        self._affines: dict[Entry, Affine] = {}
        self._intervals: dict[Entry, Interval] = {}
        self._ages: dict[Entry, int] = {}  # Symbols come first, below 0.
        self._always: dict[Entry, list[Affine]] = {}
        self._here: dict[Entry, list[Affine]] = {}
        self._implied: dict[tuple[object, bool], tuple[tuple[Entry, bool], ...]] = {}
        self._history: list[Entry] = []
        self._depth = self._steps = 0

    # Entries as sums.

    def affine(self, entry: Entry) -> Affine:
        """Of an int64. A sum that may wrap is an atom, so this is the entry's true value."""
        found = self._affines.get(entry)
        if found is None:
            self._depth += 1
            try:
                found = self._affines[entry] = self._find_affine(entry)
            finally:
                self._depth -= 1
        return found

    def _find_affine(self, entry: Entry) -> Affine:
        if entry in self.pinned:
            return Affine(self.pinned[entry])
        if self._depth < _DEEPEST and entry not in self._ages:
            found = combine(entry, self.affine)
            if found is not None and self.fits(found):
                return found
            self._describe(entry)
        elif entry not in self._ages:
            self.define(entry, *ANY)
        return Affine(0, {entry: 1})

    def note_exact(self, entry: Entry) -> None:
        """For a sum that has been checked not to wrap, nor have its terms."""
        if entry.node.op in _SUMMING and (value := combine(entry, self.affine)):
            self._affines[entry] = value

    def fits(self, value: Affine, asks: bool = False) -> bool:
        low, high = self.interval(value)
        return (low >= LOWEST or self.proves(value - LOWEST, asks=asks)) and (
            high <= HIGHEST or self.proves(HIGHEST - value, asks=asks)
        )

    def index(self, entry: Entry) -> Affine:
        """As `affine`, but a symbol that is a stride, as in `i * n + j`, becomes a constant."""
        found = self.affine(entry)
        factors = [x for x in self._factors_in(entry, _DEEPEST // 4) if self.symbols_in(x)]
        return self.pin(entry, factors) if factors else found

    def _factors_in(self, entry: Entry, depth: int) -> Iterator[Affine]:
        for atom in self.affine(entry).terms:
            node = atom.node
            if node.op is ufuncs.multiply:
                yield from (x for x in map(self.affine, node.inputs) if self.is_symbolic(x))
            if depth and node.op in _SUMMING:
                for operand in node.inputs:
                    yield from self._factors_in(operand, depth - 1)

    def symbols_in(self, value: Affine) -> list[Entry]:
        return [atom for atom in value.terms if self._ages[atom] < 0]

    def is_symbolic(self, value: Affine) -> bool:
        return all(self._ages[atom] < 0 for atom in value.terms)

    def pin(self, entry: Entry, values: list[Affine]) -> Affine:
        """The entry, once the symbols in these values are constants."""
        for value in values:
            for symbol in self.symbols_in(value):
                if symbol not in self.pinned:
                    number = self.pinned[symbol] = self._symbols.pin(symbol)
                    self._intervals[symbol] = number, number
        for atom in [x for x in self._ages if x.node.op in _SUMMING]:
            self._retry(atom)
        self._affines = {x: self._resolved(value) for x, value in self._affines.items()}
        return self.affine(entry)

    def _retry(self, atom: Entry) -> None:
        found = combine(atom, lambda operand: self._resolved(self.affine(operand)))
        is_exact = found is not None and self.fits(found)
        self._affines[atom] = found if found and is_exact else Affine(0, {atom: 1})

    def _resolved(self, value: Affine) -> Affine:
        for atom in value.terms:
            known = Affine(self.pinned[atom]) if atom in self.pinned else self._affines.get(atom)
            if known is not None and atom not in known.terms:
                value = value.substituted(atom, known)
        return value

    # Intervals.

    def interval(self, value: Affine) -> Interval:
        low = high = value.constant
        for atom, factor in value.terms.items():
            least, most = self._intervals[atom]
            low += factor * (least if factor > 0 else most)
            high += factor * (most if factor > 0 else least)
        return low, high

    def bounds(self, entry: Entry) -> Interval:
        """Of an integer or a truth value of any dtype."""
        if entry.dtype == INDEX:
            low, high = self.interval(self.affine(entry))
            return max(low, LOWEST), min(high, HIGHEST)
        if (number := scalar_value(entry)) is not None:
            return int(number), int(number)
        if entry.dtype.kind == "b":
            return 0, 1
        limits = np.iinfo(entry.dtype)
        return int(limits.min), int(limits.max)

    def define(self, atom: Entry, low: int, high: int, *facts: Affine) -> None:
        self._ages[atom], self._intervals[atom] = len(self._ages), (low, high)
        self._always[atom] = list(facts)

    def _describe(self, atom: Entry) -> None:
        if (interval := self._symbols.interval(atom)) is not None:
            self._ages[atom], self._intervals[atom] = -1 - len(self._ages), interval
            return
        node, itself = atom.node, Affine(0, {atom: 1})
        if node.op is astype and node.inputs[0].dtype.kind in "biu":
            low, high = self.bounds(node.inputs[0])
            return self.define(atom, *((low, high) if high <= HIGHEST else ANY))
        operands = node.inputs[1:] if node.op is where else node.inputs
        rule = _INTERVAL_RULES.get(node.op)
        if rule is None or any(x.dtype != INDEX for x in operands):
            return self.define(atom, *ANY)
        intervals = list(map(self.bounds, operands))
        low, high = rule(*intervals)
        facts = []
        if node.op is ufuncs.remainder and intervals[1][0] > 0:
            facts = [self.affine(operands[1]) - itself - 1]
        elif node.op is ufuncs.floor_divide and 0 < intervals[1][0] == intervals[1][1]:
            rest = self.affine(operands[0]) - itself * intervals[1][0]
            facts = [rest, (intervals[1][0] - 1) - rest]
        return self.define(
            atom, *((low, high) if low >= LOWEST and high <= HIGHEST else ANY), *facts
        )

    # What holds in a block.

    def assume(self, fact: Affine) -> None:
        if fact.terms:
            atom = max(fact.terms, key=self._ages.__getitem__)
            self._here.setdefault(atom, []).append(fact)
            self._history.append(atom)

    def assume_truth(self, condition: Entry, holds: bool, depth: int = 12) -> None:
        node = condition.node
        for implied, truth in self._implied.get((condition, holds), ()) if depth else ():
            self.assume_truth(implied, truth, depth - 1)
        if node.op is ufuncs.logical_not and depth:
            self.assume_truth(node.inputs[0], not holds, depth - 1)
        elif node.op in ((ufuncs.logical_and, _AND) if holds else (ufuncs.logical_or, _OR)):
            for operand in node.inputs if depth and node.inputs[0].dtype.kind == "b" else ():
                self.assume_truth(operand, holds, depth - 1)
        elif len(node.inputs) == 2 and all(x.dtype == INDEX for x in node.inputs):
            difference = self.affine(node.inputs[1]) - self.affine(node.inputs[0])
            if node.op in _ORDERS:
                sign, gap = _ORDERS[node.op]
                fact = difference * sign - gap
                self.assume(fact if holds else -1 - fact)
            elif node.op in (ufuncs.equal, ufuncs.not_equal):
                self._assume_equality(difference, holds == (node.op is ufuncs.equal))

    def note_choice(
        self, result: object, condition: Entry, if_true: object, if_false: object
    ) -> None:
        """`a and b` is a choice between `b` and False, and holds only if both do."""
        for taken, fixed, other in ((False, if_true, if_false), (True, if_false, if_true)):
            value = scalar_value(fixed) if isinstance(fixed, Entry) else None
            if type(value) is bool and isinstance(other, Entry):
                self._implied[result, not value] = (condition, taken), (other, not value)

    def _assume_equality(self, difference: Affine, are_equal: bool) -> None:
        for side in (difference, difference * -1):
            if are_equal:
                self.assume(side)
            elif self.proves(side):
                self.assume(side - 1)

    def mark(self) -> int:
        return len(self._history)

    def forget(self, mark: int) -> None:
        while len(self._history) > mark:
            self._here[self._history.pop()].pop()

    # Proofs.

    def proves(self, claim: Affine, anywhere: bool = False, asks: bool = False) -> bool:
        """Whether it is at least 0 here, or `anywhere`. If that turns on symbols, it `asks`."""
        for may_ask in (False, True)[: 1 + asks]:
            self._steps = _MOST_STEPS
            if self._follows(claim, anywhere, may_ask):
                return True
        return False

    def _follows(self, claim: Affine, anywhere: bool, asks: bool) -> bool:
        """Removes the latest atom by one of its bounds, until intervals decide."""
        low, high = self.interval(claim)
        self._steps -= 1
        if low >= 0 or high < 0 or self._steps < 0:
            return low >= 0
        atom = max(claim.terms, key=self._ages.__getitem__)
        factor = claim.terms[atom]
        facts = self._always.get(atom, [])
        for fact in facts if anywhere else self._here.get(atom, [])[::-1] + facts:
            scale = fact.terms[atom]
            if scale * factor > 0:
                rest = (claim * abs(scale)).plus(fact, -abs(factor)) + (abs(scale) - 1)
                if self._follows(rest, anywhere, asks):
                    return True
        if asks and self._ages[atom] < 0:
            return self._symbols.ask(claim)
        if atom.node.op in (ufuncs.minimum, ufuncs.maximum):
            cases = (claim.substituted(atom, self.affine(x)) for x in atom.node.inputs)
            join = all if (atom.node.op is ufuncs.minimum) == (factor > 0) else any
            return join(self._follows(case, anywhere, asks) for case in cases)
        extreme = Affine(self._intervals[atom][factor < 0])
        return self._follows(claim.substituted(atom, extreme), anywhere, asks)


def product_interval(a: Interval, b: Interval) -> Interval:
    corners = [x * y for x in a for y in b]
    return min(corners), max(corners)


def _quotient(a: Interval, b: Interval) -> Interval:
    if b[0] < 0:
        return ANY
    corners = [x // max(y, 1) for x in a for y in b] + [0] * (b[0] == 0)
    return min(corners), max(corners)


def _conjunction(a: Interval, b: Interval) -> Interval:
    highs = [high for low, high in (a, b) if low >= 0]
    return (0, min(highs)) if highs else ANY


def _disjunction(a: Interval, b: Interval) -> Interval:
    return (0, 2 ** max(a[1], b[1]).bit_length() - 1) if min(a[0], b[0]) >= 0 else ANY


def _shift_right(a: Interval, count: Interval) -> Interval:
    if count[0] < 0:
        return ANY
    corners = [x >> min(n, 64) for x in a for n in count]
    return min(corners), max(corners)


def _shift_left(a: Interval, count: Interval) -> Interval:
    if count[0] < 0 or count[1] > 63:
        return ANY
    return product_interval(a, (1 << count[0], 1 << count[1]))


_INTERVAL_RULES: dict[object, Callable[..., Interval]] = {
    ufuncs.multiply: product_interval,
    ufuncs.floor_divide: _quotient,
    ufuncs.remainder: lambda a, b: (min(b[0] + 1, 0), max(b[1] - 1, 0)),
    ufuncs.minimum: lambda a, b: (min(a[0], b[0]), min(a[1], b[1])),
    ufuncs.maximum: lambda a, b: (max(a[0], b[0]), max(a[1], b[1])),
    ufuncs.absolute: lambda a: (max(a[0], -a[1], 0), max(-a[0], a[1])),
    where: lambda a, b: (min(a[0], b[0]), max(a[1], b[1])),
    _AND: _conjunction,
    _OR: _disjunction,
    _XOR: _disjunction,
    _RIGHT_SHIFT: _shift_right,
    UFUNC_OPERATORS[np.left_shift]: _shift_left,
}
