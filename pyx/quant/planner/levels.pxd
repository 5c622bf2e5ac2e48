# A grid's range, and how many of its codes lie in another range.
from libc.float cimport FLT_MIN
from libc.math cimport fabs, floor, frexp, ldexp

from quant.cpu.scan cimport Range
from quant.kernels.granularity cimport Grid, offset_at, scale_at, zero_at
from quant.kernels.types cimport FLOAT_CODE, Traits, Type, traits


cdef inline Range grid_range(const Grid* grid, Type type, Py_ssize_t channel) noexcept:
    cdef double scale = scale_at(grid, channel), zero = zero_at(grid, channel)
    cdef double offset = offset_at(grid, channel)
    if fabs(scale) <= FLT_MIN:  # it is blank
        return Range(offset, offset)
    cdef Traits row = traits(type)
    cdef double first = (row.lowest - zero) * scale, last = (row.highest - zero) * scale
    return Range(min(first, last) + offset, max(first, last) + offset)


cdef inline double finest_step(Traits row) noexcept:
    """In units of the scale."""
    return ldexp(1, row.least_exponent - row.mantissa) if row.family == FLOAT_CODE else 1


cdef inline double float_rank(Traits row, double value) noexcept:
    """How many float codes lie from zero to `value`, with its sign and the fraction of the next."""
    cdef double size = min(fabs(value), row.highest)
    cdef int exponent
    frexp(max(size, ldexp(1, row.least_exponent)), &exponent)
    size = ((exponent - 1 - row.least_exponent << row.mantissa)
            + ldexp(size, row.mantissa + 1 - exponent))
    return size if value >= 0 else -size


cdef inline double count_codes(Traits row) noexcept:
    """Those that are different finite values."""
    if row.family == FLOAT_CODE:
        return 2 * float_rank(row, row.highest) + 1
    return row.highest - row.lowest + 1


cdef inline double levels_in(Range values, double scale, double offset, Traits row) noexcept:
    if scale == 0:
        return 1
    if row.family != FLOAT_CODE:
        return min((values.high - values.low) / fabs(scale) + 1, count_codes(row))
    return (floor(float_rank(row, (values.high - offset) / fabs(scale)))
            + floor(float_rank(row, (offset - values.low) / fabs(scale))) + 1)
