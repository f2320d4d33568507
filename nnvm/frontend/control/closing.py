"""Ends a region: its statements become a node of the graph, between the arrays that it changes."""

import weakref
from collections.abc import Sequence

from nnvm._core.graph.node import Entry, Fusion, Node, attribute_to
from nnvm._core.graph.rewrite import Rewriter
from nnvm._core.graph.source import user_source
from nnvm.frontend.context import TraceContext
from nnvm.frontend.control.arrays import Arrays
from nnvm.frontend.control.repeating import MOST_WRITERS, Draws, Histories, Piece, Turn
from nnvm.frontend.control.signals import NeedsPython
from nnvm.frontend.memory import Memory
from nnvm.frontend.tracer import Tracer
from nnvm.ir.regions.accesses import buffers_in
from nnvm.ir.regions.aliases import Aliases
from nnvm.ir.regions.statements import (
    Block,
    Buffer,
    Check,
    Compound,
    Load,
    Region,
    Reserve,
    Store,
    Target,
    View,
    entries_in,
    rewrite_block,
    rewrite_flow,
    targets_of,
    walk,
)
from nnvm.ir.sources import variable
from nnvm.ops.elementwise import stop_gradient
from nnvm.ops.hazards import is_mark
from nnvm.ops.region import TRUE, ZERO, integer, new_value, region, whole
from nnvm.ops.views import as_weak


