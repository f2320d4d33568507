"""Decides what becomes of derivatives that are NaN, or that have met a tie."""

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
    flattened,
)
from nnvm.passes.limits.search import Search
from nnvm.passes.limits.structure import Structure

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
        self._sources, self._sites = [*sites, *decisions], len(sites)
        self._structure = structure

    def mend(self, usual: Sequence[Array], count: int, operands: Sequence[Array]) -> Vector | None:
        """All the items of the results, or None if the `usual` ones stand."""
        has_nan = any(np.isnan(x).any() for x in usual)
        if not has_nan and self._structure.explains(count, operands):
            return None
        around = Neighbourhood(self._programs, operands)
        left = _count_nearby(around, count)
        if left == count > 0 and around.has_tiny:
            coarser = around.coarser()
            left = _count_nearby(coarser, count)
            around = coarser if left < count else around
        if left == count:
            self._structure.learn(count, operands, around)
        here = None if left == count and not has_nan else around.outline(HERE)
        if here is None or not np.isfinite(here.values).any():
            return None
        if self._is_repeatable:
            return self._from_limit(usual, around, count, left)
        if left < count:
            raise self._error(_moved_site(around), "an impure operator would have to run again")
        return None

    def _from_limit(
        self, usual: Sequence[Array], around: Neighbourhood, count: int, left: int
    ) -> Vector:
        given = flattened(usual)
        wanted = np.isnan(given) | (left < count)
        search = Search(around, [x.size for x in usual], left)
        search.run(wanted)
        if search.refusal is not None and left < count:
            raise self._error(self._sites + search.refusal, "its other side was left to Python")
        limit = search.best
        stands = ~wanted | _is_as_good(given, limit)
        if not search.is_continuous:
            return np.where(stands, given, np.nan)
        value = np.where(limit.has_converged & ~limit.is_ambiguous, limit.value, np.nan)
        # An ill-conditioned function has as much noise nearby as at the point itself. In single
        # precision, that much noise could hide any error.
        is_near = np.abs(search.at_point - limit.value) <= 4 * limit.error
        is_near &= ~limit.has_converged & (limit.error <= _NOISY * limit.tolerance)
        value = np.where(is_near & (around.precision < 1e-10), search.at_point, value)
        if np.any(~stands & np.isfinite(given) & np.isnan(value)):
            raise self._error(_moved_site(around), "the derivatives nearby do not settle")
        return np.where(stands, given, value)

    def _error(self, number: int, cause: str) -> GradientError:
        error = GradientError(
            "this branch is taken only at the point itself or within a tolerance of it, so its "
            f"derivative is not the function's, and {cause}; {_ADVICE}"
        )
        source = self._sources[number]
        error.location = source.quote() if source else error.location
        return error


def _is_as_good(given: Vector, limit: Limit) -> Mask:
    """Where there is no limit, or at a true kink, the branch that was taken will do."""
    margin = 32 * limit.tolerance + 8 * np.where(limit.has_converged, 0, limit.error)
    is_a_side = np.any(np.abs(limit.sides - given) <= margin, axis=0)
    is_close = np.abs(limit.value - given) <= np.where(limit.has_converged, limit.tolerance, margin)
    is_kink = np.abs(limit.sides[0] - limit.sides[1]) > 2 * margin
    has_no_limit = np.isnan(limit.value) | limit.is_ambiguous
    is_good: Mask = ~np.isnan(given) & (is_close | (is_kink & is_a_side) | has_no_limit)
    return is_good


def _count_nearby(around: Neighbourhood, count: int) -> int:
    """How many ties there are at most on the two sides. Those that stay there do no harm."""
    counts = []
    for point in around.probes if count else ():
        if (there := around.outline(point)) is not None:
            counts.append(int(there.counts.sum()))
            if counts[-1] >= count:
                return count
    return max(counts, default=count)


def _moved_site(around: Neighbourhood) -> int:
    here, there, *_ = filter(None, map(around.outline, [HERE, *around.probes]))
    return int(np.argmax(here.counts - there.counts))
