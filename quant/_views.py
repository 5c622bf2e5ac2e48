"""Views of QTensors that keep their parameters right."""

import math
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from quant._join import quantize, requantize
from quant._params import QParams
from quant._tensor import QTensor, as_array, find_axis, is_on_device, wrap
from quant._types import Array, Tensor


def as_tensor(value: Any) -> Tensor:
    return value if isinstance(value, QTensor) else as_array(value)


def data_of(tensor: Tensor) -> Array:
    data: Array = tensor.data if isinstance(tensor, QTensor) else tensor
    return data


def along_axis(values: Any, axis: int | None, ndim: int) -> Array:
    """A scale or zero point, shaped to broadcast against codes with `ndim` axes."""
    return np.reshape(values, () if axis is None else (-1,) + (1,) * (ndim - axis - 1))


def channels(qparams: QParams, which: Any, axis: int | None) -> QParams:
    """Some of a per-axis grid's channels on `axis`, or a single one as a per-tensor grid."""
    return QParams(qparams.scale[which], qparams.zero_point[which], qparams.dtype, axis)


def select(tensor: QTensor, key: Any) -> QTensor:
    items = _index_items(key)
    if _has_arrays(items):
        return _gather(tensor, items)
    data = tensor.data[tuple(items)]
    qparams, layout = tensor.qparams, tensor.layout
    if qparams.axis is None and layout is None:
        return wrap(data, qparams)
    skipped = tensor.ndim - sum(item is not None and item is not ... for item in items)
    at = items.index(...)
    items[at : at + 1] = [slice(None)] * skipped
    places = [place for place, item in enumerate(items) if item is not None]
    if qparams.axis is not None:
        place = places[qparams.axis]
        axis = sum(not isinstance(item, int) for item in items[:place])
        qparams = channels(qparams, items[place], None if isinstance(items[place], int) else axis)
    if layout is None or None in items:
        return wrap(data, qparams)
    kept = [letter for letter, item in zip(layout, items, strict=True) if isinstance(item, slice)]
    return wrap(data, qparams, "".join(kept) or None)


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


def _is_mask(item: Any) -> bool:
    return isinstance(item, np.ndarray) and item.dtype.kind == "b"


def _has_arrays(items: list[Any]) -> bool:
    return any(isinstance(item, np.ndarray) for item in items)


def _gather(tensor: QTensor, items: list[Any]) -> QTensor:
    """A copy, in which each value keeps its own parameters."""
    if is_on_device(tensor.data):
        raise TypeError("a device tensor takes no index arrays; fetch it with quant.opencl.to_host")
    data, qparams = tensor.data[tuple(items)], tensor.qparams
    if qparams.axis is None:
        return wrap(data, qparams)
    picked = _picked_channels(tensor, items)
    scale, zero_point = qparams.scale[picked], qparams.zero_point[picked]
    if data.size == 0:
        return wrap(data, QParams(1, 0, qparams.dtype))
    varying = [
        axis
        for axis in range(data.ndim)
        if np.ptp(scale, axis).any() or np.ptp(zero_point, axis).any()
    ]
    if len(varying) > 1:
        raise ValueError(
            f"the picked values have different scales along the axes {varying}, which no grid "
            "can say; index the result of dequantize() instead"
        )
    line = tuple(slice(None) if axis in varying else 0 for axis in range(data.ndim))
    return wrap(data, channels(qparams, picked[line], varying[0] if varying else None))


def _picked_channels(tensor: QTensor, items: list[Any]) -> Array:
    """The channel of each picked value, with length 1 on the axes that were only sliced."""
    widths = [
        item.ndim if _is_mask(item) else item is not None and item is not ... for item in items
    ]
    numbers = along_axis(np.arange(len(tensor.scale)), tensor.axis, tensor.ndim)
    shape, key, axis = [1] * (tensor.ndim - numbers.ndim) + list(numbers.shape), [], 0
    for item, width in zip(items, widths, strict=True):
        if not isinstance(item, slice):
            shape[axis : axis + width] = tensor.shape[axis : axis + width]
        key.append(slice(None) if isinstance(item, slice) and axis != tensor.axis else item)
        axis += tensor.ndim - sum(widths) if item is ... else width
    return np.broadcast_to(numbers, shape)[tuple(key)]


