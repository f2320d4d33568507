"""Derivatives on Dask arrays that meet a tie."""

import dask.array as da
import numpy as np
from numpy.testing import assert_allclose

import nnvm


def test_a_tie_that_the_argument_can_undo_gives_nan():
    def loss(rate, t):
        return np.sum(np.where(rate * t == 0, t, np.expm1(rate * t) / rate))

    t, gradient = np.arange(8.0), nnvm.grad(loss)
    chunked = da.from_array(t, chunks=3)
    assert np.isnan(gradient(0.0, chunked).compute())
    assert_allclose(gradient(1.0, chunked).compute(), np.sum(t * np.exp(t) - np.expm1(t)))
