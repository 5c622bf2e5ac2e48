"""How a file's arrays make up tensors: codes under `name`, and parameters under longer names.

A convention is a pair of functions. One finds the tensors among a file's entries, and the other
gives the entries and metadata that store them. Neither reads an array.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quant.api.aliases import Tensor
from quant.api.join import QTensor, wrap
from quant.core.dtypes import CODES
from quant.core.grid import QParams
from quant.core.spec import TensorSpec
from quant.core.tensor import data_of
from quant.io.entries import DESCRIPTION, Container, Entry, InMemory

VERSION = 1
DATA, SCALE, ZERO_POINT = "", "_scale", "_zero_point"
SCALE_DTYPES = ("bfloat16", "float16", "float32", "float64")


@dataclass(frozen=True)
class Stored:
    """A tensor as a file holds it. Each entry of a file is a part of exactly one."""

    parts: dict[str, Entry]  # by the suffix of their names
    axes: tuple[int | None, ...] = ()  # those that the scales may lie along; none if it is plain
    layout: str | None = None

    @classmethod
    def of(cls, tensor: Tensor) -> "Stored":
        parts: dict[str, Entry] = {DATA: InMemory.of(data_of(tensor))}
        if not isinstance(tensor, QTensor):
            return cls(parts)
        shape = () if tensor.axis is None else _broadcast_shape(tensor.shape, tensor.axis)
        parts[SCALE] = InMemory.of(np.array(tensor.scale, np.float32).reshape(shape))
        parts[ZERO_POINT] = InMemory.of(np.array(tensor.zero_point, tensor.dtype).reshape(shape))
        return cls(parts, (tensor.axis,), tensor.layout)

    def axis(self, name: str) -> int | None:
        axis, *others = self.axes
        if others:
            raise ValueError(
                f"tensor {name!r}: its scales fit both axis {axis} and axis {others[0]} of the "
                f"shape {self.parts[DATA].shape}; store them shaped to broadcast, such as (n, 1)"
            )
        return axis

    def spec(self, name: str) -> TensorSpec | None:
        """A QTensor's description, without reading its codes; None for a plain array."""
        if not self.axes:
            return None
        codes, axis, scale = self.parts[DATA], self.axis(name), self.parts[SCALE].read()
        zero_point = self.parts[ZERO_POINT].read() if ZERO_POINT in self.parts else np.int8(0)
        try:
            if axis is not None:
                scale, zero_point = np.broadcast_arrays(scale.ravel(), zero_point.ravel())
            qparams = QParams(scale, zero_point, codes.dtype, axis)
            return TensorSpec(codes.shape, codes.dtype, qparams, self.layout)
        except (ValueError, TypeError) as error:
            raise ValueError(f"tensor {name!r}: {error}") from error

    def read(self, name: str) -> Tensor:
        spec, data = self.spec(name), self.parts[DATA].read()
        if spec is None or spec.qparams is None:
            return data
        return wrap(data, spec.qparams, spec.layout)


Tensors = dict[str, Stored]


@dataclass(frozen=True)
class Convention:
    find: Callable[[Container], Tensors]
    store: Callable[[Tensors], Container]


def convention_of(container: Container) -> Convention:
    return DESCRIBED if DESCRIPTION in container.metadata else NAMED


def _group(entries: dict[str, Entry], quantized: Tensors) -> Tensors:
    """Every entry in one tensor: a quantized one's part, or a plain array."""
    parameters: set[str] = set()
    for name in sorted(quantized, key=len):  # a zero point may look like codes with a scale
        if name not in parameters:
            parameters.update(name + suffix for suffix in quantized[name].parts if suffix)
    return {
        name: quantized.get(name) or Stored({DATA: entry})
        for name, entry in entries.items()
        if name not in parameters
    }


def _ungroup(tensors: Tensors) -> dict[str, Entry]:
    entries = {}
    for name, stored in tensors.items():
        for suffix, entry in stored.parts.items():
            if suffix and name + suffix in tensors:
                raise ValueError(
                    f"the name {name + suffix!r} is needed for the parameters of {name!r}"
                )
            entries[name + suffix] = entry
    return entries


def _parts(entries: dict[str, Entry], name: str) -> dict[str, Entry]:
    suffixes = (DATA, SCALE, ZERO_POINT)
    return {suffix: entries[name + suffix] for suffix in suffixes if name + suffix in entries}


