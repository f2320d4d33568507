"""Code without source is traced as it is. None of its effects is lost, or frozen into a plan."""

import numpy as np
import pytest

import nnvm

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
        "helper.calls = 1",
        "object.__setattr__(p, 'k', 2)",
        "heapq.heappush(items, 0)",
        "recent.append(2)",
        "matrix.data *= 2",
        "matrix[0, 0] = 3",
    ],
)
@pytest.mark.filterwarnings("ignore::nnvm.errors.FallbackWarning")
def test_write(notebook, statement):
    states = []
    for wrap in (lambda f: f, nnvm.jit):
        notebook.names.pop("new", None)
        notebook.run(f"{STATE}\ndef f(x):\n    {statement}\n    return x + 1")
        function, before = wrap(notebook.names["f"]), notebook.names["state"]()
        for _ in range(1 if statement.startswith("del") else 3):
            function(notebook.x)
        states.append(notebook.names["state"]())
    assert states[0] == states[1]
    assert states[0] != before or statement.endswith("n = 0")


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
    notebook.refuses(setup, statement, "strict=True")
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
    notebook.refuses(setup, statement, "strict=True")


@pytest.mark.parametrize(
    ("setup", "expression"),
    [
        ("", "np.random.normal()"),
        ("", "np.random.default_rng().normal()"),
        ("from numpy.random import randn as noise", "noise(3)"),
        ("rng = np.random.default_rng(0)", "rng.normal()"),
        ("draw = np.random.default_rng(0).normal", "draw()"),
        ("tools = {'rng': [np.random.RandomState(0)]}", "tools['rng'][0].rand()"),
        ("import functools; draw = functools.partial(np.random.normal, 0)", "draw()"),
        ("import random", "random.gauss(0, 1)"),
        ("from random import random", "random()"),
        ("import random\nclass Dice(random.Random): pass\ndice = Dice()", "dice.random()"),
        ("import secrets", "secrets.randbelow(2**50)"),
        ("import os", "int.from_bytes(os.urandom(6))"),
        ("import uuid", "uuid.uuid4().time_low"),
        ("from scipy import stats", "stats.norm.rvs()"),
        ("from scipy import stats", "stats.norm(0, 1).rvs()"),
        ("from scipy import stats", "stats.multivariate_normal([0, 0]).rvs()[0]"),
        ("from scipy import stats; prior = stats.gamma(2)", "prior.rvs()"),
        ("from scipy import stats; draw = stats.norm.rvs", "draw()"),
        ("from scipy import sparse", "sparse.random(9, 9, 0.5).sum()"),
        ("it = iter([0, 1, 2, 3])", "next(it)"),
        ("import itertools; it = itertools.count()", "[v for v, _ in zip(it, 'a')][0]"),
        ("it = (i for i in range(9))", "next(it)"),
    ],
)
@pytest.mark.filterwarnings("ignore::nnvm.errors.FallbackWarning")
def test_each_call_gets_a_new_value(notebook, setup, expression):
    notebook.run(f"{setup}\ndef f(x): return x + {expression}")
    fast = nnvm.jit(notebook.names["f"])
    assert len({fast(notebook.x)[0] for _ in range(4)}) == 4


@pytest.mark.parametrize(
    ("setup", "expression", "change"),
    [
        ("import threading; local = threading.local(); local.k = 1", "local.k", "local.k = 2"),
        ("import contextvars; k = contextvars.ContextVar('k', default=1)", "k.get()", "k.set(2)"),
        ("import ctypes; k = ctypes.c_double(1)", "k.value", "k.value = 2"),
        ("k = 1; g = np.frompyfunc(lambda v: v * k, 1, 1)", "g(1)", "k = 2"),
        ("table = {'a': 1}; values = table.values()", "sum(values)", "table['a'] = 2"),
        ("data = bytearray(1); view = memoryview(data)", "view[0]", "data[0] = 2"),
    ],
)
@pytest.mark.filterwarnings("ignore::nnvm.errors.FallbackWarning")
def test_hidden_state_is_read_on_each_call(notebook, setup, expression, change):
    notebook.follows(f"{setup}\ndef f(x): return x * {expression}", change)


def test_a_conversion_keeps_its_derivative(notebook):
    notebook.run("def f(x): return float(x[0]) ** 2 + np.float64(x[1]) * np.ones(1, float)[0]")
    assert nnvm.grad(notebook.names["f"])(notebook.x).tolist() == [2, 1, 0]


def test_a_handler_runs_where_python_raises(notebook):
    notebook.run(
        """
        import math
        def f(x):
            try: return math.sqrt(x[0])
            except ValueError: return -1.0
        """
    )
    fast = nnvm.jit(notebook.names["f"])
    assert [fast(notebook.x * sign) for sign in (1, -1)] == [1, -1]


def test_catching_the_error_does_not_hide_it(notebook):
    notebook.refuses(
        "from contextlib import suppress", "with suppress(Exception): print(1)", "print"
    )


def test_effects_that_do_not_run_cost_no_warning(notebook):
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
    assert notebook.fast(np.ones(3))[0] != notebook.fast(np.ones(3))[0]
