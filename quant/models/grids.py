"""A model's grids: read only when needed, and reduced to a range and a step."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from quant.core.grid import QParams

Numbers: TypeAlias = Any  # a float, or a vector with one for each channel

PRUNED = np.finfo(np.float32).tiny  # a channel with such a scale holds only zeros


class Extent(NamedTuple):
    low: Numbers
    high: Numbers
    step: Numbers
    codes: int


def extent_of(qparams: QParams) -> Extent:
    """All that the audit knows about what codes mean."""
    codes = np.iinfo(qparams.dtype)
    step = np.float64(qparams.scale)
    scale = step * (step > PRUNED)
    low, high = ((code - qparams.zero_point) * scale for code in (codes.min, codes.max))
    return Extent(low, high, step, codes.max - codes.min + 1)


class Grid:
    """`read` gives QParams' arguments, or None if the file does not hold them."""

    def __init__(self, read: Callable[[], tuple[Any, ...] | None], per_tensor: bool) -> None:
        self.read, self.per_tensor = read, per_tensor

    @cached_property
    def qparams(self) -> QParams | None:
        """None if the grid is computed at run time, or is not one that QParams can express."""
        arguments = self.read()
        try:
            return None if arguments is None else QParams(*arguments)
        except (ValueError, TypeError):
            return None

    @cached_property
    def extent(self) -> Extent | None:
        return None if self.qparams is None else extent_of(self.qparams)


def lie_on(values: Numbers, step: Numbers) -> bool:
    """Whether a grid with that step leaves the values unchanged."""
    return np.allclose(np.rint(values / step) * step, values, rtol=1e-5, atol=0)


def coincide(one: Grid | None, other: Grid | None) -> bool:
    """Whether two per-tensor grids hold the same values, as int8's and uint8's can."""
    if one is None or other is None or not (one.per_tensor and other.per_tensor):
        return False
    return one is other or (one.extent is not None and one.extent == other.extent)
