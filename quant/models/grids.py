"""A model's grids: read only when needed, and reduced to a range and a step."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from quant.core.dtypes import every_code, traits_of
from quant.core.grid import QParams

Numbers: TypeAlias = Any  # a float, or a vector with one for each channel

PRUNED = np.finfo(np.float32).tiny  # a channel with such a scale holds only zeros


class Extent(NamedTuple):
    low: Numbers
    high: Numbers
    step: Numbers
    codes: int


def extent_of(qparams: QParams) -> Extent:
    """Blocks are taken in a row. The step of float codes is their finest."""
    row = traits_of(qparams.dtype)
    scale: Numbers = np.float64(qparams.scale)
    zero_point = qparams.zero_point
    if qparams.block is not None:
        scale, zero_point = np.ravel(scale), np.ravel(zero_point)
    step, count = abs(scale), int(row.highest - row.lowest) + 1
    ends = [(code - zero_point) * scale * (step > PRUNED) for code in (row.lowest, row.highest)]
    if row.is_float_code:
        values = finite_values(qparams.dtype)
        step, count = step * np.diff(values).min(), len(values)
    return Extent(np.minimum(*ends), np.maximum(*ends), step, count)


@cache
def finite_values(dtype: np.dtype[Any]) -> Numbers:
    with np.errstate(invalid="ignore"):
        values = every_code(dtype).astype(float)
    return np.unique(values[np.isfinite(values)])


class Grid:
    """`read` gives QParams' arguments, or None if the file does not hold them."""

    def __init__(self, read: Callable[[], dict[str, Any] | None], per_tensor: bool) -> None:
        self.read, self.per_tensor = read, per_tensor

    @classmethod
    def of(cls, qparams: QParams) -> Self:
        """For a per-tensor grid that a repair chose."""
        grid = cls(lambda: None, per_tensor=True)
        grid.qparams = qparams
        return grid

    @cached_property
    def qparams(self) -> QParams | None:
        """None if the grid is computed at run time, or is not one that QParams can express."""
        arguments = self.read()
        try:
            return None if arguments is None else QParams(**arguments)
        except (ValueError, TypeError):
            return None

    @cached_property
    def extent(self) -> Extent | None:
        return None if self.qparams is None else extent_of(self.qparams)

    def float_levels(self, low: Numbers, high: Numbers) -> float:
        """The fewest float codes in any of the ranges, since no one step tells. Else infinity."""
        grid = self.qparams
        if grid is None or not self.per_tensor or not traits_of(grid.dtype).is_float_code:
            return np.inf
        values, is_single = finite_values(grid.dtype) * grid.scale, low == high
        low, high = np.where(is_single, 0, low), np.where(is_single, abs(high), high)
        counts = np.searchsorted(values, high, "right") - np.searchsorted(values, low)
        return float(np.min(np.where(high > low, np.maximum(counts, 1), np.inf)))


def lie_on(values: Numbers, step: Numbers) -> bool:
    """Whether a grid with that step leaves the values unchanged."""
    return np.allclose(np.rint(values / step) * step, values, rtol=1e-5, atol=0)


def coincide(one: Grid | None, other: Grid | None) -> bool:
    """Whether two per-tensor grids hold the same values, as int8's and uint8's can."""
    if one is None or other is None or not (one.per_tensor and other.per_tensor):
        return False
    return one is other or (one.extent is not None and one.extent == other.extent)
