"""Calls in many threads that change one state each count, and nobody sees half a write."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nnvm
from nnvm import autograd, variables
from nnvm import ndarray as nd
from nnvm import symbol as sym

SIZE, ROUNDS = 200_000, 20


def counter(space, *names):
    steps = [sym.assign(w, w + 1) for w in map(sym.Variable, names)]
    return nnvm.compile(sym.Group(steps), space)


def new_space(*names):
    return variables.VariableSpace({name: np.zeros(SIZE) for name in names})


def run_together(*functions):
    def repeat(function):
        return [function() for _ in range(ROUNDS)]

    with ThreadPoolExecutor(len(functions)) as pool:
        return [result for results in pool.map(repeat, functions) for result in results]


def level(array):
    assert array.min() == array.max()
    return array[0]


@pytest.mark.parametrize("compile_", [lambda f: f, lambda f: nnvm.jit(lambda: f())])
def test_each_call_counts(compile_):
    space = new_space("w")
    count = compile_(counter(space, "w"))
    levels = run_together(*[lambda: level(count()[0])] * 16)
    assert sorted(levels) == list(range(1, 16 * ROUNDS + 1))
    assert level(space["w"].array) == 16 * ROUNDS


def test_readers_see_whole_writes(tmp_path):
    space = new_space("w")
    count, copy = counter(space, "w"), nnvm.compile(sym.Variable("w") * 1, space)
    count()

    def saved():
        variables.save(tmp_path / "w.npz", space)
        return np.load(tmp_path / "w.npz")["w"]

    def archived():
        count.save(tmp_path / "m.nnvm")
        return nnvm.load(tmp_path / "m.nnvm").variables["w"].array

    readers = [
        copy,
        nnvm.jit(lambda: space["w"].array * 1),
        lambda: space["w"].clone().array,
        lambda: pickle.loads(pickle.dumps(space))["w"].array,
        saved,
        archived,
    ]
    run_together(count, count, *[lambda read=read: level(read()) for read in readers])
    assert level(copy()) == 2 * ROUNDS + 1


def test_models_that_are_called_in_opposite_orders_do_not_block_each_other():
    space = new_space("a", "b", "c")
    a, b, both = counter(space, "a"), counter(space, "b"), counter(space, "b", "c")
    forwards = nnvm.jit(lambda: b() if a()[0][0] > 0 else ())
    backwards = nnvm.jit(lambda: a() if b()[0][0] > 0 else ())
    run_together(forwards, backwards, a, both, forwards, backwards)
    assert [level(space[name].array) / ROUNDS for name in "abc"] == [5, 5, 1]


def test_a_call_that_fails_lets_the_next_one_in():
    w, index = sym.Variable("w"), sym.Variable("index")
    model = nnvm.compile(sym.assign(w, w + 1)[index], {"w": np.zeros(2)})
    errors = []
    for _ in range(2):  # while planning, and from the plan
        with pytest.raises(IndexError) as caught:
            model(index=np.array([5]))
        errors.append(caught)
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(model, index=np.array([0])).result(60) == len(errors)


def test_gradients_add_up():
    w = nd.array(np.zeros(SIZE))
    w.attach_grad("add")

    def accumulate():
        with autograd.record():
            total = np.sum(w)
        total.backward()

    run_together(*[accumulate] * 8)
    assert level(w.grad.asnumpy()) == 8 * ROUNDS
