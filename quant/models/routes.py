"""Where an operator that moves data puts the channels of one axis."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from quant.models.report import Shape

ALL = slice(None)

# The output's axis, or None if a single channel was taken, and which channels arrive.
Arrival: TypeAlias = tuple[int | None, Any]
# From an input's axis, its shape, the outputs' shapes and an output's position. None: lost.
Route: TypeAlias = Callable[[int, Shape, Sequence[Shape], int], Arrival | None]


def lost(axis: int, shape: Shape, results: Sequence[Shape], which: int) -> Arrival | None:
    return None


def in_place(axis: int, shape: Shape, results: Sequence[Shape], which: int) -> Arrival | None:
    return axis, ALL


def resized(axis: int, shape: Shape, results: Sequence[Shape], which: int) -> Arrival | None:
    """For pads, tiles and pools, which leave an axis alone if they keep its length."""
    result = results[which]
    if shape and result and len(shape) == len(result) and shape[axis] == result[axis]:
        return axis, ALL
    return None


def reshaped(axis: int, shape: Shape, results: Sequence[Shape], which: int) -> Arrival | None:
    result = results[which]
    if not shape or not result or shape[axis] is None:
        return None
    before, after = size_of(shape[:axis]), size_of(shape[axis + 1 :])
    for at, length in enumerate(result):
        sides = [(before, size_of(result[:at])), (after, size_of(result[at + 1 :]))]
        if length == shape[axis] and any(old is not None and old == new for old, new in sides):
            return at, ALL
    return None


def transposed(order: Sequence[int] | None) -> Route:
    """No `order` reverses the axes."""

    def route(axis: int, shape: Shape, results: Sequence[Shape], which: int) -> Arrival | None:
        if order:
            return [item % len(order) for item in order].index(axis), ALL
        return (len(shape) - 1 - axis, ALL) if shape else None

    return route


def indexed(keys: Mapping[int, Any]) -> Route:
    """`keys` maps axes to a slice, a list of positions, or a position that removes the axis."""

    def route(axis: int, shape: Shape, results: Sequence[Shape], which: int) -> Arrival | None:
        if not shape:
            return None
        cuts = {at % len(shape): key for at, key in keys.items()}
        removed = [at for at, key in cuts.items() if isinstance(key, int)]
        target = None if axis in removed else axis - sum(at < axis for at in removed)
        return target, cuts.get(axis, ALL)

    return route


def split(along: int) -> Route:
    starts: list[int | None] = []

    def route(axis: int, shape: Shape, results: Sequence[Shape], which: int) -> Arrival | None:
        if not starts:
            starts.extend(offsets([result[along] if result else None for result in results]))
        if not shape or starts[which + 1] is None:
            return None
        return indexed({along: slice(*starts[which : which + 2])})(axis, shape, results, which)

    return route


def unstacked(along: int) -> Route:
    return lambda axis, shape, results, which: indexed({along: which})(axis, shape, results, which)


def offsets(lengths: Sequence[int | None]) -> list[int | None]:
    """Where each piece starts, and where the last one ends, as far as that is known."""
    starts: list[int | None] = [0]
    for length in lengths:
        last = starts[-1]
        starts.append(None if last is None or length is None else last + length)
    return starts


def size_of(shape: Shape) -> int | None:
    return None if shape is None or None in shape else math.prod(length or 0 for length in shape)
