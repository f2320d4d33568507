"""Shares storage among the entries of a graph, fused or not."""

import math
from typing import Any, NamedTuple

from nnvm._core.graph.indexed_graph import IndexedGraph
from nnvm._core.graph.node import Fusion
from nnvm._core.schedule.address_space import Layout
from nnvm._core.schedule.memory import EXTERNAL, UNKNOWN_SIZE, plan_storage
from nnvm._core.schedule.schedule import Step
from nnvm.ir.pass_registry import register
from nnvm.ir.structure_attrs import DERIVED_ATTRS
from nnvm.symbolic.graph import Graph
from nnvm.symbolic.shape import Shape

_PROVIDES = (
    "storage_id",
    "storage_bytes",
    "storage_inplace_index",
    "storage_allocated_bytes",
    "storage_num_not_allocated",
)
DERIVED_ATTRS.update(_PROVIDES)
_MOST_BYTES = 2**57  # More than any machine addresses, and few enough for offsets not to overflow.


class _NodeStep(NamedTuple):
    """A node that runs by itself, in the terms of a schedule's steps."""

    reads: list[int]
    writes: list[int]
    reuses: list[tuple[int, int]]


@register("PlanMemory", graph_attrs=["shape", "dtype"], provides=_PROVIDES)
def plan_memory(graph: Graph) -> Graph:
    """Lets entries whose lifetimes do not overlap share storage, in place where possible."""
    index, schedule = graph.index, graph.attrs.get("schedule")
    shapes = graph.get_list_attr("shape", index.num_entries)
    dtypes = graph.get_list_attr("dtype", index.num_entries)
    results, heirs = set(index.output_entries.tolist()), {}
    lineages: dict[int, set[int]] = {}
    apart: set[int] = set()
    if schedule is None:
        sizes = list(map(_count_bytes, shapes, dtypes))
        steps: list[Any] = _one_step_a_node(index, shapes, sizes)
    else:
        sizes, steps = [0] * index.num_entries, schedule.steps
        for node in graph.attrs.get("heirs", {}).keys() & index.variables:
            heir = index.output_entries[graph.attrs["heirs"][node]]
            heirs[index.entry_id(node)] = schedule.placements[heir].base
        for node in graph.attrs.get("donated", {}).keys() & index.variables:
            heir = int(index.output_entries[graph.attrs["donated"][node]])
            if lineage := _lineage(schedule.steps, index.entry_id(node), heir):
                heirs[index.entry_id(node)], lineages[index.entry_id(node)] = heir, lineage
        apart = {int(index.output_entries[n]) for n in graph.attrs.get("output_strides", ())}
        for entry in {*heirs, *(entry for step in steps for entry in step.writes)}:
            sizes[entry] = _count_bytes(shapes[entry], dtypes[entry])
        results = {schedule.placements[entry].base for entry in results}

    storage_ids, storage_bytes, overwritten = plan_storage(
        steps, sizes, results, heirs, lineages, apart
    )
    unknown = [entry for entry, size in enumerate(sizes) if size < 0] if schedule is None else []
    for entry in unknown:
        storage_ids[entry] = UNKNOWN_SIZE
    for entry in map(index.entry_id, index.sources):
        if entry not in heirs:
            storage_ids[entry] = EXTERNAL
    inplace = [-1] * index.num_entries
    for entry, lender in overwritten.items():
        inputs = index.inputs(index.entry_nodes[entry]).tolist()
        inplace[entry] = inputs.index(lender) if lender in inputs else -1
    graph.attrs.update(
        storage_id=storage_ids,
        storage_bytes=storage_bytes,
        storage_inplace_index=inplace,
        storage_allocated_bytes=sum(storage_bytes),
        storage_num_not_allocated=sum(storage_ids[entry] == UNKNOWN_SIZE for entry in unknown),
    )
    return graph


def _lineage(steps: list[Step], argument: int, result: int) -> set[int]:
    """The entries that lead from one to the other by updates in place, if any do.

    No temporary array may use the caller's memory, as an error would leave it there.
    """
    lenders = {new: old for step in steps if step.call is not None for new, old in step.reuses}
    lineage = set()
    while result in lenders:
        lineage.add(result)
        result = lenders[result]
    return lineage if result == argument else set()


def layout_of(planned: Graph) -> Layout:
    """For a graph that has been fused and has its memory planned."""
    attrs = planned.attrs
    if (needed := sum(attrs["storage_bytes"])) > _MOST_BYTES:
        raise MemoryError(f"the results and temporary arrays need {needed:,} bytes")
    return Layout(attrs["schedule"], attrs["storage_id"], attrs["storage_bytes"])


def _count_bytes(shape: Any, dtype: Any) -> int:
    shape = shape if isinstance(shape, Shape) else Shape.of(shape)
    if dtype is None or not shape.is_known:
        return -1
    return int(math.prod(shape) * dtype.itemsize)


def _one_step_a_node(index: IndexedGraph, shapes: list[Any], sizes: list[int]) -> list[_NodeStep]:
    edges, starts = index.input_entries.tolist(), index.input_ptr.tolist()
    steps = []
    for number, first in enumerate(index.node_row_ptr.tolist()[:-1]):
        node, reads = index.nodes[number], edges[starts[number] : starts[number + 1]]
        writes = [entry for entry in range(first, first + node.num_outputs) if sizes[entry] >= 0]
        reuses = []
        if node.op.fusion == Fusion.SOURCE:
            continue
        if node.op.fusion == Fusion.ELEMENTWISE and node.num_outputs == len(writes) == 1:
            alike = [x for x in reads if (shapes[x], sizes[x]) == (shapes[first], sizes[first])]
            reuses = [(first, entry) for entry in alike]
        steps.append(_NodeStep(reads, writes, reuses))
    return steps
