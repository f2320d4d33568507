"""What cannot be compiled runs as the plain function, which repeats no effect."""

import functools
import math
import os
import time
import warnings
import zlib

import numpy as np
import pytest
from twins import SCALED, X, check

import nnvm
from nnvm.errors import FallbackWarning, TraceError


def test_one_warning_names_the_line_and_the_cause():
    seen = set()

    def function(x):
        seen.add(len(x))
        return x

    compiled = nnvm.jit(function)
    with pytest.warns(FallbackWarning, match="changes a captured set") as caught:
        for size in range(1, 30):
            compiled(np.ones(size))
    (warning,) = caught
    assert (warning.filename, warning.lineno) == (__file__, function.__code__.co_firstlineno + 1)
    assert seen == set(range(1, 30))


def crc32(x, seen):
    checksum = zlib.crc32(x)
    seen.add(checksum)
    return -checksum


def test_a_function_is_not_mistaken_for_a_step_of_its_name():
    check(lambda: functools.partial(crc32, seen=set()), warns="set")


def test_steps_that_have_run_are_left_out():
    class Reporter:
        def __init__(self, x):
            print("made", x[0], time.time() > 0)

        def report(self, text):
            print(text)

    def make():
        seen, generator = set(), np.random.default_rng(0)

        def function(x):
            reporter = Reporter(x + generator.random())
            with open(os.devnull, "w") as file:
                reporter.report(file.write("abc"))
                if x[0] < 0:
                    seen.add(generator.random())
                reporter.report("done")
            return x

        return function, lambda: (seen, generator)

    check(make, warns="captured set")


def test_a_step_that_cannot_be_left_out_is_not_begun():
    class Noisy:
        @property
        def gain(self):
            print("read")
            return 2.0

    noisy = Noisy()
    check(lambda: lambda x: x * noisy.gain, warns="all of")


def test_finally_runs_once_and_last():
    def make():
        seen = set()

        def function(x):
            try:
                seen.add(1)
                print("body")
            finally:
                print("finally")

        return function

    check(make, warns="captured set")


def test_a_long_loop_of_steps():
    def function(x):
        names = {}
        for i in range(300):
            names[i] = x[0] * i
            print(names[i])

    check(lambda: function, SCALED[:2], warns="more than 200")


def test_a_long_loop_of_decisions():
    def function(x):
        print("start")
        level, name = x[0], ""
        while level < 50_000:
            level, name = level + 1, name[-3:] + "x"
        return level, name

    check(lambda: function, SCALED[:2], warns="too many values")


ONE_BY_ONE = {
    "sorted": lambda x: sorted(x)[:3],
    "filter": lambda x: len(list(filter(lambda item: item > 0.5, x))),
    "fsum": lambda x: math.fsum(x),
    "key": lambda x: max(range(len(x)), key=lambda i: x[i]),
}


@pytest.mark.parametrize("name", ONE_BY_ONE)
def test_builtins_that_look_at_each_of_many_values(name):
    function, x = ONE_BY_ONE[name], np.random.default_rng(0).random(3000)
    compiled = nnvm.jit(function)
    with pytest.warns(FallbackWarning, match="too many values"):
        assert compiled(x) == function(x)
    assert compiled(x * x) == function(x * x)
    assert compiled.plan_count == 0


def test_the_users_error_is_no_failure():
    def function(x):
        print("checking")
        if x[0] < 0:
            raise ValueError(f"{x[0]:.1f} is negative")
        return x

    compiled = check(lambda: function, raises=True)
    with pytest.raises(ValueError, match=r"-0\.3 is negative"):
        compiled(-X)
    assert not compiled._plain_keys


@pytest.mark.parametrize(
    "transform",
    [nnvm.jit, nnvm.grad, nnvm.value_and_grad, nnvm.jacobian, nnvm.hessian, nnvm.hvp],
)
def test_strict_refuses_a_step(transform, capsys):
    def function(x, *_):
        print("step")
        return np.sum(x**3)

    with pytest.raises(TraceError, match=r"`print`.*strict=True"):
        transform(function, strict=True)(X, X)
    assert capsys.readouterr().out == ""
    transform(function)(X, X)
    assert capsys.readouterr().out == "step\n"


def test_an_explanation_lists_each_step_with_its_time(capsys):
    def function(x):
        time.sleep(0.05)
        return np.packbits(x > 0)

    lines = nnvm.jit(function).explain(X).splitlines()
    line = function.__code__.co_firstlineno
    assert lines[0].startswith(f"`sleep` at {__file__}:{line + 1} runs in Python")
    assert int(lines[1].rpartition("(")[2].rstrip("%)")) > 50
    assert f":{line + 2} runs in Python, as numpy.packbits is not supported" in lines[2]


def test_an_explanation_of_a_function_that_falls_back(capsys):
    seen = set()
    with warnings.catch_warnings(action="error"):
        assert "runs in Python, as the function changes" in nnvm.jit(lambda x: seen.add(1)).explain(
            X
        )
    assert not seen
