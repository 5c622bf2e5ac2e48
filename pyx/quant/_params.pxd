cimport cython
cimport numpy as cnp

from kernels.interface cimport Grid, Type


@cython.final
cdef class QParams:
    cdef Grid grid
    cdef Type type
    cdef cnp.ndarray scales, zeros  # float32, behind a per-axis grid's pointers
    cdef cnp.ndarray zero_points  # `zeros` as integers, made on first use
    cdef bint counts_input_axes  # it came from shared_qparams

    cdef bint equals(self, QParams other) noexcept
    cdef QParams along(self, int axis)

cdef tuple DTYPES  # by Type

cdef cnp.dtype as_dtype(object dtype)
cdef Type code_type(object dtype) except *
cdef QParams per_tensor(float scale, float zero, Type type)
cdef QParams per_axis(cnp.ndarray scales, cnp.ndarray zeros, Type type, int axis)
cdef int cover(double low, double high, Type type, bint symmetric, Grid* grid) except -1


cdef inline cnp.dtype dtype_of(Type type):
    return <cnp.dtype>DTYPES[type]
