cimport cython

from quant.core.grid cimport QParams
from quant.core.operands cimport Operand, Operands
from quant.core.recipe cimport Recipe
from quant.core.tensor cimport Quantized
from quant.cpu.run cimport run


@cython.final
cdef class QTensor(Quantized):
    pass

cpdef QTensor wrap(object data, QParams qparams, str layout=*)


cdef inline object finish(Recipe recipe, Operands inputs, object out, const Operand* out_item):
    """Run a recipe, and return `out` if that can stand for the result."""
    array = run(recipe, inputs, out, out_item)
    if out_item and (recipe.qparams is None or out_item.qparams):
        return out
    return array if recipe.qparams is None else wrap(array, recipe.qparams, recipe.layout)
