"""Integers as sums of multiples of other integers, in which bounds and overlaps can be seen."""

from collections.abc import Callable

from nnvm._core.graph.node import ROLES, Entry
from nnvm.ir.sources import scalar_value


class Affine:
    """`constant` plus each atom times its factor. An atom is an int64 entry of any other kind."""

    __slots__ = ("constant", "terms")

    def __init__(self, constant: int, terms: dict[Entry, int] | None = None) -> None:
        self.constant, self.terms = constant, terms or {}

    def plus(self, other: "Affine", factor: int = 1) -> "Affine":
        terms = self.terms.copy()
        for atom, multiple in other.terms.items():
            if total := terms.get(atom, 0) + factor * multiple:
                terms[atom] = total
            else:
                terms.pop(atom, None)
        return Affine(self.constant + factor * other.constant, terms)

    def __add__(self, other: "Affine | int") -> "Affine":
        if isinstance(other, int):
            return Affine(self.constant + other, self.terms)
        return self.plus(other)

    def __sub__(self, other: "Affine | int") -> "Affine":
        return self + -other if isinstance(other, int) else self.plus(other, -1)

    def __rsub__(self, other: int) -> "Affine":
        return Affine(other).plus(self, -1)

    def __mul__(self, factor: int) -> "Affine":
        return Affine(0).plus(self, factor)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Affine):
            return NotImplemented
        return self.constant == other.constant and self.terms == other.terms

    def __hash__(self) -> int:
        return hash((self.constant, frozenset(self.terms.items())))

    def substituted(self, atom: Entry, value: "Affine") -> "Affine":
        rest = self.terms.copy()
        factor = rest.pop(atom, 0)
        return Affine(self.constant, rest).plus(value, factor)


def combine(entry: Entry, affine_of: Callable[[Entry], Affine]) -> Affine | None:
    """The entry in terms of its operands, or None if it is an atom. It is exact modulo 2**64."""
    node = entry.node
    op = node.op
    if op is ROLES.literal:
        return Affine(scalar_value(entry))
    if op is ROLES.plus or op is ROLES.minus:
        first, second = map(affine_of, node.inputs)
        return first.plus(second, 1 if op is ROLES.plus else -1)
    if op is ROLES.negated:
        return affine_of(node.inputs[0]) * -1
    if op is ROLES.times:
        first, second = map(affine_of, node.inputs)
        if not (first.terms and second.terms):
            return first * second.constant if first.terms else second * first.constant
    return None


class Affines(dict[Entry, Affine]):
    """Finds the form of each entry that is looked up."""

    # Past this depth an entry is an atom, so a long chain of sums does not recurse.
    _DEEPEST = 40
    _depth = 0

    def __missing__(self, entry: Entry) -> Affine:
        self._depth += 1
        found = combine(entry, self.__getitem__) if self._depth < self._DEEPEST else None
        self._depth -= 1
        self[entry] = found = found or Affine(0, {entry: 1})
        return found
