"""Joins on an OpenCL device.

A device tensor is a `pyopencl.array.Array`, or a QTensor whose `data` is one. `concat`, `stack`,
plans and the conversions take them and return them, with the same bytes as on the CPU.
"""

import functools
from typing import Any

from quant.api.join import QTensor, wrap
from quant.core.backends import is_on_device
from quant.core.dtypes import ML_DTYPES
from quant.core.pieces import dense
from quant.core.tensor import as_tensor, data_of
from quant.opencl.device import cl, cl_array, device_of, flush_others, queue_of

__all__ = ["to_device", "to_host"]


def to_device(t: Any, queue: Any = None) -> Any:
    """A copy of a QTensor or an array on the device of `queue`, or on the default device."""
    tensor = as_tensor(t)
    if is_on_device(data_of(tensor)):
        raise TypeError("the tensor is already on a device")
    queue = _default_queue() if queue is None else queue
    data = dense(data_of(tensor))
    return _like(tensor, cl_array.to_device(queue, _as_bits(data)).view(data.dtype))


def to_host(t: Any) -> Any:
    """A copy of a device tensor in host memory."""
    array = t.data if isinstance(t, QTensor) else t
    if not is_on_device(array):
        raise TypeError("the tensor is not on a device")
    queue = queue_of(array)
    flush_others(queue, array.events)
    return _like(t, _as_bits(device_of(queue).dense(queue, array)).get(queue).view(array.dtype))


def _as_bits(array: Any) -> Any:
    """Transfers use the buffer protocol, which has no names for these types."""
    return array.view(f"u{array.dtype.itemsize}") if array.dtype.name in ML_DTYPES else array


def _like(tensor: Any, data: Any) -> Any:
    return wrap(data, tensor.qparams, tensor.layout) if isinstance(tensor, QTensor) else data


@functools.cache
def _default_queue() -> Any:
    try:
        return cl.CommandQueue(cl.create_some_context(interactive=False))
    except (cl.Error, RuntimeError) as error:
        raise RuntimeError(
            f"no OpenCL device was found ({error}); install a driver, such as your GPU maker's "
            "or Debian's pocl-opencl-icd"
        ) from error
