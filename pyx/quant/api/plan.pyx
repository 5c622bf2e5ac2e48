"""Plans: joins that are checked once and run many times."""
import operator

import numpy as np

from quant.api.join import quantize
from quant.core.granularity import block_of
from quant.core.spec import TensorSpec

cimport cython
from cpython.object cimport PyObject

from quant.api.join cimport QTensor, finish, wrap
from quant.core.arrays cimport descr_of, ndim_of, shape_of
from quant.core.grid cimport QParams
from quant.core.operands cimport (
    CONCAT, HOST, STACK, Geometry, Kind, Operand, Operands, describe, has_shape, length_along,
    read_out,
)
from quant.core.recipe cimport Recipe
from quant.cpu.buffers cimport allocate
from quant.cpu.order cimport sort_axes
from quant.cpu.run cimport Repeat, run
from quant.kernels.granularity cimport MAX_DIMS
from quant.kernels.job cimport COPY, Conversion
from quant.kernels.types cimport OTHER
from quant.planner.prepare cimport prepare


cdef extern from "Python.h":
    const unsigned long Py_TPFLAGS_HAVE_VECTORCALL
    ctypedef struct CallableType "PyTypeObject":
        Py_ssize_t tp_vectorcall_offset
        unsigned long tp_flags
    Py_ssize_t PyVectorcall_NARGS(size_t)
    object PyObject_Vectorcall(object, PyObject**, size_t, PyObject*)

ctypedef object (*Vectorcall)(Plan, PyObject**, size_t, PyObject*)


def plan_concat(specs, axis=0, *, qparams=None, dtype=None, rounding="onnx", alignment=None):
    """Plan `concat` for tensors like `specs`, each a tensor or a TensorSpec.

    A plan never looks at values, so it judges collapse on levels alone. `alignment` pads the last
    axis of the result's storage to a multiple of that many elements.
    """
    return make_plan(specs, CONCAT, axis, qparams, dtype, rounding, alignment)


def plan_stack(specs, axis=0, *, qparams=None, dtype=None, rounding="onnx", alignment=None):
    """Plan `stack`, as `plan_concat` plans `concat`."""
    return make_plan(specs, STACK, axis, qparams, dtype, rounding, alignment)


cdef Plan make_plan(specs, Kind kind, axis, qparams, dtype, rounding, alignment):
    if alignment is not None and operator.index(alignment) < 1:
        raise ValueError(f"alignment is {alignment}; it must be at least 1")
    cdef Operands given = describe(specs)
    cdef Operands inputs = describe([given.spec(index) for index in range(given.count)])
    cdef Plan plan = Plan.__new__(Plan)
    plan.recipe = recipe = prepare(inputs, kind, axis, qparams, dtype, rounding, NULL)
    plan.output = TensorSpec(recipe.shape, recipe.dtype, recipe.qparams, recipe.layout)
    plan.alignment, plan.vectorcall, plan.repeat = alignment or 0, vectorcall, Repeat()
    sort_axes(&recipe.geometry, given.items, given.count, True, plan.order)
    return plan


