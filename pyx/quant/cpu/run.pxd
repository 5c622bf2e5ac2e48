from quant.core.operands cimport Operand, Operands
from quant.core.recipe cimport Recipe


cdef object run(Recipe recipe, Operands inputs, object out, const Operand* out_item)
