"""Undoing joins."""

import operator
from collections.abc import Iterable
from typing import Any

from quant.core.granularity import simplest
from quant.core.tensor import as_tensor, find_axis
from quant.core.views import slots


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
    parts = slots(tensor, index, lengths)
    if getattr(tensor, "axis", None) != index:
        return tuple(parts)
    return tuple(part.with_codes(part.data, simplest(part.qparams), part.layout) for part in parts)


def unstack(t: Any, axis: int | str = 0) -> tuple[Any, ...]:
    """Undo `stack`: a view of `t` for each position along `axis`."""
    tensor = as_tensor(t)
    return tuple(slots(tensor, find_axis(axis, tensor.ndim, getattr(tensor, "layout", None)), None))
