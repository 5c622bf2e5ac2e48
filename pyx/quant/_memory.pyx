"""Storage for results: its memory order, its alignment, and the reuse of large buffers."""
import mmap
import os

import numpy as np

cimport cython
cimport numpy as cnp
from cpython.buffer cimport PyBuffer_FillInfo
from cpython.list cimport PyList_GET_ITEM
from cpython.object cimport PyTypeObject
from cpython.ref cimport Py_INCREF, _Py_REFCNT
from posix.mman cimport madvise

from quant._arrays cimport shape_of, strides_of
from quant._operands cimport input_axis

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    PyTypeObject PyArray_Type
    cnp.ndarray PyArray_NewFromDescr(PyTypeObject*, cnp.dtype, int, const Py_ssize_t*,
                                     const Py_ssize_t*, void*, int, void*)

cdef enum:
    CACHE_LINE = 64
    ALIGNED_SIZE = 1 << 10  # NumPy has a quick cache of its own for smaller arrays
    RECENT_BUFFERS = 4
    # Fresh pages cost more than the join that fills them, so a few freed buffers are kept.
    POOLED_SIZE = 1 << 20
    POOL_BUFFERS = 4
    POOL_BYTES = 256 << 20
    HUGE_PAGE = 2 << 20

# The latest buffers under POOLED_SIZE. One that nothing else refers to is free.
cdef list recent = [np.empty(0, np.uint8)] * RECENT_BUFFERS
cdef int oldest = 0
cdef list pool = []  # the oldest first
# One buffer beyond POOL_BYTES may be kept, alone, if the system is free to reclaim it.
cdef Py_ssize_t largest = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 16
cdef int lazy_free = getattr(mmap, "MADV_FREE", -1)


@cython.final
@cython.no_gc
cdef class Lease:
    """The base of a large result. Once no view is left, its buffer goes back to the pool."""

    cdef cnp.ndarray buffer

    def __getbuffer__(self, Py_buffer* view, int flags):  # NumPy asks whether it may write here
        PyBuffer_FillInfo(view, self, cnp.PyArray_DATA(self.buffer), size(self.buffer), 0, flags)

    def __dealloc__(self):
        if pool is None or self.buffer is None:
            return
        if size(self.buffer) <= POOL_BYTES or size(self.buffer) <= largest and disown(self.buffer):
            make_room(size(self.buffer))
            pool.append(self.buffer)


cdef inline Py_ssize_t size(cnp.ndarray buffer) noexcept:
    return cnp.PyArray_DIM(buffer, 0)


cdef bint disown(cnp.ndarray buffer) noexcept:
    """Let the system take a buffer's pages whenever it is short of memory."""
    cdef size_t first = (<size_t>cnp.PyArray_DATA(buffer) + HUGE_PAGE - 1) // HUGE_PAGE * HUGE_PAGE
    cdef size_t end = (<size_t>cnp.PyArray_DATA(buffer) + size(buffer)) // HUGE_PAGE * HUGE_PAGE
    return lazy_free != -1 and madvise(<void*>first, end - first, lazy_free) == 0


cdef int make_room(Py_ssize_t needed) except -1:
    for buffer in pool:
        needed += size(buffer)
    while pool and (needed > POOL_BYTES or len(pool) >= POOL_BUFFERS):
        needed -= size(pool.pop(0))
    return 0


cdef inline bint suits(cnp.ndarray buffer, Py_ssize_t needed) noexcept:
    return needed <= size(buffer) <= needed + needed // 4 and cnp.PyArray_ISWRITEABLE(buffer)


cdef cnp.ndarray pooled_buffer(cnp.npy_intp needed):
    cdef Py_ssize_t index
    for index in reversed(range(len(pool))):
        if suits(pool[index], needed):
            return pool.pop(index)
    make_room(needed)
    return cnp.PyArray_EMPTY(1, &needed, cnp.NPY_UBYTE, False)


cdef inline cnp.ndarray recent_buffer(cnp.npy_intp needed):
    global oldest
    cdef int index
    for index in range(RECENT_BUFFERS):
        if (_Py_REFCNT(PyList_GET_ITEM(recent, index)) == 1
                and suits(<cnp.ndarray>recent[index], needed)):
            return <cnp.ndarray>recent[index]
    cdef cnp.ndarray buffer = cnp.PyArray_EMPTY(1, &needed, cnp.NPY_UBYTE, False)
    recent[oldest], oldest = buffer, (oldest + 1) % RECENT_BUFFERS
    return buffer


cdef cnp.ndarray allocate(const Geometry* geometry, cnp.dtype dtype, const int* order):
    """An uninitialised result whose axes lie in `order`, the slowest first; NULL is C order."""
    cdef Py_ssize_t strides[64]
    cdef Py_ssize_t stride = cnp.PyDataType_ELSIZE(dtype)
    cdef double total = stride  # cannot overflow
    cdef int position, axis
    for position in reversed(range(geometry.ndim)):
        axis = order[position] if order else position
        strides[axis] = stride
        total *= geometry.shape[axis]
        stride = <Py_ssize_t>total if total < 2.0 ** 53 else 0
    Py_INCREF(dtype)  # the new array steals it
    if stride < ALIGNED_SIZE:  # also where NumPy must refuse the size
        return PyArray_NewFromDescr(&PyArray_Type, dtype, geometry.ndim, geometry.shape,
                                    strides if order and stride else NULL, NULL, 0, NULL)
    cdef Py_ssize_t needed = stride + CACHE_LINE
    cdef cnp.ndarray buffer = (recent_buffer(needed) if needed < POOLED_SIZE
                               else pooled_buffer(needed))
    cdef char* data = cnp.PyArray_BYTES(buffer)
    cdef cnp.ndarray result = PyArray_NewFromDescr(
        &PyArray_Type, dtype, geometry.ndim, geometry.shape, strides,
        data + -<size_t>data % CACHE_LINE, cnp.NPY_ARRAY_WRITEABLE, NULL)
    cdef object base = buffer
    if needed >= POOLED_SIZE:
        base = Lease.__new__(Lease)
        (<Lease>base).buffer = buffer
    cnp.set_array_base(result, base)
    return result


cdef inline Py_ssize_t spacing(const Operand* item, int axis) noexcept:
    """How far apart an axis's elements lie, or 0 if that says nothing of its order."""
    return abs(strides_of(item.array)[axis]) if axis >= 0 and shape_of(item.array)[axis] > 1 else 0


cdef void sort_axes(const Geometry* geometry, const Operand* items, Py_ssize_t count,
                    bint are_inputs, int* order) noexcept:
    """The result's axes, the slowest first, as the arrays agree; elsewhere in C order."""
    cdef int axis, place, earlier, mine, theirs
    cdef bint is_slower, is_faster
    cdef Py_ssize_t index, own, other
    for axis in range(geometry.ndim):
        place, mine = axis, input_axis(geometry, axis) if are_inputs else axis
        for earlier in reversed(range(axis)):
            theirs = input_axis(geometry, order[earlier]) if are_inputs else order[earlier]
            is_slower = is_faster = False
            for index in range(count):
                own, other = spacing(&items[index], mine), spacing(&items[index], theirs)
                if own and other:
                    is_slower, is_faster = is_slower or own > other, is_faster or own <= other
            if is_faster:
                break
            if is_slower:
                place = earlier
        for earlier in reversed(range(place, axis)):
            order[earlier + 1] = order[earlier]
        order[place] = axis
