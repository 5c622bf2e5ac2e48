"""What every format holds: named arrays, not read until they are needed, and metadata."""

import hashlib
import math
import struct
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from tokenize import TokenError

import numpy as np

from quant.api.aliases import Array
from quant.core.dtypes import as_dtype
from quant.core.pieces import piece_keys
from quant.core.text import printable
from quant.io.disk import DiskFile, Scratch

DESCRIPTION = "__quant__"  # the metadata key that says which arrays are QTensors
PIECE_BYTES = 1 << 22
Bytes = bytes | memoryview
# What zipfile and NumPy raise on damaged bytes.
DAMAGE = (
    ValueError, OSError, EOFError, RuntimeError, SyntaxError, TokenError, zipfile.BadZipFile,
    zlib.error, struct.error, OverflowError,
)  # fmt: skip


class UnreadableError(ValueError):
    """Names the file already."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns whatever is wrong with a file into a ValueError that names it."""
    try:
        yield
    except UnreadableError:
        raise
    except DAMAGE as error:
        problem = f"cannot read {path} as {path.suffix.lower()}: {error}"
        raise UnreadableError(printable(problem)) from error


@dataclass(frozen=True, eq=False)
class Entry(ABC):
    """An array in a file or bound for one. `dtype` is NumPy's name, or else the format's."""

    shape: tuple[int, ...]
    dtype: str
    nbytes: int

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @abstractmethod
    def read(self) -> Array:
        """An array of its own."""

    def view(self) -> Array:
        """An array to look at, which is mapped from a file where that is possible."""
        return self.read()

    @property
    def is_free_to_view(self) -> bool:
        return False

    def pieces(self) -> Iterator[Bytes]:
        """The values' bytes, little-endian and in C order, a few megabytes at a time."""
        array = self.view()
        for key in piece_keys(array.shape) if array.size else ():
            yield bytes_of(array[key])

    def fingerprint(self) -> tuple[str, tuple[int, ...], bytes]:
        """Equal for entries that hold the same."""
        digest = hashlib.sha256()
        for piece in self.pieces():
            digest.update(piece)
        return self.dtype, self.shape, digest.digest()


def bytes_of(array: Array) -> memoryview:
    dtype = array.dtype.newbyteorder("<")
    return np.ascontiguousarray(array, dtype).reshape(-1).view(np.uint8).data


@dataclass(frozen=True, eq=False)
class InMemory(Entry):
    array: Array

    @classmethod
    def of(cls, array: Array) -> "InMemory":
        return cls(array.shape, array.dtype.name, array.nbytes, array)

    def read(self) -> Array:
        return self.array

    @property
    def is_free_to_view(self) -> bool:
        return True


@dataclass(frozen=True, eq=False)
class Mapped(Entry):
    """An array whose bytes lie side by side in a file."""

    name: str
    file: DiskFile | Scratch
    start: int

    def read(self) -> Array:
        return self.view().copy("K")

    @property
    def is_free_to_view(self) -> bool:
        return True


@dataclass(frozen=True, eq=False)
class Span(Mapped):
    """One that is little-endian and in C order."""

    @classmethod
    def of(cls, entry: Entry, scratch: Scratch) -> "Span":
        start = scratch.append(entry.pieces())
        return cls(entry.shape, entry.dtype, entry.nbytes, "", scratch, start)

    def view(self) -> Array:
        with reading(self.file.path):
            if self.dtype.isupper():  # the format's name for it
                raise unsupported(self.name, self.dtype)
            dtype = as_dtype(self.dtype).newbyteorder("<")
            return np.frombuffer(self.file.view(self.start, self.nbytes), dtype).reshape(self.shape)

    def pieces(self) -> Iterator[Bytes]:
        with reading(self.file.path):
            for offset in range(0, self.nbytes, PIECE_BYTES):
                yield self.file.view(self.start + offset, min(PIECE_BYTES, self.nbytes - offset))


@dataclass(frozen=True, eq=False)
class Streamed(Entry):
    """An array that is made a piece at a time, whenever it is needed."""

    make: Callable[[], Iterator[Bytes]]

    @classmethod
    def of(
        cls, shape: tuple[int, ...], dtype: str, make: Callable[[], Iterator[Bytes]]
    ) -> "Streamed":
        return cls(shape, dtype, math.prod(shape) * as_dtype(dtype).itemsize, make)

    def read(self) -> Array:
        content, end = np.empty(self.nbytes, np.uint8), 0
        for piece in self.pieces():
            start, end = end, end + len(piece)
            content[start:end] = np.frombuffer(piece, np.uint8)
        return content.view(as_dtype(self.dtype).newbyteorder("<")).reshape(self.shape)

    def pieces(self) -> Iterator[Bytes]:
        return self.make() if self.nbytes else iter(())


@dataclass(frozen=True, eq=False)
class Unreadable(Entry):
    """Stands for an array that is damaged or missing, so that the others can be read."""

    problem: str

    @classmethod
    def because(cls, problem: object) -> "Unreadable":
        return cls((), "unreadable", 0, str(problem))

    def read(self) -> Array:
        raise ValueError(self.problem)


@dataclass(frozen=True)
class Container:
    """A file's contents. Only a .npz has a comment, and attachments: members that are no arrays."""

    entries: dict[str, Entry] = field(default_factory=dict)
    metadata: dict[str, str] = field(default_factory=dict)
    attachments: dict[str, Entry] = field(default_factory=dict)
    comment: bytes = b""


def relabelled(entry: Entry, dtype: str) -> Entry:
    """The same bytes, as another dtype of that size."""
    if entry.dtype == dtype:
        return entry
    if isinstance(entry, Span):
        return replace(entry, dtype=dtype)
    return Streamed(entry.shape, dtype, entry.nbytes, entry.pieces)


def unsupported(name: str, dtype: object) -> ValueError:
    return ValueError(f"tensor {name!r} has dtype {dtype}, which quant cannot represent")
