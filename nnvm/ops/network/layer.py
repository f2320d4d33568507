"""What the definitions of layers share: their dtypes, their optional inputs and their settings."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nnvm._core.graph.node import Entry, Node
from nnvm._core.graph.values import TensorType, format_shape
from nnvm.errors import DTypeError, ShapeError
from nnvm.ir.dtypes import DType, result_dtype
from nnvm.ir.dynamic_attributes import DynamicOperator
from nnvm.ir.operator import Attribute, Operator
from nnvm.ops.elementwise import cast
from nnvm.ops.network.settings import flag
from nnvm.ops.views import reshape, strong

FLOATS, REALS, ANY = "f", "iuf", "biufc"


def number(value: Any) -> float:
    if isinstance(value, str) or math.isnan(value):
        raise ValueError(f"{value!r} is not a number")
    return float(value)


def one_of(*choices: str) -> Callable[[Any], str]:
    def convert(value: Any) -> str:
        if not isinstance(value, str) or value not in choices:
            raise ValueError(f"it is one of {', '.join(choices)}, not {value!r}")
        return value

    return convert


def layer_dtype(*types: TensorType, kinds: str = FLOATS) -> DType | None:
    dtype = result_dtype(*types)
    if dtype is not None and (dtype.kind not in kinds or (dtype.char == "g" and kinds != ANY)):
        taken = "integers, " * ("i" in kinds) + "float16, float32 or float64"
        raise DTypeError(f"it works in {taken}, not {dtype}; use .astype")
    return dtype


def check_integers(name: str, given: TensorType) -> None:
    if given.dtype is not None and given.dtype.kind not in "iu":
        raise DTypeError(f"its {name} are integers, not {given.dtype}; use .astype")


def check_rank(data: TensorType, lowest: int, highest: float, axes: str) -> None:
    if data.shape is not None and not lowest <= len(data.shape) <= highest:
        raise ShapeError(f"it takes {axes}, not {format_shape(data.shape)}")


def spread_along(x: Entry, axes: Sequence[int], rank: int) -> Entry:
    """`x` with its axes at these increasing places among `rank`, and the others of size 1."""
    sizes = dict(zip(axes, x.shape, strict=True))
    return reshape(x, shape=[sizes.get(axis, 1) for axis in range(rank)])


def layer(
    name: str,
    *,
    infer: Callable[..., Any],
    build: Callable[..., Any],
    formula: Callable[..., Any],
    inputs: Sequence[str] = ("data",),
    optional_inputs: dict[str, bool] | None = None,
    indices: Sequence[str] = (),
    attrs: dict[str, Attribute] | None = None,
    hints: Callable[..., Any] | None = None,
    **definition: Any,
) -> Operator:
    """A composite operator, whose rules take inputs and attributes by name.

    `build` gets entries of one dtype, float32 for float16, and `formula` gets arrays with floats
    in double precision. `indices` are the inputs that keep their own dtype. An optional input
    has a switch `use_<name>`, whose default is given here, and is None where it is off.
    """
    switches = {f"use_{key}": Attribute(flag, on) for key, on in (optional_inputs or {}).items()}

    def used_inputs(**settings: Any) -> list[str]:
        return [key for key in inputs if settings.get(f"use_{key}", True)]

    def by_name(rule: Callable[..., Any], *values: Any, **settings: Any) -> Any:
        given = dict(zip(used_inputs(**settings), values, strict=True))
        rest = {key: value for key, value in settings.items() if key not in switches}
        return rule(**{key: given.get(key) for key in inputs}, **rest)

    def hint_inputs(*types: TensorType, **settings: Any) -> list[TensorType | None]:
        assert hints is not None
        expected = by_name(hints, *types, **settings)
        return [expected.get(key) for key in used_inputs(**settings)]

    def decompose(node: Node) -> list[Entry]:
        dtype = node.outputs[0].dtype
        working = np.dtype(np.float32) if dtype == np.float16 else dtype
        named = zip(used_inputs(**node.attrs), node.inputs, strict=True)
        operands = [strong(x) if key in indices else cast(x, working) for key, x in named]
        results = _listed(by_name(build, *operands, **node.attrs))
        return [cast(x, output.dtype) for x, output in zip(results, node.outputs, strict=True)]

    def reference(*values: Any, **settings: Any) -> Any:
        types = _listed(by_name(infer, *map(type_of, values), **settings))
        results = _listed(by_name(formula, *map(widened, values), **settings))
        arrays = [np.asarray(x, known.dtype) for x, known in zip(results, types, strict=True)]
        return arrays[0] if len(arrays) == 1 else arrays

    is_dynamic = any(attribute.dynamic for attribute in (attrs or {}).values())
    return (DynamicOperator if is_dynamic else Operator)(
        name,
        inputs=inputs,
        attrs={**(attrs or {}), **switches},
        used_inputs=used_inputs if switches else None,
        infer=functools.partial(by_name, infer),
        hint_inputs=hint_inputs if hints else None,
        decompose=decompose,
        reference=reference,
        **definition,
    )


def _listed(results: Any) -> list[Any]:
    return results if isinstance(results, list) else [results]


def type_of(value: Any) -> TensorType:
    is_weak = type(value) in (int, float, complex)
    return TensorType(np.shape(value), np.asarray(value).dtype.newbyteorder("="), is_weak)


def widened(value: Any) -> Any:
    array = np.asarray(value)
    return array.astype(np.float64) if array.dtype.char in "ef" else array
