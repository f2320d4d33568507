"""Puts other values in the place of a symbol's variables."""

from collections.abc import Mapping, Sequence
from typing import Any

from nnvm._core.graph.composition import adopt
from nnvm._core.graph.node import Entry, Node, as_entry
from nnvm._core.graph.rewrite import Rewriter
from nnvm.errors import ArgumentError
from nnvm.ir.naming import scoped_name
from nnvm.ir.registry import suggest
from nnvm.ir.sources import variable
from nnvm.ir.variables import index_by_name, redeclared, writers, written_entries
from nnvm.ops.elementwise import cast
from nnvm.ops.functions import fit_arguments
from nnvm.ops.views import broadcast_to


def compose(
    outputs: Sequence[Entry], args: Sequence[Any], by_name: Mapping[str, Any], name: str | None
) -> list[Entry]:
    """The outputs, computed from the given values. `name` renames the node that gives them."""
    index = index_by_name(outputs)
    variables = {node.name: node for node in index.variables}
    heads = {entry.node for entry in index.outputs}
    own_inputs = _own_inputs(*heads) if len(heads) == 1 else {}
    if len(args) > len(variables):
        raise ArgumentError(
            f"{len(args)} arguments are too many; the inputs are {_listing(variables)}"
        )

    values = dict(zip(variables.values(), args, strict=False))
    for key, value in by_name.items():
        node = variables.get(key) or own_inputs.get(key)
        if node is None:
            known = [*variables, *own_inputs]
            raise ArgumentError(
                f"there is no input '{key}'; the inputs are {_listing(known)}{suggest(key, known)}"
            )
        if node in values:
            raise ArgumentError(f"'{node.name}' is given twice")
        values[node] = value
    replacements = {node: as_entry(value) for node, value in values.items()}
    replacements |= _fit_declarations(replacements)
    for entry in replacements.values():
        adopt(entry)
    for writer in writers(index):
        for target in written_entries(writer):
            if replacements.get(target.node, target).node.op is not variable:
                raise ArgumentError(
                    f"{writer.label} writes to '{target.node.name}', so only a variable can take "
                    "its place"
                )

    if name is None:
        return list(map(Rewriter(None, replacements), index.outputs))
    if len(heads) != 1 or index.outputs[0].node.op is variable:
        raise ArgumentError("only the outputs of one operator can be given a name")
    name = scoped_name(name)
    for key, node in own_inputs.items():
        replacements.setdefault(node, node.replace(name=f"{name}_{key}"))
    head = Rewriter(None, replacements)(*heads).node.replace(name=name)
    return [head.output(entry.index) for entry in index.outputs]


def _fit_declarations(values: Mapping[Node, Entry]) -> dict[Node, Entry]:
    """Holds the values for declared variables to those declarations.

    What was built on a variable, such as its gradient, may have taken its sizes as constants.
    """
    declared = [node for node in values if node.shape is not None or node.dtype is not None]
    types = fit_arguments(declared, [values[node].type for node in declared])
    fitted = {}
    for node, known in zip(declared, types, strict=True):
        value = values[node]
        if node.dtype is not None and value.dtype is not None:
            value = cast(value, node.dtype)
        if node.type.is_static and not value.type.is_static:
            if value.node.op is variable:
                value = redeclared(value.node, known).at_version(value.version)
            elif value.shape != known.shape:
                value = broadcast_to(value, shape=known.shape)
        fitted[node] = value
    return fitted


def _own_inputs(node: Node) -> dict[str, Node]:
    """The inputs of an operator that was given none, by the operator's names for them."""
    inputs = dict(zip(node.op.inputs, (entry.node for entry in node.inputs), strict=False))
    is_bare = all(x.op is variable and x.name == f"{node.name}_{key}" for key, x in inputs.items())
    return inputs if is_bare else {}


def _listing(names: Any) -> str:
    return ", ".join(names) or "none"
