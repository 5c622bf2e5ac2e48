"""Comparing one input with its part of a result, piece by piece."""

from typing import Any

import numpy as np

from quant.api.aliases import Array, Tensor
from quant.api.join import QTensor, concat, quantize, requantize
from quant.core.dtypes import holds_floats
from quant.core.pieces import pieces
from quant.core.tensor import data_of
from quant.cpu.tally import Tally


def compare(
    given: Tensor, result: Tensor, reference: Tensor | None, tolerance: float
) -> tuple[Tally, tuple[int, ...] | None]:
    """The errors of `result`, and the index of its first wrong value."""
    tally, first_wrong = Tally(), None
    for key, parts in pieces(given, result, reference):
        wrong = tally.add(parts[0], parts[1], parts[2], tolerance)
        if not (isinstance(result, QTensor) or holds_floats(result.dtype)):  # there is no step
            wrong = int(next(iter(np.flatnonzero(_differ(parts[0], parts[1]))), -1))
        if wrong >= 0 and first_wrong is None:
            within = np.unravel_index(wrong, parts[0].shape)
            starts = [cut.start for cut in key[:-1]] if key else [0] * len(within)
            first_wrong = tuple(int(at + start) for at, start in zip(within, starts, strict=True))
    return tally, first_wrong


def _differ(a: Array, b: Array) -> Any:
    with np.errstate(invalid="ignore"):
        differ = a != b
        return differ & ((a == a) | (b == b)) if differ.any() else differ  # NaN equals NaN


def reproduces(given: Tensor, result: Tensor, rounding: str) -> bool:
    """Whether converting `given` under `rounding` gives exactly `result`."""
    for _, (piece, wanted) in pieces(given, result):
        try:
            if isinstance(wanted, QTensor):
                convert: Any = requantize if isinstance(piece, QTensor) else quantize
                ours = convert(piece, wanted.qparams, rounding=rounding).data
            else:
                with np.errstate(over="ignore"):
                    ours = concat([piece if piece.ndim else piece[None]], dtype=wanted.dtype)
        except (ValueError, TypeError):  # the rule does not apply to this conversion
            return False
        if _differ(ours.reshape(wanted.shape), data_of(wanted)).any():
            return False
    return True
