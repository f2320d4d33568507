"""Writes an explicit loop as a region, whose way back needs no count of steps and logs less."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from nnvm._core.graph.node import Entry, Node, attribute_to
from nnvm._core.graph.rewrite import Rewriter
from nnvm.ir.decomposition import Decomposer
from nnvm.ir.regions.statements import (
    Alias,
    Allocate,
    Block,
    Buffer,
    Compute,
    For,
    If,
    Join,
    Region,
    Store,
    Target,
    View,
    While,
    rewrite_block,
)
from nnvm.ir.subgraph import Subgraph
from nnvm.ops.control_items import allocate, apply_at, gather, load
from nnvm.ops.control_writes import (
    COND,
    FEWEST_ITEMS,
    SCAN,
    WHILE,
    branches_of,
    carried_chain,
    carry_of,
    chain_to,
    is_same_items,
    is_small_part,
)
from nnvm.ops.gather import scatter, take
from nnvm.ops.region import ZERO, integer, new_index, new_value, row_of, through, whole
from nnvm.ops.views import view


class _Held(NamedTuple):
    """An array that lies in `buffer`, which is its `memory` or an alias of that."""

    buffer: Buffer
    memory: Buffer


_Operand = Entry | _Held


def region_of(loop: Node) -> Region:
    """It has the inputs and outputs of the loop."""
    variables = [new_value(x.dtype, x.shape) for x in loop.inputs]
    return _RegionOfGraph(Subgraph(variables, loop.with_inputs(tuple(variables)).outputs))


class _RegionOfGraph(Region):
    """It pickles as its graph, as statements cannot."""

    def __init__(self, graph: Subgraph) -> None:
        inputs, body = list(map(_target_like, graph.inputs)), Block()
        operands = [load(whole(x), body) if isinstance(x, Buffer) else x for x in inputs]
        results = list(map(_Writer(graph, operands, body, {}).flow, graph.outputs))
        super().__init__(inputs, rewrite_block(body, Rewriter(Decomposer().rule)), (), results)
        self._graph = graph

    def __reduce__(self) -> tuple[object, ...]:
        return _RegionOfGraph, (self._graph,)


def _target_like(model: Entry) -> Target:
    return Buffer(model.dtype, model.shape) if model.shape else new_value(model.dtype)


def _as_operand(target: Target) -> _Operand:
    return _Held(target, target) if isinstance(target, Buffer) else target


class _Writer:
    """Appends the statements of one body to a block.

    The entries in `links` take over the memory of the input at that position of their node.
    """

    def __init__(
        self,
        graph: Subgraph,
        operands: Sequence[_Operand],
        block: Block,
        links: Mapping[Entry, int],
    ) -> None:
        self._block, self._links = block, links
        self._values: dict[Entry, Entry] = {}
        self._held: dict[Entry, _Held] = {}
        self._bind(graph.inputs, operands)
        read = [x for node in graph.index.nodes for x in node.inputs]
        self._uses_left = Counter([*read, *graph.outputs])
        for node in self._reads_first(graph.index.nodes):
            if node not in graph.inputs:
                self._add(node)
            self._uses_left.subtract(node.inputs)

    def value(self, entry: Entry) -> Entry:
        if entry not in self._values:
            self._values[entry] = load(whole(self._held[entry].buffer), self._block)
        return self._values[entry]

    def flow(self, entry: Entry) -> Entry | View:
        """An array gets new memory."""
        value = self.value(entry)
        return whole(allocate(value, self._block)) if entry.shape else value

    def _bind(self, entries: Sequence[Entry], operands: Sequence[_Operand]) -> None:
        for entry, operand in zip(entries, operands, strict=True):
            if isinstance(operand, _Held):
                self._held[entry] = operand
            else:
                self._values[entry] = operand

    def _overwrites(self, node: Node) -> bool:
        return not is_same_items(node) and any(x in self._links for x in node.outputs)

    def _reads_first(self, nodes: Sequence[Node]) -> Iterator[Node]:
        """What is read after a write to its memory would need a copy."""
        waits = [len(node.inputs) for node in nodes]
        readers: defaultdict[Node, list[int]] = defaultdict(list)
        for number, node in enumerate(nodes):
            for x in node.inputs:
                readers[x.node].append(number)
        ready = [(False, number) for number, count in enumerate(waits) if not count]
        while ready:
            yield (node := nodes[heapq.heappop(ready)[1]])
            for number in readers[node]:
                waits[number] -= 1
                if not waits[number]:
                    heapq.heappush(ready, (self._overwrites(nodes[number]), number))

    def _add(self, node: Node) -> None:
        found: Sequence[_Operand]
        if node.op.name == COND:
            found = self._branch(node)
        elif node.op.name in (SCAN, WHILE):
            found = self._loop(node)
        elif self._overwrites(node):
            found = [self._write(node)]
        elif part := self._read(node):
            found = [part]
        else:
            found = self._compute(node)
        self._bind(node.outputs, found)

    def _compute(self, node: Node) -> Sequence[Entry]:
        if not node.inputs:
            return node.outputs
        made = node.with_inputs(tuple(map(self.value, node.inputs)))
        attribute_to(made, node.source)
        if any(x.shape for x in (*node.inputs, *node.outputs)):
            self._block += map(Compute, made.outputs)
        return made.outputs

    # Memory.

    def _read(self, node: Node) -> _Operand | None:
        """None unless it can do without the whole value of an array that is in memory."""
        held = self._held.get(node.inputs[0]) if node.inputs else None
        if held is None:
            return None
        if is_same_items(node) and node.shape:
            return self._reshaped(held, node)
        if node.op not in (take, view) or not node.type.size:
            return None
        if not is_small_part(node.type.size, node.inputs[0]):
            return None
        if node.op is take:
            return gather(held.buffer, self.value(node.inputs[1]), self._block)
        part = through(whole(held.buffer), node.attrs["window"], node.shape)
        steps = zip(part.shape, part.strides(), strict=True)
        repeats = any(size > 1 and not step for size, step in steps)
        return None if repeats else load(part, self._block)

    def _reshaped(self, held: _Held, model: Entry) -> _Held:
        if model.shape == held.memory.shape:
            return _Held(held.memory, held.memory)
        self._block.append(Alias(alias := Buffer(model.dtype, model.shape), whole(held.memory)))
        return _Held(alias, held.memory)

    def _take_over(self, output: Entry) -> _Held:
        """The memory of the version before, which is copied first if anything else will read it."""
        earlier = output.node.inputs[self._links[output]]
        own = self._held[earlier]
        for entry in [x for x, held in self._held.items() if held.memory is own.memory]:
            if self._uses_left[entry] > (entry is earlier):
                self.value(entry)
            del self._held[entry]
        return own

    def _write(self, node: Node) -> _Held:
        held = self._take_over(node)
        operands = list(map(self.value, node.inputs[1:]))
        if node.op is scatter:
            apply_at(held.buffer, operands[0], operands[1], node.attrs["mode"], self._block)
            return held
        for piece, window in zip(operands, node.attrs["windows"], strict=True):
            self._block.append(Store(through(whole(held.buffer), window, piece.shape), piece))
        return held

    def _in_memory(self, entry: Entry) -> _Held:
        if entry in self._held:
            return self._held[entry]
        buffer = allocate(self.value(entry), self._block)
        return _Held(buffer, buffer)

    # Loops and branches.

    def _branch(self, node: Node) -> list[_Operand]:
        kept = {x: self._take_over(x) for x in node.outputs if x in self._links}
        by_position = {self._links[x]: held for x, held in kept.items()}
        operands = [
            by_position.get(position) or self._held.get(x) or self.value(x)
            for position, x in enumerate(node.inputs[1:], 1)
        ]
        ports = [x.index for x in node.outputs if x not in kept]
        blocks, flows = (Block(), Block()), []
        for block, side in zip(blocks, branches_of(node), strict=True):
            chains = [chain_to(side.outputs[x.index]) for x in kept]
            links = {x: position for chain in chains for x, position in chain.links.items()}
            writer = _Writer(side, operands, block, links)
            flows.append([writer.flow(side.outputs[port]) for port in ports])
        results = {port: _target_like(node.output(port)) for port in ports}
        joins = list(map(Join, results.values(), *flows))
        self._block.append(If(self.value(node.inputs[0]), *blocks, joins))
        return [
            self._reshaped(kept[x], x) if x in kept else _as_operand(results[x.index])
            for x in node.outputs
        ]

    def _loop(self, node: Node) -> list[_Operand]:
        carry, graph = carry_of(node), node.attrs["body"]
        kept = {x.index: self._take_over(x) for x in node.outputs if x in self._links}
        operands = list(map(self._constant, node.inputs[: carry.start]))
        results: list[_Operand] = []
        links: dict[Entry, int] = {}
        joins: dict[int, Join] = {}
        for port, start in enumerate(node.inputs[carry.start : carry.stop]):
            if chain := carried_chain(node, port):
                links |= chain.links
                held = kept.get(port) or _as_operand(allocate(self.value(start), self._block))
                operands.append(held)
                results.append(held)
            else:
                result, current = _target_like(start), _target_like(start)
                joins[port] = Join(result, self.flow(start), None, current)
                operands.append(_as_operand(current))
                results.append(_as_operand(result))
        body, counter = Block(), new_index()
        step = _step_of(node, counter)
        for stack in node.inputs[carry.stop :]:
            operands.append(load(row_of(self._in_memory(stack).buffer, step), body))
        writer = _Writer(graph, operands, body, links)
        for stack, row in zip(node.outputs[len(carry) :], graph.outputs[len(carry) :], strict=True):
            self._block.append(Allocate(buffer := Buffer(stack.dtype, stack.shape)))
            body.append(Store(row_of(buffer, step), writer.value(row)))
            results.append(_as_operand(buffer))
        closed = [x._replace(second=writer.flow(graph.outputs[port])) for port, x in joins.items()]
        if node.op.name == SCAN:
            length = node.attrs["length"]
            self._block.append(
                For(counter, ZERO, integer(length), body, closed, length, node.source)
            )
        else:
            test, asking = node.attrs["test"], Block()
            condition = _Writer(test, operands, asking, {}).value(test.outputs[0])
            self._block.append(While(asking, condition, body, closed, node.source))
        return results

    def _constant(self, entry: Entry) -> _Operand:
        """A large one goes to memory, where the way back can add to single items."""
        return self._in_memory(entry) if entry.type.size >= FEWEST_ITEMS else self.value(entry)


def _step_of(loop: Node, counter: Entry) -> Entry:
    return integer(loop.attrs["length"] - 1) - counter if loop.attrs.get("reverse") else counter
