"""Evenly spaced numbers between traced ends."""

import operator
from typing import Any

import numpy as np

from nnvm.errors import DivisionError, InvalidValueError
from nnvm.numpy_api.dispatch import Array, Fixed, Operand, Unsupported, composes, fixed
from nnvm.numpy_api.steps import checked, counting, first_array, is_computed


def _column(like: Any, count: int, rank: int) -> Any:
    return counting(like, count).reshape(count, *[1] * rank)


@composes(np.linspace)
def linspace(
    start: Operand,
    stop: Operand,
    num: Fixed = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: Fixed = 0,
) -> Any:
    if not (is_computed(start) or is_computed(stop)):
        return np.linspace(fixed(start), fixed(stop), num, endpoint, retstep, dtype, axis)  # type: ignore[call-overload]
    if operator.index(num) < 0:
        raise InvalidValueError("the number of samples cannot be negative")
    like, working = first_array(start, stop), np.result_type(start, stop, 1.0)
    start, stop = (like._as_array(end).astype(working) for end in (start, stop))
    span, intervals = stop - start, num - 1 if endpoint else num
    numbers = _column(like, num, span.ndim)
    step = span / intervals if intervals > 0 else span
    samples = numbers.astype(working) * step + start
    if endpoint and num > 1:
        samples = np.where(numbers == intervals, stop, samples)
    if dtype is not None:
        samples = (np.floor(samples) if np.dtype(dtype).kind in "iu" else samples).astype(dtype)
    samples = np.moveaxis(samples, 0, axis)
    return (samples, step if intervals > 0 else np.nan) if retstep else samples


@composes(np.logspace)
def logspace(
    start: Operand,
    stop: Operand,
    num: Fixed = 50,
    endpoint: bool = True,
    base: Operand = 10.0,
    dtype: Any = None,
    axis: Fixed = 0,
) -> Any:
    exponents = linspace(start, stop, num, endpoint)
    missing = np.ndim(base) - (exponents.ndim - 1)
    powers = np.power(base, exponents[(slice(None), *[None] * missing)])
    return np.moveaxis(powers if dtype is None else powers.astype(dtype), 0, axis)


@composes(np.geomspace)
def geomspace(
    start: Array,
    stop: Array,
    num: Fixed = 50,
    endpoint: bool = True,
    dtype: Any = None,
    axis: Fixed = 0,
) -> Any:
    if not (is_computed(start) or is_computed(stop)):
        return np.geomspace(fixed(start), fixed(stop), num, endpoint, dtype, axis)
    like = start
    working = np.result_type(start.dtype, stop.dtype, 1.0, np.dtype(dtype))
    start, stop = start.astype(working), stop.astype(working)
    direction = checked(np.sign(start), (start != 0) & (stop != 0), "an end cannot be zero")
    start, stop = start / direction, stop / direction
    samples = logspace(np.log10(start), np.log10(stop), num, endpoint)
    numbers = _column(like, num, samples.ndim - 1)
    if endpoint:
        samples = np.where(numbers == num - 1, stop, samples)
    samples = np.where(numbers == 0, start, samples) * direction
    return np.moveaxis(samples if dtype is None else samples.astype(dtype), 0, axis)


@composes(np.arange)
def arange(start: Operand = 0, stop: Operand = None, step: Operand = 1, dtype: Any = None) -> Any:
    start, stop = (0, start) if stop is None else (start, stop)
    step = 1 if step is None else step
    like, ends = first_array(start, stop, step), (start, stop, step)
    natural = np.result_type(np.int64, *(like._as_array(x).dtype for x in ends))
    if natural.kind == "c" or any(map(np.ndim, ends)):
        raise Unsupported("complex numbers, or arrays")
    dtype = natural if dtype is None else np.dtype(dtype)
    if step == 0:
        raise DivisionError("the step cannot be zero")
    # Only the count decides the plan, so the other values may change and have derivatives.
    ratio = (stop - start) / step
    count = max(int(-(-ratio // 1)), 0)  # unlike np.ceil, this keeps Python's numbers on the tape
    first, second = (like._as_array(x).astype(dtype) for x in (start, start + step))
    numbers = like._as_array(np.arange(count))
    return np.where(numbers == 1, second, first + numbers.astype(dtype) * (second - first))
