"""Walking a tensor of any size in blocks that fit in a few megabytes."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

from quant._types import Array

BLOCK_ELEMENTS = 1 << 20


def blocks(shape: tuple[int, ...]) -> Iterator[tuple[Any, ...]]:
    """Keys that cut `shape` into blocks, in C order: a slice for each axis, then an ellipsis."""
    steps = [
        max(BLOCK_ELEMENTS // max(math.prod(shape[axis + 1 :]), 1), 1) for axis in range(len(shape))
    ]
    cuts = [
        [slice(start, start + step) for start in range(0, length, step)]
        for length, step in zip(shape, steps, strict=True)
    ]
    return itertools.product(*cuts, [...])


def memory_order(array: Array) -> list[int]:
    """The axes, the slowest first."""
    return sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))


def dense(array: Array) -> Array:
    """`array`, or a copy, that is C-contiguous, aligned and in the machine's byte order."""
    if array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative:
        return array
    return array.astype(array.dtype.newbyteorder("="), order="C")
