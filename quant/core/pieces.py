"""Walking a tensor of any size in pieces that fit in a few megabytes."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
PIECE_ELEMENTS = 1 << 20


def piece_keys(shape: tuple[int, ...]) -> Iterator[tuple[Any, ...]]:
    """Keys that cut `shape` into pieces, in C order: a slice for each axis, then an ellipsis."""
    steps = [
        max(PIECE_ELEMENTS // max(math.prod(shape[axis + 1 :]), 1), 1) for axis in range(len(shape))
    ]
    cuts = [
        [slice(start, start + step) for start in range(0, length, step)]
        for length, step in zip(shape, steps, strict=True)
    ]
    return itertools.product(*cuts, [...])


def pieces(*tensors: Any) -> Iterator[tuple[tuple[Any, ...] | None, tuple[Any, ...]]]:
    """Matching pieces of tensors of one shape, each set with its key; None is the whole."""
    if tensors[0].size <= PIECE_ELEMENTS:
        yield None, tensors
        return
    for key in piece_keys(tensors[0].shape):
        yield key, tuple(None if tensor is None else tensor[key] for tensor in tensors)


def memory_order(array: Array) -> list[int]:
    """The axes, the slowest first."""
    return sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))


def dense(array: Array) -> Array:
    """`array`, or a copy, that is C-contiguous, aligned and in the machine's byte order."""
    if array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative:
        return array
    return array.astype(array.dtype.newbyteorder("="), order="C")
