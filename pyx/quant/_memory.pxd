cimport numpy as cnp

from quant._operands cimport Geometry, Operand


cdef void sort_axes(const Geometry* geometry, const Operand* items, Py_ssize_t count,
                    bint are_inputs, int* order) noexcept
cdef cnp.ndarray allocate(const Geometry* geometry, cnp.dtype dtype, const int* order,
                          Py_ssize_t boundary)
