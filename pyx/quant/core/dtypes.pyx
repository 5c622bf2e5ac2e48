"""The table of element types, as NumPy's dtypes."""
import numpy as np

from quant.kernels.types cimport is_code, is_float, traits

cnp.import_array()

DTYPES = tuple([np.dtype(traits(row).name.decode()) for row in range(OTHER)])
CODES = tuple([DTYPES[row].name for row in range(OTHER) if is_code(row)])
FLOATS = tuple([DTYPES[row].name for row in range(OTHER) if is_float(row)])
cdef dict NAMED_DTYPES = {dtype.name: dtype for dtype in DTYPES}
cdef list numbers = [dtype.num for dtype in DTYPES]
TYPES[:] = [numbers.index(number) if number in numbers else OTHER for number in range(32)]


cdef cnp.dtype as_dtype(object dtype):
    """`np.dtype(dtype)`, which would take longer than a small join to parse a name."""
    if isinstance(dtype, cnp.dtype):
        return dtype
    parsed = NAMED_DTYPES.get(dtype) if type(dtype) is str else None
    return np.dtype(dtype) if parsed is None else parsed


cdef Type code_type(object dtype) except *:
    cdef cnp.dtype parsed = as_dtype(dtype)
    cdef Type type = type_from_number(parsed.type_num)
    if not is_code(type):
        raise TypeError(f"codes are {', '.join(CODES)}, not {parsed}")
    return type
