"""The Python of SciPy and other packages is followed, with what it asks of arrays."""

import datetime
import functools

import bottleneck
import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from scipy import interpolate, linalg, ndimage, optimize, signal, spatial, stats
from sklearn import metrics, preprocessing
from twins import X, check

import nnvm

SMOOTH = [
    optimize.rosen,
    stats.skew,
    stats.zscore,
    lambda x: stats.pearsonr(x, x**2)[0],
    lambda x: stats.gumbel_r.logpdf(x, 0.5),
    lambda x: spatial.distance.cosine(x, X**2),
    lambda x: linalg.hankel(x),
    lambda x: signal.filtfilt([0.5, 0.5], [1, -0.2], x),
    lambda x: np.polynomial.Polynomial(x)(0.3),
    lambda x: np.polynomial.Chebyshev(x)(x / 3),
    lambda x: interpolate.PchipInterpolator(np.arange(8.0), x).c,
    lambda x: stats.rayleigh.cdf(x + 3),
    lambda x: signal.lfilter_zi(x[:3], x[3:6]),
    lambda x: metrics.r2_score(X**2, x),
    lambda x: preprocessing.normalize(x.reshape(4, 2)),
    lambda x: metrics.pairwise.rbf_kernel(x.reshape(4, 2), X.reshape(4, 2)),
]


@pytest.mark.parametrize("function", SMOOTH)
def test_a_function_without_a_rule_compiles_and_is_differentiated(function):
    check(lambda: function, [(X + 0.1,), (X * 2,)], strict=True)
    direction = np.cos(np.arange(8.0))
    _, slope = nnvm.jvp(lambda x: function(x), [X + 0.1], [direction])
    ahead, behind = (function(X + 0.1 + step * direction) for step in (1e-6, -1e-6))
    np.testing.assert_allclose(slope, (ahead - behind) / 2e-6, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: signal.medfilt(x, 3) * 2,
        lambda x: linalg.sqrtm(np.outer(x, x) + np.eye(8)),
        lambda x: stats.gaussian_kde(x)(0.0),
        lambda x: interpolate.interp1d(np.arange(-9.0, 9), np.arange(18.0), "nearest")(x),
        lambda x: x.tobytes(),
        lambda x: x.view(np.int64) & 1,
    ],
)
def test_one_that_cannot_be_followed_is_a_step(function):
    assert check(lambda: function).plan_count == 1


@pytest.mark.parametrize("name", ["nansum", "nanmean", "nanstd", "nanmin", "nanmedian"])
def test_bottlenecks_reductions_compile(name):
    reduce = getattr(bottleneck, name)
    data = np.where(X > 2, np.nan, X).reshape(2, 4)
    check(lambda: lambda x: (reduce(x), reduce(x, axis=1)), [(data,), (-data,)], strict=True)
    check(lambda: lambda x: reduce(x), [(data.astype(np.float32),), (np.arange(4),)])


def test_a_wrapper_of_one_is_not_skipped():
    @functools.wraps(bottleneck.nanmean)
    def doubled(x):
        return 2 * bottleneck.nanmean(x)

    check(lambda: doubled, strict=True)


def with_parts(x):
    c = np.zeros(8, complex)
    c.real, c.imag = x, np.inf
    b = x * 2
    b.shape = (2, 4)
    blank = np.ndarray(3)
    blank[:] = x[:3]
    return c.real, c.imag, b, blank


@pytest.mark.parametrize(
    "function",
    [
        with_parts,
        lambda x, kind=np.float32: kind(x[0]),
        lambda x: np.require(x[::2], float, ["C"]),
        lambda x: as_strided(x[1:], (3, 2), (16, -8)).copy(),
        lambda x: np.apply_over_axes(np.sum, x.reshape(2, 4), [0]),
        lambda x: (np.may_share_memory(x, x[1:]), np.shares_memory(x[::2], x[1::2])),
        lambda x: np.may_share_memory(x, x + 1),
        lambda x: np.vecdot(x.reshape(2, 4), X.reshape(2, 4), axis=0),
        lambda x: np.bitwise_xor.accumulate((x * 9).astype(int)),
        lambda x: (np.array(x, subok=True), np.zeros_like(x, device="cpu"), x.ravel(order="c")),
        lambda x: np.ravel(x.reshape(2, 4).T, order="K"),
        lambda x: ndimage.gaussian_filter(x, 1, output=None),
        lambda x: ndimage.gaussian_filter(x, 1, output=np.empty_like(x)),
        lambda x: signal.lfilter([1, 0.5, 0.2], [2, 0.3], x, zi=[1.0, 2.0]),
        lambda x: signal.lfilter([1, 0.5, 0.2, 1], [2], x[:4].reshape(2, 2), 0, np.ones((3, 2))),
        lambda x: (x.flags.c_contiguous, x[::2].flags["C"], x.flags.writeable, x[1:].flags.owndata),
        lambda x: (x.reshape(2, 4).T.strides, x.view(), x.device),
        lambda x: x.__array_namespace__().sum(x),
        lambda x: np.vectorize(lambda v: max(v, 0))(x),
        lambda x: linalg.norm(x.astype(np.float32)),
        lambda x: interpolate.CubicSpline(np.arange(8.0), x, bc_type="natural")(2.5),
        lambda x: x * stats.Normal().cdf(1.0),
        lambda x: (eval("a * 2", {"a": x}), datetime.date(2020, 1, 1), {1, 2}),
    ],
)
def test_small_things_that_packages_use(function):
    check(lambda: function, strict=True)


def test_non_finite_data_give_scipys_results():
    matrices = [(np.array([[value, 0], [0, 1.0]]),) for value in (1.0, np.nan, 2.0)]
    check(lambda: lambda a: linalg.expm(a), matrices)
    check(lambda: signal.detrend, [(X,), (X * np.inf,)], strict=True, raises=True)


NAMES = {"offset": 3}


def test_captured_objects_are_not_seen_empty():
    compiled = nnvm.jit(lambda x: (x + eval("offset", NAMES), "keys" in dir(NAMES)), strict=True)
    for NAMES["offset"] in (3, 4):
        assert compiled(1.0) == (1 + NAMES["offset"], True)
