"""Products that also scale, shift and clamp their sums, and add a residual, as they store them."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from nnvm._core.graph.node import Fusion, Node
from nnvm._core.graph.values import TensorType
from nnvm.errors import DTypeError, ShapeError
from nnvm.ir.operator import Attribute, Operator
from nnvm.ir.shapes import merge_types
from nnvm.ir.work import Epilogue

TERMS = ("scale", "shift", "residual")


def _as_terms(names: Any) -> tuple[str, ...]:
    if list(names) != [term for term in TERMS if term in names]:
        raise ValueError(f"they are some of {', '.join(TERMS)}, in that order")
    return tuple(names)


_ATTRS = {
    "terms": Attribute(_as_terms, ()),
    "low": Attribute(float, -math.inf),
    "high": Attribute(float, math.inf),
}


def own_attrs(attrs: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in attrs.items() if key not in _ATTRS}


def epilogue_of(node: Node) -> Epilogue:
    return Epilogue(**{key: node.attrs[key] for key in _ATTRS if key in node.attrs})


class Product(Operator):
    """A product that can take over the work after it, where `takes_epilogue(node)` holds.

    `with_epilogue` is the operator that it then becomes. With `may_reassociate`, it also takes
    steps that change its rounding.
    """

    def __init__(
        self,
        name: str,
        *,
        takes_epilogue: Callable[[Node], bool] = lambda node: True,
        may_reassociate: bool = False,
        **definition: Any,
    ) -> None:
        super().__init__(name, fusion=Fusion.OPAQUE, **definition)
        self.takes_epilogue, self.may_reassociate = takes_epilogue, may_reassociate
        self.with_epilogue = _with_epilogue(self)


def _with_epilogue(product: Operator) -> Operator:
    def infer(a: TensorType, b: TensorType, *given: TensorType, **attrs: Any) -> TensorType:
        result: TensorType = product.infer(a, b, **own_attrs(attrs))
        if not result.is_static or len(given) != len(attrs["terms"]):
            raise ShapeError("it needs known shapes, and an input for each term")
        if not a.dtype == b.dtype == result.dtype or result.dtype.char not in "fd":
            raise DTypeError("it takes float32 or float64 twice")
        if min(len(a.shape), len(b.shape)) < 2 or not a.size:
            raise ShapeError("it takes matrices that are not empty")
        for term, known in zip(attrs["terms"], given, strict=True):
            shape = result.shape if term == "residual" else result.shape[-1:]
            merge_types(known, TensorType(shape, result.dtype))
        return result

    def reference(a: Any, b: Any, *given: Any, **attrs: Any) -> Any:
        result = product.reference(a, b, **own_attrs(attrs))
        for term, value in zip(attrs["terms"], given, strict=True):
            result = result * value if term == "scale" else result + value
        return np.clip(result, attrs["low"], attrs["high"])

    return Operator(
        f"_finished_{product.name.lstrip('_')}",
        inputs=(*product.inputs, "*terms"),
        attrs=product.attrs | _ATTRS,
        infer=infer,
        fusion=Fusion.OPAQUE,
        reference=reference,
        kernel=product.kernel,
    )
