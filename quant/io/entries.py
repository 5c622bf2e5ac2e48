"""What every format holds: named arrays, not read until they are needed, and metadata."""

import hashlib
import math
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tokenize import TokenError

import numpy as np

from quant.api.aliases import Array
from quant.core.pieces import piece_keys
from quant.core.text import printable

DESCRIPTION = "__quant__"  # the metadata key that says which arrays are QTensors
PIECE_BYTES = 1 << 22
# What zipfile and NumPy raise on damaged bytes.
DAMAGE = (
    ValueError, OSError, EOFError, RuntimeError, SyntaxError, TokenError, zipfile.BadZipFile,
    zlib.error,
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
    def read(self) -> Array: ...

    def pieces(self) -> Iterator[bytes | memoryview]:
        """The values' bytes, little-endian and in C order, a few megabytes at a time."""
        array = self.read()
        dtype = array.dtype.newbyteorder("<")
        for key in piece_keys(array.shape):
            yield np.ascontiguousarray(array[key], dtype).reshape(-1).view(np.uint8).data

    def fingerprint(self) -> tuple[str, tuple[int, ...], bytes]:
        """Equal for entries that hold the same."""
        digest = hashlib.sha256()
        for piece in self.pieces():
            digest.update(piece)
        return self.dtype, self.shape, digest.digest()


@dataclass(frozen=True, eq=False)
class InMemory(Entry):
    array: Array

    @classmethod
    def of(cls, array: Array) -> "InMemory":
        return cls(array.shape, array.dtype.name, array.nbytes, array)

    def read(self) -> Array:
        return self.array


@dataclass(frozen=True)
class Container:
    """A file's contents. Only a .npz has a comment, and attachments: members that are no arrays."""

    entries: dict[str, Entry] = field(default_factory=dict)
    metadata: dict[str, str] = field(default_factory=dict)
    attachments: dict[str, Entry] = field(default_factory=dict)
    comment: bytes = b""


def unsupported(name: str, dtype: object) -> ValueError:
    return ValueError(f"tensor {name!r} has dtype {dtype}, which quant cannot represent")
