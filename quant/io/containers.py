"""Named arrays in .safetensors, .npz and .npy files, through each format's own library."""

import math
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np
from numpy.lib import format as npy

from quant._blocks import dense
from quant._extras import require
from quant._types import Array
from quant.io.replace import replacing

SUFFIXES = (".safetensors", ".npz", ".npy")
METADATA = "__quant__"
SAFETENSORS_DTYPES = {
    **{f"{letter}{bits}": f"{name}{bits}" for bits in (8, 16, 32, 64)
       for letter, name in [("I", "int"), ("U", "uint")]},
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "BF16": "bfloat16", "BOOL": "bool", "C64": "complex64",
}  # fmt: skip
# What zipfile and NumPy raise on damaged bytes.
DAMAGE = (
    ValueError, OSError, EOFError, RuntimeError, SyntaxError, TokenError, zipfile.BadZipFile,
    zlib.error,
)  # fmt: skip


@dataclass(frozen=True)
class Entry:
    """An array that has not been read yet."""

    shape: tuple[int, ...]
    dtype: str
    read: Callable[[], Array]


@dataclass(frozen=True)
class Container:
    entries: dict[str, Entry]
    metadata: str | None = None


def suffix_of(path: Path, allowed: tuple[str, ...]) -> str:
    if path.suffix.lower() not in allowed:
        raise ValueError(f"{path}: the name must end in {' or '.join(allowed)}")
    return path.suffix.lower()


@contextmanager
def open_container(path: Path) -> Iterator[Container]:
    """The file's arrays. Any ValueError raised while it is open names the file."""
    suffix = suffix_of(path, SUFFIXES)
    with path.open("rb") as file:
        try:
            if suffix == ".safetensors":
                yield from _open_safetensors(path)
            elif suffix == ".npz":
                yield from _open_npz(file)
            else:
                entry = _npy_entry(lambda: path.open("rb"), path.stat().st_size, path.stem)
                yield Container({path.stem: entry})
        except DAMAGE as error:
            raise ValueError(f"cannot read {path} as {suffix}: {error}") from error


def _open_safetensors(path: Path) -> Iterator[Container]:
    safetensors = require("safetensors", "safetensors")

    def read(name: str, dtype: str) -> Array:
        if dtype not in SAFETENSORS_DTYPES:
            raise ValueError(f"tensor {name!r} has dtype {dtype}, which quant cannot represent")
        if dtype == "BF16":
            require("ml_dtypes", "safetensors")  # gives NumPy the dtype
        return np.asarray(file.get_tensor(name))

    try:
        with safetensors.safe_open(path, "np") as file:
            entries = {}
            for name in file.keys():  # noqa: SIM118 (not a dict)
                header = file.get_slice(name)
                dtype, shape = header.get_dtype(), tuple(header.get_shape())
                readable = SAFETENSORS_DTYPES.get(dtype, dtype)
                entries[name] = Entry(shape, readable, partial(read, name, dtype))
            yield Container(entries, (file.metadata() or {}).get(METADATA))
    except safetensors.SafetensorError as error:
        raise ValueError(error) from error


def _open_npz(file: IO[bytes]) -> Iterator[Container]:
    with zipfile.ZipFile(file) as archive:
        entries = {}
        for member in archive.infolist():
            name = member.filename.removesuffix(".npy")
            entries[name] = _npy_entry(partial(archive.open, member), member.file_size, name)
        metadata = entries.pop(METADATA, None)
        yield Container(entries, str(metadata.read()) if metadata else None)


def _npy_entry(open_file: Callable[[], IO[bytes]], size: int, name: str) -> Entry:
    with open_file() as file:
        is_first_version = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
        claimed, present = math.prod(shape) * dtype.itemsize, size - file.tell()
    if claimed > present and not dtype.hasobject:  # NumPy would allocate before it found out
        raise ValueError(f"tensor {name!r} claims {claimed} bytes, but only {present} are there")

    def read() -> Array:
        if dtype.kind in "OV":
            raise ValueError(f"tensor {name!r} has dtype {dtype}, which quant cannot represent")
        with open_file() as file:
            return npy.read_array(file, allow_pickle=False)

    return Entry(shape, dtype.name, read)


def write_container(path: Path, arrays: dict[str, Array], metadata: str) -> None:
    is_npz = suffix_of(path, SUFFIXES[:2]) == ".npz"
    for name, array in arrays.items():
        if name in (METADATA, "__metadata__") or "\0" in name:
            raise ValueError(f"{name!r} cannot be a tensor's name")
        storable = array.dtype.name in SAFETENSORS_DTYPES.values()
        if not (array.dtype.kind in "biufc" if is_npz else storable):
            raise TypeError(f"tensor {name!r} is {array.dtype}, which {path.suffix} cannot store")
    with replacing(path) as draft:
        (_write_npz if is_npz else _write_safetensors)(draft, arrays, metadata)


def _write_npz(path: Path, arrays: dict[str, Array], metadata: str) -> None:
    # np.savez takes names as keywords, so it could not store a tensor called "file".
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in {**arrays, METADATA: np.array(metadata)}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, array, allow_pickle=False)


def _write_safetensors(path: Path, arrays: dict[str, Array], metadata: str) -> None:
    safetensors = require("safetensors", "safetensors")
    save_file = require("safetensors.numpy", "safetensors").save_file
    try:
        # The library ignores strides, and would scramble a view.
        save_file(
            {name: dense(array) for name, array in arrays.items()}, path, {METADATA: metadata}
        )
    except safetensors.SafetensorError as error:
        raise OSError(f"cannot write {path.name}: {error}") from error
