from typing import Any, final

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

@final
class QParams:
    def __init__(
        self,
        scale: ArrayLike,
        zero_point: ArrayLike = 0,
        dtype: DTypeLike = "int8",
        axis: int | None = None,
    ) -> None: ...
    @property
    def scale(self) -> Any:
        """A float, or a float32 vector if there is an axis."""
    @property
    def zero_point(self) -> Any:
        """An int, or an int32 vector if there is an axis."""
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def axis(self) -> int | None: ...

def fields(qparams: QParams) -> str: ...
def choose_qparams(
    lo: float, hi: float, dtype: DTypeLike = "int8", *, symmetric: bool = False
) -> QParams: ...
