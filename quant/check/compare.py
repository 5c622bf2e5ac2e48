"""Comparing one input with its part of a result, piece by piece."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from quant.api.aliases import Array, Tensor
from quant.api.join import QTensor, concat, quantize, requantize, wrap
from quant.core.dtypes import every_code, holds_floats, traits_of
from quant.core.granularity import varies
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
    if a.dtype == b.dtype and a.itemsize == 1:  # ml_dtypes compares one element at a time
        differ = a.view(np.uint8) != b.view(np.uint8)
        if not differ.any():
            return differ
    with np.errstate(invalid="ignore"):
        differ = a != b
        return differ & ((a == a) | (b == b)) if differ.any() else differ  # NaN equals NaN


def is_table(given: QTensor, result: Tensor) -> bool:
    """Whether each of an input's 256 codes has one result, wherever it stands."""
    is_varied = varies(given.qparams) or (isinstance(result, QTensor) and varies(result.qparams))
    return traits_of(given.dtype).bits == 8 and not is_varied


def matching(given: Tensor, result: Tensor, roundings: Iterable[str]) -> list[str]:
    """Those that reproduce `result`. Rules that would do the same here are tried once."""
    verdicts: dict[object, bool] = {}
    effects = {rounding: _effect(given, result, rounding) for rounding in roundings}
    for rounding, effect in effects.items():
        if effect not in verdicts:
            verdicts[effect] = _reproduces(given, result, rounding)
    return [rounding for rounding, effect in effects.items() if verdicts[effect]]


def _effect(given: Tensor, result: Tensor, rounding: str) -> object:
    if not isinstance(result, QTensor) or getattr(given, "qparams", None) == result.qparams:
        return None  # no rule has a say
    if isinstance(given, QTensor) and is_table(given, result):
        with suppress(ValueError, TypeError):
            codes = wrap(every_code(given.dtype), given.qparams)
            return requantize(codes, result.qparams, rounding=rounding).data.tobytes()
    return rounding


def _reproduces(given: Tensor, result: Tensor, rounding: str) -> bool:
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
