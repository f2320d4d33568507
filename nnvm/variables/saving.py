"""Loads and saves variables, by translating to and from the records of each format."""

import itertools
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO

from nnvm.errors import ArgumentError, InvalidValueError
from nnvm.formats import nd4j, npz
from nnvm.formats.files import FilePath, reading, replacing
from nnvm.formats.mxnet import params
from nnvm.formats.nd4j import FlatVariable, VarType
from nnvm.variables.space import VariableSpace
from nnvm.variables.values import Array
from nnvm.variables.variable import PREFIXES, Kind, Variable


def load(path: FilePath, *, max_bytes: int | None = None) -> VariableSpace:
    """The variables of a SameDiff .fb, an MXNet .params, or a NumPy .npz or .npy file.

    The first bytes decide the format. `max_bytes` bounds what compressed and sparse arrays may
    expand to, which by default is 256 MiB and 100 times the size of the file.
    """
    with open(os.fspath(path), "rb") as file:
        data = file.read()
    with reading(os.fspath(path)):
        # FlatBuffers have no signature, so they are what remains.
        if data.startswith(params.MAGICS) or _suffix(path) in (".params", ".npz", ".npy"):
            return _from_parameters(params.read(data, max_bytes))
        space = VariableSpace()
        for position, record in enumerate(nd4j.read_graph(data)):
            with reading(f"variable {position}"):
                space.add(_from_record(record))
        return space


def save(path: FilePath, space: Mapping[Any, Any]) -> None:
    """Saves a space, or a dict of arrays, in the format of the suffix: .fb, .params or .npz."""
    write = _WRITERS.get(_suffix(path))
    if write is None:
        raise InvalidValueError(f"{os.fspath(path)} must end in one of {', '.join(_WRITERS)}")
    variables = list(VariableSpace(space).snapshot().values())
    with replacing(path) as file:
        write(file, variables)


def to_flatbuffer(variable: Variable) -> bytes:
    """One FlatVariable, as ND4J encodes it. A variable without an id is given 1."""
    if not isinstance(variable, Variable):
        raise ArgumentError(f"expected a Variable, not a {type(variable).__name__}")
    (record,) = _to_records([variable])
    return nd4j.write_variable(record)


def from_flatbuffer(data: bytes | bytearray | memoryview) -> Variable:
    """The variable in the bytes of one FlatVariable."""
    if not isinstance(data, bytes | bytearray | memoryview):
        raise ArgumentError(f"expected bytes, not a {type(data).__name__}")
    with reading("FlatVariable"):
        return _from_record(nd4j.read_variable(bytes(data)))


def _suffix(path: FilePath) -> str:
    return os.path.splitext(path)[1].lower()


def _array_to_save(variable: Variable) -> Array | None:
    if variable.has_list:
        raise InvalidValueError(f"this format cannot hold the list in {variable!r}; stack it")
    return variable.storage


def _from_record(record: FlatVariable) -> Variable:
    return Variable(
        record.array,
        record.name,
        record.id,
        record.output,
        shape=record.shape,
        dtype=record.dtype if record.array is None else None,
        kind=Kind.CONSTANT if record.var_type == VarType.CONSTANT else None,
        placeholder=record.var_type == VarType.PLACEHOLDER,
    )


def _to_records(variables: Sequence[Variable]) -> list[FlatVariable]:
    taken = {variable.id for variable in variables}
    free_ids = (number for number in itertools.count(1) if number not in taken)
    records = []
    for variable in variables:
        shape = None
        if variable.shape is not None:
            shape = tuple(None if isinstance(dim, str) else dim for dim in variable.shape)
        record = FlatVariable(
            id=next(free_ids) if variable.id is None else variable.id,
            output=variable.index,
            name=variable.name,
            dtype=variable.dtype,
            shape=shape,
            array=_array_to_save(variable),
            var_type=_var_type(variable),
        )
        records.append(record)
    return records


def _var_type(variable: Variable) -> VarType:
    if variable.placeholder or variable.kind == Kind.PLACEHOLDER:
        return VarType.PLACEHOLDER
    if not variable.has_array:
        return VarType.ARRAY
    return VarType.CONSTANT if variable.kind == Kind.CONSTANT else VarType.VARIABLE


def split_prefix(stored_name: str) -> tuple[str | None, str]:
    prefix, _, name = stored_name.partition(":")
    return (prefix, name) if prefix in PREFIXES and name else (None, stored_name)


def _stored_name(variable: Variable) -> str | None:
    if variable.name is None or variable.prefix is None:
        return variable.name
    return f"{variable.prefix}:{variable.name}"


def _from_parameters(parameters: Sequence[params.Parameter]) -> VariableSpace:
    uses = Counter(split_prefix(name)[1] for name, _ in parameters if name)
    space = VariableSpace()
    for position, (stored_name, array) in enumerate(parameters):
        with reading(f"array {position}"):
            if not stored_name:
                space.add(Variable(array, id=position))
                continue
            prefix, name = split_prefix(stored_name)
            if uses[name] > 1:  # Only the prefixes tell `arg:x` from `aux:x`.
                prefix, name = None, stored_name
            space.add(Variable(array, name, prefix=prefix))
    return space


def _to_parameters(variables: Sequence[Variable]) -> list[params.Parameter]:
    names = [_stored_name(variable) for variable in variables]
    for name, count in Counter(names).items():
        if name is not None and count > 1:
            raise InvalidValueError(f"two variables would be saved as {name!r}")
    return list(map(params.Parameter, names, map(_array_to_save, variables)))


def _write_fb(file: BinaryIO, variables: Sequence[Variable]) -> None:
    file.write(nd4j.write_graph(_to_records(variables)))


def _write_params(file: BinaryIO, variables: Sequence[Variable]) -> None:
    params.write(file, _to_parameters(variables))


def _write_npz(file: BinaryIO, variables: Sequence[Variable]) -> None:
    arrays = {}
    for variable, (name, array) in zip(variables, _to_parameters(variables), strict=True):
        if name is None:
            raise InvalidValueError(f"an .npz file needs a name for {variable!r}")
        if array is None:
            raise InvalidValueError(
                f"an .npz file cannot hold {variable!r}; to leave it out, save space.arrays()"
            )
        arrays[name] = array
    npz.write(file, arrays)


_WRITERS = {".fb": _write_fb, ".params": _write_params, ".npz": _write_npz}
