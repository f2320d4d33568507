"""The arrays that a command reads, and the file that it may write."""

import os
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import numpy as np

from nnvm._core.graph.values import NUMERIC_KINDS
from nnvm.errors import ArgumentError, FormatError, InvalidValueError
from nnvm.formats import npz
from nnvm.formats.files import Budget, reading, replacing
from nnvm.ir.dtypes import DType
from nnvm.ir.naming import abbreviate
from nnvm.variables.values import Array


def only_input(needed: Sequence[str], form: str) -> str:
    if len(needed) != 1:
        raise ArgumentError(
            f"the model has {len(needed)} inputs ({abbreviate(needed, 8)}); name one, as in {form}"
        )
    return needed[0]


def name_and_path(argument: str) -> tuple[str, str]:
    """The name is empty if the argument has none."""
    name, _, path = argument.partition("=")
    return (name, path) if path and not os.path.exists(argument) else ("", argument)


def read_inputs(
    arguments: Sequence[str], needed: Sequence[str], max_bytes: int | None
) -> dict[str, Array]:
    inputs: dict[str, Array] = {}
    for name, path in map(name_and_path, arguments):
        arrays = _read_arrays(path, max_bytes)
        if name and len(arrays) != 1:
            raise ArgumentError(f"{path} holds {len(arrays)} arrays, and '{name}' is one")
        for key, array in arrays.items():
            key = name or key or only_input(needed, f"NAME={path}")
            if key in inputs:
                raise ArgumentError(f"the input '{key}' is given twice")
            inputs[key] = array
    return inputs


def _read_arrays(path: str, max_bytes: int | None) -> dict[str, Array]:
    """An array has an empty name in an .npy file, and alone in `np.savez(path, array)`."""
    data = Path(path).read_bytes()
    with reading(path):
        if data.startswith(npz.ZIP_MAGICS):
            arrays = npz.read_arrays(npz.read_members(data, Budget(len(data), max_bytes)))
        elif data.startswith(npz.NPY_MAGIC):
            arrays = {"": npz.read_npy(data)}
        else:
            raise FormatError("it is neither an .npy nor an .npz file")
        if any(array.dtype.kind not in NUMERIC_KINDS for array in arrays.values()):
            raise FormatError("it holds text, not numbers")
    return {"": arrays["arr_0"]} if list(arrays) == ["arr_0"] else arrays


def converted(name: str, array: Array, dtype: DType) -> Array:
    """Floats may be rounded. No other value may change."""
    with np.errstate(all="ignore"):
        result = (array if dtype.kind == "c" else array.real).astype(dtype)
        is_kept = result == array
    if dtype.kind in "fc":
        is_kept = (np.isinf(result) == np.isinf(array)) & ((array.imag == 0) | (dtype.kind == "c"))
    if not is_kept.all():
        raise InvalidValueError(f"'{name}' is {dtype}, which cannot hold {array[~is_kept][0]}")
    return result


def checked_suffix(path: str, suffixes: Collection[str], sources: Iterable[str]) -> str:
    """Refuses, before any work is done, an output that could not or should not be written."""
    suffix = Path(path).suffix.lower()
    if suffix not in suffixes:
        raise InvalidValueError(f"{path} must end in one of {', '.join(suffixes)}")
    if not Path(path).parent.is_dir():
        raise InvalidValueError(f"{path}: its folder does not exist")
    for source in sources:
        if os.path.exists(path) and os.path.exists(source) and os.path.samefile(path, source):
            raise InvalidValueError(f"{path} is also read by this command; write to another file")
    return suffix


def write_outputs(path: str, suffix: str, outputs: dict[str, Array]) -> None:
    with replacing(path) as file:
        if suffix == ".npz":
            npz.write(file, outputs)
        else:
            (array,) = outputs.values()
            np.save(file, array, allow_pickle=False)
