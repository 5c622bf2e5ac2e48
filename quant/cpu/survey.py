"""Questions about the values of a tensor on the host that are too rare for a kernel."""

from typing import Any

import numpy as np

from quant.core.dtypes import traits_of
from quant.core.granularity import Block, refined
from quant.core.grid import QParams, block_counts
from quant.core.pieces import Array, pieces
from quant.core.tensor import Quantized


def _exact_values(tensor: Any) -> Array:
    if not isinstance(tensor, Quantized):
        return np.asarray(tensor, float)
    scale, zero, offset = refined(tensor.qparams, tensor.shape, (1,) * tensor.ndim)
    return np.asarray((tensor.data.astype(float) - zero) * scale + offset)


def widen(array: Array, block: Block, bounds: Array) -> None:
    """Widen each block's `bounds` to its elements, which may be float64, NaN or infinite."""
    ends = bounds.reshape(2, *block_counts(block, array.shape))
    for key, (piece,) in pieces(array):
        for side, reduce in enumerate([np.minimum, np.maximum]):
            found = np.asarray(piece, float)
            where: list[Any] = [slice(None)] * array.ndim
            for axis, size in enumerate(block):
                if size is None:
                    found = reduce.reduce(found, axis, keepdims=True)
                    continue
                start = key[axis].start if key else 0
                if size > 1:
                    firsts = np.arange(-(start % size), found.shape[axis], size)
                    found = reduce.reduceat(found, firsts.clip(0), axis)
                where[axis] = slice(start // size, start // size + found.shape[axis])
            end = ends[side, ...][(*where, ...)]
            reduce(end, found, out=end)


def changes(tensor: Any, grid: QParams) -> bool:
    """Whether any value is off the steps of `grid` by more than float32's rounding."""
    values, row = _exact_values(tensor), traits_of(grid.dtype)
    scale, _, offset = refined(grid, tensor.shape, (1,) * tensor.ndim)
    steps = np.divide(values - offset, scale, out=np.zeros_like(values), where=scale != 0)
    if row.is_float_code:
        steps = steps.clip(row.lowest, row.highest).astype(grid.dtype).astype(float)
    moved = (steps if row.is_float_code else np.rint(steps)) * scale + offset - values
    return bool((abs(moved) > 2.0**-23 * abs(values)).any())


def has_values(tensor: Any, count: int) -> bool:
    """Whether `tensor` has at least `count` different values."""
    seen = np.empty(0)
    for _, (piece,) in pieces(tensor):
        seen = np.union1d(seen, _exact_values(piece))
        if len(seen) >= count:
            return True
    return False
