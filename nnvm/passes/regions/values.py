"""What passes ask of the entries in a region."""

from collections.abc import Container, Iterable, Iterator

from nnvm._core.graph.indexed_graph import IndexedGraph
from nnvm._core.graph.node import Entry, Fusion, Node
from nnvm._core.loops.ir import Function
from nnvm.ir.regions.statements import Block, Compound, Statement, entries_in, walk

_SCALAR_WORK = (Fusion.SOURCE, Fusion.ELEMENTWISE, Fusion.VIEW, Fusion.RESHAPE)
_forms: dict[object, Function] = {}
_MOST_FORMS = 4096


def post_order(roots: Iterable[Entry], done: Container[Node]) -> Iterator[Node]:
    """Inputs come first. The caller has to put each node into `done`."""
    pending = [entry.node for entry in roots][::-1]
    while pending:
        node = pending[-1]
        if node in done:
            pending.pop()
        elif missing := [x.node for x in node.inputs if x.node not in done]:
            pending += missing[::-1]
        else:
            yield pending.pop()


def own_entries(statement: Statement) -> list[Entry]:
    """Its operands, and what flows into its joins."""
    entries = list(statement.operands())
    for join in statement.joins if isinstance(statement, Compound) else ():
        entries += (*entries_in(join.first), *entries_in(join.second))
    return entries


def all_entries(block: Block) -> list[Entry]:
    return [entry for statement in walk(block) for entry in own_entries(statement)]


def nodes_of(entries: Iterable[Entry]) -> list[Node]:
    """Inputs come first."""
    distinct = list(dict.fromkeys(entries))
    return list(IndexedGraph(distinct).nodes) if distinct else []


def is_array_work(node: Node) -> bool:
    if node.op.fusion not in _SCALAR_WORK or node.op.reads_table:
        return True
    return bool(node.shape) or any(x.shape for x in node.inputs)


def shared_form(node: Node) -> Function | None:
    """That of a scalar operation which can neither fail nor call out, and so may run anywhere."""
    if node.op.scalar is None:
        return None
    key = (node.op, node.attrs, *[x.dtype for x in node.inputs])
    form = _forms.get(key)
    if form is None:
        form = node.op.scalar(node)
        if form is None or any(map(callable, form.objects)):
            return None
        if len(_forms) < _MOST_FORMS:
            _forms[key] = form
    return form


def is_harmless(node: Node) -> bool:
    return node.op.fusion != Fusion.ELEMENTWISE or shared_form(node) is not None


def runs_anywhere(node: Node) -> bool:
    """Also on arrays, and whatever the values of its operands."""
    return is_harmless(node) and node.op.fusion != Fusion.OPAQUE and not node.op.reads_table


def has_form(node: Node) -> bool:
    return is_harmless(node) or (node.op.scalar is not None and node.op.scalar(node) is not None)


def cost_of(node: Node) -> int:
    return node.op.cost if node.op.fusion == Fusion.ELEMENTWISE else 0
