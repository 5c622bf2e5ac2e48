cimport cython
from cpython.object cimport PyObject

from quant.core.arrays cimport Array, elements_in, ndim_of, shape_of
from quant.core.grid cimport QParams
from quant.kernels.granularity cimport Grid
from quant.kernels.types cimport Type

cdef enum:
    FEW = 4

cdef enum Kind:
    CONCAT
    STACK
    CONVERT  # one input, whose shape is kept

cdef enum Residence:
    HOST = 1
    DEVICE = 2
    NOWHERE = 4  # a TensorSpec

# One tensor, through pointers that its Operands keeps alive.
cdef struct Operand:
    PyObject* given
    Array* array  # the data, or a stand-in of the same shape and dtype
    PyObject* qparams  # NULL for a plain array
    PyObject* layout  # NULL if it has none
    Type type

# The result's shape. A conversion's axis is -1.
cdef struct Geometry:
    Kind kind
    int axis
    int ndim
    Py_ssize_t* shape


@cython.final
cdef class Operands:
    cdef list adopted
    cdef Operand* items
    cdef Operand few[FEW]  # the items, unless there are more
    cdef Py_ssize_t count
    cdef Py_ssize_t quantized
    cdef int residences
    cdef bint c_ordered
    cdef str layout

    cdef object tensor(self, Py_ssize_t index)
    cdef object spec(self, Py_ssize_t index)

cdef Operands describe(object tensors)
cdef const Operand* read_out(Operands inputs, object out, Operand* item) except? NULL
cdef int measure(Geometry* geometry, Operands inputs, Kind kind, object axis) except -1
cdef tuple shape_tuple(const Py_ssize_t* shape, int ndim)


cdef inline const Grid* grid_of(const Operand* item) noexcept:
    return &(<QParams>item.qparams).grid


cdef inline bint is_empty(const Operand* item) noexcept:
    return elements_in(item.array) == 0


cdef inline Py_ssize_t length_along(const Geometry* geometry, const Operand* item) noexcept:
    return shape_of(item.array)[geometry.axis] if geometry.kind == CONCAT else 1


cdef inline int result_axis(const Geometry* geometry, int axis) noexcept:
    """The result's axis that an input's axis becomes; -1 stays."""
    return axis + (geometry.kind == STACK and axis >= geometry.axis)


cdef inline int input_axis(const Geometry* geometry, int axis) noexcept:
    """The inputs' axis that a result's axis comes from, or -1."""
    if geometry.kind != STACK or axis < geometry.axis:
        return axis
    return -1 if axis == geometry.axis else axis - 1


cdef inline bint has_shape(const Array* array, const Py_ssize_t* shape, int ndim,
                           int except_axis) noexcept:
    cdef int axis
    if ndim_of(array) != ndim:
        return False
    for axis in range(ndim):
        if shape_of(array)[axis] != shape[axis] and axis != except_axis:
            return False
    return True
