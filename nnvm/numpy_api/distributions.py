"""The common distributions of scipy.stats. Each function is a method, and gets the distribution."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nnvm._support.extras import require
from nnvm.errors import ShapeError, TraceError
from nnvm.numpy_api.dispatch import Array, Unsupported, composes
from nnvm.numpy_api.linalg_scipy import solve_triangular
from nnvm.numpy_api.steps import first_array
from nnvm.ops.special.formulas import LOG_ROOT_2PI, STIRLING_FROM, deviance, stirling_error

Formula = Callable[..., Any]
_SMALLEST_CHANCE = 1e-280  # below that chance, a count over its mean overflows


def _special(name: str) -> Formula:
    return lambda *args: getattr(require("scipy.special", "scipy.stats"), name)(*args)


_ndtr, _log_ndtr, _ndtri, _stdtr = map(_special, ("ndtr", "log_ndtr", "ndtri", "stdtr"))
_gammaln, _betaln, _xlogy, _xlog1py = map(_special, ("gammaln", "betaln", "xlogy", "xlog1py"))
_gammainc, _gammaincc = map(_special, ("gammainc", "gammaincc"))
_betainc, _betaincc, _fdtr, _fdtrc = map(_special, ("betainc", "betaincc", "fdtr", "fdtrc"))
_gammaincinv, _fdtri, _stdtrit = map(_special, ("gammaincinv", "fdtri", "stdtrit"))


class _Continuous(NamedTuple):
    """Formulas of the standardised variable and the shape parameters, which are all positive."""

    shapes: tuple[str, ...]
    logpdf: Formula | None
    cdf: Formula | None = None
    sf: Formula | None = None


def _normal(z: Any) -> Any:
    return -(z * z) / 2 - LOG_ROOT_2PI


def _cauchy(z: Any) -> Any:
    return -2 * np.log(np.hypot(1, z)) - math.log(math.pi)


def _gamma(z: Any, a: Any) -> Any:
    return _xlogy(a - 1, z) - z - _gammaln(a)


def _student(z: Any, df: Any) -> Any:
    finite = -_betaln(df / 2, 0.5) - np.log(df) / 2 - (df + 1) / 2 * np.log1p(z * z / df)
    return np.where(np.isinf(df), _normal(z), finite)


_CONTINUOUS = {
    "norm": _Continuous((), _normal, _ndtr, lambda z: _ndtr(-z)),
    "uniform": _Continuous((), np.zeros_like, lambda z: z, lambda z: 1 - z),
    "expon": _Continuous((), np.negative, lambda z: -np.expm1(-z), lambda z: np.exp(-z)),
    "laplace": _Continuous((), lambda z: -np.abs(z) - math.log(2)),
    "cauchy": _Continuous((), _cauchy),
    "halfnorm": _Continuous((), lambda z: _normal(z) + math.log(2)),
    "halfcauchy": _Continuous((), lambda z: _cauchy(z) + math.log(2)),
    "logistic": _Continuous((), lambda z: -np.abs(z) - 2 * np.log1p(np.exp(-np.abs(z)))),
    "weibull_min": _Continuous(
        ("c",),
        lambda z, c: np.log(c) + _xlogy(c - 1, z) - z**c,
        lambda z, c: -np.expm1(-(z**c)),
        lambda z, c: np.exp(-(z**c)),
    ),
    "invgamma": _Continuous(
        ("a",),
        lambda z, a: np.where(z == 0, -np.inf, -(a + 1) * np.log(z) - _gammaln(a) - 1 / z),
    ),
    "t": _Continuous(("df",), _student, lambda z, df: _stdtr(df, z), lambda z, df: _stdtr(df, -z)),
    "gamma": _Continuous(
        ("a",), _gamma, lambda z, a: _gammainc(a, z), lambda z, a: _gammaincc(a, z)
    ),
    "chi2": _Continuous(
        ("df",),
        lambda z, df: _gamma(z / 2, df / 2) - math.log(2),
        lambda z, df: _gammainc(df / 2, z / 2),
        lambda z, df: _gammaincc(df / 2, z / 2),
    ),
    "lognorm": _Continuous(
        ("s",),
        lambda z, s: np.where(z == 0, -np.inf, _normal(np.log(z) / s) - np.log(s * z)),
        lambda z, s: _ndtr(np.log(z) / s),
        lambda z, s: _ndtr(-np.log(z) / s),
    ),
    "beta": _Continuous(
        ("a", "b"),
        lambda z, a, b: _xlogy(a - 1, z) + _xlog1py(b - 1, -z) - _betaln(a, b),
        lambda z, a, b: _betainc(a, b, z),
        lambda z, a, b: _betaincc(a, b, z),
    ),
    "f": _Continuous(
        ("dfn", "dfd"),
        None,
        lambda z, dfn, dfd: _fdtr(dfn, dfd, z),
        lambda z, dfn, dfd: _fdtrc(dfn, dfd, z),
    ),
}


# `ppf` and `isf`, of the families for which SciPy takes `logcdf` and `logsf` from `cdf` and `sf`.
_QUANTILES: dict[str, tuple[Formula, Formula]] = {
    "beta": (_special("betaincinv"), _special("betainccinv")),
    "chi2": (lambda df, q: 2 * _gammaincinv(df / 2, q), _special("chdtri")),
    "f": (_fdtri, lambda dfn, dfd, q: _fdtri(dfn, dfd, 1 - q)),
    "gamma": (_gammaincinv, _special("gammainccinv")),
    "t": (_stdtrit, lambda df, q: -_stdtrit(df, q)),
}


def _operands(
    names: tuple[str, ...],
    defaults: dict[str, float],
    args: tuple[object, ...],
    kwargs: dict[str, object],
) -> list[Any]:
    """The arguments of a call in the order of their names, as arrays of doubles."""
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter(name, kind) for name in names]
    parameters += [inspect.Parameter(name, kind, default=x) for name, x in defaults.items()]
    bound = inspect.Signature(parameters).bind(*args, **kwargs)
    bound.apply_defaults()
    return _doubles(first_array(bound.args), *bound.args)


def _doubles(like: Any, *values: Any) -> list[Any]:
    arrays = list(map(like._as_array, values))
    if not all(np.can_cast(x.dtype, float) for x in arrays):
        raise Unsupported("complex or extended numbers")
    return [x.astype(float) for x in arrays]


def _density(formula: Formula, distribution: Any, z: Any, scale: Any, *shapes: Any) -> Any:
    is_outside = (z < distribution.a) | (z > distribution.b)
    return np.where(is_outside, -np.inf, formula(z, *shapes) - np.log(scale))


def _tail(formula: Formula, below: float, above: float) -> Formula:
    def probability(distribution: Any, z: Any, scale: Any, *shapes: Any) -> Any:
        inside = np.where(z >= distribution.b, above, formula(z, *shapes))
        return np.where(z <= distribution.a, below, inside)

    return probability


def _are_positive(*values: Any) -> Any:
    return functools.reduce(np.logical_and, [each > 0 for each in values])


def _add_continuous(name: str, method: str, shapes: tuple[str, ...], formula: Formula) -> None:
    @composes(f"scipy.stats.{name}_gen.{method}")
    def evaluate(self: Any, *args: Any, **kwds: Any) -> Any:
        x, *values, loc, scale = _operands(("x", *shapes), {"loc": 0, "scale": 1}, args, kwds)
        z = (x - loc) / scale
        is_valid = _are_positive(scale, *values) & (z == z)
        return np.where(is_valid, formula(self, z, scale, *values), np.nan)[()]


def _add_quantile(name: str, method: str, shapes: tuple[str, ...], formula: Formula) -> None:
    @composes(f"scipy.stats.{name}_gen.{method}")
    def evaluate(self: Any, *args: Any, **kwds: Any) -> Any:
        q, *values, loc, scale = _operands(("q", *shapes), {"loc": 0, "scale": 1}, args, kwds)
        z = formula(*values, q)
        # Only an infinite end is put in by hand, as the formula has the slope at a finite one.
        for chance, end in zip(
            (0, 1) if method == "ppf" else (1, 0), (self.a, self.b), strict=True
        ):
            if math.isinf(end):
                z = np.where(q == chance, end, z)
        is_valid = _are_positive(scale, *values) & (q >= 0) & (q <= 1)
        return np.where(is_valid, z * scale + loc, np.nan)[()]


def _exponential_of(formula: Formula) -> Formula:
    return lambda *args, **kwargs: np.exp(formula(*args, **kwargs))


def _logarithm_of(tail: Formula, opposite: Formula) -> Formula:
    """Near 1, the opposite tail has the digits."""

    def logarithm(*args: Any) -> Any:
        chance = tail(*args)
        return np.where(chance < 0.5, np.log(chance), np.log1p(-opposite(*args)))

    return logarithm


for _name, _family in _CONTINUOUS.items():
    if _family.logpdf:
        _logpdf = functools.partial(_density, _family.logpdf)
        _add_continuous(_name, "logpdf", _family.shapes, _logpdf)
        _add_continuous(_name, "pdf", _family.shapes, _exponential_of(_logpdf))
    if _family.cdf and _family.sf:
        _cdf, _sf = _tail(_family.cdf, 0, 1), _tail(_family.sf, 1, 0)
        _add_continuous(_name, "cdf", _family.shapes, _cdf)
        _add_continuous(_name, "sf", _family.shapes, _sf)
        if _name in _QUANTILES:
            _add_continuous(_name, "logcdf", _family.shapes, _logarithm_of(_cdf, _sf))
            _add_continuous(_name, "logsf", _family.shapes, _logarithm_of(_sf, _cdf))
            for _method, _formula in zip(("ppf", "isf"), _QUANTILES[_name], strict=True):
                _add_quantile(_name, _method, _family.shapes, _formula)
_add_continuous("norm", "logcdf", (), _tail(_log_ndtr, -np.inf, 0))
_add_continuous("norm", "logsf", (), _tail(lambda z: _log_ndtr(-z), 0, -np.inf))


@composes("scipy.stats.norm_gen.ppf")
def _normal_quantile(self: Any, q: Any, loc: Any = 0, scale: Any = 1) -> Any:
    q, loc, scale = _doubles(first_array(q, loc, scale), q, loc, scale)
    return np.where(scale > 0, _ndtri(q) * scale + loc, np.nan)[()]


def _poisson(k: Any, mu: Any) -> tuple[Any, Any]:
    return _xlogy(k, mu) - _gammaln(k + 1) - mu, mu >= 0


def _binomial(k: Any, n: Any, p: Any) -> tuple[Any, Any]:
    ways = _gammaln(n + 1) - (_gammaln(k + 1) + _gammaln(n - k + 1))
    mass = np.where(k > n, -np.inf, ways + _xlogy(k, p) + _xlog1py(n - k, -p))
    return mass, (n >= 0) & (n == np.floor(n)) & (p >= 0) & (p <= 1)


def _negative_binomial(k: Any, n: Any, p: Any) -> tuple[Any, Any]:
    ways = _gammaln(n + k) - _gammaln(k + 1) - _gammaln(n)
    return ways + n * np.log(p) + _xlog1py(k, -p), (n > 0) & (p > 0) & (p <= 1)


def _stirling_error(n: Any) -> Any:
    return n._wrap(stirling_error(n.to_entry()))


def _deviance(count: Any, mean: Any) -> Any:
    return mean._wrap(deviance(count.to_entry(), mean.to_entry(), (mean - count).to_entry()))


def _by_saddle_point(successes: Any, failures: Any, p: Any, plain: Any, shift: Any = 0) -> Any:
    """The binomial's log mass plus `shift`, where the huge terms of `plain` would cancel."""
    n = successes + failures
    errors = _stirling_error(n) - _stirling_error(successes) - _stirling_error(failures)
    spread = _deviance(successes, n * p) + _deviance(failures, n * (1 - p))
    mass = errors - spread + np.log(n / successes / failures) / 2 - LOG_ROOT_2PI
    is_inside = (successes > 0) & (failures > 0) & (p > _SMALLEST_CHANCE) & (p < 1)
    return np.where(is_inside & (n >= STIRLING_FROM) & (n < np.inf), mass + shift, plain)


