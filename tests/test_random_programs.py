import contextlib
import functools
import os

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from random_programs import SMOOTH_BINARY, SMOOTH_UNARY, random_program

import nnvm

EXAMPLES = int(os.environ.get("NNVM_TEST_PROGRAMS", "150"))
randoms = st.randoms(use_true_random=True)
sizes = pytest.mark.parametrize("large", [False, True], ids=["small", "large"])


@contextlib.contextmanager
def allowing_doubt():
    """A write that NumPy may or may not carry through a reshape is refused."""
    try:
        yield
    except nnvm.errors.TraceError as error:
        if "may or may not share" not in str(error):
            raise


def check_values(program, tolerance):
    fast, after = nnvm.jit(program.function, strict=True), program.arguments
    with np.errstate(all="ignore"):
        expected = [*program.function(*after), *after]
    for _ in ("traced", "replayed"):
        arguments = program.arguments
        for got, want in zip([*fast(*arguments), *arguments], expected, strict=True):
            assert (got.shape, got.dtype.name) == (want.shape, want.dtype.name), program
            np.testing.assert_allclose(got, want, tolerance, tolerance, err_msg=repr(program))
    assert fast.plan_count == 1


def check_gradient(program, function):
    numbers = tuple(range(len(program.arguments)))
    value, gradients = nnvm.value_and_grad(function, numbers)(*program.arguments)
    np.testing.assert_allclose(value, function(*program.arguments), 1e-9, 1e-9)
    rng = np.random.default_rng(0)
    for number, (x, gradient) in enumerate(zip(program.arguments, gradients, strict=True)):
        assert gradient.shape == x.shape
        step = 1e-7 * rng.uniform(-1, 1, x.shape) * (np.abs(x) > 1e-6)
        moved = program.arguments, program.arguments
        moved[0][number] += step
        moved[1][number] -= step
        slope = (function(*moved[0]) - function(*moved[1])) / 2
        terms = gradient * step
        allowed = 1e-4 * np.linalg.norm(terms.ravel()) + 1e-12 * max(abs(value), 10)
        assert abs(terms.sum() - slope) <= allowed, program


@sizes
@settings(max_examples=EXAMPLES)
@given(randoms)
def test_whole_number_programs_give_numpys_bits(large, random):
    check_values(random_program(random, exact=True, large=large), 0)


@sizes
@settings(max_examples=EXAMPLES)
@given(randoms)
def test_smooth_programs_agree_with_numpy(large, random):
    check_values(random_program(random, exact=False, large=large), 1e-9)


@sizes
@settings(max_examples=EXAMPLES)
@given(randoms)
def test_gradients_agree_with_differences(large, random):
    program = random_program(random, exact=False, large=large, scalar=True)
    check_gradient(program, program.function)


