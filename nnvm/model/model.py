"""Runs symbols and graphs."""

import functools
import os
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from nnvm._core.graph.indexed_graph import IndexedGraph
from nnvm._core.graph.node import Entry, as_entry
from nnvm._core.graph.rewrite import Rewriter
from nnvm.errors import ArgumentError, InvalidValueError, TraceError
from nnvm.formats.files import FilePath
from nnvm.frontend.trace import Trace
from nnvm.ir.naming import abbreviate, output_names, visible_outputs
from nnvm.ir.registry import suggest
from nnvm.ir.shapes import bind_names
from nnvm.ir.variables import index_by_name
from nnvm.model.files import read_model, write_model
from nnvm.model.given_params import match_params
from nnvm.ops.elementwise import copy
from nnvm.ops.functions import cast_arguments
from nnvm.symbolic.graph import Graph
from nnvm.symbolic.symbol import Group, Symbol
from nnvm.transforms.compiled import Args, Compiled, Kwargs
from nnvm.variables import VariableSpace
from nnvm.variables import load as load_variables
from nnvm.variables.binding import Binding, Role

Variables = Mapping[Any, Any]


def compile(outputs: Symbol | Group | Graph, variables: Variables | None = None) -> "Model":
    """A function of the graph's variables, by name. `variables` gives values for some of them.

    A VariableSpace is shared with the model, and may hold more than the graph needs.
    """
    if isinstance(outputs, Graph):
        if assumptions := outputs.attrs.get("assumptions"):
            raise InvalidValueError(
                f"this graph holds only for the values that decided {', '.join(assumptions)}; "
                "call the compiled function that it came from"
            )
        return Model(outputs, variables, len(outputs.outputs) != 1)
    if not isinstance(outputs, Symbol | Group):
        raise ArgumentError(
            f"compile takes a Symbol, Group or Graph, not a {type(outputs).__name__}; for a "
            "function, use nnvm.jit"
        )
    return Model(Graph(index_by_name(outputs.entries)), variables, isinstance(outputs, Group))


def load(
    path: FilePath,
    params: FilePath | Variables | None = None,
    *,
    ignore_unused: bool = False,
    max_bytes: int | None = None,
) -> "Model":
    """The model in a file. `params`, a file or a mapping, adds variables or replaces its own.

    A key of `params` that matches nothing is an error. With `ignore_unused` it is left out, as
    long as another key matches. `max_bytes` bounds what compressed data may expand to, as in
    `nnvm.variables.load`.
    """
    if isinstance(params, str | os.PathLike):
        params = load_variables(params, max_bytes=max_bytes)
    graph, space = read_model(path, max_bytes, params if isinstance(params, Mapping) else None)
    given = _filled_space(params, graph)
    names = [node.name for node in graph.variables]
    if kept := {name for name, variable in given.items() if not variable.removable}:
        names += [name for name in _intermediates(graph) if name in kept]
    for variable in match_params(given, dict.fromkeys(names), space, ignore_unused):
        space.replace(variable)
    return compile(graph, space)


