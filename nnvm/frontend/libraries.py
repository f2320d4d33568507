"""The calls of NumPy's and SciPy's that have no rule: they are folded, followed or made steps."""

import operator
from collections.abc import Callable, Sequence
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from nnvm._core.calls.trees import leaves_of
from nnvm._core.graph.node import as_entry
from nnvm.errors import ForeignCodeError, GradientError, NNVMError, TraceError
from nnvm.frontend.capture.approach import Restart
from nnvm.frontend.capture.origin import package_of, wraps_user_function
from nnvm.frontend.capture.purity import Manner, manner_of
from nnvm.frontend.context import TraceContext
from nnvm.frontend.known import call_concretely
from nnvm.frontend.steps.hazards import reach_of
from nnvm.frontend.steps.stepper import Steps
from nnvm.frontend.traced import are_known, targets_of, traced_in
from nnvm.frontend.tracer import Tracer
from nnvm.numpy_api.dispatch import REMEDY, implementation_of, qualified_name

Function = Callable[..., Any]
Args = Sequence[Any]
Kwargs = dict[str, Any]

# A step would show these a copy.
_ABOUT_MEMORY = frozenset(
    """as_strided byte_bounds frombuffer may_share_memory shares_memory nditer setflags
    resize""".split()  # noqa: SIM905
)
_CHANGING = ("set", "add_", "update", "extend", "insert")
_ASSIGNING = (setattr, operator.setitem, operator.delitem, operator.imul, operator.itruediv)
_MOST_STAGES = 24  # A function that decides more often than this is an iteration.


