"""Dropout, as a pure function of a seed."""

from typing import Any

import numpy as np

from nnvm._core.graph.node import Entry, Node, as_entry
from nnvm._core.graph.values import TensorType
from nnvm.errors import DTypeError
from nnvm.ir.operator import Attribute, Operator, TrainingMode
from nnvm.ir.registry import OPERATORS
from nnvm.ops.elementwise import astype, full_like, where
from nnvm.ops.network.settings import flag
from nnvm.ops.sequences import FirstBlock, uniform
from nnvm.ops.views import reshape, strong


def _rate(value: Any) -> float:
    if not 0 <= float(value) <= 1:
        raise ValueError(f"{value} is not from 0 to 1")
    return float(value)


def _scale(rate: float) -> float:
    return 1 / (1 - rate) if rate < 1 else 1.0


def _infer(data: TensorType, *seed: TensorType, rate: float, train: bool) -> list[TensorType]:
    if train and data.dtype is not None and not data.is_inexact:
        raise DTypeError(f"it scales floating-point values, not {data.dtype}; convert with .astype")
    if any(x.shape or (x.dtype is not None and x.dtype.kind not in "iu") for x in seed):
        raise DTypeError("a seed is a single integer")
    return [TensorType(data.shape, data.dtype), TensorType(data.shape, np.dtype(bool))]


def _reference(data: Any, *seed: Any, rate: float, train: bool) -> tuple[Any, Any]:
    if not train:
        return np.copy(data), np.ones(np.shape(data), bool)
    assert uniform.reference is not None
    key = np.asarray(seed[0]).astype(np.uint64)
    draws = uniform.reference(key, 0, FirstBlock.DROPOUT, np.size(data))
    mask = draws.reshape(np.shape(data)) >= rate
    return np.where(mask, data * _scale(rate), 0), mask


def _decompose(node: Node) -> list[Entry]:
    data, rate = strong(node.inputs[0]), node.attrs["rate"]
    if not node.attrs["train"]:
        return [data, full_like(data, True, dtype=bool)]
    seed = astype(node.inputs[1], dtype=np.uint64)
    stream, first_block = as_entry(np.uint64(0)), as_entry(np.uint64(FirstBlock.DROPOUT))
    draws = reshape(uniform(seed, stream, first_block, count=data.type.size), shape=data.shape)
    mask = OPERATORS["greater_equal"](draws, rate)
    return [where(mask, data * _scale(rate), 0), mask]


class _Dropout(Operator):
    training = TrainingMode(switch="train", seed="seed")


dropout = _Dropout(
    "dropout",
    inputs=("data", "seed"),
    attrs={"rate": Attribute(_rate, 0.5), "train": Attribute(flag, False)},
    used_inputs=lambda rate, train: ("data", "seed") if train else ("data",),
    num_outputs=2,
    hidden_outputs=("mask",),
    infer=_infer,
    hint_inputs=lambda *_, **attrs: [None, TensorType((), np.dtype(np.int64))],
    reference=_reference,
    decompose=_decompose,
    doc="With `train`, zeroes a share `rate` of the elements and scales up the rest. Else a copy.",
)
