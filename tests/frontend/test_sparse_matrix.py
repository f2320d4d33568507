import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse import csr_matrix
from transform_checks import check_derivatives, check_references, check_values, normal

import nnvm
from nnvm.errors import IndexingError, ShapeError, TraceError

DENSE = np.array([[1, 0, 2, 0, 0, 0], [0, 0, 0, 0, 0, 0], [0, 3, 0, 0, 0, 4], [5, 0, 0, 6, 0, 0.0]])
FORMATS = ["csr", "csc", "coo", "bsr", "dia", "lil", "dok"]
X = normal(6)


def make(layout, dense=DENSE, kind="array"):
    options = {"blocksize": (2, 3)} if layout == "bsr" else {}
    return getattr(sparse, f"{layout}_{kind}")(dense, **options)


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("layout", FORMATS)
def test_products_on_either_side(layout, kind):
    a = make(layout, kind=kind)

    def products(x, y):
        found = a @ x, a @ x[:, 0], a.dot(x[:, :1]), a.T @ y, y.T @ a, y[:, 0] @ a, x.T @ a.T
        return found if kind == "array" else (*found, a * x, y.T * a)

    check_values(products, normal((6, 5)), normal((9, 4)).T)


@pytest.mark.parametrize("layout", ["csr", "dia"])
@pytest.mark.parametrize("dtypes", ["ff", "fd", "dD", "FF", "ld", "bb", "Lf", "??"])
def test_dtypes(layout, dtypes):
    a = make(layout, DENSE.astype(dtypes[0]))
    x = (40 * normal(6, np.result_type(dtypes[1], 1.0))).astype(dtypes[1])
    check_values(lambda x: a @ x, x)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia"])
def test_derivatives_by_the_vector_and_by_a_factor(layout):
    a = make(layout, DENSE * (1 + 2j))
    check_derivatives(lambda x, dt: (dt * a) @ x, normal(6, complex), np.array(0.3))


@pytest.mark.parametrize("layout", FORMATS)
def test_sparse_jacobian_is_exact(layout):
    a = make(layout)
    found = nnvm.jacobian(lambda x: a @ x**2, sparse=True)(X)
    assert_allclose(found.toarray(), DENSE * 2 * X)
    assert found.nnz <= a.nnz
    assert_allclose(nnvm.jacobian(lambda y: y @ a, sparse=True)(X[:4]).toarray(), DENSE.T)


def test_sparse_jacobian_follows_a_change_of_structure():
    a = make("csr")
    jacobian = nnvm.jacobian(lambda x: a @ x, sparse=True)
    jacobian(X)
    a.indices[0] = 1
    assert_allclose(jacobian(X).toarray(), a.toarray())


def test_expressions_in_matrices_need_no_plan_for_each_factor():
    a = make("csr")

    def step(x, dt):
        system = (sparse.eye_array(6) - dt * a.T @ a / 2).tocsc()
        return system @ x + x @ -system.conj() * 3

    compiled = nnvm.jit(step)
    for dt in (0.1, 0.2):
        assert_allclose(compiled(X, dt), step(X, dt))
    assert compiled.plan_count == 1
    check_derivatives(step, X, np.array(0.1))


@pytest.mark.parametrize("layout", FORMATS)
def test_a_change_in_place_gives_the_new_answer(layout):
    a = make(layout)
    compiled = nnvm.jit(lambda x: a @ x)
    compiled(X)
    a *= 2
    assert_allclose(compiled(X), 2 * DENSE @ X)
    assert compiled.plan_count == 1
    a = make(layout, DENSE[::-1])
    assert_allclose(compiled(X), DENSE[::-1] @ X)


def test_new_arrays_a_new_shape_and_a_new_dtype_are_seen():
    a = make("csr")
    compiled = nnvm.jit(lambda x: (a @ x, a.shape))
    for change in (
        lambda: None,
        lambda: setattr(a, "data", a.data * 1j),
        lambda: a.resize(3, 6),
        lambda: setattr(a, "indices", a.indices.astype(np.int64)),
    ):
        change()
        product, shape = compiled(X)
        assert_allclose(product, a.toarray() @ X)
        assert shape == a.shape


def test_a_matrix_as_an_argument():
    compiled = nnvm.grad(lambda x, a: np.sum(a @ x))
    for scale in (1, 2):
        assert_allclose(compiled(X, make("csr", scale * DENSE)), scale * DENSE.sum(0))
    batch = normal((3, 6))
    assert_allclose(nnvm.vmap(lambda a, x: a @ x, (None, 0))(make("csc"), batch), batch @ DENSE.T)


