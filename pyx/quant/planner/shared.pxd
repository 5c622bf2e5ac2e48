from quant.core.grid cimport QParams
from quant.core.operands cimport Geometry, Operands
from quant.kernels.types cimport Type, code_count, highest_code, is_float_code, lowest_code


cdef dict value_ranges(Operands inputs, const Geometry* geometry, int axis, bint of_codes)
cdef int channel_axis(Operands inputs, const Geometry* geometry) noexcept
cdef int refuse_unmoved_channels(Operands inputs, const Geometry* geometry, QParams grid) except -1
cdef Type widest_type(Operands inputs) except *
cdef QParams common_grid(Operands inputs, Type type)
cdef QParams shared_grid(Operands inputs, const Geometry* geometry, Type type, int axis,
                         dict ranges)
cdef str why_not_kept(Operands inputs, Type type)


cdef inline bint holds_all_codes(Type target, Type source) noexcept:
    if is_float_code(target) or is_float_code(source):
        return target == source
    return code_count(target) >= code_count(source)


cdef inline int code_shift(Type source, Type target) noexcept:
    """What to add to every code of one type so that it fits another, no narrower."""
    if lowest_code(target) <= lowest_code(source) and highest_code(source) <= highest_code(target):
        return 0
    return lowest_code(target) - lowest_code(source)
