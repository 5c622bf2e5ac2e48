cimport cython
cimport numpy as cnp

from quant.kernels.granularity cimport Grid
from quant.kernels.types cimport Type


@cython.final
cdef class QParams:
    cdef Grid grid
    cdef Type type
    cdef cnp.ndarray scales, zeros  # float32, behind a per-axis grid's pointers
    cdef cnp.ndarray zero_points  # `zeros` as integers, made on first use
    cdef bint counts_input_axes  # it came from shared_qparams

    cdef bint equals(self, QParams other) noexcept
    cdef QParams along(self, int axis)

cdef QParams per_tensor(float scale, float zero, Type type)
cdef QParams per_axis(cnp.ndarray scales, cnp.ndarray zeros, Type type, int axis)
cdef int cover(double low, double high, Type type, bint symmetric, Grid* grid) except -1
