"""Objects of NumPy's and SciPy's that are called on traced arrays, or made from them."""

import contextlib
import functools
from collections.abc import Callable
from types import MethodType
from typing import Any

from nnvm._core.calls.trees import fold_tree
from nnvm.frontend.context import TraceContext
from nnvm.frontend.traced import traced_in
from nnvm.frontend.tracer import Tracer
from nnvm.numpy_api.dispatch import Composition, Unsupported, composition_for


def _unknown_in(*trees: Any) -> list[Any]:
    return [leaf for leaf in traced_in(trees) if not leaf._is_known]


def composed_method(cls: type, composition: Composition) -> Callable[..., Any]:
    name = composition.name.rpartition(".")[2]
    real = getattr(cls, name)

    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        unknown = _unknown_in(args, kwargs, getattr(self, "__dict__", None))
        # A subclass may have changed what the method computes.
        if not unknown or type(self).__bases__ != (cls,):
            return real(self, *args, **kwargs)
        try:
            return composition(unknown[0], (self, *args), kwargs)
        except Unsupported as cause:
            problem = f"{composition.name} is not supported with these arguments ({cause})"
        return unknown[0]._without_graph(problem, MethodType(real, self), args, kwargs)

    return method


def construct(trace: TraceContext[Tracer], cls: type, /, *args: Any, **kwargs: Any) -> Any:
    """Calls a class whose composition gives a function, which is what its objects compute."""
    # The object keeps the values that its arrays have now.
    args, kwargs = fold_tree((args, kwargs), lambda x: x.copy() if type(x) is Tracer else x)
    make_real = functools.partial(trace.capture.view(cls), *args, **kwargs)
    composition, unknown = composition_for(cls), _unknown_in(args, kwargs)
    if composition and unknown:
        with contextlib.suppress(Unsupported):
            return _TracedCurve(cls, composition(unknown[0], args, kwargs), make_real)
    return make_real()


class _TracedCurve:
    """Any use but a call is left to the library's own object, which needs plain values."""

    def __init__(self, cls: type, evaluate: Any, make_real: Callable[[], Any]) -> None:
        vars(self).update(_cls=cls, _evaluate=evaluate, _make_real=functools.cache(make_real))

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self._cls

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._evaluate:
            with contextlib.suppress(Unsupported):
                return self._evaluate(*args, **kwargs)
        return self._make_real()(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._become_real(), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._become_real(), name, value)

    def _become_real(self) -> Any:
        """From here on the object may be changed, so it has to answer the calls too."""
        vars(self)["_evaluate"] = None
        return self._make_real()
