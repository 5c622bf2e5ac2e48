cimport cython

from quant.kernels.job cimport Conversion, Formula
from quant.kernels.types cimport Type


@cython.final
cdef class Rule:
    cdef str name
    cdef Formula from_codes, from_floats
    cdef int types  # a bit for each Type, if it applies to some only, and only per-tensor
    cdef bint keeps_type
    cdef float lowest_ratio, highest_ratio

    cdef bint takes(self, Type type) noexcept
    cdef int apply(self, Conversion* conversion, Py_ssize_t index) except -1

cdef Rule find_rule(object name)
cdef str formula_name(Formula formula)
