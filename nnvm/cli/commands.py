"""What each command does. Its docstring is its help."""

import statistics
import sys
import time
from argparse import Namespace

import numpy as np

from nnvm._api.config import get_num_threads, set_num_threads
from nnvm._core.graph.node import Entry, Node
from nnvm._core.graph.values import format_shape
from nnvm._support.extras import require
from nnvm.cli.batches import run_in_batches
from nnvm.cli.files import (
    checked_suffix,
    converted,
    name_and_path,
    only_input,
    read_inputs,
    write_outputs,
)
from nnvm.cli.flops import Flops, count_flops
from nnvm.cli.terminal import print_table, printable
from nnvm.errors import ArgumentError, InvalidValueError, MissingPackageError, ShapeError
from nnvm.formats.files import replacing
from nnvm.formats.signature import Inputs, declare, result_names, without_order
from nnvm.ir.naming import abbreviate
from nnvm.ir.shapes import bind_names
from nnvm.model import Model, load
from nnvm.model.files import weights_of
from nnvm.symbolic.graph import Graph
from nnvm.variables.values import Array

_MOST_INPUTS_LISTED = 12
_FEWEST_CALLS, _MOST_CALLS, _MEASURING_SECONDS = 3, 1000, 1.0


def inspect(options: Namespace) -> None:
    """Lists a model's inputs and outputs with their shapes, and counts parameters and FLOPs."""
    model = _load(options)
    shapes, weights = _shapes(options, model), weights_of(model.graph, model.variables)
    graph = declare(model.graph, weights, shapes)
    inputs = [_row(node.name, node) for node in graph.variables]
    listed = inputs if options.weights else inputs[:_MOST_INPUTS_LISTED]
    print_table("inputs", listed)
    if len(listed) < len(inputs):
        print(f"  and {len(inputs) - len(listed)} more, which --weights lists")
    print_table("outputs", list(map(_row, result_names(model.graph), graph.outputs)))

    if options.weights and weights:
        print_table("weights", [_row(*pair) for pair in weights.items()])
    count, size = sum(x.size for x in weights.values()), sum(x.nbytes for x in weights.values())
    print(f"parameters  {count:,} in {len(weights):,} arrays, {size / 1e6:,.2f} MB")
    try:
        fixed = _with_fixed_sizes(model, shapes)
    except ShapeError as error:
        print(f"FLOPs       unknown: {printable(error.message)}")
    else:
        note = ", at a batch of 1" if any(x.type.size < 0 for x in graph.variables) else ""
        print(f"FLOPs       {_describe_flops(count_flops(fixed))}{note}")


def run(options: Namespace) -> None:
    """Computes a model's outputs for arrays in .npy or .npz files."""
    suffix = _output_suffix(options, ".npy", ".npz")
    model = _load(options)
    names = result_names(model.graph)
    if suffix == ".npy" and len(names) != 1:
        raise ArgumentError(f"the model has {len(names)} outputs, so they need an .npz file")
    inputs = _inputs(options, model)
    shows_progress = sys.stderr.isatty() if options.progress is None else options.progress
    outputs = run_in_batches(model, inputs, options.batch_size, shows_progress)
    write_outputs(options.output, suffix, dict(outputs))
    print_table(f"wrote {printable(options.output)}", [_row(*pair) for pair in outputs.items()])


def convert(options: Namespace) -> None:
    """Saves a model with its weights as .onnx or .nnvm."""
    _output_suffix(options, ".onnx", ".nnvm")
    model = _load(options)
    model.save(options.output, _shapes(options, model))


def draw(options: Namespace) -> None:
    """Draws a model's graph, with the shape of each value."""
    suffix = options.output and _output_suffix(options, ".dot", ".svg", ".png", ".pdf")
    model = _load(options)
    shapes = _shapes(options, model)
    if options.fused:
        drawing = _with_fixed_sizes(model, shapes).draw(fused=True)
    else:
        weights = weights_of(model.graph, model.variables)
        drawing = declare(model.graph, weights, shapes, binds_weights=False).draw()
    if not suffix:
        print(drawing.source, end="")
        return
    graphviz = require("graphviz", "drawing a graph")
    try:
        picture = (
            drawing.source.encode() if suffix == ".dot" else drawing.pipe(suffix[1:], quiet=True)
        )
    except graphviz.ExecutableNotFound:
        raise MissingPackageError(
            f"a {suffix} file needs Graphviz's program `dot`; install it, or write a .dot file"
        ) from None
    except graphviz.CalledProcessError as error:
        raise InvalidValueError(
            f"Graphviz failed: {error.stderr.decode(errors='replace')}"
        ) from None
    with replacing(options.output) as file:
        file.write(picture)


