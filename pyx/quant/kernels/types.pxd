# The element types. Whatever depends on a type asks its row.
from libc.float cimport DBL_MAX, FLT_MAX


cdef enum Type:
    INT8, UINT8, INT16, UINT16, FLOAT16, FLOAT32, FLOAT64
    BFLOAT16  # from here on, the dtypes are those of ml_dtypes
    INT4, UINT4, INT2, UINT2, E4M3, E5M2, E4M3_UZ, E5M2_UZ, E2M1
    OTHER

cdef enum Family:
    INTEGER_CODE, FLOAT_CODE, FLOAT, FOREIGN

cdef struct Traits:
    const char* name  # of its dtype
    int bits
    Family family
    double lowest
    double highest
    int mantissa  # bits after the point
    int least_exponent  # of a normal number
    int nan  # a float code's bits for NaN, or 0. If they are the sign bit, there is no -0


cdef inline Traits traits(Type t) noexcept nogil:
    """A chain of tests, which unlike an array the compiler folds for a constant type."""
    return (
        Traits("int8", 8, INTEGER_CODE, -128, 127, 0, 0, 0) if t == INT8 else
        Traits("uint8", 8, INTEGER_CODE, 0, 255, 0, 0, 0) if t == UINT8 else
        Traits("int16", 16, INTEGER_CODE, -32768, 32767, 0, 0, 0) if t == INT16 else
        Traits("uint16", 16, INTEGER_CODE, 0, 65535, 0, 0, 0) if t == UINT16 else
        Traits("float16", 16, FLOAT, -65504, 65504, 10, -14, 0) if t == FLOAT16 else
        Traits("float32", 32, FLOAT, -FLT_MAX, FLT_MAX, 23, -126, 0) if t == FLOAT32 else
        Traits("float64", 64, FLOAT, -DBL_MAX, DBL_MAX, 52, -1022, 0) if t == FLOAT64 else
        Traits("bfloat16", 16, FLOAT, -255 * 2.0 ** 120, 255 * 2.0 ** 120, 7, -126, 0)
        if t == BFLOAT16 else
        Traits("int4", 4, INTEGER_CODE, -8, 7, 0, 0, 0) if t == INT4 else
        Traits("uint4", 4, INTEGER_CODE, 0, 15, 0, 0, 0) if t == UINT4 else
        Traits("int2", 2, INTEGER_CODE, -2, 1, 0, 0, 0) if t == INT2 else
        Traits("uint2", 2, INTEGER_CODE, 0, 3, 0, 0, 0) if t == UINT2 else
        Traits("float8_e4m3fn", 8, FLOAT_CODE, -448, 448, 3, -6, 0x7F) if t == E4M3 else
        Traits("float8_e5m2", 8, FLOAT_CODE, -57344, 57344, 2, -14, 0x7E) if t == E5M2 else
        Traits("float8_e4m3fnuz", 8, FLOAT_CODE, -240, 240, 3, -7, 0x80) if t == E4M3_UZ else
        Traits("float8_e5m2fnuz", 8, FLOAT_CODE, -57344, 57344, 2, -15, 0x80) if t == E5M2_UZ else
        Traits("float4_e2m1fn", 4, FLOAT_CODE, -6, 6, 1, 0, 0) if t == E2M1 else
        Traits("", 0, FOREIGN, 0, 0, 0, 0, 0))


cdef inline bint is_code(Type type) noexcept nogil:
    return traits(type).family <= FLOAT_CODE


cdef inline bint is_float_code(Type type) noexcept nogil:
    return traits(type).family == FLOAT_CODE


cdef inline bint is_float(Type type) noexcept nogil:
    return traits(type).family == FLOAT


cdef inline int size_of(Type type) noexcept nogil:
    """In memory, no type is packed."""
    return (traits(type).bits + 7) >> 3


cdef inline int lowest_code(Type type) noexcept nogil:
    return <int>traits(type).lowest


cdef inline int highest_code(Type type) noexcept nogil:
    return <int>traits(type).highest


cdef inline int code_count(Type type) noexcept nogil:
    """Of an integer type."""
    return highest_code(type) - lowest_code(type) + 1


cdef inline int middle_code(Type type) noexcept nogil:
    return 0 if lowest_code(type) else code_count(type) // 2


cdef inline double overflow_from(Type type) noexcept nogil:
    """The least magnitude that becomes infinite in a float result, which passes through float32."""
    cdef Traits row = traits(FLOAT32 if type == FLOAT64 else type)
    return row.highest + row.highest / ((4 << row.mantissa) - 2)
