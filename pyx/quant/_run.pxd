from quant._operands cimport Operand, Operands
from quant._recipe cimport Recipe


cdef object run(Recipe recipe, Operands inputs, object out, const Operand* out_item)
cpdef list slots(Recipe recipe, object array)
