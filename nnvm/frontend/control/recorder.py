"""The region that is being traced: its open blocks, and the buffers that stand for memories."""

import functools
import operator
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NoReturn, TypeVar

import numpy as np

from nnvm._core.graph.node import Entry
from nnvm._core.graph.source import Source, user_source
from nnvm.frontend.context import TraceContext
from nnvm.frontend.control.facts import ANY, Facts, Interval
from nnvm.frontend.control.failures import describer
from nnvm.frontend.control.signals import NotCompilable
from nnvm.frontend.memory import Memory
from nnvm.frontend.tracer import Tracer
from nnvm.ir.regions.affine import Affine
from nnvm.ir.regions.statements import Allocate, Block, Buffer, Check, Index, Statement
from nnvm.ir.sources import scalar_value
from nnvm.ops.elementwise import cast
from nnvm.ops.gather import INDEX
from nnvm.ops.region import ZERO
from nnvm.ops.ufuncs import logical_or

T = TypeVar("T")

_MOST_DEPTH = 100  # of blocks in one region
# An int argument is planned for the first of these that it lies in.
_RANGES: tuple[Interval, ...] = ((-(2**31), 2**31 - 1), ANY)


class Scope:
    """An open block. Tracers up to `serial` were made before it.

    `owned` are the memories whose buffers end with it, and `known` is what need not be done twice.
    """

    def __init__(self, serial: int, mark: int, place: Hashable = None) -> None:
        self.serial, self.mark = serial, mark
        self.place = place  # which is the same each time that the block is traced
        self.entered: Counter[Hashable] = Counter()
        self.statements: Block = []
        self.owned: list[Memory] = []
        self.known: dict[Hashable, object] = {}


