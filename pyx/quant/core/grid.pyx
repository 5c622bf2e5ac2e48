"""Grids: what codes mean."""
import operator

import numpy as np

cimport cython
cimport numpy as cnp
from libc.float cimport FLT_MAX, FLT_MIN
from libc.math cimport isfinite, rint
from libc.string cimport memcmp

from quant.core.dtypes cimport code_type, dtype_of
from quant.kernels.types cimport code_count, highest_code, lowest_code, middle_code

cnp.import_array()


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class QParams:
    """A grid: the code `q` means the real value `(q - zero_point) * scale`.

    Immutable, hashable and equal by value. With `axis`, scale and zero point are read-only
    vectors along that axis, and a scalar for one of them is repeated.
    """

    def __init__(self, scale, zero_point=0, dtype="int8", axis=None):
        if self.grid.scale or self.scales is not None:
            raise AttributeError("QParams is immutable")
        self.type = code_type(dtype)
        if axis is None:
            self.grid.zero = checked_zero(single(zero_point, "zero_point"), self.type)
            self.grid.scale, self.grid.axis = checked_scale(single(scale, "scale")), -1
            return
        scales, zeros = vectors(scale, zero_point)
        cdef const double[::1] scale_view = scales, zero_view = zeros
        cdef Py_ssize_t channel
        for channel in range(len(scale_view)):
            checked_scale(scale_view[channel])
            checked_zero(zero_view[channel], self.type)
        hold(self, scales.astype(np.float32), zeros.astype(np.float32) + 0, operator.index(axis))

    @property
    def scale(self):
        return self.grid.scale if self.scales is None else self.scales.view()

    @property
    def zero_point(self):
        if self.zeros is None:
            return <int>self.grid.zero
        if self.zero_points is None:
            zero_points = self.zeros.astype(np.int32)
            zero_points.flags.writeable = False
            self.zero_points = zero_points
        return self.zero_points.view()

    @property
    def dtype(self):
        return dtype_of(self.type)

    @property
    def axis(self):
        return None if self.scales is None else self.grid.axis

    cdef bint equals(self, QParams other) noexcept:
        cdef size_t size = self.grid.channels * sizeof(float)
        if self.type != other.type or (self.scales is None) != (other.scales is None):
            return False
        if self.scales is None:
            return self.grid.scale == other.grid.scale and self.grid.zero == other.grid.zero
        return (self.grid.axis == other.grid.axis and self.grid.channels == other.grid.channels
                and memcmp(self.grid.scales, other.grid.scales, size) == 0
                and memcmp(self.grid.zeros, other.grid.zeros, size) == 0)

    cdef QParams along(self, int axis):
        """These per-axis parameters, for the same channels on another axis."""
        if axis == self.grid.axis:
            return self
        return per_axis(self.scales, self.zeros, self.type, axis)

    def __eq__(self, other):
        return self.equals(other) if isinstance(other, QParams) else NotImplemented

    def __hash__(self):
        if self.scales is None:
            return hash((self.grid.scale, self.grid.zero, self.type))
        return hash((self.scales.tobytes(), self.zeros.tobytes(), self.type, self.grid.axis))

    def __reduce__(self):
        return QParams, (self.scale, self.zero_point, self.dtype.name, self.axis)

    def __repr__(self):
        return f"QParams({fields(self)}, dtype='{self.dtype}')"


def fields(QParams qparams):
    """Scale, zero point and axis, as a `repr` shows them."""
    if qparams.scales is None:
        return f"scale={np.float32(qparams.scale)!s}, zero_point={qparams.zero_point}"
    scales, zero_points = [
        np.array2string(vector, 999, separator=", ", threshold=6, edgeitems=2,
                        formatter={"all": str})
        for vector in (qparams.scale, qparams.zero_point)]
    return f"scale={scales}, zero_point={zero_points}, axis={qparams.axis}"