def test_matrices_built_inside():
    def function(x):
        second = sparse.diags([1.0, -2, 1], [-1, 0, 1], shape=(3, 3))
        filled = sparse.lil_array((6, 6))
        for i in range(5):
            filled[i, i + 1] = i
        before = x[0] * filled
        filled[0, 0] = 7
        filled *= 2
        imported = csr_matrix((np.ones(2), ([0, 1], [5, 2])), shape=(6, 6))
        assert sparse.issparse(imported) and type(imported) is csr_matrix
        assert isinstance(filled, sparse.sparray) and not isinstance(filled, csr_matrix)
        return sparse.kron(sparse.eye(2), second) @ x + filled @ x + before @ x + imported * x

    check_derivatives(function, X)


def test_other_operations_run_in_scipy_and_follow_changes():
    a = sparse.csc_array(np.diag(np.arange(1.0, 7)) + np.eye(6, k=1))

    def function(x):
        constant = sparse.linalg.spsolve(a, np.ones(6)) + (2 * a)[:, [1]].toarray()[:, 0]
        return (a @ x) / a.diagonal() + constant + sparse.hstack([a, a]).sum(axis=1)

    compiled = nnvm.jit(function)
    for _ in range(2):
        assert_allclose(compiled(X), function(X))
        a.data[0] += 1


def test_products_inside_a_loop():
    a = sparse.csr_array(DENSE.T @ DENSE)

    def evolve(x, dt):
        return nnvm.scan(lambda x, _: (x - (dt * a) @ x, None), x, length=5)[0]

    expected = np.linalg.matrix_power(np.eye(6) - 0.01 * a.toarray(), 5)
    assert_allclose(nnvm.grad(lambda x, dt: evolve(x, dt).sum())(X, 0.01), expected.sum(0))


def test_an_unused_row_adds_nothing_to_a_gradient():
    a = sparse.eye_array(2, format="csr")
    gradient = nnvm.grad(lambda x: np.sum(np.where(x > 0, a @ np.sqrt(x), 0)))
    assert_array_equal(gradient(np.array([4.0, -1])), [0.25, 0])


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (2, 3)])
@pytest.mark.parametrize("layout", ["csr", "coo", "dia"])
def test_matrices_without_values(layout, shape):
    a = make(layout, np.zeros(shape))
    check_values(lambda x: a @ x, np.ones(shape[1]))


@pytest.mark.parametrize("value", [-1, 2**30])
@pytest.mark.parametrize(
    ("layout", "field"),
    [("csr", "indices"), ("csr", "indptr"), ("csc", "indptr"), ("bsr", "indices"), ("coo", "row")],
)
def test_corrupt_indices_are_an_error(layout, field, value):
    a = make(layout)
    compiled = nnvm.jit(lambda x: a @ x)
    compiled(X)
    getattr(a, field)[1] = value
    with pytest.raises(IndexingError, match="sparse matrix"):
        compiled(X)


def test_arrays_of_the_wrong_length_are_an_error():
    a = make("csr")
    a.indptr = a.indptr[:-1]
    with pytest.raises(IndexingError, match="sparse matrix"):
        nnvm.jit(lambda x: a @ x)(X)


def fill_after_building(a, x):
    values = np.zeros(6)
    diagonal = sparse.csr_array((values, np.arange(6), np.arange(7)))
    values[:] = x
    return diagonal @ x


def scale_under_a_transpose(a, x):
    doubled = 2 * a
    view = doubled.T
    doubled *= 2
    return x @ view


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda a, x: x @ a, ShapeError),
        (fill_after_building, TraceError),
        (scale_under_a_transpose, TraceError),
        (lambda a, x: a * x, TraceError),
        (lambda a, x: a.multiply(x), TraceError),
        (lambda a, x: sparse.diags(x) @ x, TraceError),
        (lambda a, x: (x[0] * a).toarray(), TraceError),
        (lambda a, x: a.setdiag(1), TraceError),
        (lambda a, x: a.T.data.fill(0), TraceError),
    ],
)
def test_refusals(function, error):
    a = make("coo")
    with pytest.raises(error):
        nnvm.jit(function, strict=True)(a, X)
    assert_array_equal(a.toarray(), DENSE)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr"])
def test_references_that_fold_constants_and_find_nans_agree(layout):
    check_references(lambda x: make(layout) @ x, normal((6, 2)))
