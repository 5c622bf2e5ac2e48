cimport cython
from libc.stdint cimport uint8_t, uint16_t

from quant.kernels.granularity cimport Blocks, Grid
from quant.kernels.types cimport Type

# How elements are stored. Memoryviews have no float16, so a Type says what the bits mean.
ctypedef fused stored:
    uint8_t
    uint16_t
    float
    double


@cython.final
cdef class Flat:
    cdef Type type
    cdef Grid grid
    cdef Py_ssize_t size
    cdef Blocks* blocks  # of the grid, if that varies
    # Only the view of the type's size is set.
    cdef const uint8_t[::1] bytes
    cdef const uint16_t[::1] halves
    cdef const float[::1] singles
    cdef const double[::1] doubles

cdef Flat flatten(object array, Type type)
