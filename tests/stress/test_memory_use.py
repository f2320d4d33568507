"""Allocations that cannot succeed, and memory over a long life.

NNVM_TEST_CALLS=1000000 NNVM_TEST_SHAPES=10000 gives the long version.
"""

import gc
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nnvm

CALLS = int(os.environ.get("NNVM_TEST_CALLS", "30000"))
SHAPES = int(os.environ.get("NNVM_TEST_SHAPES", "300"))


def outer(x):
    return x[:, None] * x


def many_temporaries(x):
    return sum(np.sort(outer(x) + k)[0, 0] * np.sort(outer(x) + k + 1)[1, 1] for k in range(6))


def stacked_steps(x):
    return nnvm.scan(lambda c, _: (c + 1, c), x, length=len(x))[1]


@pytest.mark.parametrize("size", [2**25, 2**29, 2**30 - 1])
@pytest.mark.parametrize(
    "function", [outer, many_temporaries, stacked_steps, lambda x: np.cumsum(outer(x))[-1]]
)
def test_impossible_allocation_is_a_memory_error(function, size):
    """One array is beyond any memory, and several may be beyond what 64 bits can count."""
    fast = nnvm.jit(function)
    with pytest.raises(MemoryError):
        fast(np.broadcast_to(1.0, size))
    assert_array_equal(fast(np.arange(3.0)), function(np.arange(3.0)))


def test_array_that_cannot_be_addressed_is_a_value_error_as_in_numpy():
    for function in (outer, nnvm.jit(outer)):
        with pytest.raises(ValueError, match=r"too (big|large)"):
            function(np.broadcast_to(1.0, 2**31))


def memory_in_use():
    """Python's count of its blocks, and the resident bytes, which include generated code."""
    gc.collect()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return np.array([sys.getallocatedblocks(), pages * os.sysconf("SC_PAGE_SIZE")])


def assert_flat(step, count, cached_blocks=0):
    """One object left by each step is too many, once the caches are full."""
    for number in range(count // 2):
        step(number)
    before = memory_in_use()
    for number in range(count // 2, count):
        step(number)
    blocks, resident_bytes = memory_in_use() - before
    assert blocks < count // 2 + cached_blocks
    assert resident_bytes < 2**22


def loss(parameters, x):
    kept = x[x > parameters["cut"]]
    return np.sum(np.exp(parameters["rate"] * kept) + kept * kept)


on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@on_linux
def test_calls_leave_memory_flat():
    fast, x = nnvm.value_and_grad(loss), np.linspace(0, 1, 100)
    assert_flat(lambda number: fast({"cut": 0.5, "rate": 1 / (number + 1)}, x), CALLS)


@on_linux
def test_failed_calls_leave_memory_flat():
    fast, x = nnvm.jit(lambda x, index: x[index] * 2), np.ones(3)

    def fail(number):
        with pytest.raises(IndexError):
            fast(x, np.array([number + 3]))

    assert_flat(fail, CALLS // 30)


@on_linux
@pytest.mark.filterwarnings("ignore::nnvm.errors.ReplanWarning")
@pytest.mark.parametrize(("period", "cached_blocks"), [(24, 0), (SHAPES, 50_000)])
def test_new_plans_leave_memory_flat(monkeypatch, period, cached_blocks):
    """Each call plans. Shapes that never recur also fill and empty the caches of inferred types."""
    monkeypatch.setattr("nnvm.frontend.plan_cache.MAX_PLANS", 16)
    fast = nnvm.value_and_grad(loss)

    def plan(number):
        fast({"cut": 0.5, "rate": 0.1}, np.ones(number % period + 20))

    assert_flat(plan, SHAPES, cached_blocks)
    assert fast.plan_count >= SHAPES
