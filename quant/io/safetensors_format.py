""".safetensors files. The library checks each header, read or written; the bytes move here.

Its reader panics when memory runs out. Its writer needs every tensor in memory at once, and has
no names for the 6-bit dtypes that its reader accepts.
"""

import json
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from quant.api.aliases import Array
from quant.io.entries import PIECE_BYTES, Container, Entry, reading, unsupported
from quant.platform.extras import require

METADATA = "__metadata__"
HEADER_LENGTH = struct.Struct("<Q")
DTYPES = {
    **{f"{letter}{bits}": f"{name}{bits}" for bits in (8, 16, 32, 64)
       for letter, name in [("I", "int"), ("U", "uint")]},
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "BF16": "bfloat16", "BOOL": "bool", "C64": "complex64",
}  # fmt: skip
CODES = {name: code for code, name in DTYPES.items()}


@dataclass(frozen=True, eq=False)
class Span(Entry):
    """A tensor's bytes in an open file."""

    name: str
    file: BinaryIO
    start: int

    def read(self) -> Array:
        with reading(Path(self.file.name)):
            if self.dtype not in CODES:
                raise unsupported(self.name, self.dtype)
            if self.dtype == "bfloat16":
                require("ml_dtypes", "safetensors")  # gives NumPy the dtype
            array = np.empty(self.shape, np.dtype(self.dtype).newbyteorder("<"))
            self._fill(array.reshape(-1).view(np.uint8), 0)
            return array

    def pieces(self) -> Iterator[memoryview]:
        with reading(Path(self.file.name)):
            for offset in range(0, self.nbytes, PIECE_BYTES):
                piece = np.empty(min(PIECE_BYTES, self.nbytes - offset), np.uint8)
                self._fill(piece, offset)
                yield piece.data

    def _fill(self, buffer: Array, offset: int) -> None:
        self.file.seek(self.start + offset)
        if self.file.readinto(buffer) != buffer.size:  # type: ignore[attr-defined]
            raise ValueError(f"tensor {self.name!r} is cut short")


def read(file: BinaryIO) -> Container:
    safetensors = require("safetensors", "safetensors")
    try:
        with safetensors.safe_open(file.name, "np") as checked:
            names = checked.keys()
    except safetensors.SafetensorError as error:
        raise ValueError(error) from error
    (length,) = HEADER_LENGTH.unpack(file.read(HEADER_LENGTH.size))
    header = json.loads(file.read(length))
    entries: dict[str, Entry] = {}
    for name in names:
        code, shape = header[name]["dtype"], tuple(header[name]["shape"])
        start, end = (HEADER_LENGTH.size + length + at for at in header[name]["data_offsets"])
        entries[name] = Span(shape, DTYPES.get(code, code), end - start, name, file, start)
    return Container(entries, header.get(METADATA) or {})


def write(file: BinaryIO, container: Container) -> None:
    # The widest elements come first, so that each tensor is aligned when the file is mapped.
    entries = sorted(container.entries.items(), key=lambda item: -_element_bytes(item[1]))
    header: dict[str, Any] = {METADATA: container.metadata} if container.metadata else {}
    end = 0
    for name, entry in entries:
        start, end = end, end + entry.nbytes
        code = CODES.get(entry.dtype, entry.dtype)
        header[name] = {"dtype": code, "shape": entry.shape, "data_offsets": [start, end]}
    text = json.dumps(header, ensure_ascii=False, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    file.write(HEADER_LENGTH.pack(len(text)) + text)
    for _, entry in entries:
        file.writelines(entry.pieces())


def _element_bytes(entry: Entry) -> int:
    return entry.nbytes // entry.size if entry.size else 8
