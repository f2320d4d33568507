"""Ctrl-C is seen however the work is spread over nested loops and branches."""

import time

import numpy as np
import pytest
from interrupts import interrupt_after, needs_timers
from loop_checks import compiled, interpreted
from thread_counts import threads

import nnvm

pytestmark = needs_timers


def repeat(step, count):
    return lambda x: nnvm.scan(lambda c, _: (step(c), None), x, length=count)[0]


def forever(step):
    return lambda x: nnvm.while_loop(lambda c: np.max(c) < 2, step, x)


def never(x):
    return nnvm.while_loop(lambda c: np.max(c) > 2, np.cos, x)


def branch(if_true, if_false):
    return lambda x: nnvm.cond(np.max(x) < 2, if_true, if_false, x)


RUNS = {
    "short scans": (repeat(repeat(repeat(repeat(np.cos, 999), 999), 999), 999), ()),
    "a loop that does nothing": (forever(lambda c: c), ()),
    "loops of no rounds": (repeat(never, 10**14), ()),
    "a loop in a branch": (repeat(branch(forever(np.cos), np.cos), 2), ()),
    "a branch that skips a loop": (forever(branch(np.cos, forever(np.cos))), (3,)),
    "a loop in a test": (
        lambda x: nnvm.while_loop(lambda c: forever(np.cos)(c) < 2, np.cos, x),
        (),
    ),
    "kernels": (forever(lambda c: np.tan(c / 2)), (50,)),
    "sorts": (forever(np.sort), (5000,)),
    "products": (forever(lambda c: np.cos(c @ c)), (200, 200)),
    "shared work": (forever(repeat(np.cos, 3)), (400_000,)),
}


@pytest.mark.parametrize("make", [compiled, interpreted])
@pytest.mark.parametrize("name", RUNS)
def test_endless_work_stops(name, make):
    function, shape = RUNS[name]
    start = time.thread_time()
    with threads(3), pytest.raises(KeyboardInterrupt), interrupt_after(0.1):
        make(function)(np.ones(shape))
    assert time.thread_time() - start < 5
