cimport numpy as cnp

from quant.kernels.types cimport Type


cdef list DTYPES  # by Type
cdef Type TYPES[32]  # by NumPy's own type numbers

cpdef cnp.dtype as_dtype(object dtype)
cdef Type code_type(object dtype) except *
cdef Type registered_type(int number) noexcept


cdef inline Type type_from_number(int number) noexcept:
    return TYPES[number] if number < 32 else registered_type(number)


cdef inline cnp.dtype dtype_of(Type type):
    return <cnp.dtype>DTYPES[type]
