"""The errors that a region raises while it runs, each at the user's line."""

import sys
from collections.abc import Callable
from types import FrameType, FunctionType, TracebackType

import numpy as np

from nnvm._core.graph.source import Source
from nnvm.errors import NNVMError
from nnvm.ir.dtypes import DType


def _own_frame() -> FrameType: return sys._getframe()  # fmt: skip


def located(error: BaseException, source: Source | None) -> BaseException:
    """Its traceback ends at that line, as it would in Python."""
    if source is None:
        return error
    if isinstance(error, NNVMError):
        error.location = source.quote()
    else:
        error.add_note(source.quote())
    code = _own_frame.__code__.replace(
        co_filename=source.filename, co_firstlineno=source.line, co_name=source.function
    )
    frame = FunctionType(code, {"sys": sys})()
    return error.with_traceback(TracebackType(None, frame, -1, source.line))


def from_bits(bits: int, dtype: DType) -> np.generic:
    """The scalar that a check has reported."""
    value: np.generic = np.int64(bits).view(np.float64) if dtype.kind == "f" else np.int64(bits)
    return value


def describer(
    make_error: Callable[..., BaseException], dtype: DType, source: Source | None
) -> Callable[[int], BaseException]:
    return lambda bits: located(make_error(from_bits(bits, dtype).item()), source)
