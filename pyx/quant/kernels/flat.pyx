"""What the scans read: a dense array's elements, as a typed view."""
cimport cython

from quant.kernels.types cimport size_of


@cython.final
@cython.no_gc
cdef class Flat:
    pass


cdef Flat flatten(object array, Type type):
    cdef Flat flat = Flat.__new__(Flat)
    elements = array.ravel()
    flat.type, flat.size = type, len(elements)
    if size_of(type) == 1:
        flat.bytes = elements.view("u1")
    elif size_of(type) == 2:
        flat.halves = elements.view("u2")
    elif size_of(type) == 4:
        flat.singles = elements
    else:
        flat.doubles = elements
    return flat
