"""Products that also scale, shift and clamp their sums, and add a residual, as they store them."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from nnvm._core.graph.node import Fusion, Node
from nnvm._core.graph.values import TensorType
from nnvm._core.runtime.task import Task
from nnvm._core.schedule.call_site import CallSite
from nnvm._core.schedule.products import Finish
from nnvm.errors import DTypeError, ShapeError
from nnvm.ops.registry import Attribute, Operator
from nnvm.ops.shapes import merge_types

Planner = Callable[[CallSite, Finish], list[Task]]

# Operator attributes: a node to its finished operator or None, and whether it may round otherwise.
FINISHED, MAY_REASSOCIATE = "finished", "may_reassociate"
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


def finishing_kernel(planner: Planner) -> Callable[[CallSite], list[Task]]:
    """What runs a product, or its finished form."""

    def lower(site: CallSite) -> list[Task]:
        tasks: list[Task] = []
        attrs = site.node.attrs
        places = [site.compact(place, tasks) for place in site.inputs[2:]]
        terms = dict(zip(attrs.get("terms", ()), places, strict=True))
        finish = Finish(**terms, low=attrs.get("low", -math.inf), high=attrs.get("high", math.inf))
        return [*tasks, *planner(site, finish)]

    return lower


def add_finished_form(
    product: Operator, planner: Planner, applies: Callable[[Node], bool] = bool
) -> None:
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

    finished = Operator(
        f"_finished_{product.name.lstrip('_')}",
        inputs=(*product.inputs, "*terms"),
        attrs=product.attrs | _ATTRS,
        infer=infer,
        fusion=Fusion.OPAQUE,
        reference=reference,
        kernel=lambda node: finishing_kernel(planner),
    )
    product.set_attr(FINISHED, lambda node: finished if applies(node) else None)
