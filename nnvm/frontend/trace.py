"""One run of a function on stand-ins."""

import operator
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvm._core.calls.dispatch import Stage, is_dynamic, is_in_key
from nnvm._core.calls.journal import Journal
from nnvm._core.calls.trees import fold_tree, join
from nnvm._core.graph.node import Entry, Fusion, Node, as_entry, attribute_to
from nnvm._core.graph.source import user_source
from nnvm._core.graph.values import TensorType, numeric_dtype, plain_array
from nnvm._support.context import ACTIVE_TRACE
from nnvm._support.lazy_arrays import is_chunked
from nnvm.errors import ERROR_WATCHER, GradientError, NNVMError, TraceError
from nnvm.frontend.capture import StandInCapture
from nnvm.frontend.capture.approach import Approach
from nnvm.frontend.capture.origin import package_of
from nnvm.frontend.capture.stand_ins import is_foreign_data
from nnvm.frontend.capture.tape import is_plain
from nnvm.frontend.context import TraceContext
from nnvm.frontend.control.hooks import Hooks
from nnvm.frontend.decomposer import TracingDecomposer
from nnvm.frontend.exports import InSlot
from nnvm.frontend.memory import Memory
from nnvm.frontend.number import PYTHON_NUMBERS, TracedNumber
from nnvm.frontend.results import Results
from nnvm.frontend.scalar import ScalarTracer
from nnvm.frontend.selection import Selection
from nnvm.frontend.steps.foreign import is_foreign
from nnvm.frontend.steps.stepper import Steps
from nnvm.frontend.substitutes import Substitutes
from nnvm.frontend.traced import Traced
from nnvm.frontend.tracer import Tracer
from nnvm.ir.decomposition import Decomposer
from nnvm.ops.elementwise import astype, cast, where
from nnvm.ops.fancy_indexing import gather, split_key, update
from nnvm.ops.functions import FunctionLibrary
from nnvm.ops.ufuncs import root_or_reciprocal
from nnvm.ops.views import as_weak, reshape, strong

CAPTURED = (
    "this array is captured from outside the function and cannot be changed in it; pass it as an "
    "argument, or work on a .copy()"
)


