"""Derivatives of a smooth function that can only be evaluated, from its Chebyshev interpolant.

The last coefficients show both what the interpolant misses and the noise in the values. So they
give an estimate of the error, and a derivative that cannot be trusted is NaN.
"""

import functools
from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from nnvm._support.extras import require
from nnvm.ops.special.numerical import Floats

_COUNT, _LAST = 16, 3  # coefficients in all, and those that count as error
_NODES = chebyshev.chebpts1(_COUNT)
_TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_NODES, _COUNT - 1))
_ATTEMPTS, _SHRINKAGE = 5, 3
_TOLERANCE = 2e-7  # of the derivative
_NOISE = 1e-12  # of the values. It is all that can be asked for near a zero of the derivative.
_UNDERFLOW = 1e-305


@functools.cache
def _slopes_at_middle(order: int) -> Floats:
    """That derivative of each Chebyshev polynomial, at 0."""
    return np.asarray(chebyshev.chebval(0.0, chebyshev.chebder(np.eye(_COUNT), order)), float)


def derivative_of(name: str, order: int, radius: Floats, point: Floats, *rest: Floats) -> Floats:
    """Of SciPy's function of this name, by its first argument.

    Within `radius` of the point, the function should grow by a factor of a few or turn by a radian.
    """
    scipy_special = require("scipy.special", f"the derivative of {name}")
    function: Callable[..., Floats] = getattr(scipy_special, name)
    result = np.full(point.shape, np.nan)
    pending = np.arange(point.size)
    for attempt in range(_ATTEMPTS):
        width = radius[pending] / _SHRINKAGE**attempt
        nodes = point[pending, None] + width[:, None] * _NODES
        with scipy_special.errstate(all="ignore"):
            values = function(nodes, *(x[pending, None] for x in rest))
        # A matrix product would round in a way that depends on the other elements.
        coefficients = np.sum(values[:, None, :] * _TO_COEFFICIENTS, axis=-1)
        found = np.sum(coefficients * _slopes_at_middle(order), axis=-1)
        residue = np.max(np.abs(coefficients[:, -_LAST:]), axis=-1)
        is_good = residue * _COUNT**order <= _TOLERANCE * np.abs(found)
        if order <= 2:
            is_good |= residue <= _NOISE * np.max(np.abs(values), axis=-1) + _UNDERFLOW
        is_good &= np.isfinite(found)
        result[pending[is_good]] = (found / width**order)[is_good]
        pending = pending[~is_good]
        if not pending.size:
            break
    return result
