"""`raise` in a region. The error and its text are made only if the program gets there."""

from collections.abc import Callable, Sequence
from typing import Any

from nnvm._core.graph.source import user_source
from nnvm.frontend.control.calls import Operands
from nnvm.frontend.control.failures import located
from nnvm.frontend.control.regions import Regions
from nnvm.frontend.control.signals import Raised
from nnvm.ir.regions.statements import Check
from nnvm.ops.region import FALSE, ZERO


class _Later:
    """A call that is made only if the error is raised."""

    def __init__(
        self, function: Callable[..., Any], args: Sequence[object], kwargs: dict[str, object]
    ) -> None:
        self.function, self.args, self.kwargs = function, args, kwargs


def error(
    regions: Regions, function: Any, args: Sequence[object], kwargs: dict[str, object]
) -> object:
    is_error = isinstance(function, type) and issubclass(function, BaseException)
    later = _Later(function, args, kwargs)
    return (
        later if is_error and regions.arrays and not regions.is_suspended else _now(regions, later)
    )


def _now(regions: Regions, value: object) -> object:
    if type(value) is not _Later:
        return value
    return regions.trace.substitutes.callee(value.function)(*value.args, **value.kwargs)


def raised(regions: Regions, error: object) -> object:
    """What to raise now. In a region that is a signal, once the statement has been recorded."""
    if isinstance(error, type) and issubclass(error, BaseException):
        error = _Later(error, (), {})
    if regions.arrays is None or regions.is_suspended or type(error) is not _Later:
        return _now(regions, error)
    recorder, source = regions.arrays.recorder, user_source()
    recorder.check_uncaught()
    operands, cls = Operands(regions.arrays), error.function
    read = operands.add((tuple(error.args), error.kwargs))

    def make(given: Any) -> BaseException:
        return located(cls(*given[0], **given[1]), source)

    def fail(_: object, given: Any) -> None:
        raise make(given)

    if operands.scalars or operands.views:
        operands.record(fail, [read], has_effects=False)
    else:
        recorder.emit(Check(FALSE, ZERO, lambda _: make(read(None, ()))))  # type: ignore[arg-type]
    raise Raised
