"""The grid that a join's inputs share."""
cimport numpy as cnp
from libc.math cimport INFINITY, fabs

from quant.core.arrays cimport ndim_of, shape_of
from quant.core.dtypes cimport code_type, dtype_of
from quant.core.grid cimport per_tensor, varying
from quant.core.operands cimport (
    CONCAT, NOWHERE, Operand, describe, grid_of, input_axis, is_empty, length_along, result_axis,
)
from quant.cpu.scan cimport Range, range_at
from quant.kernels.granularity cimport (
    MAX_DIMS, is_blocked, offset_at, scale_at, varies, zero_at,
)
from quant.kernels.types cimport INT8, INT16, INTEGER_CODE, OTHER, UINT16, is_float, traits
from quant.planner.cover cimport *
from quant.planner.levels cimport grid_range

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


cdef Type widest_type(Operands inputs) except *:
    """The quantized inputs' code type, or the signed type of the widest if they are mixed."""
    cdef Type type = OTHER
    cdef const Operand* item
    cdef Py_ssize_t index
    cdef bint counts_empty = all_empty(inputs)
    for index in range(inputs.count):
        item = &inputs.items[index]
        if item.qparams and item.type != type and (counts_empty or not is_empty(item)):
            if type != OTHER and (is_float_code(type) or is_float_code(item.type)):
                raise ValueError(f"input {index} is {dtype_of(item.type)} and an earlier one "
                                 f"{dtype_of(type)}, which share no grid; pass dtype= or qparams=")
            type = item.type if type == OTHER else signed_type(max(traits(type).bits,
                                                                   traits(item.type).bits))
    return INT8 if type == OTHER else type


cdef Type signed_type(int bits) noexcept:
    cdef int row = 0
    while not (traits(<Type>row).family == INTEGER_CODE and traits(<Type>row).bits == bits
               and traits(<Type>row).lowest < 0):
        row += 1
    return <Type>row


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
            if is_blocked(grid_of(item)) or found >= 0 and axis != found:
                return -1
            found = axis
    return found


cdef dict value_ranges(Operands inputs, const Geometry* geometry, int axis, bint of_codes):
    """By index, the ranges of the inputs whose values decide: floats, and perhaps codes."""
    cdef Py_ssize_t index
    cdef const Operand* item
    if inputs.quantized == inputs.count and not of_codes:
        return None
    cdef Fit fit = shared_fit(inputs, OTHER)
    ranges = {}
    for index in range(inputs.count):
        item = &inputs.items[index]
        if (of_codes or not item.qparams) and not is_empty(item):
            if inputs.residences & NOWHERE:
                raise ValueError(f"choosing a grid needs the values of input {index}, which a "
                                 "plan or a spec does not have; pass qparams=")
            ranges[index] = finite_range(inputs.tensor(index), input_axis(geometry, axis), None,
                                         fit, index)
    return ranges


cdef inline void unite(Range* whole, Range part) noexcept:
    whole.low, whole.high = min(whole.low, part.low), max(whole.high, part.high)


# The inputs that share a channel's grid, and what that grid is to be like.
cdef struct Sharers:
    Py_ssize_t first
    Py_ssize_t end
    Type type
    Fit fit
    bint counts_empty


cdef inline bint counts_by_grid(const Sharers* sharers, const Operand* item, bint has_values):
    return item.qparams and not has_values and (sharers.counts_empty or not is_empty(item))


cdef inline Choice own_choice(const Operand* item, Py_ssize_t channel) noexcept:
    return Choice(scale_at(grid_of(item), channel), zero_at(grid_of(item), channel),
                  offset_at(grid_of(item), channel))


cdef Choice choose_channel(Operands inputs, const Sharers* sharers, Py_ssize_t channel,
                           dict ranges) except *:
    """The shared grid on one channel, or on all of them if `channel` is -1."""
    cdef Range whole = united_range(inputs, sharers, channel, ranges)
    cdef Choice chosen = Choice(0, 0, 0)
    if borrow_grid(inputs, sharers, channel, ranges, whole, &chosen):
        return chosen
    return cover(whole.low, whole.high, sharers.type, sharers.fit)


cdef inline Range united_range(Operands inputs, const Sharers* sharers, Py_ssize_t channel,
                               dict ranges) except *:
    cdef Range whole = Range(INFINITY, -INFINITY)
    cdef const Operand* item
    cdef Py_ssize_t index, own
    for index in range(sharers.first, sharers.end):
        item = &inputs.items[index]
        if ranges is not None and index in ranges:
            unite(&whole, range_at(ranges[index], max(channel, 0)))
        elif counts_by_grid(sharers, item, False):
            for own in range(max(channel, 0), channel + 1 or grid_of(item).channels):
                unite(&whole, grid_range(grid_of(item), item.type, own))
    return whole