def copy(tensor: QTensor) -> QTensor:
    data = tensor.data.copy() if is_on_device(tensor.data) else np.array(tensor.data, order="C")
    return wrap(data, tensor.qparams, tensor.layout)


def assign(tensor: QTensor, key: Any, value: Any) -> None:
    """Write real values, broadcast as NumPy would, onto the tensor's grid."""
    items, target = _index_items(key), select(tensor, key)
    _fill(target, value)
    if _has_arrays(items):  # the target was a copy
        tensor.data[tuple(items)] = target.data


def _fill(target: QTensor, value: Any) -> None:
    if not isinstance(value, QTensor):
        values = as_array(value)
        if isinstance(value, int | list | tuple):
            values = values.astype(float)
        if values.shape != target.shape:
            values = np.broadcast_to(values, target.shape)
        quantize(values, out=target)
        return
    data, qparams = value.data, value.qparams
    if value.shape != target.shape:
        data = np.broadcast_to(data, target.shape)
        if value.axis is not None:
            axis = value.axis + target.ndim - value.ndim
            is_spread = value.shape[value.axis] == 1
            qparams = channels(qparams, 0, None) if is_spread else channels(qparams, ..., axis)
    layout = value.layout if value.ndim == target.ndim else None
    requantize(wrap(data, qparams, layout), target.qparams, out=target)


def reshape(tensor: QTensor, shape: tuple[Any, ...]) -> QTensor:
    data = tensor.data.reshape(*shape)
    if data.shape == tensor.shape:
        return wrap(data, tensor.qparams, tensor.layout)
    if tensor.axis is None:
        return wrap(data, tensor.qparams)
    count, before = tensor.shape[tensor.axis], math.prod(tensor.shape[: tensor.axis])
    for axis, length in enumerate(data.shape):
        if length == count and math.prod(data.shape[:axis]) == before:
            return wrap(data, channels(tensor.qparams, ..., axis))
    if count == 1:
        return wrap(data, channels(tensor.qparams, 0, None))
    raise ValueError(
        f"cannot reshape {tensor.shape} to {data.shape}: axis {tensor.axis} has a scale for each "
        "channel, so it must stay whole; requantize to a per-tensor grid first"
    )


def transpose(tensor: QTensor, axes: tuple[Any, ...]) -> QTensor:
    if len(axes) == 1 and (axes[0] is None or np.iterable(axes[0])):
        axes = () if axes[0] is None else tuple(axes[0])
    order = [find_axis(axis, tensor.ndim, tensor.layout) for axis in axes]
    order = order or list(reversed(range(tensor.ndim)))
    data, qparams = tensor.data.transpose(order), tensor.qparams
    if qparams.axis is not None:
        qparams = channels(qparams, ..., order.index(qparams.axis))
    return wrap(data, qparams, tensor.layout and "".join(tensor.layout[axis] for axis in order))


def split(t: Any, sizes: Iterable[int], axis: int | str = 0) -> tuple[Any, ...]:
    """Undo `concat`: views of `t` with the lengths `sizes` along `axis`."""
    tensor = as_tensor(t)
    index = find_axis(axis, tensor.ndim, getattr(tensor, "layout", None))
    lengths = [operator.index(size) for size in sizes]
    if min(lengths, default=0) < 0 or sum(lengths) != tensor.shape[index]:
        raise ValueError(
            f"sizes are {lengths}; they must be lengths that add up to {tensor.shape[index]}, "
            f"the length of axis {index}"
        )
    before, parts, start = (slice(None),) * index, [], 0
    for length in lengths:
        parts.append(simplest(tensor[(*before, slice(start, start + length))], index))
        start += length
    return tuple(parts)


def simplest(part: Any, axis: int | None) -> Any:
    """A part whose channels along `axis` all agree gets its per-tensor grid back."""
    if not isinstance(part, QTensor) or axis is None or part.axis != axis or not part.shape[axis]:
        return part
    if np.ptp(part.scale) or np.ptp(part.zero_point):
        return part
    return wrap(part.data, channels(part.qparams, 0, None), part.layout)


def unstack(t: Any, axis: int | str = 0) -> tuple[Any, ...]:
    """Undo `stack`: a view of `t` for each position along `axis`."""
    tensor: Any = as_tensor(t)
    index = find_axis(axis, tensor.ndim, getattr(tensor, "layout", None))
    before = (slice(None),) * index
    return tuple(tensor[(*before, position, ...)] for position in range(tensor.shape[index]))