class Recorder:
    """A memory is functional, as outside regions, until a deeper block or a traced index touches
    it. From then on it has a buffer. `inputs` are the buffers of those from before the region.

    `copies` are buffers that share one array with another, which is right if none is written to.
    `depth` counts the transforms around it. One inside it may open an `inner` region.
    """

    def __init__(self, trace: TraceContext[Tracer]) -> None:
        self.trace, self.facts = trace, Facts(_TapeSymbols(trace))
        self.depth, self.body_count = trace.transform_depth, len(trace.bodies)
        self.is_differentiated = trace.is_differentiating
        self.inner: Recorder | None = None
        self.first_node = len(trace.to_primitives)
        self.hints: dict[Hashable, Any] = {}  # by the place of a loop, from its last tracing
        self.scopes = [Scope(trace.count, 0)]
        self.buffers: dict[Memory, Buffer] = {}
        self.inputs: dict[Buffer, Memory] = {}
        self.copies: list[Buffer] = []
        self.excuse: Entry | None = None  # where the checks that are recorded do not apply
        self.failure: NotCompilable | None = None  # in case the user's code catches it

    # Blocks.

    def emit(self, statement: Statement) -> None:
        self._check_no_inner()
        self.scopes[-1].statements.append(statement)

    def open(self, place: Hashable = None) -> Scope:
        self._check_no_inner()
        if len(self.scopes) > _MOST_DEPTH:
            self.refuse(f"its blocks are nested more than {_MOST_DEPTH} deep")
        self.scopes.append(Scope(self.trace.count, self.facts.mark(), place))
        self.trace.block_serial = self.trace.count
        return self.scopes[-1]

    def _check_no_inner(self) -> None:
        if self.inner is not None:
            self.inner.refuse("it uses a slice from outside a transform whose length varies")

    def close(self) -> None:
        scope = self.scopes.pop()
        self.facts.forget(scope.mark)
        for memory in scope.owned:
            del self.buffers[memory]
        self.trace.forget_tracers_after(scope.serial)
        self.trace.block_serial = self.scopes[-1].serial

    def recall(self, key: Hashable) -> object:
        for scope in reversed(self.scopes):
            if key in scope.known:
                return scope.known[key]
        return None

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` gave in this block or in one around it."""
        found = self.recall(key)
        if found is None:
            found = self.scopes[-1].known[key] = make()
        return found  # type: ignore[return-value]

    def per_region(self, key: Hashable, make: Callable[[], T]) -> T:
        known = self.scopes[0].known
        if key not in known:
            known[key] = make()
        return known[key]  # type: ignore[return-value]

    def refuse(self, cause: str, after_first_round: bool = False) -> NoReturn:
        self.failure = NotCompilable(cause, after_first_round)
        raise self.failure

    # Errors.

    def check_uncaught(self) -> None:
        if self.trace.handlers.may_catch():
            self.refuse("an error in it would have to reach a `try` or `with`")

    def check(
        self,
        holds: Entry,
        make_error: Callable[..., BaseException],
        reported: Entry = ZERO,
        source: Source | None = None,
        index: Index | None = None,
    ) -> None:
        """`make_error` takes the reported number."""
        if scalar_value(holds):
            return
        self.check_uncaught()
        if self.excuse is not None:
            holds = logical_or(holds, self.excuse)
        reported = cast(reported, np.dtype(float) if reported.dtype.kind == "f" else INDEX)
        describe = describer(make_error, reported.dtype, source or user_source())
        self.emit(Check(holds, reported, describe, index if self.excuse is None else None))

    # Memories.

    def home_of(self, memory: Memory) -> Scope | None:
        """The block in which it was made, or None if that was before the region."""
        return next((x for x in reversed(self.scopes) if x.serial < memory.serial), None)

    def buffer_of(self, memory: Memory) -> Buffer:
        if memory not in self.buffers:
            buffer, home = Buffer(memory.type.dtype, memory.type.shape), self.home_of(memory)
            if home is None:
                self.inputs[buffer] = memory
            else:
                # The construct that is open in that block will be appended after this.
                home.statements.append(Allocate(buffer, self.contents_of(memory)))
                home.owned.append(memory)
            self.buffers[memory] = buffer
        return self.buffers[memory]

    def contents_of(self, memory: Memory) -> Entry | None:
        if memory.is_blank:
            return None
        return memory.read(()) if memory.known is None else memory.known_entry()

    def adopt(self, memory: Memory, buffer: Buffer) -> None:
        self.buffers[memory] = buffer
        self.scopes[-1].owned.append(memory)


class _TapeSymbols:
    """Each question is asked whatever the answer, so that all traces of a function ask alike."""

    def __init__(self, trace: TraceContext[Tracer]) -> None:
        self._trace = trace
        self._answers: dict[Affine, bool] = {}

    def interval(self, entry: Entry) -> Interval | None:
        tape, slot = self._trace.tape, self._trace.stager.slots.get(entry.node)
        if slot is None or type(tape.value(slot)) is not int:
            return None
        interval = self._trace.branch(slot, _range_of)
        if interval is None:
            raise NotCompilable("an int in it needs more than 64 bits")
        return interval

    def ask(self, claim: Affine) -> bool:
        if claim not in self._answers:
            trace, tape = self._trace, self._trace.tape
            slots = [trace.stager.slots[atom.node] for atom in claim.terms]
            test = functools.partial(_is_reached, claim.constant, tuple(claim.terms.values()))
            if list(claim.terms.values()) in ([1], [-1]):
                is_lower = 1 in claim.terms.values()
                test = functools.partial(
                    operator.le if is_lower else operator.ge,
                    -claim.constant if is_lower else claim.constant,
                )
            self._answers[claim] = trace.branch(tape.call(test, *slots), bool)
        return self._answers[claim]

    def pin(self, symbol: Entry) -> int:
        return self._trace.branch(self._trace.stager.slots[symbol.node], operator.index)


def _range_of(number: int) -> Interval | None:
    for interval in _RANGES:
        if interval[0] <= number <= interval[1]:
            return interval
    return None


def _is_reached(constant: int, factors: Sequence[int], *numbers: int) -> bool:
    return constant + sum(map(operator.mul, factors, numbers)) >= 0
