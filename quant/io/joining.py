"""Joins of tensors in files: decided on the whole, and carried out a piece at a time."""

import bisect
import itertools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from quant.api.aliases import Tensor
from quant.api.join import concat
from quant.check.loss import Loss
from quant.core import granularity
from quant.core.dtypes import as_dtype
from quant.core.pieces import piece_keys
from quant.core.recipe import Recipe
from quant.core.tensor import data_of
from quant.io.disk import Scratch
from quant.io.entries import Bytes, Entry, Span, Streamed, bytes_of
from quant.io.packing import Unpacked
from quant.io.stored import Lazy
from quant.planner.prepare import rehearse
from quant.planner.refusal import Refusal

FEW = 1 << 14  # elements of an input, too few for a piece of their own
UNPACKED_BYTES = 1 << 27  # of one join's inputs; more go through a temporary file


class Request(NamedTuple):
    """A join's arguments, but for the tensors."""

    is_stack: bool
    axis: Any
    qparams: Any
    dtype: Any
    rounding: str


def viewed(tensors: Sequence[Lazy]) -> list[Tensor]:
    """The tensors of one join, with few of their values in memory."""
    entries = [tensor.data for tensor in tensors]
    with closing(Scratch()) as scratch:
        if sum(entry.nbytes for entry in entries if isinstance(entry, Unpacked)) > UNPACKED_BYTES:
            entries = [
                Span.of(one, scratch) if isinstance(one, Unpacked) else one for one in entries
            ]
        return [one.holding(entry.view()) for one, entry in zip(tensors, entries, strict=True)]


def _stand_in(tensor: Lazy) -> Tensor:
    """One that costs nothing, for questions that the values have no say in."""
    data = tensor.data
    if data.is_free_to_view or data.dtype.startswith(("object", "void", "str", "bytes")):
        return tensor.holding(data.view())
    return tensor.holding(np.broadcast_to(np.zeros((), as_dtype(data.dtype)), data.shape))


def join_lazily(
    inputs: list[Lazy], reopen: Callable[[], list[Lazy]], request: Request, loss: Loss
) -> Lazy:
    """A result whose data holds on to no arrays. Making it adds to `loss`.

    `reopen` gives the inputs again, since the scales of a whole model would fill the memory.
    """
    recipe = _decided(inputs, request)
    axis, shape, dtype = recipe.axis or 0, recipe.shape, recipe.dtype.name
    data: Entry
    if all(_copies(recipe, [tensor.data for tensor in inputs])):
        data = _copied([tensor.data for tensor in inputs], shape, axis, request.is_stack)
    else:
        grid = recipe.qparams
        if grid is None or not granularity.varies(grid):
            request = Request(request.is_stack, axis, grid, recipe.dtype, request.rounding)
        data = Streamed.of(shape, dtype, partial(_converted_pieces, reopen, request, loss))
    return Lazy(data, recipe.qparams, recipe.layout)


def _decided(inputs: list[Lazy], request: Request) -> Recipe:
    if all(tensor.qparams for tensor in inputs) and not all(
        tensor.data.is_free_to_view for tensor in inputs
    ):
        with suppress(Refusal):  # the real values may be spared
            recipe = rehearse([_stand_in(tensor) for tensor in inputs], *request)
            if all(_copies(recipe, [tensor.data for tensor in inputs])):
                return recipe
    return rehearse(viewed(inputs), *request)


def _copies(recipe: Recipe, inputs: Sequence[Entry | Tensor]) -> list[bool]:
    """For each input, whether its codes stay as they are."""
    return [
        one.dtype == recipe.dtype and recipe.step(index).method == "copy"
        for index, one in enumerate(inputs)
    ]


