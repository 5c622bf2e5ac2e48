"""Tensors from and to other frameworks."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from quant.api.aliases import Tensor
from quant.api.join import QTensor
from quant.core.dtypes import CODES, ML_DTYPES, every_code, holds_floats, traits_of
from quant.core.tensor import as_array, as_tensor, data_of
from quant.platform.extras import require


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
    scales, zero_points = t.q_per_channel_scales().numpy(), t.q_per_channel_zero_points().numpy()
    codes, axis = t.int_repr().numpy(), t.q_per_channel_axis()
    if np.isin(zero_points, every_code(codes.dtype)).all():
        return QTensor(codes, scales, zero_points, axis=axis)
    return QTensor(codes, scales, axis=axis, offset=-zero_points * scales)


def to_torch(t: Any) -> Any:
    """A copy of an 8-bit QTensor as a quantized torch.Tensor, or of an array as a plain one."""
    torch = require("torch", "torch")
    tensor = as_tensor(t)
    array = np.array(data_of(tensor), tensor.dtype.newbyteorder("="))
    name = array.dtype.name
    if not isinstance(tensor, QTensor):
        if name not in ML_DTYPES:
            return torch.from_numpy(array)
        if not (name == "bfloat16" or traits_of(name).bits == 8):
            raise TypeError(f"PyTorch has no plain {name}; convert it to int8 or a float first")
        return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, name))
    if name not in ("int8", "uint8") or tensor.block is not None or np.any(tensor.offset):
        raise TypeError(
            f"PyTorch has no quantized tensor on {tensor.qparams}; requantize or dequantize "
            "first, or pass its data and scale apart"
        )
    data = torch.from_numpy(array)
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
    if holds_floats(data.dtype):
        return data
    has_grid = "quantization" in details or "quantization_parameters" in details
    if not has_grid and data.dtype.name in CODES:
        raise ValueError(
            f"the details do not say what the {data.dtype} codes mean, and a CompiledModel's never "
            "do; pass an entry of Interpreter.get_output_details(), or use QTensor(array, scale)"
        )
    parameters = details.get("quantization_parameters", {})
    scales, zero_points = parameters.get("scales", ()), parameters.get("zero_points")
    if len(scales) == 0:
        scales, zero_points = details.get("quantization", (0, 0))
    if not np.any(scales):  # how LiteRT says that a tensor is not quantized
        return data
    axis = parameters["quantized_dimension"] if np.size(scales) > 1 else None
    return QTensor(data, scales, zero_points, axis=axis)
