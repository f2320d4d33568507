"""Every rule of `scipy.special` agrees with finite differences, under every transform."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special
from transform_checks import check_derivatives, check_references

import nnvm
from nnvm import autograd
from nnvm import ndarray as nd
from nnvm.errors import GradientError, InvalidValueError
from nnvm.ops.special.table import PARTIALS

X = np.array([0.15, 0.4, 0.75])
WIDE = np.array([0.15, 2.4, 9.5])

# The arguments of those for which any numbers between 0 and 1 will not do. Arrays are varied.
ARGUMENTS = {
    **dict.fromkeys(["bdtr", "bdtrc", "bdtri", "nbdtr", "nbdtrc", "nbdtri"], (2, np.int64(5), X)),
    **dict.fromkeys(["_binom_cdf", "_binom_sf"], (2.0, 5.0, X)),
    **dict.fromkeys(["_nbinom_cdf", "_nbinom_sf"], (2.0, WIDE, X)),
    **dict.fromkeys(["_binom_ppf", "_binom_isf", "_nbinom_ppf", "_nbinom_isf"], (0.3, 5.0, X)),
    **dict.fromkeys(["pdtr", "pdtrc", "hankel1", "hankel2", "pbdv", "hyp0f1"], (2.5, X)),
    **dict.fromkeys(["expn", "kn", "yn"], (2, WIDE + 1)),
    **{name: (3, WIDE + 1) for name in PARTIALS if name.startswith("_spherical")},
    **{name: (3, X) for name in PARTIALS if name.startswith("eval_")},
    **dict.fromkeys(["eval_gegenbauer", "eval_genlaguerre"], (3, 1.5, X)),
    **dict.fromkeys(["eval_jacobi", "eval_sh_jacobi"], (3, 2.5, 1.5, X)),
    **dict.fromkeys(["hyp1f1", "hyperu"], (0.7, 1.6, X + 0.5)),
    **dict.fromkeys(["stdtr", "stdtrit"], (WIDE + 1, X)),
    "pdtri": (2, X),
    "fdtri": (WIDE + 1, WIDE + 2, X),
    "hyp2f1": (0.7, 1.6, 2.2, X),
    "lpmv": (-1, 3, X),
    "ndtri_exp": (-WIDE,),
    "_lambertw": (WIDE, 0, 1e-12),
    "_zeta": (WIDE + 1.5, X + 0.5),
    "huber": (X, np.array([-1, 0.1, 2])),
}
STEPS = {name for name, rule in PARTIALS.items() if not any(rule)}
REAL_ONLY = {"psi", "gamma", "loggamma", "rgamma", "airye", "_zeta", "_riemann_zeta"}


def example(name):
    """The function of its arguments that vary, and those."""
    ufunc = getattr(special._ufuncs if name.startswith("_") else special, name)
    arguments = ARGUMENTS.get(name) or [X + n / 20 for n in range(ufunc.nin)]
    positions = [n for n, x in enumerate(arguments) if isinstance(x, np.ndarray)]

    def function(*arrays):
        given = dict(zip(positions, arrays, strict=True))
        return ufunc(*(given.get(n, x) for n, x in enumerate(arguments)))

    return function, [arguments[n] for n in positions], ufunc


def gradient_of(function, count):
    def total(*arrays):
        results = function(*arrays)
        return sum(np.sum(y.real) for y in (results if type(results) is tuple else [results]))

    return nnvm.grad(total, tuple(range(count)))


@pytest.mark.parametrize("name", sorted(PARTIALS.keys() - STEPS))
def test_rule_in_both_modes_to_second_order_and_in_single_precision(name):
    function, arrays, _ = example(name)
    check_derivatives(function, *arrays)
    singles = [x.astype("f") for x in arrays]
    gradient = gradient_of(function, len(arrays))
    doubles = gradient(*(x.astype("d") for x in singles))
    for actual, expected in zip(gradient(*singles), doubles, strict=True):
        assert_allclose(actual, expected.astype("f"), rtol=2e-5, atol=1e-7, strict=True)


@pytest.mark.parametrize("name", sorted(STEPS))
def test_step_functions_are_flat(name):
    function, arrays, _ = example(name)
    assert not np.any(gradient_of(function, len(arrays))(*arrays))


@pytest.mark.parametrize("name", sorted(PARTIALS.keys() - STEPS - REAL_ONLY))
def test_complex_points(name):
    function, arrays, ufunc = example(name)
    if not any("D->" in types or types.startswith("Dl") for types in ufunc.types):
        return
    point = arrays[-1] * np.array([1 + 2j, -1 + 1j, 2 - 1j]) / (1 + arrays[-1])
    if name in ("elliprd", "elliprf", "elliprg", "elliprj", "elliprc"):
        with pytest.raises(GradientError, match="real numbers only"):
            check_derivatives(lambda z: function(*arrays[:-1], z), point)
    else:
        check_derivatives(lambda z: function(*arrays[:-1], z), point, batches=False)


@pytest.mark.parametrize(
    "function",
    [
        lambda a: special.hyp1f1(a, 2.0, 0.5),
        lambda n: special.eval_legendre(n, 0.5),
        lambda k: special.pdtr(k, 0.5),
        lambda k: special.bdtri(k, 5, 0.5),
        lambda n: special.polygamma(n, 0.5),
        lambda v: special.jv(v, 1j).real,
        special.kolmogorov,
    ],
)
def test_a_missing_derivative_is_an_error(function):
    with pytest.raises(GradientError):
        nnvm.grad(function)(2.0)
    assert_allclose(nnvm.grad(lambda x: x * function(nnvm.stop_gradient(x)))(2.0), function(2.0))


def mixed(a):
    return special.gammainc(a, 1.5) * special.kv(a, 2.0) + special.betaincinv(a, 2 * a, 0.3)


SLOPES = (mixed(WIDE + 1e-6) - mixed(WIDE - 1e-6)) / 2e-6


def test_inside_a_compiled_loop():
    def total(a):
        result = 0.0
        for i in range(len(a)):
            result += special.gammainc(a[i], 1.5)
        return result

    a, slope = np.linspace(0.5, 9, 24), nnvm.grad(lambda a: special.gammainc(a, 1.5))
    assert_allclose(nnvm.grad(total, strict=True)(a), nnvm.vmap(slope)(a), rtol=1e-12)
    curvature = nnvm.vmap(nnvm.grad(slope))(a)
    assert_allclose(nnvm.hessian(total, strict=True)(a), np.diag(curvature), rtol=1e-12)


def test_on_eager_arrays():
    a = nd.array(WIDE)
    a.attach_grad()
    with autograd.record():
        total = mixed(a).sum()
    total.backward()
    assert_allclose(np.asarray(a.grad), SLOPES, rtol=1e-6)


def test_graphs_of_second_derivatives_can_be_saved():
    first = nnvm.grad(lambda a: mixed(a).sum())
    check_references(nnvm.grad(lambda a: first(a).sum()), WIDE)


@pytest.mark.parametrize("name", ["gammainc.by_0", "gammainc.by_1_1", "gammainc.by_9", "no.by_1"])
def test_a_malformed_name_is_no_operator(name):
    with pytest.raises(InvalidValueError):
        nnvm.ops.get_operator(f"_ufunc_special.{name}")


@pytest.mark.parametrize("shape", [(0,), (700, 3)])
def test_arrays_of_any_size_broadcast(shape):
    slopes = nnvm.grad(lambda a: mixed(a).sum())(np.resize(WIDE, shape))
    assert_allclose(slopes, np.resize(SLOPES, shape), rtol=1e-6)


def test_third_derivatives_by_shapes():
    curvature = nnvm.grad(nnvm.grad(mixed))
    expected = (curvature(2.0 + 1e-4) - curvature(2.0 - 1e-4)) / 2e-4
    assert_allclose(nnvm.grad(curvature)(2.0), expected, rtol=1e-6)


def test_multigammaln_checks_its_domain():
    with pytest.raises(ValueError, match="not met"):
        nnvm.jit(lambda a: special.multigammaln(a, 3))(np.array([2.0, 1.0]))
