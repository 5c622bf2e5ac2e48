"""Which parameters a tensor's elements use, and so what becomes of a grid under a view.

Any grid can be read as a block shape and three arrays of the data's rank, one value for each
block: the scales, the zero points and the offsets.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from quant.core.grid import QParams, block_counts
from quant.core.pieces import Array

Shape = tuple[int, ...]
Block = tuple[int | None, ...]


def varies(grid: QParams) -> bool:
    return grid.axis is not None or grid.block is not None


def block_of(grid: QParams, ndim: int) -> Block:
    return grid.block or tuple(1 if axis == grid.axis else None for axis in range(ndim))


def parameters(grid: QParams, ndim: int) -> list[Array]:
    given = [grid.scale, grid.zero_point, grid.offset]
    if grid.block is not None:
        return given
    shape = [-1 if axis == grid.axis else 1 for axis in range(ndim)]
    return [np.reshape(values, shape) for values in given]


def refined(grid: QParams, shape: Shape, block: Block) -> list[Array]:
    """The parameters for each of the blocks `block`, which must lie within the grid's own."""
    arrays = parameters(grid, len(shape))
    for axis, (own, size) in enumerate(zip(block_of(grid, len(shape)), block, strict=True)):
        if own is not None and own != size and arrays[0].shape[axis] > 1:
            arrays = [a.take(np.arange(0, shape[axis], size) // own, axis) for a in arrays]
    counts = block_counts(block, shape)
    return [a if a.shape == counts else np.broadcast_to(a, counts) for a in arrays]


def common_block(grids: Sequence[QParams], shapes: Sequence[Shape]) -> Block:
    """The coarsest blocks that lie within those of each grid, over a tensor of its shape."""
    blocks = [block_of(grid, len(shapes[0])) for grid in grids]
    common = []
    for sizes, lengths in zip(zip(*blocks, strict=True), zip(*shapes, strict=True), strict=True):
        cutting = [
            size for size, length in zip(sizes, lengths, strict=True) if size and size < length
        ]
        common.append(math.gcd(*cutting) or max(filter(None, sizes), default=None))
    return tuple(common)


def rebuilt(dtype: Any, arrays: Sequence[Array], block: Block, shape: Shape) -> QParams:
    """The plainest kind of grid that says this."""
    cut = [axis for axis, size in enumerate(block) if size is not None]
    if len(cut) > 1 or any(block[axis] != 1 for axis in cut):
        return blocked(dtype, arrays, block)
    scale, zero_point, offset = (np.ravel(values) for values in arrays)
    if not cut and scale[0] <= 0:  # which only a channel's may be
        if not shape:
            raise ValueError(
                f"a single value cannot have the scale {scale[0]}; slice it, or index the result "
                "of dequantize()"
            )
        cut = [int(np.argmin(shape))]
        scale, zero_point, offset = (np.repeat(x, min(shape)) for x in (scale, zero_point, offset))
    return QParams(scale, zero_point, dtype, cut[0] if cut else None, offset=offset)


def blocked(dtype: Any, arrays: Sequence[Array], block: Block) -> QParams:
    return QParams(arrays[0], arrays[1], dtype, block=block, offset=arrays[2])


def _like(grid: QParams, arrays: Sequence[Array], block: Sequence[Any], shape: Shape) -> QParams:
    """A blocked grid stays blocked, unless it loses an axis."""
    if grid.block is not None and len(block) >= len(grid.block):
        return blocked(grid.dtype, arrays, tuple(block))
    return rebuilt(grid.dtype, arrays, tuple(block), shape)


def sliced(grid: QParams, shape: Shape, items: Sequence[Any]) -> QParams:
    """Under an integer or a slice for each axis, and None for each new one."""
    if not varies(grid):
        return grid
    arrays, own = parameters(grid, len(shape)), zip(block_of(grid, len(shape)), shape, strict=True)
    block: list[int | None] = []
    lengths: list[int] = []
    for item in items:
        size, length = (None, 1) if item is None else next(own)
        key, before = item, (slice(None),) * len(block)
        if isinstance(item, int):
            key = item % length // size if size else 0
        else:
            positions = range(length)[item or slice(None)]
            if item is not None and size != 1:
                key, size = _blocks_at(positions, size)
            block.append(size)
            lengths.append(len(positions))
        arrays = [values[(*before, key, ...)] for values in arrays]
    return _like(grid, arrays, block, tuple(lengths))


def _blocks_at(positions: range, size: int | None) -> tuple[Any, int | None]:
    """Which blocks some positions use, and the blocks' new size: finer if a cut splits one."""
    if size is None or not positions:
        return slice(None if size is None else 0), size
    first, last = positions[0] // size, positions[-1] // size
    if first == last or (positions.step == 1 and positions[0] % size == 0):
        return slice(first, last + 1), size
    finer = math.gcd(size, positions[0]) if positions.step == 1 else 1
    return np.arange(positions.start, positions.stop, positions.step * finer) // size, finer


def gathered(grid: QParams, old: Shape, new: Shape, items: Sequence[Any]) -> QParams:
    """Under a key with an item for each axis, some of them index arrays.

    None stands for a new axis, True and False for 0-d masks, and an ellipsis for no axes at all.
    """
    if not varies(grid):
        return grid
    if 0 in new:
        return QParams(1, 0, grid.dtype)
    on_axes = [item for item in items if isinstance(item, int | slice | np.ndarray)]
    on_axes = [item for item in on_axes if not isinstance(item, bool)]
    cut = sliced(grid, old, [item if isinstance(item, slice) else slice(None) for item in on_axes])
    own = zip(block_of(cut, len(old)), old, strict=True)
    key, block, places = [], [], []
    for place, item in enumerate(items):
        is_on_axis = not (item is None or item is ... or isinstance(item, bool))
        size, length = next(own) if is_on_axis else (None, 1)
        if item is None or isinstance(item, slice):
            block.append(size)
        elif item is not ...:
            places.append((place, len(block)))
        if is_on_axis:
            is_slice = isinstance(item, slice)
            item = slice(None) if is_slice else np.intp(item) % length // (size or length)
        key.append(item)
    arrays = [values[tuple(key)] for values in parameters(cut, len(old))]
    # NumPy puts the index arrays' axes where they stood, or first if they stood apart.
    at = places[0][1] if places[-1][0] - places[0][0] < len(places) else 0
    for axis in range(at, at + len(new) - len(block)):
        firsts = [values.take([0], axis) for values in arrays]
        agree = all((a == b).all() for a, b in zip(arrays, firsts, strict=True))
        arrays = firsts if agree and grid.block is None else arrays
        block.insert(axis, None if arrays is firsts else 1)
    return _like(grid, arrays, block, new)


def transposed(grid: QParams, shape: Shape, order: list[int]) -> QParams:
    if not varies(grid):
        return grid
    arrays = [values.transpose(order) for values in parameters(grid, len(order))]
    block = block_of(grid, len(order))
    return _like(grid, arrays, [block[axis] for axis in order], shape)


def reshaped(grid: QParams, old: Shape, new: Shape) -> QParams:
    if not varies(grid):
        return grid
    arrays, first = parameters(grid, len(old)), 0
    block: list[int | None] = [None] * len(new)
    for axis, size in enumerate(block_of(grid, len(old))):
        before = math.prod(old[:axis])
        same = [
            n for n in range(first, len(new)) if (new[n], math.prod(new[:n])) == (old[axis], before)
        ]
        if size is not None and same:
            block[same[0]], first = size, same[0] + 1
        elif arrays[0].shape[axis] != 1:
            raise ValueError(
                f"cannot reshape {old} to {new}: the scales vary along axis {axis}, so it must "
                "stay whole; requantize to a per-tensor grid first"
            )
    counts = block_counts(tuple(block), new)
    return _like(grid, [values.reshape(counts) for values in arrays], block, new)


def broadcast(grid: QParams, old: Shape, new: Shape) -> QParams:
    if not varies(grid):
        return grid
    added = len(new) - len(old)
    own = zip(block_of(grid, len(old)), old, strict=True)
    block = [None] * added + [None if length == 1 else size for size, length in own]
    return _like(grid, [a[(None,) * added] for a in parameters(grid, len(old))], block, new)


def simplest(grid: QParams) -> QParams:
    """Channels that all agree, as a per-tensor grid."""
    if grid.axis is None or not len(grid.scale) or grid.scale[0] <= 0:
        return grid
    scale, zero_point, offset = arrays = parameters(grid, grid.axis + 1)
    if any(np.ptp(values) for values in arrays):
        return grid
    return QParams(scale.flat[0], zero_point.flat[0], grid.dtype, offset=offset.flat[0])
