"""Differences, integrals and interpolation of samples."""

from typing import Any

import numpy as np

from nnvm.errors import ArgumentError, DTypeError, InvalidValueError, ShapeError
from nnvm.ir.shapes import integers, normalize_axes, optional
from nnvm.numpy_api.dispatch import Array, Fixed, Operand, composes
from nnvm.numpy_api.shape_rules import unchanged
from nnvm.numpy_api.steps import (
    along,
    axis_of,
    checked,
    from_parts,
    inexact_dtype,
    on_axis,
    pick,
    resized,
)


@composes(np.diff)
def diff(
    a: Array, n: Fixed = 1, axis: Fixed = -1, prepend: Array = None, append: Array = None
) -> Any:
    if n == 0:
        return a
    if n < 0 or a.ndim == 0:
        raise InvalidValueError("a difference needs an axis, and an order that is not negative")
    axis = axis_of(a, axis)
    if prepend is not None or append is not None:
        slab = resized(a.shape, axis, 1)
        parts = [x for x in (prepend, a, append) if x is not None]
        a = np.concatenate([x if x.ndim else np.broadcast_to(x, slab) for x in parts], axis)
    subtract = np.not_equal if a.dtype == bool else np.subtract
    for _ in range(min(n, a.shape[axis] + 1)):  # by then nothing is left
        a = subtract(along(a, axis, 1), along(a, axis, 0, -1))
    return a


@composes(np.ediff1d)
def ediff1d(ary: Array, to_end: Array = None, to_begin: Array = None) -> Any:
    flat = ary.ravel()
    parts = [x.ravel() for x in (to_begin, flat[1:] - flat[:-1], to_end) if x is not None]
    return np.concatenate(parts, dtype=ary.dtype)


@composes(np.gradient, shape=unchanged)
def gradient(f: Array, *varargs: Operand, axis: Fixed = None, edge_order: Fixed = 1) -> Any:
    axes = normalize_axes(optional(integers)(axis), f.ndim)
    spacings = varargs or (1.0,)
    if len(spacings) == 1 and np.ndim(spacings[0]) == 0:
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise ArgumentError(f"there are {len(spacings)} spacings for {len(axes)} axes")
    if edge_order not in (1, 2):
        raise InvalidValueError("edge_order is 1 or 2")
    dtype = inexact_dtype(f.dtype)
    values = f if f.dtype == bool else f.astype(dtype)
    slopes = []
    for dim, spacing in zip(axes, spacings, strict=True):
        if f.shape[dim] <= edge_order:
            raise ShapeError(f"each axis needs at least {edge_order + 1} elements")
        find = _uneven_slopes if np.ndim(spacing) else _even_slopes
        parts = find(values, dim, spacing, edge_order)
        slopes.append(np.concatenate([part.astype(dtype) for part in parts], dim))
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _ends(x: Any, axis: int, count: int) -> tuple[list[Any], list[Any]]:
    """The first and the last few slices, each in their own order."""
    starts = range(count), range(x.shape[axis] - count, x.shape[axis])
    first, last = ([along(x, axis, start, start + 1) for start in each] for each in starts)
    return first, last


def _even_slopes(f: Any, axis: int, step: Any, edge_order: int) -> list[Any]:
    inside = (along(f, axis, 2) - along(f, axis, 0, -2)) / (2.0 * step)
    first, last = _ends(f, axis, edge_order + 1)
    if edge_order == 1:
        return [(first[1] - first[0]) / step, inside, (last[1] - last[0]) / step]
    start = -1.5 / step * first[0] + 2.0 / step * first[1] + -0.5 / step * first[2]
    end = 0.5 / step * last[0] + -2.0 / step * last[1] + 1.5 / step * last[2]
    return [start, inside, end]


def _uneven_slopes(f: Any, axis: int, coordinates: Any, edge_order: int) -> list[Any]:
    """The slopes of the parabolas through each three neighbours."""
    if coordinates.shape != (f.shape[axis],):
        raise ShapeError(f"coordinates of shape {coordinates.shape} do not fit {f.shape[axis]}")
    steps = on_axis(np.diff(coordinates.astype(inexact_dtype(coordinates.dtype))), axis, f.ndim)
    behind, ahead = along(steps, axis, 0, -1), along(steps, axis, 1)
    span, centre = behind + ahead, along(f, axis, 1, -1)
    # On an even grid NumPy leaves the centre out, so a NaN there does no harm.
    is_even = np.all(behind == ahead)
    centre = np.where(is_even & ~np.isfinite(centre), 0, centre)
    inside = -ahead / (behind * span) * along(f, axis, 0, -2)
    inside = inside + (ahead - behind) / (behind * ahead) * centre
    inside = inside + behind / (ahead * span) * along(f, axis, 2)
    first, last = _ends(f, axis, edge_order + 1)
    first_steps, last_steps = _ends(steps, axis, edge_order)
    start = _slope_at_end(first, first_steps)
    return [start, inside, _slope_at_end(last[::-1], [-step for step in reversed(last_steps)])]


