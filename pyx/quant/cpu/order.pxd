# The order of a result's axes in memory.
from quant.core.arrays cimport shape_of, strides_of
from quant.core.operands cimport Geometry, Operand, input_axis


cdef inline Py_ssize_t spacing(const Operand* item, int axis) noexcept:
    """How far apart an axis's elements lie, or 0 if that says nothing of its order."""
    return abs(strides_of(item.array)[axis]) if axis >= 0 and shape_of(item.array)[axis] > 1 else 0


cdef inline void sort_axes(const Geometry* geometry, const Operand* items, Py_ssize_t count,
                           bint are_inputs, int* order) noexcept:
    """The result's axes, the slowest first, as the arrays agree; elsewhere in C order."""
    cdef int axis, place, earlier, mine, theirs
    cdef bint is_slower, is_faster
    cdef Py_ssize_t index, own, other
    for axis in range(geometry.ndim):
        place, mine = axis, input_axis(geometry, axis) if are_inputs else axis
        for earlier in reversed(range(axis)):
            theirs = input_axis(geometry, order[earlier]) if are_inputs else order[earlier]
            is_slower = is_faster = False
            for index in range(count):
                own, other = spacing(&items[index], mine), spacing(&items[index], theirs)
                if own and other:
                    is_slower, is_faster = is_slower or own > other, is_faster or own <= other
            if is_faster:
                break
            if is_slower:
                place = earlier
        for earlier in reversed(range(place, axis)):
            order[earlier + 1] = order[earlier]
        order[place] = axis
