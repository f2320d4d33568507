"""The node that passes derivatives on, or where they are in doubt, mends them in Python.

Its inputs are the doubt, the count of ties, the usual results and the operands of its bodies. Its
outputs are the results, and whether any has changed. The axes of the doubt are those of a batch.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import numpy as np

from nnvm._core.graph.node import Entry, Fusion, Node, as_entry
from nnvm._core.graph.source import Source
from nnvm._core.graph.values import TensorType
from nnvm._support.collection import collection_paused
from nnvm._support.concurrency import cached_property
from nnvm.autodiff.forward_mode import push_subgraph
from nnvm.autodiff.reverse_mode import pull_subgraph
from nnvm.autodiff.strong_zeros import strong_zeros
from nnvm.ir import work
from nnvm.ir.derivatives import Cotangent, Cotangents, Joint, Tangents
from nnvm.ir.operator import Attribute, Operator, Traits
from nnvm.ir.subgraph import Subgraph
from nnvm.ops.batch_axis import align, spread
from nnvm.ops.elementwise import cast, full_like, where
from nnvm.ops.kinks import planning_nearby
from nnvm.ops.reductions import any_
from nnvm.ops.ufuncs import logical_not
from nnvm.ops.views import broadcast_to, reshape
from nnvm.passes.execution import PLANNING
from nnvm.passes.limits.mending import Mender
from nnvm.passes.limits.neighbourhood import Array, Outline, Program, Programs, flattened
from nnvm.passes.limits.structure import Structure
from nnvm.symbolic.graph import Graph


@dataclasses.dataclass(eq=False)
class Nearby:
    """What can be evaluated near the point. It is planned when it is first needed.

    `outline` gives the count at each site, the decisions and the function's values. Its inputs are
    the first of those of `derivatives`, and the first `moved` of them are differentiated by.
    """

    derivatives: Subgraph
    outline: Subgraph
    moved: int
    sites: Sequence[Source | None]
    decisions: Sequence[Source | None]
    is_repeatable: bool
    structure: Structure

    @cached_property
    def mender(self) -> Mender:
        find, sites, decisions = _planned(self.outline), len(self.sites), len(self.decisions)

        def outline(operands: Sequence[Array]) -> Outline:
            found = find(operands)
            counts, values = (
                np.array(found[:sites], np.int64),
                flattened(found[sites + decisions :]),
            )
            return Outline(counts, found[sites:][:decisions], values)

        programs = Programs(_planned(self.derivatives), outline, self.moved)
        return Mender(programs, self.sites, self.decisions, self.is_repeatable, self.structure)

    def __reduce__(self) -> tuple[object, ...]:
        sources = [None] * len(self.sites), [None] * len(self.decisions)
        return Nearby, (
            self.derivatives,
            self.outline,
            self.moved,
            *sources,
            self.is_repeatable,
            Structure(),
        )


def _planned(body: Subgraph) -> Program:
    @functools.cache
    def plan() -> tuple[Callable[[list[Array]], Sequence[Array]], list[int]]:
        with collection_paused(), planning_nearby(), strong_zeros(True):
            graph = Graph(body.outputs).apply(PLANNING)
        positions = {x: n for n, x in enumerate(body.inputs)}
        return graph.attrs["program"].run, [positions[x] for x in graph.attrs["program_inputs"]]

    def run(operands: Sequence[Array]) -> list[Array]:
        program, order = plan()
        return list(program([operands[position] for position in order]))

    return run


def _as_nearby(value: object) -> Nearby:
    if not isinstance(value, Nearby):
        raise TypeError("it does not describe derivatives nearby")
    return value


def _split(inputs: Sequence[Entry], nearby: Nearby) -> tuple[Sequence[Entry], Sequence[Entry]]:
    """The usual results and the operands."""
    end = 2 + len(nearby.derivatives.outputs)
    return inputs[2:end], inputs[end:]


def _infer(*types: TensorType, nearby: Nearby, context: object) -> list[TensorType]:
    usual = types[2 : 2 + len(nearby.derivatives.outputs)]
    return [TensorType(x.shape, x.dtype) for x in (*usual, types[0])]


def _mend_arrays(doubt: Array, count: Array, *arrays: Array, nearby: Nearby) -> list[Array]:
    number, batch = len(nearby.derivatives.outputs), doubt.shape
    results, changed = list(arrays[:number]), np.zeros(batch, bool)
    operands = arrays[number:]
    for member in map(tuple, np.argwhere(doubt)):
        own = [
            _member_of(x, member, like)
            for x, like in zip(operands, nearby.derivatives.inputs, strict=True)
        ]
        usual = [x[(*member, ...)] for x in results]
        if (items := nearby.mender.mend(usual, int(count[member]), own)) is None:
            continue
        results = results if changed.any() else [x.copy() for x in results]
        changed[member] = not np.array_equal(items, flattened(usual), equal_nan=True)
        parts = np.split(items, np.cumsum([x.size for x in usual])[:-1])
        for result, part, like in zip(results, parts, usual, strict=True):
            result[member] = (part if like.dtype.kind == "c" else part.real).reshape(like.shape)
    return [*results, changed]


def _member_of(x: Array, member: tuple[int, ...], like: Entry) -> Array:
    """In the layout that the plans expect."""
    sizes = x.shape[: x.ndim - len(like.shape)]
    index = [n % size for n, size in zip(member[len(member) - len(sizes) :], sizes, strict=True)]
    member_items: Array = np.require(x[(*index, ...)], np.dtype(like.dtype), ["C", "A"])
    return member_items


def _lower(node: Node) -> Sequence[Entry]:
    doubt, count, *rest = node.inputs
    usual, operands = rest[: node.num_outputs - 1], rest[node.num_outputs - 1 :]
    return _mend(any_(doubt), *usual, doubt, count, *operands, **node.attrs).outputs


def _batch(node: Node, inputs: Sequence[Entry], batched: Sequence[bool], size: int) -> Node:
    nearby, depth, end = node.attrs["nearby"], len(node.inputs[0].shape), node.num_outputs + 1
    leading = [spread(x, flag, size) for x, flag in zip(inputs[:end], batched, strict=False)]
    operands = zip(inputs[end:], batched[end:], nearby.derivatives.inputs, strict=True)
    aligned = [align(x, flag, depth + len(like.shape)) for x, flag, like in operands]
    return node.with_inputs((*leading, *aligned))


# The derivative of a limit is the limit of the derivative.


def _per_item(flags: Entry, like: Entry) -> Entry:
    return reshape(flags, shape=flags.shape + (1,) * (len(like.shape) - len(flags.shape)))


def _derived(node: Node, derivatives: Subgraph, extra: Sequence[Entry]) -> Sequence[Entry]:
    """The limit of other `derivatives`, which take `extra` operands, where this one has changed."""
    nearby, changed = node.attrs["nearby"], node.outputs[-1]
    unknown = [
        broadcast_to(as_entry(x.dtype.type(np.nan)), shape=changed.shape + x.shape)
        for x in derivatives.outputs
    ]
    operands, other = (
        _split(node.inputs, nearby)[1],
        dataclasses.replace(nearby, derivatives=derivatives),
    )
    return limit(changed, node.inputs[1], *unknown, *operands, *extra, nearby=other).outputs[:-1]


def _pull(node: Node, given: Cotangents, wanted: Sequence[bool]) -> Cotangents:
    *results, changed = node.outputs
    seeded, moving = [g is not None for g in given[:-1]], wanted[node.num_outputs + 1 :]
    with strong_zeros(True):
        pulled = pull_subgraph(node.attrs["nearby"].derivatives, moving, seeded)
    seeds = [
        broadcast_to(cast(g.settled(), y.dtype), shape=y.shape)
        for g, y in zip(given, results, strict=False)
        if g
    ]
    found = iter(_derived(node, pulled, seeds) if any(moving) else ())
    pulled_back = [next(found) if is_wanted else None for is_wanted in moving]
    by_operands = [None if x is None else Cotangent(x, _per_item(changed, x)) for x in pulled_back]
    by_usual = [g and g.within(logical_not(_per_item(changed, g.value))) for g in given[:-1]]
    return [None, None, *by_usual, *by_operands]


def _push(node: Node, tangents: Tangents) -> tuple[Sequence[Entry], Tangents]:
    *results, changed = node.outputs
    body, moving = node.attrs["nearby"].derivatives, tangents[node.num_outputs + 1 :]
    with strong_zeros(True):
        both = push_subgraph(body, [x is not None for x in moving], [True] * len(results))
    pushed = Subgraph(both.inputs, both.outputs[len(results) :])
    found = _derived(node, pushed, list(filter(None, moving)))
    usual = [t or full_like(y, 0) for t, y in zip(tangents[2:], results, strict=False)]
    chosen = [where(_per_item(changed, x), x, y) for x, y in zip(found, usual, strict=True)]
    return node.outputs, [*chosen, None]


class _Limit(Operator):
    def depends(self, node: Node, position: int, port: int) -> bool:
        return position == port + 2 or position > node.num_outputs


def _count_outputs(nearby: Nearby) -> int:
    return len(nearby.derivatives.outputs) + 1


limit: Operator = _Limit(
    "_limit",
    inputs=("doubt", "count", "*results_and_operands"),
    attrs={"nearby": Attribute(_as_nearby)},
    num_outputs=_count_outputs,
    infer=_infer,
    reference=_mend_arrays,
    lower=_lower,
    derivative=Joint(_pull, _push),
    batch=_batch,
    fusion=Fusion.OPAQUE,
    traits=Traits(reads_context=True),
    doc="Derivatives as they are, or where they are in doubt, the limit of those nearby.",
)


class _Mend(Operator):
    def overwritten(self, node: Node) -> list[tuple[int, int]]:
        return [(port + 1, port) for port in range(node.num_outputs)]


def _mend_in_order(_: Array, *arrays: Array, nearby: Nearby) -> list[Array]:
    end = len(nearby.derivatives.outputs)
    return _mend_arrays(*arrays[end : end + 2], *arrays[:end], *arrays[end + 2 :], nearby=nearby)


_mend = _Mend(
    "_mend",
    inputs=("is_any_in_doubt", "*results_doubt_count_and_operands"),
    attrs={"nearby": Attribute(_as_nearby)},
    num_outputs=_count_outputs,
    infer=lambda _, *types, nearby, context: types[: _count_outputs(nearby)],
    kernel=lambda node: work.Amend(functools.partial(_mend_in_order, **node.attrs)),
    fusion=Fusion.OPAQUE,
    traits=Traits(reads_context=True, overwrites=True),
    doc="What `_limit` becomes. Without a doubt, it takes no time.",
)
