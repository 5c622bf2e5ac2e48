from libc.stdint cimport int64_t


cdef enum:
    MAX_THREADS = 64

cdef struct Team:
    int size
    int64_t started
    int64_t worked[MAX_THREADS]  # nanoseconds, written by each member

cdef int assemble(Team* team, Py_ssize_t cost) except -1
cdef void dismiss(const Team* team) noexcept


cdef inline Py_ssize_t cut(Py_ssize_t total, int member, int size) noexcept nogil:
    """Where a member's even share of `total` starts. Large shares start on a cache line."""
    cdef Py_ssize_t start = total * member // size
    return start if member == size or total < 1024 * size else start - start % 64
