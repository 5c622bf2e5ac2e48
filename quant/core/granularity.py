"""Which parameters a tensor's elements use, and so what becomes of a grid under a view."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from quant.core.grid import QParams
from quant.core.pieces import Array

Shape = tuple[int, ...]


def shaped(values: Any, grid: QParams, ndim: int) -> Array:
    """The grid's scales or zero points, shaped to broadcast against codes with `ndim` axes."""
    return np.reshape(values, [-1 if axis == grid.axis else 1 for axis in range(ndim)])


def channels(grid: QParams, which: Any, axis: int | None) -> QParams:
    """Some of a per-axis grid's channels on `axis`, or a single one as a per-tensor grid."""
    return QParams(grid.scale[which], grid.zero_point[which], grid.dtype, axis)


def sliced(grid: QParams, items: Sequence[Any]) -> QParams:
    """Under an integer or a slice for each axis, and None for each new one."""
    if grid.axis is None:
        return grid
    place = [place for place, item in enumerate(items) if item is not None][grid.axis]
    axis = sum(not isinstance(item, int) for item in items[:place])
    return channels(grid, items[place], None if isinstance(items[place], int) else axis)


def gathered(grid: QParams, shape: Shape, items: Sequence[Any], widths: Sequence[int]) -> QParams:
    """Under a key with index arrays or masks, whose items take `widths` axes each."""
    if grid.axis is None:
        return grid
    numbers = shaped(np.arange(len(grid.scale)), grid, len(shape))
    # Axes that are only sliced stay at length 1, so that this is far smaller than the result.
    lengths, key, axis = list(numbers.shape), [], 0
    for item, width in zip(items, widths, strict=True):
        if not isinstance(item, slice) and item is not ...:
            lengths[axis : axis + width] = shape[axis : axis + width]
        key.append(slice(None) if isinstance(item, slice) and axis != grid.axis else item)
        axis += width
    picked = np.broadcast_to(numbers, lengths)[tuple(key)]
    if picked.size == 0:
        return QParams(1, 0, grid.dtype)
    both = np.stack([grid.scale[picked], grid.zero_point[picked]], -1)
    varying = [axis for axis in range(picked.ndim) if np.ptp(both, axis).any()]
    if len(varying) > 1:
        raise ValueError(
            f"the picked values have different scales along the axes {varying}, which no grid "
            "can say; index the result of dequantize() instead"
        )
    line = tuple(slice(None) if axis in varying else 0 for axis in range(picked.ndim))
    return channels(grid, picked[line], varying[0] if varying else None)


def transposed(grid: QParams, order: list[int]) -> QParams:
    return grid if grid.axis is None else channels(grid, ..., order.index(grid.axis))


def reshaped(grid: QParams, old: Shape, new: Shape) -> QParams:
    if grid.axis is None:
        return grid
    for axis, length in enumerate(new):
        if length == old[grid.axis] and math.prod(new[:axis]) == math.prod(old[: grid.axis]):
            return channels(grid, ..., axis)
    if old[grid.axis] == 1:
        return channels(grid, 0, None)
    raise ValueError(
        f"cannot reshape {old} to {new}: axis {grid.axis} has a scale for each "
        "channel, so it must stay whole; requantize to a per-tensor grid first"
    )


def broadcast(grid: QParams, old: Shape, new: Shape) -> QParams:
    if grid.axis is None or old[grid.axis] == 1:
        return simplest(grid)
    return channels(grid, ..., grid.axis + len(new) - len(old))


def simplest(grid: QParams) -> QParams:
    """Channels that all agree, as a per-tensor grid."""
    if grid.axis is None or not len(grid.scale) or np.ptp(grid.scale) or np.ptp(grid.zero_point):
        return grid
    return channels(grid, 0, None)
