cimport cython

from quant.core.grid cimport QParams
from quant.core.recipe cimport Recipe
from quant.core.tensor cimport Quantized


@cython.final
cdef class QTensor(Quantized):
    pass

cpdef QTensor wrap(object data, QParams qparams, str layout=*)


cdef inline object finish(Recipe recipe, object array, object out):
    """`out` if that can stand for the result in `array`, or else a new tensor."""
    if recipe.qparams is None:
        return array if out is None else out
    return out if type(out) is QTensor else wrap(array, recipe.qparams, recipe.layout)
