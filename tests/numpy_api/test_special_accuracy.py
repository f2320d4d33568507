"""Gradients and Hessians of `scipy.special` keep their digits at extreme and singular points."""

import itertools

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import nnvm
from nnvm.errors import InvalidValueError

INF = np.inf


def lower_gamma(a, x):
    return mp.gammainc(a, 0, x, regularized=True)


def upper_gamma(a, x):
    return mp.gammainc(a, x, mp.inf, regularized=True)


def lower_beta(a, b, x):
    return mp.betainc(a, b, 0, x, regularized=True)


def student(df, t):
    """Less a half."""
    return t * mp.hyp2f1(0.5, (df + 1) / 2, 1.5, -t * t / df) / mp.sqrt(df) / mp.beta(df / 2, 0.5)


def inverse_of(tail, ufunc):
    def solve(*arguments):
        *shapes, chance = arguments
        start = mp.mpf(ufunc(*map(float, arguments)))
        starts = start, start * (1 - 1e-13)
        return mp.findroot(lambda x: tail(*shapes, x) / chance - 1, starts, tol=1e-140)

    return solve


def boxcox(x, exponent):
    return mp.log(x) * mp.hyp1f1(1, 2, exponent * mp.log(x))


def inv_boxcox(y, exponent):
    return mp.exp(y * mp.hyp2f1(1, 1, 2, -exponent * y))


def voigt(x, sigma, gamma):
    z = (gamma - 1j * x) / sigma / mp.sqrt(2)
    return mp.exp(z * z) * mp.erfc(z) / sigma / mp.sqrt(2 * mp.pi)


def scaled_airy(x):
    return mp.airyai(x) * mp.exp(2 * x**1.5 / 3)


