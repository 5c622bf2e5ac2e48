"""Aliases for annotations."""

from typing import TypeAlias

from quant.api.join import QTensor
from quant.core.pieces import Array as Array

Tensor: TypeAlias = QTensor | Array
