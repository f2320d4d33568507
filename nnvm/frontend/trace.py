"""One run of a function on stand-ins."""

import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvm._core.calls.dispatch import Stage, is_dynamic, is_in_key
from nnvm._core.calls.trees import fold_tree, join
from nnvm._core.graph.node import Entry, Node, as_entry, attribute_to
from nnvm._core.graph.source import user_source
from nnvm._core.graph.values import TensorType, numeric_dtype, plain_array
from nnvm._support.context import ACTIVE_TRACE
from nnvm._support.lazy_arrays import is_chunked
from nnvm.errors import ERROR_WATCHER, FallbackWarning, GradientError, NNVMError, TraceError
from nnvm.frontend.callers import refuse_catching_float_errors
from nnvm.frontend.capture import StandInCapture
from nnvm.frontend.context import TraceContext
from nnvm.frontend.control.hooks import Hooks
from nnvm.frontend.decomposer import TracingDecomposer
from nnvm.frontend.memory import Memory
from nnvm.frontend.number import PYTHON_NUMBERS, TracedNumber
from nnvm.frontend.results import Results
from nnvm.frontend.scalar import ScalarTracer
from nnvm.frontend.selection import Selection
from nnvm.frontend.substitutes import Substitutes
from nnvm.frontend.traced import Traced
from nnvm.frontend.tracer import Tracer
from nnvm.ir.decomposition import Decomposer
from nnvm.ops.elementwise import cast, where
from nnvm.ops.fancy_indexing import gather, split_key, update
from nnvm.ops.functions import FunctionLibrary
from nnvm.ops.views import as_weak, reshape, strong

CAPTURED = (
    "this array is captured from outside the function and cannot be changed in it; pass it as an "
    "argument, or work on a .copy()"
)


