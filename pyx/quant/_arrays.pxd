# NumPy's arrays through borrowed pointers, which spare the per-input loops any reference counting.
cimport numpy as cnp

from kernels.interface cimport FLOAT16, FLOAT32, FLOAT64, INT8, INT16, OTHER, UINT8, UINT16, Type


cdef extern from "numpy/arrayobject.h" nogil:
    ctypedef struct Array "PyArrayObject":
        pass
    ctypedef struct Descr "PyArray_Descr":
        pass

    char* address_of "PyArray_BYTES"(const Array*)
    int ndim_of "PyArray_NDIM"(const Array*)
    Py_ssize_t* shape_of "PyArray_DIMS"(const Array*)
    Py_ssize_t* strides_of "PyArray_STRIDES"(const Array*)
    Py_ssize_t itemsize_of "PyArray_ITEMSIZE"(const Array*)
    Descr* descr_of "PyArray_DESCR"(const Array*)
    int type_number_of "PyArray_TYPE"(const Array*)
    bint is_plain_ndarray "PyArray_CheckExact"(const Array*)
    bint is_c_ordered "PyArray_IS_C_CONTIGUOUS"(const Array*)
    bint is_swapped "PyArray_ISBYTESWAPPED"(const Array*)
    bint is_writable "PyArray_ISWRITEABLE"(const Array*)


cdef inline Type type_from_number(int number) noexcept:
    if number == cnp.NPY_BYTE:
        return INT8
    if number == cnp.NPY_UBYTE:
        return UINT8
    if number == cnp.NPY_FLOAT:
        return FLOAT32
    if number == cnp.NPY_FLOAT16:
        return FLOAT16
    if number == cnp.NPY_SHORT:
        return INT16
    if number == cnp.NPY_USHORT:
        return UINT16
    return FLOAT64 if number == cnp.NPY_DOUBLE else OTHER


cdef inline Py_ssize_t product(const Py_ssize_t* lengths, int first, int end) noexcept nogil:
    cdef Py_ssize_t result = 1
    cdef int axis
    for axis in range(first, end):
        result *= lengths[axis]
    return result


cdef inline Py_ssize_t elements_in(const Array* array) noexcept:
    return product(shape_of(array), 0, ndim_of(array))
