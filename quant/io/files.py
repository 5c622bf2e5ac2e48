"""QTensors and arrays in files."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from quant.api.aliases import Tensor
from quant.core.backends import refuse_device
from quant.core.spec import TensorSpec
from quant.core.tensor import as_tensor, data_of
from quant.io.containers import format_of, open_container, suffix_of, write_container
from quant.io.conventions import DESCRIBED, Stored, convention_of
from quant.io.entries import DESCRIPTION, Container, reading
from quant.io.replace import replacing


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
    container = DESCRIBED.store({name: _on_host(name, value) for name, value in tensors.items()})
    metadata = {**format_of(path).required_metadata, **metadata, **container.metadata}
    with replacing(path) as draft:
        write_container(draft, replace(container, metadata=metadata))


def _on_host(name: str, value: Any) -> Stored:
    tensor = as_tensor(value)
    refuse_device(data_of(tensor), f"tensor {name!r}")
    return Stored.of(tensor)


def load(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The tensors in a .safetensors or .npz file: QTensors where there are scales, else arrays."""
    with open_tensors(Path(path)) as file:
        return {name: file.read(name) for name in file.tensors}


@contextmanager
def open_tensors(path: Path) -> Iterator["TensorFile"]:
    with open_container(path) as container:
        yield TensorFile(path, container)


class TensorFile:
    """Reads a file's tensors one at a time."""

    def __init__(self, path: Path, container: Container) -> None:
        self.path = path
        self.container = container
        self.convention = convention_of(container)
        with reading(path):
            self.tensors = self.convention.find(container)

    def read(self, name: str) -> Tensor:
        with reading(self.path):
            return self.tensors[name].read(name)

    def quantized_spec(self, name: str) -> TensorSpec | None:
        with reading(self.path):
            return self.tensors[name].spec(name)
