"""Named functions, the libraries that hold them, and the operator that calls them."""

import graphlib
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from nnvm._core.graph.indexed_graph import IndexedGraph
from nnvm._core.graph.node import Entry, Node
from nnvm._core.graph.values import TensorType
from nnvm.errors import ArgumentError, DTypeError, InvalidValueError
from nnvm.ir.decomposition import Decomposer
from nnvm.ir.dims import substitute
from nnvm.ir.dtypes import result_dtype
from nnvm.ir.environment import UNKNOWN, GraphEnvironment, RuleContext
from nnvm.ir.operator import Attribute, Operator, Traits
from nnvm.ir.registry import suggest
from nnvm.ir.shapes import bind_names, merge_shapes
from nnvm.ir.subgraph import Subgraph, subgraphs_in
from nnvm.ops.elementwise import cast

MAX_CALL_DEPTH = 64
MAX_INLINED_NODES = 2_000_000
MAX_OUTPUTS = 10_000

# A variable whose user attribute of this name is "same_kind" also takes wider dtypes than its own.
CASTING = "casting"


class Definition:
    """A body with a name. `nnvm.symbol.Function` makes one from symbols."""

    def __init__(self, name: str, body: Subgraph) -> None:
        if not isinstance(name, str) or not name:
            raise ArgumentError(f"a function's name is text that is not empty, unlike {name!r}")
        self.name, self.body = name, body


class FunctionLibrary(Mapping[str, Definition]):
    """Functions by name."""

    def __init__(self, functions: Iterable[Definition] = ()) -> None:
        self._functions: dict[str, Definition] = {}
        self._checked: set[str] = set()
        for function in functions:
            self.add(function)

    def add(self, function: Definition) -> None:
        if not isinstance(function, Definition):
            raise ArgumentError(f"a library holds Functions, not a {type(function).__name__}")
        if self._functions.setdefault(function.name, function) is not function:
            raise InvalidValueError(f"the library already has a function '{function.name}'")
        self._checked.clear()

    def __getitem__(self, name: str) -> Definition:
        return self._functions[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._functions)

    def __len__(self) -> int:
        return len(self._functions)

    def __reduce__(self) -> tuple[object, ...]:
        return FunctionLibrary, (list(self.values()),)

    def check_calls(self, name: str) -> None:
        """Refuses a function whose calls never end, or would take very long to spell out."""
        if name in self._checked:
            return
        callees, pending = {}, [name]
        while pending:
            if (caller := pending.pop()) not in callees:
                callees[caller] = [n for n in _calls_in(self[caller].body.index) if n in self]
                pending += callees[caller]
        depth: dict[str, int] = {}
        nodes: dict[str, int] = {}
        try:
            for each in graphlib.TopologicalSorter(callees).static_order():
                body = self[each].body
                depth[each] = body.depth + max(map(depth.__getitem__, callees[each]), default=0)
                nodes[each] = len(body.index.nodes) + sum(map(nodes.__getitem__, callees[each]))
        except graphlib.CycleError as error:
            cycle = " -> ".join(reversed(error.args[1]))
            raise InvalidValueError(f"recursion is not supported: {cycle}") from None
        if depth[name] > MAX_CALL_DEPTH or nodes[name] > MAX_INLINED_NODES:
            raise InvalidValueError(
                f"'{name}' nests calls more than {MAX_CALL_DEPTH} deep, or stands for more than "
                f"{MAX_INLINED_NODES:,} nodes"
            )
        self._checked.update(callees)


def _calls_in(index: IndexedGraph) -> list[str]:
    names = [node.attrs["function"] for node in index.nodes if node.op is call]
    return names + [name for body in subgraphs_in(index) for name in _calls_in(body.index)]


