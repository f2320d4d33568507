"""Which variables a piece of code reads and assigns, and how it can end."""

import enum
from dataclasses import dataclass, field


class End(enum.Enum):
    NEXT = enum.auto()
    BREAK = enum.auto()
    CONTINUE = enum.auto()
    RETURN = enum.auto()


Names = frozenset[str]
NO_NAMES: Names = frozenset()
# What may still be read, after each way of ending.
Live = dict[End, Names]


@dataclass(slots=True)
class Usage:
    """`exposed` may be read before they are assigned. `ends` has the ways in which the code can
    end, each with what is assigned for sure by then. `rebound` are assigned other than by `+=`.
    """

    exposed: Names = NO_NAMES
    assigned: Names = NO_NAMES
    rebound: Names = NO_NAMES
    ends: dict[End, Names] = field(default_factory=lambda: {End.NEXT: NO_NAMES})
    has_loops: bool = False

    @property
    def may_exit(self) -> bool:
        return len(self.ends) > (End.NEXT in self.ends)

    def then(self, later: "Usage") -> "Usage":
        ends = self.ends.copy()
        settled = ends.pop(End.NEXT, None)
        exposed = self.exposed
        if settled is not None:
            exposed |= later.exposed - settled
            for end, names in later.ends.items():
                _meet(ends, end, settled | names)
        return self._with(later, exposed, ends)

    def either(self, other: "Usage") -> "Usage":
        ends = self.ends.copy()
        for end, names in other.ends.items():
            _meet(ends, end, names)
        return self._with(other, self.exposed | other.exposed, ends)

    def _with(self, other: "Usage", exposed: Names, ends: dict[End, Names]) -> "Usage":
        assigned, rebound = self.assigned | other.assigned, self.rebound | other.rebound
        return Usage(exposed, assigned, rebound, ends, self.has_loops or other.has_loops)

    def repeated(self, orelse: "Usage | None") -> "Usage":
        """As the body of a loop. Without `orelse`, only an exit ends that loop."""
        ends = {End.RETURN: self.ends[End.RETURN]} if End.RETURN in self.ends else {}
        if End.BREAK in self.ends:
            ends[End.NEXT] = self.ends[End.BREAK]
        loop = Usage(self.exposed, self.assigned, self.rebound, ends, has_loops=True)
        return loop if orelse is None else loop.either(orelse)

    def unsure(self) -> "Usage":
        """As code that an exception may cut short."""
        ends = dict.fromkeys([End.NEXT, *self.ends], NO_NAMES)
        return Usage(self.exposed, self.assigned, self.rebound, ends, self.has_loops)

    def live_before(self, after: Live) -> Names:
        live = self.exposed
        for end, settled in self.ends.items():
            live |= after[end] - settled
        return live

    def live_at_ends(self, after: Live) -> Names:
        return NO_NAMES.union(*(after[end] for end in self.ends))


def _meet(ends: dict[End, Names], end: End, names: Names) -> None:
    ends[end] = ends[end] & names if end in ends else names
