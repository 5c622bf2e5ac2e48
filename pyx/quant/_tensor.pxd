cimport cython
cimport numpy as cnp

from quant._params cimport QParams


@cython.final
cdef class QTensor:
    cdef readonly object data
    cdef QParams params
    cdef readonly str layout
    cdef tuple fitted_shape  # what a per-axis grid or a layout was checked against, else None

    cdef QParams checked_qparams(self)


@cython.final
cdef class TensorSpec:
    cdef readonly tuple shape
    cdef readonly cnp.dtype dtype
    cdef readonly QParams qparams
    cdef readonly str layout

cpdef QTensor wrap(object data, QParams qparams, str layout=*)
cpdef bint is_on_device(object data) except -1
cpdef object as_array(object data)
cpdef int find_axis(object axis, int ndim, str layout=*) except -1
cpdef QParams fit(QParams qparams, tuple shape)
