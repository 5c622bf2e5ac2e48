"""One sweep from inputs to outputs, which finds where each tensor's values have been."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from quant.api.join import QTensor
from quant.models.bounds import ANYTHING, maximum, minimum
from quant.models.graph import CARRIES_VALUES, Graph, Kind, Op, Tensor
from quant.models.grids import Grid, coincide, lie_on
from quant.models.ranges import Range, channel_axis, joined
from quant.planner.collapse import FEWEST_LEVELS


class History(NamedTuple):
    origin: Tensor  # where the values were computed or joined
    source: Tensor  # the same, or an earlier one if all that is raw or direct comes from it
    range: Range = Range()
    first: Grid | None = None  # their earliest grid; for a join's result, since that join
    last: Grid | None = None
    is_quantized: bool = False  # some of them have been on a grid
    is_raw: bool = True  # some of them have not
    is_direct: bool = False  # some have been on no grid but `last`, so their own range is hidden
    is_constant: bool = False
    is_obscure: bool = False  # they have been on a grid that cannot be read
    is_starved: bool = False  # they were computed from values that had collapsed

    @property
    def needed_levels(self) -> int:
        """An input that has as many levels as codes is not collapsed."""
        own = self.first or self.last
        return min(FEWEST_LEVELS, own.extent.codes) if own and own.extent else FEWEST_LEVELS


class Histories(dict[Tensor, History]):
    """Those of `wanted`, and of the tensors that they depend on. Nothing else is read."""

    def __init__(self, graph: Graph, wanted: Iterable[Tensor]) -> None:
        needed, ops = set(wanted), []
        for op in reversed(graph.ops):
            if not needed.isdisjoint(op.outputs):
                ops.append(op)
                if op.bound or op.kind not in (Kind.COMPUTE, Kind.MEASURE):
                    needed.update(op.inputs)
        for op in reversed(ops):
            for which, tensor in enumerate(op.outputs):
                if tensor in needed:
                    self[tensor] = _stored(self.result(op, which), tensor)

    def __missing__(self, tensor: Tensor) -> History:
        array = tensor.load() if tensor.load else None
        limits = None if array is None else _range_of_constant(array, tensor)
        history = History(tensor, tensor, limits or Range(), is_constant=limits is not None)
        self[tensor] = _stored(history, tensor)
        return self[tensor]

    def result(self, op: Op, which: int) -> History:
        """That of an output before it is put on its grid."""
        output = op.outputs[which]
        if op.kind in CARRIES_VALUES:
            history = self[op.inputs[0]]
            history = history._replace(range=history.range.moved(op, which))
        elif op.kind in (Kind.JOIN, Kind.MERGE):
            history = _joined(op, [self[tensor] for tensor in op.inputs])
        elif op.kind is Kind.REREAD:
            history = _reread(self[op.inputs[0]], op.inputs[0], output)
        elif op.bound:
            parts = [self[tensor] for tensor in op.inputs]
            low, high = op.bound(*(part.range.hull for part in parts))
            # A converter puts a clip's limits on the shared grid too, where they may coincide.
            is_shut = low == high and op.bound in (minimum, maximum)
            is_starved = is_shut or any(map(_is_ruined, parts))
            history = History(output, output, Range(float(low), float(high)), is_starved=is_starved)
        else:
            history = History(output, output)
        if op.clamp != ANYTHING:
            history = history._replace(range=history.range.clamped(*op.clamp))
        return history


def _stored(history: History, tensor: Tensor) -> History:
    """`history`, continued onto the tensor's grid if it has one."""
    grid = tensor.grid
    if grid is None:
        return history
    return history._replace(
        range=history.range.on_grid(tensor) if grid.extent else history.range,
        first=history.first or grid,
        last=grid,
        is_quantized=True,
        is_raw=False,
        is_direct=history.is_raw or (history.is_direct and coincide(history.last, grid)),
        is_obscure=history.is_obscure or grid.extent is None,
    )


def _is_ruined(history: History) -> bool:
    limits = history.range
    if history.is_starved or limits.levels >= history.needed_levels:
        return history.is_starved
    return not (history.is_constant and lie_on(np.array([limits.low, limits.high]), limits.step))


def real_values(array: Any, tensor: Tensor) -> Any:
    """What the contents of `tensor` mean, or None if its grid cannot be read."""
    if tensor.grid is None:
        return array
    if (qparams := tensor.grid.qparams) is None:
        return None
    scale, zero_point = qparams.scale, qparams.zero_point
    return QTensor(array, scale, zero_point, axis=qparams.axis, block=qparams.block).dequantize()


def _range_of_constant(array: Any, tensor: Tensor) -> Range | None:
    values = real_values(array, tensor)
    if values is None or not values.size:
        return None
    axis = channel_axis(tensor)
    others = tuple(at for at in range(values.ndim) if at != axis)
    low, high = np.float64(values.min(others)), np.float64(values.max(others))
    return Range(low, high, np.zeros_like(low)[()], axis) if np.all(low <= high) else None


def _joined(op: Op, parts: list[History]) -> History:
    ranges = [part.range for part in parts]
    # Constants are judged at their own join, by their values. Later ones must not blame them.
    exempt = [p.is_constant or t.is_empty for p, t in zip(parts, op.inputs, strict=True)]
    if any(exempt):
        lows, highs = zip(*(limits.hull for limits in ranges), strict=True)
        whole = Range(min(lows), max(highs))
        ranges = [whole if skip else limits for limits, skip in zip(ranges, exempt, strict=True)]
    limits = joined(op, ranges)
    live = [part for part, skip in zip(parts, exempt, strict=True) if not skip] or parts
    grid = op.outputs[0].grid or live[0].last
    on_grid = [part for part in live if coincide(part.last, grid)]
    is_shared = op.outputs[0].grid is not None or len(on_grid) == len(live)
    direct = {part.source for part in on_grid if part.is_direct and is_shared}
    sources = direct | {part.source for part in live if part.is_raw}
    return History(
        op.outputs[0],
        sources.pop() if len(sources) == 1 else op.outputs[0],
        limits,
        last=grid if is_shared else None,
        is_quantized=any(part.is_quantized for part in parts),
        is_raw=any(part.is_raw for part in live),
        is_direct=bool(direct),
        is_obscure=any(part.is_obscure for part in live),
        is_starved=any(part.is_starved for part in live),
    )


def _reread(history: History, codes: Tensor, result: Tensor) -> History:
    old, new = (t.grid.extent if t.grid and t.grid.per_tensor else None for t in (codes, result))
    if old is None or new is None:
        return History(result, result)
    ratio, limits = new.step / old.step, history.range
    low, high = ((end - old.low) * ratio + new.low for end in (limits.low, limits.high))

    limits = Range(low, high, limits.step * ratio, limits.axis, limits.narrowest * ratio)
    return history._replace(range=limits, first=None, last=result.grid, is_constant=False)
