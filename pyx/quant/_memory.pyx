"""Storage for results: its memory order, its alignment, and the reuse of large buffers."""
cimport cython
cimport numpy as cnp
from cpython.buffer cimport PyBuffer_FillInfo
from cpython.object cimport PyTypeObject
from cpython.ref cimport Py_INCREF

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
    # Fresh memory can cost more than the join that fills it, so a few freed buffers are kept.
    POOL_BUFFERS = 8
    POOL_BYTES = 256 << 20

cdef list pool = []  # the oldest first
cdef Py_ssize_t pooled_bytes = 0


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class Lease:
    """The base of a result. Once no view is left, its buffer goes back to the pool."""

    cdef cnp.ndarray buffer

    def __getbuffer__(self, Py_buffer* view, int flags):  # NumPy asks whether it may write here
        PyBuffer_FillInfo(view, self, cnp.PyArray_DATA(self.buffer), size(self.buffer), 0, flags)

    def __dealloc__(self):
        global pooled_bytes
        if pool is not None and self.buffer is not None and size(self.buffer) <= POOL_BYTES:
            make_room(size(self.buffer))
            pool.append(self.buffer)
            pooled_bytes += size(self.buffer)


cdef inline Py_ssize_t size(cnp.ndarray buffer) noexcept:
    return cnp.PyArray_DIM(buffer, 0)


cdef inline cnp.ndarray take(Py_ssize_t index):
    global pooled_bytes
    cdef cnp.ndarray buffer = pool.pop(index)
    pooled_bytes -= size(buffer)
    return buffer


cdef inline int make_room(Py_ssize_t needed) except -1:
    while pool and (pooled_bytes + needed > POOL_BYTES or len(pool) >= POOL_BUFFERS):
        take(0)
    return 0


cdef inline Lease lease(cnp.npy_intp needed):
    cdef Lease lent = Lease.__new__(Lease)
    cdef Py_ssize_t index
    for index in reversed(range(len(pool))):
        if needed <= size(<cnp.ndarray>pool[index]) <= needed + needed // 4:
            lent.buffer = take(index)
            return lent
    make_room(needed)
    lent.buffer = cnp.PyArray_EMPTY(1, &needed, cnp.NPY_UBYTE, False)
    return lent


cdef cnp.ndarray allocate(const Geometry* geometry, cnp.dtype dtype, const int* order,
                          Py_ssize_t boundary):
    """An uninitialised result whose axes lie in `order`, the slowest first; NULL is C order.

    Unless 0, `boundary` is a power of two at which even a small one must start.
    """
    cdef Py_ssize_t strides[64]
    cdef Py_ssize_t stride = cnp.PyDataType_ELSIZE(dtype)
    cdef double total = stride  # cannot overflow
    cdef int position, axis
    for position in reversed(range(geometry.ndim)):
        axis = order[position] if order else position
        strides[axis] = stride
        total *= geometry.shape[axis]
        stride = <Py_ssize_t>total if total < 2.0 ** 53 else 0
    if stride < (1 if boundary else ALIGNED_SIZE):  # also where NumPy must refuse the size
        Py_INCREF(dtype)  # the new array steals it
        return PyArray_NewFromDescr(&PyArray_Type, dtype, geometry.ndim, geometry.shape,
                                    strides if order and stride else NULL, NULL, 0, NULL)
    boundary = max(boundary, CACHE_LINE)
    cdef Lease lent = lease(stride + boundary)
    cdef char* data = cnp.PyArray_BYTES(lent.buffer)
    Py_INCREF(dtype)
    cdef cnp.ndarray result = PyArray_NewFromDescr(
        &PyArray_Type, dtype, geometry.ndim, geometry.shape, strides,
        data + (-<size_t>data & boundary - 1), cnp.NPY_ARRAY_WRITEABLE, NULL)
    cnp.set_array_base(result, lent)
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
