"""Step two of a join: choose the result's grid."""
cimport numpy as cnp
from libc.float cimport FLT_MIN
from libc.math cimport isfinite

from quant.core.arrays cimport ndim_of, shape_of
from quant.core.dtypes cimport code_type, dtype_of
from quant.core.grid cimport cover, per_axis, per_tensor
from quant.core.operands cimport (
    CONCAT, NOWHERE, Operand, describe, grid_of, input_axis, is_empty, length_along, result_axis,
)
from quant.cpu.scan cimport Range, range_at, value_range
from quant.kernels.granularity cimport Grid, channels_of, scale_at, varies, zero_at
from quant.kernels.job cimport MAX_DIMS
from quant.kernels.types cimport INT8, INT16, OTHER, is_float, size_of

cnp.import_array()


def shared_qparams(tensors, dtype=None, *, observed=False):
    """The grid that a join of `tensors` would choose. It is never refused.

    With `observed`, it covers the values present rather than the inputs' ranges. Per-axis inputs
    give a grid for each channel.
    """
    cdef Operands inputs = describe(tensors)
    cdef Type type = widest_type(inputs) if dtype is None else code_type(dtype)
    cdef Geometry geometry
    cdef Py_ssize_t index
    cdef const Operand* item
    cdef Py_ssize_t shape[MAX_DIMS]
    geometry.kind, geometry.axis, geometry.shape = CONCAT, -1, shape
    cdef int axis = channel_axis(inputs, &geometry)
    lengths = []
    for index in range(inputs.count):
        item = &inputs.items[index]
        if not item.qparams and not is_float(item.type):
            raise TypeError(f"input {index} is plain {(<object>item.array).dtype}; it must be a "
                            "QTensor or a float array")
        if axis >= ndim_of(item.array):
            raise ValueError(f"input {index} has no axis {axis}, where another has its channels")
        if axis >= 0:
            lengths.append(shape_of(item.array)[axis])
    if len(set(lengths)) > 1:  # only the join axis can differ
        geometry.axis, geometry.shape[axis] = axis, sum(lengths)
    elif lengths:
        geometry.shape[axis] = lengths[0]
    cdef QParams grid = shared_grid(inputs, &geometry, type, axis,
                                    value_ranges(inputs, &geometry, axis, observed))
    grid.counts_input_axes = True
    return grid


cdef int refuse_unmoved_channels(Operands inputs, const Geometry* geometry,
                                 QParams grid) except -1:
    """`shared_qparams` counts the inputs' axes, and a stack may put its new one before them."""
    cdef int axis = grid.grid.axis
    if axis < 0 or result_axis(geometry, axis) == axis:
        return 0
    if grid.counts_input_axes or (
            inputs.quantized == inputs.count and channel_axis(inputs, geometry) == axis + 1
            and grid.equals(shared_grid(inputs, geometry, grid.type, axis + 1, None).along(axis))):
        raise ValueError(f"qparams has the inputs' channels on axis {axis}, but the stack has them "
                         f'on axis {axis + 1}; pass qparams="shared"')
    return 0


cdef bint all_empty(Operands inputs) noexcept:
    cdef Py_ssize_t index
    for index in range(inputs.count):
        if not is_empty(&inputs.items[index]):
            return False
    return True


cdef Type widest_type(Operands inputs) noexcept:
    """The quantized inputs' code type, or the signed type of the widest if they are mixed."""
    cdef Type type = OTHER
    cdef const Operand* item
    cdef Py_ssize_t index
    cdef bint counts_empty = all_empty(inputs)
    for index in range(inputs.count):
        item = &inputs.items[index]
        if item.qparams and item.type != type and (counts_empty or not is_empty(item)):
            if type == OTHER:
                type = item.type
            else:
                type = INT16 if max(size_of(type), size_of(item.type)) == 2 else INT8
    return INT8 if type == OTHER else type


cdef QParams common_grid(Operands inputs, Type type):
    """The per-tensor grid that every input is on, if there is one and `type` allows it."""
    cdef Py_ssize_t index
    if inputs.quantized < inputs.count:
        return None
    cdef QParams first = <QParams>inputs.items[0].qparams
    if varies(&first.grid) or type != OTHER and type != first.type:
        return None
    for index in range(1, inputs.count):
        if not first.equals(<QParams>inputs.items[index].qparams):
            return None
    return first


