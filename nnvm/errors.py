"""Errors and warnings. Each error is also the builtin that NumPy would raise in its place."""

from collections.abc import Callable
from contextvars import ContextVar

from numpy.exceptions import AxisError as _NumPyAxisError
from numpy.linalg import LinAlgError as _NumPyLinAlgError

from nnvm._core.graph.source import user_source

# A trace hears of each error as it is made, in case the traced code catches it.
ERROR_WATCHER: ContextVar[Callable[["NNVMError"], None] | None] = ContextVar(
    "nnvm.error_watcher", default=None
)


class NNVMError(Exception):
    """The base of every error that nnvm raises. Its text ends with the user's line."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message
        self.node_label: str | None = None
        source = user_source()
        self.location = source.quote() if source else ""
        if watcher := ERROR_WATCHER.get():
            watcher(self)

    def __str__(self) -> str:
        return f"{self.message}\n{self.location}" if self.location else self.message

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.message,), self.__dict__


class ShapeError(NNVMError, ValueError):
    """Shapes do not fit an operator or a declaration."""


class AxisError(ShapeError, _NumPyAxisError):
    """An axis is beyond the rank of its array."""


class DTypeError(NNVMError, TypeError):
    """An operator does not take these dtypes."""


class IndexingError(NNVMError, IndexError):
    """An index is out of range or malformed."""


class RangeError(NNVMError, OverflowError):
    """A Python integer does not fit the dtype it meets."""


class DivisionError(NNVMError, ZeroDivisionError):
    """Weights sum to zero, or a step is zero."""


class ArgumentError(NNVMError, TypeError):
    """An argument is missing, unknown or of a kind that is not accepted."""


class InvalidValueError(NNVMError, ValueError):
    """An argument or setting is of the right kind, but its value is not accepted."""


class OverlapError(InvalidValueError):
    """A function writes to an array that overlaps another of those that it is given."""


class MissingNameError(InvalidValueError, KeyError):
    """Nothing has the name that is asked for."""


class TraceError(NNVMError, TypeError):
    """A function does something that a graph cannot reproduce."""


class AliasingError(TraceError):
    """Two arrays may share memory, and a graph cannot follow a write from one to the other."""


class ForeignValueError(TraceError):
    """A traced value is used outside the call or the loop that it belongs to."""


class UnsupportedAttributeError(TraceError, AttributeError):
    """An attribute of NumPy's arrays has no counterpart in a graph."""


class GradientError(NNVMError, TypeError):
    """A derivative is not defined."""


class ForeignCodeError(TraceError, GradientError):
    """A value that is being differentiated enters code that has no derivative."""


class LinAlgError(NNVMError, _NumPyLinAlgError):
    """A matrix is singular, is not positive definite, or has a shape that does not fit."""


class NaNError(NNVMError, FloatingPointError):
    """A result holds a NaN, and `debug_nans` is on."""


class PassError(NNVMError, ValueError):
    """A pass is unknown, lacks what it needs, or broke its declaration."""


class SplitError(NNVMError, ValueError):
    """Work on Dask arrays cannot be done chunk by chunk."""


class FormatError(NNVMError, ValueError):
    """A file is truncated, corrupt, or holds something that cannot be read."""


class UnknownVariableError(NNVMError, KeyError):
    """No variable has this name or id."""


class MissingPackageError(NNVMError, ImportError):
    """A feature needs an optional package that is not installed."""


class FallbackWarning(RuntimeWarning):
    """A whole function, a loop or a step in a loop cannot be compiled, and runs in Python."""


class ReplanWarning(RuntimeWarning):
    """A compiled function keeps making new plans. Its results are still right."""


def as_our_error(error: Exception) -> NNVMError:
    """An error of NumPy's as the one of ours that derives from its class."""
    if isinstance(error, NNVMError):
        return error
    if isinstance(error, IndexError):
        return IndexingError(str(error))
    return (RangeError if isinstance(error, OverflowError) else InvalidValueError)(str(error))
