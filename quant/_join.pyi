from collections.abc import Iterable
from typing import Any, Literal

from numpy.typing import DTypeLike

from quant._params import QParams
from quant._tensor import QTensor
from quant._types import Array

def concat(
    tensors: Iterable[Any],
    axis: int | str | None = 0,
    *,
    qparams: QParams | Literal["keep", "shared"] | None = None,
    dtype: DTypeLike | None = None,
    rounding: str = "onnx",
    out: Any = None,
) -> Any: ...
def stack(
    tensors: Iterable[Any],
    axis: int = 0,
    *,
    qparams: QParams | Literal["keep", "shared"] | None = None,
    dtype: DTypeLike | None = None,
    rounding: str = "onnx",
    out: Any = None,
) -> Any: ...
def quantize(
    x: Any,
    qparams: QParams | None = None,
    *,
    dtype: DTypeLike | None = None,
    axis: int | None = None,
    symmetric: bool = False,
    rounding: str = "onnx",
    out: Any = None,
) -> QTensor: ...
def dequantize(t: QTensor, dtype: DTypeLike | None = None, *, out: Any = None) -> Array: ...
def requantize(
    t: QTensor, qparams: QParams, *, rounding: str = "onnx", out: Any = None
) -> QTensor: ...
