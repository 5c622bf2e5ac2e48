"""The public calls. Each is a join: a conversion is a join of one input."""
import numpy as np

from quant.core import protocol, values, views
from quant.core.backends import refuse_device
from quant.core.dtypes import FLOATS, holds_floats
from quant.core.spec import TensorSpec  # no-cython-lint: released pickles look for it here

cimport cython

from quant.core.arrays cimport ndim_of
from quant.core.dtypes cimport as_dtype, code_type
from quant.core.grid cimport checked_block
from quant.core.operands cimport (
    CONCAT, CONVERT, STACK, Kind, Operand, Operands, describe, read_out,
)
from quant.core.tensor cimport as_array, as_tensor, find_axis, hold
from quant.cpu.run cimport run
from quant.kernels.types cimport is_float, middle_code
from quant.planner.cover cimport HOLDS_ZERO, OFFSET, SYMMETRIC, grid_for_values
from quant.planner.prepare cimport prepare

include "qtensor.pxi"

cdef object FLOAT32 = np.dtype(np.float32)


def concat(tensors, axis=0, *, qparams=None, dtype=None, rounding="onnx", out=None):
    """Join QTensors or arrays along an existing axis.

    Inputs on different grids are converted to one that covers them all; if that would collapse
    an input, `PrecisionLossError` is raised. `qparams` sets the grid instead, or is "shared" to
    accept the loss, or "keep" for a lossless result that holds each input's scales. A float
    `dtype` dequantizes. `out`, an array or a QTensor, is filled and returned. `rounding` is one of
    `ROUNDINGS`.
    """
    if axis is None:
        tensors, axis = [as_tensor(tensor).reshape(-1) for tensor in tensors], 0
    return join(describe(tensors), CONCAT, axis, qparams, dtype, rounding, out)


def stack(tensors, axis=0, *, qparams=None, dtype=None, rounding="onnx", out=None):
    """Join QTensors or arrays of one shape along a new axis. The options are `concat`'s."""
    return join(describe(tensors), STACK, axis, qparams, dtype, rounding, out)


def quantize(x, qparams=None, *, dtype=None, axis=None, block=None, symmetric=False, offset=False,
             rounding="onnx", out=None):
    """Floats as a QTensor: on `qparams`, on the grid of `out`, or on one that spans them.

    `dtype` (int8, unless `out` says otherwise), `axis` or `block`, and `symmetric` or `offset`
    shape a chosen grid. With `offset`, it spans the lowest to the highest value.
    """
    cdef Operands inputs = describe((x,))
    cdef const Operand* item = &inputs.items[0]
    if item.qparams or not is_float(item.type):
        found = "a QTensor; use requantize" if item.qparams else (<object>item.array).dtype
        raise TypeError(f"quantize takes {', '.join(FLOATS)}, but the input is {found}")
    grid = out.qparams if qparams is None and isinstance(out, QTensor) else qparams
    cdef int ndim = ndim_of(item.array)
    cdef int channel_axis = -1 if axis is None else find_axis(axis, ndim)
    if block is not None:
        block = checked_block(block, ndim)
    if axis is not None and block is not None or symmetric and offset:
        raise ValueError("a grid has either an axis or a block, and is symmetric or has an offset")
    if offset is not False and offset is not True and not isinstance(offset, np.bool_):
        raise TypeError(f"offset is {offset!r}; it must be True or False. A value goes in qparams")
    if grid is None:
        if dtype is None:
            dtype = "int8" if out is None else as_array(out).dtype
        qparams = grid_for_values(inputs.tensor(0), code_type(dtype), channel_axis, block or None,
                                  SYMMETRIC if symmetric else OFFSET if offset else HOLDS_ZERO)
    elif isinstance(grid, QParams):
        if axis is not None and grid.axis not in (channel_axis, channel_axis - ndim):
            raise ValueError(f"axis is {axis}, but the grid is {grid}")
        if block is not None and grid.block != block:
            raise ValueError(f"block is {block}, but the grid is {grid}")
        if symmetric and np.any(grid.zero_point != middle_code((<QParams>grid).type)):
            raise ValueError(f"symmetric is True, but the grid is {grid}")
    return join(inputs, CONVERT, None, qparams, dtype, rounding, out)


def dequantize(t, dtype=None, *, out=None):
    """The real values of a QTensor, as float32 unless `dtype` or `out` says otherwise."""
    if dtype is not None:
        dtype = as_dtype(dtype)
    else:
        dtype = FLOAT32 if out is None else as_tensor(out).dtype
    if dtype is not FLOAT32 and not holds_floats(dtype):
        raise TypeError(f"dequantize gives floats, but dtype or out is {dtype}")
    return join(quantized(t, "dequantize"), CONVERT, None, None, dtype, "onnx", out)


def requantize(t, qparams, *, rounding="onnx", out=None):
    """A QTensor's values on the grid `qparams`."""
    if not isinstance(qparams, QParams):
        raise TypeError(f"qparams is {qparams!r}; it must be a QParams")
    return join(quantized(t, "requantize"), CONVERT, None, qparams, None, rounding, out)


cdef Operands quantized(object tensor, str caller):
    if not isinstance(tensor, QTensor):
        raise TypeError(f"{caller} takes a QTensor, not {type(tensor).__name__}")
    return describe((tensor,))


cdef inline object join(Operands inputs, Kind kind, object axis, object qparams, object dtype,
                        object rounding, object out):
    cdef Operand out_item
    cdef const Operand* given = read_out(inputs, out, &out_item)
    cdef Recipe recipe = prepare(inputs, kind, axis, qparams, dtype, rounding, given)
    return finish(recipe, run(recipe, inputs, out, given), out)
