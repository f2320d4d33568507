"""What the stand-ins ask of control flow. Each method gives None where no region has a say."""

import contextlib
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from types import CellType, CodeType
from typing import Any, NoReturn

import numpy as np

from nnvm._core.calls.trees import fold_tree, leaves_of
from nnvm._core.graph.indexed_graph import IndexedGraph
from nnvm._core.graph.node import Entry, Node, Op, as_entry
from nnvm.errors import AliasingError
from nnvm.frontend.capture.purity import Manner
from nnvm.frontend.context import TraceContext
from nnvm.frontend.control import varying
from nnvm.frontend.control.arrays import Arrays
from nnvm.frontend.control.calls import record_step
from nnvm.frontend.control.closing import await_token
from nnvm.frontend.control.constructs import Constructs
from nnvm.frontend.control.draws import record_draw
from nnvm.frontend.control.kinds import (
    BOOL,
    COMPLEX,
    Kind,
    Number,
    RegionScalar,
    has_mixed_dtypes,
    number_of,
    stand_in,
)
from nnvm.frontend.control.lists import GrowingList, call_on_lists
from nnvm.frontend.control.mathematics import call_math
from nnvm.frontend.control.numbers import takes_numbers
from nnvm.frontend.control.regions import Mode, Regions
from nnvm.frontend.control.signals import NeedsPython, NotCompilable
from nnvm.frontend.control.varying_functions import CREATING, call_rule
from nnvm.frontend.control.windows import Window, index_number
from nnvm.frontend.memory import Memory
from nnvm.frontend.number import TracedNumber
from nnvm.frontend.paths import Path
from nnvm.frontend.scalar import ScalarTracer
from nnvm.frontend.steps.requests import Request
from nnvm.frontend.steps.stepper import Steps
from nnvm.frontend.syntax import HELPER, rewritten_code
from nnvm.frontend.traced import traced_in
from nnvm.frontend.tracer import Tracer
from nnvm.ir.regions.statements import Compute
from nnvm.ops.region import from_parts

# Up to this many items are picked out by a loop, and more by a fused gather.
_FEW_INDICES = 64


