"""Facts about the build and the machine."""

from typing import Any

import numpy as np

from quant import _isa, _threads


def runtime_info() -> dict[str, Any]:
    """The kernels in use, those that this CPU could run, the thread limit, and versions."""
    from importlib.metadata import version  # slow to import

    return {
        "version": version("quant-tensor"),
        "isa": _isa.current(),
        "available_isas": list(_isa.AVAILABLE),
        "threads": _threads.get_num_threads(),
        "openmp": _threads.OPENMP,
        "numpy": np.__version__,
    }
