from quant.core.pieces import Array
from quant.core.tensor import Quantized

def value_range(tensor: Quantized | Array, axis: int) -> Array: ...
