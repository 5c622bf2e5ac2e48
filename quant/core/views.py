"""Views of QTensors that keep their parameters right."""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from quant.core import granularity
from quant.core.backends import is_on_device, refuse_device
from quant.core.tensor import Quantized, as_array, find_axis


def select(tensor: Quantized, key: Any) -> Any:
    items = _index_items(key)
    if _has_arrays(items):
        refuse_device(tensor.data, "a tensor that is indexed by arrays")
        data = tensor.data[tuple(items)]
        items = _one_per_axis(items, tensor.ndim) if granularity.varies(tensor.qparams) else []
        grid = granularity.gathered(tensor.qparams, tensor.shape, data.shape, items)
        return tensor.with_codes(data, grid)
    data, grid, layout = tensor.data[tuple(items)], tensor.qparams, tensor.layout
    if layout is None and not granularity.varies(grid):
        return tensor.with_codes(data, grid)
    at = items.index(...)
    items[at : at + 1] = [slice(None)] * (tensor.ndim + 1 - len(items) + items.count(None))
    grid = granularity.sliced(grid, tensor.shape, items)
    if layout is None or None in items:
        return tensor.with_codes(data, grid)
    kept = [letter for letter, item in zip(layout, items, strict=True) if isinstance(item, slice)]
    return tensor.with_codes(data, grid, "".join(kept) or None)


def write_back(tensor: Quantized, key: Any, selected: Quantized) -> None:
    """Make a change to `select(tensor, key)` reach `tensor`, even if that was a copy."""
    if _has_arrays(items := _index_items(key)):
        tensor.data[tuple(items)] = selected.data


def _index_items(key: Any) -> list[Any]:
    """A key's integers, slices, Nones and arrays, with an ellipsis to keep one element a view."""
    items = [_index_item(item) for item in (key if isinstance(key, tuple) else (key,))]
    return items if any(item is ... for item in items) else [*items, ...]


def _index_item(item: Any) -> Any:
    if item is None or item is ... or isinstance(item, slice) or type(item) is int:
        return item
    array = np.asarray(item)
    if array.size == 0 and not isinstance(item, np.ndarray):
        return array.astype(np.intp)
    if array.dtype.kind not in "biu" and not hasattr(item, "__index__"):
        raise TypeError(
            "a QTensor is indexed by integers, slices, None, ..., index arrays and masks, "
            f"not {type(item).__name__}"
        )
    return array if array.ndim or array.dtype == bool else operator.index(item)


def _has_arrays(items: list[Any]) -> bool:
    return any(isinstance(item, np.ndarray) for item in items)


def _one_per_axis(items: list[Any], ndim: int) -> list[Any]:
    """The same key, with masks as index arrays and an ellipsis followed by its slices."""
    spelled: list[Any] = []
    for item in items:
        is_mask = isinstance(item, np.ndarray) and item.dtype.kind == "b"
        spelled += (item.nonzero() if item.ndim else [bool(item)]) if is_mask else [item]
    skipped = ndim - sum(not (x is None or x is ... or isinstance(x, bool)) for x in spelled)
    after = [item is ... for item in spelled].index(True) + 1
    return [*spelled[:after], *[slice(None)] * skipped, *spelled[after:]]


def slots(tensor: Any, axis: int, lengths: Iterable[int] | None) -> list[Any]:
    """Each input's part of a join, as views: of `lengths` along `axis`, or else of a stack."""
    grid = tensor.qparams if isinstance(tensor, Quantized) and not tensor.layout else None
    is_plain = grid is not None and not granularity.varies(grid)  # a view then needs no thought
    whole, before = tensor.data if is_plain else tensor, (slice(None),) * axis
    parts, start = [], 0
    for length in [1] * tensor.shape[axis] if lengths is None else lengths:
        part = whole[(*before, start if lengths is None else slice(start, start + length), ...)]
        parts.append(tensor.with_codes(part, grid) if is_plain else part)
        start += length
    return parts


def copy(tensor: Quantized) -> Any:
    data = tensor.data.copy() if is_on_device(tensor.data) else np.array(tensor.data, order="C")
    return tensor.with_codes(data, tensor.qparams, tensor.layout)


def broadcast(value: Any, shape: tuple[int, ...]) -> Any:
    """Real values that are being assigned, spread over `shape` as NumPy would."""
    if not isinstance(value, Quantized):
        array = (
            np.asarray(value, float) if isinstance(value, int | list | tuple) else as_array(value)
        )
        return array if array.shape == shape else np.broadcast_to(array, shape)
    if value.shape == shape:
        return value
    data = np.broadcast_to(value.data, shape)
    grid = granularity.broadcast(value.qparams, value.shape, shape)
    return value.with_codes(data, grid, value.layout if value.ndim == len(shape) else None)


def reshape(tensor: Quantized, shape: tuple[Any, ...]) -> Any:
    data = tensor.data.reshape(*shape)
    if data.shape == tensor.shape:
        return tensor.with_codes(data, tensor.qparams, tensor.layout)
    return tensor.with_codes(data, granularity.reshaped(tensor.qparams, tensor.shape, data.shape))


def transpose(tensor: Quantized, axes: tuple[Any, ...]) -> Any:
    if len(axes) == 1 and (axes[0] is None or np.iterable(axes[0])):
        axes = () if axes[0] is None else tuple(axes[0])
    order = [find_axis(axis, tensor.ndim, tensor.layout) for axis in axes]
    order = order or list(reversed(range(tensor.ndim)))
    data = tensor.data.transpose(order)
    grid = granularity.transposed(tensor.qparams, data.shape, order)
    layout = tensor.layout and "".join(tensor.layout[axis] for axis in order)
    return tensor.with_codes(data, grid, layout)
