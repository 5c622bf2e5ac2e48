"""One sweep from outputs to inputs, which finds the grids that a join's inputs will meet."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from quant.models.graph import KEEPS_EVERY_VALUE, Graph, Kind, Op, Tensor
from quant.models.grids import Grid, Numbers
from quant.models.ranges import Range, channel_axis, least, most


class Future(NamedTuple):
    first: Grid  # the next grid; the coarsest of them, if the values go several ways
    coarsest: Grid
    step: Numbers  # a step that the values are sure to meet; a vector along `axis`
    axis: int | None = None
    unplaced: float = 0.0  # a step that some of them may meet; infinite if it cannot be read

    def merged(self) -> "Future":
        """With the channels' places forgotten."""
        if self.axis is None:
            return self
        unplaced = max(self.unplaced, most(self.step))
        return self._replace(step=least(self.step), axis=None, unplaced=unplaced)

    def levels(self, limits: Range) -> float:
        """Those that the worst channel is proven not to exceed."""
        if not most(self.step):
            return math.inf
        is_paired = self.axis == limits.axis and np.shape(self.step) == np.shape(limits.low)
        step = self.step if is_paired else most(self.step)
        placed = least(np.divide(limits.spans, step))
        levels = min(placed, limits.narrowest / least(self.step)) + 1
        return min(levels, self.coarsest.float_levels(limits.low, limits.high))

    def levels_at_worst(self, limits: Range) -> float:
        """The same if channels whose places were lost meet the coarsest step."""
        if self.unplaced == math.inf:
            return 0
        steps = limits.least_span / self.unplaced if self.unplaced else math.inf
        return min(steps, limits.narrowest / most(self.step)) + 1


def futures_of(graph: Graph) -> dict[Op, tuple[Future | None, list[Future | None]]]:
    """For each join, that of its result and those of its inputs. None: it stays float."""
    ahead: dict[Tensor, Future] = {}
    found = {}
    for op in reversed(graph.downstream(graph.joins, KEEPS_EVERY_VALUE)):
        output = op.outputs[0]
        future = ahead.get(output)
        if output.grid is not None:
            own = _of_grid(output, output.grid)
            future = _worse(own, future)._replace(first=output.grid) if future else own
        parts: list[Future | None] = [None] * len(op.inputs)
        if future is not None:
            parts = list(_of_inputs(op, future))
        if op.kind is Kind.JOIN:
            found[op] = future, parts
        for tensor, part in zip(op.inputs, parts, strict=True):
            if part is not None:
                ahead[tensor] = _worse(ahead[tensor], part) if tensor in ahead else part
    return found


def _of_grid(tensor: Tensor, grid: Grid) -> Future:
    if grid.extent is None:
        return Future(grid, grid, 0.0, None, math.inf)
    step, axis = grid.extent.step, channel_axis(tensor)
    if axis is None and np.ndim(step):
        return Future(grid, grid, step, 0).merged()
    return Future(grid, grid, step, axis)


def _worse(one: Future, other: Future) -> Future:
    if one.axis is not None and (one.axis, len(one.step)) != (other.axis, np.size(other.step)):
        other = other.merged()
    return Future(
        max(one.first, other.first, key=_step_of),
        max(one.coarsest, other.coarsest, key=_step_of),
        np.maximum(one.step, other.step),
        other.axis if one.axis is None else one.axis,
        max(one.unplaced, other.unplaced),
    )


def _step_of(grid: Grid) -> float:
    return most(grid.extent.step) if grid.extent else 0.0


def _of_inputs(op: Op, future: Future) -> Iterator[Future]:
    for index, tensor in enumerate(op.inputs):
        if future.axis is None or op.kind in (Kind.CONVERT, Kind.CLIP, Kind.MERGE):
            yield future
        elif op.kind is Kind.JOIN:
            yield _of_part(op, index, future, future.axis)
        else:
            arrivals = [op.arrival(axis) for axis in range(len(tensor.shape or ()))]
            axes = [arrival[0] if arrival else None for arrival in arrivals]
            is_placed = future.axis in axes
            yield future._replace(axis=axes.index(future.axis)) if is_placed else future.merged()


def _of_part(join: Op, index: int, future: Future, axis: int) -> Future:
    if join.join_axis < 0:
        return future.merged()
    if axis != join.join_axis:
        return future._replace(axis=axis - (join.stacks and axis > join.join_axis))
    start, end = join.join_offsets[index : index + 2]
    if end is None or not len(step := future.step[start:end]):
        return future.merged()
    if join.stacks:
        return future._replace(step=step[0], axis=None)
    return future._replace(step=step)
