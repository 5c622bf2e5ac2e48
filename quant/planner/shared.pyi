from collections.abc import Iterable
from typing import Any

from numpy.typing import DTypeLike

from quant.core.grid import QParams

def shared_qparams(
    tensors: Iterable[Any], dtype: DTypeLike | None = None, *, observed: bool = False
) -> QParams: ...
