"""The range of a tensor's values."""
import numpy as np

from quant.core.backends import backend_of
from quant.core.pieces import dense, memory_order, piece_keys
from quant.cpu import survey

cimport numpy as cnp
from cython.parallel cimport prange
from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from quant.core.arrays cimport product
from quant.core.dtypes cimport type_from_number
from quant.core.tensor cimport Quantized, data_of
from quant.cpu.threads cimport Team, assemble, cut, dismiss
from quant.kernels.dispatch cimport kernels
from quant.kernels.flat cimport Flat, flatten
from quant.kernels.tuning cimport NARROWEST_ROW, SHORT_CHANNEL, WIDEST_ROW
from quant.platform.clock cimport now

cnp.import_array()

cdef enum:
    MOST_BOUNDS = 1 << 20  # for all threads together

# The data is read in stretches of `width` elements. Each widens the bounds of one channel,
# or, side by side, each of its elements widens bounds of its own.
cdef struct Scan:
    Py_ssize_t channels
    Py_ssize_t repeat
    Py_ssize_t width
    bint side_by_side
    Py_ssize_t slots  # bounds per thread


cdef object surveyor_of(object tensor):
    return backend_of(data_of(tensor)) or survey


cpdef cnp.ndarray value_range(object tensor, int axis):
    """The lowest and highest real values, widened to hold zero, in float64 of shape (2, channels).

    An `axis` of -1 gives one channel. NaN in the data gives NaN.
    """
    if isinstance(tensor, Quantized):
        return range_of_codes(tensor, axis)
    return extremes(tensor, axis, 0)


cdef cnp.ndarray range_of_codes(Quantized tensor, int axis):
    if tensor.axis is None or tensor.axis == axis:
        reals = (extremes(tensor.data, axis, INFINITY) - tensor.zero_point) * tensor.scale
        return np.stack([np.minimum(reals[0], 0), np.maximum(reals[1], 0)])
    lows, highs = range_of_codes(tensor, tensor.axis)
    return np.array([[lows.min(initial=0)], [highs.max(initial=0)]])


cdef cnp.ndarray extremes(object data, int axis, double start):
    """Each channel's lowest element or `start`, and its highest or -`start`."""
    if not cnp.PyArray_Check(data):
        return backend_of(data).extremes(data, axis, start)
    cdef cnp.ndarray array = data
    cdef cnp.npy_intp[2] shape = [2, 1 if axis < 0 else cnp.PyArray_DIM(array, axis)]
    cdef cnp.ndarray bounds = cnp.PyArray_EMPTY(2, shape, cnp.NPY_DOUBLE, False)
    cdef double* lows = <double*>cnp.PyArray_DATA(bounds)
    cdef Py_ssize_t channel
    for channel in range(shape[1]):
        lows[channel], lows[shape[1] + channel] = start, 0 - start
    if cnp.PyArray_SIZE(array) == 0:
        return bounds
    if cnp.PyArray_TYPE(array) == cnp.NPY_DOUBLE:
        widen_with_numpy(array, axis, bounds)
    elif cnp.PyArray_ISCARRAY_RO(array):
        widen_dense(array, axis, bounds, 0)
    else:
        order = memory_order(array)
        array, axis = array.transpose(order), -1 if axis < 0 else order.index(axis)
        for key in piece_keys((<object>array).shape):
            widen_dense(dense(array[key]), axis, bounds,
                        0 if axis < 0 else key[axis].start)
    return bounds


cdef int widen_with_numpy(object array, int axis, object bounds) except -1:
    others = tuple([other for other in range(array.ndim) if other != axis])
    np.minimum(bounds[0], array.min(others), out=bounds[0])
    np.maximum(bounds[1], array.max(others), out=bounds[1])
    return 0


cdef int widen_dense(cnp.ndarray array, int axis, cnp.ndarray bounds, Py_ssize_t first) except -1:
    """Widen `bounds`, from the channel `first` on, with a C-contiguous array."""
    cdef Scan scan = plan_scan(array, axis)
    cdef Flat flat = flatten(array, type_from_number(cnp.PyArray_TYPE(array)))
    cdef Team team
    assemble(&team, cnp.PyArray_NBYTES(array) if scan.slots * 64 <= MOST_BOUNDS else 0)
    cdef cnp.npy_intp[3] shape = [team.size, 2, scan.slots]
    cdef float[:, :, ::1] found
    cdef bint finite
    try:
        found = cnp.PyArray_EMPTY(3, shape, cnp.NPY_FLOAT, False)
        finite = scan_values(flat, &scan, found, &team)
    finally:
        dismiss(&team)
    if not finite:  # rare, so NumPy may tell NaN from infinity
        return widen_with_numpy(array, axis, bounds[:, first:first + scan.channels])
    cdef double* lows = <double*>cnp.PyArray_DATA(bounds) + first
    cdef double* highs = lows + cnp.PyArray_DIM(bounds, 1)
    cdef Py_ssize_t member, slot, channel, used
    for member in range(team.size):
        channel = used = 0
        for slot in range(scan.slots):
            lows[channel] = min(lows[channel], found[member, 0, slot])
            highs[channel] = max(highs[channel], found[member, 1, slot])
            used += 1
            if used == scan.repeat or not scan.side_by_side:
                channel, used = channel + 1 if channel + 1 < scan.channels else 0, 0
    return 0


cdef Scan plan_scan(cnp.ndarray array, int axis) noexcept:
    cdef Scan scan
    cdef Py_ssize_t size = cnp.PyArray_SIZE(array), period
    scan.channels = 1 if axis < 0 else cnp.PyArray_DIM(array, axis)
    scan.repeat = size if scan.channels == 1 else product(
        <Py_ssize_t*>cnp.PyArray_DIMS(array), axis + 1, cnp.PyArray_NDIM(array))
    period = scan.channels * scan.repeat
    scan.side_by_side = period < size and (
        scan.repeat == 1 or scan.repeat < SHORT_CHANNEL and period <= WIDEST_ROW)
    scan.width, scan.slots = scan.repeat, scan.channels
    if scan.side_by_side:
        scan.width = scan.slots = min(period * ((NARROWEST_ROW + period - 1) // period), size)
    return scan


cdef int scan_values(Flat flat, const Scan* scan, float[:, :, ::1] found, Team* team) except -1:
    """Fill each member's lows and highs. Returns whether every value is finite."""
    cdef int member, finite = 0
    with nogil:
        if team.size == 1:
            finite = scan_share(flat, scan, found, team, 0)
        else:
            for member in prange(team.size, num_threads=team.size, schedule="static"):
                finite += scan_share(flat, scan, found, team, member)
    return finite == team.size


cdef int scan_share(Flat flat, const Scan* scan, float[:, :, ::1] found, Team* team,
                    int member) noexcept nogil:
    cdef Py_ssize_t at = cut(flat.size, member, team.size), count, slot
    cdef Py_ssize_t end = cut(flat.size, member + 1, team.size)
    cdef Py_ssize_t within = at % scan.width, channel = at // scan.width % scan.channels
    cdef bint finite = True
    cdef int64_t started = now()
    for slot in range(scan.slots):
        found[member, 0, slot], found[member, 1, slot] = INFINITY, -INFINITY
    while at < end:
        count, slot = min(scan.width - within, end - at), within if scan.side_by_side else channel
        finite &= kernels.widen(flat, at, count, scan.side_by_side, &found[member, 0, slot],
                                &found[member, 1, slot])
        at, within, channel = at + count, 0, channel + 1 if channel + 1 < scan.channels else 0
    team.worked[member] = now() - started
    return finite
