cimport numpy as cnp

from quant.kernels.types cimport OTHER, Type


cdef tuple DTYPES  # by Type
cdef Type TYPES[32]  # by NumPy's type number

cdef cnp.dtype as_dtype(object dtype)
cdef Type code_type(object dtype) except *


cdef inline Type type_from_number(int number) noexcept:
    return TYPES[number] if number < 32 else OTHER


cdef inline cnp.dtype dtype_of(Type type):
    return <cnp.dtype>DTYPES[type]
