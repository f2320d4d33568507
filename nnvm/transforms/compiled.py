"""Functions that trace and plan themselves on first use."""

import functools
import inspect
import warnings
from collections.abc import Callable, Hashable
from types import FunctionType, MethodType
from typing import Any

from nnvm._core.calls.dispatch import (
    DEBUG_NANS,
    FOREIGN_CLASSES,
    Dispatcher,
    Stage,
    describe_arguments,
    is_dynamic,
)
from nnvm._core.calls.journal import Journal
from nnvm._core.calls.trees import fold_tree
from nnvm._core.runtime.allocator import release_memory
from nnvm._support.lazy_arrays import is_chunked
from nnvm.errors import ArgumentError, FallbackWarning, NaNError, NNVMError, TraceError
from nnvm.frontend.capture import Capture
from nnvm.frontend.capture.approach import Approach, Surprise
from nnvm.frontend.capture.functions import view_with_attributes
from nnvm.frontend.capture.stand_ins import is_foreign_data
from nnvm.frontend.explain import Explanation, explain_plan
from nnvm.frontend.fallbacks import Fallback, whole_function
from nnvm.frontend.plan_cache import MAX_PLANS, PlanCache
from nnvm.frontend.restarts import run_traces
from nnvm.frontend.standalone import StandaloneTrace
from nnvm.frontend.steps.managers import leave_all
from nnvm.frontend.steps.replay import run_plain
from nnvm.frontend.trace import Trace
from nnvm.ops.sparse import CorruptMatrixError
from nnvm.passes.hopes import HopeDashed
from nnvm.symbolic.graph import Graph
from nnvm.transforms.methods import MethodFunction
from nnvm.transforms.pickling import reduce_compiled

Args = tuple[Any, ...]
Kwargs = dict[str, Any]

_MOST_FAILURES = 8  # kinds of arguments, after which a function that never compiled is left alone