def _precise_binomial(k: Any, n: Any, p: Any) -> tuple[Any, Any]:
    mass, is_valid = _binomial(k, n, p)
    return _by_saddle_point(k, n - k, p, mass), is_valid


def _precise_negative_binomial(k: Any, n: Any, p: Any) -> tuple[Any, Any]:
    mass, is_valid = _negative_binomial(k, n, p)
    return _by_saddle_point(n, k, p, mass, np.log(n / (n + k))), is_valid


def _log_mass(shapes: tuple[str, ...], formula: Formula) -> Formula:
    """`formula` gives the logarithm of the mass, and whether the parameters are valid."""

    def logpmf(self: Any, *args: Any, **kwds: Any) -> Any:
        k, *values, loc = _operands(("k", *shapes), {"loc": 0}, args, kwds)
        k = k - loc
        mass, is_valid = formula(k, *values)
        mass = np.where((k >= 0) & (k == np.floor(k)), mass, -np.inf)
        return np.where(is_valid & (k == k), mass, np.nan)[()]

    return logpmf


def _add_discrete(
    name: str, shapes: tuple[str, ...], formula: Formula, precise: Formula | None = None
) -> None:
    """As in SciPy, a `pmf` may be more `precise` than the exponential of `logpmf`."""
    composes(f"scipy.stats.{name}_gen.logpmf")(_log_mass(shapes, formula))
    composes(f"scipy.stats.{name}_gen.pmf")(_exponential_of(_log_mass(shapes, precise or formula)))


