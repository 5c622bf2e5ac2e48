"""The little that the planner needs to know of a device tensor's values."""

from typing import Any

import numpy as np

from quant.api.aliases import Array
from quant.api.join import QTensor
from quant.core.grid import QParams
from quant.core.tensor import data_of
from quant.opencl.device import cl_array, device_of, queue_of, type_number

MOST_ITEMS = 4096


def extremes(array: Any, axis: int, start: float) -> Array:
    """The lowest element or `start`, and the highest or -`start`, in shape (2, 1)."""
    _refuse_channels(axis >= 0)
    found = _scan(array, 1, 0, 1)
    return np.array([[found[:, 0].min(initial=start)], [found[:, 1].max(initial=-start)]], float)


def changes(tensor: Any, qparams: QParams) -> bool:
    """Whether any value of `tensor` is off the grid `qparams`."""
    _refuse_channels(qparams.axis is not None or getattr(tensor, "axis", None) is not None)
    scale, zero_point = (tensor.scale, tensor.zero_point) if isinstance(tensor, QTensor) else (1, 0)
    return bool(_scan(data_of(tensor), scale, zero_point, qparams.scale)[:, 2].any())


def has_values(tensor: Any, count: int) -> bool:
    """Whether `tensor` has at least `count` different values."""
    lowest = -np.inf
    for _ in range(count):
        lowest = _scan(data_of(tensor), 1, 0, 1, lowest)[:, 0].min(initial=np.inf)
    return bool(lowest < np.inf)


def _refuse_channels(is_per_axis: bool) -> None:
    if is_per_axis:
        raise ValueError("the grid is per-axis, but a device joins only per-tensor grids")


def _scan(array: Any, scale: float, zero_point: float, step: float, floor: float = np.nan) -> Array:
    """For each share: its lowest value above `floor`, its highest, and if one is off `step`."""
    element_type, queue = type_number(array.dtype), queue_of(array)
    if array.size == 0:
        return np.zeros((0, 3))
    device = device_of(queue)
    array = device.dense(queue, array)
    share = -(-array.size // (16 * MOST_ITEMS)) * 16
    found = cl_array.empty(queue, (-(-array.size // share), 3), np.float32)
    device.launch(
        "scan", queue, len(found), [array, found], array.base_data, array.offset, element_type,
        array.size, share, scale, zero_point, step, floor, found.data,
    )  # fmt: skip
    return np.asarray(found.get())
