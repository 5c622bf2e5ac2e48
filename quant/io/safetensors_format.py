""".safetensors files. The library checks each header, read or written; the bytes move here.

Its reader panics when memory runs out. Its writer needs every tensor in memory at once, and has
no names for the 6-bit dtypes that its reader accepts.
"""

import json
import struct
from typing import Any, BinaryIO

import numpy as np

from quant.io.disk import DiskFile
from quant.io.entries import Container, Entry, Span
from quant.platform.extras import require

METADATA = "__metadata__"
HEADER_LENGTH = struct.Struct("<Q")
LONGEST_HEADER = 100_000_000  # the library's limit
BYTES_PER_VALUE = 160  # that the library needs, at most, for each value in a header
DTYPES = {
    **{f"{letter}{bits}": f"{name}{bits}" for bits in (8, 16, 32, 64)
       for letter, name in [("I", "int"), ("U", "uint")]},
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "BF16": "bfloat16", "BOOL": "bool", "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn", "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2", "F8_E5M2FNUZ": "float8_e5m2fnuz",
}  # fmt: skip
CODES = {name: code for code, name in DTYPES.items()}


def read(file: DiskFile) -> Container:
    safetensors = require("safetensors", "safetensors")
    text = _header_text(file)
    try:
        # The library ends the process if its memory runs out, where NumPy raises.
        np.empty(4 * len(text) + BYTES_PER_VALUE * sum(map(text.count, b",:[{")), np.uint8)
    except MemoryError as error:
        raise ValueError(f"its header of {len(text):,} bytes does not fit in memory") from error
    try:
        with safetensors.safe_open(str(file.path), "np") as checked:
            names = checked.keys()
    except safetensors.SafetensorError as error:
        raise ValueError(str(error)[:500]) from error
    header = json.loads(text)
    entries: dict[str, Entry] = {}
    for name in names:
        item = header[name]
        if not (isinstance(item, dict) and isinstance(item["dtype"], str)):
            raise ValueError(f"the header's entry for {name!r} is not in the usual form")
        code, (start, end) = item["dtype"], item["data_offsets"]
        at = HEADER_LENGTH.size + len(text) + start
        entries[name] = Span(
            tuple(item["shape"]), DTYPES.get(code, code), end - start, name, file, at
        )
    return Container(entries, header.get(METADATA) or {})


def _header_text(file: DiskFile) -> bytes:
    """Nothing where the library will refuse the length."""
    if file.size < HEADER_LENGTH.size:
        return b""
    (length,) = HEADER_LENGTH.unpack(file.view(0, HEADER_LENGTH.size))
    fits = length <= min(LONGEST_HEADER, file.size)
    return bytes(file.view(HEADER_LENGTH.size, length)) if fits else b""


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
