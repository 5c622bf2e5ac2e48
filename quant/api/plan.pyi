from collections.abc import Iterable
from typing import Any, Literal, final

from numpy.typing import DTypeLike

from quant.core.grid import QParams
from quant.core.spec import TensorSpec

@final
class Plan:
    @property
    def output(self) -> TensorSpec: ...
    def __call__(self, tensors: Iterable[Any], out: Any = None) -> Any: ...
    def empty(self) -> Any: ...
    def views(self, out: Any) -> tuple[Any, ...]: ...

def plan_concat(
    specs: Iterable[Any],
    axis: int | str = 0,
    *,
    qparams: QParams | Literal["keep", "shared"] | None = None,
    dtype: DTypeLike | None = None,
    rounding: str = "onnx",
    alignment: int | None = None,
) -> Plan: ...
def plan_stack(
    specs: Iterable[Any],
    axis: int = 0,
    *,
    qparams: QParams | Literal["keep", "shared"] | None = None,
    dtype: DTypeLike | None = None,
    rounding: str = "onnx",
    alignment: int | None = None,
) -> Plan: ...
