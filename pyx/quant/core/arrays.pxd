# NumPy's arrays through borrowed pointers, which spare the per-input loops any reference counting.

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


cdef inline Py_ssize_t product(const Py_ssize_t* lengths, int first, int end) noexcept nogil:
    cdef Py_ssize_t result = 1
    cdef int axis
    for axis in range(first, end):
        result *= lengths[axis]
    return result


cdef inline Py_ssize_t elements_in(const Array* array) noexcept:
    return product(shape_of(array), 0, ndim_of(array))


cdef inline bint find_pitch(const Py_ssize_t* shape, const Py_ssize_t* strides, int ndim, int axis,
                            Py_ssize_t itemsize, Py_ssize_t* pitch) noexcept:
    """Whether the axes from `axis` on are contiguous runs, equally spaced. Several set `pitch`."""
    cdef Py_ssize_t expected = itemsize
    cdef bint has_pitch = False
    cdef int position
    for position in reversed(range(ndim)):
        if shape[position] == 1:
            continue
        if position < axis and not has_pitch:
            expected = pitch[0] = strides[position]
            has_pitch = True
        if strides[position] != expected:
            return False
        expected *= shape[position]
    return True
