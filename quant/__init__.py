"""Concatenate and stack quantized tensors."""

import pkgutil

# In a checkout this folder shadows the installed package, which has the compiled modules.
__path__ = pkgutil.extend_path(__path__, __name__)

from quant import _blocks, _compare, _numpy_functions, _values, _views  # noqa: F401
from quant._collapse import PrecisionLossError
from quant._grids import shared_qparams
from quant._join import concat, dequantize, quantize, requantize, stack
from quant._params import QParams, choose_qparams
from quant._plan import Plan, plan_concat, plan_stack
from quant._report import InputReport, Report
from quant._rules import ROUNDINGS
from quant._runtime import runtime_info
from quant._tensor import QTensor, TensorSpec
from quant._threads import get_num_threads, set_num_threads
from quant._validate import validate
from quant._views import split, unstack
from quant.io.adapters import from_litert, from_torch, to_torch
from quant.io.files import load, save
from quant.models import Audit, audit

__all__ = [
    "ROUNDINGS",
    "Audit",
    "InputReport",
    "Plan",
    "PrecisionLossError",
    "QParams",
    "QTensor",
    "Report",
    "TensorSpec",
    "audit",
    "choose_qparams",
    "concat",
    "dequantize",
    "from_litert",
    "from_torch",
    "get_num_threads",
    "load",
    "plan_concat",
    "plan_stack",
    "quantize",
    "requantize",
    "runtime_info",
    "save",
    "set_num_threads",
    "shared_qparams",
    "split",
    "stack",
    "to_torch",
    "unstack",
    "validate",
]
