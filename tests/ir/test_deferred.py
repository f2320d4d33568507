"""An operator whose builder waits for a shape or a value."""

import numpy as np
import pytest

import nnvm
from nnvm import symbol as sym
from nnvm.ir.deferred import Deferred, NotYet
from nnvm.ir.operator import Traits
from nnvm.ops import TensorType
from nnvm.ops.assembly import concatenate


def repeat(request):
    x, count = request.inputs
    return [concatenate(*[x] * int(request.value_of(count)))]


def add_alike(request):
    x, y = request.inputs
    if not (x.type.is_static and y.type.is_static):
        raise NotYet(y, x.shape)
    return [x + y]


def only_dtype(request):
    return [TensorType(None, request.inputs[0].dtype)]


OPTIONS = {"inputs": ("x", "y"), "partial_types": only_dtype}
REPEAT = Deferred("test_deferred_repeat", repeat, traits=Traits(reads_context=True), **OPTIONS)
ADD_ALIKE = Deferred("test_deferred_add", add_alike, lends_shapes=True, **OPTIONS)
X = sym.Variable("x", (2,), "float32")


def test_types_come_from_the_builder_once_it_can_run():
    assert str(REPEAT(X, sym.size(X) + 1).type) == "float32[6]"


@pytest.mark.parametrize("count", [1, 3])
def test_a_node_waits_for_a_value_that_only_a_run_gives(count):
    y = sym.Symbol(REPEAT(X, sym.Variable("count", (), "int64")))
    assert str(y.to_entry().type) == "float32?"
    assert REPEAT in nnvm.graph.create(y).apply("Decompose").index.operators
    x = np.float32([1, 2])
    np.testing.assert_array_equal(nnvm.compile(y)(x=x, count=count), np.tile(x, count))


def test_a_variable_takes_the_shape_that_the_builder_expects():
    y = sym.Symbol(ADD_ALIKE(X, sym.Variable("w", dtype="float32")))
    shapes = nnvm.graph.create(y).apply("InferShape").attrs["shape"]
    assert list(map(str, shapes)) == ["[2]"] * 3
