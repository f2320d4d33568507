"""Lowers a region: places its inputs and outputs, plans it, and writes its statements."""

import numpy as np

from nnvm._core.loops.target import current_target
from nnvm._core.schedule.call_site import CallSite, Place
from nnvm._core.schedule.schedule import Schedule
from nnvm._core.schedule.statements import StatementWriter
from nnvm.errors import TraceError
from nnvm.ir.regions.aliases import Aliases
from nnvm.ir.regions.statements import Buffer, Region, View, whole_strides
from nnvm.passes.lowering.region_memory import RegionMemory
from nnvm.passes.lowering.region_values import RegionValues
from nnvm.passes.lowering.statements import Statements
from nnvm.passes.regions.pipeline import plan_region


def lower_region(region: Region, site: CallSite, schedule: Schedule) -> list[str]:
    """Returns what `explain` says of its loops."""
    writer = StatementWriter(site)
    places = _places_of_inputs(region, site, writer)
    strides = {x: place.layout.strides for x, place in places.items()}
    are_used = [schedule.is_read(schedule.index.entry_id(x)) for x in site.node.outputs]
    plan = plan_region(region, strides, are_used, current_target().vector_bytes)
    places.update(zip(plan.results, site.outputs[len(region.updated) : -1], strict=True))

    values = RegionValues(writer)
    memory = RegionMemory(writer, values, plan.aliases)
    for buffer, place in places.items():
        memory.bind(buffer, writer.address_of(place), place.layout.strides)
    for variable, place in zip(region.inputs, site.inputs, strict=False):
        if not isinstance(variable, Buffer):
            values.bind(variable, writer.load(writer.address_of(place), variable.dtype))
    work = Statements(writer, values, memory, plan).write()
    writer.store(writer.address_of(site.outputs[-1]), writer.constant(np.True_))
    writer.finish(work)
    return plan.notes


def _places_of_inputs(
    region: Region, site: CallSite, writer: StatementWriter
) -> dict[Buffer, Place]:
    """What is updated moves to its output. What a pointer may lead to has to be in C order."""
    sources = Aliases(region.inputs, region.body).sources.values()
    pointed_at = {flow.buffer for flows in sources for flow in flows if isinstance(flow, View)}
    outputs = dict(zip(region.updated, site.outputs, strict=False))
    places = {}
    for position, (buffer, place) in enumerate(zip(region.inputs, site.inputs, strict=False)):
        if not isinstance(buffer, Buffer):
            continue
        target = outputs.get(position, place)
        is_compact = whole_strides(buffer, target.layout.strides) == whole_strides(buffer)
        if buffer in pointed_at and not is_compact:
            if position in region.shared or position in outputs:
                raise TraceError(
                    "a loop swaps or reshapes an argument that is not in C order and shares memory "
                    "with another; pass a copy"
                )
            target = writer.workspace(buffer.dtype, buffer.shape)
        is_there = (target.buffer, target.offset) == (place.buffer, place.offset)
        if not (is_there or position in region.blank):
            writer.copy(place, target)
        places[buffer] = target
    return places
