"""Gradients, and what all the derivatives share."""

import contextlib
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nnvm._core.graph.node import Entry, as_entry
from nnvm._support.concurrency import cached_property
from nnvm.autodiff.derivative_note import Note
from nnvm.autodiff.reverse_mode import gradients, mark
from nnvm.errors import ArgumentError, GradientError
from nnvm.frontend.doubts import are_finite_where_used
from nnvm.frontend.loans import lend
from nnvm.frontend.number import TracedNumber
from nnvm.frontend.trace import Trace
from nnvm.frontend.tracer import Tracer
from nnvm.ir.registry import OPERATORS
from nnvm.numpy_api.dispatch import NumPyDispatch
from nnvm.ops import elementwise
from nnvm.ops.views import as_weak, reshape, strong
from nnvm.transforms.compiled import Args, CompiledFunction, Kwargs
from nnvm.transforms.leaves import (
    CONTAINERS,
    is_numeric,
    map_numbers,
    numbers_in,
    with_numbers,
)

ArgNums = int | Sequence[int]
Function = Callable[..., Any]


def grad(
    function: Function, argnums: ArgNums = 0, has_aux: bool = False, strict: bool = False
) -> CompiledFunction:
    """The gradient of a function that returns one real number.

    `argnums` picks the positional argument, or several for a tuple of gradients. With `has_aux`
    the function returns `(value, extra)`, and the result is `(gradient, extra)`.
    """
    return Gradient(function, argnums, has_aux, False, strict)


def value_and_grad(
    function: Function, argnums: ArgNums = 0, has_aux: bool = False, strict: bool = False
) -> CompiledFunction:
    """As `grad`, but the result is `(function(...), gradient)`, for the price of the gradient."""
    return Gradient(function, argnums, has_aux, True, strict)


def stop_gradient(x: Any) -> Any:
    """`x`, which derivatives take as constant. Containers are handled leaf by leaf."""

    def stop(leaf: Any) -> Any:
        if not isinstance(leaf, NumPyDispatch) or type(leaf) is TracedNumber:
            return leaf
        if leaf._is_eager:
            return leaf._invoke(elementwise.stop_gradient, [leaf], {})
        stopped = elementwise.stop_gradient(leaf)
        return leaf._wrap(as_weak(stopped) if leaf.to_entry().type.weak else stopped)

    return map_numbers(x, stop)


class Linearized:
    """A call of a function, with new nodes `xs` for the arguments that it is differentiated by."""

    def __init__(
        self, trace: Trace, call: Callable[[Args], Any], args: Args, positions: Sequence[int]
    ) -> None:
        self._trace = trace
        marked = list(args)
        pairs: list[tuple[Any, Any]] = []

        def stand_in(leaf: Any) -> Any:
            pairs.append((leaf, trace.wrap(mark(as_entry(leaf)), type(leaf) is Tracer)))
            trace.originals[id(pairs[-1][1])] = pairs[-1][::-1]
            return pairs[-1][1]

        for position in dict.fromkeys(positions):
            marked[position] = map_numbers(args[position], stand_in)
        self.inputs = tuple(marked[position] for position in positions)
        entries = [x.to_entry() for x in numbers_in(self.inputs)]
        # A region takes a Python number from beneath the node that makes it one.
        self.xs = [x.node.inputs[0] if x.type.weak else x for x in entries]
        if not self.xs:
            raise GradientError(f"the arguments to differentiate by hold no numbers; {CONTAINERS}")
        earlier = len(trace.doubts.decisions)
        with trace.differentiating(self.xs), contextlib.ExitStack() as loans:
            for original, given in pairs:
                if type(original) is Tracer:
                    loans.enter_context(lend(original, given))
            self.result = trace.control.run(lambda: call(tuple(marked)))
        self._decisions = trace.doubts.decisions[earlier:]
        for original, given in pairs:
            if given._memory is not None and given._memory.version:
                original[...] = given

    @cached_property
    def ys(self) -> list[Entry]:
        return [self._trace.to_primitives(strong(as_entry(y))) for y in numbers_in(self.result)]

    def guarded(self, results: Sequence[Entry], rows: Callable[[], Sequence[Entry]]) -> list[Entry]:
        """For derivatives whose first axes are those of `rows`, the values that they are of."""

        def exist() -> list[Entry]:
            pairs = zip(rows(), results, strict=True)
            padded = [
                reshape(y, shape=y.shape + (1,) * (len(x.shape) - len(y.shape))) for y, x in pairs
            ]
            return list(map(OPERATORS["isfinite"], padded))

        return self._trace.doubts.guarded(Note(results, self.ys, self.xs), exist, self._decisions)

    def pull_back(
        self, ys: Sequence[Entry], seeds: Sequence[Entry], is_for_later: bool = False
    ) -> list[Entry]:
        """The guarded gradients."""
        doubts = self._trace.doubts
        with doubts.deriving(is_for_later):
            note = Note(gradients(ys, self.xs, seeds), ys, self.xs, seeds)
            return doubts.guarded(note, lambda: are_finite_where_used(note), self._decisions)

    def like_inputs(self, entries: Sequence[Entry]) -> Any:
        return with_numbers(self.inputs, [self._trace.wrap(strong(x)) for x in entries])

    def like_result(self, entries: Sequence[Entry]) -> Any:
        arrays = list(map(self._trace.wrap, entries))
        for array, model in zip(arrays, numbers_in(self.result), strict=True):
            if type(model) is Tracer and model.shape == array.shape:
                array._lay_out(model._order(by_default=False))
        return with_numbers(self.result, arrays)


