"""The runner: binds a recipe to memory, then calls the kernels on one thread or several."""
import numpy as np

from quant.core.backends import backend_of
from quant.platform.host import last_level_cache

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_Free, PyMem_Malloc, PyMem_Realloc
from cpython.sequence cimport PySequence_Fast_GET_SIZE, PySequence_Fast_ITEMS
from cython.parallel cimport prange
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memset

from quant.core.arrays cimport *
from quant.core.dtypes cimport dtype_of
from quant.core.grid cimport QParams
from quant.core.operands cimport CONCAT, CONVERT, HOST, NOWHERE, Geometry, has_shape, input_axis
from quant.core.tensor cimport Quantized, data_of, is_qtensor
from quant.cpu.buffers cimport allocate
from quant.cpu.order cimport sort_axes
from quant.cpu.scan cimport value_range
from quant.cpu.threads cimport MAX_THREADS, Team, assemble, cut, dismiss
from quant.kernels.dispatch cimport kernels
from quant.kernels.granularity cimport MAX_DIMS
from quant.kernels.job cimport *
from quant.kernels.tuning cimport *
from quant.kernels.types cimport OTHER, is_float, traits
from quant.platform.clock cimport now

cnp.import_array()

include "binding.pxi"
include "repeat.pxi"

cdef enum:
    KEPT_PARTS = 1024

cdef Workspace kept = Workspace(KEPT_PARTS)


cdef object run(Recipe recipe, Operands inputs, object out, const Operand* out_item):
    """Fill `out`, which the recipe has checked, or a new result, and return its array."""
    cdef int order[MAX_DIMS]
    cdef cnp.ndarray result
    if inputs.residences != HOST:
        return run_elsewhere(recipe, inputs, out)
    if out is None:
        if not inputs.c_ordered:
            sort_axes(&recipe.geometry, inputs.items, inputs.count, True, order)
        result = allocate(&recipe.geometry, recipe.dtype, NULL if inputs.c_ordered else order, 0)
        fill(recipe, inputs, <Array*>result, NULL if inputs.c_ordered else order, False)
        return result
    result = <cnp.ndarray>out_item.array
    if not is_writable(out_item.array):
        raise ValueError("out is read-only")
    if is_swapped(out_item.array):
        fill_foreign_order(recipe, inputs, result)
    elif is_c_ordered(out_item.array):
        fill(recipe, inputs, out_item.array, NULL, True)
    else:
        refuse_broadcast(result)
        sort_axes(&recipe.geometry, out_item, 1, False, order)
        fill(recipe, inputs, out_item.array, order, True)
    return result


cdef object run_elsewhere(Recipe recipe, Operands inputs, object out):
    if inputs.residences & NOWHERE:
        raise TypeError("a TensorSpec has no data; pass tensors here, and specs to a plan")
    tensors = [inputs.tensor(index) for index in range(inputs.count)]
    backend = next(filter(None, [backend_of(data_of(tensor)) for tensor in [*tensors, out]]))
    return backend.run(recipe, tensors, out)


cpdef int refuse_broadcast(object out) except -1:
    for length, stride in zip(out.shape, out.strides):
        if length > 1 and stride == 0 and out.size:
            raise ValueError("out is a broadcast view, whose elements share memory")
    return 0


cdef int fill_foreign_order(Recipe recipe, Operands inputs, cnp.ndarray out) except -1:
    cdef int order[MAX_DIMS]
    cdef Operand native
    refuse_broadcast(out)
    view = out.view(recipe.dtype)
    native.array = <Array*>view
    sort_axes(&recipe.geometry, &native, 1, False, order)
    fill(recipe, inputs, native.array, order, True)
    view.byteswap(inplace=True)
    return 0


def last_routes():
    """The routes that the latest join of up to KEPT_PARTS inputs took, for tests to see."""
    names = "end-to-end tiles weave zip through-cache table line stream gather threaded".split()
    return {name for event, name in enumerate(names) if kept.events[event]}


