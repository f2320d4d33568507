"""Turns a graph and the arguments of one call into Dask arrays."""

import itertools
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvm._core.graph.node import Node
from nnvm._support.extras import require
from nnvm.chunked.jobs import SMALL_ARRAY, Data, Jobs, Ref
from nnvm.chunked.tokens import token_of
from nnvm.ir.subgraph import Subgraph
from nnvm.passes.splitting.geometry import Chunks
from nnvm.symbolic.graph import Graph

_PURPOSE = "a Dask argument"
dask_array = require("dask.array", _PURPOSE)
task_spec = require("dask.task_spec", _PURPOSE)
HighLevelGraph = require("dask.highlevelgraph", _PURPOSE).HighLevelGraph


class Launcher:
    """It splits the graph once. It is then called with a value for each of `variables`."""

    def __init__(self, graph: Graph, chunks: Mapping[str, Chunks]) -> None:
        graph.attrs["input_chunks"] = chunks
        graph = graph.apply("SplitChunks")
        split = graph.attrs["split"]
        self.variables = graph.variables
        self._chunks = {x: chunks[x.name] for x in self.variables if x.name in chunks}
        body = Subgraph(self.variables, graph.outputs)
        self._token = token_of(body, [x.name for x in self.variables], repr(chunks))
        jobs = Jobs(split, self._chunks)
        self._jobs, self.task_count = jobs.jobs, len(jobs.jobs)
        self._outputs = [(y.entry.dtype, y.chunks, jobs.places[y]) for y in split.outputs]
        arguments = (each for job in self._jobs.values() for each in job.arguments)
        self._data = list(dict.fromkeys(each for each in arguments if type(each) is Data))

    def __call__(self, *values: Any) -> list[Any]:
        given = dict(zip(self.variables, values, strict=True))
        lazy = [given[x] for x in self._chunks]
        # Copies, since the caller may change its arrays before the result is computed.
        copies = {x: np.array(given[x], x.dtype, order="C") for x in given if x not in self._chunks}
        token = token_of(self._token, [x.name for x in lazy], [*copies.values()])
        names: dict[Node | str, str] = {x: given[x].name for x in self._chunks}

        def key_of(ref: Ref) -> tuple[Any, ...]:
            if ref.family not in names:
                names[ref.family] = f"nnvm_{ref.family}-{token}"
            return names[ref.family], *ref.block

        tasks, sent = _send(self._data, copies, f"nnvm_data-{token}")
        for ref, (function, arguments) in self._jobs.items():
            inputs = [
                sent[each] if isinstance(each, Data) else task_spec.TaskRef(key_of(each))
                for each in arguments
            ]
            key = key_of(ref)
            tasks[key] = task_spec.Task(key, function, *inputs)
        shared = f"nnvm-{token}"
        base = HighLevelGraph.from_collections(shared, tasks, dependencies=lazy)

        results = []
        for number, (dtype, chunks, place) in enumerate(self._outputs):
            name, layer = f"nnvm_result{number}-{token}", {}
            for block in itertools.product(*(range(len(sizes)) for sizes in chunks)):
                key, source = (name, *block), task_spec.TaskRef(key_of(place.ref(block)))
                layer[key] = task_spec.Task(key, operator.getitem, source, place.item)
            graph = HighLevelGraph(
                {**base.layers, name: layer}, {**base.dependencies, name: {shared}}
            )
            meta = np.empty((0,) * len(chunks), dtype)
            results.append(dask_array.Array(graph, name, chunks, meta=meta))
        return results


def _send(
    data: list[Data], copies: Mapping[Node, NDArray[Any]], name: str
) -> tuple[dict[Any, Any], dict[Data, Any]]:
    """Small arrays go inside the tasks that use them. Others get a key, and so travel once."""
    tasks, arguments = {}, {}
    for number, (source, box) in enumerate(data):
        array = copies[source] if source in copies else np.asarray(source.attrs["value"].value)
        argument = array[(*(slice(along.start, along.stop) for along in box), ...)]  # type: ignore[arg-type]
        if argument.size > SMALL_ARRAY:
            tasks[name, number] = task_spec.DataNode((name, number), argument)
            argument = task_spec.TaskRef((name, number))
        arguments[Data(source, box)] = argument
    return tasks, arguments