def _slope_at_end(values: list[Any], steps: list[Any]) -> Any:
    """Both lists go from that end inwards."""
    if len(steps) == 1:
        return (values[1] - values[0]) / steps[0]
    near, far = steps
    span = near + far
    slope = -(near + span) / (near * span) * values[0] + span / (near * far) * values[1]
    return slope - near / (far * span) * values[2]


@composes(np.trapezoid)
def trapezoid(y: Array, x: Array = None, dx: Operand = 1.0, axis: Fixed = -1) -> Any:
    dim = axis_of(y, axis)
    if x is not None:
        dx = on_axis(np.diff(x), dim, y.ndim) if x.ndim == 1 else np.diff(x, axis=axis)
    return np.sum(dx * (along(y, dim, 1) + along(y, dim, 0, -1)) / 2.0, axis)


@composes(np.unwrap, shape=unchanged)
def unwrap(
    p: Array, discont: Operand = None, axis: Fixed = -1, *, period: Operand = 2 * np.pi
) -> Any:
    jumps = np.diff(p, axis=axis)
    axis, dtype = axis_of(p, axis), np.result_type(jumps, period)
    half = period // 2 if dtype.kind in "iu" else period / 2
    wrapped = np.mod(jumps + half, period) - half
    # A jump of exactly half a period keeps its direction.
    is_tie = (wrapped == -half) & (jumps > 0) & (half * 2 == period)
    corrections = np.where(is_tie, half, wrapped) - jumps
    is_small = np.abs(jumps) < (period / 2 if discont is None else discont)
    later = along(p, axis, 1) + np.cumsum(np.where(is_small, 0, corrections), axis)
    return np.concatenate([along(p, axis, 0, 1).astype(dtype), later.astype(dtype)], axis)


@composes(np.interp, shape=unchanged)
def interp(
    x: Array, xp: Array, fp: Array, left: Array = None, right: Array = None, period: Array = None
) -> Any:
    if fp.dtype.kind == "c":
        real, imaginary = (
            interp(x, xp, *[v if v is None else part(v) for v in (fp, left, right)], period)  # type: ignore[call-arg]
            for part in (np.real, np.imag)
        )
        return from_parts(real, imaginary)
    if xp.ndim != 1 or xp.shape != fp.shape or (not xp.size and (x.size or period is not None)):
        raise ShapeError(f"xp and fp are vectors of one length, unlike {xp.shape} and {fp.shape}")
    for given in (x, xp, fp):
        if not np.can_cast(given.dtype, np.float64):
            raise DTypeError(f"interp works in float64, which cannot hold {given.dtype}")
    x, xp, fp = (given.astype(np.float64) for given in (x, xp, fp))
    if not x.size:
        return x
    if period is not None:
        period = np.abs(checked(period, period != 0, "the period cannot be zero"))
        x, xp, left, right = x % period, xp % period, None, None
        order = np.argsort(xp)
        xp, fp = xp[order], fp[order]
        xp = np.concatenate([xp[-1:] - period, xp, xp[:1] + period])
        fp = np.concatenate([fp[-1:], fp, fp[:1]])
    inside = fp[0] if len(xp) == 1 else _between_knots(x, xp, fp)
    below = fp[0] if left is None else left.reshape(()).astype(np.float64)
    above = fp[-1] if right is None else right.reshape(()).astype(np.float64)
    return np.where(x > xp[-1], above, np.where(x < xp[0], below, inside))[()]


def _between_knots(x: Any, xp: Any, fp: Any) -> Any:
    piece = np.searchsorted(xp[1:-1], x, "right")
    x0, x1, f0, f1 = (pick(table, piece) for table in (xp, xp[1:], fp, fp[1:]))
    slope = (f1 - f0) / (x1 - x0)
    from_start, from_end = slope * (x - x0) + f0, slope * (x - x1) + f1
    result = np.where((x == x1) | (from_start != from_start), from_end, from_start)
    # Beside an infinity or a NaN, a knot and a level piece still have their values.
    level = np.where((x == x0) | ((f0 == f1) & (x == x)), f0, result)
    return np.where(result == result, result, np.where(x == x1, f1, level))
