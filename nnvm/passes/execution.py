"""The passes from a graph to a program, and the order that they run in."""

from collections.abc import Sequence
from types import MappingProxyType

from nnvm._core.graph.inference import declared_types
from nnvm._core.runtime.program import ArrayLayout
from nnvm._core.schedule.address_space import AddressSpace
from nnvm._core.schedule.fusion import fuse
from nnvm._core.schedule.lowering import lower
from nnvm._core.schedule.placement import place_entries
from nnvm.ir.pass_registry import register
from nnvm.ir.subgraph import Subgraph
from nnvm.passes import loops, products, scalars, seams  # noqa: F401 - their passes are part of Fuse
from nnvm.passes.lowering import lower_work
from nnvm.passes.lowering.control import BodyPlan
from nnvm.symbolic.graph import Graph

_REWRITES = (
    "SimplifyToRun",
    "TrimLoops",
    "HoistFromLoops",
    "UnrollLoops",
    "Scalarize",
    "FinishProducts",
    "SplitAtSeams",
    "InsertCopies",
)
PLANNING = ("Fuse", "InferShape", "InferType", "PlanMemory", "Lower")
_MOST_BYTES = 2**57  # More than any machine addresses, and few enough for offsets not to overflow.


@register("Fuse", change_graph=True, provides=["schedule"])
def fuse_loops(graph: Graph) -> Graph:
    """Takes the graph to primitives, groups those into loops, and lays out what goes to memory."""
    if not all(entry.type.is_static for entry in graph.outputs):
        graph = graph.apply("DeclareInputs")
    graph = graph.apply(_REWRITES)
    schedule = fuse(graph.index, declared_types(graph.index))
    layouts = graph.attrs.get("input_layouts", {})
    place_entries(schedule, layouts, graph.attrs.get("outputs_in_c_order", ()))
    graph.attrs["schedule"] = schedule
    return graph


@register(
    "Lower",
    graph_attrs=["schedule", "storage_id", "storage_bytes"],
    provides=["program", "program_inputs"],
)
def lower_to_program(graph: Graph) -> Graph:
    """Writes the program that the executor runs, and lists the variables that it takes."""
    attrs = graph.attrs
    if (needed := sum(attrs["storage_bytes"])) > _MOST_BYTES:
        raise MemoryError(f"the results and temporary arrays need {needed:,} bytes")
    layouts = attrs.get("input_layouts", {})
    memory = AddressSpace(attrs["schedule"], layouts, attrs["storage_id"], attrs["storage_bytes"])
    attrs.update(
        program=lower(memory, _Planner(), "is_body" in attrs), program_inputs=memory.variables
    )
    return graph


def plan_body(body: Subgraph, layouts: Sequence[ArrayLayout]) -> BodyPlan:
    """The program of a loop's or branch's body. Its outputs are in C order."""
    by_input = MappingProxyType(dict(zip(body.inputs, layouts, strict=True)))
    ordered = range(len(body.outputs))
    attrs = {"input_layouts": by_input, "outputs_in_c_order": ordered, "is_body": True}
    planned = Graph(body.outputs, attrs).apply(PLANNING)
    positions = {node: position for position, node in enumerate(body.inputs)}
    taken = [positions[node] for node in planned.attrs["program_inputs"]]
    updates = loops.updates_in_place(planned)
    in_place = {(positions[node], output) for node, output in updates if node in positions}
    return BodyPlan(planned.attrs["program"], taken, in_place)


class _Planner:
    """A call site's `plan`, through which a description of work also finds its lowering."""

    __call__ = staticmethod(plan_body)
    lower = staticmethod(lower_work)
