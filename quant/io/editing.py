"""Changing some tensors of a file, while everything else passes through as bytes."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeVar

import numpy as np

from quant.api.aliases import Tensor
from quant.api.join import QTensor
from quant.io.containers import format_of, write_container
from quant.io.conventions import (
    DESCRIBED,
    NAMED,
    ZERO_POINT,
    Convention,
    Stored,
    Tensors,
    unread_parameters,
)
from quant.io.entries import DESCRIPTION, Container, Entry
from quant.io.files import TensorFile, open_tensors
from quant.io.replace import replacing
from quant.platform.files import identity

Item = TypeVar("Item")


@contextmanager
def editing(path: Path) -> Iterator["Edit"]:
    """The file's contents, or none if it is new, which are written when the block succeeds."""
    with replacing(path, is_edit=True) as draft, ExitStack() as open_files:
        edit = Edit(path, open_files)
        yield edit
        write_container(draft, edit.contents())


class Edit:
    """What a file is going to hold. Tensors from other files are read only as it is written."""

    def __init__(self, path: Path, open_files: ExitStack) -> None:
        self.path = path
        self.tensors: Tensors = {}
        self.absorbed: set[str] = set()  # the names that other files brought
        self._open_files = open_files
        self._is_bare = path.suffix.lower() == ".npy"  # one array, which is always replaced
        self._metadata: dict[str, str] = {}
        self._attachments: dict[str, Entry] = {}
        self._old: TensorFile | None = None
        self._passes_on_named = self._has_zero_points = False
        self._conventions: set[Convention] = set()
        if not self._is_bare and path.exists() and path.stat().st_size:  # mktemp's is empty
            self._old = open_files.enter_context(open_tensors(path))
            self._take(self._old, ())

    def is_same_file(self, path: Path) -> bool:
        return self._old is not None and identity(self.path) == identity(path)

    def absorb(self, files: Mapping[Path, Collection[str]]) -> None:
        """Take the metadata and tensors of `files`, less the names given for each."""
        for path in filter(self.is_same_file, files):
            for name in files[path]:
                self.tensors.pop(name, None)
        for path, left_out in files.items():
            if self.is_same_file(path) or path.suffix.lower() == ".npy":
                continue
            with ExitStack() as stack:
                file = stack.enter_context(open_tensors(path))
                self.absorbed.update(name for name in file.tensors if name not in left_out)
                # A process may have few files open, so keep only those that are needed.
                if self._take(file, left_out):
                    self._open_files.push(stack.pop_all())
        if self._is_bare and (self.tensors or self._attachments):
            raise ValueError(f"{self.path} holds one array only; write .safetensors or .npz")

    def put(self, name: str, tensor: Tensor) -> None:
        """Add a tensor, or replace one together with its parameters."""
        stored = Stored.of(tensor)
        if self._is_named():
            for stale in unread_parameters(name, self.tensors):
                raise ValueError(
                    f"replacing {name!r} would leave {stale!r} behind; choose another name"
                )
            is_symmetric = isinstance(tensor, QTensor) and not np.any(tensor.zero_point)
            if is_symmetric and not self._has_zero_points:
                del stored.parts[ZERO_POINT]
        self.tensors[name] = stored

    def contents(self) -> Container:
        is_named = self._is_named()
        stored = (NAMED if is_named else DESCRIBED).store(self.tensors)
        old = self._old.container if self._old else Container()
        metadata = {**self._metadata, **stored.metadata}
        if not is_named or metadata != old.metadata:
            metadata = {**format_of(self.path).required_metadata, **metadata}
        return Container(stored.entries, metadata, self._attachments, old.comment)

    def _is_named(self) -> bool:
        """An old file keeps its convention. A new one is ours unless it continues another's."""
        if self._old is not None:
            return self._old.convention is NAMED
        return self._passes_on_named or self._conventions == {NAMED}

    def _take(self, file: TensorFile, left_out: Collection[str]) -> bool:
        """Whether the file had entries that were not here yet."""
        before = len(self.tensors) + len(self._attachments)
        tensors = {name: item for name, item in file.tensors.items() if name not in left_out}
        metadata = dict(file.container.metadata)
        metadata.pop(DESCRIPTION, None)
        if "format" in format_of(file.path).required_metadata and (
            "format" in self._metadata or format_of(file.path) is not format_of(self.path)
        ):
            metadata.pop("format", None)  # it says who wrote that file
        _merge(self.tensors, tensors, _fingerprint, f"tensor in {file.path}")
        _merge(self._metadata, metadata, str, f"metadata in {file.path}")
        attachments = file.container.attachments
        _merge(self._attachments, attachments, Entry.fingerprint, f"member of {file.path}")
        self._conventions.add(file.convention)
        self._passes_on_named |= file.convention is NAMED and any(
            item.axes for item in tensors.values()
        )
        self._has_zero_points |= any(ZERO_POINT in item.parts for item in file.tensors.values())
        return len(self.tensors) + len(self._attachments) > before


def _merge(
    held: dict[str, Item], more: Mapping[str, Item], value: Callable[[Item], object], what: str
) -> None:
    for name, item in more.items():
        if name in held and value(held[name]) != value(item):
            raise ValueError(
                f"the {what} called {name!r} differs from another file's, and the output has "
                "room for only one"
            )
        held.setdefault(name, item)


def _fingerprint(stored: Stored) -> object:
    parts = {
        suffix: entry.fingerprint()
        for suffix, entry in stored.parts.items()
        if suffix != ZERO_POINT or entry.read().any()  # zeros may be left out
    }
    return parts, stored.axes, stored.layout
