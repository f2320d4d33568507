"""The passes from a graph to a program, and the order that they run in."""

from nnvm._core.graph.inference import declared_types
from nnvm._core.schedule.fusion import fuse
from nnvm._core.schedule.lowering import lower
from nnvm._core.schedule.placement import place_entries
from nnvm.ir.pass_registry import register
from nnvm.ops.region_rules import derived_region
from nnvm.passes import loops, products, seams  # noqa: F401 - their passes are part of Fuse
from nnvm.passes.lowering import lower_call
from nnvm.passes.memory import layout_of
from nnvm.symbolic.graph import Graph

_REWRITES = (
    "SimplifyToRun",
    "ExpandRegions",
    "TrimLoops",
    "HoistFromLoops",
    "UnrollLoops",
    "FinishProducts",
    "SplitAtSeams",
    "InsertCopies",
)
PLANNING = ("Fuse", "InferShape", "InferType", "PlanMemory", "Lower")


@register("ExpandRegions", change_graph=True)
def expand_regions(graph: Graph) -> Graph:
    """Writes the derivatives and batches of compiled loops and branches."""
    if derived_region not in graph.index.operators:
        return graph
    from nnvm.passes.derived_regions.expansion import expand  # slow to import

    return graph.with_outputs(expand(graph.index, graph.attrs.get("hopes", frozenset()))).apply(
        "Decompose"
    )


@register("Fuse", change_graph=True, provides=["schedule"])
def fuse_loops(graph: Graph) -> Graph:
    """Takes the graph to primitives, groups those into loops, and lays out what goes to memory."""
    if not all(entry.type.is_static for entry in graph.outputs):
        graph = graph.apply("DeclareInputs")
    graph = graph.apply(_REWRITES)
    schedule = fuse(graph.index, declared_types(graph.index))
    layouts = graph.attrs.get("input_layouts", {})
    ordered = graph.attrs.get("outputs_in_c_order", ())
    overwritable = {*graph.attrs.get("heirs", ()), *graph.attrs.get("donated", ())}
    place_entries(schedule, layouts, ordered, overwritable, graph.attrs.get("output_strides"))
    graph.attrs["schedule"] = schedule
    return graph


@register(
    "Lower",
    graph_attrs=["schedule", "storage_id", "storage_bytes"],
    provides=["program", "program_inputs"],
)
def lower_to_program(graph: Graph) -> Graph:
    """Writes the program that the executor runs, and lists the variables that it takes."""
    program, variables = lower(layout_of(graph), graph.attrs.get("input_layouts", {}), lower_call)
    graph.attrs.update(program=program, program_inputs=variables)
    return graph


def list_loops(planned: Graph) -> list[tuple[str, str]]:
    """For each function of the loop IR in turn, the name of each pass and the text after it."""
    listings: list[tuple[str, str]] = []
    lower(layout_of(planned), planned.attrs.get("input_layouts", {}), lower_call, listings)
    return listings
