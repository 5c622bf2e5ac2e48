"""Our own convention: the metadata describes each tensor that is more than a plain array."""

import json
import operator
from typing import Any

import numpy as np

from quant.core.dtypes import CODES, ML_DTYPES, as_dtype, traits_of
from quant.core.grid import QParams
from quant.core.spec import TensorSpec
from quant.io.entries import DESCRIPTION, Container, Entry, InMemory, relabelled
from quant.io.packing import Packing
from quant.io.stored import (
    DATA,
    SCALE,
    ZERO_POINT,
    Convention,
    Lazy,
    Stored,
    Style,
    Tensors,
    group,
    parameter_arrays,
    parts_named,
    ungroup,
)

VERSIONS = (1, 2)
OFFSET = "_offset"
PACKING = Packing("uint8", is_flat=True)
Notes = dict[str, Any]


def find(entries: dict[str, Entry], descriptions: list[str | None]) -> Tensors:
    """Each shard has a description of its own."""
    try:
        found = {
            name: Stored(parts_named(entries, name, _suffixes(notes)), DESCRIBED, notes)
            for text in descriptions
            if text is not None
            for name, notes in _parse(text).items()
        }
    except (KeyError, TypeError, AttributeError, json.JSONDecodeError) as error:
        raise ValueError(f"its quant metadata is damaged ({error!r:.200})") from error
    return group(entries, found)


def _parse(text: str) -> Any:
    described = json.loads(text)
    if described["version"] not in VERSIONS:
        raise ValueError(
            f"its format version is {described['version']!r:.20} and this quant reads up to "
            f"{VERSIONS[-1]}; upgrade quant"
        )
    return described["tensors"]


def store(tensors: Tensors) -> Container:
    """In the first version that can hold them."""
    described = {name: item.notes for name, item in tensors.items() if item.convention}
    version = 2 if any("dtype" in notes for notes in described.values()) else 1
    description = json.dumps({"version": version, "tensors": described})
    return Container(ungroup(tensors), {DESCRIPTION: description})


def _suffixes(notes: Notes) -> list[str]:
    if notes.get("plain"):
        return [DATA]
    has_zero_point = not notes.get("dtype", "").startswith("float")
    return [DATA, SCALE, *[ZERO_POINT] * has_zero_point, *[OFFSET] * bool(notes.get("offset"))]


def _read(name: str, stored: Stored) -> Lazy:
    parts, notes = stored.parts, stored.notes
    for suffix in _suffixes(notes):
        if suffix not in parts:
            raise ValueError(f"it is damaged: {name + suffix!r} is missing")
    try:
        data = _restored(parts[DATA], notes) if "dtype" in notes else parts[DATA]
        if notes.get("plain"):
            return Lazy(data)
        axis, block, layout = notes["axis"], notes.get("block"), notes["layout"]
    except KeyError as error:
        raise ValueError(f"its quant metadata is damaged ({error!r})") from error
    scale, zero_point, offset = (
        parts[suffix].read()[()] if suffix in parts else 0 for suffix in (SCALE, ZERO_POINT, OFFSET)
    )
    if axis is not None:
        scale, zero_point, offset = np.broadcast_arrays(*map(np.ravel, (scale, zero_point, offset)))
    grid = QParams(scale, zero_point, data.dtype, axis, block=block, offset=offset)
    spec = TensorSpec(data.shape, data.dtype, grid, layout)
    return Lazy(data, spec.qparams, spec.layout)


def _restored(entry: Entry, notes: Notes) -> Entry:
    dtype, shape = notes["dtype"], tuple(map(operator.index, notes["shape"]))
    if dtype not in (*CODES, *ML_DTYPES) or min(shape, default=0) < 0:
        raise ValueError(f"it is damaged: it is described as {dtype!r} of shape {shape}")
    if _is_narrow(dtype):
        if (entry.dtype, entry.shape) == (PACKING.word, PACKING.shape_of(shape, dtype)):
            return PACKING.unpack(entry, shape, dtype)
    elif entry.shape == shape and entry.dtype in (dtype, _bits_dtype(dtype)):
        return relabelled(entry, dtype)
    raise ValueError(
        f"it is damaged: {entry.dtype} of shape {entry.shape} cannot hold {dtype} of shape {shape}"
    )


def _write(tensor: Lazy, style: Style) -> Stored:
    data, grid = tensor.data, tensor.qparams
    notes: Notes = {"dtype": data.dtype, "shape": data.shape}
    parts = {DATA: data}
    if _is_narrow(data.dtype):
        parts[DATA] = PACKING.pack(data)
    elif data.dtype in ML_DTYPES and data.dtype not in style.dtypes:
        parts[DATA] = relabelled(data, _bits_dtype(data.dtype))
    is_new_type = data.dtype in ML_DTYPES and (data.dtype in CODES or parts[DATA] is not data)
    if grid is None:
        return Stored(parts, DESCRIBED, {**notes, "plain": True}) if is_new_type else Stored(parts)
    scale, zero_point, offset = parameter_arrays(grid, len(data.shape))
    parts[SCALE] = InMemory.of(np.array(scale, np.float32))
    if ZERO_POINT in _suffixes(notes):
        dtype = "int8" if _is_narrow(data.dtype) else data.dtype
        parts[ZERO_POINT] = InMemory.of(zero_point.astype(dtype))
    if offset.any():
        parts[OFFSET], notes["offset"] = InMemory.of(np.array(offset, np.float32)), True
    if grid.block is not None:
        notes["block"] = grid.block
    fits_version_1 = not (is_new_type or grid.block or OFFSET in parts or (scale <= 0).any())
    first_notes = {"axis": grid.axis, "layout": tensor.layout}
    return Stored(parts, DESCRIBED, first_notes if fits_version_1 else first_notes | notes)


def _is_narrow(dtype: str) -> bool:
    return dtype in CODES and traits_of(dtype).bits < 8


def _bits_dtype(dtype: str) -> str:
    return f"uint{8 * as_dtype(dtype).itemsize}"


DESCRIBED = Convention(_read, _write)
