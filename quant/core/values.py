"""What a QTensor's real values would answer, from the codes where they are in the same order."""

import operator
from typing import Any

import numpy as np

from quant.core.backends import is_on_device
from quant.core.dtypes import every_code
from quant.core.granularity import varies
from quant.core.tensor import Quantized, find_axis
from quant.core.views import select

# In the order of Python's own numbers for them.
COMPARISONS = (operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge)
SAFE_SCALE = 2.0**111  # under it no value overflows, so different codes have different values


def _is_ordered(tensor: Quantized) -> bool:
    """Whether NumPy has the codes' type, and a higher code always means a higher value."""
    grid = tensor.qparams
    is_plain = not (varies(grid) or grid.offset) and grid.scale < SAFE_SCALE
    return is_plain and grid.dtype.kind in "iu" and not is_on_device(tensor.data)


def compare(tensor: Quantized, other: Any, operation: int) -> Any:
    test = COMPARISONS[operation]
    if isinstance(other, Quantized):
        other = np.asarray(other)
    is_number = isinstance(other, int | float | np.generic) or (
        isinstance(other, np.ndarray) and other.ndim == 0
    )
    is_short = tensor.size <= 256**tensor.dtype.itemsize
    if not is_number or is_short or varies(tensor.qparams) or is_on_device(tensor.data):
        return test(np.asarray(tensor), other)
    codes, data = every_code(tensor.dtype), np.asarray(tensor.data)
    if codes.dtype.kind in "iu":
        codes.sort()
    else:  # NumPy compares these slowly, so their bits stand in
        data = data.view(np.uint8) if len(codes) == 256 else data.view(np.uint8) & len(codes) - 1
    with np.errstate(over="ignore"):
        passes = test(np.asarray(tensor.with_codes(codes, tensor.qparams)), other)
    # The answer flips at each of a few codes.
    flips = codes[1:][passes[1:] != passes[:-1]].view(data.dtype.newbyteorder("="))
    if not len(flips):
        return np.full_like(data, passes[0], bool)
    found = data < flips[0] if passes[0] else data >= flips[0]
    for code in flips[1:]:
        found ^= data >= code
    return found


def extreme(tensor: Quantized, name: str, axis: Any, keepdims: bool) -> Any:
    """The array method `name`: min, max, argmin or argmax."""
    if isinstance(axis, str):
        axis = find_axis(axis, tensor.ndim, tensor.layout)
    if not _is_ordered(tensor):
        return getattr(np.asarray(tensor), name)(axis, keepdims=keepdims)
    found = getattr(np.asarray(tensor.data), name)(axis, keepdims=keepdims)
    if name.startswith("arg"):
        return found
    return np.asarray(tensor.with_codes(np.asarray(found), tensor.qparams))[()]


def item(tensor: Quantized, index: tuple[Any, ...]) -> float:
    if len(index) == 1 and isinstance(index[0], tuple):
        index = index[0]
    np.broadcast_to(0, tensor.shape).item(*index)  # NumPy's checks of the index
    if len(index) == 1:
        index = np.unravel_index(index[0] % tensor.size, tensor.shape)
    one = tuple(slice(at, at + 1 or None) for at in index)
    return float(np.asarray(select(tensor, one)).item())
