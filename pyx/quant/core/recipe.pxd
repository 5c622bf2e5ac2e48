cimport cython
cimport numpy as cnp

from quant.core.arrays cimport descr_of
from quant.core.dtypes cimport dtype_of
from quant.core.grid cimport QParams
from quant.core.operands cimport Geometry, Operand, Operands
from quant.kernels.granularity cimport varies
from quant.kernels.job cimport Conversion, Table
from quant.kernels.types cimport OTHER, Type, size_of, traits


cdef struct OwnedTable:
    Table table
    OwnedTable* earlier


@cython.final
cdef class Recipe:
    cdef Geometry geometry
    cdef readonly cnp.dtype dtype
    cdef Type type
    cdef readonly QParams qparams
    cdef readonly str layout
    cdef Operands inputs  # keeps the conversions' per-axis grids alive
    cdef bint keeps_blocks  # the grid was joined from the inputs' own, so no code changes
    cdef Conversion* conversions
    cdef OwnedTable* tables

    cdef int check_out(self, const Operand* out) except -1


cdef inline cnp.dtype native_dtype(const Operand* item):
    if item.type != OTHER:
        return dtype_of(item.type)
    return (<object>descr_of(item.array)).newbyteorder("=")


cdef inline bint fits_table(const Conversion* c) noexcept:
    return (size_of(c.source_type) == size_of(c.target_type) == 1
            and not varies(&c.source) and not varies(&c.target)
            and (traits(c.target_type).nan or not traits(c.source_type).nan))  # it cannot refuse
