"""The range of a tensor's values."""
import math

import numpy as np

from quant.core.backends import backend_of
from quant.core.pieces import dense, memory_order, piece_keys
from quant.cpu import survey

cimport numpy as cnp
from cython.parallel cimport prange
from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from quant.core.dtypes cimport type_from_number
from quant.core.grid cimport block_counts, cuts_of
from quant.core.tensor cimport Quantized, data_of
from quant.cpu.threads cimport Team, assemble, cut, dismiss
from quant.kernels.dispatch cimport kernels
from quant.kernels.flat cimport Flat, flatten
from quant.kernels.granularity cimport *
from quant.kernels.tuning cimport COST_PER_THREAD, NARROWEST_ROW, SHORT_CHANNEL, WIDEST_ROW
from quant.platform.clock cimport now

cnp.import_array()

cdef enum:
    BYTES_PER_BOUND = 64  # of data; each thread has bounds of its own, which must stay small

# Each stretch of data widens the bounds of one channel or, side by side, of one for each element.
cdef struct Scan:
    Blocks blocks
    Py_ssize_t width  # unless 0, short lines are scanned side by side in stretches this long
    Py_ssize_t slots  # bounds per thread


cdef object surveyor_of(object tensor):
    return backend_of(data_of(tensor)) or survey


cpdef cnp.ndarray value_range(object tensor, int axis, tuple block=None, bint holds_zero=True):
    """The lowest and highest real values, in float64 of shape (2, channels).

    The channels lie along `axis`, are the blocks `block`, or with -1 and None are one. NaN in the
    data gives NaN.
    """
    cdef double start = 0 if holds_zero else INFINITY
    if not isinstance(tensor, Quantized):
        return extremes(tensor, axis, block, start)
    grid = tensor.qparams
    if not varies(&(<Quantized>tensor).params.grid):
        codes = extremes(tensor.data, axis, block, INFINITY)
    else:
        codes = extremes(tensor.data, (<Quantized>tensor).params.grid.axis, grid.block, INFINITY)
    with np.errstate(invalid="ignore"):  # a channel with no elements has infinite bounds
        reals = (codes - np.ravel(grid.zero_point)) * np.ravel(grid.scale) + np.ravel(grid.offset)
    bounds = np.stack([reals.min(0, initial=start), reals.max(0, initial=-start)])
    if axis >= 0 or block is not None:
        return bounds
    return np.array([[bounds[0].min(initial=start)], [bounds[1].max(initial=-start)]])


cdef cnp.ndarray extremes(object data, int axis, tuple block, double start):
    """Each channel's lowest element or `start`, and its highest or -`start`."""
    if not cnp.PyArray_Check(data):
        return backend_of(data).extremes(data, axis >= 0 or block is not None, start)
    cdef cnp.ndarray array = data, cuts
    cdef Grid grid
    grid.axis, grid.cuts, grid.channels = axis, NULL, 1 if axis < 0 else data.shape[axis]
    if block is not None:
        counts = block_counts(block, data.shape)
        cuts = cuts_of(block, counts)
        grid.cuts, grid.channels = <Cut*>cnp.PyArray_DATA(cuts), math.prod(counts)
    cdef cnp.npy_intp[2] shape = [2, grid.channels]
    cdef cnp.ndarray bounds = cnp.PyArray_EMPTY(2, shape, cnp.NPY_DOUBLE, False)
    cdef double* lows = <double*>cnp.PyArray_DATA(bounds)
    cdef Py_ssize_t channel
    for channel in range(grid.channels):
        lows[channel], lows[grid.channels + channel] = start, 0 - start
    if cnp.PyArray_SIZE(array) == 0:
        return bounds
    if (cnp.PyArray_TYPE(array) == cnp.NPY_DOUBLE
            or not widen_in_pieces(array, &grid, lows)):  # NumPy tells NaN from infinity
        block = block or tuple([1 if other == axis else None for other in range(data.ndim)])
        survey.widen(data, block, bounds)
    return bounds


cdef bint widen_in_pieces(cnp.ndarray array, const Grid* grid, double* bounds) except -1:
    """Returns whether every value is finite."""
    if cnp.PyArray_ISCARRAY_RO(array):
        return widen_dense(array, grid, None, None, bounds)
    order = memory_order(array)
    data = array.transpose(order)
    for key in piece_keys(data.shape):
        if not widen_dense(dense(data[key]), grid, order, key, bounds):
            return False
    return True


cdef bint widen_dense(cnp.ndarray array, const Grid* grid, list order, tuple key,
                      double* lows) except -1:
    """Scan a C-contiguous array: a whole tensor, or the piece `key` with its axes in `order`."""
    cdef Flat flat = flatten(array, type_from_number(cnp.PyArray_TYPE(array)))
    cdef Scan scan
    cdef int axis
    start_blocks(&scan.blocks)
    for axis in reversed(range(cnp.PyArray_NDIM(array))):
        add_level(&scan.blocks, grid, axis if order is None else order[axis],
                  0 if key is None else key[axis].start, cnp.PyArray_DIM(array, axis))
    cdef Py_ssize_t first = scan.blocks.first_channel
    plan_scan(&scan, flat.size)
    cdef Team team
    cdef Py_ssize_t size = cnp.PyArray_NBYTES(array)
    assemble(&team, min(size, size // (BYTES_PER_BOUND * scan.slots) * COST_PER_THREAD))
    cdef cnp.npy_intp[3] shape = [team.size, 2, scan.slots]
    cdef float[:, :, ::1] found
    cdef bint finite
    try:
        found = cnp.PyArray_EMPTY(3, shape, cnp.NPY_FLOAT, False)
        finite = scan_values(flat, &scan, found, &team)
    finally:
        dismiss(&team)
    cdef double* highs = lows + grid.channels
    cdef Py_ssize_t member, slot, channel
    for slot in range(scan.slots if finite else 0):
        channel = first + (locate(&scan.blocks, slot).channel if scan.width else slot)
        for member in range(team.size):
            lows[channel] = min(lows[channel], found[member, 0, slot])
            highs[channel] = max(highs[channel], found[member, 1, slot])
    return finite


cdef void plan_scan(Scan* scan, Py_ssize_t size) noexcept:
    """The scan's channels count from the piece's first."""
    cdef Level line = scan.blocks.levels[0]
    scan.blocks.first_channel = scan.width = 0
    scan.slots = locate(&scan.blocks, size - 1).channel + 1
    if (repeats_one_line(&scan.blocks) and line.length < size
            and (line.length < NARROWEST_ROW if line.block == 1
                 else line.block < SHORT_CHANNEL and line.length <= WIDEST_ROW)):
        scan.width = scan.slots = min(line.length * ((NARROWEST_ROW - 1) // line.length + 1), size)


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
    cdef Place place = locate(&scan.blocks, at)
    cdef bint each = scan.width or changes_each_element(&scan.blocks)
    cdef bint finite = True
    cdef int64_t started = now()
    for slot in range(scan.slots):
        found[member, 0, slot], found[member, 1, slot] = INFINITY, -INFINITY
    while at < end:
        if scan.width:
            place.channel = at % scan.width
            place.in_block = scan.width - place.channel
        elif each:
            place.in_block = place.in_line
        count, slot = min(place.in_block, end - at), place.channel
        finite &= kernels.widen(flat, at, count, each, &found[member, 0, slot],
                                &found[member, 1, slot])
        at += count
        if not scan.width:
            place = next_block(&scan.blocks, place, at)
    team.worked[member] = now() - started
    return finite
