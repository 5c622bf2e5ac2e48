"""Facts about the build and the machine."""

from typing import Any

import numpy as np

from quant.cpu import threads
from quant.kernels import dispatch


def runtime_info() -> dict[str, Any]:
    """The kernels in use, those that this CPU could run, the thread limit, and versions."""
    from importlib.metadata import version  # slow to import

    return {
        "version": version("quant-tensor"),
        "isa": dispatch.current(),
        "available_isas": list(dispatch.AVAILABLE),
        "threads": threads.get_num_threads(),
        "openmp": threads.OPENMP,
        "numpy": np.__version__,
    }
