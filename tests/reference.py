"""docs/arithmetic.md in plain NumPy, for the tests to compare with."""

import math

import numpy as np

from quant import QTensor

F32, F64 = np.float32, np.float64
FORMULAS = {  # from codes, from floats
    "onnx": ("div_even", "div_even"),
    "armnn": ("div_away", "div_away"),
    "torch-2.12": ("mul_even", "mul_even"),
    "torch-2.13": ("zp_fma_even", "zp_fma_even"),
    "tflite-reference": ("q31_double", "div_away"),
    "tflite-concat": ("affine_away", "div_away"),
    "xnnpack": ("q8_up", "mul_even"),
    "xnnpack-2.5": ("q15_up", "mul_even"),
}


def broadcast(qparams, ndim):
    shape = [-1 if axis == qparams.axis else 1 for axis in range(ndim)]
    return np.reshape(F32(qparams.scale), shape), np.reshape(F32(qparams.zero_point), shape)


def real(tensor):
    """The float32 values of a QTensor or an array."""
    if not isinstance(tensor, QTensor):
        return tensor.astype(F32)
    scale, zero = broadcast(tensor.qparams, tensor.ndim)
    return (tensor.data.astype(F32) - zero) * scale


def away(x):
    return np.trunc(F64(x) + np.copysign(0.5, x))


def fma(a, b, c):
    """a * b + c rounded once. The float64 sum is rounded to odd, so rounding it again is safe."""
    product = F64(a) * F64(b)
    total = np.array(product + c)
    carried = total - product
    lost = (product - (total - carried)) + (c - carried)
    is_even = total.view(np.int64) % 2 == 0
    return F32(np.where((abs(lost) > 0) & is_even, np.nextafter(total, lost * np.inf), total))


def from_real(x, scale, zero, formula):
    if formula == "div_even":
        return np.rint(x / scale) + zero
    if formula == "div_away":
        return away(x / scale) + zero
    if formula == "mul_even":
        return np.rint(x * (F32(1) / scale)) + zero
    return np.rint(fma(x, F32(1) / scale, zero))


def from_codes(tensor, scale, formula):
    d = tensor.data.astype(np.int64) - tensor.zero_point
    if formula == "affine_away":
        ratio = F32(tensor.scale) * (F32(1) / F32(scale))
        return away(tensor.data.astype(F32) * ratio + F32(-tensor.zero_point) * ratio)
    if formula in ("q8_up", "q15_up"):
        ratio = float(F32(tensor.scale) / F32(scale))
        one = 256 if formula == "q8_up" else 2 ** min(15, 15 - math.frexp(ratio)[1])
        return (d * round(one * ratio) + one // 2) // one
    fraction, exponent = math.frexp(tensor.scale / scale)
    multiplier = int(away(fraction * 2**31))
    if multiplier == 2**31:
        multiplier, exponent = 2**30, exponent + 1
    if exponent < -31:
        multiplier = exponent = 0
    high = (d.astype(object) * 2 ** max(exponent, 0) * multiplier + 2**30) // 2**31  # unbounded
    return away(np.array(high, F64) / 2 ** max(-exponent, 0))


def codes(tensor, qparams, rounding="onnx"):
    """A QTensor's or a float array's codes on `qparams`."""
    is_quantized = isinstance(tensor, QTensor)
    if is_quantized and tensor.qparams == qparams:
        return tensor.data
    formula = FORMULAS[rounding][not is_quantized]
    with np.errstate(all="ignore"):
        if formula in ("affine_away", "q8_up", "q15_up", "q31_double"):
            result = from_codes(tensor, qparams.scale, formula) + qparams.zero_point
        else:
            result = from_real(real(tensor), *broadcast(qparams, tensor.ndim), formula)
    limits = np.iinfo(qparams.dtype)
    return np.clip(result, limits.min, limits.max).astype(qparams.dtype)


def join(op, tensors, axis, qparams=None, dtype=None, rounding="onnx"):
    """Convert each input, then copy: the codes on `qparams`, or else floats of `dtype`."""
    copy = np.stack if op == "stack" else np.concatenate
    if qparams is None:
        with np.errstate(over="ignore"):
            return copy([real(tensor).astype(dtype) for tensor in tensors], axis)
    if qparams.axis is None:
        return copy([codes(tensor, qparams, rounding) for tensor in tensors], axis)
    return codes(copy([real(tensor) for tensor in tensors], axis), qparams, rounding)


def assert_same(actual, expected):
    """Bit for bit, in dtype and shape too."""
    actual = actual.data if isinstance(actual, QTensor) else actual
    assert (actual.dtype.name, actual.shape) == (expected.dtype.name, expected.shape)
    native = expected.dtype.newbyteorder("=")
    if actual.astype(native).tobytes() != expected.astype(native).tobytes():
        np.testing.assert_array_equal(actual, expected)
        raise AssertionError("equal values with different bits")
