"""Reads an .onnx file, so that each weight goes from the disk straight into its array.

The protobuf parser would keep a copy of every weight. So the file is first walked along its field
headers, and the parser is given all but the bytes of the initializers.
"""

import contextlib
import os
import stat
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nnvm._support.extras import require
from nnvm.errors import FormatError
from nnvm.formats.files import Budget, count_elements, decode_array, reading
from nnvm.formats.onnx.dtypes import dtype_for

Proto = Any  # a message of the onnx package

_GRAPH, _INITIALIZER, _RAW_DATA = 7, 5, 9  # field numbers in the model, the graph and a tensor
_VARINT, _SIZED, _FIXED_WIDTHS = 0, 2, {1: 8, 5: 4}
_DAMAGED = "it is truncated or corrupt, or is not an ONNX model"


def onnx_package() -> Any:
    return require("onnx", "reading an ONNX model")


class _Span(NamedTuple):
    start: int
    end: int


def _read_varint(file: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        if not (byte := file.read(1)):
            break
        value |= (byte[0] & 127) << shift
        if byte[0] < 128:
            return value
    raise FormatError(_DAMAGED)


def _split(file: BinaryIO, message: _Span, number: int) -> tuple[bytes, list[_Span]]:
    """A message without the fields of one number, and where the contents of those lie."""
    rest, found = [], []
    start = file.seek(message.start)
    while start < message.end:
        field, kind = divmod(_read_varint(file), 8)
        if kind not in (_VARINT, _SIZED, *_FIXED_WIDTHS):
            raise FormatError(_DAMAGED)
        value = _FIXED_WIDTHS.get(kind) or _read_varint(file)
        end = file.tell() + (0 if kind == _VARINT else value)
        if end > message.end:
            raise FormatError(_DAMAGED)
        if (field, kind) == (number, _SIZED):
            found.append(_Span(file.tell(), end))
        else:
            file.seek(start)
            rest.append(file.read(end - start))
        start = file.seek(end)
    return b"".join(rest), found


def _merge(message: Proto, data: bytes) -> Proto:
    try:
        message.MergeFromString(data)
    except (require("google.protobuf.message", "reading an ONNX model").DecodeError, ValueError):
        raise FormatError(_DAMAGED) from None
    return message


def _read_span(file: BinaryIO, span: _Span) -> memoryview:
    """Into memory of NumPy's, which is aligned for every dtype."""
    data = np.empty(span.end - span.start, np.uint8).data
    file.seek(span.start)
    if file.readinto(data) != len(data):  # type: ignore[attr-defined]
        raise FormatError(_DAMAGED)
    return data


class ModelFile:
    """`model` lacks the dense initializers of its main graph. `weights` has all, by name."""

    def __init__(self, path: str, max_bytes: int | None) -> None:
        self._onnx, self._path, self._max_bytes = onnx_package(), path, max_bytes
        self._budgets: dict[str, Budget] = {}
        self.weights: dict[str, NDArray[Any]] = {}
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            self._expansion = Budget(size, max_bytes)
            rest, graphs = _split(file, _Span(0, size), _GRAPH)
            self.model = _merge(self._onnx.ModelProto(), rest)
            if not graphs or not self.model.ir_version:
                raise FormatError(_DAMAGED)
            for graph in graphs:
                rest, initializers = _split(file, graph, _INITIALIZER)
                _merge(self.model.graph, rest)
                for span in initializers:
                    self._read_initializer(file, span)
        self.weights |= self.initializers(self.model.graph)

    def _read_initializer(self, file: BinaryIO, span: _Span) -> None:
        rest, raw = _split(file, span, _RAW_DATA)
        tensor = _merge(self._onnx.TensorProto(), rest)
        with reading(f"the initializer '{tensor.name}'"):
            if tensor.name in self.weights or not isinstance(tensor.name, str):
                raise FormatError("its name is taken, or is not text")
            self.weights[tensor.name] = self.array(
                tensor, _read_span(file, raw[-1]) if raw else None
            )

    def initializers(self, graph: Proto) -> dict[str, NDArray[Any]]:
        dense = {tensor.name: self.array(tensor) for tensor in graph.initializer}
        return dense | {x.values.name: self.densified(x) for x in graph.sparse_initializer}

    def array(self, tensor: Proto, data: bytes | memoryview | None = None) -> NDArray[Any]:
        dtype, shape = dtype_for(tensor.data_type), tuple(tensor.dims)
        count_elements(shape)
        if tensor.HasField("segment"):
            raise FormatError("a tensor in segments is not supported")
        if tensor.data_location == tensor.EXTERNAL:
            data = self._external_data({item.key: item.value for item in tensor.external_data})
        elif tensor.HasField("raw_data"):
            data = tensor.raw_data
        if data is not None:
            return decode_array(data, dtype.newbyteorder("<"), shape).astype(dtype, copy=False)
        try:
            return np.asarray(self._onnx.numpy_helper.to_array(tensor), dtype)
        except (ValueError, TypeError) as error:
            raise FormatError(f"its data do not fit its shape: {error}") from None

    def densified(self, sparse: Proto) -> NDArray[Any]:
        values, places, shape = self.array(sparse.values), self.array(sparse.indices), sparse.dims
        self._expansion.spend(count_elements(shape) * values.itemsize)
        dense = np.zeros(tuple(shape), values.dtype)
        with contextlib.suppress(ValueError, TypeError, IndexError):
            flat = (
                np.ravel_multi_index(tuple(places.T), dense.shape) if places.ndim == 2 else places
            )
            if flat.shape == values.shape and np.all(flat >= 0):
                dense.reshape(-1)[flat] = values
                return dense
        raise FormatError("the indices of a sparse tensor do not fit its shape and values")

    def _external_data(self, fields: dict[str, str]) -> memoryview:
        location = fields.get("location", "")
        with reading(f"its data file {location!r}"), self._opened(location) as file:
            size = os.fstat(file.fileno()).st_size
            try:
                start = int(fields.get("offset", 0))
                end = start + int(fields["length"]) if "length" in fields else size
            except ValueError:
                raise FormatError("the offset or the length is not a number") from None
            if not 0 <= start <= end <= size:
                raise FormatError(f"it has {size:,} bytes, and {start:,} to {end:,} are asked for")
            # Any number of tensors may name the same bytes.
            budget = Budget(size, self._max_bytes and max(self._max_bytes, size))
            self._budgets.setdefault(file.name, budget).spend(end - start)
            return _read_span(file, _Span(start, end))

    @contextlib.contextmanager
    def _opened(self, location: str) -> Iterator[BinaryIO]:
        """If the model's file is a link, as in a download cache, its target's folder counts too."""
        folder = os.path.realpath(os.path.dirname(self._path))
        homes = folder, os.path.dirname(os.path.realpath(self._path))
        if not isinstance(location, str) or "\0" in location:
            raise FormatError("it is not a path")
        target = os.path.realpath(os.path.join(folder, location))
        is_inside = any(target.startswith(os.path.join(home, "")) for home in homes)
        if os.path.isabs(location) or not is_inside:
            raise FormatError("only a relative path to a file inside the model's folder is read")
        try:
            if not stat.S_ISREG(os.stat(target).st_mode):
                raise FormatError("it is not a regular file")
            with open(target, "rb") as file:
                yield file
        except OSError as error:
            raise FormatError(f"{error.strerror}; it belongs beside the model") from None
