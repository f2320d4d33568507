"""Keeps a function's plans bounded in number and in bytes, and drops those of dead objects."""

import functools
import heapq
import warnings
import weakref
from collections.abc import Hashable, Iterable, Sequence

from nnvm._core.calls.dispatch import Stage
from nnvm._core.graph.source import user_source
from nnvm.errors import ReplanWarning
from nnvm.frontend.footprint import Footprint, total_bytes
from nnvm.frontend.stages import Link

MAX_PLANS = 256
MAX_BYTES = 128 * 2**20
_QUIET_SHARES = 4
# These stay whatever their size, so that calls of two kinds can take turns.
_LATEST_PLANS = 2


class _Plan:
    """A path through the tree of stages."""

    def __init__(self, path: Sequence[Link], footprint: Footprint) -> None:
        self.path, self.footprint = path, footprint
        self.most_bytes = total_bytes([footprint])
        self.watches: list[weakref.ref[object]] = []

    def last_used(self) -> int:
        return self.path[-1].stage.last_used

    def is_reachable(self) -> bool:
        return all(link.branches.get(link.key) is link.stage for link in self.path)


class PlanCache:
    """The plan that was used least recently goes when there are too many, or they keep too much.

    With a `quiet_limit`, that many are kept, and dropping one is no cause for a warning. A process
    has many such caches, so each gets a share of the bytes.

    Other threads, and the death of an object, may change the plans between any two steps here.
    """

    def __init__(self, name: str, quiet_limit: int | None = None) -> None:
        self.count = 0
        self._name, self._quiet_limit = name, quiet_limit
        self._plans: dict[int, _Plan] = {}

    def add(self, path: Sequence[Link], footprint: Footprint, referents: Iterable[object]) -> None:
        """The plan goes as soon as one of the `referents` dies."""
        plan = _Plan(path, footprint)
        on_death = functools.partial(_drop_dead, weakref.ref(self), id(plan))
        plan.watches = [weakref.ref(each, on_death) for each in referents]
        first_new = next(
            (i for i, link in enumerate(path) if link.branches.get(link.key) is not link.stage), 0
        )
        replaces = any(link.branches.get(link.key, link.stage) is not link.stage for link in path)
        for link in reversed(path):
            link.branches[link.key] = link.stage
        self._plans[id(plan)] = plan
        self.count += 1
        is_many = self.count == MAX_PLANS + 1  # Read at once: other threads count too.
        for other in list(self._plans.values()) if replaces else ():
            if not other.is_reachable():
                self._plans.pop(id(other), None)
        self._trim()
        if is_many and not self._quiet_limit:
            self._warn(path[first_new - 1] if first_new else None)

    def clear(self, roots: dict[Hashable, Stage]) -> None:
        roots.clear()
        self._plans.clear()

    def _trim(self) -> None:
        while self._is_over_a_limit(plans := list(self._plans.values())):
            self.drop(id(min(plans, key=_Plan.last_used)))

    def _is_over_a_limit(self, plans: list[_Plan]) -> bool:
        if len(plans) > (self._quiet_limit or MAX_PLANS):
            return True
        most_bytes = MAX_BYTES // _QUIET_SHARES if self._quiet_limit else MAX_BYTES
        if sum([plan.most_bytes for plan in plans]) <= most_bytes:
            return False
        latest = heapq.nlargest(_LATEST_PLANS, plans, key=_Plan.last_used)
        needed = total_bytes(plan.footprint for plan in latest)
        return total_bytes(plan.footprint for plan in plans) > needed + most_bytes

    def drop(self, number: int) -> None:
        plan = self._plans.pop(number, None)
        for link in reversed(plan.path) if plan else ():
            if link.stage.branches or link.branches.get(link.key) is not link.stage:
                break
            link.branches.pop(link.key, None)

    def _warn(self, fork: Link | None) -> None:
        source = fork.stage.notes.source if fork else user_source()
        cause = (
            "the value that it needs here keeps changing; np.where needs no new plan, nor does "
            "nnvm.while_loop"
            if fork
            else "its shapes, static arguments or captured values keep changing"
        )
        warnings.warn_explicit(
            f"{self._name} has been planned {MAX_PLANS} times, and now drops old plans: {cause} "
            f"({source})",
            ReplanWarning,
            source.filename if source else "<unknown>",
            source.line if source else 0,
        )


def _drop_dead(cache: weakref.ref[PlanCache], number: int, _: object) -> None:
    if (alive := cache()) is not None:
        alive.drop(number)
