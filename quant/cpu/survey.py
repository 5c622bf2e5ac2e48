"""Questions about the values of a tensor on the host, which only a looming collapse raises."""

from typing import Any

import numpy as np

from quant.core.granularity import shaped
from quant.core.grid import QParams
from quant.core.pieces import Array, pieces
from quant.core.tensor import Quantized


def _exact_values(tensor: Any) -> Array:
    if not isinstance(tensor, Quantized):
        return np.asarray(tensor, float)
    grid = tensor.qparams
    scale, zero = (shaped(part, grid, tensor.ndim) for part in (grid.scale, grid.zero_point))
    return np.asarray((tensor.data.astype(float) - zero) * scale)


def changes(tensor: Any, grid: QParams) -> bool:
    """Whether any value is off the steps of `grid` by more than float32's rounding."""
    values, step = _exact_values(tensor), shaped(grid.scale, grid, tensor.ndim)
    return bool((abs(np.rint(values / step) * step - values) > 2.0**-23 * abs(values)).any())


def has_values(tensor: Any, count: int) -> bool:
    """Whether `tensor` has at least `count` different values."""
    seen = np.empty(0)
    for _, (piece,) in pieces(tensor):
        seen = np.union1d(seen, _exact_values(piece))
        if len(seen) >= count:
            return True
    return False