@cython.final
cdef class Plan:
    """A join of fixed shapes, dtypes and grids. Several threads may share one."""

    cdef Recipe recipe
    cdef Repeat repeat
    cdef readonly object output
    cdef Py_ssize_t alignment
    cdef int order[MAX_DIMS]
    cdef Vectorcall vectorcall

    def __init__(self):
        raise TypeError("a Plan comes from plan_concat or plan_stack")

    def __call__(self, tensors, out=None):
        """Join `tensors`. A plain array stands for codes on the planned grid."""
        return self.call(tensors, out)

    cdef inline object call(self, object tensors, object out):
        array = None if self.alignment else self.repeat.run(tensors, out)
        if array is None:
            return self.call_generally(tensors, out)
        return finish(self.recipe, array, out)

    cdef object call_generally(self, object tensors, object out):
        cdef Operands inputs = describe(tensors)
        cdef Operand out_item
        self.check_inputs(inputs)
        if out is None and self.alignment:
            if inputs.residences != HOST:
                raise ValueError("alignment= is for results on the host")
            out = self.empty()
        cdef const Operand* given = read_out(inputs, out, &out_item)
        if given:
            self.recipe.check_out(given)
        array = run(self.recipe, inputs, out, given)
        if self.repeat.recipe is None:
            self.repeat.bind(self.recipe, inputs, array)
        return finish(self.recipe, array, out)

    cdef inline int check_inputs(self, Operands inputs) except -1:
        cdef Operands planned = self.recipe.inputs
        cdef const Geometry* geometry = &self.recipe.geometry
        cdef const Conversion* conversions = self.recipe.conversions
        cdef const Py_ssize_t* shape = shape_of(planned.items[0].array)
        cdef int ndim = ndim_of(planned.items[0].array)
        cdef int free_axis = geometry.axis if geometry.kind == CONCAT else -1
        cdef Py_ssize_t index
        if inputs.count != planned.count:
            raise ValueError(f"there are {inputs.count} inputs, but the plan has {planned.count}")
        for index in range(planned.count):
            if not (is_like(&inputs.items[index], &planned.items[index])
                    and has_shape(inputs.items[index].array, shape, ndim, free_axis)
                    and length_along(geometry, &inputs.items[index]) == conversions[index].length):
                raise ValueError(f"input {index} is {inputs.spec(index)}, but the plan is for "
                                 f"{planned.spec(index)}")
        if inputs.layout is not None and planned.layout not in (None, inputs.layout):
            raise ValueError(f"the inputs have layout {inputs.layout!r}, but the plan is for "
                             f"{planned.layout!r}")
        return 0

    def empty(self):
        """A result to pass as `out`. Only its padding is initialised."""
        cdef Recipe recipe = self.recipe
        if self.alignment:
            data = padded(self.output, recipe.geometry, self.alignment)
        else:
            data = allocate(&recipe.geometry, recipe.dtype, self.order, 0)
        return data if recipe.qparams is None else wrap(data, recipe.qparams, recipe.layout)

    def views(self, out):
        """One writable view of `out` per input. What is written there needs no copying."""
        cdef Recipe recipe = self.recipe
        cdef Operands result = describe((out,))
        cdef Py_ssize_t index
        recipe.check_out(&result.items[0])
        data = out.data if isinstance(out, QTensor) else result.tensor(0)
        if result.residences == HOST and not data.flags.writeable:
            raise ValueError("out is read-only")
        views = recipe.slots(data)
        for index in range(recipe.inputs.count):
            spec = recipe.inputs.spec(index)
            if recipe.conversions[index].method != COPY:
                raise ValueError(f"input {index} is {spec}, so it must be converted to "
                                 f"{self.output} and cannot be written in place")
            if spec.qparams is not None:
                views[index] = wrap(views[index], spec.qparams, spec.layout)
            if spec.dtype != recipe.dtype:  # only an empty input gets here
                views[index] = plan_concat([spec]).empty()
        return tuple(views)

    def __repr__(self):
        return f"<Plan: {self.recipe.inputs.count} inputs to {self.output}>"


cdef object vectorcall(Plan plan, PyObject** arguments, size_t count, PyObject* names):
    """The usual calls, without the tuple and the dict that `__call__` would be given."""
    cdef Py_ssize_t positional = PyVectorcall_NARGS(count)
    if positional == 1 and not names:
        return plan.call(<object>arguments[0], None)
    if positional == 1 and len(<tuple>names) == 1 and (<tuple>names)[0] == "out":
        return plan.call(<object>arguments[0], <object>arguments[1])
    return PyObject_Vectorcall(plan.__call__, arguments, positional, names)


cdef void enable_vectorcall(Plan sample) noexcept:
    # Cython has no syntax for this protocol, which nearly halves the time of a tiny join.
    (<CallableType*>Plan).tp_vectorcall_offset = <char*>&sample.vectorcall - <char*><void*>sample
    (<CallableType*>Plan).tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL


enable_vectorcall(Plan.__new__(Plan))


cdef inline bint is_like(const Operand* given, const Operand* planned) except -1:
    if given.type != planned.type:
        return False
    if given.type == OTHER:
        return <object>descr_of(given.array) == <object>descr_of(planned.array)
    return (not given.qparams or given.qparams == planned.qparams
            or planned.qparams and (<QParams>given.qparams).equals(<QParams>planned.qparams))


cdef object padded(object spec, Geometry geometry, Py_ssize_t alignment):
    cdef Py_ssize_t shape[MAX_DIMS]
    cdef Py_ssize_t row_unit = alignment * spec.dtype.itemsize
    cdef int axis
    *leading, length = spec.shape
    for axis in range(geometry.ndim):
        shape[axis] = geometry.shape[axis]
    shape[geometry.ndim - 1], geometry.shape = length + -length % alignment, shape
    storage = allocate(&geometry, spec.dtype, NULL, row_unit & -row_unit)
    padding, grid = storage[..., length:], spec.qparams
    padding[...] = 0
    if grid is not None and block_of(grid, storage.ndim)[len(leading)] is None:
        quantize(np.broadcast_to(np.float32(0), padding.shape), out=wrap(padding, grid))
    return storage[..., :length]