def choose_qparams(lo, hi, dtype="int8", *, symmetric=False):
    """The grid that spans `lo` to `hi`, widened to hold zero, by ONNX Runtime's formula."""
    cdef double low = single(lo, "lo"), high = single(hi, "hi")
    cdef Type type = code_type(dtype)
    cdef Grid grid
    if not (isfinite(low) and isfinite(high) and low <= high):
        raise ValueError(f"the range is {lo} to {hi}; it must be finite, with lo <= hi")
    cover(low, high, type, symmetric, &grid)
    return per_tensor(grid.scale, grid.zero, type)


cdef int cover(double low, double high, Type type, bint symmetric, Grid* grid) except -1:
    low, high = min(low, 0), max(high, 0)
    cdef double span = 2 * max(-low, high) if symmetric else high - low
    cdef double scale = max(span / (code_count(type) - 1), FLT_MIN)
    if scale > FLT_MAX:
        raise ValueError(f"the range {low:g} to {high:g} needs a scale beyond float32")
    grid.scale, grid.axis = <float>scale, -1
    if symmetric:
        grid.zero = middle_code(type)
    else:
        grid.zero = <int>rint(lowest_code(type) - low / scale) if span else 0
    return 0


cdef QParams per_tensor(float scale, float zero, Type type):
    cdef QParams qparams = QParams.__new__(QParams)
    qparams.grid.scale, qparams.grid.zero, qparams.grid.axis, qparams.type = scale, zero, -1, type
    return qparams


cdef QParams per_axis(cnp.ndarray scales, cnp.ndarray zeros, Type type, int axis):
    """Takes over two contiguous float32 vectors of valid values."""
    cdef QParams qparams = QParams.__new__(QParams)
    qparams.type = type
    hold(qparams, scales, zeros, axis)
    return qparams


cdef void hold(QParams qparams, cnp.ndarray scales, cnp.ndarray zeros, int axis) noexcept:
    cnp.PyArray_CLEARFLAGS(scales, cnp.NPY_ARRAY_WRITEABLE)
    qparams.scales, qparams.zeros = scales, zeros
    qparams.grid = Grid(0, 0, axis, cnp.PyArray_SIZE(scales), <float*>cnp.PyArray_DATA(scales),
                        <float*>cnp.PyArray_DATA(zeros))
    cdef Py_ssize_t channel
    for channel in range(qparams.grid.channels):
        qparams.grid.scale = max(qparams.grid.scale, qparams.grid.scales[channel])


cdef object as_numbers(object value, str name):
    numbers = np.asarray(value)
    if numbers.dtype.kind == "b" or not np.can_cast(numbers.dtype, np.float64, "same_kind"):
        raise TypeError(f"{name} is {value!r}; it must be a real number")
    return numbers.astype(np.float64)


cdef double single(object value, str name) except? -1:
    if isinstance(value, float) or type(value) is int or isinstance(value, (np.float32, np.int32)):
        return value
    numbers = as_numbers(value, name)
    if numbers.size != 1:
        raise ValueError(f"{name} has {numbers.size} values; it needs one, or an axis to lie along")
    return numbers.item()


cdef tuple vectors(object scale, object zero_point):
    scales, zeros = as_numbers(scale, "scale"), as_numbers(zero_point, "zero_point")
    if (max(scales.ndim, zeros.ndim) != 1
            or scales.ndim == zeros.ndim and scales.size != zeros.size):
        raise ValueError(
            f"scale has shape {scales.shape} and zero_point {zeros.shape}; with an axis they must "
            "be vectors of one length, or a vector and a scalar")
    shape = scales.shape or zeros.shape
    return np.full(shape, scales), np.full(shape, zeros)


cdef float checked_scale(double scale) except -1:
    if not (isfinite(<float>scale) and <float>scale > 0):
        raise ValueError(f"scale is {scale}; as a float32 it must be finite and positive")
    return <float>scale


cdef int checked_zero(double zero, Type type) except? -1:
    if not (lowest_code(type) <= zero <= highest_code(type) and zero == rint(zero)):
        raise ValueError(f"zero_point is {repr(zero).removesuffix('.0')}; for {dtype_of(type)} it "
                         f"must be a whole number from {lowest_code(type)} to {highest_code(type)}")
    return <int>zero
