"""Grids: what codes mean."""
import functools
import operator

import numpy as np

cimport cython
cimport numpy as cnp
from libc.math cimport isfinite, rint
from libc.stdint cimport int32_t
from libc.string cimport memcmp, memcpy

from quant.core.dtypes cimport code_type, dtype_of
from quant.kernels.granularity cimport Cut
from quant.kernels.types cimport highest_code, is_float_code, lowest_code

cnp.import_array()

include "parameters.pxi"

cdef enum:
    MAGNITUDE = 0x7FFFFFFF


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class QParams:
    """A grid: the code `q` means the real value `(q - zero_point) * scale + offset`.

    Immutable, hashable and equal by value. With `axis`, the parameters are read-only vectors along
    that axis. With `block`, they have the data's rank, and one set for each block of that shape.
    With neither, arrays broadcast against the data.
    """

    def __init__(self, scale, zero_point=0, dtype="int8", axis=None, *, block=None, offset=0.0):
        if self.grid.channels or self.parameters is not None:
            raise AttributeError("QParams is immutable")
        self.type = code_type(dtype)
        if axis is not None or block is not None or not (
                is_number(scale) and is_number(zero_point) and is_number(offset)):
            given, axis, block = arranged(scale, zero_point, offset, axis, block)
            if axis is not None or block is not None:
                hold(self, checked(given, self.type), -1 if axis is None else axis, block)
                return
            scale, zero_point, offset = [array.item() for array in given]
        self.grid.zero = checked_zero(zero_point, self.type)
        self.grid.offset = checked_finite(offset, "offset") + <float>0
        if not (isfinite(<float><double>scale) and <float><double>scale > 0):
            raise ValueError(f"scale is {scale}; as a float32 it must be finite and positive")
        self.grid.scale, self.grid.axis, self.grid.channels = <double>scale, -1, 1

    @property
    def scale(self):
        return self.grid.scale if self.parameters is None else self.parameters[0]

    @property
    def zero_point(self):
        if self.parameters is None:
            return <int>self.grid.zero
        if self.zero_points is None:
            zero_points = self.parameters[1].astype(np.int32)
            zero_points.flags.writeable = False
            self.zero_points = zero_points
        return self.zero_points.view()

    @property
    def offset(self):
        return self.grid.offset if self.parameters is None else self.parameters[2]

    @property
    def dtype(self):
        return dtype_of(self.type)

    @property
    def axis(self):
        return None if self.parameters is None or self.block is not None else self.grid.axis

    cdef bint equals(self, QParams other) noexcept:
        if self.type != other.type or (self.parameters is None) != (other.parameters is None):
            return False
        if self.parameters is None:
            return (self.grid.scale == other.grid.scale and self.grid.zero == other.grid.zero
                    and self.grid.offset == other.grid.offset)
        return (self.grid.axis == other.grid.axis and self.block == other.block
                and cnp.PyArray_SAMESHAPE(self.parameters, other.parameters)
                and memcmp(self.grid.scales, other.grid.scales,
                           cnp.PyArray_NBYTES(self.parameters)) == 0)

    cdef QParams along(self, int axis):
        """These per-axis parameters, for the same channels on another axis."""
        return self if axis == self.grid.axis else varying(self.parameters, self.type, axis, None)

    def __eq__(self, other):
        return self.equals(other) if isinstance(other, QParams) else NotImplemented

    def __hash__(self):
        if self.parameters is None:
            return hash((self.grid.scale, self.grid.zero, self.grid.offset, self.type))
        return hash((self.parameters.tobytes(), self.type, self.grid.axis, self.block))

    def __reduce__(self):
        build = QParams
        if self.block is not None or self.grid.offset:
            build = functools.partial(QParams, block=self.block, offset=self.offset)
        return build, (self.scale, self.zero_point, self.dtype.name, self.axis)

    def __repr__(self):
        return f"QParams({fields(self)}, dtype='{self.dtype}')"


