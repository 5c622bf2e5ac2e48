# The element types. Whatever depends on a type asks its row.
from libc.float cimport DBL_MAX, FLT_MAX


cdef enum Type:
    INT8, UINT8, INT16, UINT16, FLOAT16, FLOAT32, FLOAT64, OTHER

cdef enum Family:
    INTEGER_CODE, FLOAT, FOREIGN

cdef struct Traits:
    const char* name  # of its dtype
    int size
    Family family
    double lowest
    double highest
    int mantissa  # bits after the point
    int least_exponent  # of a normal number


cdef inline Traits traits(Type type) noexcept nogil:
    """A chain of tests, which unlike an array the compiler folds for a constant type."""
    return (
        Traits("int8", 1, INTEGER_CODE, -128, 127, 0, 0) if type == INT8 else
        Traits("uint8", 1, INTEGER_CODE, 0, 255, 0, 0) if type == UINT8 else
        Traits("int16", 2, INTEGER_CODE, -32768, 32767, 0, 0) if type == INT16 else
        Traits("uint16", 2, INTEGER_CODE, 0, 65535, 0, 0) if type == UINT16 else
        Traits("float16", 2, FLOAT, -65504, 65504, 10, -14) if type == FLOAT16 else
        Traits("float32", 4, FLOAT, -FLT_MAX, FLT_MAX, 23, -126) if type == FLOAT32 else
        Traits("float64", 8, FLOAT, -DBL_MAX, DBL_MAX, 52, -1022) if type == FLOAT64 else
        Traits("", 0, FOREIGN, 0, 0, 0, 0))


cdef inline bint is_code(Type type) noexcept nogil:
    return traits(type).family == INTEGER_CODE


cdef inline bint is_float(Type type) noexcept nogil:
    return traits(type).family == FLOAT


cdef inline int size_of(Type type) noexcept nogil:
    return traits(type).size


cdef inline int lowest_code(Type type) noexcept nogil:
    return <int>traits(type).lowest


cdef inline int highest_code(Type type) noexcept nogil:
    return <int>traits(type).highest


cdef inline int code_count(Type type) noexcept nogil:
    return highest_code(type) - lowest_code(type) + 1


cdef inline int middle_code(Type type) noexcept nogil:
    return lowest_code(type) + code_count(type) // 2


cdef inline double overflow_from(Type type) noexcept nogil:
    """The least magnitude that becomes infinite in a float result, which passes through float32."""
    cdef Traits row = traits(FLOAT32 if type == FLOAT64 else type)
    return row.highest + row.highest / ((4 << row.mantissa) - 2)
