"""The way back through the body of a loop or branch, and the scan that takes it for each step."""

from collections.abc import Callable, Sequence
from itertools import compress

import numpy as np

from nnvm._core.graph.node import Entry, Node
from nnvm._core.graph.rewrite import Rewriter
from nnvm._core.graph.values import TensorType
from nnvm.ir.decomposition import Decomposer
from nnvm.ir.derivatives import Cotangent, Cotangents
from nnvm.ir.regions.statements import Shape
from nnvm.ir.sources import new_variable
from nnvm.ir.subgraph import Subgraph
from nnvm.ops.control_flags import Flags, in_places, varying_in_loop
from nnvm.ops.elementwise import full_like
from nnvm.ops.hazards import hazard_behind
from nnvm.ops.region import FALSE, FLAG, TRUE
from nnvm.ops.ufuncs import logical_or
from nnvm.ops.views import at_least, broadcast_to

# From `ys`, `xs` and the seeds of the `ys`, to the cotangents of the `xs`.
SweepBack = Callable[[Sequence[Entry], Sequence[Entry], Sequence[Cotangent]], Cotangents]


def stand_in(model: Entry | TensorType) -> Node:
    return new_variable("in", model.shape, model.dtype)


def closed(variables: Sequence[Entry], outputs: Sequence[Entry]) -> Subgraph:
    """The primitives that lead from these stand-ins to the outputs, over variables of their own."""
    inputs = [new_variable(f"in{n}", x.shape, x.dtype) for n, x in enumerate(variables)]
    rewrite = Rewriter(Decomposer().rule, dict(zip(variables, inputs, strict=True)))
    return Subgraph(inputs, list(map(rewrite, outputs)))


def pull_body(
    sweep: SweepBack, body: Subgraph, inputs: Sequence[Entry], wanted: Flags, seeds: Cotangents
) -> Cotangents:
    ys = list(compress(body(*inputs), seeds))
    return in_places(wanted, sweep(ys, list(compress(inputs, wanted)), list(filter(None, seeds))))


def mask_shape(*cotangents: Cotangent | None) -> Shape:
    """The smallest that holds the mask of each."""
    return np.broadcast_shapes(*(g.mask.shape for g in cotangents if g and g.mask))


def mask_in(cotangent: Cotangent | None, shape: Shape) -> Entry:
    return broadcast_to(cotangent.mask or TRUE if cotangent else FALSE, shape=shape)


def _row_of(stack: Entry) -> Node:
    return stand_in(TensorType(stack.shape[1:], stack.dtype))


class _Columns:
    """Inputs of a scan, each with its variable in the body and with what a step gives for it."""

    def __init__(self) -> None:
        self.operands: list[Entry] = []
        self.variables: list[Entry] = []
        self.results: list[Entry] = []

    def carry(self, start: Entry, variable: Entry, following: Entry) -> int:
        """Returns its position among the outputs."""
        self.operands.append(start)
        self.variables.append(variable)
        return self.stack(following)

    def stack(self, row: Entry) -> int:
        self.results.append(row)
        return len(self.results) - 1

    def walk(self, stack: Entry, variable: Entry) -> None:
        self.operands.append(stack)
        self.variables.append(variable)


def scan_back(sweep: SweepBack, node: Node, given: Cotangents, wanted: Flags) -> Cotangents:
    body, consts, carries = (node.attrs[key] for key in ("body", "consts", "carries"))
    walked = consts + carries
    # TrimLoops merges this scan with the first, whose outputs it extends.
    remembering = Subgraph(body.inputs, [*body.outputs, *body.inputs[consts:walked]])
    history = node.op(*node.inputs, **(node.attrs | {"body": remembering})).outputs
    inputs = list(map(stand_in, body.inputs))
    stacked = [g and _with_mask_for_each_step(g) for g in given[carries:]]
    rows = [g and Cotangent(_row_of(g.value), g.mask and _row_of(g.mask)) for g in stacked]
    seeds, pulled = _pull_step(sweep, node, inputs, wanted, given[:carries], rows)

    columns = _Columns()
    places: dict[int, tuple[int, int | None]] = {}  # of each value and mask among the outputs
    for n, (x, g) in enumerate(zip(node.inputs[:consts], pulled, strict=False)):
        if g:
            places[n] = _add_up(columns, x, g)
    for n, (seed, first) in enumerate(zip(seeds, given, strict=False), consts):
        if seed:
            places[n] = _hand_on(columns, seed, first, pulled[n])
    carried = len(columns.results)
    for n, (x, g) in enumerate(zip(node.inputs[walked:], pulled[walked:], strict=True), walked):
        if g:
            mask = at_least(g.mask, len(g.value.shape)) if g.mask and hazard_behind(x) else None
            places[n] = columns.stack(g.settled()), columns.stack(mask) if mask else None
    if not places:
        return [None] * len(inputs)

    states = [*history[len(body.outputs) :], *node.inputs[walked:]]
    for state, variable in zip(states, inputs[consts:], strict=True):
        columns.walk(state, variable)
    for stack, row in zip(filter(None, stacked), filter(None, rows), strict=True):
        columns.walk(stack.value, row.value)
        if stack.mask and row.mask:
            columns.walk(stack.mask, row.mask)
    outputs = node.op(
        *node.inputs[:consts],
        *columns.operands,
        body=closed([*inputs[:consts], *columns.variables], columns.results),
        consts=consts,
        carries=carried,
        length=node.attrs["length"],
        reverse=not node.attrs["reverse"],
    ).outputs
    found = {
        n: Cotangent(outputs[value], None if mask is None else outputs[mask])
        for n, (value, mask) in places.items()
    }
    return [found.get(n) for n in range(len(inputs))]