class Libraries:
    """`following` has the functions whose Python is being traced, from the outermost."""

    def __init__(self, trace: TraceContext[Tracer], steps: Steps) -> None:
        self.following: list[object] = []
        self._trace, self._steps = trace, steps
        self._holding_tracers: dict[int, object] = {}

    def is_helper(self, function: Function) -> bool:
        """Of a function that is being followed. It may change its arguments, or get stand-ins."""
        if not self.following or (python := _python_of(function)) is None:
            return False
        return python.__name__.startswith("_") or python.__module__.startswith("scipy._")

    def without_rule(self, problem: str, function: Function, args: Args, kwargs: Kwargs) -> Any:
        trace = self._trace
        entries = [as_entry(x) for x in traced_in((args, kwargs)) if not x._is_known]
        is_differentiated = trace.are_differentiated(entries)
        # Parameters change rarely, so the library itself may run on them while the trace does.
        may_fold = not (is_differentiated or any(map(trace.depends_on_data, entries)))
        may_fold = may_fold and are_known(targets_of(function, args, kwargs))
        may_fold = may_fold and manner_of(function) in (Manner.PURE, Manner.INERT)
        is_inner = bool(self.following) or type(function) is MethodType
        if (is_inner or not may_fold) and self._may_follow(function, args, kwargs):
            is_barred = trace.is_strict or is_differentiated or bool(trace.bodies)
            may_step = trace.runs_python and not is_barred
            return self._follow(problem, function, args, kwargs, may_fold or may_step)
        name = getattr(function, "__name__", "")
        if id(getattr(function, "__self__", None)) in self._holding_tracers:
            raise TraceError(f"{problem}; {REMEDY}")
        if may_fold and name not in _ABOUT_MEMORY:
            for target in traced_in(targets_of(function, args, kwargs)):
                target._check_write()
            return call_concretely(trace, function, args, kwargs)
        is_changing = type(function) is MethodType and name.startswith(_CHANGING)
        is_changing |= function in _ASSIGNING
        if type(function) is MethodType:  # The copy of a captured object may hold stand-ins.
            function = getattr(trace.capture.real_behind(function.__self__), name)
        is_unfit = is_changing or name in _ABOUT_MEMORY or reach_of([function]).has_stand_ins
        if is_unfit or not trace.runs_python:
            raise TraceError(f"{problem}; {REMEDY}")
        return self._steps.call(function, args, kwargs, problem=problem)

    def call_method(self, method: MethodType, /, *args: Any, **kwargs: Any) -> Any:
        """Of an object that traced code holds as it is."""
        holds_tracers = self.following or id(method.__self__) in self._holding_tracers
        if self._steps.takes_foreign(args, kwargs):
            return self._steps.call(method, args, kwargs)
        if not holds_tracers and are_known((args, kwargs)):
            return method(*args, **kwargs)
        problem = f"{qualified_name(type(method.__self__))}.{method.__name__} is not supported"
        return self.without_rule(problem, method, args, kwargs)

    def construct(self, cls: Any, /, *args: Any, **kwargs: Any) -> Any:
        trace, viewed = self._trace, self._trace.capture.view(cls)
        if self._steps.takes_foreign(args, kwargs):
            return self._steps.call(cls, args, kwargs)
        if are_known((args, kwargs)) or issubclass(cls, tuple | dict):
            return viewed(*args, **kwargs)
        problem = f"{qualified_name(cls)} is not supported"
        needs_following = self.following or trace.is_strict or not trace.runs_python
        entries = [as_entry(x) for x in traced_in((args, kwargs)) if not x._is_known]
        if not (needs_following or trace.are_differentiated(entries)):
            if not any(map(trace.depends_on_data, entries)):
                return viewed(*args, **kwargs)
            return self._steps.call(cls, args, kwargs, problem=problem)
        instance = viewed.__new__(viewed) if cls.__new__ is object.__new__ else None
        if instance is None or not self._may_follow(instance.__init__, args, kwargs):
            return viewed(*args, **kwargs)
        self._holding_tracers[id(instance)] = instance
        self._follow(problem, instance.__init__, args, kwargs, may_abandon=False)
        return instance

    def _may_follow(self, function: Function, args: Args, kwargs: Kwargs) -> bool:
        python = _python_of(function)
        if python is None or python in self._trace.capture.approach.abandoned:
            return False
        if python.__name__ in _ABOUT_MEMORY or self.following.count(python) > 4:
            return False
        # What NumPy's own functions come down to is the rule that has just declined.
        if package_of(python.__module__) == "numpy" and implementation_of(function):
            return False
        is_solver = str(python.__module__).startswith(("scipy.optimize", "scipy.integrate"))
        return not (is_solver and any(map(wraps_user_function, leaves_of((args, kwargs)))))

    def _follow(
        self, problem: str, function: Function, args: Args, kwargs: Kwargs, may_abandon: bool
    ) -> Any:
        trace, python = self._trace, _python_of(function)
        assert python is not None
        owner = (function.__self__,) if type(function) is MethodType else ()
        is_outermost, stages = not self.following, len(trace.stager.path)
        steps = self._steps.reported
        self.following.append(python)
        try:
            result = trace.capture.follow(python)(*owner, *args, **kwargs)
            if trace.failure is not None:
                raise trace.failure
            is_iteration = len(trace.stager.path) - stages > _MOST_STAGES
            is_worse = is_iteration or self._steps.reported > steps
            if not (is_outermost and may_abandon and is_worse):
                return result
        except Exception as error:
            if not is_outermost or trace.stager.failed_run:
                raise
            if not may_abandon:
                raise _blamed(trace, problem, error) from None
        finally:
            self.following.pop()
        trace.capture.approach.abandoned.add(python)
        trace.stop(Restart())


def _blamed(trace: TraceContext[Tracer], problem: str, error: Exception) -> BaseException:
    """The library's own errors about its arguments stay as they are."""
    cause = trace.failure if isinstance(trace.failure, Exception) else error
    if not isinstance(cause, TypeError | AttributeError) and trace.failure is None:
        return error
    trace.failure = None
    text = cause.message if isinstance(cause, NNVMError) else f"{type(cause).__name__}: {cause}"
    is_lost = isinstance(cause, GradientError) or trace.is_differentiating
    kind = ForeignCodeError if is_lost else TraceError
    remedy = "" if "register_op" in text else f"; {REMEDY}"
    return kind(f"{problem}, and its Python cannot be followed: {text}{remedy}")


def _python_of(function: object) -> FunctionType | None:
    if type(function) is MethodType:
        function = function.__func__
    elif type(function) is type(np.sum):
        function = function.__wrapped__  # type: ignore[attr-defined]
    if type(function) is not FunctionType:
        return None
    is_theirs = package_of(function.__globals__.get("__name__")) in ("numpy", "scipy")
    return function if is_theirs else None
