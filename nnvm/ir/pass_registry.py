"""Where passes are declared and looked up. What they declare is enforced when they run."""

import inspect
from collections.abc import Callable, Iterable, Sized
from typing import TYPE_CHECKING, NamedTuple

from nnvm._core.graph.node import Fusion
from nnvm.errors import ArgumentError, PassError
from nnvm.ir.registry import suggest
from nnvm.ir.structure_attrs import BY_INPUT_ATTRS, DERIVED_ATTRS, carried_over

if TYPE_CHECKING:
    from nnvm.symbolic.graph import Graph

PassBody = Callable[["Graph"], "Graph"]

PASSES: dict[str, "Pass"] = {}


class Pass(NamedTuple):
    name: str
    body: PassBody
    description: str
    change_graph: bool
    provides: tuple[str, ...]
    graph_attrs: tuple[str, ...]
    op_attrs: tuple[str, ...]

    def run(self, graph: "Graph") -> "Graph":
        self._check_needs(graph)
        given = graph.with_outputs(graph.outputs)
        for key in self.provides:
            if key not in self.graph_attrs:
                given.attrs.pop(key, None)  # so that an old value cannot pass for a new one
        result = self.body(given)

        if not isinstance(result, type(graph)):
            raise PassError(f"{self.name} returned a {type(result).__name__}, not a Graph")
        for key in self.provides:
            if key not in result.attrs:
                raise PassError(f"{self.name} declares that it provides '{key}', and did not")
        if result.outputs != graph.outputs:
            if not self.change_graph:
                raise PassError(f"{self.name} changed the graph, and declares change_graph=False")
            # A pass that starts from nothing, as a loader does, empties the graph that it is given.
            if given.attrs:
                self._drop_stale(graph, result)
        return result

    def _drop_stale(self, old: "Graph", new: "Graph") -> None:
        """Drops what passes found for the old structure, however the new graph was made."""
        for key in new.attrs.keys() & old.attrs.keys() - set(self.provides):
            if key in BY_INPUT_ATTRS:
                new.attrs |= carried_over({key: old.attrs[key]}, old.variables, new.variables)
            elif key in DERIVED_ATTRS or (_providers(key) and _is_per_item(old, new.attrs[key])):
                del new.attrs[key]

    def _check_needs(self, graph: "Graph") -> None:
        for key in self.graph_attrs:
            if key not in graph.attrs:
                providers = " or ".join(_providers(key))
                remedy = f"apply {providers} first" if providers else "set it first"
                raise PassError(f"{self.name} needs the graph attribute '{key}'; {remedy}")
        for key in self.op_attrs:
            operators = [op for op in graph.index.operators if op.fusion != Fusion.SOURCE]
            if lacking := [op.name for op in operators if op.get_attr(key) is None]:
                raise PassError(
                    f"{self.name} needs the operator attribute '{key}', which these lack: "
                    f"{', '.join(lacking)}; give it with passes.set_op_attr"
                )


def _providers(key: str) -> list[str]:
    return [name for name, each in PASSES.items() if key in each.provides]


def _is_per_item(graph: "Graph", value: object) -> bool:
    counts = (graph.index.num_entries, len(graph.index.nodes))
    return isinstance(value, Sized) and not isinstance(value, str) and len(value) in counts


def register(
    name: str,
    *,
    change_graph: bool = False,
    provides: Iterable[str] = (),
    graph_attrs: Iterable[str] = (),
    op_attrs: Iterable[str] = (),
    replace: bool = False,
) -> Callable[[PassBody], PassBody]:
    """Declares the decorated function, from a graph to a graph, as the pass `name`.

    Its docstring describes it. Another function may take the name only with `replace`.
    """
    keys = [as_names(each) for each in (provides, graph_attrs, op_attrs)]
    if not isinstance(name, str):
        raise PassError('a pass needs a name, as in @passes.register("Name")')

    def add(body: PassBody) -> PassBody:
        if name in PASSES and not replace:
            raise PassError(f"a pass named '{name}' is already registered; pass replace=True")
        PASSES[name] = Pass(name, body, inspect.getdoc(body) or "", change_graph, *keys)
        return body

    return add


def as_names(names: str | Iterable[str]) -> tuple[str, ...]:
    """One name, or several."""
    found = tuple(names) if isinstance(names, Iterable) and not isinstance(names, str) else (names,)
    if not all(isinstance(name, str) for name in found):
        raise ArgumentError(f"a name or a list of names is needed, not {names!r}")
    return tuple(map(str, found))


def get_pass(name: str) -> Pass:
    if name not in PASSES:
        raise PassError(f"no pass is named '{name}'{suggest(str(name), PASSES)}")
    return PASSES[name]


def list_passes() -> list[str]:
    return sorted(PASSES)