@settings(max_examples=EXAMPLES // 2)
@given(randoms)
def test_second_derivatives_agree_with_differences(random):
    program = random_program(random, exact=False, scalar=True)
    gradient = nnvm.grad(program.function)
    check_gradient(program, lambda *arguments: np.sum(np.sin(gradient(*arguments) / 10)))


@sizes
@settings(max_examples=EXAMPLES)
@given(randoms)
def test_writes_reach_every_view_and_argument(large, random):
    with allowing_doubt():
        check_values(random_program(random, exact=True, large=large, writes=True), 0)


@settings(max_examples=EXAMPLES)
@given(randoms)
def test_gradients_go_through_writes(random):
    program = random_program(random, exact=False, scalar=True, writes=True)
    # A write could move an argument across the threshold of a mask.
    assume("a0 > 0" not in program.source)
    with allowing_doubt():
        check_gradient(program, program.function)


def check_forward_mode(program):
    function, arguments = program.function, tuple(program.arguments)
    directions = tuple(np.cos(x) for x in arguments)
    gradients = nnvm.grad(function, range(len(arguments)))(*arguments)
    expected = sum(np.sum(g * d) for g, d in zip(gradients, directions, strict=True))
    np.testing.assert_allclose(nnvm.jvp(function, arguments, directions)[1], expected, 1e-9, 1e-9)


def check_batches(program):
    function = nnvm.value_and_grad(program.function)
    first, *rest = program.arguments
    batch = np.stack([first, first / 2, first / 3])
    mapped = nnvm.vmap(function, (0, *[None] * len(rest)))(batch, *rest)
    singles = zip(*[function(member, *rest) for member in batch], strict=True)
    for got, want in zip(mapped, singles, strict=True):
        np.testing.assert_allclose(got, want, 1e-9, 1e-9)


def check_jacobians(program):
    function = nnvm.jit(program.function)
    gradient = nnvm.grad(lambda *arguments: np.sum(np.sin(function(*arguments)[0])))
    dense = nnvm.jacobian(function)(*program.arguments)[0]
    sparse = nnvm.jacobian(function, sparse=True)(*program.arguments)[0]
    np.testing.assert_allclose(sparse.toarray().reshape(dense.shape), dense, 1e-9, 1e-9)
    weights = np.cos(function(*program.arguments)[0])
    expected = np.tensordot(weights, dense, np.ndim(weights))
    np.testing.assert_allclose(gradient(*program.arguments), expected, 1e-9, 1e-9)


@settings(max_examples=EXAMPLES // 2)
@given(randoms)
def test_forward_mode_agrees_with_reverse_mode(random):
    check_forward_mode(random_program(random, exact=False, scalar=True))


@settings(max_examples=EXAMPLES // 2)
@given(randoms)
def test_a_batch_agrees_with_its_members(random):
    program = random_program(random, exact=False, scalar=True)
    assume("[a0 > 0]" not in program.source)
    check_batches(program)


@settings(max_examples=EXAMPLES // 2)
@given(randoms)
def test_dense_and_sparse_jacobians_agree_with_gradients(random):
    check_jacobians(random_program(random, exact=False))


def python_scan(step, carry, rows, length):
    stacked = []
    for number in range(length):
        carry, y = step(carry, None if rows is None else rows[number])
        stacked.append(y)
    return carry, None if y is None else np.stack(stacked)


def check_loop(program, random):
    """The program drives the step of a scan, alone or with rows, and with or without a history."""
    length, function = random.choice([1, 3, 19]), program.function
    update = random.choice(SMOOTH_BINARY).format(
        random.choice(SMOOTH_UNARY).format("old"), random.choice(["push", "first", "np.sin(row)"])
    )
    history = random.choice(["None", "None", "old", "new", "np.sum(new)"])
    rows = np.linspace(0, 1, length) if "row" in update else None

    def loop(scan, first, *rest):
        def step(old, row):
            names = {"np": np, "old": old, "row": row, "first": first}
            names["push"] = np.sin(function(old, *rest) / 100)
            names["new"] = np.tanh(eval(update, names) / 2)
            return names["new"], eval(history, names)

        last, stacked = scan(step, first * 1, rows, length=length)
        return np.sum(last) + (0 if stacked is None else np.sum(np.sin(stacked)))

    compiled = functools.partial(loop, nnvm.scan)
    expected = loop(python_scan, *program.arguments)
    nudged = loop(python_scan, *(x * (1 + 1e-9) for x in program.arguments))
    assume(abs(nudged - expected) < 1e-6)  # a chaotic loop magnifies every rounding
    np.testing.assert_allclose(nnvm.jit(compiled)(*program.arguments), expected, 1e-9, 1e-9)
    check_gradient(program, compiled)


@settings(max_examples=EXAMPLES // 3)
@given(randoms)
def test_loops_agree_with_python_loops_and_differences(random):
    program = random_program(random, exact=False, scalar=True)
    assume("[a0 > 0]" not in program.source)
    check_loop(program, random)
