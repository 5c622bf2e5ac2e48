"""The range of a tensor's values, channel by channel where that is known."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from quant.models.bounds import Interval
from quant.models.graph import Kind, Op, Tensor
from quant.models.grids import Numbers

# A join that is longer than this gets one range, so that a chain of joins takes linear time.
MOST_CHANNELS = 1024


class Range(NamedTuple):
    """The first three are all floats, or all vectors along `axis`."""

    low: Numbers = -math.inf
    high: Numbers = math.inf
    step: Numbers = 0.0  # of the coarsest grid that the values have been on
    axis: int | None = None
    narrowest: float = math.inf  # the span of a channel that is in there, who knows where

    @property
    def hull(self) -> Interval:
        return least(self.low), most(self.high)

    @property
    def spans(self) -> Numbers:
        """A single value spans its distance from zero. Zeros have nothing to lose."""
        spans = np.where(self.high > self.low, self.high - self.low, np.abs(self.low))
        return np.where(spans > 0, spans, math.inf)[()]

    @property
    def least_span(self) -> float:
        return min(least(self.spans), self.narrowest)

    @property
    def levels(self) -> float:
        """Those of the worst channel, on the grids that it has been on."""
        if not most(self.step):
            return math.inf
        steps = least(np.divide(self.spans, self.step)), np.divide(self.narrowest, least(self.step))
        return round(float(min(steps)) + 1, 6)  # a full grid has a whole number

    def merged(self) -> "Range":
        """With the channels' places forgotten."""
        if self.axis is None:
            return self
        return Range(*self.hull, least(self.step), None, self.least_span)

    def clamped(self, low: Numbers, high: Numbers) -> "Range":
        low, high = (np.minimum(np.maximum(end, low), high) for end in (self.low, self.high))
        return self._replace(low=low, high=high)

    def on_grid(self, tensor: Tensor) -> "Range":
        assert tensor.grid and tensor.grid.extent
        low, high, step, _ = tensor.grid.extent
        axis = channel_axis(tensor)
        if axis is None and np.ndim(step):
            own = Range(low, high, step, 0).merged()
            result = self.clamped(own.low, own.high)
            narrowest = min(self.narrowest, own.narrowest)
            return result._replace(step=np.maximum(self.step, own.step), narrowest=narrowest)
        fits = axis is None or (axis == self.axis and np.shape(step) == np.shape(self.step))
        result = self if fits else self.merged()._replace(axis=axis)
        return result.clamped(low, high)._replace(step=np.maximum(result.step, step))

    def moved(self, op: Op, which: int) -> "Range":
        """That of an output of `op`."""
        result = self
        if self.axis is not None:
            arrival = op.arrival(self.axis, which)
            if arrival is not None and np.size(self.low[arrival[1]]):
                low, high, step = (numbers[arrival[1]] for numbers in self[:3])
                result = Range(low, high, step, arrival[0], self.narrowest)
            else:
                result = self.merged()
        may_drop_channels = op.kind in (Kind.PICK, Kind.POOL)
        return result._replace(narrowest=math.inf) if may_drop_channels else result


def joined(op: Op, parts: Sequence[Range]) -> Range:
    """That of a join's result. Its parts stay apart, so that a later slice gets its own range."""
    axis = op.join_axis if op.kind is Kind.JOIN else -1
    if axis < 0:
        return _overlaid([part.merged() for part in parts], None)
    across = {(part.axis, np.size(part.low)) for part in parts if part.axis is not None}
    if len(across) == 1:
        other = next(iter(across))[0]
        if op.stacks or other != axis:
            return _overlaid(parts, other + (op.stacks and other >= axis))
    parts = [part if part.axis == axis and not op.stacks else part.merged() for part in parts]
    total = op.join_offsets[-1]
    if total is None or not 0 < total <= MOST_CHANNELS:
        return _overlaid([part.merged() for part in parts], None)
    numbers = np.empty((3, total))
    for part, start, end in zip(parts, op.join_offsets, op.join_offsets[1:], strict=False):
        numbers[:, start:end] = np.reshape(part[:3], (3, -1))
    low, high, step = numbers
    return Range(low, high, step, axis, min(part.narrowest for part in parts))


def _overlaid(parts: Sequence[Range], axis: int | None) -> Range:
    low, high, step = parts[0][:3]
    for part in parts[1:]:
        low, high = np.minimum(low, part.low), np.maximum(high, part.high)
        step = np.minimum(step, part.step)
    return Range(low, high, step, axis, min(part.least_span for part in parts))


def channel_axis(tensor: Tensor) -> int | None:
    """That of the tensor's grid. None if it has none, or counts back from an unknown rank."""
    axis = tensor.grid.qparams.axis if tensor.grid and tensor.grid.qparams else None
    if axis is not None and tensor.shape:
        return axis % len(tensor.shape)
    return None if axis is None or axis < 0 else axis


def along(numbers: Numbers, axis: int | None, rank: int) -> Numbers:
    """Shaped to broadcast against the tensor."""
    return numbers if axis is None else np.reshape(numbers, (-1, *[1] * (rank - 1 - axis)))


def least(numbers: Any) -> float:
    return float(numbers if isinstance(numbers, float) else np.min(numbers))


def most(numbers: Any) -> float:
    return float(numbers if isinstance(numbers, float) else np.max(numbers))