class Trace(TraceContext[Tracer]):
    """Makes the stand-ins of one call, runs the function on them, and computes the result."""

    substitutes_class = Substitutes
    is_strict = False

    def __init__(self, values: list[object], roots: dict[Hashable, Stage], key: Hashable) -> None:
        super().__init__(values, roots, key)
        self.control = self.hooks = Hooks(self)
        self.substitutes = self.substitutes_class(self)
        self.capture = StandInCapture(_CaptureRecorder(self), self.substitutes)

    # Running the function.

    def run(
        self, function: Callable[..., Any], arguments: Any, names: Sequence[str] | None = None
    ) -> Any:
        """The real result of `function(self, args, kwargs)` on stand-ins for `arguments`."""
        slots, unused_names = iter(range(len(self.tape.values))), iter(names or ())

        def stand_in(leaf: Any) -> Any:
            if is_in_key(leaf):
                return self.capture.view(leaf)
            slot = next(slots)
            if not is_dynamic(leaf):
                return self.capture.load(slot)
            return self.argument(slot, next(unused_names, f"argument{slot}"))

        tokens = ACTIVE_TRACE.set(self), ERROR_WATCHER.set(self._note_error)
        try:
            traced = fold_tree(arguments, stand_in, self._join_stand_ins)
            before = self.snapshot(traced)
            result = self.hooks.run(lambda: function(self, *traced))
            if self.failure is not None:
                raise self.failure
            if before.has_changed():
                raise TraceError(
                    "the function changes a list, dict or dataclass that it was given, which "
                    "later calls would not do; change a copy, or return the new value"
                )
            self.capture.finish()
            self._report_fallbacks()
            return self.finish(result)
        finally:
            self.is_open = False
            ACTIVE_TRACE.reset(tokens[0])
            ERROR_WATCHER.reset(tokens[1])

    def _report_fallbacks(self) -> None:
        for fallback in self.hooks.regions.fallbacks.values():
            source = fallback.source
            if self.is_strict:
                error = TraceError(f"{fallback}; with strict=True, that is an error")
                error.location = source.quote() if source else ""
                raise error
            if fallback.is_slow and source and self.writes_back:
                warnings.warn_explicit(str(fallback), FallbackWarning, source.filename, source.line)

    def _join_stand_ins(self, recipe: Any, *children: Any) -> Any:
        kind, names = recipe
        # The methods of a user's container read globals too.
        viewed = kind if kind in (tuple, list, dict) else self.capture.view(kind)
        return join((viewed, names), *children)

    def finish(self, result: Any) -> Any:
        """Plans the last stage, and returns the real result for the traced one."""
        results = Results(self, result)
        results.check_targets()
        donated = results.donations()
        return self.stager.finish(results.outputs, results.record, results.in_c_order, donated)

    def _note_error(self, error: NNVMError) -> None:
        """Plain NumPy would not raise these, so no `except` or `hasattr` may hide them."""
        if isinstance(error, TraceError | GradientError):
            self.failure = self.failure or error

    @staticmethod
    def is_traced(value: object) -> bool:
        return issubclass(type(value), Traced)

    # Values that enter the graph.

    def argument(self, slot: int, name: str) -> Any:
        if type(self.tape.values[slot]) in PYTHON_NUMBERS:
            return TracedNumber(self, slot)
        if is_chunked(self.tape.values[slot]):
            raise TraceError(
                "this cannot take a Dask array; pass one chunk of it, such as x.blocks[0].compute()"
            )
        node = self.stager.feed(slot, name)
        if type(self.tape.values[slot]) is not np.ndarray:
            return ScalarTracer(self, node)
        self._data.add(node)
        return self._callers_array(node, slot, "an argument", writable=True)

    def captured_array(self, slot: int, writable: bool = False) -> Any:
        tape = self.tape
        slot = tape.in_values(slot)
        if type(tape.values[slot]) is not np.ndarray:
            slot = tape.call(plain_array, slot)
        tape.expect_layout(slot)
        node = self.stager.feed(slot, f"captured{slot}")
        return self._callers_array(node, slot, "a variable", writable)

    def _callers_array(self, node: Node, slot: int, description: str, writable: bool) -> Tracer:
        array, tracer = self.tape.values[slot], Tracer(self, node)
        memory = tracer._own_memory()
        memory.strides, memory.is_callers = array.strides, True
        if self.block_serial >= 0:  # It is first read in a region, but is older than that.
            memory.serial = tracer._serial = 0
        self.array_slots[slot] = description
        self._note_order(array)
        if writable:
            memory.slot = slot
            self.callers_memories.append(memory)
        else:
            memory.write_refusal = CAPTURED
        return tracer

    def _note_order(self, array: NDArray[Any]) -> None:
        if not array.flags.c_contiguous:
            steps = [abs(step) for step, n in zip(array.strides, array.shape, strict=True) if n > 1]
            self.has_other_orders |= steps != sorted(steps, reverse=True)

    def known_array(self, array: NDArray[Any]) -> Tracer:
        is_writable = array.flags.writeable
        if not (array.flags.forc and array.dtype.isnative):
            array = array.astype(numeric_dtype(array.dtype))
        tracer = Tracer(self, None, TensorType(array.shape, array.dtype))
        tracer._memory = memory = Memory(self.to_primitives, tracer._type, None, tracer._serial)
        memory.known = memory.root = tracer._array = array
        memory.strides, tracer._writable = array.strides, is_writable
        self._note_order(array)
        return tracer

    def view_of_known(self, source: Tracer, array: NDArray[Any]) -> Tracer:
        if not source._is_known or array.dtype != source.dtype:
            copy = self.known_array(array.copy())
            source._own_memory().may_share_with(copy._own_memory())
            return copy
        view = Tracer(self, None, TensorType(array.shape, array.dtype))
        view._memory, view._array, view._writable = source._memory, array, array.flags.writeable
        self._note_order(array)
        return view

    def as_array(self, value: Any) -> Any:
        if issubclass(type(value), Tracer) and not isinstance(value, ScalarTracer):
            return value
        entry = as_entry(value)
        if entry.node.inputs or self.is_traced(value):
            return self.wrap(strong(entry), is_array=True)
        return self.known_array(np.array(entry.node.attrs["value"].value))

    # Values that the function computes.

    def wrap(self, entry: Entry, is_array: bool = False) -> Tracer:
        refuse_catching_float_errors()
        attribute_to(entry, user_source())
        settled = self.to_primitives(entry)
        if self.block_serial >= 0:
            self.control.note_value(settled)
        return Tracer(self, settled) if settled.shape or is_array else ScalarTracer(self, settled)

    def python_number(self, entry: Entry) -> Any:
        if self.control.is_recording:
            scalar = self.wrap(reshape(entry, shape=()))
            return self.control.convert(type(entry.dtype.type().item()), [scalar])
        if entry.dtype.kind == "b":
            return bool(self.decide(entry, bool))
        widest = np.dtype(type(entry.dtype.type().item()))
        if entry.dtype.kind == "u" and entry.type.itemsize == 8:
            return self.pin(entry).item()
        return self.wrap(as_weak(cast(reshape(entry, shape=()), widest)))

    def select(self, x: Tracer, key: Any) -> Tracer:
        template, arrays = split_key(key)
        if len(template) == 1 and _is_whole_mask(arrays[0], x):
            return Selection(self, x.to_entry(), self.to_primitives(arrays[0]))
        result = self.wrap(gather(x, *arrays, index=template), is_array=... in template)
        self.has_other_orders |= len(result.shape) > 1 and len(template) > 1
        return result

    def assigned(self, x: Tracer, key: Any, value: Any) -> Entry:
        template, arrays = split_key(key)
        if type(value) is Selection and len(template) == 1 and _is_whole_mask(arrays[0], x):
            full = value.full_under(self.to_primitives(arrays[0]))
            if full is not None:
                return where(arrays[0], cast(full, x.dtype), x)
        result = update(x, value, *arrays, index=template)
        attribute_to(result, user_source())
        return result

    def decomposer(self, library: FunctionLibrary | None = None) -> Decomposer:
        return TracingDecomposer(self, library)


class _CaptureRecorder:
    """What the guards on captured state need of a trace."""

    def __init__(self, trace: Trace) -> None:
        tape = trace.tape
        self.hold, self.call = tape.hold, tape.call
        self.value, self.expect = tape.value, tape.expect
        self.expect_address = tape.expect_address
        self.array, self.is_traced = trace.captured_array, trace.is_traced


def _is_whole_mask(array: Entry, x: Tracer) -> bool:
    return array.dtype.kind == "b" and array.shape == x.shape != ()