cdef int channel_axis(Operands inputs, const Geometry* geometry) noexcept:
    """The result's axis on which all per-axis inputs have their channels, or -1."""
    cdef int found = -1, axis
    cdef const Operand* item
    cdef Py_ssize_t index
    cdef bint counts_empty = all_empty(inputs)
    for index in range(inputs.count):
        item = &inputs.items[index]
        if item.qparams and varies(grid_of(item)) and (counts_empty or not is_empty(item)):
            axis = result_axis(geometry, grid_of(item).axis)
            if found >= 0 and axis != found:
                return -1
            found = axis
    return found


cdef dict value_ranges(Operands inputs, const Geometry* geometry, int axis, bint of_codes):
    """By index, the ranges of the inputs whose values decide: floats, and perhaps codes."""
    cdef Py_ssize_t index
    cdef const Operand* item
    if inputs.quantized == inputs.count and not of_codes:
        return None
    ranges = {}
    for index in range(inputs.count):
        item = &inputs.items[index]
        if (of_codes or not item.qparams) and not is_empty(item):
            if inputs.residences & NOWHERE:
                raise ValueError(f"choosing a grid needs the values of input {index}, which a "
                                 "plan or a spec does not have; pass qparams=")
            ranges[index] = finite_range(inputs.tensor(index), input_axis(geometry, axis), index)
    return ranges


cdef cnp.ndarray finite_range(object tensor, int axis, Py_ssize_t index):
    cdef cnp.ndarray bounds = value_range(tensor, axis)
    cdef Py_ssize_t channel
    cdef Range span
    for channel in range(cnp.PyArray_DIM(bounds, 1)):
        span = range_at(bounds, channel)
        if span.low != span.low or span.high != span.high:
            raise ValueError(f"input {index} holds NaN, which no code stands for")
        if not (isfinite(span.low) and isfinite(span.high)):
            raise ValueError(f"input {index} holds infinity, so no grid covers it; "
                             "pass qparams= to let it saturate")
    return bounds


cdef inline Range channel_range(const Operand* item, Py_ssize_t channel) noexcept:
    cdef double scale = scale_at(grid_of(item), channel), zero = zero_at(grid_of(item), channel)
    if scale <= FLT_MIN:  # padding
        return Range(0, 0)
    return Range((lowest_code(item.type) - zero) * scale, (highest_code(item.type) - zero) * scale)


cdef inline void unite(Range* whole, Range part) noexcept:
    whole.low, whole.high = min(whole.low, part.low), max(whole.high, part.high)


# The inputs that share a channel's grid, and what that grid is to be like.
cdef struct Sharers:
    Py_ssize_t first
    Py_ssize_t end
    Type type
    bint is_symmetric
    bint counts_empty


cdef inline bint counts_by_grid(const Sharers* sharers, const Operand* item, bint has_values):
    return item.qparams and not has_values and (sharers.counts_empty or not is_empty(item))


cdef int choose_channel(Operands inputs, const Sharers* sharers, Py_ssize_t channel, dict ranges,
                        Grid* chosen) except -1:
    """The shared grid on one channel, or on all of them if `channel` is -1."""
    cdef Range whole = united_range(inputs, sharers, channel, ranges)
    if not borrow_grid(inputs, sharers, channel, ranges, whole, chosen):
        cover(whole.low, whole.high, sharers.type, sharers.is_symmetric, chosen)
    return 0


cdef inline Range united_range(Operands inputs, const Sharers* sharers, Py_ssize_t channel,
                               dict ranges) except *:
    cdef Range whole = Range(0, 0)
    cdef const Operand* item
    cdef Py_ssize_t index, own
    for index in range(sharers.first, sharers.end):
        item = &inputs.items[index]
        if ranges is not None and index in ranges:
            unite(&whole, range_at(ranges[index], max(channel, 0)))
        elif counts_by_grid(sharers, item, False):
            for own in range(max(channel, 0), channel + 1 or channels_of(grid_of(item))):
                unite(&whole, channel_range(item, own))
    return whole


cdef inline bint borrow_grid(Operands inputs, const Sharers* sharers, Py_ssize_t channel,
                             dict ranges, Range whole, Grid* chosen) except -1:
    """Choose an input's own grid if one covers `whole`, since that input is then copied exactly."""
    cdef const Operand* item
    cdef Py_ssize_t index
    cdef Range own
    cdef float scale, zero
    cdef bint found = False
    for index in range(sharers.first, sharers.end):
        item = &inputs.items[index]
        if (item.type != sharers.type
                or not counts_by_grid(sharers, item, ranges is not None and index in ranges)
                or channel < 0 and varies(grid_of(item))):
            continue
        own = channel_range(item, channel)
        scale, zero = scale_at(grid_of(item), channel), zero_at(grid_of(item), channel)
        if own.low - scale / 2.0 > whole.low or whole.high > own.high + scale / 2.0:
            continue
        if not found or scale > chosen.scale or scale == chosen.scale and zero < chosen.zero:
            chosen.scale, chosen.zero, found = scale, zero, True
    return found


