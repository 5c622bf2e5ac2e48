from quant.core.operands cimport Kind, Operand, Operands
from quant.core.recipe cimport Recipe


cdef Recipe prepare(Operands inputs, Kind kind, object axis, object qparams, object dtype,
                    object rounding, const Operand* out)
