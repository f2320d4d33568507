"""Chooses what rewritten code calls, where the object that it names cannot tell by itself."""

import functools
from collections.abc import Callable
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any

from nnvm._core.calls.dispatch import Dispatcher
from nnvm.errors import TraceError
from nnvm.frontend.capture import Capture
from nnvm.frontend.capture.classes import ShadowType
from nnvm.frontend.capture.origin import package_of
from nnvm.frontend.capture.purity import Manner, manner_of
from nnvm.frontend.libraries import Libraries
from nnvm.frontend.steps.foreign import Foreign, is_foreign
from nnvm.frontend.steps.stepper import Steps
from nnvm.frontend.syntax import HELPER

_WRITING_TEXT = (str, repr, ascii, format)
# These would ask a foreign object for a real value, and so need a plan for each.
_CONVERTING = (float, int, complex)


class Callees:
    """`for_class` gives the substitute for one of the classes of Python, NumPy or SciPy."""

    def __init__(
        self, steps: Steps, libraries: Libraries, for_class: Callable[[type], Any]
    ) -> None:
        self._steps, self._libraries, self._for_class = steps, libraries, for_class

    @property
    def _capture(self) -> Capture:
        return self._steps.trace.capture

    def resolve(self, callee: Any, is_discarded: bool) -> Any:
        kind = type(callee)
        if kind is FunctionType:
            self._note(callee)
            return callee
        if issubclass(kind, Foreign):
            return functools.partial(self._call_foreign, callee, is_discarded)
        if issubclass(kind, type):
            return self._resolve_class(callee, is_discarded)
        if kind is MethodType:
            return self._resolve_method(callee, is_discarded)
        if kind is BuiltinMethodType:
            return self._resolve_builtin(callee)
        if kind is functools.partial:
            inner = self.resolve(callee.func, is_discarded)
            return functools.partial(inner, *callee.args, **callee.keywords)
        if issubclass(kind, Dispatcher):
            self._note(self._capture.real_behind(callee)._plain)
        elif isinstance(kind, ShadowType) and callable(callee):
            self._note(callee.__call__)
        elif package_of(kind.__module__) in ("numpy", "scipy") and callable(callee):
            method = callee.__call__
            if type(method) is MethodType:
                return self._resolve_method(method, is_discarded)
        return callee

    def _note(self, function: Any) -> None:
        """A run in plain Python can follow this call, if it has source."""
        function = getattr(function, "__func__", function)
        if type(function) is FunctionType:
            code = self._capture.view(function).__code__
            if HELPER in code.co_freevars:
                self._steps.checks.called.add(code.co_qualname)

    def _call_foreign(
        self, callee: Foreign, is_discarded: bool, /, *args: Any, **kwargs: Any
    ) -> Any:
        return self._steps.call(callee, args, kwargs, is_explicit=True, is_discarded=is_discarded)

    def _resolve_class(self, cls: Any, is_discarded: bool) -> Any:
        capture = self._capture
        if isinstance(cls, ShadowType):
            if self._steps.trace.may_run_plain and hasattr(capture.real_behind(cls), "__del__"):
                raise TraceError(f"the function makes a {cls.__name__}, which has a `__del__`")
            self._note(cls.__init__)  # type: ignore[misc]
            return cls
        real = capture.real_behind(cls)
        if real is str:
            return functools.partial(self._write_text, str)
        if issubclass(real, BaseException):
            return functools.partial(self._make_error, real)
        substitute = self._for_class(real)
        if substitute and real in _CONVERTING:
            return functools.partial(self._convert, real, substitute)
        if substitute:
            return substitute
        viewed = cls if real is not cls or "<locals>" in cls.__qualname__ else capture.view(cls)
        return self.resolve(viewed, is_discarded) if is_foreign(viewed) else viewed

    def _resolve_method(self, method: Any, is_discarded: bool) -> Any:
        function = method.__func__
        namespace = getattr(function, "__globals__", {})
        if type(namespace) is not dict:
            self._note(function)
            return method
        if package_of(namespace.get("__name__")) not in ("numpy", "scipy"):
            return method
        if manner_of(method) is Manner.PURE:
            return functools.partial(self._libraries.call_method, method)
        return self.resolve(self._steps.stand_in(self._steps.trace.tape.hold(method)), is_discarded)

    def _resolve_builtin(self, function: Any) -> Any:
        if function in _WRITING_TEXT:
            return functools.partial(self._write_text, function)
        if type(function.__self__) is str and function.__name__ in ("format", "join"):
            return functools.partial(self._call_on_text, function)
        if function is next:
            return functools.partial(self._convert, next, next)
        return function

    def _write_text(self, function: Callable[..., str], /, *args: object, **kwargs: object) -> Any:
        return function(*args, **kwargs) if kwargs else self._steps.text(function, args)

    def _call_on_text(self, method: Any, /, *args: Any, **kwargs: object) -> Any:
        if method.__name__ == "join" and len(args) == 1:
            args = (list(args[0]),)
        return self._steps.text(_call_method, (method.__self__, method.__name__, args, kwargs))

    def _make_error(self, cls: type, /, *args: object, **kwargs: object) -> object:
        return cls(*[self._steps.settle_text(x, is_message=True) for x in args], **kwargs)

    def _convert(self, real: Any, substitute: Any, /, *args: object, **kwargs: object) -> Any:
        if not (args and is_foreign(args[0])):
            return substitute(*args, **kwargs)
        if real is next:
            return self._steps.call(next, args, kwargs, manner=Manner.UNKNOWN, is_explicit=True)
        return self._steps.read(real, *args) if not kwargs else substitute(*args, **kwargs)


def _call_method(
    text: str, name: str, args: tuple[object, ...], kwargs: dict[str, object]
) -> object:
    return getattr(text, name)(*args, **kwargs)
