"""OpenCL as a back end; see `quant.core.backends`."""

from quant.opencl.device import cl_array
from quant.opencl.join import run
from quant.opencl.scan import changes, extremes, has_values

__all__ = ["FETCH", "changes", "extremes", "has_values", "owns", "run"]

FETCH = "fetch it with quant.opencl.to_host"


def owns(data: object) -> bool:
    return isinstance(data, cl_array.Array)
