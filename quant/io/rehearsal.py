"""A join's checks and choices without its work: a back end that keeps the recipe it is to run.

A plan would not do, because it never looks at values, and they decide some grids and refusals.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from quant.api.aliases import Tensor
from quant.api.join import QTensor, concat, stack
from quant.api.plan import plan_concat, plan_stack
from quant.core.backends import BACKENDS
from quant.core.dtypes import as_dtype
from quant.core.grid import QParams
from quant.core.recipe import Recipe
from quant.core.spec import TensorSpec
from quant.planner.shared import shared_qparams

FETCH = "it holds no values"
BACKENDS[__name__] = __name__


@dataclass(frozen=True)
class Request:
    """A join's arguments, but for the tensors."""

    is_stack: bool
    axis: Any
    qparams: Any = None
    dtype: Any = None
    rounding: str = "onnx"


@dataclass
class _Stage:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    recipe: Any = None


def owns(data: object) -> bool:
    return isinstance(data, _Stage)


def run(recipe: Recipe, tensors: list[Tensor], out: _Stage) -> _Stage:
    out.recipe = recipe
    return out


def rehearse(tensors: list[Tensor], request: Request) -> Recipe:
    """Raises what the join would."""
    stage = _stage(tensors, request)
    join: Any = stack if request.is_stack else concat
    join(tensors, request.axis, qparams=request.qparams, rounding=request.rounding, out=stage)
    recipe: Recipe = stage.recipe
    return recipe


def _stage(tensors: list[Tensor], request: Request) -> _Stage:
    """The result's shape and dtype, which are the same on any grids."""
    plan = plan_stack if request.is_stack else plan_concat
    dtype = request.dtype or getattr(request.qparams, "dtype", None)
    specs = [_on_unit_grid(tensor) for tensor in tensors]
    if dtype is None and request.qparams is None:
        is_all_codes = all(spec.qparams for spec in specs)
        output = plan(specs, request.axis, qparams="shared" if is_all_codes else None).output
        return _Stage(output.shape, output.dtype)
    if dtype is None:
        dtype = shared_dtype(tensors)
    shapes = [TensorSpec(spec.shape, "int8", None, spec.layout) for spec in specs]
    return _Stage(plan(shapes, request.axis).output.shape, as_dtype(dtype))


def shared_dtype(tensors: list[Tensor]) -> np.dtype[Any]:
    """That of the grid which `tensors` would share."""
    specs = [_on_unit_grid(tensor) for tensor in tensors if isinstance(tensor, QTensor)]
    return shared_qparams(specs).dtype if specs else as_dtype("int8")


def _on_unit_grid(tensor: Tensor) -> TensorSpec:
    if not isinstance(tensor, QTensor):
        return TensorSpec(tensor.shape, tensor.dtype)
    return TensorSpec(tensor.shape, tensor.dtype, QParams(1.0, 0, tensor.dtype), tensor.layout)
