cimport cython
cimport numpy as cnp
from libc.stdint cimport uint8_t

from kernels.interface cimport Conversion, Type
from quant._operands cimport Geometry, Kind, Operand, Operands
from quant._params cimport QParams
from quant._rules cimport Rule


@cython.final
cdef class Recipe:
    cdef Geometry geometry
    cdef readonly cnp.dtype dtype
    cdef Type type
    cdef readonly QParams qparams
    cdef readonly str layout
    cdef Operands inputs  # keeps the conversions' per-axis grids alive
    cdef Conversion* conversions
    cdef uint8_t* tables

    cdef int check_out(self, const Operand* out) except -1

cdef Recipe prepare(Operands inputs, Kind kind, object axis, object qparams, object dtype,
                    object rounding, const Operand* out)
