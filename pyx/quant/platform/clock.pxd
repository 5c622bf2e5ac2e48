from cpython.time cimport perf_counter_ns
from libc.stdint cimport int64_t


cdef inline int64_t now() noexcept nogil:
    return perf_counter_ns()
