"""Polynomials: the functions at NumPy's top level, and the series of np.polynomial."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from nnvm.errors import InvalidValueError, ShapeError
from nnvm.numpy_api.dispatch import Array, Fixed, Operand, composes
from nnvm.numpy_api.steps import check_rounds, filled, inexact_dtype


@composes(np.polyval)
def polyval(p: Array, x: Array) -> Any:
    result = np.zeros_like(x)
    for coefficient in p:
        result = result * x + coefficient
    return result


@composes(np.vander)
def vander(x: Array, N: Fixed = None, increasing: bool = False) -> Any:
    if x.ndim != 1:
        raise ShapeError(f"np.vander takes a vector, not the shape {x.shape}")
    count = len(x) if N is None else operator.index(N)
    if count < 0:
        raise InvalidValueError("the number of columns cannot be negative")
    check_rounds(count, len(x), "columns")
    dtype = np.promote_types(x.dtype, int)
    base, powers = x.astype(dtype), [filled(x, x.shape, 1, dtype)]
    for degree in range(1, count):
        powers.append(base if degree == 1 else powers[-1] * base)
    return np.stack(powers if increasing else powers[::-1], 1)[:, :count]


def _check_order(m: Any) -> int:
    if int(m) < 0:
        raise InvalidValueError("the order cannot be negative")
    return int(m)


@composes(np.polyder)
def polyder(p: Array, m: Fixed = 1) -> Any:
    for _ in range(min(_check_order(m), len(p) + 1)):
        p = p[:-1] * np.arange(len(p) - 1, 0, -1)
    return p


@composes(np.polyint)
def polyint(p: Array, m: Fixed = 1, k: Array = None) -> Any:
    order = _check_order(m)
    check_rounds(order, 0, "integrations")
    constants = np.zeros(order) if k is None else np.atleast_1d(k)
    if len(constants) != 1 and len(constants) < order:
        raise ShapeError(f"{order} integrations need one constant, or one each")
    for step in range(order):
        constant = constants[step % len(constants)]
        p = np.concatenate([p / np.arange(len(p), 0, -1), constant[None]])
    return p


def _termwise(combine: np.ufunc) -> Callable[..., Any]:
    def composition(a1: Array, a2: Array) -> Any:
        operands = np.atleast_1d(a1, a2)
        length = max(map(len, operands))
        return combine(*[np.pad(x, (length - len(x), 0)) for x in operands])

    return composition


composes(np.polyadd)(_termwise(np.add))
composes(np.polysub)(_termwise(np.subtract))


@composes(np.polymul)
def polymul(a1: Array, a2: Array) -> Any:
    factors = [np.trim_zeros(np.atleast_1d(x), "f") for x in (a1, a2)]
    first, second = (x if len(x) else np.pad(x, (1, 0)) for x in factors)
    return np.convolve(first, second)


def _series(rising: Callable[[int, Any], Any], falling: Callable[[int], float] | None) -> Any:
    """Clenshaw's sum, for a basis with `P[n+1] = rising(n, x) * P[n] - falling(n) * P[n-1]`."""

    def evaluate(x: Operand, c: Array, tensor: bool = True) -> Any:
        c = np.atleast_1d(c.astype(inexact_dtype(c.dtype)))
        if not len(c):
            raise IndexError("a series has at least one coefficient")
        if tensor:
            c = c.reshape(c.shape + (1,) * np.ndim(x))
        x = c._as_array(x).astype(np.result_type(x, c.dtype))
        total, later = c[-1] if falling and len(c) > 1 else c[-1] + x * 0, None
        for degree in reversed(range(len(c) - 1)):
            earlier = c[degree] + total * rising(degree, x)
            if falling and later is not None:
                earlier = earlier - falling(degree + 1) * later
            total, later = earlier, total
        return total

    return evaluate


# By name, because importing np.polynomial takes time.
_BASES: dict[str, Any] = {
    "polynomial.polyval": (lambda n, x: x, None),
    "chebyshev.chebval": (lambda n, x: 2 * x if n else x, lambda n: 1),
    "legendre.legval": (lambda n, x: (2 * n + 1) / (n + 1) * x, lambda n: n / (n + 1)),
    "hermite.hermval": (lambda n, x: 2 * x, lambda n: 2 * n),
    "hermite_e.hermeval": (lambda n, x: x, lambda n: n),
    "laguerre.lagval": (lambda n, x: (2 * n + 1 - x) / (n + 1), lambda n: n / (n + 1)),
}
for _name, _recurrence in _BASES.items():
    composes(f"numpy.polynomial.{_name}")(_series(*_recurrence))
