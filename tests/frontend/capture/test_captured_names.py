"""Globals, closure cells, defaults and modules are read again on every call."""

import sys
import threading

import numpy as np
import pytest

import nnvm


def test_global_number(notebook):
    notebook.follows("k = 2.0\ndef f(x): return k * x", "k = 3.0", "k = np.float32(0.1)", "k = 1")


def test_deleted_global_is_a_name_error(notebook):
    notebook.follows("k = 2.0\ndef f(x): return k * x")
    notebook.run("del k")
    with pytest.raises(NameError):
        notebook.fast(notebook.x)


def test_captured_array_is_an_input(notebook):
    notebook.ignores("w = np.ones(3)\ndef f(x): return w * x", "w[1] = 5", "w = np.arange(3.0)")


def test_tuple_of_arrays_can_be_rebound(notebook):
    notebook.ignores(
        "data = np.ones(3), np.ones(3)\ndef f(x): return data[0] * x + data[1]",
        "data = np.arange(3.0), np.zeros(3)",
    )


def test_two_names_for_one_array_may_part(notebook):
    notebook.follows(
        "a = b = np.ones(3)\ndef f(x): return x * a + b + (a is b)", "b = np.full(3, 7.0)"
    )


def test_state_that_is_not_read_makes_no_plan(notebook):
    notebook.ignores(
        """
        verbose, step = False, 0
        def f(x):
            if verbose:
                print(step)
            return x + 1
        """,
        "step = 1",
    )


def test_helpers_are_followed(notebook):
    notebook.follows(
        """
        k = 2.0
        def power(x, n): return k if n == 0 else x * power(x, n - 1)
        def f(x): return power(x, 2)
        """,
        "k = 3.0",
        "def power(x, n): return x + n",
        "power.__code__ = (lambda x, n: x - n).__code__",
    )


def test_builtin_that_a_global_hides_later(notebook):
    notebook.follows("def f(x): return x * max(1, 2)", "max = min", "del max")


def test_globals_read_from_inner_scopes(notebook):
    notebook.follows(
        """
        a = b = c = d = e = 1.0
        def f(x):
            class Local:
                value = a
            terms = [b * i for i in range(3)]
            return x * Local.value + sum(terms) + (lambda: c)() + eval("d") + globals().get("e")
        """,
        *(f"{name} = 2.0" for name in "abcde"),
    )


def test_closure_cells(notebook):
    notebook.follows(
        """
        def make(k):
            def even(n): return k if n == 0 else odd(n - 1)
            def odd(n): return -even(n - 1)
            def f(x): return x * even(2) if k else late
            def change(value):
                nonlocal k
                k = value
            return f, change
            late = 1
        f, change = make(2.0)
        """,
        "change(5.0)",
    )


def test_nonlocal_among_inner_functions(notebook):
    notebook.follows(
        """
        def f(x):
            total = x
            def add(value):
                nonlocal total
                total = total + value
            add(x)
            return total
        """
    )


def test_defaults_and_function_attributes(notebook):
    notebook.follows(
        """
        def g(x, a=2.0, w=[1.0], *, b=1.0): return a * x * w[0] + b + g.offset
        g.offset = 0.0
        def f(x): return g(x)
        """,
        "g.__defaults__[1][0] = 3.0",
        "g.__defaults__ = (4.0, [1.0])",
        "g.__kwdefaults__['b'] = 9.0",
        "g.offset = 1.0",
    )


@pytest.mark.parametrize(
    "decorator",
    ["logged", "np.errstate(all='ignore')", "functools.singledispatch", "context()", "nnvm.jit"],
)
def test_decorated_helper(notebook, decorator):
    notebook.follows(
        f"""
        import contextlib, functools
        def logged(function):
            @functools.wraps(function)
            def wrapper(*args, **kwargs): return function(*args, **kwargs)
            return wrapper
        @contextlib.contextmanager
        def context(): yield
        k = 2.0
        @{decorator}
        def g(x): return k * x
        def f(x): return g(x)
        """,
        "k = 3.0",
    )


@pytest.mark.parametrize("owner", ["lambda: None", "types.ModuleType('settings')"])
def test_attribute_that_a_function_or_module_gains_later(notebook, owner):
    notebook.follows(
        f"import types\nowner = {owner}\ndef f(x): return x * getattr(owner, 'k', 1.0)",
        "owner.k = 2.0",
    )


def test_partial(notebook):
    notebook.follows(
        """
        import functools
        k, w = 1.0, np.ones(3)
        def g(w, x, a): return k * w * x + a
        f = functools.partial(g, w, a=1.0)
        """,
        "k = 2.0",
        "w[0] = 4",
        "f.keywords['a'] = 5.0",
    )


def test_cache_is_filled_and_cleared_as_in_python(notebook):
    notebook.run(
        """
        import functools
        k = 1
        @functools.cache
        def fib(n): return k if n < 2 else fib(n - 1) + fib(n - 2)
        def f(x): return x * fib(60)
        """
    )
    fast = nnvm.jit(notebook.names["f"])
    for k in (1, 2):
        notebook.run(f"k = {k}; fib.cache_clear()")
        result = fast(notebook.x)
        assert notebook.names["fib"].cache_info().currsize == 61
        np.testing.assert_array_equal(result, notebook.names["f"](notebook.x))


@pytest.fixture
def installed_package(tmp_path, monkeypatch):
    package = tmp_path / "site-packages" / "ocean"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("from . import constants\nfrom .model import weight")
    (package / "constants.py").write_text("g = 9.8")
    (package / "model.py").write_text(
        "def weight(m):\n    from .constants import g\n    return m * g"
    )
    monkeypatch.syspath_prepend(package.parent)
    yield
    for name in ("ocean", "ocean.constants", "ocean.model"):
        del sys.modules[name]


@pytest.mark.parametrize(
    "body",
    [
        "return x * ocean.constants.g",
        "return ocean.weight(x)",
        "import ocean.constants as c; return x * c.g",
        "from ocean.constants import g; return x * g",
        "return x * importlib.import_module('ocean.constants').g",
        "return x * vars(ocean.constants)['g']",
    ],
)
def test_users_package_in_site_packages(notebook, installed_package, body):
    notebook.follows(f"import importlib, ocean\ndef f(x): {body}", "ocean.constants.g = 1.6")


@pytest.mark.parametrize("read", ["os.environ.get", "os.getenv"])
def test_environment(notebook, monkeypatch, read):
    monkeypatch.setenv("SCALE", "2")
    notebook.follows(
        f"import os\ndef f(x): return x * float({read}('SCALE', 1))",
        "os.environ['SCALE'] = '3'",
        "del os.environ['SCALE']",
    )


def test_other_threads_may_print_and_draw_during_a_trace(notebook, capsys):
    tracing, done = threading.Lock(), threading.Lock()
    tracing.acquire()
    done.acquire()

    def work():
        with tracing:
            print(np.random.default_rng(0).integers(1))
            done.release()

    def f(x):
        tracing.release()
        done.acquire(timeout=10)
        return x + 1

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    nnvm.jit(f)(notebook.x)
    thread.join()
    assert capsys.readouterr().out == "0\n"