class Derivative(CompiledFunction):
    """The base of the transforms that take `argnums`."""

    def __init__(self, function: Function, argnums: ArgNums, strict: bool) -> None:
        super().__init__(function, strict)
        self._argnums, self._is_single = argnums, np.ndim(argnums) == 0
        try:
            self._positions = [operator.index(n) for n in np.ravel(argnums)]
        except TypeError:
            raise ArgumentError(f"argnums is an integer or several, not {argnums!r}") from None

    def _linearize(self, trace: Trace, args: Args, kwargs: Kwargs) -> Linearized:
        if not all(-len(args) <= number < len(args) for number in self._positions):
            raise ArgumentError(
                f"argnums={self._argnums} needs more than the {len(args)} positional arguments"
            )
        function = self._function(trace)
        positions = [number % len(args) for number in self._positions]
        return Linearized(trace, lambda marked: function(*marked, **kwargs), args, positions)

    def _select(self, by_argument: Any) -> Any:
        return by_argument[0] if self._is_single else by_argument


class Gradient(Derivative):
    def __init__(
        self,
        function: Function,
        argnums: ArgNums,
        has_aux: bool,
        with_value: bool,
        strict: bool = False,
    ) -> None:
        super().__init__(function, argnums, strict)
        self._has_aux, self._with_value = has_aux, with_value

    def _settings(self) -> Args:
        return self._argnums, self._has_aux, self._with_value

    def _inline(self, trace: Trace, args: Args, kwargs: Kwargs) -> Any:
        call = self._linearize(trace, args, kwargs)
        y = _objective(call.result, self._has_aux)
        found = self._gradients(
            trace, call, trace.to_primitives(strong(y)), as_entry(np.ones((), y.dtype))
        )
        gradient = self._select(call.like_inputs(found))
        if self._with_value:
            return call.result, gradient
        return (gradient, call.result[1]) if self._has_aux else gradient

    def _gradients(self, trace: Trace, call: Linearized, y: Entry, seed: Entry) -> list[Entry]:
        return call.pull_back([y], [seed])


class InnerGradient(Gradient):
    """The first half of a second derivative, which guards both."""

    def __init__(self, function: Function, argnums: ArgNums) -> None:
        super().__init__(function, argnums, False, False)

    def _gradients(self, trace: Trace, call: Linearized, y: Entry, seed: Entry) -> list[Entry]:
        with trace.doubts.deriving():
            return trace.doubts.unguarded(gradients([y], call.xs, [seed]), [y])


def _objective(result: Any, has_aux: bool) -> Entry:
    if has_aux:
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise GradientError("with has_aux=True the function returns a pair (value, extra)")
        result = result[0]
    if not is_numeric(result):
        raise GradientError(
            f"a gradient needs one real number, but the function returned a "
            f"{type(result).__name__}; to return more, pass has_aux=True"
        )
    y = as_entry(result)
    if y.shape != () or y.dtype.kind == "c":
        raise y.node.blame(
            GradientError(
                f"a gradient needs one real number, but the function returned {y.type}; "
                "reduce it, for instance with np.sum, or use nnvm.jacobian"
            )
        )
    return y
