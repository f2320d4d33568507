"""One run of a function on stand-ins."""

import contextlib
import contextvars
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, Self
from weakref import ref

import numpy as np
from numpy.typing import NDArray

from nnvm._core.calls.dispatch import ACTIVE_TRACE, Stage, is_dynamic, is_in_key
from nnvm._core.calls.state_lock import StateLock
from nnvm._core.calls.tape import bits_of
from nnvm._core.calls.trees import fold_tree, join
from nnvm._core.graph.indexed_graph import IndexedGraph
from nnvm._core.graph.node import Entry, Node, as_entry, attribute_to
from nnvm._core.graph.rewrite import Rewriter
from nnvm._core.graph.source import user_source
from nnvm._core.graph.values import TensorType, is_chunked, numeric_dtype, plain_array
from nnvm.autodiff.reverse_mode import varies_with
from nnvm.errors import ERROR_WATCHER, GradientError, NNVMError, TraceError
from nnvm.frontend.bodies import Body
from nnvm.frontend.callers import refuse_catching_float_errors
from nnvm.frontend.capture import Capture
from nnvm.frontend.decomposer import TracingDecomposer
from nnvm.frontend.memory import Memory
from nnvm.frontend.number import PYTHON_NUMBERS, TracedNumber
from nnvm.frontend.recording import Recording
from nnvm.frontend.results import Results
from nnvm.frontend.rule_guards import RuleGuards, is_unchanged
from nnvm.frontend.scalar import ScalarTracer
from nnvm.frontend.selection import Selection
from nnvm.frontend.snapshot import Snapshot
from nnvm.frontend.stages import Outcome, Stager
from nnvm.frontend.substitutes import Substitutes
from nnvm.frontend.traced import Traced
from nnvm.frontend.tracer import Tracer
from nnvm.ir.decomposition import Decomposer
from nnvm.ir.environment import Environment
from nnvm.ops.elementwise import cast, where
from nnvm.ops.fancy_indexing import gather, split_key, update
from nnvm.ops.functions import FunctionLibrary
from nnvm.ops.special_errors import Actions, actions_key, actions_reader
from nnvm.ops.views import as_weak, reshape, strong

MAX_OPERATIONS = 1_000_000

CAPTURED = (
    "this array is captured from outside the function and cannot be changed in it; pass it as an "
    "argument, or work on a .copy()"
)


class SeparateLocks(BaseException):
    """A trace needs state that is under several locks. It starts again once they are merged."""

    def __init__(self, locks: Sequence[StateLock]) -> None:
        self.locks = locks


