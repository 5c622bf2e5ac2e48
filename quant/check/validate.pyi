from collections.abc import Iterable
from typing import Any

from quant.check.report import Report

TOLERANCE: float

def validate(
    inputs: Iterable[Any],
    result: Any,
    axis: int | str = 0,
    *,
    reference: Iterable[Any] | None = None,
    tolerance: float = ...,
) -> Report: ...
