"""What the audit needs of a model, whatever its format, and how grids are traced through it."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

from quant.core.granularity import channels
from quant.core.grid import QParams
from quant.core.spec import TensorSpec
from quant.models.report import Input, Node, Shape
from quant.planner.collapse import judge


@dataclass(frozen=True)
class Join:
    name: str
    op: str
    axis: int
    inputs: list[Hashable]
    output: Hashable
    output_name: str


@dataclass
class Graph:
    grids: dict[Hashable, Any]  # QParams' arguments, checked only if a join needs them
    shapes: dict[Hashable, Shape]
    joins: list[Join] = field(default_factory=list)
    sources: dict[Hashable, Hashable] = field(default_factory=dict)
    copies: dict[Hashable, list[Hashable]] = field(default_factory=lambda: defaultdict(list))

    def link(self, source: Hashable, target: Hashable, is_whole: bool) -> None:
        """Note that `target` holds values of `source`, at most on another grid."""
        self.sources[target] = source
        if is_whole:
            self.copies[source].append(target)

    def grid_of(self, tensor: Hashable) -> QParams | None:
        try:
            return QParams(*self.grids[tensor]) if tensor in self.grids else None
        except ValueError as error:
            raise ValueError(f"tensor {tensor!r}: {error}") from error

    def original_grid(self, tensor: Hashable) -> QParams | None:
        """The earliest grid that the tensor's values were on."""
        grid, seen = self.grid_of(tensor), set()
        while tensor in self.sources and tensor not in seen:
            seen.add(tensor)
            tensor = self.sources[tensor]
            grid = self.grid_of(tensor) or grid
        return grid

    def result_grid(self, tensor: Hashable) -> QParams | None:
        """The first grid that all of the tensor is put on."""
        waiting = [tensor]
        for current in waiting:
            grid = self.grid_of(current)
            if grid is None:
                waiting += [copy for copy in self.copies[current] if copy not in waiting]
            elif grid.axis is None or self.shapes.get(current) in (self.shapes.get(tensor), None):
                return grid
        return None


def joins_of(graph: Graph) -> Iterator[Node]:
    """The joins of quantized inputs whose result is quantized too."""
    for join in graph.joins:
        target = graph.result_grid(join.output)
        grids = [graph.original_grid(tensor) for tensor in join.inputs]
        if target is None or not any(grids):
            continue
        output = TensorSpec(graph.shapes.get(join.output), target.dtype, target)
        shapes = [graph.shapes.get(tensor) for tensor in join.inputs]
        axis = join.axis % len(output.shape) if output.shape else join.axis
        ranks = {len(shape) + (join.op == "stack") for shape in shapes if shape}
        if any(not -rank <= axis < rank for rank in ranks):
            raise ValueError(
                f"{join.name} joins on axis {axis}, but its inputs have shapes {shapes}"
            )
        targets = _targets(output.qparams or target, join.op, axis, shapes)
        inputs = tuple(map(_judged, shapes, grids, targets))
        yield Node(join.name, join.op, axis, inputs, output, join.output_name)


def _targets(target: QParams, op: str, axis: int, shapes: list[Shape]) -> Iterator[QParams]:
    """The part of the result's grid that each input meets."""
    start: int | None = 0
    for shape in shapes:
        length = 1 if op == "stack" else shape[axis] if shape else None
        if target.axis != axis or start is None or length is None:
            start = None
            yield target
        else:
            yield channels(target, slice(start, start + length), axis)
            start += length


def _judged(shape: Shape, grid: QParams | None, target: QParams) -> Input:
    if grid is None or 0 in (shape or ()):
        return Input(shape, grid, None, ok=True)
    # Lengths may be unknown, and only the channels matter.
    lengths = [] if grid.axis is None else [len(grid.scale)] * (abs(grid.axis) + 1)
    levels, collapses = judge(TensorSpec(lengths, grid.dtype, grid), target)
    return Input(shape, grid, levels, ok=not collapses)
