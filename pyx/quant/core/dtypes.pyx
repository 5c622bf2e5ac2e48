"""The table of element types, as NumPy's dtypes. ml_dtypes is imported on first use."""
import sys
from collections import namedtuple

import numpy as np

from quant.platform.extras import require

from quant.kernels.types cimport BFLOAT16, OTHER, is_code, is_float, is_float_code, traits

cnp.import_array()

cdef list NAMES = [traits(row).name.decode() for row in range(OTHER)]
CODES = tuple([NAMES[row] for row in range(OTHER) if is_code(row)])
FLOATS = tuple([NAMES[row] for row in range(OTHER) if is_float(row)])
ML_DTYPES = tuple(NAMES[BFLOAT16:])
Traits = namedtuple("Traits", "bits lowest highest is_float_code")

DTYPES = [np.dtype(name) for name in NAMES[:BFLOAT16]]
cdef dict named = {dtype.name: dtype for dtype in DTYPES}
cdef list numbers = [dtype.num for dtype in DTYPES]
TYPES[:] = [numbers.index(number) if number in numbers else OTHER for number in range(32)]


cdef int add_ml_dtypes() except -1:
    module = require("ml_dtypes", "ml_dtypes")
    DTYPES[BFLOAT16:] = [np.dtype(getattr(module, name)) for name in ML_DTYPES]
    named.update(zip(NAMES, DTYPES))
    return 0


cdef Type registered_type(int number) noexcept:
    cdef int row
    if len(DTYPES) < OTHER and sys.modules.get("ml_dtypes") is not None:
        add_ml_dtypes()
    for row in range(BFLOAT16, len(DTYPES)):
        if (<cnp.dtype>DTYPES[row]).type_num == number:
            return <Type>row
    return OTHER


cpdef cnp.dtype as_dtype(object dtype):
    """`np.dtype(dtype)`, which would take longer than a small join to parse a name."""
    if isinstance(dtype, cnp.dtype):
        return dtype
    if not isinstance(dtype, str):
        return np.dtype(dtype)
    if dtype not in named and dtype in ML_DTYPES:
        add_ml_dtypes()
    parsed = named.get(dtype)
    return np.dtype(dtype) if parsed is None else parsed


cdef Type code_type(object dtype) except *:
    cdef cnp.dtype parsed = as_dtype(dtype)
    cdef Type type = type_from_number(parsed.type_num)
    if not is_code(type):
        raise TypeError(f"codes are {', '.join(CODES)}, not {parsed}")
    return type


def holds_floats(cnp.dtype dtype):
    """Whether `dtype` is for real values. Its `kind` would miss bfloat16, and take in an FP8."""
    cdef Type type = type_from_number(dtype.type_num)
    return is_float(type) or type == OTHER and dtype.type_num == cnp.NPY_LONGDOUBLE


def holds_codes(cnp.dtype dtype):
    return is_code(type_from_number(dtype.type_num))


def traits_of(dtype):
    """A code type's row of the table."""
    cdef Type type = code_type(dtype)
    return Traits(traits(type).bits, traits(type).lowest, traits(type).highest, is_float_code(type))


def every_code(dtype):
    """All of a code type's bit patterns, in the order of their bits."""
    dtype = dtype_of(code_type(dtype))
    return np.arange(1 << traits_of(dtype).bits, dtype=f"u{dtype.itemsize}").view(dtype)
