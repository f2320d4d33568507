"""Gathers the operations on whole arrays into graphs, each as large as memory allows."""

from collections.abc import Callable, Iterable, Sequence

from nnvm._core.graph.node import Entry, Fusion, Node
from nnvm.ir.dtypes import DType
from nnvm.ir.regions.accesses import are_apart, are_same, written_in
from nnvm.ir.regions.affine import Affines
from nnvm.ir.regions.aliases import Aliases
from nnvm.ir.regions.statements import (
    Allocate,
    ArrayWork,
    Block,
    Buffer,
    Call,
    Compound,
    Compute,
    If,
    Load,
    Reserve,
    Shape,
    Statement,
    Store,
    View,
    While,
    entries_in,
    walk,
)
from nnvm.ops.region import new_value, whole
from nnvm.passes.regions.transformer import without_blocks
from nnvm.passes.regions.values import all_entries, is_array_work, nodes_of, own_entries, post_order

_FREE = (Fusion.SOURCE, Fusion.VIEW, Fusion.RESHAPE)
_Test = Callable[[View], bool]


def gather_array_work(body: Block, aliases: Aliases) -> Block:
    """Afterwards, every entry outside an `ArrayWork` is a scalar, and so are its inputs."""
    if not any(map(is_array_work, nodes_of(all_entries(body)))):
        return _without_marks(body)
    return _Group(_Lifetimes(body), aliases, None).block(body, ())


def _without_marks(block: Block) -> Block:
    return [
        x.with_blocks(list(map(_without_marks, x.blocks)), x.joins)
        if isinstance(x, Compound)
        else x
        for x in block
        if not isinstance(x, Compute)
    ]


class _Lifetimes:
    """Statements are numbered in running order. A node is born at the first that needs it."""

    def __init__(self, body: Block) -> None:
        self.numbers: dict[Statement, int] = {}
        self.births: dict[Node, int] = {}
        self.born: dict[int, list[Node]] = {}
        self.last_uses: dict[Entry, int] = {}
        self._clock = 0
        self._visit(body)
        # A view costs nothing, so it is its operand that has to last.
        for node in reversed(self.births):
            if node.inputs and (node.op.fusion in _FREE or not is_array_work(node)):
                self._use(node.inputs, max(self.last_uses.get(x, 0) for x in node.outputs))

    def _visit(self, block: Block) -> None:
        for statement in block:
            self._clock += 1
            self.numbers[statement] = self._clock
            if isinstance(statement, Compound):
                for inner in statement.blocks:
                    self._visit(inner)
                self._clock += 1
            entries = own_entries(statement)
            for node in post_order(entries, self.births):
                self.births[node] = self._clock
                self._use(node.inputs, self._clock)
                if node.op.fusion not in _FREE and is_array_work(node):
                    self.born.setdefault(self._clock, []).append(node)
            if not isinstance(statement, Compute):
                self._use(entries, self._clock)

    def _use(self, entries: Iterable[Entry], clock: int) -> None:
        for entry in entries:
            self.last_uses[entry] = max(self.last_uses.get(entry, 0), clock)


