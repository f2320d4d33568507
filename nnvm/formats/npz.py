"""NumPy's .npy and .npz files, without pickle, and with sizes checked before allocating."""

import io
import struct
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from nnvm._core.graph.values import NUMERIC_KINDS
from nnvm.errors import FormatError, InvalidValueError
from nnvm.formats.files import BFLOAT16, Budget, decode_array, reading

NPY_MAGIC = b"\x93NUMPY"
_END_OF_ZIP = b"PK\x05\x06"
ZIP_MAGICS = (b"PK\x03\x04", _END_OF_ZIP)

_HEADER_READERS = {
    (1, 0): npy_format.read_array_header_1_0,
    (2, 0): npy_format.read_array_header_2_0,
}


def read_npy(data: bytes) -> NDArray[Any]:
    """An array of numbers or of text, which may be a view of `data`."""
    stream = io.BytesIO(data)
    with reading("header"):
        try:
            version = npy_format.read_magic(stream)
            shape, is_fortran, dtype = _HEADER_READERS[version](stream)
        except Exception as error:  # NumPy lets through whatever Python's parser raises.
            raise FormatError(f"not that of a plain .npy array ({error})") from None
        is_text = dtype.kind == "U" and dtype.itemsize > 0
        if not (dtype.kind in NUMERIC_KINDS or dtype == BFLOAT16 or is_text):
            raise FormatError(f"dtype {dtype} holds neither numbers nor text")
    with reading("data"):
        payload = memoryview(data)[stream.tell() :]
        shape = tuple(map(int, shape))  # NumPy's check of the header lets booleans pass.
        array = decode_array(payload, dtype, shape, "F" if is_fortran else "C")
        if is_text and np.any(np.frombuffer(payload, f"{dtype.byteorder}u4") > 0x10FFFF):
            raise FormatError("the text is not Unicode")
    return array


def read_members(data: bytes, budget: Budget) -> dict[str, bytes]:
    """The contents of a zip archive by name, each checked against its checksum."""
    import zipfile
    import zlib

    damage = (zipfile.BadZipFile, zlib.error, EOFError, OverflowError, RuntimeError, ValueError)
    with reading("zip directory"):
        try:
            archive = zipfile.ZipFile(io.BytesIO(data))
        except damage as error:
            raise FormatError(f"truncated or corrupt ({error})") from None
        _check_member_count(data, len(set(archive.namelist())))
        if len({member.header_offset for member in archive.infolist()}) < len(archive.infolist()):
            raise FormatError("two members lie in the same place")
    members = {}
    for member in archive.infolist():
        with reading(f"member {member.filename!r}"):
            # zipfile puts no bound on what the other methods expand to.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise FormatError(f"compression method {member.compress_type} is not supported")
            budget.spend(member.file_size)
            try:
                with archive.open(member) as stream:
                    members[member.filename] = stream.read(member.file_size + 1)
            except damage as error:
                raise FormatError(f"truncated or corrupt ({error})") from None
    return members


def _check_member_count(data: bytes, found: int) -> None:
    """zipfile does not, so one damaged length in the directory would hide the members after it."""
    end = data.rfind(_END_OF_ZIP, 0, len(data) - 18)
    if found == 0 and end > 0:
        raise FormatError("it lists no members, and the archive is not empty")
    (stated,) = struct.unpack_from("<H", data, end + 10)
    if stated not in (found, 0xFFFF):  # The latter defers to a ZIP64 record.
        raise FormatError(f"it should list {stated} distinct members, and lists {found}")


def read_arrays(members: Mapping[str, bytes]) -> dict[str, NDArray[Any]]:
    """The arrays in the members of an .npz archive, by name."""
    arrays = {}
    for name, data in members.items():
        with reading(f"member {name!r}"):
            if not name.endswith(".npy"):
                raise FormatError("not an .npy file")
            arrays[name.removesuffix(".npy")] = read_npy(data)
    return arrays


def write(
    file: BinaryIO, arrays: Mapping[str, NDArray[Any]], texts: Mapping[str, str] | None = None
) -> None:
    """Like np.savez, which cannot take the names of its own parameters. `texts` come first."""
    import zipfile

    with zipfile.ZipFile(file, "w") as archive:
        for name, text in (texts or {}).items():
            archive.writestr(zipfile.ZipInfo(name), text)
        for name, array in arrays.items():
            member = zipfile.ZipInfo(f"{name}.npy")
            if member.filename != f"{name}.npy":
                raise InvalidValueError(f"an .npz file cannot hold the name {name!r}")
            if array.dtype.kind == "T":
                array = _fixed_width(name, array)
            with archive.open(member, "w", force_zip64=True) as stream:
                npy_format.write_array(stream, array, allow_pickle=False)


def _fixed_width(name: str, strings: NDArray[Any]) -> NDArray[Any]:
    """NumPy would pickle strings of variable width."""
    texts = strings.ravel().tolist()
    if any(text.endswith("\0") for text in texts):
        raise InvalidValueError(f"an .npz file would drop the NUL that ends a string of '{name}'")
    return np.array(texts, dtype=str).reshape(strings.shape)