def _with_mask_for_each_step(stack: Cotangent) -> Cotangent:
    if stack.mask is None:
        return stack
    mask = at_least(stack.mask, len(stack.value.shape))
    return Cotangent(stack.value, broadcast_to(mask, shape=(stack.value.shape[0], *mask.shape[1:])))


def _pull_step(
    sweep: SweepBack,
    node: Node,
    inputs: Sequence[Entry],
    wanted: Flags,
    last: Cotangents,
    rows: Cotangents,
) -> tuple[Cotangents, Cotangents]:
    """Stand-ins for the cotangents of the next carry, and those of the inputs of a step.

    A carry has a cotangent, or a mask, only if the last has one or some step gives it one.
    """
    body, consts, carries = (node.attrs[key] for key in ("body", "consts", "carries"))
    varying = varying_in_loop(body, wanted, consts, carries)[0]
    models = inputs[consts : consts + carries]
    last = [g if varies else None for g, varies in zip(last, varying[consts:], strict=False)]
    seeds = [g and _seed_for(x, g) for x, g in zip(models, last, strict=True)]
    is_masked = any(g and g.mask for g in (*last, *rows))
    while True:
        pulled = pull_body(sweep, body, inputs, varying, [*seeds, *rows])
        wider = [
            _widened(x, seed, g, is_masked)
            for x, seed, g in zip(models, seeds, pulled[consts:], strict=False)
        ]
        if wider == seeds:
            return seeds, pulled
        seeds = wider


def _seed_for(model: Entry, *cotangents: Cotangent | None) -> Cotangent:
    """A stand-in for any of them. One that is missing has a mask that is false."""
    has_mask = any(g is None or g.mask for g in cotangents)
    mask = stand_in(TensorType(mask_shape(*cotangents), FLAG)) if has_mask else None
    return Cotangent(stand_in(model), mask)


def _widened(
    model: Entry, seed: Cotangent | None, pulled: Cotangent | None, is_masked: bool
) -> Cotangent | None:
    if seed is None and pulled is None:
        return None
    if seed is None and not is_masked:  # Ordinary scans are a third quicker from plain zeros.
        return _seed_for(model, pulled)
    wider = _seed_for(model, seed, pulled)
    is_same = seed and (seed.mask and seed.mask.shape) == (wider.mask and wider.mask.shape)
    return seed if is_same else wider


def _add_up(columns: _Columns, const: Entry, part: Cotangent) -> tuple[int, int | None]:
    total = stand_in(const)
    value = columns.carry(full_like(const, 0), total, total + part.settled())
    if part.mask is None or not hazard_behind(const):
        return value, None
    used = stand_in(part.mask)
    return value, columns.carry(mask_in(None, used.shape), used, logical_or(used, part.mask))


def _hand_on(
    columns: _Columns, seed: Cotangent, first: Cotangent | None, pulled: Cotangent | None
) -> tuple[int, int | None]:
    zeros = broadcast_to(np.zeros((), seed.value.dtype), shape=seed.value.shape)
    start, following = (g.settled() if g else zeros for g in (first, pulled))
    value = columns.carry(start, seed.value, following)
    if seed.mask is None:
        return value, None
    shape = seed.mask.shape
    return value, columns.carry(mask_in(first, shape), seed.mask, mask_in(pulled, shape))
