"""A model as the audit sees it, whatever its format."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Any

import numpy as np

from quant.models import routes
from quant.models.bounds import ANYTHING, Bound, Interval
from quant.models.grids import Grid
from quant.models.report import Shape

COMPILED = ("ethos-u", "edgetpu-custom-op", "EPContext")


class Kind(Enum):
    CONVERT = auto()  # (de)quantizes, or casts between floats
    MOVE = auto()  # rearranges all of its input
    PICK = auto()  # takes some of it, by position
    POOL = auto()  # takes some of it, by value
    CLIP = auto()
    JOIN = auto()
    MERGE = auto()  # gives one of its inputs, as an If does
    REREAD = auto()  # takes codes to be on another grid than they were written on
    MEASURE = auto()  # reads only a shape
    COMPUTE = auto()


CARRIES_VALUES = {Kind.CONVERT, Kind.MOVE, Kind.PICK, Kind.POOL, Kind.CLIP}
KEEPS_EVERY_VALUE = {Kind.CONVERT, Kind.MOVE, Kind.CLIP, Kind.JOIN, Kind.MERGE}


@dataclass(eq=False)
class Tensor:
    name: str
    key: Any  # how the file refers to it
    shape: Shape = None
    dtype: np.dtype[Any] | None = None
    grid: Grid | None = None  # set if it holds codes
    load: Callable[[], Any] | None = None  # a constant's array, or None if that is unreadable
    accepts: Shape = None  # for an input that can be resized, the lengths that are fixed

    @property
    def is_empty(self) -> bool:
        return 0 in (self.shape or ())


@dataclass(eq=False)
class Op:
    type: str
    name: str
    place: Any  # where the file has it
    inputs: list[Tensor]  # those whose values reach the result
    outputs: list[Tensor]
    operands: list[Tensor]  # all that it reads, such as shapes and indices
    is_nested: bool  # in a branch or a loop
    kind: Kind = Kind.COMPUTE
    route: routes.Route = routes.in_place
    bound: Bound | None = None
    clamp: Interval = ANYTHING
    axis: int = 0  # a join's
    stacks: bool = False
    has_free_grid: bool = False  # whether it can write onto any grid
    is_sampled: bool = True  # whether a run of the model shows its inputs
    exclude_as: str = ""  # its name for ONNX Runtime's quantizer

    def arrival(self, axis: int, which: int = 0) -> routes.Arrival | None:
        """Where the input's channels along `axis` are in an output."""
        return self.route(axis, self.inputs[0].shape, self.result_shapes, which)

    @cached_property
    def result_shapes(self) -> list[Shape]:
        return [tensor.shape for tensor in self.outputs]

    @cached_property
    def join_axis(self) -> int:
        """Negative only if the rank is unknown."""
        shapes = [tensor.shape for tensor in self.inputs]
        ranks = [len(shape) + self.stacks for shape in shapes if shape]
        if any(not -rank <= self.axis < rank for rank in ranks):
            raise ValueError(f"{self.name!r} joins on axis {self.axis}, but has shapes {shapes}")
        rank = ranks[0] if ranks else len(self.outputs[0].shape or ())
        return self.axis % rank if rank else self.axis

    @cached_property
    def join_offsets(self) -> list[int | None]:
        axis, shapes = self.join_axis, [tensor.shape for tensor in self.inputs]
        return routes.offsets([1 if self.stacks else s[axis] if s else None for s in shapes])


@dataclass
class Graph:
    """`ops` are in running order. `inputs` has every name that each input goes by."""

    ops: list[Op] = field(default_factory=list)
    inputs: dict[Tensor, list[str]] = field(default_factory=dict)
    outputs: list[Tensor] = field(default_factory=list)
    producers: dict[Tensor, Op] = field(default_factory=dict)

    def add(self, op: Op) -> None:
        if op.kind is not Kind.COMPUTE and not (op.inputs and op.outputs):
            raise ValueError(f"{op.name!r} lacks an input or an output")
        if op.kind is Kind.MOVE:
            before, after = (routes.size_of(side[0].shape) for side in (op.inputs, op.outputs))
            if before is not None and after is not None and after < before:
                op.kind = Kind.PICK  # a pad that crops, or a resize that shrinks
        self.ops.append(op)
        self.producers |= dict.fromkeys(op.outputs, op)

    @property
    def joins(self) -> list[Op]:
        return [op for op in self.ops if op.kind is Kind.JOIN]

    @property
    def hidden(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(op.type for op in self.ops if op.type in COMPILED))

    def downstream(self, joins: Iterable[Op], kinds: Collection[Kind]) -> list[Op]:
        """`joins`, and the operators that their results reach through those of `kinds`."""
        starts, reached, found = set(joins), set[Tensor](), []
        for op in self.ops:
            if op in starts or (op.kind in kinds and not reached.isdisjoint(op.inputs)):
                found.append(op)
                reached.update(op.outputs)
        return found
