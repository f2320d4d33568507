"""The state of one trace, which its stand-ins share: the graph, the tape and the stages so far."""

import contextlib
import contextvars
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from types import CellType, CodeType
from typing import Any, Generic, NoReturn, Protocol, Self, TypeVar
from weakref import ref

import numpy as np
from numpy.typing import NDArray

from nnvm._core.calls.dispatch import Stage
from nnvm._core.calls.journal import Journal
from nnvm._core.calls.state_lock import StateLock
from nnvm._core.calls.tape import bits_of
from nnvm._core.graph.indexed_graph import IndexedGraph
from nnvm._core.graph.node import Entry, Node, Op
from nnvm._core.graph.rewrite import Rewriter
from nnvm.autodiff.derivative_note import Note
from nnvm.autodiff.reverse_mode import varies_with
from nnvm.errors import ForeignCodeError, TraceError
from nnvm.frontend.arguments import Arguments
from nnvm.frontend.capture import Capture
from nnvm.frontend.capture.approach import REAL_CLASSES, Restart
from nnvm.frontend.capture.scalar_classes import is_unseen
from nnvm.frontend.capture.tape import Substitutes
from nnvm.frontend.doubts import Doubts
from nnvm.frontend.fallbacks import Fallback
from nnvm.frontend.float_checks import FloatChecks
from nnvm.frontend.handlers import Handlers, traced_frames
from nnvm.frontend.memory import Memory
from nnvm.frontend.paths import Path
from nnvm.frontend.recording import Recording
from nnvm.frontend.rule_guards import Result, RuleGuards, is_unchanged
from nnvm.frontend.snapshot import Snapshot
from nnvm.frontend.stages import Outcome, Stager
from nnvm.frontend.write_back import any_overlap, check_shared_target, check_target
from nnvm.ir.decomposition import Decomposer
from nnvm.ir.environment import Environment
from nnvm.ops.functions import FunctionLibrary
from nnvm.ops.special_errors import Actions, actions_key, actions_reader
from nnvm.ops.views import as_weak, strong
from nnvm.passes.hopes import Hope

MAX_OPERATIONS = 1_000_000
# Each takes up to a millisecond to plan, and other data need other plans. The plain function runs
# instead, which is a greater loss if a loop has been compiled.
MOST_DECISIONS, MOST_DECISIONS_AFTER_A_LOOP = 1000, 20_000
_VALUES_OF_A_DECISION = 100  # Looking through so many live values takes as long.

Value = NDArray[np.generic] | np.generic
OutcomeT = TypeVar("OutcomeT", bound=Hashable)


class HoldsEntries(Protocol):
    def _held_entries(self) -> Iterator[Entry]:
        """What later stages may read of it."""

    def _drop_value(self) -> None:
        """Its trace has ended."""


ArrayT = TypeVar("ArrayT", bound=HoldsEntries)


class OpenBody(Protocol):
    """A loop, branch or batch that is being traced."""

    name: str
    serial: int  # how many tracers the trace had made before it
    guess: Callable[[Entry], bool] | None
    path: list[Entry]
    takes_regions: bool
    effects: Entry | None  # the token from before it

    def check_independent(self, entry: Entry) -> None:
        """Raises if `entry` may differ from step to step."""


class LibrarySubstitutes(Substitutes, Protocol):
    """Also converts the objects that pass between traced code and a library's functions."""

    def callee(self, function: object, is_discarded: bool = False) -> Any: ...

    def is_helper(self, function: Any, /) -> bool: ...

    def without_rule(self, problem: str, function: Any, args: Any, kwargs: Any, /) -> Any: ...

    def call_on_foreign(self, function: Any, args: Any, kwargs: Any) -> Any: ...

    def adopt(self, value: object, given: list[tuple[NDArray[np.generic], object]]) -> object: ...

    def release(self, value: object) -> object: ...


class PythonSteps(Protocol):
    """What the others ask of `steps.Steps`, which explains each."""

    def takes_foreign(self, args: Sequence[object], kwargs: dict[str, object]) -> bool: ...

    def call(
        self, callee: Any, args: Sequence[object], kwargs: dict[str, object], **traits: Any
    ) -> Any: ...

    def text(self, function: Callable[..., object], parts: Sequence[object]) -> Any: ...

    def enter(self, manager: Any, is_explicit: bool = False) -> Any: ...

    def leave(
        self, manager: Any, error: BaseException | None, is_explicit: bool = False
    ) -> Any: ...


