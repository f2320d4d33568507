"""Loops and branches. A translation gets each body as a function of values."""

from collections.abc import Callable, Sequence

from nnvm._core.graph.node import Entry, Node
from nnvm.formats.onnx.dtypes import BOOL, INT64
from nnvm.formats.onnx.export.builder import Builder, Value
from nnvm.formats.onnx.export.operators.shapes import reversed_rows
from nnvm.formats.onnx.export.table import writes
from nnvm.ir.shapes import PartialShape

Body = Callable[..., list[Value]]


def _values_for(builder: Builder, entries: Sequence[Entry | Value]) -> list[Value]:
    return [builder.new_value(x.dtype) for x in entries]


def loop(
    limit: Value | None, go_on: Value, starts: Sequence[tuple[Value, PartialShape]], step: Body
) -> list[Value]:
    """`step(number, *carry)` gives whether to go on, the next carry, and then what is stacked."""
    builder = go_on.builder
    with builder.inner_graph():
        number, flag = builder.new_value(INT64), builder.new_value(BOOL)
        carry = [(builder.new_value(x.dtype), shape) for x, shape in starts]
        outputs = step(number, *(x for x, _ in carry))
        body = builder.body([(number, ()), (flag, ()), *carry], outputs)
    results = _values_for(builder, outputs[1:])
    builder.add("Loop", [limit, go_on, *(x for x, _ in starts)], results, body=body)
    return results


def _carried(node: Node, starts: Sequence[Value]) -> list[tuple[Value, PartialShape]]:
    return [(x, entry.shape) for x, entry in zip(starts, node.outputs, strict=False)]


@writes("_scan")
def _scan(node: Node, *inputs: Value | Builder, body: Body) -> list[Value]:
    builder = inputs[0] if isinstance(inputs[0], Builder) else inputs[0].builder
    values = [x for x in inputs if isinstance(x, Value)]
    consts, carries, length = (node.attrs[key] for key in ("consts", "carries", "length"))
    starts, always = values[consts : consts + carries], builder.constant(True, BOOL)
    if not length:
        empty = builder.constant([])
        return [*starts, *(empty.reshape(x.shape) for x in node.outputs[carries:])]

    def step(number: Value, *carry: Value) -> list[Value]:
        position = length - 1 - number if node.attrs["reverse"] else number
        rows = [x.moved("Gather", position) for x in values[consts + carries :]]
        return [always, *body(*values[:consts], *carry, *rows)]

    results = loop(builder.constant(length), always, _carried(node, starts), step)
    if node.attrs["reverse"]:
        results[carries:] = map(reversed_rows, results[carries:])
    return results


@writes("_while")
def _while(node: Node, *inputs: Value, test: Body, body: Body) -> list[Value]:
    consts, starts = inputs[: -node.num_outputs], inputs[-node.num_outputs :]

    def step(number: Value, *carry: Value) -> list[Value]:
        following = body(*consts, *carry)
        return [*test(*consts, *following), *following]

    return loop(None, test(*inputs)[0], _carried(node, starts), step)


@writes("_cond")
def _cond(node: Node, flag: Value, *inputs: Value, if_true: Body, if_false: Body) -> list[Value]:
    builder, branches = flag.builder, {}
    for key, branch in (("then_branch", if_true), ("else_branch", if_false)):
        with builder.inner_graph():
            branches[key] = builder.body([], branch(*inputs))
    results = _values_for(builder, node.outputs)
    builder.add("If", [flag], results, **branches)
    return results
