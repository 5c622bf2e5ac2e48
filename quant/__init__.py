"""Concatenate and stack quantized tensors."""

import importlib
import pkgutil
import sys
from typing import TYPE_CHECKING

# In a checkout this folder shadows the installed package, which has the compiled modules. The
# rooms that hold some have no __init__.py, so that they span both too.
__path__ = pkgutil.extend_path(__path__, __name__)

from quant.api.join import QTensor, concat, dequantize, quantize, requantize, stack
from quant.api.plan import Plan, plan_concat, plan_stack
from quant.api.runtime import runtime_info
from quant.api.split import split, unstack
from quant.check.report import InputReport, Report
from quant.check.validate import validate
from quant.core.backends import BACKENDS
from quant.core.grid import QParams
from quant.core.rules import ROUNDINGS
from quant.core.spec import TensorSpec
from quant.cpu.threads import get_num_threads, set_num_threads
from quant.io.adapters import from_litert, from_torch, to_torch
from quant.models import Audit, audit, repair
from quant.planner.cover import choose_qparams
from quant.planner.refusal import PrecisionLossError
from quant.planner.shared import shared_qparams

if TYPE_CHECKING:
    from quant.io.files import load, save
else:

    def __getattr__(name: str) -> object:
        """The code for files would double the time of the import."""
        if name not in ("load", "save"):
            raise AttributeError(f"module 'quant' has no attribute {name!r}")
        return getattr(importlib.import_module("quant.io.files"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


BACKENDS["pyopencl.array"] = "quant.opencl.backend"
# Pickles name the module that a class was in when they were saved.
sys.modules |= {
    f"quant.{then}": sys.modules[f"quant.{now}"]
    for then, now in {
        "_tensor": "api.join",
        "_params": "core.grid",
        "_report": "check.report",
        "_audit": "models",
        "_audit.report": "models.report",
    }.items()
}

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
    "repair",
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
