from typing import Any, NamedTuple

import numpy as np

from quant.core.grid import QParams

class Step(NamedTuple):
    method: str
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
    def slots(self, array: Any) -> list[Any]: ...

def row_pitch(array: Any, axis: int) -> int | None: ...
