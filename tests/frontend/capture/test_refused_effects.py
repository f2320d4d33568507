"""What a plan cannot repeat is an error at the user's line, and leaves the real state alone."""

import numpy as np
import pytest

import nnvm
from nnvm.errors import TraceError

STATE = """
import collections, heapq, sys, types
from scipy import sparse
class P:
    count = 0
    def __init__(self): self.k = 1
def helper(): pass
n, items, table, seen, p = 0, [1], {'a': [1]}, {1}, P()
space, module = types.SimpleNamespace(k=1), types.ModuleType('settings')
append, recent, matrix = items.append, collections.deque([1]), sparse.csr_array(np.eye(2))
def state():
    shown = n, items, table, seen, vars(p), P.count, space, dir(module), recent, matrix.data
    return repr((shown, vars(helper), 'new' in globals()))
"""


@pytest.mark.parametrize(
    "statement",
    [
        "global n; n += 1",
        "global n; n = 0",
        "global new; new = x",
        "globals()['n'] = 1",
        "items.append(x)",
        "append(1)",
        "items[0] = 2",
        "alias = items; alias += [1]",
        "table['b'] = 1",
        "table['a'].clear()",
        "table.setdefault('b', 1)",
        "del table['a']",
        "seen.add(2)",
        "p.k += 1",
        "del p.k",
        "setattr(p, 'new', 1)",
        "vars(p)['k'] = 2",
        "P.count += 1",
        "space.k = 2",
        "module.k = 2",
        "np.k = 2",
        "helper.calls = 1",
    ],
)
def test_write(notebook, statement):
    notebook.run(STATE)
    before = notebook.names["state"]()
    notebook.refuses("", statement, "cannot be changed.*Return the new value")
    assert notebook.names["state"]() == before


@pytest.mark.parametrize(
    "statement",
    [
        "heapq.heappush(items, 0)",
        "object.__setattr__(p, 'k', 2)",
        "recent.append(2)",
        "matrix.data *= 2",
        "matrix[0, 0] = 3",
    ],
)
def test_write_that_is_found_when_the_function_returns(notebook, statement):
    notebook.run(f"{STATE}\ndef f(x):\n    {statement}\n    return x + 1")
    before = notebook.names["state"]()
    with pytest.raises(TraceError, match="cannot be changed"):
        nnvm.jit(notebook.names["f"])(notebook.x)
    assert notebook.names["state"]() == before


def test_write_to_a_closure_cell(notebook):
    calls = 0

    def f(x):
        nonlocal calls
        calls += 1
        return x

    line = f.__code__.co_firstlineno + 2
    with pytest.raises(TraceError, match=rf"`calls`.*test_refused_effects\.py:{line}"):
        nnvm.jit(f)(notebook.x)
    assert calls == 0


@pytest.mark.parametrize(
    ("setup", "statement"),
    [
        ("", "print(x)"),
        ("show = print", "show(1)"),
        ("import builtins", "builtins.print(1)"),
        ("", "input()"),
        ("", "open('out.txt', 'w')"),
        ("import sys", "sys.stdout.write('a')"),
        ("import sys; write = sys.stderr.write", "write('a')"),
        ("import io; log = io.StringIO()", "log.write('a')"),
        ("import logging", "logging.info('a')"),
        ("import logging; log = logging.getLogger('model')", "log.warning('a')"),
        ("import warnings", "warnings.warn('a')"),
        ("from pprint import pprint", "pprint(1)"),
        ("", "np.save('out', [1])"),
        ("import os", "os.mkdir('out')"),
        ("from pathlib import Path", "Path('out').write_text('a')"),
        ("from pathlib import Path; here = Path()", "(here / 'out').write_text('a')"),
    ],
)
def test_input_and_output(notebook, tmp_path, monkeypatch, capsys, setup, statement):
    monkeypatch.chdir(tmp_path)
    notebook.refuses(setup, statement, "input or output.*Move it out")
    assert capsys.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("setup", "statement"),
    [
        ("import time", "time.time()"),
        ("from time import perf_counter as clock", "clock()"),
        ("", "import time; time.monotonic()"),
        ("import timeit", "timeit.default_timer()"),
        ("import datetime", "datetime.datetime.now()"),
        ("from datetime import date", "date.today()"),
        ("import datetime; now = datetime.datetime.now", "now()"),
    ],
)
def test_clock(notebook, setup, statement):
    notebook.refuses(setup, statement, "clock.*pass it as an argument")