def _copied(entries: list[Entry], shape: tuple[int, ...], axis: int, is_stack: bool) -> Entry:
    """Packed codes stay packed where each input starts on a word."""
    first = entries[0]
    if isinstance(first, Unpacked):
        packing = first.packing
        words = [
            one.words for one in entries if isinstance(one, Unpacked) and one.packing == packing
        ]
        if packing.is_flat:
            lengths = [entry.size if _is_end_to_end(shape, axis) else 1 for entry in entries]
        elif axis == len(shape) - 1:
            lengths = [1 if is_stack else entry.shape[-1] for entry in entries]
        else:
            lengths = []
        per_word = packing.per_word(first.dtype)
        is_aligned = not any(length % per_word for length in lengths[: None if is_stack else -1])
        if len(words) == len(entries) and is_aligned:
            place = (0, False) if packing.is_flat else (axis, is_stack)
            joined = _copied(words, packing.shape_of(shape, first.dtype), *place)
            return packing.unpack(joined, shape, first.dtype)
    return Streamed.of(shape, first.dtype, partial(_copied_pieces, entries, shape, axis, is_stack))


def _is_end_to_end(shape: tuple[int, ...], axis: int) -> bool:
    return math.prod(shape[:axis]) == 1


def _copied_pieces(
    entries: list[Entry], shape: tuple[int, ...], axis: int, is_stack: bool
) -> Iterator[Bytes]:
    if _is_end_to_end(shape, axis):
        for entry in entries:
            yield from entry.pieces()
        return
    for _, parts in _cut(viewed([Lazy(entry) for entry in entries]), shape, axis, is_stack):
        yield bytes_of(concat(parts.values(), axis))


def _converted_pieces(
    reopen: Callable[[], list[Lazy]], request: Request, loss: Loss
) -> Iterator[Bytes]:
    tensors = viewed(reopen())
    recipe = rehearse(tensors, *request)
    shape, axis, whole = recipe.shape, recipe.axis or 0, recipe.qparams
    is_copied = _copies(recipe, tensors)
    for key, parts in _cut(tensors, shape, axis, request.is_stack):
        first, *others = parts
        if is_copied[first] and not others:
            yield bytes_of(data_of(parts[first]))
            continue
        grid = whole and granularity.sliced(whole, shape, key)
        try:
            piece = concat(
                parts.values(), axis, qparams=grid, dtype=recipe.dtype, rounding=request.rounding
            )
        except ValueError as error:  # it counts the inputs of this piece only
            raise ValueError(_renumbered(str(error), list(parts))) from error
        loss.add(list(parts.values()), piece, axis)
        yield bytes_of(data_of(piece))


def _renumbered(message: str, indices: list[int]) -> str:
    return re.sub(r"(?<=input )\d+", lambda found: str(indices[int(found[0])]), message)


def _cut(
    tensors: list[Tensor], shape: tuple[int, ...], axis: int, is_stack: bool
) -> Iterator[tuple[tuple[Any, ...], dict[int, Tensor]]]:
    """Each piece of the result: its key, and by position the inputs' parts to concatenate."""
    if is_stack:
        tensors = [tensor[(*[slice(None)] * axis, None)] for tensor in tensors]
    starts = [0, *itertools.accumulate(tensor.shape[axis] for tensor in tensors)]
    keys = piece_keys(shape)
    if _is_end_to_end(shape, axis) and math.prod(shape) > FEW * len(tensors):
        keys = _keys_by_input(tensors, starts, axis)
    for key in keys:
        key, parts = key[:-1], {}
        low, high = key[axis].start, min(key[axis].stop, shape[axis])
        for index in range(bisect.bisect_right(starts, low) - 1, bisect.bisect_left(starts, high)):
            if starts[index] < starts[index + 1]:
                own = slice(max(low - starts[index], 0), high - starts[index])
                parts[index] = tensors[index][(*key[:axis], own, *key[axis + 1 :])]
        yield key, parts


def _keys_by_input(
    tensors: list[Tensor], starts: list[int], axis: int
) -> Iterator[tuple[Any, ...]]:
    """Pieces that do not span inputs, so that those which are copied go straight to the file."""
    for tensor, (start, end) in zip(tensors, itertools.pairwise(starts), strict=True):
        for key in piece_keys(tensor.shape):
            own = slice(start + key[axis].start, min(start + key[axis].stop, end))
            yield (*key[:axis], own, *key[axis + 1 :])