cdef inline bint borrow_grid(Operands inputs, const Sharers* sharers, Py_ssize_t channel,
                             dict ranges, Range whole, Choice* chosen) except -1:
    """Choose an input's own grid if one covers `whole`, since that input is then copied exactly."""
    cdef const Operand* item
    cdef Py_ssize_t index
    cdef Range own
    cdef Choice choice
    cdef double margin
    cdef bint found = False
    for index in range(sharers.first, sharers.end):
        item = &inputs.items[index]
        if (item.type != sharers.type
                or not counts_by_grid(sharers, item, ranges is not None and index in ranges)
                or channel < 0 and varies(grid_of(item))):
            continue
        own = grid_range(grid_of(item), item.type, channel)
        choice = own_choice(item, channel)
        margin = fabs(choice.scale) / 2
        if (own.low - margin <= whole.low and whole.high <= own.high + margin
                and (not found or ranks_above(choice, chosen[0]))):
            chosen[0], found = choice, True
    return found


cdef inline bint ranks_above(Choice a, Choice b) noexcept:
    """The widest wins, and ties are broken so that the order of the inputs does not matter."""
    if a.scale != b.scale:
        return fabs(a.scale) > fabs(b.scale) or a.scale == -b.scale > 0
    return a.zero < b.zero or a.zero == b.zero and a.offset < b.offset


cdef Fit shared_fit(Operands inputs, Type type) noexcept:
    cdef Py_ssize_t index
    cdef const Operand* item
    for index in range(inputs.count):
        item = &inputs.items[index]
        if item.qparams != NULL and grid_of(item).offset != 0 and not is_empty(item):
            return OFFSET
    return SYMMETRIC if widens_from_zero(inputs, type) else HOLDS_ZERO


cdef bint widens_from_zero(Operands inputs, Type type) noexcept:
    """Whether codes with zero points of 0 become int16, whose zero point LiteRT needs to be 0."""
    cdef Py_ssize_t index
    cdef const Operand* item
    cdef bint widens = False
    for index in range(inputs.count if type == INT16 else 0):
        item = &inputs.items[index]
        if not item.qparams or is_empty(item):
            continue
        if grid_of(item).zero or grid_of(item).zeros or item.type == UINT16:
            return False
        widens |= item.type != type
    return widens


cdef QParams shared_grid(Operands inputs, const Geometry* geometry, Type type, int axis,
                         dict ranges):
    """The grid for a join, per channel along the result's `axis` unless that is -1."""
    cdef Sharers sharers = Sharers(0, inputs.count, type, shared_fit(inputs, type),
                                   all_empty(inputs))
    cdef Choice choice
    cdef Py_ssize_t index, channel, start = 0
    cdef bint is_kept
    cdef int shift
    cdef const Operand* item
    if axis < 0:
        choice = choose_channel(inputs, &sharers, -1, ranges)
        return per_tensor(choice.scale, choice.zero, choice.offset, type)
    cdef cnp.ndarray parameters = new_parameters(geometry.shape[axis])
    if axis != geometry.axis:
        for channel in range(geometry.shape[axis]):
            set_channel(parameters, channel, choose_channel(inputs, &sharers, channel, ranges))
        return varying(parameters, type, axis, None)
    for index in range(inputs.count):  # each channel belongs to one input
        item = &inputs.items[index]
        sharers.first, sharers.end, sharers.counts_empty = index, index + 1, True
        is_kept = (item.qparams and holds_all_codes(type, item.type)
                   and (ranges is None or index not in ranges))
        shift = code_shift(item.type, type) if is_kept else 0
        for channel in range(length_along(geometry, item)):
            choice = (own_choice(item, channel) if is_kept
                      else choose_channel(inputs, &sharers, channel, ranges))
            choice.zero += shift
            set_channel(parameters, start, choice)
            start += 1
    return varying(parameters, type, axis, None)


cdef str why_not_kept(Operands inputs, Type type):
    """What stops `qparams="keep"` into codes of `type`, or None."""
    cdef Py_ssize_t index
    cdef const Operand* item
    for index in range(inputs.count):
        item = &inputs.items[index]
        if not item.qparams:
            return f"input {index} is a float array, which has no step to keep"
        if not holds_all_codes(type, item.type) and not is_empty(item):
            return f"input {index} is {dtype_of(item.type)}, too wide for {dtype_of(type)}"
    return None
