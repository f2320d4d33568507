"""The memory that statements read and write."""

from collections.abc import Sequence
from typing import NamedTuple

from nnvm.ir.regions.affine import Affine, Affines
from nnvm.ir.regions.statements import (
    Alias,
    ArrayWork,
    Block,
    Buffer,
    Call,
    Compound,
    Flow,
    Load,
    Reserve,
    Statement,
    Store,
    View,
    walk,
)


class Access(NamedTuple):
    view: View
    is_write: bool


def accesses_of(statement: Statement) -> Sequence[Access]:
    """Its own, without those in its blocks."""
    if isinstance(statement, Load | Store):
        return (Access(statement.view, isinstance(statement, Store)),)
    if isinstance(statement, Call):
        writes = [Access(x, True) for x in statement.results if isinstance(x, View)]
        return [Access(x, False) for x in statement.arrays] + writes
    if not isinstance(statement, ArrayWork):
        return ()
    reads = [Access(x, False) for _, x in statement.inputs if isinstance(x, View)]
    return reads + [Access(x, True) for _, x in statement.outputs if isinstance(x, View)]


def written_in(block: Block) -> set[Buffer]:
    return {x.view.buffer for each in walk(block) for x in accesses_of(each) if x.is_write}


def buffers_in(block: Block) -> dict[Buffer, None]:
    """All that it reads, writes, reserves or points to, in order."""
    found: dict[Buffer, None] = {}
    for statement in walk(block):
        flows: list[Flow] = [access.view for access in accesses_of(statement)]
        if isinstance(statement, Compound):
            flows += [flow for join in statement.joins for flow in (join.first, join.second)]
        elif isinstance(statement, Alias):
            flows.append(statement.view)
        elif isinstance(statement, Reserve):
            found[statement.buffer] = None
        found.update({flow.buffer: None for flow in flows if isinstance(flow, View)})
    return found


def spans_of(view: View, affines: Affines) -> list[tuple[Affine, Affine]]:
    """The lowest and the highest index in each dimension of its buffer."""
    spans = []
    for start, (axis, step) in zip(view.starts, view.moves, strict=True):
        first = affines[start]
        reach = step * (view.shape[axis] - 1) if axis >= 0 else 0
        spans.append((first, first + reach) if reach >= 0 else (first + reach, first))
    return spans


def are_apart(a: View, b: View, affines: Affines) -> bool:
    """For two of one buffer, at one time."""
    for (low, high), (other_low, other_high) in zip(
        spans_of(a, affines), spans_of(b, affines), strict=True
    ):
        is_beside = high.constant < other_low.constant or other_high.constant < low.constant
        if is_beside and low.terms == other_low.terms:
            return True
    return False


def are_same(a: View, b: View, affines: Affines) -> bool:
    if (a.buffer, a.moves, a.shape) != (b.buffer, b.moves, b.shape):
        return False
    return all(affines[x] == affines[y] for x, y in zip(a.starts, b.starts, strict=True))
