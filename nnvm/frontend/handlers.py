"""The `try` and `with` blocks that are open in traced code, and the errors that reach them."""

import re
import sys
from collections.abc import Callable, Iterator
from types import FrameType

from nnvm.errors import NNVMError, TraceError
from nnvm.frontend.capture.origin import is_library, package_of
from nnvm.frontend.syntax import HELPER

Caught = Callable[[], object]  # gives the classes that a block catches, as `except` takes them

_STAND_INS = re.compile(r"Tracer|Traced|RegionScalar|Selection|VaryingArray|Growing|Foreign|View\b")
# What a stand-in lacks in these ways, the real object lacks too.
_LACKS = re.compile(r"has no len|not (iterable|subscriptable|callable)|has no attribute|unhashable")


def everything() -> object:
    return BaseException


def is_signal(error: BaseException | None) -> bool:
    return not isinstance(error, Exception) and package_of(type(error).__module__) == "nnvm"


def traced_frames() -> Iterator[FrameType]:
    """Those of the running trace that are not nnvm's own, from the innermost."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        module = str(dict.get(frame.f_globals, "__name__"))
        if (module, frame.f_code.co_name) == ("nnvm.frontend.trace", "run"):
            return
        if package_of(module) != "nnvm":
            yield frame
        frame = frame.f_back


class Handlers:
    """`has_unseen` tells that code with a `try` or `with` runs without having been rewritten."""

    def __init__(self) -> None:
        self.open: list[Caught] = []
        self.has_unseen = self.were_open = False
        self._handled = [sys.exception()]

    def add(self, caught: Caught) -> None:
        self.open.append(caught)
        self.were_open = True

    def may_catch(self, *kinds: type) -> bool:
        """Without `kinds`, whether any block would notice an error, as `finally` does."""
        if any(not kinds or _catches(caught, kinds) for caught in self.open):
            return True
        return self.has_unseen and any(map(_may_have_handlers, traced_frames()))

    def note_caught(self, failure: BaseException | None) -> None:
        """At the start of an `except` block, which must not get an error that is due to nnvm."""
        error = sys.exception()
        if failure is not None or is_signal(error):
            raise failure or error  # type: ignore[misc]
        text = str(error) if isinstance(error, TypeError | AttributeError) else ""
        if _STAND_INS.search(text) and not (_LACKS.search(text) or isinstance(error, NNVMError)):
            raise TraceError(f"a stand-in does not pass for the real object ({text})")
        self._handled.append(error)

    def passing_error(self) -> BaseException | None:
        """One that is on its way out, through the `finally` or `__exit__` that is running."""
        error = sys.exception()
        return None if error is None or any(error is x for x in self._handled) else error


def _catches(caught: Caught, kinds: tuple[type, ...]) -> bool:
    try:
        return any(issubclass(kind, caught()) for kind in kinds)  # type: ignore[arg-type]
    except (NameError, AttributeError, TypeError):  # Python would only look once it had an error.
        return True


def _may_have_handlers(frame: FrameType) -> bool:
    code = frame.f_code
    is_users = not is_library(dict.get(frame.f_globals, "__name__"))
    return is_users and bool(code.co_exceptiontable) and HELPER not in code.co_freevars
