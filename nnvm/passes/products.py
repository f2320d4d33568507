"""Moves the bias, batch norm, residual and ReLU after a product into that product."""

import math
from collections import Counter
from typing import NamedTuple

from nnvm._core.graph.node import Entry, Node, attribute_to
from nnvm._core.graph.rewrite import Rewriter
from nnvm._core.graph.windows import broadcast_window, compose_windows, is_permutation
from nnvm.ir.operator import Operator
from nnvm.ir.pass_registry import register
from nnvm.ir.sources import scalar_value
from nnvm.ops import ufuncs
from nnvm.ops.epilogues import TERMS, Product
from nnvm.ops.views import FIXED, broadcast_to, reshape, strided, view
from nnvm.symbolic.graph import Graph

_STEPS = (ufuncs.add, ufuncs.subtract, ufuncs.multiply, ufuncs.maximum, ufuncs.minimum)


class _Unfinished(NamedTuple):
    """A product with what it has taken over so far, seen through a transpose or not."""

    product: Node
    terms: dict[str, Entry]
    limits: dict[str, float]
    transpose: Node | None = None

    def build(self) -> Entry:
        result = product = self.product
        if self.terms or self.limits:
            names = [term for term in TERMS if term in self.terms]
            inputs = [*product.inputs, *map(self.terms.__getitem__, names)]
            result = product.op.with_epilogue(*inputs, **product.attrs, **self.limits, terms=names)
            attribute_to(result, product.source)
        return result if self.transpose is None else self.transpose.with_inputs((result,))

    def after(self, op: Operator, operand: Entry, is_first: bool) -> "_Unfinished | None":
        """With the step `op(self, operand)`, or `op(operand, self)`, if it can take that over."""
        if op in (ufuncs.maximum, ufuncs.minimum):
            return self._clamped("low" if op is ufuncs.maximum else "high", scalar_value(operand))
        if self.limits or "residual" in self.terms or (op is ufuncs.subtract and not is_first):
            return None
        columns, terms = self._by_column(operand), dict(self.terms)
        if columns is None:
            is_whole = op is ufuncs.add and operand.shape == (self.transpose or self.product).shape
            terms["residual"] = self._as_product_sees(operand)
            return self._replace(terms=terms) if is_whole else None
        is_exact = op is not ufuncs.multiply and "shift" not in terms
        if not (is_exact or self.product.op.may_reassociate):
            return None
        if op is ufuncs.multiply:
            terms = {name: term * columns for name, term in terms.items()}
            terms.setdefault("scale", columns)
        else:
            columns = -columns if op is ufuncs.subtract else columns
            terms["shift"] = terms["shift"] + columns if "shift" in terms else columns
        return self._replace(terms=terms)

    def _clamped(self, side: str, limit: float | None) -> "_Unfinished | None":
        if limit is None or math.isnan(limit) or {side, "high"} & self.limits.keys():
            return None
        if limit == 0 and math.copysign(1, limit) < 0:  # which of two zeros wins would matter
            return None
        return self._replace(limits={**self.limits, side: float(limit)})

    def _as_product_sees(self, operand: Entry) -> Node:
        rank = len((self.transpose or self.product).shape)
        window = broadcast_window(operand.shape, rank)
        if self.transpose is not None:
            dims = {
                axis: (dim, 0, 1) for dim, (axis, _, _) in enumerate(self.transpose.attrs["window"])
            }
            window = compose_windows(tuple(dims.get(axis, FIXED) for axis in range(rank)), window)
        return strided(operand, self.product.shape, window)

    def _by_column(self, operand: Entry) -> Entry | None:
        last = len(self.product.shape) - 1
        if any(0 <= axis < last for axis, _, _ in self._as_product_sees(operand).attrs["window"]):
            return None
        return broadcast_to(reshape(operand, shape=-1), shape=self.product.shape[-1:])


@register("FinishProducts", change_graph=True)
def finish_products(graph: Graph) -> Graph:
    """Lets each product scale, shift, clamp and add a residual as it stores its result."""
    if not any(isinstance(op, Product) for op in graph.index.operators):
        return graph
    nodes = graph.index.nodes
    uses = Counter([*graph.outputs, *(x for node in nodes for x in node.inputs)])
    unfinished: dict[Entry, _Unfinished] = {}
    rewriter = Rewriter()

    def final(entry: Entry) -> Entry:
        if entry in unfinished:
            rewriter.replace(entry.node, unfinished.pop(entry).build())
        return rewriter(entry)

    def extend(node: Node) -> _Unfinished | None:
        # Of two products in a sum, the later one takes it over.
        for position in sorted(
            range(len(node.inputs)), key=lambda n: -graph.index.entry_id(node.inputs[n])
        ):
            x = node.inputs[position]
            if x not in unfinished or uses[x] > 1 or x.type.size != node.type.size:
                continue
            if node.op is view:
                is_plain = is_permutation(node.attrs["window"], x.shape, node.shape)
                is_first = unfinished[x].transpose is None
                return unfinished[x]._replace(transpose=node) if is_plain and is_first else None
            if x.shape == node.shape:
                longer = unfinished[x].after(
                    node.op, final(node.inputs[1 - position]), not position
                )
                if longer is not None:
                    return longer
        return None

    changed = False
    for node in nodes:
        if (node.op is view or node.op in _STEPS) and (longer := extend(node)):
            unfinished[node] = longer
            changed |= node.op is not view
            continue
        for x in node.inputs:
            final(x)
        if isinstance(node.op, Product) and node.op.takes_epilogue(rewriter(node).node):
            unfinished[node] = _Unfinished(rewriter(node).node, {}, {})
    if not changed:
        return graph
    return graph.with_outputs(list(map(final, graph.outputs))).apply("SimplifyToRun")
