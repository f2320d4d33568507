"""Runs a function and its compiled twin in two worlds, and compares all that they do."""

import contextlib
import copy
import io
import warnings
from typing import NamedTuple

import numpy as np

import nnvm
from nnvm.errors import FallbackWarning

X = np.array([0.3, -1.2, 0.8, 2.1, -0.4, 1.5, -2.2, 0.1])
# With both signs, so that a later call needs another plan.
SCALED = [(X * factor,) for factor in (1.0, 0.5, -1.0, 2.0, -0.5)]


class Run(NamedTuple):
    results: list
    printed: str
    warned: list
    state: object


def _run(make, wrap, calls):
    made = make()
    function, read_state = made if isinstance(made, tuple) else (made, lambda: None)
    function, results, printed = wrap(function), [], io.StringIO()
    with contextlib.redirect_stdout(printed), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warnings.filterwarnings("ignore", ".* encountered in ", RuntimeWarning)
        warnings.filterwarnings("ignore", "Setting the shape on a NumPy", DeprecationWarning)
        for args in copy.deepcopy(calls):
            try:
                results.append(copy.deepcopy((function(*args), args)))
            except Exception as error:
                results.append(error)
    fallbacks = [each for each in caught if each.category is FallbackWarning]
    warned = [(str(x.message), x.filename, x.lineno) for x in caught if x not in fallbacks]
    return Run(results, printed.getvalue(), warned, read_state()), fallbacks, function


def assert_alike(found, expected):
    __tracebackhide__ = True
    if isinstance(expected, Exception):
        assert isinstance(found, type(expected)), f"{found!r} is not {expected!r}"
        return
    assert type(found).__qualname__ == type(expected).__qualname__, f"{found!r}, {expected!r}"
    if isinstance(expected, np.random.Generator):
        assert_alike(found.bit_generator.state, expected.bit_generator.state)
    elif isinstance(expected, dict):
        assert_alike(list(found.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        assert len(found) == len(expected)
        for pair in zip(found, expected, strict=True):
            assert_alike(*pair)
    elif isinstance(expected, np.ma.MaskedArray):
        assert_alike((found.filled(0), found.mask), (expected.filled(0), expected.mask))
    elif hasattr(expected, "attrs"):
        labels = [(getattr(x, "name", None), x.attrs, _labels_of(x)) for x in (found, expected)]
        assert labels[0] == labels[1]
        assert_alike(found.to_numpy(), expected.to_numpy())
    elif isinstance(expected, np.ndarray | np.generic | float | complex):
        if np.asarray(expected).dtype.kind in "fc":
            np.testing.assert_allclose(found, expected, rtol=1e-11, strict=True)
        else:
            np.testing.assert_array_equal(found, expected, strict=True)
    elif hasattr(expected, "__dict__") and type(expected).__module__.startswith("test"):
        assert_alike(vars(found), vars(expected))
    else:
        assert found == expected


def _labels_of(array):
    if hasattr(array, "coords"):
        return {name: each.values.tolist() for name, each in array.coords.items()}
    return [axis.tolist() for axis in array.axes]


def check(make, calls=SCALED, warns=None, strict=False, raises=False):
    """`make()` gives a function, or a pair of that and one that reads its world.

    With `warns`, there is one `FallbackWarning`, which has that text. Only if it `raises` may the
    plain function raise. Returns the compiled one.
    """
    __tracebackhide__ = True
    expected, _, _ = _run(make, lambda function: function, calls)
    found, fallbacks, compiled = _run(make, lambda function: nnvm.jit(function, strict), calls)
    errors = [each for each in expected.results if isinstance(each, Exception)]
    assert bool(errors) == raises, errors
    assert_alike(found, expected)
    texts = [str(each.message) for each in fallbacks]
    assert len(texts) == (warns is not None) and all(warns in text for text in texts), texts
    return compiled