class _Group:
    """Rewrites one block. Array stores wait, and so does what Python has computed, until some
    statement needs them or would change what they read.

    `homes` has where each array lies, and `scalars` what stands for each scalar.
    """

    def __init__(self, lifetimes: _Lifetimes, aliases: Aliases, outer: "_Group | None") -> None:
        self._lifetimes, self._aliases = lifetimes, aliases
        self._affines: Affines = outer._affines if outer else Affines()
        self._homes: dict[Entry, View] = outer._homes.copy() if outer else {}
        self._scalars: dict[Entry, Entry] = outer._scalars.copy() if outer else {}
        self._written: Block = []
        self._stores: list[tuple[Entry, View]] = []
        self._waiting: dict[Node, None] = {}
        self._loads: dict[Node, View] = {}
        self._now = 0

    def block(self, block: Block, needed: Sequence[Entry]) -> Block:
        """`needed` are the scalars that are read at its end."""
        for statement in block:
            self._now = self._lifetimes.numbers[statement]
            self._add(statement)
        self._now += 1
        self._run(self._missing(needed))
        written, self._written = self._written, []
        return written

    def _add(self, statement: Statement) -> None:
        if isinstance(statement, Compound):
            return self._add_compound(statement)
        if isinstance(statement, Compute):
            return self._waiting.update(dict.fromkeys(self._lifetimes.born.get(self._now, ())))
        if isinstance(statement, Allocate) and statement.contents is not None:
            self._written.append(Allocate(statement.buffer))
            return self._stores.append((statement.contents, whole(statement.buffer)))
        self._need([x for x in statement.operands() if not x.shape])
        if isinstance(statement, Reserve):
            self._run(clobbers=lambda view: self._aliases.may_meet(view.buffer, statement.buffer))
        if isinstance(statement, Call) and statement.arrays:
            self._run()
        if isinstance(statement, Load | Store):
            view = statement.view.rewritten(self.scalar)
            if any(self._may_overlap(view, other) for _, other in self._stores):
                self._run()
            if isinstance(statement, Load) and view.shape:
                self._homes[statement.result] = self._loads[statement.result] = view
                return None
            if isinstance(statement, Store) and view.shape:
                if self._reads([x for x, _ in self._stores], lambda x: self._may_overlap(x, view)):
                    self._run()
                return self._stores.append((statement.value, view))
            if isinstance(statement, Store) and self._loads:
                self._protect(lambda other: self._may_overlap(view, other))
        return self._written.append(statement.rewritten(self.scalar))

    def _add_compound(self, statement: Compound) -> None:
        changed = written_in([statement])
        changed.update(x.buffer for x in walk([statement]) if isinstance(x, Reserve))
        firsts = [x for join in statement.joins for x in entries_in(join.first)]
        seconds = [x for join in statement.joins for x in entries_in(join.second)]
        before = [] if isinstance(statement, While) else list(statement.operands())
        self._run(
            self._missing(before if isinstance(statement, If) else before + firsts),
            lambda view: any(self._aliases.may_meet(view.buffer, x) for x in changed),
            everything=True,
        )
        first = last = _Group(self._lifetimes, self._aliases, self)
        if isinstance(statement, If):
            last = _Group(self._lifetimes, self._aliases, self)
            blocks = [first.block(statement.if_true, firsts)]
        elif isinstance(statement, While):
            blocks = [first.block(statement.test, [statement.condition])]
        else:
            blocks = []
        blocks.append(last.block(statement.blocks[-1], seconds))
        joins = [
            join._replace(
                first=join._replace(second=None).rewritten(first.scalar).first,
                second=join._replace(first=None).rewritten(last.scalar).second,
            )
            for join in statement.joins
        ]
        shell = without_blocks(statement, []).rewritten(first.scalar)
        self._written.append(shell.with_blocks(blocks, joins))

    # Scalars.

    def scalar(self, entry: Entry) -> Entry:
        """In terms of the variables that array work has defined."""
        scalars, pending = self._scalars, [entry]
        while pending:
            node = pending[-1].node
            if pending[-1] in scalars:
                pending.pop()
            elif missing := [x for x in node.inputs if x not in scalars]:
                pending += missing
            else:
                inputs = tuple(scalars[x] for x in node.inputs)
                rebuilt = node if inputs == node.inputs else node.with_inputs(inputs)
                scalars.update(zip(node.outputs, rebuilt.outputs, strict=True))
        return scalars[entry]

    def _missing(self, entries: Iterable[Entry]) -> list[Entry]:
        """The results of array work that these scalars wait for."""
        found, seen, pending = [], set(), list(entries)
        while pending:
            entry = pending.pop()
            if entry in seen or entry in self._scalars:
                continue
            seen.add(entry)
            if is_array_work(entry.node):
                found.append(entry)
            else:
                pending += entry.node.inputs
        return found

    def _need(self, entries: Iterable[Entry]) -> None:
        if missing := self._missing(entries):
            self._run(missing)

    # Memory.

    def _may_overlap(self, a: View, b: View) -> bool:
        if a.buffer is b.buffer:
            return not are_apart(a, b, self._affines)
        return self._aliases.may_overlap(a.buffer, b.buffer)

    def _graph(self, outputs: Iterable[Entry]) -> tuple[list[Node], list[Entry]]:
        """The nodes that are yet to be computed, inputs first, and the entries at hand."""
        nodes: dict[Node, None] = {}
        leaves: dict[Entry, None] = {}
        pending = list(outputs)
        while pending:
            entry = pending[-1]
            node = entry.node
            if entry in self._homes or entry in self._scalars:
                leaves[pending.pop()] = None
            elif node in nodes:
                pending.pop()
            elif missing := [x for x in node.inputs if x.node not in nodes and x not in leaves]:
                pending += missing
            elif is_array_work(node) or any(x not in leaves for x in node.inputs):
                nodes[pending.pop().node] = None
            else:
                self.scalar(entry)
        return list(nodes), list(leaves)

    def _reads(self, entries: Sequence[Entry], test: _Test) -> bool:
        return any(x in self._loads and test(self._loads[x.node]) for x in self._graph(entries)[1])

    def _inputs_of_waiting(self) -> set[Entry]:
        found, pending = set(), [x for node in self._waiting for x in node.inputs]
        while pending:
            if (entry := pending.pop()) not in found:
                found.add(entry)
                if entry.node.op.fusion in _FREE or not is_array_work(entry.node):
                    pending += () if entry in self._scalars else entry.node.inputs
        return found

    def _protect(self, clobbers: _Test) -> None:
        if any(map(clobbers, self._loads.values())):
            self._run(clobbers=clobbers)

    def _run(
        self, scalars: Sequence[Entry] = (), clobbers: _Test | None = None, everything: bool = False
    ) -> None:
        """Makes the stores that wait. What `clobbers` holds for may change afterwards."""
        stores, self._stores = self._stores, []

        def is_lost(view: View) -> bool:
            is_stored = any(self._may_overlap(view, other) for _, other in stores)
            return is_stored or (clobbers is not None and clobbers(view))

        lost = {node for node, view in self._loads.items() if is_lost(view)}
        urgent = self._waiting if everything else self._depending_on(lost)
        wanted = [x for node in urgent for x in node.outputs if self._outlasts(x)]
        nodes = self._graph([*(x for x, _ in stores), *scalars, *wanted])[0]
        for node in nodes:
            self._waiting.pop(node, None)
        for node in list(urgent):
            self._waiting.pop(node, None)
        awaited = self._inputs_of_waiting()
        for node in lost:
            view = self._loads.pop(node)
            if self._outlasts(node) or node in awaited:
                self._homes[node] = self._copy(view)
        kept = [
            x
            for node in nodes
            if node.op.fusion not in _FREE and is_array_work(node)
            for x in node.outputs
            if self._outlasts(x) or x in awaited
        ]
        if stores or scalars or kept:
            self._write(stores, list(dict.fromkeys([*scalars, *kept])))
        self._loads = {x: y for x, y in self._loads.items() if self._outlasts(x) or x in awaited}

    def _outlasts(self, entry: Entry) -> bool:
        return self._lifetimes.last_uses.get(entry, 0) >= self._now

    def _depending_on(self, loads: set[Node]) -> dict[Node, None]:
        tainted = set(loads)
        waiting = [x for node in self._waiting for x in node.outputs] if loads else []
        for node in self._graph(waiting)[0]:
            if any(x.node in tainted for x in node.inputs):
                tainted.add(node)
        return {node: None for node in self._waiting if node in tainted}

    def _temporary(self, dtype: DType, shape: Shape) -> View:
        buffer = Buffer(dtype, shape)
        self._written.append(Allocate(buffer))
        self._aliases.add(buffer)
        return whole(buffer)

    def _copy(self, source: View, target: View | None = None) -> View:
        target = target or self._temporary(source.buffer.dtype, source.shape)
        value = new_value(source.buffer.dtype, source.shape)
        self._written.append(ArrayWork([(value, source)], [(value, target)], frozenset([0])))
        return target

    def _write(self, stores: list[tuple[Entry, View]], kept: list[Entry]) -> None:
        nodes, leaves = self._graph([*(x for x, _ in stores), *kept])
        inner: dict[Entry, Entry] = {}
        inputs: list[tuple[Node, Entry | View]] = []
        used = {*(x for node in nodes for x in node.inputs), *(x for x, _ in stores)}
        for leaf in filter(used.__contains__, leaves):
            if "value" in leaf.node.attrs and not leaf.node.inputs:
                inner[leaf] = leaf
            else:
                inner[leaf] = variable = new_value(leaf.dtype, leaf.shape)
                inputs.append((variable, self._homes[leaf] if leaf.shape else self._scalars[leaf]))
        for node in nodes:
            rebuilt = (
                node.with_inputs(tuple(inner[x] for x in node.inputs)) if node.inputs else node
            )
            for old, new in zip(node.outputs, rebuilt.outputs, strict=True):
                inner.setdefault(old, new)
        values = [inner[x] for x in (*(x for x, _ in stores), *kept)]
        outputs: list[tuple[Entry, Node | View]] = []
        copies = []
        for position, (_, view) in enumerate(stores):
            if not self._can_store(values, position, view, inputs):
                copies.append((self._temporary(view.buffer.dtype, view.shape), view))
                view = copies[-1][0]
            outputs.append((values[position], view))
        for entry in kept:
            if entry.shape:
                self._homes[entry] = place = self._temporary(entry.dtype, entry.shape)
                outputs.append((inner[entry], place))
            else:
                self._scalars[entry] = variable = new_value(entry.dtype)
                outputs.append((inner[entry], variable))
        views = [x for _, x in inputs if isinstance(x, View)]
        fresh = frozenset(
            position
            for position, (_, place) in enumerate(outputs)
            if isinstance(place, View) and not any(self._may_overlap(place, x) for x in views)
        )
        self._written.append(ArrayWork(inputs, outputs, fresh, values[0].node.source))
        for source, target in copies:
            self._copy(source, target)

    def _can_store(
        self,
        values: list[Entry],
        position: int,
        view: View,
        inputs: list[tuple[Node, Entry | View]],
    ) -> bool:
        """Whether each item that the store overwrites is read only to compute that very item."""
        read = {x: y for x, y in inputs if isinstance(y, View) and self._may_overlap(view, y)}
        if not all(are_same(view, other, self._affines) for other in read.values()):
            return False
        tainted = set(read)
        for node in nodes_of(values) if read else ():
            if any(x.node in tainted for x in node.inputs):
                is_itemwise = node.op.fusion == Fusion.ELEMENTWISE and not node.op.reads_table
                if not is_itemwise or node.shape != view.shape:
                    return False
                tainted.add(node)
        return not any(x.node in tainted for n, x in enumerate(values) if n != position)
