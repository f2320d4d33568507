"""Functions that trace and plan themselves on first use."""

import functools
import inspect
from collections.abc import Callable, Hashable
from types import FunctionType, MethodType
from typing import Any

from nnvm._core.calls.dispatch import DEBUG_NANS, Dispatcher, describe_arguments, is_dynamic
from nnvm._core.calls.trees import fold_tree
from nnvm._core.runtime.allocator import release_memory
from nnvm._support.lazy_arrays import is_chunked
from nnvm.errors import ArgumentError
from nnvm.frontend.capture import Capture
from nnvm.frontend.capture.functions import view_with_attributes
from nnvm.frontend.explain import Explanation, explain_plan
from nnvm.frontend.plan_cache import PlanCache
from nnvm.frontend.restarts import run_traces
from nnvm.frontend.standalone import StandaloneTrace
from nnvm.frontend.trace import Trace
from nnvm.symbolic.graph import Graph
from nnvm.transforms.methods import MethodFunction
from nnvm.transforms.pickling import reduce_compiled

Args = tuple[Any, ...]
Kwargs = dict[str, Any]


class Compiled(Dispatcher):
    """The base of compiled functions and models. A subclass says what to trace, in `_inline`."""

    _trace_class: type[Trace] = Trace
    _keeps_default_order = True
    _is_strict = False

    def __init__(self, name: str) -> None:
        self._plans = PlanCache(name)
        self._eager: Any = None  # what calls on eager arrays go to, from the first one on

    def _inline(self, trace: Trace, args: Args, kwargs: Kwargs) -> Any:
        """Does the work on stand-ins, be it as the whole of `trace` or as a part."""
        raise NotImplementedError

    def _stand_in(self, capture: Capture) -> "Compiled":
        return view_with_attributes(capture, self)

    def _trace(self, key: Hashable, leaves: list[object], args: Args, kwargs: Kwargs) -> Any:
        kind = self._trace_class
        if kind is Trace and any(map(is_chunked, leaves)):
            from nnvm.chunked.trace import ChunkedTrace  # slow to import, and seldom needed

            kind = ChunkedTrace
        roots = {} if DEBUG_NANS.get() else self._roots
        return run_traces(
            lambda: kind(leaves.copy(), roots, key),
            lambda trace: self._run_and_keep(trace, args, kwargs),
        )

    def _run_and_keep(self, trace: Trace, args: Args, kwargs: Kwargs) -> Any:
        trace.keeps_default_order = self._keeps_default_order
        trace.is_strict = self._is_strict
        result = trace.run(self._inline, (args, kwargs))
        if DEBUG_NANS.get():
            return result
        tapes = [trace.tape, *(guards.recording for guards in trace.rule_guards.values())]
        for tape in tapes:
            for value in tape.held:
                trace.stager.footprint.add_data(value)
        referents = [each for tape in tapes for each in tape.referents]
        self._plans.add(trace.stager.path, trace.stager.footprint, referents)
        return result

    @property
    def plan_count(self) -> int:
        """How many plans have been made so far."""
        return self._plans.count

    def cache_clear(self) -> None:
        """Drops all plans, and gives the memory that waits for new results back to the system."""
        self._plans.clear(self._roots)
        self._eager = None
        release_memory()

    def explain(self, /, *args: object, **kwargs: object) -> Explanation:
        """Prints the fused groups for these arguments, with their times and memory."""
        key, leaves = describe_arguments(args, kwargs)

        def describe(trace: Trace) -> Explanation:
            trace.stager.graphs, trace.writes_back = [], False
            trace.run(self._inline, (args, kwargs), self._leaf_names(args, kwargs))
            fallbacks = trace.hooks.regions.fallbacks.values()
            return explain_plan(trace.stager.path, trace.stager.graphs, fallbacks)

        explanation = run_traces(lambda: Trace(leaves.copy(), {}, key), describe)
        print(explanation)
        return explanation

    def _argument_names(self) -> list[str]:
        return []

    def _leaf_names(self, args: Args, kwargs: Kwargs) -> list[str]:
        known = self._argument_names()
        named = [(known[i] if i < len(known) else f"arg{i}", x) for i, x in enumerate(args)]
        return [name + path for name, x in (*named, *kwargs.items()) for path in _leaf_paths(x)]


def _leaf_paths(tree: object) -> list[str]:
    def prefix(recipe: tuple[type, tuple[Hashable, ...] | None], *children: list[str]) -> list[str]:
        keys = recipe[1] or range(len(children))
        return [f"_{key}{p}" for key, paths in zip(keys, children, strict=True) for p in paths]

    return list(fold_tree(tree, lambda leaf: [""] if is_dynamic(leaf) else [], prefix))


class CompiledFunction(Compiled):
    """What `jit` returns. It is called like the function that it wraps."""

    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any], strict: bool = False) -> None:
        if not callable(function):
            raise ArgumentError(f"a function is needed, not a {type(function).__name__}")
        if type(function) is FunctionType:  # such as `terminal`, on an event of solve_ivp
            vars(self).update(vars(function))
        functools.update_wrapper(self, function, updated=())
        self._method_name, self._is_strict = getattr(function, "__name__", ""), strict
        super().__init__(getattr(function, "__qualname__", "a function"))

    def _inline(self, trace: Trace, args: Args, kwargs: Kwargs) -> Any:
        return self._function(trace)(*args, **kwargs)

    def _function(self, trace: Trace) -> Any:
        """The stand-in for the function that it wraps."""
        capture = trace.capture
        real = capture.unwrap(self)
        if isinstance(real.__wrapped__, Compiled) and not capture.tape.was_found(real):
            return real.__wrapped__  # It is only called, so its attributes need no guard.
        return capture.part(real, "__wrapped__")

    def graph(self, /, *args: object, **kwargs: object) -> Graph:
        """The graph that the function builds for these arguments, before any optimisation."""
        key, leaves = describe_arguments(args, kwargs)
        with StandaloneTrace(leaves, {}, key) as trace:
            graph: Graph = trace.run(self._inline, (args, kwargs), self._leaf_names(args, kwargs))
        return graph

    def _argument_names(self) -> list[str]:
        try:
            parameters = inspect.signature(self).parameters.values()
        except ValueError:  # builtins and ufuncs may have none
            return []
        return [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]

    def _settings(self) -> Args:
        """The constructor's arguments after the function."""
        return (True,) if self._is_strict else ()

    def __set_name__(self, owner: type, name: str) -> None:
        self._method_name = name

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None:
            return self
        return MethodType(MethodFunction.of(self, instance, self._method_name), instance)

    def __reduce__(self) -> str | tuple[object, ...]:
        return reduce_compiled(self, self._settings())

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.__wrapped__!r}>"
