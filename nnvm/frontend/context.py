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
from nnvm._core.calls.state_lock import StateLock
from nnvm._core.calls.tape import bits_of
from nnvm._core.graph.indexed_graph import IndexedGraph
from nnvm._core.graph.node import Entry, Node, Op
from nnvm._core.graph.rewrite import Rewriter
from nnvm.autodiff.reverse_mode import varies_with
from nnvm.errors import GradientError, TraceError
from nnvm.frontend.capture import Capture
from nnvm.frontend.capture.tape import Substitutes
from nnvm.frontend.memory import Memory
from nnvm.frontend.paths import Path
from nnvm.frontend.recording import Recording
from nnvm.frontend.rule_guards import Result, RuleGuards, is_unchanged
from nnvm.frontend.snapshot import Snapshot
from nnvm.frontend.stages import Outcome, Stager
from nnvm.ir.decomposition import Decomposer
from nnvm.ir.environment import Environment
from nnvm.ops.functions import FunctionLibrary
from nnvm.ops.special_errors import Actions, actions_key, actions_reader
from nnvm.ops.views import as_weak, strong

MAX_OPERATIONS = 1_000_000

Value = NDArray[np.generic] | np.generic
OutcomeT = TypeVar("OutcomeT", bound=Hashable)


class HoldsEntries(Protocol):
    def _held_entries(self) -> Iterator[Entry]:
        """What later stages may read of it."""


ArrayT = TypeVar("ArrayT", bound=HoldsEntries)


class OpenBody(Protocol):
    """A loop, branch or batch that is being traced."""

    name: str
    serial: int  # how many tracers the trace had made before it
    guess: Callable[[Entry], bool] | None
    path: list[Entry]

    def check_independent(self, entry: Entry) -> None:
        """Raises if `entry` may differ from step to step."""


class LibrarySubstitutes(Substitutes, Protocol):
    """Also converts the objects that pass between traced code and a library's functions."""

    running: str | None  # the library's function that was handed tracers

    def try_on_tracers(
        self, function: Callable[..., object], args: Sequence[object], kwargs: dict[str, object]
    ) -> object: ...

    def adopt(self, value: object, given: list[tuple[NDArray[np.generic], object]]) -> object: ...

    def release(self, value: object) -> object: ...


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

    @property
    def handlers(self) -> int: ...

    def rewritten(
        self, code: CodeType, namespace: Mapping[str, object]
    ) -> tuple[CodeType, dict[str, CellType]]: ...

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
    most_operations = MAX_OPERATIONS
    runs_here = True  # unlike one that gives a graph or tasks

    def __init__(self, values: list[object], roots: dict[Hashable, Stage], key: Hashable) -> None:
        self.is_open = self.writes_back = True
        self.tape = Recording(values)
        self.stager = Stager(self.tape, roots, key)
        # Each new entry goes through this, and so has known shapes and only primitives behind it.
        self.to_primitives = Rewriter(self.decomposer().rule)
        self.has_other_orders = False  # whether NumPy may have made an array that is not in C order
        self.keeps_default_order = True  # whether results are in C order wherever NumPy's would be
        self.array_slots: dict[int, str] = {}
        self.integer_slots: dict[Entry, int] = {}  # of the Python ints in the graph
        self.callers_memories: list[Memory] = []
        self.deliveries: list[
            tuple[Callable[[NDArray[np.generic]], None], Entry]
        ] = []  # made after each call
        self.count = 0
        self.block_serial = (
            -1
        )  # In a region, how many tracers were made before its innermost block.
        self.region_serial = -1  # The same for the region.
        self.effects: Entry | None = None  # the token of the latest region
        self.bodies: list[OpenBody] = []  # the loops, branches and batches that are being traced
        self._tracers: dict[int, ref[ArrayT]] = {}
        self._constants = Environment().values
        self._data: set[Node] = set()
        self._differentiated: list[Entry] = []
        self.failure: BaseException | None = None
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
        self.stager, self.to_primitives = Stager(self.tape, {}, None), Rewriter()
        self._constants = Environment().values
        self.callers_memories, self.deliveries, self.failure = [], [], None

    def check_open(self) -> None:
        if not self.is_open:
            raise TraceError(
                "a traced value is used after its function has returned; return it instead of "
                "keeping it"
            )

    def snapshot(self, root: object) -> Snapshot:
        return Snapshot(root, self.capture.is_stand_in)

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
                "recorded; a loop that does not compile, as under a derivative, can be written as\n"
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
        held = self._held_entries()
        try:
            return self.stager.decide(entry, outcome, self.count, held)
        except Exception as error:
            self.failure = self.failure or error  # the plan could not repeat what follows
            raise

    def _held_entries(self) -> dict[tuple[int, int], Entry]:
        """What the function can still read, apart from the insides of bodies."""
        alive = {n: tracer for n, held in self._tracers.items() if (tracer := held()) is not None}
        self._tracers = {serial: self._tracers[serial] for serial in alive}
        last = self.bodies[0].serial if self.bodies else self.count
        last = self.region_serial if self.block_serial >= 0 else last
        effects = {} if self.effects is None else {(0, 0): self.effects}
        return effects | {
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
