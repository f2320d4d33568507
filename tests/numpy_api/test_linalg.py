import itertools

import numpy as np
import pytest
import scipy.linalg
from numpy import linalg
from numpy.testing import assert_allclose
from transform_checks import check_derivatives, check_references, check_values, normal

import nnvm
from nnvm.errors import GradientError, InvalidValueError, NaNError, NNVMError

SQUARE, STACK, TALL, WIDE = (3, 3), (2, 3, 3), (4, 2), (2, 4)


def matrix(shape, dtype=float, seed=0):
    """Not symmetric, and either triangle defines a positive definite matrix."""
    values = normal(shape, dtype if np.dtype(dtype).kind == "c" else float, seed)
    return (values + 6 * np.eye(*shape[-2:]) if len(shape) > 1 else values).astype(dtype)


def singular_projectors(a):
    u, s, vh = linalg.svd(a, full_matrices=False)
    return (u * np.sin(s)) @ vh, np.abs(u)


def cho_solve(lower):
    return lambda a, b: scipy.linalg.cho_solve(scipy.linalg.cho_factor(a, lower), b)


def scipy_solve(**options):
    return lambda a, b: scipy.linalg.solve(a, b, **options)


CASES = {
    "solve": (linalg.solve, STACK, (3, 2)),
    "solve for a vector": (linalg.solve, SQUARE, (3,)),
    "solve for a stack": (linalg.solve, SQUARE, (2, 3, 1)),
    "inv": (linalg.inv, STACK),
    "det": (linalg.det, STACK),
    "large det": (lambda a: linalg.det(a / 6), (9, 9)),
    "slogdet": (linalg.slogdet, STACK),
    "cholesky": (linalg.cholesky, STACK),
    "upper cholesky": (lambda a: linalg.cholesky(a, upper=True), SQUARE),
    "eigh": (linalg.eigh, STACK),
    "upper eigh": (lambda a: linalg.eigh(a, "U"), SQUARE),
    "eigvalsh": (lambda a: linalg.eigvalsh(a, UPLO="U"), STACK),
    "svdvals": (linalg.svdvals, (2, *WIDE)),
    "tall svd": (singular_projectors, TALL),
    "wide svd": (singular_projectors, WIDE),
    "tall qr": (linalg.qr, (2, *TALL)),
    "wide qr": (linalg.qr, WIDE),
    "pinv": (linalg.pinv, WIDE),
    "pinv of low rank": (lambda a, b: linalg.pinv(a @ b, 1e-13), TALL, (2, 3)),
    "truncated pinv": (lambda a: linalg.pinv(a * np.arange(1, 4) ** 2, 0.2), SQUARE),
    "lstsq": (lambda a, b: linalg.lstsq(a, b)[0], TALL, (4,)),
    **{
        f"truncated lstsq {shape}": (
            lambda a, b: linalg.lstsq(a * np.arange(1, a.shape[1] + 1) ** 3, b, 0.2)[::3],
            shape,
            (shape[0], 2),
        )
        for shape in (TALL, SQUARE, WIDE)
    },
    "matrix_power": (lambda a: linalg.matrix_power(a / 6, -5), STACK),
    "multi_dot": (lambda *chain: linalg.multi_dot(chain), (4,), TALL, WIDE, TALL),
    "norms": (lambda a: tuple(linalg.norm(a, n) for n in (None, 2, "nuc", 1)), TALL),
    "cho_solve": (cho_solve(False), SQUARE, (3,)),
    "solve_triangular": (scipy.linalg.solve_triangular, SQUARE, (3, 2)),
    "unit triangle": (
        lambda a, b: scipy.linalg.solve_triangular(a, b, "C", True, True),
        *(SQUARE, (3,)),
    ),
}
VALUES_ONLY = {
    "full svd": (linalg.svd, TALL),
    "svd without vectors": (lambda a: linalg.svd(a, compute_uv=False), TALL),
    "complete qr": (lambda a: linalg.qr(a, "complete"), TALL),
    "r alone": (lambda a: linalg.qr(a, "r"), TALL),
    "tall lstsq": (linalg.lstsq, TALL, (4, 3)),
    "wide lstsq": (linalg.lstsq, WIDE, (2,)),
    "powers": (lambda a: tuple(linalg.matrix_power(a, n) for n in (0, 1, 2, 3)), STACK),
    "multi_dot of vectors": (lambda *chain: linalg.multi_dot(chain), (4,), TALL, (2,)),
    "scipy inv": (scipy.linalg.inv, SQUARE),
    "scipy det": (scipy.linalg.det, SQUARE),
    "scipy cholesky": (scipy.linalg.cholesky, SQUARE),
    # SciPy promises nothing about the other triangle, and its versions differ.
    "cho_factor": (lambda a: np.tril(scipy.linalg.cho_factor(a, lower=True)[0]), SQUARE),
    "lower cho_solve": (cho_solve(True), SQUARE, (3, 2)),
    **{
        f"scipy solve {kind} {lower}": (scipy_solve(assume_a=kind, lower=lower), SQUARE, (3,))
        for kind, lower in [("gen", False), ("sym", True), ("her", False), ("pos", True)]
    },
}