def assume_cache(Py_ssize_t size):
    """Take the last-level cache to be so large, so that tests reach every route. 0 undoes it."""
    global cache_size
    cache_size = size or last_level_cache()


cdef int fill(Recipe recipe, Operands inputs, const Array* out, const int* order,
              bint may_overlap) except -1:
    cdef Workspace work = kept
    if work.in_use or inputs.count > KEPT_PARTS:
        work = Workspace(inputs.count)
    work.in_use = True
    try:
        if lay_out(work, recipe, out, order):
            bind(work, recipe, inputs, out, order == NULL, may_overlap)
            if work.spoils_inputs and recipe.qparams is not None:
                refuse_nan_early(recipe, inputs)
            execute(work)
            if work.left_to_numpy is not None:
                finish_with_numpy(work.left_to_numpy, recipe.slots(<object>out))
    finally:
        if work.copies is not None or work.left_to_numpy is not None:
            work.copies = work.left_to_numpy = None
        work.in_use = False
    return 0


def report_overflow():
    """Have NumPy warn of a cast that overflows, or whatever `np.errstate` asks of it."""
    np.array(1e6, np.float32).astype(np.float16)


def nan_error(index):
    return ValueError(f"input {index} holds NaN, which no code stands for")


cdef int refuse_nan_early(Recipe recipe, Operands inputs) except -1:
    """The kernels find NaN as they write, which is too late where they write over an input."""
    cdef Py_ssize_t index
    for index in range(inputs.count):
        item = &inputs.items[index]
        is_refused = is_float(item.type) or traits(item.type).nan and not traits(recipe.type).nan
        if is_refused and np.isnan(value_range(<object>item.array, -1)).any():
            raise nan_error(index)
    return 0


cdef int finish_with_numpy(list pairs, list views) except -1:
    for index, array in pairs:
        np.copyto(views[index], array, "same_kind")
    return 0


cdef inline int execute(Workspace work) except -1:
    cdef Share everything = Share(0, work.job.rows, 0, work.job.row_length)
    cdef Py_ssize_t nan_input = -1
    cdef Team team
    if work.cost >= TEAM_COST:
        assemble(&team, work.cost)
        with nogil:
            nan_input = join_parts(&work.job, work.parts, &team)
        dismiss(&team)
    elif work.job.count:
        nan_input = kernels.join(&work.job, &work.parts[0], &everything)
    if nan_input >= 0:
        raise nan_error(nan_input)
    if work.events[<int>OVERFLOWED]:
        report_overflow()
    return 0


cdef Py_ssize_t join_parts(const Job* job, const Part[::1] parts, Team* team) noexcept nogil:
    cdef Py_ssize_t nan_inputs[MAX_THREADS]
    cdef int member
    if team.size == 1:
        return join_share(job, &parts[0], team, 0)
    note(job, THREADED)
    for member in prange(team.size, num_threads=team.size, schedule="static"):
        nan_inputs[member] = join_share(job, &parts[0], team, member)
    for member in range(team.size):
        if nan_inputs[member] >= 0:
            return nan_inputs[member]
    return -1


cdef Py_ssize_t join_share(const Job* job, const Part* parts, Team* team,
                           int member) noexcept nogil:
    """A few long rows are cut by bytes, so that every thread has work whatever the inputs."""
    cdef Share share = Share(0, job.rows, 0, job.row_length)
    cdef int64_t started = now()
    if job.rows >= 16 * team.size or job.rows % team.size == 0:
        share.first_row = cut(job.rows, member, team.size)
        share.end_row = cut(job.rows, member + 1, team.size)
    else:
        share.first_column = cut(job.row_length, member, team.size)
        share.end_column = cut(job.row_length, member + 1, team.size)
    cdef Py_ssize_t nan_input = kernels.join(job, parts, &share)
    team.worked[member] = now() - started
    return nan_input
