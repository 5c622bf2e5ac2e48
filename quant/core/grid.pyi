from collections.abc import Iterable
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
        *,
        block: Iterable[int | None] | None = None,
        offset: ArrayLike = 0.0,
    ) -> None: ...
    @property
    def scale(self) -> Any:
        """A float, or a float32 array if the grid varies."""
    @property
    def zero_point(self) -> Any:
        """An int, or an int32 array if the grid varies."""
    @property
    def offset(self) -> Any: ...
    @property
    def block(self) -> tuple[int | None, ...] | None: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def axis(self) -> int | None: ...

def fields(qparams: QParams) -> str: ...
def block_counts(block: tuple[int | None, ...], shape: tuple[Any, ...]) -> tuple[Any, ...]: ...