CASES = {
    "gammainc": (lower_gamma, [(2, 1.5), (0.3, 1e-100), (40, 1), (1e4, 9.5e3), (1e4, 1e4 - 1 / 3)]),
    "gammaincc": (upper_gamma, [(1e-6, 0.5), (1e-3, 1e-30), (2.5, 600)]),
    "betainc": (lower_beta, [(2, 3, 0.4), (1e-5, 2e-4, 0.3), (2, 1e5, 3e-5), (900, 800, 0.4)]),
    "betaincc": (lambda a, b, x: lower_beta(b, a, 1 - x), [(0.5, 7, 1 - 1e-12), (3, 200, 0.6)]),
    "gammaincinv": (
        inverse_of(lower_gamma, special.gammaincinv),
        [(0.3, 1e-10), (200, 0.9), (2e3, 0.5)],
    ),
    "betaincinv": (inverse_of(lower_beta, special.betaincinv), [(2, 3, 1e-20)]),
    "stdtr": (student, [(0.5, -1e4), (4, 1e-7), (9e4, 0.5), (1e12, -3)]),
    "fdtr": (
        lambda m, n, f: lower_beta(m / 2, n / 2, m * f / (m * f + n)),
        [(5, 7, 1e-9), (0.5, 3, 1e12), (2, 5, 1e-12), (5, 2, 1e14), (2, 1e5, 1e-5)],
    ),
    "jv": (mp.besselj, [(0, 1e-8), (-1.3, 5), (150.5, 30), (2.5, 1e4), (-1e-12, 1e-6)]),
    "yv": (mp.bessely, [(0.3, 1e-8), (20.5, 45), (0, 1e-6)]),
    "iv": (mp.besseli, [(0, 3), (2.5, 300), (1e-7, 30)]),
    "kv": (mp.besselk, [(1e-5, 0.7), (2.5, 1e-8), (-20.5, 300), (1e-7, 1)]),
    "ive": (
        lambda v, x: mp.besseli(v, x) * mp.exp(-x),
        [(0.3, 190), (150.5, 1e4), (2, 1e8), (0, 30)],
    ),
    "kve": (lambda v, x: mp.besselk(v, x) * mp.exp(x), [(0.3, 210), (1.5, 1e8)]),
    "i1e": (lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), [(-1e6,), (-3,)]),
    "struve": (mp.struveh, [(0.3, 1e-8), (2.5, 300)]),
    "modstruve": (mp.struvel, [(0, 14), (0, 30), (1e-7, 150)]),
    "voigt_profile": (voigt, [(0.06, 1e-3, 20)]),
    "ber": (lambda x: mp.ber(0, x), [(1e-8,)]),
    "elliprg": (mp.elliprg, [(1e-9, 1, 1e6)]),
    "ellipk": (mp.ellipk, [(0,), (1e-9,), (-1e8,), (1 - 1e-9,)]),
    "ellipe": (mp.ellipe, [(0,), (1 - 1e-9,)]),
    "ellipkinc": (mp.ellipf, [(0.7, 0), (-20, 0.9), (0.5, 2)]),
    "ellipeinc": (mp.ellipe, [(0.7, 1e-9), (5, -30)]),
    "elliprd": (mp.elliprd, [(1, 1, 1), (1e-9, 1, 1e6)]),
    "agm": (mp.agm, [(1, 1), (1e-9, 1e6)]),
    "boxcox": (boxcox, [(3, 0), (3, 1e-9), (1e6, -2)]),
    "inv_boxcox": (inv_boxcox, [(0.3, 0), (0.3, 1e-9), (0.49, -2)]),
    "exprel": (lambda x: mp.hyp1f1(1, 2, x), [(0,), (1e-9,), (0.11,), (-1e9,)]),
    "pseudo_huber": (lambda d, r: d * mp.hypot(d, r) - d * d, [(1, 1e-7), (1, -1e8)]),
    "kl_div": (lambda x, y: x * mp.log(x / y) - x + y, [(0.3, 0.3 + 1e-12), (1e-9, 1e6)]),
    "dawsn": (lambda x: x * mp.hyp1f1(1, 1.5, -x * x), [(11.9,), (-1e5,)]),
    "spence": (lambda x: mp.polylog(2, 1 - x), [(1,), (1 + 1e-9,)]),
    "rgamma": (mp.rgamma, [(0,), (-3,), (-2.02,)]),
    "poch": (mp.rf, [(0, 2), (1e9, 0.5), (2, 1e-9), (-2.5, 3)]),
    "binom": (mp.binomial, [(3, 5), (4, -1), (1e9, 2), (-2.5, 2), (1e9, -1)]),
    "betaln": (lambda a, b: mp.log(mp.beta(a, b)), [(1e12, 2), (2, 1e-9)]),
    "zeta": (mp.zeta, [(1.01, 0.5), (60, 1), (2, 1e3)]),
    "zetac": (mp.zeta, [(-7,), (0,), (100,)]),
}
CASES = {name: (getattr(special, name), *case) for name, case in CASES.items()} | {
    "airye": (lambda x: special.airye(x)[0], scaled_airy, [(40,), (1e4,)]),
    "ellipj": (
        lambda u, m: special.ellipj(u, m)[2],
        lambda u, m: mp.ellipfun("dn", u, m),
        [(0.8, 1e-8), (20, 0.4), (-3, 0.999)],
    ),
    "gdtrib": (
        lambda x, p: special.gdtrib(1, p, x),
        inverse_of(lambda x, a: lower_gamma(a, x), lambda x, p: special.gdtrib(1, p, x)),
        [(2e3, 0.5)],
    ),
    "hyp2f1 where c - a - b rounds off 0": (
        lambda x: special.hyp2f1(6.2, 0.5, 6.7 + 1, x),
        lambda x: mp.hyp2f1(6.2, 0.5, 6.7 + 1, x),
        [(0.9999,), (-50,)],
    ),
    "lambertw": (lambda x: special.lambertw(x).real, mp.lambertw, [(0,), (-0.3678,), (1e100,)]),
    "lpmv": (lambda x: special.lpmv(1, 2.5, x), lambda x: mp.legenp(2.5, 1, x), [(0.3,)]),
    "eval_legendre": (
        lambda x: special.eval_legendre(40.0, x),
        lambda x: mp.legendre(40, x),
        [(-1,), (1e-7,), (0.4,)],
    ),
}


def exact_derivatives(function, point):
    """The gradient and the Hessian, by central differences with many digits."""
    count = len(point)
    with mp.workdps(90):
        steps = [mp.mpf(abs(x) or 1) * 1e-20 for x in point]

        def moved(*moves):
            shifted = list(map(mp.mpf, point))
            for position, sign in moves:
                shifted[position] += sign * steps[position]
            return mp.re(function(*shifted))

        gradient = [(moved((i, 1)) - moved((i, -1))) / (2 * steps[i]) for i in range(count)]
        hessian = np.empty((count, count))
        for i, j in itertools.combinations_with_replacement(range(count), 2):
            corners = sum(a * b * moved((i, a), (j, b)) for a in (1, -1) for b in (1, -1))
            hessian[i, j] = hessian[j, i] = corners / (4 * steps[i] * steps[j])
    return np.array(gradient, float), hessian


@pytest.mark.parametrize("name", CASES)
def test_two_derivatives_agree_with_mpmath(name):
    function, reference, points = CASES[name]
    gradient, hessian = nnvm.grad(lambda x: function(*x)), nnvm.hessian(lambda x: function(*x))
    for point in points:
        slopes, curvatures = exact_derivatives(reference, point)
        assert_allclose(gradient(np.array(point, float)), slopes, rtol=1e-8, err_msg=str(point))
        assert_allclose(hessian(np.array(point, float)), curvatures, rtol=3e-7, err_msg=str(point))


