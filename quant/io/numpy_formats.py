""".npy and .npz files, through NumPy and zipfile."""

import copy
import json
import math
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from quant.api.aliases import Array
from quant.io.disk import DiskFile
from quant.io.entries import (
    DAMAGE,
    DESCRIPTION,
    PIECE_BYTES,
    Bytes,
    Container,
    Entry,
    InMemory,
    Mapped,
    Unreadable,
    reading,
    unsupported,
)

METADATA = "__quant_metadata__"
# A header cannot name the types of ml_dtypes, though some of them count as floats.
DTYPES = {np.dtype(code).name for code in "?" + np.typecodes["AllInteger"] + "efdgFDG"}
OPAQUE = ("object", "void")
LONGEST_HEADER = 1 << 16


@dataclass(frozen=True, eq=False)
class Npy(Mapped):
    """A whole .npy file."""

    stored_dtype: np.dtype[Any]
    is_fortran: bool

    def view(self) -> Array:
        with reading(self.file.path):
            if self.dtype.startswith(OPAQUE):
                raise unsupported(self.name, self.dtype)
            array = np.frombuffer(self.file.view(self.start, self.nbytes), self.stored_dtype)
            return array.reshape(self.shape, order="F" if self.is_fortran else "C")


@dataclass(frozen=True, eq=False)
class Member(Entry):
    """A member of a .npz file."""

    path: Path
    archive: zipfile.ZipFile
    info: zipfile.ZipInfo

    def read(self) -> Array:
        with reading(self.path), self.archive.open(self.info) as file:
            if self.dtype.startswith(OPAQUE):
                raise unsupported(self.info.filename.removesuffix(".npy"), self.dtype)
            return npy.read_array(file, allow_pickle=False)

    def pieces(self) -> Iterator[Bytes]:
        return self.stored_bytes() if self.dtype.startswith(OPAQUE) else super().pieces()

    def stored_bytes(self) -> Iterator[bytes]:
        """All of it, with its header."""
        with reading(self.path), self.archive.open(self.info) as file:
            yield from iter(partial(file.read, PIECE_BYTES), b"")


def read_npy(file: DiskFile) -> Container:
    name, stream = file.path.stem, file.stream()
    shape, is_fortran, dtype, nbytes = _header(stream, file.path.name, file.size)
    entry = Npy(shape, dtype.name, nbytes, name, file, stream.tell(), dtype, is_fortran)
    return Container({name: entry})


def read_npz(file: DiskFile) -> Container:
    archive = zipfile.ZipFile(file.stream())
    entries: dict[str, Entry] = {}
    attachments: dict[str, Entry] = {}
    for info in archive.infolist():
        if _is_array(archive, info):
            entries[info.filename.removesuffix(".npy")] = _member(file.path, archive, info)
        else:
            attachments[info.filename] = Member(
                (), "void", info.file_size, file.path, archive, info
            )
    metadata = json.loads(str(entries.pop(METADATA).read())) if METADATA in entries else {}
    if not isinstance(metadata, dict):
        raise ValueError(f"its {METADATA} is damaged")
    if DESCRIPTION in entries:
        metadata[DESCRIPTION] = str(entries.pop(DESCRIPTION).read())
    return Container(entries, metadata, attachments, archive.comment)


def _is_array(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> bool:
    if info.filename.endswith(".npy"):
        return not info.filename.startswith("__MACOSX/")  # the Finder's, for a file's attributes
    with archive.open(info) as file:
        return file.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX


def _member(path: Path, archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Entry:
    try:
        with archive.open(info) as stream:
            shape, _, dtype, nbytes = _header(stream, info.filename, info.file_size)
    except DAMAGE as error:
        return Unreadable.because(f"{info.filename!r} in {path.name} is damaged: {error}")
    return Member(shape, dtype.name, nbytes, path, archive, info)


def _header(
    stream: IO[bytes], name: str, size: int
) -> tuple[tuple[int, ...], bool, np.dtype[Any], int]:
    """The shape, whether it is in Fortran's order, the dtype, and the number of bytes."""
    if npy.read_magic(stream) == (1, 0):
        read_header = npy.read_array_header_1_0
    else:
        read_header = npy.read_array_header_2_0
        # NumPy would read it all before it found it too long.
        if int.from_bytes(stream.read(4), "little") > LONGEST_HEADER:
            raise ValueError(f"the header of {name!r} is too long")
        stream.seek(npy.MAGIC_LEN)
    try:
        shape, is_fortran, dtype = read_header(stream)
    except (TypeError, IndexError) as error:
        raise ValueError(f"the header of {name!r} is damaged") from error
    if any(length < 0 or isinstance(length, bool) for length in shape):
        raise ValueError(f"{name!r} claims the shape {shape}")
    claimed, present = math.prod(shape) * dtype.itemsize, size - stream.tell()
    if claimed > present and not dtype.hasobject:  # NumPy would allocate before it found out
        raise ValueError(f"{name!r} claims {claimed} bytes, but only {present} are there")
    return shape, is_fortran, dtype, claimed


def write_npy(file: BinaryIO, container: Container) -> None:
    (entry,) = container.entries.values()
    _write_array(file, entry)


def write_npz(file: BinaryIO, container: Container) -> None:
    metadata = dict(container.metadata)
    texts = {DESCRIPTION: metadata.pop(DESCRIPTION)} if DESCRIPTION in metadata else {}
    if metadata:
        texts[METADATA] = json.dumps(metadata)
    notes = {name: InMemory.of(np.array(text)) for name, text in texts.items()}
    with zipfile.ZipFile(file, "w") as archive:
        archive.comment = container.comment
        for name, entry in [
            *container.entries.items(),
            *container.attachments.items(),
            *notes.items(),
        ]:
            if isinstance(entry, Member):
                info = copy.copy(entry.info)  # with its compression
                info.extra = b""  # it held offsets into the old file
                if name in container.entries:
                    info.filename = f"{name}.npy" if info.filename != name else name
                with archive.open(info, "w") as member:
                    member.writelines(entry.stored_bytes())
            else:
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    _write_array(member, entry)


def _write_array(file: IO[bytes], entry: Entry) -> None:
    if isinstance(entry, InMemory):  # which keeps its byte order and memory order
        # Given a real file, NumPy writes through C's stdio and misses a failure of the last flush.
        npy.write_array(SimpleNamespace(write=file.write), entry.array, allow_pickle=False)
        return
    descr = np.dtype(entry.dtype).newbyteorder("<").str
    npy.write_array_header_1_0(file, {"descr": descr, "fortran_order": False, "shape": entry.shape})
    file.writelines(entry.pieces())
