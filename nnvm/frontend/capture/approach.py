"""What earlier traces of a function have learnt about how to trace it."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

# Among what is abandoned, it means that text is put together at once, with a plan for each value.
LAZY_TEXT = object()
# There, this means that text is made at its place, since NumPy's print options change.
LATE_TEXT = object()
# There, this means that code without source gets stand-ins for the classes of numbers.
REAL_CLASSES = object()


@dataclass
class Approach:
    """A place is named by its key and the kind of its owner, so it stands for others like it.

    variables: the places that the function writes to. Their numbers are inputs of the plan.
    growing, edited: the places of lists that it only appends to, and that it changes otherwise.
    abandoned: the packages, and single functions of a library, that could not be followed, and
        the hopes that a run has dashed.
    results: the outline of what each call in a compiled loop gives, by its line. None if no
        loop can hold that, or if it has been among the `surprises` before.
    """

    variables: set[Hashable] = field(default_factory=set)
    growing: set[Hashable] = field(default_factory=set)
    edited: set[Hashable] = field(default_factory=set)
    abandoned: set[Hashable] = field(default_factory=set)
    results: dict[Hashable, tuple[Any, ...] | None] = field(default_factory=dict)
    surprises: set[Hashable] = field(default_factory=set)

    def learn(self, site: Hashable, result: tuple[Any, ...] | None) -> None:
        self.results[site] = None if site in self.surprises else result
        self.surprises.add(site)

    def copy(self) -> "Approach":
        return Approach(**{name: learnt.copy() for name, learnt in vars(self).items()})


class Restart(BaseException):
    """The approach has changed, so the trace starts again."""


class Surprise(BaseException):
    """A step in a compiled loop has given another kind of result than its plan expects."""

    def __init__(self, site: Hashable, result: tuple[Any, ...] | None) -> None:
        self.site, self.result = site, result
