from cpython.object cimport PyObject, PyTypeObject

from quant.core.grid cimport QParams


cdef extern from "Python.h":
    ctypedef struct Subtype "PyTypeObject":
        PyTypeObject* tp_base


cdef class Quantized:
    cdef readonly object data
    cdef QParams params
    cdef readonly str layout
    cdef tuple fitted_shape  # what a grid that varies or a layout was checked against, else None

    cdef QParams checked_qparams(self)

cpdef object as_array(object data)
cpdef object as_tensor(object value)
cpdef object data_of(object tensor)
cpdef int find_axis(object axis, int ndim, str layout=*) except -1
cpdef QParams fit(QParams qparams, tuple shape)


cdef inline bint is_qtensor(PyObject* value) noexcept:
    return (<Subtype*>value.ob_type).tp_base == <PyTypeObject*>Quantized


cdef inline int hold(Quantized tensor, object data, QParams qparams, str layout) except -1:
    tensor.data, tensor.params, tensor.layout = data, qparams, layout
    if qparams.parameters is not None or layout is not None:
        tensor.fitted_shape = data.shape
    return 0
