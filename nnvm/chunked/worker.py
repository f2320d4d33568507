"""What the tasks do where they run. Dask pickles these objects, so they hold no plans."""

import contextlib
import functools
import pickle
from collections.abc import Callable, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nnvm._core.graph.node import Fusion
from nnvm._core.graph.values import numeric_dtype, plain_array
from nnvm._core.runtime.program import ArrayLayout, Program
from nnvm._core.runtime.thread_pool import RUNS_ALONE
from nnvm._support.concurrency import fork_safe_lock
from nnvm.chunked.blas import one_blas_thread
from nnvm.errors import SplitError
from nnvm.ir.subgraph import Subgraph
from nnvm.passes.execution import PLANNING
from nnvm.symbolic.graph import Graph

MAX_PLANS = 256

Slices = tuple[slice, ...]


class Block(NamedTuple):
    """Slices of an array that a task is given: the argument itself, or the `item` of it."""

    item: int | None
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    slices: Slices

    def within(self, given: Any) -> NDArray[Any]:
        array = plain_array(given if self.item is None else given[self.item])
        if array.shape != self.shape or numeric_dtype(array.dtype) != self.dtype:
            raise SplitError(
                f"a chunk is a {array.dtype} array of shape {array.shape}, where its Dask array "
                f"declares {self.dtype} and {self.shape}; correct the dtype or chunks given to Dask"
            )
        return array[(*self.slices, ...)]  # type: ignore[arg-type]


class Operand(NamedTuple):
    """An input of a fragment. Each part names an argument of the task, and its place in this."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    parts: tuple[tuple[int, Block, Slices], ...]

    def join(self, arguments: Sequence[Any]) -> NDArray[Any]:
        if len(self.parts) == 1:
            position, block, _ = self.parts[0]
            return block.within(arguments[position])
        joined = np.empty(self.shape, self.dtype)
        for position, block, place in self.parts:
            joined[place] = block.within(arguments[position])
        return joined


def cut_out(block: Block, given: Any) -> NDArray[Any]:
    """A copy, so that a halo travels and is kept without the chunk that it came from."""
    return block.within(given).copy()


def run_fragment(graph: bytes, operands: Sequence[Operand], *arguments: Any) -> list[Any]:
    arrays = [operand.join(arguments) for operand in operands]
    layouts = tuple((x.dtype, x.shape, x.strides, x.flags.aligned) for x in arrays)
    with _planning:
        program, positions, calls_out = plan_for(graph, layouts)
    # Dask keeps every core busy with tasks already.
    token = RUNS_ALONE.set(True)
    try:
        with one_blas_thread() if calls_out else contextlib.nullcontext():
            return program.run([arrays[position] for position in positions])
    finally:
        RUNS_ALONE.reset(token)


def combine(ufuncs: Sequence[Callable[..., Any]], *partials: Sequence[Any]) -> list[Any]:
    columns = zip(ufuncs, zip(*partials, strict=True), strict=True)
    with np.errstate(all="ignore"):
        return [functools.reduce(ufunc, column) for ufunc, column in columns]


def select(positions: Sequence[int], results: Sequence[Any]) -> list[Any]:
    return [results[position] for position in positions]


_planning = fork_safe_lock()


@functools.lru_cache(MAX_PLANS)
def plan_for(graph: bytes, layouts: tuple[Any, ...]) -> tuple[Program, list[int], bool]:
    """The program, the positions of its inputs, and whether it may call into other libraries."""
    body: Subgraph = pickle.loads(graph)
    by_input = {node: ArrayLayout(*each) for node, each in zip(body.inputs, layouts, strict=True)}
    attrs = {
        "input_layouts": MappingProxyType(by_input),
        "outputs_in_c_order": range(len(body.outputs)),
    }
    planned = Graph(body.outputs, attrs).apply(PLANNING)
    program = planned.attrs["program"]
    positions = [body.inputs.index(node) for node in planned.attrs["program_inputs"]]
    return program, positions, any(op.fusion == Fusion.OPAQUE for op in body.index.operators)
