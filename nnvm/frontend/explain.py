"""Describes a plan in words: its stages, fused groups, their times and memory."""

import itertools
import textwrap
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from nnvm._core.graph.node import Fusion
from nnvm._core.graph.values import format_shape
from nnvm._core.schedule.schedule import Role, Schedule, Step
from nnvm.errors import InvalidValueError
from nnvm.frontend.fallbacks import Fallback
from nnvm.frontend.stages import Link
from nnvm.ops.region import region
from nnvm.passes.execution import list_loops
from nnvm.symbolic.graph import Graph

_MOST_RUNS, _MEASURING_SECONDS = 20, 0.2
_LOOP_PASSES = ("lower", "vectorize", "legalize")


class Explanation(str):
    """Text that has been printed already, so that a prompt does not show it twice."""

    _graphs: Sequence[Graph] = ()

    def loops(self, after: str = "lower") -> "Explanation":
        """Prints the loop IR of the plan after a pass: "lower", "vectorize" or "legalize"."""
        if after not in _LOOP_PASSES:
            raise InvalidValueError(f"the passes are {', '.join(_LOOP_PASSES)}, not '{after}'")
        texts = [
            text for graph in self._graphs for name, text in list_loops(graph) if name == after
        ]
        functions = [
            f"function {n}\n{textwrap.indent(text, '  ')}" for n, text in enumerate(texts, 1)
        ]
        listing = Explanation("\n".join(functions))
        print(listing)
        return listing

    def __reduce__(self) -> tuple[object, ...]:
        return Explanation, (str(self),)

    def __repr__(self) -> str:
        return f"<explanation of {len(self.splitlines())} lines>"


def explain_plan(
    path: Sequence[Link], graphs: Sequence[tuple[Graph, list[Any]]], fallbacks: Sequence[Fallback]
) -> Explanation:
    timed = [(graph, _time_steps(graph, arguments)) for graph, arguments in graphs]
    seconds = [each.seconds or 0 for each in fallbacks]
    total = float(np.nansum([*seconds, *(x for _, times in timed for x in times)])) or 1
    planned, lines = iter(timed), []
    for fallback, taken in zip(fallbacks, seconds, strict=True):
        lines += [str(fallback), *([f"  {_describe_time(taken, total)}"] if taken else [])]
    for number, link in enumerate(path, 1):
        source = link.stage.notes.source
        lines.append(
            f"stage {number}" + (f", up to the value needed at {source}" if source else "")
        )
        if link.stage.program is not None:
            lines += _describe_stage(*next(planned), total)
    explanation = Explanation("\n".join(lines))
    explanation._graphs = [graph for graph, _ in graphs]
    return explanation


def _time_steps(graph: Graph, arguments: list[Any]) -> list[float]:
    """The best of a few runs. An operator with effects is not run again for this."""
    program, steps = graph.attrs["program"], graph.attrs["schedule"].steps
    computed = {node.op for node in graph.index.nodes if node.inputs}
    has_effects = any(x.op is region and x.attrs["body"].has_effects for x in graph.index.nodes)
    if has_effects or not all(op.is_repeatable for op in computed):
        return [np.nan] * len(steps)
    deadline, runs = time.perf_counter() + _MEASURING_SECONDS, [program.time_tasks(arguments)]
    while len(runs) < _MOST_RUNS and time.perf_counter() < deadline:
        runs.append(program.time_tasks(arguments))
    best = iter(np.min(runs, axis=0))
    return [sum(itertools.islice(best, step.task_count)) for step in steps]


def _describe_stage(graph: Graph, times: list[float], total: float) -> Iterator[str]:
    schedule, program = graph.attrs["schedule"], graph.attrs["program"]
    results = {schedule.placements[graph.index.entry_id(entry)].base for entry in graph.outputs}
    for number, (step, seconds) in enumerate(zip(schedule.steps, times, strict=True), 1):
        yield f"  group {number}: {_describe_work(step)}"
        yield from (f"    {note}" for note in step.notes)
        yield f"    reads  {_describe_arrays(schedule, step.reads, results)}"
        yield f"    writes {_describe_arrays(schedule, step.writes, results)}"
        if np.isfinite(seconds):
            yield f"    {_describe_time(seconds, total)}"
    output_bytes = sum(entry.type.size * entry.type.itemsize for entry in graph.outputs)
    yield (
        f"  memory: {_size(output_bytes)} of results, {_size(program.arena_bytes)} of temporaries, "
        f"{_size(program.scratch_bytes)} of scratch a thread"
    )


def _describe_time(seconds: float, total: float) -> str:
    return f"takes  {seconds * 1e6:,.1f} us ({seconds / total:.0%})"


def _describe_work(step: Step) -> str:
    if step.call is not None and step.call.op is region:
        return "loops and branches"
    if step.call is not None and step.operands is None:
        return f"{step.call.op.name.lstrip('_')} by itself"
    counts = Counter(value.node.op.name for value in step.members if value.role == Role.COMPUTE)
    names = [name if count == 1 else f"{name} x{count}" for name, count in counts.items()]
    names += ["scatter"] * (step.call is not None)
    return f"{', '.join(names) or 'copy'} fused over {format_shape(step.extents)}"


def _describe_arrays(schedule: Schedule, entries: Iterable[int], results: set[int]) -> str:
    described = []
    for entry in dict.fromkeys(entries):
        node, known = schedule.index.nodes[schedule.index.entry_nodes[entry]], schedule.types[entry]
        if node.op.fusion != Fusion.SOURCE:
            name = f"{'result' if entry in results else 'temporary'} %{entry}"
        elif node.name is not None or known.size > 1:
            name = node.name or "constant"
        else:
            continue
        described.append(f"{name} {known} ({_size(known.size * known.itemsize)})")
    return ", ".join(described) or "constants"


def _size(count: int) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= scale:
            return f"{count / scale:.1f} {unit}"
    return f"{count} B"