def profile(options: Namespace) -> None:
    """Times a model and each of its fused groups. Inputs that are not given are made up."""
    model = _load(options)
    inputs = _inputs(options, model)
    examples = {name: x for name, x in inputs.items() if name not in model.variables}
    shapes = _shapes(options, model)
    bind_names((name, shapes[name], x.shape) for name, x in inputs.items() if name in shapes)
    graph = _with_fixed_sizes(model, {**shapes, **examples})
    inputs |= {x.name: _made_up(x) for x in graph.variables if x.name not in inputs}

    def time_call() -> float:
        began = time.perf_counter()
        model(**inputs)
        return time.perf_counter() - began

    first, times = time_call(), [time_call() for _ in range(_FEWEST_CALLS)]
    while len(times) < _MOST_CALLS and sum(times) < _MEASURING_SECONDS:
        times.append(time_call())
    model.explain(**inputs)
    median, best, flops = statistics.median(times), min(times), count_flops(graph)
    print_table("inputs", [_row(*pair) for pair in inputs.items()][:_MOST_INPUTS_LISTED])
    print(f"threads     {get_num_threads()}")
    print(f"first call  {first * 1e3:,.3f} ms, with planning")
    print(f"call        {median * 1e3:,.3f} ms median, {best * 1e3:,.3f} ms best of {len(times)}")
    print(f"FLOPs       {_describe_flops(flops)}, {flops.total / median / 1e9:,.1f} GFLOP/s")


def _load(options: Namespace) -> Model:
    if getattr(options, "threads", None):
        set_num_threads(options.threads)
    model = load(
        options.model,
        options.params,
        ignore_unused=options.ignore_unused,
        max_bytes=options.max_bytes,
    )
    if options.params == {} and weights_of(model.graph, model.variables):
        raise ArgumentError(f"--no-params is for MXNet's graphs; {options.model} holds its weights")
    return model


def _output_suffix(options: Namespace, *suffixes: str) -> str:
    arrays = [name_and_path(argument)[1] for argument in getattr(options, "arrays", ())]
    return checked_suffix(
        options.output, suffixes, filter(None, [options.model, options.params, *arrays])
    )


def _needed(model: Model) -> list[str]:
    weights = weights_of(model.graph, model.variables)
    return [x.name for x in without_order(model.graph).variables if x.name not in weights]


def _inputs(options: Namespace, model: Model) -> dict[str, Array]:
    inputs = read_inputs(options.arrays, _needed(model), options.max_bytes)
    for node in model.graph.variables if options.cast else ():
        if node.name in inputs and node.dtype is not None:
            inputs[node.name] = converted(node.name, inputs[node.name], node.dtype)
    return inputs


def _shapes(options: Namespace, model: Model) -> Inputs:
    shapes = {}
    for name, shape in options.shape:
        name = name or only_input(_needed(model), "--shape NAME=1,3")
        if name in shapes:
            raise ArgumentError(f"the shape of '{name}' is given twice")
        shapes[name] = shape
    return shapes


def _with_fixed_sizes(model: Model, shapes: Inputs) -> Graph:
    """An open first axis is taken for a batch of 1. No other size is guessed."""
    weights = weights_of(model.graph, model.variables)
    graph = declare(model.graph, weights, shapes)
    batches = {
        x.name: (1, *x.shape[1:])
        for x in graph.variables
        if x.shape and not isinstance(x.shape[0], int) and x.shape[0] not in x.shape[1:]
    }
    graph = declare(model.graph, weights, {**shapes, **batches}) if batches else graph
    if unknown := [x.name for x in graph.variables if x.type.size < 0]:
        raise ShapeError(f"give the sizes of {abbreviate(unknown, 3)} with --shape")
    return graph


def _made_up(node: Node) -> Array:
    """Each value is a valid index, be it an integer or a float that is rounded down."""
    if node.dtype.kind != "f":
        return np.zeros(node.shape, node.dtype)
    return np.random.default_rng(0).random(node.shape).astype(node.dtype)


def _row(name: str, value: Entry | Array) -> list[str]:
    return [name, str(value.dtype or "?"), format_shape(value.shape)]


def _describe_flops(flops: Flops) -> str:
    bound = "" if flops.is_complete else "at least "
    return f"{bound}{flops.total:,} ({flops.products:,} in convolutions and matrix products)"
