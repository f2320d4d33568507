"""A compiled function follows the settings of the thread that calls it."""

import ctypes
import ctypes.util
import platform

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from thread_counts import threads

import nnvm
from nnvm import autograd, variables
from nnvm import ndarray as nd


def test_the_modes_of_autograd():
    fast = nnvm.jit(lambda x: x + autograd.is_training() + 2 * autograd.is_recording())
    scopes = [autograd.pause, autograd.train_mode, lambda: autograd.record(False), autograd.record]
    for expected, scope in [*enumerate(scopes)] * 2:
        with scope():
            assert fast(np.zeros(1)) == expected
    assert fast.plan_count == 4


def test_a_mode_that_the_function_sets_for_a_while():
    @nnvm.jit
    def modes(x):
        with autograd.train_mode():
            inside = autograd.is_training()
        return x + inside + 2 * autograd.is_training()

    for _ in range(2):
        assert modes(np.zeros(1)) == 1
        with autograd.train_mode():
            assert modes(np.zeros(1)) == 3
    assert modes.plan_count == 2


def test_the_mode_reaches_the_function_of_an_operator(own_operators):
    shift = nnvm.register_op(
        "shift", lambda x: x + autograd.is_training(), shape_rule="elementwise"
    )
    fast = nnvm.jit(shift)
    for expected, scope in enumerate([autograd.predict_mode, autograd.train_mode]):
        with scope():
            assert fast(np.zeros(1)) == shift(nd.zeros(1)).item() == expected


def test_a_variable_that_gets_its_array_later():
    space = variables.VariableSpace([variables.Variable(name="bias")])
    fast = nnvm.jit(lambda x: x + sum(space.arrays().values()))
    assert fast(np.zeros(1)) == 0
    space["bias"].array = [2.0]
    assert fast(np.zeros(1)) == 2


def test_the_thread_count():
    fast = nnvm.jit(lambda x: x * nnvm.get_num_threads())
    for count in (1, 3):
        with threads(count):
            assert fast(np.ones(1)) == count


def test_a_captured_array_list():
    slots = variables.ArrayList()
    fast = nnvm.jit(lambda x: x + slots.stack())
    for value in (1.0, 2.0):
        slots.write(0, [value])
        assert fast(np.zeros(1)) == value
    with pytest.raises(nnvm.errors.TraceError, match="changes"):
        nnvm.jit(lambda x: slots.write(1, [3.0]) or x, strict=True)(np.zeros(1))


def pole_at_the_end(size):
    return np.append(np.full(size - 1, 2.5), -1.0)


@pytest.mark.parametrize("size", [1, 300_000])
@pytest.mark.parametrize(
    "compile_",
    [
        lambda: nnvm.jit(lambda x: 2 * special.gamma(x)),
        lambda: nnvm.grad(lambda x: special.gamma(x).sum()),
        lambda: nnvm.jit(lambda x: nnvm.scan(lambda c, _: (special.gamma(x), None), x, length=2)),
        lambda: lambda x: special.gamma(nd.array(x)),
    ],
)
def test_scipy_raises_or_warns_when_asked_to(compile_, size):
    fast, x = compile_(), pole_at_the_end(size)
    for _ in range(2):
        fast(x)
        with special.errstate(all="raise"), pytest.raises(special.SpecialFunctionError):
            fast(x)
        with special.errstate(singular="warn"), pytest.warns(special.SpecialFunctionWarning):
            fast(x)


def test_scipy_raises_for_a_constant_too():
    fast = nnvm.jit(lambda x: x + special.gamma(-1.0))
    for _ in range(2):
        fast(np.ones(1))
        with special.errstate(all="raise"), pytest.raises(special.SpecialFunctionError):
            fast(np.ones(1))


def test_scipy_is_not_blamed_for_other_work():
    def mixed(x):
        return special.gamma(2 + np.tan(x * 1e-320) + 1 / (1 / (x - x)))

    with special.errstate(all="raise"):
        assert_allclose(nnvm.jit(mixed)(np.ones(9)), 1)


def test_scipy_actions_that_the_function_sets():
    def under(action, x):
        with special.errstate(all=action):
            return special.gamma(x)

    fast, x = nnvm.jit(under), pole_at_the_end(3)
    assert_allclose(fast("raise", x[:2]), special.gamma(x[:2]))
    with pytest.raises(special.SpecialFunctionError):
        fast("raise", x[1:])
    expected = special.gamma(x)
    with special.errstate(all="raise"):
        assert_array_equal(fast("ignore", x), expected)


@pytest.fixture
def set_flushing():
    """Turns subnormal numbers into zeros on this thread, as `torch.set_flush_denormal` does."""
    if (platform.machine(), platform.libc_ver()[0]) != ("x86_64", "glibc"):
        pytest.skip("it knows the floating-point environment of glibc on x86-64")
    libm, environment = ctypes.CDLL(ctypes.util.find_library("m")), (ctypes.c_uint32 * 8)()

    def set_flushing(is_on):
        libm.fegetenv(environment)
        environment[7] = environment[7] & ~0x8040 | 0x8040 * is_on
        libm.fesetenv(environment)

    yield set_flushing
    set_flushing(False)


def test_workers_and_folded_constants_take_the_callers_floating_point_mode(set_flushing):
    def double(x):
        return x * 2 + np.ones(1) * 1e-310

    fast, x = nnvm.jit(double), np.full(2_000_000, 1e-310)
    with threads(3):
        for is_on in (True, False) * 4:
            set_flushing(is_on)
            found, expected = fast(x), double(x)
            set_flushing(False)
            assert expected.any() != is_on
            assert_array_equal(found, expected)
