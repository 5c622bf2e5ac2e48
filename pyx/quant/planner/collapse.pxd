from quant.core.operands cimport Geometry, Operands
from quant.core.grid cimport QParams


cdef int refuse_collapse(Operands inputs, const Geometry* geometry, QParams target, dict ranges,
                         bint allows_16_bits) except -1