_add_discrete("poisson", ("mu",), _poisson)
_add_discrete("binom", ("n", "p"), _binomial, _precise_binomial)
_add_discrete("nbinom", ("n", "p"), _negative_binomial, _precise_negative_binomial)
_add_discrete("bernoulli", ("p",), lambda k, p: _binomial(k, 1.0, p))


def _count_tail(formula: Formula, below: float, above: float) -> Formula:
    def probability(k: Any, largest: Any, *values: Any) -> Any:
        return np.where(k >= largest, above, np.where(k < 0, below, formula(np.floor(k), *values)))

    return probability


def _add_count_tails(
    name: str, shapes: tuple[str, ...], log_mass: Formula, lower: Formula, upper: Formula
) -> None:
    def add(method: str, formula: Formula) -> None:
        @composes(f"scipy.stats.{name}_gen.{method}")
        def evaluate(self: Any, *args: Any, **kwds: Any) -> Any:
            k, *values, loc = _operands(("k", *shapes), {"loc": 0}, args, kwds)
            k, largest = k - loc, values[0] if name == "binom" else np.inf
            _, is_valid = log_mass(k, *values)
            if method == "logcdf":  # SciPy gives 0 past the support, whatever the parameters.
                is_valid = is_valid | (k >= largest)
            return np.where(is_valid & (k == k), formula(k, largest, *values), np.nan)[()]

    cdf, sf = _count_tail(lower, 0, 1), _count_tail(upper, 1, 0)
    add("cdf", cdf)
    add("sf", sf)
    add("logcdf", _logarithm_of(cdf, sf))
    add("logsf", _logarithm_of(sf, cdf))