@pytest.mark.parametrize(
    ("function", "point", "slope", "curvature"),
    [
        (lambda x: special.gammainc(1, x), 0, 1, -1),
        (lambda x: special.gammainc(2, x), 0, 0, 1),
        (lambda x: special.gammainc(2, x), INF, 0, 0),
        (lambda a: special.gammainc(a, 0), 0.5, 0, 0),
        (lambda a: special.gammaincc(a, INF), 2, 0, 0),
        (lambda x: special.betainc(2, 3, x), 0, 0, 12),
        (lambda x: special.betainc(3, 2, x), 1, 0, -12),
        (lambda b: special.betainc(2, b, 1), 0.5, 0, 0),
        (lambda p: special.gammaincinv(1, p), 0, 1, 1),
        (lambda a: special.betaincinv(a, 2, 1), 3, 0, 0),
        (lambda b: special.betaincinv(1, b, 0.9), 0.01, -2.302585093e-96, -5.255846409e-92),
        (lambda df: special.stdtr(df, 0), 3, 0, 0),
        (lambda df: special.stdtr(df, -INF), 3, 0, 0),
        (lambda df: special.fdtr(df, 3, 0), 1, 0, 0),
        (lambda f: special.fdtr(2, 3, f), 0, 1, -5 / 3),
        (lambda mean: special.pdtr(0, mean), 0, -1, 1),
        (lambda p: special.bdtr(2, 3, p), 1, -3, -6),
        (lambda p: special.bdtr(3, 3, p), 0.5, 0, 0),
        (lambda v: special.jv(v, 0), 1, 0, 0),
        (lambda v: special.iv(v, 30) / special.k0(30), 0, -1, None),
        (lambda x: special.spherical_jn(0, x), 0, 0, -1 / 3),
        (lambda x: special.spherical_in(1, x), 0, 1 / 3, 0),
        (lambda x: special.struve(0, x), 0, 2 / np.pi, 0),
        (lambda x: special.sici(x)[0], 0, 1, 0),
        (lambda x: special.hyp2f1(-1, 1, 2, x), 3, -0.5, 0),
        (lambda x: special.lpmv(2, 3, x), 1, -30, -90),
        (lambda x: special.eval_chebyt(0, x), 0.3, 0, 0),
        (lambda x: special.eval_chebyu(-4, x), 0.5, -4, -8),
        (lambda exponent: special.boxcox(0, exponent), 2, 0.25, -0.25),
        (lambda r: special.huber(1, r), 0, 0, 1),
        (lambda r: special.huber(1, r), -INF, -1, 0),
        (lambda k: special.comb(3, k, repetition=True), 0, 1.5, 1),
        (special.factorial, 0, -np.euler_gamma, np.euler_gamma**2 + np.pi**2 / 6),
    ],
)
def test_limits_at_edges(function, point, slope, curvature):
    assert_allclose(nnvm.grad(function)(float(point)), slope, rtol=1e-9)
    if curvature is not None:
        assert_allclose(nnvm.grad(nnvm.grad(function))(float(point)), curvature, rtol=1e-9)


@pytest.mark.parametrize(
    ("function", "point"),
    [
        (lambda x: special.gammainc(2, x), -1.0),
        (lambda a: special.betainc(a, 2, 0.5), -0.5),
        (lambda v: special.jv(v, -1.0), 2.0),
        (lambda y: special.rel_entr(-1.0, y), -2.0),
        (lambda df: special.fdtr(5, df, 0.5), 1e10),
        (nnvm.grad(special.zetac), 1 + 1e-12),
    ],
)
def test_a_derivative_that_cannot_be_found_is_nan(function, point):
    assert np.isnan(nnvm.grad(function)(point))


def test_ellipj_near_a_parameter_of_one():
    def sn(x):
        return special.ellipj(*x)[0]

    point = np.array([20.0, 1.0])
    assert_allclose(nnvm.grad(sn)(point), [np.cosh(20) ** -2, -0.25], rtol=1e-9)
    assert_allclose(nnvm.grad(nnvm.grad(lambda u: sn((u, 1.0))))(20.0), -2 / np.cosh(20) ** 2)
    with pytest.raises(InvalidValueError, match="ellipj"):
        nnvm.hessian(sn)(point)
    with pytest.raises(InvalidValueError, match="ellipj"):
        nnvm.grad(sn)(np.array([20, 1 - 1e-11]))


def test_fdtr_by_a_million_degrees_of_freedom():
    function, reference, _ = CASES["fdtr"]
    point = np.array([1000, 1e6, 1])
    slopes, curvatures = exact_derivatives(reference, point)
    assert_allclose(nnvm.grad(lambda x: function(*x))(point), slopes, rtol=1e-7)
    assert_allclose(nnvm.hessian(lambda x: function(*x))(point), curvatures, rtol=1e-6)
