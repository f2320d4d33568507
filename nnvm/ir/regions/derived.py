"""The derivatives and batches of regions. They are described here, and written when planned."""

import enum
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import TypeAlias

import numpy as np

from nnvm._core.graph.values import TensorType
from nnvm.ir.regions.data_flow import DataFlow, holder_of
from nnvm.ir.regions.statements import Region

Flags: TypeAlias = tuple[bool, ...]
_FLAG = np.dtype(bool)


class Hazard(enum.IntEnum):
    """What may turn a cotangent of zero into NaN, further back."""

    NONE = 0
    FACTOR = 1  # only data that is not finite
    POLE = 2  # an infinite or undefined partial derivative


@dataclass(frozen=True, eq=False)
class Pushforward:
    """From the inputs of `base` and the `given` tangents, to its outputs and `wanted` tangents."""

    base: "Routine"
    given: Flags
    wanted: Flags


@dataclass(frozen=True, eq=False)
class Pullback:
    """From the inputs of `base` and cotangents of the `seeded` outputs, to the `wanted` ones.

    The masks of the `masked` seeds follow the seeds. A mask for each input that has a hazard
    follows the cotangents.
    """

    base: "Routine"
    wanted: Flags
    seeded: Flags
    masked: Flags
    hazards: tuple[Hazard, ...]


@dataclass(frozen=True, eq=False)
class Batch:
    """`base` for each row of the `batched` inputs. Each output gets a first axis."""

    base: "Routine"
    batched: Flags
    size: int


Derived: TypeAlias = Pushforward | Pullback | Batch
Routine: TypeAlias = Region | Derived


def input_types(routine: Routine) -> list[TensorType]:
    if isinstance(routine, Region):
        return [TensorType(x.shape, x.dtype) for x in routine.inputs]
    types = input_types(routine.base)
    if isinstance(routine, Pushforward):
        return [*types, *compress(types, routine.given)]
    if isinstance(routine, Pullback):
        outputs = output_types(routine.base)
        return [*types, *compress(outputs, routine.seeded), *_masks(outputs, routine.masked)]
    pairs = zip(types, routine.batched, strict=True)
    return [_stacked(x, routine.size) if is_batched else x for x, is_batched in pairs]


def output_types(routine: Routine) -> list[TensorType]:
    if isinstance(routine, Region):
        return [TensorType(x.shape, holder_of(x).dtype) for x in routine.outputs]
    if isinstance(routine, Pullback):
        inputs = input_types(routine.base)
        return [*compress(inputs, routine.wanted), *_masks(inputs, routine.hazards)]
    types = output_types(routine.base)
    if isinstance(routine, Pushforward):
        return [*types, *compress(types, routine.wanted)]
    return [_stacked(x, routine.size) for x in types]


def counts_ties(routine: Routine) -> bool:
    """Whether its last output does."""
    if isinstance(routine, Batch):
        return counts_ties(routine.base)
    return isinstance(routine, Region) and routine.counts_ties


def _masks(types: Sequence[TensorType], flags: Sequence[int]) -> list[TensorType]:
    return [TensorType(x.shape, _FLAG) for x in compress(types, flags)]


def _stacked(known: TensorType, size: int) -> TensorType:
    return TensorType((size, *known.shape), known.dtype)


_reaches: weakref.WeakKeyDictionary[Region, list[Flags]] = weakref.WeakKeyDictionary()


def reaches(routine: Routine, position: int, port: int) -> bool:
    """Whether that output may change continuously with that input."""
    if isinstance(routine, Batch):
        return reaches(routine.base, position, port)
    if not isinstance(routine, Region):
        return True
    if routine not in _reaches:
        flow = DataFlow(routine.body, routine.results)
        reached = [flow.reached_from([x]) for x in routine.inputs]
        _reaches[routine] = [tuple(holder_of(y) in x for y in routine.outputs) for x in reached]
    return _reaches[routine][position][port]
