from collections.abc import Iterable
from typing import Any

from quant.core.recipe import Recipe

def rehearse(
    tensors: Iterable[Any], is_stack: bool, axis: Any, qparams: Any, dtype: Any, rounding: str
) -> Recipe: ...
