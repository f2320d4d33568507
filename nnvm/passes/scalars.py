"""Turns tiny arrays inside a loop into scalars, which generated code keeps in registers."""

import functools
from typing import Any

import numpy as np

from nnvm._core.codegen.recipes import find_recipe
from nnvm._core.graph.node import Entry, Fusion, Node, as_entry, attribute_to
from nnvm.ir.pass_registry import register
from nnvm.ops.pieces import assemble
from nnvm.ops.ufuncs import exp
from nnvm.ops.views import strided
from nnvm.symbolic.graph import Graph

# The most elements of an array that is taken apart: if its operation is cheap, and if it is not.
_LARGEST_CHEAP, _LARGEST_COSTLY = 12, 4

Elements = Any  # an array of entries


@register("Scalarize", change_graph=True)
def scalarize(graph: Graph) -> Graph:
    """In the body of a loop, computes tiny arrays one element at a time."""
    if "is_body" not in graph.attrs:
        return graph
    forms = _Forms()
    for node in graph.index.nodes:
        forms.add(node)
    graph = graph.with_outputs(map(forms.whole, graph.outputs)).apply("SimplifyToRun")
    outputs: list[Entry] = []
    for output in graph.outputs:
        is_copy = output in outputs or output.node.op.fusion in (Fusion.SOURCE, Fusion.VIEW)
        outputs.append(_copy_by_elements(output) if is_copy else output)
    return graph.with_outputs(outputs)


def _copy_by_elements(entry: Entry) -> Any:
    """A vector load would have to wait until the stores of its scalars had reached the cache."""
    if not entry.shape or not 0 < entry.type.size <= _LARGEST_CHEAP:
        return entry
    if entry.node.op is assemble:
        return entry.node.replace()
    joined: Entry = _join(_take_apart(entry), entry)
    return joined


class _Forms:
    """Each entry as an array, as its elements, or as both once both have been asked for."""

    def __init__(self) -> None:
        self._wholes: dict[Entry, Entry] = {}
        self._elements: dict[Entry, Elements] = {}

    def whole(self, entry: Entry) -> Entry:
        if entry not in self._wholes:
            self._wholes[entry] = _join(self._elements[entry], entry)
        return self._wholes[entry]

    def elements(self, entry: Entry) -> Elements:
        if entry not in self._elements:
            self._elements[entry] = _take_apart(self._wholes[entry])
        return self._elements[entry]

    def add(self, node: Node) -> None:
        if not _is_tiny(node):
            rebuilt = node.with_inputs(tuple(map(self.whole, node.inputs))) if node.inputs else node
            self._wholes.update(zip(node.outputs, rebuilt.outputs, strict=True))
            return
        self._elements[node] = _compute(node, [self.elements(x) for x in node.inputs])
        for element in self._elements[node].flat:
            attribute_to(element, node.source)


def _take_apart(entry: Entry) -> Elements:
    elements = np.empty(entry.shape, object)
    for index in np.ndindex(entry.shape):
        elements[index] = strided(entry, (), _element_window(index))
    return elements


def _join(elements: Elements, model: Entry) -> Any:
    if not model.shape:
        return elements[()]
    windows = [_element_window(index) for index in np.ndindex(model.shape)]
    return assemble(np.zeros((), model.dtype), *elements.flat, shape=model.shape, windows=windows)


def _element_window(index: tuple[int, ...]) -> list[tuple[int, int, int]]:
    return [(-1, position, 0) for position in index]


def _is_tiny(node: Node) -> bool:
    if node.op.fusion in (Fusion.SOURCE, Fusion.OPAQUE) or node.op.reads_table:
        return False
    # A division stays in generated code, but each scalar of an elementary function is a call.
    is_called = node.op.cost >= exp.cost and find_recipe(node.op.name, "d->d") is None
    largest = _LARGEST_COSTLY if is_called else _LARGEST_CHEAP
    return node.num_outputs == 1 and all(0 < x.type.size <= largest for x in (node, *node.inputs))


def _compute(node: Node, operands: list[Elements]) -> Elements:
    result = np.empty(node.shape, object)
    if node.op.fusion == Fusion.ELEMENTWISE:
        result.flat[:] = [node.with_inputs(each) for each in np.broadcast(*operands)]
    elif node.op.fusion == Fusion.REDUCE:
        axes, count = node.attrs["axis"], len(node.attrs["axis"])
        rows = np.moveaxis(operands[0], axes, range(-count, 0)).reshape(result.size, -1)
        result.flat[:] = [_reduce(node, list(row)) for row in rows]
    else:
        result[...] = node.op.reference(*operands, **node.attrs)
    return result


def _reduce(node: Node, terms: list[Entry]) -> Any:
    combine = node.op.access.combine
    if combine.reference is np.add:  # a sum of negative zeros is 0.0
        terms[0] = terms[0] + as_entry(np.zeros((), node.dtype))
    return functools.reduce(combine, terms)