class Closing:
    """`values` are the entries from outside, other than the arrays that have buffers."""

    def __init__(
        self, arrays: Arrays, results: Sequence[Entry | View], histories: Histories
    ) -> None:
        recorder, self._enclosing = arrays.recorder, arrays.enclosing
        self._recorder, self._trace, self._histories = recorder, recorder.trace, histories
        self._body, self._results = recorder.scopes[0].statements, results
        self.statements = list(walk(self._body))
        self.values = self._find_values()
        inputs = list(recorder.inputs)
        shares = self._trace.control.shares_arguments
        shared = [n for n, x in enumerate(inputs) if shares and recorder.inputs[x].is_callers]
        self._aliases, self._shared = Aliases(inputs, self._body, shared), shared
        stored = {x.view.buffer for x in self.statements if isinstance(x, Store)}
        self.written = frozenset[Buffer]().union(*map(self._aliases.roots, stored))
        if any(self._aliases.may_meet(x, y) for x in recorder.copies for y in stored):
            recorder.refuse("it writes to an array that another variable or a list may hold too")
        if not self.written.isdisjoint(arrays.copies_from_outside):
            recorder.refuse("a transformed function in a loop writes to an array from outside")
        self._stored_directly = stored
        self._list_writers = histories.count(self._body)  # the earlier regions that it reads
        if self._list_writers > MOST_WRITERS:
            raise NeedsPython("it uses a list that many loops have grown")

    @property
    def is_constant(self) -> bool:
        """Whether nothing that it reads differs from call to call."""
        if self._list_writers:
            return False
        memories = self._recorder.inputs.values()
        return not self.values and all(memory.known is not None for memory in memories)

    @property
    def has_buffers(self) -> bool:
        return bool(self._recorder.inputs) or any(isinstance(x, Reserve) for x in self.statements)

    def _find_values(self) -> list[Entry]:
        """What is older than the region is computed before it. So are the variables of a call."""
        recorder = self._recorder
        pending = [x for result in self._results for x in entries_in(result)]
        seen: set[Entry | Target] = set(recorder.facts.pinned)
        for statement in self.statements:
            seen.update(targets_of(statement))
            pending += statement.operands()
            for join in statement.joins if isinstance(statement, Compound) else ():
                pending += (*entries_in(join.first), *entries_in(join.second))
        number, found = self._trace.to_primitives.number, []
        while pending:
            entry = pending.pop()
            if entry in seen:
                continue
            seen.add(entry)
            node = entry.node
            is_free = (
                node.op.fusion == Fusion.SOURCE or node.op is as_weak or _is_constant_view(node)
            )
            if node.op is variable or (0 <= number(node) < recorder.first_node and not is_free):
                found.append(entry)
            elif node.op.is_repeatable or not self._trace.transform_depth:
                pending += node.inputs
            else:
                recorder.refuse(f"a transform would call `{node.op.name}` again")
        return found

    def finish(self) -> list[Entry | Tracer]:
        """Returns what stands for each result outside."""
        recorder, trace = self._recorder, self._trace
        inputs: list[Target] = list(recorder.inputs)
        operands = [self._contents_of(memory) for memory in recorder.inputs.values()]
        rewrite = Rewriter(None, {x: integer(n) for x, n in recorder.facts.pinned.items()})
        loads: Block = []
        for entry in self.values:
            inner = new_value(entry.dtype, entry.shape)
            inputs.append(Buffer(entry.dtype, entry.shape) if entry.shape else inner)
            operands.append(entry)
            if isinstance(buffer := inputs[-1], Buffer):
                loads.append(Load(inner, whole(buffer), is_safe=True))
            _replace(rewrite, entry, inner)
        written = [n for n, x in enumerate(inputs) if x in self.written]
        self._check_writes(written, inputs)
        shared = self._shared if set(written) & set(self._shared) else []
        updated = [position for position in written if position not in shared]
        blank = [n for n, memory in enumerate(recorder.inputs.values()) if memory.is_blank]
        results = [flow for x in self._results if (flow := rewrite_flow(x, rewrite))]
        body = Region(
            inputs, loads + rewrite_block(self._body, rewrite), updated, results, shared, blank
        )
        outputs = self._add_nodes(Piece(body, operands))
        for position, output in zip(updated, outputs, strict=False):
            recorder.inputs[inputs[position]].replace(output)  # type: ignore[index]
        trace.block_serial = self._enclosing.recorder.scopes[-1].serial if self._enclosing else -1
        return self._stand_ins(outputs[len(outputs) - len(results) :])

    def _add_nodes(self, piece: Piece) -> list[Entry]:
        trace, histories = self._trace, self._histories
        trace.may_be_surprised |= trace.is_differentiating  # by the size of a log
        uses_own_lists = any(buffer.grows for buffer in buffers_in(piece.region.body))
        if piece.region.has_effects and (trace.transform_depth or uses_own_lists):
            draws = Draws(trace, piece)
            recording = histories.with_earlier(draws.recording)
            held = [stop_gradient(x) if x.type.is_inexact else x for x in recording.operands]
            recorded = self._add_node(Piece(recording.region, held), trace.effects or TRUE)
            trace.effect_outputs.append(recorded[-1])
            piece = draws.replay
        stage = len(trace.stager.path)
        token = histories.token_for(piece, trace.effects or TRUE, stage)
        whole_piece = histories.with_earlier(piece)
        watched = trace.doubts.watched(*whole_piece)
        outputs = self._add_node(whole_piece._replace(region=watched), token)
        # It must not run again for an output that a stage has dropped.
        trace.effect_outputs += outputs if piece.region.has_effects else []
        histories.note(piece, Turn(token, outputs[-1], stage))
        return outputs[: len(whole_piece.region.outputs)]

    def _add_node(self, piece: Piece, token: Entry) -> list[Entry]:
        trace = self._trace
        node = region(*piece.operands, token, body=piece.region)
        attribute_to(node, user_source())
        outputs = list(map(trace.to_primitives, node.outputs))
        await_token(trace, self._enclosing, outputs[-1])
        return outputs

    def _contents_of(self, memory: Memory) -> Entry:
        trace = self._trace
        return trace.to_primitives(
            memory.read(()) if memory.known is None else memory.known_entry()
        )

    def _check_writes(self, written: list[int], inputs: list[Target]) -> None:
        """Those through a pointer, which could not be checked when they were traced."""
        for position in written:
            buffer = inputs[position]
            assert isinstance(buffer, Buffer)
            memory = self._recorder.inputs[buffer]
            if buffer not in self._stored_directly:
                memory.note_write()
            if position in self._shared:
                self._trace.control.direct_writes.append(memory)

    def _stand_ins(self, outputs: Sequence[Entry]) -> list[Entry | Tracer]:
        """An array that comes out is a copy, though in Python it may be another one itself."""
        memories = [(buffer, memory) for buffer, memory in self._recorder.inputs.items()]
        parts: list[Entry | Tracer] = []
        for result, output in zip(self._results, outputs, strict=True):
            if not isinstance(result, View):
                parts.append(output)
                continue
            tracer = Tracer(self._trace, output)
            memory = tracer._own_memory()
            for buffer, other in memories:
                if self._aliases.may_overlap(result.buffer, buffer):
                    memory.maybe_shared = weakref.WeakSet([*(memory.maybe_shared or ()), other])
                    other.maybe_shared = weakref.WeakSet([*(other.maybe_shared or ()), memory])
            memories.append((result.buffer, memory))
            parts.append(tracer)
        return parts


def await_token(trace: TraceContext[Tracer], enclosing: Arrays | None, token: Entry) -> None:
    """So that a region raises its errors even if nothing uses its results."""
    if enclosing is None or len(trace.bodies) > enclosing.recorder.body_count:
        trace.effects = token
    else:
        enclosing.recorder.scopes[-1].statements.append(Check(token, ZERO, AssertionError))


def _is_constant_view(node: Node) -> bool:
    """A derivative must pass through its mark."""
    is_view = node.op.fusion == Fusion.VIEW and not is_mark(node)
    return is_view and "value" in node.inputs[0].node.attrs


def _replace(rewrite: Rewriter, entry: Entry, replacement: Entry) -> None:
    node = entry.node
    outputs = [rewrite(x) if rewrite.number(node) >= 0 else x for x in node.outputs]
    outputs[entry.index] = replacement
    rewrite.replace(node, outputs)
