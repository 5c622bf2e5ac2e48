"""Descriptions of tensors that do not exist yet."""

import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from quant.core.dtypes import as_dtype
from quant.core.grid import QParams
from quant.core.tensor import checked_layout, fit


@dataclass(frozen=True, init=False, repr=False)
class TensorSpec:
    """A tensor's shape, dtype, grid and layout, without its data.

    None is a length, or a whole shape, that a model leaves open; such a spec cannot be planned.
    """

    shape: Any
    dtype: np.dtype[Any]
    qparams: QParams | None
    layout: str | None

    def __init__(
        self, shape: Any, dtype: Any, qparams: QParams | None = None, layout: str | None = None
    ) -> None:
        if shape is not None:
            lengths = shape if np.iterable(shape) else [shape]
            shape = tuple(n if n is None else operator.index(n) for n in lengths)
            if min(filter(None, shape), default=0) < 0:
                raise ValueError(f"the shape is {shape}; lengths cannot be negative")
        dtype = as_dtype(dtype).newbyteorder("=")
        if qparams is not None:
            qparams = qparams if shape is None else fit(qparams, shape)
            if qparams.dtype != dtype:
                raise ValueError(f"dtype is {dtype}, but qparams are for {qparams.dtype}")
        layout = None if layout is None else checked_layout(layout, len(shape))
        vars(self).update(shape=shape, dtype=dtype, qparams=qparams, layout=layout)

    def __repr__(self) -> str:
        grid = f", {self.qparams}" if self.qparams else ""
        layout = f", layout={self.layout!r}" if self.layout else ""
        return f"TensorSpec({self.shape}, '{self.dtype}'{grid}{layout})"