class Trace:
    """Builds the graph and the stages of one call, and computes that call's result.

    At the end of a `with` block it lets go of all that it holds.
    """

    substitutes_class = Substitutes
    runs_here = True  # unlike one that gives a graph or tasks

    def __init__(self, values: list[Any], roots: dict[Hashable, Stage], key: Hashable) -> None:
        self.is_open = self.writes_back = True
        self.tape = Recording(values)
        self.stager = Stager(self.tape, roots, key)
        self.substitutes = self.substitutes_class(self)
        self.capture = Capture(_CaptureRecorder(self), self.substitutes)
        self.settle = Rewriter(self.decomposer().rule)
        self.has_other_orders = False  # whether NumPy may have made an array that is not in C order
        self.keeps_default_order = True  # whether results are in C order wherever NumPy's would be
        self.array_slots: dict[Any, str] = {}
        self.integer_slots: dict[Entry, int] = {}  # of the Python ints in the graph
        self.callers_memories: list[Memory] = []
        self.deliveries: list[tuple[Callable[[Any], None], Entry]] = []  # made after each call
        self.count = 0
        self.bodies: list[Body] = []  # the loops, branches and batches that are being traced
        self._tracers: dict[int, ref[Tracer]] = {}
        self._constants = Environment().values
        self._data: set[Node] = set()
        self._differentiated: list[Entry] = []
        self._failure: BaseException | None = None
        self.rule_guards: dict[int, RuleGuards] = {}  # by the number of their stage
        self.calls_python = False  # whether a user's operator, which may change anything, will run
        self._lock: StateLock | None = None
        self._callers_context = contextvars.copy_context()
        self._callers_error_actions = actions_reader()()
        self._settings: set[Callable[[], object]] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        """The trace is a cycle, which must not keep arrays and objects until it is collected."""
        self.capture.close()
        self.tape.close()
        for guards in self.rule_guards.values():
            guards.close()
        self.stager, self.settle = Stager(self.tape, {}, None), Rewriter()
        self._constants = Environment().values
        self.callers_memories, self.deliveries, self._failure = [], [], None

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
            result = function(self, *traced)
            if self._failure is not None:
                raise self._failure
            if before.has_changed():
                raise TraceError(
                    "the function changes a list, dict or dataclass that it was given, which "
                    "later calls would not do; change a copy, or return the new value"
                )
            self.capture.finish()
            return self.finish(result)
        finally:
            self.is_open = False
            ACTIVE_TRACE.reset(tokens[0])
            ERROR_WATCHER.reset(tokens[1])

    def snapshot(self, root: Any) -> Snapshot:
        return Snapshot(root, self.capture.is_stand_in)

    def _join_stand_ins(self, recipe: Any, *children: Any) -> Any:
        kind, names = recipe
        # The methods of a user's container read globals too.
        viewed = kind if kind in (tuple, list, dict) else self.capture.view(kind)
        return join((viewed, names), *children)

    def finish(self, result: Any) -> Any:
        """Plans the last stage, and returns the real result for the traced one."""
        results = Results(self, result)
        return self.stager.finish(results.outputs, results.record, results.in_c_order)

    def _note_error(self, error: NNVMError) -> None:
        """Plain NumPy would not raise these, so no `except` or `hasattr` may hide them."""
        if isinstance(error, TraceError | GradientError):
            self._failure = self._failure or error

    def check_open(self) -> None:
        if not self.is_open:
            raise TraceError(
                "a traced value is used after its function has returned; return it instead of "
                "keeping it"
            )

    @staticmethod
    def is_traced(value: object) -> bool:
        return issubclass(type(value), Traced)

    # State besides what the function captures.

    def depend_on_context(self, read: Callable[[], object]) -> None:
        """Makes a plan for each value of a flag that `read` finds in the caller's context."""
        self.depend_on_setting(read, self._callers_context.run(read), bool)

    def depend_on_setting(
        self, read: Callable[[], object], value: object, outcome: Outcome
    ) -> None:
        """`value` is what the caller had set. The function may have changed that since."""
        if read not in self._settings:
            self._settings.add(read)
            self.branch(self.tape.assume(read, value), outcome)

    def depend_on_error_actions(self) -> Actions:
        """Makes a plan for each state of `scipy.special.errstate`, and returns the caller's."""
        read = actions_reader()
        actions = self._callers_error_actions or dict.fromkeys(read(), "ignore")
        self.depend_on_setting(read, actions, actions_key)
        return actions

    def call_rule(self, rule: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Calls a user's rule of an operator, and guards what it reads."""
        if self.stager.is_planning:  # Its operator has tried it on these types before.
            return rule(*args, **kwargs)
        stage = len(self.stager.path)
        if stage not in self.rule_guards:
            guards = self.rule_guards[stage] = RuleGuards()
            self.tape.expect(self.tape.call(is_unchanged, self.tape.hold(guards.tape)))
        return self.rule_guards[stage].call(rule, *args, **kwargs)

    def hold_state(self, locks: Sequence[StateLock]) -> None:
        """From here to its end, no other call touches the state that is under these locks."""
        needed = [*locks, self._lock] if self._lock else locks
        if not (needed and self.runs_here and self.writes_back):
            return
        if len({lock.root() for lock in needed}) > 1:
            self._failure = SeparateLocks(needed)
            raise self._failure
        if self._lock is None:
            self._lock = needed[0]
            self.tape.call(self._lock.hold)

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
        memory.strides = array.strides
        self.array_slots[slot] = description
        self._note_order(array)
        if writable:
            memory.slot = slot
            self.callers_memories.append(memory)
        else:
            memory.refusal = CAPTURED
        return tracer

    def _note_order(self, array: NDArray[Any]) -> None:
        if not array.flags.c_contiguous:
            steps = [abs(step) for step, n in zip(array.strides, array.shape, strict=True) if n > 1]
            self.has_other_orders |= steps != sorted(steps, reverse=True)

    def number_entry(self, slot: int) -> Entry:
        entry = self.settle(as_weak(self.stager.feed(slot, f"number{slot}")))
        if type(self.tape.values[slot]) is int:
            self.integer_slots[entry] = slot
        return entry

    def known_array(self, array: NDArray[Any]) -> Tracer:
        """A tracer for an array that a library has just made."""
        is_writable = array.flags.writeable
        if not (array.flags.forc and array.dtype.isnative):
            array = array.astype(numeric_dtype(array.dtype))
        tracer = Tracer(self, None, TensorType(array.shape, array.dtype))
        tracer._memory = memory = Memory(self.settle, tracer._type, None, tracer._serial)
        memory.known = memory.root = tracer._array = array
        memory.strides, tracer._writable = array.strides, is_writable
        self._note_order(array)
        return tracer

    def view_of_known(self, source: Tracer, array: NDArray[Any]) -> Tracer:
        """A tracer for a NumPy view of what `source` gave as its value."""
        if not source._is_known or array.dtype != source.dtype:
            copy = self.known_array(array.copy())
            source._own_memory().may_share_with(copy._own_memory())
            return copy
        view = Tracer(self, None, TensorType(array.shape, array.dtype))
        view._memory, view._array, view._writable = source._memory, array, array.flags.writeable
        self._note_order(array)
        return view

    def as_array(self, value: Any) -> Any:
        """What `np.asarray` gives, as a tracer."""
        if issubclass(type(value), Tracer) and not isinstance(value, ScalarTracer):
            return value
        entry = as_entry(value)
        if entry.node.inputs or self.is_traced(value):
            return self.wrap(strong(entry), is_array=True)
        return self.known_array(np.array(entry.node.attrs["value"].value))

    # Values that the function computes.

    def wrap(self, entry: Entry, is_array: bool = False) -> Tracer:
        """A tracer for an entry that was just built. Without axes it is a scalar by default."""
        refuse_catching_float_errors()
        attribute_to(entry, user_source())
        settled = self.settle(entry)
        return Tracer(self, settled) if settled.shape or is_array else ScalarTracer(self, settled)

    def python_number(self, entry: Entry) -> Any:
        """The one element of `entry`, as a Python number that is still traced."""
        if entry.dtype.kind == "b":
            return bool(self.decide(entry, bool))
        widest = np.dtype(type(entry.dtype.type().item()))
        if entry.dtype.kind == "u" and entry.type.itemsize == 8:
            return self.pin(entry).item()
        return self.wrap(as_weak(cast(reshape(entry, shape=()), widest)))

    def register(self, tracer: Tracer) -> int:
        """Returns the tracer's serial number."""
        self.count += 1
        if self.count > MAX_OPERATIONS:
            raise TraceError(
                f"the function runs more than {MAX_OPERATIONS:,} array operations, and each one is "
                "recorded; write the loop as\n"
                "    state, _ = nnvm.scan(lambda state, _: (step(state), None), state, length=n)"
            )
        self._tracers[self.count] = ref(tracer)
        return self.count

    def forget_tracers_after(self, serial: int) -> None:
        """No stage can keep the values of a body's tracers, should they outlive it."""
        while self._tracers and next(reversed(self._tracers)) > serial:
            self._tracers.popitem()

    def select(self, x: Tracer, key: Any) -> Tracer:
        """`x[key]`, for a key that holds arrays."""
        template, arrays = split_key(key)
        if len(template) == 1 and _is_whole_mask(arrays[0], x):
            return Selection(self, x.to_entry(), self.settle(arrays[0]))
        result = self.wrap(gather(x, *arrays, index=template), is_array=... in template)
        self.has_other_orders |= len(result.shape) > 1 and len(template) > 1
        return result

    def assigned(self, x: Tracer, key: Any, value: Any) -> Entry:
        """The contents of `x` after `x[key] = value`, for a key that holds arrays."""
        template, arrays = split_key(key)
        if type(value) is Selection and len(template) == 1 and _is_whole_mask(arrays[0], x):
            full = value.full_under(self.settle(arrays[0]))
            if full is not None:
                return where(arrays[0], cast(full, x.dtype), x)
        result = update(x, value, *arrays, index=template)
        attribute_to(result, user_source())
        return result

    def check_write(self, memory: Memory) -> None:
        self.check_open()
        if memory.refusal:
            raise TraceError(memory.refusal)
        self.check_created_inside(memory.serial)

    def check_created_inside(self, serial: int) -> None:
        if self.bodies and serial <= self.bodies[-1].serial:
            raise TraceError(
                f"the function given to {self.bodies[-1].name} writes to an array from outside it; "
                "return the new value instead, in the carry if there is one"
            )

    @property
    def is_in_body(self) -> bool:
        return bool(self.bodies)

    def decomposer(self, library: FunctionLibrary | None = None) -> Decomposer:
        """What takes new nodes to primitives with known shapes."""
        return TracingDecomposer(self, library)

    # Values that the function asks for.

    def branch(self, slot: int, outcome: Outcome) -> Any:
        """`outcome` of the value in `slot`. What follows is planned for that outcome alone."""
        self.check_open()
        key = outcome(self.tape.values[slot])
        self.stager.branch(slot, outcome, self.count)
        return key

    def constant_value(self, entry: Entry) -> Any:
        value = self._constants.find(entry)
        is_whole = value is not None and np.asarray(value).dtype != object
        return np.asarray(value, entry.dtype)[()] if is_whole else None

    def decide(self, entry: Entry, outcome: Outcome) -> Any:
        """The value of `entry`, of which the function may use nothing but the `outcome`."""
        entry = self.settle(strong(entry))
        if (value := self.constant_value(entry)) is not None:
            return value
        if outcome is bool and self.bodies and (guess := self.bodies[-1].guess):
            return guess(entry)
        for body in reversed(self.bodies):
            body.check_independent(entry)
        held = self._held_entries()
        try:
            return self.stager.decide(entry, outcome, self.count, held)
        except Exception as error:
            self._failure = self._failure or error  # the plan could not repeat what follows
            raise

    def _held_entries(self) -> dict[tuple[int, int], Entry]:
        """What the function can still read, apart from the insides of bodies."""
        alive = {n: tracer for n, held in self._tracers.items() if (tracer := held()) is not None}
        self._tracers = {serial: self._tracers[serial] for serial in alive}
        last = self.bodies[0].serial if self.bodies else self.count
        return {
            (serial, number): entry
            for serial, tracer in alive.items()
            if serial <= last
            for number, entry in enumerate(tracer._held_entries())
        }

    def pin(self, entry: Entry) -> Any:
        """The value of `entry`, for the function to use in any way."""
        if self._differentiated and varies_with(entry, self._differentiated):
            raise GradientError(
                "a plain value would lose its derivative; write this step with NumPy's functions, "
                "wrap it with nnvm.register_op, or hold the value with nnvm.stop_gradient"
            )
        value = self.decide(entry, bits_of)
        if type(value) is np.ndarray:
            value = value.copy()
            value.flags.writeable = False
        return value

    def depends_on_data(self, entry: Entry) -> bool:
        """Whether `entry` is computed from array arguments, and not from parameters alone."""
        variables = IndexedGraph([entry]).variables
        return any(node in self._data or node not in self.stager.slots for node in variables)

    @property
    def is_differentiating(self) -> bool:
        return bool(self._differentiated)

    @contextlib.contextmanager
    def differentiating(self, entries: Sequence[Entry]) -> Iterator[None]:
        outer = self._differentiated
        self._differentiated = [*outer, *entries]
        try:
            yield
        finally:
            self._differentiated = outer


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