class Hooks:
    """`direct_writes` are the caller's arrays that a region writes to itself, as they overlap."""

    def __init__(self, trace: TraceContext[Tracer]) -> None:
        self.regions, self._trace = Regions(trace), trace
        self.direct_writes: list[Memory] = []
        self._constructs = Constructs(self.regions)
        self._cell = CellType(self._constructs)

    def run(self, function: Callable[[], Any]) -> Any:
        regions = self.regions
        is_whole = regions.mode in (Mode.WHOLE, Mode.SHARED)
        if not is_whole or self._trace.transform_depth != regions.whole_depth or self.is_recording:
            return function()
        if not regions.can_compile:
            raise NeedsPython("its arrays may share memory")
        try:
            return self.regions.enclose(function)
        except NotCompilable as failure:
            raise NeedsPython(failure.cause) from None

    def rewritten(
        self, code: CodeType, namespace: Mapping[str, object]
    ) -> tuple[CodeType, dict[str, CellType]]:
        if (other := rewritten_code(code, namespace)) is None:
            self._trace.handlers.has_unseen |= bool(code.co_exceptiontable)
            return code, {}
        return other, {HELPER: self._cell}

    @property
    def shares_arguments(self) -> bool:
        return self.regions.mode is Mode.SHARED

    @property
    def can_compile(self) -> bool:
        return self.regions.can_compile

    @property
    def is_open(self) -> bool:
        return self.regions.arrays is not None

    @property
    def is_recording(self) -> bool:
        return self.regions.is_recording

    def await_token(self, token: Entry) -> None:
        await_token(self._trace, self.regions.arrays, token)

    def differentiated_inside(self, entry: Entry) -> list[Node]:
        """The variables of the open region may hold anything, as far as is known yet."""
        if not (self.is_open and self._arrays.recorder.is_differentiated):
            return []
        slots = self._trace.stager.slots
        return [x for x in IndexedGraph([entry]).variables if x not in slots and x.type.is_inexact]

    @property
    def _arrays(self) -> Arrays:
        assert self.regions.arrays is not None
        return self.regions.arrays

    def check_outside(self, entry: Entry) -> None:
        if self.regions.is_inside(entry):
            self._arrays.recorder.refuse("Python needs a value that it computes")

    def check_distinct(self, a: Tracer, b: Tracer) -> None:
        """For `a is b`, on two stand-ins."""
        if a._memory is None or b._memory is None:
            return
        if self.is_open:
            arrays, buffers = self._arrays, self._arrays.recorder.buffers
            if not arrays.pointers.isdisjoint(map(buffers.get, (a._memory, b._memory))):
                arrays.recorder.refuse("it asks which array a variable holds")
        if (
            self.regions.count
            and b._memory in (a._memory.maybe_shared or ())
            and a._memory is not b._memory
        ):
            raise AliasingError("`is` cannot tell these arrays apart")

    def in_region(self, action: Callable[[Arrays], Any], root: object) -> Any:
        if self.is_recording:
            return action(self._arrays)
        if self.can_compile:
            with contextlib.suppress(NotCompilable):
                return self.regions.enclose(lambda: action(self._arrays), root)
        self.refuse("it uses a list that a compiled loop has grown")

    def refuse(self, cause: str) -> NoReturn:
        if self.is_open:
            self._arrays.recorder.refuse(cause)
        raise NeedsPython(cause)

    def record_step(self, steps: Steps, request: Request) -> object:
        if self._trace.bodies or self.regions.is_suspended or self._arrays.enclosing:
            self.refuse("a transformed function has a step")
        is_draw = request.manner is Manner.DRAW
        if is_draw and (drawn := record_draw(self._arrays, request)) is not None:
            return drawn
        request.is_exempt &= not is_draw
        return record_step(self._arrays, steps, request)

    def is_inside(self, value: Any) -> bool:
        """Whether an array or a number may have no value until the open region runs."""
        return number_of(value) is None or self.regions.is_inside(as_entry(value))

    # Numbers.

    def _on_numbers(
        self, values: Sequence[object], compute: Callable[[list[Number]], Number | None]
    ) -> Any:
        """Outside a region, a number of several kinds gets one to itself."""
        is_recording = self.is_recording
        if not is_recording and not (RegionScalar in map(type, values) and self.can_compile):
            return None
        numbers = list(filter(None, map(number_of, values)))
        if len(numbers) < len(values):
            return None
        if is_recording:
            result = compute(numbers)
            return None if result is None else stand_in(self._trace, result)
        try:
            return self.regions.enclose(lambda: self._on_numbers(values, compute))
        except NotCompilable:
            return None

    def operate(self, op: Op, operands: Sequence[object], is_operator: bool) -> Any:
        if not takes_numbers(op):
            return None
        return self._on_numbers(
            operands, lambda xs: self._arrays.numbers.apply(op, xs, is_operator)
        )

    def call_math(self, function: Callable[..., object], args: Sequence[object]) -> Any:
        def compute(operands: list[Number]) -> Number | None:
            return call_math(self._arrays.recorder, self._arrays.numbers, function, operands)

        return self._on_numbers(args, compute)

    def extreme(self, is_max: bool, values: Sequence[object]) -> Any:
        return self._on_numbers(values, lambda xs: self._arrays.numbers.extreme(is_max, xs))

    def convert(self, cls: type, args: Sequence[object]) -> Any:
        """To one of Python's or NumPy's classes of numbers."""
        return self._on_numbers(args, functools.partial(self._converted, cls))

    def _converted(self, cls: type, operands: list[Number]) -> Number | None:
        numbers = self._arrays.numbers
        if cls is complex and len(operands) == 2 and all(x.dtype.kind != "c" for x in operands):
            return Number(from_parts(*(numbers.to_float(x).entry for x in operands)), (COMPLEX,))
        if len(operands) != 1:
            return None
        (x,) = operands
        if cls is int or cls is float:
            return numbers.to_int(x) if cls is int else numbers.to_float(x)
        if cls is bool:
            return Number(numbers.truth(x), (BOOL,))
        return Number(
            numbers.to_dtype(x, np.dtype(cls), False), (Kind(np.dtype(cls), cls is complex),)
        )

    def consume(self, function: Callable[..., object], items: object, *rest: object) -> Any:
        """Python's `sum`, `max` or `min`, as a loop."""
        each = self._constructs.each
        return self._constructs.consume(function, lambda add: each(items, add), *rest)

    def check_exact(self, scalar: ScalarTracer) -> None:
        number = number_of(scalar)
        assert number is not None
        self._arrays.numbers.integers.exact(number)

    # Arrays. These are asked only while a region is open.

    def is_in_memory(self, memory: Memory) -> bool:
        return self._arrays.is_in_memory(memory)

    def _is_held(self, tracer: Tracer) -> bool:
        if tracer._memory is None:
            return tracer._serial <= self._trace.block_serial
        return self._arrays.is_in_memory(tracer._memory)

    def note_value(self, entry: Entry) -> None:
        if entry.node.inputs and not self.regions.is_suspended:
            self._arrays.recorder.emit(Compute(entry))

    def read(self, tracer: Tracer) -> Entry | None:
        if not self._is_held(tracer):
            return None
        window = self._arrays.window_of(tracer)
        return self._arrays.load(window.view, window.is_safe)

    def write(self, memory: Memory, path: Path, value: Entry) -> None:
        arrays = self._arrays
        if self.regions.is_suspended:
            arrays.recorder.refuse("a transformed function in it writes to an array from outside")
        arrays.store(Window.of(arrays.view_at(memory, path)), value)

    def _takes_key(self, tracer: Tracer, key: Sequence[object], is_write: bool) -> bool:
        if self.regions.is_suspended:
            return False
        traced = [x for x in key if self._trace.is_traced(x)]
        traced += traced_in([(x.start, x.stop, x.step) for x in key if type(x) is slice])
        if varying.is_basic(key):
            is_item = len(key) == tracer.ndim and all(map(index_number, key))
            return bool(traced) or (is_item and self._is_held(tracer))
        if any(type(x) is varying.VaryingArray for x in traced):
            return True
        count = next(
            (n for n, x in enumerate(key) if not _is_integer_array(x) and not index_number(x)),
            len(key),
        )
        if not count or not all(type(x) is slice or x is ... for x in key[count:]):
            return False
        size = math.prod(np.broadcast_shapes(*(getattr(x, "shape", ()) for x in key[:count])))
        return self._is_held(tracer) and (is_write or size <= _FEW_INDICES)

    def get_items(self, tracer: Tracer, key: object) -> object:
        parts = key if type(key) is tuple else (key,)
        if not self._takes_key(tracer, parts, False):
            return None
        return varying.get_items(self._arrays, self._arrays.window_of(tracer), parts, tracer)

    def set_items(self, tracer: Tracer, key: object, value: object) -> bool:
        parts = key if type(key) is tuple else (key,)
        is_varying = type(value) is varying.VaryingArray and not self.regions.is_suspended
        is_item = len(parts) == tracer.ndim and all(map(index_number, parts))
        is_taken = is_varying or self._takes_key(tracer, parts, True)
        if has_mixed_dtypes(value) and self.is_recording and not (is_item and is_taken):
            tracer[key] = self.convert(tracer.dtype.type, [value])
            return True
        if not is_taken:
            return False
        tracer._check_write()
        varying.set_items(self._arrays, self._arrays.window_of(tracer), parts, value)
        return True

    def call_function(
        self, function: Any, args: Sequence[Any], kwargs: Mapping[str, object]
    ) -> object:
        """For one of NumPy's. This is also asked outside regions, for the sake of lists."""
        if GrowingList in map(type, args):
            return call_on_lists(function, args, kwargs)
        if not self.is_recording:
            return None
        traced = traced_in((args, kwargs))
        if function in (np.array, np.asarray) and args and any(map(has_mixed_dtypes, traced)):
            return self._array_of_mixed(function, args, kwargs)
        if isinstance(function, np.ufunc) and function.signature is None and not kwargs:
            return None
        is_varying = any(type(x) is varying.VaryingArray for x in traced)
        if not is_varying and function in CREATING and args:
            sizes = traced_in(args if function is np.arange else args[0])
            is_varying = any(type(x) is not TracedNumber and index_number(x) for x in sizes)
        return call_rule(self._arrays, function, args, kwargs) if is_varying else None

    def _array_of_mixed(
        self, function: Any, args: Sequence[Any], kwargs: Mapping[str, object]
    ) -> object:
        """It has one dtype on all paths if that is given, or if an item always has the widest."""
        numbers = list(filter(None, map(number_of, leaves_of(args[0]))))
        widest = np.result_type(*(kind.dtype for x in numbers for kind in x.kinds))
        is_sure = any(all(kind.dtype == widest for kind in x.kinds) for x in numbers)
        if not (is_sure or "dtype" in kwargs or args[1:]):
            return None
        items = fold_tree(
            args[0], lambda x: self.convert(widest.type, [x]) if has_mixed_dtypes(x) else x
        )
        return self._trace.capture.view(function)(items, *args[1:], **kwargs)


def _is_integer_array(value: object) -> bool:
    return type(value) is Tracer and value.dtype.kind in "iu"
