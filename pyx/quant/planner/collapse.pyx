"""Collapse: an input left with too few levels on the result's grid, or with only zeros."""
import numpy as np

from quant.core.granularity import sliced
from quant.core.pieces import pieces
from quant.planner.refusal import WAYS_OUT, PrecisionLossError, as_keyword

cimport numpy as cnp
from libc.float cimport FLT_MIN
from libc.math cimport INFINITY, fabs, floor
from libc.stdint cimport uint8_t, uint16_t

from quant.core.arrays cimport address_of, elements_in, ndim_of, shape_of, strides_of
from quant.core.operands cimport HOST, NOWHERE, Operand, describe, grid_of, input_axis, is_empty
from quant.cpu.scan cimport Range, range_at, surveyor_of, value_range
from quant.kernels.granularity cimport Grid, channels_of, scale_at, varies, zero_at
from quant.kernels.types cimport INT16, Type, code_count, lowest_code, size_of
from quant.planner.shared cimport shared_grid, why_not_kept

cnp.import_array()

cpdef enum:
    FEWEST_LEVELS = 8

cdef enum:
    FEWEST_FLOATS = 64  # fewer values do not show a range
    PROBES = 32


def judge(tensor, QParams target not None):
    """An input's levels on `target`, and whether it collapses if its values change.

    A QTensor may be a TensorSpec. A per-axis `target` is given on the input's own axes.
    """
    cdef Operands inputs = describe((tensor,))
    cdef const Operand* item = &inputs.items[0]
    bounds = None if item.qparams else value_range(inputs.tensor(0), target.grid.axis)
    cdef double levels = count_levels(item, bounds, &target.grid, target.grid.axis)
    return levels, is_too_few(item, levels)


cdef inline bint is_too_few(const Operand* item, double levels) noexcept:
    return levels < FEWEST_LEVELS and elements_in(item.array) >= (1 if item.qparams
                                                                  else FEWEST_FLOATS)


cdef double count_levels(const Operand* item, cnp.ndarray bounds, const Grid* target,
                         int axis) noexcept:
    """The levels of the worst channel. `axis` is the input's axis for the target's channels.

    Padding and all-zero channels have nothing to lose, so they do not count.
    """
    cdef const Grid* own = grid_of(item) if item.qparams else NULL
    cdef double levels = code_count(item.type) if own else INFINITY, span, coarsest = 0
    cdef Py_ssize_t channel, channels = channels_of(target)
    cdef bint is_paired = (not own or not varies(own)
                           or own.axis == axis and own.channels == channels)
    cdef Range values
    if not is_paired:  # each of its channels meets all of the target's
        for channel in range(channels):
            coarsest = max(coarsest, scale_at(target, channel))
        channels = own.channels
    for channel in range(channels):
        if own:
            span = scale_at(own, channel) if scale_at(own, channel) > FLT_MIN else 0
            span *= code_count(item.type) - 1
        else:
            values = range_at(bounds, channel)
            span = values.high - values.low
        if span > 0:
            levels = min(span / (scale_at(target, channel) if is_paired else coarsest) + 1, levels)
    return levels


cdef inline int code_at(const char* address, Type type) noexcept:
    cdef int bits = (<uint8_t*>address)[0] if size_of(type) == 1 else (<uint16_t*>address)[0]
    return (bits ^ -lowest_code(type)) + lowest_code(type)


cdef bint probe_survives(const Operand* item, const Grid* target, int target_axis) noexcept:
    """Whether one of a few scattered codes stays clear of zero."""
    cdef const Grid* own = grid_of(item)
    cdef const char* address
    cdef Py_ssize_t probe, position, channel = 0, target_channel = 0
    cdef int axis
    if not cnp.PyArray_ISBEHAVED_RO(<cnp.ndarray>item.array):
        return False
    for probe in range(PROBES):
        address = address_of(item.array)
        for axis in range(ndim_of(item.array)):
            position = probe * 7919 % shape_of(item.array)[axis]
            address += position * strides_of(item.array)[axis]
            channel = position if axis == own.axis else channel
            target_channel = position if axis == target_axis else target_channel
        if (2 * fabs(code_at(address, item.type) - zero_at(own, channel)) * scale_at(own, channel)
                > scale_at(target, target_channel)):
            return True
    return False


cdef inline bint may_vanish(Operands inputs, const Operand* item, cnp.ndarray bounds,
                            const Grid* target, int axis, double levels) noexcept:
    """False if a glance shows that the input does not become all zeros."""
    cdef Py_ssize_t channel
    cdef Range values
    if inputs.residences & NOWHERE or elements_in(item.array) < FEWEST_LEVELS:
        return False
    if item.qparams:
        # On a step under twice its own, only its zero becomes zero.
        return 2 * (levels - 1) < code_count(item.type) and not (
            inputs.residences == HOST and probe_survives(item, target, axis))
    for channel in range(cnp.PyArray_DIM(bounds, 1)):
        values = range_at(bounds, channel)
        if 2 * max(-values.low, values.high) > scale_at(target, channel):
            return False
    return True


def with_grids(tensor, grid):
    """A tensor's pieces, each with its part of a grid."""
    for key, (piece,) in pieces(tensor):
        yield piece, grid if key is None else sliced(grid, key)


cdef bint changes(object tensor, QParams target) except -1:
    for piece, grid in with_grids(tensor, target):
        if surveyor_of(tensor).changes(piece, grid):
            return True
    return False


cdef bint vanishes(object tensor, QParams target) except -1:
    """Whether `tensor` has many different values, and all become zero on `target`."""
    cdef bint is_blank = True
    for piece, grid in with_grids(tensor, target):
        peaks = np.abs(value_range(piece, target.grid.axis))
        if (2 * peaks > grid.scale).any():
            return False
        is_blank &= not peaks.any()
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
        levels = count_levels(item, bounds, &target.grid, axis)
        if is_too_few(item, levels):
            if inputs.residences & NOWHERE or changes(inputs.tensor(index), target.along(axis)):
                return index, levels
        elif (may_vanish(inputs, item, bounds, &target.grid, axis, levels)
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
    error = PrecisionLossError()
    error.input, error.levels = found
    error.cause = f"the shared grid {target} " + (
        f"leaves it {floor(100 * error.levels) / 100:.3g} levels, and {FEWEST_LEVELS} are needed"
        if is_too_few(&inputs.items[<Py_ssize_t>error.input], error.levels)
        else "turns all its values to zero")
    wider = shared_grid(inputs, geometry, INT16, target.grid.axis, ranges)
    works = {
        "keep": why_not_kept(inputs, geometry, target.type) is None,
        "int16": allows_16_bits and find_collapse(inputs, geometry, wider, ranges) is None,
    }
    error.ways_out = tuple([way for way in WAYS_OUT if works.get(way, True)])
    error.args = (error.explain(as_keyword),)
    raise error
