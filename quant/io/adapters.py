"""Tensors from and to other frameworks."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from quant._extras import require
from quant._tensor import QTensor, as_array
from quant._types import Tensor
from quant._views import as_tensor, data_of


def from_torch(t: Any) -> Tensor:
    """A quantized CPU tensor as a QTensor, with its codes copied; any other as an array view."""
    torch = require("torch", "torch")
    if not isinstance(t, torch.Tensor):
        raise TypeError(f"from_torch takes a torch.Tensor, not {type(t).__name__}")
    if not t.is_quantized:
        return as_array(t.detach())
    if t.dtype not in (torch.qint8, torch.quint8):
        raise TypeError(f"the tensor is {t.dtype}; only qint8 and quint8 have a QTensor")
    if t.qscheme() == torch.per_tensor_affine:
        return QTensor(t.int_repr(), t.q_scale(), t.q_zero_point())
    return QTensor(
        t.int_repr(),
        t.q_per_channel_scales().numpy(),
        t.q_per_channel_zero_points().numpy(),
        axis=t.q_per_channel_axis(),
    )


def to_torch(t: Any) -> Any:
    """A copy of an 8-bit QTensor as a quantized torch.Tensor, or of an array as a plain one."""
    torch = require("torch", "torch")
    tensor = as_tensor(t)
    data = torch.from_numpy(np.array(data_of(tensor), tensor.dtype.newbyteorder("=")))
    if not isinstance(tensor, QTensor):
        return data
    if tensor.dtype.itemsize != 1:
        raise TypeError(f"PyTorch has no quantized {tensor.dtype}; requantize or dequantize first")
    if tensor.axis is None:
        return torch._make_per_tensor_quantized_tensor(data, tensor.scale, tensor.zero_point)
    scales = torch.from_numpy(tensor.scale.astype(np.float64))
    zero_points = torch.from_numpy(tensor.zero_point.astype(np.int64))
    return torch._make_per_channel_quantized_tensor(data, scales, zero_points, tensor.axis)


def from_litert(array: Any, details: Mapping[str, Any]) -> Tensor:
    """`array` with the grid in its entry of `get_output_details()`, or plain if it has none."""
    data = as_array(array)
    if data.dtype != details.get("dtype", data.dtype):
        raise TypeError(f"the array is {data.dtype}, but details say {np.dtype(details['dtype'])}")
    if data.dtype.kind == "f":
        return data
    parameters = details.get("quantization_parameters", {})
    if len(parameters.get("scales", ())) > 1:
        axis = parameters["quantized_dimension"]
        return QTensor(data, parameters["scales"], parameters["zero_points"], axis=axis)
    if len(parameters.get("scales", ())) == 1:
        return QTensor(data, parameters["scales"], parameters["zero_points"])
    scale, zero_point = details.get("quantization", (0, 0))
    return QTensor(data, scale, zero_point) if scale else data