cdef bint widens_from_zero(Operands inputs, Type type) noexcept:
    """Whether codes with zero points of 0 become int16, whose zero point LiteRT needs to be 0."""
    cdef Py_ssize_t index, channel
    cdef const Operand* item
    cdef bint widens = False
    for index in range(inputs.count if type == INT16 else 0):
        item = &inputs.items[index]
        if not item.qparams or is_empty(item):
            continue
        if code_shift(item.type, type):
            return False
        for channel in range(channels_of(grid_of(item))):
            if zero_at(grid_of(item), channel):
                return False
        widens |= item.type != type
    return widens


cdef class Channels:
    """Per-axis parameters under construction."""

    cdef cnp.ndarray scales, zeros
    cdef Py_ssize_t count

    def __cinit__(self, cnp.npy_intp length):
        self.scales = cnp.PyArray_EMPTY(1, &length, cnp.NPY_FLOAT, False)
        self.zeros = cnp.PyArray_EMPTY(1, &length, cnp.NPY_FLOAT, False)

    cdef void append(self, float scale, float zero) noexcept:
        (<float*>cnp.PyArray_DATA(self.scales))[self.count] = scale
        (<float*>cnp.PyArray_DATA(self.zeros))[self.count] = zero
        self.count += 1


cdef QParams shared_grid(Operands inputs, const Geometry* geometry, Type type, int axis,
                         dict ranges):
    """The grid for a join, per channel along the result's `axis` unless that is -1."""
    cdef Grid grid
    cdef Py_ssize_t index, channel
    cdef const Operand* item
    cdef Sharers sharers = Sharers(0, inputs.count, type, widens_from_zero(inputs, type),
                                   all_empty(inputs))
    if axis < 0:
        choose_channel(inputs, &sharers, -1, ranges, &grid)
        return per_tensor(grid.scale, grid.zero, type)
    cdef Channels channels = Channels(geometry.shape[axis])
    if axis != geometry.axis:
        for channel in range(geometry.shape[axis]):
            choose_channel(inputs, &sharers, channel, ranges, &grid)
            channels.append(grid.scale, grid.zero)
        return per_axis(channels.scales, channels.zeros, type, axis)
    for index in range(inputs.count):  # each channel belongs to one input
        item = &inputs.items[index]
        sharers.first, sharers.end, sharers.counts_empty = index, index + 1, True
        for channel in range(length_along(geometry, item)):
            if (item.qparams and holds_all_codes(type, item.type)
                    and (ranges is None or index not in ranges)):
                channels.append(scale_at(grid_of(item), channel),
                                zero_at(grid_of(item), channel) + code_shift(item.type, type))
            else:
                choose_channel(inputs, &sharers, channel, ranges, &grid)
                channels.append(grid.scale, grid.zero)
    return per_axis(channels.scales, channels.zeros, type, axis)


cdef QParams grid_for_values(object data, Type type, int axis, bint symmetric):
    """The grid that spans one float array."""
    cdef cnp.ndarray bounds = finite_range(data, axis, 0)
    cdef Grid grid
    cdef Range span = range_at(bounds, 0) if axis < 0 else Range(0, 0)
    cdef Py_ssize_t channel
    if axis < 0:
        cover(span.low, span.high, type, symmetric, &grid)
        return per_tensor(grid.scale, grid.zero, type)
    cdef Channels channels = Channels(cnp.PyArray_DIM(bounds, 1))
    for channel in range(cnp.PyArray_DIM(bounds, 1)):
        span = range_at(bounds, channel)
        cover(span.low, span.high, type, symmetric, &grid)
        channels.append(grid.scale, grid.zero)
    return per_axis(channels.scales, channels.zeros, type, axis)


cdef str why_not_kept(Operands inputs, const Geometry* geometry, Type type):
    """What stops `qparams="keep"` into codes of `type`, or None."""
    cdef Py_ssize_t index
    cdef const Operand* item
    for index in range(inputs.count):
        item = &inputs.items[index]
        if not item.qparams:
            return f"input {index} is a float array, which has no step to keep"
        if varies(grid_of(item)) and result_axis(geometry, grid_of(item).axis) != geometry.axis:
            return (f"input {index} has its scales on axis {grid_of(item).axis}, "
                    "and a result can have them only on the join axis")
        if not holds_all_codes(type, item.type) and not is_empty(item):
            return f"input {index} is {dtype_of(item.type)}, too wide for {dtype_of(type)}"
    return None