class ControlHooks(Protocol):
    """What stand-ins ask of `control.Hooks`, which explains each."""

    direct_writes: list[Memory]

    @property
    def shares_arguments(self) -> bool: ...

    @property
    def can_compile(self) -> bool: ...

    @property
    def is_open(self) -> bool: ...

    @property
    def is_recording(self) -> bool: ...

    def run(self, function: Callable[[], Any]) -> Any: ...

    def differentiated_inside(self, entry: Entry) -> list[Node]: ...

    def rewritten(
        self, code: CodeType, namespace: Mapping[str, object]
    ) -> tuple[CodeType, dict[str, CellType]]: ...

    def record_step(self, steps: Any, request: Any) -> object: ...

    def is_inside(self, value: Any) -> bool: ...

    def check_outside(self, entry: Entry) -> None: ...

    def check_distinct(self, a: Any, b: Any) -> None: ...

    def check_exact(self, scalar: Any) -> None: ...

    def in_region(self, action: Callable[..., Any], root: object) -> Any: ...

    def refuse(self, cause: str) -> NoReturn: ...

    def operate(self, op: Op, operands: Sequence[object], is_operator: bool) -> Any: ...

    def call_math(self, function: Callable[..., object], args: Sequence[object]) -> Any: ...

    def extreme(self, is_max: bool, values: Sequence[object]) -> Any: ...

    def convert(self, cls: type, args: Sequence[object]) -> Any: ...

    def consume(self, function: Callable[..., object], items: object, *rest: object) -> Any: ...

    def is_in_memory(self, memory: Memory) -> bool: ...

    def note_value(self, entry: Entry) -> None: ...

    def read(self, tracer: Any) -> Entry | None: ...

    def write(self, memory: Memory, path: Path, value: Entry) -> None: ...

    def get_items(self, tracer: Any, key: object) -> object: ...

    def set_items(self, tracer: Any, key: object, value: object) -> bool: ...

    def call_function(
        self, function: Any, args: Sequence[Any], kwargs: Mapping[str, object]
    ) -> object: ...


class SeparateLocks(BaseException):
    """A trace needs state that is under several locks. It starts again once they are merged."""

    def __init__(self, locks: Sequence[StateLock]) -> None:
        self.locks = locks


