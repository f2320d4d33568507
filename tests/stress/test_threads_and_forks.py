"""Threads that plan at the same time, and processes that fork while they do."""

import multiprocessing
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from checkout import output_of
from numpy.testing import assert_allclose
from thread_counts import threads

import nnvm
from nnvm.ops import OPERATORS


@pytest.fixture
def frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def energy(x):
    total, _ = nnvm.scan(lambda c, item: (c + item**2, None), 0.0, x)
    return total + np.sum(np.sin(x))


def check_energy(fast, size):
    x = np.linspace(0, 1, size)
    value, gradient = fast(x)
    assert_allclose(value, np.sum(x**2 + np.sin(x)))
    assert_allclose(gradient, 2 * x + np.cos(x))


@pytest.mark.filterwarnings("ignore::nnvm.errors.ReplanWarning")
def test_eight_threads_plan_and_evict_new_shapes(frequent_switches, monkeypatch):
    monkeypatch.setattr("nnvm.frontend.plan_cache.MAX_PLANS", 4)
    fast = nnvm.value_and_grad(energy)

    def work(seed):
        for size in np.random.default_rng(seed).choice([*range(2, 12), 60_000, 70_000], 12):
            check_energy(fast, size)

    with threads(3), ThreadPoolExecutor(8) as callers:
        list(callers.map(work, range(8)))
    assert fast.plan_count >= 12


FIRST_USES = """
import sys, threading
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from scipy import special
import nnvm

x, start = np.array([[-1.0, 2.0]]), threading.Barrier(8)
uses = [
    lambda: nnvm.nn.relu(x),
    lambda: nnvm.compile(nnvm.symbol.relu(nnvm.symbol.Variable("x")))(x=x),
    lambda: np.maximum(nnvm.ndarray.array(x), 0),
    lambda: nnvm.jit(lambda x: 4 * special.expit(0 * x) * (x > 0))(x),
]

def first_use(number):
    start.wait()
    return np.asarray(uses[number % 4]()).tolist()

sys.setswitchinterval(1e-5)
with ThreadPoolExecutor(8) as callers:
    print(list(callers.map(first_use, range(8))))
"""


def test_threads_may_race_to_load_parts_of_the_package():
    assert output_of("-c", FIRST_USES) == str([[[0.0, 2.0]]] * 8)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.filterwarnings("ignore::nnvm.errors.ReplanWarning")
def test_fork_while_other_threads_plan_and_run():
    fast, stop = nnvm.value_and_grad(energy), threading.Event()

    def keep_busy(size, step):
        while not stop.is_set():
            check_energy(fast, size)
            size += step

    check_energy(fast, 200_000)
    with threads(3), ThreadPoolExecutor(2) as callers:
        busy = [callers.submit(keep_busy, 200_000, 0), callers.submit(keep_busy, 5, 1)]
        try:
            for size in range(200_000, 200_006):
                child = multiprocessing.get_context("fork").Process(
                    target=lambda size=size: check_and_leave(fast, size)
                )
                child.start()
                child.join(60)
                child.kill()
                assert child.exitcode == 0
        finally:
            stop.set()
    for future in busy:
        future.result()


def check_and_leave(fast, size):
    check_energy(fast, size)
    os._exit(0)  # or Python would try to join the threads of the parent's executor


@mock.patch.dict(OPERATORS)
def test_exception_in_an_operator_reaches_only_its_caller():
    def checked_root(x):
        if x.min() < 0:
            raise LookupError(f"{x.min()} has no root")
        return np.sqrt(x)

    root = nnvm.register_op("checked_root", checked_root, shape_rule=lambda x: (x.shape, x.dtype))
    fast = nnvm.jit(lambda x: nnvm.scan(lambda c, row: (c + root(row + 0), None), x[0] * 0, x)[0])

    def attempt(value):
        try:
            return fast(np.full((3, 100_000), value))[-1]
        except LookupError as error:
            return str(error)

    with threads(3), ThreadPoolExecutor(4) as callers:
        results = list(callers.map(attempt, [4.0, -1.0, 9.0, -2.0] * 2))
    assert results == [6, "-1.0 has no root", 9, "-2.0 has no root"] * 2
