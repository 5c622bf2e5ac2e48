"""Collapse: an input left with too few levels on the result's grid."""
import quant

cimport numpy as cnp
from libc.float cimport FLT_MIN
from libc.math cimport INFINITY

from kernels.interface cimport INT16, Grid, code_count, scale_at
from quant._arrays cimport elements_in
from quant._grids cimport shared_grid, why_not_kept, widest_type
from quant._operands cimport NOWHERE, Operand, describe, grid_of, input_axis
from quant._scan cimport Range, range_at, value_range

cnp.import_array()

cdef enum:
    FEWEST_LEVELS = 8
    FEWEST_FLOATS = 64  # fewer values do not show a range


class PrecisionLossError(ValueError):
    """A join on the grid that `quant` chose would collapse an input."""

    __module__ = "quant"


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
    cdef Py_ssize_t channel, channels = target.channels if axis >= 0 else 1
    cdef bint is_paired = not own or own.axis < 0 or own.axis == axis and own.channels == channels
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


cdef inline double levels_in_join(Operands inputs, Py_ssize_t index, const Geometry* geometry,
                                  QParams target, dict ranges) except -1:
    cdef const Operand* item = &inputs.items[index]
    if elements_in(item.array) == 0:
        return INFINITY
    return count_levels(item, None if item.qparams else ranges[index], &target.grid,
                        input_axis(geometry, target.grid.axis))


cdef int refuse_collapse(Operands inputs, const Geometry* geometry, QParams target, dict ranges,
                         bint allows_16_bits) except -1:
    """Raise if the chosen grid `target` collapses an input. Without values, levels decide."""
    cdef Py_ssize_t index
    cdef double levels
    if target.grid.axis >= 0 and target.grid.axis == geometry.axis:  # no channel is shared
        return 0
    for index in range(inputs.count):
        levels = levels_in_join(inputs, index, geometry, target, ranges)
        if not is_too_few(&inputs.items[index], levels):
            continue
        own_view = target
        if target.grid.axis >= 0:
            own_view = target.along(input_axis(geometry, target.grid.axis))
        if inputs.residences & NOWHERE or quant._compare.changes(inputs.tensor(index), own_view):
            raise PrecisionLossError(
                f"input {index} would collapse: the shared grid {target} leaves it {levels:.3g} "
                f"levels, and {FEWEST_LEVELS} are needed. Ways out: "
                + "; ".join(ways_out(inputs, geometry, target, ranges, allows_16_bits)))
    return 0


cdef list ways_out(Operands inputs, const Geometry* geometry, QParams target, dict ranges,
                   bint allows_16_bits):
    cdef Py_ssize_t index
    cdef QParams wider = shared_grid(inputs, geometry, INT16, target.grid.axis, ranges)
    ways = []
    if why_not_kept(inputs, geometry, target.type) is None:
        ways.append('qparams="keep" gives each input its own scale')
    for index in range(inputs.count):
        allows_16_bits &= not is_too_few(
            &inputs.items[index], levels_in_join(inputs, index, geometry, wider, ranges))
    if allows_16_bits:
        ways.append('dtype="int16" has a finer grid')
    ways.append('dtype="float32" needs no grid')
    dtype = "" if target.type == widest_type(inputs) else f', "{target.dtype}"'
    accept = f"qparams=quant.shared_qparams(tensors{dtype})"
    if input_axis(geometry, target.grid.axis) != target.grid.axis:
        accept += f", rebuilt with axis={target.grid.axis},"
    return ways + [f"{accept} accepts the loss"]
