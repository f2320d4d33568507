"""Rewrites that are written as two NumPy functions: what to look for, and what to put there."""

import functools
import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from nnvm._core.graph.node import Entry, Node, as_entry
from nnvm.errors import NNVMError, PassError
from nnvm.ir.pass_registry import register
from nnvm.ir.shapes import merge_types
from nnvm.ir.sources import constant, new_variable, scalar_value, variable
from nnvm.symbolic.graph import Graph
from nnvm.symbolic.symbol import Symbol

Replace = Callable[..., Any]
Bindings = dict[Node, Entry]


def rewrite(name: str, pattern: Replace, *, replace: bool = False) -> Callable[[Replace], Replace]:
    """Registers the pass `name`, which puts the decorated function wherever `pattern` matches.

    Each argument of `pattern` matches any value, and reaches the function as a symbol. The function
    may return None to leave a match alone.
    """
    wildcards = [new_variable(each, None, None) for each in inspect.signature(pattern).parameters]
    root = as_entry(pattern(*map(Symbol, wildcards)))
    used = set(Graph([root]).variables)
    if used != set(wildcards) or root.node.op is variable or root.node.num_outputs > 1:
        raise PassError("a pattern is an operation with one output, on each of its arguments")

    def add(function: Replace) -> Replace:
        def rule(node: Node) -> Entry | None:
            if node.op is not root.node.op:
                return None
            # The driver hands the root's control dependencies on to its replacement.
            free = node.replace(control_deps=()) if node.control_deps else node
            for bindings in _match(root, free, {}):
                result = function(*[Symbol(bindings[each]) for each in wildcards])
                if result is not None:
                    return _checked(name, node, as_entry(result))
            return None

        @functools.wraps(function)
        def body(graph: Graph) -> Graph:
            return graph.rewritten(rule)

        register(name, change_graph=True, replace=replace)(body)
        return function

    return add


def _checked(name: str, node: Node, replacement: Entry) -> Entry:
    try:
        merge_types(node.type, replacement.type)
    except NNVMError:
        message = f"{name} would put a {replacement.type} in the place of a {node.type}"
        raise node.blame(PassError(message)) from None
    return replacement


def _match(pattern: Entry, entry: Entry, bindings: Bindings) -> Iterator[Bindings]:
    """Each way in which `entry` has the form of `pattern`."""
    wanted, node = pattern.node, entry.node
    if wanted.op is variable:
        if bindings.get(wanted, entry) == entry:
            yield bindings | {wanted: entry}
    elif wanted.op is constant:
        if _is_same_constant(wanted, entry):
            yield bindings
    elif (wanted.op, wanted.attrs, pattern.index) == (node.op, node.attrs, entry.index):
        if len(wanted.inputs) != len(node.inputs) or node.control_deps:
            return
        yield from _match_all(wanted.inputs, node.inputs, bindings)
        if node.op.traits.commutative:
            yield from _match_all(wanted.inputs, node.inputs[::-1], bindings)


def _match_all(
    patterns: Sequence[Entry], entries: Sequence[Entry], bindings: Bindings
) -> Iterator[Bindings]:
    if not patterns:
        yield bindings
        return
    for extended in _match(patterns[0], entries[0], bindings):
        yield from _match_all(patterns[1:], entries[1:], extended)


def _is_same_constant(wanted: Node, entry: Entry) -> bool:
    """A number matches itself in any dtype, since a trace has already converted it."""
    number, found = scalar_value(wanted), scalar_value(entry)
    if number is None or found is None:
        return entry.node.op is constant and entry.node.attrs == wanted.attrs
    if entry.dtype.kind in "fc" and not isinstance(number, complex):
        with np.errstate(all="ignore"):
            number = entry.dtype.type(number).item()
    return bool(number == found) and _signs(number) == _signs(found)


def _signs(number: complex) -> tuple[float, float]:
    """Those of zeros too, since `x + 0.0` and `x + -0.0` are different operations."""
    return math.copysign(1, number.real), math.copysign(1, number.imag)
