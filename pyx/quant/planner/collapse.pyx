"""Collapse: an input left with too few levels on the result's grid, or with only zeros."""
import numpy as np

from quant.core.granularity import sliced
from quant.core.pieces import pieces
from quant.planner.blocks import paired
from quant.planner.refusal import WAYS_OUT, PrecisionLossError

cimport numpy as cnp
from libc.float cimport FLT_MIN
from libc.math cimport INFINITY, fabs, floor, ldexp
from libc.stdint cimport uint8_t, uint16_t

from quant.core.arrays cimport address_of, elements_in, ndim_of, shape_of, strides_of
from quant.core.operands cimport HOST, NOWHERE, Operand, describe, grid_of, input_axis, is_empty
from quant.cpu.scan cimport Range, range_at, surveyor_of, value_range
from quant.kernels.granularity cimport Grid, is_blocked, offset_at, scale_at, varies, zero_at
from quant.kernels.types cimport FLOAT_CODE, INT16, Traits, Type, is_float_code, traits
from quant.planner.levels cimport count_codes, finest_step, grid_range, levels_in
from quant.planner.shared cimport shared_grid, why_not_kept

cnp.import_array()

cpdef enum:
    FEWEST_LEVELS = 8

cdef enum:
    FEWEST_FLOATS = 64  # fewer values do not show a range
    PROBES = 32


def judge(tensor, QParams target):
    """An input's levels on `target`, and whether it collapses if its values change.

    A QTensor may be a TensorSpec. A `target` that varies is given on the input's own axes, and
    None stands for floats.
    """
    cdef Operands inputs = describe((tensor,))
    cdef const Operand* item = &inputs.items[0]
    cdef double levels = count_codes(traits(item.type)) if item.qparams else INFINITY
    if target is None or item.qparams and target.equals(<QParams>item.qparams):
        return levels, False
    if not item.qparams:
        bounds = value_range(inputs.tensor(0), target.grid.axis, target.block,
                             not target.grid.offset)
        levels = count_levels(NULL, item.type, bounds, target, True)
    elif is_blocked(grid_of(item)) or is_blocked(&target.grid):
        for pair in paired(<QParams>item.qparams, target, tensor.shape):
            levels = min(levels, count_levels(&(<QParams>pair[0]).grid, item.type, None,
                                              pair[1], True))
    else:
        levels = levels_on(item, None, target, target.grid.axis)
    return levels, is_too_few(item, levels)


cdef inline bint is_too_few(const Operand* item, double levels) noexcept:
    if item.qparams:
        return levels < min(FEWEST_LEVELS, count_codes(traits(item.type))) and not is_empty(item)
    return levels < FEWEST_LEVELS and elements_in(item.array) >= FEWEST_FLOATS


cdef inline double levels_on(const Operand* item, cnp.ndarray bounds, QParams target,
                             int axis) noexcept:
    """`axis` is the input's axis for the target's channels."""
    cdef const Grid* own = grid_of(item) if item.qparams else NULL
    return count_levels(own, item.type, bounds, target, not own or not varies(own) or (
        own.axis == axis and own.channels == target.grid.channels))


cdef double count_levels(const Grid* own, Type type, cnp.ndarray bounds, QParams target,
                         bint is_paired) noexcept:
    """The levels of the worst channel. Unless paired, each meets the target's coarsest.

    Blank and all-zero channels have nothing to lose, so they do not count.
    """
    cdef const Grid* grid = &target.grid
    cdef double levels = count_codes(traits(type)) if own else INFINITY
    cdef Traits row = traits(target.type)
    cdef Py_ssize_t channel
    cdef Range values
    for channel in range(grid.channels if is_paired else own.channels):
        values = grid_range(own, type, channel) if own else range_at(bounds, channel)
        if values.high > values.low:
            levels = min(levels, levels_in(
                values, scale_at(grid, channel) if is_paired else grid.scale,
                offset_at(grid, channel) if is_paired else 0, row))
    return levels


cdef inline double zeroed_within(QParams target) noexcept:
    """How many scales from zero a value is sure to survive. With an offset, zero is off centre."""
    return finest_step(traits(target.type)) * (1 if target.grid.offset else 0.5)


cdef inline double code_at(const char* address, Traits row) noexcept:
    """A code's value; for a float code, a lower bound of its magnitude."""
    cdef int bits = (<uint8_t*>address)[0] if row.bits <= 8 else (<uint16_t*>address)[0]
    if row.family == FLOAT_CODE:
        bits &= (1 << row.bits - 1) - 1
        return bits * finest_step(row) if bits < 2 << row.mantissa else ldexp(
            1, (bits >> row.mantissa) - 1 + row.least_exponent)
    return (bits - <int>row.lowest & (1 << row.bits) - 1) + row.lowest


