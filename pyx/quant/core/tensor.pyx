"""Codes with their grid, and what may stand for a tensor or an axis."""
import sys

import numpy as np

from quant.core.backends import is_on_device
from quant.core.dtypes import ML_DTYPES
from quant.core.grid import as_numbers, fields

cimport cython
cimport numpy as cnp

from quant.core.dtypes cimport as_dtype, type_from_number
from quant.core.grid cimport block_counts

cnp.import_array()


cdef extern from "Python.h":
    Py_ssize_t PyNumber_AsSsize_t(object, void*) except? -1


@cython.no_gc
@cython.freelist(16)
cdef class Quantized:
    """The part of a QTensor that converts nothing."""

    def __init__(self, data, scale, zero_point=0, *, axis=None, layout=None, block=None,
                 offset=0.0):
        if self.data is not None:
            raise AttributeError("a QTensor's data and parameters cannot be replaced")
        data = as_array(data)
        layout = checked_layout(layout, data.ndim) if layout is not None else None
        if axis is not None:
            axis = find_axis(axis, data.ndim, layout)
            if np.ndim(scale) == 0:
                scale = np.full(data.shape[axis], as_numbers(scale, "scale"))
        elif block is None and not (isinstance(scale, float) and type(zero_point) is int
                                    and type(offset) is float):
            axis = implied_axis(data.shape, scale, zero_point, offset)
        grid = QParams(scale, zero_point, data.dtype, axis, block=block, offset=offset)
        hold(self, data, grid if grid.parameters is None else fit(grid, data.shape), layout)

    cdef QParams checked_qparams(self):
        """An array's shape and dtype can be set in place, which would change what codes mean."""
        if self.fitted_shape is not None and self.fitted_shape != self.data.shape:
            raise ValueError(f"a QTensor's data was reshaped in place, from {self.fitted_shape} to "
                             f"{self.data.shape}; use QTensor.reshape")
        if type_from_number((<cnp.dtype?>self.data.dtype).type_num) != self.params.type:
            raise TypeError(f"a QTensor holds {self.data.dtype}, but its parameters are for "
                            f"{self.params.dtype}")
        return self.params

    @property
    def qparams(self):
        return self.checked_qparams()

    @property
    def scale(self):
        return self.checked_qparams().scale

    @property
    def zero_point(self):
        return self.checked_qparams().zero_point

    @property
    def offset(self):
        return self.checked_qparams().offset

    @property
    def block(self):
        return self.checked_qparams().block

    @property
    def axis(self):
        return self.checked_qparams().axis

    @property
    def dtype(self):
        return self.params.dtype

    @property
    def shape(self):
        return self.data.shape

    @property
    def ndim(self):
        return self.data.ndim

    @property
    def size(self):
        return self.data.size

    @property
    def nbytes(self):
        return self.data.nbytes

    def __len__(self):
        return len(self.data)

    def with_codes(self, data, QParams qparams not None, str layout=None):
        """A tensor of this class, from parts that are known to fit."""
        cdef Quantized tensor = type(self).__new__(type(self))
        hold(tensor, data, qparams, layout)
        return tensor

    def __repr__(self):
        layout = f", layout={self.layout!r}" if self.layout else ""
        return f"QTensor(shape={self.shape}, dtype={self.dtype}, {fields(self.params)}{layout})"


cdef object implied_axis(tuple shape, object scale, object zero_point, object offset):
    """Parameters with no axis or block must have the data's rank. A vector's axis is 0."""
    axis = None
    for name, given in (("scale", scale), ("zero_point", zero_point), ("offset", offset)):
        numbers = as_numbers(given, name)
        if numbers.size != 1 and numbers.ndim != len(shape):
            raise ValueError(f"{name} has shape {numbers.shape} and the data {shape}; it needs one "
                             "value, the data's rank, or an axis to lie along")
        axis = 0 if numbers.size != 1 and numbers.ndim == 1 else axis
    return axis


cpdef object as_array(object data):
    """An ndarray or a device array on the memory of `data`, where it has any."""
    if cnp.PyArray_CheckExact(data) or isinstance(data, np.memmap) or is_on_device(data):
        return data
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        raise TypeError("a masked array would lose its mask; fill it first")
    if isinstance(data, bytes):
        return np.frombuffer(data, np.uint8)
    if hasattr(data, "requires_grad"):  # PyTorch lends out only detached tensors of NumPy's types
        data, name = data.detach(), str(data.dtype).removeprefix("torch.")
        if name in ML_DTYPES:
            bits = getattr(sys.modules["torch"], f"int{8 * data.element_size()}")
            return np.asarray(data.view(bits)).view(as_dtype(name))
    if hasattr(data, "__dlpack__") and not hasattr(data, "__array__"):
        return np.from_dlpack(data)
    return np.asarray(data)


cpdef object as_tensor(object value):
    return value if isinstance(value, Quantized) else as_array(value)


cpdef object data_of(object tensor):
    return (<Quantized>tensor).data if isinstance(tensor, Quantized) else tensor


cpdef int find_axis(object axis, int ndim, str layout=None) except -1:
    """The non-negative axis that a number or one of the layout's letters names."""
    if isinstance(axis, str):
        if layout is None or len(axis) != 1 or axis not in layout:
            found = "there is no layout" if layout is None else f"the layout is {layout!r}"
            raise np.exceptions.AxisError(f"axis is {axis!r}, but {found}")
        return layout.index(axis)
    cdef Py_ssize_t index = PyNumber_AsSsize_t(axis, NULL)
    if not -ndim <= index < ndim:
        raise np.exceptions.AxisError(axis, ndim)
    return index + ndim if index < 0 else index


cpdef QParams fit(QParams qparams, tuple shape):
    """`qparams`, checked against a tensor's shape and with a non-negative axis."""
    if qparams.parameters is None:
        return qparams
    if qparams.block is not None:
        if not has_blocks_for(qparams, shape):
            needed = (f"{block_counts(qparams.block, shape)}" if len(shape) == len(qparams.block)
                      else f"{len(shape)} axes")
            raise ValueError(f"scale has shape {qparams.scale.shape}, but blocks of "
                             f"{qparams.block} in the shape {shape} need {needed}")
        return qparams
    cdef int axis = find_axis(qparams.grid.axis, len(shape))
    if shape[axis] is not None and shape[axis] != qparams.grid.channels:
        raise ValueError(f"there are {qparams.grid.channels} scales, but axis {axis} of the shape "
                         f"{shape} has length {shape[axis]}")
    return qparams.along(axis)


cdef bint has_blocks_for(QParams qparams, tuple shape) except -1:
    cdef Py_ssize_t axis
    if len(shape) != len(qparams.block):
        return False
    for axis in range(len(shape)):
        length, size = shape[axis], qparams.block[axis]
        if length is not None and size is not None and (
                -(-length // size) != cnp.PyArray_DIM(qparams.parameters, axis + 1)):
            return False
    return True


cpdef str checked_layout(object layout, int ndim):
    if not isinstance(layout, str):
        raise TypeError(f"layout is {layout!r}; it must be a string such as 'NHWC'")
    if not len(layout) == len(set(layout)) == ndim or not all(map(str.isalpha, layout)):
        raise ValueError(f"layout is {layout!r}; it needs {ndim} different letters, one per axis")
    return str(layout)
