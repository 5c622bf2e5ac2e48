from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

CODES: tuple[str, ...]
FLOATS: tuple[str, ...]
ML_DTYPES: tuple[str, ...]

class Traits(NamedTuple):
    bits: int
    lowest: float
    highest: float
    is_float_code: bool

def as_dtype(dtype: DTypeLike) -> np.dtype[Any]: ...
def holds_floats(dtype: np.dtype[Any]) -> bool: ...
def holds_codes(dtype: np.dtype[Any]) -> bool: ...
def traits_of(dtype: DTypeLike) -> Traits: ...
def every_code(dtype: DTypeLike) -> np.ndarray[Any, np.dtype[Any]]: ...
