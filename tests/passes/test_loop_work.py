"""Loops shed the work that they can, and give the values of the plain Python loop."""

import numpy as np
import pytest

import nnvm
from nnvm.passes.execution import PLANNING


def planned_scan(function, *arguments):
    graph = nnvm.jit(function).graph(*arguments).apply(PLANNING)
    (node,) = [node for node in graph.index.nodes if node.op.name == "_scan"]
    return node


@pytest.mark.parametrize("function", [np.exp, np.sin, np.log, np.sqrt], ids=lambda f: f.__name__)
def test_costly_functions_of_the_rows_leave_the_loop(function):
    def smoothed(xs):
        return nnvm.scan(lambda s, x: (0.5 * s + function(x), None), 0.0, xs)[0]

    xs = np.linspace(1, 2, 40)
    body = planned_scan(smoothed, xs).attrs["body"]
    assert function.__name__ not in {op.name for op in body.index.operators}
    assert smoothed(xs) == pytest.approx(function(xs) @ 0.5 ** np.arange(39, -1, -1))


@pytest.mark.parametrize("length", [16, 17, 23, 100])
@pytest.mark.parametrize("shape", [(), (3,), (1001,)])
def test_cheap_elementwise_steps_are_joined(length, shape):
    def step(rate, state):
        return rate * state[1] * (1 - state[0]), state[0]

    def scanned(rate, *start):
        return nnvm.scan(lambda state, _: (step(rate, state), None), start, None, length=length)[0]

    arguments = list(np.random.default_rng(0).random((3, *shape)))
    assert planned_scan(scanned, *arguments).attrs["length"] <= length // 2
    rate, *state = arguments
    for _ in range(length):
        state = step(rate, state)
    np.testing.assert_array_equal(nnvm.jit(scanned)(*arguments), state)


@pytest.mark.parametrize("stacks_the_new_state", [False, True])
def test_a_small_state_and_its_history_take_one_loop(stacks_the_new_state):
    def step(state, _):
        new = np.stack([state[0] + 0.1 * state[1], state[1] - 0.1 * state[0]])
        return new, new if stacks_the_new_state else state

    def history(start):
        return nnvm.scan(step, start, None, length=20)[1]

    states = [np.array([1.0, 0.0])]
    for _ in range(20):
        states.append(step(states[-1], None)[0])
    np.testing.assert_array_equal(history(states[0]), states[stacks_the_new_state:][:20])
    listing = nnvm.jit(history).explain(states[0]).loops()
    words = [line.split()[0] for line in listing.splitlines() if line.strip()]
    assert (words.count("function"), words.count("for"), words.count("call")) == (1, 1, 0)


@pytest.mark.parametrize(("function", "loops"), [(np.sin, 2), (np.exp, 2), (np.sqrt, 1)])
def test_only_cheap_work_is_taken_apart_into_many_scalars(function, loops):
    def repeated(x):
        return nnvm.while_loop(lambda c: c[0] < c[1], function, x)

    listing = nnvm.jit(repeated).explain(np.ones(8)).loops()
    words = [line.split()[0] for line in listing.splitlines() if line.strip()]
    assert words.count("loop") + words.count("for") == loops
