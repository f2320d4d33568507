"""Decides what becomes of derivatives that are NaN, or that have met a tie."""

import functools
from collections.abc import Sequence

import numpy as np

from nnvm._core.graph.source import Source
from nnvm.errors import GradientError
from nnvm.passes.limits.extrapolation import Limit, Mask
from nnvm.passes.limits.neighbourhood import (
    HERE,
    Array,
    Neighbourhood,
    Programs,
    Vector,
    attempted,
    flattened,
)
from nnvm.passes.limits.search import Search
from nnvm.passes.limits.structure import Structure
from nnvm.passes.limits.terrain import Terrain, ignores_tiny_items, without_jumps

_NOISY = 1000  # tolerances
_ADVICE = (
    "write the general case so that it holds here too, start an iteration further away or "
    "tighten its tolerance, or compare nnvm.stop_gradient(x) to take the branch as it is"
)


class Mender:
    """`sites` and `decisions` have the user's lines.

    Without `is_repeatable`, only the outline can be found nearby.
    """

    def __init__(
        self,
        programs: Programs,
        sites: Sequence[Source | None],
        decisions: Sequence[Source | None],
        is_repeatable: bool,
        structure: Structure,
    ) -> None:
        self._programs, self._is_repeatable = programs, is_repeatable
        self._sites, self._decisions, self._structure = sites, decisions, structure

    def mend(self, usual: Sequence[Array], count: int, operands: Sequence[Array]) -> Vector | None:
        """All the items of the results, or None if the `usual` ones stand."""
        has_nan = any(np.isnan(x).any() for x in usual)
        if not has_nan and self._structure.explains(count, operands):
            return None
        around, left = _escape(Neighbourhood(self._programs, operands), count)
        if left == count:
            outline = functools.partial(attempted, self._programs.outline)
            self._structure.learn(count, operands, outline)
        here = None if left == count and not has_nan else around.outline(HERE)
        if here is None or not np.isfinite(here.values).any():
            return None
        if not self._is_repeatable:
            if left < count:
                raise _error(self._moved_site(around), "an impure operator would have to run again")
            return None
        given, lengths = flattened(usual), [x.size for x in usual]
        if left < count or not ignores_tiny_items(around):
            return self._mended(given, lengths, around, count, left)
        items = self._mended(given, lengths, around.coarser(), count, left)
        if np.isnan(items).any():  # Those items may be small in earnest.
            items = np.where(
                np.isnan(items), self._mended(given, lengths, around, count, left), items
            )
        return items

    def _mended(
        self, given: Vector, lengths: Sequence[int], around: Neighbourhood, count: int, left: int
    ) -> Vector:
        """Of the `count` of ties, so many are `left` nearby."""
        terrain = Terrain(around, left)
        if not np.isnan(given).any() and _lies_between_sides(given, terrain):
            return given
        items, is_decided = self._from_limit(given, lengths, terrain, left < count)
        if is_decided or (calm := without_jumps(around)) is None:
            return items
        # Other arguments are at a jump or a bound. Held still, they no longer hide the ties.
        left = calm.count_on_both_sides(count)
        if left < count:
            items, _ = self._from_limit(given, lengths, Terrain(calm, left), True)
        return np.where(np.isnan(given), np.nan, items if left < count else given)

    def _from_limit(
        self, given: Vector, lengths: Sequence[int], terrain: Terrain, have_ties_moved: bool
    ) -> tuple[Vector, bool]:
        """Also whether that is the last word on the finite items."""
        wanted, search = np.isnan(given) | have_ties_moved, Search(terrain, lengths)
        search.run(wanted, functools.partial(_is_as_good, given))
        if not search.has_steps and terrain.refusal is not None and have_ties_moved:
            raise _error(self._decisions[terrain.refusal], "its other side was left to Python")
        limit = search.best
        has_no_limit = np.isnan(limit.value) & ~np.isnan(given)
        stands = ~wanted | has_no_limit | _is_as_good(given, limit, loosely=True)
        if not search.is_continuous:
            is_decided = not have_ties_moved or (search.has_steps and all(stands | np.isnan(given)))
            return np.where(stands, given, np.nan), is_decided
        value = np.where(limit.has_converged & ~limit.is_ambiguous, limit.value, np.nan)
        # An ill-conditioned function has as much noise nearby as at the point itself. In single
        # precision, that much noise could hide any error.
        is_near = np.abs(search.at_point - limit.value) <= 4 * limit.error
        is_near &= ~limit.has_converged & (limit.error <= _NOISY * limit.allowance)
        value = np.where(is_near & (terrain.around.precision < 1e-10), search.at_point, value)
        if np.any(~stands & np.isfinite(given) & np.isnan(value)):
            raise _error(self._moved_site(terrain.around), "the derivatives nearby do not settle")
        return np.where(stands, given, value), True

    def _moved_site(self, around: Neighbourhood) -> Source | None:
        here, there, *_ = filter(None, map(around.outline, [HERE, *around.probes]))
        return self._sites[int(np.argmax(here.counts - there.counts))]


def _escape(around: Neighbourhood, count: int) -> tuple[Neighbourhood, int]:
    """Steps that leave ties behind if any do, and how many ties stay. Those do no harm."""
    left = around.count_on_both_sides(count)
    if left == count > 0 and around.are_tiny.any():
        coarser = around.coarser()
        if (fewer := coarser.count_on_both_sides(count)) < count:
            return coarser, fewer
    return around, left


def _lies_between_sides(given: Vector, terrain: Terrain) -> bool:
    """The common case, of a tie that the usual rules get right, takes one step on each side."""
    around = terrain.around
    points = around.on_both_sides(around.middle_step)
    if not all(terrain.is_like_here(around.outline(point)) for point in points):
        return False
    sides = [x for x in map(around.derivatives, points) if x is not None]
    if len(sides) < 2:
        return False
    margin = min(4 * around.middle_step, 1e-3) * (np.abs(sides[0]) + np.abs(sides[1]))
    return bool(_is_between(given, np.stack(sides), margin).all())


def _is_between(given: Vector, sides: Vector, margin: Vector) -> Mask:
    detour = np.abs(sides - given).sum(axis=0) - np.abs(sides[0] - sides[1])
    is_between: Mask = detour <= 2 * margin
    return is_between


def _is_as_good(given: Vector, limit: Limit, loosely: bool = False) -> Mask:
    """At a true kink, the branch that was taken will do. `loosely`, so will a poor estimate."""
    error = 8 * (limit.error if loosely else np.where(limit.has_converged, limit.error, 0))
    is_close = np.abs(limit.value - given) <= limit.tolerance + error
    margin = 32 * limit.tolerance + error
    is_kink = np.abs(limit.sides[0] - limit.sides[1]) > 2 * margin
    is_a_slope = limit.is_ambiguous | (is_kink & _is_between(given, limit.sides, margin))
    is_good: Mask = ~np.isnan(given) & (is_close | is_a_slope)
    return is_good


def _error(source: Source | None, cause: str) -> GradientError:
    error = GradientError(
        "this branch is taken only at the point itself or within a tolerance of it, so its "
        f"derivative is not the function's, and {cause}; {_ADVICE}"
    )
    error.location = source.quote() if source else error.location
    return error
