"""Step one of a join: describe the inputs, and work out the result's shape."""
import numpy as np

from quant.core.backends import is_on_device
from quant.core.spec import TensorSpec

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.ref cimport Py_XDECREF, Py_XINCREF
from cpython.sequence cimport PySequence_Fast_GET_ITEM, PySequence_Fast_GET_SIZE

from quant.core.arrays cimport is_c_ordered, is_plain_ndarray, type_number_of
from quant.core.dtypes cimport type_from_number
from quant.core.tensor cimport Quantized, as_array, find_axis, is_qtensor
from quant.kernels.types cimport OTHER

cnp.import_array()


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class Operands:
    """Tensors of any kind, read once into C structs."""

    def __dealloc__(self):
        cdef Py_ssize_t index
        for index in range(self.count):
            Py_XDECREF(self.items[index].given)
        if self.items != &self.few[0]:
            PyMem_Free(self.items)

    cdef object tensor(self, Py_ssize_t index):
        """An input as a QTensor, an ndarray or a device array."""
        tensor = <object>self.items[index].given
        if (isinstance(tensor, Quantized) or <void*>tensor == self.items[index].array
                or is_on_device(tensor)):
            return tensor
        return <object>self.items[index].array

    cdef object spec(self, Py_ssize_t index):
        cdef const Operand* item = &self.items[index]
        array = <object>item.array
        return TensorSpec(array.shape, array.dtype, <object>item.qparams if item.qparams else None,
                          <object>item.layout if item.layout else None)


cdef inline int read(Operands owner, Operand* item, Py_ssize_t index) except -1:
    """Fill `item` from `item.given`, and return where that resides. `out` has the index -1."""
    cdef int residence = HOST
    item.array, item.qparams, item.layout = <Array*>item.given, NULL, NULL
    if is_qtensor(item.given):
        item.array = <Array*>(<Quantized>item.given).data
        item.qparams = <PyObject*>(<Quantized>item.given).params
        if (<Quantized>item.given).fitted_shape is not None:
            check_fit(<Quantized>item.given)
        if (<Quantized>item.given).layout is not None:
            item.layout = <PyObject*>(<Quantized>item.given).layout
    if not is_plain_ndarray(item.array):
        residence = adopt(owner, <object>item.array, item, index)
    item.type = type_from_number(type_number_of(item.array))
    if item.type == OTHER or item.qparams and item.type != (<QParams>item.qparams).type:
        check_dtype(item, index)
    return residence


cdef int check_fit(Quantized tensor) except -1:
    """`checked_qparams`, at a glance where all is well."""
    cdef const Array* array = <Array*>tensor.data
    cdef int axis
    cdef bint fits = is_plain_ndarray(array) and ndim_of(array) == len(tensor.fitted_shape)
    for axis in range(ndim_of(array) if fits else 0):
        fits &= shape_of(array)[axis] == <Py_ssize_t>tensor.fitted_shape[axis]
    if not fits:
        tensor.checked_qparams()
    return 0


cdef int adopt(Operands owner, object tensor, Operand* item, Py_ssize_t index) except -1:
    """Point `item` at an ndarray for anything that is not one."""
    cdef int residence = HOST
    if isinstance(tensor, TensorSpec):
        residence = NOWHERE
        if tensor.shape is None or None in tensor.shape:
            raise ValueError(f"input {index} has shape {tensor.shape}; every length must be known")
        qparams, layout = tensor.qparams, tensor.layout  # the spec keeps them alive
        item.qparams = NULL if qparams is None else <PyObject*>qparams
        item.layout = NULL if layout is None else <PyObject*>layout
    elif is_on_device(tensor):
        residence = DEVICE
    if residence == HOST:
        array = as_array(tensor)
    else:
        array = np.ndarray(tensor.shape, tensor.dtype, bytes(tensor.dtype.itemsize), 0,
                           (0,) * len(tensor.shape))
    if owner.adopted is None:
        owner.adopted = []
    owner.adopted.append(array)
    item.array = <Array*>array
    return residence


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
    if type(tensors) is not list and type(tensors) is not tuple:
        tensors = list(tensors)
    cdef Py_ssize_t count = PySequence_Fast_GET_SIZE(tensors), index, quantized = 0
    cdef int residences = 0
    cdef bint c_ordered = True
    cdef Operand* item = &inputs.few[0]
    if count == 0:
        raise ValueError("there are no inputs; at least one is needed")
    if count > FEW:
        item = <Operand*>PyMem_Malloc(count * sizeof(Operand))
        if not item:
            raise MemoryError()
    inputs.items = item
    for index in range(count):
        if PySequence_Fast_GET_SIZE(tensors) != count:
            raise RuntimeError("the list of inputs changed while it was being read")
        item.given = PySequence_Fast_GET_ITEM(tensors, index)
        Py_XINCREF(item.given)
        inputs.count = index + 1
        residences |= read(inputs, item, index)
        quantized += item.qparams != NULL
        c_ordered &= is_c_ordered(item.array)
        if item.layout:
            note_layout(inputs, <str>item.layout, index)
        item += 1
    inputs.quantized, inputs.residences, inputs.c_ordered = quantized, residences, c_ordered
    return inputs


cdef int note_layout(Operands inputs, str layout, Py_ssize_t index) except -1:
    if inputs.layout is not None and inputs.layout != layout:
        raise ValueError(f"input {index} has layout {layout!r}, but an earlier input has "
                         f"{inputs.layout!r}; transpose one of them")
    inputs.layout = layout
    return 0


cdef const Operand* read_out(Operands inputs, object out, Operand* item) except? NULL:
    """`item`, describing the `out` of a call on `inputs`; NULL if there is none."""
    if out is None:
        return NULL
    item.given = <PyObject*>out
    inputs.residences |= read(inputs, item, -1)
    # A list, say, has been copied into a new array, which the caller would never see.
    if (<void*>item.array != item.given and not item.qparams and not is_on_device(out)
            and (<object>item.array).flags.owndata):
        raise TypeError(f"out is {type(out).__name__}; it must be an array or a QTensor")
    return item


cdef int measure(Geometry* geometry, Operands inputs, Kind kind, object axis) except -1:
    """Check that the inputs' shapes can be joined, and fill `geometry`.

    Its shape needs room for one more axis than the inputs have.
    """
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
