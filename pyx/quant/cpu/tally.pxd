cimport cython


@cython.final
cdef class Tally:
    cdef readonly double max_error, max_steps, signal, noise
    cdef readonly Py_ssize_t changed, clipped, zeroed, survived, strayed

    cpdef Py_ssize_t add(self, given, result, reference, double tolerance) except -2
