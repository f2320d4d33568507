"""Functions of symbols, and calls to them."""

from typing import Any

from nnvm.errors import ArgumentError
from nnvm.ir.sources import variable
from nnvm.ir.subgraph import Subgraph
from nnvm.ir.variables import index_by_name, writers
from nnvm.ops import functions
from nnvm.symbol.building import apply_operator
from nnvm.symbolic.symbol import Group


class Function(functions.Definition):
    """`outputs` as a function of the variables `inputs`. Calling it makes a call node."""

    def __init__(self, name: str, inputs: Any, outputs: Any) -> None:
        inputs, outputs = Group(inputs), Group(outputs)
        if any(entry.node.op is not variable for entry in inputs.entries):
            raise ArgumentError(f"the inputs of '{name}' must be Variables")
        index = index_by_name([*inputs.entries, *outputs.entries])
        variables = [entry.node for entry in index.outputs[: len(inputs)]]
        if len(set(variables)) < len(variables) or not outputs or writers(index):
            raise ArgumentError(f"'{name}' needs distinct inputs and an output, and cannot assign")
        super().__init__(name, Subgraph.closed_over(variables, index.outputs[len(inputs) :]))

    def __call__(self, *args: Any, name: str | None = None) -> Any:
        return call(self.name, *args, num_outputs=len(self.body.outputs), name=name)


def call(function: str, /, *args: Any, num_outputs: int = 1, name: str | None = None) -> Any:
    """Calls the function of that name in the library that the graph will have."""
    keywords = {"function": function, "num_outputs": num_outputs}
    return apply_operator(functions.call, args, keywords, name)
