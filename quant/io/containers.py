"""Named arrays in files, whatever the format."""

import errno
import re
from collections.abc import Callable, Collection
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from quant.core.text import printable
from quant.io import numpy_formats as numpy
from quant.io import safetensors_format as safetensors
from quant.io.disk import DiskFile, writing
from quant.io.entries import DESCRIPTION, Container, Entry, Span, Unreadable, reading


@dataclass(frozen=True)
class Format:
    read: Callable[[DiskFile], Container]
    write: Callable[[BinaryIO, Container], None]
    own_entry: type[Entry]  # passes through as bytes, whatever its name and dtype
    dtypes: Collection[str]
    required_metadata: dict[str, str]


FORMATS = {
    # Hugging Face's loaders refuse metadata that has no format.
    ".safetensors": Format(
        safetensors.read, safetensors.write, Span, safetensors.CODES, {"format": "pt"}
    ),
    ".npz": Format(numpy.read_npz, numpy.write_npz, numpy.Member, numpy.DTYPES, {}),
    ".npy": Format(numpy.read_npy, numpy.write_npy, numpy.Member, numpy.DTYPES, {}),
}
SUFFIXES = tuple(FORMATS)
RESERVED_NAMES = (DESCRIPTION, numpy.METADATA, safetensors.METADATA)
LONGEST_NAME = 0xFFFF - len(".npy")  # bytes, in a zip file
# Zip ends a name at a null, and surrogates stand for bytes that were not UTF-8.
NOT_TEXT = re.compile("[\0\ud800-\udfff]")


def suffix_of(path: Path, allowed: tuple[str, ...]) -> str:
    if path.suffix.lower() not in allowed:
        raise ValueError(f"{printable(str(path))}: the name must end in {' or '.join(allowed)}")
    return path.suffix.lower()


def format_of(path: Path) -> Format:
    return FORMATS[suffix_of(path, SUFFIXES)]


def read_container(file: DiskFile) -> Container:
    with reading(file.path):
        return format_of(file.path).read(file)


def write_container(
    draft: Path, container: Container, on_write: Callable[[int], None] = lambda _: None
) -> None:
    """Write a draft that `replacing` gave, and check that it opens with every entry whole."""
    _check_storable(draft, container)
    with writing(draft, on_write) as file:
        format_of(draft).write(file, container)
    try:
        with closing(DiskFile(draft)) as written:
            if _sizes(read_container(written)) != _sizes(container):
                raise ValueError("tensors are missing")
    except ValueError as error:
        problem = f"The new file does not read back ({error.__cause__ or error})"
        raise OSError(errno.EIO, problem) from error


def _sizes(container: Container) -> list[int]:
    return sorted(entry.nbytes for entry in container.entries.values())


def _check_storable(path: Path, container: Container) -> None:
    form = format_of(path)
    for name, entry in [*container.entries.items(), *container.attachments.items()]:
        if isinstance(entry, form.own_entry):
            continue
        if isinstance(entry, Unreadable):
            raise ValueError(f"{name!r} cannot be kept: {entry.problem}")
        if name in container.attachments and entry is container.attachments[name]:
            raise ValueError(f"{name!r} is not a tensor, so {path.suffix} cannot store it")
        if name in RESERVED_NAMES or NOT_TEXT.search(name) or len(name.encode()) > LONGEST_NAME:
            raise ValueError(f"{name[:200]!r} cannot be a tensor's name")
        if entry.dtype not in form.dtypes:
            raise TypeError(f"tensor {name!r} is {entry.dtype}, which {path.suffix} cannot store")
