"""Quantized tensors, and descriptions of tensors that do not exist yet."""
import operator
import sys

import numpy as np

import quant  # the methods below call modules that import this one, so they look them up late
from quant._params import fields

cimport cython
cimport numpy as cnp

from quant._arrays cimport type_from_number

cnp.import_array()


cdef extern from "Python.h":
    Py_ssize_t PyNumber_AsSsize_t(object, void*) except? -1


@cython.final
@cython.no_gc
@cython.freelist(16)
cdef class QTensor:
    """Integer codes, wrapped without a copy, with the parameters that give them meaning.

    `axis` makes `scale` and `zero_point` per-channel. `layout` labels the axes, as in "NHWC".
    """

    def __init__(self, data, scale, zero_point=0, *, axis=None, layout=None):
        if self.data is not None:
            raise AttributeError("a QTensor's data and parameters cannot be replaced")
        data = as_array(data)
        layout = checked_layout(layout, data.ndim) if layout is not None else None
        if axis is None:
            hold(self, data, QParams(scale, zero_point, data.dtype), layout)
            return
        axis = find_axis(axis, data.ndim, layout)
        if np.ndim(scale) == 0:
            scale = np.full(data.shape[axis], scale)
        hold(self, data, fit(QParams(scale, zero_point, data.dtype, axis), data.shape), layout)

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

    def dequantize(self, dtype="float32"):
        """The real values, as a new array."""
        return quant.dequantize(self, dtype)

    def reshape(self, *shape):
        """As `ndarray.reshape`. A per-axis tensor's channel axis must stay whole."""
        return quant._views.reshape(self, shape)

    def transpose(self, *axes):
        """As `ndarray.transpose`; the channel axis and the layout follow."""
        return quant._views.transpose(self, axes)

    @property
    def T(self):
        return self.transpose()

    def copy(self):
        """The same grid and layout, with a copy of the codes."""
        return quant._views.copy(self)

    def item(self, *index):
        """One real value, as `ndarray.item` gives it."""
        return quant._values.item(self, index)

    def min(self, axis=None, *, keepdims=False):
        return quant._values.extreme(self, "min", axis, keepdims)

    def max(self, axis=None, *, keepdims=False):
        return quant._values.extreme(self, "max", axis, keepdims)

    def argmin(self, axis=None, *, keepdims=False):
        return quant._values.extreme(self, "argmin", axis, keepdims)

    def argmax(self, axis=None, *, keepdims=False):
        return quant._values.extreme(self, "argmax", axis, keepdims)

    def __richcmp__(self, other, int operation):
        return quant._values.compare(self, other, operation)

    def __contains__(self, value):
        return np.any(self == value)

    def __bool__(self):
        return bool(np.asarray(self))

    def __float__(self):
        return float(np.asarray(self))

    def __getitem__(self, key):
        return quant._views.select(self, key)

    def __setitem__(self, key, source):
        quant._views.assign(self, key, source)

    def __len__(self):
        return len(self.data)

    def __iter__(self):
        return map(self.__getitem__, range(len(self)))

    def __array__(self, dtype=None, copy=None):
        if is_on_device(self.data):
            raise TypeError("the tensor is on a device; fetch it with quant.opencl.to_host")
        if copy is False:
            raise ValueError("a QTensor's real values need a copy; its codes are in .data")
        return np.asarray(self.dequantize(), dtype)

    def __array_function__(self, function, types, args, kwargs):
        return quant._numpy_functions.call(function, args, kwargs)

    def __reduce__(self):
        return wrap, (self.data, self.qparams, self.layout)

    def __repr__(self):
        layout = f", layout={self.layout!r}" if self.layout else ""
        return f"QTensor(shape={self.shape}, dtype={self.dtype}, {fields(self.params)}{layout})"


@cython.final
cdef class TensorSpec:
    """A tensor's shape, dtype, grid and layout, without its data.

    None is a length, or a whole shape, that a model leaves open; such a spec cannot be planned.
    """

    def __init__(self, shape, dtype, qparams=None, layout=None):
        if self.dtype is not None:
            raise AttributeError("TensorSpec is immutable")
        if shape is not None:
            shape = tuple([length if length is None else operator.index(length)
                           for length in (shape if np.iterable(shape) else [shape])])
            if min(filter(None, shape), default=0) < 0:
                raise ValueError(f"the shape is {shape}; lengths cannot be negative")
        self.dtype = np.dtype(dtype).newbyteorder("=")
        if qparams is not None:
            self.qparams = qparams if shape is None else fit(qparams, shape)
            if qparams.dtype != self.dtype:
                raise ValueError(f"dtype is {self.dtype}, but qparams are for {qparams.dtype}")
        self.layout = checked_layout(layout, len(shape)) if layout is not None else None
        self.shape = shape

    def __reduce__(self):
        return TensorSpec, (self.shape, self.dtype, self.qparams, self.layout)

    def __eq__(self, other):
        if not isinstance(other, TensorSpec):
            return NotImplemented
        return self.__reduce__() == other.__reduce__()

    def __hash__(self):
        return hash(self.__reduce__())

    def __repr__(self):
        grid = f", {self.qparams}" if self.qparams else ""
        layout = f", layout={self.layout!r}" if self.layout else ""
        return f"TensorSpec({self.shape}, '{self.dtype}'{grid}{layout})"


cpdef QTensor wrap(object data, QParams qparams, str layout=None):
    """A QTensor from parts that are known to fit."""
    cdef QTensor tensor = QTensor.__new__(QTensor)
    hold(tensor, data, qparams, layout)
    return tensor


cdef inline int hold(QTensor tensor, object data, QParams qparams, str layout) except -1:
    tensor.data, tensor.params, tensor.layout = data, qparams, layout
    if qparams.scales is not None or layout is not None:
        tensor.fitted_shape = data.shape
    return 0


cpdef bint is_on_device(object data) except -1:
    if cnp.PyArray_Check(data):
        return False
    module = sys.modules.get("pyopencl.array")
    return module is not None and isinstance(data, module.Array)


cpdef object as_array(object data):
    """An ndarray or a device array on the memory of `data`, where it has any."""
    if cnp.PyArray_CheckExact(data) or isinstance(data, np.memmap) or is_on_device(data):
        return data
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        raise TypeError("a masked array would lose its mask; fill it first")
    if isinstance(data, bytes):
        return np.frombuffer(data, np.uint8)
    if getattr(data, "requires_grad", False):  # PyTorch lends out only a detached tensor
        data = data.detach()
    if hasattr(data, "__dlpack__") and not hasattr(data, "__array__"):
        return np.from_dlpack(data)
    return np.asarray(data)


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
    if qparams.scales is None:
        return qparams
    cdef int axis = find_axis(qparams.grid.axis, len(shape))
    if shape[axis] is not None and shape[axis] != qparams.grid.channels:
        raise ValueError(f"there are {qparams.grid.channels} scales, but axis {axis} of the shape "
                         f"{shape} has length {shape[axis]}")
    return qparams.along(axis)


cdef str checked_layout(object layout, int ndim):
    if not isinstance(layout, str):
        raise TypeError(f"layout is {layout!r}; it must be a string such as 'NHWC'")
    if not len(layout) == len(set(layout)) == ndim or not all(map(str.isalpha, layout)):
        raise ValueError(f"layout is {layout!r}; it needs {ndim} different letters, one per axis")
    return str(layout)
