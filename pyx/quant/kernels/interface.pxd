# What each instruction set's module provides.
from libc.stdint cimport int64_t

from quant.kernels.flat cimport Flat
from quant.kernels.job cimport Conversion, Job, Part, Share, Table


cdef struct Errors:
    double max_error
    double max_steps
    double signal
    double noise
    int64_t changed
    int64_t clipped
    int64_t zeroed
    int64_t survived  # results other than zero
    int64_t strayed  # inputs far from the reference
    int64_t first_wrong  # or -1

cdef struct Kernels:
    int lookup_cost
    Py_ssize_t (*join)(const Job*, const Part*, const Share*) noexcept nogil
    void (*build_table)(Conversion*, Table*) noexcept nogil
    # The scans raise only in a build with bounds checks.
    int (*widen)(Flat, Py_ssize_t, Py_ssize_t, bint, float*, float*) except -1 nogil
    int (*measure_errors)(Flat, Flat, Flat, Py_ssize_t, Py_ssize_t, double, Errors*) except -1 nogil
