"""QTensors and arrays in files."""

import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from quant.core.backends import refuse_device
from quant.core.tensor import as_tensor, data_of
from quant.io import conventions, described, raw
from quant.io.config import Config
from quant.io.containers import SUFFIXES, format_of, read_container, suffix_of, write_container
from quant.io.disk import DiskFile
from quant.io.entries import DESCRIPTION, Container, reading
from quant.io.index import is_index, read_shards
from quant.io.replace import replacing
from quant.io.stored import Lazy, Style, Tensors
from quant.platform.files import identity


def save(
    path: str | os.PathLike[str],
    tensors: Mapping[str, Any],
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Write QTensors and arrays to a .safetensors or .npz file, replacing it only when complete."""
    path = Path(path)
    suffix_of(path, (".safetensors", ".npz"))
    if not isinstance(tensors, Mapping) or not all(isinstance(name, str) for name in tensors):
        raise TypeError("tensors must be a mapping from names to tensors, such as {'w': tensor}")
    metadata = {} if metadata is None else metadata
    if not isinstance(metadata, Mapping) or not all(
        isinstance(text, str) for item in metadata.items() for text in item
    ):
        raise TypeError("metadata must be a mapping from strings to strings")
    if DESCRIPTION in metadata:
        raise ValueError(f"the metadata key {DESCRIPTION!r} is quant's own; leave it out")
    write, style = described.DESCRIBED.write, Style(format_of(path).dtypes)
    container = described.store(
        {name: write(_on_host(name, value), style) for name, value in tensors.items()}
    )
    metadata = {**format_of(path).required_metadata, **metadata, **container.metadata}
    with replacing(path) as draft:
        write_container(draft, replace(container, metadata=metadata))


def _on_host(name: str, value: Any) -> Lazy:
    tensor = as_tensor(value)
    refuse_device(data_of(tensor), f"tensor {name!r}")
    return Lazy.of(tensor)


def load(
    path: str | os.PathLike[str], names: Iterable[str] | None = None, *, mmap: bool = False
) -> dict[str, Any]:
    """A file's tensors, or those in `names`: QTensors where there are scales, else arrays.

    The file is .safetensors, .npz, .npy, or a .safetensors.index.json. With `mmap`, the tensors
    that are neither packed nor in a .npz are read-only maps of it.
    """
    path = Path(path)
    if not is_index(path):
        suffix_of(path, SUFFIXES)
    with closing(OpenFiles()) as files:
        file, loaded = files.open(path), {}
        for name in file.tensors if names is None else [names] if isinstance(names, str) else names:
            tensor = file.open(name)
            with reading(path):
                loaded[name] = tensor.holding(tensor.data.view() if mmap else tensor.data.read())
        return loaded


class TensorFile:
    """The tensors of a file, or of the shards that an index names."""

    def __init__(self, path: Path, containers: list[Container]) -> None:
        self.path = path
        self.containers = containers
        self.is_ours = any(DESCRIPTION in container.metadata for container in containers)
        self.is_one_array = path.suffix.lower() in (".npy", *raw.SUFFIXES)
        entries = {name: entry for one in containers for name, entry in one.entries.items()}
        with reading(path):
            if self.is_ours:
                descriptions = [one.metadata.get(DESCRIPTION) for one in containers]
                self.tensors: Tensors = described.find(entries, descriptions)
            else:
                self.tensors = conventions.find(entries, Config(path.parent))

    def open(self, name: str) -> Lazy:
        if name not in self.tensors:
            raise self.lacks(name)
        with reading(self.path):
            return self.tensors[name].open(name)

    def lacks(self, name: str) -> ValueError:
        for owner, stored in self.tensors.items():
            if name.startswith(owner) and name[len(owner) :] in stored.parts:
                return ValueError(
                    f"{name!r} in {self.path} is only a part of {owner!r}; use that name"
                )
        return ValueError(f"{self.path} has no tensor {name!r}; it holds {self.listing()}")

    def listing(self) -> str:
        names = list(self.tensors)
        return ", ".join(names[:8]) + (", ..." if len(names) > 8 else "") or "no tensors"


class OpenFiles:
    """Opens each file once, whatever it is called."""

    def __init__(self) -> None:
        self._files: dict[object, TensorFile] = {}
        self._stack = ExitStack()

    def open(self, path: Path, raw_form: str | None = None) -> TensorFile:
        suffix = path.suffix.lower()
        key = identity(path), suffix, raw_form, suffix == ".npy" and path.stem
        if key not in self._files:
            if is_index(path):
                containers = read_shards(path, self._read)
            elif suffix in raw.SUFFIXES:
                containers = [raw.read_raw(self._disk_file(path), raw_form)]
            else:
                suffix_of(path, (*SUFFIXES, *raw.SUFFIXES))
                containers = [self._read(path)]
            self._files[key] = TensorFile(path, containers)
        return self._files[key]

    def close(self) -> None:
        self._stack.close()

    def _disk_file(self, path: Path) -> DiskFile:
        return self._stack.enter_context(closing(DiskFile(path)))

    def _read(self, path: Path) -> Container:
        return read_container(self._disk_file(path))
