"""Runs a model on a few rows at a time, if that gives what one call on all of them would."""

import contextlib
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from nnvm.cli.terminal import with_progress
from nnvm.errors import InvalidValueError, NNVMError
from nnvm.formats.signature import result_names
from nnvm.model import Model
from nnvm.variables.values import Array

Arrays = Mapping[str, Array]
# For each output, the axis along which batches join, or None if it is the same for any batch.
Axes = Mapping[str, int | None]

_TRIAL_ROWS = 3
# Of an output's scale, by the size of its floats. Kernels may differ with the size of a batch.
_TOLERANCES = {2: 1e-2, 4: 1e-4, 8: 1e-9}


def run_once(model: Model, inputs: Arrays) -> dict[str, Array]:
    results = model(**inputs)
    arrays = map(np.asarray, results if isinstance(results, tuple) else [results])
    return dict(zip(result_names(model.graph), arrays, strict=True))


def run_in_batches(model: Model, inputs: Arrays, size: int | None, shows_progress: bool) -> Arrays:
    lengths = {name: len(x) for name, x in inputs.items() if x.ndim and name not in model.variables}
    declared = {x.name: x.shape[0] for x in model.graph.variables if x.shape and x.name in lengths}
    fixed = {name: rows for name, rows in declared.items() if isinstance(rows, int)}
    too_long = [name for name, rows in fixed.items() if 0 < rows < lengths[name]]
    free = too_long or [name for name in lengths if name not in fixed]
    total = max((lengths[name] for name in free), default=1)
    cut = [name for name in free if lengths[name] == total]
    if too_long:
        is_asked_for, size = size is not None, _fixed_size(cut[0], fixed[cut[0]], total, size)
        cut += [name for name in lengths if name not in fixed and lengths[name] == total]
        if not is_asked_for:
            _refuse_state(model)
            _refuse_mixed_rows(model, _rows(inputs, cut, slice(size)), cut, size)
    elif size is not None and not free:
        for name, rows in fixed.items():
            if size < rows:
                raise _fixes_batch(name, rows)
    if size is None or size >= total:
        rows = max(total, 1)
        with contextlib.closing(with_progress(rows, rows, shows_progress)) as batches:
            (whole,) = [run_once(model, inputs) for _ in batches]
        return whole

    _refuse_state(model)
    axes = None if too_long else _axes_by_trial(model, inputs, cut, total)
    parts = []
    with contextlib.closing(with_progress(total, size, shows_progress)) as batches:
        for batch in batches:
            parts.append(run_once(model, _rows(inputs, cut, batch)))
            axes = axes or _first_axes(parts[0], size)
    return {name: _joined(name, parts, axis) for name, axis in (axes or {}).items()}


def _fixes_batch(name: str, rows: int) -> InvalidValueError:
    return InvalidValueError(f"the model fixes the batch size of '{name}' at {rows}")


def _fixed_size(name: str, rows: int, total: int, wanted: int | None) -> int:
    if wanted not in (None, rows):
        raise _fixes_batch(name, rows)
    if total % rows:
        raise InvalidValueError(
            f"the model takes '{name}' in batches of {rows}, and it has {total} rows"
        )
    return rows


def _refuse_state(model: Model) -> None:
    if written := model.graph.apply("ResolveMutation").attrs["written_inputs"]:
        raise InvalidValueError(f"the model writes to '{written[0]}', so it cannot run in batches")


def _rows(inputs: Arrays, cut: Collection[str], rows: slice | Array) -> dict[str, Array]:
    return {name: x[rows] if name in cut else x for name, x in inputs.items()}


def _first_axes(outputs: Arrays, size: int) -> Axes:
    """A model that takes one size of batch cannot be tried on another."""
    for name, y in outputs.items():
        if y.shape[:1] != (size,):
            raise InvalidValueError(
                f"the model takes batches of {size}, and its output '{name}' has no such first "
                "axis to join them along; run each batch by itself"
            )
    return dict.fromkeys(outputs, 0)


def _refuse_mixed_rows(model: Model, batch: Arrays, cut: Collection[str], size: int) -> None:
    """The first axis may be no batch at all. If it is, a row gives the same among any others."""
    expected = run_once(model, batch)
    _first_axes(expected, size)
    order = np.roll(np.arange(size), 1)
    trials = [(_rows(batch, cut, rows), rows) for rows in (order, np.zeros(size, int))]
    for inputs, rows in trials:
        for name, found in run_once(model, inputs).items():
            if not _agree(found, expected[name][rows]):
                raise InvalidValueError(
                    f"the model takes {size} rows at a time, and its output '{name}' is not "
                    f"computed row by row; to run each part by itself, give --batch-size {size}"
                )


def _axes_by_trial(model: Model, inputs: Arrays, cut: Collection[str], total: int) -> Axes:
    """A few rows must give the same together and apart."""

    def try_on(sample: Arrays) -> list[dict[str, Array]]:
        cuts = slice(None), slice(1), slice(1, None)
        return [run_once(model, _rows(sample, cut, rows)) for rows in cuts]

    sample = _rows(inputs, cut, np.linspace(0, total - 1, min(total, _TRIAL_ROWS), dtype=int))
    trials = [try_on(sample)]
    together, first, _ = trials[0]
    axes = {name: _growing_axis(first[name], y) for name, y in together.items()}
    # A NaN shows what reaches other rows even where these values hide it, as through a maximum.
    for name in cut:
        if sample[name].dtype.kind in "fc":
            sample[name][0] = np.nan
    with contextlib.suppress(NNVMError):  # floats may serve as indices
        trials.append(try_on(sample))
    for together, *parts in trials:
        for name, axis in axes.items():
            if not _agree(_joined(name, parts, axis), together[name]):
                raise _mixes_rows(name)
    return axes


def _growing_axis(few: Array, more: Array) -> int | None:
    pairs = enumerate(zip(few.shape, more.shape, strict=False))
    return next((axis for axis, (first, second) in pairs if first != second), None)


def _joined(name: str, parts: Sequence[Arrays], axis: int | None) -> Array:
    pieces = [part[name] for part in parts]
    if axis is None:
        if not all(np.array_equal(pieces[0], piece, equal_nan=True) for piece in pieces):
            raise _mixes_rows(name)
        return pieces[0]
    try:
        return np.concatenate(pieces, axis)
    except ValueError:
        raise _mixes_rows(name) from None


def _agree(found: Array, expected: Array) -> bool:
    if found.shape != expected.shape or expected.dtype.kind not in "fc":
        return np.array_equal(found, expected)
    scale = np.max(np.abs(expected), initial=0, where=np.isfinite(expected))
    allowed = scale * _TOLERANCES[min(expected.real.itemsize, 8)]
    return np.allclose(found, expected, rtol=0, atol=allowed, equal_nan=True)


def _mixes_rows(name: str) -> InvalidValueError:
    return InvalidValueError(
        f"the output '{name}' is not computed row by row, so batches would change it; leave out "
        "--batch-size"
    )
