"""The order of the passes, from a region as it was traced to one that is ready to be lowered."""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nnvm._core.graph.node import Entry, Node
from nnvm._core.graph.rules import Lower
from nnvm.ir.regions.aliases import Aliases
from nnvm.ir.regions.statements import Block, Buffer, Load, Region, Shape, Store, View
from nnvm.ops.region import new_value, whole
from nnvm.passes.regions.array_work import gather_array_work
from nnvm.passes.regions.costs import Costs
from nnvm.passes.regions.dead_code import drop_dead_code
from nnvm.passes.regions.forwarding import forward_values
from nnvm.passes.regions.index_checks import hoist_index_checks
from nnvm.passes.regions.planning import Planner
from nnvm.passes.regions.privatisation import privatise_scratch
from nnvm.passes.regions.promotion import carry_stores, promote_items
from nnvm.passes.regions.recurrences import solve_recurrences
from nnvm.passes.regions.time_tiling import tile_in_time
from nnvm.passes.regions.tiny_arrays import spell_out_tiny_arrays
from nnvm.passes.regions.transformer import Transformer
from nnvm.passes.regions.values import all_entries, is_array_work, nodes_of
from nnvm.passes.simplification import simplification_rule
from nnvm.symbolic.graph import Graph


class Plan(NamedTuple):
    """The body ends by storing the region's results in `results`."""

    body: Block
    results: list[Buffer]
    aliases: Aliases
    costs: Costs
    notes: list[str]


def plan_region(
    region: Region, strides: Mapping[Buffer, Shape], are_used: Sequence[bool], vector_bytes: int
) -> Plan:
    """`strides` are those that the inputs really have. `are_used` tells it of each output."""
    body = list(region.body)
    results = [_stored(result, body) for result in region.results]
    outputs = [*(region.inputs[position] for position in region.updated), *results]
    kept = [*itertools.compress(outputs, are_used), *(region.inputs[n] for n in region.shared)]
    lasting = [x for x in (*kept, *region.logs) if isinstance(x, Buffer)]
    simplify = simplification_rule(Graph([]), _lower_scalars)

    def aliases_in(body: Block) -> Aliases:
        return Aliases([*region.inputs, *results], body, region.shared)

    def cleaned(body: Block) -> tuple[Block, Aliases]:
        aliases = aliases_in(body)
        return drop_dead_code(forward_values(body, aliases, simplify), aliases, lasting), aliases

    body = privatise_scratch(body, aliases_in(body), lasting)
    if any(map(is_array_work, nodes_of(all_entries(body)))):
        aliases = aliases_in(body)
        body = drop_dead_code(Transformer(simplify).block(body), aliases, lasting)
        body, aliases = cleaned(spell_out_tiny_arrays(body, aliases))
        if (tiled := tile_in_time(body, aliases)) is not body:
            body, aliases = cleaned(tiled)
    else:
        body, aliases = cleaned(body)
    body = gather_array_work(body, aliases)
    if (promoted := promote_items(body, aliases)) is not body:
        body = cleaned(promoted)[0]
    if (solved := solve_recurrences(body)) is not body:
        body = drop_dead_code(solved, aliases, lasting)
    body = hoist_index_checks(body)
    planner = Planner(aliases, strides, vector_bytes)
    body = cleaned(carry_stores(planner.plan(body), aliases))[0]
    return Plan(body, results, aliases, planner.costs, planner.notes(body))


def _stored(result: Entry | View, body: Block) -> Buffer:
    if isinstance(result, View):
        body.append(Load(value := new_value(result.buffer.dtype, result.shape), result))
        result = value
    buffer = Buffer(result.dtype, result.shape)
    body.append(Store(whole(buffer), result, is_safe=True))
    return buffer


_LOWER = Lower()


def _lower_scalars(node: Node) -> Entry | None:
    """Whole arrays are lowered with their graphs."""
    return None if node.op.lower is None or is_array_work(node) else _LOWER(node)
