import pickle
import subprocess
import sys

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from transform_checks import check_derivatives, check_values, normal

import nnvm

X = np.array([0.15, 0.4, 0.85])
UFUNCS = {each for each in vars(special).values() if isinstance(each, np.ufunc)}


def test_every_ufunc_gives_scipys_values():
    ufuncs = sorted((each for each in UFUNCS if each.signature is None), key=str)

    def apply_all(*operands):
        return [ufunc(*operands[: ufunc.nin]) for ufunc in ufuncs]

    operands = [np.array([1, 2, 3]), np.array([2, 3, 3]), *[X] * 5]
    ufuncs = [each for each in ufuncs if not each.__name__.startswith(("sph_harm", "bdtr"))]
    pairs = zip(nnvm.jit(apply_all)(*operands), apply_all(*operands), strict=True)
    for ufunc, (ours, theirs) in zip(ufuncs, pairs, strict=True):
        assert_allclose(ours, theirs, rtol=1e-15, err_msg=ufunc.__name__, strict=True)


def slope(function):
    return nnvm.grad(lambda x: np.sum(function(x).real))


@pytest.mark.parametrize(
    ("function", "point", "expected"),
    [
        (special.j1, 0.0, 0.5),
        (special.i1, 0.0, 0.5),
        (special.i1e, 0.0, 0.5),
        (special.j0, 0.0, 0.0),
        (slope(special.j0), 0.0, -0.5),
        (lambda x: special.jv(1, x), 0.0, 0.5),
        (lambda y: special.xlogy(0, y), 0.0, 0.0),
        (lambda y: special.xlog1py(0, y), -1.0, 0.0),
        (lambda x: special.gammainc(1, x), 0.0, 1.0),
        (special.expit, 40.0, np.exp(-40)),
        (special.expit, -800.0, 0.0),
        (special.log_expit, -800.0, 1.0),
        (special.log_ndtr, -1e8, 1e8),
        (slope(special.log_ndtr), -1e8, -1.0),
        (slope(special.log_ndtr), 50.0, 0.0),
        (special.erfcx, np.inf, 0.0),
        (special.i1, -2.0, special.ivp(1, 2.0)),
        (special.j1, -2.0, special.jvp(1, 2.0)),
        (special.i1e, -2.0, (special.ivp(1, 2.0) - special.i1(2.0)) * np.exp(-2)),
        (slope(slope(special.digamma)), -1.5, special.polygamma(3, -1.5)),
    ],
)
def test_slopes_at_special_points(function, point, expected):
    assert_allclose(slope(function)(point), expected, rtol=1e-13)


def test_slope_of_erfcx_keeps_its_digits():
    x = np.array([-3, 0, 5, 11.9, 12.1, 100, 1e6])
    with mpmath.workdps(60):
        expected = [float(mpmath.diff(lambda t: mpmath.erfc(t) * mpmath.exp(t * t), t)) for t in x]
    assert_allclose(slope(special.erfcx)(x), expected, rtol=2e-13)


@pytest.mark.parametrize(("dtype", "reach", "ulps"), [("d", 700, 2.5), ("f", 80, 3)])
def test_expit_is_accurate(dtype, reach, ulps):
    x = np.concatenate([np.linspace(-reach, reach, 2001), 5 * normal(2000)]).astype(dtype)
    with mpmath.workdps(30):
        errors = [
            abs(float(y) - 1 / (1 + mpmath.exp(-float(t)))) / float(np.spacing(y))
            for t, y in zip(x, nnvm.jit(special.expit)(x), strict=True)
        ]
    assert max(errors) <= ulps
    edges = np.array([-np.inf, -1e4, 0, 1e4, np.inf, np.nan], dtype)
    assert_array_equal(nnvm.jit(special.expit)(edges), special.expit(edges), strict=True)


COMPOSITIONS = [
    special.logsumexp,
    lambda x: special.logsumexp(x, axis=0, keepdims=True),
    lambda x: special.logsumexp(x, 1, b=[0, 1, 2]),
    lambda x: special.logsumexp(x, (0, 1), b=x - 2, return_sign=True),
    special.softmax,
    lambda x: special.log_softmax(x, axis=-1),
    lambda x: special.polygamma(np.arange(3), x * x + 1),
    lambda x: special.zeta(x * x + 1.5),
    lambda x: special.multigammaln(x * x + 1.5, 3),
    lambda x: special.factorial(np.minimum(x, 5.0)),
    lambda x: special.comb(x + 1.5, np.arange(3)),
    lambda x: special.comb(np.arange(1, 4), np.minimum(x * x, 9), repetition=True),
    lambda x: special.spherical_jn(np.arange(3), x),
    lambda x: special.spherical_yn(np.arange(3), x + 4.5, derivative=True),
    lambda x: special.spherical_in(1, x, derivative=True),
    lambda x: special.spherical_kn(2, x * x - 0.5),
]


@pytest.mark.parametrize("function", COMPOSITIONS)
def test_compositions(function):
    check_derivatives(function, normal((2, 3)))
    check_values(function, np.array([[1, 0, 700], [3, 3, -2]]))
    check_values(function, normal((2, 3), "f"))


def test_logsumexp_at_the_edges():
    rows = np.array([[0, -40], [-np.inf, -np.inf], [np.inf, 1], [np.nan, 1], [-np.inf, 2]])
    actual = nnvm.jit(lambda x: special.logsumexp(x, axis=1))(rows)
    assert_allclose(actual, [np.exp(-40), -np.inf, np.inf, np.nan, 2], rtol=1e-15)
    assert nnvm.jit(special.logsumexp)(np.zeros(0)) == -np.inf
    assert nnvm.jit(special.logsumexp)(2.0) == 2
    assert_allclose(nnvm.grad(special.logsumexp)(np.array([-np.inf, 5, 5])), [0, 0.5, 0.5])


def test_graphs_load_in_a_process_that_has_not_imported_scipy():
    x = nnvm.symbol.Variable("x", shape=(3,), dtype=float)
    y = special.digamma(x) * special.j0(x) + special.gammainc(x, 1.5)
    graph = nnvm.graph.create(nnvm.symbol.gradients([y], [x]))
    script = """if True:
        import pickle, sys, nnvm
        assert "scipy" not in sys.modules
        text, pickled, x = pickle.load(sys.stdin.buffer)
        graphs = nnvm.graph.load_json(text), pickle.loads(pickled)
        pickle.dump([nnvm.compile(graph)(x=x) for graph in graphs], sys.stdout.buffer)
    """
    given = pickle.dumps((graph.json(), pickle.dumps(graph), X))
    output = subprocess.check_output([sys.executable, "-P", "-c", script], input=given)
    expected = special.polygamma(1, X) * special.j0(X) - special.digamma(X) * special.j1(X)
    expected += (special.gammainc(X + 1e-5, 1.5) - special.gammainc(X - 1e-5, 1.5)) / 2e-5
    assert_allclose(pickle.loads(output), [expected] * 2)


@pytest.mark.parametrize("method", ["logpdf", "pdf", "cdf"])
def test_distributions_without_a_rule_are_followed(method):
    density = getattr(stats.gumbel_r, method)
    np.testing.assert_allclose(nnvm.jit(lambda x: density(x), strict=True)(X), density(X))
    slope = (density(0.5, 1 + 1e-6) - density(0.5, 1 - 1e-6)) / 2e-6
    np.testing.assert_allclose(nnvm.grad(lambda mean: density(0.5, mean))(1.0), slope, rtol=1e-7)