class Trace(TraceContext[Tracer]):
    """Makes the stand-ins of one call, runs the function on them, and computes the result."""

    substitutes_class = Substitutes
    steps: Steps

    def __init__(
        self,
        values: list[object],
        roots: dict[Hashable, Stage],
        key: Hashable,
        journal: Journal,
        approach: Approach,
    ) -> None:
        super().__init__(values, roots, key, journal)
        journal.rewind()
        self.control = self.hooks = Hooks(self)
        self.steps = Steps(self)
        self.substitutes = self.substitutes_class(self, self.steps)
        self.capture = StandInCapture(_CaptureRecorder(self), self.substitutes, approach)
        self.originals: dict[int, tuple[object, object]] = {}  # of the copies that `grad` hands in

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
        float_settings = np.geterr()
        try:
            traced = fold_tree(arguments, stand_in, self._join_stand_ins)
            self.arguments.note(traced, self.capture.is_stand_in)
            result = self.hooks.run(lambda: function(self, *traced))
            if self.failure is not None:
                raise self.failure
            if self.float_checks.has_own_settings and np.geterr() != float_settings:
                raise TraceError("the function leaves `np.seterr` changed")
            self.float_checks.raise_errors()
            self.steps.checks.check_kept()
            self._check_fallbacks()
            return self.finish(result)
        except Exception as error:
            if self.failure is None or self.failure is error:
                raise
            raise self.failure from None  # The function has made another error of it.
        finally:
            self.is_open = False
            self.float_checks.restore_settings()
            ACTIVE_TRACE.reset(tokens[0])
            ERROR_WATCHER.reset(tokens[1])

    def _check_fallbacks(self) -> None:
        for fallback in self.fallbacks.values() if self.is_strict else ():
            if not fallback.is_exempt:
                error = TraceError(f"{fallback}; with strict=True, that is an error")
                error.location = fallback.source.quote() if fallback.source else ""
                raise error

    def _join_stand_ins(self, recipe: Any, *children: Any) -> Any:
        kind, names = recipe
        # The methods of a user's container read globals too.
        viewed = kind if kind in (tuple, list, dict) else self.capture.view(kind)
        return join((viewed, names), *children)

    def finish(self, result: Any) -> Any:
        """Plans the last stage, and returns the real result for the traced one."""
        results = Results(self, result)
        self.check_targets()
        donated = results.donations()
        has_writes = results.has_stores or self.has_waiting_writes()
        self.allow_rerun(has_writes, bool(donated))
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
        value = self.tape.values[slot]
        if type(value) in PYTHON_NUMBERS:
            return TracedNumber(self, slot)
        if is_chunked(value):
            raise TraceError(
                "this cannot take a Dask array; pass one chunk of it, such as x.blocks[0].compute()"
            )
        if self._takes_as_foreign(value):
            self.tape.expect(self.tape.call(type, slot))
            return self.steps.stand_in(slot)
        plain_array(value)
        node = self.stager.feed(slot, name)
        if type(value) is not np.ndarray:
            return ScalarTracer(self, node)
        self._data.add(node)
        return self._callers_array(node, slot, "an argument", writable=True)

    def _takes_as_foreign(self, value: object) -> bool:
        if type(value) is np.ndarray or isinstance(value, np.number | np.bool):
            return self.runs_python and (is_foreign_data(value) or value.dtype.kind == "m")
        return self.runs_python and package_of(type(value).__module__) != "nnvm"

    def number_in(self, slot: int, is_data: bool = False) -> Any:
        if type(self.tape.values[slot]) in PYTHON_NUMBERS:
            return TracedNumber(self, slot)
        node = self.stager.feed(slot, f"number{slot}")
        self._data.update([node] if is_data else [])
        scalar = ScalarTracer(self, node)
        if self.block_serial >= 0:
            scalar._serial = 0
        return scalar

    def array_in(self, slot: int, description: str | None) -> Tracer:
        node = self.stager.feed(slot, f"result{slot}")
        self._data.add(node)
        tracer = self._fed_array(node, slot)
        if description is not None:
            self.array_slots[slot] = description
        return tracer

    def are_one_object(self, a: Any, b: Any) -> bool | None:
        capture = self.capture
        if capture.real_behind(a) is capture.real_behind(b):
            return True
        a, b = (self.originals.get(id(x), (x, x))[1] for x in (a, b))
        if a is b:
            return True
        finders = [self._finder_of(x) for x in (a, b)]
        if not any(finders) or capture.real_behind(a.__class__) is not capture.real_behind(
            b.__class__
        ):
            return None
        slots = []
        for value, find in zip((a, b), finders, strict=True):
            if find is None and not (capture.is_stand_in(value) or is_plain(value)):
                return None
            slots.append(find() if find else capture.tape.hold(capture.real_behind(value)))
        return self.branch(self.tape.call(operator.is_, *slots), bool)

    def _finder_of(self, value: Any) -> Callable[[], int] | None:
        """What gives the slot of an object whose identity no guard has settled."""
        slot = None
        if type(value) is TracedNumber:
            slot = value._slot
        elif is_foreign(value) and type(value._source) is InSlot:
            slot = value._source.slot
        elif type(value) is Tracer and value._memory is not None and value._memory.whole() is value:
            slot = value._memory.slot
        return self.arguments.real_slot(value) if slot is None else lambda: slot

    def captured_array(self, slot: int, writable: bool = False) -> Any:
        tape = self.tape
        slot = tape.in_values(slot)
        if type(tape.values[slot]) is not np.ndarray:
            slot = tape.call(plain_array, slot)
        tape.expect_layout(slot)
        node = self.stager.feed(slot, f"captured{slot}")
        return self._callers_array(node, slot, "a captured array", writable)

    def _callers_array(self, node: Node, slot: int, description: str, writable: bool) -> Tracer:
        tracer = self._fed_array(node, slot)
        memory = tracer._own_memory()
        memory.is_callers, self.array_slots[slot] = True, description
        if writable:
            self.callers_memories.append(memory)
        else:
            memory.write_refusal = CAPTURED
        return tracer

    def _fed_array(self, node: Node, slot: int) -> Tracer:
        array, tracer = self.tape.values[slot], Tracer(self, node)
        memory = tracer._own_memory()
        memory.strides, memory.slot, memory.whole = array.strides, slot, weakref.ref(tracer)
        if self.block_serial >= 0:  # It is first read in a region, but is older than that.
            memory.serial = tracer._serial = 0
        self._note_order(array)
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
        attribute_to(entry, user_source())
        settled = self.to_primitives(entry)
        op = entry.node.op
        if self.float_checks.are_asked_for and op.fusion not in (Fusion.VIEW, Fusion.RESHAPE):
            operands = list(map(self.to_primitives, entry.node.inputs))
            is_elementwise = op.fusion == Fusion.ELEMENTWISE or op is root_or_reciprocal
            self.float_checks.check(settled, operands, op.name, is_elementwise)
        if self.steps.filters and _drops_imaginary_part(entry.node):
            raise TraceError("the function filters warnings, and NumPy would give a ComplexWarning")
        if self.handlers.open and entry.node.op is gather:
            self.note_check(settled)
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
        self.is_traced, self.number = trace.is_traced, trace.number_in
        self.branch, self.stop, self._trace = trace.branch, trace.stop, trace

    def array(self, slot: int) -> object:
        return self._trace.captured_array(slot, self._trace.runs_python)

    def is_in_region(self) -> bool:
        return self._trace.control.is_open


def _drops_imaginary_part(node: Node) -> bool:
    return node.op is astype and node.inputs[0].type.is_complex and node.dtype.kind in "iuf"


def _is_whole_mask(array: Entry, x: Tracer) -> bool:
    return array.dtype.kind == "b" and array.shape == x.shape != ()
