"""The little that the planner needs to know of a device tensor's values."""

from typing import Any

import numpy as np

from quant.api.aliases import Array
from quant.api.join import QTensor, wrap
from quant.core.granularity import varies
from quant.core.grid import QParams
from quant.core.tensor import data_of
from quant.cpu import survey
from quant.opencl.device import cl_array, device_of, not_per_tensor, queue_of, type_number

MOST_ITEMS = 4096


def extremes(array: Any, has_channels: bool, start: float) -> Array:
    """The lowest element or `start`, and the highest or -`start`, in shape (2, 1)."""
    if has_channels:
        raise not_per_tensor("the grid")
    if array.dtype.itemsize == 1:
        lows = highs = _codes_present(array).astype(float)
    else:
        lows, highs, _ = _scan(array, 1, 0, 1).T
    return np.array([[lows.min(initial=start)], [highs.max(initial=-start)]], float)


def changes(tensor: Any, qparams: QParams) -> bool:
    """Whether any value of `tensor` is off the grid `qparams`."""
    is_quantized = isinstance(tensor, QTensor)
    if varies(qparams) or (is_quantized and varies(tensor.qparams)):
        raise not_per_tensor("the grid")
    if tensor.dtype.itemsize == 1:
        return survey.changes(wrap(_codes_present(tensor.data), tensor.qparams), qparams)
    scale, zero_point = (tensor.scale, tensor.zero_point) if is_quantized else (1, 0)
    return bool(_scan(data_of(tensor), scale, zero_point, qparams.scale)[:, 2].any())


def has_values(tensor: Any, count: int) -> bool:
    """Whether `tensor` has at least `count` different values."""
    if tensor.dtype.itemsize == 1:
        return survey.has_values(_codes_present(tensor.data), count)
    lowest = -np.inf
    for _ in range(count):
        lowest = _scan(data_of(tensor), 1, 0, 1, lowest)[:, 0].min(initial=np.inf)
    return bool(lowest < np.inf)


def _shares(array: Any, name: str, row: int, dtype: str, *arguments: Any) -> Array:
    """Run a kernel that gives a row of results for each share of the array."""
    if array.size == 0:
        return np.zeros((0, row), dtype)
    queue = queue_of(array)
    device = device_of(queue)
    array = device.dense(queue, array)
    share = max(-(-array.size // (16 * MOST_ITEMS)) * 16, 16 * row)
    found = cl_array.empty(queue, (-(-array.size // share), row), dtype)
    place = array.base_data, array.offset, array.size, share, found.data
    device.launch(name, queue, len(found), [array, found], *place, *arguments)
    return np.asarray(found.get())


def _codes_present(array: Any) -> Array:
    """One of each, for the host to judge, whatever type the bytes are."""
    is_present = _shares(array, "mark_codes", 256, "u1").any(0)
    return np.asarray(np.flatnonzero(is_present).astype(np.uint8).view(array.dtype))


def _scan(array: Any, scale: float, zero_point: float, step: float, floor: float = np.nan) -> Array:
    """For each share: its lowest value above `floor`, its highest, and if one is off `step`."""
    return _shares(array, "scan", 3, "f4", type_number(array.dtype), scale, zero_point, step, floor)