class Compiled(Dispatcher):
    """The base of compiled functions and models. A subclass says what to trace, in `_inline`."""

    _trace_class: type[Trace] = Trace
    _keeps_default_order = True
    _is_strict = False
    _runs_python = False

    def __init__(self, name: str, quiet_limit: int | None = None) -> None:
        self._plans = PlanCache(name, quiet_limit)
        self._eager: Any = None  # what calls on eager arrays go to, from the first one on
        self._approach = Approach()
        self._warned: set[str] = set()

    def _inline(self, trace: Trace, args: Args, kwargs: Kwargs) -> Any:
        """Does the work on stand-ins, be it as the whole of `trace` or as a part."""
        raise NotImplementedError

    def _stand_in(self, capture: Capture) -> "Compiled":
        return view_with_attributes(capture, self)

    def _trace(self, key: Hashable, leaves: list[object], journal: Journal) -> Any:
        """Also makes the call, in one way or another."""
        kind = self._trace_class
        if kind is Trace and any(map(is_chunked, leaves)):
            from nnvm.chunked.trace import ChunkedTrace  # slow to import, and seldom needed

            kind = ChunkedTrace
        if self._runs_python and _note_foreign_classes(leaves):
            key, leaves = describe_arguments(journal.args, journal.kwargs)
        traces: list[Trace] = []
        approach, fallbacks = self._approach.copy(), list[Fallback]()

        def new_trace() -> Trace:
            if traces and approach != self._approach:
                self._plans.clear(self._roots)  # They have been traced another way.
            roots = {} if DEBUG_NANS.get() else self._roots
            traces[:] = [self._prepared(kind(leaves.copy(), roots, key, journal, approach))]
            return traces[0]

        def run(trace: Trace) -> Any:
            try:
                return self._run_and_keep(trace, journal.args, journal.kwargs)
            except Exception as error:
                failed = trace.stager.failed_run
                may_try = not failed or failed.lets_python_try(error)
                trace.may_run_plain &= may_try and not trace.is_committed
                raise
            finally:
                fallbacks[:] = trace.fallbacks.values()

        try:
            result = run_traces(new_trace, run)
        except BaseException as error:
            if not (isinstance(error, Exception) and traces and traces[0].may_run_plain):
                leave_all(journal, error)
                raise
            failure = error
        else:
            self._approach = approach
            self._warn(next((each for each in fallbacks if each.is_slow), None))
            return result
        try:
            return self._fall_back(key, journal, failure)
        finally:
            del failure

    def _prepared(self, trace: Trace) -> Trace:
        trace.keeps_default_order, trace.is_strict = self._keeps_default_order, self._is_strict
        trace.runs_python = self._runs_python and trace.runs_here
        trace.may_run_plain = trace.runs_python and self._plain is not None
        return trace

    def _recover(
        self,
        key: Hashable,
        leaves: list[object],
        journal: Journal,
        stage: Stage,
        error: BaseException,
    ) -> Any:
        """After an error in a plan. What Python does before and after it, only Python knows."""
        if isinstance(error, Surprise | HopeDashed):
            if isinstance(error, Surprise):
                self._approach.learn(error.site, error.result)
            else:
                self._approach.abandoned.add(error.hope)
            self._plans.clear(self._roots)
            return self._trace(key, leaves, journal)
        if (
            isinstance(error, Exception)
            and self._plain is not None
            and stage.notes.lets_python_try(error)
        ):
            return self._fall_back(None, journal, error)
        leave_all(journal, error)
        raise error

    def _fall_back(self, key: Hashable, journal: Journal, failure: Exception) -> Any:
        """If the plain function raises too, then the error was no failure to compile it.

        Otherwise it runs for all later calls with this `key`, if one is given.
        """
        assert self._plain is not None
        if isinstance(failure, NaNError | CorruptMatrixError):
            raise failure
        try:
            result = run_plain(self._plain, journal)
        except Exception as error:
            # Ours is the same error, and names the shapes and the line.
            is_ours = isinstance(failure, NNVMError) and not isinstance(failure, TraceError)
            if not (is_ours and isinstance(failure, type(error))):
                raise
        else:
            if len(self._plain_keys) == MAX_PLANS:
                self._plain_keys.clear()
            self._plain_keys.update([] if key is None else [key])
            self._is_always_plain = len(self._plain_keys) >= _MOST_FAILURES and not self._roots
            self._warn(whole_function(self._plain, failure))
            return result
        raise failure

    def _warn(self, fallback: Fallback | None) -> None:
        if fallback is not None and (place := str(fallback.source)) not in self._warned:
            self._warned.add(place)
            source = fallback.source
            filename, line = (source.filename, source.line) if source else ("<unknown>", 0)
            warnings.warn_explicit(str(fallback), FallbackWarning, filename, line)

    def _run_and_keep(self, trace: Trace, args: Args, kwargs: Kwargs) -> Any:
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
        self._plain_keys.clear()
        self._eager, self._approach, self._is_always_plain = None, Approach(), False
        release_memory()

    def explain(self, /, *args: object, **kwargs: object) -> Explanation:
        """Prints the fused groups for these arguments, with their times and memory."""
        key, leaves = describe_arguments(args, kwargs)

        journal, approach = Journal(args, kwargs), Approach()

        def new_trace() -> Trace:
            trace = self._prepared(Trace(leaves.copy(), {}, key, journal, approach))
            trace.stager.graphs, trace.writes_back, trace.is_strict = [], False, False
            return trace

        def describe(trace: Trace) -> Explanation:
            trace.run(self._inline, (args, kwargs), self._leaf_names(args, kwargs))
            assert trace.stager.graphs is not None
            fallbacks = list(trace.fallbacks.values())
            return explain_plan(trace.stager.path, trace.stager.graphs, fallbacks)

        try:
            explanation = run_traces(new_trace, describe)
        except Exception as error:
            leave_all(journal, error)
            if (
                self._plain is None
                or any(map(is_chunked, leaves))
                or not isinstance(error, TraceError | TypeError | AttributeError)
            ):
                raise
            explanation = Explanation(f"{whole_function(self._plain, error)}\n  takes all the time")
        finally:
            journal.rewind()
        print(explanation)
        return explanation

    def _argument_names(self) -> list[str]:
        return []

    def _leaf_names(self, args: Args, kwargs: Kwargs) -> list[str]:
        known = self._argument_names()
        named = [(known[i] if i < len(known) else f"arg{i}", x) for i, x in enumerate(args)]
        return [name + path for name, x in (*named, *kwargs.items()) for path in _leaf_paths(x)]


