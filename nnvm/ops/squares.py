"""Recognises the values that can touch zero but not cross it."""

from collections.abc import Callable, Sequence

from nnvm._core.graph.node import Entry, Fusion, Node
from nnvm.ir.registry import OPERATORS
from nnvm.ir.sources import scalar_value

_MOST_NODES, _DEEPEST_TWINS = 256, 4
# What a variable may hold, if that is known.
Sources = Callable[[Node], Sequence[Entry] | None]


def number_in(entry: Entry) -> float | None:
    """The constant that it holds throughout, also behind casts and broadcasts."""
    while entry.node.op.fusion == Fusion.VIEW or _is_any(entry.node, "astype"):
        (entry,) = entry.node.inputs
    number: float | None = scalar_value(entry)
    return None if isinstance(number, complex) else number


def is_sum_of_squares(entry: Entry) -> bool:
    """Where one is zero, so is its gradient."""
    return _is_built_of(entry, _is_square, lambda node: None)


def is_magnitude(entry: Entry, sources_of: Sources) -> bool:
    """A sum of squares, an absolute value or a root, or what is made of those."""
    return _is_built_of(entry, lambda x: _is_square(x) or x.op.traits.is_magnitude, sources_of)


def _is_built_of(entry: Entry, is_term: Callable[[Node], bool], sources_of: Sources) -> bool:
    pending, seen, has_term = [entry.node], set(), False
    while pending:
        node = pending.pop()
        if node in seen or number_in(node) == 0:
            continue
        seen.add(node)
        if is_term(node):
            has_term = True
            continue
        parts = _parts(node) if node.inputs else sources_of(node)
        if not parts or len(seen) > _MOST_NODES:
            return False
        pending += [x.node for x in parts]
    return has_term


def _parts(node: Node) -> Sequence[Entry]:
    """The operands that have to be of the kind, if the result is to be."""
    op = node.op
    if op.fusion in (Fusion.VIEW, Fusion.RESHAPE) or _is_any(node, "add", "add_n", "sum", "max"):
        return node.inputs
    if _is_any(node, "astype", "copy") and node.dtype.kind == "f":
        return node.inputs
    if _is_any(node, "where"):
        return node.inputs[1:]
    if _is_any(node, "multiply", "divide"):
        return [x for x in node.inputs if not (x.dtype.kind == "f" and (number_in(x) or 0) > 0)]
    return ()


def _is_any(node: Node, *names: str) -> bool:
    return any(node.op is OPERATORS[name] for name in names)


def _is_square(node: Node) -> bool:
    if node.num_outputs > 1 or node.dtype.kind != "f":
        return False
    if _is_any(node, "power"):
        return number_in(node.inputs[1]) in (2, 4)
    if _is_any(node, "multiply"):
        first, second = node.inputs
        return first.shape == second.shape and _are_twins(first, second, _DEEPEST_TWINS)
    return _is_any(node, "square")


def _are_twins(first: Entry, second: Entry, depth: int) -> bool:
    """Whether they have the same items in the same order."""
    first, second = _unshaped(first), _unshaped(second)
    a, b = first.node, second.node
    if first is second or not (depth and a.op is b.op and a.op.pure and a.attrs == b.attrs):
        return first is second
    pairs = list(zip(a.inputs, b.inputs, strict=False))
    is_alike = first.index == second.index and len(a.inputs) == len(b.inputs)
    return is_alike and all(x.shape == y.shape and _are_twins(x, y, depth - 1) for x, y in pairs)


def _unshaped(entry: Entry) -> Entry:
    while entry.node.op.fusion in (Fusion.VIEW, Fusion.RESHAPE):
        (base,) = entry.node.inputs
        moves = [(axis, step) for axis, _, step in entry.node.attrs.get("window", ()) if axis >= 0]
        keeps_order = moves == sorted(moves) and all(step == 1 for _, step in moves)
        is_whole = base.type.size == entry.type.size and _lengths(base) == _lengths(entry)
        if not (keeps_order and is_whole):
            break
        entry = base
    return entry


def _lengths(entry: Entry) -> list[int]:
    return [size for size in entry.shape if size != 1]
