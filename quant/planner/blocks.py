"""Grids with blocks in a join: joining their parameters, and pairing them with another grid."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from quant.core import granularity
from quant.core.granularity import Block, Shape
from quant.core.grid import QParams, block_counts
from quant.core.pieces import PIECE_ELEMENTS, piece_keys


def joined(
    inputs: Sequence[tuple[QParams, Shape, int]], axis: int, is_stack: bool, dtype: Any
) -> QParams:
    """The coarsest grid that holds every input's. Each comes with what to add to its codes."""
    grids, shapes, shifts = zip(*inputs, strict=True)
    block = list(granularity.common_block(grids, shapes))
    if not is_stack and len(inputs) > 1:  # no block may span two inputs
        edges = [shape[axis] for shape in shapes[:-1]]
        cutting = block[axis] if (block[axis] or math.inf) < max(n[axis] for n in shapes) else 0
        block[axis] = math.gcd(cutting or 0, *edges) or 1
    parts = []
    for grid, shape, shift in zip(grids, shapes, shifts, strict=True):
        scale, zero_point, offset = granularity.refined(grid, shape, tuple(block))
        parts.append((scale, zero_point + shift if shift else zero_point, offset))
    join: Any = np.stack if is_stack else np.concatenate
    arrays = [join(values, axis) for values in zip(*parts, strict=True)]
    block[axis:axis] = [1] * is_stack
    if any(grid.block is not None for grid in grids):
        return granularity.blocked(dtype, arrays, tuple(block))
    return granularity.rebuilt(dtype, arrays, tuple(block), arrays[0].shape)


def why_not_lined_up(inputs: dict[int, tuple[QParams, Shape]], axis: int) -> str | None:
    """What stops inputs from keeping their blocks in a concatenation on `axis`, or -1 for none."""
    (first, (model, model_shape)), last = next(iter(inputs.items())), max(inputs)
    for index, (grid, shape) in inputs.items():
        if grid.block is None or model.block is None:
            return f"input {first if model.block is None else index} has no blocks"
        sizes = [size or length or 1 for size, length in zip(model.block, model_shape, strict=True)]
        if _edges(grid.block, shape) != _edges(tuple(sizes), shape):
            return f"input {index} has blocks of {grid.block} and input {first} of {tuple(sizes)}"
        if axis >= 0 and index != last and shape[axis] % sizes[axis]:
            return f"input {index} has {shape[axis]} on axis {axis}, which ends inside a block"
    return None


def _edges(block: Block, shape: Shape) -> list[range]:
    return [range(0, n, size or n or 1) for size, n in zip(block, shape, strict=True)]


def paired(own: QParams, other: QParams, shape: Shape) -> Iterator[tuple[QParams, QParams]]:
    """Two grids over one tensor, a piece at a time, on blocks that they share."""
    counts = block_counts(granularity.common_block([own, other], [shape] * 2), shape)
    whole: list[tuple[Any, ...]] = [(*[slice(None)] * len(shape), ...)]
    for key in whole if math.prod(counts) <= PIECE_ELEMENTS else piece_keys(shape):
        part = np.broadcast_to(0, shape)[key].shape
        grids = [granularity.sliced(grid, shape, key[:-1]) for grid in (own, other)]
        block = granularity.common_block(grids, [part] * 2)
        first, second = (
            granularity.blocked(grid.dtype, granularity.refined(grid, part, block), block)
            for grid in grids
        )
        yield first, second


def is_own_grid(
    own: QParams, shape: Shape, shift: int, target: QParams, whole: Shape, slot: Sequence[Any]
) -> bool:
    """Whether an input's `slot` of the grid `target` gives its codes, shifted, the same values."""
    part = granularity.sliced(target, whole, slot)
    return all(
        np.array_equal(a.scale, b.scale)
        and np.array_equal(a.zero_point + shift, b.zero_point)
        and np.array_equal(a.offset, b.offset)
        for a, b in paired(own, part, shape)
    )