def _broadcast_shape(shape: tuple[int, ...], axis: int) -> tuple[int, ...]:
    return tuple(length if other == axis else 1 for other, length in enumerate(shape))


# Our own files: the metadata lists the QTensors.


def _find_described(container: Container) -> Tensors:
    quantized = {}
    for name, (axis, layout) in _parse_description(container.metadata[DESCRIPTION]).items():
        parts = _parts(container.entries, name)
        for suffix in (DATA, SCALE, ZERO_POINT):
            if suffix not in parts:
                raise ValueError(
                    f"it is damaged: the metadata describes {name!r}, but {name + suffix!r} is "
                    "missing"
                )
        quantized[name] = Stored(parts, (axis,), layout)
    return _group(container.entries, quantized)


def _parse_description(text: str) -> dict[str, tuple[Any, Any]]:
    """Each QTensor's axis and layout."""
    try:
        described = json.loads(text)
        if described["version"] != VERSION:
            raise ValueError(
                f"its format version is {described['version']} and this quant reads {VERSION}; "
                "upgrade quant"
            )
        return {name: (item["axis"], item["layout"]) for name, item in described["tensors"].items()}
    except (KeyError, TypeError, AttributeError, json.JSONDecodeError) as error:
        raise ValueError(f"its quant metadata is damaged ({error!r})") from error


def _store_described(tensors: Tensors) -> Container:
    complete, described = dict(tensors), {}
    for name, stored in tensors.items():
        if not stored.axes:
            continue
        described[name] = {"axis": stored.axis(name), "layout": stored.layout}
        if ZERO_POINT not in stored.parts:
            zeros = InMemory.of(np.zeros(stored.parts[SCALE].shape, stored.parts[DATA].dtype))
            complete[name] = replace(stored, parts={**stored.parts, ZERO_POINT: zeros})
    description = json.dumps({"version": VERSION, "tensors": described})
    return Container(_ungroup(complete), {DESCRIPTION: description})


# Other people's files: only the names and shapes tell.


def _find_named(container: Container) -> Tensors:
    quantized = {}
    for name, entry in container.entries.items():
        parts = _parts(container.entries, name)
        is_scaled = SCALE in parts and parts[SCALE].dtype in SCALE_DTYPES
        if entry.dtype in CODES and is_scaled and (axes := _possible_axes(parts)):
            quantized[name] = Stored(parts, axes)
    return _group(container.entries, quantized)


def _possible_axes(parts: dict[str, Entry]) -> tuple[int | None, ...]:
    """(None,) for per-tensor parameters, and nothing for grouped or packed ones."""
    shape = parts[DATA].shape
    vectors = [entry.shape for suffix, entry in parts.items() if suffix and entry.size != 1]
    if not vectors:
        return (None,)
    return tuple(
        axis
        for axis in range(len(shape))
        if all(_lies_along(vector, shape, axis) for vector in vectors)
    )


def _lies_along(vector: tuple[int, ...], shape: tuple[int, ...], axis: int) -> bool:
    padded = (1,) * (len(shape) - len(vector)) + vector
    return vector == (shape[axis],) or padded == _broadcast_shape(shape, axis)


def _store_named(tensors: Tensors) -> Container:
    container = Container(_ungroup(tensors))
    found = _find_named(container)
    for name, stored in tensors.items():
        if stored.layout is not None:
            raise ValueError(
                f"a file that quant did not create cannot hold the layout {stored.layout!r} of "
                f"{name!r}; write to a new file"
            )
        if name in found and found[name].parts != stored.parts:
            others = [name + suffix for suffix in found[name].parts.keys() ^ stored.parts.keys()]
            raise ValueError(
                f"{name!r} would be misread because of {min(others)!r}; choose another name"
            )
    return container


def unread_parameters(name: str, tensors: Tensors) -> list[str]:
    """What looks like the parameters of codes that load as a plain array, such as FP8's."""
    if name not in tensors or tensors[name].axes or tensors[name].parts[DATA].dtype in SCALE_DTYPES:
        return []
    return [name + end for end in (SCALE, "_scale_inv", ZERO_POINT) if name + end in tensors]


DESCRIBED = Convention(_find_described, _store_described)
NAMED = Convention(_find_named, _store_named)
