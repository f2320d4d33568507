"""What cannot be done chunk by chunk is refused at the call, with its line."""

import dask.array as da
import numpy as np
import pytest

import nnvm
from nnvm import ndarray as nd
from nnvm.errors import DTypeError, SplitError, TraceError

X = da.ones((12, 4), chunks=(3, 2))


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (lambda x: np.add.accumulate(x, axis=0), "_accumulate"),
        (lambda x: x.ravel() * 2, "reshape"),
        (lambda x: x[:, 0].reshape(1, 12)[0][[1, 5]], "_take"),
        (lambda x: nnvm.scan(lambda c, row: (c + row, None), x[0], x)[0], "_scan"),
        (lambda x: x.astype("f2").T @ x.astype("f2"), "matmul"),
    ],
)
def test_an_operation_that_needs_a_whole_axis_is_named(function, name):
    with pytest.raises(SplitError, match=rf"(?s)^{name}: .*rechunk.*lambda x"):
        nnvm.jit(function)(X)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.add.accumulate(np.ones_like(x)) * x,
        lambda x: x * float(np.ones_like(x).sum().tolist() > 0),
        lambda x: x.reshape(-1, 2)[:, [1, 0]],
        lambda x: sum(x[start : start + 10**6] for start in range(0, len(x), 10**6)),
    ],
)
def test_large_data_is_never_gathered(function):
    with pytest.raises((SplitError, TraceError), match="Dask"):
        nnvm.jit(function)(da.ones(10**8, chunks=10**6))


def test_unknown_chunk_sizes_are_refused():
    with pytest.raises(SplitError, match="compute_chunk_sizes"):
        nnvm.jit(np.sin)(X[X[:, 0] > 0])


def test_writes_to_arguments_are_refused():
    def write(target, x):
        target[0] = x.sum()

    for target in (X, np.ones(3)):
        with pytest.raises(TraceError, match=r"(?s)lazy.*\.copy\(\).*target\[0\] = "):
            nnvm.jit(write)(target, X)


@pytest.mark.parametrize(
    "function", [lambda x: x if x.sum() > 0 else -x, lambda x: x[x > 0], lambda x: int(x[0, 0])]
)
def test_dask_data_cannot_decide_what_follows(function):
    with pytest.raises(TraceError, match=r"(?s)not known until it is computed.*lambda x"):
        nnvm.jit(function)(X)


def test_a_captured_dask_array_is_refused():
    with pytest.raises(DTypeError, match="pass it as an argument"):
        nnvm.jit(lambda w: w * X, strict=True)(2.0)


def test_eager_arrays_do_not_mix_with_dask_arrays():
    with pytest.raises(TraceError, match="cannot take a Dask array"):
        nnvm.jit(np.multiply)(nd.array([2.0]), X)


def test_masked_chunks_are_refused():
    compiled = nnvm.jit(np.sum)
    masked = da.ma.masked_greater(X, 0)
    with pytest.raises(DTypeError, match="MaskedArray"):
        compiled(masked)
    compiled(X)
    with pytest.raises(DTypeError, match="MaskedArray"):
        compiled(masked).compute()


@pytest.mark.parametrize("change", [lambda block: block[1:], lambda block: block.astype("f4")])
def test_a_chunk_that_is_not_as_declared_is_an_error(change):
    with pytest.raises(SplitError, match="declares float64"):
        nnvm.jit(np.sum)(X.map_blocks(change, meta=np.empty((0, 0)))).compute()


def test_inspection_needs_arrays_in_memory():
    compiled = nnvm.jit(np.sin)
    for inspect in (compiled.graph, compiled.explain):
        with pytest.raises(TraceError, match="blocks"):
            inspect(X)
    with nnvm.debug_nans(), pytest.raises(SplitError, match="blocks"):
        compiled(X)


def test_vjp_is_refused_with_a_remedy_that_works():
    with pytest.raises(SplitError, match="call vjp and its function inside"):
        nnvm.vjp(np.sin, X)
    (pulled,) = nnvm.jit(lambda x: nnvm.vjp(np.sin, x)[1](2 * x))(X)
    np.testing.assert_allclose(pulled.compute(), np.full(X.shape, 2 * np.cos(1)))