class Model(Compiled):
    """A graph with values for some of its variables. It is called with the others, by name."""

    def __init__(self, graph: Graph, variables: Variables | None, gives_tuple: bool) -> None:
        super().__init__("a model")
        self._graph, self._gives_tuple = graph.with_outputs(graph.outputs), gives_tuple
        self._pure = Graph(graph.index).apply("ResolveMutation")
        self._library = graph.attrs.get("function_library")
        self._written: list[str] = self._pure.attrs["written_inputs"]
        self._names = dict.fromkeys(node.name for node in graph.variables)
        self._variables = _as_space(variables, graph)
        self._binding = Binding(self._variables, self._names)
        self._epoch = self._binding.epoch()
        self._refuse_read_only()

    @property
    def graph(self) -> Graph:
        return self._graph

    @property
    def variables(self) -> VariableSpace:
        """The weights and the state. The next call sees any change."""
        return self._variables

    def save(self, path: FilePath, inputs: Mapping[str, object] | None = None) -> None:
        """Saves the graph and the variables, in the format of the suffix.

        For ONNX, `inputs` gives a shape or an example array where the graph declares too little.
        """
        write_model(path, self._graph, self._variables.snapshot(), inputs)

    def __reduce__(self) -> tuple[object, ...]:
        return Model, (self._graph, self._variables, self._gives_tuple)

    def _inline(self, trace: Trace, args: Args, kwargs: Kwargs) -> Any:
        _refuse_unknown(kwargs, self._names)
        trace.capture.unwrap(self)._guard_variables(trace, kwargs)  # A stand-in has no plans.
        kept = self._kept_entries(trace)
        pure = self._pure
        if kept:
            pure = Graph([*self._graph.outputs, *kept.values()]).apply("ResolveMutation")
        # A variable that only control dependencies lead to may be given, and need not be.
        needed = IndexedGraph(map(Rewriter(keep_order=False), pure.outputs)).variables
        values = self._values(trace, dict.fromkeys(node.name for node in needed), args, kwargs)

        given = [_input_entry(values[node.name]) for node in needed]
        uses = self._binding.uses
        pairs = zip(needed, given, strict=True)
        bind_names((node.name, uses[node.name].shape, entry.shape) for node, entry in pairs)
        inputs = [trace.to_primitives(entry) for entry in cast_arguments(needed, given)]
        rule = trace.decomposer(self._library).rule
        specialize = Rewriter(rule, dict(zip(needed, inputs, strict=True)), keep_order=False)
        outputs = tuple(map(specialize, pure.outputs))
        trace.to_primitives.close(outputs)

        results = [trace.wrap(copy(output)) for output in outputs]
        for name in reversed(pure.attrs["written_inputs"]):
            if not isinstance(values[name], np.ndarray):
                raise ArgumentError(f"the graph writes to '{name}', so it must be given an array")
            values[name][...] = results.pop()
        for name in reversed(kept):
            keep = functools.partial(self._binding.keep, name)
            trace.deliveries.append((keep, results.pop().to_entry()))
        return tuple(results) if self._gives_tuple else results[0]

    def _guard_variables(self, trace: Trace, fed: Collection[str]) -> None:
        """Makes the plan hold only for the variables as they are now."""
        self._binding.epoch()
        self._refuse_read_only()
        trace.hold_state(self._binding.state_locks(self._written, fed))
        for name in self._written:
            if name not in fed:
                self._binding.expect_writes(name)
        trace.tape.expect(trace.tape.call(self._binding.epoch))
        if self._epoch != self._binding.epoch():
            self._epoch = self._binding.epoch()
            self._plans.clear(self._roots)

    def _refuse_read_only(self) -> None:
        for name in self._written:
            if self._binding.uses[name].read_only:
                raise InvalidValueError(f"the graph writes to '{name}', which is read-only")

    def _kept_entries(self, trace: Trace) -> dict[str, Entry]:
        names = self._binding.kept
        by_name = _intermediates(self._graph) if names else {}
        kept = {name: by_name[name] for name in names if name in by_name}
        if kept and trace.is_in_body:
            raise TraceError(
                f"'{next(iter(kept))}' cannot be kept from inside a loop, branch or batch; make "
                "it removable, or an output of the model"
            )
        return kept

    def _values(self, trace: Trace, names: Collection[str], args: Args, kwargs: Kwargs) -> Kwargs:
        uses = self._binding.uses
        missing = [name for name in names if name not in kwargs and uses[name].role is Role.FED]
        if args or missing:
            wanted = ", ".join(f"{name}=..." for name in missing or names)
            raise ArgumentError(f"a model takes its inputs by name, and needs {wanted}")
        return {name: kwargs[name] if name in kwargs else self._own(trace, name) for name in names}

    def _own(self, trace: Trace, name: str) -> object:
        binding, tape = self._binding, trace.tape
        if binding.uses[name].role is Role.CONSTANT:
            return binding.constant(name)
        # Every call in one trace, of any model, must see what the earlier ones wrote.
        key = ("variable", id(self._variables), name, id(binding.storage(name)))
        slot = tape.call(binding.storage, tape.hold(name))
        return trace.capture.once(key, lambda: trace.captured_array(slot, writable=True))


def _as_space(variables: Variables | None, graph: Graph) -> VariableSpace:
    if isinstance(variables, VariableSpace):
        return variables
    space = _filled_space(variables, graph)
    inputs = dict.fromkeys(node.name for node in graph.variables)
    kept = [name for name in space if name not in inputs and not space[name].removable]
    _refuse_unknown(kept, _intermediates(graph) if kept else (), "intermediate")
    _refuse_unknown([name for name in space if name not in kept], inputs)
    return space


def _filled_space(variables: Variables | None, graph: Graph) -> VariableSpace:
    """Whatever the names are. A Python number takes the dtype that the graph declares."""
    if isinstance(variables, VariableSpace):
        return variables
    if variables is not None and not isinstance(variables, Mapping):
        raise ArgumentError(f"variables are given by name, not in a {type(variables).__name__}")
    inputs = {node.name: node for node in graph.variables}
    space = VariableSpace()
    for name, value in (variables or {}).items():
        if type(value) in (int, float, complex) and name in inputs:
            dtype = inputs[name].dtype
            value = np.array(value, None if dtype is None else np.result_type(dtype, value))
        space[name] = value
    return space


def _intermediates(graph: Graph) -> dict[str, Entry]:
    """By the names that `get_internals` lists."""
    entries = [entry for node in graph.index.nodes for entry in visible_outputs(node)]
    return dict(zip(output_names(entries), entries, strict=True))


def _refuse_unknown(given: Collection[object], known: Collection[str], role: str = "input") -> None:
    for name in given:
        if name not in known:
            raise ArgumentError(
                f"the graph has no {role} '{name}', only "
                f"{abbreviate(list(known), 20) or 'constants'}{suggest(str(name), known)}"
            )


def _input_entry(value: object) -> Entry:
    if isinstance(value, list | tuple):
        raise ArgumentError("an input is an array or a number; convert a list with np.array")
    return as_entry(value)
