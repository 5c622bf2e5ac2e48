from numpy.typing import DTypeLike

from quant.core.grid import QParams

def choose_qparams(
    lo: float, hi: float, dtype: DTypeLike = "int8", *, symmetric: bool = False
) -> QParams: ...
