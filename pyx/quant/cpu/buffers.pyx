"""Storage for results: its alignment, and the reuse of buffers."""
cimport cython
cimport numpy as cnp
from cpython.buffer cimport PyBuffer_FillInfo
from cpython.object cimport PyObject, PyTypeObject
from cpython.ref cimport Py_DECREF, Py_INCREF

from quant.kernels.tuning cimport ALIGNED_SIZE, POOL_BUFFERS, POOL_BYTES

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    PyTypeObject PyArray_Type
    cnp.ndarray PyArray_NewFromDescr(PyTypeObject*, cnp.dtype, int, const Py_ssize_t*,
                                     const Py_ssize_t*, void*, int, void*)

cdef enum:
    CACHE_LINE = 64

cdef PyObject* pool[POOL_BUFFERS]  # the oldest first. A list would reallocate on every call
cdef Py_ssize_t pooled = 0, pooled_bytes = 0


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class Lease:
    """The base of a result. Once no view is left, its buffer goes back to the pool."""

    cdef cnp.ndarray buffer

    def __getbuffer__(self, Py_buffer* view, int flags):  # NumPy asks whether it may write here
        PyBuffer_FillInfo(view, self, cnp.PyArray_DATA(self.buffer), size(self.buffer), 0, flags)

    def __dealloc__(self):
        global pooled, pooled_bytes
        if self.buffer is not None and size(self.buffer) <= POOL_BYTES:
            make_room(size(self.buffer))
            Py_INCREF(self.buffer)
            pool[pooled] = <PyObject*>self.buffer
            pooled, pooled_bytes = pooled + 1, pooled_bytes + size(self.buffer)


cdef inline Py_ssize_t size(cnp.ndarray buffer) noexcept:
    return cnp.PyArray_DIM(buffer, 0)


cdef inline cnp.ndarray take(Py_ssize_t index):
    global pooled, pooled_bytes
    cdef cnp.ndarray buffer = <cnp.ndarray>pool[index]
    Py_DECREF(buffer)
    pooled, pooled_bytes = pooled - 1, pooled_bytes - size(buffer)
    for index in range(index, pooled):
        pool[index] = pool[index + 1]
    return buffer


cdef inline int make_room(Py_ssize_t needed) except -1:
    while pooled and (pooled_bytes + needed > POOL_BYTES or pooled == POOL_BUFFERS):
        take(0)
    return 0


cdef inline Lease lease(cnp.npy_intp needed):
    cdef Lease lent = Lease.__new__(Lease)
    cdef Py_ssize_t index
    for index in reversed(range(pooled)):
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