_add_count_tails("poisson", ("mu",), _poisson, _special("pdtr"), _special("pdtrc"))
_add_count_tails(
    "binom",
    ("n", "p"),
    _binomial,
    lambda k, n, p: _betaincc(k + 1, n - k, p),
    lambda k, n, p: _betainc(k + 1, n - k, p),
)
_add_count_tails(
    "nbinom",
    ("n", "p"),
    _negative_binomial,
    lambda k, n, p: _betainc(n, k + 1, p),
    lambda k, n, p: _betaincc(n, k + 1, p),
)


def _multivariate_normal(x: Any, mean: Any, cov: Any) -> Any:
    if mean is None or np.ndim(mean) != 1 or len(mean) < 2 or _is_covariance_object(cov):
        raise Unsupported("no vector as the mean, or a Covariance object")
    x, mean, cov = _doubles(first_array(x, mean, cov), x, mean, cov)
    size = len(mean)
    if cov.ndim < 2:
        cov = np.diag(np.broadcast_to(cov, size))
    if cov.shape != (size, size) or x.shape[-1:] != (size,):
        raise ShapeError(f"the shapes {x.shape} and {cov.shape} do not fit a mean of {size}")
    factor = x._as_array(np.linalg.cholesky(cov))
    whitening = solve_triangular(factor, x._as_array(np.eye(size)), lower=True)
    return _whitened_normal((x - mean) @ whitening.T, np.sum(np.log(np.diagonal(factor))))


def _whitened_normal(z: Any, log_scale: Any) -> Any:
    return np.squeeze(np.sum(_normal(z), -1) - log_scale)[()]


def _is_covariance_object(cov: object) -> bool:
    return isinstance(cov, require("scipy.stats", "multivariate_normal").Covariance)


class _FrozenNormal:
    """`multivariate_normal(mean, cov)` of traced parameters. It has densities, and no more."""

    rvs = None  # Capture puts its refusal here.

    def __init__(self, mean: Any, cov: Any) -> None:
        self._mean, self._cov = np.copy(mean), np.copy(cov)

    def logpdf(self, x: Any) -> Any:
        return _multivariate_normal(x, self._mean, self._cov)

    def pdf(self, x: Any) -> Any:
        return np.exp(self.logpdf(x))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise TraceError(f"a traced multivariate_normal has pdf and logpdf, but not {name}")


@composes("scipy.stats.multivariate_normal_gen.__call__")
def _freeze_normal(self: Any, mean: Array, cov: Array = 1) -> Any:
    if mean is None or mean.ndim != 1 or len(mean) < 2:
        raise Unsupported("no vector as the mean")
    return _FrozenNormal(mean, cov)


def _add_multivariate(method: str, finish: Formula) -> None:
    @composes(f"scipy.stats.multivariate_normal_gen.{method}")
    def with_parameters(self: Any, x: Array, mean: Array = None, cov: Any = 1) -> Any:
        return finish(_multivariate_normal(x, mean, cov))

    @composes(f"scipy.stats.multivariate_normal_frozen.{method}")
    def frozen(self: Any, x: Array) -> Any:
        if self.allow_singular:
            raise Unsupported("allow_singular")
        if self.dim < 2 or x.shape[-1:] != (self.dim,):
            raise Unsupported("anything but points as long as the mean, which is a vector")
        # SciPy computes with the factor that it made once, whatever has become of `self.cov`.
        x, mean, whitening = _doubles(x, x, self.mean, self.cov_object.whiten(np.eye(self.dim)))
        return finish(_whitened_normal((x - mean) @ whitening, self.cov_object.log_pdet / 2))


_add_multivariate("logpdf", np.positive)
_add_multivariate("pdf", np.exp)