class TraceContext(ABC, Generic[ArrayT]):
    """Builds the graph and the stages of one call.

    It knows no class of stand-ins: `Trace` makes them, and `ArrayT` is the one for arrays. At the
    end of a `with` block it lets go of all that it holds.
    """

    capture: Capture
    control: ControlHooks
    substitutes: LibrarySubstitutes
    steps: PythonSteps
    most_operations = MAX_OPERATIONS
    most_decisions = MOST_DECISIONS
    is_strict = False
    needs_exact_kinds = False  # Then `max(x, 0)` decides whether it gives the int.
    runs_python = False  # whether its plan may store, take foreign objects and call libraries
    may_run_plain = False  # whether the plain function can run if it fails
    runs_here = True  # unlike one that gives a graph or tasks

    def __init__(
        self, values: list[object], roots: dict[Hashable, Stage], key: Hashable, journal: Journal
    ) -> None:
        self.is_open = self.writes_back = True
        self.is_committed = False  # Its writes are being made.
        self.may_be_surprised = False  # by what a step in a compiled loop gives
        self.tape = Recording(values, journal)
        self.handlers = Handlers()
        self.arguments = Arguments(self.tape, lambda slot: self.branch(slot, bool))
        self.fallbacks: dict[Hashable, Fallback] = {}
        self.loop_depth = 0
        self.effect_outputs: list[Entry] = []  # of the regions that have steps or draws
        self._flushed_effects = 0
        self._checks: list[Entry] = []
        self.float_checks, self.doubts = FloatChecks(self), Doubts(self)
        self.stager = Stager(self.tape, roots, key)
        # Each new entry goes through this, and so has known shapes and only primitives behind it.
        self.to_primitives = Rewriter(self.decomposer().rule)
        self.has_other_orders = False  # whether NumPy may have made an array that is not in C order
        self.keeps_default_order = True  # whether results are in C order wherever NumPy's would be
        self.array_slots: dict[int, str] = {}
        self.integer_slots: dict[Entry, int] = {}  # of the Python ints in the graph
        self.callers_memories: list[Memory] = []
        # These are made after each call.
        self.deliveries: list[tuple[Callable[[NDArray[np.generic]], None], Entry]] = []
        self.count = self._decision_count = 0
        # In a region, how many tracers were made before its innermost block.
        self.block_serial = -1
        self.region_serial = -1  # The same for the region.
        self.effects: Entry | None = None  # the token of the latest region
        self.bodies: list[OpenBody] = []  # the loops, branches and batches that are being traced
        self._tracers: dict[int, ref[ArrayT]] = {}
        self._constants = Environment().values
        self._data: set[Node] = set()
        self._differentiated: list[Entry] = []
        self._derivative_depth = 0
        self.records: list[int] = []  # the slots of the draws that derivatives read again
        self.failure: BaseException | None = None
        self.rule_guards: dict[int, RuleGuards] = {}  # by the number of their stage
        self.calls_python = False  # whether a user's operator, which may change anything, will run
        self._lock: StateLock | None = None
        self._callers_context = contextvars.copy_context()
        self._callers_error_actions = actions_reader()()
        self._settings: set[Callable[[], object]] = set()
        self.on_exit: list[Callable[[], object]] = []  # of the other cycles that hold its values

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        """The trace is a cycle, which must not keep arrays and objects until it is collected."""
        self.capture.close()
        self.tape.close()
        for guards in self.rule_guards.values():
            guards.close()
        for held in self._tracers.values():
            if (tracer := held()) is not None:
                tracer._drop_value()
        while self.on_exit:
            self.on_exit.pop()()
        self.stager, self.to_primitives = Stager(self.tape, {}, None), Rewriter()
        self._constants.cache.clear()
        self.callers_memories, self.deliveries, self.failure = [], [], None
        self.effects, self.effect_outputs, self._checks = None, [], []
        self.arguments = Arguments(self.tape, bool)
        self.handlers, self.doubts = Handlers(), Doubts(self)

    def check_open(self) -> None:
        if not self.is_open:
            raise TraceError(
                "a traced value is used after its function has returned; return it instead of "
                "keeping it"
            )

    def snapshot(self, root: object) -> Snapshot:
        return Snapshot(root, self.capture)

    def stop(self, signal: BaseException) -> NoReturn:
        self.failure = signal
        raise signal

    def note_conversion(self) -> None:
        """Python asks a stand-in for a number. With its source, `float(x)` would not have to."""
        abandoned, frame = self.capture.approach.abandoned, next(traced_frames(), None)
        if REAL_CLASSES not in abandoned and frame is not None and is_unseen(frame):
            abandoned.add(REAL_CLASSES)
            self.stop(Restart())

    def has_waiting_writes(self) -> bool:
        is_written = any(memory.version for memory in self.callers_memories)
        is_stored = any(any(holder.changes()) for holder in self.capture.holders)
        return is_written or is_stored or self.arguments.have_changed()

    # Making stand-ins.

    @staticmethod
    @abstractmethod
    def is_traced(value: object) -> bool:
        """Whether the value stands for an array or a number."""

    @abstractmethod
    def wrap(self, entry: Entry, is_array: bool = False) -> ArrayT:
        """A tracer for an entry that was just built. Without axes it is a scalar by default."""

    @abstractmethod
    def as_array(self, value: object) -> ArrayT:
        """What `np.asarray` gives, as a tracer."""

    @abstractmethod
    def python_number(self, entry: Entry) -> ArrayT | complex:
        """The one element of `entry`, as a Python number that is still traced."""

    @abstractmethod
    def captured_array(self, slot: int, writable: bool = False) -> ArrayT:
        """A tracer for the array in `slot`, which each call reads anew."""

    @abstractmethod
    def number_in(self, slot: int, is_data: bool = False) -> Any:
        """A stand-in for one of Python's or NumPy's numbers, which each call reads anew."""

    @abstractmethod
    def array_in(self, slot: int, description: str | None) -> ArrayT:
        """For the result of a step. One that something else holds too has a `description`."""

    @abstractmethod
    def are_one_object(self, a: object, b: object) -> bool | None:
        """`is`, for two stand-ins that may stand for one real object. None if they cannot."""

    @abstractmethod
    def known_array(self, array: NDArray[np.generic]) -> ArrayT:
        """A tracer for an array that a library has just made."""

    @abstractmethod
    def view_of_known(self, source: ArrayT, array: NDArray[np.generic]) -> ArrayT:
        """A tracer for a NumPy view of what `source` gave as its value."""

    @abstractmethod
    def select(self, x: ArrayT, key: object) -> ArrayT:
        """`x[key]`, for a key that holds arrays."""

    @abstractmethod
    def assigned(self, x: ArrayT, key: object, value: object) -> Entry:
        """The contents of `x` after `x[key] = value`, for a key that holds arrays."""

    @abstractmethod
    def decomposer(self, library: FunctionLibrary | None = None) -> Decomposer:
        """What takes new nodes to primitives with known shapes."""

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

    def call_rule(self, rule: Callable[..., Result], /, *args: object, **kwargs: object) -> Result:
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
            self.failure = SeparateLocks(needed)
            raise self.failure
        if self._lock is None:
            self._lock = needed[0]
            self.tape.call(self._lock.hold)

    # Values that the function computes.

    def number_entry(self, slot: int) -> Entry:
        entry = self.to_primitives(as_weak(self.stager.feed(slot, f"number{slot}")))
        if type(self.tape.values[slot]) is int:
            self.integer_slots[entry] = slot
        return entry

    def register(self, tracer: ArrayT) -> int:
        """Returns the tracer's serial number."""
        self.count += 1
        if self.count > self.most_operations:
            raise TraceError(
                f"the function runs more than {MAX_OPERATIONS:,} array operations, and each one is "
                "recorded; a loop that does not compile can be written as\n"
                "    state, _ = nnvm.scan(lambda state, _: (step(state), None), state, length=n)"
            )
        self._tracers[self.count] = ref(tracer)
        return self.count

    def forget_tracers_after(self, serial: int) -> None:
        """No stage can keep the values of a body's tracers, should they outlive it."""
        while self._tracers and next(reversed(self._tracers)) > serial:
            self._tracers.popitem()

    def check_write(self, memory: Memory) -> None:
        self.check_open()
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

    # Values that the function asks for.

    def branch(self, slot: int, outcome: Callable[..., OutcomeT]) -> OutcomeT:
        """`outcome` of the value in `slot`. What follows is planned for that outcome alone."""
        self.check_open()
        key = outcome(self.tape.values[slot])
        self._count_decisions(1)
        self.stager.branch(slot, outcome, self.count)
        return key

    def constant_value(self, entry: Entry) -> Value | None:
        value = self._constants.find(entry)
        is_whole = value is not None and np.asarray(value).dtype != object
        return np.asarray(value, entry.dtype)[()] if is_whole else None

    def decide(self, entry: Entry, outcome: Outcome) -> Any:
        """The value of `entry`, of which the function may use nothing but the `outcome`."""
        entry = self.to_primitives(strong(entry))
        if (value := self.constant_value(entry)) is not None:
            return value
        if outcome is bool and self.bodies and (guess := self.bodies[-1].guess):
            return guess(entry)
        for body in reversed(self.bodies):
            body.check_independent(entry)
        self.control.check_outside(entry)
        with self._ending_stage(self._flushed_effects < len(self.effect_outputs)):
            held = self._held_entries()
            self._count_decisions(1 + len(held) // _VALUES_OF_A_DECISION)
            value = self.stager.decide(entry, outcome, self.count, held)
        self.doubts.note_decision(entry, outcome, value)
        return value

    def _count_decisions(self, count: int) -> None:
        self._decision_count += count
        if self._decision_count > self.most_decisions and self.may_run_plain:
            raise TraceError("Python has to look at too many values, one by one")

    def flush(self, outputs: Sequence[Entry], in_c_order: Sequence[int], is_effect: bool) -> int:
        """Computes the operands of a step. An effect comes after all that is before it."""
        for entry in outputs:
            self.control.check_outside(entry)
        is_effect |= self._flushed_effects < len(self.effect_outputs)
        if not (outputs or is_effect):
            return len(self.tape.values)
        if is_effect and not (self.control.is_open or self.bodies):
            self.float_checks.raise_errors()
            outputs = [*outputs, *self.unused_checks([*outputs, *self._held_entries().values()])]
        with self._ending_stage(is_effect):
            return self.stager.flush(outputs, in_c_order, self.count, self._held_entries())

    @contextlib.contextmanager
    def _ending_stage(self, has_effects: bool) -> Iterator[None]:
        try:
            if has_effects:
                self.check_targets()
            self.allow_rerun(self.has_waiting_writes())
            yield
        except Exception as error:
            self.failure = self.failure or error  # the plan could not repeat what follows
            raise
        self._flushed_effects = len(self.effect_outputs)

    def allow_rerun(self, has_writes: bool, is_donating: bool = False) -> None:
        """Settles whether the plain function should run after an error in this stage.

        It would make the writes that come before the error, and its handlers would get that. But
        it would be slow in a loop that has been compiled.
        """
        is_possible = not (self.calls_python or is_donating or self.control.direct_writes)
        if self.effects is None:
            is_needed = has_writes or self.handlers.were_open
        else:
            is_needed = any(any(holder.changes()) for holder in self.capture.holders)
        self.stager.may_rerun = is_possible and is_needed
        self.stager.is_repeatable = is_possible and self.effects is None
        if not is_possible:
            self.doubts.give_up_hope()
        hopes = Hope if is_possible and self.runs_python else ()
        self.stager.hopes = frozenset(hopes) - self.capture.approach.abandoned

    def check_targets(self) -> None:
        """On the tape before a program that may write to the caller's arrays, or show them."""
        tape, arrays, direct = self.tape, self.array_slots, self.control.direct_writes
        self.arguments.check_not_captured(self.capture)
        for memory in (*(x for x in self.callers_memories if x.version), *direct):
            assert memory.slot is not None
            others = [slot for slot in arrays if slot != memory.slot]
            check = check_shared_target if memory in direct else check_target
            tape.call(check, tape.hold(arrays[memory.slot]), memory.slot, *others)
        if direct:
            tape.expect(tape.call(any_overlap, *arrays))

    # Errors that have to be raised, whether or not a result is used.

    def note_check(self, entry: Entry) -> None:
        if self.runs_python and self.block_serial < 0 and not self.bodies:
            self._checks.append(entry)

    def unused_checks(self, outputs: Sequence[Entry]) -> list[Entry]:
        checks, self._checks = self._checks, []
        used = set(IndexedGraph(list(outputs)).nodes) if checks and outputs else ()
        return [entry for entry in checks if entry.node not in used]

    def _held_entries(self) -> dict[tuple[int, int], Entry]:
        """What the function can still read, apart from the insides of bodies."""
        alive = {n: tracer for n, held in self._tracers.items() if (tracer := held()) is not None}
        self._tracers = {serial: self._tracers[serial] for serial in alive}
        last = self.bodies[0].serial if self.bodies else self.count
        last = self.region_serial if self.block_serial >= 0 else last
        token = self.bodies[0].effects if self.bodies else self.effects
        effects = {} if token is None else {(0, 0): token}
        effects |= {(-1, number): entry for number, entry in enumerate(self.effect_outputs)}
        effects |= {(-2, number): entry for number, entry in enumerate(self.doubts.checks)}
        return effects | {
            (serial, number): entry
            for serial, tracer in alive.items()
            if serial <= last
            for number, entry in enumerate(tracer._held_entries())
        }

    def pin(self, entry: Entry) -> Any:
        """The value of `entry`, for the function to use in any way."""
        if self.are_differentiated([entry]):
            raise ForeignCodeError(
                "a plain value would lose its derivative; write this step with NumPy's functions, "
                "wrap it with nnvm.register_op, or hold the value with nnvm.stop_gradient"
            )
        value = self.decide(entry, bits_of)
        if type(value) is np.ndarray:
            value = value.copy()
            value.flags.writeable = False
        return value

    def are_differentiated(self, entries: Sequence[Entry]) -> bool:
        """Whether any of them is."""
        return self.is_differentiating and any(
            varies_with(x, self.marks_behind([x])) for x in entries
        )

    def marks_behind(self, entries: Sequence[Entry]) -> list[Entry]:
        """What is being differentiated by, and may lead to them."""
        inside = [x for entry in entries for x in self.control.differentiated_inside(entry)]
        return [*self._differentiated, *inside]

    def for_a_later_call(self, note: Note) -> list[Entry]:
        """The derivatives of a trace that does not run them, and so cannot guard them."""
        return list(note.results)

    def is_in_a_body(self, entry: Entry) -> bool:
        slots = self.stager.slots
        return bool(self.bodies) and any(x not in slots for x in IndexedGraph([entry]).variables)

    def depends_on_data(self, entry: Entry) -> bool:
        """Whether `entry` is computed from array arguments, and not from parameters alone."""
        variables = IndexedGraph([entry]).variables
        return any(node in self._data or node not in self.stager.slots for node in variables)

    @property
    def is_differentiating(self) -> bool:
        return bool(self._differentiated)

    @property
    def transform_depth(self) -> int:
        return self._derivative_depth + len(self.bodies)

    @contextlib.contextmanager
    def differentiating(self, entries: Sequence[Entry]) -> Iterator[None]:
        outer = self._differentiated
        self._differentiated = [*outer, *entries]
        self._derivative_depth += bool(entries)
        try:
            yield
        finally:
            self._differentiated = outer
            self._derivative_depth -= bool(entries)
