"""Writes docs/operators.md from the registry. Run it after adding an operator or a function."""

import inspect
import textwrap
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import nnvm.symbol  # noqa: F401 - it registers the compositions and the layers
from nnvm.ir.operator import REQUIRED, Operator
from nnvm.ir.registry import OPERATORS
from nnvm.numpy_api.array_interface import ArrayInterface
from nnvm.numpy_api.dispatch import ASKS_FOR_TYPE_ONLY, FUNCTIONS, compositions
from nnvm.ops.special.table import PARTIALS
from nnvm.ops.ufunc_family import UFUNC_OPERATORS

PAGE = Path(__file__).parents[1] / "docs" / "operators.md"

TEMPLATE = """\
# Operators

What compiled functions and symbols can use. `python tools/write_operator_reference.py` writes this
page from the registry.

## NumPy functions

Each takes the arguments shown, and `out=`. Any other argument raises an error. All are
differentiable wherever their results are floats. See [NumPy's functions](numpy-functions.md) for
sizes that depend on values, and for the differences from NumPy.

| Function | Arguments |
|---|---|
{functions}

These read only a shape or a dtype:

{queries}

## Methods of objects

These take traced arguments. [linear-algebra.md](linear-algebra.md#distributions) has their limits.

| Object | Methods |
|---|---|
{methods}

## Ufuncs

With a derivative, which is zero for step functions such as `floor`:

{differentiable_ufuncs}

With boolean or integer results:

{other_ufuncs}

An elementwise ufunc from another library runs on its own loop. Of those in `scipy.special`, these
have a derivative:

{special_ufuncs}

## Array attributes

Besides Python's operators and indexing:

{attributes}

## Symbol operators

Each is a function in `nnvm.symbol` that also takes `name=`. So is each elementwise ufunc above,
with the arguments `x` or `x, y`. A composed operator is differentiated through its parts.

| Operator | Derivative | Meaning |
|---|---|---|
{operators}
"""


def listing(names: Iterable[str]) -> str:
    return textwrap.fill(", ".join(f"`{name}`" for name in sorted(names)), width=100)


def public_name(function: Callable[..., Any]) -> str:
    module = getattr(function, "__module__", "numpy").replace("numpy", "np", 1)
    return f"{module}.{function.__name__}"


def operator_arguments(operator: Operator) -> str:
    attrs = [
        name if attribute.default is REQUIRED else f"{name}={attribute.default!r}"
        for name, attribute in operator.attrs.items()
    ]
    return ", ".join([*operator.inputs, *attrs])


def function_arguments(build: Callable[..., Any]) -> str:
    if isinstance(build, Operator):
        return operator_arguments(build)
    parameters = inspect.signature(build).parameters.values()
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
    return str(bare).partition(" ->")[0][1:-1]


def operator_row(operator: Operator) -> str:
    derivative = "yes" if operator.derivative else "no"
    if operator.decompose and not (operator.derivative or operator.kernel):
        derivative = "composed"
    return f"| `{operator.name}({operator_arguments(operator)})` | {derivative} | {operator.doc} |"


def render() -> str:
    functions, ufuncs = {}, []
    for ufunc, operator in UFUNC_OPERATORS.items():
        if ufunc.signature is not None:
            functions[public_name(ufunc)] = function_arguments(operator)
        elif not operator.name.startswith("_"):
            ufuncs.append(operator)
    for function, (builder, composition, _) in FUNCTIONS.items():
        if composition is None:
            functions[public_name(function)] = function_arguments(builder)
    methods: dict[str, set[str]] = {}
    for composition in compositions():
        name = composition.name.replace("numpy", "np", 1)
        owner, _, method = name.rpartition(".")
        if (method == "__call__" and owner != "ufunc") or owner.endswith(("_gen", "_frozen")):
            owner = owner.removesuffix("_gen").removesuffix("_frozen")
            methods.setdefault(owner, set()).add(method)
        else:
            functions[name] = function_arguments(composition.function)
    operators = [
        operator
        for name, operator in sorted(OPERATORS.items())
        if operator.inputs and not name.startswith("_") and operator not in ufuncs
    ]
    return TEMPLATE.format(
        functions="\n".join(f"| `{name}` | `{functions[name]}` |" for name in sorted(functions)),
        methods="\n".join(f"| `{name}` | {listing(methods[name])} |" for name in sorted(methods)),
        queries=listing(map(public_name, ASKS_FOR_TYPE_ONLY)),
        differentiable_ufuncs=listing(each.name for each in ufuncs if each.derivative),
        other_ufuncs=listing(each.name for each in ufuncs if not each.derivative),
        special_ufuncs=listing(name for name in PARTIALS if not name.startswith("_")),
        attributes=listing(
            ["shape", "dtype", *(name for name in vars(ArrayInterface) if name[0] != "_")]
        ),
        operators="\n".join(map(operator_row, operators)),
    )


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
