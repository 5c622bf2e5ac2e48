"""QTensors in files: codes under `name`, with `name_scale` and `name_zero_point` beside them."""

import json
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from quant._params import QParams
from quant._tensor import QTensor, TensorSpec, is_on_device, wrap
from quant._types import Array, Tensor
from quant._views import as_tensor, data_of
from quant.io.containers import Container, open_container, write_container

VERSION = 1
SCALE, ZERO_POINT = "_scale", "_zero_point"
CODE_DTYPES = ("int8", "uint8", "int16", "uint16")
SCALE_DTYPES = ("bfloat16", "float16", "float32", "float64")


def save(path: str | os.PathLike[str], tensors: Mapping[str, Any]) -> None:
    """Write QTensors and arrays to a .safetensors or .npz file, replacing it only when complete."""
    if not isinstance(tensors, Mapping) or not all(isinstance(name, str) for name in tensors):
        raise TypeError("tensors must be a mapping from names to tensors, such as {'w': tensor}")
    arrays: dict[str, Array] = {}
    described = {}
    for name, value in tensors.items():
        tensor = as_tensor(value)
        arrays[name] = data_of(tensor)
        if is_on_device(arrays[name]):
            raise TypeError(f"tensor {name!r} is on a device; fetch it with quant.opencl.to_host")
        if not isinstance(tensor, QTensor):
            continue
        for taken in {name + SCALE, name + ZERO_POINT} & tensors.keys():
            raise ValueError(f"the name {taken!r} is needed for the parameters of {name!r}")
        shape = [n if axis == tensor.axis else 1 for axis, n in enumerate(tensor.shape)]
        shape = [] if tensor.axis is None else shape
        arrays[name + SCALE] = np.array(tensor.scale, np.float32).reshape(shape)
        arrays[name + ZERO_POINT] = np.array(tensor.zero_point, tensor.dtype).reshape(shape)
        described[name] = {"axis": tensor.axis, "layout": tensor.layout}
    write_container(Path(path), arrays, json.dumps({"version": VERSION, "tensors": described}))


def load(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The tensors in a .safetensors or .npz file: QTensors where there are scales, else arrays."""
    with open_tensors(Path(path)) as file:
        return {name: file.read(name) for name in file.names}


@contextmanager
def open_tensors(path: Path) -> Iterator["TensorFile"]:
    with open_container(path) as container:
        yield TensorFile(container)


class TensorFile:
    """Reads a file's tensors one at a time."""

    def __init__(self, container: Container) -> None:
        self.entries = container.entries
        if container.metadata is None:
            self.described: dict[str, Any] = {
                name: None for name in self.entries if self._has_grid(name)
            }
        else:
            self.described = _parse_metadata(container.metadata)
        for name in self.described:
            for missing in {name, name + SCALE} - self.entries.keys():
                raise ValueError(f"the metadata describes {name!r}, but {missing!r} is missing")
        parameters = {name + suffix for name in self.described for suffix in (SCALE, ZERO_POINT)}
        self.names = [name for name in self.entries if name not in parameters]

    def read(self, name: str) -> Tensor:
        spec = self.quantized_spec(name)
        data = self.entries[name].read()
        return (
            data if spec is None or spec.qparams is None else wrap(data, spec.qparams, spec.layout)
        )

    def quantized_spec(self, name: str) -> TensorSpec | None:
        """A QTensor's description, without reading its codes; None for a plain array."""
        if name not in self.described:
            return None
        codes, details = self.entries[name], self.described[name]
        scale, zero_point = self.entries[name + SCALE].read(), np.zeros((), np.int8)
        if name + ZERO_POINT in self.entries:
            zero_point = self.entries[name + ZERO_POINT].read()
        try:
            axis, layout = details or (self._channel_axis(name), None)
            if axis is not None:
                scale, zero_point = np.broadcast_arrays(scale.ravel(), zero_point.ravel())
            qparams = QParams(scale, zero_point, codes.dtype, axis)
            return TensorSpec(codes.shape, codes.dtype, qparams, layout)
        except (ValueError, TypeError) as error:
            raise ValueError(f"tensor {name!r}: {error}") from error

    def _has_grid(self, name: str) -> bool:
        """Whether, in a file without our metadata, the names and shapes make `name` a QTensor."""
        scale = self.entries.get(name + SCALE)
        return (
            scale is not None
            and self.entries[name].dtype in CODE_DTYPES
            and scale.dtype in SCALE_DTYPES
            and bool(self._possible_axes(name))
        )

    def _channel_axis(self, name: str) -> int | None:
        axis, *others = self._possible_axes(name)
        if others:
            raise ValueError(
                f"its scales fit both axis {axis} and axis {others[0]} of the shape "
                f"{self.entries[name].shape}; store them shaped to broadcast, such as (n, 1)"
            )
        return axis

    def _possible_axes(self, name: str) -> list[int | None]:
        """[None] for per-tensor parameters, and nothing for grouped or packed ones."""
        shape = self.entries[name].shape
        stored = [self.entries.get(name + suffix) for suffix in (SCALE, ZERO_POINT)]
        vectors = [entry.shape for entry in stored if entry and math.prod(entry.shape) != 1]
        if not vectors:
            return [None]
        return [
            axis
            for axis in range(len(shape))
            if all(_lies_along(vector, shape, axis) for vector in vectors)
        ]


def _lies_along(vector: tuple[int, ...], shape: tuple[int, ...], axis: int) -> bool:
    broadcasts = tuple(length if other == axis else 1 for other, length in enumerate(shape))
    return vector == (shape[axis],) or (1,) * (len(shape) - len(vector)) + vector == broadcasts


def _parse_metadata(text: str) -> dict[str, tuple[Any, Any]]:
    """Each QTensor's axis and layout."""
    try:
        metadata = json.loads(text)
        if metadata["version"] != VERSION:
            raise ValueError(
                f"its format version is {metadata['version']} and this quant reads {VERSION}; "
                "upgrade quant"
            )
        return {name: (item["axis"], item["layout"]) for name, item in metadata["tensors"].items()}
    except (KeyError, TypeError, AttributeError, json.JSONDecodeError) as error:
        raise ValueError(f"its quant metadata is damaged ({error!r})") from error