cdef bint probe_survives(const Operand* item, QParams target, int target_axis) noexcept:
    """Whether one of a few scattered codes stays clear of zero."""
    cdef const Grid* own = grid_of(item)
    cdef const char* address
    cdef Py_ssize_t probe, position, channel = 0, target_channel = 0
    cdef double value
    cdef int axis
    if not cnp.PyArray_ISBEHAVED_RO(<cnp.ndarray>item.array) or (
            own.offset and is_float_code(item.type)):
        return False
    for probe in range(PROBES):
        address = address_of(item.array)
        for axis in range(ndim_of(item.array)):
            position = probe * 7919 % shape_of(item.array)[axis]
            address += position * strides_of(item.array)[axis]
            channel = position if axis == own.axis else channel
            target_channel = position if axis == target_axis else target_channel
        value = ((code_at(address, traits(item.type)) - zero_at(own, channel))
                 * scale_at(own, channel) + offset_at(own, channel))
        if fabs(value) > zeroed_within(target) * fabs(scale_at(&target.grid, target_channel)):
            return True
    return False


cdef inline bint may_vanish(Operands inputs, const Operand* item, cnp.ndarray bounds,
                            QParams target, int axis) noexcept:
    """False if a glance shows that the input does not become all zeros."""
    cdef Py_ssize_t channel
    cdef Range values
    if inputs.residences & NOWHERE or elements_in(item.array) < FEWEST_LEVELS:
        return False
    if item.qparams:
        if not (varies(grid_of(item)) or grid_of(item).offset) and (
                finest_step(traits(item.type)) * grid_of(item).scale
                > zeroed_within(target) * target.grid.scale):  # only its zero becomes zero
            return False
        return not (inputs.residences == HOST and probe_survives(item, target, axis))
    for channel in range(cnp.PyArray_DIM(bounds, 1)):
        values = range_at(bounds, channel)
        if max(-values.low, values.high) > zeroed_within(target) * fabs(
                scale_at(&target.grid, channel)):
            return False
    return True


def with_grids(tensor, grid):
    """A tensor's pieces, each with its part of a grid."""
    for key, (piece,) in pieces(tensor):
        yield piece, grid if key is None else sliced(grid, tensor.shape, key[:tensor.ndim])


cdef bint changes(object tensor, QParams target) except -1:
    for piece, grid in with_grids(tensor, target):
        if surveyor_of(tensor).changes(piece, grid):
            return True
    return False


cdef bint vanishes(object tensor, QParams target) except -1:
    """Whether `tensor` has many different values, and all become zero on `target`."""
    cdef bint is_blank = True
    for piece, grid in with_grids(tensor, target):
        bounds, half_step = value_range(piece, target.grid.axis), abs(grid.scale) / 2
        zero = 0  # the grid's value nearest to it
        if target.grid.offset and not is_float_code(target.type):
            step = np.maximum(2.0 * half_step, FLT_MIN, dtype=float)
            zero = grid.offset - np.rint(grid.offset / step) * step
        if not (abs(bounds - zero) <= half_step * finest_step(traits(target.type))).all():
            return False
        is_blank &= not bounds.any()
    return not is_blank and has_many_values(tensor)


def has_many_values(tensor):
    return surveyor_of(tensor).has_values(tensor, FEWEST_LEVELS)


cdef object find_collapse(Operands inputs, const Geometry* geometry, QParams target, dict ranges):
    """The first collapsed input's position and levels, or None. Without values, levels decide."""
    cdef int axis = input_axis(geometry, target.grid.axis)
    cdef const Operand* item
    cdef Py_ssize_t index
    cdef double levels
    for index in range(inputs.count):
        item = &inputs.items[index]
        if is_empty(item):
            continue
        bounds = None if item.qparams else ranges[index]
        levels = levels_on(item, bounds, target, axis)
        if is_too_few(item, levels):
            if inputs.residences & NOWHERE or changes(inputs.tensor(index), target.along(axis)):
                return index, levels
        elif (may_vanish(inputs, item, bounds, target, axis)
              and vanishes(inputs.tensor(index), target.along(axis))):
            return index, levels
    return None


cdef int refuse_collapse(Operands inputs, const Geometry* geometry, QParams target, dict ranges,
                         bint allows_16_bits) except -1:
    """Raise if the chosen grid `target` collapses an input."""
    if varies(&target.grid) and target.grid.axis == geometry.axis:  # no channel is shared
        return 0
    found = find_collapse(inputs, geometry, target, ranges)
    if found is None:
        return 0
    cdef Py_ssize_t index = found[0]
    cdef double levels = found[1]
    cause = f"input {index} would collapse: the shared grid {target} " + (
        f"leaves it {floor(100 * levels) / 100:.3g} levels, and "
        f"{min(FEWEST_LEVELS, judge(inputs.spec(index), None)[0]):g} are needed"
        if is_too_few(&inputs.items[index], levels) else "turns all its values to zero")
    wider = shared_grid(inputs, geometry, INT16, target.grid.axis, ranges)
    works = {
        "keep": why_not_kept(inputs, target.type) is None,
        "int16": allows_16_bits and find_collapse(inputs, geometry, wider, ranges) is None,
    }
    error = PrecisionLossError.because(cause, [way for way in WAYS_OUT if works.get(way, True)])
    error.input, error.levels = found
    raise error
