"""The distributions of scipy.stats take traced points and parameters."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from transform_checks import check_derivatives, check_values, normal

import nnvm
from nnvm.errors import TraceError
from nnvm.numpy_api.dispatch import FUNCTIONS

METHODS = [
    name.removeprefix("scipy.stats.").split("_gen.")
    for name in FUNCTIONS
    if str(name).startswith("scipy.stats.") and "multivariate" not in name
]
POINTS = np.array([-np.inf, -3, -0.0, 1e-9, 0.25, 0.5, 1, 2, 3, 40, 300, np.inf, np.nan])
PARAMETERS = np.array([-1, 0, 0.3, 1, 2, 3, 250, np.nan])


@pytest.mark.parametrize(("name", "method"), METHODS)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_values_at_the_edges_of_the_support_and_of_the_parameters(name, method):
    distribution = getattr(stats, name)
    x, *shapes = np.ix_(POINTS, *[PARAMETERS] * distribution.numargs)

    def evaluate(x, shapes, placement):
        return getattr(distribution, method)(x, *shapes, **placement)

    placements = [{}, {"loc": -1.0}]
    if isinstance(distribution, stats.rv_continuous):
        placements += [{"loc": 0.25, "scale": scale} for scale in (2.0, 0.0, -1.0)]
    compiled = nnvm.jit(evaluate)
    for placement in placements:
        actual, expected = compiled(x, shapes, placement), evaluate(x, shapes, placement)
        if (name, method) == ("weibull_min", "pdf"):  # SciPy's own product overflows in the tail.
            expected = np.exp(distribution.logpdf(x, *shapes, **placement))
        assert_allclose(
            actual, expected, rtol=1e-11, atol=1e-13 if "log" in method else 1e-300, strict=True
        )


@pytest.mark.parametrize("name", [name for name, method in METHODS if method == "logpdf"])
def test_derivatives_of_densities(name):
    distribution = getattr(stats, name)
    parameters = np.array([*[2.5, 1.5][: distribution.numargs], -0.1, 1.3])
    check_derivatives(lambda x, p: distribution.logpdf(x, *p), np.array([0.2, 0.9]), parameters)


def test_derivatives_of_masses_and_tails():
    counts = np.array([0, 1, 4])

    def terms(p):
        masses = stats.poisson.logpmf(counts, p), stats.binom.pmf(counts, 4, p)
        return *masses, stats.norm.logcdf(p), stats.norm.ppf(p), stats.gamma.sf(p, 2)

    check_derivatives(terms, np.array([0.2, 0.5, 0.7]))


@pytest.mark.parametrize("name", ["beta", "chi2", "f", "gamma", "t"])
def test_tails_and_quantiles_by_their_shapes(name):
    distribution = getattr(stats, name)

    def terms(x, shapes):
        methods = distribution.cdf, distribution.logsf, distribution.ppf
        return np.stack([method(x, *shapes) for method in methods])

    check_derivatives(terms, np.array([0.2, 0.9]), np.array([2.5, 3.5][: distribution.numargs]))


def test_tails_of_counts_by_their_parameters():
    counts = np.array([0, 1, 4])

    def terms(n, p):
        tails = stats.poisson.cdf(counts, n), stats.binom.sf(counts, 4, p)
        return np.stack([*tails, stats.nbinom.cdf(counts, n, p)])

    check_derivatives(terms, np.array(2.5), np.array(0.4))


def test_points_outside_the_support_add_no_nan_to_a_gradient():
    slope = nnvm.grad(lambda x: stats.lognorm.pdf(x, 1).sum())(np.array([-1.0, 0.0, 1.0]))
    assert_allclose(slope, [0, 0, -stats.lognorm.pdf(1, 1)])


@pytest.mark.parametrize("x", [0.5, 1, np.float32(0.5), np.ones(2, np.float32), np.arange(3)])
def test_types_of_results(x):
    check_values(lambda x: (stats.norm.logpdf(x, 1, 2), stats.poisson.pmf(x, 2)), x)


def test_frozen_distributions():
    prior = stats.gamma(2.0, scale=3.0)
    check_values(lambda x: (prior.logpdf(x), stats.norm(x[0], x[1]).cdf(x)), np.array([1.0, 2.0]))


@pytest.mark.parametrize("shape", [(3,), (1, 3), (4, 3), (2, 4, 3)])
def test_multivariate_normal(shape):
    def densities(x, mean, root):
        full = stats.multivariate_normal.logpdf(x, mean, root @ root.T + np.eye(3))
        return full, stats.multivariate_normal.pdf(x, mean, np.exp(root[0]))

    arrays = normal(shape), normal(3, seed=1), normal((3, 3), seed=2)
    check_values(densities, *arrays)
    check_derivatives(densities, *arrays)


def test_a_frozen_multivariate_normal():
    prior = stats.multivariate_normal([0, 1], [[2, 1], [1, 2]])

    def densities(x):
        fitted = stats.multivariate_normal(mean=x.mean(0), cov=np.cov(x.T))
        return prior.pdf(x), fitted.logpdf(x), stats.multivariate_normal([0, 1], 2).logpdf(x)

    check_values(densities, normal((5, 2)))
    check_derivatives(densities, normal((5, 2)))
    with pytest.raises(TraceError, match="entropy"):
        nnvm.jit(lambda x: stats.multivariate_normal(x).entropy(), strict=True)(np.ones(2))


def test_a_subclass_keeps_its_own_formula():
    class Flat(type(stats.norm)):
        def _pdf(self, x):
            return np.ones_like(x)

    flat = Flat(name="flat")
    with warnings.catch_warnings(action="ignore", category=nnvm.errors.FallbackWarning):
        assert nnvm.jit(lambda x: flat.pdf(x))(np.zeros(2)).tolist() == [1, 1]


@pytest.mark.parametrize(
    "density",
    [
        lambda x: stats.pareto.logpdf(x, 2),
        lambda x: stats.multivariate_normal.pdf(x, 2 * x, allow_singular=True),
    ],
)
def test_a_method_without_a_rule_gives_scipys_result(density):
    x = np.array([0.5, 2.0])
    np.testing.assert_allclose(nnvm.jit(density)(x), density(x), rtol=1e-13)


def test_a_frozen_normal_keeps_the_covariance_that_it_was_made_with():
    buffer = np.array([[2.0, 0.5], [0.5, 1.0]])
    frozen = stats.multivariate_normal([1.0, -1.0], buffer)
    buffer *= 3
    check_values(lambda x: (frozen.logpdf(x), frozen.pdf(x)), np.arange(6.0).reshape(3, 2))


@pytest.mark.parametrize("n", [29, 30, 1000, 10**6, 10**12])
@pytest.mark.parametrize("p", [1e-11, 0.03, 0.5, 0.999])
def test_masses_keep_their_digits_at_huge_counts(n, p):
    for family in (stats.binom, stats.nbinom):
        middle = family.mean(n, p) + family.std(n, p) * np.linspace(-3, 3, 7)
        k = np.append(np.floor(middle.clip(0, 1e14)), [0, 1, 2, n - 1, n, n + 1])
        masses = nnvm.jit(lambda k, p, family=family: family.pmf(k, n, p))(k, p)
        assert_allclose(masses, family.pmf(k, n, p), rtol=1e-7, atol=1e-250)


def test_masses_of_many_trials_have_their_slopes():
    k, p = np.array([0, 1, 35, 99, 100]), 0.4
    slope = nnvm.jacobian(lambda p: stats.binom.pmf(k, 100, p))(p)
    assert_allclose(slope, stats.binom.pmf(k, 100, p) * (k / p - (100 - k) / (1 - p)), rtol=1e-11)