def fields(QParams qparams):
    """The parameters and where they lie, as a `repr` shows them."""
    names = ["scale", "zero_point", "offset"][:3 if qparams.grid.offset else 2]
    shown = [f"{name}={brief(getattr(qparams, name))}" for name in names]
    if qparams.block is not None:
        shown.append(f"block={qparams.block}")
    elif qparams.axis is not None:
        shown.append(f"axis={qparams.axis}")
    return ", ".join(shown)


cdef str brief(object values):
    if not isinstance(values, np.ndarray):
        return str(np.float32(values) if isinstance(values, float) else values)
    text = np.array2string(values.ravel(), 999, separator=", ", threshold=6, edgeitems=2,
                           formatter={"all": str})
    return text if values.ndim == 1 else f"{text} in {values.shape}"


cdef QParams per_tensor(float scale, float zero, float offset, Type type):
    cdef QParams qparams = QParams.__new__(QParams)
    qparams.grid.scale, qparams.grid.zero, qparams.grid.offset = scale, zero, offset
    qparams.grid.axis, qparams.grid.channels, qparams.type = -1, 1, type
    return qparams


cdef QParams varying(cnp.ndarray parameters, Type type, int axis, tuple block):
    """Takes over a contiguous float32 array of valid parameters."""
    cdef QParams qparams = QParams.__new__(QParams)
    qparams.type = type
    hold(qparams, parameters, axis, block)
    return qparams


cdef int hold(QParams qparams, cnp.ndarray parameters, int axis, tuple block) except -1:
    cdef Py_ssize_t count = cnp.PyArray_SIZE(parameters) // 3, channel
    cdef const float* scales = <float*>cnp.PyArray_DATA(parameters)
    cdef const float* zeros = scales + count
    cdef const float* offsets = zeros + count
    cdef Grid grid = Grid(0, 0, zeros[0] if count else 0, axis, count, scales, NULL, NULL, NULL, 0)
    # Magnitudes are compared as integers, which the compiler may reorder and so vectorize.
    cdef const int32_t* words = <int32_t*>cnp.PyArray_DATA(parameters)
    cdef int32_t largest = 0, least = MAGNITUDE, farthest = 0, differs = 0
    for channel in range(count):
        largest = max(largest, words[channel] & MAGNITUDE)
        least = min(least, words[channel] & MAGNITUDE)
        differs |= zeros[channel] != grid.zero
        farthest = max(farthest, words[2 * count + channel] & MAGNITUDE)
    memcpy(&grid.scale, &largest, 4)
    memcpy(&grid.offset, &farthest, 4)
    grid.has_zero_scale, grid.zeros = least == 0, zeros if differs else NULL
    grid.offsets = offsets if grid.offset else NULL
    if block is not None:
        qparams.cuts = cuts_of(block, (<object>parameters).shape[1:])
        grid.cuts = <Cut*>cnp.PyArray_DATA(qparams.cuts)
    cnp.PyArray_CLEARFLAGS(parameters, cnp.NPY_ARRAY_WRITEABLE)
    qparams.grid, qparams.parameters, qparams.block = grid, parameters, block
    return 0


cdef cnp.ndarray cuts_of(tuple block, tuple counts):
    """A Cut for each axis, where the parameters have the shape `counts`."""
    cdef cnp.npy_intp[2] shape = [len(block), 2]
    cdef cnp.ndarray array = cnp.PyArray_EMPTY(2, shape, cnp.NPY_INTP, False)
    cdef Cut* cuts = <Cut*>cnp.PyArray_DATA(array)
    cdef Py_ssize_t stride = 1, axis
    for axis in reversed(range(len(block))):
        cuts[axis] = Cut(block[axis], stride) if counts[axis] > 1 else Cut(1, 0)
        stride *= counts[axis]
    return array


cpdef tuple block_counts(tuple block, tuple shape):
    """How many blocks lie along each axis. An open length gives None."""
    return tuple([1 if size is None else length and -(-length // size)
                  for size, length in zip(block, shape)])
