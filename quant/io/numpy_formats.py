""".npy and .npz files, through NumPy and zipfile."""

import copy
import json
import math
import os
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import IO, BinaryIO

import numpy as np
from numpy.lib import format as npy

from quant.api.aliases import Array
from quant.io.entries import DESCRIPTION, PIECE_BYTES, Container, Entry, reading, unsupported

METADATA = "__quant_metadata__"
# A header cannot name the types of ml_dtypes, though some of them count as floats.
DTYPES = {np.dtype(code).name for code in "?" + np.typecodes["AllInteger"] + "efdgFDG"}
OPAQUE = ("object", "void")
Opener = Callable[[], AbstractContextManager[IO[bytes]]]


@dataclass(frozen=True, eq=False)
class Member(Entry):
    """A member of an open .npz file, or a whole .npy file."""

    path: Path
    info: zipfile.ZipInfo
    open: Opener

    def read(self) -> Array:
        with reading(self.path), self.open() as file:
            if self.dtype.startswith(OPAQUE):
                raise unsupported(self.info.filename.removesuffix(".npy"), self.dtype)
            file.seek(0)
            return npy.read_array(file, allow_pickle=False)

    def pieces(self) -> Iterator[bytes | memoryview]:
        return self.stored_bytes() if self.dtype.startswith(OPAQUE) else super().pieces()

    def stored_bytes(self) -> Iterator[bytes]:
        """All of it, with its header."""
        with reading(self.path), self.open() as file:
            file.seek(0)
            yield from iter(partial(file.read, PIECE_BYTES), b"")


def read_npy(file: BinaryIO) -> Container:
    path = Path(file.name)
    info = zipfile.ZipInfo(f"{path.stem}.npy")
    info.file_size = os.fstat(file.fileno()).st_size
    return Container({path.stem: _array(path, info, lambda: nullcontext(file))})


def read_npz(file: BinaryIO) -> Container:
    path, archive = Path(file.name), zipfile.ZipFile(file)
    entries: dict[str, Entry] = {}
    attachments: dict[str, Entry] = {}
    for info in archive.infolist():
        opener = partial(archive.open, info)
        if _is_array(info.filename, opener):
            entries[info.filename.removesuffix(".npy")] = _array(path, info, opener)
        else:
            attachments[info.filename] = Member((), "void", info.file_size, path, info, opener)
    metadata = json.loads(str(entries.pop(METADATA).read())) if METADATA in entries else {}
    if not isinstance(metadata, dict):
        raise ValueError(f"its {METADATA} is damaged")
    if DESCRIPTION in entries:
        metadata[DESCRIPTION] = str(entries.pop(DESCRIPTION).read())
    return Container(entries, metadata, attachments, archive.comment)


def _is_array(filename: str, opener: Opener) -> bool:
    if filename.endswith(".npy"):
        return not filename.startswith("__MACOSX/")  # where the Finder zips each file's attributes
    with opener() as file:
        return file.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX


def _array(path: Path, info: zipfile.ZipInfo, opener: Opener) -> Member:
    with opener() as file:
        is_first_version = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
        claimed, present = math.prod(shape) * dtype.itemsize, info.file_size - file.tell()
    if claimed > present and not dtype.hasobject:  # NumPy would allocate before it found out
        raise ValueError(f"{info.filename!r} claims {claimed} bytes, but only {present} are there")
    return Member(shape, dtype.name, claimed, path, info, opener)


def write_npy(file: BinaryIO, container: Container) -> None:
    (entry,) = container.entries.values()
    # Given a real file, NumPy writes through C's stdio and misses a failure of the last flush.
    npy.write_array(SimpleNamespace(write=file.write), entry.read(), allow_pickle=False)


def write_npz(file: BinaryIO, container: Container) -> None:
    metadata = dict(container.metadata)
    texts = {DESCRIPTION: metadata.pop(DESCRIPTION)} if DESCRIPTION in metadata else {}
    if metadata:
        texts[METADATA] = json.dumps(metadata)
    with zipfile.ZipFile(file, "w") as archive:
        archive.comment = container.comment
        for name, entry in [*container.entries.items(), *container.attachments.items()]:
            if isinstance(entry, Member):
                info = copy.copy(entry.info)  # with its compression
                info.extra = b""  # it held offsets into the old file
                with archive.open(info, "w") as member:
                    member.writelines(entry.stored_bytes())
            else:
                _add_array(archive, name, entry.read())
        for name, text in texts.items():
            _add_array(archive, name, np.array(text))


def _add_array(archive: zipfile.ZipFile, name: str, array: Array) -> None:
    # np.savez takes names as keywords, so it could not store a tensor called "file".
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
        npy.write_array(member, array, allow_pickle=False)
