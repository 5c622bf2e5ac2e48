"""Aliases for annotations."""

from typing import Any, TypeAlias

import numpy as np

from quant._tensor import QTensor

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Tensor: TypeAlias = QTensor | Array
