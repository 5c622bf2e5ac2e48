"""Choosing a grid for a range, or for the values of one array."""
from quant.core.grid import as_numbers

from libc.float cimport FLT_MAX, FLT_MIN
from libc.math cimport fabs, isfinite, rint

from quant.core.dtypes cimport code_type
from quant.core.grid cimport block_counts, per_tensor, varying
from quant.cpu.scan cimport Range, range_at, value_range
from quant.kernels.types cimport FLOAT_CODE, Traits, middle_code, traits

cnp.import_array()


def choose_qparams(lo, hi, dtype="int8", *, symmetric=False):
    """The grid that spans `lo` to `hi`, widened to hold zero, by ONNX Runtime's formula."""
    cdef double low = single(lo, "lo"), high = single(hi, "hi")
    cdef Type type = code_type(dtype)
    if not (isfinite(low) and isfinite(high) and low <= high):
        raise ValueError(f"the range is {lo} to {hi}; it must be finite, with lo <= hi")
    cdef Choice choice = cover(low, high, type, SYMMETRIC if symmetric else HOLDS_ZERO)
    return per_tensor(choice.scale, choice.zero, 0, type)


cdef double single(object value, str name) except? -1:
    return value if isinstance(value, float) else as_numbers(value, name).item()


cdef Choice cover(double low, double high, Type type, Fit fit) except *:
    cdef Traits row = traits(type)
    cdef bint is_centred = fit == SYMMETRIC or row.family == FLOAT_CODE
    cdef double offset = 0
    if low > high:  # there are no values
        low = high = 0
    if fit == OFFSET:
        offset = (low + high) / 2 if is_centred else low
        if fabs(offset) <= FLT_MAX:
            offset = <float>offset
    else:
        low, high = min(low, 0), max(high, 0)
    cdef double span = high - (offset if fit == OFFSET else low)
    if is_centred:
        span = 2 * max(offset - low, high - offset)
    cdef double scale = max(span / (row.highest - row.lowest), FLT_MIN)
    if max(scale, fabs(offset)) > FLT_MAX:
        raise ValueError(f"the range {low:g} to {high:g} needs a scale beyond float32")
    if is_centred or fit == OFFSET:
        return Choice(scale, middle_code(type) if is_centred else row.lowest, offset + 0.0)
    return Choice(scale, <int>rint(row.lowest - low / scale) if span else 0, 0)


cdef cnp.ndarray finite_range(object tensor, int axis, tuple block, Fit fit, Py_ssize_t index):
    cdef cnp.ndarray bounds = value_range(tensor, axis, block, fit != OFFSET)
    cdef Py_ssize_t channel
    cdef Range span
    for channel in range(cnp.PyArray_DIM(bounds, 1)):
        span = range_at(bounds, channel)
        if span.low != span.low or span.high != span.high:
            raise ValueError(f"input {index} holds NaN, which no code stands for")
        if span.low <= span.high and not (isfinite(span.low) and isfinite(span.high)):
            raise ValueError(f"input {index} holds infinity, so no grid covers it; "
                             "pass qparams= to let it saturate")
    return bounds


cdef cnp.ndarray new_parameters(Py_ssize_t channels):
    cdef cnp.npy_intp[2] shape = [3, channels]
    return cnp.PyArray_EMPTY(2, shape, cnp.NPY_FLOAT, False)


cdef QParams grid_for_values(object data, Type type, int axis, tuple block, Fit fit):
    """The grid that spans one float array, or each of its channels or blocks."""
    cdef cnp.ndarray bounds = finite_range(data, axis, block, fit, 0)
    cdef Py_ssize_t channel
    cdef Choice choice
    cdef Range span
    if axis < 0 and not block:
        span = range_at(bounds, 0)
        choice = cover(span.low, span.high, type, fit)
        return per_tensor(choice.scale, choice.zero, choice.offset, type)
    cdef cnp.ndarray parameters = new_parameters(cnp.PyArray_DIM(bounds, 1))
    for channel in range(cnp.PyArray_DIM(bounds, 1)):
        span = range_at(bounds, channel)
        set_channel(parameters, channel, cover(span.low, span.high, type, fit))
    if block is not None:
        parameters = parameters.reshape(3, *block_counts(block, data.shape)).copy()
    return varying(parameters, type, axis, block)
