"""Text and JSON for people and programs to read."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from quant.core.grid import QParams


def printable(text: str) -> str:
    """`text` with its control characters escaped, so that a name cannot drive a terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """One line for each row, with the columns lined up."""
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def describe(shape: Sequence[int | None] | None, qparams: QParams | None) -> dict[str, Any]:
    """A tensor's shape and grid, as JSON."""
    described: dict[str, Any] = {"shape": None if shape is None else list(shape)}
    if qparams is not None:
        described |= {
            "dtype": qparams.dtype.name,
            "scale": np.asarray(qparams.scale).tolist(),
            "zero_point": np.asarray(qparams.zero_point).tolist(),
            "axis": qparams.axis,
        }
        if qparams.block is not None:
            described["block"] = list(qparams.block)
        if np.any(qparams.offset):
            described["offset"] = np.asarray(qparams.offset).tolist()
    return described
