"""Ctrl-C stops work that would take minutes or years, and leaves everything usable."""

import time

import numpy as np
import pytest
from interrupts import interrupt_after, needs_timers
from numpy.testing import assert_allclose
from scipy import sparse, special
from scipy.signal import lfilter
from thread_counts import threads

import nnvm

pytestmark = needs_timers

# In processor time, so that a busy machine cannot fail the test. The work takes far longer.
GRACE_SECONDS = 5
CROWDED = sparse.csr_array(np.ones((2000, 2000), np.float32))


def filled(*shape):
    return np.broadcast_to(1.0, shape)


def shuffled_rows(count, *shape):
    return np.broadcast_to(np.random.default_rng(0).random(shape, np.float32), (count, *shape))


def spin(x):
    return nnvm.while_loop(lambda c: np.sum(c) < np.inf, np.cos, x)


def long_scan(x):
    return nnvm.scan(lambda c, _: (np.cos(c), None), x, length=10**13)[0]


def pairs(x):
    return np.sum(np.sin(x[:, None] - x))


def all_products(x):
    return x[:, None] @ x.reshape(len(x), -1, x.shape[1])


LONG_RUNS = {
    "while_loop of numbers": (spin, lambda: 1.0),
    "while_loop of arrays": (spin, lambda: np.ones(200_000)),
    "scan of numbers": (long_scan, lambda: 1.0),
    "scan of arrays": (long_scan, lambda: np.ones(5000)),
    "fused loop": (pairs, lambda: np.ones(10**6)),
    "slow ufunc": (lambda x: np.sum(special.stdtrit(x[:, None], x / 3)), lambda: np.ones(10**5)),
    "own product": (all_products, lambda: np.zeros((120, 100, 12_000))),
    "BLAS product": (lambda x: x @ x, lambda: np.ones((8000, 8000), np.complex64)),
    "integer product": (lambda x: x @ x, lambda: np.ones((5000, 5000), np.int8)),
    "convolution": (lambda x: np.convolve(x, x), lambda: np.ones(10**6)),
    "correlation": (lambda x: np.correlate(x, x[: 10**6]), lambda: np.ones(2 * 10**6, int)),
    "recursive filter": (lambda x: lfilter(x, x, x), lambda: np.ones(300_000)),
    "moving average": (lambda x: lfilter(x, [1.0], x), lambda: np.ones(10**6)),
    "stack of sorts": (lambda x: np.argsort(x, stable=True), lambda: shuffled_rows(2000, 100_000)),
    "stack of QR": (lambda x: np.linalg.qr(x)[1][:, 0], lambda: shuffled_rows(600, 400, 400)),
    "sparse product": (lambda x: CROWDED @ x, lambda: np.ones((2000, 30_000), np.float32)),
    "stack of factorisations": (np.linalg.det, lambda: filled(10**6, 200, 200)),
}


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("name", LONG_RUNS)
def test_long_run_stops(name, count):
    function, argument = LONG_RUNS[name]
    x, start = argument(), time.thread_time()
    with threads(count):
        with pytest.raises(KeyboardInterrupt), interrupt_after(0.2):
            nnvm.jit(function)(x)
        assert time.thread_time() - start < GRACE_SECONDS
        y = np.linspace(0, 1, 700)
        assert_allclose(nnvm.jit(pairs)(y), pairs(y), atol=1e-8)


def test_interrupted_plan_runs_again():
    def count_up(limit):
        return nnvm.while_loop(lambda c: c < limit, lambda c: c + 1, 0.0)

    fast = nnvm.jit(count_up)
    assert fast(3.0) == 3
    with pytest.raises(KeyboardInterrupt), interrupt_after(0.05):
        fast(np.inf)
    assert fast(5.0) == 5
    assert fast.plan_count == 1


# Python drops an interrupt that lands in a callback of the collector, such as that of Hypothesis.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_interrupt_while_tracing_or_planning_leaves_the_function_usable():
    def chain(x):
        for _ in range(150):
            x = np.sin(x) + x[::-1]
        return np.sum(x)

    fast, interrupts = nnvm.value_and_grad(chain), 0
    for size in range(2, 12):
        x = np.zeros(size)
        try:
            with interrupt_after(size / 1000):
                fast(x)
        except KeyboardInterrupt:
            interrupts += 1
        value, gradient = fast(x)
        assert value == 0
        assert_allclose(gradient, np.full(size, 2.0**150))
    assert interrupts