def operands(shapes, dtype):
    return [matrix(shape, dtype, seed) for seed, shape in enumerate(shapes)]


@pytest.mark.parametrize("name", CASES | VALUES_ONLY)
def test_values_and_dtypes(name):
    function, *shapes = (CASES | VALUES_ONLY)[name]
    # Single precision would raise the rank of a product. SciPy's det uses it, and returns a double.
    for dtype in "dD" if name in ("pinv of low rank", "scipy det") else "fDl":
        check_values(function, *operands(shapes, dtype))


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("name", CASES)
def test_derivatives(name, dtype):
    function, *shapes = CASES[name]
    check_derivatives(function, *operands(shapes, dtype))


def test_real_singular_vectors_follow_finite_differences():
    check_derivatives(linalg.svd, matrix(SQUARE))


def test_arbitrary_vectors_have_no_derivative():
    with pytest.raises(GradientError, match="full_matrices=False"):
        nnvm.grad(lambda a: linalg.svd(a).U.sum())(matrix(TALL))
    gradient = nnvm.grad(lambda a: linalg.svd(a).S.sum())(matrix(TALL))
    assert_allclose(gradient, scipy.linalg.polar(matrix(TALL))[0])


@pytest.mark.parametrize("dtype", "fDl")
def test_norms_of_every_order(dtype):
    def norms(x):
        found = [linalg.norm(x), linalg.norm(x, keepdims=True), linalg.vector_norm(x, ord=3)]
        for order in (None, 0, 1, 2, -1.5, np.inf, -np.inf):
            found.append(linalg.norm(x + 20, order, axis=1, keepdims=order == 1))
        for order in ("fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf):
            found.append(linalg.norm(x, order, axis=(2, 0), keepdims=order == 1))
        return *found, linalg.matrix_norm(x), linalg.vector_norm(x, axis=(0, 2), keepdims=True)

    check_values(norms, matrix((2, 3, 4), dtype))


@pytest.mark.parametrize("shape", [(0, 0), (0, 2, 2), (1, 1)])
def test_empty_and_unit_matrices(shape):
    def everything(a):
        found = linalg.solve(a, a), linalg.inv(a), linalg.det(a), linalg.cholesky(a)
        return *found, *linalg.slogdet(a), *linalg.eigh(a), linalg.pinv(a), linalg.norm(a)

    check_values(everything, matrix(shape))


@pytest.mark.parametrize("dtype", "dD")
@pytest.mark.parametrize(("lower", "trans"), list(itertools.product([False, True], "NT")))
def test_substitution_over_several_bands_reads_one_triangle(lower, trans, dtype):
    a = np.where(np.tri(37, k=-lower, dtype=bool) == lower, matrix((37, 37), dtype), np.nan)
    np.fill_diagonal(a, 9)

    def solve(a, b):
        return scipy.linalg.solve_triangular(a, b, trans, lower, check_finite=False)

    check_values(solve, a, normal(37))
    check_values(solve, a[::-1, ::-1].T, normal((5, 37)).T)


@pytest.mark.parametrize("rank", [0, 1, 2, 3])
def test_determinant_has_derivatives_at_any_rank(rank):
    a = np.array([[1.0, 2, 3], [0, 1, 4], [5, 6, 0]]) * (np.arange(3) < rank)
    signs = np.cross(np.eye(3)[:, None], np.eye(3))
    expected = np.einsum("ijk,lmn,kn->iljm", signs, signs, a)
    assert_allclose(nnvm.hessian(linalg.det)(a), expected, atol=1e-13)
    assert_allclose(nnvm.grad(linalg.det)(a), np.einsum("iljm,jm", expected, a) / 2, atol=1e-13)


def test_gradients_where_eigenvalues_or_singular_values_tie():
    assert_allclose(nnvm.grad(lambda a: linalg.eigvalsh(a).sum())(np.eye(3)), np.eye(3))
    assert_allclose(nnvm.grad(lambda a: linalg.pinv(a).sum())(np.eye(3)), -np.ones((3, 3)))


def test_lstsq_fits_an_ill_conditioned_system_as_closely_as_numpy():
    a = np.vander(np.linspace(0, 1, 50), 12)
    b = a @ normal(12)
    assert np.abs(a @ nnvm.jit(lambda a, b: linalg.lstsq(a, b)[0])(a, b) - b).max() < 1e-13


FAILING = [
    linalg.inv,
    linalg.cholesky,
    lambda a: linalg.solve(a, a),
    lambda a: scipy.linalg.solve_triangular(a, a),
]


@pytest.mark.parametrize("function", FAILING)
def test_a_singular_matrix_raises_on_the_call_that_has_it(function):
    def looped(stack):
        return nnvm.scan(lambda _, a: (None, function(a)), None, stack)[1]

    for compiled in (nnvm.jit(looped), nnvm.vmap(function)):
        good = matrix(STACK)
        assert_allclose(compiled(good), [function(a) for a in good], atol=1e-14)
        with pytest.raises(linalg.LinAlgError) as error:
            compiled(good * [[[0]], [[1]]])
        assert isinstance(error.value, NNVMError)
        assert_allclose(compiled(good)[1], function(good[1]), atol=1e-14)


@pytest.mark.parametrize("function", FAILING)
def test_the_function_can_catch_a_failure(function):
    def succeeds(a):
        try:
            function(a)
        except linalg.LinAlgError:
            return False
        return True

    compiled = nnvm.jit(succeeds)
    assert [compiled(scale * np.eye(2)) for scale in (1, 0, 2, 0)] == [True, False, True, False]
    assert compiled.plan_count == 2


def test_nan_passes_through_numpy_and_is_refused_by_scipy():
    a = np.array([[1, np.nan], [0, 1]])
    check_values(linalg.inv, a)
    with pytest.raises(InvalidValueError, match="check_finite"):
        nnvm.jit(scipy.linalg.inv)(a)


@pytest.mark.parametrize("shape", [(3,), (2, 3)])
def test_a_matrix_must_be_square(shape):
    with pytest.raises(linalg.LinAlgError):
        nnvm.jit(linalg.inv)(np.ones(shape))


def test_an_unused_matrix_adds_nothing_to_a_gradient():
    def loss(stack):
        sign, logarithm = linalg.slogdet(stack)
        return np.sum(np.where(sign > 0, logarithm, 0))

    stack = np.stack([2 * np.eye(2), np.zeros((2, 2))])
    assert_allclose(nnvm.grad(loss)(stack), stack / 4)


def test_jacobian_by_the_right_hand_side_is_the_inverse():
    a = matrix(STACK)
    assert_allclose(nnvm.jacobian(linalg.solve, 1)(a, normal(3)), linalg.inv(a))


def test_gradient_through_a_loop_of_determinants():
    def total(stack):
        return nnvm.scan(lambda total, a: (total + linalg.det(a), None), 0.0, stack)[0]

    stack = np.array([[[1.0, 2], [2, 4]], [[1, 2], [3, 4]]])
    assert_allclose(nnvm.grad(total)(stack), [[[4, -2], [-2, 1]], [[4, -3], [-2, 1]]])


@pytest.mark.parametrize("name", CASES)
def test_references_that_fold_constants_and_find_nans_agree(name):
    function, *shapes = CASES[name]
    check_references(function, *operands(shapes, complex))


def test_debug_nans_looks_through_the_gradient_of_a_determinant():
    with nnvm.debug_nans(), pytest.raises(NaNError, match="sqrt"):
        nnvm.jit(lambda a: np.sqrt(nnvm.grad(linalg.det)(a)))(np.ones((2, 2)))


def test_scipys_norm_of_a_vector_does_not_overflow():
    for x in (np.array([3e200, 4e200]), np.zeros(2), np.array([3, 4]), matrix(TALL)):
        check_values(scipy.linalg.norm, x)
    assert_allclose(nnvm.grad(scipy.linalg.norm)(np.array([3.0, 4])), [0.6, 0.8])
