"""Step one of a join: describe the inputs, and work out the result's shape."""
import numpy as np

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_Free, PyMem_Malloc

from kernels.interface cimport OTHER
from quant._arrays cimport is_c_ordered, type_from_number, type_number_of
from quant._tensor cimport QTensor, TensorSpec, as_array, find_axis, is_on_device

cnp.import_array()


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class Operands:
    """Tensors of any kind, read once into C structs."""

    def __dealloc__(self):
        PyMem_Free(self.items)

    cdef inline int read(self, object tensor, Operand* item, Py_ssize_t index) except -1:
        """Fill `item`, and return where the tensor resides. `out` has the index -1."""
        cdef int residence = HOST
        item.array, item.qparams, item.layout = <Array*>tensor, NULL, NULL
        if type(tensor) is QTensor:
            item.array = <Array*>(<QTensor>tensor).data
            item.qparams = <PyObject*>(<QTensor>tensor).qparams
            if (<QTensor>tensor).layout is not None:
                item.layout = <PyObject*>(<QTensor>tensor).layout
        if not cnp.PyArray_CheckExact(<object>item.array):
            residence = self.adopt(<object>item.array, item, index)
        item.type = type_from_number(type_number_of(item.array))
        if item.type == OTHER or item.qparams and item.type != (<QParams>item.qparams).type:
            check_dtype(item, index)
        return residence

    cdef int adopt(self, object tensor, Operand* item, Py_ssize_t index) except -1:
        """Point `item` at an ndarray for anything that is not one."""
        cdef int residence = HOST
        if isinstance(tensor, TensorSpec):
            residence = NOWHERE
            if tensor.qparams is not None:
                item.qparams = <PyObject*>(<TensorSpec>tensor).qparams
            if tensor.layout is not None:
                item.layout = <PyObject*>(<TensorSpec>tensor).layout
        elif is_on_device(tensor):
            residence = DEVICE
        if residence == HOST:
            array = as_array(tensor)
        else:
            array = np.ndarray(tensor.shape, tensor.dtype, bytes(tensor.dtype.itemsize), 0,
                               (0,) * len(tensor.shape))
        if self.adopted is None:
            self.adopted = []
        self.adopted.append(array)
        item.array = <Array*>array
        return residence

    cdef object tensor(self, Py_ssize_t index):
        """An input as a QTensor, an ndarray or a device array."""
        tensor = self.tensors[index]
        if type(tensor) is QTensor or is_on_device(tensor):
            return tensor
        return <object>self.items[index].array

    cdef object spec(self, Py_ssize_t index):
        cdef const Operand* item = &self.items[index]
        array = <object>item.array
        return TensorSpec(array.shape, array.dtype, <object>item.qparams if item.qparams else None,
                          <object>item.layout if item.layout else None)


cdef int check_dtype(const Operand* item, Py_ssize_t index) except -1:
    dtype = (<object>item.array).dtype
    name = "out" if index < 0 else f"input {index}"
    if item.qparams:
        raise TypeError(f"{name} holds {dtype}, but its parameters are for "
                        f"{(<object>item.qparams).dtype}")
    if dtype.kind not in "biufc" and dtype.isbuiltin != 2:  # 2 is for such as bfloat16
        raise TypeError(f"{name} has dtype {dtype}; it must be a QTensor or a numeric array")
    return 0


cdef Operands describe(object tensors):
    cdef Operands inputs = Operands.__new__(Operands)
    cdef Py_ssize_t index, quantized = 0
    cdef int residences = 0
    cdef bint c_ordered = True
    cdef Operand* item
    inputs.tensors = tuple(tensors)
    inputs.count = len(inputs.tensors)
    if inputs.count == 0:
        raise ValueError("there are no inputs; at least one is needed")
    inputs.items = <Operand*>PyMem_Malloc(inputs.count * sizeof(Operand))
    if not inputs.items:
        raise MemoryError()
    for index in range(inputs.count):
        item = &inputs.items[index]
        residences |= inputs.read(inputs.tensors[index], item, index)
        quantized += item.qparams != NULL
        c_ordered &= is_c_ordered(item.array)
        if item.layout != NULL and inputs.layout is None:
            inputs.layout = <str>item.layout
        elif item.layout != NULL and inputs.layout != <str>item.layout:
            raise ValueError(f"input {index} has layout {<str>item.layout!r}, but an earlier input "
                             f"has {inputs.layout!r}; transpose one of them")
    inputs.quantized, inputs.residences, inputs.c_ordered = quantized, residences, c_ordered
    return inputs


cdef const Operand* read_out(Operands inputs, object out, Operand* item) except? NULL:
    """`item`, describing the `out` of a call on `inputs`; NULL if there is none."""
    if out is None:
        return NULL
    inputs.residences |= inputs.read(out, item, -1)
    # A list, say, has been copied into a new array, which the caller would never see.
    if (<object>item.array is not out and type(out) is not QTensor and not is_on_device(out)
            and (<object>item.array).flags.owndata):
        raise TypeError(f"out is {type(out).__name__}; it must be an array or a QTensor")
    return item


cdef int measure(Geometry* geometry, Operands inputs, Kind kind, object axis) except -1:
    """Check that the inputs' shapes can be joined, and fill `geometry`."""
    cdef const Py_ssize_t* shape = shape_of(inputs.items[0].array)
    cdef int ndim = ndim_of(inputs.items[0].array), i
    cdef Py_ssize_t index, total = 0
    if kind == CONCAT and ndim == 0:
        raise ValueError("input 0 has no axes, so it can be stacked but not concatenated")
    if kind == STACK and (ndim == 64 or isinstance(axis, str)):
        raise np.exceptions.AxisError(f"cannot add axis {axis!r} to inputs of {ndim} axes; "
                                      "a stack's axis is a number, and one of at most 64")
    geometry.kind, geometry.ndim = kind, ndim + (kind == STACK)
    geometry.axis = -1 if kind == CONVERT else find_axis(axis, geometry.ndim, inputs.layout)
    cdef int free_axis = geometry.axis if kind == CONCAT else -1
    for index in range(inputs.count):
        if not has_shape(inputs.items[index].array, shape, ndim, free_axis):
            needed = f"differ only on axis {free_axis}" if kind == CONCAT else "be equal"
            raise ValueError(f"input {index} has shape {(<object>inputs.items[index].array).shape} "
                             f"and input 0 has {shape_tuple(shape, ndim)}; they must {needed}")
        total += length_along(geometry, &inputs.items[index])
    for i in range(ndim):
        geometry.shape[result_axis(geometry, i)] = shape[i]
    if kind != CONVERT:
        geometry.shape[geometry.axis] = total
    return 0


cdef tuple shape_tuple(const Py_ssize_t* shape, int ndim):
    return tuple([shape[axis] for axis in range(ndim)])
