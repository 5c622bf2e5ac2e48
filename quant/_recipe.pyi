from typing import Any, NamedTuple

import numpy as np

from quant._params import QParams

class Step(NamedTuple):
    route: str
    length: int
    source: Any
    target: Any
    formula: Any
    table: bytes | None
    may_overflow: bool | None

class Recipe:
    shape: tuple[int, ...]
    axis: int | None
    dtype: np.dtype[Any]
    qparams: QParams | None
    layout: str | None
    def step(self, index: int) -> Step: ...
