from quant.core.pieces import Array
from quant.core.tensor import Quantized

def value_range(
    tensor: Quantized | Array,
    axis: int,
    block: tuple[int | None, ...] | None = None,
    holds_zero: bool = True,
) -> Array: ...
