"""Calls whose arrays are placeholders, so that a test can choose dtypes, sizes and values."""

import dataclasses
import functools
import math
import warnings
from collections.abc import Callable

import numpy as np
from comparison import EXACT, LAYER, REORDERED, as_tuple, assert_agrees
from sample_arrays import random_array, special_values

import nnvm
from nnvm.ir.registry import get_operator
from nnvm.numpy_api.dispatch import NumPyDispatch

SMALL = {"b": 2, "m": 3, "n": 4, "k": 5}


@dataclasses.dataclass(frozen=True)
class Array:
    """`axes` has a character for each axis: a letter of SMALL for a free size, or a digit.

    A `dtype` is kept by every test. Random values lie in `span`.
    """

    axes: str
    dtype: type | None = None
    span: tuple[float, float] = (-3, 3)

    def shape(self, sizes):
        return tuple(int(axis) if axis.isdigit() else sizes[axis] for axis in self.axes)


def call(*args, **kwargs):
    return args, kwargs


def _fill(value, replace):
    if type(value) is Array:
        return replace(value)
    if type(value) in (list, tuple):
        return type(value)([_fill(item, replace) for item in value])
    if type(value) is dict:
        return {key: _fill(item, replace) for key, item in value.items()}
    return value


@dataclasses.dataclass(frozen=True)
class Example:
    """One call, as a function of its arrays. `target` is a function or the name of an operator."""

    target: Callable | str
    arguments: tuple
    precision: str = EXACT
    differentiable: bool = True

    def __call__(self, *arrays):
        remaining = iter(arrays)
        args, kwargs = _fill(self.arguments, lambda _: next(remaining))
        if callable(self.target):
            return self.target(*args, **kwargs)
        return _apply_operator(self.target, args, kwargs)

    def __str__(self):
        args, kwargs = _fill(self.arguments, lambda array: f"<{array.axes}>")
        parts = [*map(str, args), *(f"{key}={value}" for key, value in kwargs.items())]
        name = getattr(self.target, "__name__", f"sym.{self.target}")
        return f"{name}({','.join(parts)})".replace("'", "").replace(" ", "")

    @property
    def placeholders(self):
        found = []
        _fill(self.arguments, found.append)
        return found

    @property
    def letters(self):
        return [axis for axis in SMALL if any(axis in each.axes for each in self.placeholders)]

    @property
    def free_positions(self):
        """Those of the arrays whose dtype a test may choose."""
        return [i for i, each in enumerate(self.placeholders) if each.dtype is None]

    @property
    def is_ufunc(self):
        return isinstance(self.target, np.ufunc) and self.target.signature is None

    @property
    def usual_dtype(self):
        """float64, unless the target is a ufunc of integers."""
        loops = getattr(self.target, "types", ["d"])
        return "d" if any(loop[0] == "d" for loop in loops) else "i"

    def variables(self, declare):
        """A symbol for each array. `declare` gives its shape and dtype from its placeholder."""
        return [
            nnvm.symbol.Variable(f"x{position}", *declare(each))
            for position, each in enumerate(self.placeholders)
        ]

    def arrays(self, dtypes="d", sizes=SMALL, span=None):
        """Random operands. Those without a dtype of their own take `dtypes` in turn."""
        arrays, turn = [], 0
        for seed, each in enumerate(self.placeholders):
            dtype = each.dtype or dtypes[turn % len(dtypes)]
            turn += each.dtype is None
            arrays.append(random_array(each.shape(sizes), dtype, span or each.span, seed))
        return arrays

    def large_sizes(self, elements=270_000):
        """Sizes that take several tiles and threads: each axis long in turn, then all at once."""
        choices = [[letter] for letter in self.letters]
        if len(choices) > 1:
            choices.append(self.letters)
        for growing in choices:
            sizes = dict(SMALL)
            while math.prod(sizes[letter] for letter in self.letters) < elements:
                sizes |= {letter: sizes[letter] * 9 // 8 + 1 for letter in growing}
            yield sizes


def _apply_operator(name, args, attrs):
    operator = get_operator(name)
    for arg in args:
        if isinstance(arg, NumPyDispatch):
            if arg._is_eager:
                return arg._invoke(operator, args, attrs)
            results = tuple(map(arg._wrap, operator(*args, **attrs).outputs))
            return results[0] if len(results) == 1 else results
    return operator.reference(*args, **operator.parse_attrs(attrs))


def positional_model(outputs):
    """Compiles symbols whose variables are x0, x1 and so on."""
    model = nnvm.compile(nnvm.symbol.Group(as_tuple(outputs)))
    return lambda *arrays: model(**{f"x{position}": x for position, x in enumerate(arrays)})


def through_symbols(function):
    """Like nnvm.jit, but it plans faster, as it does not guard what the test's code captures."""

    @functools.cache
    def model(*shapes):
        variables = [nnvm.symbol.Variable(f"x{i}", shape) for i, shape in enumerate(shapes)]
        return positional_model(function(*variables))

    return lambda *args: model(*map(np.shape, args))(*args)


def special_operands(example, dtype):
    """For a ufunc, all combinations of special values; otherwise some draws of them."""
    if example.precision == LAYER:
        return
    arrays = example.arrays(dtype)
    extremes = example.precision != REORDERED
    pools = [special_values(x.dtype, extremes) for x in arrays]
    if example.is_ufunc:
        yield np.meshgrid(*pools)
        return
    rng = np.random.default_rng(0)
    for share in (0.2, 1, 1):
        yield [
            np.where(rng.random(x.shape) < share, rng.choice(pool, x.shape), x)
            for x, pool in zip(arrays, pools, strict=True)
        ]


def numpy_result(function, *args):
    """What NumPy returns, or the error that it raises."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            return function(*args)
        except (TypeError, ValueError, IndexError, ArithmeticError, RuntimeError) as error:
            return error


def assert_like_numpy(function, *args, compiled=None):
    """The compiled function gives NumPy's result, or both refuse."""
    __tracebackhide__ = True
    # The last bits of some of NumPy's own loops depend on the strides.
    expected = numpy_result(function, *[x.copy() if type(x) is np.ndarray else x for x in args])
    precision = getattr(function, "precision", EXACT)
    described = ", ".join(map(_describe, args))
    try:
        actual = (compiled or nnvm.jit(function, strict=True))(*args)
    except nnvm.NNVMError as error:
        assert isinstance(expected, Exception), f"refused {described}: {error}"
        return
    assert not isinstance(expected, Exception), f"took {described}, unlike NumPy: {expected}"
    terms = max([1, *map(np.size, args)])
    assert_agrees(actual, expected, precision, terms, f"for {described}")


def _describe(arg):
    return f"{arg.dtype.str}{arg.shape}{arg.strides}" if type(arg) is np.ndarray else repr(arg)
