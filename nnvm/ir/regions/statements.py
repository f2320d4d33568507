"""The statements of a region. docs/control-flow.md shows them at work.

Values are entries: pure nodes, over the variables that statements define. A statement reads or
writes memory, checks something, or holds blocks of other statements.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from nnvm._core.graph.node import Entry, Node
from nnvm._core.graph.source import Source
from nnvm._core.loops.samplers import Sampler
from nnvm.ir.dtypes import DType

Shape: TypeAlias = tuple[int, ...]
Rewrite: TypeAlias = Callable[[Entry], Entry]

MOST_ROWS = 2**40  # the length of a buffer that grows


class Buffer:
    """Memory for an array, or a pointer to it. Only an input may have other strides than these.

    One that `grows` belongs to the program, and no statement defines it. It has the rows that
    `Reserve` has asked for, which start as the `filler`, if there is one. One that `is_log`
    has a row for each round that may come, and nothing reads those of the rounds that did not.
    """

    __slots__ = ("dtype", "filler", "grows", "is_log", "shape", "strides")

    def __init__(self, dtype: DType, shape: Shape, strides: Shape | None = None) -> None:
        self.dtype, self.shape, self.grows, self.is_log = dtype, shape, False, False
        self.filler: np.generic | None = None
        self.strides = strides or tuple(
            dtype.itemsize * math.prod(max(size, 1) for size in shape[dim + 1 :])
            for dim in range(len(shape))
        )

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_compact(self) -> bool:
        return whole_strides(self) == whole_strides(Buffer(self.dtype, self.shape))

    def let_grow(self, filler: np.generic | None = None) -> "Buffer":
        self.shape, self.grows, self.filler = (MOST_ROWS, *self.shape[1:]), True, filler
        return self

    def twin(self) -> "Buffer":
        twin = Buffer(self.dtype, self.shape, self.strides)
        twin.is_log = self.is_log
        return twin.let_grow(self.filler) if self.grows else twin


def whole_strides(buffer: Buffer, strides: Shape | None = None) -> Shape:
    """With 0 for each dimension in which there is no step to take."""
    pairs = zip(buffer.shape, strides or buffer.strides, strict=True)
    return tuple(stride if size > 1 else 0 for size, stride in pairs)


class View(NamedTuple):
    """A part of a buffer, which lies inside it. Without a shape, it is one item.

    Each dimension of the buffer has its start, and `(axis, step)` as in a window.
    """

    buffer: Buffer
    starts: tuple[Entry, ...]
    moves: tuple[tuple[int, int], ...]
    shape: Shape

    def rewritten(self, rewrite: Rewrite) -> "View":
        return View(self.buffer, tuple(map(rewrite, self.starts)), self.moves, self.shape)

    def strides(self, of_buffer: Shape | None = None) -> Shape:
        strides = [0] * len(self.shape)
        for (axis, step), stride in zip(self.moves, of_buffer or self.buffer.strides, strict=True):
            if axis >= 0 and self.shape[axis] > 1:
                strides[axis] += step * stride
        return tuple(strides)


# What comes out of a branch or goes round a loop: a scalar, or a pointer. None is never read.
Flow: TypeAlias = Entry | View | None
Target: TypeAlias = Node | Buffer


def entries_in(flow: Flow) -> Sequence[Entry]:
    if flow is None:
        return ()
    return flow.starts if isinstance(flow, View) else (flow,)


def rewrite_flow(flow: Flow, rewrite: Rewrite) -> Flow:
    if flow is None:
        return None
    return flow.rewritten(rewrite) if isinstance(flow, View) else rewrite(flow)


class Join(NamedTuple):
    """`result` is one of two flows: those of a branch's sides, or a loop's start and its round.

    Inside a loop it is called `current`.
    """

    result: Target
    first: Flow
    second: Flow
    current: Target | None = None

    def rewritten(self, rewrite: Rewrite) -> "Join":
        first, second = rewrite_flow(self.first, rewrite), rewrite_flow(self.second, rewrite)
        return Join(self.result, first, second, self.current)


class Statement:
    __slots__ = ()

    def operands(self) -> Sequence[Entry]:
        """What it reads itself, without its blocks and joins."""
        return ()

    def rewritten(self, rewrite: Rewrite) -> Self:
        """The same statement on other entries, in its blocks too."""
        raise NotImplementedError


Block: TypeAlias = list[Statement]


def rewrite_block(block: Block, rewrite: Rewrite) -> Block:
    return [statement.rewritten(rewrite) for statement in block]


@dataclass(slots=True, eq=False)
class Allocate(Statement):
    """New memory, each time that it runs."""

    buffer: Buffer
    contents: Entry | None = None

    def operands(self) -> Sequence[Entry]:
        return entries_in(self.contents)

    def rewritten(self, rewrite: Rewrite) -> "Allocate":
        return Allocate(self.buffer, self.contents and rewrite(self.contents))


@dataclass(slots=True, eq=False)
class Alias(Statement):
    """`buffer` starts where the view does, and has the same items in another shape."""

    buffer: Buffer
    view: View

    def operands(self) -> Sequence[Entry]:
        return self.view.starts

    def rewritten(self, rewrite: Rewrite) -> "Alias":
        return Alias(self.buffer, self.view.rewritten(rewrite))


@dataclass(slots=True, eq=False)
class Load(Statement):
    """One that `is_safe` stays inside its buffer wherever its indices can be computed."""

    result: Node
    view: View
    source: Source | None = None
    is_safe: bool = False

    def operands(self) -> Sequence[Entry]:
        return self.view.starts

    def rewritten(self, rewrite: Rewrite) -> "Load":
        return Load(self.result, self.view.rewritten(rewrite), self.source, self.is_safe)


@dataclass(slots=True, eq=False)
class Store(Statement):
    view: View
    value: Entry
    source: Source | None = None
    is_safe: bool = False

    def operands(self) -> Sequence[Entry]:
        return (*self.view.starts, self.value)

    def rewritten(self, rewrite: Rewrite) -> "Store":
        return Store(self.view.rewritten(rewrite), rewrite(self.value), self.source, self.is_safe)


@dataclass(slots=True, eq=False)
class Compute(Statement):
    """Marks where Python computed a value from arrays. It need not be computed any later."""

    value: Entry

    def operands(self) -> Sequence[Entry]:
        return (self.value,)

    def rewritten(self, rewrite: Rewrite) -> "Compute":
        return Compute(rewrite(self.value))


@dataclass(slots=True, eq=False)
class ArrayWork(Statement):
    """A graph that runs on whole arrays, as fused loops and kernels.

    Each variable of the graph is a scalar or a view, and each output goes to a scalar variable or a
    view. An output overlaps no input, unless it is the same view and is computed item by item. The
    positions of those that overlap none are `fresh`.
    """

    inputs: list[tuple[Node, Entry | View]]
    outputs: list[tuple[Entry, Node | View]]
    fresh: frozenset[int]
    source: Source | None = None

    def operands(self) -> Sequence[Entry]:
        places = [place for _, place in self.outputs if isinstance(place, View)]
        return [
            x for flow in (*(flow for _, flow in self.inputs), *places) for x in entries_in(flow)
        ]

    def rewritten(self, rewrite: Rewrite) -> "ArrayWork":
        inputs = [
            (node, flow.rewritten(rewrite) if isinstance(flow, View) else rewrite(flow))
            for node, flow in self.inputs
        ]
        outputs = [
            (entry, place.rewritten(rewrite) if isinstance(place, View) else place)
            for entry, place in self.outputs
        ]
        return ArrayWork(inputs, outputs, self.fresh, self.source)


class Index(NamedTuple):
    """An index counted from the front, and the size of its axis."""

    position: Entry
    size: Entry


@dataclass(slots=True, eq=False)
class Check(Statement):
    """Unless it `holds`, the program raises `describe(bits of the reported scalar)`.

    One with an `index` reports that as the user wrote it.
    """

    holds: Entry
    reported: Entry
    describe: Callable[[int], BaseException]
    index: Index | None = None

    def operands(self) -> Sequence[Entry]:
        return self.holds, self.reported, *(self.index or ())

    def rewritten(self, rewrite: Rewrite) -> "Check":
        index = self.index and Index(*map(rewrite, self.index))
        return Check(rewrite(self.holds), rewrite(self.reported), self.describe, index)


@dataclass(slots=True, eq=False)
class Call(Statement):
    """Calls Python, which may raise, or draws. One without `has_effects` does nothing but raise.

    It takes scalars and `arrays`. These and the views among its `results` are whole buffers that
    nothing else writes to.
    """

    function: Callable[..., object] | Sampler
    arguments: tuple[Entry, ...]
    arrays: tuple[View, ...] = ()
    results: tuple[Node | View, ...] = ()
    source: Source | None = None
    has_effects: bool = False

    def operands(self) -> Sequence[Entry]:
        return self.arguments

    def rewritten(self, rewrite: Rewrite) -> "Call":
        return replace(self, arguments=tuple(map(rewrite, self.arguments)))


@dataclass(slots=True, eq=False)
class Reserve(Statement):
    """`buffer` is the memory of a list, grown if need be to hold `count` rows.

    `owner` is the address of the `GrowingMemory`, which outlives the region. A buffer that `grows`
    has none.
    """

    buffer: Buffer
    owner: Entry | None
    count: Entry
    source: Source | None = None

    def operands(self) -> Sequence[Entry]:
        return *entries_in(self.owner), self.count

    def rewritten(self, rewrite: Rewrite) -> "Reserve":
        owner = self.owner and rewrite(self.owner)
        return Reserve(self.buffer, owner, rewrite(self.count), self.source)


@dataclass(slots=True, eq=False)
class If(Statement):
    condition: Entry
    if_true: Block
    if_false: Block
    joins: list[Join]

    def operands(self) -> Sequence[Entry]:
        return (self.condition,)

    @property
    def blocks(self) -> tuple[Block, ...]:
        return self.if_true, self.if_false

    def with_blocks(self, blocks: Sequence[Block], joins: list[Join]) -> "If":
        return If(self.condition, blocks[0], blocks[1], joins)

    def rewritten(self, rewrite: Rewrite) -> "If":
        return If(
            rewrite(self.condition),
            rewrite_block(self.if_true, rewrite),
            rewrite_block(self.if_false, rewrite),
            [join.rewritten(rewrite) for join in self.joins],
        )


@dataclass(slots=True, eq=False)
class For(Statement):
    """The counter goes up by one from `start` to before `stop`, in at most `most_rounds`.

    With `any_order`, sums of floats that it carries may be regrouped. The planner sets
    `has_lanes` and `has_threads`. With `tiled_steps`, each round takes so many steps of a stencil
    on one tile, and needs nothing from the others.
    """

    counter: Node
    start: Entry
    stop: Entry
    body: Block
    joins: list[Join]
    most_rounds: int
    source: Source | None = None
    any_order: bool = False
    has_lanes: bool = False
    has_threads: bool = False
    tiled_steps: int = 0
    is_chunked: bool = False  # Its rounds are independent, and are there for threads to take.
    is_rare: bool = False  # It stands in for a quicker copy, and gets no lanes.

    def operands(self) -> Sequence[Entry]:
        return self.start, self.stop

    @property
    def blocks(self) -> tuple[Block, ...]:
        return (self.body,)

    def with_blocks(self, blocks: Sequence[Block], joins: list[Join]) -> "For":
        return replace(self, body=blocks[0], joins=joins)

    def rewritten(self, rewrite: Rewrite) -> "For":
        return replace(
            self,
            start=rewrite(self.start),
            stop=rewrite(self.stop),
            body=rewrite_block(self.body, rewrite),
            joins=[join.rewritten(rewrite) for join in self.joins],
        )


@dataclass(slots=True, eq=False)
class While(Statement):
    """Each round runs `test`, and then leaves the loop unless the condition holds.

    Afterwards, `longest` is its count of rounds, or the greatest among lanes that ran side by side.
    """

    test: Block
    condition: Entry
    body: Block
    joins: list[Join]
    source: Source | None = None
    most_rounds: int | None = None
    longest: Node | None = None

    def operands(self) -> Sequence[Entry]:
        return (self.condition,)

    @property
    def blocks(self) -> tuple[Block, ...]:
        return self.test, self.body

    def with_blocks(self, blocks: Sequence[Block], joins: list[Join]) -> "While":
        return replace(self, test=blocks[0], body=blocks[1], joins=joins)

    def rewritten(self, rewrite: Rewrite) -> "While":
        return While(
            rewrite_block(self.test, rewrite),
            rewrite(self.condition),
            rewrite_block(self.body, rewrite),
            [join.rewritten(rewrite) for join in self.joins],
            self.source,
            self.most_rounds,
            self.longest,
        )


Loop: TypeAlias = For | While
Compound: TypeAlias = If | For | While


def walk(block: Block) -> Iterator[Statement]:
    """Each statement, before those that it holds."""
    pending = block[::-1]
    while pending:
        statement = pending.pop()
        yield statement
        if isinstance(statement, Compound):
            for inner in reversed(statement.blocks):
                pending += inner[::-1]


def targets_of(statement: Statement) -> Sequence[Target]:
    """The variables and buffers that it defines itself."""
    if isinstance(statement, Load):
        return (statement.result,)
    if isinstance(statement, Allocate | Alias | Reserve):
        return () if statement.buffer.grows else (statement.buffer,)
    if isinstance(statement, ArrayWork):
        return [place for _, place in statement.outputs if isinstance(place, Node)]
    if isinstance(statement, Call):
        return [result for result in statement.results if isinstance(result, Node)]
    if not isinstance(statement, Compound):
        return ()
    targets = [x for join in statement.joins for x in (join.current, join.result) if x is not None]
    if isinstance(statement, While) and statement.longest:
        return [statement.longest, *targets]
    return [statement.counter, *targets] if isinstance(statement, For) else targets


class Region:
    """The body of a node. Each input is a scalar's variable or an array's buffer.

    `updated` has the positions of the inputs that it writes to, whose new contents are its first
    outputs. `results` follow, and then a token that later regions and the stage wait for.

    The inputs in `shared` are the caller's arrays, which may overlap. They are written directly.
    Those in `blank` come from `np.empty`. A later region reads the `logs`, which grow.
    If it `counts_ties`, their count is its last result.
    """

    def __init__(
        self,
        inputs: Sequence[Target],
        body: Block,
        updated: Sequence[int],
        results: Sequence[Entry | View],
        shared: Sequence[int] = (),
        blank: Sequence[int] = (),
        logs: Sequence[Buffer] = (),
        counts_ties: bool = False,
    ) -> None:
        self.inputs, self.body, self.updated = inputs, body, updated
        self.results, self.shared, self.blank, self.logs = results, shared, blank, logs
        self.counts_ties = counts_ties

    @property
    def has_effects(self) -> bool:
        return any(isinstance(x, Call) and x.has_effects for x in walk(self.body))

    @property
    def outputs(self) -> list[Target | Entry | View]:
        return [*(self.inputs[position] for position in self.updated), *self.results]

    def __reduce__(self) -> tuple[object, ...]:
        raise TypeError(
            "a compiled Python loop cannot be pickled; pickle the function and its arguments, "
            "and call nnvm.vjp where the result is needed"
        )

    def __repr__(self) -> str:
        return f"<region of {sum(1 for _ in walk(self.body))} statements>"