def _note_foreign_classes(leaves: list[object]) -> bool:
    """Whether it has found any that are new, so that the key of the call has changed."""
    classes = {type(x) for x in leaves if not is_dynamic(x) and is_foreign_data(x)}
    new = classes - FOREIGN_CLASSES
    FOREIGN_CLASSES.update(new)
    return bool(new)


def _leaf_paths(tree: object) -> list[str]:
    def prefix(recipe: tuple[type, tuple[Hashable, ...] | None], *children: list[str]) -> list[str]:
        keys = recipe[1] or range(len(children))
        return [f"_{key}{p}" for key, paths in zip(keys, children, strict=True) for p in paths]

    return list(fold_tree(tree, lambda leaf: [""] if is_dynamic(leaf) else [], prefix))


class CompiledFunction(Compiled):
    """What `jit` returns. It is called like the function that it wraps."""

    __wrapped__: Callable[..., Any]
    _runs_python = True

    def __init__(self, function: Callable[..., Any], strict: bool = False) -> None:
        if not callable(function):
            raise ArgumentError(f"a function is needed, not a {type(function).__name__}")
        if type(function) is FunctionType:  # such as `terminal`, on an event of solve_ivp
            vars(self).update(vars(function))
        functools.update_wrapper(self, function, updated=())
        self._method_name, self._is_strict = getattr(function, "__name__", ""), strict
        super().__init__(getattr(function, "__qualname__", "a function"))
        if type(self) is CompiledFunction and not strict:
            self._plain = function

    def _inline(self, trace: Trace, args: Args, kwargs: Kwargs) -> Any:
        return self._function(trace)(*args, **kwargs)

    def _function(self, trace: Trace) -> Any:
        """The stand-in for the function that it wraps."""
        capture = trace.capture
        real = capture.unwrap(self)
        if isinstance(real.__wrapped__, Compiled) and not capture.tape.was_found(real):
            return real.__wrapped__  # It is only called, so its attributes need no guard.
        return trace.substitutes.callee(capture.part(real, "__wrapped__"))

    def graph(self, /, *args: object, **kwargs: object) -> Graph:
        """The graph that the function builds for these arguments, before any optimisation."""
        key, leaves = describe_arguments(args, kwargs)
        journal, approach, names = Journal(args, kwargs), Approach(), self._leaf_names(args, kwargs)
        graph: Graph = run_traces(
            lambda: StandaloneTrace(leaves.copy(), {}, key, journal, approach),
            lambda trace: trace.run(self._inline, (args, kwargs), names),
        )
        return graph

    def _argument_names(self) -> list[str]:
        try:
            parameters = inspect.signature(self).parameters.values()
        except ValueError:  # builtins and ufuncs may have none
            return []
        return [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]

    def _settings(self) -> Args:
        """The constructor's arguments after the function."""
        return ()

    def __set_name__(self, owner: type, name: str) -> None:
        self._method_name = name

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None:
            return self
        return MethodType(MethodFunction.of(self, instance, self._method_name), instance)

    def __reduce__(self) -> str | tuple[object, ...]:
        return reduce_compiled(
            self, (*self._settings(), True) if self._is_strict else self._settings()
        )

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.__wrapped__!r}>"
