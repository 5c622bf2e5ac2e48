cimport cython
cimport numpy as cnp

from quant.kernels.granularity cimport Grid
from quant.kernels.types cimport Type


@cython.final
cdef class QParams:
    cdef Grid grid
    cdef Type type
    cdef readonly tuple block
    # Of a grid that varies. Its scales, zero points and offsets lie along the first axis.
    cdef cnp.ndarray parameters
    cdef cnp.ndarray cuts, zero_points  # the latter is made on first use
    cdef bint counts_input_axes  # it came from shared_qparams

    cdef bint equals(self, QParams other) noexcept
    cdef QParams along(self, int axis)

cdef QParams per_tensor(float scale, float zero, float offset, Type type)
cdef QParams varying(cnp.ndarray parameters, Type type, int axis, tuple block)
cpdef tuple checked_block(object block, int ndim)
cpdef tuple block_counts(tuple block, tuple shape)
cdef cnp.ndarray cuts_of(tuple block, tuple counts)
