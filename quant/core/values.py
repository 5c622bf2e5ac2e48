"""What a QTensor's real values would answer, from the codes where they are in the same order."""

import operator
from typing import Any

import numpy as np

from quant.core.backends import is_on_device
from quant.core.tensor import Quantized, find_axis
from quant.core.views import select

# In the order of Python's own numbers for them.
COMPARISONS = (operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge)
SAFE_SCALE = 2.0**111  # under it no value overflows, so different codes have different values


def _is_ordered(tensor: Quantized) -> bool:
    """Whether a higher code always means a higher value."""
    grid = tensor.qparams
    return grid.axis is None and grid.scale < SAFE_SCALE and not is_on_device(tensor.data)


def compare(tensor: Quantized, other: Any, operation: int) -> Any:
    test = COMPARISONS[operation]
    if isinstance(other, Quantized):
        other = np.asarray(other)
    is_number = isinstance(other, int | float | np.integer | np.floating) or (
        isinstance(other, np.ndarray) and other.ndim == 0 and other.dtype.kind in "iuf"
    )
    if not (is_number and tensor.size > 256**tensor.dtype.itemsize and _is_ordered(tensor)):
        return test(np.asarray(tensor), other)
    limits = np.iinfo(tensor.dtype)
    every_code = np.arange(limits.min, limits.max + 1, dtype=tensor.dtype)
    passes = test(np.asarray(tensor.with_codes(every_code, tensor.qparams)), other)
    count = int(np.count_nonzero(passes))
    if count in (0, len(passes)):
        return np.full_like(tensor.data, count, bool, subok=False)
    # The edge of the codes that pass; for != it is the one that fails.
    if test is operator.ne:
        return np.asarray(tensor.data) != every_code[passes.argmin()]
    if passes[0]:
        return np.asarray(tensor.data) <= every_code[count - 1]
    edge = every_code[passes.argmax()]
    return np.asarray(tensor.data) >= edge if passes[-1] else np.asarray(tensor.data) == edge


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
    return float(np.asarray(select(tensor, index)).item())