def fit_arguments(variables: Sequence[Node], types: Sequence[TensorType]) -> list[TensorType]:
    """The types that declared variables have when they are given values of these types."""
    pairs = list(zip(variables, types, strict=True))
    sizes = bind_names((node.name, node.shape, given.shape) for node, given in pairs)
    fitted = []
    for node, given in pairs:
        if node.dtype is None and node.shape is None:
            fitted.append(given)
            continue
        shape = node.shape and tuple(substitute(dim, sizes.get) for dim in node.shape)
        if node.dtype is not None and given.dtype is not None:
            _check_fits(node, given)
        dtype = given.dtype if node.dtype is None else node.dtype
        weak = given.weak and node.dtype is None
        fitted.append(TensorType(merge_shapes(given.shape, shape), dtype, weak))
    return fitted


def _check_fits(variable: Node, given: TensorType) -> None:
    is_lenient = variable.user_attrs.get(CASTING) == "same_kind"
    if is_lenient and np.can_cast(given.dtype, variable.dtype, "same_kind"):
        return
    if result_dtype(variable.type, given) != variable.dtype:
        raise DTypeError(
            f"'{variable.name}' is declared as {variable.dtype}, which cannot hold the "
            f"{given.dtype} it is given; convert it with .astype"
        )


def cast_arguments(variables: Sequence[Node], values: Sequence[Entry]) -> list[Entry]:
    """The values in the variables' dtypes, once they are known to fit the declarations."""
    types = fit_arguments(variables, [value.type for value in values])
    pairs = zip(values, types, strict=True)
    return [x if x.type == wanted else cast(x, wanted.dtype) for x, wanted in pairs]


def _find_body(library: FunctionLibrary, node: Node) -> Subgraph:
    name = node.attrs["function"]
    library.check_calls(name)
    body = library[name].body
    if len(node.inputs) != len(body.inputs):
        names = ", ".join(each.name for each in body.inputs)
        raise ArgumentError(f"'{name}' takes ({names}), and is given {len(node.inputs)} arguments")
    if node.num_outputs != len(body.outputs):
        raise ArgumentError(f"'{name}' needs num_outputs={len(body.outputs)}")
    return body


def _infer_call(
    *types: TensorType, context: RuleContext, function: str, num_outputs: int
) -> list[TensorType]:
    settings = context.environment.settings
    library = settings.library
    context.environment.bodies.pop(context.node, None)
    if library is None or function not in library:
        return [UNKNOWN] * num_outputs
    body = _find_body(library, context.node)
    given = dict(zip(body.inputs, fit_arguments(body.inputs, types), strict=True))
    arguments = {node: (context, position) for position, node in enumerate(body.inputs)}
    inner = GraphEnvironment(body.index, given, settings, arguments)
    if settings.keep_bodies:
        context.environment.bodies[context.node] = inner
    return [inner.type_of(output) for output in body.outputs]


def _expand_call(node: Node, decomposer: Decomposer) -> list[Entry] | None:
    name, library = node.attrs["function"], decomposer.library or FunctionLibrary()
    if name in library:
        body = _find_body(library, node)
        return decomposer.inline(body, cast_arguments(body.inputs, node.inputs))
    if decomposer.must_finish:
        raise InvalidValueError(
            f"no function is named '{name}'{suggest(name, library)}; put a FunctionLibrary in "
            "the graph's attrs['function_library']"
        )
    return None


def _function_name(name: Any) -> str:
    if not isinstance(name, str) or not name:
        raise TypeError("a function has a name")
    return name


def _output_count(value: Any) -> int:
    if not 0 < operator.index(value) <= MAX_OUTPUTS:
        raise ValueError(f"a call has from 1 to {MAX_OUTPUTS:,} outputs")
    return operator.index(value)


call: Operator = Operator(
    "call",
    inputs=("*arguments",),
    attrs={"function": Attribute(_function_name), "num_outputs": Attribute(_output_count, 1)},
    num_outputs=lambda function, num_outputs: num_outputs,
    infer=_infer_call,
    expand=_expand_call,
    # The function is not known here, and may draw or print.
    traits=Traits(pure=False, reads_context=True),
    doc="Calls a function of the graph's library.",
)
