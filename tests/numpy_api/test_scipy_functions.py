"""SciPy's functions of arrays give SciPy's results, and derivatives that agree with them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, linalg, ndimage, signal
from scipy.spatial import distance
from transform_checks import check_derivatives, check_values, normal
from twins import assert_alike

import nnvm
from nnvm.errors import TraceError

MODES = ("reflect", "mirror", "nearest", "wrap", "constant", "grid-wrap", "grid-mirror")
SIZES = ("full", "same", "valid")
IMAGE, KERNEL, EVEN_KERNEL = (6, 7), (3, 3), (2, 4)


def rising(x):
    return np.cumsum(x * x + 0.1, -1)


def lowest_modes(a, b):
    masses = b + b.T.conj() + 9 * np.eye(3)
    values, vectors = linalg.eigh(a, masses, lower=False, subset_by_index=(0, 1))
    return values, vectors @ vectors.T.conj()


# Each row is a function and the shapes of its arguments.


def eig_without_signs(a):
    """LAPACK may flip a vector between the two points of a finite difference."""
    values, vectors = np.linalg.eig(a)
    return values, vectors**2


CALLS = {
    "cdist": (lambda a, b: distance.cdist(a, b), (4, 3), (5, 3)),
    "cdist of a set with itself": (lambda a: distance.cdist(a, a), (4, 2)),
    "sqeuclidean": (lambda a, b: distance.cdist(a, b, metric="sqeuclidean"), (4, 3), (5, 3)),
    "cityblock": (lambda a: distance.pdist(a, "cityblock"), (4, 3)),
    "square form": (lambda a: distance.squareform(distance.pdist(a)), (5, 2)),
    "condensed form": (lambda a: distance.squareform(distance.cdist(a, a)), (5, 2)),
    "trapezoid": (lambda y, x: integrate.trapezoid(y, x), (2, 5), (5,)),
    "running trapezoid": (lambda y, x: integrate.cumulative_trapezoid(y, x), (2, 5), (5,)),
    "from zero": (lambda y: integrate.cumulative_trapezoid(y, dx=0.5, axis=0, initial=0), (4, 2)),
    "simpson, odd": (lambda y, x: integrate.simpson(y, x=rising(x)), (2, 5), (5,)),
    "simpson, even": (lambda y, x: integrate.simpson(y, x=rising(x)), (2, 6), (2, 6)),
    "simpson, even steps": (lambda y: integrate.simpson(y, dx=0.3, axis=0), (4, 2)),
    "expm": (lambda a: linalg.expm(a), (3, 3)),
    "expm with squarings": (lambda a: linalg.expm(3.0 * a - 3.0 * a.T), (3, 3)),
    "eigvalsh": (lambda a: linalg.eigvalsh(a, lower=False), (3, 3)),
    "eigh": (lambda a: linalg.eigh(a)[0] * np.abs(linalg.eigh(a)[1]), (3, 3)),
    "two matrices": (
        lambda a, b: linalg.eigvalsh(a, b + 9 * np.eye(3) - b * np.eye(3)),
        (3, 3),
        (3, 3),
    ),
    "lowest modes": (lambda a, b: lowest_modes(a, b), (3, 3), (3, 3)),
    "eig": (eig_without_signs, (2, 4, 4)),
    "real eig": (lambda a: np.linalg.eigvals(np.diag([10, 20, 30]) + a), (3, 3)),
    "eigvals": (lambda a: linalg.eigvals(a), (3, 3)),
    "svd": (lambda a: (linalg.svd(a, False)[1], linalg.svd(a, compute_uv=False)), (4, 3)),
    "pinv": (lambda a: linalg.pinv(a), (4, 3)),
    "tridiagonal": (lambda a, b: linalg.solve_banded((1, 1), a, b), (3, 5), (5,)),
    "banded": (lambda a, b: linalg.solve_banded((2, 1), a, b), (4, 5), (5, 2)),
    "one equation": (lambda a, b: linalg.solve_banded((1, 1), a + 1, b), (3, 1), (1,)),
    "lfilter": (lambda b, a, x: signal.lfilter(b, a + 2, x, axis=0), (2,), (3,), (6, 2)),
    "long lfilter": (lambda b, x: signal.lfilter(b, 2.0, x), (5,), (3,)),
    "detrend": (lambda x: (signal.detrend(x, 0), signal.detrend(x, type="constant")), IMAGE),
    "hilbert": (lambda x: (signal.hilbert(x), signal.hilbert(x, 8, axis=0)), IMAGE),
    "long window": (lambda x: ndimage.uniform_filter1d(x, 13, mode="constant", cval=2), IMAGE),
    "circulant": (lambda c: linalg.circulant(c), (4,)),
    "toeplitz": (lambda c, r: (linalg.toeplitz(c), linalg.toeplitz(c, r)), (3,), (4,)),
    "block_diag": (lambda a, b: linalg.block_diag(a, b, 2, a[:, :1]), (2, 3), (2,)),
    "cond": (lambda a: np.linalg.cond(a), (2, 3, 4)),
    "polyfit": (lambda x, y: np.polyfit(x, y, 2), (7,), (7,)),
    "weighted polyfit": (lambda x, y: np.polyfit(x, y, 1, w=x + 4), (7,), (7, 2)),
    "i0": (lambda x: np.i0(x), (5,)),
    "convolve": (lambda x, w: ndimage.convolve(x, w), IMAGE, EVEN_KERNEL),
    "correlate": (lambda x, w: ndimage.correlate(x, w, mode="constant", cval=2), IMAGE, KERNEL),
    "convolve1d": (lambda x, w: ndimage.convolve1d(x, w, 0, mode="wrap"), IMAGE, (4,)),
    "correlate1d": (lambda x, w: ndimage.correlate1d(x, w), IMAGE, (2,)),
    "gaussian": (lambda x: ndimage.gaussian_filter(x, (0.5, 0.7), (1, 0)), IMAGE),
    "gaussian1d": (lambda x: ndimage.gaussian_filter1d(x, 1.0, 0, 2, truncate=2), IMAGE),
    "uniform": (lambda x: ndimage.uniform_filter(x, (2, 3), mode=["wrap", "nearest"]), IMAGE),
    "edges": (lambda x: (ndimage.sobel(x, 0), ndimage.prewitt(x), ndimage.laplace(x)), IMAGE),
    "convolve2d": (lambda x, w: signal.convolve2d(x, w, "same", "symm"), IMAGE, EVEN_KERNEL),
    "fftconvolve": (lambda x, w: signal.fftconvolve(x, w, "same"), IMAGE, EVEN_KERNEL),
}
# A value decides the count of squarings, or whether the results are real.
BRANCHING = ("expm", "expm with squarings", "eig", "real eig")
each_call = pytest.mark.parametrize("name", CALLS)


def call_of(name):
    function, *shapes = CALLS[name]
    return function, [normal(shape, seed=seed) for seed, shape in enumerate(shapes)]


def test_eigenvectors_have_numpys_signs():
    check_values(lambda a: tuple(np.linalg.eig(a)), normal((2, 4, 4)))


@each_call
def test_values_and_derivatives(name):
    function, arrays = call_of(name)
    check_values(function, *arrays)
    check_derivatives(function, *arrays, batches=name not in BRANCHING)


@each_call
@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.uint8, np.complex128])
@pytest.mark.filterwarnings("ignore")
def test_other_dtypes_agree_or_are_refused(name, dtype):
    function, arrays = call_of(name)
    arrays = [normal(x.shape, dtype) if dtype is np.complex128 else abs(3 * x) for x in arrays]
    arrays = [x.astype(dtype) for x in arrays]
    try:
        function(*arrays)
    except (TypeError, ValueError, NotImplementedError) as error:
        with pytest.raises((nnvm.NNVMError, type(error))):
            nnvm.jit(function)(*arrays)
        return
    try:
        check_values(function, *arrays)
    except TraceError as error:
        assert "not supported with these arguments" in str(error)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("shape", [(1, 2), (3, 5)])
def test_borders_of_an_image_that_is_smaller_than_the_filter(mode, shape):
    def filtered(x, w):
        return ndimage.convolve(x, w, mode=mode), ndimage.gaussian_filter(x, 1.5, mode=mode)

    check_values(filtered, normal(shape), normal((4, 5)))


@pytest.mark.parametrize("mode", SIZES)
@pytest.mark.parametrize("shapes", [(IMAGE, EVEN_KERNEL), (KERNEL, IMAGE), ((1, 5), (3, 2))])
def test_sizes_of_convolutions(mode, shapes):
    def convolved(x, w):
        boundaries = ("fill", "wrap", "symm")
        direct = [signal.convolve2d(x, w, mode, boundary, 0.5) for boundary in boundaries]
        direct += [signal.correlate2d(x, w, mode, boundary, 0.5) for boundary in boundaries]
        return signal.fftconvolve(x, w, mode), *direct

    arrays = [normal(shape) for shape in shapes]
    if mode == "valid" and shapes[0] == (1, 5):
        with pytest.raises(ValueError, match="valid"):
            nnvm.jit(convolved)(*arrays)
    else:
        check_values(convolved, *arrays)


@pytest.mark.parametrize("mode", SIZES)
@pytest.mark.parametrize("method", ["auto", "direct", "fft"])
@pytest.mark.parametrize(
    "shapes", [((7,), (4,)), ((4,), (6,)), (IMAGE, EVEN_KERNEL), (KERNEL, IMAGE)]
)
def test_convolutions_of_any_rank(mode, method, shapes):
    def both(x, w):
        return signal.convolve(x, w, mode, method), signal.correlate(x, w, mode, method)

    check_values(both, *[normal(shape, complex) for shape in shapes])
    check_values(both, *[(9 * normal(shape)).astype(int) for shape in shapes])


def test_a_singular_banded_system_is_an_error():
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        nnvm.jit(lambda a: linalg.solve_banded((1, 1), a, a[0]))(np.zeros((3, 4)))


def test_samples_after_the_last_used_one_add_nothing_to_a_filters_gradient():
    def start(a, x):
        return np.sum(np.where(np.arange(len(x)) < 2, signal.lfilter(a, a + 1, x), 0))

    a, x = np.array([1.0, 0.5]), np.array([1.0, 2.0, np.nan])
    assert_allclose(nnvm.grad(start)(a, x), nnvm.grad(start)(a, x[:2]))


@pytest.mark.parametrize("name", ["eig", "banded", "lfilter", "lowest modes"])
def test_derivatives_by_complex_numbers(name):
    function, arrays = call_of(name)
    check_derivatives(function, *[normal(x.shape, complex) for x in arrays])


def test_a_zero_weight_hides_a_nan():
    image = normal(IMAGE)
    image[2, 3] = np.nan
    cross = np.array([[0.0, 1, 0], [1, -4, 1], [0, 1, 0]])
    check_values(lambda x, w: ndimage.convolve(x, w), image, cross)
    check_values(lambda x: (ndimage.convolve(x, np.eye(3)), ndimage.sobel(x)), image)


@pytest.mark.parametrize("scale", [0, 1e-3, 1, 50])
def test_the_exponential_has_the_frechet_derivative(scale):
    a, direction = scale * normal((4, 4)), normal((4, 4), seed=1)
    expected = linalg.expm_frechet(a, direction)
    assert_allclose(nnvm.jvp(lambda a: linalg.expm(a), (a,), (direction,)), expected, rtol=1e-9)


def test_a_large_entry_off_the_diagonal_costs_the_exponential_no_accuracy():
    expected = [[np.e, 1e8 * np.sinh(1)], [0, 1 / np.e]]
    actual = nnvm.jit(lambda a: linalg.expm(a))(np.array([[1, 1e8], [0, -1]]))
    assert_allclose(actual, expected, rtol=1e-13)


def test_rank_and_condition_of_singular_matrices():
    matrices = np.stack([np.ones((3, 3)), np.zeros((3, 3)), np.diag([1, 1e-3, 0])])
    check_values(lambda a: (np.linalg.matrix_rank(a), np.linalg.matrix_rank(a, 0.01)), matrices)
    check_values(lambda a: np.linalg.cond(a), matrices[1:])


def test_a_table_of_distances_is_checked():
    with pytest.raises(ValueError, match="symmetric"):
        nnvm.jit(lambda a: distance.squareform(a))(normal((3, 3)))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: distance.cdist(x, x, "cosine"),
        lambda x: distance.cdist(x, x, w=[1, 2, 3]),
        lambda x: distance.squareform(x, "tovector"),
        lambda x: ndimage.convolve(x, x, origin=1),
        lambda x: ndimage.gaussian_filter(x, 1, radius=1),
        lambda x: ndimage.gaussian_filter(x, 1, axes=0),
        lambda x: ndimage.sobel(x, 0, np.float32),
        lambda x: signal.fftconvolve(x, x, axes=0),
        lambda x: linalg.eigh(x, x, type=2),
        lambda x: linalg.eigvals(x, x),
        lambda x: signal.lfilter(x[0], x[1], x[2], zi=[0, 0]),
        lambda x: np.polyfit(x[0], x[1], 1, cov=True),
        lambda x: np.linalg.cond(x, 1),
        lambda x: np.linalg.matrix_rank(x, hermitian=True),
    ],
)
def test_an_option_that_no_rule_handles_does_what_the_library_does(function):
    x = normal((3, 3))
    x = x @ x.T
    try:
        expected = function(x)
    except ValueError:
        with pytest.raises(ValueError):
            nnvm.jit(function)(x)
    else:
        assert_alike(nnvm.jit(function)(x), expected)


def test_the_error_names_a_function_that_is_not_covered():
    with pytest.raises(TraceError, match=r"scipy\.signal\.savgol_filter is not supported"):
        nnvm.jit(lambda x: signal.savgol_filter(x, 5, 2), strict=True)(normal(9))


def test_eigenvalues_of_a_defective_matrix_have_no_silently_wrong_gradient():
    gradient = nnvm.grad(lambda a: np.sum(linalg.eigvals(a) ** 2).real)
    for defective in ([[1, 1], [0, 1]], [[0, 1], [0, 0]], [[1, 0, 1], [0, 1, 1], [0, 0, 1]]):
        matrix = np.array(defective, float)
        assert_allclose(gradient(matrix), 2 * matrix.T, atol=1e-6)
    for matrix in (np.eye(2), np.array([[1, 1e9], [0, 2]]), np.array([[1, 1], [1e-12, 1]])):
        assert_allclose(gradient(matrix), 2 * matrix.T, rtol=1e-8, atol=1e-6)


@pytest.mark.parametrize("fast", [1e9, 1e20])
@pytest.mark.parametrize("turn", [np.asarray, np.transpose])
def test_the_exponential_of_a_stiff_decay_chain_keeps_the_slow_rate(fast, turn):
    def remaining(slow):
        rates = np.array([[-fast, 0], [fast, -slow]])
        return turn(linalg.expm(turn(rates)))[1]

    expected = np.exp(-0.7) * np.array([fast / (fast - 0.7), 1])
    value, slope = nnvm.jvp(remaining, (0.7,), (1.0,))
    assert_allclose(value, expected, rtol=1e-12)
    assert_allclose(slope, -expected, rtol=1e-8)


def test_the_exponential_of_a_triangular_matrix_has_derivatives_by_its_zeros():
    a, direction = 9 * np.triu(normal((4, 4))), normal((4, 4), seed=1)
    expected = linalg.expm_frechet(a, direction)[1]
    assert_allclose(nnvm.jvp(lambda a: linalg.expm(a), (a,), (direction,))[1], expected, rtol=1e-9)
