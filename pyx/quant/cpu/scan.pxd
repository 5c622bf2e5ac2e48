cimport numpy as cnp


cdef struct Range:
    double low
    double high

cdef object surveyor_of(object tensor)
cpdef cnp.ndarray value_range(object tensor, int axis, tuple block=*, bint holds_zero=*)


cdef inline Range range_at(cnp.ndarray bounds, Py_ssize_t channel) noexcept:
    """One channel of what `value_range` returned."""
    cdef const double* lows = <const double*>cnp.PyArray_DATA(bounds)
    return Range(lows[channel], lows[cnp.PyArray_DIM(bounds, 1) + channel])
