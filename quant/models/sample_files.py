"""Reading samples from a .npy or .npz file, one at a time."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np

from quant.io.containers import suffix_of


@contextmanager
def open_samples(path: Path) -> Iterator[tuple[int, Iterator[Any]]]:
    """Their number, and the samples: arrays if the file has one array, and dicts otherwise."""
    suffix = suffix_of(path, (".npy", ".npz"))
    with ExitStack() as stack:
        with _reading(path):
            streams: dict[str, IO[bytes]] = {"": stack.enter_context(path.open("rb"))}
            if suffix == ".npz":
                archive = stack.enter_context(zipfile.ZipFile(streams.pop("")))
                for name in archive.namelist():
                    streams[name.removesuffix(".npy")] = stack.enter_context(archive.open(name))
            arrays = {name: Rows(stream) for name, stream in streams.items()}
            counts = {name: rows.shape[0] for name, rows in arrays.items()}
            if len(set(counts.values())) != 1:
                raise ValueError(f"its arrays must hold equally many samples, but hold {counts}")
        count = max(counts.values())
        yield count, _samples(arrays, count, path)


class Rows:
    def __init__(self, stream: IO[bytes]) -> None:
        npy: Any = np.lib.format
        is_old = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0
        self.stream = stream
        self.shape, is_fortran, self.dtype = read_header(stream)
        if not self.shape or self.dtype.hasobject:
            raise ValueError("it must hold numbers, along a first axis that counts the samples")
        # In Fortran order every sample is spread over the whole array.
        self.whole = iter(self.read(self.shape[::-1]).T) if is_fortran else None

    def next(self) -> Any:
        return next(self.whole) if self.whole else self.read(self.shape[1:])

    def read(self, shape: tuple[int, ...]) -> Any:
        size = math.prod(shape) * self.dtype.itemsize
        if len(content := self.stream.read(size)) < size:
            raise ValueError("it is cut short")
        return np.frombuffer(content, self.dtype).reshape(shape)


def _samples(arrays: dict[str, Rows], count: int, path: Path) -> Iterator[Any]:
    for _ in range(count):
        with _reading(path):
            sample = {name: rows.next() for name, rows in arrays.items()}
        yield sample if len(sample) > 1 else sample.popitem()[1]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (
        ValueError,
        EOFError,
        RuntimeError,
        TokenError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise ValueError(f"cannot read samples from {path}: {error}") from error
