cimport cython

from quant.kernels.job cimport Conversion, Formula


@cython.final
cdef class Rule:
    cdef str name
    cdef Formula from_codes, from_floats
    cdef bint is_8_bit, is_uint8, keeps_type
    cdef float lowest_ratio, highest_ratio

    cdef int apply(self, Conversion* conversion, Py_ssize_t index) except -1

cdef Rule find_rule(object name)
cdef str formula_name(Formula formula)
