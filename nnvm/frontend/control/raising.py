"""`raise` in a region. The error and its text are made only if the program gets there."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from nnvm._core.calls.trees import fold_tree
from nnvm._core.graph.node import Entry
from nnvm._core.graph.source import user_source
from nnvm.frontend.capture.tape import is_plain
from nnvm.frontend.control.failures import located
from nnvm.frontend.control.kinds import number_of, with_kind
from nnvm.frontend.control.regions import Regions
from nnvm.frontend.control.signals import Raised
from nnvm.frontend.tracer import Tracer
from nnvm.ir.regions.statements import Call, Check
from nnvm.ops.region import FALSE, ZERO

_MOST_ITEMS = 16  # of an array in a message
_CONVERSIONS: dict[int, Callable[[object], object]] = {
    ord("s"): str,
    ord("r"): repr,
    ord("a"): ascii,
}


def _field(value: object, conversion: int, specification: str) -> str:
    return format(_CONVERSIONS[conversion](value) if conversion >= 0 else value, specification)


_TEXTS: dict[object, Callable[..., object]] = {
    "join": lambda *parts: "".join(parts),
    "field": _field,
    "add": lambda a, b: a + b,
    "mod": lambda text, values: text % values,
    "format": str.format,
}


class _Later:
    """A call that is made only if the error is raised."""

    def __init__(
        self, function: Callable[..., Any], args: Sequence[object], kwargs: dict[str, object]
    ) -> None:
        self.function, self.args, self.kwargs = function, args, kwargs


class _Reader(NamedTuple):
    """Stands for what `read` makes of the next of the program's values."""

    read: Callable[[Iterator[Any]], object]


def text(regions: Regions, how: Any, parts: Sequence[object]) -> object:
    function = _TEXTS[how] if type(how) is str else how
    if (
        regions.arrays is None
        or regions.is_suspended
        or not (type(how) is str or how in (str, repr))
    ):
        return function(*parts)
    return _Later(function, parts, {})


def error(
    regions: Regions, function: Any, args: Sequence[object], kwargs: dict[str, object]
) -> object:
    is_error = isinstance(function, type) and issubclass(function, BaseException)
    later = _Later(function, args, kwargs)
    return later if is_error and regions.arrays and not regions.is_suspended else _now(later)


def _now(value: object) -> object:
    if type(value) is not _Later:
        return value
    return value.function(*map(_now, value.args), **value.kwargs)


def raised(regions: Regions, error: object) -> object:
    """What to raise now. In a region that is a signal, once the statement has been recorded."""
    if isinstance(error, type) and issubclass(error, BaseException):
        error = _Later(error, (), {})
    if regions.arrays is None or regions.is_suspended or type(error) is not _Later:
        return _now(error)
    recorder, source = regions.arrays.recorder, user_source()
    recorder.check_uncaught()
    arguments: list[Entry] = []
    recipe = _recipe(regions, error, arguments)

    def make(*values: object) -> BaseException:
        made: BaseException = recipe.read(iter(values))  # type: ignore[assignment]
        return located(made, source)

    def fail(*values: object) -> None:
        raise make(*values)

    recorder.emit(
        Call(fail, tuple(arguments), source) if arguments else Check(FALSE, ZERO, lambda _: make())
    )
    raise Raised


def _recipe(regions: Regions, value: Any, arguments: list[Entry]) -> _Reader:
    """Appends the scalars that it needs to `arguments`."""
    arrays = regions.arrays
    assert arrays is not None
    if type(value) is _Later:
        function, names = value.function, list(value.kwargs)
        parts = [_recipe(regions, x, arguments) for x in (*value.args, *value.kwargs.values())]

        def call(values: Iterator[Any]) -> object:
            given = [part.read(values) for part in parts]
            cut = len(given) - len(names)
            return function(*given[:cut], **dict(zip(names, given[cut:], strict=True)))

        return _Reader(call)
    if is_plain(value) or isinstance(value, np.dtype | type):
        return _Reader(lambda _: value)
    if (number := number_of(value)) is not None:
        arguments += (arrays.numbers.integers.exact(number).entry, number.tag_entry)
        return _Reader(lambda values: with_kind(next(values), int(next(values))))
    if type(value) is Tracer and math.prod(value.shape) <= _MOST_ITEMS:
        items, shape, dtype = (
            _recipe(regions, list(value.flatten()), arguments),
            value.shape,
            value.dtype,
        )
        return _Reader(lambda values: np.array(items.read(values), dtype).reshape(shape))
    if type(value) not in (tuple, list, dict):
        arrays.recorder.refuse(f"an error that it raises holds a {type(value).__name__}")
    tree = fold_tree(value, lambda leaf: _recipe(regions, leaf, arguments).read)
    return _Reader(lambda values: fold_tree(tree, lambda read: read(values)))
