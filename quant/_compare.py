"""Comparing one input with its part of a result, block by block."""

import importlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from quant._blocks import BLOCK_ELEMENTS, blocks
from quant._collapse import FEWEST_LEVELS
from quant._errors import Tally
from quant._join import concat, quantize, requantize
from quant._params import QParams
from quant._scan import value_range
from quant._tensor import QTensor, is_on_device
from quant._types import Tensor
from quant._views import channels, data_of


def block_pairs(*tensors: Any) -> Iterator[tuple[tuple[Any, ...] | None, tuple[Any, ...]]]:
    """Matching blocks of tensors of one shape, each set with its key; None is the whole."""
    if tensors[0].size <= BLOCK_ELEMENTS:
        yield None, tensors
        return
    for key in blocks(tensors[0].shape):
        yield key, tuple(None if tensor is None else tensor[key] for tensor in tensors)


def compare(
    given: Tensor, result: Tensor, reference: Tensor | None, tolerance: float
) -> tuple[Tally, tuple[int, ...] | None]:
    """The errors of `result`, and the index of its first wrong value."""
    tally, first_wrong = Tally(), None
    for key, parts in block_pairs(given, result, reference):
        wrong = tally.add(parts[0], parts[1], parts[2], tolerance)
        if not isinstance(result, QTensor) and result.dtype.kind != "f":  # integers have no step
            wrong = int(next(iter(np.flatnonzero(parts[0] != parts[1])), -1))
        if wrong >= 0 and first_wrong is None:
            within = np.unravel_index(wrong, parts[0].shape)
            starts = [cut.start for cut in key[:-1]] if key else [0] * len(within)
            first_wrong = tuple(int(at + start) for at, start in zip(within, starts, strict=True))
    return tally, first_wrong


def converted(tensor: Tensor, qparams: QParams, rounding: str = "onnx") -> QTensor:
    if isinstance(tensor, QTensor):
        return requantize(tensor, qparams, rounding=rounding)
    return quantize(tensor, qparams, rounding=rounding)


def changes(tensor: Tensor, qparams: QParams) -> bool:
    """Whether any value of `tensor` is off the grid `qparams`."""
    if is_on_device(data_of(tensor)):
        return bool(importlib.import_module("quant.opencl._scan").changes(tensor, qparams))
    return any(
        compare(block, converted(block, grid), None, 1)[0].changed
        for block, grid in _with_grids(tensor, qparams)
    )


def _with_grids(tensor: Tensor, qparams: QParams) -> Iterator[tuple[Tensor, QParams]]:
    for key, (block,) in block_pairs(tensor):
        if key and qparams.axis is not None:
            yield block, channels(qparams, key[qparams.axis], qparams.axis)
        else:
            yield block, qparams


def vanishes(tensor: Tensor, qparams: QParams) -> bool:
    """Whether `tensor` has many different values, and all become zero on `qparams`."""
    is_blank = True
    pieces = [(tensor, qparams)] if is_on_device(data_of(tensor)) else _with_grids(tensor, qparams)
    for block, grid in pieces:
        peaks = np.abs(value_range(block, -1 if grid.axis is None else grid.axis))
        if (2 * peaks > grid.scale).any():
            return False
        is_blank &= not peaks.any()
    return not is_blank and has_many_values(tensor)


def has_many_values(tensor: Tensor) -> bool:
    if is_on_device(data_of(tensor)):
        scan = importlib.import_module("quant.opencl._scan")
        return bool(scan.has_values(tensor, FEWEST_LEVELS))
    seen = np.empty(0)
    for _, (block,) in block_pairs(tensor):
        seen = np.union1d(seen, np.asarray(block))
        if len(seen) >= FEWEST_LEVELS:
            return True
    return False


def reproduces(given: Tensor, result: Tensor, rounding: str) -> bool:
    """Whether converting `given` under `rounding` gives exactly `result`."""
    for _, (block, wanted) in block_pairs(given, result):
        try:
            if isinstance(wanted, QTensor):
                ours = converted(block, wanted.qparams, rounding).data
            else:
                with np.errstate(over="ignore"):
                    ours = concat([block if block.ndim else block[None]], dtype=wanted.dtype)
        except (ValueError, TypeError):  # the rule does not apply to this conversion
            return False
        if not np.array_equal(
            ours.reshape(wanted.shape), data_of(wanted), equal_nan=ours.dtype.kind == "f"
        ):
            return False
    return True
