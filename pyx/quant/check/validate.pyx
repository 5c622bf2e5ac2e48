"""Checking a join against the real values of its inputs."""
from quant.check.compare import compare
from quant.check.report import InputReport, Report
from quant.core.backends import refuse_device
from quant.core.dtypes import holds_codes, holds_floats
from quant.core.granularity import simplest
from quant.core.pieces import PIECE_ELEMENTS
from quant.core.views import slots
from quant.planner.collapse import has_many_values, judge

cimport numpy as cnp
from libc.math cimport INFINITY, log10

from quant.api.join cimport QTensor
from quant.core.arrays cimport Array, elements_in, is_plain_ndarray, ndim_of, shape_of
from quant.core.tensor cimport as_tensor, data_of, find_axis
from quant.cpu.tally cimport Tally

cnp.import_array()

TOLERANCE = 0.999  # steps: a code that is off by one is wrong


def validate(inputs, result, axis=0, *, reference=None, tolerance=TOLERANCE):
    """Compare `result` with the join of the inputs' real values, input by input.

    It is a stack if `result` has one more axis. `reference` gives the float arrays that the inputs
    were quantized from. A value is wrong beyond `tolerance` steps.
    """
    cdef Py_ssize_t index, start = 0
    if not 0 <= tolerance < INFINITY:
        raise ValueError(f"tolerance is {tolerance}; it must be finite and not negative")
    cdef list tensors = [on_host(tensor, "input {}", index) for index, tensor in enumerate(inputs)]
    joined = on_host(result, "the result", 0)
    if not tensors:
        raise ValueError("there are no inputs; at least one is needed")
    check_scales([*tensors, joined])
    cdef list originals = None if reference is None else read_references(reference, tensors)
    cdef int ndim = ndim_of(array_of(joined))
    cdef bint is_stack = ndim == ndim_of(array_of(tensors[0])) + 1
    layout = None
    if isinstance(axis, str) and not is_stack:
        layout = next(filter(None, [getattr(t, "layout", None) for t in [joined, *tensors]]), None)
    cdef int join_axis = find_axis(axis, ndim, layout)
    cdef list lengths = fitted_lengths(tensors, joined, join_axis, is_stack)
    cdef list parts = slots(joined, join_axis, None if is_stack else lengths)

    rows, first_wrong = [], None
    for index in range(len(tensors)):
        tensor, part, original = tensors[index], parts[index], originals and originals[index]
        tally, wrong = tally_input(tensor, part, original, tolerance)
        rows.append(report_input(tensor, part, original, tally, wrong is not None))
        if wrong is not None:
            position = start if is_stack else start + wrong[join_axis]
            wrong = (*wrong[:join_axis], position, *wrong[join_axis + 1 - is_stack:])
            first_wrong = min(first_wrong or wrong, wrong)
        start += lengths[index]
    return Report(tuple(rows), first_wrong, tensors, parts)


cdef inline const Array* array_of(object tensor) noexcept:
    return <Array*>(<QTensor>tensor).data if isinstance(tensor, QTensor) else <Array*>tensor


cdef object on_host(object value, str name, Py_ssize_t index):
    if isinstance(value, QTensor) and is_plain_ndarray(array_of(value)):
        return value
    tensor, name = as_tensor(value), name.format(index)
    refuse_device(data_of(tensor), name)
    if not (tensor.dtype.kind in "biu" or holds_floats(tensor.dtype) or holds_codes(tensor.dtype)):
        raise TypeError(f"{name} has dtype {tensor.dtype}; it must hold real numbers")
    return tensor


cdef int check_scales(list tensors) except -1:
    """Plain integers are compared only in a raw join; beside QTensors they are bare codes."""
    cdef Py_ssize_t last = len(tensors) - 1
    plain = [not isinstance(t, QTensor) and not holds_floats(t.dtype) for t in tensors]
    if True not in plain:
        return 0
    if any([isinstance(t, QTensor) for t in tensors]) or plain[last] and not all(plain):
        index = last if plain[last] else plain.index(True)
        name = "the result" if plain[last] else f"input {index}"
        raise TypeError(f"{name} is plain {tensors[index].dtype}, which has no scale; "
                        "wrap it in a QTensor")
    return 0


cdef list read_references(object reference, list tensors):
    originals = [on_host(array, "reference {}", index) for index, array in enumerate(reference)]
    if len(originals) != len(tensors):
        raise ValueError(f"there are {len(originals)} references for {len(tensors)} inputs")
    for index, (original, tensor) in enumerate(zip(originals, tensors)):
        if not holds_floats(original.dtype):
            raise TypeError(f"reference {index} is {original.dtype}; it must be a float array")
        if original.shape != tensor.shape:
            raise ValueError(f"reference {index} has shape {original.shape}, but its input has "
                             f"{tensor.shape}")
    return originals


cdef list fitted_lengths(list tensors, object joined, int axis, bint is_stack):
    """Each input's on the join axis, once their shapes are known to make up the result's."""
    cdef const Py_ssize_t* whole = shape_of(array_of(joined))
    cdef int ndim = ndim_of(array_of(joined)), other
    cdef Py_ssize_t index, length, total = 0
    cdef const Array* array
    cdef bint fits
    lengths = []
    for index in range(len(tensors)):
        array = array_of(tensors[index])
        fits = ndim_of(array) == ndim - is_stack
        for other in range(ndim if fits else 0):
            if other != axis:
                fits &= shape_of(array)[other - (other > axis) * is_stack] == whole[other]
        if not fits:
            raise ValueError(f"input {index} has shape {tensors[index].shape}, which does not fit "
                             f"a result of shape {joined.shape} joined on axis {axis}")
        length = 1 if is_stack else shape_of(array)[axis]
        lengths.append(length)
        total += length
    if total != whole[axis]:
        raise ValueError(f"the inputs give axis {axis} a length of {total}, but the result has "
                         f"shape {joined.shape}")
    return lengths


cdef tuple tally_input(object tensor, object part, object original, object tolerance):
    """`compare`, which one piece of codes with no wrong value can do without."""
    cdef Tally tally = Tally()
    if (isinstance(part, QTensor) and elements_in(array_of(part)) <= PIECE_ELEMENTS
            and tally.add(tensor, part, original, tolerance) < 0):
        return tally, None
    return compare(tensor, part, original, tolerance)


cdef object report_input(object tensor, object part, object original, Tally tally, bint is_wrong):
    levels, too_few = count_levels(tensor, part, original)
    if is_wrong:
        status = "wrong"
    elif tally.changed and (too_few or not tally.survived
                            and has_many_values(tensor if original is None else original)):
        status = "collapsed"
    elif tally.strayed:
        status = "upstream"
    elif tally.clipped:
        status = "clipped"
    else:
        status = "rounded" if tally.changed else "exact"
    return InputReport(status, tally.max_error, tally.max_steps,
                       decibels(tally.signal, tally.noise), tally.clipped, tally.zeroed, levels)


cdef tuple count_levels(object tensor, object part, object original):
    """The input's levels, or the reference's on either grid if those are too few."""
    found = judge(tensor, (<QTensor>part).params if isinstance(part, QTensor) else None)
    if original is None:
        return found
    grids = [simplest(held.qparams) for held in (tensor, part) if isinstance(held, QTensor)]
    judged = [found, *[judge(original, grid) for grid in grids]]
    return min([pair for pair in judged if pair[1]], default=found)


cdef double decibels(double signal, double noise) noexcept:
    if noise == 0:
        return INFINITY
    return 10 * log10(signal / noise) if signal / noise > 0 else -INFINITY
