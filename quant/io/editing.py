"""Changing some tensors of a file, while everything else passes through as bytes."""

import operator
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from quant.core.dtypes import ML_DTYPES
from quant.io import conventions, described
from quant.io.config import Config
from quant.io.containers import format_of, write_container
from quant.io.described import DESCRIBED
from quant.io.disk import Scratch
from quant.io.entries import DESCRIPTION, Container, Entry, Span
from quant.io.files import OpenFiles, TensorFile
from quant.io.readback import readable_form
from quant.io.replace import replacing
from quant.io.sidecars import unread_parameters
from quant.io.stored import DATA, ZERO_POINT, Lazy, Stored, Style, Tensors, ungroup
from quant.platform.files import identity

Item = TypeVar("Item")
HELD_BYTES = 1 << 25  # of new parameters; the rest wait on the disk


@contextmanager
def editing(path: Path) -> Iterator["Edit"]:
    """The file's contents, or none if it is new. The block ends with the edit's `write`."""
    with (
        replacing(path, is_edit=True) as draft,
        closing(OpenFiles()) as files,
        closing(Scratch(draft.parent)) as scratch,
    ):
        yield Edit(path, draft, files, scratch)


class Edit:
    """What a file is going to hold. Values are read or made only as it is written."""

    def __init__(self, path: Path, draft: Path, files: OpenFiles, scratch: Scratch) -> None:
        self.path = path
        self.files = files  # closed before the new file takes its place, as Windows demands
        self.tensors: Tensors = {}
        self.absorbed: set[str] = set()  # the names that other files brought
        self._draft, self._scratch, self._held = draft, scratch, 0
        self._format, self._config = format_of(path), Config(path.parent)
        self._is_bare = path.suffix.lower() == ".npy"  # one array, which is always replaced
        self._metadata: dict[str, str] = {}
        self._attachments: dict[str, Entry] = {}
        self._old: TensorFile | None = None
        self._is_ours, self._is_settled, self._has_zero_points = True, False, False
        if not self._is_bare and path.exists() and path.stat().st_size:  # mktemp's is empty
            self._old = files.open(path)
            self._is_ours, self._is_settled = self._old.is_ours, True
            self._take(self._old, ())

    def is_same_file(self, file: TensorFile) -> bool:
        return self._old is not None and identity(self.path) == identity(file.path)

    def follow(self, joined: Mapping[TensorFile, Collection[str]], is_fusing: bool) -> None:
        """An old file keeps its convention. A new one is ours unless it continues another's.

        `joined` has the names that are read from each file. Fusing takes everything else.
        """
        if self._old is None and not self._is_bare:
            self._choose_convention(joined, is_fusing)
        if not is_fusing:
            return
        for file in filter(self.is_same_file, joined):
            for name in joined[file]:
                self.tensors.pop(name, None)
        for file, left_out in joined.items():
            if not (self.is_same_file(file) or file.is_one_array):
                self.absorbed.update(name for name in file.tensors if name not in left_out)
                self._take(file, left_out)
        if self._is_bare and (self.tensors or self._attachments):
            raise ValueError(f"{self.path} holds one array only; write .safetensors or .npz")

    def put(self, name: str, tensor: Lazy, origins: Sequence[Stored] = ()) -> None:
        """Add a tensor that was made from `origins`, or replace one with its parameters."""
        if self._is_bare:
            self.tensors[name] = Stored({DATA: tensor.data})
            return
        for stale in () if self._is_ours else unread_parameters(name, self.tensors):
            raise ValueError(
                f"replacing {name!r} would leave {stale!r} behind; choose another name"
            )
        self.tensors[name] = self._stored(name, tensor, origins)

    def contents(self) -> Container:
        for name, stored in self.tensors.items():
            if self._needs_conversion(stored):
                self.tensors[name] = self._stored(name, stored.open(name), ())
        is_ours = self._is_ours and not self._is_bare
        container = described.store(self.tensors) if is_ours else self._named_container()
        old = self._old.containers[0] if self._old else None
        metadata = {**self._metadata, **container.metadata}
        if is_ours or old is None or metadata != old.metadata:
            metadata = {**self._format.required_metadata, **metadata}
        return Container(
            container.entries, metadata, self._attachments, old.comment if old else b""
        )

    def write(self, contents: Container, on_write: Callable[[int], None]) -> None:
        write_container(self._draft, contents, on_write)

    def _choose_convention(
        self, joined: Mapping[TensorFile, Collection[str]], is_fusing: bool
    ) -> None:
        theirs = [file for file in joined if not (file.is_ours or file.is_one_array)]
        quantized = [
            (name in joined[file])
            for file in theirs
            for name, stored in file.tensors.items()
            if stored.convention
        ]
        passes_on, is_joined = is_fusing and not all(quantized), any(quantized)
        is_checkpoint = any(is_fusing or file.path.suffix.lower() != ".npz" for file in theirs)
        is_theirs = (is_joined or is_checkpoint) and not any(file.is_ours for file in joined)
        self._is_ours = not (passes_on or is_theirs)
        self._is_settled = passes_on or (is_joined and self.path.suffix.lower() != ".npz")

    def _needs_conversion(self, stored: Stored) -> bool:
        if not self._is_ours or self._is_bare:
            return stored.convention is DESCRIBED
        if stored.convention not in (None, DESCRIBED):
            return True
        data = stored.parts.get(DATA)
        return (
            data is not None and data.dtype in ML_DTYPES and data.dtype not in self._format.dtypes
        )

    def _stored(self, name: str, tensor: Lazy, origins: Sequence[Stored]) -> Stored:
        models = [origin for origin in origins if origin.convention not in (None, DESCRIBED)]
        style = Style(self._format.dtypes, models, self._has_zero_points)
        if not self._is_ours:
            try:
                return self._set_aside(readable_form(name, tensor, style, self._config))
            except ValueError as error:
                if self._is_settled:
                    raise ValueError(
                        f"{self.path} follows a convention that is not quant's and cannot hold "
                        f"{name!r}: {error}. Write to a file that quant.save made"
                    ) from error
                self._is_ours = True
        return self._set_aside(DESCRIBED.write(tensor, style))

    def _set_aside(self, stored: Stored) -> Stored:
        parts = dict(stored.parts)
        for suffix, entry in parts.items():
            if entry.nbytes and suffix not in (DATA, conventions.WORDS):
                self._held += entry.nbytes
                if self._held > HELD_BYTES:
                    parts[suffix] = Span.of(entry, self._scratch)
        return replace(stored, parts=parts)

    def _named_container(self) -> Container:
        entries = ungroup(self.tensors)
        found = conventions.find(entries, self._config)
        for name in sorted(self.tensors.keys() | found.keys(), key=lambda name: (len(name), name)):
            meant, read = (
                {name + suffix for suffix in tensors[name].parts} if name in tensors else set()
                for tensors in (self.tensors, found)
            )
            if meant != read:
                cause = min(meant ^ read)
                raise ValueError(
                    f"{name!r} would be misread because of {cause!r}; choose another name"
                )
        return Container(entries)

    def _take(self, file: TensorFile, left_out: Collection[str]) -> None:
        tensors = {name: item for name, item in file.tensors.items() if name not in left_out}
        _merge(self.tensors, tensors, _are_alike, f"tensor in {file.path}")
        is_safetensors = file.path.suffix.lower() != ".npz"
        for container in file.containers:
            metadata = dict(container.metadata)
            metadata.pop(DESCRIPTION, None)
            keeps_format = "format" in self._format.required_metadata
            if is_safetensors and ("format" in self._metadata or not keeps_format):
                metadata.pop("format", None)  # it says who wrote that file
            _merge(self._metadata, metadata, operator.eq, f"metadata in {file.path}")
            _merge(self._attachments, container.attachments, _are_equal, f"member of {file.path}")
        self._has_zero_points |= any(ZERO_POINT in item.parts for item in file.tensors.values())


def _merge(
    held: dict[str, Item], more: Mapping[str, Item], agree: Callable[[Item, Item], bool], what: str
) -> None:
    for name, item in more.items():
        if name in held and not agree(held[name], item):
            raise ValueError(
                f"the {what} called {name!r} differs from another file's, and the output has "
                "room for only one"
            )
        held.setdefault(name, item)


def _are_equal(a: Entry, b: Entry) -> bool:
    return a.fingerprint() == b.fingerprint()


def _are_alike(a: Stored, b: Stored) -> bool:
    """By their meaning, since conventions differ, or by their bytes if that is unknown."""
    try:
        first, second = a.open(""), b.open("")
    except ValueError:
        return a.parts.keys() == b.parts.keys() and all(
            _are_equal(entry, b.parts[suffix]) for suffix, entry in a.parts.items()
        )
    return first[1:] == second[1:] and _are_equal(first.data, second.data)