@pytest.mark.parametrize(
    ("setup", "statement"),
    [
        ("", "np.random.normal()"),
        ("", "np.random.seed(0)"),
        ("", "np.random.default_rng().normal()"),
        ("", "from numpy.random import rand; rand()"),
        ("from numpy.random import randn as noise", "noise(3)"),
        ("rng = np.random.default_rng(0)", "rng.normal()"),
        ("draw = np.random.default_rng(0).normal", "draw()"),
        ("tools = {'rng': [np.random.RandomState(0)]}", "tools['rng'][0].rand()"),
        ("import functools; draw = functools.partial(np.random.normal, 0)", "draw()"),
        ("import random", "random.gauss(0, 1)"),
        ("from random import random", "random()"),
        ("import random\nclass Dice(random.Random): pass\ndice = Dice()", "dice.random()"),
        ("import secrets", "secrets.randbelow(3)"),
        ("import os", "os.urandom(1)"),
        ("import uuid", "uuid.uuid4()"),
        ("from scipy import stats", "stats.norm.rvs()"),
        ("from scipy import stats", "stats.norm(0, 1).rvs()"),
        ("from scipy import stats", "stats.multivariate_normal([0, 0]).rvs()"),
        ("from scipy import stats; prior = stats.gamma(2)", "prior.rvs()"),
        ("from scipy import stats; draw = stats.norm.rvs", "draw()"),
        ("from scipy import sparse", "sparse.random(3, 3)"),
    ],
)
def test_random(notebook, setup, statement):
    notebook.refuses(setup, statement, "random numbers.*pass them as an argument")


@pytest.mark.parametrize("iterator", ["iter([0, 1])", "itertools.count()", "(i for i in (0, 1))"])
@pytest.mark.parametrize("statement", ["next(it)", "for _ in it: break"])
def test_iterator(notebook, iterator, statement):
    notebook.refuses(f"import itertools; it = {iterator}", statement, "captured iterator")
    assert next(notebook.names["it"]) == 0


@pytest.mark.parametrize(
    ("setup", "statement"),
    [
        ("import threading; local = threading.local(); local.k = 1", "local.k"),
        ("import contextvars; k = contextvars.ContextVar('k', default=1)", "k.get()"),
        ("import ctypes; k = ctypes.c_double(1)", "k.value"),
        ("g = np.frompyfunc(lambda v: v, 1, 1)", "g(1)"),
        ("values = {'a': 1}.values()", "sum(values)"),
        ("view = memoryview(bytearray(1))", "view[0]"),
    ],
)
def test_hidden_state(notebook, setup, statement):
    notebook.refuses(setup, statement, "cannot be checked")


def test_ufunc_at_on_a_captured_array(notebook):
    notebook.run("w = np.ones(3)\ndef f(x): np.add.at(w, 0, 1); return x * w")
    with pytest.raises(TraceError, match="captured"):
        nnvm.jit(notebook.names["f"])(notebook.x)
    np.testing.assert_array_equal(notebook.names["w"], np.ones(3))


def test_catching_the_error_does_not_hide_it(notebook):
    notebook.refuses(
        "from contextlib import suppress", "with suppress(Exception): print(1)", "print"
    )


def test_effects_that_do_not_run_are_no_error(notebook):
    notebook.follows(
        """
        import datetime, logging, os, pathlib, sys
        noise, start = 0.0, datetime.datetime(2020, 1, 1)
        def f(x, rng=np.random.default_rng(), log=logging.getLogger(), out=sys.stdout):
            if noise and rng:
                x = x + rng.normal()
            assert isinstance(rng, np.random.Generator) and isinstance(start, datetime.datetime)
            assert pathlib.Path(os.path.join('a', 'b')).name == 'b'
            return x * (datetime.datetime(2021, 1, 1) - start).days
        """,
        "start = datetime.datetime(2019, 1, 1)",
    )
    notebook.run("noise = 1.0")
    with pytest.raises(TraceError, match="random"):
        notebook.fast(np.ones(3))
