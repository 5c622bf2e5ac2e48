"""NumPy's functions on QTensors: the joins are ours, and the rest see the real values."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from quant.core.tensor import Quantized


def call(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    # Unwrapped, it does not come back here for QTensors in a container of another kind.
    return inspect.unwrap(function)(
        *_real(args), **{name: _real(value) for name, value in kwargs.items()}
    )


def join(
    ours: Callable[..., Any],
    arrays: Any,
    axis: Any = 0,
    out: Any = None,
    *,
    dtype: Any = None,
    casting: str = "same_kind",
) -> Any:
    if casting != "same_kind":
        raise TypeError("casting= has no meaning for QTensors; use quant.concat or quant.stack")
    return ours(arrays, axis, dtype=dtype, out=out)


def _real(value: Any) -> Any:
    if isinstance(value, list | tuple):
        items = [_real(item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if not isinstance(value, Quantized):
        return value
    values = np.asarray(value)
    values.flags.writeable = False  # a write to this copy would be lost without a word
    return values
