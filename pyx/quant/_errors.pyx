"""Error statistics of one block of a result, against the float64 reference."""
import numpy as np

from quant._blocks import dense

cimport cython
cimport numpy as cnp
from cython.parallel cimport prange
from libc.stdint cimport int64_t

from kernels.interface cimport FLOAT64, OTHER, Errors, Values, is_code
from quant._arrays cimport product, type_from_number
from quant._isa cimport kernels
from quant._tensor cimport QTensor
from quant._threads cimport MAX_THREADS, Team, assemble, cut, dismiss, now

cnp.import_array()

cdef enum:
    ELEMENT_COST = 32


@cython.final
cdef class Tally:
    """Totals over the blocks of one input."""

    cdef readonly double max_error, max_steps, signal, noise
    cdef readonly Py_ssize_t changed, clipped, zeroed, survived, strayed

    def add(self, given, result, reference, double tolerance):
        """Add blocks of one shape. Returns the flat index of the first wrong value, or -1."""
        cdef Values given_values, result_values, reference_values
        cdef Errors found[MAX_THREADS]
        arrays = [read(given, &given_values), read(result, &result_values)]
        if reference is not None:
            arrays.append(read(reference, &reference_values))
        cdef Py_ssize_t count = cnp.PyArray_SIZE(arrays[0]), first_wrong = -1
        cdef const Values* original = NULL if reference is None else &reference_values
        cdef Team team
        cdef int member
        for array in arrays:
            if cnp.PyArray_SIZE(array) != count:
                raise ValueError("the blocks differ in size")
        assemble(&team, count * ELEMENT_COST)
        with nogil:
            if team.size == 1:
                measure(&given_values, &result_values, original, count, tolerance, found, &team, 0)
            else:
                for member in prange(team.size, num_threads=team.size, schedule="static"):
                    measure(&given_values, &result_values, original, count, tolerance, found,
                            &team, member)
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


cdef void measure(const Values* given, const Values* result, const Values* reference,
                  Py_ssize_t count, double tolerance, Errors* found, Team* team,
                  int member) noexcept nogil:
    cdef int64_t started = now()
    kernels.measure_errors(given, result, reference, cut(count, member, team.size),
                           cut(count, member + 1, team.size), tolerance, &found[member])
    team.worked[member] = now() - started


cdef cnp.ndarray read(object block, Values* values):
    """Point `values` at the block's elements, and return the array that holds them."""
    cdef bint is_quantized = isinstance(block, QTensor)
    cdef cnp.ndarray data = (<QTensor>block).data if is_quantized else block
    values.type = type_from_number(cnp.PyArray_TYPE(data))
    if values.type == OTHER or is_code(values.type) and not is_quantized:
        data, values.type = data.astype(np.float64, order="C"), FLOAT64
    elif not cnp.PyArray_ISCARRAY_RO(data):
        data = dense(data)
    values.data = cnp.PyArray_DATA(data)
    if is_quantized:
        values.grid = (<QTensor>block).checked_qparams().grid
        values.repeat = product(<Py_ssize_t*>cnp.PyArray_DIMS(data), values.grid.axis + 1,
                                cnp.PyArray_NDIM(data))
    return data
