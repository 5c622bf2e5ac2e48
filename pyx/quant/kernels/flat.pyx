"""What the scans read: a dense array's elements, as a typed view."""
import numpy as np

cimport cython
cimport numpy as cnp

from quant.kernels.types cimport size_of

cnp.import_array()

cdef object BYTES = np.dtype("u1"), HALVES = np.dtype("u2")


@cython.final
@cython.no_gc
cdef class Flat:
    pass


cdef Flat flatten(object array, Type type):
    cdef Flat flat = Flat.__new__(Flat)
    elements = cnp.PyArray_Ravel(array, cnp.NPY_CORDER)
    flat.type, flat.size = type, len(elements)
    if size_of(type) == 1:
        flat.bytes = elements.view(BYTES)
    elif size_of(type) == 2:
        flat.halves = elements.view(HALVES)
    elif size_of(type) == 4:
        flat.singles = elements
    else:
        flat.doubles = elements
    return flat
