from libc.stdint cimport int64_t
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec


# A job's cost is in bytes: a plain copy of that many would take about as long.
cdef enum:
    MAX_THREADS = 64
    COST_PER_THREAD = 128 << 10
    TEAM_COST = 2 * COST_PER_THREAD  # a cheaper job keeps the GIL and needs no Team

cdef struct Team:
    int size
    int64_t started
    int64_t worked[MAX_THREADS]  # nanoseconds, written by each member

cdef int assemble(Team* team, Py_ssize_t cost) except -1
cdef void dismiss(const Team* team) noexcept


cdef inline int64_t now() noexcept nogil:
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC, &time)
    return <int64_t>time.tv_sec * 1_000_000_000 + time.tv_nsec


cdef inline Py_ssize_t cut(Py_ssize_t total, int member, int size) noexcept nogil:
    """Where a member's even share of `total` starts. Large shares start on a cache line."""
    cdef Py_ssize_t start = total * member // size
    return start if member == size or total < 1024 * size else start - start % 64
