cimport numpy as cnp

from quant.core.operands cimport Geometry


cdef cnp.ndarray allocate(const Geometry* geometry, cnp.dtype dtype, const int* order,
                          Py_ssize_t boundary)
