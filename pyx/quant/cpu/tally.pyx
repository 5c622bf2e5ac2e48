"""Error statistics of one piece of a result, against the float64 reference."""
import numpy as np

cimport cython
cimport numpy as cnp
from cython.parallel cimport prange
from libc.stdint cimport int64_t

from quant.core.dtypes cimport type_from_number
from quant.core.tensor cimport Quantized, data_of
from quant.cpu.threads cimport MAX_THREADS, Team, assemble, cut, dismiss
from quant.kernels.dispatch cimport kernels
from quant.kernels.flat cimport Flat, flatten
from quant.kernels.granularity cimport Blocks, add_level, start_blocks
from quant.kernels.interface cimport Errors
from quant.kernels.tuning cimport TALLY_COST
from quant.kernels.types cimport FLOAT64, OTHER, Type, is_code
from quant.platform.clock cimport now

cnp.import_array()

cdef int DENSE = cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_NOTSWAPPED


@cython.final
cdef class Tally:
    """Totals over the pieces of one input."""

    cpdef Py_ssize_t add(self, given, result, reference, double tolerance) except -2:
        """Add pieces of one shape. Returns the flat index of the first wrong value, or -1."""
        cdef Blocks blocks[3]
        cdef Flat source = read(given, &blocks[0]), target = read(result, &blocks[1])
        cdef Flat original = None if reference is None else read(reference, &blocks[2])
        cdef Errors found[MAX_THREADS]
        cdef Py_ssize_t first_wrong = -1
        cdef Team team
        cdef int member
        if source.size != target.size or original is not None and original.size != source.size:
            raise ValueError("the pieces differ in size")
        assemble(&team, source.size * TALLY_COST)
        with nogil:
            if team.size == 1:
                measure(source, target, original, tolerance, found, &team, 0)
            else:
                for member in prange(team.size, num_threads=team.size, schedule="static"):
                    measure(source, target, original, tolerance, found, &team, member)
        dismiss(&team)
        for member in range(team.size):
            self.max_error = max(self.max_error, found[member].max_error)
            self.max_steps = max(self.max_steps, found[member].max_steps)
            self.signal += found[member].signal
            self.noise += found[member].noise
            self.changed += found[member].changed
            self.clipped += found[member].clipped
            self.zeroed += found[member].zeroed
            self.survived += found[member].survived
            self.strayed += found[member].strayed
            if first_wrong < 0:
                first_wrong = found[member].first_wrong
        return first_wrong


cdef void measure(Flat given, Flat result, Flat reference, double tolerance, Errors* found,
                  Team* team, int member) noexcept nogil:
    cdef int64_t started = now()
    kernels.measure_errors(given, result, reference, cut(given.size, member, team.size),
                           cut(given.size, member + 1, team.size), tolerance, &found[member])
    team.worked[member] = now() - started


cdef Flat read(object piece, Blocks* blocks):
    cdef cnp.ndarray data = data_of(piece)
    cdef Type type = type_from_number(cnp.PyArray_TYPE(data))
    if type == OTHER or is_code(type) and not isinstance(piece, Quantized):
        data, type = data.astype(np.float64, order="C"), FLOAT64
    cdef Flat flat = flatten(cnp.PyArray_FROM_OF(data, DENSE), type)
    if isinstance(piece, Quantized):
        flat.grid = (<Quantized>piece).checked_qparams().grid
        flat.blocks = blocks
        start_blocks(blocks)
        for axis in reversed(range(cnp.PyArray_NDIM(data))):
            add_level(blocks, &flat.grid, axis, 0, max(cnp.PyArray_DIM(data, axis), 1))
    return flat
