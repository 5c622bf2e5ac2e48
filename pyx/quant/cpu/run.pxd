cimport cython
from cpython.object cimport PyObject

from quant.core.arrays cimport Descr
from quant.core.operands cimport Operand, Operands
from quant.core.recipe cimport Recipe


# What an input of a plan must be. Its recipe keeps these alive.
cdef struct Expected:
    const Descr* descr
    PyObject* qparams
    Py_ssize_t length


@cython.final
cdef class Repeat:
    cdef Recipe recipe  # None until a call has been tried as the model
    cdef object work
    cdef Expected* inputs

    cdef int bind(self, Recipe recipe, Operands inputs, object result) except -1
    cdef object run(self, object tensors, object out)

cdef object run(Recipe recipe, Operands inputs, object out, const Operand* out_item)
